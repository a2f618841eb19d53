"""Weighted sums of a scene, such as a region's mean, taken from the readings.

A picture f* shrinks whatever could be noise, so its sum ⟨w, f*⟩ can be far off with no sign of it.
Let Pᵀa be the part of w that the patterns measure, and u = w - Pᵀa the rest. The estimate is

    ⟨w, f*⟩ + ⟨a, m - P f*⟩ = ⟨w, f⟩ + ⟨a, noise⟩ + ⟨u, f* - f⟩.

The first error is known exactly, whatever the scene. Only the second rests on the picture.

People draw regions along the edges of things, so the scene may well step along the outline of w,
more sharply than any picture shows. That gives another account of ⟨u, f⟩: the step's own, with its
height fitted to the readings. The two count equally, and half their gap is one more error.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from dcnet.optics.measurement import Measurement
from dcnet.runtime import chunks, seeded
from dcnet.uncertainty.error_field import NOISE_LEVELS, ErrorField, field_of

# The noise is taken to be at least so many times weaker than the finest detail that was measured.
# Then a keeps 90% even of that detail, and still leaves out what masks see only through much noise.
_CLEARNESS = 10.0
# Pixels that lie a multiple of this apart, down and across, share a variable of the unseen error.
_PERIOD = 16


@dataclass(frozen=True)
class Sums:
    """K sums of each of n images, and how far standard normal variables move them.

    Attributes:
        values: (n, K).
        noise: (n, K, K). Each image has variables of its own.
        unseen: (n, K, variables). All pictures of one size share these variables.
        edge: (n, K). All pictures share one variable for each region.
    """

    values: Tensor
    noise: Tensor
    unseen: Tensor
    edge: Tensor

    @property
    def std(self) -> Tensor:
        return torch.cat([self.noise, self.unseen, self.edge[..., None]], 2).norm(dim=2)


def weighted_sums(measured: Measurement, scenes: Tensor, variance: Tensor, weights: Tensor) -> Sums:
    """The sums under `weights` (K, h, w) of the scenes behind `measured` (n, M).

    Args:
        scenes, variance: (n, h, w), a method's pictures, and the variance of their pixels.
    """
    field, count = field_of(measured.patterns), len(weights)
    noise = field.noise(measured)
    power = field.power(variance, noise)
    # Images of about the same noise, with the same lost readings, share their a.
    finest = field.spectrum.flatten().topk(min(len(field.patterns), field.spectrum.numel())).values
    levels = (noise / power.mean((1, 2))).nan_to_num(0)
    levels = levels.clamp(max=finest[-1] / _CLEARNESS).clamp(min=NOISE_LEVELS[0])
    kinds = torch.cat([levels.log2().floor()[:, None], measured.variance.isfinite()], 1)
    kinds, kind_of = kinds.to(torch.int8).unique(dim=0, return_inverse=True)

    found = Sums(
        *(torch.empty(len(scenes), count, *n).double() for n in ((), (count,), (_PERIOD**2,), ()))
    )
    for number, kind in enumerate(kinds.double()):
        reading, rest, step = _split(field, weights.double(), 2 ** kind[0] / kind[1:])
        images = (kind_of == number).nonzero()[:, 0]
        for part in (images[p] for p in chunks(len(images), (count, len(field.patterns)))):
            own = measured[part]
            values = own.where_usable(own.values).double()
            pictured = scenes[part].flatten(1).double() @ rest.flatten(1).T
            found.edge[part] = (values @ step.T - pictured) / 2
            found.values[part] = values @ reading.T + pictured + found.edge[part]
            noisy = (reading + step / 2) * own.where_usable(own.variance).sqrt()[:, None]
            sizes, directions = torch.linalg.eigh(noisy @ noisy.mT)
            found.noise[part] = directions * sizes.clamp(min=0).sqrt()[:, None]
        spread = field.coloured(rest).float()
        for part in (images[p] for p in chunks(len(images), field.patterns.shape)):
            found.unseen[part] = _unseen(spread, power[part], field.detail(scenes[part]))
    return found


def _split(field: ErrorField, weights: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """a (K, M) and u (K, h, w), as the exact stage would choose them under `noise` (M,).

    The third (K, M) takes the readings to ⟨u, c w⟩, for the likeliest height c of a step.
    """
    patterns = field.patterns

    def solved(targets: Tensor, tolerance: float) -> Tensor:
        variance = (noise * field.profile.value).expand_as(targets)
        return field.prior.solve(targets, variance, False, tolerance)

    reading = solved(patterns.forward(field.coloured(weights, 2)), 1e-6)
    rest, seen = weights - patterns.adjoint(reading), patterns.forward(weights)
    height = solved(seen, 1e-4)
    share = (rest * weights).sum((1, 2)) / (height * seen).sum(1).clamp(min=1e-300)
    return reading, rest, height * share[:, None]


def _unseen(spread: Tensor, power: Tensor, detail: Tensor) -> Tensor:
    """The error ⟨C^½ u, √p · white noise⟩, shaped (n, K, variables), for `spread` = C^½ u.

    The white noise is each picture's own detail with random signs, which is a wild bootstrap. So
    the error is shared by bands, frames and runs just as far as they look alike at that place.
    """
    signs = torch.randint(2, spread.shape[1:], generator=seeded("unseen")) * 2 - 1
    padding = [0, -spread.shape[2] % _PERIOD, 0, -spread.shape[1] % _PERIOD]
    tiles = [
        functional.pad(images, padding).unflatten(2, (-1, _PERIOD)).unflatten(1, (-1, _PERIOD))
        for images in (signs * detail * power.sqrt(), spread)
    ]
    directions = torch.einsum("nyixj,kyixj->nkij", *tiles).flatten(2).double()
    sizes = (power.flatten(1) @ spread.flatten(1).square().T).sqrt()
    return functional.normalize(directions, dim=2, eps=1e-300) * sizes[..., None]
