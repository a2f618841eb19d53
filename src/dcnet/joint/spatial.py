"""What the joint steps assume of a scene in space, and how they look at readings in place."""

from functools import lru_cache

import torch
from torch import Tensor

from dcnet.methods.back_projection import BackProjection
from dcnet.optics.patterns import Patterns

_POWERS = torch.logspace(-6, 0.3, 39)


back_projection = lru_cache(maxsize=2)(BackProjection)


def fit_power(values: Tensor, strength: Tensor) -> Tensor:
    """The likeliest t (..., 1) for which values (..., M) are Normal(0, t · strength + 1)."""
    trials = ((values**2 + 1) / strength).mean(-1, keepdim=True) * _POWERS
    variance = trials[..., None] * strength + 1
    cost = (values[..., None, :] ** 2 / variance + variance.log()).sum(-1)
    return trials.gather(-1, cost.argmin(-1, keepdim=True))


def signal_share(values: Tensor, strength: Tensor) -> Tensor:
    """The Wiener gain of each of `values` (..., M), which have unit noise."""
    signal = fit_power(values, strength) * strength
    return signal / (signal + 1)


def in_place(patterns: Patterns, values: Tensor) -> Tensor:
    """Images (..., h, w) that show where in the scene the energy of `values` (..., M) lies.

    Each has the energy of its values: the transform itself keeps that only for orthogonal patterns.
    """
    images = patterns.adjoint(values * patterns.norms.like(values).clamp(min=1e-30).rsqrt())
    if patterns.orthogonal:
        return images
    gain = values.norm(dim=-1) / images.norm(dim=(-2, -1)).clamp(min=1e-30)
    return images * gain[..., None, None]


@lru_cache(maxsize=16)
def bells(side: int, width: float) -> Tensor:
    """Row i is a Gaussian of height 1 and standard deviation `width` around pixel i."""
    places = torch.arange(side)
    distances = (places[:, None] - places) / width
    # Far tails would be denormal numbers, which multiply slowly.
    return torch.exp(-0.5 * distances**2) * (distances.abs() < 6)


def local_sum(images: Tensor, width: float) -> Tensor:
    """The sum around each pixel of images (..., h, w), under a Gaussian of height 1."""
    return bells(images.shape[-2], width) @ images @ bells(images.shape[-1], width)
