"""Fits the bench to a run's readings, summed over the spectral bins.

Each pass undoes the bench as it stands, fits the scene's spectrum and the noise to what is left,
and asks which terms of the bench explain the rest. That is Gauss and Newton's method on the
marginal likelihood, with the effect of each term taken on the readings without their noise. So
noise that is correlated in time is not mistaken for a slow detector.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from dcnet.calibration.choice import Choice, Options
from dcnet.calibration.outliers import Outliers
from dcnet.calibration.terms import COST, Term
from dcnet.model.run import RunModel
from dcnet.optics.bench import Bench
from dcnet.optics.layouts import PlusHalves

_MOST_PASSES = 30
# The squared length of a step, in standard deviations, that needs no further pass.
_SETTLED, _SETTLED_AT_ONCE = 1.0, 30.0
_DIMMEST_SOURCE = 0.05
_FAINTEST = 1e-40


class BenchFit:
    """The bench of each frame of `readings` (frames, 1, R), in which NaN is a lost reading.

    Args:
        stated: what is known of the bench. The terms add to it.
        allowed: the names of the repairs that may act.

    Attributes:
        amounts: (frames, K), the θ of all terms, and `spans` the place of each term among them.
        light: (frames, 1, R), the readings with the bench undone, and with gaps filled in.
        lost: (frames, 1, R), the readings that are missing or clipped.
        spent: (frames, 1, size), the freedom that gaps and terms have taken from each direction.
        effects: (frames, K, R), the light that a unit of each θ would be mistaken for.
    """

    def __init__(
        self,
        model: RunModel,
        readings: np.ndarray,
        stated: Bench,
        terms: Sequence[Term],
        allowed: frozenset[str],
    ) -> None:
        self.model, self.stated, self.terms = model, stated, list(terms)
        self.lost, self.spent = np.isnan(readings), None
        self.readings = _filled(readings, self.lost, model)
        self.outliers = Outliers(model, readings, allowed)
        self.clipped = np.zeros_like(self.lost)
        self._at_peak = readings == np.fmax.reduce(readings, -1, keepdims=True)
        if "clipped" in allowed and (model.spares.freedom or not model.mimics_faults):
            # The rival of a smooth response: only the largest readings are off.
            self.terms.append(
                Term("clipped", "room", 1.0 * self._at_peak, np.array([[0.3]]), cost=COST + 1)
            )
        edges = np.cumsum([0, *(term.shapes.shape[-2] for term in self.terms)])
        self.spans = [slice(*pair) for pair in pairwise(edges)]
        # The scene's own contrast is one more, free term. No fault may be found by changing that.
        self._owners = np.repeat(np.arange(len(edges)), [*np.diff(edges), 1])
        self.amounts = np.zeros((len(readings), len(self._owners)))
        self._rungs = np.zeros((len(readings), len(edges)), int)
        self._rungs[:, -1], self._passes = 1, 0
        if self.terms and self.terms[0].name in ("offset", "dark"):
            self.amounts[:, 0] = self._first_offset()
            self._rungs[:, 0] = (self.amounts[:, 0] != 0) | self._has_free_offset

    @property
    def _has_free_offset(self) -> bool:
        """Under plus halves, the all-on reading's noise is an offset of all the values."""
        return isinstance(self.model.layout, PlusHalves) and self.terms[0].name == "offset"

    def _first_offset(self) -> np.ndarray:
        model, light = self.model, self.stated.undo(self.readings)[:, 0]
        column = self.stated.undo(self.terms[0].shapes * np.ones_like(self.readings))[:, 0]
        if model.spares.unlit_count:
            unlit, per_unit = (model.spares.of(x)[1].mean(-1) for x in (light, column))
            return unlit / per_unit
        per_unit = model.values(column).mean(-1)
        offset = model.likelihood.fit(model.values(light)).offset
        return np.divide(offset, per_unit, out=0 * offset, where=abs(per_unit) > 1e-9)

    def bench(self, amounts: np.ndarray | None = None, stated: Bench | None = None) -> Bench:
        """The stated bench, with the terms at `amounts` (frames, bins, K); by default, as fitted."""
        amounts = self.amounts[:, None] if amounts is None else amounts
        fields = dict(vars(stated or self.stated))
        for term, span in zip(self.terms, self.spans, strict=True):
            if amounts[..., span].any():
                if term.field == "source":
                    change = 1 + amounts[:, :1, span] @ term.shapes
                    fields["source"] = fields["source"] + self.stated.source * (change - 1)
                else:
                    fields[term.field] = fields[term.field] + amounts[..., span] @ term.shapes
        fields["source"] = np.maximum(fields["source"], _DIMMEST_SOURCE)
        return Bench(**fields)

    def settle(self) -> None:
        while not self.improve() and self._passes < _MOST_PASSES:
            pass

    def improve(self) -> bool:
        """Make one pass. Returns whether the fit needs no more."""
        bench, gaps = self.bench(), self.lost | self.outliers.flagged
        undone = light = bench.undo(self.readings)
        if gaps.any():
            if not self._passes:
                self.weighing = self.model.weighing(_filled(light, gaps, self.model), None, True)
            light = light - self.weighing.explained_by(gaps, self.weighing.whiten(light))
        self.weighing = weighing = self.model.weighing(light, self.spent, not self._passes)
        expected, detail = weighing.expected(light)
        effects = bench.effects(expected)
        rows = [light, *(effects[term.field] * term.shapes for term in self.terms), light]
        rows = np.concatenate(
            [np.broadcast_to(r, (len(light), r.shape[-2], light.shape[-1])) for r in rows], 1
        )
        rows[:, 1:] = bench.without_leak(rows[:, 1:])
        rows[:, -1] = 0
        self.effects, white = rows[:, 1:], weighing.whiten(rows)
        white[:, -1:] = detail
        filled, spent = self.effects, 0.0
        if gaps.any():
            white, changes, spent = self._without(gaps, white)
            light, filled = light - changes[:, :1], self.effects - changes[:, 1:]
        self._white = white[:, 1:]

        peak = np.maximum(abs(expected).max(-1), 1e-9 * abs(self.readings).max(-1) + _FAINTEST)
        self.choice = choice = Choice(
            white[:, :1], self._white, self.amounts, self._rungs, self._options(peak)
        )
        step, changed = self._within_limits(choice.step, peak), (choice.rungs != self._rungs).any()
        step[:, -1] = 0
        self.amounts, self._rungs = self.amounts + step, choice.rungs
        self.light = light - step[:, None] @ filled
        self.excess = np.where(gaps, undone - step[:, None] @ self.effects - self.light, 0)
        length = np.vecdot(step[:, None] @ choice.gram, step[:, None])
        residual = white[:, :1] - choice.step[:, None] @ self._white
        changed |= self.outliers.update(
            weighing, residual, self.excess, self.lost, expected, length
        )

        self._passes += 1
        is_plain = not (self._rungs[:, 1:-1].any() or gaps.any() or self.outliers.flagged.any())
        if self._passes == 1 and is_plain and (length < _SETTLED_AT_ONCE).all():
            return True
        self.spent = spent + np.square(choice.root @ self._white).sum(1, keepdims=True)
        self._refill()
        is_settled = self._passes > 2 and not changed and (length < _SETTLED).all()
        return bool(is_settled and not self._lose_peak())

    def _without(self, gaps: np.ndarray, white: np.ndarray) -> tuple[np.ndarray, ...]:
        """`white` less what the gaps explain, their changes, and the freedom that they take."""
        probe = np.random.default_rng(0).choice([-1.0, 1.0], white.shape[-1])
        white = np.concatenate([white, np.broadcast_to(probe, white[:, :1].shape)], 1)
        changes = self.weighing.explained_by(gaps, white)
        explained = self.weighing.whiten(changes)
        return (white - explained)[:, :-1], changes[:, :-1], probe * explained[:, -1:]

    def _options(self, peak: np.ndarray) -> Options:
        shape = len(peak), len(self.terms) + 1, 5
        sizes, costs = np.zeros((len(peak), len(self._owners), shape[-1])), np.full(shape, np.inf)
        costs[:, :-1, 0], costs[:, -1, 1], sizes[:, -1, 1] = 0, 0, 1
        for place, (term, span) in enumerate(zip(self.terms, self.spans, strict=True)):
            rungs, unit = slice(1, len(term.sizes) + 1), peak**term.power
            if term.adds_light:
                unit = np.maximum(
                    unit, abs(self.amounts[:, span]).max(1, keepdims=True) / term.sizes.max()
                )
            sizes[:, span, rungs], costs[:, place, rungs] = (
                unit[..., None] * term.sizes.T,
                term.cost,
            )
            if term.name in ("drift", "background"):
                # Where they look alike, what changes is the brighter of the lamp and the room.
                is_dimmer = (abs(self.amounts[:, :1]) > peak) == (term.name == "drift")
                costs[:, place, rungs] += 3 * is_dimmer
            if term.name == "clipped" and self._at_peak is None:
                costs[:, place, rungs] = np.inf
        if self.terms and self._has_free_offset:
            costs[:, 0, :2] = np.inf, 0
        return Options(self._owners, sizes, costs)

    def _within_limits(self, step: np.ndarray, peak: np.ndarray) -> np.ndarray:
        amounts, brightest = self.amounts + step, None
        for term, span in zip(self.terms, self.spans, strict=True):
            if np.isfinite(term.limits[0]) and amounts[:, span].any():
                bench = self.bench()
                brightest = abs(bench.hastened(self.readings - bench.dark)).max(-1) + _FAINTEST
                amounts[:, span] = amounts[:, span].clip(
                    *np.multiply.outer(term.limits, brightest**term.power)
                )
        return amounts - self.amounts

    def _refill(self) -> None:
        """The reading after a lost one carries a part of it, so that needs a value."""
        if self.lost.any():
            bench = self.bench()
            all_light = (self.light * bench.whole).sum(-1, keepdims=True) if bench.leak else 0.0
            predicted = bench.slowed(bench.signal(self.light, all_light)) + bench.dark
            self.readings = np.where(self.lost, predicted, self.readings)

    def _lose_peak(self) -> bool:
        """If the largest readings needed a term of their own, they are clipped, or outliers."""
        if self._at_peak is None or not self.terms or self.terms[-1].name != "clipped":
            return False
        if not (amounts := self.amounts[:, None, self.spans[-1]]).any():
            return False
        self.clipped = self._at_peak & (amounts < 0)
        self.lost = self.lost | self.clipped
        self.outliers.flag(self._at_peak & (amounts > 0))
        self.amounts[:, self.spans[-1]], self._rungs[:, -2], self._at_peak = 0, 0, None
        return True

    def estimators(self) -> np.ndarray:
        """Weights (frames, K, R) that take any light to the θ that would be fitted to it."""
        root = self.choice.root
        return self.weighing.adjoint(root.mT @ root @ self._white)


def _filled(readings: np.ndarray, gaps: np.ndarray, model: RunModel) -> np.ndarray:
    """The readings, with what a flat scene would give in the gaps."""
    if not gaps.any():
        return readings
    shares, known = model.layout.shares.numpy(), ~gaps
    level = readings.sum(-1, where=known, keepdims=True)
    passed = (shares * known).sum(-1, keepdims=True)
    return np.where(gaps, shares * level / np.where(passed > 0, passed, np.inf), readings)
