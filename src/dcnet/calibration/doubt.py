"""What the fit of a bench leaves open, as changes to the picture that could as well be true."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Doubt:
    """Each change is one standard deviation large, and independent of the others.

    Attributes:
        frames, bands: those of the measurement.
        changes: for each frame that has any, the changes (J, h, w) to its summed picture, and each
            band's share (J, bands) of them.
    """

    frames: int
    bands: int
    changes: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)

    def _on_grid(
        self, shape: torch.Size, only: range | None = None
    ) -> dict[int, tuple[Tensor, Tensor]]:
        """On a finer grid, the light of a pixel is divided among its parts."""
        return {
            frame: (
                functional.interpolate(images[None], shape)[0] * images[0].numel() / shape.numel(),
                shares,
            )
            for frame, (images, shares) in self.changes.items()
            if only is None or frame in only
        }

    def added_to(self, variance: Tensor) -> Tensor:
        """A method's `variance` (frames, bands, h, w), with that of these changes."""
        variance = variance.clone() if self.changes else variance
        for frame, (images, shares) in self._on_grid(variance.shape[-2:]).items():
            variance[frame] += torch.tensordot(shares.T.square(), images.square(), 1)
        return variance

    def sums(self, weights: Tensor, frames: slice) -> Tensor:
        """The changes (`frames`, bands · K, J) to the sums under `weights` (K, h, w)."""
        most = max((len(images) for images, _ in self.changes.values()), default=0)
        wanted = range(self.frames)[frames]
        found = weights.new_zeros(len(wanted), self.bands, len(weights), most)
        for frame, (images, shares) in self._on_grid(weights.shape[-2:], wanted).items():
            sums = weights.flatten(1) @ images.flatten(1).T.to(weights)
            found[wanted.index(frame), ..., : len(images)] = shares.T[:, None] * sums
        return found.flatten(1, 2)

    def add_draws(self, scenes: Tensor, generator: torch.Generator) -> None:
        """Add random changes to `scenes` (n, frames, bands, h, w), in place."""
        for frame, (images, shares) in self._on_grid(scenes.shape[-2:]).items():
            amounts = torch.randn(len(scenes), 1, len(images), generator=generator)
            scenes[:, frame] += torch.tensordot(amounts * shares.T, images, 1)

    def mixed(self, weights: Tensor) -> Doubt:
        """That of the mixtures `weights` (n, bands) of the bands."""
        changes = {f: (images, shares @ weights.T) for f, (images, shares) in self.changes.items()}
        return replace(self, bands=len(weights), changes=changes)

    def of_mean(self, runs: int) -> Doubt:
        """That of the mean of `runs` equal parts of the frames."""
        frames, changes = self.frames // runs, {}
        for frame in {place % frames for place in self.changes}:
            parts = [part for place, part in self.changes.items() if place % frames == frame]
            images, shares = map(torch.cat, zip(*parts, strict=True))
            changes[frame] = images / runs, shares
        return replace(self, frames=frames, changes=changes)
