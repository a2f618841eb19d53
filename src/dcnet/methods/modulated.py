"""The universal method's network: a U-Net at half resolution, modulated by the conditions."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from dcnet.runtime import Constant


class _Block(nn.Module):
    """x + conv(SiLU(conv(x) · scale + shift)), with scale and shift from the conditions."""

    def __init__(self, width: int, second_kernel: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.second = nn.Conv2d(width, width, second_kernel, padding="same", bias=False)

    def forward(self, features: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        inner = functional.silu(shift.addcmul(self.first(features), scale), inplace=True)
        return self.second(inner).add_(features)


class ModulatedUNet(nn.Module):
    """Maps images (B, inputs, h, w) to (B, outputs, h, w), through features at half resolution.

    Images are padded to a whole number of the coarsest cells. The output starts at zero.
    """

    def __init__(self, inputs: int, outputs: int, widths: list[int], embedding: int) -> None:
        super().__init__()
        self.read = nn.Conv2d(inputs, widths[0], 4, stride=2, padding=1)
        self.down = nn.ModuleList(
            nn.Conv2d(a, b, 2, stride=2, bias=False) for a, b in pairwise(widths)
        )
        self.up = nn.ModuleList(
            nn.ConvTranspose2d(a, b, 2, stride=2, bias=False) for a, b in pairwise(widths[::-1])
        )
        block_widths = widths + widths[-2::-1]
        # Full 3 x 3 pairs are dear at the finest level, so its blocks end in a 1 x 1.
        self.blocks = nn.ModuleList(_Block(w, 1 if w == widths[0] else 3) for w in block_widths)
        self._modulation_sizes = [width for width in block_widths for _ in ("scale", "shift")]
        neutral = torch.tensor([1.0, 0.0]).repeat(len(block_widths))
        self._neutral = Constant(neutral.repeat_interleave(torch.tensor(self._modulation_sizes)))
        self.modulate = nn.Linear(embedding, sum(self._modulation_sizes))
        self.write = nn.Conv2d(widths[0], 4 * outputs, 3, padding=1, bias=False)
        nn.init.zeros_(self.modulate.weight)
        nn.init.zeros_(self.write.weight)
        self.to(memory_format=torch.channels_last)

    def forward(
        self, images: Tensor, features: Tensor | None, conditions: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The output images, and the features for the next round."""
        modulations = self.modulate(conditions)
        modulations = (modulations + self._neutral.like(modulations))[..., None, None]
        parts = modulations.split(self._modulation_sizes, dim=1)
        blocks = iter(zip(self.blocks, parts[::2], parts[1::2], strict=True))

        def next_block(x: Tensor) -> Tensor:
            block, scale, shift = next(blocks)
            return block(x, scale, shift)

        (height, width), cell = images.shape[-2:], 2 << len(self.down)
        if height % cell or width % cell:
            images = functional.pad(images, [0, -width % cell, 0, -height % cell], mode="replicate")
        read = self.read(images.contiguous(memory_format=torch.channels_last))
        skips = [next_block(read if features is None else read + features)]
        for down in self.down:
            skips.append(next_block(down(skips[-1])))
        merged = skips.pop()
        for up in self.up:
            merged = next_block(up(merged).add_(skips.pop()))
        return functional.pixel_shuffle(self.write(merged), 2)[..., :height, :width], merged
