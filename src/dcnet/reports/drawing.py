"""What all pictures share."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from matplotlib.text import Text


@dataclass(frozen=True)
class Panel:
    """An image (h, w) or (h, w, 3), with the text above and below it and its colour scale."""

    image: np.ndarray
    title: str = ""
    note: str = ""
    limits: tuple[float, float] = (0.0, 1.0)
    colours: str = "gray"
    colour_bar: bool = False


def sheet(rows: Sequence[Sequence[Panel]], caption: str = "", inches: float = 1.7) -> Figure:
    """Panels in a grid, with every pixel drawn sharp."""
    # Matplotlib's own layout engines take longer than the drawing.
    columns, (height, width) = max(map(len, rows)), rows[0][0].image.shape[:2]
    tall, gap = inches * min(2, height / width), 0.08
    above = [0.1 + 0.2 * max(len(p.title.splitlines()) for p in row) for row in rows]
    below = [0.25 * any(panel.note for panel in row) for row in rows]
    bar = 0.8 * any(row[-1].colour_bar for row in rows)
    size = (
        max(columns * (inches + gap) + gap + bar, 0.075 * len(caption)),
        sum(above) + sum(below) + tall * len(rows) + (0.35 if caption else gap),
    )
    figure, top = Figure(figsize=size), size[1]
    for row, space_above, space_below in zip(rows, above, below, strict=True):
        top -= space_above + tall
        for column, panel in enumerate(row):
            left = gap + column * (inches + gap)
            axes = figure.add_axes(
                (left / size[0], top / size[1], inches / size[0], tall / size[1])
            )
            low, high = panel.limits
            drawn = axes.imshow(
                panel.image, panel.colours, vmin=low, vmax=high, interpolation="nearest"
            )
            axes.set_axis_off()
            axes.text(
                0.5, 1.03, panel.title, size=10, ha="center", va="bottom", transform=axes.transAxes
            )
            axes.text(
                0.5, -0.03, panel.note, size=9, ha="center", va="top", transform=axes.transAxes
            )
            if panel.colour_bar:
                figure.colorbar(drawn, cax=axes.inset_axes((1.04, 0, 0.05, 1)))
        top -= space_below
    figure.text(gap / size[0], 0.1 / size[1], caption, size=9, color="0.35")
    return figure


def png(figure: Figure) -> bytes:
    """The figure as a PNG file's content. A dollar sign in a user's text is not mathematics."""
    for text in figure.findobj(Text):
        if "mathdefault" not in text.get_text():
            text.set_parse_math(not text.get_text())
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110, metadata={"Software": None})
    return buffer.getvalue()
