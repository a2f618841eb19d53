"""Patterns of equal rank, which each lab's sorting routine puts in an order of its own."""

from dataclasses import replace

import numpy as np

from dcnet.describing.candidates import DIFFERENT, Candidate, candidates
from dcnet.optics.matrices import frequencies
from dcnet.optics.orders import rank

_IN_RINGS = ("cake", "diagonals", "diamond", "circle")
# Labs make these orders by sorting, and many patterns share each rank.
_OFTEN_SORTED = ("cake", "diagonals")
_SHUFFLES = 4
# A shorter run cannot show its ties. Nor can noise or a texture, whose values do not fall by this
# factor in their median square, from the first eighth of the run to its second half.
_FEWEST, _FALL = 256, 4.0
# With the right ties, a scene leads shuffled ones by more nats than this for each value.
_LEAD_EACH, _MOST_NEEDED = 0.05, 40.0


def are_unconfirmed(stated: Candidate) -> bool:
    """Whether a clear signal makes hardly more of a scene than it does with its ties shuffled."""
    ordering, values = stated.ordering, stated.split.values
    is_sorted = isinstance(ordering.facts.order, str) and ordering.facts.order in _OFTEN_SORTED
    if not (is_sorted and ordering.basis.in_sequency_order and len(values) >= _FEWEST):
        return False
    needed = min(_LEAD_EACH * len(values), _MOST_NEEDED)
    early, late = values[1 : len(values) // 8], values[len(values) // 2 :]
    if stated.support > needed or not _power(early) > _FALL * _power(late):
        return False
    ranks, rng = rank(str(ordering.facts.order), *ordering.places), np.random.default_rng(0)
    shuffled = [values[np.argsort(ranks + rng.random(len(ranks)))] for _ in range(_SHUFFLES)]
    if np.mean([stated.misplaced_in(each) for each in shuffled]) <= DIFFERENT:
        return False
    others = candidates([replace(stated.split, values=each) for each in shuffled], [ordering])
    # A bar chart shows its ties by its sizes, and most other scenes by their shapes.
    leads = [(stated.sizes - each.sizes, stated.support - each.support) for each in others]
    return bool(np.mean(leads, 0).max() < needed)


def _power(values: np.ndarray) -> float:
    return float(np.median(np.nan_to_num(values) ** 2))


def other_scans(best: Candidate) -> list[Candidate]:
    """A Fourier scan of the same rings, with each walked by columns or by angle, not by rows."""
    ordering = best.ordering
    if (name := str(ordering.facts.order)) not in _IN_RINGS:
        return []
    rows = np.divmod(ordering.indices[::2], ordering.basis.shape[1])
    u, v = (frequencies(n).numpy()[row] for n, row in zip(ordering.basis.shape, rows, strict=True))
    walks = [(u, v), (u, -v), (np.arctan2(u, v),), (np.arctan2(v, u),)]
    both = np.arange(len(ordering.indices)).reshape(-1, 2)
    places = [both[np.lexsort((*keys, rank(name, u, v)))].ravel() for keys in walks]
    others = [
        replace(ordering, indices=ordering.indices[each], places=ordering.places[:, each])
        for each in places
    ]
    return [
        each for each in candidates([best.split], others) if best.misplaced_by(each) > DIFFERENT
    ]
