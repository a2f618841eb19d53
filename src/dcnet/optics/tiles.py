"""The masks of an adaptive scan: each pair lights one tile of the image, and may be shown again.

The halves of a pair add up to the whole tile. So their difference is one pattern's value, and their
sum is one more reading of the tile's light, which needs no mask of its own.
"""

import math
from functools import cache, cached_property

import numpy as np
import torch
from torch import Tensor

from dcnet.errors import DcnetError
from dcnet.optics.bases import Basis, SeparableBasis, Shape, make_basis
from dcnet.optics.detector import Detector
from dcnet.optics.layouts import Averaging
from dcnet.optics.measurement import Measurement
from dcnet.optics.patterns import Patterns
from dcnet.runtime import Constant

# The references among a sequence's entries: two masks that are all off, and all on then all off.
# The second marks where a pass begins, since the lamp and the room may have changed in between.
DARK, OPENING = -1, -2
# Each pass begins with these.
OPENINGS = torch.tensor([*[DARK] * 5, OPENING])
# Further references show the detector in less and less light. Both masks of such a rung are the
# same lattice of single pixels: (its period, its first pixel).
_LATTICES = ((2, 0), (4, 1), (4, 3), (8, 2), (8, 5), (16, 4))
LADDER = OPENING - 1 - torch.arange(len(_LATTICES))


