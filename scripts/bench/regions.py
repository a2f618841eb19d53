"""How far the numbers of regions can be trusted, for docs/regions.md.

    python scripts/bench/regions.py [SECTION...] --photos FILE [--cubes FILE] [--clips FILE]

FILE of photographs is an .npz whose array `test` is (K, H, W), in uint8. The other two are those
of `dataset=cubes` and `dataset=clips`. Readings come from plain NumPy: Poisson counts of the masks.
Each figure is the share of 90% intervals that hold the truth, then the errors' size in deviations.
"""

import argparse
import random
import time
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from joint import scenes as stacks
from PIL import Image

import dcnet
from dcnet.datasets.scenes import drawn_scene
from dcnet.imaging.picture import Picture
from dcnet.scoring.metrics import Z90

SIDE, LEVELS, VOLTS = 32, (2, 20, 300, 1e4), 3e-4
rng = np.random.default_rng(0)


@cache
def camera_of(kind: str) -> dcnet.Camera:
    if kind == "planned":
        return dcnet.plan(size=SIDE, budget=81920).camera.with_detector(None)
    if kind == "random":
        return dcnet.Camera(masks=np.random.default_rng(0).random((512, SIDE, SIDE)) < 0.5)
    return dcnet.Camera(SIDE, "zigzag", 256, readings=kind)


@lru_cache(maxsize=1)
def masks_of(camera: dcnet.Camera) -> np.ndarray:
    return camera.masks()


def counts(scenes: np.ndarray, camera: dcnet.Camera) -> np.ndarray:
    return rng.poisson(np.tensordot(scenes, masks_of(camera), ((-2, -1), (1, 2)))).astype(float)


def picture_of(scenes: np.ndarray, camera: dcnet.Camera, **options: Any) -> Picture:
    return dcnet.reconstruct(counts(scenes, camera), camera, check=False, **options)


def photo(side: int = SIDE) -> np.ndarray:
    image = Image.fromarray(rng.choice(PHOTOS)).convert("F")
    return np.asarray(image.resize((side, side), Image.Resampling.BOX), float) / 255


def spot(place: np.ndarray, width: float, side: int = SIDE) -> np.ndarray:
    return np.exp(-np.square(np.indices((side, side)).T - place).sum(-1).T / (2 * width**2))


def faint_spot(ground: np.ndarray, place: np.ndarray, strength: float) -> np.ndarray:
    """A spot whose matched filter reads `strength` times its noise, under pairs."""
    shape = spot(place, 1.5, len(ground))
    return shape * strength * ground.mean() ** 0.5 / np.linalg.norm(shape)


def spots() -> np.ndarray:
    return sum(
        rng.uniform(0.3, 1) * spot(rng.uniform(2, 29, 2), rng.uniform(0.8, 1.6)) for _ in range(8)
    )


def scene_of(kind: str, alpha: float, place: np.ndarray) -> np.ndarray:
    if kind == "spots":
        return alpha * (0.002 + spots() + spot(place, 1.5) / 2)
    if kind == "charts":
        return alpha * drawn_scene((SIDE, SIDE), random.Random(rng.random())).double().numpy()
    if kind == "lesions":
        tissue = alpha * (0.5 + 0.05 * photo())
        return tissue + faint_spot(tissue, place, rng.uniform(3, 12))
    return alpha * photo()


def squares(place: np.ndarray, side: int = SIDE) -> np.ndarray:
    """Four around `place`, from 2 x 2 to half of the image's area. Each sums to one."""
    regions = np.zeros((4, side, side))
    for region, size in zip(regions, (2, 4, 8, round(side / 2**0.5)), strict=True):
        top, left = np.rint(place - size / 2 + 0.5).astype(int).clip(0, side - size)
        region[top : top + size, left : left + size] = size**-2
    return regions


def means(scenes: np.ndarray, regions: np.ndarray) -> np.ndarray:
    return np.tensordot(scenes, regions, ((-2, -1), (1, 2)))


def verdict(errors: list) -> str:
    """Of errors in standard deviations."""
    z = np.concatenate([np.ravel(each) for each in errors])
    return f"{np.mean(abs(z) < Z90):.0%} {np.sqrt(np.mean(z**2)):.2f}"


def place() -> np.ndarray:
    return rng.uniform(5, SIDE - 6, 2)


def scene_rows(runs: int) -> Iterator[str]:
    yield f"masks, scenes: at α = {LEVELS}; with a known gain; in unknown units"
    for masks in ("pairs", "plus", "random", "planned"):
        for kind in ("photographs", "spots", "charts", "lesions"):
            errors = np.zeros((len(LEVELS), 2, runs, 4))
            for level, in_volts, run in np.ndindex(errors.shape[:3]):
                camera, centre = camera_of(masks), place()
                scene, regions = scene_of(kind, LEVELS[level], centre), squares(centre)
                unit, readings = VOLTS if in_volts else 1, counts(scene, camera)
                camera = camera if in_volts else camera.changed(gain=1)
                found = dcnet.reconstruct(unit * readings, camera, check=False).measure(regions)
                errors[level, in_volts, run] = (
                    found.mean - unit * means(scene, regions)
                ) / found.std
            by_level, by_units = (
                " | ".join(map(verdict, e)) for e in (errors, errors.swapaxes(0, 1))
            )
            yield f"{masks}, {kind}: {by_level}; {by_units}; 2 x 2 {verdict(errors[..., 0])}"


