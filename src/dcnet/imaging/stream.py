"""Live video: one frame in and one image out, helped by the frames before it."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dcnet.errors import DcnetError
from dcnet.imaging.live import as_given, calibrate_frames
from dcnet.imaging.reconstruct import as_numbers
from dcnet.joint.frames import next_frame
from dcnet.joint.tracking import Tracker
from dcnet.methods.base import Reconstruction
from dcnet.methods.loading import MethodLoader, Net
from dcnet.optics.camera import Camera
from dcnet.optics.measurement import Measurement
from dcnet.presets.validation import Count, Section, parse
from dcnet.runtime import choose_device, expecting
from dcnet.uncertainty.error_field import errors_of


class _Spectrometer(Section):
    bins: Count


@dataclass
class _Past:
    """What earlier frames showed, in multiples of `unit`, of the spectral bins `kept`."""

    tracker: Tracker
    unit: float
    kept: np.ndarray


class Stream:
    """Reconstructs a video frame by frame, using the past as far as the scene has been still.

    Its memory and its time for a frame stay the same however long it runs.

    Example:
        >>> stream = Stream(Camera(size=32, M=256))
        >>> stream(np.random.default_rng(0).poisson(1000, 512)).shape
        (32, 32)

    Args:
        camera: a Camera or its `camera.yaml`. With a gain, images are in photons.
        bins: how many spectral bins a frame has.
        net, checkpoint: as for `reconstruct`.
    """

    def __init__(
        self,
        camera: Camera | str | Path,
        bins: int = 1,
        *,
        net: Net = "universal",
        checkpoint: str | Path | None = None,
        device: str = "auto",
    ) -> None:
        self.camera = Camera.of(camera)
        self.bins = parse(_Spectrometer, {"bins": bins}).bins
        self.method = MethodLoader(net, checkpoint, device=choose_device(device))
        self.method.ready(self.camera.patterns)
        self._past: _Past | None = None

    def __call__[Array: (np.ndarray, Tensor)](self, readings: Array) -> Array:
        """The image ([bins,] h, w) for the next frame's readings ([bins,] R)."""
        return self._next(readings, with_std=False)[0]

    def with_std[Array: (np.ndarray, Tensor)](self, readings: Array) -> tuple[Array, Array]:
        """The image of the next frame, and the standard deviation of each of its pixels."""
        image, std = self._next(readings, with_std=True)
        return image, std

    def reset(self) -> None:
        """Forget the past."""
        self._past = None

    @torch.no_grad()
    def _next[Array: (np.ndarray, Tensor)](self, readings: Array, with_std: bool) -> list[Array]:
        values, count = as_numbers(readings), self.camera.reading_count
        expected = (count,) if self.bins == 1 else (self.bins, count)
        if values.shape != expected:
            raise DcnetError(
                f"A stream takes one frame of shape {expected} at a time, not {values.shape}. "
                "For spectra, give it bins=."
            )
        calibrated = calibrate_frames(values, self.camera, self.bins, with_std)
        kept = calibrated.bands.kept
        if self._past is None or (kept != self._past.kept).any():
            self._past = _Past(Tracker(), calibrated.unit, kept)
        measured = calibrated.measurement[0]
        measured = measured.divided_by(torch.tensor(self._past.unit / calibrated.unit))
        measured = self.method.ready(measured.patterns).select(measured)
        estimate = next_frame(self._reconstruct, measured, self._past.tracker)

        found = [estimate.scene]
        if with_std:
            ratio = (self._past.unit / calibrated.unit) ** 2
            variance = errors_of(measured, estimate).of_picture
            found.append((calibrated.doubt.added_to(ratio * variance[None])[0] / ratio).sqrt())
        # A bin that is unusable in this frame keeps its place, as NaN.
        images = torch.full((len(found), self.bins, *self.camera.shape), torch.nan)
        images[:, torch.from_numpy(kept)] = torch.stack(found) * self._past.unit
        return [as_given(image, readings) for image in images.squeeze(1).numpy()]

    def _reconstruct(self, measured: Measurement) -> Reconstruction:
        with expecting(math.inf):
            return self.method(measured, thorough=False)
