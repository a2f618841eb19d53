"""The fast path of every method's convolutions on a CPU. The plain module stays the definition."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from dcnet.methods import thin_layers
from dcnet.methods.graph import is_tracing
from dcnet.methods.thin_layers import TILE

_SHAPES_KEPT = 4


class FastConvolutions:
    """Within `with fast_path:`, a module's channels-last `nn.Conv2d` layers run faster.

    Layers from or to one channel are recast. Without gradients, oneDNN keeps each layer's weights
    in its own layout, and applies a ReLU that follows in an `nn.Sequential` in the same pass.
    Nothing is traced or compiled, so there is no wait, and the module is left as it was.
    """

    def __init__(self, root: nn.Module) -> None:
        layers = {m: _Convolution(m) for m in root.modules() if _is_plain_convolution(m)}
        self._forwards: dict[nn.Module, Callable[[Tensor], Tensor]] = dict(layers)
        for module in root.modules():
            if type(module).forward is nn.Sequential.forward and "forward" not in vars(module):
                self._forwards[module] = partial(_in_turn, _steps(module, layers))

    def __enter__(self) -> None:
        for module, forward in self._forwards.items():
            vars(module)["forward"] = forward

    def __exit__(self, *_: object) -> None:
        for module in self._forwards:
            vars(module).pop("forward", None)


def _has_hooks(module: nn.Module) -> bool:
    return any(value for name, value in vars(module).items() if name.endswith("_hooks"))


def _has_channels_last(weight: Tensor) -> bool:
    """The fast path's results are laid out so, which a network that calls `view` must expect."""
    return weight[0].numel() > 1 and (weight.stride(1), weight.stride(3)) == (1, weight.shape[1])


def _is_plain_convolution(module: nn.Module) -> bool:
    return (
        type(module) is nn.Conv2d
        and (module.groups, module.dilation, module.padding_mode) == (1, (1, 1), "zeros")
        and (module.padding != "same" or all(side % 2 for side in module.kernel_size))
        and _has_channels_last(module.weight)
        and not _has_hooks(module)
        and "forward" not in vars(module)
    )


def _steps(sequence: Any, layers: dict[nn.Module, _Convolution]) -> list[Callable]:
    steps: list[Callable] = []
    for previous, module in zip([None, *sequence], sequence, strict=False):
        if previous in layers and type(module) is nn.ReLU and not _has_hooks(module):
            steps[-1] = partial(layers[previous], relu=True)
        else:
            steps.append(module)
    return steps


def _in_turn(steps: list[Callable], features: Tensor) -> Tensor:
    for step in steps:
        features = step(features)
    return features


@cache
def _has_onednn() -> bool:
    capability = torch.backends.cpu.get_cpu_capability()
    return torch.backends.mkldnn.is_available() and capability in ("AVX2", "AVX512")


class _Convolution:
    """The fast forward pass of one layer, with or without a ReLU after it."""

    def __init__(self, layer: Any) -> None:
        self.layer, kernel = layer, layer.kernel_size
        same = [side // 2 for side in kernel]
        named = {"same": same, "valid": [0, 0]}
        self.padding = named[layer.padding] if layer.padding in named else list(layer.padding)
        self.side = kernel[0]
        self._can_recast = (
            kernel[0] == kernel[1] > 1
            and kernel[0] % 2
            and layer.stride == (1, 1)
            and self.padding == same
        )
        self._packed: dict[tuple, Tensor] = {}

    def __call__(self, features: Tensor, relu: bool = False) -> Tensor:
        layer = self.layer
        if not (features.is_cpu and features.ndim == 4 and features.shape[1] == layer.in_channels):
            output = nn.Conv2d.forward(layer, features)
            return output.relu_() if relu else output
        # The gradient of the weights alone gains nothing from rows as channels.
        only_weights_learn = torch.is_grad_enabled() and not features.requires_grad
        if self._can_recast and layer.in_channels == 1 and not only_weights_learn:
            rows = thin_layers.rows_as_channels(features, self.side)
            return self._convolve(rows, thin_layers.row_kernels, layer.bias, [0, 0], [1, 1], relu)
        is_tiled = not (features.shape[2] % TILE or features.shape[3] % TILE)
        if self._can_recast and layer.out_channels == 1 and is_tiled:
            output = self._to_one_channel(features)
            output = output if layer.bias is None else output + layer.bias
            return output.relu() if relu else output
        return self._convolve(features, None, layer.bias, self.padding, list(layer.stride), relu)

    def _to_one_channel(self, features: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            return thin_layers.ToOneChannel.apply(features, self.layer.weight)
        tiles = self._convolve(
            features, thin_layers.tile_kernels, None, self.padding, [TILE] * 2, False
        )
        return functional.pixel_shuffle(tiles, TILE)

    def _convolve(
        self,
        features: Tensor,
        recast: Callable[[Tensor], Tensor] | None,
        bias: Tensor | None,
        padding: list[int],
        stride: list[int],
        relu: bool,
    ) -> Tensor:
        weight = self.layer.weight
        is_float32 = features.dtype == weight.dtype == torch.float32
        if (
            torch.is_grad_enabled()
            or is_tracing()
            or torch.is_autocast_enabled("cpu")
            or not (is_float32 and _has_onednn())
        ):
            output = functional.conv2d(
                features, recast(weight) if recast else weight, bias, stride, padding
            )
            return output.relu_() if relu else output
        geometry, onednn = (padding, stride, [1, 1], 1), torch.ops.mkldnn
        key = (features.shape, weight.data_ptr(), 0 if weight.is_inference() else weight._version)
        if (packed := self._packed.get(key)) is None:
            if len(self._packed) >= _SHAPES_KEPT:
                self._packed.clear()
            kernels = recast(weight) if recast else weight
            packed = onednn._reorder_convolution_weight(kernels, *geometry, list(features.shape))
            self._packed[key] = packed
        activation = "relu" if relu else "none"
        return onednn._convolution_pointwise(features, packed, bias, *geometry, activation, [], "")
