"""Checkpoints: enough to reconstruct on another machine, and never any code."""

import io
import pickle
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch

from dcnet.errors import DcnetError
from dcnet.methods.base import Method
from dcnet.methods.registry import Spec
from dcnet.model.bound import BoundPrior
from dcnet.model.files import bound_from_state
from dcnet.optics.facts import CameraFacts
from dcnet.optics.patterns import Patterns
from dcnet.optics.stored import patterns_from_state
from dcnet.storage import FORMAT_VERSION, DamagedFile, array_digest, check_version

CHECKPOINT = "checkpoint.pt"
_USER_CODE = "_user_module_"


def as_tensor_file(content: Mapping[str, Any]) -> bytes:
    """The content of a file of tensors and plain values, with the format version."""
    buffer = io.BytesIO()
    torch.save({"format_version": FORMAT_VERSION, **content}, buffer)
    return buffer.getvalue()


def load_tensors(path: Path) -> dict[str, Any]:
    """Read a file of `as_tensor_file` onto the CPU, verifying its checksums."""
    stored = path.read_bytes()
    try:
        if zipfile.ZipFile(io.BytesIO(stored)).testzip():
            raise zipfile.BadZipFile
        content = torch.load(io.BytesIO(stored), map_location="cpu", weights_only=True)
    except (
        zipfile.BadZipFile, zlib.error, pickle.UnpicklingError, RuntimeError, ValueError, EOFError,
        OverflowError,
    ) as error:  # fmt: skip
        raise DamagedFile(f"{path} is truncated, damaged or not a dcnet checkpoint.") from error
    check_version(path, content.get("format_version") if isinstance(content, dict) else None)
    return content


def without_import_paths(spec: Any) -> Any:
    """`spec`, with a mark in place of each `_target_`."""
    if isinstance(spec, torch.nn.Module):
        return {_USER_CODE: True}
    if not isinstance(spec, Mapping):
        return spec
    kept = {key: without_import_paths(value) for key, value in spec.items() if key != "_target_"}
    return kept | {_USER_CODE: True} if "_target_" in spec else kept


def _with_import_paths(stored: Any, typed: Any, key: str = "net") -> Any:
    """A stored spec, with each mark replaced by the `_target_` that the user typed there."""
    if not isinstance(stored, Mapping):
        return stored
    if isinstance(typed, torch.nn.Module):
        return typed
    typed = typed if isinstance(typed, Mapping) else {}
    spec = {
        name: _with_import_paths(value, typed.get(name), f"{key}.{name}")
        for name, value in stored.items()
        if name not in (_USER_CODE, "_target_")
    }
    if _USER_CODE in stored or "_target_" in stored:
        if "_target_" not in typed:
            raise DcnetError(
                "This checkpoint holds a user's own module, and files never name code to run. "
                f"Name its class again: {key}._target_=module.Class"
            )
        spec["_target_"] = typed["_target_"]
    return spec


@dataclass(frozen=True)
class Checkpoint:
    """A trained method, as plain values.

    Attributes:
        spec: the method's registered name and arguments.
        weights: its state dictionary.
        patterns: the patterns that it was trained on.
        prior: what it needs of the prior, if anything.
        config: the settings of its training run.
        camera: the facts of its camera that the patterns do not give.
    """

    spec: dict[str, Any]
    weights: dict[str, torch.Tensor]
    patterns: dict[str, Any]
    prior: dict[str, Any] | None
    config: dict[str, Any]
    camera: dict[str, Any] = field(default_factory=dict)

    @property
    def key(self) -> str:
        """A name for the weights' content."""
        return array_digest(*self.weights.values())

    def content(self) -> bytes:
        """The content of `checkpoint.pt`."""
        return as_tensor_file({name: without_import_paths(v) for name, v in vars(self).items()})

    @classmethod
    def load(cls, path: Path) -> Checkpoint:
        """Read a checkpoint file, or the one in a run folder."""
        file = path / CHECKPOINT if path.is_dir() else path
        if not file.is_file():
            raise DcnetError(f"There is no checkpoint at {path}. Has its training finished?")
        content = load_tensors(file)
        if not content.keys() >= cls.__annotations__.keys() - {"camera"}:
            raise DamagedFile(f"{file} is not a finished dcnet checkpoint.")
        return cls(**{name: content[name] for name in cls.__annotations__ if name in content})

    @classmethod
    def shipped(cls, flicker: bool = False) -> Checkpoint:
        """The packaged universal network: for a real source, or for pixel by pixel flicker."""
        name = "universal-published.pt" if flicker else "universal.pt"
        return cls.load(Path(str(files("dcnet") / "weights" / name)))

    def spec_with(self, typed: Spec) -> Spec:
        """The method's spec. `typed` supplies the `_target_` of a user's module."""
        return _with_import_paths(self.spec, typed)

    def trained_patterns(self) -> Patterns:
        return patterns_from_state(self.patterns)

    def bound_prior(self, patterns: Patterns) -> BoundPrior:
        """The prior that it carries, given its `trained_patterns`."""
        if self.prior is None:
            raise DcnetError("This checkpoint carries no prior, which the settings need.")
        return bound_from_state(patterns, self.prior)

    def trained_camera(self) -> CameraFacts:
        """The camera that it was trained for."""
        patterns = self.trained_patterns()
        is_own = bool(patterns.basis.arrays())
        facts = CameraFacts(
            patterns.shape,
            patterns.indices,
            len(patterns),
            basis=None if is_own else patterns.basis.name,
            masks=patterns.basis if is_own else None,
        )
        return facts.overridden_by(CameraFacts(**self.camera))

    def load_into(self, method: Method) -> None:
        """Copy the weights into a method of the same architecture."""
        try:
            method.load_state_dict(self.weights)
        except (RuntimeError, KeyError) as error:
            raise DcnetError("The checkpoint's weights do not fit this architecture.") from error
