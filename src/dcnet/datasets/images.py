"""Image sets held as uint8 arrays, and the resized, augmented views that experiments draw."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from dcnet.errors import DcnetError
from dcnet.optics.bases import Shape
from dcnet.runtime import BLOCK_PIXELS, seeded
from dcnet.storage import digest

AUGMENT_BELOW = 50_000
_MOST_VALIDATION_IMAGES = 200
# Pixels trimmed from the top, bottom, left and right of a side of 96.
_CROPS = ((0, 0, 0, 0), (0, 2, 2, 0), (2, 0, 0, 2), (4, 0, 1, 3), (1, 3, 4, 0), (2, 1, 1, 2))


def block_size(shape: Shape) -> int:
    """The images in a block: 256 at 64 x 64, and no more than 4,096 however small they are."""
    return min(4096, BLOCK_PIXELS // (shape[0] * shape[1]))


def resize(images: Tensor, shape: Shape, method: str) -> Tensor:
    """Resize images (K, H, W) with antialiasing. In uint8, they are rounded as Pillow does."""
    if images.shape[1:] == shape:
        return images
    # The kernel for uint8 takes four channels in the time of one.
    count, channels = len(images), 4 if images.dtype == torch.uint8 else 1
    if spare := -count % channels:
        images = torch.cat([images, images.new_zeros(spare, *images.shape[1:])])
    packed = images.unflatten(0, (-1, channels))
    return functional.interpolate(packed, shape, mode=method, antialias=True).flatten(0, 1)[:count]


def _as_floats(images: Tensor) -> Tensor:
    """Converting first is several times faster than dividing the bytes."""
    return images.to(torch.float32, copy=True).div_(255)


def at_size(images: Tensor, shape: Shape, method: str) -> Tensor:
    """The central part of uint8 images (K, H, W), as floats (K, *shape) in [0, 1]."""
    return _as_floats(resize(central(images, shape), shape, method))


def stack_at(stack: Tensor, shape: Shape, method: str) -> Tensor:
    """The central part of images (frames, bands, H, W), resized to `shape`."""
    return resize(central(stack, shape).flatten(0, 1), shape, method).unflatten(0, stack.shape[:2])


def central(images: Tensor, shape: Shape) -> Tensor:
    """The largest central part of images (..., H, W) that has the proportions of `shape`."""
    height, width = images.shape[-2:]
    scale = min(height / shape[0], width / shape[1])
    rows, columns = (max(1, round(side * scale)) for side in shape)
    top, left = (height - rows) // 2, (width - columns) // 2
    return images[..., top : top + rows, left : left + columns]


@dataclass(frozen=True)
class Sources:
    """A data set's grey uint8 images (K, H, W), before resizing, and a name for their content.

    Attributes:
        stacks: for a set of colour images, cubes or clips: each as floats (frames, bands, H, W)
            from 0 to 1. `test` then shows each in grey.
        wavelengths: (bands,), those of the stacks in nm, if known.
    """

    train: Tensor
    test: Tensor
    content: str
    stacks: tuple[Tensor, ...] = ()
    wavelengths: Tensor | None = None

    def first(self, count: int | None) -> Sources:
        """With only the first so many test images."""
        return replace(self, test=self.test[:count], stacks=self.stacks[:count])


class ImageSet:
    """Training, validation and test images at `shape`, as floats in [0, 1].

    Attributes:
        augment: whether each training image also counts in six crops and four flips. By default,
            sets of under 50,000 images do.
        key: identifies the training views: content, size, resize filter and augmentation.
    """

    def __init__(self, sources: Sources, shape: Shape, method: str, augment: bool | None) -> None:
        if 0 < len(sources.train) < 3:
            raise DcnetError(
                f"There are {len(sources.train)} training images; at least 3 are needed."
            )
        self.sources, self.shape, self.method = sources, shape, method
        self.augment = len(sources.train) < AUGMENT_BELOW if augment is None else augment
        self.key = digest(sources.content, shape, method, self.augment)
        order = torch.randperm(len(sources.train), generator=seeded("validation"))
        held_out = min(_MOST_VALIDATION_IMAGES, max(1, len(order) // 20))
        self.validation_indices = order[:held_out].sort().values
        self.training_indices = order[held_out:].sort().values
        # Cropping a source that is no larger than the target would blur it by enlarging.
        has_margin = central(sources.train, shape).shape[1] * 92 >= shape[0] * 96
        self.crops = _CROPS if self.augment and has_margin else _CROPS[:1]

    def require_training_part(self) -> None:
        if not len(self.sources.train):
            raise DcnetError("This needs training images, and the data set has only test images.")

    def view(self, images: Tensor, crop: int = 0) -> Tensor:
        """Source images (K, H, W) at the working size, through one of the crops."""
        images = central(images, self.shape)
        height, width = images.shape[1:]
        sides = (height, height, width, width)
        top, bottom, left, right = (
            round(trim * side / 96) for trim, side in zip(self.crops[crop], sides, strict=True)
        )
        cropped = images[:, top : height - bottom, left : width - right]
        return _as_floats(resize(cropped, self.shape, self.method))

    def statistics_blocks(self) -> Iterator[Tensor]:
        """Every crop of every training image, unflipped, in blocks."""
        self.require_training_part()
        for crop in range(len(self.crops)):
            for indices in self.training_indices.split(4 * block_size(self.shape)):
                yield self.view(self.sources.train.index_select(0, indices), crop)

    def draw(self, indices: Tensor, generator: torch.Generator) -> Tensor:
        """The source training images `indices`, each in a random crop and flip if augmenting."""
        crops = torch.randint(len(self.crops), indices.shape, generator=generator)
        images = torch.empty(len(indices), *self.shape)
        for crop in crops.unique().tolist():
            images[crops == crop] = self.view(self.sources.train[indices[crops == crop]], crop)
        return flip_at_random(images, generator) if self.augment else images


def flip_at_random(images: Tensor, generator: torch.Generator) -> Tensor:
    """Each of `images` (K, h, w) in one of its four flips."""
    for axis in (1, 2):
        chosen = torch.rand(len(images), 1, 1, generator=generator) < 0.5
        images = torch.where(chosen, images.flip(axis), images)
    return images
