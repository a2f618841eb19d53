"""Adaptive scans of known scenes."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from dcnet.adaptive.course import Course
from dcnet.optics.camera import Camera


def simulate_scan(course: Course, read: Callable[[Camera], Tensor]) -> tuple[Camera, Tensor]:
    """The camera that a course ends as, and its readings (..., R).

    Args:
        read: draws all the readings of a camera. Only the newest are kept, but a slow detector
            needs the earlier ones too.
    """
    sequence, rounds = torch.zeros(0, dtype=torch.long), list[Tensor]()
    rows = np.zeros((1, 0))
    while len(sequence) < course.pairs:
        entries = course.next(sequence, rows)
        camera = course.camera(sequence := torch.cat([sequence, entries]))
        rounds.append(read(camera)[..., -2 * len(entries) :])
        readings = torch.cat(rounds, -1)
        rows = readings.reshape(-1, readings.shape[-1]).numpy()
    return camera, readings
