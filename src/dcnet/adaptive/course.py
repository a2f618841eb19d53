"""The course of an adaptive scan: an opening, an even round, then rounds that follow the scene."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dcnet.adaptive.forecast import Forecast, shipped_forecast
from dcnet.adaptive.rounds import FIRST_PAIRS, Findings, even_round, next_round
from dcnet.calibration.calibrate import calibrate
from dcnet.errors import DcnetError
from dcnet.methods.loading import shipped_prior
from dcnet.model.spectral import SpectralPrior
from dcnet.optics.bases import Shape
from dcnet.optics.camera import Camera
from dcnet.optics.facts import CameraFacts
from dcnet.optics.tiles import DARK, OPENINGS, TiledBasis, TiledPairs, tiled_basis
from dcnet.readers.recording import Recording
from dcnet.runtime import one_numpy_thread, seeded

_FEWEST_PAIRS = 12
FEWEST_MASKS = 2 * (len(OPENINGS) + _FEWEST_PAIRS)
# Smaller tiles follow the scene more closely, but cosines need room to be of use.
_SMALLEST_TILE = {"walsh": 8, "dct": 16}
_FEWEST_IN_A_TILE = 6
# The share that noise which does not come from the tile may add to its patterns' errors.
_TOLERATED = 0.1
# Each round adds this share to the pairs so far.
GROWTH = 0.2
# Dark references lie at the squares of multiples of this. They cost n / count of the time, and
# leave an error of 1 / n.
_SPACING = 4
# A dark reading that lies so many times farther off than any other is a spike.
_SPIKE = 4
_BANDS = 8


def tiles_for(facts: CameraFacts, pairs: int) -> list[Shape]:
    """The tiles that so many pairs can fill, from small to large; or else the stated one."""
    shape, stated = facts.size or (64, 64), facts.tile
    if shape[0] % 8 or shape[1] % 8:
        raise DcnetError(
            f"Each side of an adaptive scan must be a multiple of 8, not {shape[0]} x {shape[1]}."
        )
    sides = (_SMALLEST_TILE[facts.basis or "walsh"] << power for power in range(7))
    tiles = [stated] if stated else [(math.gcd(n, shape[0]), math.gcd(n, shape[1])) for n in sides]
    each = 1 + FIRST_PAIRS if stated else _FEWEST_IN_A_TILE
    needed = {tile: math.prod(shape) // math.prod(tile) * each for tile in tiles}
    if pairs < (fewest := max(min(needed.values()), FEWEST_MASKS // 2)):
        raise DcnetError(
            f"{2 * pairs} masks are too few for one round of a {shape[0]} x {shape[1]} scan, "
            f"which takes {2 * fewest}."
        )
    return [tile for tile in needed if needed[tile] <= pairs]


def best_tile(facts: CameraFacts, pairs: int, light: float, shot: float, steady: float) -> Shape:
    """The smallest tile whose patterns stand well above the noise that comes from elsewhere.

    Shot noise costs a small pattern no more than a large one. Read noise and room light do.

    Args:
        light: what an all-on mask reads, above the dark level.
        shot, steady: the variance of a reading is shot · its light + steady.
    """
    shape = facts.size or (64, 64)
    prior, pixel = shipped_prior(shape), max(light, 0) / math.prod(shape)
    assert isinstance(prior, SpectralPrior)
    weakest = prior.spectrum.flatten().topk(min(pairs, math.prod(shape))).values[-1]
    unavoidable = shot * pixel + float(weakest) * (pixel / prior.grey) ** 2
    tiles = tiles_for(facts, pairs)
    quiet = (tile for tile in tiles if 2 * steady / math.prod(tile) <= _TOLERATED * unavoidable)
    return next(quiet, tiles[-1])


def with_references(start: int, count: int, choose: Callable[[int], Tensor]) -> Tensor:
    """The `count` entries from `start` on: dark references, and the patterns that are chosen."""
    entries = torch.full((count,), DARK)
    places = torch.arange(start, start + count)
    is_lit = (places.sqrt().round() ** 2 != places) | (places % _SPACING**2 > 0)
    patterns = choose(int(is_lit.sum()))
    entries[is_lit] = shuffled(patterns, start)
    return entries


def shuffled(patterns: Tensor, start: int) -> Tensor:
    """So each tile's pairs lie far apart in time, and show any drift between them."""
    return patterns[torch.randperm(len(patterns), generator=seeded("round", start))]


