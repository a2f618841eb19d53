"""Small filters on batches of images (B, h, w)."""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from dcnet.optics.matrices import gaussian_means
from dcnet.runtime import Constant


def detail(images: Tensor) -> Tensor:
    """Images less their 3 x 3 local mean."""
    padded = functional.pad(images, [1] * 4, mode="replicate")
    rows = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    return images - (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9


def power(images: Tensor) -> Tensor:
    """The mean square of each image, shaped (B, 1, 1)."""
    return images.square().mean((1, 2), keepdim=True)


@lru_cache(maxsize=64)
def _gaussian(side: int, width: float) -> Constant:
    return Constant(gaussian_means(side, width))


def blur(images: Tensor, width: float) -> Tensor:
    """Images under a Gaussian whose standard deviation is `width` pixels."""
    down, across = (_gaussian(side, width).like(images) for side in images.shape[-2:])
    return down @ (images @ across.T)


def blurred_noise(like: Tensor, width: float) -> Tensor:
    """The standard deviation (h, w) that `blur` leaves of unit white noise, larger at the edges."""
    down, across = (_gaussian(side, width).like(like).norm(dim=1) for side in like.shape[-2:])
    return torch.outer(down, across)
