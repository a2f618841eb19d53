"""A lab's own masks: how the readings pair up with them, and whether they belong to them."""

from dataclasses import replace
from itertools import product

import numpy as np
import torch

from dcnet.describing import causes
from dcnet.describing.series import trend
from dcnet.describing.splits import Series, lagged
from dcnet.errors import DcnetError
from dcnet.model.evidence import likelihood_of
from dcnet.model.spectrum import typical_scene
from dcnet.optics.bases import MatrixBasis
from dcnet.optics.camera import Camera, basis_of
from dcnet.optics.detector import Detector
from dcnet.optics.facts import CameraFacts

_LAGS = (0, 1, -1, 2, -2, 3, -3)
# A lost reading is looked for at so many places at a time.
_PLACES = 9
# In nats. Readings that belong to other masks stay below the first; the second is beyond doubt.
_CHANCE, _CLEAR = 7.0, 20.0
# In standard deviations.
_SIGNIFICANT = 4.5
# Readings whose variance is within this factor of their noise's show no scene to speak of.
_QUIET = 3.0


def camera_of_masks(known: CameraFacts, series: Series, inverted: bool) -> Camera:
    """The camera that showed `known.masks`, as far as the run goes.

    Args:
        inverted: whether what the masks hold as on was off.
    """
    masks = basis_of(known.basis, known.masks, known.variable, known.size)
    count = len(series.readings)
    camera = Camera(**replace(known, masks=masks, readings=None).known())
    shown = len(camera.layout.sequence)
    readings = known.readings
    if readings is None:
        # Masks of 0 and 1 that are followed by their complements are pairs too.
        may_pair = count % 2 == 0 and (masks.signed or count == 2 * shown)
        if may_pair and series.split(2).without_order > series.split(1).without_order + _CLEAR:
            readings = "pairs"
        elif masks.signed:
            readings = series.layout_of(series.split(1)) if masks.complementary else "differences"
    to_signed = not masks.signed and readings not in (None, "single")
    if inverted or to_signed:
        images = masks.images(torch.arange(masks.count)).float()
        if inverted:
            images = -images if masks.signed else images.max() - images
        masks = MatrixBasis(2 * images / images.max() - 1 if to_signed else images)
    if not (known.M or known.ratio):
        known = replace(known, M=max(1, min(shown, count // (2 if readings == "pairs" else 1))))
    return Camera(**replace(known, masks=masks, readings=readings).known())


def check_masks(camera: Camera, series: Series, summed: int) -> None:
    """Raise a `DcnetError` that names the cause, if the readings do not belong to the masks.

    Args:
        summed: how many bins and frames each reading of the series is the sum of.
    """
    if len(camera.layout.patterns) < 16 or np.nanmin(series.readings) == np.nanmax(series.readings):
        return
    if cause := _cause(camera, series, summed):
        raise DcnetError(f"The readings do not belong to these masks. {cause} {causes.OVERRULE}")


def _cause(camera: Camera, series: Series, summed: int) -> str | None:
    lags = _LAGS if series.timed else _LAGS[:1]
    trials = np.stack([lagged(series.readings, lag, camera.reading_count) for lag in lags])
    values = _values(camera, trials)
    # Drift can hide a scene until it is repaired, so the values are also tried without it.
    values = np.vstack([values, values[0] - trend(values[0])[0]])
    model = likelihood_of(camera.layout.patterns)
    fit = model.fit(values)
    stated = 0 if fit.evidence[0] + _CHANCE > fit.evidence[-1] else -1
    # A rival must be likelier than the stated readings, and not only less like noise.
    evidence, of_noise = fit.evidence[stated], fit.evidence[0] + fit.misfit[0]
    rivals = np.minimum(fit.evidence, of_noise - fit.misfit)
    best = rivals[:-1].argmax()
    scatter = np.linalg.norm(model.directions.light) * values[stated].std()
    light = model.light(values, fit)[stated] / np.hypot(fit.offset_error[stated], scatter)

    needed = 1.5 * evidence + _CLEAR
    if series.timed:
        slipped, place = _best_slip(camera, series.readings, evidence, of_noise)
        if slipped > max(needed, rivals[best] + _CLEAR):
            return causes.lost_reading(place)
    if rivals[best] > needed:
        return causes.out_of_step(lags[best])
    if light < -_SIGNIFICANT:
        return causes.INVERTED
    if evidence > _CHANCE or light > _SIGNIFICANT:
        return None
    # Nothing shows that they belong. That is a fault only if they vary too much to be noise, and
    # if a scene would have shown.
    noise = _most_noise(camera, series, summed) / np.nanvar(series.readings)
    if noise > 1 / _QUIET or _typical_evidence(camera, noise) < 2 * _CLEAR:
        return None
    return causes.OTHER_MASKS


def _values(camera: Camera, trials: np.ndarray) -> np.ndarray:
    """The values (trials, M) of readings (trials, R), with a typical reading for each NaN."""
    trials = np.where(np.isnan(trials), np.nanmedian(trials[0]), trials)
    return camera.layout.measure(torch.from_numpy(trials), Detector()).values.double().numpy()


def _best_slip(
    camera: Camera, readings: np.ndarray, to_beat: float, of_noise: float
) -> tuple[float, int]:
    """The evidence that one reading was lost or doubled, and where, by ever finer search."""
    count, model = len(readings), likelihood_of(camera.layout.patterns)
    low, high, lags = 0, count - 1, [-1, 1]
    while True:
        places = np.unique(np.linspace(low, high, _PLACES).astype(int)).tolist()
        slips = list(product(lags, places))
        trials = [np.r_[readings[:at], lagged(readings[at:], lag, count - at)] for lag, at in slips]
        fit = model.fit(_values(camera, np.stack(trials)))
        evidence = np.minimum(fit.evidence, of_noise - fit.misfit)
        lag, place = slips[evidence.argmax()]
        if high - low < _PLACES or evidence.max() < to_beat + _CHANCE:
            return float(evidence.max()), place
        step = (high - low) // (_PLACES - 1) + 1
        low, high, lags = max(low, place - step), min(high, place + step), [lag]


def _most_noise(camera: Camera, series: Series, summed: int) -> float:
    """The most variance that noise could give the readings of a dark or flat scene."""
    readings, patterns = series.readings, camera.layout.patterns
    if camera.layout.readings_each == 2:
        return float(np.nanvar(readings[0::2] + readings[1::2]) / 2)
    level, spread = np.nanmean(readings), np.nanstd(readings)
    if camera.facts.readings == "differences":
        # So much light could pass the masks without showing in the differences.
        hidden = np.prod(patterns.shape) / len(patterns)
        level = 2 * _SIGNIFICANT * spread * np.sqrt(hidden)
    elif abs(level) < 2 * spread:
        return np.inf
    # Without a detector, whole numbers may be photon counts. Of other units nothing is known.
    counts = readings[np.isfinite(readings)] * series.unit
    detector = camera.detector or (
        Detector() if np.allclose(counts, counts.round(), 0, 1e-4) else None
    )
    if detector is None:
        return 0.0
    gain, dark, read_noise = (np.mean(number) for number in detector.numbers().values())
    dark *= summed * (camera.facts.readings != "differences")
    shot = gain * max(level * series.unit - dark, 0)
    return float((shot + 2 * summed * read_noise**2) / series.unit**2)


def _typical_evidence(camera: Camera, noise: float) -> float:
    """The evidence that a typical scene would give, if `noise` of the variance were noise."""
    values = camera.layout.patterns.forward(typical_scene(camera.shape)).numpy()
    values += np.random.default_rng(0).normal(size=len(values)) * np.sqrt(
        values.var() * noise / (1 - noise)
    )
    return float(likelihood_of(camera.layout.patterns).fit(values).evidence)
