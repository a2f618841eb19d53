"""Protects small objects with a rare spectrum.

Such an object is split among several components, and a method recovers a different share of it in
each, which makes its spectrum ring. The bands themselves do not suffer from that. The ringing lies
in what was not measured, so no test of the readings can find it.
"""

import torch
from torch import Tensor
from torch.nn import functional

from dcnet.joint.estimates import Reconstruct, lifted
from dcnet.joint.spatial import local_sum
from dcnet.joint.spectra import group_weights
from dcnet.joint.whitened import Whitened

# A spectrometer's many bins are each so noisy that a few groups of them do better.
_MOST_GROUPS, _GROUPS_OF_MANY, _MANY = 64, 16, 256
# The width in pixels of the ground that an object stands out from, and the χ² that makes it rare.
_GROUND = 3.0
_RARE = 70.0
# Of many noisy groups, this share is left to the joint estimate.
_KEPT = 0.15


def with_rare_spectra(
    method: Reconstruct, cube: Tensor, components: Tensor, bands: Whitened
) -> Tensor:
    """`cube`, moved in place towards the method's images of narrow groups of bands where rare."""
    if len(components) == 1 or not (rarity := _rarity(components)).max() > _RARE:
        return cube
    count = _MOST_GROUPS if len(cube) <= _MANY else _GROUPS_OF_MANY
    weights = group_weights(bands.mean, -(-len(cube) // count))
    mixing = torch.block_diag(*weights)[:, : len(cube)]
    groups = lifted(method, bands.mixed(mixing), mixing @ bands.level).scene
    change = (groups - torch.tensordot(mixing, cube, 1)) * (2 * rarity / _RARE - 1).clamp(0, 1)
    # The more groups there are, the noisier each is, and the less they can say of their sum.
    noisiness, summed = max(0, 1 - 3 / len(groups)), mixing @ bands.mean
    change -= noisiness * summed[:, None, None] * torch.tensordot(summed, change, 1)
    return cube.add_(torch.tensordot(mixing.T, change, 1), alpha=1 - _KEPT * noisiness)


def _rarity(components: Tensor) -> Tensor:
    """The largest χ² near each pixel, (h, w), of the fine detail that brightness does not explain.

    This is the Reed-Xiaoli anomaly detector on `components` (K, h, w), brightness first.
    """
    ground = local_sum(components, _GROUND) / local_sum(torch.ones_like(components[0]), _GROUND)
    details = torch.linalg.qr((components - ground).flatten(1).T).Q.T[1:]
    distance = details.square().sum(0) * details.shape[1] - len(details)
    return functional.max_pool2d(distance.view(1, *components.shape[1:]), 3, 1, 1)[0]
