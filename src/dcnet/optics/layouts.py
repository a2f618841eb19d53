"""Layouts: how the masks that a camera shows, and its R readings, make up M patterns."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dcnet.errors import DcnetError
from dcnet.optics.bases import Basis, conjugates
from dcnet.optics.detector import Detector
from dcnet.optics.measurement import Measurement
from dcnet.optics.patterns import Patterns
from dcnet.optics.shifted import ShiftedBasis
from dcnet.runtime import Constant

# A mask of fewer pixels than this is narrow.
_NARROW = 16


class Layout(ABC):
    """The masks that show `sequence` (L,), a list of places in `basis`.

    Attributes:
        patterns: the distinct patterns that the readings give.
        mask_names: what to call each mask of an entry, in file names.
        masks_each: the masks shown for each entry of the sequence.
        readings_each: the readings kept for each entry.
        noise_factor: the variance of a pattern's value over that of a reading.
    """

    name: str
    mask_names: tuple[str, ...] = ("mask",)
    masks_each = 1
    readings_each = 1
    noise_factor = 1.0

    def __init__(self, basis: Basis, sequence: Tensor) -> None:
        self.basis, self.sequence = basis, sequence
        self.patterns = self._distinct_patterns().shared()

    def _distinct_patterns(self) -> Patterns:
        return Patterns(self.basis, self.sequence)

    @property
    def reading_count(self) -> int:
        return len(self.sequence) * self.readings_each

    @property
    def mask_count(self) -> int:
        return len(self.sequence) * self.masks_each

    @property
    def constant_sum(self) -> bool:
        """Whether the readings of every entry add up to the same light."""
        return self.readings_each > 1 and self.basis.complementary

    @cached_property
    def narrow(self) -> bool:
        """Whether a typical pattern sees only a small part of the image, as a raster's does."""
        white = torch.ones(self.basis.shape, dtype=torch.float64)
        light = self.patterns.light(white)
        # This many pixels give a pattern's light, however dim they are.
        pixels = light.square() / self.patterns.norms.value
        return bool(pixels.median() < min(_NARROW, white.numel() / 4))

    @property
    def shuffled(self) -> bool:
        """Whether the masks are a plan's, whose neighbours in time lie apart in the image."""
        return isinstance(self.basis, ShiftedBasis)

    @cached_property
    def shares(self) -> Tensor:
        """The share (R,) of a flat scene's light that each reading holds."""
        white = torch.ones(self.basis.shape, dtype=torch.float64)
        return self.record(self.light(white)).detach() / white.numel()

    @cached_property
    def all_on(self) -> np.ndarray:
        """Which readings (R,) are of a mask that is all on."""
        return (self.shares - 1).abs().numpy() < 1e-9

    @cached_property
    def all_off(self) -> np.ndarray:
        return self.shares.abs().numpy() < 1e-9

    @cached_property
    def shared_by_all(self) -> float:
        """What a reading holds of light that every mask passes: 1, or 0 if it is a difference."""
        return float(self.record(torch.ones(self.masks_each, 1))[0])

    def weights_of_all_light(self, leak: float) -> Tensor:
        """Weights (R,) that take the readings of leaky masks to the light of the whole scene.

        They are exact if a mask is all on, or if every pixel is on equally often.
        """
        is_on = torch.from_numpy(self.all_on)
        used = (is_on if is_on.any() and not self.constant_sum else torch.ones_like(is_on)).double()
        passed = used @ (self.shares + leak * (1 - self.shares))
        return used / passed if self.shared_by_all else 0 * used

    @abstractmethod
    def light(self, images: Tensor) -> Tensor:
        """What passes each mask, from (..., h, w) to (masks_each, ..., L), in float64."""

    @abstractmethod
    def masks(self, entries: Tensor) -> Tensor:
        """The masks of some entries (E,) of the sequence: (E, masks_each, h, w)."""

    def record(self, by_mask: Tensor) -> Tensor:
        """The readings (..., R) as a file holds them, from (masks_each, ..., L)."""
        return by_mask.movedim(0, -1).flatten(-2)

    @abstractmethod
    def values(self, readings: Tensor) -> Tensor:
        """The patterns' values (..., M), linear in the readings (..., R). NaN marks lost ones."""

    def values_of(self, readings: np.ndarray) -> np.ndarray:
        """`values`, for NumPy."""
        return self.values(torch.from_numpy(readings)).numpy()

    @abstractmethod
    def values_adjoint(self, values: Tensor) -> Tensor:
        """The adjoint of `values`, from (..., M) to (..., R)."""

    @cached_property
    def repeats(self) -> Constant:
        """How often each pattern is read, (M,)."""
        return Constant(torch.ones(len(self.patterns), dtype=torch.float64))

    @abstractmethod
    def measure(self, readings: Tensor, detector: Detector) -> Measurement:
        """The measurement, in photons, of faultless readings (..., R)."""

    def variance(self, signal: Tensor, read_noise: Any, carry_over: Any) -> Tensor:
        """The variance (..., M) of the values of `signal` (..., R), in photons².

        Undoing a carry-over takes read noise from two readings, which a pair then subtracts.
        """
        squared = 1 + carry_over**2 + carry_over * (self.readings_each == 2)
        detector = Detector(read_noise=read_noise * squared**0.5 / (1 - carry_over))
        return self.measure(signal, detector).variance


