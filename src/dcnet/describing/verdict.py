"""Weighs every account of a run's readings, and takes one or stops.

The accounts are each candidate camera, the same with a mishap, and an order that is in no list.
A stated camera meets the same rivals as an inferred one, but has a head start.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dcnet.describing import causes
from dcnet.describing.candidates import (
    DIFFERENT,
    Candidate,
    alternated,
    candidates,
    finalists,
    reach_of,
    slipped,
)
from dcnet.describing.causes import Preview, Undecided
from dcnet.describing.implausible import objection_to
from dcnet.describing.orderings import other_walks
from dcnet.describing.scene_model import BANDS
from dcnet.errors import DcnetError

# The most weight that other pictures may have.
_DOUBT = 0.05
# In nats: the lead of what the user states, and the support that shows a rival to be a scene.
_HEAD_START, _A_SCENE = 6.5, 5.0
# In nats: the most that one cue may count; and what steadier sums gain for each value, at least.
_CLEAR, _STEADIER_EACH = 10.0, 0.05
# The model is rough, so a difference of evidence counts for less where there is much of it, in
# nats or in values. The critic sees much that the model does, so it counts in part beside it.
_TRUSTED_NATS, _PLENTY, _CRITIC = 22.0, 500, 0.3
# Log-odds before the data. An order in no list most likely shows coarse patterns first.
_UNLISTED, _UNLISTED_BY_ROWS, _OTHER_SIZE = -1.5, -4.5, -6.0
# A band with less evidence than this is taken to be scrambled.
_MISFIT = -10.0
_SHOWN = 8


@dataclass(frozen=True)
class _Unknown:
    """An account that has no picture."""

    evidence: float
    prior: float = 0.0
    support: float = 0.0


Account = Candidate | _Unknown


def _odds(account: Account, other: Candidate) -> float:
    """The log-odds of an account against a candidate."""
    softness = 1 + max(account.support, other.support, 0) / _TRUSTED_NATS
    odds = (account.evidence - other.evidence) / softness + account.prior - other.prior
    # The critic takes time, and is asked only where it could matter.
    if isinstance(account, Candidate) and odds > -_CLEAR:
        odds += _CRITIC * account.looks_better_than(other)
    return odds


def _leader(field: list[Candidate]) -> Candidate:
    strongest = max(field, key=lambda each: each.evidence)
    return max(field, key=lambda each: _odds(each, strongest))


def _objection(best: Candidate, accounts: list[Account]) -> Account | None:
    """The strongest account with another picture, unless those have little weight together."""
    odds = np.array([_odds(each, best) for each in accounts])
    differs = np.array([
        isinstance(each, _Unknown) or (weight > -12 and best.misplaced_by(each) > DIFFERENT)
        for each, weight in zip(accounts, odds, strict=True)
    ])  # fmt: skip
    weights = np.exp(odds - odds.max())
    if weights @ differs < _DOUBT * weights.sum():
        return None
    return accounts[np.where(differs, odds, -np.inf).argmax()]


def _with_neighbours(field: list[Candidate]) -> list[Candidate]:
    """The finalists, and the mishaps that only the shapes of the best of them could show."""
    best = _leader(ranked := finalists(field))
    split, way = best.split, best.split.way
    if walks := other_walks(best.ordering):
        ranked += candidates([split], walks)
    if split.series.timed and best.ordering.basis.complementary and not way.is_faulty:
        ranked += slipped(best)
        if way.each == 2 and not way.halves:
            ranked += map(alternated, {best, *(c for c in ranked[:3] if c.split.way == way)})
    return ranked


def _unknowns(field: list[Candidate]) -> Iterator[_Unknown]:
    """Orders that put the same sizes in each band as a candidate does, and no order at all."""
    for each in field:
        prior = _UNLISTED if each.ordering.places[:, :16].max() < 12 else _UNLISTED_BY_ROWS
        yield _Unknown(each.sizes, each.prior + prior)
    for split in {each.split for each in field}:
        yield _Unknown(split.without_order, split.way.odds)


def _has_scrambled_bands(candidate: Candidate) -> bool:
    """Whether the picture would differ without the bands that make no scene."""
    energy = candidate.signal * np.nan_to_num(candidate.split.values)
    by_band = np.bincount(candidate.ordering.bands, energy, BANDS)
    return by_band[candidate.shapes.evidence < _MISFIT].sum() > DIFFERENT * by_band.sum()


def infer(field: list[Candidate]) -> Candidate:
    """The candidate that is clearly right. It may still have a mishap.

    Raises:
        DcnetError: with the likeliest cause, if there is none.
    """
    ranked = _with_neighbours(field)
    best = _leader(ranked)
    # Which camera it is can wait, if they all agree on the mishap.
    others = [c for c in ranked if not c.split.way.shares_mishap_with(best.split.way) or c is best]
    objection = _objection(best, [*others, *_unknowns(field)])
    if not (objection or _has_scrambled_bands(best)):
        return best
    cause = causes.RIVALS if isinstance(objection, Candidate) else causes.UNLISTED
    if cause == causes.UNLISTED and best.split.series.follows_itself:
        raise DcnetError(causes.NO_PATTERNS)
    raise _undecided(cause, best, ranked)


def _overrules(rival: Candidate, stated: Candidate) -> bool:
    """Whether a rival gives another picture, and clearly beats the stated one.

    Any values are those of some image, so a strange scene is no reason to stop. The rival must be
    a scene, or make the sums of pairs or steps steadier.
    """
    own, other = stated.split, rival.split
    if other.way == own.way and rival.sizes < stated.sizes - reach_of(len(own.values)):
        return False
    gain, count = rival.evidence - stated.evidence, len(own.values)
    is_alike = (other.way.each, other.entries) == (own.way.each, own.entries)
    is_steadier = is_alike and other.rest > own.rest + _CLEAR + _STEADIER_EACH * count
    is_a_scene = rival.support > (0 if is_alike else max(stated.support, 0) + _A_SCENE)
    if gain < -_CLEAR or not (is_a_scene or is_steadier):
        return False
    # Mostly noise has a little support under some order. The critic must then see a scene too.
    if is_alike and not is_steadier and rival.support < -2 * rival.looks.alone:
        return False
    looks = rival.looks_better_than(stated) + rival.looks.alone - stated.looks.alone
    # Sums show that the readings are out of step, even if they do not show where.
    lead = min(gain / (2 + count / _PLENTY), _CLEAR) + (max(looks, 0) if is_steadier else looks)
    lead += (other.way.odds - own.way.odds) / 2
    lead += _OTHER_SIZE * (rival.ordering.basis.shape != stated.ordering.basis.shape)
    misplaced = (a.misplaced_by(b) for a, b in ((stated, rival), (rival, stated)))
    return lead > _HEAD_START and max(misplaced) > DIFFERENT


def check(own: list[Candidate], others: list[Candidate] | None) -> Candidate:
    """The best of the candidates that have the stated order, or a rival that is clearly right.

    Args:
        others: all other cameras and mishaps. None takes the user's word.

    Raises:
        DcnetError: if the readings contradict the stated camera, and no rival is clearly right.
    """
    stated = _leader(ranked := finalists(own))
    if _objection(stated, [*ranked]):
        raise _undecided(causes.RIVALS, stated, ranked)
    if others is None:
        return stated
    ranked = [*_with_neighbours(own), *finalists(others)]
    rivals = [each for each in ranked if _overrules(each, stated)]
    # With and without its drift, the stated camera has several forms. One that stands is enough.
    forms = (c for c in own if c.ordering is stated.ordering and c.split.way == stated.split.way)
    if not (rivals and all(any(_overrules(each, form) for each in ranked) for form in forms)):
        if cause := objection_to(stated):
            raise _undecided(causes.refusal(cause), stated, ranked)
        return stated
    # The user more likely has the order right and the timing wrong, than both wrong.
    agreeing = [c for c in rivals if c.ordering.facts.order is stated.ordering.facts.order]
    for field, unknowns in ((agreeing, []), (rivals, [*_unknowns(own + others)])):
        if field and (best := _leader(field)).support > _A_SCENE and not objection_to(best):
            is_beaten = any(_overrules(each, best) for each in ranked)
            if not (is_beaten or _objection(best, [*field, *unknowns])):
                return best
    raise _undecided(causes.refusal(causes.CONTRADICTED), _leader(ranked), ranked)


def _undecided(cause: str, best: Candidate, ranked: list[Candidate]) -> Undecided:
    shown: dict[str, Preview] = {}
    for each in sorted(ranked, key=lambda each: -_odds(each, best)):
        if len(shown) < _SHOWN and (label := causes.label_of(each)) not in shown:
            shown[label] = Preview(each.picture(), label, _odds(each, best))
    if cause == causes.RIVALS:
        close = [each.options for each in shown.values() if each.odds > -4]
        cause += "".join(f"\n  {options}" for options in close[:4])
    return Undecided(cause, list(shown.values()))
