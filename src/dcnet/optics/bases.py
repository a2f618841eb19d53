"""Complete sets of patterns, applied without building the N x N matrix."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, cached_property, reduce

import torch
from torch import Tensor

from dcnet.errors import DcnetError
from dcnet.optics import matrices
from dcnet.runtime import Constant

Shape = tuple[int, int]
Solver = Callable[[Tensor, Tensor], Tensor]


class Basis(ABC):
    """K patterns P of `shape` (h, w), each shown as two non-negative halves, P = P⁺ - P⁻.

    Attributes:
        count: K.
        orthogonal: whether P Pᵀ is diagonal.
        complementary: whether P⁺ + P⁻ = 1, so that every pair collects all the light.
        ill_conditioned: whether iterative solvers are slow on it, as they are on local patterns.
        grid: the rows down and across, if pattern (u, v) has the index u · grid[1] + v.
        sequencies: for Hadamard patterns, the sign changes of each row down and each row across.
        plane_waves: whether the patterns are cos(θ - π/4), for the phases θ of each frequency.
        in_tiles: whether it is an adaptive scan's, whose patterns are chosen anew for each scene.
        learned: whether gradients reach the patterns, through `forward` and `adjoint`.
    """

    name: str
    shape: Shape
    count: int
    orthogonal: bool
    complementary: bool
    ill_conditioned = True
    grid: Shape | None = None
    sequencies: tuple[Tensor, Tensor] | None = None
    plane_waves = learned = in_tiles = False

    @abstractmethod
    def forward(self, images: Tensor) -> Tensor:
        """P f, from (..., h, w) to (..., K)."""

    @abstractmethod
    def adjoint(self, coefficients: Tensor) -> Tensor:
        """Pᵀ y, from (..., K) to (..., h, w)."""

    @abstractmethod
    def weighted_norms(self, weights: Tensor) -> Tensor:
        """Σₓ weights(x) Pₖ(x)² for each pattern k, from (h, w) to (K,)."""

    @property
    @abstractmethod
    def magnitudes(self) -> Basis:
        """The patterns |P|."""

    @property
    @abstractmethod
    def on_cosines(self) -> Basis:
        """P Dᵀ: the same patterns, acting on an image's orthonormal DCT coefficients."""

    def light(self, images: Tensor) -> Tensor:
        """(P⁺ + P⁻) f, the light that each pair collects, from (..., h, w) to (..., K)."""
        if self.complementary:
            return images.sum((-2, -1))[..., None].expand(*images.shape[:-2], self.count)
        return self.magnitudes.forward(images)

    @cached_property
    def norms(self) -> Constant:
        """‖Pₖ‖², shaped (K,)."""
        return Constant(self.weighted_norms(torch.ones(self.shape, dtype=torch.float64)))

    def inverse(self, coefficients: Tensor) -> Tensor:
        """The image that has these coefficients. For orthogonal bases only."""
        return self.adjoint(coefficients / self.norms.like(coefficients))

    def images(self, indices: Tensor) -> Tensor:
        """The patterns `indices` (E,) themselves, shaped (E, h, w), in float64."""
        return self.adjoint(torch.nn.functional.one_hot(indices, self.count).double())

    def arrays(self) -> dict[str, Tensor]:
        """What must be stored, beside the name and the shape, to make this basis again."""
        return {}

    def stationary_solver(self, spectrum: Tensor) -> Solver | None:
        """A fast map from r (..., K) and s² (..., 1) to (P C Pᵀ + s² w)⁻¹ r, if the basis has one.

        C has the variances `spectrum` (h, w) on the DCT, and w is each pattern's light over the
        mean. The map is exact for a flat spectrum, and may be approximate for others.
        """
        return None

    @cached_property
    def signed(self) -> bool:
        """Whether some pattern is negative somewhere, and so needs a minus half."""
        white = torch.ones(self.shape, dtype=torch.float64)
        both = self.magnitudes.forward(white) if not self.plane_waves else white.sum()
        return bool((both - self.forward(white) > 1e-6).any())

    @cached_property
    def originals(self) -> Tensor:
        """For each pattern, the first one that equals it, or -1 if it is all off: (K,)."""
        return torch.arange(self.count)

    @cached_property
    def unshifted(self) -> Tensor:
        """For each pattern, the one that it is a shift of, where the basis is made so: (K,)."""
        return torch.arange(self.count)

    @cached_property
    def _flat(self) -> tuple[int | None, float]:
        # By Cauchy and Schwarz, (Σ P)² = N Σ P² only for a pattern that is the same everywhere.
        sums = self.forward(torch.ones(self.shape).double()).detach()
        pixels = math.prod(self.shape)
        flat = ((sums > 0) & (sums**2 > (1 - 1e-9) * pixels * self.norms.value)).nonzero()[:, 0]
        return (int(flat[0]), float(sums[flat[0]]) / pixels) if len(flat) else (None, 1.0)

    @property
    def flat(self) -> int | None:
        """The pattern that is `flat_level` everywhere, if any. At level 1 it is all on."""
        return self._flat[0]

    @property
    def flat_level(self) -> float:
        return self._flat[1]

    @cached_property
    def in_sequency_order(self) -> bool:
        """Whether these are Walsh patterns: Hadamard patterns, numbered by their sign changes."""
        return bool(self.sequencies) and all(
            changes.equal(torch.arange(len(changes))) for changes in self.sequencies or ()
        )


