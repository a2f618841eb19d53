"""dcnet beside SPyRiT at M = 1024, in float32, with SPyRiT at its best batch size."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import spyrit_models
import torch
from setups import loader_of, scenes_of, setup_of, task_of
from spyrit.core.nnet import ConvNet, Unet
from timing import Row, command, seconds

import dcnet
from dcnet.methods.inference import CALLS_BEFORE_COMPILING
from dcnet.optics.bases import make_basis
from dcnet.optics.detector import Detector
from dcnet.runtime import expecting
from dcnet.training.objective import Objective, make_optimizer
from dcnet.training.ranks import Ranks
from dcnet.training.trainer import Trainer

ALPHA = 50.0
BATCHES = (1, 4, 8, 16, 64)
IMAGES = 256
# The small CNN's multiplications and additions for one image.
FORWARD_FLOP, TRAINING_FLOP = 66e6, 155e6


def _rate(times: dict, name: str) -> float:
    return max(key[1] / time for key, time in times.items() if key[0] == name)


def _our_training(optimizer: str) -> Callable[[], object]:
    setup = setup_of(f"train.optimizer={optimizer}", "train.images=1e9", command="train")
    method, task = setup.loader.initial(setup.camera.patterns), task_of(setup)
    trainer, objective = (
        Trainer(method, task, None, Ranks()),
        Objective(method, task.recipe, task.protocol),
    )
    return partial(
        trainer.run_block, objective, make_optimizer(method, task.recipe), 0, trainer.steps
    )


def _ceiling() -> float:
    """FLOP/s of a large product, as a matmul or as a convolution: their libraries differ."""
    square = torch.randn(2048, 2048)
    pixels, kernel = square.view(16, 8, 16, -1).permute(0, 3, 1, 2), square[..., None, None]
    calls = {"matmul": lambda: square @ square, "convolution": lambda: torch.conv2d(pixels, kernel)}
    return 2 * 2048**3 / min(seconds(calls).values())


def in_float32() -> patch:
    """SPyRiT has no bfloat16, so dcnet must not use it where the processor has it."""
    return patch("dcnet.methods.chain.has_bfloat16", lambda _: False)


def rows() -> Iterator[Row]:
    ceiling = _ceiling()
    yield Row("Matrix-product ceiling", ceiling / 1e9, "GFLOP/s")

    setup = setup_of()
    camera, patterns, images = setup.camera, setup.camera.patterns, scenes_of(setup, IMAGES)
    covariance = setup.prior(camera.shape).covariance
    counts = torch.stack([dcnet.simulate(image, camera, ALPHA) for image in images]).float()

    theirs = spyrit_models.dcnet(patterns, covariance, ALPHA, ConvNet())
    adam = torch.optim.Adam(theirs.denoi.parameters())

    def their_step(batch: int) -> None:
        adam.zero_grad()
        (theirs(images[:batch, None]) - images[:batch, None]).square().mean().backward()
        adam.step()

    calls = {("peer", batch): partial(their_step, batch) for batch in BATCHES[1:]}
    with in_float32():
        times = seconds(calls | {(name, IMAGES): _our_training(name) for name in ("adam", "soap")})
    for name in ("adam", "soap"):
        ours, peer = _rate(times, name), _rate(times, "peer")
        share = f"{ours * TRAINING_FLOP / ceiling:.0%} of the ceiling"
        yield Row(f"DC-Net training, {name}", ours, "images/s", peer, remark=share)

    def race(net: str, peer: torch.nn.Module, batches: tuple[int, ...]) -> dict:
        method = loader_of(net)

        @expecting(math.inf)
        def ours(batch: int) -> None:
            method(camera.layout.measure(counts[:batch], Detector()), thorough=False)

        for _ in range(CALLS_BEFORE_COMPILING):
            ours(1)

        calls = {("peer", b): partial(peer.eval().reconstruct, counts[:b, None]) for b in batches}
        with torch.no_grad():
            return seconds(calls | {("ours", batch): partial(ours, batch) for batch in (1, IMAGES)})

    times = race("dcnet", theirs, BATCHES)
    share = f"{_rate(times, 'ours') * FORWARD_FLOP / ceiling:.0%} of the ceiling"
    yield Row(
        "DC-Net reconstruction",
        _rate(times, "ours"),
        "images/s",
        _rate(times, "peer"),
        remark=share,
    )
    yield Row("DC-Net, one image", 1e3 * times["ours", 1], "ms", 1e3 * times["peer", 1])

    walsh = make_basis("walsh", patterns.shape)
    pixels = walsh.inverse(walsh.inverse(covariance).flatten(1).T).flatten(1)
    times = race("dsc_exact", spyrit_models.tikhonet(patterns, pixels, ALPHA), BATCHES[:3])
    yield Row("dsc_exact against TikhoNet", _rate(times, "ours"), "images/s", _rate(times, "peer"))
    times = race("universal", spyrit_models.dcnet(patterns, covariance, ALPHA, Unet()), BATCHES)
    yield Row(
        "universal, as for live frames, against DC-Net with U-Net",
        _rate(times, "ours"),
        "images/s",
        _rate(times, "peer"),
    )


_SPYRIT_FIRST_IMAGE = """
import torch
from spyrit.core import meas, noise, prep, recon
covariance = torch.load("covariance.pt")
order = covariance.diag().view(128, 128)
camera = meas.HadamSplit2d(128, 4096, order, noise_model=noise.Poisson(10))
with torch.no_grad():
    recon.DCNet(camera, prep.UnsplitRescale(10), covariance)(torch.rand(1, 1, 128, 128))
"""


def first_image_rows() -> Iterator[Row]:
    """From a new process to one 128 x 128 image, with the statistics of both already on disk."""
    # The time does not depend on the covariance's values.
    torch.save(torch.diag(torch.linspace(2, 1, 128 * 128)), "covariance.pt")
    peer, peer_megabytes = command("python", "-c", _SPYRIT_FIRST_IMAGE)
    Path("covariance.pt").unlink()
    words = (
        "dcnet-eval",
        "device=cpu",
        "dataset.size=128",
        "dataset.test_images=1",
        "alpha.mean=10",
    )
    command(*words, "seed=1")
    ours, megabytes = command(*words)
    yield Row(
        "Start to first image, 128 x 128",
        ours,
        "s",
        peer,
        megabytes,
        f"SPyRiT: {peer_megabytes:.0f} MB",
    )
