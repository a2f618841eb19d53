"""What is known of a camera so far."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from dcnet.optics.bases import Basis
from dcnet.optics.matrices import frequencies
from dcnet.optics.orders import is_named

Order = str | Path | Sequence[int] | np.ndarray | Tensor
Masks = str | Path | np.ndarray | Tensor | Basis
PerBin = float | Sequence[float] | np.ndarray
Spread = float | str | Path | Sequence[Sequence[float]] | np.ndarray | Tensor

# The facts of the bench, which any masks can have.
BENCH_FACTS = ("carry_over", "saturation", "blur", "leak")


@dataclass(frozen=True, eq=False)
class CameraFacts:
    """The arguments of `Camera`, as far as a user or a file states them. The rest are None."""

    size: tuple[int, int] | None = None
    order: Order | None = None
    M: int | None = None
    ratio: float | None = None
    basis: str | None = None
    masks: Masks | None = None
    variable: str | None = None
    ties: str | None = None
    transposed: bool | None = None
    readings: str | None = None
    steps: int | tuple[float, ...] | None = None
    blocks: tuple[int, int] | None = None
    tile: tuple[int, int] | None = None
    gain: PerBin | None = None
    dark: PerBin | None = None
    read_noise: PerBin | None = None
    carry_over: float | None = None
    saturation: float | None = None
    blur: Spread | None = None
    leak: float | None = None

    def known(self) -> dict[str, Any]:
        """The stated facts, so that `Camera(**facts.known())` takes the defaults for the rest."""
        return {name: value for name, value in vars(self).items() if value is not None}

    @property
    def step_count(self) -> int | None:
        return len(self.steps) if isinstance(self.steps, tuple) else self.steps

    @property
    def order_column(self) -> str | None:
        """The order, if it is neither a named one nor a file, and so lies in the readings' file."""
        is_text = isinstance(self.order, str) and not is_named(self.order)
        return str(self.order) if is_text and not Path(str(self.order)).suffix else None

    def unordered(self) -> CameraFacts:
        """These facts without any that say which patterns were shown when."""
        return replace(self, order=None, ties=None, transposed=None, M=None)

    def of_bench(self) -> dict[str, Any]:
        """The stated ones among `BENCH_FACTS`."""
        return {name: value for name, value in self.known().items() if name in BENCH_FACTS}

    def overridden_by(self, other: CameraFacts) -> CameraFacts:
        """These facts, less those that `other` states or makes meaningless, and `other`'s."""
        stated = other.known()
        outdated: list[str] = []
        if stated.keys() & {"M", "ratio"}:
            outdated += ["M", "ratio"]
        if "order" in stated:
            outdated += ["ties", "transposed", *["tile"] * is_named(other.order)]
        if "masks" in stated:
            outdated += ["basis", "variable", "steps", "tile"]
        if stated.get("basis") not in (None, "matrix", self.basis):
            outdated += ["masks", "variable", "steps"]
        if "steps" in stated or "readings" in stated:
            outdated += ["steps", "readings"]
        if "size" in stated and "order" not in stated and not self.tile:
            stated["order"] = self._order_for_any_size(stated["size"])
        return replace(self, **{**dict.fromkeys(outdated), **stated})

    def _order_for_any_size(self, size: Any) -> Order | None:
        """The order, as pairs (u, v) if it lists indices u w + v, which hold only for one width."""
        if self.order is None or isinstance(self.order, str | Path) or self.masks is not None:
            return self.order
        listed = np.asarray(self.order)
        if self.size is None or listed.ndim != 1 or (np.asarray(size) == self.size).all():
            return self.order
        rows = np.divmod(listed, self.size[1])
        if self.steps:
            return np.stack(
                [frequencies(n).numpy()[r] for n, r in zip(self.size, rows, strict=True)], 1
            )
        return np.stack(rows, 1)
