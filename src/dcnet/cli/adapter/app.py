"""Runs a command as a Hydra app, and composes configs."""

import atexit
import gc
import os
import re
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dcnet.cli.adapter.overrides import for_hydra
from dcnet.cli.process import reporting_errors
from dcnet.errors import DcnetError
from dcnet.presets.packaged import names_in

_NEEDS_HYDRAS_RUNNER = re.compile("^-|hydra")


@dataclass(frozen=True)
class Invocation:
    """One job of a command.

    Attributes:
        values: its composed config.
        overrides: the `key=value` arguments that the user typed.
        parent: the folder for runs with default names. Under -m it is `out`, which jobs cannot
            share.
    """

    values: dict[str, Any]
    overrides: list[str]
    parent: Path = Path("outputs")

    @property
    def typed(self) -> set[str]:
        """The keys that the user typed."""
        return {override.partition("=")[0].lstrip("+") for override in self.overrides}


def launch(command: str, task: Callable[[Invocation], object], uses_launcher: bool = False) -> None:
    """Run `task` for each job that `sys.argv` asks for. It may use Hydra's launcher itself."""
    # Importing Hydra and PyTorch makes a million lasting objects. Scanning them again and again,
    # and once more at exit, costs a short command a fifth of its time.
    gc.set_threshold(200_000)
    atexit.register(_skip_last_collection)
    # NumPy's idle threads would spin on the cores that PyTorch needs next.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    multirun = bool({"-m", "--multirun"} & set(sys.argv))
    sys.argv[1:] = [for_hydra(command, argument, multirun) for argument in sys.argv[1:]]
    # Hydra then raises its errors to us instead of printing them.
    os.environ["HYDRA_FULL_ERROR"] = "1"

    def job(config: DictConfig) -> None:
        task(_invocation(config))

    with reporting_errors(), translating_errors():
        if {"-h", "--help"} & set(sys.argv):
            print(_help(command, [argument for argument in sys.argv[1:] if "=" in argument]))
        elif not (uses_launcher or any(map(_NEEDS_HYDRAS_RUNNER.search, sys.argv[1:]))):
            # The runner composes everything twice, which a single plain job can do without.
            overrides = sys.argv[1:]
            task(Invocation(_plain(_compose(command, overrides)), overrides))
        else:
            from unittest.mock import patch

            # Hydra would add a line of its own to an error, which only helps among several jobs.
            main = job if multirun else reporting_errors()(job)
            # Hydra 1.3 gives argparse a help text that is no string, which Python 3.14 refuses.
            with patch.object(ArgumentParser, "_check_help"):
                hydra.main("pkg://dcnet.conf", command, version_base="1.3")(main)()


def _skip_last_collection() -> None:
    # Triton, which PyTorch's optimisers import, would list its uncollected objects as leaks.
    if "triton" not in sys.modules:
        gc.freeze()


def compose(command: str, overrides: list[str]) -> Invocation:
    """What `command` would be told with these arguments."""
    overrides = [for_hydra(command, override, False) for override in overrides]
    with translating_errors():
        return Invocation(_plain(_compose(command, overrides)), overrides)


def _invocation(config: DictConfig) -> Invocation:
    values, overrides = _plain(config), list(HydraConfig.get().overrides.task)
    if HydraConfig.get().mode == RunMode.MULTIRUN and values["out"]:
        return Invocation({**values, "out": None}, overrides, Path(values["out"]).expanduser())
    return Invocation(values, overrides)


def _plain(config: DictConfig) -> dict[str, Any]:
    with translating_errors():
        values = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    assert isinstance(values, dict)
    return {str(key): value for key, value in values.items()}


def _compose(command: str, overrides: list[str], with_hydra: bool = False) -> DictConfig:
    if GlobalHydra.instance().is_initialized():
        return hydra.compose(command, overrides, return_hydra_config=with_hydra)
    with hydra.initialize_config_module("dcnet.conf", version_base="1.3"):
        return _compose(command, overrides, with_hydra)


def _help(command: str, overrides: list[str]) -> str:
    """Examples, config groups and current values. Hydra's own help takes a second longer."""
    config = _compose(command, overrides, with_hydra=True)
    groups = [g for g in config.hydra.runtime.choices if (files("dcnet.conf") / g).is_dir()]
    lines = [f"  {g}: {', '.join(names_in(g))}" for g in groups if len(names_in(g)) > 1]
    values = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    return "\n".join([
        config.hydra.help.header,
        "Choose with group=name:\n", *reversed(lines),
        "\nChange any value with key=value. The current ones:\n", OmegaConf.to_yaml(values),
    ])  # fmt: skip


@contextmanager
def translating_errors() -> Iterator[None]:
    """Raise Hydra's and OmegaConf's errors as ours, with the useful part of their message."""
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise DcnetError(_message(str(error) or str(error.__cause__))) from error


def _message(text: str) -> str:
    if found := re.match(r"Could not override '([^']+)'", text):
        return f"There is no setting {found[1]}. See --help for the names."
    if found := re.match(r"Missing mandatory value.*?full_key: (\S+)", text, re.DOTALL):
        return f"The setting {found[1]} needs a value."
    if found := re.search(r"Could not find '([^']+)/([^'/]+)'", text):
        options = re.findall(r"^\t(\w+)$", text, re.MULTILINE)
        return f"There is no {found[1]} {found[2]!r}. Choose {', '.join(options)}."
    return " ".join(re.split(r"\n\s*(?:full_key|See https|Config search)", text)[0].split())
