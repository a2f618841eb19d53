"""The Gaussian model of a run's readings on an ideal bench: some scene, and noise."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch

from dcnet.model.directions import TYPICAL
from dcnet.model.evidence import Fit, likelihood_of
from dcnet.model.solvers import conjugate_gradients
from dcnet.model.spares import Spares
from dcnet.model.spectrum import typical_scene
from dcnet.model.texture import noise_under_texture
from dcnet.optics.layouts import Layout
from dcnet.runtime import chunks

# Noiseless readings still carry the rounding of float32, as a share of the largest.
ROUNDING = 1e-5
# Working on so many at a time keeps the temporary arrays small.
_CACHED_PIXELS = 1 << 17
# The nats by which readings must reject a stated noise, and the least factor that then counts.
_RULED_OUT, _EXCESS = 10.0, 1.2
# The kurtosis that noise stays under. That of a normal variable is 3.
_LONGEST_TAILS = 4.0


class RunModel:
    """Turns readings (..., R) into independent numbers: the scene's directions, then the spares.

    Get it from `model_of`.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout, self.likelihood = layout, likelihood_of(layout.patterns)
        self.directions, self.spares = self.likelihood.directions, Spares(layout)
        self.seen = len(self.directions.freedom)
        self.repeats = slice(self.seen, self.seen + self.spares.count)
        self.size = self.repeats.stop + self.spares.unlit_count
        # Where no scene can reach. Masks that outnumber the pixels leave such directions too.
        self.is_spare = np.ones(self.size, bool)
        self.is_spare[: self.seen] = self.directions.strength[TYPICAL] == 0

    def values(self, readings: np.ndarray) -> np.ndarray:
        return self.layout.values_of(readings)

    def values_adjoint(self, values: np.ndarray) -> np.ndarray:
        return self.layout.values_adjoint(torch.from_numpy(values)).numpy()

    @cached_property
    def mimics_faults(self) -> bool:
        """Whether a plain scene can read just like a fault, as stripes read like one spike.

        That holds if the masks resemble gratings, or if each reads much like the one before it.
        """
        if self.directions.like_gratings:
            return True
        values = self.layout.patterns.forward(typical_scene(self.layout.basis.shape)).numpy()
        return bool(np.corrcoef(values[1:], values[:-1])[0, 1] > 0.5)

    @property
    def shows_detector(self) -> bool:
        """Whether the readings can tell a slow or bent detector from another scene."""
        return bool(self.spares.freedom) or not self.mimics_faults

    def flat_like(self, readings: np.ndarray, known: np.ndarray | bool = True) -> np.ndarray:
        """The readings (..., R) of a flat scene that is as bright as the `known` ones show."""
        shares = self.layout.shares.numpy()
        level = readings.sum(-1, where=known, keepdims=True)
        passed = (shares * known).sum(-1, keepdims=True)
        return shares * level / np.where(passed > 0, passed, np.inf)

    def fit(self, readings: np.ndarray, lost: np.ndarray | None = None) -> Fit:
        """The scene's spectrum and the noise of each row of readings (..., R), all finite.

        Args:
            lost: (..., size), how much of each number's freedom went into filling in or fitting.
        """
        spare = self._shown_by_spares(readings, lost) if self.spares.freedom else None
        lost = None if lost is None else lost[..., : self.seen]
        return self.likelihood.fit(self.values(readings), lost, spare)

    def _shown_by_spares(
        self, readings: np.ndarray, lost: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The noise of a typical value as the repeats show it, and their degrees of freedom."""
        spent = 0 if lost is None else lost[..., self.repeats].sum(-1)
        freedom = np.maximum(self.spares.freedom - spent, 0.1)
        return self.spares.noise(*self.spares.of(readings), freedom), freedom

    def noise(self, readings: np.ndarray, lost: np.ndarray | None = None) -> np.ndarray:
        """The variance (...,) of a typical value of readings (..., R), which share `lost`."""
        rows, lost = (
            readings.reshape(-1, readings.shape[-1]),
            None if lost is None else lost.reshape(-1),
        )
        noise = np.empty(len(rows))
        for part in chunks(len(rows), self.layout.basis.shape, _CACHED_PIXELS):
            noise[part] = self._noise(rows[part], lost)
        return noise.reshape(readings.shape[:-1])

    def _noise(self, rows: np.ndarray, lost: np.ndarray | None) -> np.ndarray:
        known = 1.0 if lost is None else 1 - lost[: self.seen].mean()
        noise, values, left = np.empty(len(rows)), self.values(rows), np.ones(len(rows), bool)
        if self.spares.in_sequence:
            # Plus + minus scatters just as much as plus - minus, unless the lamp flickers. So the
            # many sums settle it, if they fit under the power of the weakest patterns.
            noise, freedom = self._shown_by_spares(rows, lost)
            weakest = values[:, self.directions.weakest]
            chance = np.exp(4 * (2 / freedom + 2 / weakest.shape[1]) ** 0.5)
            left = noise > chance * np.square(weakest).mean(1) / known
            left |= self.spares.correlation(self.spares.of(rows)[0]) > 0
        if left.any():
            fit, values = self.fit(rows[left], lost), values[left]
            found = self.likelihood.expected_noise(fit)
            if (alone := ~fit.is_tied).any():
                found[alone] = noise_under_texture(
                    self.likelihood, values[alone], fit[alone], found[alone], known
                )
            noise[left] = found
        return np.maximum(noise, self._least_by_spares(rows, lost))

    def _least_by_spares(self, rows: np.ndarray, lost: np.ndarray | None) -> np.ndarray | float:
        if not (self.spares.freedom and self.spares.least_share):
            return 0.0
        shown, freedom = self._shown_by_spares(rows, lost)
        return shown * self.spares.least_share * np.exp(-((2 / freedom) ** 0.5))

    def excess_noise(
        self, rows: np.ndarray, lost: np.ndarray | None, stated: np.ndarray
    ) -> np.ndarray:
        """The factor (rows,) by which the noise is clearly more than `stated`; else 1."""
        lost = None if lost is None else lost.reshape(-1)
        if self.spares.in_sequence:
            shown, freedom = self._shown_by_spares(rows, lost)
            least = shown * np.exp(-4 * (2 / freedom) ** 0.5)
        else:
            fit = self.fit(rows, lost)
            least = fit.noises.min(-1, where=fit.cost < _RULED_OUT, initial=np.inf)
            # A chart can pass for a floor of noise, but some of its numbers stand far above it.
            rotated = self.directions.rotate(self.values(rows) - fit.offset[:, None])
            squares = np.square(rotated) * self.likelihood.weights(fit)
            least *= np.square(squares).mean(-1) < _LONGEST_TAILS * squares.mean(-1) ** 2
            least = np.maximum(least, self._least_by_spares(rows, lost) / _EXCESS)
        if not (is_more := (least > _EXCESS * stated) & (stated > 0)).any():
            return np.ones_like(stated)
        # Fine texture can pass for a floor of noise, but it leaves parts of the picture quiet.
        noise = self.noise(rows, lost)
        is_more &= (noise > _EXCESS * stated) & (
            self.spares.in_sequence | (_EXCESS * noise > least)
        )
        return np.divide(noise, stated, out=np.ones_like(stated), where=is_more)

    def weighing(
        self, readings: np.ndarray, lost: np.ndarray | None, least: np.ndarray, trusting: bool
    ) -> Weighing:
        """The weights that suit readings (frames, 1, R).

        Args:
            least: (frames, 1), the least variance that a value can have.
            trusting: whether to assume that the spares are no noisier than the values. Before the
                first fit of the bench, they would otherwise pass a fault off as their own noise.
        """
        fit, spares = self.fit(readings, lost), self.spares
        noise = np.maximum(fit.noise, (ROUNDING * abs(readings).max(-1)) ** 2 + least)[..., None]
        (repeats, unlit), correlation = spares.of(readings), 0 * noise
        of_repeats = of_unlit = noise
        if not trusting:
            correlation = spares.correlation(repeats)[..., None]
        if spares.in_sequence or not trusting:
            energy = np.square(_decorrelated(repeats, correlation)).sum(-1, keepdims=True)
            if spares.freedom and not spares.in_sequence:
                # Among a few references, one that is off must not pass for the noise of all.
                typical = np.median(np.square(np.diff(repeats)), -1, keepdims=True)
                energy = np.minimum(energy, 2 * typical * spares.freedom)
            of_repeats = np.maximum(noise, energy / max(1, spares.freedom))
        if spares.in_sequence:
            of_unlit = of_repeats
        elif spares.unlit_count and not trusting:
            energy = unlit.var(-1, keepdims=True) * spares.unlit_count
            of_unlit = (energy + 2 * noise) / (spares.unlit_count + 1)
        return Weighing(
            self, fit, noise, self.likelihood.weights(fit), correlation, of_repeats, of_unlit
        )

    def picture(self, readings: np.ndarray, damping: float = 0.0) -> np.ndarray:
        """A linear picture (..., h, w) of readings (..., R). See `Directions.scene`."""
        return self.directions.scene(self.values(readings), damping)


@dataclass(frozen=True)
class Weighing:
    """The covariance Σ = (Wᵀ W)⁻¹ of each frame's readings. Arrays start with (frames, 1).

    Attributes:
        noise: the variance of a typical value.
        noise_shares: the noise's share of the variance along each of the scene's directions.
        correlation: that of neighbouring repeats.
        of_repeats, of_unlit: the variances of the spares, once that correlation is taken out.
    """

    model: RunModel
    fit: Fit
    noise: np.ndarray
    noise_shares: np.ndarray
    correlation: np.ndarray
    of_repeats: np.ndarray
    of_unlit: np.ndarray

    @cached_property
    def _roots(self) -> np.ndarray:
        spares = self.model.spares
        of_spares = (
            self.of_repeats.repeat(spares.count, -1),
            self.of_unlit.repeat(spares.unlit_count, -1),
        )
        return np.sqrt(
            np.concatenate([self.noise_shares / self.noise, *(1 / v for v in of_spares)], -1)
        )

    def whiten(self, readings: np.ndarray) -> np.ndarray:
        """W x, from (frames, K, R) to (frames, K, size)."""
        model = self.model
        repeats, unlit = model.spares.of(readings)
        rotated = model.directions.rotate(model.values(readings))
        white = np.concatenate([rotated, _decorrelated(repeats, self.correlation), unlit], -1)
        white *= self._roots
        return white

    def adjoint(self, white: np.ndarray) -> np.ndarray:
        """Wᵀ z, from (frames, K, size) to (frames, K, R)."""
        model, weighted = self.model, white * self._roots
        repeats = _decorrelated(weighted[..., model.repeats][..., ::-1], self.correlation)[
            ..., ::-1
        ]
        spares = model.spares.adjoint(repeats, weighted[..., model.repeats.stop :])
        return spares + model.values_adjoint(model.directions.adjoint(weighted[..., : model.seen]))

    @cached_property
    def spare_precision(self) -> np.ndarray:
        """The spares' part of the diagonal of Σ⁻¹, (frames, 1, R)."""
        repeats = (1 + self.correlation**2) / self.of_repeats
        return self.model.spares.precision(repeats, 1 / self.of_unlit)

    @cached_property
    def precision(self) -> np.ndarray:
        """Nearly the diagonal of Σ⁻¹: how well the other readings predict each one."""
        model = self.model
        of_values = model.directions.diagonal(self.noise_shares / self.noise)
        each = (model.layout.noise_factor / model.layout.readings_each) ** 0.5
        if not model.layout.constant_sum:
            of_values = abs(model.values_adjoint(of_values / model.layout.repeats.value.numpy()))
            return each * of_values + self.spare_precision
        return self.spare_precision + of_values.mean(-1, keepdims=True)

    def expected(self, readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The readings without their noise, and the scene's detail as `whiten` would give it."""
        model, directions = self.model, self.model.directions
        rotated = directions.rotate(model.values(readings) - self.fit.offset[..., None])
        noise = directions.adjoint(rotated * self.noise_shares) * directions.profile
        noise *= model.layout.repeats.value.numpy() / model.layout.noise_factor
        scatter = model.spares.scatter(*model.spares.of(readings))
        detail = np.zeros_like(self._roots)
        detail[..., : model.seen] = rotated * (1 - self.noise_shares)
        return readings - model.values_adjoint(noise) - scatter, detail * self._roots

    def explained_by(self, lost: np.ndarray, white: np.ndarray) -> np.ndarray:
        """The changes (frames, K, R) to the `lost` readings that best explain `white`."""
        # A reading that nothing else predicts keeps the value that it was given.
        precision = self.precision + 1e-6 * self.precision.max(-1, keepdims=True)

        def normal(changes: torch.Tensor) -> torch.Tensor:
            product = (
                self.adjoint(self.whiten(changes.numpy())) + 1e-7 * precision * changes.numpy()
            )
            return torch.from_numpy(product * lost)

        inverse, target = torch.from_numpy(1 / precision), self.adjoint(white) * lost
        return conjugate_gradients(normal, inverse.mul, torch.from_numpy(target), 1e-3).numpy()


def _decorrelated(series: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    """What is new in each number of a series, given the one before it. The first is kept."""
    if not correlation.any():
        return series
    return np.concatenate([series[..., :1], series[..., 1:] - correlation * series[..., :-1]], -1)


@lru_cache(maxsize=4)
def model_of(layout: Layout) -> RunModel:
    return RunModel(layout)
