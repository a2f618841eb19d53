"""Matrices that are block diagonal up to a permutation."""

import torch
from torch import Tensor

from dcnet.runtime import Constant


def members(classes: Tensor, labels: Tensor) -> list[Tensor]:
    """For each of `labels`, the places in `classes` that carry it."""
    return [(classes == label).nonzero()[:, 0] for label in labels]


def _aligned(length: int) -> int:
    """Rounded up to whole vector registers, which makes products a tenth faster."""
    return -(-length // 16) * 16


class BlockMatrix:
    """A matrix whose only non-zero entries are `blocks[g]`, at `rows[g]` x `columns[g]`.

    When mirrored scenes are equally likely, patterns of different parity are uncorrelated.
    Covariances then fall into four blocks: a quarter of the work to apply, and a sixteenth to
    decompose. The row lists are disjoint, and so are the column lists.
    """

    def __init__(
        self, blocks: list[Tensor], rows: list[Tensor], columns: list[Tensor], width: int
    ) -> None:
        tallest, widest = _aligned(max(map(len, rows))), max(map(len, columns))
        # One zero column more than any block needs serves the columns that are in no block.
        stride = _aligned(widest + (sum(map(len, columns)) < width))
        padded = blocks[0].new_zeros(len(blocks), tallest, stride)
        sources = torch.zeros(len(blocks), tallest, dtype=torch.long)
        places = torch.full((width,), stride - 1)
        for group, (block, down, across) in enumerate(zip(blocks, rows, columns, strict=True)):
            padded[group, : len(down), : len(across)] = block
            sources[group, : len(down)] = down
            places[across] = group * stride + torch.arange(len(across))
        self._blocks, self._places = Constant(padded), Constant(places)
        self._rows = Constant(sources.flatten())

    def __call__(self, vectors: Tensor) -> Tensor:
        """The product `vectors @ matrix`, from (..., height) to (..., width)."""
        flat, blocks = vectors.reshape(-1, vectors.shape[-1]), self._blocks.like(vectors)
        grouped = flat.gather(1, self._rows.like(flat).expand(flat.shape[0], -1))
        products = grouped.unflatten(1, blocks.shape[:2]).transpose(0, 1) @ blocks
        places = self._places.like(flat).expand(flat.shape[0], -1)
        return products.transpose(0, 1).flatten(1).gather(1, places).view(*vectors.shape[:-1], -1)
