"""Readings of cameras, from their masks alone, and what calibrating makes of them."""

from functools import cache

import camera_files as files
import numpy as np
import scipy.linalg

from dcnet import Camera
from dcnet.calibration.calibrate import calibrate
from dcnet.readers.recording import Recording

SIDE = 16
SCENE = files.scene(SIDE)


@cache
def camera_of(kind):
    rng = np.random.default_rng(0)
    if kind == "random":
        return Camera(masks=rng.integers(0, 2, (400, SIDE, SIDE)))
    if kind == "S-matrix":
        return Camera(masks=(1 - scipy.linalg.hadamard(SIDE**2)[1:].reshape(-1, SIDE, SIDE)) // 2)
    if kind == "references":
        masks = rng.random((240, SIDE, SIDE)) < 0.2
        masks[0::8], masks[4::8] = True, False
        return Camera(masks=masks.astype(np.uint8))
    if kind == "raster":
        return Camera(SIDE, "natural", basis="raster")
    if kind == "Fourier plus":
        return Camera(SIDE, basis="fourier", readings="plus")
    return Camera(SIDE, steps=kind) if kind in (3, 4) else Camera(SIDE, readings=kind)


def counts(camera, alpha=1000, scene=SCENE, seed=0, lamp=1.0, room=0.0):
    """Poisson counts (R,). `lamp` and `room` are numbers, or one for each mask."""
    light = lamp * alpha * (camera.masks() * scene).sum((1, 2)).clip(min=0) + room
    drawn = np.random.default_rng(seed).poisson(light).astype(float)
    return drawn[0::2] - drawn[1::2] if camera.layout.name == "differences" else drawn


def calibrated(readings, camera, monitor=None, wavelengths=None, variance=None, **options):
    values = readings.reshape((1,) * (3 - readings.ndim) + readings.shape)
    about = {"monitor": monitor, "wavelengths": wavelengths, "variance": variance}
    return calibrate(
        Recording("test", values, ("frames", "bins", "readings"), **about), camera, **options
    )


def names(result):
    """The faults that were found. `corner` is none: it acts on the noise of any plus halves."""
    return [repair.name for repair in result.repairs if repair.name != "corner"]


def errors(result, truth):
    """How far each value is from that of the true image in the readings' units, (M,)."""
    measured = result.measurement
    expected = (measured.patterns.images().numpy() * truth).sum((1, 2))
    return measured.values[0, 0].double().numpy() * result.unit - expected


def rms(numbers):
    return np.sqrt(np.mean(np.square(numbers)))


def deviation(result):
    """The standard deviation that calibrating states for a typical value, (frames, bands)."""
    return result.measurement.variance.double().median(-1).values.sqrt().numpy() * result.unit
