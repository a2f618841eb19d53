"""Eq. 13 for more masks than pixels, where Σ₁ is singular and larger than the image."""

import torch
from torch import Tensor

from dcnet.model.solvers import conjugate_gradients
from dcnet.optics.bases import dct
from dcnet.optics.patterns import Patterns
from dcnet.runtime import Constant

# Noiseless readings get this share of the strongest mode's variance, which damps unseen modes.
_LEAST_NOISE = 1e-13


class PixelSolver:
    """Solves for the image's N modes in place of the M readings' weights.

    Write the image as T c, with T Tᵀ the prior's covariance, so that c is standard normal, and let
    Q = P₁ T. Then (I + Qᵀ V⁻¹ Q) c = Qᵀ V⁻¹ residual. T is chosen to make that system diagonal
    when each reading's variance is in proportion to its light, so few iterations remain.
    """

    def __init__(self, patterns: Patterns, spectrum: Tensor) -> None:
        self.shape, cosines = patterns.shape, dct(patterns.shape)
        deviations, light = spectrum.double().flatten().sqrt(), patterns.relative_light.value
        parts = torch.arange(len(patterns)).split(1024)
        rows = torch.cat([cosines.forward(patterns.images(part)) * deviations for part in parts])
        eigenvalues, modes = torch.linalg.eigh(rows.T @ (rows / light[:, None]))
        self._light, self._eigenvalues = patterns.relative_light, Constant(eigenvalues.clamp(min=0))
        self._seen = Constant(rows @ modes)
        self._images = Constant(cosines.adjoint(modes.T * deviations).flatten(1))

    def __call__(self, residual: Tensor, variance: Tensor, tolerance: float) -> Tensor:
        """T c, shaped (..., h, w), for `residual` and `variance` (..., M)."""
        seen, light, eigenvalues = (
            constant.like(residual) for constant in (self._seen, self._light, self._eigenvalues)
        )
        variance = variance + _LEAST_NOISE * eigenvalues[-1] * light
        # The system is multiplied by the typical variance, which keeps it within float32's range.
        level = 1 / (light / variance).mean(-1, keepdim=True).clamp(min=1e-30)
        weights = level / variance
        modes = conjugate_gradients(
            lambda c: level * c + (weights * (c @ seen.T)) @ seen,
            lambda r: r / (level + eigenvalues),
            (weights * residual) @ seen,
            tolerance / 10,
        )
        return (modes @ self._images.like(modes)).unflatten(-1, self.shape)
