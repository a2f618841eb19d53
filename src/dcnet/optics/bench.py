"""The bench: all that lies between the masks and the numbers in a file, but for blur and noise.

    reading(t) = slow( respond( source(t) · leaky light(t) + room(t) ) ) + dark

The simulator runs it forwards, and calibrating fits it and runs it backwards. It takes NumPy arrays
and tensors alike, with time as their last axis.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

# Beyond the detector's ceiling no light could explain a reading. Those count as nearly at it.
_LEAST_HEADROOM = 0.02


@dataclass(frozen=True)
class Bench:
    """Each field is a number, or an array that broadcasts with the readings (..., R).

    The defaults are an ideal bench.

    Attributes:
        leak: the share of light that an off mirror passes.
        whole: (R,), with a leak: the weights that give all of the scene's light from a run's.
        source: the lamp's brightness, over that at the start.
        room: the light that reaches the detector past the mirrors.
        softness: 1 / s in signal = light / (1 + light / s). Below zero, the response steepens.
        knee: k in light / √(1 + k light²), which acts first. It bends only the brightest readings.
        carry_over: c in reading(t) = (1 - c) signal(t) + c reading(t - 1).
        before: the reading before the first, less the dark level.
        dark: what no light reads.
        times: (R,), the place in time of each reading, if they were not taken in their order.
    """

    leak: float = 0.0
    whole: Any = None
    source: Any = 1.0
    room: Any = 0.0
    softness: Any = 0.0
    knee: Any = 0.0
    carry_over: Any = 0.0
    before: Any = 0.0
    dark: Any = 0.0
    times: np.ndarray | None = None

    def signal[S: (np.ndarray, Tensor)](self, light: S, all_light: Any) -> S:
        """What the detector would settle at, for the `light` that ideal masks pass."""
        if self.leak:
            light = light + self.leak * (all_light - light)
        light = light * self.source + self.room
        if _any(self.knee):
            light = light / (1 + self.knee * light**2).clip(_LEAST_HEADROOM) ** 0.5
        if _any(self.softness):
            light = light / (1 + self.softness * light).clip(_LEAST_HEADROOM)
        return light

    def slowed[S: (np.ndarray, Tensor)](self, signal: S) -> S:
        """The readings, less the dark level. Each pass doubles how far back a reading remembers."""
        if not _any(carried := self.carry_over):
            return signal
        readings, lag = (1 - carried) * self._by_time(signal), 1
        readings[..., :1] += carried * self.before
        while lag < signal.shape[-1] and _any(abs(carried) > 1e-17):
            readings[..., lag:] += carried * readings[..., :-lag]
            carried, lag = carried * carried, 2 * lag
        return self._by_mask(readings)

    def hastened[S: (np.ndarray, Tensor)](self, readings: S) -> S:
        """The inverse of `slowed`."""
        if not _any(carried := self.carry_over):
            return readings
        readings = self._by_time(readings)
        signal = readings / (1 - carried)
        signal[..., :1] -= carried / (1 - carried) * self.before
        signal[..., 1:] -= carried / (1 - carried) * readings[..., :-1]
        return self._by_mask(signal)

    def _by_time[S: (np.ndarray, Tensor)](self, series: S) -> S:
        return series if self.times is None else series[..., self.times.argsort()]

    def _by_mask[S: (np.ndarray, Tensor)](self, series: S) -> S:
        return series if self.times is None else series[..., self.times]

    def received[S: (np.ndarray, Tensor)](self, signal: S) -> S:
        """The light that the detector must receive to give `signal`."""
        if _any(self.softness):
            signal = signal / (1 - self.softness * signal).clip(_LEAST_HEADROOM)
        if _any(self.knee):
            signal = signal / (1 - self.knee * signal**2).clip(_LEAST_HEADROOM) ** 0.5
        return signal

    def steepness[S: (np.ndarray, Tensor)](self, signal: S) -> Any:
        """The slope of `received` at `signal`, by which undoing the response magnifies noise."""
        if not (_any(self.softness) or _any(self.knee)):
            return 1.0
        soft = 1 / (1 - self.softness * signal).clip(_LEAST_HEADROOM)
        return soft**2 / (1 - self.knee * (soft * signal) ** 2).clip(_LEAST_HEADROOM) ** 1.5

    def noise_gain[S: (np.ndarray, Tensor)](self, signal: S) -> S:
        """The mean factor (..., 1) by which `undo` multiplies the variance of `signal`."""
        gain = 0 * signal + self.steepness(signal) / self.source / (1 - self.leak)
        return (gain * gain).mean(-1)[..., None]

    def without_leak[S: (np.ndarray, Tensor)](self, light: S) -> S:
        """What ideal masks would have passed, from what the leaky ones did."""
        if not self.leak:
            return light
        all_light = (light * self.whole).sum(-1)[..., None]
        return (light - self.leak * all_light) / (1 - self.leak)

    def all_light[S: (np.ndarray, Tensor)](self, light: S) -> Any:
        """What `signal` needs of the whole scene's light (..., 1), from what ideal masks pass."""
        if not self.leak:
            return 0.0
        passed = (1 - self.leak) * (light * self.whole).sum(-1)[..., None]
        return passed / (1 - self.leak * self.whole.sum())

    def undo[S: (np.ndarray, Tensor)](self, readings: S) -> S:
        """The light that ideal masks would have passed of a steady source, from the readings."""
        light = self.received(self.hastened(readings - self.dark))
        if _any(self.room):
            light -= self.room
        if _any(self.source != 1):
            light /= self.source
        return self.without_leak(light)

    def effects(self, light: np.ndarray) -> dict[str, Any]:
        """For each field, the leaky light (..., R) that a unit more of it would be mistaken for.

        A unit of `source` is its own brightness.

        Args:
            light: what `undo` gives, without its noise.
        """
        signal = self.signal(light, self.all_light(light))
        received, earlier = (
            self.received(signal),
            np.roll(self._by_time(self.slowed(signal)), 1, -1),
        )
        earlier[..., :1], is_first = self.before, np.arange(light.shape[-1]) == 0
        earlier, is_first = self._by_mask(earlier), self._by_mask(is_first)
        per_signal, kept = self.steepness(signal) / self.source, 1 - self.carry_over
        return {
            "source": (received - self.room) / self.source,
            "room": 1 / self.source,
            "softness": -per_signal * signal * signal,
            "knee": -received * received * received / (2 * self.source),
            "carry_over": per_signal * (earlier - signal) / kept,
            "before": per_signal * is_first * self.carry_over / kept,
            "dark": per_signal * (1 + is_first * self.carry_over / kept),
        }


def _any(field: Any) -> bool:
    return bool(field.any() if isinstance(field, np.ndarray | Tensor) else field)
