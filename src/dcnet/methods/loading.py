"""The one way from what a user names, be it a net, a module or a checkpoint, to a Method."""

import copy
import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import nn

from dcnet.errors import DcnetError
from dcnet.methods.base import Method, Reconstruction
from dcnet.methods.checkpoint import Checkpoint, without_import_paths
from dcnet.methods.inference import Inference
from dcnet.methods.registry import Builder, Spec, user_code
from dcnet.model.bound import BoundPrior
from dcnet.model.files import Prior, load_prior
from dcnet.model.spectrum import bound_smooth_prior, smooth_prior
from dcnet.optics.bases import Shape
from dcnet.optics.measurement import Measurement
from dcnet.optics.patterns import Patterns
from dcnet.presets.packaged import names_in, packaged
from dcnet.presets.protocol import Protocol
from dcnet.runtime import CPU, derive_seed
from dcnet.storage import digest

Net = str | Path | Mapping[str, Any] | nn.Module | type[Method]
PriorSource = str | Path | Callable[[Shape], Prior] | None

# The keys of a `net` config that are not arguments of its method.
_ABOUT_THE_NET = ("name", "weights", "noiseless")


def shipped_prior(shape: Shape) -> Prior:
    """The spectrum that the shipped network assumes, at any size."""
    return smooth_prior(Checkpoint.shipped().weights["law"], shape)


@lru_cache(maxsize=2)
def scene_prior(patterns: Patterns) -> BoundPrior:
    """That prior, of a scene between 0 and 1, seen through `patterns`."""
    return bound_smooth_prior(Checkpoint.shipped().weights["law"], patterns)


