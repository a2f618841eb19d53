"""Finds the basis, order and size of a run that does not record them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from dcnet.errors import DcnetError
from dcnet.imaging.repairs import baseline
from dcnet.imaging.spectrum import SpectrumModel, generic_prior
from dcnet.optics.bases import Shape, make_basis
from dcnet.optics.orders import fixed_order
from dcnet.optics.patterns import Patterns
from dcnet.priors.bound import BoundPrior
from dcnet.settings import LARGEST_SIDE

# Each (basis, order), and its head start in log-likelihood for being common.
USUAL = {
    ("walsh", "zigzag"): 6.0,
    ("walsh", "natural"): 6.0,
    ("hadamard", "natural"): 6.0,
    ("hadamard", "zigzag"): 0.0,
    ("walsh", "square"): 0.0,
    ("walsh", "cake"): 0.0,
}
_CLEAR_LEAD = 4.0
_HOPELESS = 60.0
_SCORED_PATTERNS = 1023


@dataclass(frozen=True)
class Candidate:
    """One way to read a run. Costs are negative log-likelihoods, of all but the first pattern."""

    patterns: Patterns
    order: str

    def __str__(self) -> str:
        height, width = self.patterns.shape
        size = height if height == width else f"[{height},{width}]"
        return f"sampling.basis={self.patterns.basis.name} sampling.order={self.order} size={size}"

    @property
    def sequence(self) -> tuple[str, str]:
        return self.patterns.basis.name, self.order

    @property
    def head_start(self) -> float:
        """The log odds before the data: common orders, complete runs, then a side of 64."""
        complete = len(self.patterns) == self.patterns.basis.count
        return USUAL.get(self.sequence, 0.0) + 2 * complete + (self.patterns.shape == (64, 64))

    @cached_property
    def _prior(self) -> BoundPrior:
        scored = Patterns(self.patterns.basis, self.patterns.indices[1 : 1 + _SCORED_PATTERNS])
        if scored.basis.name in ("walsh", "hadamard"):
            # On one grid, the same patterns cost the same whatever size they are said to be.
            scored = scored.as_walsh((max(64, scored.shape[0]), max(64, scored.shape[1])))
        return generic_prior(scored.shape).bind(scored)

    def cost_of_sizes(self, values: np.ndarray) -> float:
        """The cost of `values` (M,) as independent coefficients. It is quick, and ignores signs."""
        return float(SpectrumModel(self._prior.variances.value.numpy()).fit(values[None])[1].min())

    def cost(self, values: np.ndarray) -> np.ndarray:
        """The cost (runs,) of `values` (runs, M), with the correlations that make images smooth."""
        solver = self._prior.decomposition
        assert solver
        independent = solver.rotate(torch.from_numpy(values)).numpy()
        return SpectrumModel(solver.eigenvalues.value.numpy()).fit(independent)[1].min(1)


def possible_shapes(count: int) -> list[Shape]:
    """The squares that `count` patterns could come from, up to 64 or the least that holds them."""
    sides = [side for side in (16, 32, 64, 128, 256, LARGEST_SIDE) if side * side >= count]
    if not sides:
        raise DcnetError(
            f"{count} patterns are more than a {LARGEST_SIDE} x {LARGEST_SIDE} image has."
        )
    return [(side, side) for side in sides if side <= max(64, sides[0])]


def candidates(
    count: int, shapes: list[Shape], basis: str | None, order: str | None
) -> list[Candidate]:
    """The usual readings of `count` patterns that agree with what is known."""
    bases = [basis] if basis else ["walsh", "hadamard"]
    usual = [(b, o) for b, o in USUAL if b in bases and order in (None, o)]
    return [
        Candidate(Patterns(full, fixed_order(name, full)[:count]), name)
        for basis_name, name in usual or [(bases[0], order or "zigzag")]
        for full in (make_basis(basis_name, shape) for shape in shapes)
    ]


def choose(
    differences: np.ndarray, noise: float | None, options: list[Candidate], verify: bool
) -> Candidate:
    """The option under which `differences` (M,) are clearly the likeliest natural scene.

    Args:
        noise: the differences' noise variance, if it is known.
        verify: also ask whether the true order might be none of the options.
    """
    # Plus halves alone sit on a large, perhaps drifting, offset. The all-on pattern tells nothing.
    values = np.nan_to_num(differences - baseline(differences))[1 : 1 + _SCORED_PATTERNS]
    rough = {option: option.cost_of_sizes(values) for option in options}
    finalists = [option for option in options if rough[option] <= min(rough.values()) + _HOPELESS]
    costs = {o: float(o.cost(values[None])[0]) - o.head_start for o in finalists}
    best, *others = sorted(costs, key=costs.__getitem__)
    # The same order at another size shows the same picture, so it is no rival.
    rivals = [option for option in others if option.sequence != best.sequence]
    close = rivals and costs[rivals[0]] - costs[best] < _CLEAR_LEAD
    if close or (verify and not _is_scene(values, noise, best)):
        listed = "".join(f"\n  {option}" for option in [best, *others][:4])
        raise DcnetError(
            "The file does not record its pattern order, and no usual order is clearly right. "
            f"Give sampling.order=FILE with the patterns' indices, or one of:{listed}"
        )
    return best


def _is_scene(values: np.ndarray, noise: float | None, option: Candidate) -> bool:
    """Whether the signs of `values` make a smoother image than random signs would.

    An unknown order can resemble a usual one in the sizes of its coefficients, but not in their
    signs. Very noisy data cannot tell, and pass.
    """
    signs = np.random.default_rng(0).choice([-1, 1], (16, len(values)))
    observed, shuffled = option.cost(values[None])[0], option.cost(signs * values).mean()
    sizes = option.cost_of_sizes(values)
    bright = noise is not None and np.median(np.square(values)) > 2 * noise
    if bright and shuffled - observed < 2 * _CLEAR_LEAD:
        return False
    return bool(observed - sizes < max(0.35 * (shuffled - sizes), 3 * _CLEAR_LEAD))
