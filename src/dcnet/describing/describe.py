"""From a Recording, and what the user says, to a Camera that the readings belong to."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from dcnet.arranging.arrangement import arrange
from dcnet.calibration.calibrate import mended_readings
from dcnet.describing import causes
from dcnet.describing.masks import camera_of_masks, check_masks
from dcnet.describing.named import Found, find_named
from dcnet.describing.raster import camera_of_raster, check_raster
from dcnet.describing.scan_checks import check_scan
from dcnet.describing.scans import camera_of_scan
from dcnet.describing.series import Series, lagged
from dcnet.describing.splits import Way
from dcnet.errors import DcnetError
from dcnet.optics.bases import Basis, make_basis
from dcnet.optics.camera import Camera, basis_of
from dcnet.optics.facts import CameraFacts
from dcnet.optics.layouts import phases_of
from dcnet.optics.orders import is_named
from dcnet.optics.pattern_files import listed_order
from dcnet.optics.tiles import TiledPairs
from dcnet.readers.recording import FEWEST_READINGS, Recording

Origin = Literal["given", "from the file", "inferred", "assumed"]
# In nats of support for a scene.
_WIPED = 20.0


@dataclass(frozen=True)
class Description:
    """A complete camera, and the readings that it took.

    Attributes:
        recording: its values are (frames, bins, R), in the camera's order.
        origins: how each of `size`, `basis`, `order` and `readings` is known. A fact is `inferred`
            if the readings show it, and `assumed` if it is only the usual one.
        halves: how the file held its pairs, if not as plus, minus, plus, …
    """

    camera: Camera
    recording: Recording
    origins: dict[str, Origin]
    halves: str | None = None

    @property
    def blocks(self) -> tuple[int, int]:
        return self.camera.facts.blocks or (1, 1)


def describe(
    recording: Recording,
    given: CameraFacts | Camera,
    frames: int | None = None,
    *,
    trace: bool = False,
    halves: str | None = None,
    lag: int = 0,
    inverted: bool = False,
    check: bool = True,
) -> Description:
    """Find the camera of a recording. The user's word beats the file's, and the file's a guess.

    The other arguments are those of `dcnet.reconstruct`.

    Raises:
        DcnetError: if the camera stays unclear, or the readings do not belong to it.
    """
    told: dict[str, Any] = {"given": given, "halves": halves, "lag": lag, "inverted": inverted}
    attempt = partial(_described, recording, frames, trace, check)
    try:
        return attempt(**told)
    except DcnetError:
        # An option that mends nothing makes a fault, which other options would be blamed for.
        mending = filter(told.get, ("halves", "lag", "inverted"))
        trials: dict[str, dict[str, Any]] = {f"{name}=": {name: 0} for name in mending}
        facts = given.facts if isinstance(given, Camera) else given
        if recording.stated.order is not None and facts.order is not None:
            trials["a stated order, since their file lists its own"] = {"given": facts.unordered()}
        for option, change in trials.items():
            try:
                attempt(**told | change)
            except DcnetError:
                continue
            raise DcnetError(f"The readings fit without {option}. Leave it out.") from None
        raise


def _described(
    recording: Recording,
    frames: int | None,
    trace: bool,
    check: bool,
    given: CameraFacts | Camera,
    halves: str | None,
    lag: int,
    inverted: bool,
) -> Description:
    facts = given.facts if isinstance(given, Camera) else given
    if facts.readings == "trace":
        facts, trace = replace(facts, readings=None), True
    if halves and (facts.steps or facts.readings not in (None, "pairs")):
        raise DcnetError(f"halves={halves} is for pairs, and this camera reads none.")
    if facts.order_column and recording.stated.order is not None:
        facts = replace(facts, order=recording.stated.order)
    if facts.steps and (listed := recording.stated.steps) not in (None, facts.steps):
        # The file says which phase each reading is of, whatever their order.
        if set(phases_of(listed) % 360) != set(phases_of(facts.steps) % 360):
            raise DcnetError(f"The file's phases are {phases_of(listed)}, not those of the camera.")
        facts = replace(facts, steps=None)
    known = recording.stated.overridden_by(facts)
    recording = arrange(recording, replace(known, readings="trace") if trace else known, frames)
    known = _known(recording, facts)
    if inverted and known.masks is None:
        raise DcnetError("inverted=true is for your own masks, given as sampling.matrix=FILE.")
    if lag:
        recording = _changed(recording, _in_step(recording, known, lag))
    if halves == "stacked" and (recording.stated.readings == "pairs" or known.blocks):
        raise DcnetError("halves=stacked is for one list of readings, of one block.")
    if halves:
        recording, known = _with_halves(recording, halves), replace(known, readings="pairs")

    # A given Camera is used as it is, so that what has been prepared for it is used again.
    is_whole = recording.timed and not inverted and known.known().keys() == facts.known().keys()
    stated = given if isinstance(given, Camera) and is_whole else None
    told = known.readings, _flat_entry(known), lag, frames or 1
    series = Series(_broadband(recording), recording.timed, *told)
    if known.masks is not None:
        stated = stated or camera_of_masks(known, series, inverted)
    found = _Task(recording, known, stated).found(series, check)
    if found.halves:
        if halves:
            raise DcnetError(f"With halves={halves}, the halves are still out of order.")
        recording = _with_halves(recording, found.halves)
    origins = _origins(replace(facts, readings="pairs") if halves else facts, known, found.assumed)
    return Description(found.camera, recording, origins, halves or found.halves)


def _known(recording: Recording, facts: CameraFacts) -> CameraFacts:
    """What the user and the arranged file state together, with any masks loaded."""
    if not recording.timed:
        if facts.transposed:
            raise DcnetError("A table has no order to transpose. Give rotate=270 flip=horizontal.")
        # In a table, the place of each value says which pattern it is of.
        facts = replace(facts, order=None, ties=None, M=None)
    known = recording.stated.overridden_by(facts)
    if known.masks is not None:
        return replace(known, masks=basis_of(known.basis, known.masks, known.variable, known.size))
    if known.basis in ("matrix", "shifted"):
        raise DcnetError("These readings are of masks that the file does not hold. Give camera=.")
    if known.variable:
        raise DcnetError("sampling.variable= names the array of masks in sampling.matrix=FILE.")
    return known


@dataclass(frozen=True)
class _Task:
    """The camera of some arranged readings is to be found, or else the `stated` one checked."""

    recording: Recording
    known: CameraFacts
    stated: Camera | None

    def found(self, series: Series, check: bool) -> Found:
        """A stated camera that fails the check is tried again, with its bench undone."""
        try:
            return self._in(series, check)
        except causes.Undecided as doubt:
            if not check or (self.known.order is None and self.known.masks is None):
                raise
            try:
                plain = self._in(series, False)
                mended = mended_readings(series.readings * series.unit, plain.camera, series.timed)
                if mended is None:
                    raise doubt
                again = self._in(series.of(mended), True)
            except DcnetError:
                raise doubt from None
            # Under the wrong camera, a fit can wipe out the scene that spoke against it.
            if again.camera.key != plain.camera.key or again.support < plain.support - _WIPED:
                raise
            return again

    def _in(self, series: Series, check: bool) -> Found:
        known, stated = self.known, self.stated
        if known.tile:
            scan = camera_of_scan(known, stated, len(series.readings))
            if check and isinstance(scan.layout, TiledPairs):
                check_scan(scan.layout, series)
            return Found(scan, ())
        if known.masks is None and (
            known.steps or make_basis(known.basis or "walsh", (4, 4)).signed
        ):
            return find_named(known, stated, series, check)
        camera = stated or camera_of_raster(known, series)
        if camera.reading_count != len(series.readings):
            counts = len(series.readings), camera.reading_count, camera.layout.readings_each
            raise DcnetError(causes.miscount(*counts))
        if check and series.usable >= FEWEST_READINGS:
            if known.masks is None:
                check_raster(camera, series)
            else:
                check_masks(camera, series, self.recording.values)
        return Found(camera, ("order",))


def _flat_entry(known: CameraFacts) -> int:
    """Where a listed order of a named basis has its all-on pattern, whatever the size."""
    if known.order is None or known.masks is not None or is_named(known.order):
        return 0
    return int(next(iter(np.flatnonzero(~listed_order(known.order).any(1))), 0))


def _changed(recording: Recording, change: Callable[[np.ndarray], np.ndarray]) -> Recording:
    """The recording with its readings moved in time, and its monitor's with them."""
    monitor = None if recording.monitor is None else change(recording.monitor)
    return replace(recording, values=change(recording.values), monitor=monitor)


