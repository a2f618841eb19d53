"""What becomes of lost readings and of outliers: they are left out, or rebuilt from their pair."""

import numpy as np

from dcnet.calibration.fit import BenchFit
from dcnet.optics.layouts import PlusHalves

# In nats: the lead that settles whether one half of a pair spoilt its sum, or both did.
_LEAD = 2.0


class Gaps:
    """The `light` (frames, bins, R) with NaN where it is unusable, and `filled` with a guess there.

    Args:
        shares: (frames, bins, 1), each bin's part of the light.

    Attributes:
        amounts: by repair, how many readings or patterns of each frame it changed.
    """

    def __init__(
        self,
        fit: BenchFit,
        light: np.ndarray,
        lost: np.ndarray,
        shares: np.ndarray,
        may_rebuild: bool,
    ) -> None:
        self._fit, layout, spikes = fit, fit.model.layout, fit.outliers.flagged
        self._each, self._is_flat = layout.readings_each, np.zeros(layout.reading_count, bool)
        if layout.patterns.flat_place is not None:
            self._is_flat = (layout.sequence.numpy() == layout.basis.flat).repeat(self._each)
        failed = spikes & fit.outliers.zeros
        self.amounts = {"spikes": (spikes & ~failed).sum((1, 2))}
        if layout.constant_sum:
            uneven = (self._sums(spikes) > 0) & (self._sums(failed) == 0)
            self.amounts = {"uneven": uneven.sum((1, 2)) // self._each}
            spikes = self._blame(spikes)
            shared = self._sums(fit.excess * fit.outliers.flagged) * (self._sums(spikes) == 0)
            light = light - shares * shared / self._each
        lost, guess = lost | spikes, shares * fit.light
        guess = guess + (light - guess).mean(-1, keepdims=True, where=~lost)
        if isinstance(layout, PlusHalves) and light.shape[1] > 1:
            # A bin's share of the detail is not its share of the mean light.
            flat = fit.model.flat_like(light, ~(lost | self._is_flat))
            guess = np.where(self._is_flat, flat, guess)
        self.filled = np.where(lost, guess, light)

        # The image's mean is too much to lose, and the other readings show it.
        rebuilt = lost & self._is_flat & (layout.constant_sum or isinstance(layout, PlusHalves))
        if layout.constant_sum:
            # Each bin keeps its part of the sum that the fit expects at that time.
            self.filled += lost * self._sums(guess - self.filled) / self._sums(lost).clip(min=1)
            rebuilt |= lost & (self._sums(lost) == 1)
        rebuilt &= may_rebuild
        self.light = np.where(lost & ~rebuilt, np.nan, self.filled)
        self.amounts |= {"failed": failed.sum((1, 2)), "rebuilt": rebuilt.any(1).sum(1)}

    def _entries(self, numbers: np.ndarray) -> np.ndarray:
        return numbers.reshape(*numbers.shape[:-1], -1, self._each)

    def _sums(self, numbers: np.ndarray) -> np.ndarray:
        """For each reading, the sum over its pair or its phase steps."""
        return self._entries(numbers).sum(-1).repeat(self._each, -1)

    def _blame(self, flagged: np.ndarray) -> np.ndarray:
        """The readings that spoilt a flagged sum. Where there is none, they share its excess.

        One is blamed if the scene is likelier with the whole excess taken from it alone.
        """
        fit, each, weighing = self._fit, self._each, self._fit.linear.weighing
        excess, is_flagged = self._entries(fit.excess * flagged), self._entries(flagged)
        weights = fit.model.directions.diagonal(weighing.noise_shares / weighing.noise)
        weights = np.square(self._entries(fit.model.values_adjoint(weights))).mean(-1) ** 0.5
        blamed = excess[..., None, :] - excess.sum(-1)[..., None, None] * np.eye(each)
        # Under Cauchy's distribution: the values of real scenes have far longer tails than Gauss's.
        shared, alone = (
            np.log1p(2 * each * weights[..., None] * v)
            for v in (excess.var(-1, keepdims=True), blamed.var(-1))
        )
        odds = shared - alone
        odds = np.where(self._entries(flagged & fit.outliers.zeros), np.inf, odds)
        best = odds.max(-1, keepdims=True)
        # A run's faults are mostly of one kind, so the clear cases speak for the others.
        votes = ((best > _LEAD) * 1 - (best < -_LEAD / 4)).sum(2, keepdims=True)
        spikes = is_flagged & (odds == best) & (best > _LEAD / 2 * (1 - 2 * np.sign(votes)))
        if np.any(fit.bench().carry_over):
            # A spike's tail spoils the readings after it.
            spikes = np.logical_or.accumulate(spikes, -1)
        return np.where(self._is_flat, flagged, spikes.reshape(flagged.shape))
