"""Turns the values of any patterns into numbers that a typical scene makes independent."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch

from dcnet.model.spectrum import power_law
from dcnet.optics.aliases import grouped, responses
from dcnet.optics.bases import dct
from dcnet.optics.patterns import Patterns
from dcnet.optics.shifted import ShiftedBasis, as_if_periodic

# A scene's power falls as frequency ** -slope. Photographs are near the middle one.
SLOPES = np.linspace(-1, 5, 13)
TYPICAL = len(SLOPES) // 2
# Past these sizes, an evenly spread part of the readings stands for them all.
_MOST_WORK = 4096**3
_MOST_OF_A_RASTER = 512
_MOST_ELEMENTS = 1 << 26
_NULL_EIGENVALUE = 1e-11
# Even a mask that is all off has read noise.
_DIMMEST = 0.05
# A mask is like a grating if one cosine holds so much more of its power than chance would give.
_GRATING = 0.1


@dataclass(frozen=True)
class Directions:
    """Unit vectors among the values, blind to the image's mean, along which noise is white.

    This class is for patterns that are such directions already, as Walsh's and Fourier's are.

    Attributes:
        used: (U,), which of the M values are looked at.
        strength: (slopes, D), the variance that each power law gives each direction.
        freedom: (D,), how much of a degree of freedom each direction is.
        orthogonal: whether they see orthogonal images of one norm, spread over all the pixels.
        like_gratings: whether one scene of a simple kind can move one value alone.
        mixed: whether a direction mixes several values.
    """

    patterns: Patterns
    used: np.ndarray
    strength: np.ndarray
    freedom: np.ndarray
    orthogonal: bool
    like_gratings: bool
    mixed: ClassVar[bool] = False

    @cached_property
    def profile(self) -> np.ndarray:
        """The noise variance of each value (M,), relative to a typical one."""
        return _profile(self.patterns)

    @cached_property
    def light(self) -> np.ndarray:
        """The weights (M,) that take values to the light that a typical pattern collects."""
        flat = _of_white(self.patterns)
        collected = self.patterns.light(torch.ones(self.patterns.shape, dtype=torch.float64))
        return flat * float(collected.mean()) / (flat @ flat or 1)

    @cached_property
    def weakest(self) -> np.ndarray:
        """The third of the values that a scene moves least; all, where the directions mix."""
        if self.mixed:
            return self.used
        return self.used[self.strength[TYPICAL].argsort()[: len(self.used) // 3 + 1]]

    @cached_property
    def _whitening(self) -> np.ndarray:
        return self.profile[self.used] ** -0.5

    def rotate(self, values: np.ndarray) -> np.ndarray:
        """From (..., M) to (..., D)."""
        return values.take(self.used, -1) * self._whitening

    def adjoint(self, rotated: np.ndarray) -> np.ndarray:
        """The adjoint of `rotate`, from (..., D) to (..., M)."""
        values = np.zeros((*rotated.shape[:-1], len(self.patterns)))
        values[..., self.used] = rotated * self._whitening
        return values

    def picture(self, rotated: np.ndarray) -> np.ndarray:
        """Where in the image (..., h, w) the numbers (..., D) come from."""
        return self.patterns.adjoint(torch.from_numpy(self.adjoint(rotated))).numpy()

    def diagonal(self, weights: np.ndarray) -> np.ndarray:
        """The diagonal (..., M) of adjoint ∘ weigh ∘ rotate, or for a fast transform its mean."""
        diagonal = np.zeros((*weights.shape[:-1], len(self.patterns)))
        diagonal[..., self.used] = self._of_each_value(weights).clip(min=0) * self._whitening**2
        return diagonal

    def _of_each_value(self, weights: np.ndarray) -> np.ndarray:
        return (weights @ self.freedom / self.freedom.sum())[..., None] if self.mixed else weights

    def scene(self, values: np.ndarray, damping: float) -> np.ndarray:
        """The plain inverse (..., h, w) of values (..., M), or else the smoothest image with them.

        Args:
            damping: for the latter, the share of a median direction's strength that is noise.
        """
        patterns, strength = self.patterns, self.strength[TYPICAL]
        if patterns.orthogonal:
            return patterns.pseudo_inverse(torch.from_numpy(values)).numpy()
        floor = (damping + 1e-6) * np.median(strength[strength > 0])
        rough = self.picture(self.rotate(values) * (strength > 0) / (strength + floor))
        detail = self._smoothed(torch.from_numpy(rough), power_law(patterns.shape))
        white = _of_white(patterns)
        mean = (values - patterns.forward(detail).numpy()) @ white / (white @ white or 1)
        return detail.numpy() + mean[..., None, None]

    def _smoothed(self, images: torch.Tensor, spectrum: torch.Tensor) -> torch.Tensor:
        cosines = dct(self.patterns.shape)
        return cosines.adjoint(cosines.forward(images) * spectrum.flatten())


class _Cosines(Directions):
    """For a complete raster scan: the cosines of the picture."""

    mixed = True

    def rotate(self, values: np.ndarray) -> np.ndarray:
        picture = self.patterns.adjoint(torch.tensor(values))
        return dct(self.patterns.shape).forward(picture).numpy()[..., 1:]

    def adjoint(self, rotated: np.ndarray) -> np.ndarray:
        cosines = torch.nn.functional.pad(torch.from_numpy(rotated), (1, 0))
        return self.patterns.forward(dct(self.patterns.shape).adjoint(cosines)).numpy()


@dataclass(frozen=True)
class _Eigenvectors(Directions):
    """For any masks: the eigenvectors (U, rank) of the values' covariance at the typical slope.

    What neither they nor the image's `mean` (U,) reach is noise alone, and follows them.
    """

    vectors: np.ndarray
    mean: np.ndarray
    mixed = True

    def rotate(self, values: np.ndarray) -> np.ndarray:
        white = super().rotate(values)
        white -= (white @ self.mean)[..., None] * self.mean
        reached = white @ self.vectors
        if reached.shape[-1] == len(self.freedom):
            return reached
        return np.concatenate([reached, white - reached @ self.vectors.T], axis=-1)

    def adjoint(self, rotated: np.ndarray) -> np.ndarray:
        reached, rest = np.split(rotated, [self.vectors.shape[1]], axis=-1)
        return super().adjoint(reached @ self.vectors.T + (rest if rest.size else 0))

    def _of_each_value(self, weights: np.ndarray) -> np.ndarray:
        reached, rest = np.split(weights, [self.vectors.shape[1]], axis=-1)
        rest = rest[..., :1] if rest.size else np.zeros(1)
        return np.einsum("ud,ud,...d->...u", self.vectors, self.vectors, reached - rest) + rest


@dataclass(frozen=True)
class _Aliases(Directions):
    """For all the shifts of a few kernels: eigenvectors (L, P + 1, P) within each group of aliases.

    The real and imaginary parts of each are half a degree of freedom.
    """

    vectors: torch.Tensor
    basis: ShiftedBasis
    mixed = True

    def rotate(self, values: np.ndarray) -> np.ndarray:
        white = self.patterns.zero_fill(torch.from_numpy(super().rotate(values)))
        shifted = torch.fft.fft2(self.basis.by_place(white), norm="ortho").flatten(-2)
        all_on = torch.nn.functional.pad(white[..., None, -1:], (0, shifted.shape[-1] - 1))
        rotated = torch.einsum(
            "gpq,...pg->...gq", self.vectors.conj(), torch.cat([shifted, all_on], -2)
        )
        return torch.view_as_real(rotated).flatten(-3).numpy()

    def adjoint(self, rotated: np.ndarray) -> np.ndarray:
        parts = torch.tensor(rotated).contiguous().unflatten(-1, (len(self.vectors), -1, 2))
        spectra = torch.einsum("gpq,...gq->...pg", self.vectors, torch.view_as_complex(parts))
        shifted = torch.fft.ifft2(
            spectra[..., :-1, :].unflatten(-1, self.basis.places), norm="ortho"
        )
        white = torch.cat([shifted.real.flatten(-3), spectra[..., -1, :1].real], -1)
        return super().adjoint(self.patterns.select(white).numpy())

    def _smoothed(self, images: torch.Tensor, spectrum: torch.Tensor) -> torch.Tensor:
        return torch.fft.ifft2(torch.fft.fft2(images) * as_if_periodic(spectrum)).real


def directions_of(patterns: Patterns) -> Directions:
    """The cheapest directions that serve these patterns."""
    sees_mean = _of_white(patterns) != 0
    laws = torch.stack([power_law(patterns.shape, slope) for slope in SLOPES])
    if patterns.orthogonal and sees_mean.sum() <= 1:
        used = np.flatnonzero(~sees_mean)
        strength = torch.stack([patterns.variances(law) for law in laws]).numpy()
        return Directions(
            patterns,
            used,
            (strength / _profile(patterns))[:, used],
            np.ones(len(used)),
            not patterns.ill_conditioned,
            True,
        )
    is_complete = len(patterns) == patterns.basis.count
    if is_complete and isinstance(patterns.basis, ShiftedBasis):
        return _by_aliases(patterns, patterns.basis, laws)
    if is_complete and patterns.orthogonal:
        strength = laws.flatten(1)[:, 1:].numpy()
        return _Cosines(
            patterns, np.arange(len(patterns)), strength, np.ones(len(patterns) - 1), True, True
        )
    return _decompose(patterns, laws.flatten(1).numpy())


def _profile(patterns: Patterns) -> np.ndarray:
    return patterns.relative_light.value.numpy().clip(min=_DIMMEST)


def _of_white(patterns: Patterns) -> np.ndarray:
    """The values (M,) of a white image."""
    values = patterns.forward(torch.ones(patterns.shape, dtype=torch.float64)).numpy()
    return np.where(abs(values) > 1e-6, values, 0)


def _by_aliases(patterns: Patterns, basis: ShiftedBasis, laws: torch.Tensor) -> _Aliases:
    whitening = patterns.zero_fill(torch.from_numpy(_profile(patterns) ** -0.5))
    kernels = basis.kernels * basis.by_place(whitening)[:, :1, :1]
    seen = torch.nn.functional.pad(responses(kernels, basis.stride), (0, 0, 0, 1))
    seen[0, -1, 0] = whitening[-1] * math.prod(basis.shape) ** 0.5
    # Each group has one direction to drop: the image's mean, or the all-on mask's empty row.
    dropped = torch.zeros_like(seen[..., :1])
    dropped[1:, -1], dropped[0] = 1, seen[0, :, :1] / seen[0, :, 0].norm()
    seen -= dropped @ (dropped.mH @ seen)
    spectra = torch.stack([grouped(as_if_periodic(law), basis.stride) for law in laws])
    gram = (seen * spectra[TYPICAL, :, None]) @ seen.mH
    largest = gram.abs().sum((1, 2), keepdim=True) + 1
    vectors = torch.linalg.eigh(gram + largest * dropped * dropped.mH)[1][..., :-1]
    by_group = torch.einsum("gqa,sga->sgq", (vectors.mH @ seen).abs().square(), spectra)
    strength = by_group.flatten(1).repeat_interleave(2, 1).numpy()
    freedom = np.full(strength.shape[1], 0.5)
    return _Aliases(
        patterns, np.arange(len(patterns)), strength, freedom, False, False, vectors, basis
    )


def _decompose(patterns: Patterns, laws: np.ndarray) -> _Eigenvectors:
    pixels = laws.shape[1]
    count = min(len(patterns), _MOST_ELEMENTS // pixels)
    if min(count, pixels) ** 2 * max(count, pixels) > _MOST_WORK:
        count = max(math.isqrt(_MOST_WORK // pixels), _MOST_WORK // pixels**2)
    used = np.arange(count) * len(patterns) // count
    if patterns.orthogonal:
        # Of an unfinished raster scan, only neighbours tell anything about each other.
        used = np.arange(count := min(count, _MOST_OF_A_RASTER))
    masks = patterns.images(torch.from_numpy(used))
    is_lit = masks.flatten(1).any(1)
    masks, used, count = masks[is_lit], used[is_lit.numpy()], int(is_lit.sum())
    rows = dct(patterns.shape).forward(masks).numpy() * _profile(patterns)[used, None] ** -0.5
    squares = np.square(rows[:, 1:])
    likeness = (squares.max(1) - 2 * np.log(pixels) * squares.mean(1)) / (squares.sum(1) + 1e-300)
    # The first cosine is the image's mean, which may be anything. Balanced masks do not see it.
    length = np.linalg.norm(rows[:, 0])
    sees_mean = bool(length > 1e-6 * np.linalg.norm(rows))
    mean = rows[:, 0] / length if sees_mean else np.zeros(count)
    rows -= np.outer(mean, mean @ rows)

    scaled = torch.from_numpy(rows * np.sqrt(laws[TYPICAL]))
    wide = count <= pixels
    eigenvalues, basis = torch.linalg.eigh(scaled @ scaled.T if wide else scaled.T @ scaled)
    kept = eigenvalues > _NULL_EIGENVALUE * eigenvalues[-1]
    basis = basis[:, kept]
    vectors = (basis if wide else scaled @ basis * eigenvalues[kept].rsqrt()).numpy()
    # Other slopes share these vectors nearly, so one decomposition serves them all.
    seen = np.square(rows.T @ vectors)
    strength, norms = laws @ seen, seen.sum(0)
    # Where masks never change, a picture is quiet without being free of noise.
    cover = masks.var(0).flatten().numpy()
    covers_all = np.quantile(cover, 0.05) > cover.mean() / 2
    orthogonal = bool(covers_all and np.median(abs(norms / np.median(norms) - 1)) < 0.1)
    freedom = np.ones(vectors.shape[1])
    if spare := count - vectors.shape[1] - sees_mean:
        strength = np.pad(strength, [(0, 0), (0, count)])
        freedom = np.r_[freedom, np.full(count, spare / count)]
    like_gratings = bool(orthogonal or np.median(likeness) > _GRATING)
    return _Eigenvectors(
        patterns, used, strength, freedom, orthogonal and not spare, like_gratings, vectors, mean
    )
