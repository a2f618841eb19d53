"""A sweep's figures: curves, a heat map and a gallery."""

import math
import textwrap
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dcnet.jobs.sweep import Cell
from dcnet.reports.drawing import Panel, sheet
from dcnet.reports.scan_figure import density_panel
from dcnet.reports.table import Table

_GALLERY_COLUMNS = 6
_GALLERY_RUNS = 18
_ERROR_SCALE = 0.3
_COLOURS = [colormaps["tab20"](place) for place in (*range(0, 20, 2), *range(1, 20, 2))]
_DASHES = ["-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 3)), (0, (1, 3))]
_MARKERS = "os^Dv<>PX"
_AXES = {"alpha": "α (photons)", "photons": "total of photons", "budget": "budget"}


class _Curve(NamedTuple):
    """A curve's method, which sets its colour, and its level, which sets its line style."""

    method: str
    level: str


def curves(table: Table) -> Figure | None:
    """Mean PSNR against the light, or against M. None if no curve has two points."""
    plots: dict[str, dict[_Curve, list[tuple[float, float, float]]]]
    plots = defaultdict(lambda: defaultdict(list))
    by_m = table.experiment.x_axis == "M"
    for cell in table.cells:
        row, condition = cell.row, cell.condition
        axis = f"M, at a fixed {_AXES[condition.kind]}" if by_m else _AXES[condition.kind]
        x = cell.results.facts["patterns"] if by_m else condition.level
        trained = f"trained at α={row.settings.alpha.mean[0]:g}" * (row.series != row.family)
        level = ", ".join(filter(None, [trained, table.heading(condition, with_level=by_m)]))
        method = row.family if by_m or row.label == row.series else row.label
        error = (table.spread(cell) or 0.0) if table.seeds > 1 else 0.0
        if math.isfinite(x):
            plots[axis][_Curve(method, level)].append((x, table.scores(cell).mean(), error))
    if not any(len(points) > 1 for lines in plots.values() for points in lines.values()):
        return None
    figure = Figure(figsize=(7, 3.6 * len(plots)), layout="constrained")
    methods = list(dict.fromkeys(curve.method for lines in plots.values() for curve in lines))
    for axes, (axis, lines) in zip(
        figure.subplots(len(plots), squeeze=False).flat, plots.items(), strict=True
    ):
        _draw_lines(axes, lines, methods)
        axes.set(xlabel=axis, ylabel="PSNR (dB)")
    return figure


def _draw_lines(
    axes: Axes, lines: dict[_Curve, list[tuple[float, float, float]]], methods: list[str]
) -> None:
    levels = list(dict.fromkeys(curve.level for curve in lines if curve.level))
    # Curves that have no level keep the solid line for themselves.
    levels = [""] * any(not curve.level for curve in lines) + levels

    def of_method(method: str) -> dict:
        place = methods.index(method)
        return {"color": _COLOURS[place % 20], "marker": _MARKERS[place % 9], "markersize": 4}

    def of_level(level: str) -> dict:
        return {"linestyle": _DASHES[levels.index(level) % len(_DASHES)], "linewidth": 1.3}

    for curve, points in lines.items():
        x, mean, error = np.transpose(sorted(points))
        style = of_method(curve.method) | of_level(curve.level)
        axes.errorbar(x, mean, error if error.any() else None, capsize=2.5, **style)
    shown = dict.fromkeys(curve.method for curve in lines)
    keys = [Line2D([], [], **of_method(method)) for method in shown]
    keys += [Line2D([], [], color="0.3", **of_level(level)) for level in levels if level]
    names = [textwrap.fill(name, 26) for name in (*shown, *filter(None, levels))]
    axes.legend(
        keys,
        names,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
        fontsize=8,
        handlelength=3.2,
    )
    ticks = sorted({x for points in lines.values() for x, _, _ in points})
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{x:.7g}" for x in ticks])
    axes.minorticks_off()
    axes.grid(alpha=0.25)


def heat_map(table: Table) -> Figure:
    """Each cell's mean PSNR, coloured by how far it falls short of the best in its column."""
    rows = table.measured_rows().values()
    means = np.array([[entry.mean if entry else np.nan for entry in row] for row in rows])
    shortfall = np.nanmax(means, axis=0) - means
    figure = Figure(figsize=(9, 1.5 + 0.34 * len(means)), layout="constrained")
    axes = figure.subplots()
    drawn = axes.imshow(shortfall, "YlOrRd", vmin=0, vmax=4, aspect="auto")
    for (row, column), mean in np.ndenumerate(means):
        colour = "white" if shortfall[row, column] > 2.6 else "black"
        text = "" if np.isnan(mean) else f"{mean:.2f}"
        axes.text(column, row, text, ha="center", va="center", color=colour, size=9)
    axes.set_xticks(range(means.shape[1]), table.headings, size=9)
    axes.set_yticks(range(len(means)), [textwrap.shorten(label, 45) for label in table.labels])
    axes.set_title(textwrap.fill(f"PSNR (dB). {table.source}", 90), size=9)
    figure.colorbar(drawn, label="dB below the best", extend="max")
    return figure


def gallery(table: Table) -> Figure:
    """The truth beside each run's reconstruction, with error maps, at the middle condition."""
    reference, dataset = table.cells[0].results, table.cells[0].row.settings.dataset
    condition = table.conditions[(len(reference.alpha) - 1) // 2]
    cells = [
        cell
        for cell in table.cells
        if cell.condition == condition and cell.row.settings.dataset == dataset
    ][:_GALLERY_RUNS]
    shown = set.intersection(*(set(c.results.image_index[: len(c.results.truth)]) for c in cells))
    rows: list[list[Panel | None]] = []
    for index in sorted(shown)[: 3 if len(cells) <= _GALLERY_COLUMNS else 1]:
        truth = reference.truth[list(reference.image_index).index(index)]
        for first in range(0, len(cells), _GALLERY_COLUMNS):
            pairs = [_panels(cell, index) for cell in cells[first : first + _GALLERY_COLUMNS]]
            rows.append([Panel(truth, "truth"), *(image for image, _ in pairs)])
            *errors, last = (error for _, error in pairs)
            rows.append([None, *errors, replace(last, colour_bar=True, bar_label="absolute error")])
            rows += _where_masks_went(cells[first : first + _GALLERY_COLUMNS], index)
    protocol = table.cells[0].row.settings.protocol.name
    caption = f"{table.heading(condition)}; {dataset}, protocol {protocol}"
    return sheet(rows or [[Panel(np.ones((8, 8)), "no example in common")]], caption, inches=1.45)


def _where_masks_went(cells: list[Cell], index: int) -> list[list[Panel | None]]:
    """One more row, if any of the runs is adaptive."""
    maps = {
        column: cell.results.density[cell.level, list(cell.results.image_index).index(index)]
        for column, cell in enumerate(cells, 1)
        if cell.results.density is not None
    }
    if not maps:
        return []
    most, last = max(density.max() for density in maps.values()), max(maps)
    return [
        [density_panel(maps[c], most, c == last) if c in maps else None for c in range(last + 1)]
    ]


def _panels(cell: Cell, index: int) -> tuple[Panel, Panel]:
    place = list(cell.results.image_index).index(index)
    image, truth = cell.results.examples[cell.level, place], cell.results.truth[place]
    score = cell.results.psnr[cell.level, place]
    error = Panel(
        abs(image - truth), note=f"{score:.1f} dB", limits=(0, _ERROR_SCALE), colours="magma"
    )
    return Panel(image, textwrap.fill(cell.row.label, 18)), error
