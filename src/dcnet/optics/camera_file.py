"""`camera.yaml`: the arguments of a Camera, with long arrays in files beside it."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from pydantic import Field
from torch import Tensor

from dcnet.errors import DcnetError
from dcnet.files.text import read_text
from dcnet.optics.bases import Basis, Shape
from dcnet.optics.facts import CameraFacts
from dcnet.optics.stored import basis_file, read_basis
from dcnet.presets.validation import Blocks, Count, Finite, Ratio, Section, Size, Steps, parse
from dcnet.storage import FORMAT_VERSION, Content, check_version

CAMERA = "camera.yaml"
FILE_PATTERNS = (CAMERA, "camera-masks.*", "camera-order.npy")
# YAML is slow to parse, so a longer order goes in a file of its own.
_LONGEST_LISTED_ORDER = 4096


class _Fields(Section):
    size: Size | None = None
    order: str | list[int] | list[tuple[int, int]] | None = None
    M: Count | None = None
    ratio: Ratio | None = None
    basis: str | None = None
    masks: str | None = None
    variable: str | None = None
    ties: str | None = None
    transposed: bool | None = None
    readings: str | None = None
    steps: Steps | None = None
    blocks: Blocks | None = None
    tile: Size | None = None
    gain: Finite | list[Finite] | None = None
    dark: Finite | list[Finite] | None = None
    read_noise: Finite | list[Finite] | None = None
    carry_over: Finite | None = None
    saturation: float | None = None
    # YAML reads 1e-05 as text, so a number is tried first.
    blur: Finite | list[list[Finite]] | str | None = Field(None, union_mode="left_to_right")
    leak: Finite | None = None


def contents(facts: CameraFacts, name: str, prefix: str | None) -> dict[str, Content]:
    """The files of a complete camera, by name. Those beside the YAML start with `prefix`."""
    prefix = f"{Path(name).stem}-" if prefix is None else prefix
    fields = {"format_version": FORMAT_VERSION, **facts.known()}
    files: dict[str, Content] = {}
    if isinstance(facts.masks, Basis):
        suffix, content = basis_file(facts.masks)
        fields["masks"] = file = f"{prefix}masks{suffix}"
        files[file] = content
    if isinstance(facts.order, Tensor):
        del fields["order"]
        fields["order"] = facts.order.tolist()
        if len(facts.order) > _LONGEST_LISTED_ORDER:
            np.save(buffer := io.BytesIO(), facts.order.numpy())
            fields["order"] = file = f"{prefix}order.npy"
            files[file] = buffer.getvalue()
    # JSON's values are YAML too, and are written a hundred times as fast.
    lines = [f"{key}: {json.dumps(value)}\n" for key, value in fields.items()]
    return {**files, name: "".join(lines)}


def read(path: Path) -> CameraFacts:
    """What a `camera.yaml`, or the one in a folder, states."""
    fields = _fields(path)[1]
    if fields["masks"]:
        fields["masks"] = read_basis(fields["masks"], fields["size"], fields.pop("variable"))
    return CameraFacts(**fields)


def stated_size(path: Path) -> Shape | None:
    """The image's size, from the YAML alone if it says."""
    fields = _fields(path)[1]
    if fields["size"] or not fields["masks"]:
        return fields["size"]
    return read_basis(fields["masks"], None, fields["variable"]).shape


def paths(path: Path) -> list[Path]:
    """The YAML file, and the files that it names."""
    file, fields = _fields(path)
    return [file, *(value for value in fields.values() if isinstance(value, Path))]


def _fields(path: Path) -> tuple[Path, dict[str, Any]]:
    """The YAML file and its fields. The files that it names are relative to it."""
    path = path.expanduser()
    path = path / CAMERA if path.is_dir() else path
    try:
        values = yaml.safe_load(read_text(path))
    except (yaml.YAMLError, RecursionError) as error:
        raise DcnetError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(values, dict):
        raise DcnetError(f"{path} is not a camera.yaml: it needs keys such as size and order.")
    check_version(path, values.pop("format_version", FORMAT_VERSION))
    try:
        fields: dict[str, Any] = dict(parse(_Fields, values))
    except DcnetError as error:
        raise DcnetError(f"In {path}: {error}") from None
    if isinstance(order := fields["order"], str) and Path(order).suffix:
        fields["order"] = path.parent / order
    for name in ("masks", "blur"):
        if fields[name] and isinstance(fields[name], str):
            fields[name] = path.parent / fields[name]
    return path, fields
