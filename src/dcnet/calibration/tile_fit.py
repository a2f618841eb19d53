"""Fits the bench to an adaptive scan, from its spare numbers alone.

All the pairs of a tile add up to the same light, and a dark reference holds none. The masks were
chosen for where the scene is unusual, so no model of a typical scene has a say here.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy  # It loads its parts on first use.
from numpy.lib.stride_tricks import sliding_window_view

from dcnet.calibration import robust
from dcnet.calibration.choice import Choice, Options
from dcnet.calibration.terms import CONSTANT, Term, curves_in_time, spans_of
from dcnet.model.readings import ROUNDING
from dcnet.optics.bench import Bench
from dcnet.optics.tiles import TiledPairs

_MOST_PASSES, _SETTLED = 20, 0.3
_MOST_COSINES = 10
_ENOUGH_FOR_A_LAW = 4096
# An outlier is so many standard deviations off, and so many steps of the readings.
_UNLIKELY, _FEWEST_QUANTA = 6.0, 12
# In variances. The first limits are tight, since outliers still inflate the variance then.
_LIMITS = (6, 6, 16, 16, 16, 16)


class TileSpares:
    """From readings (..., R): each pair's sum less its tile's mean, then the dark readings.

    Args:
        usable: (R,), the readings that count.

    Attributes:
        entries, tiles: the entry and the tile of each sum, in the order of time.
        darks: the place of each dark reading.
        visits: for each sum, how many there are of its tile.
    """

    def __init__(self, layout: TiledPairs, usable: np.ndarray) -> None:
        tile_of = layout.tile_of.numpy()
        self.entries = np.flatnonzero((tile_of >= 0) & usable[0::2] & usable[1::2])
        self.darks = np.flatnonzero(layout.is_dark.numpy() & usable)
        self.tiles, self._count = tile_of[self.entries], layout.visits.numel()
        self.visits = np.bincount(self.tiles)[self.tiles]

    def sums(self, readings: np.ndarray) -> np.ndarray:
        return (readings[..., 0::2] + readings[..., 1::2]).take(self.entries, -1)

    def means(self, sums: np.ndarray) -> np.ndarray:
        """In place of each of `sums`, the mean of its tile."""
        rows = sums.reshape(-1, sums.shape[-1])
        totals = np.stack([np.bincount(self.tiles, row, self._count) for row in rows])
        return (totals.take(self.tiles, 1) / self.visits).reshape(sums.shape)

    def medians(self, sums: np.ndarray) -> np.ndarray:
        """In place of each of `sums` (S,), the lower median of its tile: spikes add light."""
        counts = np.bincount(self.tiles)
        middles = counts.cumsum() - counts // 2 - 1
        ranked = (self.tiles + (sums - sums.min()) / (2 * np.ptp(sums) + 1e-300)).argsort()
        return sums[ranked[middles[self.tiles]]]

    def __call__(self, readings: np.ndarray) -> np.ndarray:
        sums = self.sums(readings)
        return np.concatenate([sums - self.means(sums), readings[..., self.darks]], -1)

    def noise_law(self, light: np.ndarray, source: np.ndarray, quantum: float) -> NoiseLaw:
        """The law that `light` (R,) shows, once a `source` (R,) has been divided out of it.

        Neighbours in time are compared, as the halves of a pair are. Slow noise then cancels.

        Args:
            quantum: the least step of the readings, which may be one photon.
        """
        sums, lamp = self.sums(light), source[2 * self.entries]
        means, again = self.means(sums), self.visits > 1
        scatter = ((sums - means) * lamp)[again] / np.sqrt(1 - 1 / self.visits[again])
        held = (means * lamp)[again].clip(min=0) + quantum / self.visits[again]
        dark = np.square(np.diff((light * source)[self.darks]))
        first = np.arange(0, len(held) - 1, 1 + len(held) // _ENOUGH_FOR_A_LAW)
        squares = np.r_[np.square(scatter[first + 1] - scatter[first]) / 2, dark]
        levels = (NoiseLaw.powers(held[first]) + NoiseLaw.powers(held[first + 1])) / 2
        levels = np.asfortranarray(np.r_[levels, NoiseLaw.powers(0 * dark)])
        least = quantum**2 / 6 * (dark.any() or not quantum) + (ROUNDING / 10 * means.max()) ** 2
        return NoiseLaw.fitted(levels, squares, quantum, least + 1e-200)


class NoiseLaw:
    """The variance of a pair that holds the light x: steady + shot · x + flicker · x²."""

    def __init__(self, numbers: np.ndarray, least: float) -> None:
        self.numbers, self.least = numbers, least

    @staticmethod
    def powers(light: np.ndarray) -> np.ndarray:
        return np.stack([np.ones_like(light), light, light * light], -1)

    @classmethod
    def fitted(
        cls, levels: np.ndarray, squares: np.ndarray, quantum: float, least: float
    ) -> NoiseLaw:
        """By least squares, which each result weighs anew and rids of outliers."""
        if not squares.any():
            return cls(np.zeros(3), least)
        variance = squares.mean() * (1 + levels[:, 1] / (levels[:, 1].mean() + 1e-300)) / 2
        for limit in _LIMITS:
            is_kept = squares < limit * variance + (3 * quantum) ** 2
            targets, rows = squares / variance, levels * (is_kept / variance)[:, None]
            scale = abs(rows).max(0) + 1e-300
            rows /= scale
            # Three rows that stand for them all.
            root = np.linalg.cholesky(rows.T @ rows + 1e-10 * np.eye(3)).T
            numbers = scipy.optimize.nnls(root, np.linalg.solve(root.T, targets @ rows))[0] / scale
            variance = levels @ numbers + least + 1e-3 * numbers @ levels.mean(0)
        return cls(numbers, least)

    def __call__(self, light: np.ndarray) -> np.ndarray:
        return np.polynomial.polynomial.polyval(light.clip(min=0), self.numbers) + self.least


def tile_terms(layout: TiledPairs, knows_dark: bool, timed: bool) -> list[Term]:
    """Every term that a scan can show. The first is its dark level, which is always fitted."""
    count = layout.reading_count
    terms = [
        Term("dark", "room" if knows_dark else "dark", CONSTANT, 1e3 * CONSTANT, cost=-np.inf),
        Term("saturation", "softness", CONSTANT, 0.2 * CONSTANT, -1, (0, 0.98)),
    ]
    if not timed:
        return terms
    terms.append(Term("carry_over", "carry_over", CONSTANT, 0.2 * CONSTANT, 0, (0, 0.9)))
    curves, sizes = curves_in_time(count, _MOST_COSINES)
    terms += [Term("drift", "source", curves, sizes, 0), Term("background", "room", curves, sizes)]
    if len(layout.later_passes):
        steps = 1.0 * (np.arange(count) >= layout.later_passes[:, None])
        sizes = np.outer([0.02, 0.5], np.ones(len(steps)))
        terms += [
            Term("drift", "source", steps, sizes, 0),
            Term("background", "room", steps, sizes),
        ]
    return terms


class TileFit:
    """The terms that earn their place in one run of readings (R,), by Gauss and Newton's steps.

    Attributes:
        amounts: (K,), the terms' numbers θ.
        flagged: (R,), the readings of pairs whose sum is an outlier, and odd dark ones.
        spikes: (R,), those of them whose neighbours in time are sound.
        light: (R,), the readings with the bench undone.
        spares, variance: the spare numbers that are left, and their variance.
    """

    def __init__(
        self,
        layout: TiledPairs,
        readings: np.ndarray,
        stated: Bench,
        terms: list[Term],
        may_flag: bool,
    ) -> None:
        self.layout, self.readings, self.stated, self.terms = layout, readings, stated, terms
        self.owners = np.repeat(np.arange(len(terms)), [term.count for term in terms])
        self.amounts, rungs = np.zeros(len(self.owners)), np.zeros((1, len(terms)), int)
        self.amounts[0], rungs[0, 0] = np.nanmedian(readings[layout.is_dark.numpy()]), 1
        self.flagged, self._may_flag = np.zeros(len(readings), bool), may_flag
        self._quantum = float(np.nan_to_num(robust.quantum(readings)[0], posinf=0))
        for _ in range(_MOST_PASSES):
            was_flagged, spare = self.flagged, self._look()
            columns = self.spares(self.effects) / np.sqrt(self.variance)
            self.choice = Choice(
                spare[None, None], columns[None], self.amounts[None], rungs, self._options
            )
            rungs = self.choice.rungs
            self._take(self.choice.step[0])
            # The dark level alone is right after one step.
            is_settled = self.choice.length[0] < _SETTLED or not rungs[0, 1:].any()
            if is_settled and (was_flagged == self.flagged).all():
                break
        self.light, self.spikes = (bench := self.bench()).undo(readings), self.flagged
        if may_flag:
            # What is still far off is no matter of the bench, even if its neighbours are too.
            source = bench.source * np.ones_like(readings)
            self.flagged = self.flagged | self._odd_pairs(self.light, source, self.law, True)

    def bench(self, amounts: np.ndarray | None = None, stated: Bench | None = None) -> Bench:
        """The stated bench with the terms at `amounts` (..., K); by default, as fitted."""
        amounts = self.amounts if amounts is None else amounts
        bench = stated or self.stated
        for term, span in spans_of(self.terms):
            if amounts[..., span].any():
                now, more = getattr(bench, term.field), amounts[..., span] @ term.shapes
                # A pass may be several times brighter than the last.
                changed = now * np.exp(more) if term.field == "source" else now + more
                bench = replace(bench, **{term.field: changed})
        return bench

    def _look(self) -> np.ndarray:
        """The whitened spare numbers under the present bench. Also sets the terms' `effects`."""
        bench = self.bench()
        light = bench.undo(self.readings)
        source, is_known = bench.source * np.ones_like(light), np.isfinite(light)
        spares = TileSpares(self.layout, is_known & ~self.flagged)
        self.law = law = spares.noise_law(light, source, self._quantum)
        if self._may_flag:
            self.flagged = self._odd_darks(light) | self._odd_pairs(light, source, law)
        self.spares = spares = TileSpares(self.layout, is_known & ~self.flagged)
        spare, count, lamp = spares(light), len(spares.entries), source[2 * spares.entries]
        level = (spares.sums(light) - spare[:count]) * lamp + self._quantum / spares.visits
        of_darks = law(np.zeros(1)) / 2 / source[spares.darks] ** 2
        self.variance = np.r_[law(level) / lamp**2, of_darks]

        # Taken on the light without its noise, no effect can explain that noise.
        expected = np.nan_to_num(light)
        expected.reshape(-1, 2)[spares.entries] -= spare[:count, None] / 2
        expected[spares.darks] = 0
        effects = bench.effects(expected)
        self.effects = np.vstack(
            [effects[term.field] * term.shapes * np.ones_like(light) for term in self.terms]
        )
        return spare / np.sqrt(self.variance)

    def _odd_pairs(
        self, light: np.ndarray, source: np.ndarray, law: NoiseLaw, is_last: bool = False
    ) -> np.ndarray:
        """Sums far from their tile's median. Where all are far, the bench is not yet right."""
        spares = TileSpares(self.layout, np.isfinite(light))
        sums, lamp = spares.sums(light), source[2 * spares.entries]
        typical = spares.medians(sums)
        sizes = abs(sums - typical) * lamp / np.sqrt(law(typical * lamp + self._quantum))
        usual = robust.median(sizes) if is_last else _running_median(sizes, 7)
        usual = np.maximum(1, robust.MEDIAN_TO_DEVIATION * usual)
        is_odd = (sizes > _UNLIKELY * usual) & (
            abs(sums - typical) > _FEWEST_QUANTA * self._quantum
        )
        return np.isin(np.arange(len(light)) // 2, spares.entries[is_odd])

    def _odd_darks(self, light: np.ndarray) -> np.ndarray:
        """Dark readings are too few for the noise law to show their outliers. Neighbours do."""
        is_odd = np.zeros(len(light), bool)
        darks = np.flatnonzero(self.layout.is_dark.numpy() & np.isfinite(light))
        limit = 2 * _UNLIKELY * robust.spread(np.diff(light[darks], append=np.nan))
        limit += _FEWEST_QUANTA * self._quantum + ROUNDING * self._peak / self.layout.visits.numel()
        is_odd[darks] = abs(light[darks] - _running_median(light[darks], 2)) > limit
        return is_odd

    @cached_property
    def _peak(self) -> float:
        return float(np.nanmax(abs(self.readings - self.amounts[0]))) + 1e-30

    @cached_property
    def _options(self) -> Options:
        rungs = 1 + max(len(term.sizes) for term in self.terms)
        sizes, costs = (
            np.zeros((len(self.owners), rungs)),
            np.full((len(self.terms), rungs), np.inf),
        )
        costs[1:, 0], largest = 0, max(self._peak, abs(self.amounts[0]))
        for place, (term, span) in enumerate(spans_of(self.terms)):
            on, unit = slice(1, len(term.sizes) + 1), largest if term.adds_light else self._peak
            sizes[span, on], costs[place, on] = unit**term.power * term.sizes.T, max(term.cost, 0)
        return Options(self.owners, sizes[None], costs[None])

    def _take(self, step: np.ndarray) -> None:
        self.amounts = self.amounts + step
        for term, span in spans_of(self.terms):
            limits = np.multiply(term.limits, self._peak**term.power) if term.limits else None
            if term.field == "source":
                limits = np.array([-5, 5])
            if limits is not None:
                self.amounts[span] = self.amounts[span].clip(*limits)


def _running_median(series: np.ndarray, reach: int) -> np.ndarray:
    windows = sliding_window_view(np.pad(series, reach, "reflect"), 2 * reach + 1)
    return np.partition(windows, reach)[:, reach]
