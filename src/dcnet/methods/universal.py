"""One network for any noise level, any patterns and any size."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from dcnet.methods.back_projection import BackProjection
from dcnet.methods.base import Method
from dcnet.methods.clues import CONDITIONS, MAPS, Clues
from dcnet.methods.faint import restore_faint
from dcnet.methods.filters import blur, detail
from dcnet.methods.fingerprints import HASH_BYTES, among, fingerprints
from dcnet.methods.flicker import posterior_means
from dcnet.methods.intensity import Rescaled
from dcnet.methods.modulated import ModulatedUNet
from dcnet.methods.refiner import Refiner
from dcnet.methods.uneven import keep_plain_tiles, std_by_tile
from dcnet.methods.views import VIEWS, View
from dcnet.model.bound import BoundPrior
from dcnet.model.spectral import SpectralPrior
from dcnet.model.spectrum import PARAMETER_COUNT, bound_smooth_prior, fit_smooth_spectrum
from dcnet.optics.measurement import Measurement
from dcnet.optics.patterns import Patterns
from dcnet.optics.simulation import Exposure

# The second linear estimate assumes this share of the noise variance.
_SHARPER = 1 / 8
_TOLERANCE = 1e-3
# The network draws detail no more exactly than this share of it. Better readings overrule it.
_PRECISION = 0.07
# How many are kept bound.
_PATTERN_SETS, _PATTERN_SETS_IN_TRAINING = 2, 160
_EMBEDDING = 32


class Universal(Method):
    """The exact linear stage, then rounds of a network that sees what the data still disagree with.

    Each round reads the image, its fine detail and the residual. It writes a correction, and the
    share of the residual to accept at each pixel. The last also writes the standard deviation.
    These first rounds are all that a live frame gets. A `thorough` result goes on through the
    `Refiner`, and is the mean over mirrored views. Either is then held to the readings.

    Training has two stages: the first rounds, then the refiner with the first rounds frozen.

    Args:
        widths: the channels at 1/2, 1/4, … of the resolution.
        rounds, refinements: the number of first rounds, and of the refiner's.
        views: how many mirrored views a thorough result averages, from 1 to 4.
        refiner_share: the share of the training budget that goes to the refiner.
    """

    fixed_patterns = False
    law: Tensor
    seen: Tensor

    def __init__(
        self,
        widths: list[int],
        rounds: int,
        refinements: int = 0,
        views: int = 1,
        refiner_share: float = 0.5,
    ) -> None:
        super().__init__(Rescaled(lambda patterns: self._bind(patterns)[0]))
        if not (rounds >= 1 and 1 <= views <= len(VIEWS) and 0 <= refiner_share <= 1):
            raise ValueError("rounds is at least 1, views 1 to 4, and refiner_share 0 to 1")
        self.embed = nn.Sequential(nn.Linear(CONDITIONS, _EMBEDDING), nn.SiLU())
        self.rounds = nn.ModuleList(
            ModulatedUNet(MAPS, 4, widths, _EMBEDDING) for _ in range(rounds)
        )
        self.refiner = Refiner(widths, refinements, _EMBEDDING) if refinements else None
        self.views, self._refines = VIEWS[:views], False
        if self.refiner:
            self.stages = (1 - refiner_share, refiner_share)
        self.register_buffer("law", torch.zeros(PARAMETER_COUNT))
        self.register_buffer("seen", torch.zeros(0, HASH_BYTES, dtype=torch.uint8))
        self._bound: dict[str, tuple[BoundPrior, BackProjection]] = {}
        self.register_load_state_dict_pre_hook(Universal._make_room)
        self.register_load_state_dict_post_hook(Universal._follow_stage)

    def _make_room(self, state: dict[str, Any], prefix: str, *_: object) -> None:
        self.seen = self.seen.new_empty(state[f"{prefix}seen"].shape)
        self._bound.clear()
        # The first rounds alone are a network too, and a refiner can be trained on top of them.
        if self.refiner and f"{prefix}refiner.active" not in state:
            state |= self.refiner.state_dict(prefix=f"{prefix}refiner.")

    def _follow_stage(self, *_: object) -> None:
        """Until the refiner's stage, the first rounds are the method; then they are frozen."""
        self._refines = bool(self.refiner and self.refiner.active)
        for name, parameter in self.named_parameters():
            parameter.requires_grad_(name.startswith("refiner.") == self._refines)

    def _bind(self, patterns: Patterns) -> tuple[BoundPrior, BackProjection]:
        key = patterns.key
        if key not in self._bound:
            if len(self._bound) >= (_PATTERN_SETS_IN_TRAINING if self.training else _PATTERN_SETS):
                del self._bound[next(iter(self._bound))]
            self._bound[key] = bound_smooth_prior(self.law, patterns), BackProjection(patterns)
        return self._bound[key]

    def begin_stage(self, stage: int, exposures: Iterable[Exposure]) -> None:
        # Trained weights expect the prior that they were trained with.
        if not self.law.any():
            self.law.copy_(fit_smooth_spectrum(SpectralPrior.estimate(e.truth for e in exposures)))
            self._bound.clear()
        if self.refiner:
            self.refiner.active.fill_(stage == 1)
            if stage == 1 and self.refiner.is_blank:
                self.refiner.inherit(self.embed, self.rounds[-1])
        self._follow_stage()

    def remember(self, images: Tensor) -> None:
        self.seen = torch.cat([self.seen, fingerprints(images).to(self.seen.device)]).unique(dim=0)

    def has_seen(self, images: Tensor) -> Tensor:
        return among(fingerprints(images), self.seen)

    def start(self, measured: Measurement) -> Tensor:
        prior, shares = self._bind(measured.patterns)[0], (1, _SHARPER)
        if measured.flicker:
            return torch.stack(posterior_means(prior, measured, shares), dim=1)
        variance = torch.stack([measured.variance * share for share in shares], dim=1)
        both = replace(
            measured, values=measured.values[:, None].expand_as(variance), variance=variance
        )
        return prior.posterior_mean(both, _TOLERANCE)

    def first_image(self, start: Tensor) -> Tensor:
        return start[:, 0]

    def refine(self, start: Tensor, measured: Measurement) -> tuple[Tensor, Tensor]:
        if measured.patterns.in_tiles:
            start = torch.stack([keep_plain_tiles(each, measured) for each in start.unbind(1)], 1)
        clues = Clues(start, measured, self._bind(measured.patterns)[1], self._refines)
        if self.training:
            return self._in_view(clues, VIEWS[0], self._refines)
        if self.thorough:
            answers = [self._in_view(clues, view, self._refines) for view in self.views]
            image, std = (torch.stack(part).mean(0) for part in zip(*answers, strict=True))
        else:
            image, std = self._in_view(clues, VIEWS[0], refined=False)
        if measured.patterns.in_tiles:
            image, std = keep_plain_tiles(image, measured), std_by_tile(std, measured)
        if self._refines and self.thorough:
            image, std = restore_faint(clues.agreement, image, std)
            image = clues.agreement.accept(image, _PRECISION**2 * blur(detail(image) ** 2, 2.0))
        return (clues.agreement.enforce(image) if self._refines else image), std

    def _in_view(self, clues: Clues, view: View, refined: bool) -> tuple[Tensor, Tensor]:
        image, std, features = self._first_rounds(clues, view)
        if refined and self.refiner:
            return self.refiner(clues, view, image, std, features)
        return image, std

    def _first_rounds(self, clues: Clues, view: View) -> tuple[Tensor, Tensor, Tensor]:
        image, residual, features = clues.linear, clues.first_residual, None
        embedded, contrast = self.embed(clues.conditions), clues.contrast
        for network in self.rounds:
            if features is not None:
                residual = clues.agreement.residual_image(image)
            outputs, features = view.run(network, clues.maps(image, residual), features, embedded)
            correction, accept, sharpen, log_std = outputs
            sharpening = sharpen * (clues.sharper - image)
            image = image + contrast * correction + accept * residual + sharpening
        assert features is not None
        return image, contrast * log_std.clamp(-8, 8).exp(), features
