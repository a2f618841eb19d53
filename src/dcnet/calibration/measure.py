"""The last step of calibrating: the mended light becomes values, with their variance and flux."""

from dataclasses import dataclass

import numpy as np
import torch

from dcnet.calibration.bands import Bands
from dcnet.calibration.mending import Mending
from dcnet.model.run import RunModel
from dcnet.optics.layouts import PlusHalves, SingleMasks
from dcnet.runtime import chunks

# Working on so many at a time keeps the temporary arrays small.
_CACHED_PIXELS = 1 << 17
# In nats: a noise that the readings reject by more than this is ruled out.
_RULED_OUT = 10.0


@dataclass(frozen=True)
class Values:
    """Values (frames, bands, M) with NaN where lost, their variance, and the flux if it shows.

    Attributes:
        excess: (frames,), the noise's variance over what a stated detector explains.
    """

    values: np.ndarray
    variance: np.ndarray
    flux: np.ndarray | None
    excess: np.ndarray


def estimated(mending: Mending, bands: Bands, shown: float | None) -> Values:
    """For readings in unknown units.

    Args:
        shown: the variance of a reading that the file shows, as a trace does within a plateau.
    """
    model, layout = mending.fit.model, mending.fit.model.layout
    light, filled = _in_bands(mending, bands)
    noise = _noise(mending, filled)
    if shown is not None:
        # A plateau does not show what changes from one mask to the next.
        shown *= layout.noise_factor
        noise = np.where(noise > 2 * shown, noise, shown)
    profile = layout.patterns.relative_light.value.numpy()
    if isinstance(layout, SingleMasks):
        profile = profile * model.spares.showings / layout.repeats.value.numpy()
    values = layout.values_of(light)
    return Values(values, noise[..., None] * profile, _flux(model, filled), np.ones(len(light)))


def counted(mending: Mending, bands: Bands, read_noise: np.ndarray, passes: int) -> Values:
    """For readings in photons, from bins of this `read_noise` that are the mean of `passes`."""
    model, layout, bench = mending.fit.model, mending.fit.model.layout, mending.fit.bench()
    light, filled = _in_bands(mending, bands)
    factor, read_noise = bands.noise(read_noise)
    signal = mending.bench.hastened(mending.readings)
    if mending.fit.outliers.flagged.any():
        signal = np.where(mending.fit.outliers.flagged, signal.mean(-1, keepdims=True), signal)
    signal, carry_over = bands.sum(signal), torch.as_tensor(bench.carry_over)
    parts = [
        layout.variance(
            torch.from_numpy(signal[:, part]), torch.from_numpy(read_noise[part, None]), carry_over
        )
        for part in chunks(len(factor), layout.basis.shape, _CACHED_PIXELS)
    ]
    variance = torch.cat(parts, 1).numpy() * (factor[:, None] / passes)
    variance = variance * bench.noise_gain(signal.sum(1, keepdims=True))
    excess = _excess(mending, variance.sum(1).mean(-1))
    return Values(
        layout.values_of(light),
        variance * excess[:, None, None],
        _flux(model, filled, True),
        excess,
    )


def _in_bands(mending: Mending, bands: Bands) -> tuple[np.ndarray, np.ndarray]:
    light = bands.sum(mending.light)
    return light, light if mending.filled is mending.light else bands.sum(mending.filled)


def _noise(mending: Mending, light: np.ndarray) -> np.ndarray:
    """The variance (frames, bands) of a typical value of `light` (frames, bands, R)."""
    fit, model = mending.fit, mending.fit.model
    spent = None if fit.spent is None else fit.spent[0, 0]
    rows = light.reshape(-1, light.shape[-1])
    blocks = (rows[part] for part in chunks(len(rows), model.layout.basis.shape, _CACHED_PIXELS))
    noise = [model.noise(block, model.fit(block, spent), spent) for block in blocks]
    return np.concatenate(noise).reshape(light.shape[:2])


def _excess(mending: Mending, stated: np.ndarray) -> np.ndarray:
    """The factor (frames,) by which a flickering lamp, say, makes the noise more than `stated`."""
    fit = mending.fit.weighing.fit
    least = fit.noises.min(-1, where=fit.cost < _RULED_OUT, initial=np.inf)[:, 0]
    if not (is_more := (least > 1.2 * stated) & (stated > 0)).any():
        return np.ones_like(stated)
    # Fine texture can pass for a floor of noise, but it leaves parts of the picture quiet.
    noise = _noise(mending, mending.filled.sum(1, keepdims=True))[:, 0]
    is_more &= noise > np.maximum(0.7 * least, 1.2 * stated)
    return np.divide(noise, stated, out=np.ones_like(stated), where=is_more)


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