class SeparableBasis(Basis):
    """Pattern u w + v is Σₜ outer(Aₜ[u], Bₜ[v]), so that P f = Σₜ Aₜ f Bₜᵀ.

    Plane waves take two terms; every other basis takes one.
    """

    orthogonal = True

    def __init__(
        self, name: str, terms: Sequence[tuple[Tensor, Tensor]], complementary: bool = False
    ) -> None:
        self.name, self.complementary = name, complementary
        self.terms = [(Constant(down), Constant(across)) for down, across in terms]
        self.shape = self.grid = (len(terms[0][0]), len(terms[0][1]))
        self.count, self.plane_waves = math.prod(self.shape), len(terms) == 2
        factors = [factor for term in terms for factor in term]
        self.ill_conditioned = all((factor == 0).double().mean() > 0.3 for factor in factors)
        if all((factor.abs() == 1).all() for factor in factors):
            self.sequencies = matrices.sign_changes(factors[0]), matrices.sign_changes(factors[1])

    def forward(self, images: Tensor) -> Tensor:
        products = (a.like(images) @ (images @ b.like(images).T) for a, b in self.terms)
        return reduce(torch.add, products).flatten(-2)

    def adjoint(self, coefficients: Tensor) -> Tensor:
        grid = coefficients.unflatten(-1, self.shape)
        return reduce(torch.add, (a.like(grid).T @ (grid @ b.like(grid)) for a, b in self.terms))

    def weighted_norms(self, weights: Tensor) -> Tensor:
        squared = [
            (a.value * c.value, b.value * d.value) for a, b in self.terms for c, d in self.terms
        ]
        return SeparableBasis(self.name, squared).forward(weights)

    @cached_property
    def magnitudes(self) -> Basis:
        [(down, across)] = self.terms
        return SeparableBasis(self.name, [(down.value.abs(), across.value.abs())])

    @cached_property
    def on_cosines(self) -> Basis:
        down, across = map(matrices.orthonormal_cosines, self.shape)
        return SeparableBasis(
            self.name, [(a.value @ down.T, b.value @ across.T) for a, b in self.terms]
        )


