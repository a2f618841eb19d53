"""The paper's Fig. 8: methods side by side on a real run, scored against a reference run."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dcnet.errors import DcnetError
from dcnet.imaging.engine import Engine, packaged_net
from dcnet.imaging.pipeline import develop, load_run
from dcnet.imaging.settings import ReconstructSettings


@dataclass(frozen=True)
class Entry:
    """An image (h, w) with white at 1, and its PSNR in dB unless it is the reference."""

    name: str
    image: np.ndarray
    psnr: float | None = None


def compare(path: Path, settings: ReconstructSettings) -> list[Entry]:
    """The reference, the linear methods, the shipped network and each checkpoint.

    As in section VI-D, the truth is the reference's full inverse stretched to [0, 1], and each
    method's image is in units of its own α̃. Spectral bins are summed.
    """
    settings = settings.model_copy(update={"bands": 1})
    assert settings.reference
    whole = settings.sampling.model_copy(update={"M": None, "ratio": None})
    reference = load_run(settings.reference, settings.model_copy(update={"sampling": whole}))
    truth = develop(reference, Engine(packaged_net("pi")), settings).image[0]
    truth = (truth - truth.min()) / np.ptp(truth)

    linear = ("pi", "sc", "dsc", "dsc_exact")
    engines = {name: Engine(packaged_net(name), prior=settings.prior.path) for name in linear}
    engines["universal"] = Engine(packaged_net("universal"))
    for checkpoint in [*filter(None, [settings.checkpoint]), *settings.compare]:
        engine = Engine(settings.net, checkpoint)
        engines[str(checkpoint) if engine.name in engines else engine.name] = engine
    run, entries = load_run(path, settings), [Entry("reference", truth)]
    for name, engine in engines.items():
        picture = develop(run, engine, settings)
        if picture.image[0].shape != truth.shape:
            raise DcnetError(
                f"The reference is {truth.shape}, but the run is {picture.image[0].shape}."
            )
        image = picture.image[0] / picture.intensity[0]
        error = max(float(np.square(image - truth).mean()), 1e-16)
        entries.append(Entry(name, image, -10 * np.log10(error)))
    return entries
