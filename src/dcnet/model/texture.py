"""Tells noise from a scene's fine texture, with nothing but the patterns' values to go by.

The likelihood finds the floor under a falling spectrum. Points and letters follow no power law,
but unlike noise they leave parts of the image quiet, and there the floor lies bare.
"""

import math
from functools import lru_cache

import numpy as np

from dcnet.model.directions import TYPICAL, Directions
from dcnet.model.evidence import Fit, Likelihood
from dcnet.optics.matrices import gaussian_means

# Directions are ranked from the strongest, 0, to the weakest, 1. These ranks part them into
# the coarsest, which show no detail's place, and a strong, a middle and a weak band.
_EDGES = (0.03, 0.11, 0.5)
_QUIET_SHARE = 0.2
_TINY = 1e-200
_FEWEST_DIRECTIONS = 100
# With less evidence for a scene than this, in nats, the spectrum is flat.
_FEATURELESS = 10
# Of the size of a standard normal variable.
_LOWER_QUARTILE = 0.3186


def noise_under_texture(
    model: Likelihood, values: np.ndarray, fit: Fit, noise: np.ndarray, known: float
) -> np.ndarray:
    """The noise variance (rows,) of a typical one of the values (rows, M).

    Args:
        noise: what the likelihood alone makes of it.
        known: the share of the values that were read, and not filled in.
    """
    directions, centred = model.directions, values - fit.offset[:, None]
    if known < 0.9:
        return noise
    if directions.orthogonal and len(directions.freedom) >= _FEWEST_DIRECTIONS:
        noise = _in_quiet_places(model, centred, fit, noise * known) / known
    if directions.patterns.complementary:
        noise = np.minimum(noise, _most_noise(centred, values))
    return noise


def _in_quiet_places(
    model: Likelihood, values: np.ndarray, fit: Fit, noise: np.ndarray
) -> np.ndarray:
    directions = model.directions
    band, strength = _bands_of(model), directions.strength[TYPICAL]
    if not ((band == 2).any() and (band == 3).any()):
        return noise
    rotated = directions.rotate(values)
    evened = rotated * np.sqrt(model.weights(fit)) * (band > 0)
    middle, weak = (_quiet_power(directions, rotated, evened, band == b) + _TINY for b in (2, 3))
    # Texture is stronger in the middle band. If nothing is, the quiet parts hold noise alone.
    fall = max(1.5, strength[band == 2].mean() / strength[band == 3].mean())
    textured = (2 * np.log(middle / weak) / np.log(fall)).clip(0, 1)
    # Noise alone is best measured everywhere. Points have its flat spectrum, but not its evenness.
    is_noise = (fit.evidence < _FEATURELESS) & (weak > noise / 3)
    return np.where(is_noise, noise, weak * (noise / weak).clip(max=1) ** textured)


def _most_noise(centred: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The largest noise variance (rows,) under which a quarter of the values stay so small.

    Adding a signal to Gaussian noise only makes small values rarer. That bounds the noise of
    charts, whose few large values among the fine patterns would otherwise be taken for it.
    """
    count, gaps = values.shape[-1], np.diff(np.sort(values))
    # Rounding to whole counts makes values small too.
    rounding = gaps.min(-1, where=gaps > 1e-9 * gaps.sum(-1, keepdims=True), initial=np.inf) / 2
    quartile = np.minimum(*(np.sort(abs(v))[:, count // 4] for v in (centred, values)))
    return np.exp(9 / count**0.5) * ((quartile + rounding) / _LOWER_QUARTILE) ** 2


@lru_cache(maxsize=4)
def _bands_of(model: Likelihood) -> np.ndarray:
    """The band of each direction (D,): 0 for the coarsest, up to 3 for the weakest.

    An aligned square block of Walsh patterns sees each tile of the image apart from all others.
    So the two bands that are measured consist of whole blocks.
    """
    directions = model.directions
    patterns, strength = directions.patterns, directions.strength[TYPICAL]
    bands = np.digitize((-strength).argsort(kind="stable").argsort() / len(strength), _EDGES)
    if patterns.basis.sequencies is None:
        return bands
    side = 2 ** int(math.log2(len(patterns) ** 0.5 / 4))
    down, across = np.divmod(
        patterns.as_walsh().indices.numpy()[directions.used], patterns.shape[1]
    )
    places = down // side * patterns.shape[1] + across // side
    _, block, sizes = np.unique(places, return_inverse=True, return_counts=True)
    if (whole := sizes[block] == side**2).mean() < 0.3:
        return bands
    weakness = -(np.bincount(block, strength) / sizes)[block]
    ranks = np.searchsorted(np.sort(weakness[whole]), weakness, side="right") / whole.sum()
    return np.where(whole, np.digitize(ranks, _EDGES).clip(min=1), bands.clip(max=1))


def _quiet_power(
    directions: Directions, rotated: np.ndarray, evened: np.ndarray, band: np.ndarray
) -> np.ndarray:
    """The power (rows,) of one band, where the others are quiet. Their noise is not its noise."""
    shape = directions.patterns.shape
    cell = (math.prod(shape) / len(band)) ** 0.5
    down, across = (gaussian_means(side, cell).numpy() for side in shape)
    busy = (down @ np.square(directions.picture(evened * ~band)) @ across.T).reshape(
        len(rotated), -1
    )
    quiet = busy <= np.quantile(busy, _QUIET_SHARE, axis=-1, keepdims=True)
    power = np.square(directions.picture(rotated * band)).reshape(quiet.shape)
    share = power.mean(-1, where=quiet) / (power.mean(-1) + _TINY)
    return share * np.square(rotated[:, band]).mean(-1)
