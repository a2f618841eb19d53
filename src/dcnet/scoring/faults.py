"""What a method is told of a simulated bench: all of it, what a lab could know, or nothing."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from dcnet.calibration.calibrate import calibrate
from dcnet.optics.camera import Camera
from dcnet.optics.detector import Detector
from dcnet.optics.facts import BENCH_FACTS
from dcnet.optics.measurement import Measurement
from dcnet.optics.simulation import measure
from dcnet.readers.recording import Recording

Faults = Literal["told", "fitted", "ignored"]

_UNTOLD = {"told": (), "fitted": ("carry_over", "saturation"), "ignored": BENCH_FACTS}


def as_told(camera: Camera, faults: Faults) -> Camera:
    """The camera that the method believes in."""
    untold = camera.facts.of_bench().keys() & _UNTOLD[faults]
    return camera.changed(**dict.fromkeys(untold)) if untold else camera


def measuring(camera: Camera, faults: Faults) -> Callable[[Tensor, Camera], Measurement]:
    """The step from readings (B, R) or (frames, bands, R) to their measurement."""
    told = as_told(camera, faults).with_detector(camera.detector or Detector())

    def fitted(readings: Tensor, _: Camera) -> Measurement:
        values = readings.reshape(len(readings), -1, readings.shape[-1]).numpy()
        found = calibrate(Recording("simulated", values, ("frames", "bins", "readings")), told)
        shape = torch.Size(readings.shape[:-1])
        return found.measurement.map(lambda tensor: tensor.reshape(shape + tensor.shape[2:]))

    return fitted if faults == "fitted" else lambda readings, _: measure(readings, told)
