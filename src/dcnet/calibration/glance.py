"""Spares most frames of a sound bench the fit, which would take as long as their picture."""

from collections.abc import Sequence

import numpy as np

from dcnet.calibration.terms import Term
from dcnet.model.readings import RunModel
from dcnet.optics.bench import Bench

# In standard deviations: what a fit needs of a term, and of an outlier, is well beyond these.
_SUSPECT_TERM, _SUSPECT_SUM = 3.0, 4.5


def glance(model: RunModel, light: np.ndarray, bench: Bench, terms: Sequence[Term]) -> np.ndarray:
    """The dark level (frames, 1, 1) of pairs or phase steps; NaN if a fit could find more.

    Args:
        light: (frames, 1, R), the readings with the stated `bench` undone.
    """
    spares = model.spares
    sums, unlit = spares.of(light)
    noise = np.sqrt(np.vecdot(sums, sums) / spares.freedom)[..., None]
    effects = bench.effects(light - spares.scatter(sums, unlit))
    shapes = [effects[t.field] * t.shapes for t in terms if not t.adds_light]
    columns = spares.of(np.concatenate([*shapes, 0 * light], 1))[0]
    pulls = np.square(columns @ sums.mT) / (np.vecdot(columns, columns)[..., None] + 1e-200)
    weakest = model.values(light)[..., model.directions.weakest]
    is_plain = (
        (pulls.max(1, keepdims=True) <= np.square(_SUSPECT_TERM * noise))
        & (abs(sums).max(-1, keepdims=True) <= _SUSPECT_SUM * noise)
        & (np.square(weakest.sum(-1)) <= _SUSPECT_TERM**2 * np.vecdot(weakest, weakest))[..., None]
    )
    unlit = unlit.sum(-1, keepdims=True)
    return np.where(
        is_plain, unlit * (abs(unlit) > _SUSPECT_TERM * noise) / spares.per_dark, np.nan
    )
