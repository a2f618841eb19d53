"""The ways in which a series of readings could hold one value for each pattern.

Each way is a rotation of the readings into values and a rest, such as the differences and the sums
of pairs. The evidence of the values plus that of the rest is thus a density of the same readings
every time, and ways can be compared.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dcnet.describing.densities import plain_evidence, shadows, trend, without_memory
from dcnet.describing.series import Series, lagged
from dcnet.optics.layouts import phases_of, step_mixture

# Log-odds before the data, against plain pairs, phase steps or one reading a pattern.
_UNUSUAL, _FAULTY, _HALF_DARK, _NO_HALVES = -4.0, -6.0, -8.0, -100.0
# The share of the light by which the sums of true halves never change from one to the next.
_UNSTEADY = 0.3
# Frames that differ by more than this factor, if they are so few, are compared at one brightness.
_BRIGHTER, _MOST_COLOURS = 1.2, 8


@dataclass(frozen=True)
class Way:
    """One way to read a series.

    Attributes:
        each: the readings of a pattern: 1, 2 for pairs, or the 3 or 4 phase steps of a frequency.
        phases: those of the steps, if they are not the usual ones.
        halves: `stacked` or `alternating`, for pairs that are not saved as plus, minus, plus, …
        frames: how many lie end to end.
        copies: how often in a row each mask is read.
        slips: pairs (place, lag). From that place on, the readings come so many more too late.
        odds: the log-odds before the data.
    """

    each: int
    phases: tuple[float, ...] | None = None
    halves: str | None = None
    frames: int = 1
    copies: int = 1
    slips: tuple[tuple[int, int], ...] = ()
    odds: float = field(default=0.0, compare=False)

    @property
    def steps(self) -> int | tuple[float, ...] | None:
        return self.phases or (self.each if self.each > 2 else None)

    @property
    def is_faulty(self) -> bool:
        """Whether the series must be changed before it is one frame of a camera."""
        return bool(self.slips) or self.frames > 1 or self.copies > 1

    def shares_mishap_with(self, other: Way) -> bool:
        mishaps = [(way.slips, way.frames, way.copies) for way in (self, other)]
        return self.is_faulty and mishaps[0] == mishaps[1]

    def but(self, **changes: object) -> Way:
        """This way with something about it that is less likely."""
        other = replace(self, **changes)  # type: ignore[arg-type]
        return replace(other, odds=self.odds + (_FAULTY if other.is_faulty else _UNUSUAL))

    def in_order(self, readings: np.ndarray) -> np.ndarray:
        """Readings (..., R) in step with their masks, and with plus before minus."""
        for place, lag in reversed(self.slips):
            later = lagged(readings[..., place:], lag, readings.shape[-1] - place)
            readings = np.concatenate([readings[..., :place], later], -1)
        if not self.halves:
            return readings
        places = np.arange(readings.shape[-1] // 2 * 2)
        if self.halves == "stacked":
            return readings[..., places.reshape(2, -1).T.ravel()]
        return readings[..., places ^ (places // 2 % 2)]


@dataclass(frozen=True, eq=False)
class Split:
    """A series, read in one way.

    Attributes:
        values: (M,), NaN where missing. A frequency has two. The flat pattern's comes first.
        rest: the evidence in nats of all but `values[1:]`.
    """

    series: Series
    way: Way
    values: np.ndarray = field(repr=False)
    rest: float

    @classmethod
    def of(cls, series: Series, way: Way) -> Split:
        by_copy = way.in_order(series.dithered).reshape(-1, way.copies).T
        readings, *rests = _mean_and_changes(by_copy)
        groups = readings[: len(readings) // way.each * way.each].reshape(-1, way.each)
        values, sums = _rotated(groups, way)
        if sums:
            way = replace(way, odds=way.odds + _odds_of_halves(values[1:], sums[0][1:]))
        elif series.timed and series.pairs_up:
            way = replace(way, odds=way.odds + _HALF_DARK)
        # Only the values speak for frames. A bench's sums may repeat themselves within one.
        frames, evidence = _equally_bright(values.reshape(way.frames, -1))
        if evidence:
            sums = [
                part for series_of_sums in sums for part in np.split(series_of_sums, way.frames)
            ]
        values, *changes = _mean_and_changes(frames)
        values = flat_first(values.reshape(-1, 1 + (way.each > 2)), series.flat).ravel()
        if way.each > 2:
            # The second value of the frequency (0, 0) repeats the first.
            values[1] -= values[0]
        elif way.each == 1 and series.lone_layout == "plus":
            values = values - np.nan_to_num(values[0]) / 2
        rests = [np.ravel(rests, "F"), np.ravel(changes, "F"), *sums]
        rests = [rest for rest in rests if np.isfinite(rest).sum() > 2]
        explained = sum(np.isfinite(numbers).sum() for numbers in (values[1:], *rests))
        evidence += sum(plain_evidence(rest, series.floor) for rest in rests)
        return cls(series, way, values, evidence + (series.usable - explained) * series.unexplained)

    @property
    def entries(self) -> int:
        """The number of patterns, or of frequencies."""
        return len(self.values) // (2 if self.way.steps else 1)

    @property
    def layout(self) -> str | None:
        """Its name among the `readings` of a Camera. Phase steps have none."""
        return {1: self.series.lone_layout, 2: "pairs"}.get(self.way.each)

    @cached_property
    def without_order(self) -> float:
        """The evidence of the whole series, if nothing is known of the patterns."""
        return self.rest + plain_evidence(self.values[1:], self.series.floor)

    def centred(self) -> list[Split]:
        """This split; the same less any offset, drift or shadow; and less any noise that lingers.

        Those could also be light near pixel (0, 0), so all are kept.
        """
        values = self.values[1:]
        slow, price = trend(values)
        if (shaded := shadows(values - slow)).any():
            price += shaded.sum() * math.log(np.nanmax(values) - np.nanmin(values))
            values = np.where(shaded, np.nan, values)
            slow, again = trend(values)
            price += again
        level = self._less(values - slow, price)
        forms = [self, level] if price else [self]
        if self.way.each == 1:
            # Readings that follow each other would make a smooth picture of any order by rows.
            values, has_memory = without_memory(level.values[1:])
            if has_memory:
                forms.append(level._less(values, -_FAULTY))
        return forms

    def _less(self, values: np.ndarray, price: float) -> Split:
        values = np.r_[self.values[0], values]
        return replace(self, values=values, rest=self.rest - price)


def flat_first(entries: np.ndarray, flat: int) -> np.ndarray:
    """Entries (L, ...) in which the first has changed places with the flat pattern's."""
    places = np.arange(len(entries))
    if flat < len(entries):
        places[[0, flat]] = flat, 0
    return entries[places]


