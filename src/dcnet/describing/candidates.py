"""Whole readings of a run, a split and an ordering together, ranked by their evidence."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
import torch

from dcnet.describing.critic import Looks, judge
from dcnet.describing.mishaps import likeliest_slip
from dcnet.describing.orderings import Ordering
from dcnet.describing.scene_model import BANDS, Shapes, shape_evidence, size_evidence
from dcnet.describing.splits import Split, Way, flat_first
from dcnet.describing.wave_model import wave_evidence
from dcnet.optics.bases import make_basis

# Two pictures differ if one has this share of the other's signal in the wrong place.
DIFFERENT = 0.07
_FEWEST = 4


@dataclass(frozen=True, eq=False)
class Candidate:
    """One account of a series.

    Attributes:
        sizes: the evidence in nats of everything but the shapes.
    """

    split: Split
    ordering: Ordering
    sizes: float

    @cached_property
    def shapes(self) -> Shapes:
        basis, floor = self.ordering.basis, self.split.series.floor
        if basis.sequencies:
            values, places = self.split.values[1:], self.ordering.places[:, 1:]
            known = np.isfinite(values) & places.any(0)
            return shape_evidence(values[known], places[:, known], floor)
        picture, reach = self.picture(), int(self.ordering.places.max())
        if basis.plane_waves:
            evidence = wave_evidence(picture, (reach + 1) // 2)
        elif basis.name == "dct":
            # Cosines are the waves of the mirrored picture, which holds each four times.
            mirrored = np.pad(picture, [(0, side) for side in picture.shape], "symmetric")
            evidence = wave_evidence(mirrored, reach) / 4
        else:
            # Haar's wavelets span the same bands as Walsh's patterns.
            table = make_basis("walsh", basis.shape).forward(torch.from_numpy(picture)).numpy()
            places = self.ordering.places[:, 1:]
            evidence = shape_evidence(
                table[self.ordering.indices[1:]], places, floor
            ).evidence.sum()
        return Shapes(evidence * (np.arange(BANDS) == 0), np.ones(BANDS))

    @cached_property
    def support(self) -> float:
        """The evidence that the values make a scene in these places, and not only in like ones."""
        return float(self.shapes.evidence.sum())

    @cached_property
    def looks(self) -> Looks:
        return judge(self.picture())

    def looks_better_than(self, other: Candidate) -> float:
        """The critic's log-odds between two pictures. It compares only those of one size."""
        is_comparable = self.ordering.basis.shape == other.ordering.basis.shape
        return (self.looks.compared - other.looks.compared) * is_comparable

    @property
    def evidence(self) -> float:
        return self.sizes + self.support

    @property
    def prior(self) -> float:
        """The log-odds before the data."""
        return self.split.way.odds + self.ordering.odds

    @cached_property
    def signal(self) -> np.ndarray:
        """The values (M,) with their noise shrunk, and without the first."""
        values = np.nan_to_num(self.split.values) * self.shapes.signal[self.ordering.bands]
        return np.r_[0, values[1:]]

    def misplaced_by(self, other: Candidate) -> float:
        """The share of this candidate's signal that the other puts elsewhere."""
        if len(other.split.values) != len(self.split.values):
            return 1.0
        own, theirs = self.ordering.pictures, other.ordering.pictures
        ranked = theirs.argsort()
        found = ranked[np.searchsorted(theirs, own, sorter=ranked).clip(max=len(ranked) - 1)]
        # A pattern may come twice, as a frequency that is its own opposite does.
        found = np.where(theirs == own, np.arange(len(own)), found)
        # With or without its drift, a way holds the same scene.
        values = (self if other.split.way == self.split.way else other).split.values
        return self.misplaced_in(np.nan_to_num(values)[found] * (theirs[found] == own))

    def misplaced_in(self, moved: np.ndarray) -> float:
        """The share of the signal that is lost if the values were `moved` (M,)."""
        lost = self.signal @ np.nan_to_num(self.split.values - moved)
        return float(lost / (self.signal @ np.nan_to_num(self.split.values) + 1e-30))

    def picture(self) -> np.ndarray:
        """The zero-filled inverse (h, w). Its first value is taken as light, whatever its sign."""
        values, basis = np.nan_to_num(self.split.values), self.ordering.basis
        coefficients = np.zeros(basis.count)
        coefficients[self.ordering.indices[::-1]] = values[::-1] * (-1 if values[0] < 0 else 1)
        return basis.inverse(torch.from_numpy(coefficients)).numpy()

    def with_values(self, values: np.ndarray) -> Candidate:
        """Other values in the same places, with `sizes` as they were."""
        return replace(self, split=replace(self.split, values=values))


