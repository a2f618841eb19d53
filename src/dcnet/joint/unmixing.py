"""Explains each pixel's spectrum as a non-negative mixture of a few spectra.

Pixels are (bands, N), spectra (K, bands) and abundances (K, N), so that pixels ≈ spectraᵀ
abundances. Every fit weighs each band by one over its `noise` (bands,), which may be infinite.
"""

import numpy as np

from dcnet.errors import DcnetError
from dcnet.optics.matrices import gaussian_means

# Spectra closer than this to being mixtures of each other cannot be told apart in float32.
_LEAST_INDEPENDENCE = 1e-5
# Dimmer pixels, as a share of the brightest, have too uncertain a spectrum to stand for a material.
_DIMMEST = 0.15
_ROUNDS = 100
# As shares of the side of the picture: first near, and then all of it.
_SURROUNDINGS = (0.15, 2.0)


def unmixing_weights(spectra: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The matrix (K, bands) that gives least-squares amounts, which may be negative."""
    q, r, lengths = _factored(spectra, noise)
    return np.linalg.solve(r, q) / lengths


def _factored(spectra: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Q (K, bands), R and lengths (K, 1): R (lengths · amounts) ≈ Q pixels, with unit noise."""
    noise = _floored(noise)
    weighted = spectra / noise
    lengths = np.linalg.norm(weighted, axis=1, keepdims=True)
    shapes = weighted / lengths.clip(min=1e-300)
    if np.linalg.matrix_rank(shapes, _LEAST_INDEPENDENCE) < len(spectra):
        raise DcnetError(
            f"The {len(spectra)} spectra cannot be told apart in these {len(noise)} bands: one is "
            "zero, or a mixture of the others. Use fewer spectra or more bands."
        )
    q, r = np.linalg.qr(shapes.T)
    return q.T / noise, r, lengths


def abundances(pixels: np.ndarray, spectra: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The non-negative least-squares amount of each of the known spectra in each pixel."""
    from scipy.optimize import nnls

    q, r, lengths = _factored(spectra, noise)
    reduced = q.astype(pixels.dtype) @ pixels
    amounts = np.linalg.solve(r, reduced)
    for pixel in np.flatnonzero((amounts < 0).any(0)):
        amounts[:, pixel] = nnls(r, reduced[:, pixel])[0]
    return amounts / lengths


def abundance_maps(images: np.ndarray, spectra: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Non-negative maps (K, ..., h, w) of images (bands, ..., h, w), with unbiased local sums.

    Where a material is absent, cutting off the negative half of the noise makes some of it up, at
    the cost of the others. So each fit is shifted by a smooth Lagrange multiplier, until the maps
    have the sums of the unconstrained ones over wide surroundings, and over the picture.
    """
    pixels, shape = images.reshape(len(images), -1), (len(spectra), *images.shape[1:])
    free = unmixing_weights(spectra, noise) @ pixels
    amounts, target = abundances(pixels, spectra, noise), free.copy()
    _, r, lengths = _factored(spectra, noise)
    reduced = lengths * r.T
    for share in np.repeat(_SURROUNDINGS, _ROUNDS // 2):
        down, across = (gaussian_means(side, side * share).numpy() for side in shape[-2:])
        target += (down @ (free - amounts).reshape(shape) @ across.T).reshape(free.shape)
        _improve(amounts, reduced, reduced.T @ target)
    return amounts.reshape(shape)


def with_unlit_predicted(
    images: np.ndarray, lit: np.ndarray, spectra: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Images (bands, ..., h, w), with what is not `lit` (bands, h, w) fitted from the rest."""
    images, noise = images.copy(), _floored(noise)
    pixels, patterns = images.reshape(len(images), -1, lit[0].size), lit.reshape(len(lit), -1).T
    kinds, kind_of = np.unique(patterns, axis=0, return_inverse=True)
    for number, known in enumerate(kinds):
        fitting = np.linalg.pinv((spectra * known / noise).T, _LEAST_INDEPENDENCE) / noise
        these = pixels[..., kind_of == number]
        these[~known] = np.tensordot(spectra.T[~known], np.tensordot(fitting, these, 1), 1)
        pixels[..., kind_of == number] = these
    return images


def purest_pixels(
    pixels: np.ndarray, count: int, noise: np.ndarray, dimmest: float = _DIMMEST
) -> list[int]:
    """The `count` pixels whose spectra differ most, by successive projection.

    Pixels under `dimmest` of the brightest count the less the dimmer they are.
    """
    weighted = pixels.clip(min=0) / _floored(noise)[:, None].astype(pixels.dtype)
    mean = weighted.mean(1)
    brightness = (mean / max(mean.max(), 1e-30)) @ weighted
    # At equal brightness, mixtures lie inside the simplex whose corners are the pure spectra.
    rest = weighted / (np.maximum(brightness, dimmest * brightness.max()) + 1e-30)
    chosen = []
    for _ in range(count):
        lengths = np.linalg.norm(rest, axis=0)
        chosen.append(int(lengths.argmax()))
        direction = rest[:, chosen[-1]] / max(lengths.max(), 1e-30)
        rest -= np.outer(direction, direction @ rest)
    return chosen


def find_materials(pixels: np.ndarray, count: int, noise: np.ndarray) -> np.ndarray:
    """`count` non-negative spectra that explain the pixels, in the order of their peaks.

    Each sums to one. They start as the purest pixels, and are refined by hierarchical alternating
    least squares. Many sets can fit equally well, and this is the one nearest to that start.
    """
    if count > len(pixels):
        raise DcnetError(f"unmix={count} needs at least as many bands; there are {len(pixels)}.")
    noise = _floored(noise)
    weighted = pixels / noise[:, None].astype(pixels.dtype)
    spectra = weighted[:, purest_pixels(pixels, count, noise)].T.clip(min=0)
    amounts = abundances(weighted, spectra, np.ones_like(noise)).astype(pixels.dtype)
    for _ in range(_ROUNDS):
        _improve(spectra, amounts, weighted.T)
        _improve(amounts, spectra, weighted)
    spectra = spectra * np.nan_to_num(noise, posinf=0)
    spectra /= spectra.sum(1, keepdims=True).clip(min=1e-300)
    return spectra[spectra.argmax(1).argsort()]


def _improve(factor: np.ndarray, other: np.ndarray, product: np.ndarray) -> None:
    """Refit each row of `factor` in turn, in place, so that otherᵀ factor ≈ product."""
    gram, target = other @ other.T, other @ product
    for row in np.flatnonzero(gram.diagonal()):
        factor[row] = (factor[row] + (target[row] - gram[row] @ factor) / gram[row, row]).clip(0)


def _floored(noise: np.ndarray) -> np.ndarray:
    """A band with no light has no noise either, and must not outweigh all the others."""
    typical = noise.mean(where=np.isfinite(noise))
    return noise.clip(min=typical / 10 if typical else 1)
