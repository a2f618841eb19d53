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

# Runs show different scenes if they differ by this many times their noise's variance, and by this
# share of the variance of the scene's detail.
_OF_NOISE, _OF_DETAIL = 1.5, 0.03


def clearest(recordings: list[Recording]) -> Recording:
    """The mean of files that are laid out alike, in which the camera shows best; else the first."""
    first = recordings[0]
    if len(recordings) == 1 or any(
        each.values.shape != first.values.shape
        or not np.array_equal(np.asarray(each.stated.order), np.asarray(first.stated.order))
        for each in recordings
    ):
        return first
    return replace(first, values=mean_of_repeats(np.stack([each.values for each in recordings])))


def end_to_end(camera_of: Description, runs: list[Description]) -> Description:
    """The runs as the frames of one, under the camera that was found in `camera_of`."""
    first, recordings = runs[0].recording, [run.recording for run in runs]
    for number, run in enumerate(runs, 1):
        if run.camera.patterns.key != camera_of.camera.patterns.key:
            raise DcnetError(f"Run {number} has other patterns than the first, or another order.")
        if len(run.recording.values) != len(first.values):
            raise DcnetError(f"Run {number} has another number of frames than the first.")
        if run.recording.passes != first.passes:
            raise DcnetError(f"Run {number} has another number of passes than the first.")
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
    misfit = (scatter - expected) / detail.where(light > 0, 0).sum()
    differs = (scatter > _OF_NOISE * expected) & (misfit > _OF_DETAIL) | (gains.flatten() <= 0)
    if check and differs.any():
        raise DcnetError(
            f"Run {int((misfit * differs).argmax()) + 1} differs from the others by more than "
            "noise. Did the scene move or change? Leave that run out, or give check=false."
        )
    # What else changes from run to run counts as noise, if it clearly shows.
    excess, freedom = float(scatter.sum() / expected.sum()), float(usable.sum()) * (1 - 1 / count)
    noise *= excess if np.inf > excess > 1 + 4 * (2 / freedom) ** 0.5 else 1
    measured = replace(runs.map(lambda t: t.mean(0)), values=mean.float(), variance=noise.float())
    doubt = calibrated.doubt.of_mean(count)
    return replace(calibrated, measurement=measured, doubt=doubt, runs=count)
