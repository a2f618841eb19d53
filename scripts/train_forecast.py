"""Trains the forecast of adaptive scans: `python scripts/train_forecast.py PHOTOS OUT.pt`.

It learns from the first three quarters of a folder of large photographs, in the order of their
names, and from drawn scenes. Each generation scans with the forecast so far, has the shipped
network make the pictures, and fits the forecast to their errors. Run it again for a new network.
"""

import argparse
import math
import multiprocessing
import random
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dcnet.adaptive.course import Course
from dcnet.adaptive.forecast import Forecast, clues_of
from dcnet.adaptive.rounds import Findings
from dcnet.adaptive.simulation import simulate_scan
from dcnet.datasets import scenes
from dcnet.datasets.folder import read_grey
from dcnet.methods.loading import MethodLoader
from dcnet.optics.facts import CameraFacts
from dcnet.optics.simulation import Source, draw_readings, measure
from dcnet.runtime import choose_device, expecting

SHAPE, TILES = (128, 128), (8, 16, 16, 16, 16, 16, 32, 32, 64, 128)
PATTERNS_OF_A_SCAN, BATCH = 4096, 8192


@cache
def photographs(folder: Path) -> list[Tensor]:
    paths = sorted(folder.iterdir())
    return [torch.from_numpy(np.array(read_grey(path))) for path in paths[: len(paths) * 3 // 4]]


@cache
def network() -> MethodLoader:
    torch.set_num_threads(1)
    return MethodLoader()


def scene_of(folder: Path, rng: random.Random) -> Tensor:
    kind = rng.random()
    if kind < 0.15:
        return rng.choice([scenes.drawn_scene, scenes.sparse_scene])(SHAPE, rng)
    if kind < 0.22:
        return torch.lerp(scenes.sparse_scene(SHAPE, rng), torch.tensor(1.0), 0.9 * rng.random())
    return scenes.cropped_photo(rng.choice(photographs(folder)), SHAPE, rng)


def examples(folder: Path, weights: dict[str, np.ndarray], seed: int) -> np.ndarray:
    """For some patterns of one scan: the clues, the noise, and the picture's squared error."""
    rng, method, forecast = random.Random(seed), network(), Forecast()
    forecast.load_state_dict({name: torch.from_numpy(x) for name, x in weights.items()})
    scene, generator, tile = scene_of(folder, rng), scenes.generator_from(rng), rng.choice(TILES)
    pairs = round(scene.numel() * 0.6 * 0.035 ** rng.random() * (1 + (tile == 8)))
    alpha, basis = 10 ** (11 * rng.random() ** 1.4), "dct" if rng.random() < 0.25 else "walsh"
    read_noise = (rng.random() < 0.3) * tile * math.sqrt(alpha * 0.1 * 10 ** rng.uniform(-2, 0))
    facts = CameraFacts(SHAPE, basis=basis, tile=(tile, tile), gain=1.0, read_noise=read_noise)
    camera, readings = simulate_scan(
        Course(facts, max(pairs, 4 * scene.numel() // tile**2), forecast=forecast),
        lambda camera: draw_readings(scene[None], camera, Source(alpha), generator)[0],
    )
    measured, tiles = measure(readings, camera), camera.layout.basis
    with expecting(1):
        result = method(measured)
    found = Findings.of(measured, camera.layout)
    scale = measured.values.abs().max() + measured.where_usable(measured.variance).max().sqrt()
    errors = tiles.forward(result.image[0] * result.intensity - alpha * scene) / scale
    errors = tiles.by_tile(errors.square() / tiles.norms.like(errors))
    clues, unit = clues_of(found.values, found.noise, tiles)
    rows = torch.cat([clues, (found.noise / unit)[None], (errors / unit)[None]]).flatten(1).T
    # Most patterns are far too fine to be chosen, so those near the measured ones are favoured.
    odds = clues[0].flatten().mul(2).exp() + 0.05
    return rows[torch.multinomial(odds, PATTERNS_OF_A_SCAN, generator=generator)].numpy()


def fit(forecast: Forecast, rows: Tensor, steps: int) -> float:
    """Maximise the Gaussian likelihood of the errors, which makes their forecast unbiased."""
    optimizer = torch.optim.AdamW(forecast.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, steps, pct_start=0.1)
    losses = torch.zeros(steps, device=rows.device)
    for step in range(steps):
        batch = rows[torch.randint(len(rows), (BATCH,), device=rows.device)]
        variance = forecast(batch[:, :-2], batch[:, -2]) + 1e-6
        surprise = (batch[:, -1] + 1e-6) / variance
        # A spot that nothing foretold must not outweigh a whole batch.
        loss = (300 * torch.log1p(surprise / 300) - surprise.log()).mean()
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(forecast.parameters(), 1)
        optimizer.step()
        schedule.step()
        losses[step] = loss.detach()
    return float(losses[-200:].mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--scans", type=int, nargs="+", default=[80, 200, 2000])
    parser.add_argument("--steps", type=int, default=30_000)
    options = parser.parse_args()
    torch.manual_seed(0)
    forecast, device, first = Forecast(), choose_device("auto"), 0
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for scans in options.scans:
            weights = {name: x.numpy() for name, x in forecast.state_dict().items()}
            seeds = range(first, first := first + scans)
            rows = np.concatenate(list(pool.map(partial(examples, options.photos, weights), seeds)))
            steps = options.steps if scans == options.scans[-1] else options.steps // 8
            loss = fit(forecast.to(device), torch.from_numpy(rows).to(device), steps)
            torch.save(dict(forecast.cpu().state_dict()), options.out)
            print(f"{scans} scans: loss {loss:.4f}", flush=True)


if __name__ == "__main__":
    main()
