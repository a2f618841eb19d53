"""How well the bench is fitted: `python scripts/bench/faults.py PHOTOS.npz [SECTION...]`.

faults  The PSNR lost to each fault with nothing stated, and how often the 90% intervals hold.
plans   The default plan against Walsh pairs, on an ideal bench and on a poor one.
clean   The default against `repairs=[]`, on runs that have no fault.

The readings come from the masks alone, by code that shares nothing with dcnet's simulator.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import scipy.linalg
from calibration import Scenes, corner_point, letters, photos_from, spots
from scipy.signal import lfilter

import dcnet
from dcnet import Camera
from dcnet.runtime import keep_freed_memory

SIDE, BUDGET = 32, 81920
ROUGH = {"fade": 0.2, "offset": 0.5, "flicker": 0.002, "spikes": 3}
FAULTS = {
    "2% carry-over": {"carry": 0.02},
    "10%": {"carry": 0.1},
    "30%": {"carry": 0.3},
    "10% dead time": {"dead": 0.1},
    "drift, offset, flicker, spikes": ROUGH,
    "all together": {"carry": 0.3, "dead": 0.1, **ROUGH},
}


def readings_of(
    scene: np.ndarray, masks: np.ndarray, alpha: float, seed: int, **faults: float
) -> np.ndarray:
    """`dead` is the all-on light over the saturation; `room` is in that light, too.

    `offset` and the height of the `spikes` are in mean readings. `flicker` is the standard
    deviation of the lamp, whose correlation from one reading to the next is 0.9.
    """
    rng, count, fault = np.random.default_rng(seed), len(masks), Counter(faults)
    lamp = np.linspace(1, 1 - fault["fade"], count)
    lamp += fault["flicker"] * lfilter([0.19**0.5], [1, -0.9], rng.normal(size=count))
    all_on = alpha * scene.sum()
    light = alpha * lamp * np.tensordot(masks, scene).clip(min=0) + fault["room"] * all_on
    counts = rng.poisson(light / (1 + fault["dead"] * light / all_on))
    readings = lfilter([1 - fault["carry"]], [1, -fault["carry"]], 1.0 * counts)
    spikes = rng.choice(count, int(fault["spikes"]), replace=False)
    readings[spikes] += rng.uniform(0.3, 1.5, len(spikes)) * counts.mean()
    return readings + fault["offset"] * counts.mean()


@cache
def camera_of(kind: str, side: int = SIDE) -> Camera:
    pixels, rng = side * side, np.random.default_rng(0)
    makers: dict[str, Callable[[], Camera]] = {
        "pairs": lambda: Camera(side, M=pixels * 25 // 64),
        "planned": lambda: dcnet.plan(side, BUDGET * pixels / SIDE**2).camera,
        "random": lambda: Camera(masks=rng.random((pixels * 25 // 32, side, side)) < 0.5),
        "4 steps": lambda: Camera(side, M=pixels // 5, steps=4),
        "3 steps": lambda: Camera(side, M=pixels // 4, steps=3),
        "plus": lambda: Camera(side, M=pixels // 2, readings="plus"),
        "plus, by rows": lambda: Camera(side, "natural", basis="hadamard", readings="plus"),
        "pairs, by rows": lambda: Camera(side, "natural", basis="hadamard"),
        "differences": lambda: Camera(side, readings="differences"),
        "raster": lambda: Camera(side, "natural", basis="raster"),
        "S-matrix": lambda: Camera(
            masks=(1 - scipy.linalg.hadamard(pixels)[1:].reshape(-1, side, side)) // 2
        ),
    }
    return makers[kind]()


masks_of = cache(Camera.masks)


def psnr(image: np.ndarray, scene: np.ndarray) -> float:
    return float(-10 * np.log10(np.square(image - scene).mean()))


def scores(
    scenes: list[np.ndarray], camera: Camera, budget: float, gain: float | None, **faults: float
) -> np.ndarray:
    """The mean PSNR, the share of pixels within the 90% intervals, and the number of stops."""
    masks, rows = masks_of(camera), []
    alpha = budget / len(masks)
    for seed, scene in enumerate(scenes):
        told = {"gain": gain} if gain else {}
        if camera.facts.readings == "plus" and faults.keys() & {"carry", "dead"}:
            saturation = alpha * scene.sum() / faults["dead"] if "dead" in faults else None
            told |= {"carry_over": faults.get("carry"), "saturation": saturation}
        readings = readings_of(scene, masks, alpha, seed, **faults)
        if gain and "offset" in faults:
            clean = readings_of(scene, masks, alpha, seed, **faults | {"offset": 0})
            told["dark"] = float((readings - clean).mean())
        try:
            picture = dcnet.reconstruct(readings, camera.changed(**told) if told else camera)
        except dcnet.DcnetError:
            rows.append((np.nan, np.nan, 1))
            continue
        held = abs(picture.image - alpha * scene) < 1.645 * picture.std
        rows.append((psnr(picture.image / alpha, scene), held.mean(), 0))
    return np.r_[np.nanmean(rows, 0)[:2], np.sum(rows, 0)[2]]


def faults(photo: Scenes, options: argparse.Namespace) -> Iterator[str]:
    rng = np.random.default_rng(options.seed)
    scenes = [photo(options.side, rng) for _ in range(options.count)]
    yield f"| masks | budget | no fault | {' | '.join(FAULTS)} |"
    for kind in options.kinds or ("pairs", "planned", "random", "4 steps", "plus"):
        for budget in np.array([1, 50]) * BUDGET * options.side**2 // SIDE**2:
            run = scenes, camera_of(kind, options.side), budget, options.gain
            clean, cells = scores(*run), []
            for fault in FAULTS.values():
                score, held, stops = scores(*run, **fault)
                cells.append(
                    f"{score - clean[0]:+.1f} ({held:.0%}){f', {stops:.0f} stop' * int(stops > 0)}"
                )
            yield f"| {kind} | {budget:,} | {clean[0]:.1f} ({clean[1]:.0%}) | {' | '.join(cells)} |"


def plans(photo: Scenes, options: argparse.Namespace) -> Iterator[str]:
    rng = np.random.default_rng(options.seed)
    scenes = [photo(options.side, rng) for _ in range(options.count)]
    benches = {"ideal": {}, "poor": {"room": 0.3, **FAULTS["all together"]}}
    yield "| budget | masks | ideal: Walsh pairs | the plan | poor: Walsh pairs | the plan |"
    for budget in (share * options.side**2 for share in (5, 20, 80, 320)):
        plan, cells = dcnet.plan(options.side, budget), []
        for bench in benches.values():
            walsh, ours = (
                scores(scenes, trial.camera, budget, options.gain, **bench)[0]
                for trial in (plan.walsh, plan.chosen)
            )
            cells += [f"{walsh:.2f}", f"{ours - walsh:+.2f}"]
        yield f"| {budget:,} | {plan.chosen.family} | {' | '.join(cells)} |"


def bars(side: int, rng: np.random.Generator) -> np.ndarray:
    """Groups of bars, as on a resolution chart."""
    scene = np.zeros((side, side))
    for _ in range(rng.integers(1, 5)):
        width, (top, left) = rng.integers(1, 5), rng.integers(0, side // 2, 2) * rng.integers(2)
        patch = scene[top:, left:][: rng.choice([side // 2, side]), : rng.choice([side // 2, side])]
        patch[:] = np.indices(patch.shape)[rng.integers(2)] // width % 2
    return scene


def grating(side: int, rng: np.random.Generator) -> np.ndarray:
    """Sine waves of any contrast, under even or uneven light."""
    down, across = np.indices((side, side))
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
    period = rng.choice([2, 4, 8, rng.uniform(2, 12)])
    wave = np.cos(2 * np.pi * (down * np.sin(angle) + across * np.cos(angle)) / period)
    return (1 + rng.choice([1, rng.random()]) * wave) / 2 * (1 - rng.choice([0, 0.5]) * down / side)


def border(side: int, rng: np.random.Generator) -> np.ndarray:
    inside = np.pad(np.ones((side - 2 * (width := rng.integers(1, 4)),) * 2), width)
    return rng.choice([1 - inside, inside])


def clean(photo: Scenes, options: argparse.Namespace) -> Iterator[str]:
    def half_black(side: int, rng: np.random.Generator) -> np.ndarray:
        scene = rng.choice([photo(side, rng), np.ones((side, side))])
        return np.rot90(scene * (np.arange(side) < side // 2), rng.integers(4))

    rng, gaps, odd = np.random.default_rng(options.seed), [], Counter[str]()
    draws = [photo, photo, spots, letters, corner_point, bars, grating, border, half_black]
    kinds = options.kinds or [
        *("pairs", "pairs, by rows", "plus", "plus, by rows", "differences", "3 steps"),
        *("planned", "random", "S-matrix", "raster"),
    ]
    for run in range(options.runs):
        kind, draw = kinds[run * len(kinds) // options.runs], rng.choice(draws)
        camera, scene = camera_of(kind, options.side), draw(options.side, rng)
        alpha = 10 ** rng.uniform(0.5, 4)
        readings = readings_of(scene, masks_of(camera), alpha, run)
        readings = readings[0::2] - readings[1::2] if kind == "differences" else readings
        camera = rng.choice([camera, camera.with_detector(dcnet.Camera(gain=1).detector)])
        default = dcnet.reconstruct(readings, camera, check=False)
        untouched = dcnet.reconstruct(readings, camera, check=False, repairs=[])
        gaps.append(psnr(default.image / alpha, scene) - psnr(untouched.image / alpha, scene))
        if (names := [r.name for r in default.repairs if r.name != "corner"]) or gaps[-1] < -0.3:
            odd[f"{kind}; {draw.__name__}; α = {alpha:.0f}; {names}; {gaps[-1]:+.1f} dB"] += 1
    below = np.mean(np.array(gaps) < -0.3)
    yield f"Of {len(gaps)} runs, {below:.1%} lose over 0.3 dB. The worst loses {-min(gaps):.1f}."
    yield from (f"- {what}" for what in odd)


if __name__ == "__main__":
    sections = {section.__name__: section for section in (faults, plans, clean)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("photos", help="an .npz with grey uint8 images")
    parser.add_argument("sections", nargs="*", default=list(sections), metavar="SECTION")
    parser.add_argument("--part", default="test", help="which of its arrays")
    parser.add_argument("--kinds", nargs="*", help="the kinds of masks")
    parser.add_argument("--gain", type=float, help="state this gain, and any dark level")
    parser.add_argument("--side", type=int, default=SIDE)
    parser.add_argument("--count", type=int, default=16, help="photographs in each cell")
    parser.add_argument("--runs", type=int, default=1000, help="of the clean section")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    keep_freed_memory()
    for section in arguments.sections:
        for line in sections[section](
            photos_from(np.load(arguments.photos)[arguments.part]), arguments
        ):
            print(line, flush=True)
