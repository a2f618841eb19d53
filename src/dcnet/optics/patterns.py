"""The operator that methods see: part of a basis, in order, and any blur in front of it."""

from functools import cached_property, lru_cache

import torch
from torch import Tensor

from dcnet.errors import DcnetError
from dcnet.optics.bases import Basis, Shape, Solver, make_basis
from dcnet.optics.blur import Blur
from dcnet.runtime import Constant, seeded
from dcnet.storage import array_digest, digest

# Singular values below this share of the largest would only amplify noise.
_PSEUDO_INVERSE_CUTOFF = 1e-3


@lru_cache(maxsize=3)
def _recent(key: str) -> dict[str, Patterns]:
    return {}


class Patterns:
    """The operator P₁: M distinct patterns of a basis, in the order they are shown.

    Methods and solvers ask this for all that they need, and never its basis. The masks that show
    the patterns belong to a `Layout`.

    Args:
        basis: the complete set.
        indices: (M,) places in the basis; u w + v for pattern (u, v).
        blur: what the optics do to the scene before it meets the patterns.

    Attributes:
        sharp: the same patterns without the blur.
        orthogonal: whether P₁ P₁ᵀ is diagonal.
        complementary, ill_conditioned, in_tiles: as for the basis.
        are_walsh: whether P₁ is rows of the Walsh transform, numbered by their sign changes.
    """

    def __init__(self, basis: Basis, indices: Tensor, blur: Blur | None = None) -> None:
        if len(indices) == 0 or indices.min() < 0 or indices.max() >= basis.count:
            raise DcnetError(f"Pattern indices must lie between 0 and {basis.count - 1}.")
        if len(indices.unique()) < len(indices):
            raise DcnetError("The pattern order names a pattern more than once.")
        self.basis, self.shape = basis, basis.shape
        self.indices = indices.long()
        self._indices = Constant(self.indices)
        self.blur, self.sharp = blur, Patterns(basis, indices).shared() if blur else self
        self.orthogonal = basis.orthogonal and not blur
        self.are_walsh = basis.in_sequency_order and not blur
        self.complementary, self.ill_conditioned = basis.complementary, basis.ill_conditioned
        self.in_tiles = basis.in_tiles

    def __len__(self) -> int:
        return len(self.indices)

    def __str__(self) -> str:
        shown = f"{len(self)} {self.basis.name} patterns of {self.shape[0]} x {self.shape[1]}"
        return f"{shown} behind {self.blur}" if self.blur else shown

    @cached_property
    def key(self) -> str:
        """Equal for two sets exactly when they show the same patterns in the same order."""
        if self.blur:
            return digest(self.sharp.key, self.blur.spread)
        return digest(str(self), array_digest(self.indices, *self.basis.arrays().values()))

    @cached_property
    def flat_place(self) -> int | None:
        """Where among the M the basis's flat pattern is, if it is shown."""
        places = (self.indices == (-1 if self.basis.flat is None else self.basis.flat)).nonzero()
        return int(places[0]) if len(places) else None

    def shared(self) -> Patterns:
        """These patterns, or recent equal ones with all that has been worked out for them.

        Each file of a series describes its camera anew, and decomposing masks takes seconds.
        """
        return self if self.basis.learned else _recent(self.key).setdefault("patterns", self)

    def places_of(self, wanted: Patterns) -> Tensor:
        """Where among these each of the `wanted` patterns is, or else -1: (len(wanted),)."""
        given, wanted = self.as_walsh(), wanted.as_walsh()
        if len({Patterns(p.basis, torch.arange(1), p.blur).key for p in (given, wanted)}) > 1:
            return torch.full_like(wanted.indices, -1)
        places = torch.full((given.basis.count,), -1)
        places[given.indices] = torch.arange(len(given))
        return places[wanted.indices]

    def select(self, coefficients: Tensor) -> Tensor:
        """The measured entries, from (..., K) to (..., M)."""
        indices = self._indices.like(coefficients)
        return coefficients.gather(-1, indices.expand(*coefficients.shape[:-1], -1))

    def zero_fill(self, values: Tensor) -> Tensor:
        """The adjoint of `select`, from (..., M) to (..., K)."""
        zeros = values.new_zeros(*values.shape[:-1], self.basis.count)
        return zeros.scatter_(-1, self._indices.like(values).expand_as(values), values)

    def forward(self, images: Tensor) -> Tensor:
        """P₁ f, from (..., h, w) to (..., M)."""
        return self.select(self.basis.forward(self._seen(images)))

    def adjoint(self, values: Tensor) -> Tensor:
        """P₁ᵀ m, from (..., M) to (..., h, w)."""
        images = self.basis.adjoint(self.zero_fill(values))
        return self.blur.adjoint(images) if self.blur else images

    def light(self, images: Tensor) -> Tensor:
        """(P₁⁺ + P₁⁻) f, from (..., h, w) to (..., M)."""
        return self.select(self.basis.light(self._seen(images)))

    def coverage(self, weights: Tensor) -> Tensor:
        """Σᵢ weightsᵢ |Pᵢ|, from (..., M) to (..., h, w): how much each pixel is looked at."""
        return self.basis.magnitudes.adjoint(self.zero_fill(weights))

    def _seen(self, images: Tensor) -> Tensor:
        return self.blur(images) if self.blur else images

    @cached_property
    def on_cosines(self) -> Patterns:
        """The sharp patterns, acting on an image's orthonormal DCT coefficients."""
        return Patterns(self.basis.on_cosines, self.indices)

    def blurred_spectrum(self, spectrum: Tensor) -> Tensor:
        """The variances (h, w) of the cosines that reach the patterns, from the scene's."""
        return spectrum * self.blur.transfer.to(spectrum) if self.blur else spectrum

    def variances(self, spectrum: Tensor) -> Tensor:
        """The variance (M,) of each value, for scenes whose cosines have `spectrum` (h, w)."""
        seen = self.blurred_spectrum(spectrum.double())
        return self.select(self.basis.on_cosines.weighted_norms(seen))

    def stationary_solver(self, spectrum: Tensor) -> Solver | None:
        """The basis's solver of that name, on (..., M)."""
        if solver := self.basis.stationary_solver(self.blurred_spectrum(spectrum)):
            return lambda residual, level: self.select(solver(self.zero_fill(residual), level))
        return None

    def pseudo_inverse(self, values: Tensor) -> Tensor:
        """P₁† m, the zero-filled inverse of Eq. 7, from (..., M) to (..., h, w).

        It leaves any blur in the picture: undoing that without a prior would give only noise.
        """
        if self.blur:
            return self.sharp.pseudo_inverse(values)
        if self.orthogonal:
            return self.adjoint(values * self.noise_gains.like(values))
        if self._flat_solver:
            return self.adjoint(self._flat_solver(values, values.new_zeros(1)))
        return (values @ self._inverse_rows.like(values)).unflatten(-1, self.shape)

    def images(self, places: Tensor | slice = slice(None)) -> Tensor:
        """The rows of P₁, or those at `places`, shaped (M, h, w), in float64."""
        images = self.basis.images(self.indices[places])
        return self.blur.adjoint(images) if self.blur else images

    @cached_property
    def norms(self) -> Constant:
        """‖Pᵢ‖², shaped (M,). It is divided by, so a pattern that is all off gets the mean."""
        if self.blur:
            return Constant(self.variances(torch.ones(self.shape)))
        norms = self.select(self.basis.norms.value)
        return Constant(norms.where(norms > 0, norms.mean()))

    @cached_property
    def noise_gains(self) -> Constant:
        """‖P₁† eᵢ‖², the image energy that unit noise on reading i leaves, shaped (M,)."""
        if self.blur:
            return self.sharp.noise_gains
        if self.orthogonal:
            return Constant(1 / self.norms.value)
        if self._flat_solver:
            kernels, kernel_of = self.basis.unshifted.unique(return_inverse=True)
            images = self.pseudo_inverse((self.indices == kernels[:, None]).double())
            return Constant(self.select(images.square().sum((1, 2))[kernel_of]))
        return Constant(self._inverse_rows.value.square().sum(1))

    @cached_property
    def relative_light(self) -> Constant:
        """The light that each pair collects from a flat scene, over its mean, shaped (M,).

        Solvers divide by it. A pattern that is all off tells nothing, so any weight suits it.
        """
        light = self.light(torch.ones(self.shape, dtype=torch.float64))
        return Constant(torch.where(light > 0, light / light.mean(), 1))

    @cached_property
    def mirror_classes(self) -> Tensor:
        """A label from 0 to 3 a pattern: 2 if odd from top to bottom, plus 1 if from side to side.

        All labels are 0 unless every pattern is even or odd in both directions.
        """
        probe = torch.randn(self.shape, dtype=torch.float64, generator=seeded("mirror"))
        signs = self.forward(torch.stack([probe.flip(0), probe.flip(1)])) / self.forward(probe)
        if not ((signs.abs() - 1).abs() < 1e-6).all():
            return torch.zeros_like(self.indices)
        return 2 * (signs[0] < 0) + (signs[1] < 0)

    @cached_property
    def _flat_solver(self) -> Solver | None:
        is_whole = len(self) == self.basis.count
        return self.stationary_solver(torch.ones(self.shape)) if is_whole else None

    @cached_property
    def _inverse_rows(self) -> Constant:
        rows = self.images().flatten(1)
        return Constant(torch.linalg.pinv(rows, rtol=_PSEUDO_INVERSE_CUTOFF).T.contiguous())

    def as_walsh(self, grid: Shape | None = None) -> Patterns:
        """The same Hadamard patterns, numbered by sequency, on a `grid` as fine or finer.

        Walsh pattern (u, v) is the same picture at every size. Other bases come back unchanged.
        """
        if self.basis.sequencies is None:
            if grid not in (None, self.shape):
                raise DcnetError(
                    "Only Walsh and Hadamard runs can be reconstructed on a finer grid."
                )
            return self
        (height, width), grid = self.shape, grid or self.shape
        if grid[0] < height or grid[1] < width:
            raise DcnetError(
                f"The grid {grid} is coarser than the run's {height} x {width} patterns."
            )
        if self.basis.in_sequency_order and grid == self.shape:
            return self
        down, across = self.basis.sequencies
        indices = down[self.indices // width] * grid[1] + across[self.indices % width]
        blur = self.blur.on_grid(grid) if self.blur and grid != self.shape else self.blur
        return Patterns(make_basis("walsh", grid), indices, blur)
