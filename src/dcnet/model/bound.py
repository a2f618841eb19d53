"""A Gaussian prior bound to patterns: all that the linear stages need."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from dcnet.model.solvers import EigenSolver, Operator, conjugate_gradients
from dcnet.optics.bases import Solver
from dcnet.optics.measurement import Measurement
from dcnet.optics.patterns import Patterns
from dcnet.runtime import Constant, chunks, expected_workload

# Past these sizes a decomposition takes longer than the iterations that it saves. Hadamard-like
# patterns need few iterations; local ones, and users' matrices, can need thousands.
_LARGEST_BLOCK = 1100
_LARGEST_ILL_CONDITIONED_BLOCK = 4096
# With so many patterns a pixel, it is quicker to decompose within their range.
_TALL = 1.25
# Iterating on this much at a time keeps the vectors in the cache of a CPU.
_CPU_PIXELS = 1 << 17
_IMAGES_TO_REPAY_DECOMPOSITION = 64
TOLERANCE = 2e-5
# A variance, for a pattern of unit norm.
_LEAST_NOISE_IN_BLUR = 1e-7


class BoundPrior(ABC):
    """f ~ Normal(mean, C), seen through P₁, so that μ₁ = P₁ mean and Σ₁ = P₁ C P₁ᵀ.

    Args:
        mean: (h, w).
        mirrored: whether C is unchanged by flipping the image.
    """

    def __init__(self, patterns: Patterns, mean: Tensor, mirrored: bool) -> None:
        self.patterns, self.mirrored = patterns, mirrored
        self.mean = Constant(mean.double())
        self.measured_mean = Constant(patterns.forward(self.mean.value))
        self.mean_flux = float(patterns.light(self.mean.value).mean())
        self.classes = patterns.mirror_classes * mirrored
        self._largest_block = int(self.classes.bincount().max())

    @abstractmethod
    def spread(self, weights: Tensor) -> Tensor:
        """C P₁ᵀ z, from (..., M) to (..., h, w)."""

    def gram(self, weights: Tensor) -> Tensor:
        """Σ₁ z, on (..., M)."""
        return self.patterns.forward(self.spread(weights))

    @property
    @abstractmethod
    def variances(self) -> Constant:
        """diag Σ₁, shaped (M,)."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """The constructor's arguments after `patterns`, as plain values."""

    @property
    def decomposition(self) -> EigenSolver | None:
        """The direct solver, where it repays its cost."""
        if self.patterns.in_tiles:
            return None
        if self.patterns.ill_conditioned:
            limit = _LARGEST_ILL_CONDITIONED_BLOCK
        else:
            expected = workload.images if (workload := expected_workload()) else math.inf
            limit = _LARGEST_BLOCK * (expected >= _IMAGES_TO_REPAY_DECOMPOSITION)
        return self._decomposition if self._largest_block <= limit else None

    @cached_property
    def _decomposition(self) -> EigenSolver:
        patterns = self.patterns
        is_tall = self._largest_block > _TALL * math.prod(patterns.shape)
        span = patterns.images().flatten(1) if is_tall else None
        return EigenSolver(self.gram, self.classes, patterns.relative_light.value, span)

    @cached_property
    def near_solver(self) -> Solver | None:
        """A solver like `decomposition` that costs little to set up, and is only nearly right."""
        return None

    def solve(
        self, residual: Tensor, variance: Tensor, white: bool, tolerance: float = TOLERANCE
    ) -> Tensor:
        """(Σ₁ + diag(variance))⁻¹ residual, on (..., M). See `Measurement` for `white`."""
        direct, variance = self.decomposition, self._floored(variance)
        if white:
            variance = variance.mean(-1, keepdim=True)
            if direct:
                return direct(residual, variance)
        residuals, variances = (t.reshape(-1, t.shape[-1]) for t in (residual, variance))
        parts = chunks(len(residuals), self.patterns.shape, _CPU_PIXELS, residual.device)
        solutions = [self._iterate(residuals[p], variances[p], tolerance) for p in parts]
        return torch.cat(solutions).view_as(residual)

    def _floored(self, variance: Tensor) -> Tensor:
        """Without noise, undoing a blur would magnify rounding errors without bound."""
        if not self.patterns.blur:
            return variance
        return variance + _LEAST_NOISE_IN_BLUR * self.patterns.sharp.norms.like(variance).mean()

    def _iterate(self, residual: Tensor, variance: Tensor, tolerance: float) -> Tensor:
        usable = variance.isfinite()
        variance = torch.where(usable, variance, 0)
        return conjugate_gradients(
            lambda z: self.gram(z).addcmul_(variance, z),
            self.approximate_inverse(variance, usable),
            residual,
            tolerance,
        )

    def approximate_inverse(self, variance: Tensor, usable: Tensor) -> Operator:
        """A cheap stand-in for (Σ₁ + diag(variance))⁻¹ on the usable readings; zero elsewhere."""
        if direct := self.decomposition or self.near_solver:
            level = variance.sum(-1, keepdim=True) / usable.sum(-1, keepdim=True).clamp(min=1)
            return lambda residual: direct(residual * usable, level) * usable
        weights = usable / (self.variances.like(variance) + variance)
        return lambda residual: residual * weights

    def update(
        self, residual: Tensor, variance: Tensor, white: bool, tolerance: float = TOLERANCE
    ) -> Tensor:
        """C P₁ᵀ (Σ₁ + diag(variance))⁻¹ residual, from (..., M) to (..., h, w)."""
        return self.spread(self.solve(residual, variance, white, tolerance))

    def posterior_mean(self, measured: Measurement, tolerance: float = TOLERANCE) -> Tensor:
        """mean + C P₁ᵀ (Σ₁ + Σ_α)⁻¹ (m - μ₁), which is Eq. 13 in full: (..., h, w)."""
        residual = measured.values - self.measured_mean.like(measured.values)
        update = self.update(residual, measured.variance, measured.white, tolerance)
        return update.add_(self.mean.like(update))

    def complete(self, residual: Tensor, measured: Measurement) -> Tensor:
        """C P₁ᵀ Σ₁⁻¹ residual (Eq. 13b), over the usable readings: (..., h, w).

        Behind a blur, Σ₁ is nearly singular, so the noise is counted as in Eq. 13.
        """
        is_counted = measured.variance.isinf() | bool(self.patterns.blur)
        exact = torch.where(is_counted, measured.variance, 0)
        return self.update(residual, exact, measured.white)

    def denoise_and_complete(self, residual: Tensor, measured: Measurement) -> Tensor:
        """Shrink each coefficient by σ₁² / (σ₁² + σ_α²) (Eq. 27), then complete."""
        variances = self.variances.like(residual)
        return self.complete(residual * (variances / (variances + measured.variance)), measured)
