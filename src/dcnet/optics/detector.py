"""The detector's noise, and the calibration that turns its readings into a measurement."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dcnet.errors import DcnetError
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

    @classmethod
    def stated(cls, gain: Any, dark: Any, read_noise: Any) -> Detector | None:
        """The detector of a user's numbers, or of their lists by bin. None without a gain."""
        if gain is None:
            if np.any(dark) or np.any(read_noise):
                raise DcnetError("A dark level and a read noise need the detector's gain too.")
            return None
        try:
            fields = np.stack(np.broadcast_arrays(gain, dark, read_noise)).astype(float)
        except TypeError, ValueError:
            raise DcnetError("gain, dark and read_noise must be numbers, or one a bin.") from None
        if fields.ndim > 2 or not np.isfinite(fields).all() or not np.any(fields[0] > 0):
            raise DcnetError("The gain must be above 0, and the detector's numbers finite.")
        if fields.ndim == 1 and fields[2] < 0:
            raise DcnetError("The read noise cannot be negative.")
        return cls(*(fields.tolist() if fields.ndim == 1 else torch.from_numpy(fields)[..., None]))

    def numbers(self) -> dict[str, Any]:
        """The arguments of `stated`, as plain values."""
        fields = vars(self).items()
        return {k: v.flatten().tolist() if isinstance(v, Tensor) else v for k, v in fields}

    def photons(self, readings: Tensor) -> Tensor:
        return (readings - self.dark) / self.gain

    def variance(self, photons: Tensor) -> Tensor:
        """The variance of one reading of about so many `photons`, in photons²."""
        return photons.clamp(min=0) + (self.read_noise / self.gain) ** 2

    def read(
        self,
        rates: Tensor,
        generator: torch.Generator,
        slowed: Callable[[Tensor], Tensor] = lambda counts: counts,
    ) -> Tensor:
        """Draw a reading for each rate, in photons. Use float64: counts pass 2²⁴.

        Args:
            slowed: what a slow detector does to the counts, before the read noise is added.
        """

        def normal() -> Tensor:
            return torch.empty_like(rates).normal_(generator=generator)

        counts = torch.poisson(rates.clamp(0, _NORMAL_ABOVE if rates.is_cuda else None), generator)
        if rates.is_cuda:
            large = (rates + rates.abs().sqrt() * normal()).round()
            counts = torch.where(rates > _NORMAL_ABOVE, large, counts)
        readings = self.gain * slowed(counts) + self.dark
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
