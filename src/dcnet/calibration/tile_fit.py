"""Fits the bench to an adaptive scan, from its spare numbers alone.

All the pairs of a tile add up to the same light, and a dark reference holds none. The masks were
chosen for where the scene is unusual, so no model of a typical scene has a say here.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dcnet.calibration import robust
from dcnet.calibration.choice import Choice, Options
from dcnet.calibration.terms import CONSTANT, Term, curves_in_time, spans_of
from dcnet.calibration.tile_spares import NoiseLaw, TileSpares
from dcnet.model.readings import ROUNDING
from dcnet.optics.bench import Bench
from dcnet.optics.tiles import TiledPairs

_MOST_PASSES, _SETTLED = 20, 0.3
_MOST_COSINES = 10
# An outlier is so many standard deviations off, and so many steps of the readings.
_UNLIKELY, _FEWEST_QUANTA = 6.0, 12
# A logarithm. No lamp changes by more and still gives a picture.
_LARGEST_DRIFT = 5.0


def tile_terms(layout: TiledPairs, knows_dark: bool, timed: bool) -> list[Term]:
    """Every term that a scan can show. The first is its dark level, which is always fitted."""
    count = layout.reading_count
    terms = [
        Term("dark", "room" if knows_dark else "dark", CONSTANT, 1e3 * CONSTANT, cost=0),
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
        law: the noise that they show.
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

    @classmethod
    def unaided(cls, layout: TiledPairs, readings: np.ndarray) -> TileFit:
        """The fit of every term, with nothing stated."""
        return cls(layout, readings, Bench(), tile_terms(layout, False, True), may_flag=True)

    @property
    def tile_light(self) -> np.ndarray:
        """The light (T,) of each tile, or NaN if none of its pairs is usable."""
        values = self.layout.values_of(np.where(self.flagged, np.nan, self.light))
        return values[: self.layout.visits.numel()]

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
            sizes[span, on], costs[place, on] = unit**term.power * term.sizes.T, term.cost
        return Options(self.owners, sizes[None], costs[None])

    def _take(self, step: np.ndarray) -> None:
        self.amounts = self.amounts + step
        for term, span in spans_of(self.terms):
            limits = np.multiply(term.limits, self._peak**term.power) if term.limits else None
            if term.field == "source":
                limits = np.array([-_LARGEST_DRIFT, _LARGEST_DRIFT])
            if limits is not None:
                self.amounts[span] = self.amounts[span].clip(*limits)


def _running_median(series: np.ndarray, reach: int) -> np.ndarray:
    windows = sliding_window_view(np.pad(series, reach, "reflect"), 2 * reach + 1)
    return np.partition(windows, reach)[:, reach]
