"""EM-Net, the slides' deep expectation maximisation."""

import copy
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from dcnet.methods.base import Estimator
from dcnet.methods.chain import Chain, apply_network
from dcnet.methods.linear import LinearStage
from dcnet.model.bound import BoundPrior
from dcnet.model.spectral import SpectralPrior
from dcnet.optics.measurement import Measurement
from dcnet.optics.patterns import Patterns
from dcnet.optics.simulation import Exposure


class EMNet(Chain):
    """A DC-Net, then rounds of: denoise and complete m - P₁ f, add it to f, apply a network.

    The later rounds share a second network, whose output is a correction. They denoise and
    complete with the spectrum of the DC-Net's errors in place of the images' covariance.
    Training fits the DC-Net, measures those errors, then fits the second network.
    """

    stages = (0.5, 0.5)
    error_spectrum: Tensor

    def __init__(
        self,
        intensity: Estimator,
        linear: LinearStage,
        network: nn.Module,
        patterns: Patterns,
        rounds: int = 5,
    ) -> None:
        super().__init__(intensity, linear, network)
        self.patterns, self.rounds = patterns, rounds
        self.corrector = copy.deepcopy(network)
        self.gain = nn.Parameter(torch.tensor([0.1]))
        self.register_buffer("error_spectrum", torch.zeros(patterns.shape))
        self._errors: BoundPrior | None = None
        self.register_load_state_dict_post_hook(EMNet._bind_errors)

    def _bind_errors(self, *_: object) -> None:
        """Until the errors are known, the method is its DC-Net; after, the DC-Net is frozen."""
        known = bool(self.error_spectrum.any())
        errors = SpectralPrior(0.0, self.error_spectrum.cpu().clone())
        self._errors = errors.bind(self.patterns) if known else None
        for name, parameter in self.named_parameters():
            parameter.requires_grad_(name.startswith("network.") != known)

    def begin_stage(self, stage: int, exposures: Iterable[Exposure]) -> None:
        self.error_spectrum.zero_()
        self._bind_errors()
        if stage == 1:
            self.error_spectrum.copy_(SpectralPrior.estimate(map(self._error, exposures)).spectrum)
            self._bind_errors()

    def _error(self, exposure: Exposure) -> Tensor:
        result = self(exposure.measurement)
        scale = exposure.alpha / result.intensity.clamp(min=1e-6)
        return result.image - exposure.truth * scale[:, None, None]

    def refine(self, start: Tensor, measured: Measurement) -> Tensor:
        image = super().refine(start, measured)
        if self._errors is not None:
            for _ in range(self.rounds - 1):
                image = image + self._errors.denoise_and_complete(
                    measured.residual(image), measured
                )
                correction = apply_network(self.corrector, image, measured.pixel_noise) - 0.5
                image = image + self.gain * correction
        return image
