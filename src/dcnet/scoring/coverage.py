"""How often the 90% intervals of pixels and of regions hold the truth."""

import torch
from torch import Tensor

from dcnet.joint.estimates import Estimate
from dcnet.methods.base import Reconstruction
from dcnet.optics.bases import Shape
from dcnet.optics.simulation import Exposure
from dcnet.scoring.metrics import Z90
from dcnet.uncertainty.error_field import errors_of
from dcnet.uncertainty.sums import weighted_sums

_REGIONS = 8


def squares(shape: Shape, generator: torch.Generator) -> Tensor:
    """Masks (regions, h, w) at random places, from 2 x 2 pixels to half of the image's area."""
    masks = torch.zeros(_REGIONS, *shape)
    for step, mask in enumerate(masks):
        sides = [round(2 * (side / 8**0.5) ** (step / (_REGIONS - 1))) for side in shape]
        top, left = (
            int(torch.randint(whole - side + 1, (), generator=generator))
            for whole, side in zip(shape, sides, strict=True)
        )
        mask[top : top + sides[0], left : left + sides[1]] = 1
    return masks


def coverages(
    result: Reconstruction, exposure: Exposure, generator: torch.Generator
) -> dict[str, Tensor]:
    """Both shares (...,) for each image (..., h, w), with the intervals that a `Picture` gives."""
    measured, found = exposure.measurement, Estimate.of(result)
    truth = exposure.truth * exposure.alpha[..., None, None]
    scenes, variance, of_pixels = errors_of(measured, found)
    scores = {}
    if found.variance is None:
        is_inside = (found.scene - truth).abs() <= Z90 * of_pixels.sqrt()
        scores["coverage"] = is_inside.float().mean((-2, -1))
    masks = squares(measured.patterns.shape, generator)
    scenes, variance, truth = (t.flatten(0, -3) for t in (scenes, variance, truth))
    sums = weighted_sums(measured.flattened(), scenes, variance, masks)
    errors = sums.values - truth.flatten(1).double() @ masks.flatten(1).T.double()
    held = (errors.abs() <= Z90 * sums.std).float().mean(1)
    return scores | {"region_coverage": held.view(exposure.alpha.shape)}
