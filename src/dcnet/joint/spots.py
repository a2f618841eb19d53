"""Spots that only some bands or one frame hold, and that the others would average away."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from dcnet.joint.spatial import back_projection, bells
from dcnet.joint.spectra import group_weights, grouped
from dcnet.joint.whitened import Whitened
from dcnet.methods.agreement import Agreement
from dcnet.methods.spots import SpotTest
from dcnet.runtime import chunks

_WIDTHS = (1.0, 1.7, 2.9, 5.0)
# Added to the χ² that noise just reaches. It makes a false spot rare, but not impossible.
_MARGIN = 7
_MOST_SPOTS = 64
_LINES_A_SPOT = 3
# A spot's standard deviation, as a share of itself. Its shape is only assumed.
SPOT_DOUBT = 0.6


@dataclass(frozen=True)
class Spots:
    """Gaussian spots where the readings of `bands` contradict an expected scene.

    Attributes:
        shapes: (spots, h, w), of height 1.
        chances: (spots,), the probability that each is not the largest of many draws of noise.
    """

    bands: Whitened
    shapes: Tensor
    chances: Tensor

    @classmethod
    def find(cls, surprise: Tensor, bands: Whitened, trust: float = 1.0) -> Spots:
        """Try every place and width with every run of 1, 2, 4, … bands.

        Args:
            surprise: (bands, h, w), the residual image of what was expected, in units of the noise.
            trust: the probability that the expectation holds at all, away from the spots.
        """
        patterns = bands.measured.patterns
        agreement = Agreement(bands.mixed(bands.mean[None]), back_projection(patterns))
        test = SpotTest(agreement, _WIDTHS)
        energy = _strongest_run(test, surprise, bands.mean)
        threshold = 2 * math.log(surprise.numel()) + _MARGIN
        chances = trust * torch.sigmoid((energy - threshold) / 2)
        if (is_found := chances > 0.1).any():
            is_found &= test.peaks(energy[:, None])[:, 0]
        order = energy[is_found].argsort(descending=True)[:_MOST_SPOTS]
        shapes = torch.zeros(len(order), *patterns.shape)
        for shape, (size, row, column) in zip(shapes, is_found.nonzero()[order], strict=True):
            down, across = (bells(side, _WIDTHS[size]) for side in patterns.shape)
            torch.outer(down[row], across[column], out=shape)
        return cls(bands, shapes, chances[is_found][order])

    def __len__(self) -> int:
        return len(self.shapes)

    @property
    def window(self) -> Tensor:
        """(h, w): 1 as far out as a spot has a twentieth of its height, and 0 far from any."""
        covered = (20 * self.shapes).clamp(max=1) * self.chances[:, None, None]
        return covered.sum(0).clamp(max=1)

    def fitted_to(self, residual: Tensor) -> Tensor:
        """The spots (bands, h, w) with the heights that explain `residual` (bands, M)."""
        bands, patterns = self.bands, self.bands.measured.patterns
        if not self:
            return torch.zeros(len(residual), *patterns.shape)
        filters = back_projection(patterns).adjoint(self.shapes)
        noise = (filters * bands.profile).norm(dim=1).clamp(min=1e-30)
        observed = residual @ filters.T / noise
        spectra = _strongest_line(observed, bands.mean)[0]
        for _ in range(_LINES_A_SPOT - 1):
            line, height = _strongest_line(observed - spectra, bands.mean)
            spectra += line * (1 - (2 * math.log(2 * len(bands.mean)) + 2) / height).clamp(min=0)
        # This shrinks a lone spot by its chance, and keeps spots that overlap from fighting.
        overlap = filters @ patterns.forward(self.shapes).T
        overlap.diagonal().div_(self.chances.clamp(max=0.99))
        heights = torch.linalg.solve(overlap, (spectra * noise).T)
        return torch.tensordot(heights.T, self.shapes, 1)


def _strongest_run(test: SpotTest, surprise: Tensor, mean: Tensor) -> Tensor:
    """The largest χ² (widths, h, w) of any run of the bands of `surprise` (bands, h, w)."""
    energy, shape = torch.zeros(()), (surprise.shape[1], surprise.shape[2])
    # Under strong light the method's own errors, not the noise, set the scale of the surprise.
    # The median of a χ² is 0.455.
    finest = test.under(0, surprise[:: -(-len(surprise) // 16)])
    scale = (finest.square().median() / 0.455).clamp(min=1)
    while True:
        for part in chunks(len(surprise), shape, 1 << 16):
            energy = energy.maximum(test.significance(surprise[part]).square_().amax(1))
        if len(surprise) == 1:
            return energy / scale
        surprise = grouped(surprise.flatten(1), mean, 2).unflatten(1, shape)
        mean = grouped(mean[:, None], mean, 2)[:, 0]


def _strongest_line(observed: Tensor, mean: Tensor) -> tuple[Tensor, Tensor]:
    """The run of bands that best fits each spectrum of `observed` (bands, spots), and its χ²."""
    spots = torch.arange(observed.shape[1])
    best, height = torch.zeros_like(observed), torch.zeros(len(spots))
    for width in (1 << power for power in range((len(mean) - 1).bit_length() + 1)):
        sums, weights = grouped(observed, mean, width), group_weights(mean, width)
        energy, group = sums.square().max(0)
        line = observed.new_zeros(*weights.shape, len(spots))
        line[group, :, spots] = weights[group] * sums[group, spots, None]
        best = torch.where(energy > height, line.flatten(0, 1)[: len(mean)], best)
        height = height.maximum(energy)
    return best, height