def _odds_of_halves(values: np.ndarray, sums: np.ndarray) -> float:
    """The log-odds that readings with these sums (L,) are halves, or phase steps, at all.

    Halves hold light, unless an amplifier took it away, and add up to a steady amount.
    """
    values, sums = (np.r_[0, each[np.isfinite(each)]] for each in (values, sums))
    light, swing = abs(sums.mean()), np.square(values).mean() ** 0.5
    if abs(np.diff(sums)).mean() > _UNSTEADY * max(light, swing):
        return _NO_HALVES
    return _UNUSUAL * (light < swing)


def _equally_bright(frames: np.ndarray) -> tuple[np.ndarray, float]:
    """Frames (T, R) at one level and contrast, and the nats that this adds to their evidence.

    They are left alone unless the light of their all-on masks clearly differs, as between colours.
    """
    if len(frames) == 1 or len(frames) > _MOST_COLOURS or np.isnan(frames).all(1).any():
        return frames, 0.0
    levels = np.nanmedian(frames, 1, keepdims=True)
    swings = np.nan_to_num(abs(frames - levels))
    light = swings[:, :2].max(1, keepdims=True)
    if (
        light <= swings[:, 2:].max(1, keepdims=True)
    ).any() or light.max() < _BRIGHTER * light.min():
        return frames, 0.0
    gains = light.mean() / light
    stretch = float(np.isfinite(frames).sum(1) @ np.log(gains[:, 0]))
    price = (len(frames) - 1) * math.log(frames.shape[1])
    return (frames - levels) * gains + levels.mean(), stretch - price


def _mean_and_changes(frames: np.ndarray) -> np.ndarray:
    """Helmert's rotation of frames (T, R): their mean, and how each departs from those before."""
    before = np.arange(1, len(frames))[:, None]
    sums = frames.cumsum(0)
    changes = (frames[1:] - sums[:-1] / before) * np.sqrt(before / (before + 1))
    return np.vstack([sums[-1] / math.sqrt(len(frames)), changes])


def _rotated(groups: np.ndarray, way: Way) -> tuple[np.ndarray, list[np.ndarray]]:
    """The values that groups of readings (L, each) give, and the series that they leave over."""
    if way.each == 1:
        return groups[:, 0], []
    sums = groups.sum(1) / math.sqrt(way.each)
    if steps := way.steps:
        phases = np.radians(phases_of(steps))
        opposed = [groups @ np.cos(2 * (phases - phases[0])) / 2] * (way.each == 4)
        return (groups @ step_mixture(steps) * math.sqrt(2 / way.each)).ravel(), [sums, *opposed]
    values = (groups[:, 0] - groups[:, 1]) / math.sqrt(2)
    if np.isfinite(sums).any():
        # A spike in one half moves the sum as far as the difference. Such a pair tells nothing.
        jumps = np.nan_to_num(abs(sums - np.nanmedian(sums)))
        spoilt = (jumps > 10 * np.quantile(jumps, 0.9)) & (abs(abs(values) - jumps) < 0.5 * jumps)
        spoilt &= jumps > 1
        values, sums = np.where(spoilt, np.nan, [values, sums])
    return values, [sums]
