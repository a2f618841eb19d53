"""Finds the readings that all the others contradict."""

import numpy as np

from dcnet.calibration import robust
from dcnet.calibration.choice import Choice
from dcnet.calibration.linear import Linear
from dcnet.model.readings import ROUNDING, RunModel

# In standard deviations. Chance does not give this, even in a million readings.
_UNLIKELY = 6.0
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
            readings = self._by_entry(readings) & ~self._model.layout.all_off
        self.flagged = self.flagged | readings

    def clear(self, readings: np.ndarray) -> None:
        """Take the flags off these, and off the rest of their patterns."""
        self.flagged = self.flagged & ~self._by_entry(readings)

    def _by_entry(self, numbers: np.ndarray) -> np.ndarray:
        sums = numbers.reshape(*numbers.shape[:2], -1, self._each).sum(-1, dtype=numbers.dtype)
        return sums.repeat(self._each, -1)

    def update(self, linear: Linear, choice: Choice, lost: np.ndarray) -> None:
        """Judge every reading afresh. Less than the fit's last step may be that step's error."""
        if self._may_flag or self.flagged.any():
            found, sizes = self._judge(linear, choice, lost)
            new = found & ~self.flagged & (np.square(sizes) > choice.length[:, None, None])
            self.flagged = found & self.flagged
            self.flag(new)

    def add(self, linear: Linear, choice: Choice, lost: np.ndarray) -> bool:
        """Flag more readings, but not those that best show the detector. Returns whether any is."""
        before, is_on = self.flagged, self._model.layout.all_on
        if self._may_flag:
            in_its_tail = np.convolve(is_on, np.ones(2 * self._each + 1))[: len(is_on)] > 0
            self.flag(self._judge(linear, choice, lost, ~in_its_tail)[0])
        return bool((self.flagged != before).any())

    def _judge(
        self, linear: Linear, choice: Choice, lost: np.ndarray, judged: np.ndarray | bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which readings are outliers, and how far each is off, in the model's deviations."""
        before, model, weighing = self.flagged, self._model, linear.weighing
        residual = linear.residual - choice.step[:, None] @ linear.columns
        if self._each > 1:
            sums = residual[..., model.repeats]
            if not before.any() and abs(sums).max() < 0.8 * _UNLIKELY * robust.spread(sums).min():
                return before, 0.0 * before
            residual[..., : model.seen], residual[..., model.repeats.stop :] = 0, 0
        precision = weighing.spare_precision[..., -1:] if self._each > 1 else weighing.precision
        amounts = weighing.adjoint(residual) / (precision + 1e-200)
        amounts = np.where(before, self._by_entry(linear.excess(choice.step)), amounts)
        sizes = abs(amounts) * np.sqrt(precision / self._shot_noise(linear.expected)) * ~lost
        # The second estimate is for coarse readings, of which most may be exactly as predicted.
        others = sizes[..., ~(before | lost).any((0, 1))]
        usual = np.maximum(robust.spread(others), np.quantile(others, 0.9, -1, keepdims=True) / 3)
        self.surprise = sizes / (usual + 1e-100)
        # It takes a little less to stay flagged, so that no reading flickers in and out.
        if (found := (self.surprise > np.where(before, _UNLIKELY - 1, _UNLIKELY)) & judged).any():
            rounding = 10 * ROUNDING * abs(linear.expected).max(-1, keepdims=True)
            found &= abs(amounts) > _FEWEST_QUANTA * robust.quantum(self._readings) + rounding
            # An outlier spoils the predictions of others, its neighbours most. The worst go first.
            new = sizes * ~before
            nearby = np.maximum(*(np.roll(new, shift, -1) for shift in (self._each, -self._each)))
            first = np.maximum(0.6 * nearby, 0.2 * (new * found).max(-1, keepdims=True))
            found &= before | (self._may_flag & (new >= first))
        return found, sizes

    def _shot_noise(self, expected: np.ndarray) -> np.ndarray | float:
        """How much noisier than in a flat scene each reading may be, by the light that it holds."""
        if self._model.layout.masks_each > 1:
            return 1.0
        flat = self._model.flat_like(expected)
        return np.divide(expected, flat, out=np.ones_like(flat), where=flat > 0).clip(min=1)
