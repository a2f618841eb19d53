"""A picture with the readings that it was made from: all that its numbers and samples need."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy  # It loads its parts on first use.
import torch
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
from dcnet.uncertainty.error_field import Errors, errors_of, field_of
from dcnet.uncertainty.quantity import Quantity, Source
from dcnet.uncertainty.sums import weighted_sums

# The numbers that describe the errors of all sums: some hundreds for each.
_MOST_ERRORS = 1 << 26
_REGION_COLUMNS = 1 << 16


@dataclass(frozen=True)
class Posterior:
    """Tensors start with (frames · blocks, bands), and are in multiples of `unit`.

    Attributes:
        picture: the method's, (..., h, w).
        doubt: what the fit of the bench leaves open.
        readings: the recording's numbers, so that its noise is never taken for another's.
    """

    measured: Measurement
    picture: Estimate
    doubt: Doubt
    blocks: Shape
    unit: float
    readings: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        result: Reconstruction,
        calibrated: Calibrated,
        blocks: Shape = (1, 1),
        readings: np.ndarray | None = None,
    ) -> Posterior:
        """From a method's result on the calibrated measurement."""
        measured = calibrated.measurement
        return cls(
            measured, Estimate.of(result), calibrated.doubt, blocks, calibrated.unit, readings
        )

    @cached_property
    def _run(self) -> str:
        return "" if self.readings is None else array_digest(self.readings)

    @cached_property
    def _errors(self) -> Errors:
        return errors_of(self.measured, self.picture)

    @property
    def std(self) -> Tensor:
        """That of each pixel of `picture`, with the bench's doubt."""
        return self.doubt.added_to(self._errors.of_picture).sqrt()

    def mixed(self, weights: np.ndarray) -> Posterior:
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
        scene = torch.einsum("nb,fbyx->fnyx", mixing, self.picture.scene)
        doubt = self.doubt.mixed(mixing)
        return replace(self, measured=mixture, picture=Estimate(scene, None), doubt=doubt)

    def sums(self, weights: Tensor) -> Quantity:
        """The scene's sums (frames, bands, K) under `weights` (K, H, W) on the whole picture."""
        mean, variance, _ = self._errors
        count, bands = math.prod(self.blocks), mean.shape[1]
        if (layers := len(mean) * bands) * len(weights) * max(len(weights), 256) > _MOST_ERRORS:
            raise DcnetError(
                f"{len(weights)} regions in {layers} bands and frames are too many for one call. "
                "Measure fewer at a time, or use fewer bands."
            )
        basis, shape = array_digest(weights, mean), (len(mean) // count, bands, len(weights))
        total, errors = torch.zeros(shape, dtype=torch.float64), dict[Source, Any]()
        for block, own in enumerate(untiled(weights[None], self.blocks)):
            if not own.any():
                continue
            part = slice(block, None, count)
            scenes, variances = (t[part].flatten(0, 1) for t in (mean, variance))
            found = weighted_sums(self.measured[part].flattened(), scenes, variances, own)
            total += found.values.view(shape)
            of_bench = self.doubt.sums(own, part)
            errors |= {
                (f"noise of {self._run} {block}", basis): _block_diagonal(found.noise),
                (f"bench of {self._run} {block}", basis): _block_diagonal(of_bench),
                (f"unseen in {own.shape[1:]} {block}", ""): found.unseen.flatten(0, 1).numpy(),
                (f"edges in {block}", ""): _by_region(found.edge, own),
            }
        return Quantity(total, errors) * self.unit

    def samples(self, count: int, seed: int) -> Tensor:
        """Scenes (count, frames, bands, H, W) that the readings allow."""
        mean, variance, _ = self._errors
        field, flat = field_of(self.measured.patterns), self.measured.flattened()
        scenes, blocks = mean.flatten(0, 1), math.prod(self.blocks)
        power = field.power(variance.flatten(0, 1), field.noise(flat))
        # Bands and frames share their errors where they look alike. Blocks share none.
        size = power.sqrt() * field.detail(scenes).sign()
        # Another run must get other noise from the same seed.
        generator = seeded("samples", seed, self._run)
        found = torch.empty(count, *mean.shape)
        for draws in (found[part] for part in chunks(count, (len(scenes), scenes[0].numel()))):
            white = torch.randn(len(draws), 1, blocks, 1, *scenes.shape[1:], generator=generator)
            white = white * size.view(-1, blocks, *mean.shape[1:])
            errors = field.missed(flat, white.flatten(1, 3), power.mean((1, 2)), generator)
            draws.copy_(errors.view_as(draws) + mean)
            self.doubt.add_draws(draws, generator)
        return tiled(found.flatten(0, 1), self.blocks).unflatten(0, (count, -1)) * self.unit


def _by_region(errors: Tensor, weights: Tensor) -> scipy.sparse.csr_array:
    """`errors` (n, K) as a column for each region, which is the same in any list of regions."""
    columns: list[int] = []
    for region in weights:
        column = int(array_digest(region), 16) % _REGION_COLUMNS
        while column in columns and region.any():
            column = (column + 1) % _REGION_COLUMNS
        columns.append(column)
    rows = (errors.flatten().numpy(), np.tile(columns, len(errors)), np.arange(errors.numel() + 1))
    return scipy.sparse.csr_array(rows, (errors.numel(), _REGION_COLUMNS))


def _block_diagonal(blocks: Tensor) -> scipy.sparse.bsr_array | np.ndarray:
    """A matrix with `blocks` (n, rows, columns) down its diagonal."""
    count, rows, columns = blocks.shape
    if not columns:
        return np.zeros((count * rows, 0))
    return scipy.sparse.bsr_array((blocks.numpy(), np.arange(count), np.arange(count + 1)))
