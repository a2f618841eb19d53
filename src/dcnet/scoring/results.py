"""The scores of one method, and `results.h5`."""

import json
import platform
from dataclasses import dataclass, field, fields, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from dcnet.storage import as_hdf5, open_hdf5

RESULTS = "results.h5"
SCORES = ("psnr", "ssim", "residual", "coverage", "region_coverage", "angle")


@dataclass(frozen=True)
class Results:
    """One method's scores on K images at L noise levels.

    Attributes:
        alpha: (L,), the mean intensities.
        image_index: (K,), each image's place in the set.
        psnr, ssim: (L, K).
        residual: (L, K), the root mean square of (m - P₁ f*) / σ; NaN without noise.
        coverage: (L, K), the share of pixels within the 90% interval; NaN if not scored.
        region_coverage: (L, K), the same for the means of square regions, as `measure` gives them.
        angle: (L, K), the mean angle in degrees between true and found spectra; NaN for grey.
        truth: (E, h, w), a few of the images.
        examples: (L, E, h, w), their reconstructions.
        facts: the number of `patterns` and `parameters`, the `seconds_per_image`, and how many
            images were `left_out` because the method had been trained on them.
        density: (L, E, h, w), for adaptive scans: the pairs of masks shown for each pixel.
    """

    alpha: np.ndarray
    image_index: np.ndarray
    psnr: np.ndarray
    ssim: np.ndarray
    residual: np.ndarray
    coverage: np.ndarray
    region_coverage: np.ndarray
    angle: np.ndarray
    truth: np.ndarray
    examples: np.ndarray
    facts: dict[str, Any] = field(default_factory=dict)
    density: np.ndarray | None = None

    def content(self, config: dict[str, Any], split: str) -> bytes:
        """The content of `results.h5`."""
        versions = {name: version(name) for name in ("dcnet", "torch", "numpy")}
        attributes = {
            "config": json.dumps(config),
            "versions": json.dumps({**versions, "python": platform.python_version()}),
            "facts": json.dumps(self.facts),
            "split": split,
        }
        arrays = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return as_hdf5(arrays, attributes)

    def followed_by(self, other: Results) -> Results:
        """These scores, then those of further images. The examples stay as they are."""
        scores = {name: np.hstack([getattr(self, name), getattr(other, name)]) for name in SCORES}
        offset = len(self.image_index) + self.facts["left_out"]
        facts = self.facts | {"left_out": self.facts["left_out"] + other.facts["left_out"]}
        index = np.hstack([self.image_index, other.image_index + offset])
        return replace(self, **scores, image_index=index, facts=facts)

    @classmethod
    def load(cls, path: Path) -> Results:
        with open_hdf5(path) as file:
            arrays = {f.name: file[f.name][()] for f in fields(cls) if f.name in file}
            # Files of earlier releases lack some scores.
            arrays = {name: np.full_like(arrays["psnr"], np.nan) for name in SCORES} | arrays
            return cls(**arrays, facts=json.loads(file.attrs["facts"]))
