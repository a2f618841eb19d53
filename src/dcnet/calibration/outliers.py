"""Finds the readings that all the others contradict."""

import numpy as np

from dcnet.calibration import robust
from dcnet.model.run import ROUNDING, RunModel, Weighing

# In standard deviations. Chance gives neither, even in a million readings. Under masks that are
# like gratings, the values of real scenes have longer tails.
_UNLIKELY, _UNLIKELY_AMONG_GRATINGS = 6.0, 12.0
# In steps of the readings. A few photons are far from Normal.
_FEWEST_QUANTA = 12


class Outliers:
    """Flags readings (frames, 1, R), and clears them again if a better bench explains them.

    Where the readings of a pattern add up to the same light, only their sum is judged, since any
    difference could be the scene's. They are then flagged together.

    Attributes:
        flagged: (frames, 1, R).
        surprise: (frames, 1, R), each reading's distance from what the others predict, in standard
            deviations.
    """

    def __init__(self, model: RunModel, readings: np.ndarray, allowed: frozenset[str]) -> None:
        layout, self._model, self._readings = model.layout, model, readings
        self._each = layout.readings_each if layout.constant_sum else 1
        self._limit = (
            _UNLIKELY_AMONG_GRATINGS if self._each == 1 and model.mimics_faults else _UNLIKELY
        )
        # In a raster scan, a spike is a bright pixel.
        self._may_flag = (
            "uneven" in allowed
            if layout.constant_sum
            else ("spikes" in allowed and layout.readings_each == 1 and not layout.narrow)
        )
        self.flagged = np.zeros(readings.shape, bool)
        self.zeros = (readings == 0) & (layout.shares.numpy() > 0.05) & ("failed" in allowed)
        if self.zeros.any() and not layout.narrow:
            # A rare zero in a bright run is left out until the rest can speak for it.
            is_bright = robust.median(readings) > 3 * _FEWEST_QUANTA * robust.quantum(readings)
            self.flag(self.zeros & is_bright & (self.zeros.mean(-1, keepdims=True) < 0.1))

    def flag(self, readings: np.ndarray) -> None:
        """Flag these, with the rest of their patterns. What shows the dark level always stays."""
        if self._each > 1:
            readings = self._by_entry(readings) & (self._model.layout.shares.numpy() > 1e-9)
        self.flagged = self.flagged | readings

    def _by_entry(self, numbers: np.ndarray) -> np.ndarray:
        sums = numbers.reshape(*numbers.shape[:2], -1, self._each).sum(-1, dtype=numbers.dtype)
        return sums.repeat(self._each, -1)

    def update(
        self,
        weighing: Weighing,
        residual: np.ndarray,
        excess: np.ndarray,
        lost: np.ndarray,
        expected: np.ndarray,
        unsettled: np.ndarray,
    ) -> bool:
        """Judge every reading afresh. Returns whether any flag changed.

        Args:
            residual: (frames, 1, size), the whitened readings, less what the bench explains.
            excess: what each flagged reading holds beyond its prediction.
            unsettled: (frames, 1), the squared length of the fit's last step. Less than that may
                be no more than the fit's own error.
        """
        before, model = self.flagged, self._model
        if not (self._may_flag or before.any()):
            return False
        if self._each > 1:
            residual = residual * model.is_spare * (np.arange(model.size) < model.repeats.stop)
            if (
                not before.any()
                and abs(residual).max()
                < self._limit * robust.spread(residual[..., model.repeats]).min() / 2
            ):
                return False
            precision = weighing.spare_precision[..., -1:] + 1e-200
        else:
            precision = weighing.precision + 1e-200
            # Shot noise is stronger in the readings that a scene lights more than a flat one would.
            usual = model.layout.shares.numpy() * expected.mean(-1, keepdims=True)
            usual /= model.layout.shares.numpy().mean()
        amounts = np.where(before, self._by_entry(excess), weighing.adjoint(residual) / precision)
        sizes = abs(amounts) * np.sqrt(precision) * ~lost
        if self._each == 1 and model.layout.masks_each == 1:
            sizes /= np.sqrt(
                np.divide(expected, usual, out=np.ones_like(usual), where=usual > 0).clip(min=1)
            )
        self.surprise = sizes / (
            np.nan_to_num(robust.spread(np.where(before | lost, np.nan, sizes))) + 1e-100
        )
        found = self.surprise > self._limit - before
        if found.any():
            rounding = 10 * ROUNDING * abs(expected).max(-1, keepdims=True)
            found &= abs(amounts) > np.maximum(
                _FEWEST_QUANTA * robust.quantum(self._readings), rounding
            )
            # An outlier spoils its neighbours' predictions, so the worst go first.
            new = sizes * (found & ~before)
            nearby = np.maximum(*(np.roll(new, shift, -1) for shift in (self._each, -self._each)))
            first = np.maximum(0.6 * nearby, 0.2 * new.max(-1, keepdims=True))
            found &= before | (self._may_flag & (new >= first) & (new**2 > unsettled[..., None]))
        self.flagged = found & before
        self.flag(found & ~before)
        return bool((self.flagged != before).any())
