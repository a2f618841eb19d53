"""The blur of the optics. The scene is taken to go on past its edges as in a mirror."""

import math
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dcnet.errors import DcnetError
from dcnet.optics.bases import SeparableBasis, Shape
from dcnet.optics.matrices import orthonormal_cosines
from dcnet.optics.pattern_files import read_sole_array

_WIDEST_GAUSSIAN, _WIDEST_SPREAD = 16, 65
# Parts of a point spread function that are this much weaker than its strongest are left out.
_FAINTEST_PART = 1e-5


def stated_blur(blur: Any) -> float | list[list[float]] | None:
    """A user's blur as plain values: a Gaussian's width, or a spread function that sums to 1."""
    if isinstance(blur, str | Path):
        blur = read_sole_array(Path(blur).expanduser())
    try:
        spread = np.asarray(0 if blur is None else blur, float)
    except TypeError, ValueError:
        spread = np.array(np.nan)
    if spread.ndim == 0 and 0 <= spread <= _WIDEST_GAUSSIAN:
        return float(spread) or None
    if spread.ndim != 2 or not np.isfinite(spread).all() or spread.sum() <= 0:
        raise DcnetError(
            f"blur is a Gaussian's standard deviation, from 0 to {_WIDEST_GAUSSIAN} pixels, or a "
            "point spread function: a table of finite numbers with a positive sum."
        )
    if not all(side % 2 and side <= _WIDEST_SPREAD for side in spread.shape):
        raise DcnetError(
            f"The point spread function is {spread.shape[0]} x {spread.shape[1]}. Each side must "
            f"be odd, so that it has a centre, and at most {_WIDEST_SPREAD}."
        )
    # Dividing a second time could change the last digit, and with it the camera's key.
    return (spread if math.isclose(spread.sum(), 1) else spread / spread.sum()).tolist()


class Blur:
    """B f = Σₜ Aₜ f Bₜᵀ, for images (..., h, w). A Gaussian takes one term.

    Args:
        spread: what `stated_blur` returns.
    """

    def __init__(self, spread: float | list[list[float]], shape: Shape) -> None:
        self.spread, self.shape = spread, shape
        if isinstance(spread, list):
            down, sizes, across = torch.linalg.svd(torch.tensor(spread, dtype=torch.float64))
            parts = (sizes > _FAINTEST_PART * sizes[0]).nonzero()[:, 0]
            kernels = [(down[:, part] * sizes[part], across[part]) for part in parts]
        else:
            reach = int(4 * spread + 0.5)
            bell = torch.exp(-0.5 * (torch.arange(-reach, reach + 1).double() / spread) ** 2)
            kernels = [(bell / bell.sum(),) * 2]
        terms = [(_convolution(a, shape[0]), _convolution(b, shape[1])) for a, b in kernels]
        self._matrix = SeparableBasis("blur", terms)

    def __str__(self) -> str:
        if isinstance(self.spread, list):
            return f"a point spread function of {len(self.spread)} x {len(self.spread[0])}"
        return f"a blur of {self.spread:g} pixels"

    def __call__(self, images: Tensor) -> Tensor:
        return self._matrix.forward(images).unflatten(-1, self.shape)

    def adjoint(self, images: Tensor) -> Tensor:
        return self._matrix.adjoint(images.flatten(-2))

    @cached_property
    def transfer(self) -> Tensor:
        """The share (h, w) of each cosine's power that is left. A symmetric blur does no more."""
        down, across = (
            torch.stack([term[axis].value for term in self._matrix.terms])
            @ orthonormal_cosines(side).T
            for axis, side in enumerate(self.shape)
        )
        overlaps = (torch.einsum("txu,sxu->tsu", part, part) for part in (down, across))
        return torch.einsum("tsu,tsv->uv", *overlaps).clamp(min=0)

    def on_grid(self, grid: Shape) -> Blur:
        """The same blur, in the pixels of a finer grid."""
        factors = {fine / side for fine, side in zip(grid, self.shape, strict=True)}
        if isinstance(self.spread, list) or len(factors) > 1:
            raise DcnetError("With a blur, grid= needs a Gaussian and the same factor both ways.")
        return Blur(self.spread * factors.pop(), grid)


def _convolution(kernel: Tensor, side: int) -> Tensor:
    """The matrix (side, side) that convolves with a kernel of odd length."""
    sources = (torch.arange(side)[:, None] + len(kernel) // 2 - torch.arange(len(kernel))) % (
        2 * side
    )
    mirrored = torch.minimum(sources, 2 * side - 1 - sources)
    return kernel.new_zeros(side, side).scatter_add_(1, mirrored, kernel.expand(side, -1))
