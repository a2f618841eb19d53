"""What the commands share: shell-friendly arguments, Hydra, and errors as messages."""

import atexit
import gc
import logging
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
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
from dcnet.settings import RunSettings, parse

_QUOTES = "'\""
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
    "scene",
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
    if key.lstrip("+") in _PATH_KEYS and value not in ("", "null") and value[0] not in _QUOTES:
        sweeps = multirun and key != "out" and not Path(value).exists()
        return f"{key}={','.join(map(_quote, value.split(',') if sweeps else [value]))}"
    if key == "compare" and value[:1] not in _QUOTES:
        paths = (
            [value]
            if Path(value).exists()
            else value.removeprefix("[").removesuffix("]").split(",")
        )
        return f"compare=[{','.join(_quote(path.strip(_QUOTES)) for path in paths if path)}]"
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
    """The folder for runs with default names. Under -m it is `out`, which jobs cannot share."""
    if HydraConfig.get().mode == RunMode.MULTIRUN and values["out"]:
        parent, values["out"] = Path(values["out"]).expanduser(), None
        return parent
    return Path("outputs")


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(self.format(record), file=sys.stderr)


def _report_thread_error(failure: threading.ExceptHookArgs) -> None:
    """TensorBoard's thread passes a failed write on to the main one, which reports it briefly."""
    if not isinstance(failure.exc_value, OSError):
        threading.__excepthook__(failure)


def prepare_process() -> None:
    """Set up a process that is about to compute: a command's own, or a launcher's worker."""
    from dcnet.runtime import keep_freed_memory

    keep_freed_memory()
    threading.excepthook = _report_thread_error
    log = logging.getLogger("dcnet")
    if not log.handlers:
        log.addHandler(_AboveProgressBars())
        log.setLevel(logging.INFO)
        log.propagate = False
    # A user's `_target_` may name a module in the working folder.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def _compose(command: str, overrides: list[str], with_hydra: bool = False) -> DictConfig:
    with hydra.initialize_config_module("dcnet.conf", version_base="1.3"):
        return hydra.compose(command, overrides, return_hydra_config=with_hydra)


def _help(command: str, overrides: list[str]) -> str:
    """Examples, config groups and current values. Hydra's own help takes a second longer."""
    config = _compose(command, overrides, with_hydra=True)
    folders = {group: files("dcnet.conf") / group for group in config.hydra.runtime.choices}
    groups = {
        group: sorted(e.name.removesuffix(".yaml") for e in folder.iterdir() if e.is_file())
        for group, folder in folders.items()
        if folder.is_dir()
    }
    lines = [f"  {group}: {', '.join(names)}" for group, names in groups.items() if len(names) > 1]
    values = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    return "\n".join([
        config.hydra.help.header,
        "Choose with group=name:\n", *reversed(lines),
        "\nChange any value with key=value. The current ones:\n", OmegaConf.to_yaml(values),
    ])  # fmt: skip


def launch(config_name: str, task: Callable[[DictConfig], None]) -> None:
    """Run `task` as a Hydra app on `sys.argv`."""
    # Importing Hydra and PyTorch makes a million lasting objects. Scanning them again and again,
    # and once more at exit, costs a short command a fifth of its time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    multirun = bool({"-m", "--multirun"} & set(sys.argv))
    sys.argv[1:] = [for_hydra(argument, multirun) for argument in sys.argv[1:]]
    # Hydra then raises its errors to us instead of printing them.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    if {"-h", "--help"} & set(sys.argv):
        with reporting_errors():
            print(_help(config_name, [argument for argument in sys.argv[1:] if "=" in argument]))
        return
    if not multirun:
        # Hydra would add a line of its own, which is only of use among several jobs.
        task = reporting_errors()(task)
    with reporting_errors():
        hydra.main("pkg://dcnet.conf", config_name, version_base="1.3")(task)()


@contextmanager
def reporting_errors() -> Iterator[None]:
    """End the process with one message, and no traceback, on any error that a user can cause."""
    try:
        yield
    except BrokenPipeError:
        os._exit(141)  # The reader has gone, as `head` does; flushing at exit would fail again.
    except (DcnetError, HydraException, OmegaConfBaseException, OSError) as error:
        _fail(describe(error))
    except MemoryError:
        _fail("Out of memory.")
    except KeyboardInterrupt:
        _fail("Interrupted. Type the same command to continue.", status=130)


def describe(error: Exception) -> str:
    """The useful part of an error's message."""
    if isinstance(error, DcnetError):
        return str(error)
    if isinstance(error, OSError) and not isinstance(error, HydraException):
        return f"{error.strerror}: {error.filename}" if error.filename else str(error)
    text = str(error) or str(error.__cause__)
    if found := re.match(r"Could not override '([^']+)'", text):
        return f"There is no setting {found[1]}. See --help for the names."
    if found := re.match(r"Missing mandatory value.*?full_key: (\S+)", text, re.DOTALL):
        return f"The setting {found[1]} needs a value."
    if found := re.search(r"Could not find '([^']+)/([^'/]+)'", text):
        options = re.findall(r"^\t(\w+)$", text, re.MULTILINE)
        return f"There is no {found[1]} {found[2]!r}. Choose {', '.join(options)}."
    return " ".join(re.split(r"\n\s*(?:full_key|See https|Config search)", text)[0].split())


def _fail(message: str, status: int = 2) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)


def run_settings(*overrides: str, command: str = "eval") -> RunSettings:
    """The settings that `dcnet-eval` or `dcnet-train` would run with, for scripts."""
    config = _compose(command, [for_hydra(override, False) for override in overrides])
    return parse(RunSettings, plain(config))