def run_rows(runs: int) -> Iterator[str]:
    yield f"masks, gain: two runs of a photograph that differ at the 5% level, at α = {LEVELS}"
    for masks, gain in product(("pairs", "plus", "random", "planned"), (1, None)):
        camera, chances = camera_of(masks).changed(gain=gain), np.zeros((len(LEVELS), runs, 4))
        for level, run in np.ndindex(chances.shape[:2]):
            scene, regions = LEVELS[level] * photo(), squares(place())
            first, second = (picture_of(scene, camera).measure(regions) for _ in range(2))
            chances[level, run] = (first - second).p_value
        listed = " ".join(f"{share:.1%}" for share in (chances < 0.05).mean((1, 2)))
        yield f"{masks}, {gain}: {listed}; all {np.mean(chances < 0.05):.1%}"


def outline_rows(runs: int) -> Iterator[str]:
    yield f"masks: a sharp disc on a photograph, exactly outlined; its appearing; at α = {LEVELS}"
    for masks in ("pairs", "random"):
        camera, errors = camera_of(masks).changed(gain=1), np.zeros((2, len(LEVELS), runs))
        for level, run in np.ndindex(errors.shape[1:]):
            disc, before = spot(place(), rng.uniform(2, 6)) > np.exp(-0.5), photo() / 2
            scenes = LEVELS[level] * np.stack([before, before + rng.uniform(0.1, 0.5) * disc])
            first, second = (picture_of(scene, camera).measure(disc)[0] for scene in scenes)
            truth = scenes[:, disc].mean(1)
            misses = second - truth[1], second - first - np.ptp(truth)
            errors[:, level, run] = [miss.mean / miss.std for miss in misses]
        yield f"{masks}: " + "; ".join(" | ".join(map(verdict, e)) for e in errors)


