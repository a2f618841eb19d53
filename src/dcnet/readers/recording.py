"""What every reader returns."""

from dataclasses import dataclass, field

import numpy as np

from dcnet.errors import DcnetError
from dcnet.optics.facts import CameraFacts
from dcnet.presets.validation import SMALLEST_SIDE
from dcnet.readers.segmentation import Segmentation

# A full 128 x 128 run of 2,048 wavelengths, twice over.
MOST_READINGS = 1 << 27
FEWEST_READINGS = 16
# More columns than this are spectra or frames; fewer may be a logger's channels.
MOST_COLUMNS = 8
# The largest readings of 12-, 14- and 16-bit converters.
ADC_CEILINGS = (4095, 16383, 65535)


@dataclass(frozen=True, eq=False)
class Recording:
    """A file's numbers, and whatever the file states about them.

    Attributes:
        format: the kind of file, in words.
        values: the numbers, with NaN for a missing reading.
        axes: what each axis of `values` is, among `frames`, `readings` and `bins`, after
            any `passes`; None for a bare array, of which describing has to tell.
        columns: what `variable=` calls each column of a bare table (rows, columns).
        frames: the length of a bare array's first axis, if the file says that it lists frames.
        stated: what the file records of its camera.
        wavelengths: (bins,), the place of each bin.
        unit: that of `wavelengths`: nm, or whatever else a header names, such as ns.
        monitor: a reference diode's value at each reading, (frames, R) once arranged.
        timed: whether the readings are in order of time, so that drift can be seen.
        times: (R,), the place in time of each reading, if they have been put in another order.
        passes: the number of repetitions that were averaged.
        variance: the noise variance of a reading, where the file shows it, as a trace does.
        segmentation: how a raw trace was cut into these readings.
    """

    format: str
    values: np.ndarray
    axes: tuple[str, ...] | None = None
    columns: list[str] | None = None
    frames: int | None = None
    stated: CameraFacts = field(default_factory=CameraFacts)
    wavelengths: np.ndarray | None = None
    unit: str = "nm"
    monitor: np.ndarray | None = None
    timed: bool = True
    times: np.ndarray | None = None
    passes: int = 1
    variance: float | None = None
    segmentation: Segmentation | None = None

    def has_order_of(self, other: Recording) -> bool:
        """Whether both files list the same order of patterns, or neither lists any."""
        return np.array_equal(np.asarray(self.stated.order), np.asarray(other.stated.order))


def interleaved(plus: np.ndarray, minus: np.ndarray) -> np.ndarray:
    """Readings (2 M, ...) in the order plus, minus, plus, …, from two halves (M, ...)."""
    if plus.shape != minus.shape:
        raise DcnetError(f"There are {plus.shape} plus and {minus.shape} minus readings.")
    return np.stack([plus, minus], 1).reshape(-1, *plus.shape[1:])


def from_tables(format: str, *halves: np.ndarray) -> Recording:
    """One or two tables (frames, h, w, bins) by pattern (u, v), zero where nothing was measured."""
    shape = halves[0].shape[1], halves[0].shape[2]
    if any(side < SMALLEST_SIDE or side & (side - 1) for side in shape):
        raise DcnetError(
            f"An array of {shape[0]} x {shape[1]} is not a table of Hadamard patterns. If it is a "
            "raster scan, say sampling.basis=raster; if an axis holds T frames, say frames=T."
        )
    measured = np.any([((half != 0) & (half == half)).any((0, 3)) for half in halves], 0)
    rows = [half[:, measured].swapaxes(0, 1) for half in halves]
    stated = CameraFacts(shape, np.argwhere(measured), readings="pairs" if halves[1:] else None)
    values = interleaved(*rows) if halves[1:] else rows[0]
    return Recording(format, values, ("readings", "frames", "bins"), stated=stated, timed=False)


def at_ceiling(readings: np.ndarray) -> np.ndarray:
    """Which readings are the largest of all, if that is also the most that a converter gives."""
    peak = np.fmax.reduce(readings, None)
    return readings == peak if peak in ADC_CEILINGS else np.zeros(readings.shape, bool)


def sum_of_bins(readings: np.ndarray) -> np.ndarray:
    """Readings (R, bins) summed over the bins that are not dead: (R,)."""
    return readings.sum(1, where=np.isfinite(readings).mean(0) > 0.5)


def mean_of_repeats(repeats: np.ndarray) -> np.ndarray:
    """The mean over the first axis of what is not missing. One clipped repeat clips the mean."""
    if len(repeats) == 1:
        return repeats[0]
    known = np.isfinite(repeats)
    counts = known.sum(0)
    means = repeats.sum(0, float, where=known) / np.where(counts, counts, np.nan)
    peaks = np.fmax.reduce(repeats, 0)
    return np.where(at_ceiling(peaks), peaks, means)
