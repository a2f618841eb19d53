"""The detector's noise, and the calibration that turns its readings into a measurement."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dcnet.optics.measurement import Measurement
from dcnet.optics.patterns import Patterns

# A pair that saw no photon is not noiseless. Around this many counts and below, its variance
# leans on what a flat scene would give.
_FEW_COUNTS = 4.0
# CUDA's sampler overflows 32 bits. From here on, Poisson's skew is below 1e-4.
_NORMAL_ABOVE = 1e8


@dataclass(frozen=True)
class Detector:
    """A reading is gain · Poisson(rate) + Normal(dark, read_noise²) (paper, section VII-G).

    Each field is a number, or a tensor (..., 1) with one value for each spectral band.
    """

    gain: float | Tensor = 1.0
    dark: float | Tensor = 0.0
    read_noise: float | Tensor = 0.0

    def read(self, rates: Tensor, generator: torch.Generator) -> Tensor:
        """Draw a reading for each rate, in photons. Use float64: counts pass 2²⁴."""

        def normal() -> Tensor:
            return torch.empty_like(rates).normal_(generator=generator)

        counts = torch.poisson(rates.clamp(0, _NORMAL_ABOVE if rates.is_cuda else None), generator)
        if rates.is_cuda:
            large = (rates + rates.abs().sqrt() * normal()).round()
            counts = torch.where(rates > _NORMAL_ABOVE, large, counts)
        readings = self.gain * counts + self.dark
        if isinstance(self.read_noise, Tensor) or self.read_noise:
            readings += self.read_noise * normal()
        return readings

    def calibrate(self, patterns: Patterns, plus: Tensor, minus: Tensor) -> Measurement:
        """Turn readings (..., M) into a float32 measurement in photons.

        Var(p - q) = gain (p + q - 2 dark) + 2 read_noise², here divided by gain².
        """
        light = (plus + minus - 2 * self.dark) / self.gain
        flux = light.mean(-1).clamp(min=0)
        shot = light.clamp(min=0)
        if not patterns.basis.complementary:
            expected = flux[..., None] * patterns.relative_light.like(flux)
            shot = shot.lerp(expected, (_FEW_COUNTS / (expected + _FEW_COUNTS)) ** 2)
        return Measurement(
            patterns,
            values=((plus - minus) / self.gain).float(),
            variance=(shot + 2 * (self.read_noise / self.gain) ** 2).float(),
            flux=flux.float(),
            white=patterns.basis.complementary,
        )
