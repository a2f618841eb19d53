"""Tries cameras by simulation, with the method that will reconstruct their readings."""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from dcnet.methods.loading import MethodLoader
from dcnet.optics.camera import Camera
from dcnet.optics.simulation import Source, expose
from dcnet.planning.families import Family
from dcnet.planning.light import Light
from dcnet.planning.scenes import scene_count
from dcnet.runtime import expecting, seeded
from dcnet.scoring.metrics import psnr

# Twice as many masks must gain more than this, in dB, to be worth showing.
_WORTH_DOUBLING = 0.04


@dataclass(frozen=True)
class Trial:
    """A family's masks, and what the shipped network made of them.

    Attributes:
        alpha: the photons that a white pixel gives during one mask.
        psnr: the mean over the scenes, in dB.
        images: the reconstructed scenes (S, h, w).
    """

    family: str
    camera: Camera
    alpha: float
    psnr: float
    images: Tensor


class Simulator:
    """Simulates exposures of `scenes` (S, h, w).

    Quick trials, which only compare cameras, use the network's fast mode and fewer scenes.
    """

    def __init__(self, scenes: Tensor, method: MethodLoader, seed: int) -> None:
        self.scenes, self.method, self.seed = scenes, method, seed
        step = math.ceil(len(scenes) / scene_count((scenes.shape[1], scenes.shape[2])))
        self._few = scenes[step // 2 :: step]

    def trial(self, family: str, camera: Camera, light: Light, quick: bool = False) -> Trial:
        """Expose the scenes through `camera` for the whole budget, and reconstruct them."""
        scenes, masks = self._few if quick else self.scenes, camera.layout.mask_count
        noisy = camera.changed(**light.bench) if light.bench else camera
        alpha, noisy = light.alpha(masks), noisy.with_detector(light.counter(masks))
        exposure = expose(scenes, noisy, Source(alpha), seeded(self.seed, "simulator"))
        # Designed masks take so many iterations that a few scenes repay a decomposition.
        with expecting(1, 4 * len(scenes)):
            result = self.method(exposure.measurement, thorough=not quick)
        images = result.image * (result.intensity / alpha)[:, None, None]
        return Trial(family, camera, alpha, float(psnr(images, scenes).mean()), images)

    def best(self, family: Family, near: float) -> Camera:
        """The family at its best number of patterns, climbing from the number nearest to `near`."""
        counts = family.counts()

        @cache
        def tried(rung: int) -> Trial:
            return self.trial(family.name, family.camera(counts[rung]), family.light, quick=True)

        def merit(rung: int) -> float:
            return tried(rung).psnr - _WORTH_DOUBLING * math.log2(counts[rung])

        rung = int((torch.tensor(counts) / near).log().abs().argmin())
        for step in (-1, 1):
            while 0 <= rung + step < len(counts) and merit(rung + step) > merit(rung):
                rung += step
        return tried(rung).camera
