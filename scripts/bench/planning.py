"""Measures the figures of docs/planning.md.

    python scripts/bench/planning.py gains images.npz --size 32
    python scripts/bench/planning.py noiseless set11/test

The array file has the parts `train` and `test`. Walsh pairs are in the order of the training
images' variance, and their number is chosen on the scored images, which favours them.
"""

import argparse
import time
from functools import cache
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

import dcnet
from dcnet.datasets.images import resize
from dcnet.methods.loading import MethodLoader, shipped_prior
from dcnet.optics.detector import Detector
from dcnet.optics.simulation import Source, expose
from dcnet.planning.families import Designed
from dcnet.planning.light import Light
from dcnet.planning.scenes import representatives
from dcnet.runtime import keep_freed_memory, seeded
from dcnet.scoring.metrics import psnr

DETECTORS = {
    "no read noise": {},
    "compact": {"gain": 1, "room": 0, "masks": "compact"},
    "paper": {"gain": 1.6, "dark": 1070, "read_noise": 55},
}
BUDGETS_A_PIXEL = (5, 20, 80)
# The light that masks for noiseless readings are designed for.
NOISELESS_ALPHA = 1000
NETWORK = MethodLoader()


@cache
def score(scenes: Tensor, camera: dcnet.Camera, budget: float) -> float:
    alpha = budget / camera.reading_count
    return float(dcnet.evaluate(NETWORK, scenes, camera, alpha, spread=0).psnr.mean())


@cache
def pairs_of(size: int, order: Tensor, count: int, **detector: float) -> dcnet.Camera:
    return dcnet.Camera(size, order, min(count, len(order)), **detector)


def best_walsh(
    scenes: Tensor, order: Tensor, near: int, budget: float, **detector: float
) -> tuple[float, dcnet.Camera]:
    counts = {round(near * factor) for factor in (0.8, 1, 1.25)}
    cameras = [pairs_of(scenes.shape[-1], order, count, **detector) for count in counts]
    return max(((score(scenes, c, budget), c) for c in cameras), key=lambda pair: pair[0])


def gains(scenes: Tensor, order: Tensor) -> None:
    size = scenes.shape[-1]
    print("detector | budget | masks | forecast | measured | Walsh | gain | Walsh x 2 | CPU s")
    for name, terms in DETECTORS.items():
        detector = terms if "read_noise" in terms else {}
        for budget in (share * size**2 for share in BUDGETS_A_PIXEL):
            started = time.process_time()
            plan = dcnet.plan(size, budget, **terms)
            seconds, near = time.process_time() - started, len(plan.walsh.camera.patterns)
            measured = score(scenes, plan.camera, budget)
            walsh, pairs = best_walsh(scenes, order, near, budget, **detector)
            more = pairs_of(size, order, len(pairs.patterns) * 4 // 3, **detector)
            twice = score(scenes, more, 2 * budget)
            print(
                f"{name} | {budget} | {plan.camera.reading_count} {plan.chosen.family} | "
                f"{plan.psnr:.2f} | {measured:.2f} | {walsh:.2f} (M = {len(pairs.patterns)}) | "
                f"{measured - walsh:+.2f} | {twice:.2f} | {seconds:.0f}",
                flush=True,
            )


def noiseless(folder: Path) -> None:
    """Whole images, clipped. A mask and the all-on reading give what a ±1 pattern would."""
    images = [np.array(Image.open(path).convert("L")) for path in sorted(folder.iterdir())]
    for share in (3 / 32, 1 / 4):
        scores = []
        for side in {len(image) for image in images}:
            scenes = torch.tensor(np.stack([i for i in images if len(i) == side])) / 255
            prior, count = shipped_prior((side, side)), round(share * side**2)
            bright = Light(NOISELESS_ALPHA * count, 0, prior.grey * side**2, 0, Detector())
            basis = Designed(prior, bright, seed=0).basis(count)
            exposure = expose(scenes, dcnet.Camera(masks=basis), Source(np.inf), seeded())
            result = NETWORK(exposure.measurement)
            scores += psnr((result.image * result.intensity[:, None, None]).clamp(0, 1), scenes)
        print(f"{share:.1%} | {np.mean(scores):.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", choices=["gains", "noiseless"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--size", type=int, default=32)
    parser.add_argument("--part", default="test")
    parser.add_argument("--images", type=int, default=512, help="score about so many at most")
    arguments = parser.parse_args()
    keep_freed_memory()
    if arguments.section == "noiseless":
        return noiseless(arguments.data)
    parts, shape = np.load(arguments.data), (arguments.size, arguments.size)
    images = torch.from_numpy(parts[arguments.part])
    if arguments.part == "test":
        images = images[~NETWORK.ready(dcnet.Camera().patterns).has_seen(images)]
    scenes = representatives(resize(images, shape, "bilinear") / 255)
    step = max(1, len(scenes) // arguments.images)
    scenes = scenes[step // 2 :: step]
    print(f"{len(scenes)} {arguments.part} images, spread from the smoothest to the most detailed")
    return gains(scenes, torch.as_tensor(dcnet.variance_order(parts["train"], arguments.size)))


if __name__ == "__main__":
    main()
