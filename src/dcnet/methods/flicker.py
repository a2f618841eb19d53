"""A source that flickers pixel by pixel adds P₁ diag(flicker² f²) P₁ᵀ to the noise's covariance.

That noise comes from the bright pixels, so a dark part of the scene can be trusted further.
"""

from dataclasses import replace

from torch import Tensor

from dcnet.model.bound import BoundPrior
from dcnet.model.solvers import conjugate_gradients
from dcnet.optics.measurement import Measurement

# An estimate can be black where the scene is not, so this is added to its square.
_DARKEST = 3e-3
_MEAN_TOLERANCE = 3e-3
_RESIDUAL_TOLERANCE = 2e-2


def _pixel_variance(measured: Measurement, image: Tensor) -> Tensor:
    return measured.flicker**2 * (image.detach().square() + _DARKEST)


def posterior_means(
    prior: BoundPrior, measured: Measurement, shares: tuple[float, ...]
) -> list[Tensor]:
    """Eq. 13 with each of `shares` of the noise, flicker included: images (B, h, w).

    A first estimate, which takes the flicker as white, tells where the scene is bright.
    """
    patterns, variance = measured.patterns, measured.variance
    power = _pixel_variance(measured, measured.zero_filled()).mean((1, 2))[:, None]
    white = variance + power * patterns.norms.like(variance)
    first = prior.posterior_mean(replace(measured, variance=white), _MEAN_TOLERANCE)
    by_pixel = _pixel_variance(measured, first)
    residual = measured.values - prior.measured_mean.like(variance)

    def mean(share: float) -> Tensor:
        def covariance(z: Tensor) -> Tensor:
            noise = variance * z + patterns.forward(by_pixel * patterns.adjoint(z))
            return prior.gram(z) + share * noise

        inverse = prior.approximate_inverse(share * white, white.isfinite())
        weights = conjugate_gradients(covariance, inverse, residual, _MEAN_TOLERANCE)
        return prior.spread(weights) + prior.mean.like(weights)

    return [mean(share) for share in shares]


def residual_image(measured: Measurement, image: Tensor) -> Tensor:
    """V P₁ᵀ (P₁ V P₁ᵀ)⁻¹ (m - P₁ f), the likeliest noise, for V each pixel's variance: (B, h, w).

    Without flicker V is flat, and this is P₁† (m - P₁ f). The patterns are orthogonal.
    """
    patterns = measured.patterns
    if not measured.flicker:
        return measured.residual_image(image)
    variance = measured.coefficient_noise()[:, None, None] ** 2 + _pixel_variance(measured, image)
    gains = patterns.noise_gains.like(image)
    weights = conjugate_gradients(
        lambda z: patterns.forward(variance * patterns.adjoint(z)),
        lambda r: gains * patterns.forward(patterns.pseudo_inverse(r) / variance),
        measured.residual(image),
        _RESIDUAL_TOLERANCE,
    )
    return variance * patterns.adjoint(weights)
