"""Forecasts how wrong the picture would be in each pattern, without making the picture.

Detail comes in clusters: a pattern is strong where its neighbours are, in frequency and in the
tiles around. A small network turns the local means of what was measured into a variance. It has
learnt the errors that the shipped reconstruction leaves, so it does not ask for what that guesses.
`scripts/train_forecast.py` makes its weights.
"""

import math
from functools import cache, lru_cache

import torch
from torch import Tensor, nn

from dcnet.model.spectrum import power_law
from dcnet.optics.bases import Shape
from dcnet.optics.matrices import gaussian_means
from dcnet.optics.tiles import TiledBasis
from dcnet.runtime import with_shipped_weights

# Each mean reaches so far in frequency (down, across), and over so many tiles (down, across).
_OWN, _AROUND, _EVERYWHERE = 0.0, 0.8, math.inf
_REACHES = {
    ("near", "near"): [(_OWN, _OWN), (_AROUND, _OWN), (_AROUND, _AROUND), (_EVERYWHERE,) * 2],
    ("octave", "octave"): [(_OWN, _OWN), (_AROUND, _AROUND), (_EVERYWHERE,) * 2],
    ("same", "octave"): [(_OWN, _OWN)],
    ("octave", "same"): [(_OWN, _OWN)],
    ("same", "same"): [(_AROUND, _AROUND)],
}
CLUES = 3 * sum(map(len, _REACHES.values())) + 8
_WIDTH = 48
# As a share of the scene's mean power: less detail or noise than this is as good as none.
_FAINTEST = 1e-5
_CACHED_PATTERNS = 1 << 13


@lru_cache(maxsize=32)
def _in_frequency(count: int, reach: str) -> Tensor:
    steps = torch.arange(float(count))
    places = {"same": 10 * steps, "near": steps, "octave": 2 * (steps + 2).log()}[reach]
    weights = torch.exp(-0.5 * (places[:, None] - places).square().clamp(max=40))
    return weights / weights.sum(1, keepdim=True)


def _over_tiles(maps: Tensor, reach: tuple[float, float]) -> Tensor:
    """Local means of `maps` (C, rows, columns, patterns of a tile)."""
    if reach[0] == _EVERYWHERE:
        return maps.mean((1, 2), keepdim=True)
    if reach[0]:
        maps = (gaussian_means(maps.shape[1], reach[0]).float() @ maps.flatten(2)).view_as(maps)
    return gaussian_means(maps.shape[2], reach[1]).float() @ maps if reach[1] else maps


@lru_cache(maxsize=4)
def typical_variances(basis: TiledBasis) -> Tensor:
    """Those of one tile's patterns, at unit norm, in a scene of which nothing is known."""
    shape = (max(64, 2 * basis.tile[0]), max(64, 2 * basis.tile[1]))
    wide = TiledBasis(basis.name, shape, basis.tile)
    variances = wide.on_cosines.weighted_norms(power_law(shape)) / wide.norms.value
    variances = wide.by_tile(variances).mean(0).float()
    variances[0] = variances[1:].max()
    return variances


def clues_of(values: Tensor, noise: Tensor, basis: TiledBasis) -> tuple[Tensor, Tensor]:
    """What the forecast is told of each pattern (CLUES, T, n), and the unit (n,) of its answers.

    Args:
        values: (images, T, n), by tile, for patterns of unit norm. Their power is added up.
        noise: (T, n), the variance of that noise; infinite where nothing was measured.
    """
    typical, is_known = typical_variances(basis), noise.isfinite()
    grid: Shape = basis.tiles
    means = values[..., 0].unflatten(1, grid)[..., None]
    energy = values.square().sum(0)
    # A tile's mean says little, but its step to the tiles around shows edges.
    energy[:, 0] = (means - _over_tiles(means, (_AROUND, _AROUND))).square().sum(0).flatten()
    unit = (energy + noise)[:, 1:][is_known[:, 1:]].sum() / (typical * is_known)[:, 1:].sum()
    unit = typical * (unit.nan_to_num(0) + 1e-14 * means.square().mean() + 1e-30)
    energy, noise = energy / unit, (noise / unit).where(is_known, 0)
    weights = is_known / (1 + noise).square()
    maps = torch.stack([weights, weights * energy, weights * noise])

    clues = torch.empty(CLUES, *grid, len(typical))
    parts = iter(clues[:-8].split(3))
    for (down, across), reaches in _REACHES.items():
        near = maps.view(-1, *basis.tile)
        near = near if across == "same" else near @ _in_frequency(basis.tile[1], across).T
        near = near if down == "same" else _in_frequency(basis.tile[0], down) @ near
        for reach in reaches:
            sums, part = _over_tiles(near.view(3, *grid, -1), reach), next(parts)
            part[0] = sums[0] + 1e-6
            part[1:] = sums[1:] / part[0] + _FAINTEST
    brightness = means.square().sum(0) / unit.max()
    sizes = torch.cartesian_prod(*(torch.arange(float(side)) for side in basis.tile)).T + 1
    own = [energy + _FAINTEST, noise + _FAINTEST, 1 + 100 * is_known]
    alike = [brightness + _FAINTEST, typical, sizes.amax(0) ** 2, sizes.amin(0) ** 2, len(typical)]
    for clue, found in zip(clues[-8:], [*(m.view(*grid, -1) for m in own), *alike], strict=True):
        clue[:] = found
    return clues.log_().div_(4).flatten(1, 2), unit


class Forecast(nn.Module):
    """From the clues of each pattern, the variance of the picture's error in it."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(CLUES, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU(),
            nn.Linear(_WIDTH, 2),
        )  # fmt: skip

    def forward(self, clues: Tensor, noise: Tensor) -> Tensor:
        """From (..., CLUES) and the variance (...,) of the readings, in the same unit as that."""
        unmeasured, kept = self.layers(clues).unbind(-1)
        return 1 / (torch.exp(-4 * unmeasured.clamp(-6, 4)) + kept.tanh().exp() / noise)

    @torch.no_grad()
    def errors(self, values: Tensor, noise: Tensor, basis: TiledBasis) -> Tensor:
        """The variance (T, n) of each pattern's error. The arguments are those of `clues_of`."""
        clues, unit = clues_of(values, noise, basis)
        rows, noises = clues.flatten(1).T, (noise / unit).flatten()
        parts = map(self, rows.split(_CACHED_PATTERNS), noises.split(_CACHED_PATTERNS), strict=True)
        return torch.cat(list(parts)).view_as(noise) * unit


@cache
def shipped_forecast() -> Forecast:
    return with_shipped_weights(Forecast, "forecast.pt")
