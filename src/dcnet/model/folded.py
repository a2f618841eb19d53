"""Σ₁ z for Walsh patterns and a spectral prior, in half the arithmetic, and its preconditioners."""

import torch
from torch import Tensor

from dcnet.model.solvers import Operator
from dcnet.optics import matrices
from dcnet.optics.patterns import Patterns
from dcnet.runtime import Constant

# Along each axis, for each parity.
_MOST_COARSE_MODES = 16
# Woodbury's identity subtracts; this much left on the diagonal keeps that safe in float32.
_COARSE_SHARE_ON_DIAGONAL = 1e-3
# How much stronger than the M-th strongest pattern one that is left out may be, for `_by_cosines`.
_MOST_LEFT_OUT = 4.0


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

        strengths = (
            self._down.value.square()
            @ self._spectrum.value.double()
            @ self._across.value.square().mT
        ).flatten()
        left_out = strengths.index_fill(0, self._folded.indices, 0).max()
        last = strengths.kthvalue(len(strengths) - len(patterns) + 1).values
        self._shows_the_strongest = bool(left_out <= _MOST_LEFT_OUT * last)

    def _quarters(self, weights: Tensor) -> Tensor:
        return self._folded.zero_fill(weights).unflatten(-1, self._spectrum.value.shape)

    def approximate_inverse(self, variance: Tensor, usable: Tensor) -> Operator:
        """A stand-in for (Σ₁ + diag(variance))⁻¹, of the kind that suits the patterns."""
        choice = self._by_cosines if self._shows_the_strongest else self._by_coarse_modes
        return choice(variance, usable)

    def _by_cosines(self, variance: Tensor, usable: Tensor) -> Operator:
        """P₁ (C + s²)⁻¹ P₁ᵀ, for the mean noise s².

        It is exact for a complete run, and close when little of the scene is left out, as in
        variance and cake-cutting order.
        """
        pixels = self._spectrum.value.numel()
        level = variance.sum(-1) / usable.sum(-1).clamp(min=1)
        gains = (
            pixels**2 * self._spectrum.like(level) + pixels * level[..., None, None, None]
        ).reciprocal_()
        return lambda residual: self._filter(residual * usable, gains).mul_(usable)

    def _by_coarse_modes(self, variance: Tensor, usable: Tensor) -> Operator:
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

    def _filter(self, weights: Tensor, gains: Tensor) -> Tensor:
        down, across = self._down.like(weights), self._across.like(weights)
        cosines = (down.mT @ self._quarters(weights) @ across).mul_(gains)
        return self._folded.select((down @ cosines @ across.mT).flatten(-3))

    def __call__(self, weights: Tensor) -> Tensor:
        return self._filter(weights, self._spectrum.like(weights))
