"""How likely are these values, if these patterns looked at some scene?

The model is values = P f + offset + noise. The image f has any mean, and a power spectrum
a · frequency ** -slope; the noise has variance s². Integrating f out leaves, along each of the
patterns' `Directions`, an independent Normal(0, a k + s²). The offset and s² follow in closed
form for each trial of (slope, a / s²), so the units of the values do not matter.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from dcnet.model.directions import SLOPES, TYPICAL, directions_of
from dcnet.optics.patterns import Patterns

# The signal's variance over the noise's, in a direction of median strength.
_RATIOS = np.logspace(-6, 7, 105)
# Directions whose strengths differ by less than this, in the logarithm, share one variance.
_GROUP_WIDTH = 0.25
# Scenes' slopes scatter by about this much around 2.
_SLOPE_SCATTER = 0.6
# The nats against a lamp or mirrors that make the spare readings noisier than the values.
_UNTIED = 6.0
_TINY = 1e-100


@dataclass(frozen=True)
class Fit:
    """The most probable trial for each vector of values.

    Attributes:
        evidence: (...,), its log-likelihood less that of pure noise, in nats. Values that belong
            to the patterns give tens to thousands, and others give less than about 5. It is the
            same for the negative of a scene.
        misfit: (...,), its negative log-likelihood, which compares readings of one length.
        offset: (...,), what was added to every value; zero if it looks like the image's mean.
        offset_error: (...,), the standard deviation of `offset`; infinite in that case.
        is_tied: (...,), whether the spare readings agree with the values about the noise.
        trial: (...,), which trial it is.
        noises: (..., trials), the best s² of every trial.
        cost: (..., trials), the negative log-likelihood of every trial, less the least.
    """

    evidence: np.ndarray
    misfit: np.ndarray
    offset: np.ndarray
    offset_error: np.ndarray
    is_tied: np.ndarray
    trial: np.ndarray
    noises: np.ndarray
    cost: np.ndarray

    def __getitem__(self, rows: np.ndarray | tuple) -> Fit:
        return Fit(**{name: field[rows] for name, field in vars(self).items()})

    @property
    def noise(self) -> np.ndarray:
        """Its s², (...,)."""
        return _at(self.noises, self.trial)


class Likelihood:
    """The marginal likelihood for one set of patterns. Get it from `likelihood_of`."""

    def __init__(self, patterns: Patterns) -> None:
        self.directions = directions = directions_of(patterns)
        typical = directions.strength[TYPICAL]
        level = np.log(typical.clip(min=1e-16 * typical.max() + _TINY)) // _GROUP_WIDTH
        _, self._group, sizes = np.unique(level, return_inverse=True, return_counts=True)
        self._ranked, self._starts = self._group.argsort(kind="stable"), sizes.cumsum() - sizes
        strength = self._by_group(directions.strength) / sizes
        strength /= np.median(strength[:, self._group[typical > 0]], axis=1, keepdims=True)
        # The variance of each group over s², (trials, groups). The last trial is pure noise.
        shapes = 1 + _RATIOS[:, None] * strength[:, None]
        self._shapes = np.vstack([*shapes, np.ones(len(sizes))])
        self._prior_cost = np.r_[((SLOPES - 2) / _SLOPE_SCATTER).repeat(len(_RATIOS)) ** 2 / 2, 0]
        self._weights = np.ascontiguousarray(1 / self._shapes.T)
        self._log_shapes = np.log(self._shapes.T)
        freedom = self._by_group(directions.freedom)
        self.freedom, self._log_volume = freedom.sum(), freedom @ self._log_shapes

        self.constant = directions.rotate(np.ones(len(patterns)))
        self.sees_offset = bool(np.square(self.constant).mean() > 1e-12)
        self._constant_energy = self._by_group(np.square(self.constant)) @ self._weights
        if self.sees_offset:
            self.freedom -= 1
            self._log_volume += np.log(self._constant_energy)

    def _by_group(self, numbers: np.ndarray) -> np.ndarray:
        return np.add.reduceat(numbers.take(self._ranked, axis=-1), self._starts, axis=-1)

    def fit(
        self,
        values: np.ndarray,
        lost: np.ndarray | None = None,
        spare: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> Fit:
        """Fit each vector of finite float64 `values` (..., M) by itself.

        Args:
            lost: (..., D), how much of each direction's freedom the values lack.
            spare: the s² that other readings show, and their degrees of freedom, both (...,).
        """
        rotated = self.directions.rotate(values)
        if self.sees_offset:
            # Taking out the plain estimate first keeps a huge offset from swamping the sums.
            plain = rotated @ self.constant / (self.constant @ self.constant)
            rotated -= plain[..., None] * self.constant
        energy = self._by_group(np.square(rotated)) @ self._weights
        if self.sees_offset:
            shared = self._by_group(rotated * self.constant) @ self._weights
            shifts = shared / self._constant_energy
            energy -= shared * shifts
        freedom, log_volume, energy = self.freedom, self._log_volume, energy.clip(min=_TINY)
        if lost is not None:
            lost = self._by_group(lost)
            freedom = (freedom - lost.sum(-1, keepdims=True)).clip(min=1)
            log_volume = log_volume - lost @ self._log_shapes
        noise, is_tied = energy / freedom, np.zeros(energy.shape, bool)
        cost = (freedom * np.log(noise) + log_volume) / 2
        if spare is not None:
            shown, more = (np.asarray(part)[..., None] + _TINY for part in spare)
            pooled = (energy + more * shown) / (freedom + more)
            tied = ((freedom + more) * np.log(pooled) + log_volume - more * np.log(shown)) / 2
            is_tied = (noise > shown) | (tied < cost + _UNTIED)
            noise, cost = np.where(is_tied, pooled, noise), np.where(is_tied, tied, cost + _UNTIED)
        cost -= (misfit := cost.min(-1))[..., None]
        # Where noise and a flat spectrum look alike, the likeliest trial may have no noise at all.
        best = (cost + self._prior_cost - np.log(noise) / 2).argmin(-1)
        offset, error = np.zeros(best.shape), np.full(best.shape, np.inf)
        if self.sees_offset:
            offset = plain + _at(shifts, best)
            error = np.sqrt(_at(noise, best) / self._constant_energy[best])
        return Fit(cost[..., -1], misfit, offset, error, _at(is_tied, best), best, noise, cost)

    def light(self, values: np.ndarray, fit: Fit) -> np.ndarray:
        """The part of a typical value that the image's mean gives, (...,).

        It is as uncertain as the offset, and clearly negative when masks of 0 and 1 are inverted.
        """
        return (values - fit.offset[..., None]) @ self.directions.light

    def weights(self, fit: Fit) -> np.ndarray:
        """The noise's share of the variance along each direction (..., D), in the best trial."""
        return self._weights.T[fit.trial].take(self._group, axis=-1)

    def expected_noise(self, fit: Fit) -> np.ndarray:
        """The posterior mean (...,) of s², with s uniform beforehand.

        Where texture and noise look alike, the likeliest trial jumps between all and nothing.
        """
        cost = fit.cost + self._prior_cost
        posterior = np.exp(cost.min(-1, keepdims=True) - cost) * np.sqrt(fit.noises)
        return (posterior * fit.noises).sum(-1) / posterior.sum(-1)


def _at(trials: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    rows = trials.reshape(-1, trials.shape[-1])
    return rows[np.arange(len(rows)), chosen.ravel()].reshape(chosen.shape)


@lru_cache(maxsize=4)
def likelihood_of(patterns: Patterns) -> Likelihood:
    """The model of these patterns. Masks that are no basis are decomposed here, once."""
    return Likelihood(patterns)
