"""Exposures whose masks are chosen for each scene."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from dcnet.adaptive.course import Course
from dcnet.adaptive.simulation import simulate_scan
from dcnet.errors import DcnetError
from dcnet.optics.camera import Camera
from dcnet.optics.detector import Detector
from dcnet.optics.simulation import Exposure, Source, draw_readings, exposure_of
from dcnet.optics.tiles import TiledPairs
from dcnet.scoring.faults import Faults, as_told, measuring


def expose_adaptively(
    images: Tensor, fixed: Camera, source: Source, generator: torch.Generator, faults: Faults
) -> tuple[Exposure, np.ndarray]:
    """Scan one scene (1, [bands,] h, w) with as many masks as `fixed` shows, on its bench.

    Returns:
        Also where the masks went: the pairs (h, w) that were shown for each pixel.
    """
    if fixed.facts.readings != "pairs" or fixed.facts.basis not in ("walsh", "dct"):
        raise DcnetError(
            "An adaptive scan shows pairs of walsh patterns, or of dct for grey masks."
        )
    if len(images) > 1 or source.per_pixel:
        raise DcnetError(
            "An adaptive scan is of a still scene, under a light that does not flicker."
        )
    detector, alpha = fixed.detector or Detector(), source.draw(images, generator)
    told = as_told(fixed, faults).with_detector(detector).facts.unordered()
    if source.noiseless:
        told = replace(told, gain=None, dark=None, read_noise=None)

    def real(camera: Camera) -> Camera:
        bench = fixed.facts.of_bench()
        return (camera if faults == "told" else camera.changed(**bench)).with_detector(detector)

    draw = partial(draw_readings, images, source=source if source.noiseless else Source(alpha))
    camera, readings = simulate_scan(
        Course(told, len(fixed.layout.sequence)),
        lambda camera: draw(real(camera), generator=generator)[0],
    )
    camera = real(camera)
    measured = measuring(camera, faults)(readings, camera)
    assert isinstance(camera.layout, TiledPairs)
    return exposure_of(images, alpha, measured, source), camera.layout.density()
