"""Files for the bench: the masks as one array, and as frames at a mirror device's size."""

import io
import math
from collections.abc import Iterator
from itertools import batched

import numpy as np
import torch
from PIL import Image
from tqdm import tqdm

from dcnet.folders import Folder
from dcnet.optics.camera import Camera
from dcnet.planning.mirrors import MASKS_IN_A_PACKED_IMAGE, Mirrors
from dcnet.presets.validation import FrameFormat
from dcnet.runtime import chunks

MASKS, FRAMES = "masks.npy", "frames"
_LARGEST_ARRAY = 1 << 29
_MASKS_IN_A_FILE = {"png": 1, "bmp": 1, "bmp24": MASKS_IN_A_PACKED_IMAGE, "alp": 100}


def each_mask(camera: Camera, first: int = 0) -> Iterator[np.ndarray]:
    """The masks (h, w) from the entry `first` on, in their order. Few are held at once."""
    entries = torch.arange(first, len(camera.layout.sequence))
    for part in chunks(len(entries), camera.shape):
        yield from camera.layout.masks(entries[part]).flatten(0, 1).numpy()


def _count(camera: Camera, first: int) -> int:
    return camera.layout.mask_count - first * camera.layout.masks_each


def too_large_for_an_array(camera: Camera, first: int = 0) -> str | None:
    """A note, if `masks.npy` would be too large for a lab to load."""
    size = _count(camera, first) * math.prod(camera.shape)
    if size <= _LARGEST_ARRAY:
        return None
    return (
        f"{MASKS} would take {size / 1e9:.1f} GB and is left out. "
        "mirrors= writes the masks one by one."
    )


def write_plan(
    camera: Camera, folder: Folder, mirrors: Mirrors | None, form: FrameFormat, first: int = 0
) -> None:
    """Write the masks of 0 and 1 from the entry `first` on, and the whole camera."""
    if mirrors:
        write_frames(camera, mirrors, folder, form, first=first)
    if not too_large_for_an_array(camera, first):
        masks = (mask > 0.5 for mask in each_mask(camera, first))
        array = np.fromiter(masks, (np.uint8, camera.shape), _count(camera, first))
        np.save(buffer := io.BytesIO(), array)
        folder.write(MASKS, buffer.getvalue())
    # Last, so that a folder with a camera.yaml is complete.
    folder.write_all(camera.files())


def write_frames(
    camera: Camera,
    mirrors: Mirrors,
    folder: Folder,
    form: FrameFormat,
    directory: str = FRAMES,
    labelled: bool = False,
    first: int = 0,
) -> None:
    """Write files that are named by their first mask, and so sort in the order to show them.

    Args:
        labelled: whether the name of a single mask also says which half or step it is.
    """
    mirrors.place(camera.shape)
    masks = tqdm(each_mask(camera, first), "Frames", _count(camera, first), False, disable=None)
    each, labels = _MASKS_IN_A_FILE[form], camera.layout.mask_names
    for number, part in enumerate(batched(masks, each, strict=False)):
        label = f"_{labels[number % len(labels)]}" * (labelled and each == 1)
        suffix, content = _encoded(np.stack(part), mirrors, form)
        folder.write(f"{directory}/{number * each:06d}{label}.{suffix}", content, sync=False)


def _encoded(masks: np.ndarray, mirrors: Mirrors, form: FrameFormat) -> tuple[str, bytes]:
    buffer, suffix = io.BytesIO(), {"alp": "npy", "bmp24": "bmp"}.get(form, form)
    if form == "alp":
        np.save(buffer, mirrors.frames(masks))
    elif form == "bmp24":
        Image.fromarray(mirrors.packed(masks)[0]).save(buffer, suffix)
    else:
        [frame], is_grey = mirrors.frames(masks), (np.rint(255.0 * masks) % 255).any()
        Image.fromarray(frame if is_grey else frame > 0).save(buffer, suffix)
    return suffix, buffer.getvalue()