def candidates(splits: list[Split], orderings: list[Ordering]) -> list[Candidate]:
    """Each split under each ordering. This is quick, since shapes are judged only on demand."""
    counts, energies = [], []
    for split in splits:
        known = np.flatnonzero(np.isfinite(split.values[1:])) + 1
        squares = np.square(split.values[known]) + split.series.floor
        for ordering in orderings:
            bands = ordering.bands[known].astype(np.intp)
            counts.append(np.bincount(bands, minlength=BANDS))
            energies.append(np.bincount(bands, squares, BANDS))
    sizes = size_evidence(np.array(counts), np.array(energies)).tolist()
    return [
        Candidate(split, ordering, split.rest + evidence)
        for (split, ordering), evidence in zip(product(splits, orderings), sizes, strict=True)
    ]


def finalists(field: list[Candidate]) -> list[Candidate]:
    """Of each way, the best by their sizes, and any others for which their shapes might make up.

    Ways are not compared by sizes: each leaves another part of the evidence to the shapes.
    """
    by_way: dict[Way, list[Candidate]] = {}
    for each in sorted(field, key=lambda each: -each.sizes - each.prior):
        by_way.setdefault(each.split.way, []).append(each)
    return [
        each
        for first, *rest in by_way.values()
        for least in [first.sizes + first.prior - reach_of(len(first.split.values))]
        for place, each in enumerate([first, *rest])
        if place < _FEWEST or each.sizes + each.prior > least
    ]


def reach_of(count: int) -> float:
    """How many nats of its sizes the shapes of so many values might make up for."""
    return 20 + min(0.1 * count, 2000)


def slipped(candidate: Candidate) -> list[Candidate]:
    """The same run, had a whole pattern been lost or doubled, if that changes the picture."""
    split, width = candidate.split, 2 if candidate.split.way.steps else 1
    entries, tried = split.values.reshape(-1, width).T, dict[tuple[int, int], Candidate]()

    def evidence(slips: list[tuple[int, int]]) -> np.ndarray:
        splits = {}
        for place, lag in slips:
            moved = Way(1, slips=((place, lag),)).in_order(entries).T.ravel()
            moved = np.where(np.isnan(split.values), np.nan, np.nan_to_num(moved))
            if candidate.misplaced_in(moved) > DIFFERENT:
                way = split.way.but(slips=((place * split.way.each, lag * split.way.each),))
                splits[place, lag] = replace(split, way=way, values=moved)
        others = candidates(list(splits.values()), [candidate.ordering]) if splits else []
        least = candidate.sizes - reach_of(len(split.values))
        tried.update((at, c) for at, c in zip(splits, others, strict=True) if c.sizes > least)
        return np.array([tried[at].evidence if at in tried else -np.inf for at in slips])

    best = likeliest_slip(evidence, split.entries, candidate.evidence - candidate.support / 4)
    return [tried[best]] if best in tried else []


def alternated(candidate: Candidate) -> Candidate:
    """The same run, had every second pair shown its minus half first."""
    split = candidate.split
    signs = flat_first(1 - 2 * (np.arange(len(split.values)) % 2), split.series.flat)
    way, values = split.way.but(halves="alternating"), split.values * signs * signs[0]
    return replace(candidate, split=replace(split, way=way, values=values))
