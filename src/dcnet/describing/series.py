"""The readings of a run, and what shows in them before anything is known of the patterns."""

import math
from functools import cached_property

import numpy as np

from dcnet.arranging.axes import starts_all_on
from dcnet.errors import DcnetError
from dcnet.readers.recording import FEWEST_READINGS


class Series:
    """Readings (R,) of all bins and frames together, with NaN for the failed ones.

    Args:
        timed: whether they are in the order of time.
        layout: the `readings` of the camera, if they are stated.
        flat: the entry of the order at which the all-on pattern is expected.
        lag, frames: what the user has given already, which advice must count in.

    Attributes:
        readings: in units of the typical step from one to the next, which is `unit`.
        dithered: with noise as large as their rounding. Equal numbers would pass for exact detail.
        floor: the least noise variance to assume.
    """

    def __init__(
        self,
        readings: np.ndarray,
        timed: bool = True,
        layout: str | None = None,
        flat: int = 0,
        lag: int = 0,
        frames: int = 1,
    ) -> None:
        readings = _without_failed_reads(readings)
        if not len(known := readings[np.isfinite(readings)]):
            raise DcnetError("Every reading is NaN or infinite.")
        steps = abs(np.diff(known[1:] if len(known) > 2 else np.zeros(2)))
        self.unit = float(steps.mean() + 1e-3 * known.std() or 1.0)
        self.readings, known = readings / self.unit, known / self.unit
        # A noiseless picture of a few grey levels has few distinct readings too, but far apart.
        rounding = np.diff(np.unique(known)).min(initial=1.0) ** 2 / 12 + 1e-5 * known.var()
        dither = np.random.default_rng(0).normal(0, math.sqrt(rounding), len(readings))
        self.dithered, self.floor = self.readings + dither, rounding / 10
        self.timed, self._layout, self.flat = timed, layout, flat
        self.lag, self.frames = lag, frames
        # A reading that an account does not explain could have been anything.
        self.usable, self.unexplained = len(known), -math.log(np.ptp(known) + 1)

    def of(self, readings: np.ndarray) -> Series:
        """Other readings of the same run."""
        return Series(readings, self.timed, self._layout, self.flat, self.lag, self.frames)

    @cached_property
    def deviations(self) -> np.ndarray:
        """How far each reading lies from a typical one, in the direction of more light."""
        typical = np.nanmedian(self.readings)
        inverted = typical < -3 and np.nanmax(self.readings) < -typical / 2
        return np.nan_to_num(self.readings - typical) * (-1 if inverted else 1)

    @cached_property
    def is_plain(self) -> bool:
        """Whether too few readings differ from the rest to say anything of the patterns."""
        return bool(self.usable < 2 * FEWEST_READINGS or np.count_nonzero(self.deviations) < 4)

    @cached_property
    def starts_all_on(self) -> bool:
        is_lost = np.isnan(self.readings[0])
        return bool(is_lost or any(map(starts_all_on, (self.deviations, -self.deviations))))

    @cached_property
    def pairs_up(self) -> bool:
        """Whether the readings add up in twos, or the second is dark as an all-off mask is.

        Lone readings do that only if half of the scene is black.
        """
        first, second = self.readings[: len(self.readings) // 2 * 2].reshape(-1, 2).T
        if (known := np.isfinite(sums := first + second)).sum() < FEWEST_READINGS / 2:
            return False
        swing, level = np.median(abs(first - second)[known]), abs(np.median(sums[known])) / 2
        is_steady = 2 * np.median(abs(np.diff(sums[known]))) < swing
        return bool(is_steady or (level > 5 * swing and abs(second[0]) < level / 10))

    @cached_property
    def are_magnitudes(self) -> bool:
        """Whether the readings crowd against zero and never cross it. Differences would."""
        rest = self.readings[1:][np.isfinite(self.readings[1:])]
        least, low, typical = np.quantile(rest, [0, 0.05, 0.5])
        return bool(len(rest) >= 2 * FEWEST_READINGS and 0 <= least <= low < 0.3 * typical)

    @cached_property
    def follows_itself(self) -> bool:
        """Whether each reading is much like the last, with no all-on mask to begin with."""
        deviations = self.deviations
        alike = deviations[1:] @ deviations[:-1] > 0.4 * (deviations @ deviations)
        return bool(alike and not self.starts_all_on)

    @property
    def is_smooth(self) -> bool:
        """Whether these are no patterns. Those of a point near pixel (0, 0) start at their top."""
        return self.follows_itself and self.deviations[:3].max() < 0.7 * self.deviations.max()

    @cached_property
    def lone_layout(self) -> str:
        """What one reading a pattern would be. Differences lie about zero. A plus half passes half
        the light of the all-on mask, and more under room light."""
        if self._layout in ("plus", "differences"):
            return self._layout
        first, rest = self.readings[self.flat], np.delete(self.readings, self.flat)
        rest = rest[np.isfinite(rest)]
        if not np.isfinite(first) or abs(first) < abs(rest.mean()):
            return "plus" if abs(rest.mean()) > 2 * rest.std() else "differences"
        crosses_zero = np.mean(rest / (first or 1) < -0.1) > 0.01
        return "plus" if rest.mean() / (first or 1) > 0.4 and not crosses_zero else "differences"


def lagged(readings: np.ndarray, lag: int, count: int) -> np.ndarray:
    """`count` readings (..., count) from reading `lag` on, with NaN where there is none."""
    if lag == 0 and count == readings.shape[-1]:
        return readings
    padding = [(0, 0)] * (readings.ndim - 1) + [(max(0, -lag), max(0, count + lag))]
    return np.pad(readings, padding, constant_values=np.nan)[..., max(0, lag) :][..., :count]


def _without_failed_reads(readings: np.ndarray) -> np.ndarray:
    """NaN for the zeros among bright readings, but for the all-off mask, and for a stopped run."""
    readings = np.where(np.isfinite(readings), readings, np.nan)
    lit = readings[np.nan_to_num(readings) != 0]
    if len(lit) < FEWEST_READINGS:
        return readings
    zero, level = readings == 0, np.median(lit)
    end = np.flatnonzero(~zero)[-1] + 1
    # A lone point leaves half of the masks dark.
    is_bright = abs(level) > 10 * np.quantile(abs(lit - level), 0.75) and zero[:end].mean() < 0.2
    if not is_bright:
        zero[: end if len(zero) - end > end / 8 else None] = False
    all_on = readings / (level or 1) > 1.5
    zero &= ~((np.convolve(all_on, np.ones(7), "same") > 0) | np.roll(all_on, len(zero) // 2))
    return np.where(zero, np.nan, readings)
