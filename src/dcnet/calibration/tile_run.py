"""Takes each frame of an adaptive scan through its fit, and finds the noise of its values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from dcnet.calibration import robust
from dcnet.calibration.bands import Bands
from dcnet.calibration.measure import Values
from dcnet.calibration.mending import Mended
from dcnet.calibration.run import Run, summed
from dcnet.calibration.terms import Term
from dcnet.calibration.tile_fit import TileFit, tile_terms
from dcnet.calibration.tile_spares import TileSpares
from dcnet.errors import DcnetError
from dcnet.optics.bench import Bench
from dcnet.optics.tiles import LADDER, OPENING, TiledPairs

# The least factor by which the noise must pass a stated one, beyond chance, to count.
_EXCESS = 1.2
# The share of the light that may go missing between the tiles, as at the edges of their mirrors.
_MOST_HIDDEN = 0.08
# The share of the brightest reading that a saturation may take.
_MOST_BENT = 0.7


def turn_upright(readings: np.ndarray, layout: TiledPairs, name: str) -> np.ndarray:
    """The repair `inverted` or `swapped` of readings (frames, bins, R), as in `screening`."""
    total, is_opening = np.nansum(readings, 1), layout.sequence.numpy() == OPENING
    darks = total[:, layout.is_dark.numpy()]
    dark = robust.median(darks)
    noise = robust.spread(darks - dark)[:, 0] + np.nan_to_num(robust.quantum(total)[:, 0], posinf=0)
    if name == "inverted":
        lit = (total - dark)[:, ~layout.is_dark.numpy()].T
        frames = ((lit < -5 * noise).mean(0) > 0.1) & ((lit > 3 * noise).mean(0) < 0.1)
        readings[frames] *= -1
    else:
        on, off = ((total - dark)[:, half::2][:, is_opening].sum(1) for half in (0, 1))
        frames = off > 10 * (abs(on) + noise)
        readings[frames] = readings[frames][..., np.arange(readings.shape[-1]) ^ 1]
    return frames * 1


def check_clipping(readings: np.ndarray, layout: TiledPairs) -> None:
    """Stop if some tile has lost most of its pairs in every bin, since no other tile shows it."""
    is_lost = np.isnan(readings[..., 0::2] + readings[..., 1::2]).all(1).any(0)
    tiles, visits = layout.tile_of.numpy(), layout.visits.flatten().numpy()
    if (np.bincount(tiles[is_lost & (tiles >= 0)], minlength=len(visits)) > visits / 2 + 1).any():
        raise DcnetError("Most readings of the brightest tiles are clipped by too much light.")


def _check_fit(fit: TileFit, sizes: dict[str, np.ndarray]) -> None:
    """Stop at what the fit can only have made up, and at darks that show no dark level."""
    layout, readings = fit.layout, fit.readings
    if sizes["saturation"] < -_MOST_BENT:
        raise DcnetError("The detector's response is too bent to undo. Does a counter wrap around?")
    darks, lit = readings[fit.spares.darks], readings[2 * fit.spares.entries]
    if np.ptp(darks) or darks[0] > np.nanmin(readings) or not layout.visits.all() or not len(lit):
        return
    # If the floor hides some light, each tile loses it twice, and the all-on mask once.
    of_tiles = fit.tile_light.sum()
    noise = np.sqrt(
        np.sum(fit.variance[: len(lit)] / fit.spares.visits**2) + fit.law(np.array(of_tiles))
    )
    is_large = (
        np.isin(layout.sequence.numpy().repeat(2), [OPENING, int(LADDER[0])]) & ~layout.all_off
    )
    # One of them may be a spike.
    whole = (fit.light / layout.shares.numpy().clip(min=1e-9))[is_large]
    if len(whole) and whole.min() > (1 + _MOST_HIDDEN) * of_tiles + 5 * noise:
        raise DcnetError(
            f"Every dark reading is {darks[0]:g}, and the tiles add up to less than the all-on "
            "mask: the converter cuts off the faintest light. Raise its offset."
        )


@dataclass(frozen=True)
class TileRun(Run):
    """A `Run` whose layout is `TiledPairs`."""

    @property
    def layout(self) -> TiledPairs:
        assert isinstance(self.camera.layout, TiledPairs)
        return self.camera.layout

    @property
    def _terms(self) -> list[Term]:
        fitted = self.allowed - self.camera.facts.of_bench().keys()
        is_timed = self.timed and self.stated.times is None
        terms = tile_terms(self.layout, self.camera.detector is not None, is_timed)
        return [term for term in terms if term.name in fitted or term.name == "dark"]

    def mended(self) -> Iterator[tuple[slice, Mended]]:
        for frame in range(len(self.readings)):
            yield (frames := slice(frame, frame + 1)), self._mended(frames)

    def _mended(self, frames: slice) -> Mended:
        readings, of_bins = self.readings[frames], self._stated_for(frames)
        total, shares = summed(readings)
        if np.isnan(total[0, 0, self.layout.is_dark.numpy()]).all():
            raise DcnetError("All the dark references of this scan are missing.")
        of_sum = replace(
            of_bins,
            softness=np.sum(of_bins.softness * shares**2),
            source=np.squeeze(of_bins.source),
        )
        fit = TileFit(self.layout, total[0, 0], of_sum, self._terms, "uneven" in self.allowed)
        _check_fit(fit, sizes := _sizes(fit))
        bench = fit.bench(_amounts_of_bins(fit, readings[0], shares[0], of_bins), of_bins)
        light = np.where(fit.flagged, np.nan, bench.undo(readings))
        filled, doubt = np.nan_to_num(light), partial(_doubt, fit, shares)
        known = np.where(np.isnan(light), bench.dark, readings)
        return Mended(light, filled, known, bench, fit.bench(), None, sizes, doubt)

    def values(self, mended: Mended, bands: Bands, passes: int) -> Values:
        """Their noise is a stated detector's, unless the sums clearly scatter more."""
        layout, bench, light = self.layout, mended.bench_of_sum, bands.sum(mended.light)
        source, carried = bench.source * np.ones(light.shape[-1]), float(np.mean(bench.carry_over))
        is_lost = np.isnan(light[..., 0::2] + light[..., 1::2])
        tile_light = layout.tile_sums(torch.from_numpy(light)).numpy() * source[0::2]
        least = layout.least_light(torch.from_numpy(light)).numpy()
        # Undoing a carry-over takes read noise from two readings, which a pair then subtracts.
        of_difference, of_sum = (1 + carried**2 + sign * carried for sign in (1, -1))
        shown = np.empty_like(tile_light)
        for band, row in enumerate(light[0]):
            raw = bands.sum(mended.readings)[0, band] if bands.weights is None else row
            quantum = float(np.nan_to_num(robust.quantum(raw)[0], posinf=0))
            law = TileSpares(layout, np.isfinite(row)).noise_law(row, source, quantum)
            law.numbers[0] *= of_difference / of_sum
            shown[0, band] = law(tile_light[0, band] + quantum * least)
        variance, noisier = shown, 1.0
        if self.read_noise is not None:
            factor, read_noise = (numbers[:, None] for numbers in bands.noise(self.read_noise))
            signal = np.where(
                np.isnan(mended.light), np.nan, mended.bench.hastened(mended.readings)
            )
            room = bands.sum(signal)[..., layout.is_dark.numpy()]
            counts = (tile_light + 2 * np.nanmean(room, -1, keepdims=True)).clip(min=0) + least
            steady = 2 * read_noise**2 * of_difference / (1 - carried) ** 2
            variance = (counts * bench.steepness(counts / 2) ** 2 + steady) * factor / passes
            excess = np.nanmean(shown) / np.nanmean(variance)
            if excess > _EXCESS * np.exp(4 * (3 / is_lost.shape[-1]) ** 0.5):
                variance, noisier = np.maximum(variance, shown), float(excess)
        by_entry = torch.from_numpy(np.where(is_lost, np.nan, variance / source[0::2] ** 2))
        values = layout.values(torch.from_numpy(light))
        variance = layout.variance_of(by_entry).nan_to_num(0, 0).numpy()
        return Values(values.numpy(), variance, layout.flux(values).numpy(), noisier)


