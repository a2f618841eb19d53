"""Estimates of α, the photons that a white pixel gives. Each maps a Measurement to (...,)."""

from collections.abc import Callable

import torch
from torch import Tensor

from dcnet.errors import DcnetError
from dcnet.model.bound import BoundPrior
from dcnet.optics.measurement import Measurement
from dcnet.optics.patterns import Patterns

_RESCALINGS = 2
# The largest of some thousand normal draws rarely passes this many standard deviations.
_NOISE_PEAK = 4.5
# A scale needs two digits, so its solves can stop early.
_LOOSE_TOLERANCE = 5e-2
# With dependent masks, the first iterations go to directions that hold no image.
_DEPENDENT_TOLERANCE = 1e-3
# No scene shows under noise of so many times its white, and a network runs away far beyond it.
_NOISIEST = 5.0


def maximum(measured: Measurement) -> Tensor:
    """Eq. 24: the maximum of the zero-filled inverse. It reads noise as brightness."""
    return measured.zero_filled().amax((-2, -1)).clamp(min=0)


def nominal(measured: Measurement) -> Tensor:
    """The intensity that the source was set to."""
    if measured.nominal is None:
        raise DcnetError("This method is told the intensity, but the measurement has none.")
    return measured.nominal


class Rescaled:
    """Start from the flux, α̃ = flux / μ₀, then rescale by the maximum of the exact reconstruction.

    A sparse scene has little flux for its peak, and would be smoothed away before the peak could
    show. So α̃ never falls below the part of Eq. 24 that noise cannot explain.
    """

    def __init__(self, prior: Callable[[Patterns], BoundPrior]) -> None:
        self.prior = prior

    def __call__(self, measured: Measurement) -> Tensor:
        prior, tolerance = self.prior(measured.patterns), _LOOSE_TOLERANCE
        if measured.patterns.orthogonal:
            intensity = peak = _peak(measured.zero_filled(), measured)
            floor = torch.maximum(peak - _NOISE_PEAK * measured.pixel_noise(), peak / 100)
        else:
            # The pseudo-inverse of nearly dependent patterns is mostly amplified noise.
            intensity = _relative_size(measured, prior)
            floor = torch.maximum(intensity / 100, _mean_noise(measured) / _NOISIEST)
            tolerance = _DEPENDENT_TOLERANCE
        if measured.flux is not None:
            intensity = measured.flux / prior.mean_flux
        for _ in range(_RESCALINGS):
            intensity = torch.maximum(intensity, floor)
            image = prior.posterior_mean(measured.divided_by(intensity), tolerance)
            intensity = intensity * _peak(image, measured)
        return torch.maximum(intensity, floor)


def _peak(images: Tensor, measured: Measurement) -> Tensor:
    """The brightest pixel. Without a flux, the scene may be a signed component of a spectrum."""
    return (images.abs() if measured.flux is None else images).amax((-2, -1)).clamp(min=0)


def _mean_noise(measured: Measurement) -> Tensor:
    """The standard deviation of a typical reading, for patterns of unit norm."""
    variance = measured.where_usable(measured.variance).mean(-1)
    return (variance / measured.patterns.norms.like(variance).mean()).sqrt()


def _relative_size(measured: Measurement, prior: BoundPrior) -> Tensor:
    """The root mean square of the readings, over what the prior expects at α = 1."""
    values = measured.where_usable(measured.values)
    expected = prior.measured_mean.like(values).square() + prior.variances.like(values)
    return (values.double().square().sum(-1) / expected.sum()).sqrt().to(values.dtype)
