"""The paper's image network."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_weight

_STRIDE = 4


def _convolve_to_one_channel(features: Tensor, kernel: Tensor) -> Tensor:
    """The zero-padded correlation of features (B, C, h, w) with a kernel (C, k, k): (B, 1, h, w).

    One output channel leaves a CPU's vector units idle. Sixteen shifted copies of the kernel at
    stride 4 give the same pixels in a third of the time.
    """
    span = kernel.shape[-1] + _STRIDE - 1
    windows = functional.pad(kernel, [_STRIDE - 1] * 4).unfold(1, span, 1).unfold(2, span, 1)
    kernels = windows.flip(1, 2).permute(1, 2, 0, 3, 4).flatten(0, 1)
    tiles = functional.conv2d(features, kernels, stride=_STRIDE, padding=kernel.shape[-1] // 2)
    return functional.pixel_shuffle(tiles, _STRIDE)


class _LastLayer(torch.autograd.Function):
    """`_convolve_to_one_channel`, with the gradients of the plain form, which are cheaper."""

    @staticmethod
    def forward(context: Any, features: Tensor, kernel: Tensor) -> Tensor:
        context.save_for_backward(features, kernel)
        return _convolve_to_one_channel(features, kernel)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        features, kernel = context.saved_tensors
        adjoint = kernel.flip(1, 2)[:, None].to(gradient.dtype)
        # One channel fits either layout, but its strides choose the layout of the results.
        gradient = gradient[:, 0, ..., None].contiguous().permute(0, 3, 1, 2)
        padding = kernel.shape[-1] // 2
        by_adjoint = conv2d_weight(gradient, adjoint.shape, features, padding=padding)
        return functional.conv2d(gradient, adjoint, padding=padding), by_adjoint[:, 0].flip(1, 2)


class _FirstLayerGradient(torch.autograd.Function):
    """Gives the first layer's input its gradient, which is again a one-channel convolution."""

    @staticmethod
    def forward(context: Any, features: Tensor, images: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(weight)
        context.mark_dirty(features)
        return features

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        kernel = context.saved_tensors[0][:, 0].flip(1, 2).to(gradient.dtype)
        return gradient, _convolve_to_one_channel(gradient, kernel), None


class SmallCNN(nn.Module):
    """Conv 9x9 (1→64), ReLU, conv 1x1 (64→32), ReLU, conv 5x5 (32→1): 8,129 parameters.

    It maps (B, 1, h, w) to the same shape, with zero padding. h and w are multiples of 4.
    """

    def __init__(self) -> None:
        super().__init__()
        self.extract = nn.Conv2d(1, 64, 9, padding=4)
        self.mix = nn.Conv2d(64, 32, 1)
        self.assemble = nn.Conv2d(32, 1, 5, padding=2)
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        features = self.extract(images.detach())
        if images.requires_grad:
            features = _FirstLayerGradient.apply(features, images, self.extract.weight)
        features = self.mix(features.relu_()).relu_()
        assert self.assemble.bias is not None
        return _LastLayer.apply(features, self.assemble.weight[0]) + self.assemble.bias
