"""Files for the bench: the masks as one array, and as 1-bit images at a mirror device's size."""

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from tqdm import tqdm

from dcnet.errors import DcnetError
from dcnet.folders import Folder
from dcnet.optics.bases import Shape
from dcnet.optics.camera import Camera
from dcnet.runtime import chunks

MASKS, FRAMES = "masks.npy", "frames"
_LARGEST_ARRAY = 1 << 29


def each_mask(camera: Camera) -> Iterator[np.ndarray]:
    """The camera's masks (h, w), as booleans, in the order to show them. Few are held at once."""
    entries = torch.arange(len(camera.layout.sequence))
    for part in chunks(len(entries), camera.shape):
        yield from (camera.layout.masks(entries[part]).flatten(0, 1) > 0.5).numpy()


def array_bytes(camera: Camera) -> int:
    return camera.layout.mask_count * math.prod(camera.shape)


def fits_an_array(camera: Camera) -> bool:
    """Whether `masks.npy` would be of a size that a lab can load."""
    return array_bytes(camera) <= _LARGEST_ARRAY


def write_array(camera: Camera, folder: Folder) -> None:
    """Write the masks (K, h, w) as uint8."""
    masks = np.fromiter(each_mask(camera), (np.uint8, camera.shape), camera.layout.mask_count)
    np.save(buffer := io.BytesIO(), masks)
    folder.write(MASKS, buffer.getvalue())


@dataclass(frozen=True)
class Placement:
    """Where a mask lies on a mirror device. Each pair is (across, down), as devices are quoted.

    Attributes:
        scale: the mirrors along the side of one pixel.
        offset: the first mirror of the mask, from the top left.
    """

    mirrors: tuple[int, int]
    scale: int
    offset: tuple[int, int]

    @classmethod
    def of(
        cls,
        shape: Shape,
        mirrors: tuple[int, int],
        scale: int | None = None,
        offset: tuple[int, int] | None = None,
    ) -> Placement:
        """By default, masks of `shape` (h, w) are as large as fits, and centred."""
        scale = scale or max(1, min(mirrors[0] // shape[1], mirrors[1] // shape[0]))
        width, height = shape[1] * scale, shape[0] * scale
        spare = mirrors[0] - width, mirrors[1] - height
        left, top = offset or (0, 0)
        if left > spare[0] or top > spare[1]:
            raise DcnetError(
                f"The masks are larger than the device: at scale={scale}"
                + (f" and offset=[{left},{top}]" if offset else "")
                + f" they need {left + width} x {top + height} mirrors, and it has "
                f"{mirrors[0]} x {mirrors[1]}."
            )
        return cls(mirrors, scale, offset or (spare[0] // 2, spare[1] // 2))

    def __str__(self) -> str:
        return (
            f"On the {self.mirrors[0]} x {self.mirrors[1]} device, a pixel is {self.scale} x "
            f"{self.scale} mirrors, and the masks start {self.offset[0]} from the left and "
            f"{self.offset[1]} from the top."
        )

    def frame(self, mask: np.ndarray) -> Image.Image:
        """The device's 1-bit image for a boolean mask (h, w). Mirrors outside it are off."""
        frame, size = Image.new("1", self.mirrors), np.multiply(mask.shape[::-1], self.scale)
        frame.paste(Image.fromarray(mask).resize(size.tolist()), self.offset)
        return frame


def write_frames(camera: Camera, placement: Placement, folder: Folder, suffix: str) -> None:
    """Write one image a mask, with names that sort in the order to show them."""
    masks = tqdm(each_mask(camera), "Frames", camera.layout.mask_count, leave=False, disable=None)
    for place, mask in enumerate(masks):
        placement.frame(mask).save(buffer := io.BytesIO(), suffix)
        folder.write(f"{FRAMES}/{place:06d}.{suffix}", buffer.getvalue(), sync=False)