class Pairs(Layout):
    """Each pattern is shown as its plus half, then its minus half, and both are read."""

    name = "pairs"
    mask_names: tuple[str, ...] = ("plus", "minus")
    masks_each = readings_each = 2
    noise_factor = 2.0

    def light(self, images: Tensor) -> Tensor:
        signed, both = self.patterns.forward(images).double(), self.patterns.light(images).double()
        return torch.stack([both + signed, both - signed][: self.masks_each]) / 2

    def masks(self, entries: Tensor) -> Tensor:
        signed = self.basis.images(self.sequence[entries])
        both = 1.0 if self.basis.complementary else signed.abs()
        return torch.stack([both + signed, both - signed][: self.masks_each], 1) / 2

    def values(self, readings: Tensor) -> Tensor:
        return readings[..., 0::2] - readings[..., 1::2]

    def values_adjoint(self, values: Tensor) -> Tensor:
        return torch.stack([values, -values], -1).flatten(-2)

    def measure(self, readings: Tensor, detector: Detector) -> Measurement:
        return detector.calibrate(self.patterns, readings[..., 0::2], readings[..., 1::2])


class Differences(Pairs):
    """Both halves are shown, and only plus less minus is kept."""

    name = "differences"
    readings_each = 1
    noise_factor = 1.0

    def record(self, by_mask: Tensor) -> Tensor:
        return by_mask[0] - by_mask[1]

    def values(self, readings: Tensor) -> Tensor:
        return readings

    def values_adjoint(self, values: Tensor) -> Tensor:
        return values

    def measure(self, readings: Tensor, detector: Detector) -> Measurement:
        both, place = readings.abs(), self.patterns.flat_place
        if place is not None:
            flux = readings[..., place, None].clamp(min=0) / self.basis.flat_level
            share = self.patterns.relative_light.like(flux)
            both = (
                flux
                * share
                / share[place]
                * (1 if self.basis.complementary else self.basis.flat_level)
            )
        halves = (both + readings) / 2, (both - readings) / 2
        measured = replace(detector, dark=0.0).calibrate(self.patterns, *halves)
        return measured if place is not None else replace(measured, flux=None)


