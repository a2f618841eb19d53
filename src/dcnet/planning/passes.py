"""An adaptive scan in a few passes, for labs that upload their masks and cannot run a loop."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from dcnet.adaptive.course import Course
from dcnet.adaptive.tiling import FEWEST_MASKS, Noise, best_tile
from dcnet.calibration.tile_fit import TileFit
from dcnet.describing.describe import describe
from dcnet.describing.scans import joined_passes, pass_lengths
from dcnet.errors import DcnetError
from dcnet.optics.bases import Shape
from dcnet.optics.camera import Camera
from dcnet.optics.facts import CameraFacts
from dcnet.optics.tiles import OPENINGS, TiledPairs
from dcnet.planning.families import Walsh
from dcnet.planning.mask_files import too_large_for_an_array
from dcnet.readers.recording import Recording

# Tiles are too small if the best have so many times their area.
_FAR_LARGER = 16


@dataclass(frozen=True)
class Pass:
    """The masks of `camera` from its entry `first` on. The earlier ones have been shown.

    Attributes:
        exposure: how long to show each, in words.
        left: the masks that the time allows after these.
        notes: what the user should know, in words.
    """

    camera: Camera
    first: int
    exposure: str
    left: int
    notes: tuple[str | None, ...] = ()

    def __str__(self) -> str:
        (height, width), tile = self.camera.shape, self.camera.facts.tile
        assert tile
        lines = [
            f"Show {self.camera.layout.mask_count - 2 * self.first:,} masks of {height} x {width}"
            + f", in tiles of {tile[0]} x {tile[1]}" * (tile != (height, width))
            + (", chosen from the readings so far." if self.first else ", as a first pass."),
            f"Expose each {self.exposure}.",
            too_large_for_an_array(self.camera, self.first),
            *self.notes,
            f"That leaves time for {self.left:,} more. You can reconstruct after any pass."
            * (self.left > 0),
        ]
        return "\n".join(filter(None, lines))


def first_pass(
    time: Walsh, facts: CameraFacts, max_masks: int | None, full_scale: float | None
) -> Pass:
    """Half of as many pairs as a Walsh scan would fill the `time` with, spread evenly.

    Args:
        facts: the size, the detector, the bench and any tile.
    """
    pairs, light = _pairs_in(time), time.light
    alpha, noise = light.alpha(2 * pairs), light.noise(2 * pairs, math.prod(time.shape))
    tile = best_tile(facts, pairs, Noise(alpha * light.scene, 1.0, noise.floor * alpha**2))
    course, count = Course(replace(facts, tile=tile), pairs), _fitting(pairs // 2, max_masks)
    entries = course.next(OPENINGS, np.zeros((1, 0)), count - len(OPENINGS))
    camera = course.camera(torch.cat([OPENINGS, entries]))
    assumed = (
        "The tiles suit a photon counter. For any other detector, state it, or give a larger tile=."
    ) * (facts.gain is None and not facts.tile)
    notes = assumed, light.saturation_warning(alpha, full_scale)
    return Pass(camera, 0, light.exposure_in_words(alpha), 2 * (pairs - count), notes)


def next_pass(
    recordings: list[Recording],
    given: CameraFacts,
    time: Walsh | None,
    max_masks: int | None,
    tile: Shape | None,
) -> Pass:
    """The rest of the `time`; without one, as many pairs again as the `recordings` hold.

    Args:
        recordings: the passes so far, of the camera that `given` or the file states.
        tile: the user's word that the first pass's tile is wanted, however noisy.
    """
    passes = max(1, len(pass_lengths(given)))
    recording = recordings[0] if len(recordings) == 1 else joined_passes(recordings, given)
    if recording is None:
        raise DcnetError(
            f"after= names {len(recordings)} files, one for each pass, but camera= has {passes}. "
            "Give the folder of the last pass that you recorded."
        )
    if given.order is None and recording.stated.order is None:
        raise DcnetError("after= needs the camera of that run. Give its folder as camera=.")
    run = describe(recording, given)
    facts, readings = _as_scan(run.camera, run.recording), run.recording.values
    sequence = torch.as_tensor(facts.order)
    left = _pairs_in(time) - len(sequence) if time else len(sequence)
    if left < FEWEST_MASKS // 2:
        raise DcnetError(f"The {2 * len(sequence):,} masks so far have used up the time.")
    if tile not in (None, facts.tile):
        raise DcnetError(f"The first pass has tiles of {facts.tile}. Leave tile= out.")
    if not tile:
        _check_tile(facts, readings[0], len(sequence) + left)
    count = _fitting(left, max_masks)
    course = Course(facts, len(sequence) + left)
    entries = course.after_break(sequence, readings[0], count)
    camera = course.camera(torch.cat([sequence, entries]))
    return Pass(camera, len(sequence), "as long as before", 2 * (left - count))


def _as_scan(camera: Camera, recording: Recording) -> CameraFacts:
    """The camera as a scan's. Walsh pairs are a scan whose one tile is the whole image."""
    facts, walsh = camera.facts, camera.layout.patterns.as_walsh()
    is_walsh = walsh.are_walsh and facts.readings == "pairs" and walsh.flat_place is not None
    if not (facts.tile or is_walsh) or facts.blocks or not recording.timed:
        raise DcnetError(
            "after= continues a run of masks=adaptive, or of Walsh pairs in the order of time. "
            "Plan the first pass with masks=adaptive."
        )
    if len(recording.values) > 1:
        raise DcnetError("after= takes a run of one frame.")
    if facts.tile:
        if facts.basis != "walsh":
            raise DcnetError("A plan has masks of 0 and 1. Continue a grey scan with Scan.load.")
        return facts
    return replace(facts.unordered(), basis="walsh", order=walsh.indices, tile=camera.shape)


def _check_tile(facts: CameraFacts, readings: np.ndarray, pairs: int) -> None:
    """Stop if the readings (bins, R) hold far more noise than the first pass was planned for."""
    layout, total = Camera(**facts.known()).layout, np.nansum(readings, 0)
    assert isinstance(layout, TiledPairs) and facts.tile
    fit = TileFit.unaided(layout, total)
    light = abs(float(np.nanmean(fit.tile_light))) * layout.visits.numel()
    steady, shot, _ = fit.law.numbers
    noise = Noise(light, shot, (steady + fit.law.least) / 2)
    better = best_tile(replace(facts, tile=None), pairs, noise)
    if math.prod(better) >= _FAR_LARGER * math.prod(facts.tile):
        raise DcnetError(
            f"Tiles of {facts.tile[0]} pixels are too small for the noise in these readings, and "
            f"a Walsh scan would do better. Plan a new first pass with tile={min(better)}, or "
            f"give tile={facts.tile[0]} to go on anyway."
        )


def _pairs_in(time: Walsh) -> int:
    return max(time.suggested_count(), FEWEST_MASKS)


def _fitting(pairs: int, max_masks: int | None) -> int:
    if max_masks and max_masks < FEWEST_MASKS:
        raise DcnetError(f"max_masks={max_masks} is too few: a pass takes {FEWEST_MASKS}.")
    return min(pairs, (max_masks or 2 * pairs) // 2)
