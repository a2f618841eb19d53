"""What adaptive scans gain and cost, for docs/scans.md.

    python scripts/bench/scans.py [SECTION...] --photos FOLDER

It scores the middles of the last quarter of a folder of photographs, in the order of their names;
the forecast is trained on the others. Readings come from plain NumPy: Poisson counts of the masks.
"""

import argparse
import resource
import time
from collections.abc import Iterator
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

import dcnet
from dcnet.adaptive import course
from dcnet.imaging.picture import Picture
from dcnet.runtime import seeded
from dcnet.scoring.coverage import squares
from dcnet.scoring.metrics import Z90

SIDE = 128
DETECTORS = {
    "ideal": {"gain": 1.0, "dark": 0.0, "read_noise": 0.0},
    "paper": {"gain": 1.6, "dark": 1070.0, "read_noise": 55.0},
}
rng = np.random.default_rng(0)


def photo(number: int, side: int = SIDE) -> np.ndarray:
    """Every second one is a close-up."""
    image = Image.open(PHOTOS[-1 - number % len(PHOTOS)]).convert("F")
    half, (x, y) = min(image.size) / (2 + 2 * (number % 2)), np.divide(image.size, 2)
    box = x - half, y - half, x + half, y + half
    part = image.resize((side, side), Image.Resampling.BICUBIC, box)
    return np.asarray(part, float).clip(0, 255) / 255


def cells(number: int) -> np.ndarray:
    """Five sharp, mottled discs of 6 to 14 pixels on a black field."""
    own, (y, x) = np.random.default_rng(number), np.indices((SIDE, SIDE))
    scene = np.zeros((SIDE, SIDE))
    for top, left in own.uniform(8, SIDE - 8, (5, 2)):
        disc = (own.uniform(3, 7) - np.hypot(y - top, x - left)).clip(0, 1)
        mottle = 1 + 0.3 * np.sin(own.uniform(0, 1.5) * y) * np.sin(own.uniform(0, 1.5) * x)
        scene = np.maximum(scene, own.uniform(0.4, 0.75) * disc * mottle)
    return scene


@cache
def walsh(pairs: int, side: int = SIDE) -> dcnet.Camera:
    return dcnet.Camera(side, "zigzag", pairs)


def read(masks: np.ndarray, photons: np.ndarray, detector: dict[str, float]) -> np.ndarray:
    counts = rng.poisson(masks.reshape(len(masks), -1).astype(float) @ photons.ravel())
    return detector["gain"] * counts + rng.normal(
        detector["dark"], detector["read_noise"], len(masks)
    )


def scanned(photons: np.ndarray, detector: str = "ideal", **options: Any) -> dcnet.Scan:
    size = {} if "camera" in options else {"size": len(photons)}
    scan = dcnet.Scan(**size, **options, **DETECTORS[detector])
    for masks in scan:
        scan.record(read(masks, photons, DETECTORS[detector]))
    return scan


def fixed(photons: np.ndarray, pairs: int, detector: str = "ideal") -> Picture:
    """Walsh pairs, through dcnet's simulator, since showing them one by one would take long."""
    camera, alpha = walsh(pairs).changed(**DETECTORS[detector]), photons.max()
    return dcnet.reconstruct(dcnet.simulate(photons / alpha, camera, alpha), camera, check=False)


def mean_psnr(scenes: list, budget: float, detector: str, pairs: int, adaptive: bool) -> float:
    alpha, errors = budget / 2 / pairs, []
    for scene in scenes:
        if adaptive:
            picture = scanned(alpha * scene, detector, count=2 * pairs).picture()
        else:
            picture = fixed(alpha * scene, pairs, detector)
        errors.append(np.square(picture.image / alpha - scene).mean())
    return float(-10 * np.log10(errors).mean())


