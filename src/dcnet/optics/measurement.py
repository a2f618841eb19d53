"""Where simulated and real data meet."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dcnet.optics.patterns import Patterns


@dataclass(frozen=True)
class Measurement:
    """What a camera recorded of a scene: in photons when calibrated, else in its own units.

    Attributes:
        values: (..., M), plus half less minus half. Always finite.
        variance: (..., M), infinite where a reading is unusable.
        flux: (...,), the mean of plus and minus summed, less the dark level, if known.
        white: whether the variances of one image differ only by chance, as for split Hadamard
            patterns with no unusable reading. Solvers then use their mean.
        nominal: (...,), the intensity that the source was set to, if known.
        flicker: the source's relative standard deviation from pixel to pixel.
    """

    patterns: Patterns
    values: Tensor
    variance: Tensor
    flux: Tensor | None = None
    white: bool = False
    nominal: Tensor | None = None
    flicker: float = 0.0

    @classmethod
    def join(cls, parts: list[Measurement]) -> Measurement:
        """Parts of one camera's measurement, end to end along their first axis."""
        joined = {name: torch.cat([getattr(p, name) for p in parts]) for name in parts[0].tensors()}
        return replace(parts[0], **joined)  # type: ignore[arg-type]

    def tensors(self) -> dict[str, Tensor]:
        """The fields that have the leading axes, by name."""
        return {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}

    def map(self, change: Callable[[Tensor], Tensor]) -> Measurement:
        """Apply to every tensor a change of device or of the leading axes."""
        return replace(self, **{k: change(v) for k, v in self.tensors().items()})  # type: ignore[arg-type]

    def flattened(self) -> Measurement:
        """With one leading axis, however many it has."""
        leading = self.values.ndim - 1
        return self.map(lambda tensor: tensor.reshape(-1, *tensor.shape[leading:]))

    def __getitem__(self, images: int | slice | Tensor) -> Measurement:
        return self.map(lambda tensor: tensor[images])

    def __len__(self) -> int:
        return len(self.values)

    def picked(self, patterns: Patterns, places: Tensor) -> Measurement:
        """The readings at `places` (len(patterns),), which are those of `patterns`."""
        places = places.to(self.values.device)
        values, variance = self.values[..., places], self.variance[..., places]
        return replace(self, patterns=patterns, values=values, variance=variance)

    def divided_by(self, intensity: Tensor) -> Measurement:
        """The measurement in units of `intensity` (...,), as in Eq. 23. Zero counts as one."""
        scale = torch.where(intensity > 0, intensity, 1)
        return replace(
            self,
            values=self.values / scale[..., None],
            variance=self.variance / scale[..., None] / scale[..., None],
            flux=None if self.flux is None else self.flux / scale,
            nominal=None if self.nominal is None else self.nominal / scale,
        )

    def where_usable(self, values: Tensor) -> Tensor:
        """`values` (..., M), with zero in place of the unusable readings."""
        return values if self.white else torch.where(self.variance.isfinite(), values, 0)

    def zero_filled(self) -> Tensor:
        """P₁† m (Eq. 7), shaped (..., h, w)."""
        return self.patterns.pseudo_inverse(self.where_usable(self.values))

    def residual(self, images: Tensor) -> Tensor:
        """m - P₁ f, shaped (..., M)."""
        return self.where_usable(self.values - self.patterns.forward(images))

    def residual_image(self, images: Tensor) -> Tensor:
        """P₁† (m - P₁ f), the least change that makes `images` agree with the readings."""
        return self.patterns.pseudo_inverse(self.residual(images))

    def coefficient_noise(self) -> Tensor:
        """The root mean variance of a measured coefficient, for patterns of unit norm: (...,)."""
        gains = self.patterns.noise_gains.like(self.variance)
        return self.where_usable(self.variance * gains).mean(-1).sqrt()

    def pixel_noise(self) -> Tensor:
        """The standard deviation of a pixel of the zero-filled inverse, shaped (...,)."""
        height, width = self.patterns.shape
        return self.coefficient_noise() * (len(self.patterns) / (height * width)) ** 0.5
