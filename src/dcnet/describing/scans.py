"""An adaptive scan's readings: joining its passes, and whether they belong to its masks.

Every scan has masks of its own, so another scan's camera is an easy mistake. Under the right one,
the pairs of a tile all add up to the same light.
"""

from dataclasses import replace

import numpy as np

from dcnet.arranging.arrangement import arrange
from dcnet.calibration import robust
from dcnet.calibration.tile_fit import TileFit, TileSpares, tile_terms
from dcnet.describing import causes
from dcnet.describing.series import Series, lagged
from dcnet.errors import DcnetError
from dcnet.optics.bench import Bench
from dcnet.optics.camera import Camera
from dcnet.optics.facts import CameraFacts
from dcnet.optics.tiles import TiledPairs
from dcnet.readers.recording import Recording

_LAGS = (1, -1, 2, -2, 3, -3)
# So many pairs are judged together.
_PART = 64
# Sums scatter too much at this multiple of the noise, if that is also this share of their light.
_OF_NOISE, _OF_LIGHT = 3.0, 0.02
_CAUSE = (
    "From about reading {} on, the pairs of a tile no longer add up to the same light. Is this "
    "the camera of this very scan? Was a reading lost, or did the scene move?"
)


def pass_lengths(facts: CameraFacts) -> list[int]:
    """The readings of each pass of an adaptive scan's camera. Other cameras have none."""
    layout = Camera(**facts.known()).layout if facts.tile else None
    if not isinstance(layout, TiledPairs):
        return []
    return np.diff([0, *layout.later_passes, layout.reading_count]).tolist()


def joined_passes(recordings: list[Recording], facts: CameraFacts) -> Recording | None:
    """One file for each pass of the camera, as one recording. None if they are not such files."""
    lengths = pass_lengths(facts)
    if len(lengths) < 2:
        return None
    parts: list[Recording] = []
    for recording, length in zip(recordings, lengths, strict=False):
        part = arrange(recording, replace(facts, order=None, M=length // 2))
        if not parts and part.values.shape[-1] == sum(lengths):
            return None
        parts.append(part)
    if (found := [part.values.shape[-1] for part in parts]) != lengths or recordings[len(parts) :]:
        raise DcnetError(
            f"The camera's {len(lengths)} passes take {lengths} readings, but the "
            f"{len(recordings)} files hold {found}. Name one file for each pass, in their order."
        )
    if len({(*part.values.shape[:2], part.monitor is None) for part in parts}) > 1:
        raise DcnetError("The passes differ in their frames, their spectral bins or their monitor.")
    monitors = [part.monitor for part in parts if part.monitor is not None]
    return replace(
        parts[0],
        values=np.concatenate([part.values for part in parts], -1),
        monitor=np.concatenate(monitors, -1) if monitors else None,
        stated=parts[0].stated.unordered(),
    )


def camera_of_scan(known: CameraFacts, stated: Camera | None, count: int) -> Camera:
    """The camera of `count` readings. Unless its M is stated, it is as long as they are."""
    camera = stated or Camera(**known.known())
    if not known.M and count < camera.reading_count:
        camera = camera.changed(M=max(1, count // 2))
    if camera.reading_count != count:
        in_passes = count in pass_lengths(camera.facts)
        raise DcnetError(
            f"These {count} readings are only one pass of the camera's {camera.reading_count}. "
            "Name the files of all its passes, in their order, and give combine=true."
            if in_passes
            else causes.miscount(count, camera.reading_count, 2)
        )
    return camera


def check_scan(layout: TiledPairs, series: Series) -> None:
    """Raise a `DcnetError` that names the cause, if the readings do not belong to the masks."""
    readings = series.readings
    rivals = {lag: _scatter(layout, lagged(readings, lag, len(readings)))[0] for lag in _LAGS}
    if cause := _misfit(layout, readings, rivals, series):
        # Spikes, a slow detector or a lamp that drifts spoil the sums too.
        fit = TileFit(layout, readings, Bench(), tile_terms(layout, False, True), True)
        if _misfit(layout, np.where(fit.spikes, np.nan, fit.light), rivals, series):
            raise DcnetError(causes.refusal(cause, "masks"))


def _misfit(
    layout: TiledPairs, readings: np.ndarray, rivals: dict[int, np.ndarray], series: Series
) -> str | None:
    """Why the sums of some part of the run scatter too much, if they do.

    Args:
        rivals: how they would scatter at each lag.
    """
    scatter, light = _scatter(layout, readings)
    if len(places := np.flatnonzero(np.isfinite(scatter))) < _PART // 4:
        return None
    lag = min(rivals, key=lambda lag: _typical(rivals[lag]))
    is_better = _typical(scatter) > (1.2 + 8 / len(places) ** 0.5) * _typical(rivals[lag])
    if is_better and _typical(scatter[places[:_PART]]) > _typical(rivals[lag][places[:_PART]]):
        return causes.slip(0, lag, series)
    # The difference of a pair holds the noise of its sum, and the scene's detail besides.
    differences = readings[0::2] - readings[1::2]
    for part in np.array_split(places, max(1, len(places) // _PART)):
        noise = min(_typical(each[part]) for each in (differences, *rivals.values()))
        least = max(_OF_LIGHT * _typical(light[part]), _typical(differences[places]) / _OF_NOISE)
        if _typical(scatter[part]) > max(_OF_NOISE * noise, least):
            return _CAUSE.format(2 * part[0] + 1)
    return None


def _typical(deviations: np.ndarray) -> float:
    """The root mean square of all but NaN and the largest sixth, which may be spikes."""
    squares = np.sort(np.square(deviations[np.isfinite(deviations)]))
    return float(np.sqrt(squares[: -len(squares) // 6].mean())) if len(squares) > 1 else np.inf


def _scatter(layout: TiledPairs, readings: np.ndarray) -> np.ndarray:
    """(2, L): how far each sum is from its tile's last one in that pass, or NaN; and its light."""
    spares = TileSpares(layout, np.isfinite(readings))
    sums = spares.sums(readings) - 2 * np.nan_to_num(
        robust.median(np.r_[readings[spares.darks], np.nan])
    )
    passes = layout.later_passes.searchsorted(2 * spares.entries, "right")
    groups = spares.tiles + layout.visits.numel() * passes
    by_tile = groups.argsort(kind="stable")
    is_again = np.diff(groups[by_tile]) == 0
    now, before = by_tile[1:][is_again], by_tile[:-1][is_again]
    found = np.full((2, len(layout.sequence)), np.nan)
    found[:, spares.entries[now]] = (sums[now] - sums[before]) / 2**0.5, sums[now]
    return found
