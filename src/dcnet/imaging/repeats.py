"""`combine=true`: repeated runs of one scene, averaged as readings.

Each run is calibrated by itself, since each has its own spikes and drift. The method then sees
their mean, and so can show detail that it would have erased from every single run.
"""

from dataclasses import replace

import numpy as np
import torch

from dcnet.calibration.calibrate import Calibrated
from dcnet.describing.describe import Description
from dcnet.errors import DcnetError
from dcnet.readers.recording import Recording, mean_of_repeats
from dcnet.storage import array_digest

# Runs show different scenes if they differ by this many times their noise's variance, and by this
# share of the variance of the scene's detail.
_OF_NOISE, _OF_DETAIL = 1.5, 0.03
# The factor by which the noise may pass what was guessed from a run without a stated detector.
_WORST_GUESS = 2.0
# A run with less than this share of the brightest one's light is no repeat of it.
_DARK = 0.05


def clearest(recordings: list[Recording]) -> Recording:
    """The mean of files that are laid out alike, in which the camera shows best; else the first."""
    first = recordings[0]
    if len(recordings) == 1 or any(
        each.values.shape != first.values.shape or not each.has_order_of(first)
        for each in recordings
    ):
        return first
    return replace(first, values=mean_of_repeats(np.stack([each.values for each in recordings])))


def end_to_end(camera_of: Description, runs: list[Description]) -> Description:
    """The runs as the frames of one, under the camera that was found in `camera_of`."""
    first, recordings = runs[0].recording, [run.recording for run in runs]
    seen: dict[str, int] = {}
    for number, run in enumerate(runs, 1):
        if run.camera.patterns.key != camera_of.camera.patterns.key:
            raise DcnetError(f"Run {number} has other patterns than the first, or another order.")
        if len(run.recording.values) != len(first.values):
            raise DcnetError(f"Run {number} has another number of frames than the first.")
        if run.recording.passes != first.passes:
            raise DcnetError(f"Run {number} has another number of passes than the first.")
        if (content := array_digest(run.recording.values)) in seen:
            raise DcnetError(f"Run {number} is a copy of run {seen[content]}, not a repeat.")
        seen[content] = number
    monitors = [each.monitor for each in recordings if each.monitor is not None]
    variances = [each.variance for each in recordings if each.variance is not None]
    joined = replace(
        first,
        values=np.concatenate([each.values for each in recordings]),
        monitor=np.concatenate(monitors) if monitors else None,
        variance=float(np.mean(variances)) if variances else None,
    )
    return replace(camera_of, recording=joined)


def averaged(calibrated: Calibrated, count: int, check: bool) -> Calibrated:
    """The mean of `count` runs that lie end to end. They may differ in brightness."""
    runs = calibrated.measurement.map(lambda tensor: tensor.unflatten(0, (count, -1)))
    usable, values = runs.variance.isfinite(), runs.values.double()
    variance, is_whole = runs.variance.where(usable, 0).double(), usable.all(0)
    gains = (values * is_whole * values.sum(0)).sum((1, 2, 3), keepdim=True)
    gains = (gains / gains.mean()).nan_to_num(1)
    light = (gains * usable).sum(0)
    mean = torch.where(light > 0, values.sum(0) / light, 0)
    noise = torch.where(light > 0, variance.sum(0) / light**2, torch.inf)

    # A run's own noise is in the mean too, which leaves less of it in their difference.
    expected = variance * (1 - 2 * gains / light) + gains**2 * noise
    scatter, expected = (
        squares.where(usable, 0).sum((1, 2, 3))
        for squares in ((values - gains * mean) ** 2, expected)
    )
    flat = runs.patterns.forward(torch.ones(runs.patterns.shape, dtype=torch.float64))
    detail = (mean - (mean @ flat / (flat @ flat).clamp(min=1e-30))[..., None] * flat).square()
    usual = 1 if calibrated.in_photons else _WORST_GUESS
    is_dark = gains.flatten() < _DARK * gains.max()
    misfit = (scatter - _OF_NOISE * usual * expected) / detail.where(light > 0, 0).sum()
    if check and (misfit.max() > _OF_DETAIL or is_dark.any()):
        worst = int(is_dark.int().argmax() if is_dark.any() else misfit.argmax())
        which = f"Run {worst + 1} differs from the others" if count > 2 else "The runs differ"
        raise DcnetError(
            f"{which} by more than noise. Did the scene move or change, or was it dark? "
            "Leave such a run out, or give check=false."
        )
    # The scatter shows the noise better than any guess, and any excess over a stated one.
    excess, freedom = float(scatter.sum() / expected.sum()), float(usable.sum()) * (1 - 1 / count)
    if 0 < excess < np.inf and (not calibrated.in_photons or excess > 1 + 4 * (2 / freedom) ** 0.5):
        noise *= excess
    measured = replace(runs.map(lambda t: t.mean(0)), values=mean.float(), variance=noise.float())
    doubt = calibrated.doubt.of_mean(count)
    return replace(calibrated, measurement=measured, doubt=doubt, runs=count)
