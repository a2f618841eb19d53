"""What the commands share: shell-friendly arguments, Hydra, and errors as messages."""

import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dcnet.errors import DcnetError

_PATH_KEYS = {
    "checkpoint",
    "dataset.path",
    "detector.calibration",
    "net.weights",
    "out",
    "prior.path",
    "reference",
    "sampling.matrix",
    "sampling.order",
}


def _quote(text: str) -> str:
    literal = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    return QuotedString(literal, Quote.single).with_quotes()


def for_hydra(argument: str, multirun: bool) -> str:
    """An argument as a shell gives it, in Hydra's grammar.

    Hydra rejects accents and brackets in a bare value and reads a comma as a sweep, so paths are
    quoted. Under -m, a comma still separates values unless the whole is a path that exists.
    """
    key, _, value = argument.partition("=")
    if key.lstrip("+") in _PATH_KEYS and value not in ("", "null") and value[0] not in "'\"":
        sweeps = multirun and key != "out" and not Path(value).exists()
        return f"{key}={','.join(map(_quote, value.split(',') if sweeps else [value]))}"
    if key.lstrip("+") == "net.network._target_":
        return f"++net.network={{_target_:{value}}}"
    if key == "net._target_" or re.fullmatch(r"net\.(network|linear|intensity)", key):
        return f"++{argument}"
    return argument


def plain(config: DictConfig) -> dict[str, Any]:
    """A composed config as plain, resolved values."""
    values = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    assert isinstance(values, dict)
    return {str(key): value for key, value in values.items()}


def typed_overrides() -> list[str]:
    """The running job's `key=value` arguments."""
    return list(HydraConfig.get().overrides.task)


def take_parent_folder(values: dict[str, Any]) -> Path:
    """The folder for runs with default names. Under -m that is `out`, which the jobs cannot share."""
    if HydraConfig.get().mode == RunMode.MULTIRUN and values["out"]:
        parent, values["out"] = Path(values["out"]).expanduser(), None
        return parent
    return Path("outputs")


def prepare_process() -> None:
    """Set up a process that is about to compute: a command's own, or a launcher's worker."""
    from dcnet.runtime import keep_freed_memory

    keep_freed_memory()
    log = logging.getLogger("dcnet")
    if not log.handlers:
        log.addHandler(logging.StreamHandler())
        log.setLevel(logging.INFO)
        log.propagate = False
    # A user's `_target_` may name a module in the working folder.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def launch(config_name: str, task: Callable[[DictConfig], None]) -> None:
    """Run `task` as a Hydra app on `sys.argv`."""
    multirun = bool({"-m", "--multirun"} & set(sys.argv))
    sys.argv[1:] = [for_hydra(argument, multirun) for argument in sys.argv[1:]]
    # Hydra then raises its errors to us instead of printing them.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    with reporting_errors():
        hydra.main("pkg://dcnet.conf", config_name, version_base="1.3")(task)()


@contextmanager
def reporting_errors() -> Iterator[None]:
    """End the process with one message, and no traceback, on any error that a user can cause."""
    try:
        yield
    except DcnetError as error:
        _fail(str(error))
    except (HydraException, OmegaConfBaseException) as error:
        _fail(explain(error))
    except OSError as error:
        _fail(f"{error.strerror}: {error.filename}" if error.filename else str(error))
    except MemoryError:
        _fail("Out of memory.")
    except KeyboardInterrupt:
        _fail("Interrupted. Type the same command to continue.", status=130)


def explain(error: Exception) -> str:
    """The useful part of one of Hydra's messages, on one line."""
    text = str(error) or str(error.__cause__)
    if found := re.match(r"Could not override '([^']+)'", text):
        return f"There is no setting {found[1]}. See --help for the names."
    if found := re.search(r"Could not find '([^']+)/([^'/]+)'", text):
        options = re.findall(r"^\t(\w+)$", text, re.MULTILINE)
        return f"There is no {found[1]} {found[2]!r}. Choose {', '.join(options)}."
    return " ".join(re.split(r"\n\s*(?:full_key|See https|Config search)", text)[0].split())


def _fail(message: str, status: int = 2) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)
