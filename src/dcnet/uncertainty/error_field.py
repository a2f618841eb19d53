"""The errors of a picture, as those of a Gaussian posterior whose prior varies from place to place.

The prior is the spectrum C of photographs, with a local power p: f = C^½ (√p · white noise). A
method's standard deviation says how large its errors are at each pixel, and so sets p. The prior
and the patterns say how the errors of different pixels go together.
"""

from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from dcnet.methods.filters import blur
from dcnet.methods.loading import scene_prior
from dcnet.optics.bases import dct
from dcnet.optics.measurement import Measurement
from dcnet.optics.patterns import Patterns
from dcnet.runtime import Constant, chunks, seeded

# Variances of the noise of a pattern of unit norm, over the prior's power.
NOISE_LEVELS = torch.logspace(-7, 2, 10, dtype=torch.float64)
# So many pixels are drawn to find the posterior's variance at each of them.
_PROBED_PIXELS = 1 << 14
# The width in pixels over which a picture's detail has one power.
_DETAIL_WIDTH = 2.0
_POWER_ROUNDS = 3
_TOLERANCE = 1e-4


class ErrorField:
    """All that is known of a picture's errors from its patterns alone. Get it from `field_of`."""

    def __init__(self, patterns: Patterns) -> None:
        self.patterns, self.prior = patterns, scene_prior(patterns)
        self.spectrum: Tensor = self.prior.state()["spectrum"]
        self._root = Constant(self.spectrum.double().sqrt().flatten())
        # The variance of each reading, where a pattern of unit norm has unit noise.
        self.profile = Constant(patterns.relative_light.value * patterns.sharp.norms.value.mean())

    def coloured(self, images: Tensor, power: float = 1.0) -> Tensor:
        """(C^½)^power applied to images (..., h, w)."""
        cosines = dct(self.patterns.shape)
        return cosines.adjoint(cosines.forward(images) * self._root.like(images) ** power)

    def noise(self, measured: Measurement) -> Tensor:
        """The variance (...,) of the noise, for a pattern of unit norm."""
        shares = measured.where_usable(measured.variance / self.profile.like(measured.variance))
        return shares.sum(-1) / measured.variance.isfinite().sum(-1).clamp(min=1)

    @cached_property
    def _by_level(self) -> tuple[np.ndarray, np.ndarray]:
        """For p = 1 at each noise level, the logarithms of two mean squares of a pixel.

        They are those of the exact stage's error, and of its whitened picture.
        """
        count, draws = max(1, _PROBED_PIXELS // self.spectrum.numel()), seeded("error field")
        scenes = self.coloured(torch.randn(count, *self.patterns.shape, generator=draws))
        seen = self.patterns.forward(scenes)
        noise, squares = torch.randn(seen.shape, generator=draws), []
        for level in NOISE_LEVELS:
            variance = (level * self.profile.like(seen)).expand_as(seen)
            found = self.prior.update(seen + noise * variance.sqrt(), variance, False, _TOLERANCE)
            squares.append([x.square().mean() for x in (scenes - found, self.coloured(found, -1))])
        left, kept = np.log(squares).T
        return left, kept

    def power(self, variance: Tensor, noise: Tensor) -> Tensor:
        """The p (n, h, w) for which the posterior has this `variance`, under `noise` (n,)."""
        left = self._by_level[0][::-1]
        in_noise = np.maximum.accumulate(left - NOISE_LEVELS.log().numpy()[::-1])
        wanted = (variance / noise[:, None, None].clamp(min=1e-30)).clamp(1e-30, 1e30).log()
        return variance / torch.from_numpy(np.interp(wanted, in_noise, left)).exp().float()

    def variance_of(self, measured: Measurement, scenes: Tensor) -> Tensor:
        """The mean square error of each pixel of any pictures (..., h, w) of `measured` (..., M).

        It is the posterior's variance, plus the square of the way from its mean to the picture.
        """
        flat, pictures = measured.flattened(), scenes.flatten(0, -3)
        parts = chunks(len(flat), self.patterns.shape)
        return torch.cat([self._variance_of(flat[p], pictures[p]) for p in parts]).view_as(scenes)

    def _variance_of(self, measured: Measurement, scenes: Tensor) -> Tensor:
        grey = scenes.mean((1, 2), keepdim=True).expand_as(scenes)
        centred, noise = measured.residual(grey), self.noise(measured)[:, None, None]
        power = scenes.var((1, 2), keepdim=True) / self.spectrum.mean()

        def at_level(squares: np.ndarray, power: Tensor) -> Tensor:
            levels = (noise / power.clamp(min=1e-30)).clamp(min=1e-30).log()
            return torch.from_numpy(np.interp(levels, NOISE_LEVELS.log(), squares)).exp().float()

        # MacKay's fixed point for the likeliest p, taken place by place in its last round.
        left, kept = self._by_level
        for _ in range(_POWER_ROUNDS):
            power = power.maximum(noise / NOISE_LEVELS[-1]).clamp(min=1e-30)
            mean = self._update(centred, measured, power[:, 0])
            local = self.coloured(mean, -1).square() / at_level(kept, power)
            power = local.mean((1, 2), keepdim=True)
        local = blur(local, _DETAIL_WIDTH)
        return local * at_level(left, local) + blur((grey + mean - scenes).square(), 1.0)

    def errors(
        self, measured: Measurement, white: Tensor, power: Tensor, generator: torch.Generator
    ) -> Tensor:
        """What the exact stage misses of the scenes C^½ `white`, given their simulated readings.

        Args:
            white: (draws, n, h, w), with the local power of the n images of `measured`.
            power: (n,), its mean.
        """
        scenes = self.coloured(white)
        seen = self.patterns.forward(scenes)
        noise = measured.where_usable(measured.variance).sqrt()
        seen += noise * torch.randn(seen.shape, generator=generator)
        return scenes - self._update(seen, measured, power[:, None].clamp(min=1e-30))

    def _update(self, residual: Tensor, measured: Measurement, power: Tensor) -> Tensor:
        variance = measured.variance / power + NOISE_LEVELS[0] * self.profile.like(residual)
        variance = variance.expand_as(residual)
        return self.prior.update(residual, variance, measured.white, _TOLERANCE)

    def detail(self, scenes: Tensor) -> Tensor:
        """The whitened scenes (n, h, w), with a local mean square of about 1.

        Where two pictures have the same detail in what was measured, they have it in the rest too.
        """
        white = self.coloured(scenes - scenes.mean((1, 2), keepdim=True), -1)
        white = white / white.abs().amax((1, 2), keepdim=True).clamp(min=1e-30) + 1e-6
        return white * blur(white.square(), _DETAIL_WIDTH).rsqrt()


def field_of(patterns: Patterns) -> ErrorField:
    """The field of these patterns, or of recent equal ones."""
    return _recent_field(patterns.shared())


_recent_field = lru_cache(maxsize=2)(ErrorField)
