"""A colour preview of a spectral image."""

from dataclasses import dataclass

import numpy as np

# The CIE 1931 observer as sums of lopsided Gaussians (Wyman, Sloan and Shirley, 2013): for X, Y and
# Z, each lobe's height, its centre, and its widths below and above that, in nm.
_LOBES = (
    ((1.056, 599.8, 37.9, 31.0), (0.362, 442.0, 16.0, 26.7), (-0.065, 501.1, 20.4, 26.2)),
    ((0.821, 568.8, 46.9, 40.5), (0.286, 530.9, 16.3, 31.1)),
    ((1.217, 437.0, 11.8, 36.0), (0.681, 459.0, 26.0, 13.8)),
)
_XYZ_TO_SRGB = np.array(
    [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]]
)
_VISIBLE_NM = (400, 700)


@dataclass(frozen=True)
class Palette:
    """How bands become red, green and blue.

    Attributes:
        weights: (3, bands).
        title, legend: what the colours mean, in words.
        is_linear: whether the result is light, to be encoded as sRGB.
    """

    weights: np.ndarray
    title: str
    legend: str
    is_linear: bool = False

    @classmethod
    def of(cls, bands: int, wavelengths: np.ndarray | None) -> Palette:
        """True colour if most bands are visible; else the thirds of the range, as false colour."""
        if wavelengths is None and bands == 3:
            return cls(np.eye(3), "bands as colours", "red, green, blue: bands 1, 2, 3")
        if wavelengths is None:
            return _false_colour(np.arange(1, bands + 1), "bands {}")
        if np.mean((_VISIBLE_NM[0] <= wavelengths) & (wavelengths <= _VISIBLE_NM[1])) < 0.5:
            return _false_colour(wavelengths, "{} nm")
        widths = abs(np.gradient(wavelengths))
        within = wavelengths + widths * np.linspace(-0.45, 0.45, 10)[:, None]
        flat = _responses(np.arange(360.0, 830)).sum(1, keepdims=True)
        legend = f"CIE 1931 as sRGB, {wavelengths.min():.0f} to {wavelengths.max():.0f} nm"
        return cls(_responses(within).mean(1) * widths / flat, "true colour", legend, True)

    def mix(self, image: np.ndarray) -> np.ndarray:
        """From (..., bands, h, w) to (..., h, w, 3), not yet scaled."""
        return np.tensordot(image, self.weights.astype(np.float32), (-3, 1))

    def encode(self, colours: np.ndarray) -> np.ndarray:
        """Mixed colours in which white is 1, as values from 0 to 1 for a screen."""
        colours = colours.clip(0, 1)
        if not self.is_linear:
            return colours
        return np.where(colours < 0.0031308, 12.92 * colours, 1.055 * colours ** (1 / 2.4) - 0.055)


def _responses(wavelengths: np.ndarray) -> np.ndarray:
    """Linear sRGB (3, ...) of light of one wavelength each."""

    def lobe(height: float, centre: float, below: float, above: float) -> np.ndarray:
        width = np.where(wavelengths < centre, below, above)
        return height * np.exp(-0.5 * ((wavelengths - centre) / width) ** 2)

    return np.tensordot(_XYZ_TO_SRGB, [sum(lobe(*one) for one in lobes) for lobes in _LOBES], 1)


def _false_colour(places: np.ndarray, unit: str) -> Palette:
    weights, ranges = np.zeros((3, len(places))), []
    for channel, part in enumerate(np.array_split(np.argsort(places)[::-1], 3)):
        if len(part):
            weights[channel, part] = 1 / len(part)
            ends = dict.fromkeys(f"{places[place]:.0f}" for place in (part[-1], part[0]))
            ranges.append(f"{'RGB'[channel]} {'-'.join(ends)}")
    return Palette(weights, "false colour", unit.format(", ".join(ranges)))
