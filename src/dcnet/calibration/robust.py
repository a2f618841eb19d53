"""Summaries along the last axis that ignore outliers. NaN marks a lost reading."""

import numpy as np

# A normal deviation is this many times the median of its size.
MEDIAN_TO_DEVIATION = 1.4826


def median(series: np.ndarray) -> np.ndarray:
    """The median (..., 1) of what is not NaN. It is many times faster than `np.nanmedian`."""
    ordered = np.sort(series)
    if not np.isnan(ordered[..., -1]).any():
        return ordered[..., series.shape[-1] // 2, None]
    return np.take_along_axis(ordered, (ordered == ordered).sum(-1, keepdims=True) // 2, -1)


def spread(residuals: np.ndarray) -> np.ndarray:
    """The standard deviation (..., 1) of residuals around zero."""
    return MEDIAN_TO_DEVIATION * median(abs(residuals))


def quantum(series: np.ndarray) -> np.ndarray:
    """The least step (..., 1) between two readings: a photon, or a converter's last bit."""
    steps = np.diff(np.sort(series))
    return steps.min(-1, keepdims=True, where=steps > 0, initial=np.inf)
