"""Tells a scan how far its picture is from the error that the user wants."""

import numpy as np
import torch
from torch import Tensor

from dcnet.adaptive.course import GROWTH
from dcnet.adaptive.forecast import shipped_forecast
from dcnet.adaptive.probes import Probes
from dcnet.adaptive.rounds import Findings
from dcnet.imaging.picture import Picture
from dcnet.optics.tiles import TiledPairs

# Near its target, a round adds no less than this share to the masks so far.
_LEAST_GROWTH = 0.03
# The error is probed within this factor of the target, and again after so many times the masks.
_NEAR, _STALE = 1.35, 1.3
# The share of all patterns that must have been seen.
_FEWEST_SEEN = 0.05
# Probes are this share of the pairs so far, within these limits.
_PROBED_SHARE, _FEWEST_PROBES, _MOST_PROBES = 0.25, 100, 600


class Target:
    """The error that is wanted: of the picture over its mean, or of each region's mean over it.

    Attributes:
        error: the last estimate of it.
        probes: the patterns that an adaptive scan must show before that can be trusted, if any.
    """

    def __init__(self, wanted: float, regions: np.ndarray | None) -> None:
        self.wanted, self.regions, self.error = wanted, regions, np.inf
        self._probes: Probes | None = None
        self._own, self._correction, self._probed_at = 0.0, 1.0, 0

    @property
    def probes(self) -> Tensor | None:
        return self._probes.patterns.unique() if self._probes else None

    @property
    def is_reached(self) -> bool:
        return self.error <= self.wanted and not self._probes

    @property
    def growth(self) -> float:
        """The share of masks to add: a little less than would do if the error fell as they rise."""
        return min(GROWTH, max(_LEAST_GROWTH, 0.7 * (self.error / self.wanted - 1)))

    def judge(self, picture: Picture, pairs_left: int) -> None:
        """Take the picture, in one band, of the readings so far and of any probes among them."""
        if self.regions is not None:
            found = picture.measure(self.regions)
            self.error = float(np.max(found.std / found.mean)) if found.mean.min() > 0 else np.inf
            return
        layout, unit = picture.camera.layout, picture.calibrated.unit
        shown, measured = len(layout.sequence), picture.measurement[0]
        own, level = float(np.square(picture.std, dtype=float).mean()), float(picture.image.mean())
        findings = None
        # Behind a blur, the patterns do not see all of the picture's error.
        if isinstance(layout, TiledPairs) and not picture.camera.facts.blur:
            findings = Findings.of(measured, layout)
            errors = shipped_forecast().errors(findings.values, findings.noise, findings.basis)
            # The forecast follows the error better from round to round, and the network its level.
            own = (own * float(errors.mean())) ** 0.5 * findings.scale * unit
        if self._probes and isinstance(layout, TiledPairs):
            probed = self._probes.squared_error(measured[0], layout, unit, self._own)
            self._correction, self._probed_at, self._probes = probed / own, shown, None
        self._own = own * self._correction
        # A few coarse patterns say nothing of a fine texture, and a black picture nothing at all.
        is_early = len(layout.patterns) < _FEWEST_SEEN * picture.image.size
        self.error = np.inf if is_early or level <= 0 else self._own**0.5 / level

        count = min(max(round(_PROBED_SHARE * shown), _FEWEST_PROBES), _MOST_PROBES)
        # In a small picture, so many would go far past the target.
        count = min(count, round(_FEWEST_SEEN * picture.image.size))
        is_due = self.error < _NEAR * self.wanted and shown > _STALE * self._probed_at
        if is_due and findings and 2 * count < min(pairs_left, int(findings.noise.isinf().sum())):
            image = torch.from_numpy(picture.image)
            self._probes = Probes.of(image, findings, shipped_forecast(), unit, count)
