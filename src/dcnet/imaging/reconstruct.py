"""From a file, or from readings in memory, to a picture."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from threading import get_ident
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from dcnet.calibration.calibrate import Calibrated, calibrate
from dcnet.calibration.white import with_bins_of
from dcnet.describing.describe import Description, describe
from dcnet.describing.scans import joined_passes, pass_lengths
from dcnet.errors import DcnetError
from dcnet.imaging.explained import check_explained
from dcnet.imaging.picture import Picture, Turn
from dcnet.imaging.repeats import averaged, clearest, end_to_end
from dcnet.joint.blocks import reconstruct_blocks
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
    halves: Literal["stacked", "alternating"] | None
    bands: Count | Literal["all"] | None
    grid: Size | None
    rotate: Literal[0, 90, 180, 270, -90]
    flip: Literal["horizontal", "vertical"] | None


@torch.no_grad()
def reconstruct(
    readings: Readings | Sequence[Readings],
    camera: Camera | CameraFacts | str | Path | None = None,
    *,
    net: Net | MethodLoader = "universal",
    checkpoint: str | Path | None = None,
    prior: str | Path | None = None,
    variable: str | int | None = None,
    monitor: str | int | None = None,
    frames: int | None = None,
    combine: bool = False,
    trace: bool = False,
    halves: str | None = None,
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
        combine: whether `readings` is a list of runs of one scene: repeats, to be averaged, or
            the passes of an adaptive scan.
        trace: whether they are a raw trace, with many samples for each mask.
        halves: for pairs that are not saved as plus, minus, plus, …: `stacked` if all plus halves
            come first, and `alternating` if every second pair has its minus half first.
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
    choices = parse(
        _Choices, {**numbers, "lag": lag, "halves": halves, "rotate": rotate, "flip": flip}
    )
    if net == "universal" and not checkpoint:
        net = _shipped_network(choose_device(device), torch.get_default_dtype(), get_ident())
    elif not isinstance(net, MethodLoader):
        net = MethodLoader(net, checkpoint, prior, device=choose_device(device))
    if net.stored and prior:
        raise DcnetError("A prior is for the linear methods; a network carries its own.")
    if isinstance(camera, str | Path):
        camera = camera_file.read(Path(camera))
    is_list = combine and not isinstance(readings, str | Path | Recording)
    repeats: list[Any] = list(readings) if is_list else [readings]  # type: ignore[arg-type]
    if combine and len(repeats) < 2:
        raise DcnetError("combine= needs a list of at least two runs.")
    if isinstance(repeats[0], str | Path):
        bands = bands or _BANDS_OF_A_FILE

    given = camera or CameraFacts()
    read = partial(_recording, given=given, variable=variable, monitor=monitor)
    told: dict[str, Any] = {"trace": trace, "lag": choices.lag, "check": check}
    recordings = [read(each, frames) for each in repeats]
    if combine and (trace or lag) and len(pass_lengths(_facts(given))) > 1:
        raise DcnetError("lag= and a raw trace are not for passes: save one reading for each mask.")
    if combine and (passes := joined_passes(recordings, _facts(given))):
        recordings, combine = [passes], False
    recording = clearest(recordings[:1] if trace else recordings)
    runs = [describe(recording, given, frames, halves=halves, inverted=inverted, **told)]
    if combine:
        # One dim run can look like another camera's. `averaged` holds it against the others.
        each_run, unchecked = [], told | {"check": False}
        for number, each in enumerate(recordings, 1):
            with _within(f"run {number}"):
                each_run.append(_under_camera_of(runs[0], each, recording, frames, unchecked))
        runs = [end_to_end(runs[0], each_run)]
    if white is not None:
        with _within("the white run"):
            try:
                card = read(white, None)
            except DcnetError:
                # A file with only one array needs no name for it.
                card = read(white, None, variable=None)
            runs.append(_under_camera_of(runs[0], card, recording, None, told))
    count = None if bands == "all" else bands

    def calibrated(run: Description, usable: np.ndarray | bool = True) -> Calibrated:
        kept = _first_patterns(run, choices)
        found = calibrate(
            kept.recording, kept.camera, count, wavelengths, repairs, with_doubt=True, only=usable
        )
        return averaged(found, len(repeats), check) if combine and run is runs[0] else found

    def picture_of(run: Description, calibrated: Calibrated) -> Picture:
        measured = calibrated.measurement
        measured = replace(measured, patterns=measured.patterns.as_walsh(choices.grid))
        measured = net.ready(measured.patterns).select(measured)
        frame_count, band_count = measured.values.shape[:2]
        # Spectral frames reach the method one by one, and those of a single band in batches.
        calls, images_each = frame_count, min(band_count, _USUAL_COMPONENTS)
        if band_count == 1:
            calls, images_each = 1, frame_count
        with expecting(calls, images_each):
            result = reconstruct_blocks(net, measured, run.blocks)
        if check:
            check_explained(result, measured, math.prod(run.blocks))
        calibrated = replace(calibrated, measurement=measured)
        return Picture.of(result, net.name, run, calibrated, Turn(rotate, flip))

    of_scene = calibrated(runs[0])
    if white is None:
        picture = picture_of(runs[0], of_scene)
    else:
        # A band must be made of the same bins in both runs.
        with _within("the white run"):
            of_white = calibrated(runs[1], of_scene.bands.kept)
            target = picture_of(runs[1], of_white)
        if (of_white.bands.kept != of_scene.bands.kept).any():
            of_scene = calibrated(runs[0], of_white.bands.kept)
        picture = picture_of(runs[0], of_scene).reflectance(target)
    return picture if unmix is None else picture.unmixed(unmix)


def _under_camera_of(
    run: Description, other: Recording, first: Recording, frames: int | None, told: dict[str, Any]
) -> Description:
    """Another recording under the camera that `first` showed, but in any order that it lists."""
    if (other.monitor is None) != (first.monitor is None):
        raise DcnetError("Only one of the two runs has a monitor.")
    camera: Camera | CameraFacts = run.camera
    if other.stated.order is not None and not other.has_order_of(first):
        camera = run.camera.facts.unordered()
    found = describe(other, camera, frames, halves=run.halves, **told)
    return replace(found, recording=with_bins_of(run.recording, found.recording))


@contextmanager
def _within(run: str) -> Iterator[None]:
    try:
        yield
    except DcnetError as error:
        raise DcnetError(f"In {run}: {error}") from error


@lru_cache(maxsize=1)
def _shipped_network(device: torch.device, _: torch.dtype, _thread: int) -> MethodLoader:
    """Loading and preparing it takes longer than a picture does. Threads do not share it."""
    return MethodLoader(device=device)


def as_numbers(readings: np.ndarray | Tensor) -> np.ndarray:
    """Readings from NumPy or torch, in float64."""
    values = np.asarray(readings.detach().cpu() if isinstance(readings, Tensor) else readings)
    if isinstance(readings, list) and readings and isinstance(readings[0], str | Path):
        raise DcnetError("Give one file at a time, or combine=True for repeats of one scene.")
    if values.dtype.kind not in "iuf":
        raise DcnetError(f"Readings must be real numbers, not {values.dtype}.")
    return values.astype(float)


def _facts(given: Camera | CameraFacts) -> CameraFacts:
    return given.facts if isinstance(given, Camera) else given


def _recording(
    readings: Readings,
    frames: int | None,
    given: Camera | CameraFacts,
    variable: str | int | None,
    monitor: str | int | None,
) -> Recording:
    if isinstance(readings, Recording):
        return readings
    facts = _facts(given)
    if isinstance(readings, str | Path):
        return read_recording(Path(readings).expanduser(), variable, monitor, facts.order_column)
    if variable is not None or monitor is not None or facts.order_column:
        raise DcnetError("variable=, monitor= and a column's name are for files, not for arrays.")
    values, blocks = as_numbers(readings), math.prod(facts.blocks or ())
    if not isinstance(given, Camera) or values.shape[-1:] != (blocks * given.reading_count,):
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
    times = None if recording.times is None else recording.times[places].argsort().argsort()
    recording = replace(
        recording, values=recording.values[..., places], monitor=monitor, times=times
    )
    return replace(description, camera=kept, recording=recording)