class PlusHalves(Pairs):
    """Only the plus half is shown. The pattern is twice that reading, less all the light."""

    name = "plus"
    masks_each = readings_each = 1
    noise_factor = 4.0

    def _distinct_patterns(self) -> Patterns:
        if not self.basis.complementary:
            raise DcnetError(
                f"Plus halves alone do not give {self.basis.name} patterns, whose halves do not "
                "add up to the whole image."
            )
        return super()._distinct_patterns()

    def flux(self, readings: Tensor) -> Tensor:
        """All the light (...,): from the flat pattern, or failing that twice a typical reading."""
        flux, place = 2 * readings.nanmean(-1), self.patterns.flat_place
        if place is None:
            return flux
        flat = readings[..., place]
        return flux.where(flat.isnan(), 2 * flat / (1 + self.basis.flat_level))

    def values(self, readings: Tensor) -> Tensor:
        return 2 * readings - self.flux(readings)[..., None]

    def values_adjoint(self, values: Tensor) -> Tensor:
        if (place := self.patterns.flat_place) is None:
            return 2 * (values - values.mean(-1, keepdim=True))
        readings = 2 * values
        readings[..., place] -= readings.sum(-1) / (1 + self.basis.flat_level)
        return readings

    def measure(self, readings: Tensor, detector: Detector) -> Measurement:
        photons = detector.photons(readings)
        values, flux = self.values(photons), self.flux(photons)
        variance = self.noise_factor * detector.variance(photons)
        return Measurement(
            self.patterns, values.float(), variance.float(), flux.clamp(min=0).float(), white=True
        )


class Averaging(Layout):
    """A layout in which a pattern can be read more than once.

    Attributes:
        places: the pattern that each estimate is of, from 0 to M - 1, or -1 for none.
    """

    def _patterns_of(self, indices: Tensor, first: Tensor | None = None) -> Patterns:
        """The distinct ones of `indices`, after any that come `first` whether read or not."""
        listed = indices if first is None else torch.cat([first, indices])
        listed, places = listed[listed >= 0], torch.arange(int((listed >= 0).sum()))
        earliest = torch.full((self.basis.count,), len(listed)).scatter_reduce(
            0, listed, places, "amin"
        )
        patterns = Patterns(self.basis, listed[earliest[listed] == places])
        place_of = torch.full((self.basis.count + 1,), -1)
        place_of[patterns.indices] = torch.arange(len(patterns))
        self.places = place_of[indices]
        self._slots = Constant(self.places + 1)
        self.repeats = Constant(
            self._slots.value.bincount(minlength=len(patterns) + 1)[1:].double()
        )
        return patterns

    def average(self, estimates: Tensor) -> Tensor:
        """The mean (..., M) of each pattern's estimates that are not NaN."""
        slots, known = self._slots.like(estimates).expand_as(estimates), ~estimates.isnan()
        zeros = estimates.new_zeros(*estimates.shape[:-1], len(self.patterns) + 1)
        sums = zeros.scatter_add(-1, slots, estimates.where(known, 0))
        return (sums / zeros.scatter_add(-1, slots, known.to(zeros.dtype)))[..., 1:]

    def _average_adjoint(self, values: Tensor) -> Tensor:
        shares = torch.nn.functional.pad(values / self.repeats.like(values), (1, 0))
        return shares[..., self._slots.like(values)]


class SingleMasks(Averaging):
    """One reading a mask. Masks that repeat or are all off (-1 in the sequence) are references."""

    name = "single"

    def _distinct_patterns(self) -> Patterns:
        if self.basis.signed:
            raise DcnetError(
                "A mask cannot be negative. Signed patterns are read as pairs or as differences."
            )
        if self.sequence.min() < -1 or self.sequence.max() >= self.basis.count:
            raise DcnetError(f"Pattern indices must lie between 0 and {self.basis.count - 1}.")
        return self._patterns_of(self.basis.originals[self.sequence].where(self.sequence >= 0, -1))

    def light(self, images: Tensor) -> Tensor:
        passed = torch.nn.functional.pad(self.patterns.forward(images).double(), (1, 0))
        return passed[None, ..., self._slots.like(passed)]

    def masks(self, entries: Tensor) -> Tensor:
        shown = self.sequence[entries]
        return (self.basis.images(shown.clamp(min=0)) * (shown >= 0)[:, None, None])[:, None]

    def values(self, readings: Tensor) -> Tensor:
        return self.average(readings)

    def values_adjoint(self, values: Tensor) -> Tensor:
        return self._average_adjoint(values)

    def measure(self, readings: Tensor, detector: Detector) -> Measurement:
        photons = self.average(detector.photons(readings))
        # As pairs whose minus half is dark, and is not read.
        counter = Detector(read_noise=detector.read_noise / detector.gain / 2**0.5)
        measured = counter.calibrate(self.patterns, photons, torch.zeros_like(photons))
        variance = measured.variance / self.repeats.like(measured.variance)
        return replace(measured, variance=variance, white=False)


