"""The Python interface for live use: load once, then readings in and images out."""

import math
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor

from dcnet.calibration.calibrate import Calibrated, calibrate
from dcnet.errors import DcnetError
from dcnet.imaging.reconstruct import as_numbers
from dcnet.methods.loading import MethodLoader, Net
from dcnet.optics.camera import Camera
from dcnet.optics.facts import CameraFacts, Order
from dcnet.readers.recording import Recording
from dcnet.runtime import choose_device, expecting, one_numpy_thread
from dcnet.uncertainty.posterior import Posterior


@torch.no_grad()
def calibrate_frames(
    readings: np.ndarray | Tensor, camera: Camera, bins: int = 1, with_doubt: bool = False
) -> Calibrated:
    """The measurement (frames, bands, M) of readings (..., [bins,] R), each frame by itself."""
    values, count = as_numbers(readings), camera.reading_count
    if values.shape[-1:] != (count,) or not values.size:
        raise DcnetError(
            f"The camera takes {count} readings a frame, but these have shape {values.shape}."
        )
    frames = Recording("frames", values.reshape(-1, bins, count), ("frames", "bins", "readings"))
    with one_numpy_thread():
        return calibrate(frames, camera, independent=True, with_doubt=with_doubt)


def as_given[Array: (np.ndarray, Tensor)](images: np.ndarray, readings: Array) -> Array:
    """`images` in the kind of array that `readings` came in, and on their device."""
    is_tensor = isinstance(readings, Tensor)
    return cast(Array, torch.from_numpy(images).to(readings.device) if is_tensor else images)


class Reconstructor:
    """Reconstructs frames from one camera, each by itself, as fast as it can.

    On a CPU, the ninth call with a frame or a few compiles the method, which takes a few seconds.

    Example:
        >>> reconstruct = Reconstructor(size=64, order="zigzag", M=1024)
        >>> reconstruct(np.random.default_rng(0).poisson(1000, 2048)).shape
        (64, 64)

    Args:
        size: a Camera, or the side of the image. `camera=` takes a Camera or a `camera.yaml` too.
        order, M, basis, gain, dark, read_noise: as for `Camera`, which they override. With a
            gain, images are in photons. Without, they are in the readings' units.
        net, checkpoint: as for `reconstruct`.
        thorough: take several times as long, for the image that `reconstruct` gives.
    """

    def __init__(
        self,
        size: Camera | int | tuple[int, int] | None = None,
        order: Order | None = None,
        M: int | None = None,
        *,
        camera: Camera | str | Path | None = None,
        basis: str | None = None,
        net: Net = "universal",
        checkpoint: str | Path | None = None,
        gain: float | None = None,
        dark: float | None = None,
        read_noise: float | None = None,
        thorough: bool = False,
        device: str = "auto",
    ) -> None:
        if isinstance(size, Camera):
            camera, size = size, None
        shape = (size, size) if isinstance(size, int) else size
        given = CameraFacts(
            shape, order, M, basis=basis, gain=gain, dark=dark, read_noise=read_noise
        )
        self.camera = (Camera.of(camera).changed if camera else Camera)(**given.known())
        self.method = MethodLoader(net, checkpoint, device=choose_device(device))
        self.method.ready(self.camera.patterns)
        self.thorough = thorough

    def __call__[Array: (np.ndarray, Tensor)](self, readings: Array) -> Array:
        """The image (..., h, w) for readings (..., R), in the order that the camera takes them."""
        return self._reconstruct(readings, with_std=False)[0]

    def with_std[Array: (np.ndarray, Tensor)](self, readings: Array) -> tuple[Array, Array]:
        """The image, and the standard deviation of each of its pixels."""
        image, std = self._reconstruct(readings, with_std=True)
        return image, std

    def _reconstruct[Array: (np.ndarray, Tensor)](
        self, readings: Array, with_std: bool
    ) -> list[Array]:
        calibrated = calibrate_frames(readings, self.camera, with_doubt=with_std)
        with torch.inference_mode(), expecting(math.inf):
            result = self.method(calibrated.measurement, self.thorough)
        white = result.intensity.numpy()[..., None, None]
        images = [result.image.numpy() * white]
        if with_std:
            images.append(Posterior.of(result, calibrated).std.numpy())
        shape = (*np.shape(readings)[:-1], *self.camera.shape)
        return [as_given((image * calibrated.unit).reshape(shape), readings) for image in images]
