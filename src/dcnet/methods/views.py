"""Shows a network its inputs mirrored, and turns its answers back."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dcnet.methods.chain import network_precision


@dataclass(frozen=True)
class View:
    """The image axes to mirror. Only the network's view changes, so any masks will do."""

    mirrored: tuple[int, ...]

    def run(
        self, network: nn.Module, maps: list[Tensor], features: Tensor | None, conditions: Tensor
    ) -> tuple[tuple[Tensor, ...], Tensor]:
        """A `ModulatedUNet`'s outputs for `maps`, each (B, h, w), and its features as they are."""
        inputs = self._mirror(torch.stack(maps, dim=1))
        with network_precision(network, inputs):
            outputs, features = network(inputs, features, conditions)
        return self._mirror(outputs.to(inputs.dtype)).unbind(1), features

    def _mirror(self, images: Tensor) -> Tensor:
        return images.flip(self.mirrored) if self.mirrored else images


VIEWS = (View(()), View((-2, -1)), View((-1,)), View((-2,)))
