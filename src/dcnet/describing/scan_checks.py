"""Whether an adaptive scan's readings belong to its masks, and to one scene.

Every scan has masks of its own, so another scan's camera is an easy mistake. Under the right one,
the pairs of a tile all add up to the same light.
"""

import numpy as np

from dcnet.calibration import robust
from dcnet.calibration.tile_fit import TileFit
from dcnet.calibration.tile_spares import TileSpares
from dcnet.describing import causes
from dcnet.describing.series import Series, lagged
from dcnet.errors import DcnetError
from dcnet.optics.tiles import OPENINGS, TiledPairs

_LAGS = (1, -1, 2, -2, 3, -3)
# So many pairs are judged together.
_PART = 64
# Sums scatter too much at this multiple of the noise, if that is also this share of their light.
_OF_NOISE, _OF_LIGHT = 3.0, 0.02
# Tiles that step by this share of their light show a scene that moved by about half a pixel.
_MOVED = 0.015
# More outliers than this share are no spikes.
_MOST_SPIKES = 0.08
_CAUSE = (
    "From about reading {} on, the pairs of a tile no longer add up to the same light. Is this "
    "the camera of this very scan, and are its files in order? Was a reading lost, or did the "
    "scene move or the light jump?"
)


def check_scan(layout: TiledPairs, series: Series) -> None:
    """Raise a `DcnetError` that names the cause, if the readings do not belong to the masks."""
    readings = series.readings
    if lag := _lag_of_opening(readings, layout):
        raise DcnetError(causes.refusal(causes.slip(0, lag, series), "masks"))
    rivals = {lag: _scatter(layout, lagged(readings, lag, len(readings)))[0] for lag in _LAGS}
    # Spikes, a slow detector or a lamp that drifts spoil the sums too, but can be mended.
    fit = TileFit.unaided(layout, readings)
    mended = np.where(fit.spikes & (fit.spikes.mean() < _MOST_SPIKES), np.nan, fit.light)
    entry = _first_misfit(layout, readings, rivals)
    if entry is not None and _first_misfit(layout, mended, rivals) is not None:
        raise DcnetError(causes.refusal(_CAUSE.format(2 * entry + 1), "masks"))
    if (entry := _change_of_scene(layout, mended)) is not None:
        raise DcnetError(
            f"The scene changed or moved, near reading {2 * entry + 1}: its tiles no longer hold "
            f"the light that they did. sampling.M={entry} (in Python, M={entry}) with check=false "
            "gives the picture up to there."
        )


def _lag_of_opening(readings: np.ndarray, layout: TiledPairs) -> int:
    """How many readings (R,) too late the first all-on mask shows, after its dark ones."""
    place = 2 * len(OPENINGS) - 2
    if len(readings) < place + 2 or not layout.sequence[: len(OPENINGS)].equal(OPENINGS):
        return 0
    first_readings = np.nan_to_num(readings[: place + 4])
    lit = abs(first_readings - np.median(first_readings[: place - 3]))
    first = int((lit > lit.max() / 20 + 10 * np.median(lit[:place])).argmax())
    if first == place + 1:
        # Or else the minus half comes first, which leaves the sums alone, and is mended later.
        as_read, shifted = (_scatter(layout, lagged(readings, n, len(readings)))[0] for n in (0, 1))
        if _typical(as_read) <= _typical(shifted):
            return 0
    return first - place if abs(first - place) <= max(_LAGS) and lit[first] > lit.max() / 2 else 0


def _first_misfit(
    layout: TiledPairs, readings: np.ndarray, rivals: dict[int, np.ndarray]
) -> int | None:
    """The entry from which the sums scatter too much, if they do.

    Args:
        rivals: how they would scatter at each lag.
    """
    scatter, light = _scatter(layout, readings)
    if len(places := np.flatnonzero(np.isfinite(scatter))) < _PART // 4:
        return None
    # The difference of a pair holds the noise of its sum, and the scene's detail besides.
    differences = readings[0::2] - readings[1::2]
    between_tiles, chance = _typical(np.diff(light[places])) / 2**0.5, 1.2 + 8 / len(places) ** 0.5
    if _typical(scatter) > max(chance * _typical(differences[places]), between_tiles / 2):
        return int(places[0])
    for part in np.array_split(places, max(1, len(places) // _PART)):
        noise = min(_typical(each[part]) for each in (differences, *rivals.values()))
        least = max(_OF_LIGHT * _typical(light[part]), _typical(differences[places]) / _OF_NOISE)
        if _typical(scatter[part]) > max(_OF_NOISE * noise, least):
            return int(part[0])
    return None


def _change_of_scene(layout: TiledPairs, light: np.ndarray) -> int | None:
    """The entry at which the tiles' sums step, each by its own amount, if they do."""
    spares = TileSpares(layout, np.isfinite(light))
    sums, count = spares.sums(light), len(spares.entries)
    scatter, tiles = sums - spares.means(sums), layout.visits.numel()
    splits = [
        *spares.entries.searchsorted(layout.later_passes // 2),
        *(np.geomspace(0.03, 0.97, 40) * count).astype(int),
    ]
    steps = {}
    for split in splits:
        before = np.bincount(spares.tiles[:split], minlength=tiles)
        weights = before * (1 - before / np.bincount(spares.tiles, minlength=tiles).clip(min=1))
        if (is_both := weights > 0).sum() > 1 and count > tiles + is_both.sum() + _PART // 4:
            totals = np.bincount(spares.tiles[:split], scatter[:split], tiles)
            steps[split] = np.square(totals[is_both]) / weights[is_both], weights[is_both]
    if not steps:
        return None
    explained, weights = steps[split := max(steps, key=lambda split: steps[split][0].sum())]
    noise = max(scatter @ scatter - explained.sum(), 0) / (count - tiles - len(weights))
    # In a sparse scene, a few bright tiles have most of the shot noise.
    noise *= max(1, spares.means(abs(sums)).max() / abs(sums).mean() / 2)
    is_clear = explained.mean() > _OF_NOISE * (1 + 4 / len(weights) ** 0.5) * noise
    is_large = explained.sum() / weights.sum() > (_MOVED * _typical(sums)) ** 2
    return int(spares.entries[split]) if is_clear and is_large else None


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
