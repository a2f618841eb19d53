"""What the networks are shown of a batch, in units that make faint and strong scenes look alike."""

import torch
from torch import Tensor
from torch.nn import functional

from dcnet.methods.agreement import Agreement
from dcnet.methods.back_projection import BANDS, BackProjection
from dcnet.methods.filters import detail
from dcnet.methods.filters import power as mean_power
from dcnet.optics.measurement import Measurement

CONDITIONS = 5 + BANDS
MAPS = 4
# The floor under noise and contrast, which keeps their logarithms finite.
_FAINTEST = 1e-3
# The side of the images that the first rounds learnt from.
_TILE = 64


class Clues:
    """The linear estimates and the readings, which every round consults.

    Args:
        start: (B, 2, h, w), the exact linear estimate and one that trusts the readings more.
        by_tile: whether the busiest part of a large, nearly empty image sets its contrast.

    Attributes:
        contrast: (B, 1, 1), the size of the image's fine detail.
        conditions: (B, CONDITIONS), the noise, the contrast and the bands that were measured.
    """

    def __init__(
        self, start: Tensor, measured: Measurement, back: BackProjection, by_tile: bool
    ) -> None:
        power = _busy_power if by_tile else mean_power
        self.linear, self.sharper = start.unbind(1)
        self.agreement = Agreement(measured, back)
        self._lift = 0.0 if measured.flux is not None else _lift(self.linear)
        self.contrast = (
            power(detail(self.linear)) + power(self.sharper - self.linear) + _FAINTEST**2
        ).sqrt()
        self.first_residual = self.agreement.residual_image(self.linear)
        self._disagreement = (power(self.first_residual) + (self.contrast / 4) ** 2).sqrt()

        noise = self.agreement.noise + _FAINTEST
        brightness = power(self.linear + self._lift).sqrt() + _FAINTEST
        ratios = [noise / 0.1, self.contrast / 0.04, noise / self.contrast, brightness / 0.4]
        flicker = 4 * measured.flicker * brightness[:, 0]
        coverage = back.coverage.like(start).expand(start.shape[0], -1)
        logs = torch.cat(ratios, dim=1)[..., 0].log()
        self.conditions = torch.cat([logs / 2, flicker, 2 * coverage - 1], dim=1)

    def level(self, image: Tensor) -> Tensor:
        """`image`, lifted if it is signed."""
        return (image + self._lift) / (1 + self._lift)

    def maps(self, image: Tensor, residual: Tensor) -> list[Tensor]:
        """The image, its detail, what a sharper estimate adds, and the residual: MAPS (B, h, w)."""
        return [
            3 * self.level(image) - 1,
            detail(image) / self.contrast,
            (self.sharper - image) / self.contrast,
            residual / self._disagreement,
        ]


def _lift(images: Tensor) -> Tensor:
    """What to add to a plainly signed image, since the network expects no light below zero."""
    lowest, highest = images.amin((1, 2), keepdim=True), images.amax((1, 2), keepdim=True)
    return torch.where(lowest < -0.6 * highest, -1.5 * lowest, 0)


def _busy_power(images: Tensor) -> Tensor:
    """The mean square of each image, or a third of that of its busiest tile: (B, 1, 1)."""
    tile = [min(side, _TILE) for side in images.shape[-2:]]
    tiles = functional.avg_pool2d(images.square()[:, None], tile, [-(-side // 2) for side in tile])
    return torch.maximum(mean_power(images), tiles.amax((2, 3))[..., None] / 3)
