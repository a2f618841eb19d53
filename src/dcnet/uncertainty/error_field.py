"""The errors of a picture, as those of a Gaussian posterior whose prior varies from place to place.

The prior is the spectrum C of photographs, with a local power p: f = C^½ (√p · white noise). A
method's standard deviation says how large its errors are at each pixel, and so sets p. The prior
and the patterns say how the errors of different pixels go together.
"""

from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dcnet.joint.estimates import Estimate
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
# Readings cannot show that a scene is too faint for so many of its directions to stand out.
_FEWEST_SEEN = 12
# Detail that was not measured need not lie where the measured detail does.
_SHARE_OF_MEAN_POWER = 0.25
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

    def exact_stage(self, measured: Measurement, scenes: Tensor) -> tuple[Tensor, Tensor]:
        """The posterior's mean and variance (..., h, w), with p fitted to `measured` (..., M).

        Args:
            scenes: any pictures of it, from which the fit starts.
        """
        flat, pictures = measured.flattened(), scenes.flatten(0, -3)
        parts = [self._fitted(flat[p], pictures[p]) for p in chunks(len(flat), self.patterns.shape)]
        mean, variance = (torch.cat(each).view_as(scenes) for each in zip(*parts, strict=True))
        return mean, variance

    def _fitted(self, measured: Measurement, scenes: Tensor) -> tuple[Tensor, Tensor]:
        grey = scenes.mean((1, 2), keepdim=True).expand_as(scenes)
        centred, noise = measured.residual(grey), self.noise(measured)[:, None, None]
        # Weighing readings by their own counts would favour the low ones.
        smooth = (noise[:, 0] * self.profile.like(noise)).where(
            measured.variance.isfinite(), torch.inf
        )
        measured = replace(measured, variance=smooth)
        power = scenes.var((1, 2), keepdim=True) / self.spectrum.mean()

        def at_level(squares: np.ndarray, power: Tensor) -> Tensor:
            levels = (noise / power.clamp(min=1e-30)).clamp(min=1e-30).log()
            return torch.from_numpy(np.interp(levels, NOISE_LEVELS.log(), squares)).exp().float()

        # MacKay's fixed point for the likeliest p, taken place by place in its last round.
        left, kept = self._by_level
        fewest = np.log(_FEWEST_SEEN / self.spectrum.numel())
        noisiest = np.exp(np.interp(fewest, kept[::-1], NOISE_LEVELS.log().numpy()[::-1]))
        for _ in range(_POWER_ROUNDS):
            power = power.maximum(noise / noisiest).clamp(min=1e-30)
            mean = self._update(centred, measured, power[:, 0])
            local = self.coloured(mean, -1).square() / at_level(kept, power)
            power = local.mean((1, 2), keepdim=True)
        local = blur(local, _DETAIL_WIDTH).lerp(power, _SHARE_OF_MEAN_POWER)
        return grey + mean, local * at_level(left, local)

    def missed(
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
        The blur takes out the finest, in which two runs of one scene differ by their noise.
        """
        white = blur(self.coloured(scenes - scenes.mean((1, 2), keepdim=True), -1), 1.0)
        white = white / white.abs().amax((1, 2), keepdim=True).clamp(min=1e-30) + 1e-6
        return white * blur(white.square(), _DETAIL_WIDTH).rsqrt()


class Errors(NamedTuple):
    """A posterior's mean and variance, and the mean square error of a picture: (..., h, w) each."""

    mean: Tensor
    variance: Tensor
    of_picture: Tensor


def errors_of(measured: Measurement, picture: Estimate) -> Errors:
    """A method that gives a variance is the posterior. Any other is judged by the exact stage.

    Its error is then the posterior's, plus the way from the posterior's mean to its picture.
    """
    if picture.variance is not None:
        return Errors(picture.scene, picture.variance, picture.variance)
    mean, variance = field_of(measured.patterns).exact_stage(measured, picture.scene)
    return Errors(mean, variance, variance + blur((mean - picture.scene).square(), 1.0))


def field_of(patterns: Patterns) -> ErrorField:
    """The field of these patterns, or of recent equal ones."""
    return _recent_field(patterns.shared())


_recent_field = lru_cache(maxsize=2)(ErrorField)
