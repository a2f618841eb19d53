"""How an image disagrees with the readings, and the steps that make it agree, for any masks.

Every step is the same Gaussian update. If the image's errors are independent, with variances V,

    f ← f + V P₁ᵀ (P₁ V P₁ᵀ + Σ_α)⁻¹ (m - P₁ f).
"""

from functools import cached_property

import torch
from torch import Tensor

from dcnet.methods.back_projection import BackProjection
from dcnet.methods.filters import power
from dcnet.methods.flicker import residual_image
from dcnet.model.solvers import Operator
from dcnet.optics.measurement import Measurement

# No reading is trusted beyond single precision: a variance, for a pattern of unit norm.
_ROUNDING = 1e-13
# Dependent masks are solved no further than this share of the assumed error variance.
_REGULARISATION = 1e-7
# Of conjugate gradients. The preconditioner of dependent masks knows nothing of lost readings.
_STEPS, _STEPS_WITH_GAPS = 4, 32


class Agreement:
    """A batch of readings, in units of α̃, against which images (B, h, w) are held.

    Attributes:
        noise: (B, 1, 1), the standard deviation of a measured coefficient of unit norm.
        share: (B, 1, 1), the share of all directions that was measured.
    """

    def __init__(self, measured: Measurement, back: BackProjection) -> None:
        self.measured, self.patterns, self.back = measured, measured.patterns, back
        self._usable = measured.variance.isfinite()
        self._count = self._usable.sum(-1, keepdim=True).clamp(min=1)
        self._norms = self.patterns.sharp.norms.like(measured.values).clamp(min=_ROUNDING)
        variance = measured.where_usable(measured.variance)
        if measured.white:
            variance = variance.mean(-1, keepdim=True)
        self._variance = variance + _ROUNDING * self._norms
        self.noise = self._white_noise = back.noise(measured)[:, None, None]
        if measured.flicker:
            flicker = measured.flicker**2 * power(back(measured.where_usable(measured.values)))
            self._variance = self._variance + flicker[:, 0] * self._norms
            self._white_noise = (self.noise**2 + flicker).sqrt()
        self.share = self._count[..., None] * (back.share / len(self.patterns))

    def _mean(self, values: Tensor) -> Tensor:
        return (values * self._usable).sum(-1, keepdim=True) / self._count

    def _preconditioner(self, error: Tensor) -> Operator:
        """Nearly (error P₁ P₁ᵀ + Σ_α)⁻¹, for `error` (B, 1); exactly, for orthogonal patterns."""
        if self.patterns.orthogonal:
            weights = self._usable / (error * self._norms + self._variance)
            return lambda residual: residual * weights
        variance = (self._variance / error + _REGULARISATION * self._norms) * self._usable
        inverse = self.back.flat_prior.approximate_inverse(variance, self._usable)
        return lambda residual: inverse(residual) / error

    def update(self, images: Tensor, error: Tensor) -> Tensor:
        """The update for errors whose variance is `error` (B, 1) at every pixel."""
        if not self.patterns.orthogonal:
            is_whole = self.measured.white or self._usable.all()
            steps = _STEPS if is_whole or images.requires_grad else _STEPS_WITH_GAPS
            return self.weigh(images, error[..., None], steps)
        weights = self._preconditioner(error)(self.measured.residual(images))
        return images + self.patterns.adjoint(error * weights)

    def residual_image(self, images: Tensor) -> Tensor:
        """What the readings hold and `images` lack, in the measured directions: (B, h, w)."""
        if self.patterns.orthogonal:
            return residual_image(self.measured, images)
        return self.back(self.measured.residual(images))

    @cached_property
    def local_noise(self) -> tuple[Tensor, Tensor]:
        """The noise and flicker at each pixel, and how much the masks light it: two (B, h, w).

        Both are flat unless masks are local, as in a raster scan, where dark parts are quieter.
        """
        patterns, ones = self.patterns, self.noise.new_ones(1, *self.patterns.shape)
        if patterns.complementary:
            return self._white_noise * ones, ones.expand(self.noise.shape[0], -1, -1)
        weights = self._usable / self._norms
        both = torch.stack([weights, weights * self._variance / self._norms])
        lit, noisy = patterns.coverage(both)
        lit_mean, noisy_mean = (t.mean((1, 2), keepdim=True) + 1e-30 for t in (lit, noisy))
        lit, noisy = lit / lit_mean, noisy / noisy_mean
        return self._white_noise * ((noisy + 0.01) / (lit + 0.01)).sqrt(), lit

    def weigh(self, images: Tensor, variances: Tensor, steps: int = _STEPS) -> Tensor:
        """The update for errors of `variances` (B, h, w), which puts changes where errors are.

        It takes a fixed few steps of conjugate gradients, through which gradients reach V.
        """
        precondition = self._preconditioner(variances.detach().mean((1, 2))[:, None])
        residual = self.measured.residual(images)
        direction, previous = torch.zeros_like(residual), None
        for _ in range(steps):
            smoothed = precondition(residual)
            energy = (residual * smoothed).sum(-1, keepdim=True)
            direction = smoothed if previous is None else smoothed + energy / previous * direction
            change = variances * self.patterns.adjoint(direction)
            effect = (self.patterns.forward(change) + self._variance * direction) * self._usable
            # Once converged, both products vanish. This keeps their ratio and its gradient finite.
            if previous is None:
                tiny = 1e-6 * energy.detach() + 1e-12
            step = energy / ((direction * effect).sum(-1, keepdim=True) + tiny)
            images, residual = images + step[..., None] * change, residual - step * effect
            previous = energy + tiny
        return images

    def accept(self, images: Tensor, variances: Tensor) -> Tensor:
        """The same update pixel by pixel, which is exact for a complete orthogonal run."""
        noise = self.local_noise[0].square() + _ROUNDING
        return images + self.residual_image(images) * variances / (variances + noise)

    def enforce(self, images: Tensor) -> Tensor:
        """`images`, moved until they agree with the readings within the noise.

        V is the part of the residual's power that noise cannot explain, as in James and Stein's
        estimator. It is zero for an image that agrees already. As the noise vanishes, the update
        becomes a projection, so a complete run tends to its exact inverse.
        """
        residual = self.measured.residual(images)
        chance = 1 + 2 * (2 / self._count).sqrt()
        excess = self._mean((residual.detach().square() - chance * self._variance) / self._norms)
        return self.update(images, excess.clamp(min=1e-6 * _ROUNDING))
