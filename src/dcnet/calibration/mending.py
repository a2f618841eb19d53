"""Undoes a fitted bench in every spectral bin, and says what that changed."""

from dataclasses import replace

import numpy as np

from dcnet.calibration.fit import BenchFit
from dcnet.calibration.rivals import Verdict
from dcnet.optics.bench import Bench

# In nats: how much better one half's spike must explain a pair's sum than light in both halves.
_SPIKE_ODDS = 2.0


class Mending:
    """The light (frames, bins, R) in the `readings` whose sum was fitted. NaN is a lost reading.

    Args:
        stated: what is known of each bin's bench.
        shares: (frames, bins, 1), each bin's part of the light.

    Attributes:
        amounts: by repair, how much it changed each frame.
        filled: the light, with the fit's guess in place of NaN.
    """

    def __init__(
        self,
        fit: BenchFit,
        readings: np.ndarray,
        stated: Bench,
        shares: np.ndarray,
        allowed: frozenset[str],
    ) -> None:
        self.fit, self.verdict, self.shares = fit, Verdict(fit, allowed), shares
        self._layout, self.amounts = fit.model.layout, dict[str, np.ndarray]()
        lost = np.isnan(readings)
        if fit.clipped.any():
            lost |= fit.clipped & (readings == np.fmax.reduce(readings, (1, 2), keepdims=True))
            lost |= fit.clipped & ~lost.any(1, keepdims=True)
        if has_lost := lost.any():
            level = readings.mean(-1, keepdims=True, where=~lost)
            change = fit.readings - fit.readings.mean(-1, keepdims=True)
            readings = np.where(lost, level + shares * change, readings)
        self.readings, self.bench = readings, self._bench_of_bins(readings, stated)
        self.light = self.filled = self.bench.undo(readings)
        self._report_terms()
        if has_lost or fit.outliers.flagged.any():
            self._leave_out(lost, "rebuilt" in allowed)

    def _bench_of_bins(self, readings: np.ndarray, stated: Bench) -> Bench:
        """All bins share the lamp and the detector. What adds light is fitted again to each."""
        fit, bins = self.fit, readings.shape[1]
        amounts, adding = (
            np.repeat(fit.amounts[:, None], bins, 1),
            np.zeros(fit.amounts.shape[1], bool),
        )
        for term, span in zip(fit.terms, fit.spans, strict=True) if bins > 1 else ():
            adding[span] = term.adds_light
            if term.power:
                # A detector bends each bin by its own light: θ of the sum is Σ shareᵇ θ of a bin.
                amounts[..., span] /= np.sum(self.shares ** (1 - term.power), 1, keepdims=True)
        if fit.amounts[:, adding].any():
            estimators = fit.estimators() * (adding & (fit.amounts != 0))[..., None]
            errors = np.square(fit.choice.root).sum(1)[:, None] / bins
            for _ in range(1 + bool(np.any(fit.bench().softness))):
                found = amounts + fit.bench(amounts, stated).undo(readings) @ estimators.mT
                apart = found - found.mean(1, keepdims=True)
                # Bins that differ only by chance are better known from them all.
                is_real = apart.var(1, keepdims=True) > errors
                amounts = np.where(adding, fit.amounts[:, None] / bins + apart * is_real, amounts)
        bench, corner = fit.bench(amounts, stated), self.verdict.corner
        if not corner.any():
            return bench
        # The offset is the all-on reading's noise, so that reading moves and the others stay.
        offsets, place = amounts[..., :1] * (corner > 0), self._layout.patterns.flat_place
        amounts[..., :1] -= offsets
        self.moved = offsets * corner.round(12) * (np.arange(readings.shape[-1]) == place)
        self.amounts["corner"] = -self.moved.sum((1, 2))
        fit.amounts[:, 0] *= corner[:, 0, 0] == 0
        bench = fit.bench(amounts, stated)
        return replace(bench, room=bench.room - self.moved)

    def _report_terms(self) -> None:
        fit = self.fit
        self.amounts["clipped"] = fit.clipped.sum((1, 2))
        for name in {
            term.name
            for term, span in zip(fit.terms, fit.spans, strict=True)
            if fit.amounts[:, span].any()
        } - {"dark"}:
            alone = fit.amounts.copy()
            for term, span in zip(fit.terms, fit.spans, strict=True):
                alone[:, span] *= term.name == name
            self.amounts[name] = _size_of(name, fit.bench(alone[:, None], Bench()), alone, fit)

    def _leave_out(self, lost: np.ndarray, may_rebuild: bool) -> None:
        fit, flagged, layout = self.fit, self.fit.outliers.flagged, self._layout
        guess = self.shares * fit.light
        if layout.constant_sum:
            spikes, shared = self._blame(flagged)
            self.light = self.light - self.shares * shared
            failed = spikes & fit.outliers.zeros
            self.amounts["uneven"] = (
                _entries(flagged, layout.readings_each).any(-1)
                & ~_entries(failed, layout.readings_each).any(-1)
            ).sum((1, 2))
        else:
            spikes, failed = flagged, flagged & fit.outliers.zeros
            self.amounts["spikes"] = (spikes & ~failed).sum((1, 2))
        self.amounts["failed"], lost = failed.sum((1, 2)), lost | spikes
        level = (self.light - guess).mean(-1, keepdims=True, where=~lost)
        self.filled = np.where(lost, guess + level, self.light)
        rebuilt = np.zeros_like(lost)
        if may_rebuild and layout.constant_sum:
            each = layout.readings_each
            # Each bin keeps its part of the sum that the fit expects at that time.
            short = _entries(guess + level - self.filled, each).sum(-1).repeat(each, -1)
            rebuilt = lost & (_entries(lost, each).sum(-1).repeat(each, -1) == 1)
            self.filled += short * rebuilt
        if may_rebuild and layout.masks_each == 1 or may_rebuild and layout.constant_sum:
            # The image's mean is too much to lose, and the other readings show it.
            rebuilt |= lost & _shows_flat(fit) & (layout.constant_sum or layout.name == "plus")
        self.amounts["rebuilt"] = rebuilt.any(1).sum(1)
        self.light = np.where(lost & ~rebuilt, np.nan, self.filled)

    def _blame(self, flagged: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which readings spoilt each flagged sum; or else the excess that they share equally.

        One reading is blamed if the scene is likelier with the whole excess taken from it.
        """
        fit, each = self.fit, self._layout.readings_each
        excess = _entries(fit.excess * flagged, each)
        surplus, model = excess.sum(-1, keepdims=True), fit.model
        weights = model.directions.diagonal(fit.weighing.noise_shares / fit.weighing.noise)
        weights = np.sqrt(_entries(np.square(model.values_adjoint(weights)), each).sum(-1) / each)
        blamed = excess[..., None, :] - surplus[..., None] * np.eye(each)
        odds = weights[..., None] * (excess.var(-1, keepdims=True) - blamed.var(-1)) * each
        odds = np.where(_entries(fit.outliers.zeros, each), np.inf, odds) * (surplus != 0)
        best, is_flagged = (
            odds.max(-1, keepdims=True),
            _entries(flagged, each).any(-1, keepdims=True),
        )
        # A run's faults are mostly of one kind, so the clear cases speak for the others.
        clear = np.sign(best) * (abs(best) > 2 * _SPIKE_ODDS)
        needed = np.where(
            clear.sum(2, keepdims=True) < 0,
            _SPIKE_ODDS,
            -_SPIKE_ODDS * (clear.sum(2, keepdims=True) > 0),
        )
        spikes = (odds == best) & (best > needed) & is_flagged
        if np.any(self.bench.carry_over):
            # A spike's tail spoils the readings after it.
            spikes = np.logical_or.accumulate(spikes, -1)
        spikes = spikes.reshape(flagged.shape) & ~_shows_flat(fit) | flagged & _shows_flat(fit)
        is_shared = ~_entries(spikes, each).any(-1, keepdims=True)
        return spikes, (surplus * is_shared / each).repeat(each, -1).reshape(flagged.shape)

    def doubt(self) -> np.ndarray:
        """The variance (frames, h, w) that the bench leaves in the summed picture's pixels."""
        fit = self.fit
        changes = np.concatenate([fit.choice.doubts() @ fit.effects, *self.verdict.kept], 1)
        if "corner" in self.amounts:
            changes = np.concatenate([changes, self.moved.sum(1, keepdims=True) / 2], 1)
        if not changes.any():
            return np.zeros((len(changes), *self._layout.basis.shape))
        return np.square(fit.model.picture(changes, damping=1)).sum(1)


def _entries(readings: np.ndarray, each: int) -> np.ndarray:
    return readings.reshape(*readings.shape[:-1], -1, each)


def _shows_flat(fit: BenchFit) -> np.ndarray:
    layout = fit.model.layout
    flat = -2 if layout.patterns.flat_place is None else layout.basis.flat
    return (layout.sequence.numpy() == flat).repeat(layout.readings_each)


def _size_of(name: str, alone: Bench, amounts: np.ndarray, fit: BenchFit) -> np.ndarray:
    """The number (frames,) in a repair's note, from a bench that holds its terms alone."""
    ones = np.ones_like(fit.light)
    if name == "carry_over":
        return (alone.carry_over * ones)[:, 0, 0]
    if name == "saturation":
        peak = fit.light.max(-1, keepdims=True)
        return (alone.signal(peak, 0.0) / peak - 1)[:, 0, 0]
    if name == "drift":
        return (alone.source * ones)[:, 0, -1] - 1
    if name == "offset":
        return amounts.sum(1)
    return np.ptp(alone.room * ones, axis=-1)[:, 0]
