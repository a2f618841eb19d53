"""The processes of one training under `torchrun`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed, nn

from dcnet.errors import DcnetError


@dataclass(frozen=True)
class Ranks:
    """This process's `rank` among `count`. Rank 0 alone writes files."""

    rank: int = 0
    count: int = 1

    def share[T](self, value: T) -> T:
        """Rank 0's `value`, on every rank."""
        values = [value]
        if self.count > 1:
            distributed.broadcast_object_list(values)
        return values[0]

    def wrap(self, module: nn.Module) -> nn.Module:
        """`module`, with its gradients averaged over the ranks."""
        if self.count == 1:
            return module
        return nn.parallel.DistributedDataParallel(module)

    def mean(self, value: Tensor) -> float:
        """The mean of a scalar over the ranks."""
        if self.count > 1:
            distributed.all_reduce(value)
        return float(value) / self.count


def own_rank() -> int:
    """This process's rank under `torchrun`, and 0 otherwise."""
    return int(os.environ["RANK"]) if _is_launched() else 0


def _is_launched() -> bool:
    return distributed.is_available() and distributed.is_torchelastic_launched()


@contextmanager
def join_ranks(device: torch.device) -> Iterator[Ranks]:
    """Join the process group that `torchrun` describes, if there is one."""
    if not _is_launched():
        yield Ranks()
        return
    if device.type == "cuda":
        wanted, found = int(os.environ["LOCAL_WORLD_SIZE"]), torch.cuda.device_count()
        if wanted > found:
            raise DcnetError(
                f"torchrun started {wanted} processes, but PyTorch sees {found} GPU(s). Start "
                "one for each GPU, or use device=cpu."
            )
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Ranks(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
