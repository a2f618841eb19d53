"""Undoes a fitted bench in every spectral bin, and says what that changed."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from dcnet.calibration.fit import BenchFit
from dcnet.calibration.gaps import Gaps
from dcnet.calibration.rivals import Verdict
from dcnet.calibration.terms import spans_of
from dcnet.optics.bench import Bench

# As a share of the saturation. A larger dark level is the converter's own.
_MOST_ROOM = 0.1


@dataclass(frozen=True)
class Mended:
    """The `light` (frames, bins, R) of some frames, in which NaN is a lost reading.

    Attributes:
        filled: the same, with a guess in place of NaN.
        readings: those that it came from, with a guess in place of lost ones and of outliers.
        bench, bench_of_sum: what was undone in each bin, and in their sum.
        spent: the freedom that gaps and terms took from each whitened number.
        amounts: by repair, how much it changed each frame.
        doubt: gives the changes (frames, J, h, w) to the summed picture that the fit leaves open,
            and each bin's share of that picture (frames, bins, 1).
    """

    light: np.ndarray
    filled: np.ndarray
    readings: np.ndarray
    bench: Bench
    bench_of_sum: Bench
    spent: np.ndarray | None = None
    amounts: dict[str, np.ndarray] = field(default_factory=dict)
    doubt: Callable[[], tuple[np.ndarray, np.ndarray]] | None = None


class Mending:
    """Mends the readings (frames, bins, R) whose sum was fitted.

    Args:
        stated: what is known of each bin's bench.
        shares: (frames, bins, 1), each bin's part of the light.
    """

    def __init__(
        self,
        fit: BenchFit,
        verdict: Verdict,
        readings: np.ndarray,
        stated: Bench,
        shares: np.ndarray,
        may_rebuild: bool,
    ) -> None:
        self.fit, self.shares, self._doubted = fit, shares, list(verdict.doubted)
        self.amounts, lost = {"clipped": fit.clipped.sum((1, 2))}, np.isnan(readings)
        if fit.clipped.any():
            brightest = readings == np.fmax.reduce(readings, (1, 2), keepdims=True)
            lost |= fit.clipped & (brightest | ~brightest.any(1, keepdims=True))
        if has_lost := lost.any():
            guess = shares * fit.readings
            level = (readings - guess).mean(-1, keepdims=True, where=~lost)
            readings = np.where(lost, guess + level, readings)
        self.readings, amounts = readings, self._amounts_of_bins(readings, stated)
        moved = self._move_corner(amounts, verdict.corner)
        self.bench = fit.bench(amounts, replace(stated, room=stated.room - moved))
        self.light = self.filled = self.bench.undo(readings)
        for name in {term.name for term, span in spans_of(fit.terms) if fit.amounts[:, span].any()}:
            self.amounts |= {} if name == "dark" else {name: self._size_of(name)}
        if has_lost or fit.outliers.flagged.any():
            gaps = Gaps(fit, self.light, lost, shares, may_rebuild)
            self.light, self.filled, self.amounts = (
                gaps.light,
                gaps.filled,
                self.amounts | gaps.amounts,
            )

    def result(self) -> Mended:
        fit, readings = self.fit, self.readings
        if (flagged := fit.outliers.flagged).any():
            readings = np.where(flagged, readings.mean(-1, keepdims=True), readings)
        benches = self.bench, fit.bench()
        return Mended(
            self.light, self.filled, readings, *benches, fit.spent, self.amounts, self._doubt
        )

    def _amounts_of_bins(self, readings: np.ndarray, stated: Bench) -> np.ndarray:
        """θ (frames, bins, K). Bins share the lamp and the detector, but not what adds light."""
        fit, bins = self.fit, readings.shape[1]
        if bins == 1:
            return fit.amounts[:, None].copy()
        powers = np.array([term.power for term in fit.terms], int)[fit.owners]
        # A detector bends each bin by its own light, so θ of the sum is Σ shareᵇ θ of a bin.
        shared = fit.amounts[:, None] / np.sum(self.shares ** (1 - powers), 1, keepdims=True)
        amounts, own = shared.repeat(bins, 1), (powers == 1) & (fit.amounts != 0)
        if own.any():
            used = own.any(0)
            estimators = (fit.estimators() * own[..., None])[:, used]
            errors = np.square(fit.choice.root).sum(1)[:, None, used] / bins
            for _ in range(1 + bool(np.any(fit.bench().softness))):
                found = (
                    amounts[..., used] + fit.bench(amounts, stated).undo(readings) @ estimators.mT
                )
                apart = found - found.mean(1, keepdims=True)
                # Bins that differ only by chance are better known from them all.
                amounts[..., used] = shared[..., used] + apart * (
                    apart.var(1, keepdims=True) > errors
                )
        return amounts

    def _move_corner(self, amounts: np.ndarray, shares: np.ndarray) -> np.ndarray | float:
        """What of an offset is the all-on reading's noise moves that reading, in place of all."""
        noise, dark = shares[..., None]
        if (is_clear := np.isnan(noise)).all():
            return 0.0
        place = self.fit.model.layout.patterns.flat_place
        moved = amounts[..., :1] * np.nan_to_num(noise)
        self.amounts["corner"] = -(amounts[..., :1] * np.nan_to_num(noise + dark)).sum((1, 2))
        amounts[..., :1] *= np.where(is_clear, 1, dark)
        self.fit.amounts[:, :1] *= is_clear[:, 0]
        # The move is right on average, and wrong by all of itself if the corner holds a point.
        self._doubted.append(self.fit.linear.effects[:, :1] * self.amounts["corner"][:, None, None])
        return moved * (np.arange(self.readings.shape[-1]) == place)

    def _size_of(self, name: str) -> np.ndarray:
        """The number (frames,) in a repair's note."""
        amounts, light = self.fit.amounts * self.fit.named(name), self.fit.light
        alone, ones = self.fit.bench(amounts[:, None], Bench()), np.ones_like(light)
        if name == "carry_over":
            return (alone.carry_over * ones)[:, 0, 0]
        if name == "saturation":
            peak = light.max(-1, keepdims=True)
            return (alone.signal(peak, 0.0) / peak - 1)[:, 0, 0]
        if name == "drift":
            times = self.fit.stated.times
            return (alone.source * ones)[:, 0, -1 if times is None else times.argmax()] - 1
        if name in ("offset", "start"):
            return amounts.sum(1)
        return np.ptp(alone.room * ones, axis=-1)[:, 0]

    def _doubt(self) -> tuple[np.ndarray, np.ndarray]:
        fit = self.fit
        # A dark level may be room light, which would have used up some of the detector's range.
        bench = fit.bench()
        used = np.clip(np.maximum(bench.dark, 0) * bench.softness, -_MOST_ROOM, _MOST_ROOM)
        of_terms = fit.choice.doubts() @ fit.linear.whole_effects()
        changes = np.concatenate([of_terms, 1.5 * used * fit.light, *self._doubted], 1)
        if not (changes := changes[:, changes.any((0, 2))]).size:
            return np.zeros((len(changes), 0, *fit.model.layout.basis.shape)), self.shares
        return fit.model.picture(changes, damping=1), self.shares
