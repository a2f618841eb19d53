"""Bases and patterns as plain values and as files, for checkpoints and `camera.yaml`."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dcnet.errors import DcnetError
from dcnet.files.arrays import list_arrays
from dcnet.optics.bases import Basis, MatrixBasis, Shape, make_basis
from dcnet.optics.blur import Blur, stated_blur
from dcnet.optics.pattern_files import read_masks
from dcnet.optics.patterns import Patterns
from dcnet.optics.shifted import ShiftedBasis
from dcnet.optics.tiles import tiled_basis
from dcnet.presets.validation import LARGEST_SIDE
from dcnet.storage import Content

_MOST_KERNEL_VALUES = 1 << 24


def patterns_state(patterns: Patterns) -> dict[str, Any]:
    """Plain values from which `patterns_from_state` makes the patterns again."""
    basis = patterns.basis
    state = {"basis": basis.name, "shape": list(basis.shape), "indices": patterns.indices}
    return state | basis.arrays() | ({"blur": patterns.blur.spread} if patterns.blur else {})


def patterns_from_state(state: dict[str, Any]) -> Patterns:
    basis: Basis
    if "kernels" in state:
        basis = ShiftedBasis(state["kernels"], tuple(state["stride"].tolist()))
    elif "tile" in state:
        basis = tiled_basis(state["basis"], tuple(state["shape"]), tuple(state["tile"].tolist()))
    elif "matrix" in state:
        basis = MatrixBasis(state["matrix"])
    else:
        basis = make_basis(state["basis"], tuple(state["shape"]))
    spread = stated_blur(state.get("blur"))
    return Patterns(basis, state["indices"], Blur(spread, basis.shape) if spread else None)


def basis_file(basis: Basis) -> tuple[str, Content]:
    """The suffix and the content of the file that holds a lab's own masks, or a plan's."""
    buffer = io.BytesIO()
    if isinstance(basis, ShiftedBasis):
        np.savez(buffer, kernels=_compact(basis.kernels.numpy()), stride=basis.stride)
        return ".npz", buffer.getvalue()
    np.save(buffer, _compact(basis.arrays()["matrix"].numpy()))
    return ".npy", buffer.getvalue()


def _compact(values: np.ndarray) -> np.ndarray:
    return values.astype(np.uint8) if ((values == 0) | (values == 1)).all() else values


def read_basis(path: Path, size: Shape | None, variable: str | None) -> Basis:
    """The masks that a `camera.yaml` names: a file of `basis_file`, or the lab's own."""
    is_shifted = path.suffix == ".npz" and list_arrays(path).keys() == {"kernels", "stride"}
    return read_shifted(path) if is_shifted else read_masks(path, size, variable)


def read_shifted(path: Path) -> ShiftedBasis:
    """The shifted masks in a file of `basis_file`."""
    arrays = list_arrays(path)
    kernels, stride = (arrays[name].read(_MOST_KERNEL_VALUES) for name in ("kernels", "stride"))
    is_sound = (
        (kernels.dtype.kind, kernels.ndim, stride.dtype.kind, stride.shape) == ("u", 3, "i", (2,))
        and kernels.size > 0
        and max(kernels.shape[1:]) <= LARGEST_SIDE
        and (kernels.max((1, 2)) == 1).all()
        and stride.min() > 0
        and not (kernels.shape[1:] % stride).any()
    )
    if not is_sound:
        raise DcnetError(
            f"{path} is damaged: it needs kernels of 0 and 1, and a stride that divides them."
        )
    return ShiftedBasis(torch.from_numpy(kernels), tuple(stride.tolist()))
