"""Tells what a bare array of readings holds, from its shape and its values.

The all-on pattern gives each layout a signature. Its plus half reads twice the typical reading
and its minus half the dark level, and the two halves of every pattern sum to about the same.
"""

import numpy as np

from dcnet.data.cameras.acquisition import Acquisition
from dcnet.errors import DcnetError

_CHOICES = "readings=pairs, readings=plus or readings=differences"


def interpret(format: str, values: np.ndarray, layout: str) -> Acquisition:
    """Read a list, two lists, a table of coefficients, or any of these with a wavelength axis.

    Args:
        layout: `pairs`, `plus`, `differences`, or `auto` to tell from the values.
    """
    values = np.atleast_1d(values.squeeze().astype(float))
    if values.size < 16 or values.ndim > 3:
        raise DcnetError(f"An array of shape {values.shape} cannot be a run of readings.")
    if np.isfinite(values).mean() < 0.9:
        raise DcnetError(
            f"{1 - np.isfinite(values).mean():.0%} of the readings are NaN or infinite."
        )
    values[~np.isfinite(values)] = np.nan
    if np.nanmin(values) == np.nanmax(values):
        raise DcnetError(f"Every reading is {np.nanmax(values):g}: the file holds no signal.")
    if values.ndim == 2 and len(values) <= 3:
        values = values.T
    if values.ndim == 2 and values.shape[1] <= 3 and (np.diff(values[:, 0]) == 1).all():
        values = values[:, 1:].squeeze()  # The first column numbers the rows.
    if values.ndim == 3 and values.shape[1] == 2:
        return from_halves(format, values[:, 0], values[:, 1])
    if values.ndim == 3 or (values.ndim == 2 and _is_table(values, layout)):
        return _from_table(format, np.atleast_3d(values), layout)
    if values.ndim == 2 and values.shape[1] == 2:
        left, right = values.T
        if layout == "pairs" or (layout == "auto" and _are_halves(left, right)):
            return from_halves(format, left, right)
        if layout == "auto":
            raise DcnetError(
                f"The two columns do not look like plus and minus halves. Say {_CHOICES}."
            )

    rows = values.reshape(len(values), -1)
    series, middle = rows.sum(1), len(rows) // 2
    interleaved = _are_halves(series[0 : 2 * middle : 2], series[1::2])
    stacked = not interleaved and _are_halves(series[:middle], series[-middle:])
    if layout == "pairs" or (layout == "auto" and (interleaved or stacked)):
        if len(rows) % 2:
            raise DcnetError(
                f"{len(rows)} is an odd count for plus and minus pairs. Is the file truncated?"
            )
        return from_halves(format, *(np.split(rows, 2) if stacked else (rows[0::2], rows[1::2])))
    return Acquisition(format, rows, signed=_is_signed(series, layout))


def from_halves(format: str, plus: np.ndarray, minus: np.ndarray) -> Acquisition:
    """Two arrays (M,) or (M, bins)."""
    plus, minus = (np.atleast_1d(half.squeeze()).astype(float) for half in (plus, minus))
    return Acquisition(format, plus.reshape(len(plus), -1), minus.reshape(len(minus), -1))


def _are_halves(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the early sums are far steadier than the early differences."""
    sums, differences = (first + second)[:24], (first - second)[:24]
    if not np.isfinite(sums).any():
        return False
    scatter = np.sort(abs(sums - np.nanmedian(sums))[np.isfinite(sums)])
    contrast = np.sort(abs(differences)[np.isfinite(sums)])
    # The all-on pair decides, unless it is missing or a clipped or failed reading spoils it.
    all_on = abs(sums[0] - np.nanmedian(sums)) < 0.35 * abs(differences[0]) >= 0.3 * contrast[-1]
    steady = np.square(scatter[:-2]).sum() < 0.1 * np.square(contrast[:-2]).sum()
    centred = np.nanmedian(first) < 0.5 * np.nanmedian(abs(first))
    return bool(
        (all_on or steady) and not centred and abs(np.nanmedian(sums)) > np.median(contrast)
    )


def _is_signed(series: np.ndarray, layout: str) -> bool:
    """Whether a series that starts at the all-on pattern is differences, and not plus halves."""
    if layout != "auto":
        return layout == "differences"
    typical, spread = np.nanmedian(series), np.nanmedian(abs(series - np.nanmedian(series)))
    if not (series[0] >= 0.9 * np.nanmax(series) and series[0] - typical > 4 * spread):
        raise DcnetError(
            "The first reading is not the brightest, as the all-on pattern's must be. This looks "
            "like an image, a raster scan or a Fourier scan, not split Hadamard readings. "
            f"If it is, say {_CHOICES}."
        )
    return bool(abs(typical) < 0.2 * series[0])


def _is_table(values: np.ndarray, layout: str) -> bool:
    """Whether a square array is coefficients by (u, v), and not readings by wavelength."""
    if values.shape[0] != values.shape[1] or layout == "pairs":
        return False
    # The all-on spectrum is bright throughout; in a table, only the corner is.
    return (
        not np.nanmedian(values[0]) > 1.3 * np.nanmedian(values[2:]) > 0.3 * np.nanmedian(values[0])
    )


def _from_table(format: str, table: np.ndarray, layout: str) -> Acquisition:
    """A table (h, w, bins), with zeros where nothing was measured."""
    height, width = table.shape[:2]
    if any(side < 16 or side & (side - 1) for side in (height, width)):
        raise DcnetError(
            f"An array of shape {table.shape} is not a table of Hadamard coefficients."
        )
    measured = np.nan_to_num(table).any(2)
    signed = _is_signed(table[measured].sum(1) * (1 if measured[0, 0] else np.nan), layout)
    return Acquisition(
        f"{format}, as a table", table[measured], signed=signed, shape=(height, width),
        indices=np.flatnonzero(measured), timed=False,
    )  # fmt: skip
