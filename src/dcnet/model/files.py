"""Priors on disk: `stats.h5`, and the part of a prior that a checkpoint carries."""

from pathlib import Path
from typing import Any

import torch

from dcnet.model.bound import BoundPrior
from dcnet.model.dense import BoundDense, DensePrior
from dcnet.model.spectral import BoundSpectral, SpectralPrior
from dcnet.optics.patterns import Patterns
from dcnet.storage import as_hdf5, open_hdf5

Prior = DensePrior | SpectralPrior

_DENSE_CONVENTION = (
    "y = W f W for f in [0, 1] and W the unnormalised Walsh matrix in sequency order; "
    "coefficient (u, v) is entry u * width + v; /mean is E y and /covariance is Cov y"
)
_SPECTRAL_CONVENTION = (
    "/mean is the mean grey level of f in [0, 1]; /spectrum[u, v] is the variance of "
    "coefficient (u, v) of the orthonormal DCT-II of f - mean"
)


def prior_file(prior: Prior, source: str) -> bytes:
    """The content of `stats.h5`. `source` identifies the images, their size and resizing."""
    attributes: dict[str, Any] = {"source": source}
    if isinstance(prior, DensePrior):
        arrays = {
            "mean": prior.mean,
            "covariance": prior.covariance,
            "smooth/mean": prior.smooth.grey,
            "smooth/spectrum": prior.smooth.spectrum,
        }
        attributes |= {"prior": "dense", "convention": _DENSE_CONVENTION}
        attributes |= {"samples": prior.samples, "mirrored": prior.mirrored}
    else:
        arrays = {"mean": prior.grey, "spectrum": prior.spectrum}
        attributes |= {"prior": "spectral", "convention": _SPECTRAL_CONVENTION}
    return as_hdf5(arrays, attributes)


def load_prior(path: Path) -> tuple[Prior, str]:
    """Read `stats.h5`, given it or its folder: the prior and its `source`."""
    with open_hdf5(path / "stats.h5" if path.is_dir() else path) as file:
        dense = file.attrs["prior"] == "dense"
        group = file["smooth"] if dense else file
        smooth = SpectralPrior(float(group["mean"][()]), torch.from_numpy(group["spectrum"][()]))
        if not dense:
            return smooth, file.attrs["source"]
        mean, covariance = (torch.from_numpy(file[name][()]) for name in ("mean", "covariance"))
        samples, mirrored = int(file.attrs["samples"]), bool(file.attrs["mirrored"])
        return DensePrior(mean, covariance, samples, mirrored, smooth), file.attrs["source"]


def bound_from_state(patterns: Patterns, state: dict[str, Any]) -> BoundPrior:
    """The inverse of `BoundPrior.state`."""
    return BoundDense(patterns, **state) if "cross" in state else BoundSpectral(patterns, **state)
