"""Two corrections for a scan that measured some tiles far more than others.

The shipped network takes every place to be measured alike. So it lets a busy tile's detail spill
into the plain one beside it, and is too sure of a tile that got few patterns.
"""

import torch
from torch import Tensor

from dcnet.optics.measurement import Measurement
from dcnet.optics.tiles import TiledBasis

# A pattern that was not shown is at most so many times as strong as its tile's typical shown one.
_STRONGEST = 1.5
# Logarithms of factors of the variance: without noise, what noise adds, and what grey masks add.
# They are a fit to the errors on training photographs.
_CLEAN, _NOISY, _GREY = -0.15, 1.0, 0.55


def _by_tile(measured: Measurement, numbers: Tensor) -> tuple[TiledBasis, Tensor]:
    """From (B, M) to (B, T, n), with zero for the patterns that are missing."""
    basis = measured.patterns.basis
    assert isinstance(basis, TiledBasis)
    return basis, basis.by_tile(measured.patterns.zero_fill(measured.where_usable(numbers)))


def _spread(basis: TiledBasis, by_tile: Tensor) -> Tensor:
    """From (B, T) to (B, h, w)."""
    grid = by_tile.unflatten(-1, basis.tiles)
    return grid.repeat_interleave(basis.tile[0], -2).repeat_interleave(basis.tile[1], -1)


def keep_plain_tiles(images: Tensor, measured: Measurement) -> Tensor:
    """`images` (B, h, w), without detail far beyond any that its own tile showed."""
    if measured.patterns.blur:
        # The readings are then weaker than the scene's own patterns.
        return images
    norms, ones = measured.patterns.sharp.norms.like(images), torch.ones_like(measured.values)
    basis, energy = _by_tile(measured, (measured.values.square() + measured.variance) / norms)
    shown = _by_tile(measured, ones)[1][..., 1:].sum(-1)
    typical = (energy[..., 1:].sum(-1) / shown).nan_to_num(torch.inf)
    limit = _STRONGEST * (_spread(basis, typical).flatten(1) * basis.norms.like(images)).sqrt()
    is_free = measured.patterns.zero_fill(measured.where_usable(ones)) == 0
    found = basis.forward(images)
    return basis.inverse(found.where(~is_free, found.clamp(-limit, limit)))


def std_by_tile(std: Tensor, measured: Measurement) -> Tensor:
    """A network's `std` (B, h, w), scaled in each tile.

    Under a power law, the detail that is left over is inversely as the share that was measured.
    The noise is not.
    """
    basis, noise = _by_tile(measured, measured.variance / measured.patterns.sharp.norms.like(std))
    share = _by_tile(measured, torch.ones_like(measured.values))[1].mean(-1).clamp(min=1e-3)
    noise, error = noise.mean(-1), basis.by_tile(std.square().flatten(1)).mean(-1)
    unmeasured = (share.mean(-1, keepdim=True) / share).log() + _GREY * (basis.name == "dct")
    logs = _CLEAN + unmeasured + (_NOISY - unmeasured) * noise / (noise + error + 1e-30)
    return std * _spread(basis, (logs / 2).exp())
