"""What a run holds that no scene could change: light that is read again, and masks that are off.

The halves of every pair add up to the same light, and so does a mask that is shown twice. On an
ideal bench these spare numbers hold noise alone, so they show a fault whatever the scene is.
"""

import numpy as np
import torch

from dcnet.optics.layouts import Layout, SingleMasks


class Spares:
    """A linear map from readings (..., R) to T repeats, less their means, and U unlit readings.

    All are scaled so that shot noise gives a repeat the variance of a typical pattern's value.

    Attributes:
        count, unlit_count: T and U.
        freedom: the degrees of freedom among the repeats.
        per_dark: what a unit of dark level adds to an unlit reading.
        showings: how often a typical pattern is read.
        in_sequence: whether the repeats follow each other, so that slow noise correlates them.
    """

    def __init__(self, layout: Layout) -> None:
        self._length, self.in_sequence = layout.reading_count, layout.constant_sum
        self.showings = float(layout.repeats.value.median())
        # A repeat is the sum of a row of `times`, and an unlit reading is a mixture of one.
        self._times, self._unlit_times = np.zeros((2, 0, 1), int)
        self._groups, light, self._mixture = np.zeros(0, int), np.ones(0), np.ones(1)
        if layout.constant_sum:
            self._times = np.arange(self._length).reshape(-1, layout.readings_each)
            self._groups = np.zeros(len(self._times), int)
            light = np.full(len(self._times), float(layout.readings_each))
            self._extrapolate_to_no_light(layout)
        elif isinstance(layout, SingleMasks):
            places = layout.places.numpy()
            again = np.flatnonzero((places >= 0) & (layout.repeats.value.numpy()[places] > 1))
            again = again[places[again].argsort(kind="stable")]
            self._times, self._unlit_times = again[:, None], np.argwhere(places < 0)
            self._groups = np.unique(places[again], return_inverse=True)[1]
            light = layout.patterns.relative_light.value.numpy()[places[again]]
        to_values = layout.noise_factor / self.showings
        self._scale = np.sqrt(to_values / light)
        self._mixture = self._mixture * np.sqrt(to_values) / np.linalg.norm(self._mixture)
        self._starts = np.flatnonzero(np.diff(self._groups, prepend=-1))
        self._sizes = np.bincount(self._groups)
        self.count, self.unlit_count = len(self._times), len(self._unlit_times)
        self.freedom = self.count - len(self._sizes)
        self.per_dark = float(self._mixture.sum())
        self._brightness = 1.0 if self.in_sequence or not self.count else float(light.mean())

    @property
    def least_share(self) -> float:
        """The share of `noise` that values have at least: flicker grows as the light squared."""
        return 0 if self.in_sequence else max(1, self._brightness) ** -(1 + (self.unlit_count < 2))

    def _extrapolate_to_no_light(self, layout: Layout) -> None:
        """The masks of the flat pattern are shades of grey, which show what black would read."""
        if layout.patterns.flat_place is not None:
            entry = int(layout.sequence.eq(torch.tensor(layout.basis.flat)).nonzero()[0])
            self._unlit_times = self._times[entry, None]
            greys = layout.shares.numpy()[self._times[entry]]
            self._mixture = np.linalg.pinv(np.stack([np.ones_like(greys), greys], 1))[0].round(12)

    def of(self, readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The repeats (..., T) and the unlit readings (..., U)."""
        if self.in_sequence:
            each = self._times.shape[1]
            sums = sum((readings[..., s::each] for s in range(1, each)), readings[..., ::each])
        else:
            sums = readings[..., self._times[:, 0]]
        return self._centred(sums), readings[..., self._unlit_times] @ self._mixture

    def adjoint(self, repeats: np.ndarray, unlit: np.ndarray) -> np.ndarray:
        """The adjoint of `of`, giving (..., R)."""
        readings = np.zeros((*repeats.shape[:-1], self._length))
        readings[..., self._times] = self._centred(repeats)[..., None]
        readings[..., self._unlit_times] += unlit[..., None] * self._mixture
        return readings

    def scatter(self, repeats: np.ndarray, unlit: np.ndarray) -> np.ndarray:
        """The part (..., R) of the readings that these spare numbers show to be noise."""
        shared = repeats / self._scale**2 / self._times.shape[1]
        return self.adjoint(shared, 0 * unlit if self.in_sequence else unlit / self._mixture**2)

    def precision(self, repeats: np.ndarray, unlit: np.ndarray) -> np.ndarray:
        """The diagonal (..., R) of adjoint ∘ weigh ∘ of, for the weights (..., 1) of each kind."""
        diagonal = np.zeros((*repeats.shape[:-1], self._length))
        own = self._scale**2 * (1 - 1 / self._sizes[self._groups])
        diagonal[..., self._times] = (repeats * own)[..., None]
        diagonal[..., self._unlit_times] += unlit[..., None] * self._mixture**2
        return diagonal

    def _centred(self, sums: np.ndarray) -> np.ndarray:
        if len(self._sizes) < 2:
            return (sums - sums.sum(-1, keepdims=True) / max(1, self.count)) * self._scale
        means = np.add.reduceat(sums, self._starts, -1) / self._sizes
        return (sums - means[..., self._groups]) * self._scale

    def correlation(self, repeats: np.ndarray) -> np.ndarray:
        """That of neighbouring repeats (...,), or zero where chance could give it."""
        if not self.in_sequence:
            return np.zeros(repeats.shape[:-1])
        found = np.vecdot(repeats[..., 1:], repeats[..., :-1]) / (
            np.vecdot(repeats, repeats) + 1e-300
        )
        return np.where(found > 4 / self.count**0.5, found, 0)

    def noise(self, repeats: np.ndarray, unlit: np.ndarray, freedom: np.ndarray) -> np.ndarray:
        """The variance (...,) of a typical value, if the repeats held no other noise than it does.

        Args:
            freedom: what lost readings and earlier fits have left of the repeats'.
        """
        variance = np.vecdot(repeats, repeats) / freedom
        if (is_slow := self.correlation(repeats) > 0).any():
            # The halves of a pair share slow noise, so only its white part reaches their value.
            variance = np.where(is_slow, _white_floor(repeats) * self.count / freedom, variance)
        if self.unlit_count < 2:
            return variance * max(1.0, self._brightness)
        # Read noise, which the unlit readings show, does not grow with a mask's light.
        constant = np.minimum(unlit.var(-1, ddof=1), variance * self._brightness)
        return variance + constant * (1 - 1 / self._brightness)


def _white_floor(series: np.ndarray) -> np.ndarray:
    """The variance (...,) of white noise that is as strong as the series' quietest frequencies."""
    window = np.hanning(series.shape[-1])
    power = abs(np.fft.rfft(series * window)) ** 2 / (window @ window)
    bands = np.array_split(power, np.clip(len(window) // 64, 2, 6), axis=-1)
    # The least of several means falls short by a part of the relative error of one.
    return np.min([band.mean(-1) for band in bands], 0) * np.exp((2 * bands[0].shape[-1]) ** -0.5)
