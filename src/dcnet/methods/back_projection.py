"""From a residual of the readings back to an image, without amplifying noise, for any masks."""

import math

import torch
from torch import Tensor

from dcnet.model.spectral import SpectralPrior, frequencies
from dcnet.optics.bases import dct
from dcnet.optics.measurement import Measurement
from dcnet.optics.patterns import Patterns
from dcnet.runtime import Constant, seeded

# Octave edges, in cycles a pixel, over which the network is told how much was measured.
_BAND_EDGES = (0, 1 / 16, 1 / 8, 1 / 4, 3 / 8, 1)
BANDS = len(_BAND_EDGES) - 1
# τ, as a share of the mean eigenvalue of P₁ P₁ᵀ.
_DAMPING = 0.7
_NOISE_PROBES = 4
_TOLERANCE = 3e-2


def _signs(label: str, *shape: int) -> Tensor:
    return torch.randint(2, shape, generator=seeded(label)).double() * 2 - 1


class BackProjection:
    """P₁† for orthogonal patterns, and g P₁ᵀ (P₁ P₁ᵀ + τ)⁻¹ for any others.

    Dependent masks measure some directions only through great noise, and τ fades those out. The
    gain g brings the rest back to 1 on average.

    Attributes:
        coverage: (BANDS,), the share of each frequency band that comes back, from a random probe.
        share: the share of all directions that comes back.
        flat_prior: for dependent masks, a prior of unit variance everywhere, whose Σ₁ is P₁ P₁ᵀ.
    """

    def __init__(self, patterns: Patterns) -> None:
        self.patterns, self._gain = patterns, 1.0
        self._shares: dict[float, float] = {}
        radius = torch.hypot(*frequencies(patterns.shape)).flatten()
        edges = torch.tensor(_BAND_EDGES)[:, None]
        bands = (edges[:-1] <= radius) & (radius < edges[1:])
        self._radius, self._bands = radius, bands.double()
        areas = self._bands.mean(1)
        # A tiny image has no frequency in some bands. They follow its mean.
        bands[~bands.any(1), 0] = True
        probes = dct(patterns.shape).adjoint(_signs("coverage", len(radius)) * bands)
        probes = probes / probes.square().sum((1, 2), keepdim=True).sqrt()
        if not patterns.orthogonal:
            self.flat_prior = SpectralPrior(0.0, torch.ones(patterns.shape)).bind(patterns)
        kept = self(patterns.forward(probes))
        returned, energy = (kept * probes).sum((1, 2)), kept.square().sum((1, 2))
        if patterns.orthogonal:
            self.coverage = Constant(energy)
            self.share = len(patterns) / math.prod(patterns.shape)
            return
        self._gain = float((areas @ returned) / (areas @ energy))
        self.coverage = Constant((self._gain * returned).clamp(0, 1))
        self.share = float(areas @ self.coverage.value)
        noise = _signs("noise", _NOISE_PROBES, len(patterns)) * patterns.relative_light.value.sqrt()
        self._noise_gain = float(self(noise).square().mean()) / self.share

    def __call__(self, residual: Tensor) -> Tensor:
        """From (..., M) to (..., h, w)."""
        patterns = self.patterns
        if patterns.orthogonal:
            return patterns.pseudo_inverse(residual)
        return self._gain * patterns.adjoint(self._whitened(residual))

    def adjoint(self, images: Tensor) -> Tensor:
        """From (..., h, w) to (..., M)."""
        values = self.patterns.forward(images)
        if self.patterns.orthogonal:
            return values * self.patterns.noise_gains.like(values)
        return self._gain * self._whitened(values)

    def _whitened(self, values: Tensor) -> Tensor:
        damping = (_DAMPING * self.patterns.norms.like(values).mean()).expand_as(values)
        return self.flat_prior.solve(values, damping, True, _TOLERANCE)

    def noise(self, measured: Measurement) -> Tensor:
        """The standard deviation that the noise has along a direction that comes back: (...,)."""
        if self.patterns.orthogonal:
            return measured.coefficient_noise()
        return (self._noise_gain * measured.where_usable(measured.variance).mean(-1)).sqrt()

    def share_under(self, width: float) -> float:
        """The share that comes back of the noise under a Gaussian blur of `width` pixels."""
        if width not in self._shares:
            passed = self._bands @ torch.exp(-((2 * math.pi * width * self._radius) ** 2))
            self._shares[width] = float(passed @ self.coverage.value / passed.sum())
        return self._shares[width]