class TiledBasis(SeparableBasis):
    """Each pattern of a small basis, in each tile of the image. Get it from `tiled_basis`.

    Pattern (u, v) of the tile in row i and column j is pattern (i · tile[0] + u, j · tile[1] + v).

    Attributes:
        tile, tiles: the pixels of one tile, and the number of tiles, down and across.
        own: the basis of one tile.
        means: (T,), the pattern that is flat in each tile.
    """

    in_tiles = True

    def __init__(self, name: str, shape: Shape, tile: Shape) -> None:
        if name not in ("walsh", "dct"):
            raise DcnetError(f"Tiles hold walsh or dct patterns, not {name}.")
        if shape[0] % tile[0] or shape[1] % tile[1]:
            raise DcnetError(f"Tiles of {tile} do not divide an image of {shape}.")
        self.tile, self.tiles = tile, (shape[0] // tile[0], shape[1] // tile[1])
        self.own = make_basis(name, tile)
        down, across = self._repeated(*(factor.value for factor in self.own.terms[0]))
        super().__init__(name, [(down, across)], complementary=tile == shape)
        self.ill_conditioned, self.signed = False, True
        self.means = self.by_tile(torch.arange(self.count))[:, 0]

    @cached_property
    def references(self) -> Constant:
        """The masks (references, 2, h, w) of the entries -1, -2, …, as bytes."""
        masks = torch.zeros(2 + len(_LATTICES), 2, *self.shape, dtype=torch.uint8)
        masks[-1 - OPENING, 0] = 1
        for rung, (period, first) in zip(masks[2:], _LATTICES, strict=True):
            rung[:, first::period, first::period] = 1
        return Constant(masks)

    def _repeated(self, *factors: Tensor) -> list[Tensor]:
        return [torch.block_diag(*[f] * n) for f, n in zip(factors, self.tiles, strict=True)]

    def by_tile(self, coefficients: Tensor) -> Tensor:
        """From (..., K) to (..., T, the patterns of a tile), both row by row."""
        grid = coefficients.unflatten(-1, (self.tiles[0], self.tile[0], self.tiles[1], -1))
        return grid.transpose(-3, -2).flatten(-2).flatten(-3, -2)

    def tile_of(self, indices: Tensor) -> Tensor:
        """The tile, counted row by row, that each of these patterns lies in."""
        down, across = indices // self.shape[1], indices % self.shape[1]
        return down // self.tile[0] * self.tiles[1] + across // self.tile[1]

    @cached_property
    def magnitudes(self) -> Basis:
        """P⁺ + P⁻, which is the whole tile, for grey patterns too."""
        down, across = self._repeated(*(torch.ones(n, n, dtype=torch.float64) for n in self.tile))
        return SeparableBasis(self.name, [(down, across)])

    def arrays(self) -> dict[str, Tensor]:
        return {"tile": torch.tensor(self.tile)}


tiled_basis = cache(TiledBasis)


class TiledPairs(Averaging):
    """Pairs within tiles, in any order and any number of times, with references among them.

    The first T patterns are the tiles' means: the sums of their pairs, less twice the dark level.

    Attributes:
        tile_of: (L,), the tile that each entry lights, or -1 for a reference.
        is_dark: (R,), the readings that show the dark level. The one after an all-on mask does
            not, since a slow detector is then still blinded.
    """

    name = "pairs"
    mask_names = ("plus", "minus")
    masks_each = readings_each = 2
    noise_factor = 2.0
    constant_sum = narrow = False
    basis: TiledBasis

    def _distinct_patterns(self) -> Patterns:
        basis, sequence = self.basis, self.sequence
        if sequence.min() < LADDER[-1] or sequence.max() >= basis.count:
            raise DcnetError(f"Pattern indices must lie between 0 and {basis.count - 1}.")
        self.tile_of = basis.tile_of(sequence).where(sequence >= 0, -1)
        means = basis.means[self.tile_of].where(sequence >= 0, -1)
        is_flat = (sequence == means) & (sequence >= 0)
        self.is_dark = torch.stack([sequence == DARK, (sequence == DARK) | is_flat], 1).flatten()
        if not self.is_dark.any():
            raise DcnetError("With tiles, the order needs a dark reference: an entry of -1.")
        details = sequence.where((sequence >= 0) & ~is_flat, -1)
        # Each entry is two estimates: its sum and its difference.
        return self._patterns_of(torch.cat([means, details]), first=basis.means)

    @cached_property
    def visits(self) -> Tensor:
        """How many pairs were shown in each tile: (rows, columns)."""
        return self.repeats.value[: len(self.basis.means)].view(self.basis.tiles)

    @cached_property
    def later_passes(self) -> np.ndarray:
        """The first reading of each pass after the first: its opening's dark references lead."""
        sequence = self.sequence.numpy()
        starts = np.flatnonzero(sequence == OPENING) + 1 - len(OPENINGS)
        return 2 * starts[starts > 0]

    def weights_of_all_light(self, leak: float) -> Tensor:
        """What leaks is in the dark references too, and leaves with them."""
        return torch.zeros(self.reading_count, dtype=torch.float64)

    def light(self, images: Tensor) -> Tensor:
        values = torch.nn.functional.pad(self.patterns.forward(images.double()), (1, 0))
        both, signed = values[..., self._slots.like(values)].chunk(2, -1)
        signed = signed.where(self._slots.like(values).chunk(2)[1] > 0, both)
        halves = torch.stack([both + signed, both - signed]) / 2
        references = self.basis.references.like(values).flatten(2).double()
        passed = torch.einsum("rhp,...p->h...r", references, images.double().flatten(-2))
        places = (self.sequence < 0).nonzero()[:, 0]
        halves[..., places] = passed[..., -1 - self.sequence[places]]
        return halves

    def masks(self, entries: Tensor) -> Tensor:
        """They are bytes if they hold only 0 and 1, since a scan shows thousands of large ones."""
        basis, shown = self.basis, self.sequence[entries]
        (height, width), (rows, columns) = basis.tile, basis.tiles
        kind = torch.uint8 if basis.own.complementary else torch.float32
        masks = torch.zeros(len(shown), 2, rows, height, columns, width, dtype=kind)
        masks.view(len(shown), 2, *basis.shape)[shown < 0] = basis.references.value[
            -1 - shown[shown < 0]
        ].to(kind)
        lit = (shown >= 0).nonzero()[:, 0]
        down, across = shown[lit] // basis.shape[1], shown[lit] % basis.shape[1]
        [(of_rows, of_columns)] = basis.own.terms
        signed = of_rows.value[down % height, :, None] * of_columns.value[across % width, None]
        halves = torch.stack([1 + signed, 1 - signed], 1) / 2
        masks[lit, :, down // height, :, across // width] = halves.to(kind)
        return masks.view(len(shown), 2, *basis.shape)

    def values(self, readings: Tensor) -> Tensor:
        plus, minus = readings[..., 0::2], readings[..., 1::2]
        dark = readings[..., self.is_dark].nanmean(-1, keepdim=True)
        return self.average(torch.cat([plus + minus - 2 * dark, plus - minus], -1))

    def values_adjoint(self, values: Tensor) -> Tensor:
        sums, differences = self._average_adjoint(values).chunk(2, -1)
        readings = torch.stack([sums + differences, sums - differences], -1).flatten(-2)
        readings[..., self.is_dark] -= 2 * sums.sum(-1, keepdim=True) / self.is_dark.sum()
        return readings

    def tile_sums(self, readings: Tensor) -> Tensor:
        """For each entry (..., L), the mean sum of its tile's pairs, or of the dark ones."""
        dark = 2 * readings[..., self.is_dark].nanmean(-1, keepdim=True)
        lit = torch.nn.functional.pad(self.values(readings), (1, 0))
        return dark + lit[..., self._slots.like(lit).chunk(2)[0]]

    def variance_of(self, by_entry: Tensor) -> Tensor:
        """That of the values (..., M), from that of each pair (..., L), which is NaN if it is lost.

        The dark level's own error, which all tiles share, is not in it.
        """
        both = torch.cat([by_entry, by_entry], -1)
        return self.average(both) / (
            self.average(both.isfinite().to(both)) * self.repeats.like(both)
        )

    def least_light(self, like: Tensor) -> Tensor:
        """For each entry (L,), one photon among its tile's pairs, which could have been missed."""
        return 1 / self.visits.flatten()[self.tile_of].clamp(min=1).to(like)

    def measure(self, readings: Tensor, detector: Detector) -> Measurement:
        photons = detector.photons(readings)
        sums = self.tile_sums(photons).clamp(min=0) + self.least_light(photons)
        variance = self.variance_of(sums + 2 * (detector.read_noise / detector.gain) ** 2)
        values = self.values(photons)
        return Measurement(
            self.patterns,
            values.nan_to_num(0).float(),
            variance.nan_to_num(math.inf, math.inf).float(),
            self.flux(values).float(),
        )

    def flux(self, values: Tensor) -> Tensor:
        """The light (...,) of a typical tile, from values (..., M) with NaN for the lost ones."""
        return values[..., : self.visits.numel()].nanmean(-1).nan_to_num(0).clamp(min=0)

    def density(self) -> np.ndarray:
        """Where the masks went: the pairs shown for each pixel of its tile, (h, w)."""
        return np.kron(self.visits.numpy(), np.ones(self.basis.tile)) / math.prod(self.basis.tile)
