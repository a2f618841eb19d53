"""The terms that a fit may add to the bench. Each is a few numbers that set one of its fields."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from dcnet.model.readings import model_of
from dcnet.optics.layouts import Layout, PhaseSteps

# In nats: how much better a term must explain the readings, beyond the price of its own numbers.
COST = 6.0
_SHORTEST_RUN = 64
_SHADOWS = 128


@dataclass(frozen=True)
class Term:
    """Adds Σₖ θₖ shapesₖ(t) to a `field` of the Bench, for θₖ ~ Normal(0, (size · peak^power)²).

    `peak` is the light of the brightest reading.

    Attributes:
        name: the repair that it is.
        shapes: (k, R), or (1, 1) for a constant.
        sizes: (rungs, k), those to choose from. Zero leaves a shape out.
        limits: of θ, in the same units.
        cost: in nats. Of two terms that explain the readings equally well, the cheaper is taken.
    """

    name: str
    field: str
    shapes: np.ndarray
    sizes: np.ndarray
    power: int = 1
    limits: tuple[float, float] | None = None
    cost: float = COST

    @property
    def count(self) -> int:
        return self.shapes.shape[-2]

    @property
    def stage(self) -> int:
        """A fit tries the terms of a lower stage first."""
        return {"carry_over": 1, "start": 1, "saturation": 2, "clipped": 1}.get(self.name, 0)

    @property
    def adds_light(self) -> bool:
        """Whether it may be of any size, and differs from one spectral bin to the next."""
        return self.power == 1

    def taken_at(self, times: np.ndarray) -> Term:
        """The term for readings that were taken in another order; see `Bench.times`."""
        is_a_curve = self.name in ("drift", "background", "shadows")
        return replace(self, shapes=self.shapes[:, times]) if is_a_curve else self


CONSTANT = np.ones((1, 1))


def spans_of(terms: Sequence[Term]) -> Iterator[tuple[Term, slice]]:
    """Each term, with the place of its θ among those of all."""
    first = 0
    for term in terms:
        yield term, slice(first, first := first + term.count)


@lru_cache(maxsize=8)
def terms_of(layout: Layout, timed: bool, knows_dark: bool) -> tuple[Term, ...]:
    """Every term that a run of this layout can show. The first is its constant offset."""
    model, count = model_of(layout), layout.reading_count
    # Once the dark level is stated, what is left is light, and so passes the detector's response.
    steady = "room" if knows_dark else "dark"
    if layout.masks_each == 1:
        terms = [Term("offset", steady, CONSTANT, CONSTANT, cost=COST - 1)]
    else:
        # What both halves hold cancels in their value. Halves that are not equal do not.
        terms = [Term("dark", steady, CONSTANT, CONSTANT, cost=2)] * bool(layout.shared_by_all)
        halves = np.resize([1.0, 0.0] if layout.readings_each == 2 else [1.0], (1, count))
        if model.spares.unlit_count:
            halves -= model.spares.of(halves)[1] / model.spares.per_dark
        terms += [Term("offset", "room", halves, 0.01 * CONSTANT)] * (
            not isinstance(layout, PhaseSteps)
        )

    if model.shows_detector:
        if timed:
            terms.append(Term("carry_over", "carry_over", CONSTANT, 0.2 * CONSTANT, 0, (0, 0.9)))
            terms.append(Term("start", "before", CONSTANT, CONSTANT, 1, (-1.5, 1.5)))
        if layout.shared_by_all:
            terms.append(Term("saturation", "softness", CONSTANT, 0.2 * CONSTANT, -1, (-5, 0.5)))
            terms.append(
                Term("saturation", "knee", CONSTANT, 0.2 * CONSTANT, -2, (-5, 0.6), COST + 3)
            )

    # What changes slowly in a raster scan is its picture.
    if timed and count >= _SHORTEST_RUN and (model.spares.freedom or not layout.narrow):
        curves, sizes = curves_in_time(count, 6 if model.mimics_faults else 24)
        if layout.constant_sum or layout.masks_each == 1:
            terms.append(Term("drift", "source", curves, sizes, 0))
        if layout.masks_each == 1:
            terms.append(Term("background", "room", curves, sizes / 2))
            curves, sizes = curves_in_time(count, _SHADOWS)
            terms.append(Term("shadows", "room", curves[2:], 3 * sizes[1:, 2:]))
    return tuple(terms)


def peak_term(readings: np.ndarray) -> Term:
    """The rival of a smooth response: of readings (frames, 1, R), only the largest are off."""
    at_peak = readings == np.fmax.reduce(readings, -1, keepdims=True)
    at_peak &= at_peak.mean(-1, keepdims=True) < 0.5
    return Term("clipped", "room", 1.0 * at_peak, 0.3 * CONSTANT, cost=COST + 1)


def curves_in_time(count: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """A line, a parabola and cosines in time, all from zero, and sizes from smooth to rough."""
    time, turns = np.linspace(0, 1, count), np.arange(1, min(most, count // 8) + 1)
    curves = np.vstack([time, time * (1 - time), np.cos(np.pi * turns[:, None] * time) - 1])
    return curves, np.stack([np.r_[0.2, 0.2, wander / turns] for wander in (0, 1e-3, 1e-2, 0.1)])
