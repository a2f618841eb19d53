"""`regions.csv` and `regions.png`: the numbers of each region, and where the regions lie."""

import csv
import io
from collections.abc import Iterator
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dcnet.imaging.picture import Picture
from dcnet.imaging.region_values import RegionValues
from dcnet.reports.drawing import png
from dcnet.reports.formats import spreadsheet_text
from dcnet.reports.sheet import band_axis, white_level
from dcnet.scoring.metrics import Z90
from dcnet.uncertainty.quantity import Quantity

_NUMBERS = ("mean", "total", "difference", "ratio")
_MOST_DRAWN, _LONGEST_NAME, _INCHES = 10, 18, 3.6


def regions_table(picture: Picture, found: RegionValues) -> str:
    """A row for each frame, band or material, and region. Each is set against the first."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    places = ["frame", "band", f"band_{picture.band_unit}", "material"]
    writer.writerow(["region", *places, "area", *(n + s for n in _NUMBERS for s in ("", "_std"))])
    centres = [""] * picture.bands if picture.band_centres is None else picture.band_centres
    bands = [(n, c and f"{c:.7g}", "") for n, c in enumerate(centres, 1)]
    writer.writerows(_rows(found, picture.frames, bands))
    if picture.materials and found.materials:
        materials = [("", "", spreadsheet_text(name)) for name in picture.materials.names]
        writer.writerows(_rows(found.materials, picture.frames, materials))
    return text.getvalue()


def _rows(found: RegionValues, frames: int, layers: list) -> Iterator[list]:
    means = found.reshape(frames, len(layers), -1)
    numbers = [means, means * found.area, means - means[..., :1], means / means[..., :1]]
    table = np.stack([x for number in numbers for x in (number.mean, number.std)], -1)
    table[:, :, 0, 4:] = np.nan
    regions = zip(map(spreadsheet_text, found.names), found.area, strict=True)
    places = product(range(1, frames + 1), layers, regions)
    for (frame, layer, (name, area)), row in zip(places, table.reshape(-1, 8), strict=True):
        yield [name, frame, *layer, *("" if np.isnan(x) else f"{x:.7g}" for x in (area, *row))]


def overall(picture: Picture, found: RegionValues) -> Quantity:
    """Each region's mean (K,) over all frames and bands."""
    means = found.reshape(picture.frames, picture.bands, -1)
    return _over_bands(picture, means).sum(0) / picture.frames


def _over_bands(picture: Picture, means: Quantity) -> Quantity:
    """From (frames, bands, K) to (frames, K). Light adds up, and reflectance averages."""
    lit = means[:, np.isfinite(means.mean).all((0, 2))]
    return lit.sum(1) / (lit.mean.shape[1] if picture.white else 1)


def regions_figure(picture: Picture, found: RegionValues) -> bytes:
    """The outlines on the picture, then the regions' means, spectra, time courses and materials."""
    names = [n if len(n) <= _LONGEST_NAME else n[: _LONGEST_NAME - 1] + "…" for n in found.names]
    names, frames, bands = names[:_MOST_DRAWN], picture.frames, picture.bands
    means = found.reshape(frames, bands, -1)[..., : len(names)]
    charts: list[tuple[str, str, np.ndarray | list[str], Quantity]] = []
    if bands > 1:
        charts.append(("spectra", *band_axis(picture), means.sum(0) / frames))
    if frames > 1:
        course = _over_bands(picture, means)
        charts.append(("time courses", "frame", np.arange(1, frames + 1), course))
    if picture.materials and found.materials:
        amounts = found.materials.reshape(frames, -1, len(found.names))[..., : len(names)]
        charts.append(("abundances", "", picture.materials.names, amounts.sum(0) / frames))
    charts = charts or [("means", "", ["regions"], means[0])]

    figure = Figure(figsize=(_INCHES * (1.5 + len(charts)), _INCHES))
    grid = {"left": 0.01, "right": 1 - 0.45 / (1.5 + len(charts)), "bottom": 0.15, "wspace": 0.3}
    first, *others = figure.subplots(1, 1 + len(charts), gridspec_kw=grid)
    outlines = _draw_outlines(first, picture, found.regions.weights[: len(names)])
    for axes, (title, axis, places, values) in zip(others, charts, strict=True):
        _draw_values(axes, places, values)
        unit = "mean abundance" if title == "abundances" else f"mean (units: {picture.units})"
        axes.set(xlabel=axis, ylabel=unit)
        axes.set_title(f"{title}, with 90% intervals", size=10)
    shown = f"first {len(names)} regions" if len(names) < len(found.names) else None
    legend = figure.legend(outlines, [""] * len(names), title=shown, loc="center right", fontsize=8)
    for label, name in zip(legend.get_texts(), names, strict=True):
        label.set_text(name)  # The legend itself would pass over a name that starts with _.
    return png(figure)


def _draw_outlines(axes: Axes, picture: Picture, weights: np.ndarray) -> list:
    image = picture.with_all_axes(picture.image).mean((0, 1))
    axes.imshow(image, "gray", vmin=0, vmax=white_level(image), interpolation="nearest")
    axes.set_axis_off()
    lines = []
    for number, region in enumerate(weights):
        inside, edges = np.pad(region >= region.max() / 2, 1), []
        for axis, step in enumerate([(0, 1), (1, 0)]):
            starts = np.argwhere(np.diff(inside, axis=axis)) - 0.5 - step
            edges.append(np.stack([starts, starts + step, starts * np.nan], 1).reshape(-1, 2))
        lines += axes.plot(*np.concatenate(edges).T[::-1], linewidth=1.5, color=f"C{number}")
    return lines


def _draw_values(axes: Axes, places: np.ndarray | list[str], values: Quantity) -> None:
    """`values` (places, K) as curves or, where the places are names, as points."""
    count = values.mean.shape[1]
    for number, (mean, reach) in enumerate(zip(values.mean.T, Z90 * values.std.T, strict=True)):
        colour = f"C{number}"
        if isinstance(places, list):
            beside = np.arange(len(places)) + 0.7 * ((number + 0.5) / count - 0.5)
            axes.errorbar(beside, mean, reach, fmt="o", color=colour, capsize=3, markersize=4)
            axes.set_xticks(range(len(places)), places, size=8)
            axes.set_xlim(-0.5, len(places) - 0.5)
        else:
            axes.plot(places, mean, linewidth=1.2, color=colour)
            axes.fill_between(places, mean - reach, mean + reach, color=colour, alpha=0.25, lw=0)
