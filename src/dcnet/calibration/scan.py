"""The readings on their way through the repairs, and what the repairs see of them."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch

from dcnet.calibration import series
from dcnet.calibration.fitted import Fitted
from dcnet.optics.layouts import Layout

# Noiseless readings still carry the rounding of float32.
_ROUNDING = 1e-5


@lru_cache(maxsize=8)
def flat_entry(layout: Layout) -> tuple[int, np.ndarray] | None:
    """Where the flat pattern is in the sequence, and the grey level of each of its masks."""
    flat = layout.basis.flat
    if flat is None or layout.patterns.flat_place is None or not layout.constant_sum:
        return None
    entry = layout.sequence.eq(flat).nonzero()[0]
    return int(entry), layout.masks(entry)[0, :, 0, 0].numpy()


@lru_cache(maxsize=8)
def _dark_weights(layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """The readings of the flat pattern, and their weights that extrapolate to a mask all off."""
    if not (flat := flat_entry(layout)):
        return np.zeros(0, int), np.zeros(0)
    entry, levels = flat
    weights = np.linalg.pinv(np.stack([np.ones_like(levels), levels], 1))[0].round(12)
    return entry * len(levels) + np.flatnonzero(weights), weights[weights != 0]


def dark_level(layout: Layout, readings: np.ndarray) -> np.ndarray:
    """What no light reads (..., 1), from readings (..., R) with constant sums. Zero if unknown."""
    places, weights = _dark_weights(layout)
    dark = readings[..., places] @ weights
    return np.where(np.isnan(dark), 0, dark)[..., None]


def by_entry(layout: Layout, readings: np.ndarray) -> np.ndarray:
    """A view (..., L, readings_each) of readings (..., R): a pair, or a frequency's steps."""
    return readings.reshape(*readings.shape[:-1], -1, layout.readings_each)


def entry_sums(layout: Layout, readings: np.ndarray) -> np.ndarray:
    """Plus + minus, or the sum of the steps, (..., L)."""
    each = layout.readings_each
    return sum((readings[..., step::each] for step in range(1, each)), readings[..., ::each])


class Sums:
    """The sums of readings (rows, R) that a steady source would keep constant.

    Attributes:
        values: (rows, L).
        medians: (rows, blocks), of successive blocks.
        trend: (rows, L), the line through those.
        spread: (rows, 1), the standard deviation around it.
        dark: (rows, 1), the part of a sum that is no light from the scene.
    """

    def __init__(self, layout: Layout, readings: np.ndarray) -> None:
        self.values = entry_sums(layout, readings)
        self.medians = series.block_medians(self.values)
        self.trend = series.through_blocks(self.medians, self.values.shape[-1])
        self.spread = series.spread(self.values - self.trend) + _ROUNDING * abs(self.trend[:, :1])
        self.dark = layout.readings_each * dark_level(layout, readings)


@dataclass
class Scan:
    """Readings (frames, bands, R) in float64, which repairs change in place. NaN is a lost one.

    Attributes:
        timed: whether the readings are in order of time.
        read_variance: that of a reading summed over the bands, if readings are in photons.
        amplified: (frames, 1, 1), the mean factor by which undoing drift has raised the variance.
        unspent: (frames,), the share of the references' freedom that fitting them has left.
        flat_noise: (frames, bands, 1), what the flat plus half's own noise adds to every value.
        offset: (frames, bands, 1), what is to be subtracted from every pattern's value.
    """

    layout: Layout
    readings: np.ndarray
    timed: bool
    read_variance: float | None = None
    amplified: np.ndarray | float = 1.0
    unspent: np.ndarray | float = 1.0
    flat_noise: np.ndarray | float = 0.0
    offset: np.ndarray | float = 0.0

    def values_of(self, readings: np.ndarray) -> np.ndarray:
        """The patterns' values (..., M) for readings (..., R)."""
        return self.layout.values(torch.from_numpy(readings)).numpy()

    @cached_property
    def total(self) -> np.ndarray:
        """The readings summed over the bands, (frames, R). Repairs judge by these."""
        return self.readings.sum(1)

    @cached_property
    def total_values(self) -> np.ndarray:
        return self.values[:, 0] if self.readings.shape[1] == 1 else self.values_of(self.total)

    @cached_property
    def sums(self) -> Sums:
        return Sums(self.layout, self.total)

    @cached_property
    def values(self) -> np.ndarray:
        """(frames, bands, M), NaN where lost."""
        return self.values_of(self.readings)

    @cached_property
    def fitted(self) -> Fitted:
        return Fitted(self.layout.patterns, self.values)

    def changed(self) -> None:
        """Forget all that was worked out from the readings."""
        for name in ("total", "total_values", "sums", "values", "fitted"):
            vars(self).pop(name, None)


@dataclass(frozen=True)
class Finding:
    """What a repair did to each frame: whether it `acted` (frames,), and by what `amount`."""

    acted: np.ndarray
    amount: np.ndarray


def lose(scan: Scan, readings: np.ndarray) -> Finding | None:
    """Mark readings (frames, R) as lost in every band."""
    if not readings.any():
        return None
    np.copyto(scan.readings, np.nan, where=readings[:, None])
    counts = readings.sum(1)
    return Finding(counts > 0, counts)