class MethodLoader:
    """Makes a method for whatever patterns it is then asked about.

    Args:
        net: a packaged name such as `dsc`; a mapping like the files of `conf/net/`; a checkpoint's
            path; a Method or its class; or an image network, which takes the place of DC-Net's.
        checkpoint: a trained run. `net` then only supplies a user's own module.
        prior: for a method that needs one and does not carry it: a `stats.h5`, or a function of
            the image's shape. By default, the shipped spectrum.
        protocol: it may replace the estimate of α, and it chooses among the shipped weights.

    Attributes:
        name: the method's name in tables and messages.
        stored: the checkpoint whose weights the method has, if any.
        used_prior: the bound prior of the method that was made last, if it needed one.
    """

    def __init__(
        self,
        net: Net = "universal",
        checkpoint: str | Path | None = None,
        prior: PriorSource = None,
        protocol: Protocol | None = None,
        device: torch.device = CPU,
    ) -> None:
        if isinstance(net, Path) or (isinstance(net, str) and _is_path(net)):
            checkpoint, net = Path(net), {}
        self.device, self._net, self._prior, self._protocol = device, net, prior, protocol
        self._given = net if isinstance(net, Method) else None
        config = _config(net)
        self.name, self.noiseless = str(config.get("name")), bool(config.get("noiseless"))
        self.spec: Spec = {k: v for k, v in config.items() if k not in _ABOUT_THE_NET}
        self._from_checkpoint = checkpoint is not None
        self.stored: Checkpoint | None = None
        if (weights := checkpoint or config.get("weights")) == "shipped" and not checkpoint:
            self.stored = Checkpoint.shipped(flicker=bool(protocol and protocol.flickers))
        elif weights:
            self.stored = Checkpoint.load(Path(weights).expanduser())
        if self.stored:
            self._take_stored_method(self.stored, config)
        self.used_prior: BoundPrior | None = None
        self._method: Method | None = None
        self._method_patterns: str | None = None

    def _take_stored_method(self, stored: Checkpoint, config: Mapping[str, Any]) -> None:
        """A checkpoint decides the method. Weights alone do, if no argument is changed."""
        name = stored.config["net"]["name"]
        if self._from_checkpoint:
            # `universal` is the default, so it says nothing of what the user wants.
            if config.get("name") not in (None, "universal", name) and _is_packaged(
                self.name, config
            ):
                raise DcnetError(f"The checkpoint holds {name}, not {self.name}.")
            self.name = name
        if not self._given and (self._from_checkpoint or _is_packaged(name, config)):
            self.spec = stored.spec_with(self.spec)

    def with_checkpoint(self, checkpoint: Path) -> MethodLoader:
        """The loader of this net as it was trained into `checkpoint`."""
        return MethodLoader(self._net, checkpoint, None, self._protocol, self.device)

    def inputs(self) -> dict[str, str]:
        """Names for the content of the stored weights and the user's code that the method uses."""
        inputs = {"weights": self.stored.key} if self.stored else {}
        if code := user_code(self.spec):
            inputs["code"] = code
        if isinstance(self._net, nn.Module):
            inputs["architecture"] = digest(repr(self._net))
        return inputs

    def initial(self, patterns: Patterns, seed: int = 0) -> Method:
        """A method for `patterns` to start training from: with seeded or with stored weights."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(derive_seed(seed, "weights"))
            method = self._build(patterns, lambda: self._bind(patterns))
        if (trained := method.trained_patterns) and trained.key != patterns.key:
            raise DcnetError(
                f"This method was built for other patterns ({trained}). To train for these, start "
                "from its name or from its image network."
            )
        return method

    def ready(self, patterns: Patterns) -> Method:
        """The method to reconstruct `patterns` with. It is trained, or needs no training."""
        if self._method is None or self._method_patterns not in (None, patterns.key):
            self._method = self._restore() if self.stored else self._without_weights(patterns)
            is_fixed = without_import_paths(self.spec) == self.spec
            self._inference = Inference(self._method, self.device, is_fixed)
        self._method.own_places(patterns)
        return self._method

    def _restore(self) -> Method:
        assert self.stored
        stored, patterns = self.stored, self.stored.trained_patterns()
        carried = self._from_checkpoint or stored.prior is not None
        method = self._build(
            patterns, lambda: stored.bound_prior(patterns) if carried else self._bind(patterns)
        )
        method.trained_patterns = patterns if method.fixed_patterns else None
        return method

    def _without_weights(self, patterns: Patterns) -> Method:
        method = self._build(patterns, lambda: self._bind(patterns))
        if method.is_learned and not isinstance(self._net, nn.Module):
            raise DcnetError(f"net={self.name} needs training. Give its run as checkpoint=DIR.")
        self._method_patterns = patterns.key
        return method

    def _build(self, patterns: Patterns, prior: Callable[[], BoundPrior]) -> Method:
        builder = Builder(patterns, prior)
        method = self._given or builder.method(self.spec)
        replaced = self._protocol and self._protocol.intensity
        if replaced or method.own_estimator:
            # The copy shares the weights, and leaves a user's method as it was.
            method, own = copy.copy(method), method.own_estimator or method.estimator
            method.estimator = builder.part("intensity", replaced) if replaced else own
            method.own_estimator = own if replaced else None
        if self.stored:
            self.stored.load_into(method)
        self.used_prior = builder.prior
        return method.to(self.device).eval()

    def _bind(self, patterns: Patterns) -> BoundPrior:
        if isinstance(self._prior, str | Path):
            prior, _ = load_prior(Path(self._prior).expanduser())
        else:
            prior = (self._prior or shipped_prior)(patterns.shape)
        if prior.shape != patterns.shape:
            raise DcnetError(f"The prior is for images of {prior.shape}, not {patterns.shape}.")
        return prior.bind(patterns)

    @torch.no_grad()
    def __call__(self, measured: Measurement, thorough: bool = True) -> Reconstruction:
        """Reconstruct a measurement with any leading axes on the device, and return to the CPU."""
        method = self.ready(measured.patterns)
        if method.thorough != thorough:
            method.thorough = thorough
        result = self._inference(measured)
        if not math.isfinite(result.image.sum()):
            raise DcnetError(f"{self.name} returned NaN or infinity.")
        return result


def _is_packaged(name: str, config: Mapping[str, Any]) -> bool:
    """Whether `config` is the packaged net `name`, with no argument of its method changed."""
    unchanged = packaged("net", name) if name in names_in("net") else {}
    keys = (config.keys() | unchanged.keys()) - set(_ABOUT_THE_NET)
    return all(config.get(key) == unchanged.get(key) for key in keys)


def _is_path(name: str) -> bool:
    return Path(name).expanduser().exists() and name not in names_in("net")


def _config(net: Net) -> Mapping[str, Any]:
    if isinstance(net, str):
        return packaged("net", net)
    if isinstance(net, Mapping):
        return net
    if isinstance(net, type) and issubclass(net, Method):
        return {**packaged("net", "custom"), "name": net.__name__, "_target_": net}
    if isinstance(net, Method):
        return {"name": type(net).__name__, "_target_": type(net)}
    if isinstance(net, nn.Module):
        return {**packaged("net", "dcnet"), "name": type(net).__name__, "network": net}
    raise DcnetError(f"A method is a name, a checkpoint, a module or a Method, not {net!r}.")