def _with_halves(recording: Recording, halves: str) -> Recording:
    if (count := recording.values.shape[-1]) % 2:
        raise DcnetError(causes.truncated(count, 2))
    in_order = Way(2, halves=halves).in_order
    times = in_order(np.arange(count)) if recording.timed else None
    return replace(_changed(recording, in_order), times=times)


def _in_step(
    recording: Recording, known: CameraFacts, lag: int
) -> Callable[[np.ndarray], np.ndarray]:
    """A shift of the readings. They had some to spare, or else lost as many at their other end."""
    count = recording.values.shape[-1]
    if abs(lag) >= count or not recording.timed:
        raise DcnetError(
            f"A lag of {lag} does not fit these {count} readings"
            + ", which are a table" * (not recording.timed)
            + "."
        )
    whole = known.M or (
        known.masks.count if isinstance(known.masks, Basis) else known.step_count or 2
    )
    if known.basis == "raster" and known.size:
        whole = math.prod(known.size)
    count = next((n for n in sorted([count, count - lag]) if n % whole == 0), count)
    return partial(lagged, lag=lag, count=count)


def _broadband(recording: Recording) -> np.ndarray:
    """The readings (R,) summed over frames and over the bins that are not dead."""
    values = recording.values
    if recording.monitor is not None:
        lamp = np.where(recording.monitor > 0, recording.monitor, np.nan)
        values = values * (np.nanmean(lamp) / lamp)[:, None]
    rows = values.reshape(-1, values.shape[-1])
    if np.isfinite(summed := rows.sum(0)).all():
        return summed
    # A reading that only some rows lack is filled in from the others, in proportion to their light.
    known = np.isfinite(rows)
    weights = abs(rows).sum(1, where=known) / known.sum(1).clip(min=1) + 1e-300
    share = weights @ known / weights.sum()
    return rows.sum(0, where=known) / np.where(share > 0.25, share, np.nan)


def _origins(given: CameraFacts, known: CameraFacts, assumed: tuple[str, ...]) -> dict[str, Origin]:
    implied_by = {
        "size": {"size", "masks"},
        "basis": {"basis", "masks", "steps"},
        "order": {"order", "masks"},
        "readings": {"readings", "steps"},
    }
    origins: dict[str, Origin] = {}
    for name, facts in implied_by.items():
        if facts & given.known().keys():
            origins[name] = "given"
        elif facts & known.known().keys():
            origins[name] = "from the file"
        else:
            origins[name] = "assumed" if name in assumed else "inferred"
    return origins
