"""Measures a picture's error, by showing a random sample of the patterns that it had to guess.

A network's own estimate is often off by 1.5 dB for a whole scene, since it cannot know how sharp
the unseen detail is. Each pattern is drawn in proportion to its forecast error v. The mean of
((reading - guess)² - noise) / v over them is then the true error of all such patterns, over Σ v.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dcnet.adaptive.forecast import Forecast
from dcnet.adaptive.rounds import Findings
from dcnet.optics.measurement import Measurement
from dcnet.optics.tiles import TiledPairs
from dcnet.runtime import seeded

# The relative standard deviation of a network's own estimate of its squared error.
_DOUBT = 0.45
# This share is drawn blindly, for detail that nothing foretells.
_BLIND_SHARE = 0.15


@dataclass(frozen=True)
class Probes:
    """Patterns (n,) to show, and what a picture expects of them, in that picture's units.

    Attributes:
        guesses, errors: (n,), the picture's values, and the forecast of their squared error.
        guessed, measured: the forecast of a pixel's squared error, in the patterns that were not
            shown and in those that were.
    """

    patterns: Tensor
    guesses: Tensor
    errors: Tensor
    guessed: float
    measured: float

    @classmethod
    def of(
        cls, image: Tensor, found: Findings, forecast: Forecast, unit: float, count: int
    ) -> Probes:
        """For an `image` (h, w) of findings whose measurement was in multiples of `unit`."""
        basis, is_guessed = found.basis, found.noise.isinf().flatten()
        errors = forecast.errors(found.values, found.noise, basis).flatten().double()
        errors = errors * (found.scale * unit) ** 2
        guessed = float((errors * is_guessed).mean())
        measured = float(errors.mean()) - guessed
        errors = errors.lerp(errors[is_guessed].mean(), _BLIND_SHARE)
        # Evenly spaced draws from the running sum scatter less than independent ones.
        running = (errors * is_guessed).cumsum(0)
        draws = (torch.arange(count) + torch.rand((), generator=seeded("probes"))) / count
        places = torch.searchsorted(running, draws * running[-1]).clamp(max=len(running) - 1)
        patterns = basis.by_tile(torch.arange(basis.count)).flatten()[places]
        return cls(
            patterns,
            basis.forward(image.double())[patterns],
            errors[places] * basis.norms.value[patterns],
            guessed,
            measured,
        )

    def squared_error(
        self, later: Measurement, layout: TiledPairs, unit: float, own: float
    ) -> float:
        """The mean square error that is left, from the picture's `own` and a `later` run (M,)."""
        values, noise = (
            layout.patterns.zero_fill(numbers.double())[self.patterns]
            for numbers in (later.values * unit, later.variance.double() * unit**2)
        )
        ratios = (((values - self.guesses).square() - noise) / self.errors).nan_to_num(0, 0, 0)
        # A reading that is noisier than the error that it probes says little of it.
        weights = 1 / (1 + noise / self.errors).square()
        total = weights.sum().clamp(min=1e-30)
        found = weights @ ratios / total
        scatter = (weights * (ratios - found)).square().sum() / total**2
        variance = torch.maximum(scatter, 2 * found.clamp(min=0.3) ** 2 / total)
        expected = max(own - self.measured, own / 3) / self.guessed
        # Both estimates err by factors, so they are weighed as logarithms.
        found = found.clamp(min=expected / 10)
        share = _DOUBT**2 / (_DOUBT**2 + variance / torch.clamp(found, min=expected) ** 2)
        ratio = float(expected * (found / expected) ** share)
        # The probes are now part of the picture.
        seen = (ratio * self.errors) ** 2 / (ratio * self.errors + noise + 1e-300)
        _, first = np.unique(self.patterns.numpy(), return_index=True)
        gained = (
            float((seen / layout.basis.norms.value[self.patterns])[first].sum())
            / layout.basis.count
        )
        return self.measured + max(self.guessed * ratio - gained, 0.0)
