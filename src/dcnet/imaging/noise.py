"""Estimates the noise of uncalibrated readings from the readings themselves, in any units."""

import numpy as np

from dcnet.imaging.spectrum import SpectrumModel


def scatter(series: np.ndarray) -> np.ndarray:
    """The variance of the white part of series (..., M), from their second differences.

    Those remove drift, and the slow ripple of a mirror device's efficiency. Outliers are capped
    at 3.5 standard deviations.
    """
    squares = np.square(np.diff(series, 2)) / 6
    variance = squares.mean(-1)
    for _ in range(5):
        variance = np.minimum(squares, 12 * variance[..., None]).mean(-1)
    return variance


def estimate_variance(
    values: np.ndarray, sums: np.ndarray | None, model: SpectrumModel
) -> np.ndarray:
    """The noise variance (bands,) of differences `values` (bands, M).

    With independent noise, plus + minus scatters exactly as much as plus - minus. A flickering
    lamp inflates only the sums, and taking that for noise would blur real detail. So the sums
    are believed only if the differences leave room for that much noise. Otherwise, or without
    sums, the estimate is the least noise that explains the differences.
    """
    noise, cost = model.fit(values)
    excess = cost - cost.min(1, keepdims=True)
    least, most = np.where(excess < 2, noise, np.inf).min(1), np.where(excess < 6, noise, 0).max(1)
    if sums is None:
        return least
    from_sums = scatter(sums)
    return np.where(from_sums <= 1.25 * most, from_sums, least)
