"""From a run's settings to what the Python functions take: images, a Camera and a method."""

import json
import logging
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from torch import Tensor

from dcnet.datasets.images import ImageSet
from dcnet.datasets.sources import open_sources
from dcnet.datasets.statistics import order_by_variance, prior_kind, prior_of
from dcnet.errors import DcnetError
from dcnet.folders import OUTPUTS, folder_name
from dcnet.jobs.cameras import stated_facts
from dcnet.methods.loading import MethodLoader, shipped_prior
from dcnet.methods.registry import user_code
from dcnet.model.dense import DensePrior
from dcnet.model.files import Prior, load_prior
from dcnet.optics.bases import Basis, Shape
from dcnet.optics.camera import Camera, basis_of
from dcnet.optics.facts import CameraFacts
from dcnet.optics.orders import ORDERS, SCAN_ORDERS
from dcnet.presets.validation import Section
from dcnet.runtime import choose_device
from dcnet.settings.runs import RunSettings, StatsSettings
from dcnet.storage import code_digest, file_digest
from dcnet.training.train import COMPUTING

log = logging.getLogger(__name__)

_DEFAULT_RATIO = 0.25


@cache
def _say_once(message: str) -> None:
    """A sweep makes many setups of the same data."""
    log.info(message)


def plain(settings: Section) -> dict[str, Any]:
    return json.loads(settings.model_dump_json())


def open_images(settings: StatsSettings) -> ImageSet:
    dataset = settings.dataset
    prior_kind(settings.prior.name, dataset.size)
    sources = open_sources(dataset.name, dataset.path, dataset.size)
    sources = sources.first(dataset.test_images)
    return ImageSet(sources, dataset.size, settings.protocol.resize, dataset.augment)


def statistics_of(images: ImageSet, settings: StatsSettings) -> Prior:
    """The training images' statistics: from `prior.path` or the cache, or computed and cached."""
    if not (path := settings.prior.path):
        return prior_of(images, settings.prior.name, choose_device(settings.device))
    prior, source = load_prior(path)
    if source != images.key:
        raise DcnetError(
            f"The statistics in {path} come from other images, or from another size, resize "
            "filter or augmentation. Leave prior.path out to compute the right ones."
        )
    found = "dense" if isinstance(prior, DensePrior) else "spectral"
    if settings.prior.name not in ("auto", found):
        raise DcnetError(f"{path} holds a {found} prior, but prior={settings.prior.name}.")
    return prior


class Setup:
    """The objects that one run's settings describe, each made when first needed.

    Args:
        by_variance: whether patterns are in the paper's order unless the settings say otherwise.
    """

    def __init__(self, settings: RunSettings, by_variance: bool = True) -> None:
        self.settings, self._by_variance = settings, by_variance
        self.device = choose_device(settings.device)

    @cached_property
    def images(self) -> ImageSet:
        return open_images(self.settings)

    @cached_property
    def loader(self) -> MethodLoader:
        settings = self.settings
        return MethodLoader(
            settings.net, settings.checkpoint, self.prior, settings.protocol, self.device
        )

    def prior(self, shape: Shape) -> Prior:
        if (
            self.has_training_images
            or self.settings.prior.name == "dense"
            or self.settings.prior.path
        ):
            return statistics_of(self.images, self.settings)
        _say_once("The data set has no training images, so the prior is the shipped spectrum.")
        return shipped_prior(shape)

    @property
    def has_training_images(self) -> bool:
        return len(self.images.sources.train) > 0

    def variance_order(self, basis: Basis) -> Tensor:
        return order_by_variance(self.images, basis)

    @cached_property
    def camera(self) -> Camera:
        """The camera of `camera=`, of the checkpoint or of the defaults, with any keys typed."""
        settings, trained = self.settings, self._trained_camera()
        if trained and self._has_trained_sampling():
            # Other test images would bring their own variance order.
            settings = settings.model_copy(update={"sampling": type(settings.sampling)()})
        if settings.sampling.is_adaptive:
            # Any order will do to count the masks.
            stand_in = settings.sampling.model_copy(update={"order": "zigzag"})
            settings = settings.model_copy(update={"sampling": stand_in})
        facts = stated_facts(settings, trained).overridden_by(CameraFacts(settings.dataset.size))
        basis = basis_of(facts.basis, facts.masks, facts.variable, facts.size, bool(facts.steps))
        if facts.masks is not None:
            facts = replace(facts, masks=basis)
        if not (settings.camera or trained):
            facts = self._with_defaults(facts)
        if isinstance(facts.order, str) and facts.order == "variance":
            facts = replace(facts, order=self.variance_order(basis))
        if facts.gain is None and (facts.dark or facts.read_noise):
            facts = replace(facts, gain=1.0)
        return Camera.of(Camera(**facts.known()))

    def _with_defaults(self, facts: CameraFacts) -> CameraFacts:
        """A quarter of a named basis, or all of a user's file, in the paper's order."""
        is_own = facts.masks is not None or facts.order not in (
            None,
            "variance",
            *ORDERS,
            *SCAN_ORDERS,
        )
        if not (facts.M or facts.ratio or is_own):
            facts = replace(facts, ratio=_DEFAULT_RATIO)
        shows_all = facts.masks is not None and not (facts.M or facts.ratio)
        if facts.order is None and self._by_variance and not shows_all:
            if self.has_training_images:
                return replace(facts, order="variance")
            _say_once("The data set has no training images, so the order is not by their variance.")
        return facts

    def _trained_camera(self) -> CameraFacts | None:
        """The checkpoint's camera, unless the settings describe another from scratch."""
        if not self.settings.checkpoint or self.settings.camera:
            return None
        assert self.loader.stored
        facts, run = self.loader.stored.trained_camera(), self.loader.stored.config
        is_described = "sampling" in run and not run.get("camera")
        is_same = facts.size == self.settings.dataset.size and self._has_trained_sampling()
        return facts if is_same or not is_described else None

    def _has_trained_sampling(self) -> bool:
        assert self.loader.stored
        trained = self.loader.stored.config.get("sampling", {})
        return all(
            trained.get(key) == value for key, value in plain(self.settings.sampling).items()
        )

    def file_inputs(self) -> dict[str, str]:
        """Names for the content of any stored weights, statistics and code that the run uses."""
        inputs, settings = self.loader.inputs(), self.settings
        if (path := settings.prior.path) and not settings.checkpoint:
            inputs["statistics"] = file_digest(path / "stats.h5" if path.is_dir() else path)
        if settings.train and (code := user_code(settings.train.loss)):
            inputs["loss"] = code
        return inputs | {"version of dcnet": code_digest(*COMPUTING, "adaptive", "jobs")}

    @cached_property
    def record(self) -> dict[str, Any]:
        """The run's settings, and names for the content of its inputs."""
        inputs = {"images": self.images.key, "camera": self.camera.key, **self.file_inputs()}
        return {**plain(self.settings), "inputs": inputs}

    def folder(self, parent: Path = OUTPUTS) -> Path:
        """The run's `out`, or a readable name under `parent`."""
        settings = self.settings
        if settings.out:
            return settings.out
        words = [settings.net_name, settings.dataset.name, settings.protocol.name]
        words.append(f"M{len(self.camera.patterns)}")
        words = [*words, f"alpha{settings.alpha.mean[0]:g}"] if settings.train else ["eval", *words]
        return parent / folder_name(words, self.record)
