"""A spectrum as a smooth function of frequency, which serves every image size.

With r the frequency in cycles a pixel and θ its direction,

    log variance = c₀ + c₁ log r + c₂ r² + c₃ cos 2θ + c₄ cos 4θ + c₅ cos 8θ.

The angular terms hold the excess of horizontal and vertical edges. The parameters are
(grey, variance of an image's mean, c₀, …, c₅).
"""

from functools import lru_cache

import torch
from torch import Tensor

from dcnet.model.spectral import BoundSpectral, SpectralPrior, frequencies
from dcnet.optics.bases import Shape, dct
from dcnet.optics.patterns import Patterns
from dcnet.runtime import seeded

PARAMETER_COUNT = 8


def _terms(shape: Shape) -> tuple[Tensor, Tensor]:
    """The terms (N - 1, 6) and r (N - 1,) at every frequency but zero."""
    down, across = (axis.flatten()[1:] for axis in frequencies(shape))
    radius, angle = torch.hypot(down, across), torch.atan2(down, across)
    waves = [torch.cos(multiple * angle) for multiple in (2, 4, 8)]
    return torch.stack([torch.ones_like(radius), radius.log(), radius**2, *waves], 1), radius


def fit_smooth_spectrum(prior: SpectralPrior) -> Tensor:
    """The least-squares parameters of a spectrum, with equal weight for each octave."""
    spectrum = prior.spectrum.double()
    terms, radius = _terms(prior.shape)
    logs = spectrum.flatten()[1:].log()
    fit = torch.linalg.pinv(terms / radius[:, None]) @ (logs / radius)
    return torch.cat([fit.new_tensor([prior.grey, spectrum[0, 0] / spectrum.numel()]), fit]).float()


def smooth_prior(parameters: Tensor, shape: Shape) -> SpectralPrior:
    """The spectral prior that `parameters` give at `shape`."""
    parameters = parameters.double().cpu()
    spectrum = torch.cat(
        [parameters[1:2] * shape[0] * shape[1], (_terms(shape)[0] @ parameters[2:]).exp()]
    )
    return SpectralPrior(float(parameters[0]), spectrum.view(shape).float())


def bound_smooth_prior(parameters: Tensor, patterns: Patterns) -> BoundSpectral:
    """That prior seen through `patterns`. Callers share it, since decomposing takes seconds."""
    return _recently_bound(tuple(parameters.tolist()), patterns.shared())


@lru_cache(maxsize=2)
def _recently_bound(parameters: tuple[float, ...], patterns: Patterns) -> BoundSpectral:
    return smooth_prior(torch.tensor(parameters), patterns.shape).bind(patterns)


def power_law(shape: Shape, slope: float = 2.0) -> Tensor:
    """The variance (h, w) of each cosine in a scene of which nothing is known. The mean has none.

    As in photographs, level and upright edges are the commonest, and the finest detail is soft.
    """
    logs = _terms(shape)[0] @ torch.tensor([0, -slope, -5, 0, 0.39, 0.14], dtype=torch.float64)
    return torch.nn.functional.pad(logs.exp(), (1, 0)).view(shape)


def typical_scene(shape: Shape) -> Tensor:
    """A fixed draw (h, w) from `power_law`."""
    cosines = torch.randn(shape, dtype=torch.float64, generator=seeded("typical scene"))
    return dct(shape).adjoint((cosines * power_law(shape).sqrt()).flatten())