def _amounts_of_bins(
    fit: TileFit, readings: np.ndarray, shares: np.ndarray, stated: Bench
) -> np.ndarray:
    """θ (bins, K). Bins share the lamp and the detector, but each has its own dark and room."""
    if len(readings) == 1:
        return fit.amounts[None]
    powers = np.array([term.power for term in fit.terms], int)[fit.owners]
    amounts = np.tile(fit.amounts / np.sum(shares ** (1 - powers), 0), (len(readings), 1))
    # The room's light changes in the same way in every bin, but by that bin's own amount.
    ways = np.stack([fit.amounts * (powers == 1) * (fit.owners > 0), fit.owners == 0])
    columns = fit.spares(ways @ fit.effects) / np.sqrt(fit.variance)
    lengths = np.linalg.norm(columns, axis=1, keepdims=True) + 1e-300
    for _ in range(2):
        light = fit.bench(amounts, stated).undo(readings).reshape(readings.shape)
        white = np.nan_to_num(fit.spares(light)) / np.sqrt(fit.variance)
        amounts = amounts + white @ np.linalg.pinv(columns / lengths) @ (ways / lengths)
    return amounts


def _sizes(fit: TileFit) -> dict[str, np.ndarray]:
    """The number in each repair's note."""
    found = fit.bench(fit.amounts * (fit.owners > 0), Bench())
    peak = np.nanmax(np.where(fit.layout.tile_of.numpy().repeat(2) < 0, 0, fit.light))
    sizes = {
        "uneven": fit.flagged.reshape(-1, 2).any(1).sum(),
        "carry_over": found.carry_over,
        "saturation": 1 / (1 + found.softness * peak) - 1,
        "drift": np.ravel(found.source)[-1] - 1,
        "background": np.ptp(found.room),
    }
    return {name: np.ravel(size) for name, size in sizes.items()}


def _doubt(fit: TileFit, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the fit leaves open. The dark references' own noise moves all the tiles together."""
    layout, darks = fit.layout, fit.spares.darks
    noise = np.sqrt(fit.variance[len(fit.spares.entries) :].sum()) / len(darks)
    changes = np.vstack([fit.choice.doubts()[0] @ fit.effects, noise * layout.is_dark.numpy()])
    values = layout.values(torch.from_numpy(changes))
    # So many changes hold all that matters, and a large picture has no room for more.
    _, sizes, ways = torch.linalg.svd(values.nan_to_num(0), full_matrices=False)
    return layout.patterns.pseudo_inverse((sizes[:, None] * ways)[:8]).numpy()[None], shares
