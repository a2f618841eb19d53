"""The `folder` data set: a user's own image files."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from tqdm import tqdm

from dcnet.errors import DcnetError
from dcnet.files.arrays import SUFFIXES as ARRAY_SUFFIXES
from dcnet.files.arrays import list_arrays
from dcnet.files.stored import reading
from dcnet.optics.bases import Shape
from dcnet.storage import digest, file_digest

log = logging.getLogger(__name__)

SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_TEST_SHARE = 0.2


@dataclass(frozen=True)
class Listing:
    """A folder's image files, split into training and test parts, and a name for their content."""

    train: list[Path]
    test: list[Path]
    content: str

    @classmethod
    def of(cls, folder: Path) -> Listing:
        """Test on the subfolder `test` and train on `train`, or without it on the other images.

        With no `test`, a fifth of the images is the test part. Files are ordered by content, so
        renaming changes nothing, and copies count once.
        """
        if not folder.is_dir():
            raise DcnetError(f"{folder} is not a folder.")
        parts = {child.name.lower(): child for child in folder.iterdir() if child.is_dir()}
        if "test" in parts:
            test, others = _by_content(parts["test"]), _by_content(parts.get("train", folder))
            train = [entry for entry in others.items() if entry[0] not in test]
            entries, tested = [*test.items(), *train], len(test)
        else:
            entries = list(_by_content(folder).items())
            tested = max(1, round(len(entries) * _TEST_SHARE))
        paths = [path for _, path in entries]
        return cls(paths[tested:], paths[:tested], digest([key for key, _ in entries], tested))

    def load(self, shape: Shape) -> tuple[Tensor, Tensor]:
        """The central part of each image, as grey uint8 (K, *shape)."""
        paths = self.train + self.test
        images = np.empty((len(paths), *shape), np.uint8)
        for image, path in zip(
            images, tqdm(paths, "Reading", leave=False, disable=None), strict=True
        ):
            image[:] = np.asarray(
                ImageOps.fit(read_grey(path), shape[::-1], Image.Resampling.BICUBIC)
            )
        return torch.from_numpy(images[: len(self.train)]), torch.from_numpy(
            images[len(self.train) :]
        )

    def whole_test_images(self, most: int | None = None) -> list[Tensor]:
        """The test images at their own sizes, as one grey uint8 stack (K, H, W) for each size."""
        by_size = defaultdict(list)
        for image in map(read_grey, self.test[:most]):
            by_size[image.size].append(np.asarray(image))
        return [torch.from_numpy(np.stack(by_size[size])) for size in sorted(by_size)]


def _by_content(folder: Path) -> dict[str, Path]:
    def visible(path: Path) -> bool:
        return not any(part.startswith(".") for part in path.parts[len(folder.parts) :])

    files = [path for path in folder.rglob("*") if visible(path) and path.is_file()]
    images = [path for path in files if path.suffix.lower() in SUFFIXES]
    if not images:
        raise DcnetError(f"{folder} holds no images ({', '.join(sorted(SUFFIXES))}).")
    if len(images) < len(files):
        log.info(
            "Passing over %d files in %s that are not images.", len(files) - len(images), folder
        )
    return dict(sorted((file_digest(path), path) for path in images))


def read_scene(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """A grey or colour image file, or the only array in a file, and any `wavelengths` in it."""
    if path.suffix.lower() in ARRAY_SUFFIXES:
        arrays = list_arrays(path)
        stored = arrays.pop("wavelengths", None)
        if len(arrays) != 1:
            raise DcnetError(f"{path} must hold one scene; it has {sorted(arrays)}.")
        return arrays.popitem()[1].read(1 << 28), stored.read(1 << 16) if stored else None
    pixels = np.array(read_image(path))
    is_grey = pixels.ndim == 3 and (pixels == pixels[..., :1]).all()
    return pixels[..., 0] if is_grey else pixels, None


def read_grey(path: Path) -> Image.Image:
    return read_image(path).convert("L")


def read_image(path: Path) -> Image.Image:
    """An upright 8-bit grey or RGB image. Transparency is black, and deep images peak at white."""
    with reading(path), Image.open(path) as file:
        image = ImageOps.exif_transpose(file)
        if image.mode.startswith(("I", "F")):
            # Pillow would clip these at 255.
            values = np.asarray(image, np.float32).clip(min=0)
            if not np.isfinite(values).all():
                raise DcnetError(f"{path} holds NaN or infinite pixels.")
            return Image.fromarray(np.rint(255 * values / (values.max() or 1)).astype(np.uint8))
        if image.has_transparency_data:
            black = Image.new("RGBA", image.size, "black")
            image = Image.alpha_composite(black, image.convert("RGBA"))
        return image.convert("L" if image.mode in ("1", "L") else "RGB")
