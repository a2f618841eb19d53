"""The one test for small things: do an image's own readings contradict what was expected here?

What was expected may be the field around a lesion, the other frames of a video, or the other bands
of a spectrum. The readings' surprise at it goes through matched filters for spots of several sizes.
"""

import torch
from torch import Tensor
from torch.nn import functional

from dcnet.methods.agreement import Agreement
from dcnet.methods.filters import blur, blurred_noise


def largest_within(images: Tensor, radius: int) -> Tensor:
    """The maximum of images (B, h, w) over a square around each pixel."""
    side = 2 * radius + 1
    rows = functional.max_pool2d(images, (side, 1), 1, (radius, 0))
    return functional.max_pool2d(rows, (1, side), 1, (0, radius))


def chance_under(agreement: Agreement, width: float) -> Tensor:
    """The noise (B, h, w) that is left in a residual image under a blur of `width`."""
    noise, share = agreement.local_noise[0], agreement.back.share_under(width)
    return (noise * blurred_noise(noise, width) * share**0.5).clamp(min=1e-12)


class SpotTest:
    """Matched filters for one batch of readings.

    Args:
        widths: the standard deviations, in pixels, of the Gaussian spots to look for.

    Attributes:
        chances: (widths, B, h, w), the noise that each filter lets through.
    """

    def __init__(self, agreement: Agreement, widths: tuple[float, ...]) -> None:
        self.widths = widths
        self.chances = torch.stack([chance_under(agreement, width) for width in widths])

    def significance(self, surprise: Tensor) -> Tensor:
        """Each filter's response to `surprise` (B, h, w), in deviations of its noise."""
        return torch.stack([self.under(size, surprise) for size in range(len(self.widths))])

    def under(self, size: int, surprise: Tensor) -> Tensor:
        """The significance (B, h, w) under one filter, by its place among the widths."""
        return blur(surprise, self.widths[size]) / self.chances[size]

    def peaks(self, significance: Tensor) -> Tensor:
        """Which places and widths (widths, B, h, w) are more significant than any that lie near."""
        best = significance.amax(0)
        near = [largest_within(best, round(1.5 * width)) for width in self.widths]
        return significance >= torch.stack(near)
