"""From a camera's readings to a Measurement: screen, fit the bench, undo it, find the noise."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from dcnet.calibration import robust, screening
from dcnet.calibration.bands import Bands, choose_bands
from dcnet.calibration.doubt import Doubt
from dcnet.calibration.measure import Values, counted, estimated
from dcnet.calibration.repairs import Repair, Report, allowed_repairs
from dcnet.calibration.run import Run
from dcnet.calibration.tile_run import TileRun, check_clipping, turn_upright
from dcnet.errors import DcnetError
from dcnet.model.readings import model_of
from dcnet.optics.bench import Bench
from dcnet.optics.camera import Camera
from dcnet.optics.layouts import SingleMasks
from dcnet.optics.measurement import Measurement
from dcnet.optics.tiles import TiledPairs
from dcnet.readers.recording import Recording

_FEWEST_PATTERNS = 8
_SMOOTH = ("carry_over", "saturation", "drift", "background", "offset")
# No source changes by more than this factor and still works.
_DIMMEST_MONITOR = 0.1


@dataclass(frozen=True)
class Calibrated:
    """A measurement (frames, bands, M), whether it is in photons, and what was done to it.

    The measurement is divided by `unit`, which keeps any units within float32's range.

    Attributes:
        doubt: what the bench's fit leaves open, in the same units, if that was asked for.
        noisier: the largest variance of the noise, over what a stated detector explains.
        lamp: the monitor's reading at which the measurement holds.
        runs: how many repeated runs it is the mean of.
    """

    measurement: Measurement
    unit: float
    in_photons: bool
    bands: Bands
    repairs: list[Repair]
    doubt: Doubt
    noisier: float = 1.0
    lamp: float = 1.0
    runs: int = 1

    @property
    def wavelengths(self) -> np.ndarray | None:
        """The middle of each band, in the recording's unit, if known."""
        return self.bands.wavelengths


def calibrate(
    recording: Recording,
    camera: Camera,
    bands: int | None = None,
    span: tuple[float, float] | None = None,
    allowed: Sequence[str] | None = None,
    independent: bool = False,
    with_doubt: bool = False,
    only: np.ndarray | bool = True,
) -> Calibrated:
    """Turn the readings (frames, bins, R) of `camera` into a measurement, each frame by itself.

    Args:
        bands: sum neighbouring spectral bins into at most this many bands.
        span: keep only these wavelengths, in nm.
        allowed: the names of the repairs that may act; see `allowed_repairs`.
        independent: whether no frame will borrow from another, so that each must be usable.
        only: (bins,), the spectral bins that may be used.
    """
    layout, repairs = camera.layout, allowed_repairs(allowed)
    if len(layout.patterns) < _FEWEST_PATTERNS:
        raise DcnetError(f"A run needs at least {_FEWEST_PATTERNS} patterns.")
    detector = _detector(camera, bins=recording.values.shape[1])
    readings, report = recording.values.astype(float), Report(len(recording.values))
    np.copyto(readings, np.nan, where=np.isinf(readings))

    def screen(name: str, mend: Callable[..., np.ndarray], *more: object) -> None:
        if name in repairs:
            report.add(name, mend(readings, layout, *more))

    if is_tiled := isinstance(layout, TiledPairs):
        # First, since the dark references of an inverting amplifier would pass for its ceiling.
        screen("swapped", turn_upright, "swapped")
        screen("inverted", turn_upright, "inverted")
    # Clipping is looked for bin by bin, since a sum over bins would hide it.
    screen("clipped", screening.lose_clipped)
    if isinstance(layout, TiledPairs) and "clipped" in report:
        check_clipping(readings, layout)
    usable = _usable_bins(readings, layout.readings_each, detector, independent)
    report.add("bins", (~usable).sum())
    chosen = choose_bands(usable & only, bands, recording.wavelengths, span)
    readings = readings if chosen.kept.all() else readings[:, chosen.kept]
    screen("failed", screening.lose_unread)
    if "failed" in report:
        _usable_bins(readings, layout.readings_each, None, independent=False)
    if not is_tiled:
        screen("wrapped", screening.unwrap)
        screen("swapped", screening.swap_halves)
        screen("inverted", screening.invert, model_of(layout).likelihood.sees_offset)

    stated, read_noise = camera.bench(), None
    if detector is not None:
        gain, dark, read_noise = detector[:, chosen.kept, None]
        readings -= dark * layout.shared_by_all
        readings /= gain
        read_noise = (read_noise / gain)[:, 0]
        stated = replace(stated, softness=gain / (camera.facts.saturation or math.inf))
    stated, lamp = replace(stated, times=recording.times), 1.0
    if recording.monitor is not None:
        source, lamp = _lamp(recording.monitor, readings, report)
        stated = replace(stated, source=source)

    parts, doubted = [], dict[int, tuple[np.ndarray, np.ndarray]]()
    run = (TileRun if is_tiled else Run)(
        camera, readings, stated, recording.timed, repairs, read_noise
    )
    for frames, mended in run.mended():
        _check_saturation(readings[frames], mended.bench, camera)
        for name, amounts in mended.amounts.items():
            report.add(name, amounts, frames)
        if isinstance(run, TileRun):
            parts.append(run.values(mended, chosen, recording.passes))
        elif read_noise is None:
            parts.append(estimated(model_of(layout), mended, chosen, recording.variance))
        else:
            parts.append(counted(model_of(layout), mended, chosen, read_noise, recording.passes))
        if with_doubt and mended.doubt:
            images, shares = mended.doubt()
            doubted |= dict(enumerate(zip(images, chosen.sum(shares), strict=True), frames.start))
    measured, unit = _measurement(camera, parts)
    changes = {
        frame: (
            torch.tensor(images / unit).float(),
            torch.tensor(shares.T).float().expand(len(images), -1),
        )
        for frame, (images, shares) in doubted.items()
        if len(images)
    }
    doubt = Doubt(len(measured), measured.values.shape[1], changes)
    noisier = max(part.noisier for part in parts)
    return Calibrated(
        measured, unit, detector is not None, chosen, report.repairs(), doubt, noisier, lamp
    )


