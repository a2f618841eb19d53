"""Complete sets of patterns, applied without building the N x N matrix."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache, cached_property, reduce

import torch
from torch import Tensor

from dcnet.errors import DcnetError
from dcnet.optics import matrices
from dcnet.runtime import Constant

Shape = tuple[int, int]


class Basis(ABC):
    """K patterns P of `shape` (h, w), each shown as two non-negative halves, P = P⁺ - P⁻.

    Attributes:
        count: K.
        orthogonal: whether P Pᵀ is diagonal.
        complementary: whether P⁺ + P⁻ = 1, so that every pair collects all the light.
    """

    name: str
    shape: Shape
    count: int
    orthogonal: bool
    complementary: bool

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
    def magnitudes(self) -> "Basis":
        """The patterns |P|."""

    @property
    @abstractmethod
    def on_cosines(self) -> "Basis":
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
        self.shape = (len(terms[0][0]), len(terms[0][1]))
        self.count = math.prod(self.shape)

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
        self.patterns = patterns
        self.count, self.shape = len(patterns), (patterns.shape[1], patterns.shape[2])
        self.complementary = bool((patterns.abs() == 1).all())
        self._rows = Constant(patterns.flatten(1))

    def forward(self, images: Tensor) -> Tensor:
        return images.flatten(-2) @ self._rows.like(images).T

    def adjoint(self, coefficients: Tensor) -> Tensor:
        return (coefficients @ self._rows.like(coefficients)).unflatten(-1, self.shape)

    def weighted_norms(self, weights: Tensor) -> Tensor:
        return self._rows.like(weights).square() @ weights.flatten()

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


@cache
def make_basis(name: str, shape: Shape) -> SeparableBasis:
    """The basis `walsh`, `hadamard`, `dct`, `fourier`, `haar` or `raster`."""
    if any(side < 2 or side & (side - 1) for side in shape):
        raise DcnetError(f"Image sides must be powers of two, not {shape[0]} x {shape[1]}.")
    if name == "fourier":
        # Real plane waves cos(a + b - π/4), shown as (1 ± wave) / 2 as phase-shift cameras do.
        a, b = map(matrices.fourier_phases, shape)
        b = b - math.pi / 4
        return SeparableBasis(name, [(a.cos(), b.cos()), (-a.sin(), b.sin())], complementary=True)
    if name not in _ONE_DIMENSIONAL:
        raise DcnetError(f"Unknown basis {name!r}. Choose fourier, {', '.join(_ONE_DIMENSIONAL)}.")
    down, across = map(_ONE_DIMENSIONAL[name], shape)
    return SeparableBasis(name, [(down, across)], complementary=name in ("walsh", "hadamard"))


@cache
def dct(shape: Shape) -> SeparableBasis:
    """The orthonormal two-dimensional DCT-II, whose adjoint is its inverse."""
    down, across = map(matrices.orthonormal_cosines, shape)
    return SeparableBasis("orthonormal dct", [(down, across)])
