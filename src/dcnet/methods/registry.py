"""Builds a method from plain values, such as a `net` config or a checkpoint's record of one."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from torch import nn

from dcnet.errors import DcnetError
from dcnet.methods import intensity, linear
from dcnet.methods.base import Method
from dcnet.methods.chain import Chain
from dcnet.methods.cnn import SmallCNN
from dcnet.methods.emnet import EMNet
from dcnet.methods.freenet import FreeNet
from dcnet.methods.modl import MoDL
from dcnet.methods.neumann import NeumannNet
from dcnet.methods.plug_and_play import PlugAndPlay
from dcnet.methods.tv import TotalVariation
from dcnet.methods.unet import UNet
from dcnet.methods.universal import Universal
from dcnet.model.bound import BoundPrior
from dcnet.optics.patterns import Patterns
from dcnet.storage import digest, file_digest

Spec = Mapping[str, Any]

REGISTRY: dict[str, dict[str, Callable[..., Any]]] = {
    "method": {
        "chain": Chain,
        "emnet": EMNet,
        "freenet": FreeNet,
        "modl": MoDL,
        "neumann": NeumannNet,
        "pnp": PlugAndPlay,
        "tv": TotalVariation,
        "universal": Universal,
    },
    "intensity": {
        "maximum": lambda: intensity.maximum,
        "nominal": lambda: intensity.nominal,
        "rescaled": lambda prior: intensity.Rescaled(lambda _: prior),
    },
    "linear": {
        "pi": linear.pseudo_inverse,
        "sc": linear.completion,
        "dsc": linear.denoised_completion,
        "dsc_exact": linear.exact,
    },
    "network": {"cnn": SmallCNN, "unet": UNet},
}


class Builder:
    """Builds methods and their parts for one set of patterns.

    A part is a registered name, or a mapping of `name` (or a user's `_target_`) and arguments.
    A constructor that has a parameter called `patterns` or `prior` is given them.

    Args:
        make_prior: called at most once, and only if some part needs the prior.
    """

    def __init__(self, patterns: Patterns, make_prior: Callable[[], BoundPrior]) -> None:
        self.patterns, self._make_prior = patterns, make_prior
        self.prior: BoundPrior | None = None

    def method(self, spec: Spec) -> Method:
        """The method that `spec` describes."""
        arguments = dict(spec)
        method = self.part("method", {"name": arguments.pop("method", None), **arguments})
        if not isinstance(method, Method):
            raise DcnetError(
                f"{type(method).__name__} is not a dcnet.Method. A plain image network goes "
                "under net.network."
            )
        return method

    def part(self, kind: str, spec: str | Spec | nn.Module) -> Any:
        """The part of one of the registry's kinds that `spec` describes."""
        if isinstance(spec, nn.Module):
            return spec
        arguments: dict[str, Any] = dict(spec) if isinstance(spec, Mapping) else {"name": spec}
        name, target = arguments.pop("name", None), arguments.pop("_target_", None)
        factory = import_target(target) if target else REGISTRY[kind].get(str(name))
        if factory is None:
            raise DcnetError(f"Unknown {kind} {name!r}. Choose {', '.join(REGISTRY[kind])}.")
        for key in arguments.keys() & REGISTRY.keys():
            if arguments[key] is not None:
                arguments[key] = self.part(key, arguments[key])
        signature = inspect.signature(factory)
        if "patterns" in signature.parameters:
            arguments["patterns"] = self.patterns
        if "prior" in signature.parameters:
            arguments["prior"] = self.prior = self.prior or self._make_prior()
        try:
            part = factory(**arguments)
        except (TypeError, ValueError) as error:
            raise DcnetError(f"Cannot build the {kind} {target or name}: {error}.") from error
        if kind == "network" and not isinstance(part, nn.Module):
            raise DcnetError(f"{target} is not a torch.nn.Module.")
        return part


def user_code(spec: Any) -> str | None:
    """A name for the content of the files that a spec names by `_target_`, if there are any."""
    files = _user_files(spec)
    return digest([file_digest(file) for file in files]) if files else None


def _user_files(spec: Any) -> list[Path]:
    if isinstance(spec, nn.Module):
        spec = {"_target_": type(spec)}
    if not isinstance(spec, Mapping):
        return []
    found = [path for value in spec.values() for path in _user_files(value)]
    module = inspect.getmodule(import_target(spec["_target_"])) if "_target_" in spec else None
    file = getattr(module, "__file__", None)
    return [*found, Path(file)] if file and Path(file).is_file() else found


def import_target(target: str | Callable[..., Any]) -> Callable[..., Any]:
    """What a user's `_target_` names."""
    if callable(target):
        return target
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, SyntaxError, TypeError, ValueError) as error:
        raise DcnetError(f"Cannot import _target_ {target}: {error}.") from error
