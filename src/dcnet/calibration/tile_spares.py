"""The numbers of an adaptive scan that no scene could change, and the noise that they show."""

import numpy as np
import scipy  # It loads its parts on first use.

from dcnet.model.readings import ROUNDING
from dcnet.optics.tiles import TiledPairs

_ENOUGH_FOR_A_LAW = 4096
# In variances. The first limits are tight, since outliers still inflate the variance then.
_LIMITS = (6, 6, 16, 16, 16, 16)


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

    def medians(self, sums: np.ndarray) -> np.ndarray:
        """In place of each of `sums` (S,), the lower median of its tile: spikes add light."""
        counts = np.bincount(self.tiles)
        middles = counts.cumsum() - counts // 2 - 1
        ranked = (self.tiles + (sums - sums.min()) / (2 * np.ptp(sums) + 1e-300)).argsort()
        return sums[ranked[middles[self.tiles]]]

    def __call__(self, readings: np.ndarray) -> np.ndarray:
        sums = self.sums(readings)
        return np.concatenate([sums - self.means(sums), readings[..., self.darks]], -1)

    def noise_law(self, light: np.ndarray, source: np.ndarray, quantum: float) -> NoiseLaw:
        """The law that `light` (R,) shows, once a `source` (R,) has been divided out of it.

        Neighbours in time are compared, as the halves of a pair are. Slow noise then cancels.

        Args:
            quantum: the least step of the readings, which may be one photon.
        """
        sums, lamp = self.sums(light), source[2 * self.entries]
        means, again = self.means(sums), self.visits > 1
        scatter = ((sums - means) * lamp)[again] / np.sqrt(1 - 1 / self.visits[again])
        held = (means * lamp)[again].clip(min=0) + quantum / self.visits[again]
        dark = np.square(np.diff((light * source)[self.darks]))
        first = np.arange(0, len(held) - 1, 1 + len(held) // _ENOUGH_FOR_A_LAW)
        squares = np.r_[np.square(scatter[first + 1] - scatter[first]) / 2, dark]
        levels = (NoiseLaw.powers(held[first]) + NoiseLaw.powers(held[first + 1])) / 2
        levels = np.asfortranarray(np.r_[levels, NoiseLaw.powers(0 * dark)])
        least = quantum**2 / 6 * (dark.any() or not quantum) + (ROUNDING / 10 * means.max()) ** 2
        return NoiseLaw.fitted(levels, squares, quantum, least + 1e-200)


class NoiseLaw:
    """The variance of a pair that holds the light x: steady + shot · x + flicker · x²."""

    def __init__(self, numbers: np.ndarray, least: float) -> None:
        self.numbers, self.least = numbers, least

    @staticmethod
    def powers(light: np.ndarray) -> np.ndarray:
        return np.stack([np.ones_like(light), light, light * light], -1)

    @classmethod
    def fitted(
        cls, levels: np.ndarray, squares: np.ndarray, quantum: float, least: float
    ) -> NoiseLaw:
        """By least squares, which each result weighs anew and rids of outliers."""
        if not squares.any():
            return cls(np.zeros(3), least)
        variance = squares.mean() * (1 + levels[:, 1] / (levels[:, 1].mean() + 1e-300)) / 2
        for limit in _LIMITS:
            is_kept = squares < limit * variance + (3 * quantum) ** 2
            targets, rows = squares / variance, levels * (is_kept / variance)[:, None]
            scale = abs(rows).max(0) + 1e-300
            rows /= scale
            # Three rows that stand for them all.
            root = np.linalg.cholesky(rows.T @ rows + 1e-10 * np.eye(3)).T
            numbers = scipy.optimize.nnls(root, np.linalg.solve(root.T, targets @ rows))[0] / scale
            variance = levels @ numbers + least + 1e-3 * numbers @ levels.mean(0)
        return cls(numbers, least)

    def __call__(self, light: np.ndarray) -> np.ndarray:
        return np.polynomial.polynomial.polyval(light.clip(min=0), self.numbers) + self.least
