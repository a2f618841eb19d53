"""The last step of calibrating: the mended light becomes values, with their variance and flux."""

from dataclasses import dataclass

import numpy as np
import torch

from dcnet.calibration.bands import Bands
from dcnet.calibration.mending import Mended
from dcnet.model.readings import RunModel
from dcnet.optics.layouts import Layout, PlusHalves, SingleMasks
from dcnet.runtime import chunks


@dataclass(frozen=True)
class Values:
    """Values (frames, bands, M) with NaN where lost, their variance, and the flux if it shows.

    Attributes:
        noisier: the largest variance of the noise, over what a stated detector explains.
    """

    values: np.ndarray
    variance: np.ndarray
    flux: np.ndarray | None
    noisier: float = 1.0


def estimated(model: RunModel, mended: Mended, bands: Bands, shown: float | None) -> Values:
    """For readings in unknown units.

    Args:
        shown: the variance of a reading that the file shows, as a trace does within a plateau.
    """
    layout, (light, filled) = model.layout, _in_bands(mended, bands)
    noise = model.noise(filled, mended.spent)
    if shown is not None:
        # A plateau does not show what changes from one mask to the next.
        shown *= layout.noise_factor
        noise = np.where(noise > 2 * shown, noise, shown)
    profile = layout.patterns.relative_light.value.numpy()
    if isinstance(layout, SingleMasks):
        profile = profile * model.spares.showings / layout.repeats.value.numpy()
    variance = _with_all_on(layout, noise[..., None] * profile)
    return Values(layout.values_of(light), variance, _flux(model, filled))


def counted(
    model: RunModel, mended: Mended, bands: Bands, read_noise: np.ndarray, passes: int
) -> Values:
    """For readings in photons, from bins of this `read_noise` that are the mean of `passes`."""
    layout, bench, (light, filled) = model.layout, mended.bench_of_sum, _in_bands(mended, bands)
    factor, read_noise = bands.noise(read_noise)
    signal = bands.sum(mended.bench.hastened(mended.readings))
    parts = [
        layout.variance(
            *map(torch.as_tensor, (signal[:, part], read_noise[part, None], bench.carry_over))
        )
        for part in chunks(len(factor), layout.basis.shape)
    ]
    gain = factor[:, None] / passes * bench.noise_gain(signal.sum(1, keepdims=True))
    variance = torch.cat(parts, 1).numpy() * gain
    noisier = model.excess_noise(filled.sum(1), mended.spent, variance.sum(1).mean(-1))
    variance = _with_all_on(layout, variance * noisier[:, None, None])
    return Values(
        layout.values_of(light), variance, _flux(model, filled, True), float(noisier.max())
    )


def _with_all_on(layout: Layout, variance: np.ndarray) -> np.ndarray:
    """Among plus halves, the all-on reading has twice the light, but counts once and not twice."""
    if isinstance(layout, PlusHalves) and layout.all_on.any():
        variance[..., layout.all_on] = variance[..., ~layout.all_on].mean(-1, keepdims=True) / 2
    return variance


def _in_bands(mended: Mended, bands: Bands) -> tuple[np.ndarray, np.ndarray]:
    light = bands.sum(mended.light)
    return light, light if mended.filled is mended.light else bands.sum(mended.filled)


def _flux(model: RunModel, light: np.ndarray, knows_dark: bool = False) -> np.ndarray | None:
    """The light (frames, bands) that a typical pattern collects, if the readings show it."""
    layout = model.layout
    if layout.constant_sum and (knows_dark or model.spares.unlit_count):
        return 2 * light.mean(-1)
    if isinstance(layout, PlusHalves):
        return layout.flux(torch.from_numpy(light)).numpy()
    if knows_dark and layout.readings_each == 2:
        return 2 * light.mean(-1)
    weights = model.directions.light
    return layout.values_of(light) @ weights if weights.any() else None