@dataclass
class Course:
    """Says which entries to show next, given the readings of those so far.

    Attributes:
        facts: the size, basis, detector and bench; after the opening, the tile too.
        pairs: how many entries there will be in all.
        regions: (K, h, w), weights of the sums that count as much as the whole picture.
    """

    facts: CameraFacts
    pairs: int
    regions: Tensor | None = None
    forecast: Forecast = field(default_factory=shipped_forecast)

    def __post_init__(self) -> None:
        assert self.facts.size
        self.shape = self.facts.size
        self._last: Camera | None = None
        self._largest = tiles_for(self.facts, self.pairs)[-1]

    def camera(self, sequence: Tensor) -> Camera:
        """The camera that shows these entries. The opening is the same under any tile."""
        tile, last = self.facts.tile or self._largest, self._last
        if not (last and last.facts.tile == tile and last.layout.sequence.equal(sequence)):
            last = Camera(**replace(self.facts, order=sequence, M=None, tile=tile).known())
        self._last = last
        return last

    def next(
        self, sequence: Tensor, readings: np.ndarray, count: int | None = None, skipped: int = 0
    ) -> Tensor:
        """The entries of the next round, after `sequence` (L,) gave `readings` (bins, 2 L).

        Args:
            count: how many; by default, a fifth of those so far.
            skipped: how many others will come between.
        """
        if len(sequence) < len(OPENINGS):
            return OPENINGS[len(sequence) :]
        if not self.facts.tile:
            self.facts = replace(self.facts, tile=self._tile_after(readings))
        assert self.facts.tile
        basis = tiled_basis(self.facts.basis or "walsh", self.shape, self.facts.tile)
        start = len(sequence) + skipped
        left, lit = self.pairs - start, int((sequence >= 0).sum())
        if lit < _FEWEST_PAIRS:
            first = max(FIRST_PAIRS * len(basis.means), _FEWEST_PAIRS)
            first += 1 + math.isqrt(start + 2 * first) // _SPACING
            return with_references(start, min(count or first, left), partial(even_round, basis))
        if not count:
            count = max(round(GROWTH * start), _FEWEST_PAIRS)
            count = left if left < 1.5 * count else count
        found, importance = self.findings(sequence, readings), self._importance(basis)
        choose = partial(next_round, found, self.forecast, shown=start, importance=importance)
        return with_references(start, min(count, left), choose)

    def after_break(self, sequence: Tensor, readings: np.ndarray, count: int | None) -> Tensor:
        """The same, as a new pass. The lamp and the room may then differ from the last one's."""
        opening = len(OPENINGS)
        if (
            len(sequence) <= opening
            or min(count or self.pairs, self.pairs - len(sequence)) <= opening
        ):
            return self.next(sequence, readings, count)
        return torch.cat(
            [OPENINGS, self.next(sequence, readings, count and count - opening, opening)]
        )

    def findings(self, sequence: Tensor, readings: np.ndarray) -> Findings:
        camera = self.camera(sequence)
        recording = Recording("scan", readings[None], ("frames", "bins", "readings"))
        assert isinstance(camera.layout, TiledPairs)
        with one_numpy_thread():
            measured = calibrate(recording, camera, _BANDS).measurement
        return Findings.of(measured[0], camera.layout)

    def _tile_after(self, opening: np.ndarray) -> Shape:
        darks, on = opening[:, : 2 * len(OPENINGS) - 2], opening[:, 2 * len(OPENINGS) - 2]
        deviations = darks.sum(0) - np.median(darks.sum(0))
        darks = darks[:, abs(deviations) <= _SPIKE * np.sort(abs(deviations))[-2]]
        light, facts = abs(float(on.sum() - darks.mean(1).sum())), self.facts
        if facts.gain is None:
            # Whole numbers are at least as noisy as their rounding, unless they count no photon.
            is_rounded = (opening == opening.round()).all() and darks.any()
            steady = darks.sum(0).var(ddof=1) + is_rounded / 12
            return best_tile(facts, self.pairs, light, 0.0, steady)
        numbers: list[Any] = [facts.gain, facts.dark, facts.read_noise]
        gain, dark, read_noise = (np.broadcast_to(0 if n is None else n, on.shape) for n in numbers)
        room = max(0.0, float(gain @ (darks.mean(1) - dark)))
        return best_tile(facts, self.pairs, light, gain.mean(), read_noise @ read_noise + room)

    def _importance(self, basis: TiledBasis) -> Tensor | float:
        if self.regions is None:
            return 1.0
        seen = (basis.forward(self.regions.double()).square() / basis.norms.value).float()
        shares = basis.by_tile(seen / seen.sum(1, keepdim=True)).mean(0)
        # Any pair of a tile also measures its mean.
        return 1 + basis.count * (shares + shares[:, :1] / shares.shape[1])