def mended_readings(readings: np.ndarray, camera: Camera, timed: bool) -> np.ndarray | None:
    """Readings (R,) in any units without the faults of their bench; None if it has none.

    Uneven sums of pairs or steps are left alone, since they may show a reading out of place.
    """
    camera = camera.changed(gain=None, saturation=None)
    allowed = allowed_repairs(_SMOOTH if camera.layout.constant_sum else None)
    run = Run(camera, readings[None, None], camera.bench(), timed, allowed)
    [(_, mended)] = run.mended()
    acted = {name for name, amounts in mended.amounts.items() if np.any(amounts)}
    if not (acted - {"corner", "offset", "background"} or camera.facts.carry_over):
        return None
    # Under the wrong masks, an offset would be found that takes all the light away.
    return mended.filled[0, 0] + np.nanmean(readings - mended.filled)


def _check_saturation(readings: np.ndarray, bench: Bench, camera: Camera) -> None:
    """A few readings above a stated saturation may be spikes, unless their mask is all on."""
    if not (stated := camera.facts.saturation):
        return
    above = bench.hastened(readings - bench.dark) * bench.softness >= 1
    is_needed = camera.layout.all_on & (not camera.facts.tile)
    if above.mean() > 0.02 or above[..., is_needed].any():
        raise DcnetError(
            f"Some readings lie above saturation={stated:g}, which no light could make them. "
            "Is it in the readings' units? Leave it out to have it fitted."
        )


def _lamp(monitor: np.ndarray, readings: np.ndarray, report: Report) -> tuple[np.ndarray, float]:
    """The brightness (frames, 1, R) that a reference diode shows, and its reading at 1.

    All frames share that one level. Unlit readings are lost.
    """
    level = float(robust.median(monitor.ravel())[0])
    with np.errstate(divide="ignore", invalid="ignore"):
        brightness = (monitor / level)[:, None]
    typical = robust.median(brightness).clip(min=0)
    usable = np.isfinite(brightness) & (brightness > _DIMMEST_MONITOR * typical)
    if (usable.mean(-1) < 0.75).any():
        raise DcnetError("The monitor reads nothing for much of the run. Is it the right column?")
    np.copyto(readings, np.nan, where=~usable)
    report.add("monitor", brightness[usable].std())
    return np.where(usable, brightness, 1), level


def _measurement(camera: Camera, parts: list[Values]) -> tuple[Measurement, float]:
    """A lost value stays in place, as zero with infinite variance."""
    values, variance = (
        np.concatenate([getattr(p, n) for p in parts]) for n in ("values", "variance")
    )
    # A power of two changes no digit, so a frame does not depend on the frames beside it.
    peak = max(np.fmax.reduce(values, None), -np.fmin.reduce(values, None), variance.max() ** 0.5)
    unit = 1.0 if camera.detector else 2.0 ** math.frexp(peak)[1]
    values, variance = (
        (values / unit).astype(np.float32),
        (variance / unit / unit).astype(np.float32),
    )
    if has_lost := (lost := np.isnan(values)).any():
        values[lost], variance[lost] = 0, np.inf
    flux, layout = None, camera.layout
    if parts[0].flux is not None:
        flux = torch.from_numpy(np.concatenate([p.flux for p in parts]).clip(min=0) / unit).float()
    white = layout.basis.complementary and not (
        has_lost or isinstance(layout, SingleMasks | TiledPairs)
    )
    found, noise = (torch.from_numpy(array).contiguous() for array in (values, variance))
    return Measurement(camera.patterns, found, noise, flux, white), unit


def _detector(camera: Camera, bins: int) -> np.ndarray | None:
    """The gain, dark level and read noise of each bin, (3, bins)."""
    if camera.detector is None:
        return None
    numbers = np.array(list(camera.detector.numbers().values()), float).reshape(3, -1)
    if numbers.shape[1] not in (1, bins):
        raise DcnetError(f"The detector has {numbers.shape[1]} bins; the run has {bins}.")
    return np.broadcast_to(numbers, (3, bins))


def _usable_bins(
    readings: np.ndarray, each: int, detector: np.ndarray | None, independent: bool
) -> np.ndarray:
    length = readings.shape[-1]
    by_frame = length - np.isnan(readings).sum(-1)
    counts = by_frame.mean(0)
    if (by_frame.max(1).min() if independent else counts.max()) < max(
        _FEWEST_PATTERNS * each, length / 10
    ):
        raise DcnetError("Most readings are missing, or clipped by too much light.")
    return (counts > 0.7 * counts.max()) & (True if detector is None else detector[0] > 0)
