"""What each term costs in one run: how unlikely it is, before the readings have their say."""

from collections.abc import Sequence

import numpy as np

from dcnet.calibration.choice import Options
from dcnet.calibration.terms import COST, Term, spans_of
from dcnet.model.readings import RunModel
from dcnet.optics.layouts import PlusHalves

# In nats: a term that is to be expected, and a drift of the dimmer of the lamp and the room.
_EXPECTED_COST, _DIMMER_COST = 0.75, 3.0
# A term that a scene could mimic, and that keeps coming and going, has not earned its place.
_MOST_EXITS = 3


class Prices:
    """The options among `terms` for each frame of `readings` (frames, 1, R).

    Attributes:
        expects_offset: (frames, 1), whether lone readings are no counts, and have no stated dark
            level. They have then passed an amplifier, whose zero is nothing special.
        needs_offset: whether the offset is always on. Under plus halves, the all-on reading's own
            noise is an offset of all the values.
        may_clip: whether the last term is the largest readings' own, and may still be chosen.
    """

    def __init__(self, model: RunModel, terms: Sequence[Term], readings: np.ndarray) -> None:
        self._model, self._terms, names = model, terms, [term.name for term in terms]
        has_offset, self.may_clip = names[:1] == ["offset"], "clipped" in names
        self.needs_offset = has_offset and isinstance(model.layout, PlusHalves)
        self.expects_offset = (readings % 1 > 0).any(-1) & (has_offset and terms[0].field == "dark")
        self._has_lamp_and_room = "drift" in names and "background" in names
        self._exits, self._room_is_brighter = np.zeros(len(terms), int), np.zeros((0, 1), bool)

    def note_exits(self, left: np.ndarray) -> None:
        """Count which terms (frames, T) were chosen in one pass and not in the next."""
        if not self._model.shows_detector:
            self._exits += left.any(0)

    def options(self, amounts: np.ndarray, peak: np.ndarray) -> Options:
        """For the present θ (frames, K), and the light (frames, 1) of the brightest reading."""
        terms, rungs = self._terms, 1 + max((len(term.sizes) for term in self._terms), default=1)
        sizes, costs = (
            np.zeros((*amounts.shape, rungs)),
            np.full((len(peak), len(terms), rungs), np.inf),
        )
        costs[..., 0] = 0
        if not len(self._room_is_brighter):
            self._room_is_brighter = abs(amounts[:, :1]) > peak
        is_slow = np.zeros_like(peak, bool)
        for place, (term, span) in enumerate(spans_of(terms)):
            if term.field == "carry_over":
                is_slow = amounts[:, span] != 0
            if self._exits[place] < _MOST_EXITS and (term.name != "clipped" or self.may_clip):
                on, unit = slice(1, len(term.sizes) + 1), peak**term.power
                if term.adds_light:
                    # Light may be added in any amount, so the prior widens to what was found.
                    unit = np.maximum(unit, abs(amounts[:, span, None]).max(1) / term.sizes.max())
                sizes[:, span, on] = unit[..., None] * term.sizes.T
                costs[:, place, on] = self._cost(term, is_slow)
        if self.needs_offset:
            costs[:, 0, :2] = np.inf, 0
        owners = np.repeat(np.arange(len(terms)), [term.count for term in terms])
        return Options(owners, sizes, costs)

    def _cost(self, term: Term, is_slow: np.ndarray) -> np.ndarray | float:
        if term is self._terms[0]:
            return np.where(self.expects_offset, _EXPECTED_COST, term.cost)
        if term.name in ("drift", "background") and self._has_lamp_and_room:
            # Without references, masks that mimic faults cannot tell the two apart at all.
            extra = _DIMMER_COST if self._model.shows_detector else np.inf
            return term.cost + np.where(self._room_is_brighter == (term.name == "drift"), extra, 0)
        if term.name != "saturation":
            return term.cost
        # The first readings show it together with a carry-over, which its absence would bias.
        cost = np.where(is_slow & (term.field == "softness"), _EXPECTED_COST, term.cost)
        if not self._model.spares.freedom:
            # Among masks of equal light it looks just like an offset, which is the milder repair.
            cost = cost + COST / 2
        # A smooth response leaves the largest readings their noise. A ceiling makes them equal.
        return cost + 2 * COST * (self.may_clip and self._terms[-1].shapes.sum(-1) > 2)
