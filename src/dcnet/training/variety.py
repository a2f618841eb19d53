"""Scenes, cameras and light that change from batch to batch."""

import math
import random
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dcnet.datasets import scenes
from dcnet.datasets.folder import SUFFIXES, read_grey
from dcnet.datasets.images import at_size, flip_at_random
from dcnet.datasets.statistics import order_by_variance
from dcnet.errors import DcnetError
from dcnet.methods.loading import shipped_prior
from dcnet.model.spectral import SpectralPrior
from dcnet.optics.bases import Shape, make_basis
from dcnet.optics.camera import Camera
from dcnet.optics.detector import Detector
from dcnet.optics.measurement import Measurement
from dcnet.optics.orders import variance_order
from dcnet.optics.simulation import Exposure, Source, expose
from dcnet.presets.variety import Variety
from dcnet.runtime import derive_seed, to_device
from dcnet.training.masks import FAMILIES
from dcnet.training.task import Task

_BRIGHTEST = 1e8
_PHOTOGRAPHS_TO_ONE_HELD_OUT = 20
# How wrong an estimate of the noise's variance is, as the standard deviation of its logarithm.
_VARIANCE_ERROR = 0.15


def _log_uniform(low: float, high: float, share: float) -> float:
    return low * (high / low) ** share


@cache
def training_photographs(folder: Path) -> list[Tensor]:
    """A folder's images, grey and whole, less every twentieth by name, which is held out."""
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)
    del paths[::_PHOTOGRAPHS_TO_ONE_HELD_OUT]
    if not paths:
        raise DcnetError(f"train.variety.photographs: {folder} must hold at least two images.")
    return [torch.from_numpy(np.array(read_grey(path))) for path in paths]


class VariedConditions:
    """Draws the conditions of each batch, around those of the task."""

    def __init__(self, task: Task, variety: Variety) -> None:
        self.task, self.variety = task, variety
        self._camera = cache(self._make_camera)

    def exposure(
        self, chosen: Tensor, rng: random.Random, views: torch.Generator, noise: torch.Generator
    ) -> Exposure:
        """A batch in place of the training images `chosen`. Larger images make a shorter one."""
        task, variety, camera = self.task, self.variety, self.task.camera
        if rng.random() >= variety.configured_patterns:
            camera = self._camera(rng.randrange(variety.pattern_sets))
        chosen = chosen[: math.ceil(len(chosen) * _pixels(task.camera) / _pixels(camera))]
        images = torch.stack([self._scene(index, camera.shape, rng, views) for index in chosen])
        source = self._source(len(chosen), rng)
        if rng.random() < variety.read_noise and not source.noiseless:
            camera = camera.with_detector(Detector(read_noise=_log_uniform(1, 100, rng.random())))
        exposure = expose(
            to_device(flip_at_random(images, views), task.device), camera, source, noise
        )
        return replace(exposure, measurement=self._as_in_a_lab(exposure.measurement, rng, noise))

    def _make_camera(self, step: int) -> Camera:
        """Sampling ratios are evenly spaced in their logarithm. Masks and orders take turns."""
        variety, own = self.variety, self.task.camera
        rng = random.Random(derive_seed(self.task.seed, "camera", step, variety.masks))
        ratio = _log_uniform(*variety.ratio, step / max(1, variety.pattern_sets - 1))
        shape = rng.choice(variety.sizes or [own.shape])
        name = "walsh" if own.facts.steps else own.facts.basis or "walsh"
        if variety.masks:
            name = variety.masks[step % len(variety.masks)]
        if name in FAMILIES:
            masks = FAMILIES[name](max(1, round(ratio * math.prod(shape))), shape, rng)
            return own.with_masks(masks=masks)
        basis = make_basis(name, shape)
        order: str | Tensor = variety.orders[step % len(variety.orders)]
        if order == "variance" and shape == own.shape:
            order = order_by_variance(self.task.images, basis)
        elif order == "variance":
            prior = shipped_prior(shape)
            assert isinstance(prior, SpectralPrior)
            order = variance_order(basis, prior.coefficient_variances(basis))
        return own.with_masks(size=shape, order=order, ratio=min(ratio, 1), basis=name)

    def _scene(
        self, index: Tensor, shape: Shape, rng: random.Random, views: torch.Generator
    ) -> Tensor:
        """The training image `index`, or another kind of scene."""
        variety, images = self.variety, self.task.images

        def photo() -> Tensor:
            if variety.photographs:
                large = rng.choice(training_photographs(variety.photographs))
                return scenes.cropped_photo(large, shape, rng)
            return scenes.rescaled_photo(images.sources.train[index], shape, rng)

        def signed() -> Tensor:
            kind = rng.choice([photo, photo, drawn, sparse])
            return scenes.lifted_component(kind(), kind(), rng)

        def drawn() -> Tensor:
            return scenes.drawn_scene(shape, rng)

        def sparse() -> Tensor:
            return scenes.sparse_scene(shape, rng)

        draw = rng.random()
        for share, make in (
            (variety.drawn_scenes, drawn),
            (variety.sparse_scenes, sparse),
            (variety.signed_scenes, signed),
            (variety.cropped_photos, photo),
            (variety.random_fields, lambda: scenes.random_field(shape, rng)),
            (
                variety.rescaled_photos,
                lambda: scenes.rescaled_photo(images.sources.train[index], shape, rng),
            ),
        ):
            if (draw := draw - share) < 0:
                return make()
        if shape == images.shape:
            return images.draw(index[None], views)[0]
        return at_size(images.sources.train[index[None]], shape, self.task.protocol.resize)[0]

    def _source(self, count: int, rng: random.Random) -> Source:
        variety, source = self.variety, self.task.source
        if rng.random() < variety.noiseless:
            return replace(source, mean=math.inf)
        is_bright = [rng.random() < variety.bright for _ in range(count)]
        ranges = (
            (variety.alpha[1], _BRIGHTEST) if bright else variety.alpha for bright in is_bright
        )
        means = [_log_uniform(*ends, rng.random() ** variety.alpha_skew) for ends in ranges]
        spread = 0.0 if rng.random() < variety.steady else source.spread
        return replace(source, mean=to_device(torch.tensor(means), self.task.device), spread=spread)

    def _as_in_a_lab(
        self, measured: Measurement, rng: random.Random, noise: torch.Generator
    ) -> Measurement:
        """Sometimes with no flux and a guessed variance, and sometimes with readings lost."""
        variance = measured.variance
        if rng.random() < self.variety.unknown_units:
            error = torch.empty_like(variance[:, :1]).normal_(0, _VARIANCE_ERROR, generator=noise)
            measured = replace(measured, flux=None, variance=variance * error.exp())
        if rng.random() < self.variety.lost_readings and not measured.flicker:
            lost = torch.empty_like(variance[0]).uniform_(generator=noise) < 0.1 * rng.random()
            measured = replace(
                measured, variance=measured.variance.where(~lost, math.inf), white=False
            )
        return measured


def _pixels(camera: Camera) -> int:
    return math.prod(camera.shape)
