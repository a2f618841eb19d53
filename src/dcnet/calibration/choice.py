"""Chooses the terms that earn their place, by the evidence of a linear Gaussian model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

# A term that was left out may still be real. For error bars, it pays only so many nats.
_COST_IN_DOUBT = 2.0
_LONG = 100.0
# Each move lowers the cost, so only rounding could go round in circles.
_MOST_MOVES = 100


@dataclass(frozen=True)
class Options:
    """T terms with K numbers in all. Each term is off, at rung 0, or has one of its prior sizes.

    Attributes:
        owners: (K,), the term of each number.
        sizes: (frames, K, rungs), the prior standard deviations.
        costs: (frames, T, rungs), in nats; infinite for what may not be chosen.
    """

    owners: np.ndarray
    sizes: np.ndarray
    costs: np.ndarray

    def without(self, terms: np.ndarray) -> Options:
        """These, with some of the T terms kept off."""
        costs = self.costs.copy()
        costs[:, terms, 1:] = np.inf
        return Options(self.owners, self.sizes, costs)


class Choice:
    """Solves residual = columns · (θ - `start`) + unit noise, with the best rung for each term.

    Args:
        residual: (frames, 1, D), whitened.
        columns: (frames, K, D), whitened.
        start: (frames, K), the θ at which the model was made linear.
        rungs: (frames, T), where the search begins.

    Attributes:
        step: (frames, K), from `start` to the best θ.
        length: (frames,), its squared length in standard deviations.
    """

    def __init__(
        self,
        residual: np.ndarray,
        columns: np.ndarray,
        start: np.ndarray,
        rungs: np.ndarray,
        options: Options,
    ) -> None:
        self.gram, self._pull = columns @ columns.mT, (columns @ residual.mT)[..., 0]
        self._start, self._options, self.rungs = start, options, rungs
        self._frames = np.arange(len(rungs))
        for _ in range(_MOST_MOVES):
            self._rivals = self._neighbours()
            self._costs, self._steps = self._assess(self._rivals)
            # The present choice comes first, and rounding must not move it.
            best = (self._costs + 1e-3 * (np.arange(self._costs.shape[1]) > 0)).argmin(1)
            self.rungs, self.step = (
                self._rivals[self._frames, best],
                self._steps[self._frames, best],
            )
            if not best.any():
                break
        self.length = np.vecdot((self.step[:, None] @ self.gram)[:, 0], self.step)

    def _neighbours(self) -> np.ndarray:
        """The rungs (frames, N, T) as they are, with one changed, and with one term for another."""
        terms, rungs = np.isfinite(self._options.costs).any(0).nonzero()
        changes = np.flatnonzero((self.rungs[:, terms] != rungs).any(0))
        singles = np.repeat(self.rungs[:, None], 1 + len(changes), 1)
        singles[:, 1 + np.arange(len(changes)), terms[changes]] = rungs[changes]
        everyone = np.arange(self.rungs.shape[1])
        may_leave = (self.rungs > 0) & np.isfinite(self._options.costs[..., 0])
        joining = singles[:, 1:][:, (self.rungs[:, terms[changes]] == 0).any(0)]
        swaps = [joining * (everyone != term) for term in np.flatnonzero(may_leave.any(0))]
        return np.concatenate([singles, *swaps], 1)

    def _of(self, table: np.ndarray, rungs: np.ndarray) -> np.ndarray:
        return table[self._frames[:, None, None], np.arange(rungs.shape[-1]), rungs]

    def _system(self, rungs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The posterior precision (frames, N, K, K), the prior's diagonal, and which θ are on."""
        sizes = self._of(self._options.sizes, rungs[..., self._options.owners])
        strength, is_on = np.diagonal(self.gram, 0, 1, 2)[:, None], sizes > 0
        # A term that is off is held at zero. The least precision keeps rounding out of the rest.
        prior = np.where(is_on, np.where(is_on, sizes, 1) ** -2.0, 1e20 * strength + 1e-200)
        prior = np.maximum(prior, 1e-13 * strength)
        return self.gram[:, None] + prior[..., None] * np.eye(sizes.shape[-1]), prior, is_on

    def _assess(self, rungs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The negative log-evidence (frames, N), up to a constant, and the steps (frames, N, K)."""
        system, prior, is_on = self._system(rungs)
        start, pull = self._start[:, None], self._pull[:, None]
        scale = np.diagonal(system, 0, 2, 3) ** -0.5
        system *= scale[..., None] * scale[..., None, :]
        steps = scale * np.linalg.solve(system, (scale * (pull - prior * start))[..., None])[..., 0]
        steps = np.where(is_on, steps, -start)
        misfit = np.vecdot(steps @ self.gram - 2 * pull, steps)
        unlikeliness = np.vecdot(prior, np.square(start + steps))
        volume = np.linalg.slogdet(system)[1] - np.log(prior * scale * scale).sum(-1)
        prices = self._of(self._options.costs, rungs).sum(-1)
        return (misfit + unlikeliness + volume) / 2 + prices, steps

    @cached_property
    def root(self) -> np.ndarray:
        """A matrix S (frames, K, K) for which Sᵀ S is the posterior covariance of θ."""
        system, _, is_on = self._system(self.rungs[:, None])
        return np.linalg.inv(np.linalg.cholesky(system[:, 0])) * is_on

    def doubts(self) -> np.ndarray:
        """Changes to θ (frames, J, K) whose squares add up to its uncertainty.

        They are the posterior's own, and the way to each rival choice, weighed by its probability.
        A last step that was long is one more, since the fit had then not settled.
        """
        prices = self._of(self._options.costs, self._rivals)
        relief = np.where(np.isfinite(prices), prices - _COST_IN_DOUBT, 0).clip(min=0).sum(-1)
        costs = self._costs - relief
        odds = np.exp(costs.min(1, keepdims=True) - costs)
        ways = (self._steps - self.step[:, None]) * np.sqrt(odds / odds.sum(1, keepdims=True))[
            ..., None
        ]
        rows = np.concatenate(
            [self.root, ways, (self.step * (self.length > _LONG)[:, None])[:, None]], 1
        )
        return rows[:, (np.vecdot(rows @ self.gram, rows) > 0.01).any(0)]
