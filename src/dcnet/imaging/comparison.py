"""The paper's Fig. 8: methods side by side on a real run, scored against a reference run."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from dcnet.errors import DcnetError
from dcnet.imaging.picture import Picture
from dcnet.methods.loading import MethodLoader
from dcnet.optics.measurement import Measurement
from dcnet.runtime import expecting
from dcnet.scoring.metrics import psnr


@dataclass(frozen=True)
class Entry:
    """An image (h, w) with white at 1, and its PSNR in dB unless it is the reference."""

    name: str
    image: np.ndarray
    psnr: float | None = None


def compare(
    run: Picture, reference: Picture, methods: Mapping[str, MethodLoader], as_in_paper: bool
) -> list[Entry]:
    """The reference's plain inverse, then each method's image of `run`. Both have one band.

    All images are on one scale: the reference peaks at 1, and the run's light is what makes its
    readings agree best with the reference. No method's own estimate of α enters.

    Args:
        as_in_paper: follow its section VI-D instead. That stretches the reference to [0, 1] and
            divides each image by its own α̃, which misleads on a scene with no black.
    """
    if run.frames > 1 or reference.frames > 1:
        raise DcnetError("reference= compares single frames.")
    measured, truth = run.measurement[0][0], reference.measurement[0][0].zero_filled()
    if truth.shape != measured.patterns.shape:
        raise DcnetError(
            f"The reference is {tuple(truth.shape)}, but the run is {measured.patterns.shape}."
        )
    truth = truth - truth.min() if as_in_paper else truth
    truth = truth / truth.max()
    light, entries = _light(measured, truth), [Entry("reference", run.turn(truth))]
    if not light > 0:
        raise DcnetError("The run and the reference do not show the same scene.")
    for name, method in methods.items():
        with expecting(1):
            result = method(measured)
        image = result.image if as_in_paper else result.image * result.intensity / light
        entries.append(Entry(name, run.turn(image), float(psnr(image, truth))))
    return entries


def _light(measured: Measurement, truth: Tensor) -> float:
    """The α that minimises ‖m - α P₁ f‖²."""
    expected = measured.where_usable(measured.patterns.forward(truth))
    return float(expected @ measured.values / expected.square().sum())
