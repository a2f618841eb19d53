"""The model of a run, made linear in the terms of its bench."""

from collections.abc import Sequence

import numpy as np

from dcnet.calibration.terms import Term, spans_of
from dcnet.model.readings import Weighing
from dcnet.optics.bench import Bench

_RESPONSE = ("softness", "knee")


class Linear:
    """light = a scene's + effects · (θ - present θ) + noise, with the readings in `gaps` left free.

    The effect of each term is taken on the light without its noise, so noise that is correlated in
    time is not mistaken for a slow detector.

    Args:
        undone: (frames, 1, R), the readings with the present `bench` undone.
        light: the same, with a guess in the gaps.

    Attributes:
        expected: the light without its noise.
        effects: (frames, K, R), the light that a unit of each θ would be mistaken for.
        residual, columns: the light and the effects, whitened, less what the gaps explain.
        spent: (frames, 1, size), the freedom that the gaps take from each whitened number.
    """

    def __init__(
        self,
        weighing: Weighing,
        bench: Bench,
        terms: Sequence[Term],
        undone: np.ndarray,
        light: np.ndarray,
        gaps: np.ndarray,
    ) -> None:
        model, self.weighing, self._undone, self._gaps = weighing.model, weighing, undone, gaps
        self._bench, self._terms, self._light = bench, terms, light
        self.expected, detail = weighing.expected(light)
        rows = self._effects_on(self.expected)
        if model.mimics_faults:
            rows[:, :1] = light
            white = weighing.whiten(rows)
            if model.layout.constant_sum:
                # The sums tell all that there is to tell, and no scene can mimic it.
                bends = [term.field != "room" for term in terms for _ in range(term.count)]
                white[:, np.array([False, *bends]), : model.seen] = 0
        else:
            # A term also scales all detail, which only makes another scene. A probe measures that.
            signs = np.resize([1e-6, 1e-6, -1e-6, -1e-6], len(model.layout.patterns))
            probe = model.values_adjoint(signs) * abs(self.expected).max(-1, keepdims=True)
            moved = self._effects_on(self.expected + probe) - rows
            rows[:, :1] = light
            white = weighing.whiten(rows) - moved @ probe.mT / (probe @ probe.mT + 1e-300) * detail
        self.effects, self._filled, self.spent = rows[:, 1:], rows, np.zeros(())
        if gaps.any():
            # What the gaps explain of random signs is, on average, their leverage.
            signs = np.random.default_rng(0).choice([-1.0, 1.0], white[:1, :1].shape)
            white = np.concatenate([white, signs.repeat(len(white), 0)], 1)
            changes = weighing.explained_by(gaps, white)
            explained = weighing.whiten(changes)
            white, self.spent = (white - explained)[:, :-1], signs * explained[:, -1:]
            self._filled = rows - changes[:, :-1]
        self.residual, self.columns = white[:, :1], white[:, 1:]

    def _effects_on(self, light: np.ndarray, is_whole: bool = False) -> np.ndarray:
        """The effects (frames, 1 + K, R), after a row of zeros.

        Of lone readings, the detail is often left out. How it is distributed says nothing of the
        response, nor how it varies along the run of a drift, if the masks mimic faults.
        """
        model, bench = self.weighing.model, self._bench
        effects = bench.effects(light)
        if not (model.layout.constant_sum or is_whole):
            flat = bench.effects(model.flat_like(light))
            effects = flat if model.mimics_faults else effects | {f: flat[f] for f in _RESPONSE}
        rows = np.empty((len(light), 1 + sum(t.count for t in self._terms), light.shape[-1]))
        for term, span in spans_of(self._terms):
            rows[:, 1:][:, span] = effects[term.field] * term.shapes
        rows[:, :1] = 0
        return bench.without_leak(rows)

    def whole_effects(self) -> np.ndarray:
        """`effects`, with all that the terms do to the detail."""
        return self._effects_on(self.expected, is_whole=True)[:, 1:]

    def surcharges(self, step: np.ndarray, cost: float) -> np.ndarray:
        """The nats (frames, K) that keep each θ as clear as `cost` asks, where the model is wrong.

        Shot noise falls on the brighter half of a pair, so it moves their sum and their value
        together. Under other masks, a scene may be far stronger along a θ's column than expected.
        """
        model, power = self.weighing.model, np.vecdot(self.columns, self.columns) + 1e-200
        if not model.layout.constant_sum:
            left = np.square(self.residual - step[:, None] @ self.columns)
            shares = np.square(self.columns) / power[..., None]
            # A column that lies along one direction is as good as one more of the scene's extremes.
            extreme = np.vecdot(shares, shares) * (left.max(-1) - 3 * cost).clip(min=0)
            return 2 * (cost * (np.vecdot(shares, left) - 2).clip(min=0) + extreme)
        flat, scatter = (
            model.flat_like(self.expected),
            model.spares.scatter(*model.spares.of(self._light)),
        )
        shifted = self.expected + (self.expected - flat) * scatter / (
            flat.mean(-1, keepdims=True) + 1e-100
        )
        change = self.weighing.whiten(self._effects_on(shifted)[:, 1:] - self.effects)
        pull = np.vecdot(change[..., model.repeats], self.residual[..., model.repeats])
        lean = abs(pull) / np.sqrt(power)
        return lean * (lean / 2 + np.sqrt(2 * cost))

    def light(self, step: np.ndarray) -> np.ndarray:
        """The light (frames, 1, R) after a `step` (frames, K) in θ, with the gaps predicted."""
        return self._filled[:, :1] - step[:, None] @ self._filled[:, 1:]

    def excess(self, step: np.ndarray) -> np.ndarray:
        """What the readings in the gaps then hold beyond their prediction."""
        return self._gaps * (self._undone - step[:, None] @ self.effects - self.light(step))
