"""Σ₁ z for Walsh patterns and a spectral prior, in half the arithmetic, and its preconditioner."""

import torch
from torch import Tensor

from dcnet.optics import matrices
from dcnet.optics.patterns import Patterns
from dcnet.priors.solvers import Operator
from dcnet.runtime import Constant

# Along each axis, for each parity.
_MOST_COARSE_MODES = 16
# Woodbury's identity subtracts; this much left on the diagonal keeps that safe in float32.
_COARSE_SHARE_ON_DIAGONAL = 1e-3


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

        rows, columns = (min(_MOST_COARSE_MODES, max(1, side // 16)) for side in patterns.shape)
        fine = self._spectrum.value.double().clone()
        self._coarse = Constant(fine[:, :rows, :columns].clone())
        fine[:, :rows, :columns] *= _COARSE_SHARE_ON_DIAGONAL
        variances = self._down.value.square() @ fine @ self._across.value.square().mT
        self._fine_variances = Constant(self._folded.select(variances.flatten()))

    def _quarters(self, weights: Tensor) -> Tensor:
        return self._folded.zero_fill(weights).unflatten(-1, self._spectrum.value.shape)

    def approximate_inverse(self, variance: Tensor, usable: Tensor) -> Operator:
        """The inverse of diag(variance + fine cosines' part of Σ₁) + the coarse cosines' part.

        A few coarse cosines leak into many fine Walsh patterns, and make those nearly dependent.
        Woodbury's identity takes them out exactly, so iterations do not grow with the image.
        """
        weights = usable / (self._fine_variances.like(variance) + variance)
        coarse = self._coarse.like(weights)
        rows, columns = coarse.shape[1:]
        down, across = (
            self._down.like(weights)[..., :rows],
            self._across.like(weights)[..., :columns],
        )
        down_pairs, across_pairs = (
            (m[..., None] * m[..., None, :]).flatten(2) for m in (down, across)
        )
        products = down_pairs.mT @ self._quarters(weights) @ across_pairs
        products = products.unflatten(-1, (columns, columns)).unflatten(-3, (rows, rows))
        capacitance = products.transpose(-3, -2).flatten(-2).flatten(-3, -2).double()
        capacitance.diagonal(dim1=-2, dim2=-1).add_(1 / coarse.flatten(1))
        inverse = torch.cholesky_inverse(torch.linalg.cholesky_ex(capacitance).L).to(weights.dtype)

        def apply(residual: Tensor) -> Tensor:
            scaled = residual * weights
            modes = (down.mT @ self._quarters(scaled) @ across).flatten(-2)
            modes = (modes[..., None, :] @ inverse)[..., 0, :].unflatten(-1, (rows, columns))
            leak = self._folded.select((down @ modes @ across.mT).flatten(-3))
            return scaled.addcmul_(leak, weights, value=-1)

        return apply

    def __call__(self, weights: Tensor) -> Tensor:
        down, across, spectrum = (
            c.like(weights) for c in (self._down, self._across, self._spectrum)
        )
        quarters = self._quarters(weights)
        cosines = (down.mT @ quarters @ across).mul_(spectrum)
        return self._folded.select((down @ cosines @ across.mT).flatten(-3))
