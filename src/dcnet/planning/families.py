"""The kinds of masks that a plan can use, each as a Camera for a given number of patterns."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from dcnet.model.spectral import SpectralPrior
from dcnet.optics.bases import make_basis
from dcnet.optics.camera import Camera
from dcnet.optics.orders import variance_order
from dcnet.optics.shifted import ShiftedBasis
from dcnet.optics.stored import basis_file, read_shifted
from dcnet.planning import design
from dcnet.planning.light import Light
from dcnet.runtime import seeded
from dcnet.storage import cached, digest, file_digest, write_atomically

FEWEST_PATTERNS = 16
_FEWEST_REFERENCES = 4


class Family(ABC):
    """Masks for images under `prior`, in this `light`."""

    name: str
    # How many patterns it likes for each of Walsh's, which is where the search starts.
    appetite = 1.0

    def __init__(self, prior: SpectralPrior, light: Light, seed: int) -> None:
        self.prior, self.light, self.seed = prior, light, seed
        self.shape, self.pixels = prior.shape, math.prod(prior.shape)

    def counts(self) -> list[int]:
        """The numbers of patterns to choose from: 16, 24, 32, 48, … as far as they fit."""
        ladder = (factor << power for power in range(3, 18) for factor in (2, 3))
        held = (c for c in ladder if c <= self.pixels and self.masks(c) <= self.light.max_masks)
        return [count for count in held if self.light.alpha(self.masks(count)) > 0]

    @abstractmethod
    def masks(self, count: int) -> int:
        """The masks that it takes to show `count` patterns."""

    @abstractmethod
    def camera(self, count: int) -> Camera:
        """A camera that shows `count` patterns, with no detector stated."""


class Walsh(Family):
    """Pairs of Walsh patterns, those of largest variance first."""

    name = "walsh"

    @cached_property
    def _ranked(self) -> tuple[Tensor, Tensor]:
        basis = make_basis("walsh", self.shape)
        variances = self.prior.coefficient_variances(basis)
        order = variance_order(basis, variances)
        return order, variances[order]

    def masks(self, count: int) -> int:
        return 2 * count

    def camera(self, count: int) -> Camera:
        return Camera(self.shape, self._ranked[0][:count])

    def explained(self, count: int) -> float:
        """The variance that `count` patterns explain, if their coefficients were independent."""
        noise, variances = self.light.noise(2 * count, self.pixels), self._ranked[1][:count]
        return float(
            (variances**2 / (variances + 2 * noise.variance(torch.tensor(self.pixels / 2)))).sum()
        )

    def suggested_count(self) -> int:
        """A quick estimate of the best number of patterns. A network uses more than theory does."""
        return min(max(self.counts(), key=self.explained) * 4 // 3, self.counts()[-1])


class _Shifted(Family):
    """Shifts of a few kernels, one reading each, with all-on and all-off references among them."""

    @abstractmethod
    def basis(self, count: int) -> ShiftedBasis:
        """`count` masks, and the all-on mask."""

    def masks(self, count: int) -> int:
        return count + 2 * _references(count)

    def camera(self, count: int) -> Camera:
        # Shuffled, so that a drift that escapes repair becomes noise, and not a false shading.
        shuffled = torch.randperm(count, generator=seeded(self.seed, "showing order"))
        # All on and all off take turns, far apart. The masks after an all-on one then show the
        # detector's tail, and with the two levels they show its response.
        references = torch.tensor([count, -1]).repeat(_references(count))[:, None]
        runs = [*shuffled.tensor_split(len(references) - 1), shuffled[:0]]
        order = torch.cat([part for pair in zip(references, runs, strict=True) for part in pair])
        return Camera(masks=self.basis(count), order=order)


def _references(count: int) -> int:
    """The pairs of references. They cost n / count of the time and leave an error of 1 / n."""
    return max(_FEWEST_REFERENCES, round(math.sqrt(count) / 3))


class Designed(_Shifted):
    """Kernels designed for the light. Each design is cached, so a killed search resumes."""

    name = "designed"
    appetite = 2.0
    compact = False

    def basis(self, count: int) -> ShiftedBasis:
        spectrum, noise = self.prior.spectrum, self.light.noise(self.masks(count), self.pixels)
        arguments = count, noise, self.seed, self.compact

        def write(path: Path) -> None:
            designed = ShiftedBasis(*design.design_kernels(spectrum, *arguments))
            write_atomically(path, basis_file(designed)[1])

        name = digest(spectrum.tolist(), arguments, file_digest(Path(design.__file__)))
        return cached(f"masks-{name}.npz", write, read_shifted)


class Compact(Designed):
    """Designed masks of one small spot each. They are the best in the dark, and the worst in room
    light or read noise.
    """

    name = "compact"
    compact = True


class Random(_Shifted):
    """Random kernels, with half of the mirrors on."""

    name = "random"

    def basis(self, count: int) -> ShiftedBasis:
        stride = design.stride_for(self.shape, count)
        size = count * math.prod(stride) // self.pixels, *self.shape
        return ShiftedBasis(torch.randint(2, size, generator=seeded(self.seed, "random")), stride)


class Raster(_Shifted):
    """One large pixel at a time: a square, or two squares side by side."""

    name = "raster"

    def counts(self) -> list[int]:
        return [count for count in super().counts() if count % 3]

    def basis(self, count: int) -> ShiftedBasis:
        area = self.pixels // count
        height = min(self.shape[0], max(area // self.shape[1], 1 << (area.bit_length() - 1) // 2))
        kernel = torch.zeros(1, *self.shape)
        kernel[:, :height, : area // height] = 1
        return ShiftedBasis(kernel, (height, area // height))


FAMILIES = {family.name: family for family in (Designed, Compact, Walsh, Raster, Random)}
