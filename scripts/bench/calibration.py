"""What calibrating costs and disturbs: `python scripts/bench/calibration.py [SECTION...]`.

noise   PSNR with the noise estimated in unknown units, against the same readings in photons.
clean   How often a repair acts on a run that has no fault.
corner  Whether a real point near pixel (0, 0) survives, and whether a false one appears.
speed   The time to calibrate a live frame, a batch, and a run of 2,048 spectral bins.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import scipy.linalg
import scipy.ndimage
import torch
from PIL import Image, ImageDraw, ImageFont

from dcnet import Camera, Reconstructor
from dcnet.calibration.calibrate import Calibrated, calibrate
from dcnet.datasets.photos import crops
from dcnet.readers.recording import Recording

Scenes = Callable[[int, np.random.Generator], np.ndarray]


def photos_from(images: np.ndarray) -> Scenes:
    def photo(side: int, rng: np.random.Generator) -> np.ndarray:
        image = Image.fromarray(images[rng.integers(len(images))])
        return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR)) / 255

    return photo


def blob(side: int, centre: np.ndarray, width: float) -> np.ndarray:
    squares = np.square(np.indices((side, side)) - centre[:, None, None]).sum(0)
    return np.exp((squares.min() - squares) / (2 * width**2))


def spots(side: int, rng: np.random.Generator) -> np.ndarray:
    centres = rng.uniform(0, side - 1, (rng.integers(1, 12), 2))
    return sum(rng.uniform(0.3, 1) * blob(side, c, rng.uniform(0.6, 2)) for c in centres)


def letters(side: int, rng: np.random.Generator) -> np.ndarray:
    canvas, text = Image.new("L", (side, side)), "".join(rng.choice(list("AEGKRS258"), 2))
    font = ImageFont.load_default(side * rng.uniform(0.5, 0.9))
    ImageDraw.Draw(canvas).text(tuple(rng.uniform(0, side / 5, 2)), text, 255, font)
    return np.asarray(canvas) / 255


def corner_point(side: int, rng: np.random.Generator) -> np.ndarray:
    point = blob(side, rng.uniform(0, 2.5, 2), rng.uniform(0.3, 1.2))
    return point + rng.integers(2) * 0.5 * blob(side, rng.uniform(6, side - 1, 2), 0.8)


@cache
def cameras(side: int) -> dict[str, Camera]:
    """Photon counters with every kind of mask. The lab's own masks are for sides up to 32."""
    rng, pixels = np.random.default_rng(0), side * side
    kinds = {
        f"{layout}, {name}": Camera(side, order, count, basis=basis, readings=layout, gain=1)
        for layout in ("pairs", "plus", "differences")
        for name, basis, order, count in [
            ("a quarter", "walsh", "zigzag", pixels // 4),
            ("complete", "hadamard", "natural", pixels),
        ]
    }
    kinds |= {f"Fourier, {s} steps": Camera(side, M=pixels // 8, steps=s, gain=1) for s in (3, 4)}
    if side > 32:
        return kinds
    field = rng.normal(size=(pixels // 2, side, side, 2))
    speckle = np.square(scipy.ndimage.gaussian_filter(field, (0, 0.8, 0.8, 0), mode="wrap")).sum(-1)
    masks = {
        "random": rng.integers(0, 2, (pixels // 2, side, side)),
        "speckle": (speckle / np.quantile(speckle, 0.99)).clip(max=1),
        "S-matrix": (1 - scipy.linalg.hadamard(pixels)[1:].reshape(-1, side, side)) // 2,
    }
    kinds |= {name: Camera(masks=array, gain=1) for name, array in masks.items()}
    return kinds | {"raster": Camera(side, "natural", basis="raster", gain=1)}


def counts(camera: Camera, scenes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Poisson readings (..., R) of scenes (..., h, w) in photons."""
    light = camera.layout.light(torch.from_numpy(scenes)).numpy().clip(min=0)
    return camera.layout.record(torch.from_numpy(rng.poisson(light) * 1.0)).numpy()


def calibrated(readings: np.ndarray, camera: Camera, bands: int | None = None) -> Calibrated:
    values = readings.reshape(-1, 1, readings.shape[-1]) if readings.ndim < 3 else readings
    return calibrate(Recording("simulated", values, ("frames", "bins", "readings")), camera, bands)


def psnr(images: np.ndarray, truth: np.ndarray) -> float:
    return float(-10 * np.log10(np.square(images - truth).mean((1, 2))).mean())


def noise(photo: Scenes) -> Iterator[str]:
    yield "| 32 x 32 | photographs: α = 10 | 100 | 1000 | spots and letters: 10 | 100 | 1000 |"
    yield "|---|--:|--:|--:|--:|--:|--:|"
    rng = np.random.default_rng(1)
    sets = [[photo] * 24, [spots, letters] * 12]
    sets = [np.stack([draw(32, rng) for draw in draws]) for draws in sets]
    for name, camera in cameras(32).items():
        known, blind = Reconstructor(camera), Reconstructor(camera.with_detector(None))
        # An S-matrix or a raster cannot tell an offset from the scene, and differences have none.
        offset = 0 if name in ("S-matrix", "raster") or "differences" in name else 80
        cells = []
        for truth in sets:
            for alpha in (10, 100, 1000):
                readings = counts(camera, alpha * truth, rng)
                images = blind(0.37 * readings + offset) / 0.37, known(readings)
                estimated, told = (psnr(image / alpha, truth) for image in images)
                cells.append(f"{estimated - told:+.2f}")
        yield f"| {name} | {' | '.join(cells)} |"


def clean(photo: Scenes, runs: int = 2000) -> Iterator[str]:
    rng, acted, touched = np.random.default_rng(2), Counter[str](), 0
    kinds = [(side, name) for side in (16, 32, 64) for name in cameras(side)]
    for run in range(runs):
        side, name = kinds[run * len(kinds) // runs]
        camera, draw = cameras(side)[name], rng.choice([photo, photo, spots, letters, corner_point])
        readings = counts(camera, 10 ** rng.uniform(0.3, 4) * draw(side, rng), rng)
        repairs = calibrated(readings, rng.choice([camera, camera.with_detector(None)])).repairs
        repairs = [repair for repair in repairs if repair.name != "corner"]  # it is no fault
        acted.update(f"{repair.name} ({name}; {draw.__name__})" for repair in repairs)
        touched += bool(repairs)
    yield f"A repair acted in {touched} of {runs} clean runs."
    yield from (f"- {what}: {times}" for what, times in acted.most_common())


def corner(photo: Scenes, runs: int = 60) -> Iterator[str]:
    rng = np.random.default_rng(3)
    for name, camera in cameras(64).items():
        reconstruct = Reconstructor(camera.with_detector(None), net="pi")
        alpha = 10 ** rng.uniform(1.5, 4, (runs, 1, 1))
        truth = [alpha * [draw(64, rng) for _ in range(runs)] for draw in (corner_point, photo)]
        images = [reconstruct(counts(camera, scenes, rng)) for scenes in truth]
        ideal = [camera.patterns.forward(torch.from_numpy(scenes)) for scenes in truth]
        ideal = [camera.patterns.pseudo_inverse(values).numpy() for values in ideal]
        kept = images[0][:, :5, :5].sum((1, 2)) / ideal[0][:, :5, :5].sum((1, 2))
        errors = images[1] - ideal[1]
        false = abs(errors[:, 0, 0]) > np.maximum(6 * errors.std((1, 2)), 0.2 * alpha[:, 0, 0])
        yield f"{name}: of {runs}, {sum(kept < 0.7)} real points lost, {sum(false)} false ones"


def speed(photo: Scenes) -> Iterator[str]:
    rng = np.random.default_rng(4)
    scene, live, full = photo(64, rng), Camera(64, M=1024), Camera(64)
    frames = counts(live, np.stack([100 * scene] * 64), rng)
    expected = counts(full, 15 * scene, rng)[:, None]
    spectra = (rng.normal(expected + 725, (expected + 256) ** 0.5, (len(expected), 2048))).T[None]
    jobs = {
        "one frame of 1,024 pairs": (frames[0], live, None, 300),
        "64 such frames": (frames, live, None, 20),
        "8,192 x 2,048 into 16 bands": (spectra, full, 16, 2),
        "8,192 x 2,048, every bin a band": (spectra, full, None, 2),
    }
    for name, (readings, camera, bands, rounds) in jobs.items():
        times = []
        for detector in (camera, camera.changed(gain=1)):
            calibrated(readings, detector, bands)
            start = time.process_time()
            for _ in range(rounds):
                calibrated(readings, detector, bands)
            times.append(1e3 * (time.process_time() - start) / rounds)
        yield f"{name}: {times[0]:.2f} ms in unknown units, {times[1]:.2f} ms with a gain"


if __name__ == "__main__":
    sections = {section.__name__: section for section in (noise, clean, corner, speed)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sections", nargs="*", default=list(sections), metavar="SECTION")
    parser.add_argument(
        "--photos", help="an .npz with grey uint8 images; by default, the sample photographs"
    )
    parser.add_argument("--part", default="test", help="which of its arrays")
    arguments = parser.parse_args()
    images = (
        np.load(arguments.photos)[arguments.part]
        if arguments.photos
        else crops((96, 96))[1].numpy()
    )
    for section in arguments.sections:
        for line in sections[section](photos_from(images)):
            print(line, flush=True)