class MatrixBasis(Basis):
    """A user's own patterns, shaped (K, h, w), orthogonal or not."""

    name = "matrix"
    orthogonal = False

    def __init__(self, patterns: Tensor) -> None:
        self.patterns, self.learned = patterns.detach(), patterns.requires_grad
        self.count, self.shape = len(patterns), (patterns.shape[1], patterns.shape[2])
        self.complementary = bool((patterns.abs() == 1).all())
        self._rows = Constant(patterns.flatten(1))

    def forward(self, images: Tensor) -> Tensor:
        return images.flatten(-2) @ self._rows.like(images).T

    def adjoint(self, coefficients: Tensor) -> Tensor:
        return (coefficients @ self._rows.like(coefficients)).unflatten(-1, self.shape)

    def weighted_norms(self, weights: Tensor) -> Tensor:
        return self._rows.like(weights).detach().square() @ weights.flatten()

    def images(self, indices: Tensor) -> Tensor:
        return self.patterns[indices].double()

    def arrays(self) -> dict[str, Tensor]:
        return {"matrix": self.patterns}

    @cached_property
    def signed(self) -> bool:
        return bool(self.patterns.min() < 0)

    @cached_property
    def originals(self) -> Tensor:
        first: dict[bytes, int] = {}
        rows = enumerate(self.patterns.contiguous().numpy())
        found = [first.setdefault(hashlib.sha1(row).digest(), index) for index, row in rows]
        return torch.tensor(found).where(self.patterns.flatten(1).any(1), -1)

    @cached_property
    def magnitudes(self) -> Basis:
        return MatrixBasis(self.patterns.abs())

    @cached_property
    def on_cosines(self) -> Basis:
        return MatrixBasis(dct(self.shape).forward(self.patterns.double()).view_as(self.patterns))


_ONE_DIMENSIONAL = {
    "walsh": matrices.walsh,
    "hadamard": matrices.hadamard,
    "dct": matrices.cosines,
    "haar": matrices.haar,
    "raster": matrices.identity,
}
_BUILT_BY_DOUBLING = ("walsh", "hadamard", "haar")


def is_power_of_two(shape: Shape) -> bool:
    return not any(side & (side - 1) for side in shape)


@cache
def make_basis(name: str, shape: Shape) -> SeparableBasis:
    """The basis `walsh`, `hadamard`, `dct`, `fourier`, `haar` or `raster`."""
    if name in _BUILT_BY_DOUBLING and not is_power_of_two(shape):
        raise DcnetError(
            f"Each side of {name} patterns must be a power of two, not {shape[0]} x {shape[1]}."
        )
    if name == "fourier":
        # Real plane waves cos(a + b - π/4), shown as (1 ± wave) / 2 as phase-shift cameras do.
        a, b = map(matrices.fourier_phases, shape)
        b = b - math.pi / 4
        return SeparableBasis(name, [(a.cos(), b.cos()), (-a.sin(), b.sin())], complementary=True)
    if name not in _ONE_DIMENSIONAL:
        raise DcnetError(f"Unknown basis {name!r}. Choose fourier, {', '.join(_ONE_DIMENSIONAL)}.")
    down, across = map(_ONE_DIMENSIONAL[name], shape)
    is_binary = bool((down.abs() == 1).all() and (across.abs() == 1).all())
    return SeparableBasis(name, [(down, across)], complementary=is_binary)


def wave_indices(frequencies: Tensor, shape: Shape) -> Tensor:
    """The places (...,) in the `fourier` basis of signed `frequencies` (..., 2), (u, v)."""
    down, across = (
        (matrices.frequencies(side) % side).argsort()[frequencies[..., axis] % side]
        for axis, side in enumerate(shape)
    )
    return down * shape[1] + across


def conjugates(shape: Shape) -> Tensor:
    """For each pattern of the `fourier` basis, the one of the opposite frequency: (K,)."""
    return wave_indices(-torch.cartesian_prod(*map(matrices.frequencies, shape)), shape)


@cache
def dct(shape: Shape) -> SeparableBasis:
    """The orthonormal two-dimensional DCT-II, whose adjoint is its inverse."""
    down, across = map(matrices.orthonormal_cosines, shape)
    return SeparableBasis("orthonormal dct", [(down, across)])
