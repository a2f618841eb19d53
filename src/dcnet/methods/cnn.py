"""The paper's image network."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_STRIDE = 4


class SmallCNN(nn.Module):
    """Conv 9x9 (1→64), ReLU, conv 1x1 (64→32), ReLU, conv 5x5 (32→1): 8,129 parameters.

    It maps (B, 1, h, w) to the same shape, with zero padding. h and w are multiples of 4.
    """

    def __init__(self) -> None:
        super().__init__()
        self.extract = nn.Conv2d(1, 64, 9, padding=4)
        self.mix = nn.Conv2d(64, 32, 1)
        self.assemble = nn.Conv2d(32, 1, 5, padding=2)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        features = self.mix(self.extract(images).relu_()).relu_()
        # A convolution with one output channel leaves the vector units idle. Sixteen shifted
        # copies of its kernel at stride 4 give the same pixels in a third of the time.
        padded = functional.pad(self.assemble.weight[0], [_STRIDE - 1] * 4)
        windows = padded.unfold(1, 4 + _STRIDE, 1).unfold(2, 4 + _STRIDE, 1).flip(1, 2)
        kernels = windows.permute(1, 2, 0, 3, 4).flatten(0, 1)
        tiles = functional.conv2d(features, kernels, stride=_STRIDE, padding=2)
        assert self.assemble.bias is not None
        return functional.pixel_shuffle(tiles, _STRIDE) + self.assemble.bias
