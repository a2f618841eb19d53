"""From a file, or from readings in memory, to a picture."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from threading import get_ident
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from dcnet.calibration.calibrate import calibrate
from dcnet.describing.describe import Description, describe
from dcnet.errors import DcnetError
from dcnet.imaging.explained import check_explained
from dcnet.imaging.picture import Picture, Turn
from dcnet.joint import reconstruct_jointly
from dcnet.methods.loading import MethodLoader, Net
from dcnet.model.spectrum import power_law
from dcnet.optics import camera_file
from dcnet.optics.camera import Camera
from dcnet.optics.facts import CameraFacts
from dcnet.optics.patterns import Patterns
from dcnet.presets.validation import Count, Ratio, Section, Size, parse
from dcnet.readers.detect import read_recording
from dcnet.readers.recording import Recording
from dcnet.runtime import choose_device, expecting

Readings = str | Path | np.ndarray | Tensor | Recording

_BANDS_OF_A_FILE = 16
# The method is given a few mixtures of the bands, however many bands there are.
_USUAL_COMPONENTS = 16


class _Choices(Section):
    M: Count | None
    ratio: Ratio | None
    frames: Count | None
    lag: int
    bands: Count | Literal["all"] | None
    grid: Size | None
    rotate: Literal[0, 90, 180, 270, -90]
    flip: Literal["horizontal", "vertical"] | None


@torch.no_grad()
def reconstruct(
    readings: Readings,
    camera: Camera | CameraFacts | str | Path | None = None,
    *,
    net: Net | MethodLoader = "universal",
    checkpoint: str | Path | None = None,
    prior: str | Path | None = None,
    variable: str | int | None = None,
    monitor: str | int | None = None,
    frames: int | None = None,
    trace: bool = False,
    lag: int = 0,
    inverted: bool = False,
    check: bool = True,
    M: int | None = None,
    ratio: float | None = None,
    repairs: Sequence[str] | None = None,
    bands: int | Literal["all"] | None = None,
    wavelengths: tuple[float, float] | None = None,
    white: Readings | None = None,
    unmix: int | str | Path | np.ndarray | None = None,
    grid: int | tuple[int, int] | None = None,
    rotate: int = 0,
    flip: str | None = None,
    device: str = "auto",
) -> Picture:
    """Read, describe, calibrate and reconstruct one run of a camera.

    Args:
        readings: a camera's file, or an array (R,), (bins, R), (frames, R) or (frames, bins, R).
        camera: a Camera or its `camera.yaml`. Without one, the file must state it or show it.
        net, checkpoint: the shipped network, a method that needs no training, what `train`
            returned, or a trained run's folder.
        prior: a `stats.h5` for the linear methods; by default, the shipped spectrum.
        variable, monitor: the file's array or column of readings, and of a reference diode.
        frames: how many frames the readings hold.
        trace: whether they are a raw trace, with many samples for each mask.
        lag: reading i + lag belongs to mask i.
        inverted: whether the camera's own masks were shown with on and off exchanged.
        check: whether to stop if the readings contradict the stated camera, or the picture.
        M, ratio: keep only the first so many patterns, or this share of the pixels.
        repairs: the names of the repairs that may act; by default, all.
        bands: sum spectral bins into so many bands. By default 16 for a file, and all of an array.
        wavelengths: keep only those from and to, in nm.
        white: the same camera's run of a white target. The result is then a reflectance.
        unmix: known spectra or their file, or how many to find, to make a map of each.
        grid: a finer grid to reconstruct Hadamard patterns on.
        rotate, flip: degrees anticlockwise, then `horizontal` or `vertical`.

    Raises:
        DcnetError: with the cause, wherever a picture could be wrong.
    """
    numbers = {"M": M, "ratio": ratio, "frames": frames, "bands": bands, "grid": grid}
    choices = parse(_Choices, {**numbers, "lag": lag, "rotate": rotate, "flip": flip})
    if net == "universal" and not checkpoint:
        net = _shipped_network(choose_device(device), torch.get_default_dtype(), get_ident())
    elif not isinstance(net, MethodLoader):
        net = MethodLoader(net, checkpoint, prior, device=choose_device(device))
    if net.stored and prior:
        raise DcnetError("A prior is for the linear methods; a network carries its own.")
    if isinstance(camera, str | Path):
        camera = camera_file.read(Path(camera))
    if isinstance(readings, str | Path):
        bands = bands or _BANDS_OF_A_FILE

    recording = _recording(readings, camera, frames, variable, monitor)
    if trace:
        facts = camera.facts if isinstance(camera, Camera) else camera or CameraFacts()
        camera = replace(facts, readings="trace")
    description = describe(
        recording, camera or CameraFacts(), frames, lag=choices.lag, inverted=inverted, check=check
    )

    def picture_of(description: Description) -> Picture:
        kept, count = _first_patterns(description, choices), None if bands == "all" else bands
        calibrated = calibrate(
            kept.recording, kept.camera, count, wavelengths, repairs, with_doubt=True
        )
        measured = calibrated.measurement
        measured = replace(measured, patterns=measured.patterns.as_walsh(choices.grid))
        measured = net.ready(measured.patterns).select(measured)
        frame_count, band_count = measured.values.shape[:2]
        # Spectral frames reach the method one by one, and those of a single band in batches.
        calls, images_each = frame_count, min(band_count, _USUAL_COMPONENTS)
        if band_count == 1:
            calls, images_each = 1, frame_count
        with expecting(calls, images_each):
            result = reconstruct_jointly(net, measured)
        if check:
            check_explained(result, measured)
        calibrated = replace(calibrated, measurement=measured)
        return Picture.of(result, net.name, description, calibrated, Turn(rotate, flip))

    picture = picture_of(description)
    if white is not None:
        target = _recording(white, picture.camera, None, variable, monitor)
        picture = picture.reflectance(
            picture_of(describe(target, picture.camera, lag=choices.lag, check=check))
        )
    return picture if unmix is None else picture.unmixed(unmix)


@lru_cache(maxsize=1)
def _shipped_network(device: torch.device, _: torch.dtype, _thread: int) -> MethodLoader:
    """Loading and preparing it takes longer than a picture does. Threads do not share it."""
    return MethodLoader(device=device)


def as_numbers(readings: np.ndarray | Tensor) -> np.ndarray:
    """Readings from NumPy or torch, in float64."""
    values = np.asarray(readings.detach().cpu() if isinstance(readings, Tensor) else readings)
    if values.dtype.kind not in "iuf":
        raise DcnetError(f"Readings must be real numbers, not {values.dtype}.")
    return values.astype(float)


def _recording(
    readings: Readings,
    camera: Camera | CameraFacts | None,
    frames: int | None,
    variable: str | int | None,
    monitor: str | int | None,
) -> Recording:
    if isinstance(readings, Recording):
        return readings
    if isinstance(readings, str | Path):
        return read_recording(Path(readings).expanduser(), variable, monitor)
    values = as_numbers(readings)
    if not isinstance(camera, Camera) or values.shape[-1:] != (camera.reading_count,):
        return Recording("array", values)
    axes = {1: (), 2: ("frames" if frames else "bins",), 3: ("frames", "bins")}
    if values.ndim not in axes or not values.size:
        raise DcnetError(f"Readings of shape {values.shape} are not (frames, bins, readings).")
    return Recording("array", values, (*axes[values.ndim], "readings"))


def _first_patterns(description: Description, choices: _Choices) -> Description:
    """The first patterns shown; of a table, which has no first, those that hold the most signal."""
    if not (choices.M or choices.ratio):
        return description
    camera, recording = description.camera, description.recording
    layout = camera.layout
    entries = np.arange(len(layout.sequence))
    if not recording.timed:
        strength = Patterns(layout.basis, layout.sequence).variances(power_law(camera.shape))
        if camera.patterns.flat_place is not None:
            strength[camera.patterns.flat_place] = math.inf
        entries = strength.argsort(descending=True, stable=True).numpy()
    facts = replace(camera.facts, order=layout.sequence[entries], ties=None, transposed=None)
    kept = Camera(**replace(facts, M=choices.M, ratio=choices.ratio).known())
    entries = entries[: len(kept.layout.sequence), None]
    places = (entries * layout.readings_each + np.arange(layout.readings_each)).ravel()
    monitor = None if recording.monitor is None else recording.monitor[..., places]
    recording = replace(recording, values=recording.values[..., places], monitor=monitor)
    return replace(description, camera=kept, recording=recording)
