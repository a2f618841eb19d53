"""The time from images on disk to a DC-Net within 0.1 dB of Table II at α = 10, beside SPyRiT.

    python scripts/bench/time_to_table.py stl10-sample.npz [search | BUDGET BUDGET]

Each side trains on more and more images, from scratch, until its test score reaches the goal; the
time is that of the last training alone, with the statistics that it needs. dcnet takes the spectral
prior, which scores as the dense one does here. SPyRiT needs the dense one, and gets it from dcnet,
which is faster than its own code. It uses Adam with a warm-up and a linear fall.

`search` prints the validation scores and times by which each side's batch size and learning rate
were chosen. Two budgets start the two climbs higher up.
"""

import contextlib
import math
import os
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import count, product

import numpy as np
import spyrit_models
import torch
from against_spyrit import in_float32
from spyrit.core.nnet import ConvNet
from spyrit.misc.statistics import cov_walsh, mean_walsh
from timing import HEADING, Row

import dcnet
from dcnet.datasets.sources import as_training_set
from dcnet.datasets.statistics import prior_of
from dcnet.runtime import keep_freed_memory, seeded

ALPHA, GOAL = 10, 20.82 - 0.1


def camera_for(images: np.ndarray) -> dcnet.Camera:
    return dcnet.Camera(64, dcnet.variance_order(images), M=1024)


def train_ours(
    images: np.ndarray, budget: int, batch: int = 4, rate: float = 0.014
) -> dcnet.Method:
    with in_float32():
        recipe = {"images": budget, "batch": batch, "lr": rate}
        return dcnet.train(
            "dcnet",
            images,
            camera_for(images),
            ALPHA,
            protocol="published",
            prior="spectral",
            recipe=recipe,
            device="cpu",
        )


def train_theirs(
    images: np.ndarray, budget: int, batch: int = 1, rate: float = 3e-3
) -> dcnet.Method:
    views, generator = as_training_set(images, (64, 64), "bilinear"), seeded(0)
    torch.manual_seed(0)
    model = spyrit_models.dcnet(
        camera_for(images).patterns, prior_of(views).covariance, ALPHA, ConvNet()
    )
    adam, steps, pool = (
        torch.optim.Adam(model.denoi.parameters()),
        budget // batch,
        views.training_indices,
    )
    for step in range(steps):
        adam.param_groups[0]["lr"] = rate * min((step + 1) / (0.03 * steps), 1 - step / steps)
        truth = views.draw(pool[torch.randint(len(pool), (batch,))], generator)[:, None]
        first = model.reconstruct_pinv(model.acquire(truth * (1 + 0.5 * torch.randn_like(truth))))
        adam.zero_grad()
        (model.denoi(2 * first - 1) - (2 * truth - 1)).square().mean().backward()
        adam.step()
    return spyrit_models.AsMethod(model)


def score(method: dcnet.Method, images: np.ndarray, camera: dcnet.Camera) -> float:
    return dcnet.evaluate(method, images, camera, ALPHA, protocol="published").psnr.mean()


def climb(train: Callable, data: dict[str, np.ndarray], first: int) -> tuple[float, int]:
    """The seconds and the budget of the first training that reaches the goal."""
    for step in count():
        budget = round(first * math.sqrt(2) ** step)
        with tempfile.TemporaryDirectory() as os.environ["DCNET_CACHE"]:
            started = time.perf_counter()
            method = train(data["train"], budget)
            elapsed = time.perf_counter() - started
            found = score(method, data["test"], camera_for(data["train"]))
        print(f"{train.__name__}: {budget} images, {elapsed:.1f} s, {found:.2f} dB", flush=True)
        if found >= GOAL:
            break
    return elapsed, budget


def search(images: np.ndarray) -> None:
    views = as_training_set(images, (64, 64), "bilinear")
    sides = (train_ours, 707, (0.01, 0.014, 0.02)), (train_theirs, 4000, (1e-3, 3e-3, 1e-2))
    for train, budget, rates in sides:
        for batch, rate in product((1, 2, 4, 8), rates):
            started = time.perf_counter()
            method = train(images, budget, batch, rate)
            elapsed = time.perf_counter() - started
            found = score(method, images[views.validation_indices], camera_for(images))
            setting = f"{train.__name__}, batch {batch}, rate {rate}"
            print(f"{setting}: {elapsed:.1f} s, {found:.2f} dB", flush=True)


def their_statistics(images: np.ndarray) -> float:
    """The seconds of SPyRiT's own mean and covariance, even without crops and flips."""
    views = as_training_set(images, (64, 64), "bilinear")
    scenes = views.view(views.sources.train[views.training_indices])[:, None]
    batches, started = [(batch, None) for batch in scenes.split(256)], time.perf_counter()
    with contextlib.redirect_stdout(None):
        cov_walsh(batches, mean_walsh(batches, "cpu"), "cpu")
    return time.perf_counter() - started


if __name__ == "__main__":
    keep_freed_memory()
    data = dict(np.load(sys.argv[1]))
    if sys.argv[2:] == ["search"]:
        search(data["train"])
    else:
        budgets = map(int, sys.argv[2:] or (500, 1000))
        ours, theirs = map(climb, (train_ours, train_theirs), (data, data), budgets, strict=True)
        remark = f"{ours[1]} and {theirs[1]} images"
        print(HEADING, Row("Time to Table II", ours[0], "s", theirs[0], remark=remark), sep="\n")
        print(f"SPyRiT's own statistics would take {their_statistics(data['train']):.0f} s.")
