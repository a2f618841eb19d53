"""What training images tell of a scene: a prior, and which patterns vary most. Both are cached."""

import logging
import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from dcnet.datasets.images import ImageSet
from dcnet.datasets.sources import Images, as_training_set
from dcnet.errors import DcnetError
from dcnet.model.dense import DensePrior
from dcnet.model.files import Prior, load_prior, prior_file
from dcnet.model.spectral import SpectralPrior
from dcnet.optics import orders
from dcnet.optics.bases import Basis, Shape, is_power_of_two
from dcnet.optics.camera import Camera
from dcnet.optics.patterns import Patterns
from dcnet.runtime import CPU
from dcnet.storage import as_hdf5, cached, code_digest, digest, open_hdf5, write_atomically

log = logging.getLogger(__name__)


def prior_kind(name: str, shape: Shape) -> str:
    """`dense` or `spectral`. Above 64 x 64, a covariance outgrows the images to estimate it."""
    pixels = math.prod(shape)
    if name not in ("auto", "dense", "spectral"):
        raise DcnetError(f"There is no prior {name!r}. Choose auto, dense or spectral.")
    if name == "auto":
        return "dense" if pixels <= 64 * 64 and is_power_of_two(shape) else "spectral"
    if name == "dense" and pixels > 128 * 128:
        raise DcnetError(
            f"A dense prior of {pixels:,} pixels would take {4 * pixels**2 >> 30} GiB; "
            "use prior=spectral."
        )
    if name == "dense" and not is_power_of_two(shape):
        raise DcnetError("A dense prior needs sides that are powers of two; use prior=spectral.")
    return name


def _entry(kind: str, *inputs: str) -> str:
    return f"{kind}-{digest(*inputs, code_digest('datasets', 'model', 'optics'))}.h5"


def prior_of(images: ImageSet, name: str = "auto", device: torch.device = CPU) -> Prior:
    """The statistics of the training images."""
    kind = prior_kind(name, images.shape)

    def write(path: Path) -> None:
        log.info("Computing the %s prior of the training images.", kind)
        progress = tqdm(images.statistics_blocks(), "Statistics", leave=False, disable=None)
        blocks = (block.to(device) for block in progress)
        prior: Prior
        if kind == "dense":
            prior = DensePrior.estimate(blocks, images.shape, images.augment)
        else:
            prior = SpectralPrior.estimate(blocks)
        write_atomically(path, prior_file(prior, images.key))

    return cached(_entry(kind, images.key), write, load_prior)[0]


def order_by_variance(images: ImageSet, basis: Basis) -> Tensor:
    """All K patterns, by falling variance on the training images, whichever prior a method uses."""

    def write(path: Path) -> None:
        images.require_training_part()
        count, sums = 0, torch.zeros(2, basis.count, dtype=torch.float64)
        grey = images.view(images.sources.train[:256]).mean()
        # Where a flip only changes signs, it needs no pass: it zeroes the mean of odd patterns.
        classes = everything.mirror_classes
        flips = [(1,), (2,), (1, 2)] if images.augment and not classes.any() else []
        for block in images.statistics_blocks():
            centred = block - grey
            for view in [centred, *map(centred.flip, flips)]:
                coefficients = basis.forward(view)
                sums += torch.stack([coefficients.sum(0), coefficients.square().sum(0)])
                count += len(view)
        mean, power = sums / count
        if images.augment:
            mean *= classes == 0
        write_atomically(path, as_hdf5({"variance": power - mean**2}, {}))

    def read(path: Path) -> Tensor:
        with open_hdf5(path) as file:
            return torch.from_numpy(file["variance"][()])

    everything = Patterns(basis, torch.arange(basis.count))
    variances = cached(_entry("variance", images.key, everything.key), write, read)
    return orders.variance_order(basis, variances)


def variance_order(images: Images, size: int | Shape = 64, basis: str = "walsh") -> np.ndarray:
    """The paper's order, for `Camera(order=...)`: patterns by falling variance on `images`."""
    full = Camera(size, basis=basis).layout.basis
    return order_by_variance(as_training_set(images, full.shape, "bilinear"), full).numpy()
