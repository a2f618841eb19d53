"""What `Picture.measure` returns."""

from typing import Any

import numpy as np

from dcnet.errors import DcnetError
from dcnet.imaging.regions import Regions
from dcnet.uncertainty.quantity import Quantity


class RegionValues(Quantity):
    """The mean of each of K regions, (..., K), after any axes of frames and bands.

    Attributes:
        mean, std, covariance: as for any `Quantity`, in the picture's units.
        regions: their names and weights.
        materials: after unmixing, the same for the abundances: ([frames,] materials, K).
    """

    def __init__(
        self, means: Quantity, regions: Regions, materials: RegionValues | None = None
    ) -> None:
        super().__init__(means.mean, means.errors)
        self.regions, self.materials = regions, materials

    @property
    def names(self) -> list[str]:
        return self.regions.names

    @property
    def area(self) -> np.ndarray:
        """(K,), the sum of each region's weights: for a mask, its number of pixels."""
        return self.regions.area

    @property
    def total(self) -> np.ndarray:
        """The sum over each region."""
        return self.mean * self.area

    @property
    def total_std(self) -> np.ndarray:
        return self.std * self.area

    @property
    def totals(self) -> RegionValues:
        """`total`, with its errors, to calculate with. Its `.mean` is `total`."""
        return RegionValues(self * self.area, self.regions)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __getitem__(self, index: Any) -> Quantity:
        """Any index that NumPy takes. Its last part may be a region's name."""
        *leading, name = index if isinstance(index, tuple) and index else [index]
        if not isinstance(name, str):
            return super().__getitem__(index)
        if name not in self:
            raise DcnetError(f"There is no region {name!r}. Choose {', '.join(self.names)}.")
        return super().__getitem__((..., self.names.index(name)))[tuple(leading)]
