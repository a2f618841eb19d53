"""Corrects a network's standard deviation for a scan that measured some tiles more than others.

The network takes every place to be measured alike. So it is too sure of a tile that got few
patterns, and too doubtful of one that got many. Under a power law, the detail that is left over is
inversely as the share that was measured; the noise is not. The three numbers are a fit to the
errors on training photographs.
"""

import torch
from torch import Tensor

from dcnet.optics.measurement import Measurement
from dcnet.optics.tiles import TiledBasis

# Logarithms of factors of the variance: without noise, what noise adds, and what grey masks add.
_CLEAN, _NOISY, _GREY = -0.3, 0.9, 0.55


def tile_correction(measured: Measurement, std: Tensor) -> Tensor:
    """The factors (B, h, w) for the standard deviations `std` (B, h, w)."""
    patterns, basis = measured.patterns, measured.patterns.basis
    assert isinstance(basis, TiledBasis)
    noise = measured.where_usable(measured.variance) / patterns.sharp.norms.like(std)
    share, noise, error = (
        basis.by_tile(each).mean(-1)
        for each in (
            patterns.zero_fill(measured.variance.isfinite().to(std)),
            patterns.zero_fill(noise),
            std.square().flatten(-2),
        )
    )
    share, noisy = share.clamp(min=1e-3), noise / (noise + error + 1e-30)
    unmeasured = (share.mean(-1, keepdim=True) / share).log() + _GREY * (basis.name == "dct")
    logs = torch.lerp(_CLEAN + unmeasured, torch.tensor(_CLEAN + _NOISY).to(std), noisy)
    factors = (logs / 2).exp().unflatten(-1, basis.tiles)
    return factors.repeat_interleave(basis.tile[0], -2).repeat_interleave(basis.tile[1], -1)
