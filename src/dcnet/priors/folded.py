"""Σ₁ z for Walsh patterns and a spectral prior, in half the arithmetic."""

import torch
from torch import Tensor

from dcnet.optics import matrices
from dcnet.optics.patterns import Patterns
from dcnet.runtime import Constant


class FoldedGram:
    """z ↦ P₁ Dᵀ diag(spectrum) D P₁ᵀ z, on (..., M). It is the inner loop at large sizes.

    A Walsh function is made only of cosines of its own parity. With the coefficients kept as
    four quarters, one for each pair of parities, every product is of half the size.
    """

    def __init__(self, patterns: Patterns, spectrum: Tensor) -> None:
        def fold(grid: Tensor) -> Tensor:
            return grid.unflatten(1, (-1, 2)).unflatten(0, (-1, 2)).permute(1, 3, 0, 2).contiguous()

        def halves(side: int) -> Tensor:
            quarters = fold(matrices.walsh(side) @ matrices.orthonormal_cosines(side).T)
            return torch.stack([quarters[0, 0], quarters[1, 1]])

        down, across = map(halves, patterns.shape)
        self._down = Constant(down.repeat_interleave(2, dim=0))
        self._across = Constant(across.repeat(2, 1, 1))
        self._spectrum = Constant(fold(spectrum).flatten(0, 1))
        places = fold(torch.arange(spectrum.numel()).view_as(spectrum)).flatten().argsort()
        self._folded = Patterns(patterns.basis, places[patterns.indices])

    def __call__(self, weights: Tensor) -> Tensor:
        down, across, spectrum = (
            c.like(weights) for c in (self._down, self._across, self._spectrum)
        )
        quarters = self._folded.zero_fill(weights).unflatten(-1, spectrum.shape)
        cosines = (down.mT @ quarters @ across).mul_(spectrum)
        return self._folded.select((down @ cosines @ across.mT).flatten(-3))
