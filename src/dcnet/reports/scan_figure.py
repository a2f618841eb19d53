"""Where the masks of adaptive scans went."""

import numpy as np

from dcnet.reports.drawing import Panel, png, sheet

MASKS_FIGURE = "masks.png"


def density_panel(density: np.ndarray, most: float, with_bar: bool) -> Panel:
    """The pairs that were shown for each pixel (h, w), on a scale from 0 to `most`."""
    label = "pairs of masks a pixel"
    return Panel(density, limits=(0, most), colours="viridis", colour_bar=with_bar, bar_label=label)


def scan_figure(images: np.ndarray, densities: np.ndarray, title: str) -> bytes:
    """Pictures (n, h, w), each above the masks that it took."""
    most, last = densities.max(), len(densities) - 1
    above = [Panel(image, limits=(0, max(image.max(), 1e-30))) for image in images]
    below = [density_panel(density, most, n == last) for n, density in enumerate(densities)]
    return png(sheet([above, below], title, inches=2.6 if not last else 1.7))
