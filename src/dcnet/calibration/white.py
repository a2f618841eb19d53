"""Divides a picture by that of a white target, to undo uneven light and the lamp's colour."""

from dataclasses import dataclass, replace

import numpy as np

from dcnet.errors import DcnetError
from dcnet.readers.recording import Recording

# A pixel of the white target must have this share of its band's brightest, and of its own noise.
_DIMMEST_SHARE, _DIMMEST_IN_NOISE = 0.02, 3


def with_bins_of(scene: Recording, white: Recording) -> Recording:
    """Another run, such as the white one, with the same bins as the scene and in its order."""
    bins, wanted, own = white.values.shape[1], scene.wavelengths, white.wavelengths
    if bins != scene.values.shape[1]:
        raise DcnetError(f"It has {bins} bins, and the scene {scene.values.shape[1]}.")
    if wanted is None or own is None:
        return replace(white, wavelengths=wanted, unit=scene.unit)
    places = own.argsort()[wanted.argsort().argsort()]
    width = np.ptp(wanted) / max(1, bins - 1)
    if white.unit != scene.unit or abs(own[places] - wanted).max() > width / 2:
        raise DcnetError(
            f"Its bins lie from {own.min():g} to {own.max():g} {white.unit}, and the "
            f"scene's from {wanted.min():g} to {wanted.max():g} {scene.unit}. They must agree."
        )
    return replace(white, values=white.values[:, places], wavelengths=wanted)


@dataclass(frozen=True)
class White:
    """The picture ([bands,] h, w) of a white target, and its standard deviation."""

    image: np.ndarray
    std: np.ndarray

    @property
    def lit(self) -> np.ndarray:
        """Which of its pixels got enough light to divide by."""
        floor = _DIMMEST_SHARE * self.image.max((-2, -1), keepdims=True).clip(min=0)
        return self.image > np.maximum(floor, _DIMMEST_IN_NOISE * self.std)

    @property
    def levels(self) -> np.ndarray:
        """(bands,), the mean light in each band; 1 where there is none."""
        levels = np.atleast_1d(abs(self.image).mean((-2, -1)))
        return np.where(levels > 0, levels, 1)

    @property
    def profile(self) -> np.ndarray:
        """(h, w), how the light of all bands varies over the picture. Its mean is about 1."""
        summed = self.image.reshape(-1, *self.image.shape[-2:]).sum(0)
        return summed.clip(min=_DIMMEST_SHARE * summed.max()) / summed.mean()

    def divide(self, images: np.ndarray) -> np.ndarray:
        """The reflectance of images (..., [bands,] h, w): 1 for white, and 0 where unlit."""
        if images.shape[-self.image.ndim :] != self.image.shape:
            raise DcnetError(
                f"The white run gives images of {self.image.shape}, the scene's {images.shape}. "
                "It must be one frame."
            )
        if not self.lit.any():
            raise DcnetError("The white run shows no light above its noise.")
        return np.divide(images, self.image, out=np.zeros_like(images), where=self.lit)

    def divide_std(self, images: np.ndarray, std: np.ndarray) -> np.ndarray:
        """The standard deviation of `divide(images)`, from both runs' noise; 1 where unlit."""
        std = np.hypot(std, self.divide(images) * self.std)
        return np.where(self.lit, self.divide(std), 1)