def stack_rows(runs: int) -> Iterator[str]:
    yield "scenes, α: a layer; less the next; over the next; all summed; region less region"
    camera = dcnet.Camera(64, "zigzag", 1024, gain=1)
    for kind, path in ("cubes", OPTIONS.cubes), ("clips", OPTIONS.clips):
        for alpha in (10, 300, 1e4):
            errors: list[list] = [[], [], [], [], []]
            for stack in stacks(kind, path):
                scene = alpha * (stack[0, ::6] / 33 if kind == "cubes" else stack[:12, 0])
                picture = picture_of(scene, camera, frames=None if kind == "cubes" else 12)
                for _ in range(runs // 3):
                    regions = squares(rng.uniform(5, 58, 2), 64)
                    numbers = picture.measure(regions), means(scene, regions)
                    for found, how in zip(errors, _DERIVED, strict=True):
                        estimate, truth = map(how, numbers)
                        z = (estimate.mean - truth) / estimate.std
                        found.append(z[np.isfinite(z)])
            yield f"{kind}, {alpha:g}: {'; '.join(map(verdict, errors))}"


_DERIVED: list[Callable] = [
    lambda x: x,
    lambda x: x[1:] - x[:-1],
    lambda x: x[1:] / x[:-1],
    lambda x: x.sum(0),
    lambda x: x[..., 0] - x[..., 2],
]


def material_rows(runs: int) -> Iterator[str]:
    yield "α: regions; pixels; the sparse one's total in its map, measured, and its interval"
    spectra = np.exp(-0.5 * ((np.linspace(0, 1, 16) - np.c_[[0.3, 0.5, 0.7]]) / 0.12) ** 2) / 16
    for alpha in (30, 300, 1e4):
        of_regions, of_pixels, totals, of_totals = [], [], [], []
        for _ in range(runs):
            centre = place()
            light = 0.1 + 0.9 * spot(np.full(2, 15.5), 8)
            maps = alpha * np.stack([photo() * light, spots() + spot(centre, 1.5), photo() * light])
            picture = picture_of(
                np.tensordot(spectra.T, maps, 1), camera_of("pairs"), unmix=spectra
            )
            regions = np.concatenate([squares(centre), np.full((1, SIDE, SIDE), SIDE**-2)])
            found = picture.measure(regions).materials
            z = (found.mean - means(maps, regions)) / found.std
            of_regions.append(z)
            of_totals.append(z[1, -1])
            of_pixels.append((picture.abundance - maps) / picture.abundance_std)
            totals.append(
                np.array([picture.abundance[1].mean(), found.mean[1, -1]]) / maps[1].mean()
            )
        listed = " ".join(f"{total:.2f}" for total in np.mean(totals, 0))
        listed += f" {verdict(of_totals)}"
        yield f"{alpha:g}: {verdict(of_regions)}; {verdict(of_pixels)}; {listed}"


def pixel_rows(runs: int) -> Iterator[str]:
    yield f"method, scenes: pixels; regions; regions by 100 samples; at α = {LEVELS}"
    for net in ("universal", "dsc_exact", "pi"):
        for kind in ("photographs", "spots"):
            errors: list[list] = [[[] for _ in LEVELS] for _ in range(3)]
            for level, _ in np.ndindex(len(LEVELS), runs):
                centre = place()
                scene, regions = scene_of(kind, LEVELS[level], centre), squares(centre)
                picture, truth = (
                    picture_of(scene, camera_of("pairs"), net=net),
                    means(scene, regions),
                )
                found, drawn = picture.measure(regions), means(picture.samples(100), regions)
                errors[0][level].append((picture.image - scene) / picture.std)
                errors[1][level].append((found.mean - truth) / found.std)
                errors[2][level].append((drawn.mean(0) - truth) / drawn.std(0))
            yield f"{net}, {kind}: " + "; ".join(" | ".join(map(verdict, e)) for e in errors)


def flash_rows(runs: int) -> Iterator[str]:
    yield "strength: flux kept of a flash in a file, and in a stream; contrast kept of a lesion"
    camera = dcnet.Camera(SIDE, "zigzag", 512, gain=1)
    stream = dcnet.Stream(camera)

    def streamed(clip: np.ndarray) -> np.ndarray:
        stream.reset()
        return np.stack([stream(frame) for frame in clip[:6]])

    for strength in (5, 8, 14):
        kept = []
        for alpha in np.resize([20, 300], runs):
            scene, tissue = alpha * photo() / 2, alpha * (0.5 + 0.05 * photo())
            flash, lesion = (faint_spot(ground, place(), strength) for ground in (scene, tissue))
            still, plain = counts(np.stack([scene] * 11), camera), counts(tissue, camera)
            lit = still + np.outer(np.arange(11) == 5, counts(flash, camera))
            clips = [dcnet.reconstruct(each, camera, frames=11).image for each in (lit, still)]
            sick, well = (
                dcnet.reconstruct(each, camera, check=False).image
                for each in (plain + counts(lesion, camera), plain)
            )
            changes = (clips[0] - clips[1])[5], (streamed(lit) - streamed(still))[5], sick - well
            pairs = zip(changes, (flash, flash, lesion), strict=True)
            kept.append([a[b > b.max() / 20].sum() / b[b > b.max() / 20].sum() for a, b in pairs])
        yield f"{strength}σ: " + " ".join(f"{share:.0%}" for share in np.mean(kept, 0))


def repeat_rows(runs: int) -> Iterator[str]:
    camera, scores = dcnet.Camera(64, "zigzag", 1024, gain=1), []
    for _ in range(runs // 5):
        scene = photo(64)
        readings = counts(np.stack([10 * scene] * 16), camera)
        apart = np.mean([dcnet.reconstruct(each, camera).image for each in readings], 0)
        images = apart, dcnet.reconstruct(readings, camera, combine=True).image
        scores.append([-10 * np.log10(np.mean((image / 10 - scene) ** 2)) for image in images])
    yield "16 runs at α = 10: {:.1f} dB as pictures, {:.1f} as readings".format(*np.mean(scores, 0))


def cost_rows(_: int) -> Iterator[str]:
    for side in (64, 512):
        camera, scene = dcnet.Camera(side, "zigzag", side**2 // 4, gain=1), photo(side)
        picture = dcnet.reconstruct(dcnet.simulate(scene, camera, 100), camera)
        labels = np.kron(rng.integers(11, size=(8, 8)), np.ones((side // 8, side // 8), int))
        for name, call in (
            ("ten regions", (picture.measure, labels)),
            ("100 samples", (picture.samples, 100)),
        ):
            started = time.perf_counter()
            call[0](call[1])
            yield f"{side} x {side}, {name}: {time.perf_counter() - started:.2f} s"


SECTIONS = {
    "cost": cost_rows,
    "scenes": scene_rows,
    "runs": run_rows,
    "outlines": outline_rows,
    "stacks": stack_rows,
    "materials": material_rows,
    "pixels": pixel_rows,
    "flashes": flash_rows,
    "repeats": repeat_rows,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS))
    parser.add_argument("--photos", type=Path, required=True)
    parser.add_argument("--cubes", type=Path)
    parser.add_argument("--clips", type=Path)
    parser.add_argument("--runs", type=int, default=60)
    OPTIONS = parser.parse_args()
    PHOTOS = np.load(OPTIONS.photos)["test"]
    for section in OPTIONS.sections:
        rng = np.random.default_rng(0)
        for row in SECTIONS[section](OPTIONS.runs):
            print(row, flush=True)
