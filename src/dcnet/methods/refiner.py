"""The later rounds of the universal method, which work in units of the local uncertainty."""

import math

import torch
from torch import Tensor, nn

from dcnet.methods.clues import CONDITIONS, MAPS, Clues
from dcnet.methods.filters import blur, detail
from dcnet.methods.modulated import ModulatedUNet
from dcnet.methods.views import View

# The widths, in pixels, of the matched filters that look for faint spots in the residual.
_SPOT_WIDTHS = (1.0, 2.2)
_LOCAL_MAPS = 8 + len(_SPOT_WIDTHS)
_OUTPUTS = 6 + len(_SPOT_WIDTHS)
_TINY = 1e-7
# Outputs multiply inputs, so on a scene unlike any in training the rounds would run away. These
# bound the maps that go in, and the features and shares that come out.
_LARGEST_MAP = 16.0
_LARGEST = 4.0


def _bounded(values: Tensor, bound: float) -> Tensor:
    return bound * (values / bound).tanh()


class Refiner(nn.Module):
    """Rounds that correct an image, predict its errors' variance, and solve for the readings.

    One contrast for the whole image hides a faint spot beside a bright one. These rounds also see
    everything in units of the first rounds' standard deviation, and of the noise, at each pixel.

    Attributes:
        active: whether its stage of training has begun.
    """

    active: Tensor

    def __init__(self, widths: list[int], rounds: int, embedding: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(CONDITIONS + 2, embedding), nn.SiLU())
        self.rounds = nn.ModuleList(
            ModulatedUNet(MAPS + _LOCAL_MAPS, _OUTPUTS, widths, embedding) for _ in range(rounds)
        )
        self.register_buffer("active", torch.tensor(False))

    @property
    def is_blank(self) -> bool:
        """Whether it has never been trained."""
        return not self.get_parameter("rounds.0.write.weight").any()

    @torch.no_grad()
    def inherit(self, embed: nn.Module, last: nn.Module) -> None:
        """Start each round as a copy of the `last` of the first rounds, but writing nothing."""
        for ours, theirs in [(self.embed, embed), *((network, last) for network in self.rounds)]:
            for name, source in theirs.named_parameters():
                target = ours.get_parameter(name)
                if not name.startswith("write"):
                    target.mul_(0.1)[tuple(map(slice, source.shape))] = source

    def forward(
        self, clues: Clues, view: View, image: Tensor, std: Tensor, features: Tensor
    ) -> tuple[Tensor, Tensor]:
        """A better image and standard deviation, from those of the first rounds: all (B, h, w)."""
        agreement, contrast, share = clues.agreement, clues.contrast, clues.agreement.share
        noise, lit = agreement.local_noise
        noise = noise + _TINY
        least = 0.1 * torch.minimum(noise * share.sqrt(), contrast)
        unit = (blur(std.square(), 1.0) + least.square() + (1e-3 * contrast) ** 2).sqrt()
        unit = unit.clamp(max=0.5)
        spread = (share * noise.square() + (0.1 * unit).square()).sqrt()
        fixed = [(unit / contrast).log() / 2, (noise / unit + 1e-3).log() / 3, lit.clamp(max=3) - 1]
        conditions = clues.conditions.clamp(-2.5, 2.5)
        dependent = torch.full_like(share[:, 0], not agreement.patterns.orthogonal)
        embedded = self.embed(torch.cat([conditions, share[:, 0], dependent], dim=1))

        # Nothing in noise, but it makes noiseless readings hold exactly after every round.
        least_error = 0.02 * (2 * unit.log().mean((1, 2))[:, None]).exp()
        image = agreement.enforce(image)
        for network in self.rounds:
            residual = agreement.residual_image(image)
            spots = [blur(residual, width) for width in _SPOT_WIDTHS]
            local = [
                0.2 * clues.level(image) / unit,
                detail(image) / unit,
                (image - blur(image, 2.0)) / (2 * unit),
                (clues.linear - image) / unit,
                residual / spread,
                *(
                    spot * (math.sqrt(math.pi) * width / spread)
                    for spot, width in zip(spots, _SPOT_WIDTHS, strict=True)
                ),
            ]
            overall = (_bounded(m, _LARGEST_MAP) for m in clues.maps(image, residual))
            maps = [*overall, *(m.asinh() for m in local), *fixed]
            features = features * (1 + features.square().mean(1, True) / _LARGEST**2).rsqrt()
            outputs, features = view.run(network, maps, features, embedded)
            log_variance, log_guess, log_noise, *shares = outputs
            shares = [_bounded(share, _LARGEST) for share in shares]
            changes = [unit, *(0.5 * c for c in (clues.sharper - image, residual)), *spots]
            image = image + sum(a * b for a, b in zip(shares, changes, strict=True))
            variances = unit.square() * (1.2 * _bounded(log_variance, 5) - 3).exp()
            image = agreement.weigh(image, variances + 0.01 * variances.mean((1, 2), keepdim=True))
            image = agreement.update(image, least_error)

        # Along a measured direction, the error cannot be much more than the noise.
        guess = (unit * log_guess.clamp(-8, 8).exp()).square()
        measured = 1 / (1 / guess + 1 / (noise * log_noise.tanh().exp()).square())
        return image, torch.lerp(guess, measured, share).sqrt()
