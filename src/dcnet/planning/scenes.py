"""The scenes that a plan is tried on: the lab's own, or stand-ins for typical photographs."""

import math

import torch
from torch import Tensor

from dcnet.datasets import photos
from dcnet.datasets.images import resize
from dcnet.model.spectral import frequencies
from dcnet.optics.bases import Shape, dct

# Enough for a mean PSNR to 0.02 dB, if the scenes are equally hard. A lab's images are not.
_PIXELS_TRIED = 1 << 17
_OWN_SCENES_FOR_ONE = 4
# The upper edges of the frequency bands, in cycles a pixel. The first band is the mean alone.
_BAND_EDGES = (0, 1 / 32, 1 / 16, 0.124, 0.249, 0.374)
# The mean power in each other band, in dB, of the STL-10 sample's 4,600 training photographs at
# 16, 32 and 64 pixels a side: the logarithm is taken for each photograph, then averaged.
_TYPICAL_POWER = {
    16: (-3.1, -4.8, -9.3, -13.8, -21.1, -28.4),
    32: (3.6, -2.4, -8.0, -14.9, -22.1, -29.2),
    64: (7.0, -1.7, -8.6, -16.4, -24.2, -32.4),
}
# Added to those, in dB, so that the shipped network scores the stand-ins as it does those.
_ADJUSTMENT = {16: -0.5, 32: -0.2, 64: 0.75}
_TYPICAL_GREY = 0.44
# Those that show objects, as most scenes do.
_PHOTOS = tuple(name for name in photos.TRAINING_PHOTOS if name not in ("brick.png", "grass.png"))


def scene_count(shape: Shape) -> int:
    """The scenes that it takes to compare two cameras."""
    return min(256, max(1, _PIXELS_TRIED // math.prod(shape)))


def typical_scenes(shape: Shape) -> Tensor:
    """Crops (S, h, w) of scikit-image's photographs, each given a typical photograph's spectrum.

    The crops bring real edges, which a network makes use of. The spectrum sets the difficulty.
    Above 64 pixels a side, a scene is taken to be a wider view with the same detail in each pixel.
    """
    larger = shape[0] * 3 // 2, shape[1] * 3 // 2
    crops = photos.crops_of(_PHOTOS, scene_count(shape), larger)
    scenes = resize(crops, shape, "bilinear") / 255
    side = min(_TYPICAL_POWER, key=lambda side: abs(math.log(side**2 / math.prod(shape))))
    wanted = 10 ** ((torch.tensor([0, *_TYPICAL_POWER[side]]) + _ADJUSTMENT[side]) / 10)
    radius = torch.hypot(*frequencies(shape)).flatten()
    band = torch.bucketize(radius, torch.tensor(_BAND_EDGES, dtype=radius.dtype))
    sizes = band.bincount(minlength=len(wanted))
    # Clipping takes some of the power away, so the two steps alternate.
    for _ in range(3):
        cosines = dct(shape).forward(scenes)
        power = torch.zeros(len(scenes), len(wanted)).index_add(1, band, cosines.square())
        cosines *= (wanted * sizes / (power + 1e-12)).sqrt()[:, band]
        cosines[:, 0] = _TYPICAL_GREY * math.prod(shape) ** 0.5
        scenes = dct(shape).adjoint(cosines).clamp(0, 1)
    return scenes


def representatives(images: Tensor) -> Tensor:
    """Some of `images` (K, h, w), evenly spread from the smoothest to the most detailed.

    Their mean score is far nearer to that of all the images than a random sample's would be.
    """
    detail = images.diff(dim=1).square().mean((1, 2)) + images.diff(dim=2).square().mean((1, 2))
    count = min(len(images), _OWN_SCENES_FOR_ONE * scene_count((images.shape[1], images.shape[2])))
    return images[detail.argsort()[((torch.arange(count) + 0.5) * len(images) / count).long()]]
