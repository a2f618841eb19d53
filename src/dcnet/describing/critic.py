"""A small network that tells a scene from a picture whose patterns are in the wrong places.

It sees what `scene_model` cannot: ghosts, broken edges and negative light across the whole picture.
`scripts/train_critic.py` makes its weights.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dcnet.runtime import with_shipped_weights

# Larger pictures are averaged down to this side, which bounds the work.
_LARGEST_SIDE = 64
_WIDTHS = (16, 32, 32, 32)
# Training shows it too few mistakes to support larger log-odds.
_MOST_ALONE = 8.0


class Looks(NamedTuple):
    """Log-odds that a picture is right.

    Attributes:
        compared: against other pictures of the same values, so that only its differences count.
        alone: with nothing to compare it with.
    """

    compared: float
    alone: float


class Critic(nn.Module):
    """Adds up local votes at four scales."""

    def __init__(self) -> None:
        super().__init__()
        self.scales = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(before, width, 3, padding=1), nn.GELU(),
                nn.Conv2d(width, width, 3, padding=1), nn.GELU(),
            )
            for before, width in zip((2, *_WIDTHS), _WIDTHS, strict=False)
        )  # fmt: skip
        self.votes = nn.ModuleList(nn.Linear(width, 2) for width in _WIDTHS)

    def forward(self, pictures: Tensor) -> Tensor:
        """From plain inverses (B, h, w) in any units, the two numbers (B, 2) of their `Looks`."""
        pictures = pictures[:, None].clone()
        # An offset lands in the first pixel.
        pictures[..., 0, 0] = pictures[..., 0, 1]
        if (factor := -(-max(pictures.shape[2:]) // _LARGEST_SIDE)) > 1:
            pictures = nn.functional.avg_pool2d(pictures, factor, ceil_mode=True)
        spread, mean = torch.std_mean(pictures, (2, 3), keepdim=True)
        contrast = ((pictures - mean) / (spread + 1e-30)).asinh().to(next(self.parameters()))
        # The plane of ones shows where the picture ends.
        features = torch.cat([2 * contrast, torch.ones_like(contrast)], 1)
        total = contrast.new_zeros(len(pictures), 2)
        for scale, votes in zip(self.scales, self.votes, strict=True):
            features = scale(features)
            total = total + votes(features.mean((2, 3)))
            features = nn.functional.avg_pool2d(features, 2, ceil_mode=True)
        return total * (contrast[0].numel() ** 0.5 / 4)


@cache
def _shipped() -> Critic:
    return with_shipped_weights(Critic, "critic.pt")


def judge(picture: np.ndarray) -> Looks:
    """What the shipped critic makes of a plain inverse (h, w)."""
    compared, alone = _shipped()(torch.from_numpy(picture)[None])[0].tolist()
    return Looks(compared, float(np.clip(alone, -_MOST_ALONE, _MOST_ALONE)))
