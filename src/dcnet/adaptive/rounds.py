"""Chooses the pairs of one round: those that take the most from the picture's error.

A pattern whose error has the variance v, read once more with the noise ν, is left with
1 / (1/v + 1/ν). A round spends its pairs where that gains most, down to a common level, so that it
repeats a pattern where the noise is worse than the detail that is still missing.
"""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from dcnet.adaptive.forecast import Forecast, typical_variances
from dcnet.optics.measurement import Measurement
from dcnet.optics.tiles import TiledBasis, TiledPairs
from dcnet.runtime import seeded

# Every tile gets its coarsest patterns, up to this share of an average tile's number. Otherwise a
# tile that looked empty at first would never be looked at again.
EVEN_SHARE = 0.25
FIRST_PAIRS = 3
# A tile that may hold a faint spot gets them up to this share.
_FOR_A_SPOT = 2.0
# Such a tile lies between these numbers of standard deviations, with so many times the excess
# power of the tiles around it.
_SUSPECT, _PLAIN_TO_SEE, _ALONE = 3.0, 40.0, 4.0
# Stripes are tried in this share of the tiles, and followed where they hold the next of the detail.
_SENTINEL_SHARE, _RULING_SHARE = 0.1, 0.45
# A mixture of spectral bands counts if its power is so many times that of its noise.
_CLEAR, _MOST_MIXTURES = 3.0, 4
_BISECTIONS = 24


@dataclass(frozen=True)
class Findings:
    """What a scan has measured, by tile (T, n), for patterns of unit norm.

    Attributes:
        values: (mixtures, T, n), zero where nothing was measured.
        noise: their summed variance, and infinite there.
        next_noise: the variance that one more pair would have.
        scale: what the values were divided by.
    """

    basis: TiledBasis
    values: Tensor
    noise: Tensor
    next_noise: Tensor
    scale: float

    @classmethod
    def of(cls, measured: Measurement, layout: TiledPairs) -> Findings:
        """From a measurement (bands, M)."""
        basis, patterns, tiles = layout.basis, layout.patterns, layout.visits.numel()
        usable = measured.variance.isfinite().all(0)
        values, variance = (
            t.double().where(usable, 0) for t in (measured.values, measured.variance)
        )
        scale = values.abs().max() + variance.max().sqrt() + 1e-100
        mixing = _mixtures(values[:, tiles:], variance[:, tiles:].mean(1).nan_to_num(0))
        values, variance = mixing @ values / scale, mixing.square().sum(0) @ variance / scale**2
        # Even without noise, a pattern must in the end be worth showing again.
        variance = variance + 1e-16
        norms = basis.own.norms.value
        once = (variance * layout.repeats.value)[:tiles]
        once = once.where(usable[:tiles], once.max())
        noise = basis.by_tile(patterns.zero_fill(variance * usable)) / norms
        return cls(
            basis,
            (basis.by_tile(patterns.zero_fill(values)) / norms.sqrt()).float(),
            noise.where(noise > 0, torch.inf).float(),
            (once[:, None] / norms).float(),
            float(scale),
        )


def _mixtures(values: Tensor, noise: Tensor) -> Tensor:
    """The weights (K, bands) of the mixtures that hold detail. A plain sum would hide colours."""
    powers, ways = torch.linalg.eigh(values @ values.T / max(1, values.shape[1]))
    is_clear = powers > _CLEAR * (ways.square().T @ noise)
    is_clear[-1] = True
    return ways.T[is_clear][-_MOST_MIXTURES:]


def coarsest(basis: TiledBasis, pairs: int) -> Tensor:
    """The places (pairs,) within a tile of the patterns that typical scenes are strongest in."""
    return typical_variances(basis)[1:].argsort(descending=True, stable=True)[:pairs] + 1


