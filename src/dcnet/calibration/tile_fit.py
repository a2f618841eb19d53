"""Fits the bench to an adaptive scan, from its spare numbers alone.

All the pairs of a tile add up to the same light, and a dark reference holds none. The masks were
chosen for where the scene is unusual, so no model of a typical scene has a say here.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy  # It loads its parts on first use.

from dcnet.calibration import robust
from dcnet.calibration.choice import Choice, Options
from dcnet.calibration.terms import CONSTANT, Term, curves_in_time, spans_of
from dcnet.model.readings import ROUNDING
from dcnet.optics.bench import Bench
from dcnet.optics.tiles import TiledPairs

_MOST_PASSES, _SETTLED = 20, 0.3
_MOST_COSINES = 10
# An outlier is so many standard deviations off, and so many steps of the readings.
_UNLIKELY, _FEWEST_QUANTA = 6.0, 12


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

    def __call__(self, readings: np.ndarray) -> np.ndarray:
        sums = self.sums(readings)
        return np.concatenate([sums - self.means(sums), readings[..., self.darks]], -1)

    def noise_law(self, light: np.ndarray, source: np.ndarray, quantum: float) -> NoiseLaw:
        """The law that `light` (R,) shows, once a `source` (R,) has been divided out of it.

        Neighbours in time are compared, as the halves of a pair are. Slow noise then cancels.
        """
        sums, lamp = self.sums(light), source[2 * self.entries]
        means, again = self.means(sums), self.visits > 1
        scatter = ((sums - means) * lamp)[again] / np.sqrt(1 - 1 / self.visits[again])
        levels = NoiseLaw.powers((means * lamp)[again].clip(min=0) + quantum / self.visits[again])
        dark = np.square(np.diff((light * source)[self.darks]))
        squares = np.r_[np.square(np.diff(scatter)) / 2, dark]
        levels = np.r_[(levels[1:] + levels[:-1]) / 2, NoiseLaw.powers(0 * dark)]
        least = quantum**2 / 6 * (dark.any() or not quantum) + (ROUNDING / 10 * means.max()) ** 2
        return NoiseLaw.fitted(levels, squares, quantum, least + 1e-200)


class NoiseLaw:
    """The variance of a pair that holds the light x: steady + shot · x + flicker · x².

    Attributes:
        quantum: the least step of the readings, which may be one photon.
    """

    def __init__(self, numbers: np.ndarray, quantum: float, least: float) -> None:
        self.numbers, self.quantum, self._least = numbers, quantum, least

    @staticmethod
    def powers(light: np.ndarray) -> np.ndarray:
        return np.stack([np.ones_like(light), light, light * light], -1)

    @classmethod
    def fitted(
        cls, levels: np.ndarray, squares: np.ndarray, quantum: float, least: float
    ) -> NoiseLaw:
        """By least squares that are weighed anew by each result, and that cut outliers short."""
        variance, numbers = np.full_like(squares, squares.sum() + least), np.zeros(3)
        for _ in range(6 * bool(squares.any())):
            targets = np.minimum(squares, 25 * variance + (3 * quantum) ** 2) / variance
            rows = levels / variance[:, None]
            scale = abs(rows).max(0) + 1e-300
            rows /= scale
            # Three rows that stand for them all.
            root = np.linalg.cholesky(rows.T @ rows + 1e-10 * np.eye(3)).T
            numbers = scipy.optimize.nnls(root, np.linalg.solve(root.T, targets @ rows))[0] / scale
            variance = levels @ numbers + least + 1e-3 * numbers @ levels.mean(0)
        return cls(numbers, quantum, least)

    def __call__(self, light: np.ndarray) -> np.ndarray:
        return self.powers(light.clip(min=0)) @ self.numbers + self._least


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
        flagged: (R,), the readings of pairs whose sum is an outlier.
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
        self.flagged = np.zeros(len(readings), bool)
        self._quantum = float(np.nan_to_num(robust.quantum(readings)[0], posinf=0))
        for _ in range(_MOST_PASSES):
            spare = self._look()
            columns = self.spares(self.effects) / np.sqrt(self.variance)
            self.choice = Choice(
                spare[None, None], columns[None], self.amounts[None], rungs, self._options
            )
            rungs, step = self.choice.rungs, self.choice.step[0]
            self._take(step)
            # Until the terms have settled, an outlier may be their error.
            is_near = self.choice.length[0] < len(spare) / 10
            has_new = may_flag and is_near and self._flag(spare - step @ columns)
            if not has_new and (self.choice.length[0] < _SETTLED or not self.amounts[1:].any()):
                break
        self.light = self.bench().undo(readings)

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
        self.spares = spares = TileSpares(self.layout, np.isfinite(light) & ~self.flagged)
        source, spare = bench.source * np.ones_like(light), spares(light)
        self.law = law = spares.noise_law(light, source, self._quantum)
        count, lamp = len(spares.entries), source[2 * spares.entries]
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

    def _flag(self, white: np.ndarray) -> bool:
        """Flag odd dark readings, and only the worst pairs of a tile: they spoil its mean."""
        spares, count, sizes = self.spares, len(self.spares.entries), abs(white)
        is_odd = (sizes > _UNLIKELY) & (
            sizes * np.sqrt(self.variance) > _FEWEST_QUANTA * self._quantum
        )
        worst = np.zeros(self.layout.visits.numel())
        np.maximum.at(worst, spares.tiles, sizes[:count])
        entries = spares.entries[is_odd[:count] & (sizes[:count] > 0.7 * worst[spares.tiles])]
        darks = spares.darks[is_odd[count:] & (sizes[count:] > 2 * np.median(sizes[count:]))]
        self.flagged.reshape(-1, 2)[entries], self.flagged[darks] = True, True
        return bool(len(entries) + len(darks))
