"""The spectral prior: one variance for each DCT coefficient, and one mean grey level."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from dcnet.model.bound import TOLERANCE, BoundPrior
from dcnet.model.folded import FoldedGram
from dcnet.model.pixel_solver import PixelSolver
from dcnet.model.solvers import Operator
from dcnet.optics.bases import Basis, Shape, Solver, dct
from dcnet.optics.patterns import Patterns
from dcnet.runtime import Constant

# The largest image whose modes are worth decomposing, when masks outnumber its pixels.
_MOST_PIXELS = 64 * 64
# The variance of rounding to 8 bits. It keeps the prior positive definite on any images.
VARIANCE_FLOOR = 1 / (12 * 255**2)


@dataclass(frozen=True)
class SpectralPrior:
    """f ~ Normal(grey, Dᵀ diag(spectrum) D), with D the orthonormal DCT and spectrum (h, w)."""

    grey: float
    spectrum: Tensor

    @classmethod
    def estimate(cls, blocks: Iterable[Tensor]) -> SpectralPrior:
        """Estimate the prior in one pass over blocks of images (B, h, w)."""
        moments = SpectralMoments()
        for images in blocks:
            moments.add(images)
        return moments.prior()

    @property
    def shape(self) -> Shape:
        return self.spectrum.shape[0], self.spectrum.shape[1]

    def coefficient_variances(self, basis: Basis) -> Tensor:
        """The variance of each of the basis's coefficients, shaped (K,)."""
        return basis.on_cosines.weighted_norms(self.spectrum.double())

    def bind(self, patterns: Patterns) -> BoundSpectral:
        return BoundSpectral(patterns, self.grey, self.spectrum)


class SpectralMoments:
    """Running float64 sums from which a spectral prior follows."""

    def __init__(self) -> None:
        self.count = 0
        self._grey = self._power = torch.zeros((), dtype=torch.float64)

    def add(self, images: Tensor) -> None:
        """Count a block of images (B, h, w)."""
        cosines = dct((images.shape[1], images.shape[2])).forward(images).view_as(images)
        self.count += len(images)
        self._grey = self._grey + images.mean((1, 2)).double().sum().cpu()
        self._power = self._power + cosines.square().sum(0).double().cpu()

    def prior(self) -> SpectralPrior:
        grey, spectrum = float(self._grey) / self.count, self._power / self.count
        spectrum[0, 0] -= grey**2 * spectrum.numel()
        return SpectralPrior(grey, spectrum.clamp(min=VARIANCE_FLOOR).float())


class BoundSpectral(BoundPrior):
    """A spectral prior bound to patterns. It holds no matrix."""

    def __init__(self, patterns: Patterns, grey: float, spectrum: Tensor) -> None:
        super().__init__(patterns, torch.full(patterns.shape, grey), mirrored=True)
        self._prior, self._spectrum = SpectralPrior(grey, spectrum), Constant(spectrum)

    def _cosines(self, weights: Tensor) -> Tensor:
        patterns = self.patterns
        if patterns.blur:
            seen = dct(patterns.shape).forward(patterns.adjoint(weights))
            return seen.unflatten(-1, patterns.shape).mul_(self._spectrum.like(weights))
        return patterns.on_cosines.adjoint(weights).mul_(self._spectrum.like(weights))

    def spread(self, weights: Tensor) -> Tensor:
        return dct(self.patterns.shape).adjoint(self._cosines(weights).flatten(-2))

    def update(
        self, residual: Tensor, variance: Tensor, white: bool, tolerance: float = TOLERANCE
    ) -> Tensor:
        pixels = self._prior.spectrum.numel()
        if pixels < len(self.patterns) and pixels <= _MOST_PIXELS and not self.near_solver:
            return self._pixel_solver(residual, variance, tolerance)
        return super().update(residual, variance, white, tolerance)

    @cached_property
    def _pixel_solver(self) -> PixelSolver:
        return PixelSolver(self.patterns, self._prior.spectrum)

    def gram(self, weights: Tensor) -> Tensor:
        if self.patterns.are_walsh:
            return self._folded_gram(weights)
        if self.patterns.blur:
            return super().gram(weights)
        return self.patterns.on_cosines.forward(self._cosines(weights))

    def approximate_inverse(self, variance: Tensor, usable: Tensor) -> Operator:
        if self.patterns.in_tiles:
            return self._as_if_complete(variance, usable)
        if self.patterns.sharp.are_walsh and not self.decomposition:
            return self._folded_gram.approximate_inverse(variance, usable)
        return super().approximate_inverse(variance, usable)

    def _as_if_complete(self, variance: Tensor, usable: Tensor) -> Operator:
        """S P₁ (C + s²)⁻¹ P₁ᵀ S for the median noise s², where S allows for each reading's own.

        Under tiles it is wrong only along their edges, so iterations do not grow with the image.
        """
        patterns, own = self.patterns, self.variances.like(variance)
        norms = patterns.sharp.norms.like(variance)
        level = (variance / norms).where(usable, torch.nan).nanmedian(-1, True).values.nan_to_num(0)
        scale = usable * ((own + level * norms) / (own + variance)).sqrt() / norms
        gains = 1 / (patterns.blurred_spectrum(self._spectrum.like(level)) + level[..., None])
        seen = patterns.on_cosines
        return lambda residual: scale * seen.forward(seen.adjoint(scale * residual) * gains)

    @cached_property
    def near_solver(self) -> Solver | None:
        return self.patterns.stationary_solver(self._prior.spectrum)

    @cached_property
    def _folded_gram(self) -> FoldedGram:
        return FoldedGram(self.patterns.sharp, self.patterns.blurred_spectrum(self._prior.spectrum))

    @cached_property
    def variances(self) -> Constant:
        return Constant(self.patterns.variances(self._prior.spectrum))

    def state(self) -> dict[str, Any]:
        return {"grey": self._prior.grey, "spectrum": self._prior.spectrum}


def frequencies(shape: Shape) -> tuple[Tensor, Tensor]:
    """The frequency of each DCT coefficient, down and across, in cycles a pixel: two (h, w)."""
    axes = [torch.arange(n, dtype=torch.float64) / (2 * n) for n in shape]
    down, across = torch.meshgrid(*axes, indexing="ij")
    return down, across
