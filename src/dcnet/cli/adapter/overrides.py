"""Arguments as a shell gives them, and plain values, in Hydra's override grammar."""

import re
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

_QUOTES = "'\""
_TEXT_KEYS = {
    "camera",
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
    "white",
    "label",
    "sampling.variable",
}


def without_interpolation(text: str) -> str:
    """Text that OmegaConf gives back as it is."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def _quote(text: str) -> str:
    return QuotedString(without_interpolation(text), Quote.single).with_quotes()


def for_hydra(argument: str, multirun: bool) -> str:
    """An argument as a shell gives it, in Hydra's grammar.

    Hydra rejects accents and brackets in a bare value and reads a comma as a sweep, so paths are
    quoted. Under -m, a comma still separates values unless the whole is a path that exists.
    """
    key, _, value = argument.partition("=")
    if key.lstrip("+") in _TEXT_KEYS and value not in ("", "null") and value[0] not in _QUOTES:
        sweeps = multirun and key != "out" and not Path(value).exists()
        return f"{key}={','.join(map(_quote, value.split(',') if sweeps else [value]))}"
    if key in ("variable", "monitor", "unmix") and not re.fullmatch(r"\d*|null|['\"].*", value):
        return f"{key}={_quote(value)}"
    if key == "optics.blur" and not re.fullmatch(r"[-+\d.,eE]*|null|[\['\"].*", value):
        return f"{key}={_quote(value)}"
    if key == "compare" and value[:1] not in _QUOTES:
        paths = (
            [value]
            if Path(value).exists()
            else value.removeprefix("[").removesuffix("]").split(",")
        )
        return f"compare=[{','.join(_quote(path.strip(_QUOTES)) for path in paths if path)}]"
    if key.lstrip("+") == "net.network._target_":
        return f"++net.network={{_target_:{value}}}"
    if key.lstrip("+") == "train.loss._target_":
        return f"++train.loss={{_target_:{value}}}"
    if key in ("net._target_", "train.loss") or re.fullmatch(
        r"net\.(network|linear|intensity)", key
    ):
        return f"++{argument}"
    return argument


def literal(value: Any) -> str:
    """A plain value in Hydra's override grammar."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(literal, value)) + "]"
    return "null" if value is None else str(value)
