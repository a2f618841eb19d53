"""The paper's linear stages. Each maps a Measurement in units of α̃ to an image (..., h, w)."""

from collections.abc import Callable

from torch import Tensor

from dcnet.model.bound import BoundPrior
from dcnet.optics.measurement import Measurement

LinearStage = Callable[[Measurement], Tensor]


def pseudo_inverse() -> LinearStage:
    """`pi`, Eq. 7: missing coefficients are zero."""
    return Measurement.zero_filled


def completion(prior: BoundPrior) -> LinearStage:
    """`sc`, Eq. 13b: missing coefficients are their expectation, given the noisy measured ones."""
    return _from_mean(prior, prior.complete)


def denoised_completion(prior: BoundPrior) -> LinearStage:
    """`dsc`: Eq. 27 denoises each coefficient by itself, then Eq. 13b completes."""
    return _from_mean(prior, prior.denoise_and_complete)


def exact(prior: BoundPrior) -> LinearStage:
    """`dsc_exact`: Eq. 13 in full, the best linear estimate."""
    return prior.posterior_mean


def _from_mean(prior: BoundPrior, update: Callable[[Tensor, Measurement], Tensor]) -> LinearStage:
    def stage(measured: Measurement) -> Tensor:
        residual = measured.values - prior.measured_mean.like(measured.values)
        return update(residual, measured).add_(prior.mean.like(residual))

    return stage
