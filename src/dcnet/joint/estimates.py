"""Scenes in the measurement's units, which can be added and blended as images cannot."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dcnet.methods.base import Reconstruction
from dcnet.optics.measurement import Measurement

Reconstruct = Callable[[Measurement], Reconstruction]

# This share of the errors of blended estimates is independent, and so averages out. It was fitted
# to the coverage of the intervals on clips simulated from training photographs.
_UNSHARED = 0.45


@dataclass(frozen=True)
class Estimate:
    """A scene (..., h, w) and, if the method knows it, the variance of each pixel."""

    scene: Tensor
    variance: Tensor | None

    @classmethod
    def of(cls, result: Reconstruction) -> Estimate:
        white = result.intensity[..., None, None]
        return cls(result.image * white, None if result.std is None else (result.std * white) ** 2)

    @classmethod
    def stack(cls, parts: list[Estimate]) -> Estimate:
        """The parts along a new first axis."""
        variances = [part.variance for part in parts if part.variance is not None]
        scenes = torch.stack([part.scene for part in parts])
        return cls(scenes, torch.stack(variances) if variances else None)

    def __getitem__(self, index: int | slice) -> Estimate:
        return Estimate(self.scene[index], None if self.variance is None else self.variance[index])

    def blended(self, weights: Tensor) -> Estimate:
        """The mixture over the first axis. Disagreement adds to the variance."""
        scene = (weights * self.scene).sum(0)
        if self.variance is None:
            return Estimate(scene, None)
        variance = (weights * (self.variance + (self.scene - scene) ** 2)).sum(0)
        return Estimate(scene, variance * (1 - _UNSHARED * (1 - weights.square().sum(0))))

    def as_reconstruction(self) -> Reconstruction:
        """Each image over its own brightest pixel."""
        intensity = self.scene.abs().amax((-2, -1))
        white = torch.where(intensity > 0, intensity, 1)[..., None, None]
        std = None if self.variance is None else self.variance.sqrt() / white
        return Reconstruction(self.scene / white, intensity, std)


def lifted(method: Reconstruct, centred: Measurement, level: Tensor) -> Estimate:
    """The method's estimate of centred images (n, h, w), shown to it on a background `level`."""
    patterns, white = centred.patterns, torch.ones(centred.patterns.shape)
    flat = patterns.forward(white)
    raised = replace(
        centred,
        values=centred.values + level[:, None] * flat,
        flux=level * patterns.light(white).mean() if level.all() else None,
        nominal=None if centred.nominal is None else 2 * level,
    )
    estimate = Estimate.of(method(raised))
    is_seen = flat.abs().max() > 1e-3
    background = level if is_seen else estimate.scene.mean((1, 2))
    return replace(estimate, scene=estimate.scene - background[:, None, None])
