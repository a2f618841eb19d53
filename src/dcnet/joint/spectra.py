"""Finds the few spectra that a scene's bands have in common.

Readings here are (bands, M) with unit noise, and `mean` is the scene's mean spectrum (bands,),
positive and of unit length.
"""

import numpy as np
import scipy  # It loads its parts on first use.
import torch
from torch import Tensor
from torch.nn import functional

from dcnet.joint.spatial import fit_power, signal_share

# Up to this many bands, every direction is a component.
_FEW_BANDS = 4
_MOST_COMPONENTS = 64
# (groups of neighbouring bands, strongest readings). Noise reaches √groups + √readings, so faint
# smooth spectra of broad objects show in the first searches, and lines and spots in the last.
_SEARCHES = ((12, 48), (12, 256), (48, 96), (48, 1024), (256, 1024))
_EDGE_MARGIN = 0.3
# An estimated noise level can be this much too low.
_NOISE_DOUBT = 1.25
# A detail of a spectrum is kept where its local energy passes this many times the noise's.
_DETAIL_THRESHOLD = 1.7


def group_weights(mean: Tensor, width: int) -> Tensor:
    """Rows (groups, width) of unit length that sum neighbouring bands, in step with `mean`."""
    return functional.normalize(functional.pad(mean, (0, -len(mean) % width)).view(-1, width))


def grouped(values: Tensor, mean: Tensor, width: int) -> Tensor:
    """Sums of `width` neighbouring rows of values (bands, n). Unit noise stays unit noise."""
    weights = group_weights(mean, width)
    padded = functional.pad(values, (0, 0, 0, weights.numel() - len(mean)))
    return (weights[:, None] @ padded.view(*weights.shape, -1))[:, 0]


def find_spectra(readings: Tensor, mean: Tensor, strength: Tensor) -> tuple[Tensor, float]:
    """Orthonormal spectra (K, bands): `mean`, then all that stand above the noise, strongest first.

    Args:
        readings: less those of a flat scene with the mean spectrum.
        strength: (M,), each reading's variance in a typical scene.

    Returns:
        The spectra, and how many degrees of freedom were spent on fitting them to the readings.
    """
    bands, spectra, freedom = len(mean), mean[None], 0.0
    if bands <= _FEW_BANDS:
        spectra = _extended(spectra, torch.eye(bands)[torch.arange(bands) != mean.argmax()])
    strongest = strength.argsort(descending=True)
    for groups, count in _SEARCHES:
        room = min(bands, _MOST_COMPONENTS) - len(spectra)
        width = -(-bands // groups)
        sums = grouped(readings, mean, width) - grouped(spectra.T, mean, width) @ (
            spectra @ readings
        )
        # The median size of a unit normal number is 0.6745.
        noise = float(sums[:, strongest[len(strongest) // 2 :]].abs().median()) / 0.6745
        noise = min(max(noise, 1), _NOISE_DOUBT)
        found = above_noise(sums[:, strongest[:count]], noise)[:room] @ sums
        if len(found):
            # Given the image that a new spectrum goes with, every band and reading helps to fit it.
            images = torch.linalg.qr((found * signal_share(found, strength)).T).Q
            noisy = (readings @ images).T
            smooth, spent = _denoised(noisy - noisy @ spectra.T @ spectra, mean)
            spectra, freedom = _extended(spectra, smooth), freedom + spent
    return _principal(spectra, readings, strength), freedom


def above_noise(values: Tensor, noise: float) -> Tensor:
    """The left singular vectors, as rows, that noise of that standard deviation would not give."""
    vectors, sizes, _ = torch.linalg.svd(values, full_matrices=False)
    edge = sum(side**0.5 for side in values.shape) + _EDGE_MARGIN
    return vectors.T[sizes > noise * edge]


def _denoised(spectra: Tensor, mean: Tensor) -> tuple[Tensor, float]:
    """Spectra (k, bands) less most of their unit noise, and the degrees of freedom that remain.

    Their ratio to the mean spectrum is split into octaves, each with a local Wiener gain, so that
    neither a narrow line nor the lamp's own structure is blurred.
    """
    weights = mean.clamp(min=float(mean.max()) / 50).numpy()
    noisy = fine = spectra.numpy()
    impulse = fine_impulse = np.eye(1, 2 * len(mean) + 1, len(mean))[0]
    kept, freedom, blur = np.zeros_like(noisy), 0.0, scipy.ndimage.gaussian_filter1d
    for width in 2.0 ** np.arange(np.log2(len(mean) / 4)):
        ratio = blur(weights * noisy, width) / blur(weights**2, width)
        coarse, coarse_impulse = weights * ratio, blur(impulse, width)
        detail, response = fine - coarse, fine_impulse - coarse_impulse
        energy = blur(detail**2, 4 * width) + 1e-20
        gain = (1 - _DETAIL_THRESHOLD * (response @ response) / energy).clip(min=0)
        kept += gain * detail
        freedom += gain.sum() * response[len(mean)]
        fine, fine_impulse = coarse, coarse_impulse
    return torch.from_numpy(kept + fine), float(freedom + fine.size * fine_impulse[len(mean)])


def _extended(spectra: Tensor, new: Tensor) -> Tensor:
    """An orthonormal set that starts with `spectra` and also spans `new`."""
    added = torch.linalg.qr(torch.cat([spectra, new]).T).Q.T[len(spectra) :]
    return torch.cat([spectra, added])


def _principal(spectra: Tensor, readings: Tensor, strength: Tensor) -> Tensor:
    """The spectra after the first, turned so that their images are uncorrelated."""
    if len(spectra) < 3:
        return spectra
    values = spectra[1:] @ readings
    signal = fit_power(values, strength).median() * strength
    turn = torch.linalg.svd(values * (signal / (signal + 1)).sqrt(), full_matrices=False).U
    return torch.cat([spectra[:1], turn.T @ spectra[1:]])