def even_round(basis: TiledBasis, count: int) -> Tensor:
    """`count` patterns: the coarsest of every tile, and all of them again if they run out."""
    by_tile = basis.by_tile(torch.arange(basis.count))
    patterns = by_tile[:, coarsest(basis, -(-count // len(by_tile)))].T.flatten()
    return patterns[torch.arange(count) % len(patterns)]


def next_round(
    found: Findings, forecast: Forecast, count: int, shown: int, importance: Tensor | float = 1.0
) -> Tensor:
    """The patterns (count,) to show next.

    Args:
        shown: the pairs so far.
        importance: (T, n), how much each pattern's error counts.
    """
    basis, noise = found.basis, found.next_noise
    errors = forecast.errors(found.values, found.noise, basis).nan_to_num(0)
    by_tile = basis.by_tile(torch.arange(basis.count))
    average = (shown + count) / len(by_tile)
    even = coarsest(basis, max(FIRST_PAIRS, int(_FOR_A_SPOT * average)))
    due = torch.where(_may_hold_spot(found), len(even), max(FIRST_PAIRS, int(EVEN_SHARE * average)))
    is_due = (torch.arange(len(even)) < due[:, None]) | (
        _sentinels(basis) | _beside_rulings(found)
    )[:, even]
    is_owed = found.noise[:, even].isinf() & is_due
    owed = by_tile[:, even].T[is_owed.T][:count]
    errors[:, even] = errors[:, even].where(~is_owed, 1 / (1 / errors + 1 / noise)[:, even])
    # A tile's mean comes with every one of its pairs.
    details = torch.broadcast_tensors(errors, noise, torch.as_tensor(importance))
    chosen = _best(count - len(owed), *(t[:, 1:].flatten() for t in details))
    return torch.cat([owed, by_tile[:, 1:].flatten()[chosen]])


@lru_cache(maxsize=2)
def _sentinels(basis: TiledBasis) -> Tensor:
    """Which patterns (T, n) are shown whatever the forecast: stripes and checks, in a few tiles.

    A ruling that is aligned with the pixels lies in one pattern, and looks plain in all others.
    """
    down, across = torch.cartesian_prod(*map(torch.arange, basis.tile)).T
    ranks = torch.rand(len(basis.means), len(down), generator=seeded("sentinels")).argsort(0)
    is_chosen = ranks < round(_SENTINEL_SHARE * len(ranks))
    return is_chosen & ((down == 0) | (across == 0) | (down == across))


def _beside_rulings(found: Findings) -> Tensor:
    """Which patterns (T, n) hold much of the detail of a tile nearby, although they are fine."""
    energy = (found.values.square().sum(0) - _SUSPECT**2 * found.noise).clamp(min=0)
    is_ruling = energy > _RULING_SHARE * found.values[..., 1:].square().sum((0, 2))[:, None]
    is_ruling[:, [0, *coarsest(found.basis, FIRST_PAIRS)]] = False
    grid = is_ruling.T.unflatten(1, found.basis.tiles).float()
    return functional.max_pool2d(grid, 3, 1, 1).flatten(1).T > 0


def _may_hold_spot(found: Findings) -> Tensor:
    """Which tiles (T,) stand faintly out of the noise, and out of a plain field around them.

    A faint spot adds little to the picture's error, but it may be what the user is looking for.
    """

    def around(numbers: Tensor) -> Tensor:
        grid = functional.pad(numbers.view(-1, *found.basis.tiles), (1, 1, 1, 1), value=torch.nan)
        return grid.unfold(1, 3, 1).unfold(2, 3, 1).flatten(-2).nanmedian(-1).values.flatten(1)

    means, details = found.values[..., 0], found.values[..., 1:]
    squares = torch.cat([(means - around(means))[..., None], details], -1).square().sum(0)
    known = found.noise.isfinite().sum(-1)
    excess = (squares / found.noise).sum(-1) - known
    is_faint = (excess > _SUSPECT * (2 * known).sqrt()) & (excess < _PLAIN_TO_SEE**2)
    return is_faint & (excess > _ALONE * around(excess)[0])


def _best(count: int, errors: Tensor, noise: Tensor, importance: Tensor) -> Tensor:
    """The places (count,) that gain most, each as often as it should be shown."""
    gains = importance * errors / (1 + noise / errors)
    places = gains.topk(min(count, len(gains)), sorted=False).indices
    if not count:
        return places
    noise, importance = noise[places].double(), importance[places].double()
    # In units of one reading, the precision is p, and the next one gains ν / (p (p + 1)).
    precision, worth = noise / errors[places].clamp(min=1e-30), importance * noise

    def repeats(level: Tensor) -> Tensor:
        return ((0.25 + worth / level.exp()).sqrt() + 0.5 - precision).floor().clamp(0, count)

    high = (worth / (precision * (precision + 1))).max().log() + 1
    low = (worth / (precision + count + 1) ** 2).max().log()
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (low, middle) if repeats(middle).sum() < count else (middle, high)
    sure, ties = repeats(high).long(), (repeats(low) - repeats(high)).long()
    return torch.cat([places.repeat_interleave(sure), places.repeat_interleave(ties)])[:count]