def light_rows(runs: int) -> Iterator[str]:
    """Against Walsh pairs at their best number, and against as many as the scan shows."""
    cases = [(photo, *case) for case in product((1e5, 1e6, 1e7), DETECTORS)]
    cases += [(cells, 1e5, "ideal"), (cells, 1e7, "ideal"), (cells, 1e7, "paper")]
    for kind, budget, detector in cases:
        scenes = [kind(number) for number in range(runs // (4 if kind is photo else 8))]

        score = partial(mean_psnr, scenes, budget, detector)
        by_count = {pairs: score(pairs, False) for pairs in (1024, 2048, 4096, 8192, 16384)}
        best = max(by_count, key=by_count.__getitem__)
        row = f"{kind.__name__} {budget:g} {detector}:"
        for pairs in dict.fromkeys([best, 4096]):
            row += (
                f" {pairs} pairs {by_count[pairs]:.2f} {score(pairs, True) - by_count[pairs]:+.2f};"
            )
        yield row


def spot_rows(runs: int) -> Iterator[str]:
    """A spot whose matched filter would read 8 σ under as many Walsh pairs, in a plain tile.

    It is found if the picture holds half of it, and its region is 3 σ above the plain level.
    """
    for (kind, level), alpha, width in product([(photo, 0.5), (cells, 0)], (30, 1000), (1.0, 2.0)):
        found = np.zeros(2)
        for number in range(runs):
            ground, corner = alpha * kind(number), 16 * rng.integers(1, 7, 2)
            ground[corner[0] - 8 : corner[0] + 24, corner[1] - 8 : corner[1] + 24] = alpha * level
            offsets = np.indices(ground.shape).T - corner - rng.uniform(3, 13, 2)
            shape = np.exp(-np.square(offsets).sum(-1).T / (2 * width**2))
            seen = np.linalg.norm(walsh(4096).patterns.forward(torch.tensor(shape))) / SIDE
            spot = shape * 8 * ground.mean() ** 0.5 / seen
            pictures = scanned(ground + spot, count=8192).picture(), fixed(ground + spot, 4096)
            for place, picture in enumerate(pictures):
                weights = shape / shape.sum()
                region, true = picture.measure(weights[None]), (weights * spot).sum()
                kept = (weights * picture.image).sum() - alpha * level
                found[place] += (
                    kept > true / 2 and region.mean[0] - alpha * level > 3 * region.std[0]
                )
        yield f"{kind.__name__} α={alpha} width {width}: scan, Walsh {found / runs}"


def coverage_rows(runs: int) -> Iterator[str]:
    """The share of 90% intervals that hold the truth: of pixels, and of squares of all sizes."""
    cases = [(photo, alpha, False) for alpha in (3, 100, 1e4, 1e7)]
    for kind, alpha, grey in [*cases, (photo, 1e7, True), (cells, 3, False), (cells, 1e3, False)]:
        held = np.zeros(2)
        for number in range(runs):
            photons = alpha * kind(number)
            count = (2048, 4096, 8192)[number % 3]
            picture = scanned(photons, count=count, grey=grey).picture()
            masks = squares(photons.shape, seeded(number)).numpy()
            regions, true = picture.measure(masks), np.tensordot(masks, photons) / masks.sum((1, 2))
            held[0] += (abs(picture.image - photons) <= Z90 * picture.std).mean()
            held[1] += (abs(regions.mean - true) <= Z90 * regions.std).mean()
        yield f"{kind.__name__} α={alpha:g} grey={grey}: pixels, regions {(held / runs).round(3)}"


def relative_error(picture: Picture, photons: np.ndarray) -> float:
    return float(np.sqrt(np.square(picture.image - photons).mean()) / photons.mean())


def target_rows(runs: int) -> Iterator[str]:
    """How far above its target, in dB, the true error of a scan that stopped there is."""
    for options, alpha in product([{"count": 32768}, {"camera": walsh(16384)}], (100, 1e4)):
        misses = []
        for number in range(runs // (1 + ("camera" in options))):
            photons = alpha * photo(number)
            # What a Walsh scan of some length gives is a target that can be reached.
            target = relative_error(fixed(photons, rng.choice([3000, 4096, 6000])), photons)
            scan = scanned(photons, target=target, **options)
            if scan.reached:
                misses.append(20 * np.log10(relative_error(scan.picture(), photons) / target))
        yield (
            f"{'fixed' if 'camera' in options else 'adaptive'} α={alpha:g}: {len(misses)} runs, "
            f"{np.mean(misses):+.2f} ± {np.std(misses):.2f}; within 1 dB "
            f"{np.mean(np.abs(misses) <= 1):.0%}, at most 1 dB worse "
            f"{np.mean(np.array(misses) <= 1):.0%}"
        )


def cost_rows(_: int) -> Iterator[str]:
    """The longest waits are for a new round: fitting the bench, choosing, and drawing its masks."""
    choosing, choose = [], course.next_round

    def timed(*arguments: Any, **options: Any) -> Any:
        started, chosen = time.perf_counter(), choose(*arguments, **options)
        choosing.append(time.perf_counter() - started)
        return chosen

    course.next_round = timed
    for side, ratio in [(64, 0.25), (256, 0.1), (256, 0.25), (512, 0.25)]:
        choosing.clear()
        photons, waits = 1000 * photo(0, side), []
        scan, started = dcnet.Scan(side, round(2 * ratio * side**2)), time.perf_counter()
        for masks in scan:
            waits.append(time.perf_counter() - started)
            readings = read(masks, photons, DETECTORS["ideal"])
            started = time.perf_counter()
            scan.record(readings)
        started = time.perf_counter()
        scan.picture()
        longest = 1000 * np.sort(waits)[-5:]
        yield (
            f"{side} x {side}, {scan.shown} masks: choosing {1000 * np.median(choosing):.0f} ms, "
            f"at most {1000 * max(choosing):.0f}; the longest waits {longest.round()} ms; "
            f"all waits {sum(waits):.1f} s; the picture "
            f"{time.perf_counter() - started:.1f} s; "
            f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB"
        )


SECTIONS = {
    "cost": cost_rows,
    "light": light_rows,
    "spots": spot_rows,
    "coverage": coverage_rows,
    "targets": target_rows,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS))
    parser.add_argument("--photos", type=Path, required=True)
    parser.add_argument("--runs", type=int, default=48)
    OPTIONS = parser.parse_args()
    PHOTOS = sorted(OPTIONS.photos.iterdir())
    PHOTOS = PHOTOS[len(PHOTOS) * 3 // 4 :]
    for section in OPTIONS.sections:
        rng = np.random.default_rng(0)
        for row in SECTIONS[section](OPTIONS.runs):
            print(row, flush=True)
