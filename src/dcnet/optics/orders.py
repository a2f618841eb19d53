"""Orders in which to show the patterns of a basis."""

import torch
from torch import Tensor

from dcnet.errors import DcnetError
from dcnet.optics.bases import Basis
from dcnet.runtime import seeded


def variance_order(basis: Basis, variances: Tensor) -> Tensor:
    """Patterns by falling variance per unit norm, given each coefficient's `variances` (K,)."""
    return (variances / basis.norms.value).argsort(descending=True, stable=True)


def fixed_order(name: str, basis: Basis) -> Tensor:
    """All K indices in an order that needs no data.

    With (u, v) a pattern's row down and across, which for Walsh patterns is its sequency:

    - `natural`: as the basis lists them, row by row;
    - `zigzag`: (0,0), (0,1), (1,0), (2,0), (1,1), (0,2), …;
    - `square`: by max(u, v), so that every prefix fills a low-frequency square;
    - `cake`: cake-cutting, by the number of constant pieces (u + 1)(v + 1);
    - `random`: the first pattern, then one fixed shuffle of the rest.
    """
    if name == "natural":
        return torch.arange(basis.count)
    if name == "random":
        shuffled = 1 + torch.randperm(basis.count - 1, generator=seeded("order"))
        return torch.cat([shuffled.new_zeros(1), shuffled])
    if basis.name == "matrix":
        raise DcnetError(f"A matrix has no {name} order. Choose natural, variance or random.")
    u, v = torch.cartesian_prod(*map(torch.arange, basis.shape)).T
    zigzag = ((u + v) * max(basis.shape) + torch.where((u + v) % 2 == 1, u, v)).argsort()
    keys = {"zigzag": u + v, "square": torch.maximum(u, v), "cake": (u + 1) * (v + 1)}
    if name not in keys:
        raise DcnetError(f"Unknown order {name!r}. Choose natural, random, {', '.join(keys)}.")
    return zigzag[keys[name][zigzag].argsort(stable=True)]
