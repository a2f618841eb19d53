"""A picture with the readings that it was made from: all that its numbers and samples need."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from dcnet.calibration.calibrate import Calibrated
from dcnet.calibration.doubt import Doubt
from dcnet.errors import DcnetError
from dcnet.joint.blocks import tiled, untiled
from dcnet.joint.estimates import Estimate
from dcnet.methods.base import Reconstruction
from dcnet.optics.bases import Shape
from dcnet.optics.measurement import Measurement
from dcnet.runtime import chunks, seeded
from dcnet.storage import array_digest
from dcnet.uncertainty.error_field import field_of
from dcnet.uncertainty.quantity import Quantity
from dcnet.uncertainty.sums import weighted_sums

# The numbers that describe the errors of all sums: some hundreds for each.
_MOST_ERRORS = 1 << 26


@dataclass(frozen=True)
class Posterior:
    """Tensors start with (frames · blocks, bands), and are in multiples of `unit`.

    Attributes:
        scene: (..., h, w), the method's picture.
        own_variance: that of its pixels, if the method knows it.
        doubt: what the fit of the bench leaves open.
    """

    measured: Measurement
    scene: Tensor
    own_variance: Tensor | None
    doubt: Doubt
    blocks: Shape
    unit: float

    @classmethod
    def of(
        cls, result: Reconstruction, calibrated: Calibrated, blocks: Shape = (1, 1)
    ) -> "Posterior":
        """From a method's result on the calibrated measurement."""
        found, measured = Estimate.of(result), calibrated.measurement
        return cls(measured, found.scene, found.variance, calibrated.doubt, blocks, calibrated.unit)

    @property
    def std(self) -> Tensor:
        """That of each pixel of `scene`, with the bench's doubt."""
        return self.doubt.added_to(self.variance).sqrt()

    @cached_property
    def variance(self) -> Tensor:
        """The method's own, or else what the exact stage makes of its errors."""
        if self.own_variance is not None:
            return self.own_variance
        field = field_of(self.measured.patterns)
        return field.variance_of(self.measured, self.scene)

    def mixed(self, weights: np.ndarray) -> "Posterior":
        """That of the mixtures `weights` (n, bands) of the bands, taken as bands themselves."""
        mixing, measured = torch.from_numpy(weights).float(), self.measured
        is_lost = (mixing != 0).float() @ measured.variance.isinf().float() > 0
        variance = mixing.square() @ measured.where_usable(measured.variance)
        mixture = Measurement(
            measured.patterns,
            mixing @ measured.values,
            variance.masked_fill(is_lost, torch.inf),
            white=measured.white,
        )
        scene = torch.einsum("nb,fbyx->fnyx", mixing, self.scene)
        doubt = self.doubt.mixed(mixing)
        return replace(self, measured=mixture, scene=scene, own_variance=None, doubt=doubt)

    def sums(self, weights: Tensor) -> Quantity:
        """The scene's sums (frames, bands, K) under `weights` (K, H, W) on the whole picture."""
        count, bands = math.prod(self.blocks), self.scene.shape[1]
        if (layers := len(self.scene) * bands) * len(weights) * max(
            len(weights), 256
        ) > _MOST_ERRORS:
            raise DcnetError(
                f"{len(weights)} regions in {layers} bands and frames are too many for one call. "
                "Measure fewer at a time, or use fewer bands."
            )
        run = array_digest(self.measured.values)
        basis = array_digest(weights, self.scene)
        total = Quantity(np.zeros((len(self.scene) // count, bands, len(weights))))
        for block, own in enumerate(untiled(weights[None], self.blocks)):
            if not own.any():
                continue
            part = slice(block, None, count)
            scenes, variance = (t[part].flatten(0, 1) for t in (self.scene, self.variance))
            found = weighted_sums(self.measured[part].flattened(), scenes, variance, own)
            errors = {
                (f"noise of {run} {block}", basis): _block_diagonal(found.noise),
                (f"bench of {run} {block}", basis): _block_diagonal(self.doubt.sums(own, part)),
                (f"unseen in {own.shape[1:]} {block}", ""): found.unseen.flatten(0, 1).numpy(),
            }
            total += Quantity(found.values.view(total.mean.shape), errors)
        return total * self.unit

    def samples(self, count: int, seed: int) -> Tensor:
        """Scenes (count, frames, bands, H, W) that the readings allow."""
        field, flat = field_of(self.measured.patterns), self.measured.flattened()
        scenes, blocks = self.scene.flatten(0, 1), math.prod(self.blocks)
        power = field.power(self.variance.flatten(0, 1), field.noise(flat))
        # Bands and frames share their errors where they look alike. Blocks share none.
        size = power.sqrt() * field.detail(scenes).sign()
        # Another run must get other noise from the same seed.
        generator = seeded("samples", seed, array_digest(self.measured.values))
        found = torch.empty(count, *self.scene.shape)
        for draws in (found[part] for part in chunks(count, (len(scenes), scenes[0].numel()))):
            white = torch.randn(len(draws), 1, blocks, 1, *scenes.shape[1:], generator=generator)
            white = white * size.view(-1, blocks, *self.scene.shape[1:])
            errors = field.errors(flat, white.flatten(1, 3), power.mean((1, 2)), generator)
            draws.copy_(errors.view_as(draws) + self.scene)
            self.doubt.add_draws(draws, generator)
        return tiled(found.flatten(0, 1), self.blocks).unflatten(0, (count, -1)) * self.unit


def _block_diagonal(blocks: Tensor) -> sparse.bsr_array | np.ndarray:
    """A matrix with `blocks` (n, rows, columns) down its diagonal."""
    count, rows, columns = blocks.shape
    if not columns:
        return np.zeros((count * rows, 0))
    return sparse.bsr_array((blocks.numpy(), np.arange(count), np.arange(count + 1)))
