"""The camera of a run under a named basis: which accounts are weighed, and what comes of them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from dcnet.describing import causes, verdict
from dcnet.describing.candidates import Candidate, candidates
from dcnet.describing.implausible import ties_are_unconfirmed
from dcnet.describing.mishaps import has_values, mishaps
from dcnet.describing.orderings import Ordering, orderings, orderings_of
from dcnet.describing.series import Series
from dcnet.describing.splits import Split, Way
from dcnet.errors import DcnetError
from dcnet.optics.bases import make_basis
from dcnet.optics.camera import Camera
from dcnet.optics.facts import CameraFacts


@dataclass(frozen=True)
class Found:
    """A camera, the facts of it that no readings could show, and how the file held its pairs.

    `support` is that of its `Candidate`.
    """

    camera: Camera
    assumed: tuple[str, ...] = ()
    halves: str | None = None
    support: float = 0.0


def find_named(
    known: CameraFacts, stated: Camera | None, series: Series, check: bool, advises: bool = True
) -> Found:
    """Fill in what is not `known`, and with `check` stop if the readings contradict what is.

    Args:
        advises: whether a stop may name a mishap, once undoing that has been tried.
    """

    def agreeing(split: Split) -> list[Ordering]:
        if stated and split.entries == known.M:
            return orderings_of(stated, known)
        return orderings(replace(known, steps=split.way.steps), split.entries)

    has_order, plain = known.order is not None, _plain_splits(known, series)
    if series.is_smooth and not (has_order and (series.timed or not check)):
        raise DcnetError(causes.NO_PATTERNS)
    if stated and (not plain or series.is_plain):
        return Found(stated)
    unusual = [other for split in plain for other in mishaps(split)]
    own = [*plain, *(split for split in unusual if _is_open(split.way, known))]
    if not has_order:
        best = verdict.infer(_field([*plain, *unusual], agreeing))
    elif not check:
        best = verdict.check(_field(own, agreeing), None)
    else:
        field, faulty = _field(own, agreeing), []
        with suppress(DcnetError):
            faulty += _field([split for split in unusual if split not in own], agreeing)
        best = verdict.check(field, faulty + _other_cameras(field))
        if best.ordering not in [each.ordering for each in field + faulty] or (
            best.split.way.each not in [split.way.each for split in plain]
        ):
            raise _advised(causes.refusal(_advice(best)), best)
    if advice := causes.mishap_of(best.split) or (
        not _is_open(best.split.way, known) and _advice(best)
    ):
        if best.split.way.is_faulty and not (advises and _is_mended(best, known)):
            advice = causes.CONTRADICTED if has_order else causes.UNLISTED
        raise _advised(causes.refusal(advice) if has_order else advice, best)
    if best.ordering.facts.order is None:
        raise DcnetError(causes.OTHER_SCAN)
    if not known.size and best.ordering.may_be_a_smaller_run:
        raise DcnetError(causes.cut_short(best))
    seem_differences = best.split.layout == "differences" and not known.readings
    if check and seem_differences and series.are_magnitudes:
        raise DcnetError(causes.MAGNITUDES)
    if check and has_order and not (stated or known.ties) and ties_are_unconfirmed(best):
        raise DcnetError(causes.OTHER_TIES)
    facts = known.overridden_by(replace(best.ordering.facts, M=best.split.entries))
    facts = replace(facts, readings=known.readings or best.split.layout, steps=best.split.way.steps)
    assumed = () if best.ordering.size_shows else ("size",)
    return Found(stated or Camera(**facts.known()), assumed, best.split.way.halves, best.support)


def _plain_splits(known: CameraFacts, series: Series) -> list[Split]:
    """One for each number of readings that a pattern, or a frequency, may have."""
    if known.steps or known.readings:
        kinds = [known.step_count or (2 if known.readings == "pairs" else 1)]
    else:
        kinds = [2, 1, 3, 4] if make_basis(known.basis or "walsh", (4, 4)).plane_waves else [2, 1]
        kinds = kinds if series.timed or known.M else [1]
    count, needed = len(series.readings), (known.M or 0) * kinds[0]
    if known.M and not (kinds := [each for each in kinds if known.M * each == count]):
        raise DcnetError(causes.miscount(count, needed, needed // known.M))
    phases = known.steps if isinstance(known.steps, tuple) else None
    splits = [Split.of(series, Way(each, phases)) for each in kinds if count >= 2 * each]
    return list(filter(has_values, splits))


def _is_open(way: Way, known: CameraFacts) -> bool:
    """Whether a way may be taken without asking. Exchanged halves are mended like a fault."""
    has_other_steps = known.steps not in (None, way.steps)
    return not (way.is_faulty or has_other_steps or (way.halves == "stacked" and known.readings))


def _field(splits: list[Split], orderings: Callable[[Split], list[Ordering]]) -> list[Candidate]:
    """Every split, as it is and less its drift, under every ordering that can hold it."""
    field, problems = [], []
    for split in splits:
        try:
            field += candidates(split.centred(), orderings(split))
        except DcnetError as error:
            problems.append(error)
    if not field:
        raise [*problems, DcnetError("There are too few usable readings to tell the camera.")][0]
    return field


def _other_cameras(own: list[Candidate]) -> list[Candidate]:
    """The listed orders of the same family, under any layout that explains the series as well."""
    first = max(own, key=lambda each: each.sizes + each.prior)
    series, basis, way = first.split.series, first.ordering.basis, first.split.way
    family = CameraFacts(basis=None if basis.sequencies else basis.name)
    if not series.timed:
        return []

    def listed(split: Split) -> list[Ordering]:
        facts, found = replace(family, steps=split.way.steps), []
        if basis.sequencies and basis.shape[0] == basis.shape[1]:
            found = orderings(facts, split.entries)
            found = [o for o in found if o.size_shows and o.basis.shape != basis.shape]
        with suppress(DcnetError):
            found += orderings(replace(facts, size=basis.shape), split.entries)
        if not found:
            raise DcnetError("No listed order has so many patterns.")
        return found

    plain = Split.of(series, way)
    layouts = _plain_splits(family, series) if basis.complementary else []
    others = [
        s for s in layouts if s.way.each != way.each and s.without_order > plain.without_order
    ]
    with suppress(DcnetError):
        return _field([plain, *others], listed)
    return []


def _is_mended(best: Candidate, known: CameraFacts) -> bool:
    """Whether the run passes once the candidate's mishap is undone, as its advice would say."""
    way, series = best.split.way, best.split.series
    lost = -len(series.readings) % way.each * (sum(lag for _, lag in way.slips) < 0)
    readings = np.r_[series.readings * series.unit, [np.nan] * lost]
    readings = replace(way, halves=None).in_order(readings)[: len(readings) // way.each * way.each]
    readings = readings.reshape(way.frames, -1, way.copies).mean((0, 2))
    try:
        find_named(replace(known, M=None), None, series.of(readings), True, advises=False)
    except DcnetError:
        return False
    return True


def _advised(message: str, best: Candidate) -> DcnetError:
    """A stop that shows the picture which its advice would give."""
    way = best.split.way
    is_truncated = len(best.split.series.readings) % way.each and not way.slips
    if way.phases or way.frames > 1 or way.copies > 1 or is_truncated:
        # No bench does these, so nothing is left undecided that mending it could settle.
        return DcnetError(message)
    return causes.Undecided(message, [causes.Preview(best.picture(), causes.label_of(best), 0)])


def _advice(best: Candidate) -> str:
    if best.ordering.facts.order is None:
        return causes.OTHER_SCAN
    advice = f"They fit other options. Give {causes.options_of(best)}."
    unseen = causes.TURNED if best.split.way.steps else causes.MIRRORED
    return causes.mishap_of(best.split) or advice + unseen * (not best.split.way.halves)
