"""The paper's prior: the mean and the full covariance of the Walsh coefficients."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import torch
from torch import Tensor

from dcnet.model.blocks import BlockMatrix, members
from dcnet.model.bound import BoundPrior
from dcnet.model.spectral import SpectralMoments, SpectralPrior
from dcnet.optics.bases import Shape, make_basis
from dcnet.optics.patterns import Patterns
from dcnet.runtime import Constant

_TILES = 8
_ROWS_AT_ONCE = 256


def _walsh_classes(shape: Shape) -> Tensor:
    basis = make_basis("walsh", shape)
    return Patterns(basis, torch.arange(basis.count)).mirror_classes


@dataclass(frozen=True)
class DensePrior:
    """y = W f W ~ Normal(μ, Σ) (Eqs. 25 and 26), with y flattened row by row.

    Attributes:
        mean: μ, shaped (N,).
        covariance: Σ, shaped (N, N).
        samples: the number of images behind it, flips included.
        mirrored: whether each image counted with its three flips.
        smooth: the spectral prior of the same images.
    """

    mean: Tensor
    covariance: Tensor
    samples: int
    mirrored: bool
    smooth: SpectralPrior

    @classmethod
    def estimate(cls, blocks: Iterable[Tensor], shape: Shape, mirrored: bool) -> DensePrior:
        """Estimate the prior in one pass over blocks of images (B, h, w).

        A flip only changes the signs of Walsh coefficients. Counting the flips therefore zeroes
        the mean of odd coefficients and the covariance between parities, and saves work.
        """
        walsh, classes = make_basis("walsh", shape), _walsh_classes(shape)
        tiles = classes.argsort(stable=True).view(_TILES, -1)
        pairs = [
            (i, j)
            for i, j in combinations_with_replacement(range(_TILES), 2)
            if not mirrored or classes[tiles[i, 0]] == classes[tiles[j, 0]]
        ]
        has_mean = (classes == 0) | (not mirrored)
        moments, origin = SpectralMoments(), None
        for images in blocks:
            moments.add(images)
            coefficients = walsh.forward(images)
            if origin is None:
                # Centring near the mean keeps the float32 products of one block accurate.
                origin = coefficients.mean(0) * has_mean.to(images.device)
                total = torch.zeros_like(origin, dtype=torch.float64)
                products = total.new_zeros(len(pairs), tiles.shape[1], tiles.shape[1])
            coefficients -= origin
            total += coefficients.sum(0)
            order = tiles.flatten().to(images.device).expand_as(coefficients)
            parts = coefficients.gather(1, order).chunk(_TILES, dim=1)
            for product, (i, j) in zip(products, pairs, strict=True):
                product += parts[i].T @ parts[j]
        assert origin is not None, "data sets are never empty"

        samples = moments.count * (4 if mirrored else 1)
        shift = total.cpu() / moments.count * has_mean
        covariance = torch.zeros(walsh.count, walsh.count)
        for product, (i, j) in zip(products.cpu(), pairs, strict=True):
            centred = product / moments.count - torch.outer(shift[tiles[i]], shift[tiles[j]])
            tile = (centred * samples / max(samples - 1, 1)).float()
            covariance[tiles[i, :, None], tiles[j]] = tile
            covariance[tiles[j, :, None], tiles[i]] = tile.T
        return cls((origin.cpu() + shift).float(), covariance, samples, mirrored, moments.prior())

    @property
    def shape(self) -> Shape:
        return self.smooth.shape

    @property
    def shrinkage(self) -> float:
        """The weight of the spectral prior in the covariance that methods use: (2 N / samples)².

        A sample covariance from few images is singular or noisy, and ruins completion. At the
        paper's sizes the weight is below 1%.
        """
        return min(1.0, (2 * len(self.mean) / self.samples) ** 2)

    def bind(self, patterns: Patterns) -> BoundDense:
        walsh = make_basis("walsh", patterns.shape)
        if patterns.are_walsh:
            cross = self.covariance[patterns.indices]
        else:
            parts = self.covariance.split(_ROWS_AT_ONCE)
            cross = torch.cat(
                [patterns.forward(walsh.inverse(p.double())).float() for p in parts]
            ).T
        smooth = self.smooth.bind(patterns)
        for rows in torch.arange(len(patterns)).split(_ROWS_AT_ONCE):
            units = torch.nn.functional.one_hot(rows, len(patterns)).double()
            target = walsh.forward(smooth.spread(units))
            cross[rows] = cross[rows].double().lerp(target, self.shrinkage).float()
        return BoundDense(patterns, walsh.inverse(self.mean.double()), cross, self.mirrored)


class BoundDense(BoundPrior):
    """A dense prior bound to patterns; `cross` (M, N) is Cov(P₁ f, W f W)."""

    def __init__(self, patterns: Patterns, mean: Tensor, cross: Tensor, mirrored: bool) -> None:
        super().__init__(patterns, mean, mirrored)
        self._walsh, self._cross = make_basis("walsh", patterns.shape), cross
        labels = self.classes.unique()
        rows = members(self.classes, labels)
        columns = members(_walsh_classes(patterns.shape) * bool(labels.any()), labels)
        blocks = [cross[r][:, c] / self._walsh.count for r, c in zip(rows, columns, strict=True)]
        self._product = BlockMatrix(blocks, rows, columns, self._walsh.count)

    def spread(self, weights: Tensor) -> Tensor:
        return self._walsh.adjoint(self._product(weights))

    @cached_property
    def variances(self) -> Constant:
        parts = self._cross.split(_ROWS_AT_ONCE)
        rows = (self.patterns.forward(self._walsh.inverse(part.double())) for part in parts)
        return Constant(torch.cat([r.diagonal(i * _ROWS_AT_ONCE) for i, r in enumerate(rows)]))

    def state(self) -> dict[str, Any]:
        return {"mean": self.mean.value, "cross": self._cross, "mirrored": self.mirrored}
