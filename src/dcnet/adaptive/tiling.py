"""Chooses the size of a scan's tiles, from the light and the noise that its first masks show."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from dcnet.errors import DcnetError
from dcnet.methods.loading import shipped_prior
from dcnet.model.spectral import SpectralPrior
from dcnet.optics.bases import Shape
from dcnet.optics.facts import CameraFacts
from dcnet.optics.tiles import LADDER, OPENINGS, TiledPairs

FIRST_ENTRIES = torch.cat([OPENINGS, LADDER])
FEWEST_PAIRS = 12
FEWEST_MASKS = 2 * (len(FIRST_ENTRIES) + FEWEST_PAIRS)
# Smaller tiles follow the scene more closely, but cosines need room to be of use.
_SMALLEST_TILE = {"walsh": 8, "dct": 16}
_FEWEST_IN_A_TILE, _FEWEST_IN_A_STATED_TILE = 6, 4
# The share that noise which does not come from the tile may add to its patterns' errors.
_TOLERATED = 0.1
# A scene may have only this share of the detail of a typical photograph.
_SMOOTHER = 0.25
# A tile may be so many times brighter than the scene's mean.
_BRIGHTEST_TILE = 3.0
# A dark reading that lies so many times farther off than any other is a spike.
_SPIKE = 4
_FINEST_CONVERTER = 1 << 13


@dataclass(frozen=True)
class Noise:
    """The variance of a reading is shot · its light + steady, in the readings' units.

    Attributes:
        light: what an all-on mask passes.
        ceiling: the most light that the detector reads.
    """

    light: float
    shot: float
    steady: float
    ceiling: float = math.inf

    @classmethod
    def of_opening(cls, readings: np.ndarray, layout: TiledPairs, facts: CameraFacts) -> Noise:
        """From the readings (bins, R) of `FIRST_ENTRIES`."""
        darks, total = readings[:, layout.is_dark.numpy()], readings.sum(0)
        deviations = abs(darks.sum(0) - np.median(darks.sum(0)))
        darks = darks[:, deviations <= _SPIKE * np.sort(deviations)[-2]]
        lit, rungs = abs(total - darks.sum(0).mean()), slice(2 * len(OPENINGS), None)
        all_on = lit[layout.all_on][0]
        light = float(np.median(lit[rungs] / layout.shares.numpy()[rungs]))
        # An all-on mask that reads far less than the rungs foretell has met the ceiling.
        is_clipped = (
            light > 1.5 * all_on and lit[rungs][:2].min() > 0.4 * all_on > 20 * deviations.mean()
        )
        light, ceiling = (light, all_on) if is_clipped else (all_on, math.inf)
        if facts.gain is not None:
            numbers: list[Any] = [facts.gain, facts.dark, facts.read_noise]
            gain, dark, read = (np.broadcast_to(0 if n is None else n, len(darks)) for n in numbers)
            room = max(0.0, float(gain @ (darks.mean(1) - dark)))
            return cls(light, gain.mean(), read @ read + room, ceiling)
        step, steady = _converter_step(total), darks.sum(0).var(ddof=1)
        twins = lit[rungs].reshape(-1, 2)
        twins = twins[(twins.max(1) < ceiling) & twins.any(1)]
        if not steady and (differences := np.diff(twins)[:, 0]).any():
            is_whole = (total == total.round()).all()
            if is_whole and 0.1 < np.mean(differences**2 / twins.sum(1)) < 5:
                return cls(light, 1.0, 0.0, ceiling)
            # The dark readings hide the noise: they lie on the converter's floor, or in one step.
            steady = np.mean(np.sort(differences**2)[: max(1, len(differences) - 2)]) / 2
        return cls(light, 0.0, steady + step**2 / 12, ceiling)


def _converter_step(readings: np.ndarray) -> float:
    """The largest step of which all differences between the readings are multiples, or zero."""
    if not (span := np.ptp(readings)):
        return 0.0
    codes = np.arange(1, _FINEST_CONVERTER)[:, None] * (readings - readings.min()) / span
    fitting = np.flatnonzero(abs(codes - codes.round()).max(1) < 0.02)
    return float(span / (fitting[0] + 1)) if len(fitting) else 0.0


def tiles_for(facts: CameraFacts, pairs: int) -> list[Shape]:
    """The tiles that so many pairs can fill, from small to large; or else the stated one."""
    shape, stated = facts.size or (64, 64), facts.tile
    if shape[0] % 8 or shape[1] % 8:
        raise DcnetError(
            f"Each side of an adaptive scan must be a multiple of 8, not {shape[0]} x {shape[1]}."
        )
    sides = (_SMALLEST_TILE[facts.basis or "walsh"] << power for power in range(7))
    tiles = [stated] if stated else [(math.gcd(n, shape[0]), math.gcd(n, shape[1])) for n in sides]
    each = _FEWEST_IN_A_STATED_TILE if stated else _FEWEST_IN_A_TILE
    needed = {tile: math.prod(shape) // math.prod(tile) * each for tile in tiles}
    if pairs < (fewest := max(min(needed.values()), FEWEST_MASKS // 2)):
        raise DcnetError(
            f"{2 * pairs} masks are too few for one round of a {shape[0]} x {shape[1]} scan, "
            f"which takes {2 * fewest}."
        )
    return [tile for tile in needed if needed[tile] <= pairs]


def best_tile(facts: CameraFacts, pairs: int, noise: Noise) -> Shape:
    """The smallest tile whose patterns stand well above the noise that comes from elsewhere.

    Shot noise costs a small pattern no more than a large one. Read noise and room light do.
    """
    shape, tiles = facts.size or (64, 64), tiles_for(facts, pairs)
    prior, pixel = shipped_prior(shape), max(noise.light, 0) / math.prod(shape)
    assert isinstance(prior, SpectralPrior)
    weakest = prior.spectrum.flatten().topk(min(pairs, math.prod(shape))).values[-1]
    unavoidable = noise.shot * pixel + _SMOOTHER * float(weakest) * (pixel / prior.grey) ** 2
    unclipped = [t for t in tiles if _BRIGHTEST_TILE * pixel * math.prod(t) / 2 < noise.ceiling]
    tiles = unclipped or tiles[:1]
    quiet = (t for t in tiles if 2 * noise.steady / math.prod(t) <= _TOLERATED * unavoidable)
    return next(quiet, tiles[-1])
