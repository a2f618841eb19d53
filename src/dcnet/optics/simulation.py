"""Simulated exposures: light, masks and the detector's noise (the paper's Eq. 2)."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dcnet.errors import DcnetError
from dcnet.optics.camera import Camera
from dcnet.optics.detector import Detector
from dcnet.optics.measurement import Measurement

_DIMMEST_SHARE = 0.1


@dataclass(frozen=True)
class Source:
    """Light of α ~ Normal(mean, (spread · mean)²) photons per white pixel and mask.

    Attributes:
        mean: a number, or one for each image. Infinity means the expected readings at α = 1.
        per_pixel: draw α for each pixel, unbounded, instead of for each image, floored at
            a tenth of the mean.
    """

    mean: float | Tensor
    spread: float = 0.0
    per_pixel: bool = False

    @property
    def noiseless(self) -> bool:
        return not isinstance(self.mean, Tensor) and math.isinf(self.mean)

    def nominal(self, images: Tensor) -> Tensor:
        """The mean α of each of `images` (..., h, w), shaped (...,)."""
        return images.new_ones(images.shape[:-2]) * (1.0 if self.noiseless else self.mean)

    def draw(self, images: Tensor, generator: torch.Generator) -> Tensor:
        """The α that lights each of `images` (..., h, w) as a whole, shaped (...,)."""
        alpha = self.nominal(images)
        if self.noiseless or self.per_pixel or not self.spread:
            return alpha
        draws = torch.empty_like(alpha).normal_(1, self.spread, generator=generator)
        return alpha * draws.clamp(min=_DIMMEST_SHARE)


@dataclass(frozen=True)
class Exposure:
    """Simulated scenes (..., h, w), their true intensity α (...,), and what was measured."""

    truth: Tensor
    alpha: Tensor
    measurement: Measurement

    def __getitem__(self, images: slice | Tensor) -> Exposure:
        return Exposure(self.truth[images], self.alpha[images], self.measurement[images])


def draw_readings(
    images: Tensor, camera: Camera, source: Source, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Float64 readings (..., R) of images (..., h, w) in [0, 1], and the true α (...,)."""
    alpha, detector = source.draw(images, generator), camera.detector or Detector()
    if isinstance(detector.gain, Tensor) and images.shape[-3:-2] != detector.gain.shape[:1]:
        raise DcnetError(f"The detector has {len(detector.gain)} bins, and the scene has not.")
    if source.per_pixel and source.spread and not source.noiseless:
        images = images * torch.empty_like(images).normal_(1, source.spread, generator=generator)
    layout, seen = camera.layout, camera.patterns.blur(images) if camera.patterns.blur else images
    rates = layout.light(seen) * alpha[..., None]
    bench = camera.bench(rates)
    rates = bench.signal(rates, (seen.sum((-2, -1)) * alpha)[..., None] if bench.leak else 0.0)

    def slowed(by_mask: Tensor) -> Tensor:
        # Differences are slowed as they are recorded, as by a lock-in amplifier.
        if layout.readings_each == 1:
            return bench.slowed(by_mask)
        in_time = bench.slowed(layout.record(by_mask))
        return in_time.unflatten(-1, (-1, layout.readings_each)).movedim(-1, 0)

    if source.noiseless:
        return layout.record(detector.gain * slowed(rates) + detector.dark), alpha
    return layout.record(detector.read(rates, generator, slowed)), alpha


def measure(readings: Tensor, camera: Camera) -> Measurement:
    """The measurement, in photons, of readings (..., R) with no faults but the camera's own."""
    layout, detector = camera.layout, camera.detector or Detector()
    facts = camera.facts
    if not (facts.carry_over or facts.saturation or facts.leak):
        return replace(layout.measure(readings, detector), patterns=camera.patterns)
    photons = (readings - detector.dark * layout.shared_by_all) / detector.gain
    bench = camera.bench(photons)
    signal = bench.hastened(photons)
    variance = layout.variance(signal, detector.read_noise / detector.gain, bench.carry_over)
    return replace(
        layout.measure(bench.undo(photons), Detector()),
        patterns=camera.patterns,
        variance=variance * bench.noise_gain(signal).float(),
    )


def expose(
    images: Tensor,
    camera: Camera,
    source: Source,
    generator: torch.Generator,
    measure: Callable[[Tensor, Camera], Measurement] = measure,
) -> Exposure:
    """Measure `images` (..., h, w), on their device, with fresh noise."""
    readings, alpha = draw_readings(images, camera, source, generator)
    return exposure_of(images, alpha, measure(readings, camera), source)


def exposure_of(images: Tensor, alpha: Tensor, measured: Measurement, source: Source) -> Exposure:
    """With what only a simulation knows of the `source` added to the measurement."""
    measured = replace(measured, nominal=source.nominal(images))
    if source.noiseless:
        measured = replace(measured, variance=torch.zeros_like(measured.variance))
    elif source.per_pixel:
        measured = replace(measured, flicker=source.spread)
    return Exposure(images, alpha, measured)
