"""From a Recording, and what the user says, to a Camera that the readings belong to."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from dcnet.calibration.calibrate import mended_readings
from dcnet.describing import causes, ties
from dcnet.describing.arrangement import arrange
from dcnet.describing.check import check_order
from dcnet.describing.inference import choose, field_of
from dcnet.describing.masks import camera_of_masks, check_masks
from dcnet.describing.orderings import Ordering, orderings, orderings_of
from dcnet.describing.raster import camera_of_raster, check_raster
from dcnet.describing.series import broken_pair
from dcnet.describing.splits import Series, Split, lagged
from dcnet.errors import DcnetError
from dcnet.optics.bases import Basis, make_basis
from dcnet.optics.camera import Camera, basis_of
from dcnet.optics.facts import CameraFacts
from dcnet.readers.recording import FEWEST_READINGS, Recording

Origin = Literal["given", "from the file", "inferred", "assumed"]


@dataclass(frozen=True)
class Description:
    """A complete camera, and the readings that it took.

    Attributes:
        recording: its values are (frames, bins, R), in the camera's order.
        origins: how each of `size`, `basis`, `order` and `readings` is known. A fact is `inferred`
            if the readings show it, and `assumed` if it is only the usual one.
    """

    camera: Camera
    recording: Recording
    origins: dict[str, Origin]


@dataclass(frozen=True)
class _Found:
    camera: Camera
    assumed: tuple[str, ...] = ()
    stacked: bool = False


def describe(
    recording: Recording,
    given: CameraFacts | Camera,
    frames: int | None = None,
    *,
    lag: int = 0,
    inverted: bool = False,
    check: bool = True,
) -> Description:
    """Find the camera of a recording. The user's word beats the file's, and the file's a guess.

    Args:
        frames: how many frames the recording holds.
        lag: reading i + lag belongs to mask i.
        inverted: whether the lab's own masks were shown with on and off exchanged.
        check: whether to stop if the readings contradict what is stated.

    Raises:
        DcnetError: if the camera stays unclear, or the readings do not belong to it.
    """
    facts = given.facts if isinstance(given, Camera) else given
    may_stack = recording.axes is None
    recording = arrange(recording, recording.stated.overridden_by(facts), frames)
    if facts.readings == "trace":
        facts = replace(facts, readings=None)
    if not recording.timed:
        # In a table, the place of each value says which pattern it is of.
        facts = replace(facts, order=None, ties=None, transposed=None)
    known = recording.stated.overridden_by(facts)
    if known.masks is not None:
        known = replace(known, masks=basis_of(known.basis, known.masks, known.variable, known.size))
    elif inverted:
        raise DcnetError("inverted=true is for your own masks, given as sampling.matrix=FILE.")
    if lag:
        recording = _in_step(recording, known, lag)

    series = Series(_broadband(recording), recording.timed, known.readings)
    # A given Camera is used as it is, so that what has been prepared for it is used again.
    stated = given if isinstance(given, Camera) and not inverted else None
    may_stack &= recording.stated.readings != "pairs"
    find = partial(_find, known, stated, inverted, may_stack, math.prod(recording.values.shape[:2]))
    found = _despite_the_bench(find, series, known) if check else find(series, False)

    camera = found.camera
    if camera.detector is None and known.gain is not None:
        camera = Camera(**replace(known, masks=camera.facts.masks).known())
    elif known.of_bench().keys() - camera.facts.of_bench().keys():
        camera = camera.changed(**known.of_bench() | camera.facts.of_bench())
    if found.stacked:
        places = np.arange(camera.reading_count).reshape(2, -1).T.ravel()
        monitor = None if recording.monitor is None else recording.monitor[..., places]
        recording = replace(recording, values=recording.values[..., places], monitor=monitor)
    return Description(camera, recording, _origins(facts, known, found.assumed))


def _despite_the_bench(
    find: Callable[[Series, bool], _Found], series: Series, known: CameraFacts
) -> _Found:
    """A stated camera that fails the check is tried again, with the faults of its bench undone."""
    try:
        return find(series, True)
    except DcnetError as error:
        # A lag, or a lost reading, has its own remedy. The fit would only smooth it over.
        is_vague = any(cause in str(error) for cause in causes.OF_A_BENCH)
        if is_vague and (known.order is not None or known.masks is not None):
            with suppress(DcnetError):
                found = find(series, False)
                camera = found.camera.changed(**known.of_bench())
                mended = (
                    None
                    if found.stacked
                    else mended_readings(series.readings, camera, series.timed)
                )
                if mended is not None:
                    again = find(Series(mended, series.timed, known.readings), True)
                    if again.camera.key == found.camera.key:
                        return found
        raise


def _find(
    known: CameraFacts,
    stated: Camera | None,
    inverted: bool,
    may_stack: bool,
    summed: int,
    series: Series,
    check: bool,
) -> _Found:
    """`summed` is how many bins and frames each reading of the series is the sum of."""
    if known.masks is not None:
        camera = _counted(stated or camera_of_masks(known, series, inverted), series)
        if check and series.usable >= FEWEST_READINGS:
            check_masks(camera, series, summed)
    elif not (known.steps or make_basis(known.basis or "walsh", (4, 4)).signed):
        camera = _counted(stated or camera_of_raster(known, series), series)
        if check and series.usable >= FEWEST_READINGS:
            check_raster(camera, series)
    else:
        return _of_named_basis(known, stated, series, may_stack, check)
    return _Found(camera, ("order",))


def _of_named_basis(
    known: CameraFacts, stated: Camera | None, series: Series, may_stack: bool, check: bool
) -> _Found:
    def agreeing(split: Split) -> list[Ordering]:
        if stated and split.entries == known.M:
            return orderings_of(stated, known)
        return orderings(replace(known, steps=split.steps), split.entries)

    count, kinds = len(series.readings), _readings_each(known)
    if not (series.timed or known.readings):
        kinds = [1]
    if known.M:
        needed = known.M * kinds[0]
        if not (kinds := [each for each in kinds if known.M * each == count]):
            raise DcnetError(causes.miscount(count, needed))
    has_order = known.order is not None
    if series.is_no_run and not (has_order and series.timed) and (check or not has_order):
        raise DcnetError(causes.NO_PATTERNS)
    splits = series.splits(kinds, may_stack, faults=not has_order)
    may_pair = series.timed and any(split.each == 2 and not split.lag for split in splits)
    if check and may_pair and (place := broken_pair(series.dithered)):
        raise DcnetError(causes.lost_reading(place))
    if stated and (not splits or series.usable < 2 * FEWEST_READINGS):
        return _Found(stated)
    best = choose(series, field_of(splits, agreeing), has_order)
    readings = known.readings or series.layout_of(best.split)
    if not known.size and best.ordering.may_be_a_smaller_run:
        raise DcnetError(causes.cut_short(best))
    if check and not known.readings and readings == "differences" and series.are_magnitudes:
        raise DcnetError(causes.MAGNITUDES)
    if has_order and check:
        check_order(series, best, agreeing)
        if not (stated or known.ties) and ties.are_unconfirmed(best):
            raise DcnetError(causes.OTHER_TIES)
    facts = known.overridden_by(replace(best.ordering.facts, M=best.split.entries))
    camera = stated or Camera(**replace(facts, readings=readings).known())
    return _Found(camera, () if best.ordering.size_shows else ("size",), best.split.stacked)


def _readings_each(known: CameraFacts) -> list[int]:
    """How many readings a pattern, or a frequency, may have."""
    if known.steps or known.readings:
        return [known.steps or (2 if known.readings == "pairs" else 1)]
    return [2, 1, 3, 4] if make_basis(known.basis or "walsh", (4, 4)).plane_waves else [2, 1]


def _counted(camera: Camera, series: Series) -> Camera:
    if camera.reading_count != len(series.readings):
        raise DcnetError(causes.miscount(len(series.readings), camera.reading_count))
    return camera


def _in_step(recording: Recording, known: CameraFacts, lag: int) -> Recording:
    """Shift the readings. They either had some to spare, or lost as many at their other end."""
    count = recording.values.shape[-1]
    if abs(lag) >= count:
        raise DcnetError(f"A lag of {lag} leaves none of the {count} readings.")
    whole = known.M or (known.masks.count if isinstance(known.masks, Basis) else known.steps or 2)
    if known.basis == "raster" and known.size:
        whole = math.prod(known.size)
    count = next((n for n in sorted([count, count - lag]) if n % whole == 0), count)
    monitor = None if recording.monitor is None else lagged(recording.monitor, lag, count)
    return replace(recording, values=lagged(recording.values, lag, count), monitor=monitor)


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
