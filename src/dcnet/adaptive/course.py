"""The course of an adaptive scan: an opening, an even round, then rounds that follow the scene."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor

from dcnet.adaptive.forecast import Forecast, shipped_forecast
from dcnet.adaptive.rounds import FIRST_PAIRS, Findings, even_round, next_round
from dcnet.adaptive.tiling import FEWEST_PAIRS, FIRST_ENTRIES, Noise, best_tile, tiles_for
from dcnet.calibration.calibrate import calibrate
from dcnet.errors import DcnetError
from dcnet.optics.camera import Camera
from dcnet.optics.facts import CameraFacts
from dcnet.optics.tiles import DARK, OPENINGS, TiledBasis, TiledPairs, tiled_basis
from dcnet.readers.recording import Recording
from dcnet.runtime import one_numpy_thread, seeded

# Each round adds this share to the pairs so far.
GROWTH = 0.15
# Dark references lie at the squares of multiples of this. They cost n / count of the time, and
# leave an error of 1 / n.
_SPACING = 4
_BANDS = 8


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
            count: how many; by default, `GROWTH` of those so far.
            skipped: how many others will come between.
        """
        if not self.facts.tile:
            if len(sequence) < len(FIRST_ENTRIES):
                return FIRST_ENTRIES[len(sequence) :]
            noise = Noise.of_opening(readings, self.layout(sequence), self.facts)
            self.facts = replace(self.facts, tile=best_tile(self.facts, self.pairs, noise))
        elif len(sequence) < len(OPENINGS):
            return OPENINGS[len(sequence) :]
        assert self.facts.tile
        basis = tiled_basis(self.facts.basis or "walsh", self.shape, self.facts.tile)
        start = len(sequence) + skipped
        left, lit = self.pairs - start, int((sequence >= 0).sum())
        if lit < FEWEST_PAIRS:
            first = max(FIRST_PAIRS * len(basis.means), FEWEST_PAIRS)
            first += 1 + math.isqrt(start + 2 * first) // _SPACING
            return with_references(start, min(count or first, left), partial(even_round, basis))
        if not count:
            count = max(round(GROWTH * start), FEWEST_PAIRS)
            count = left if left < 1.5 * count else count
        found, importance = self.findings(sequence, readings), self._importance(basis)
        choose = partial(next_round, found, self.forecast, shown=start, importance=importance)
        return with_references(start, min(count, left), choose)

    def after_break(self, sequence: Tensor, readings: np.ndarray, count: int | None) -> Tensor:
        """The same, as a new pass. The lamp and the room may then differ from the last one's."""
        opening, room = len(OPENINGS), min(count or self.pairs, self.pairs - len(sequence))
        if not (sequence >= 0).any() or room <= opening:
            return self.next(sequence, readings, count)
        rest = self.next(sequence, readings, count and count - opening, opening)
        return torch.cat([OPENINGS, rest])

    def layout(self, sequence: Tensor) -> TiledPairs:
        return cast(TiledPairs, self.camera(sequence).layout)

    def findings(self, sequence: Tensor, readings: np.ndarray) -> Findings:
        recording = Recording("scan", readings[None], ("frames", "bins", "readings"))
        try:
            with one_numpy_thread():
                measured = calibrate(recording, self.camera(sequence), _BANDS).measurement
        except DcnetError as error:
            raise DcnetError(
                f"{error} This scan cannot go on: mend that, and start anew."
            ) from None
        return Findings.of(measured[0], self.layout(sequence))

    def _importance(self, basis: TiledBasis) -> Tensor | float:
        if self.regions is None:
            return 1.0
        seen = (basis.forward(self.regions.double()).square() / basis.norms.value).float()
        shares = basis.by_tile(seen / seen.sum(1, keepdim=True)).mean(0)
        # Any pair of a tile also measures its mean.
        return 1 + basis.count * (shares + shares[:, :1] / shares.shape[1])