def phases_of(steps: int | tuple[float, ...]) -> np.ndarray:
    """The phases (S,) of a Fourier scan, in degrees."""
    return np.arange(steps) * 360 / steps if isinstance(steps, int) else np.array(steps, float)


def step_mixture(steps: int | tuple[float, ...]) -> np.ndarray:
    """Each step's cos(θ + φ) is this mixture (S, 2) of the patterns cos(±θ - π/4)."""
    return np.cos(np.radians(phases_of(steps)[:, None] + [45, -45]))


class PhaseSteps(Averaging):
    """Each frequency k is shown as ½ + ½ cos(θₖ + φ), for S phases φ that are evenly spaced.

    The steps give Σ f cos θₖ and Σ f sin θₖ, and so the basis's patterns for both k and -k.

    Args:
        steps: the phases in degrees, or S for those from 0 upwards.
    """

    name = "steps"

    def __init__(self, basis: Basis, sequence: Tensor, steps: int | tuple[float, ...]) -> None:
        if not basis.plane_waves:
            raise DcnetError("Phase steps need the fourier basis.")
        self._mixture = Constant(torch.from_numpy(step_mixture(steps)))
        self.masks_each = self.readings_each = count = len(self._mixture.value)
        self.noise_factor = 8 / count
        self.mask_names = tuple(f"step{step}" for step in range(count))
        super().__init__(basis, sequence)

    def _distinct_patterns(self) -> Patterns:
        Patterns(self.basis, self.sequence)  # Refuses a frequency that is out of range or repeated.
        self._both = torch.stack([self.sequence, conjugates(self.basis.shape)[self.sequence]], 1)
        return self._patterns_of(self._both.flatten())

    def light(self, images: Tensor) -> Tensor:
        values = self.patterns.forward(images).double()
        waves = values[..., self._slots.like(values) - 1].unflatten(-1, (-1, 2))
        waves = (waves @ self._mixture.like(waves).T).movedim(-1, 0)
        return (images.double().sum((-2, -1))[..., None] + waves) / 2

    def masks(self, entries: Tensor) -> Tensor:
        both = self.basis.images(self._both[entries].flatten()).unflatten(0, (-1, 2))
        return (1 + torch.einsum("sp,ephw->eshw", self._mixture.value, both)) / 2

    def _unmix(self, readings: Tensor, power: int = 1) -> Tensor:
        weights = (self._mixture.like(readings) * 4 / self.masks_each) ** power
        return self.average((readings.unflatten(-1, (-1, self.masks_each)) @ weights).flatten(-2))

    def values(self, readings: Tensor) -> Tensor:
        return self._unmix(readings)

    def values_adjoint(self, values: Tensor) -> Tensor:
        weights = self._mixture.like(values).T * 4 / self.masks_each
        return (self._average_adjoint(values).unflatten(-1, (-1, 2)) @ weights).flatten(-2)

    def measure(self, readings: Tensor, detector: Detector) -> Measurement:
        photons = detector.photons(readings)
        values, variance = self.values(photons), self._unmix(detector.variance(photons), power=2)
        return Measurement(
            self.patterns,
            values.float(),
            (variance / self.repeats.like(variance)).float(),
            (2 * photons.mean(-1)).clamp(min=0).float(),
            white=True,
        )


LAYOUTS = {layout.name: layout for layout in (Pairs, PlusHalves, Differences, SingleMasks)}
