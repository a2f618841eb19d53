"""Devices, random generators, the allocator, and constants that follow their operands."""

import ctypes
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn

from dcnet.errors import DcnetError
from dcnet.storage import digest

CPU = torch.device("cpu")
# Enough work to keep any processor busy, and little enough to fit any memory: 256 of 64 x 64.
BLOCK_PIXELS = 1 << 20
_GPU_PIXELS = 2 * BLOCK_PIXELS


class Workload(NamedTuple):
    """How often a method will be called, and on how many images in all."""

    calls: float
    images: float


_workload: ContextVar[Workload | None] = ContextVar("workload", default=None)
expected_workload = _workload.get


@contextmanager
def expecting(calls: float, images_each: int = 1) -> Iterator[None]:
    """Tell how much work will come, since a little repays neither decomposing nor compiling.

    Nested counts multiply, as those of files and of the frames in each do.
    """
    outer = expected_workload() or Workload(1, 1)
    token = _workload.set(Workload(outer.calls * calls, outer.images * calls * images_each))
    try:
        yield
    finally:
        _workload.reset(token)


class Constant:
    """A fixed tensor, served on the device and in the precision of whatever it multiplies.

    Bases and priors are shared by the simulator (on the CPU), by methods (on any device) and by
    float64 set-up code. Module buffers could be in only one of those places at a time.
    """

    def __init__(self, value: Tensor) -> None:
        self.value = value
        self._copies: dict[tuple[torch.device, torch.dtype], Tensor] = {}

    def like(self, operand: Tensor) -> Tensor:
        """The value on `operand`'s device and, unless it holds indices, in its precision."""
        dtype = operand.dtype if self.value.is_floating_point() else self.value.dtype
        key = (operand.device, dtype)
        if self.value.requires_grad:
            # A copy would miss the optimiser's next step.
            return self.value.to(*key)
        if key not in self._copies:
            with torch.inference_mode(False):
                self._copies[key] = self.value.to(*key, copy=self.value.is_inference())
        return self._copies[key]


def chunks(
    count: int, shape: tuple[int, int], pixels: int = BLOCK_PIXELS, device: torch.device = CPU
) -> list[slice]:
    """Slices of `count` images, of about `pixels` each on a CPU, where they must fit its cache."""
    step = max(1, (_GPU_PIXELS if device.type == "cuda" else pixels) // (shape[0] * shape[1]))
    return [slice(first, first + step) for first in range(0, count, step)]


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy from the host without waiting for the device."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def choose_device(name: str | torch.device) -> torch.device:
    """The device for `auto`, `cpu`, `cuda` or `cuda:N`."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise DcnetError(
            f"There is no device {name!r}. Choose auto, cpu, cuda or cuda:N."
        ) from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise DcnetError(f"device={name} was asked for, but PyTorch sees no such GPU.")
    return device


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def derive_seed(*labels: object) -> int:
    """A seed that depends only on the labels, such as (seed, "train", block number)."""
    return int(digest(*labels), 16) >> 1


def seeded(*labels: object, device: torch.device = CPU) -> torch.Generator:
    """A generator whose stream depends only on the labels."""
    return torch.Generator(device).manual_seed(derive_seed(*labels))


# The limit is the whole process's, and overlapping ones would restore it wrongly.
_one_limit_at_a_time = threading.Lock()


@cache
def _numpy_threads() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_numpy_thread() -> Iterator[None]:
    """NumPy's threads spin for a while after a product, on the cores that PyTorch needs next."""
    with _one_limit_at_a_time, _numpy_threads().limit(limits=1):
        yield


def with_shipped_weights[Network: nn.Module](kind: type[Network], file: str) -> Network:
    """A small helper network, frozen, with the weights of that file in `weights/`."""
    with torch.device("meta"):
        network = kind()
    with (files("dcnet") / "weights" / file).open("rb") as stream:
        network.load_state_dict(torch.load(stream, weights_only=True), assign=True)
    return network.float().requires_grad_(False)


def keep_freed_memory() -> None:
    """Have glibc reuse freed pages: faulting in fresh activations slows small networks badly."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 32 << 20)
        mallopt(trim_threshold, 256 << 20)
