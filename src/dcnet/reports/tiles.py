"""Lays images out in a titled grid with Pillow, many times faster than Matplotlib would."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_SIDE, _GAP, _LINE, _BAR = 256, 8, 22, 56
# One palette serves a whole sheet: greys from black to white, then a scale of heat.
_WHITE, _HEATS = 191, 64
_HEAT = np.array([[0, 0, 4], [80, 18, 123], [182, 54, 121], [251, 136, 97], [252, 253, 191]])


@dataclass(frozen=True)
class Tile:
    """A grey (h, w) or colour (h, w, 3) image from 0 to `top`, with text above and below.

    Attributes:
        is_heat: whether to show it on a colour scale. The last tile of a row gets its key.
        marks: pixels (row, column) to number from 1.
    """

    image: np.ndarray
    title: str = ""
    note: str = ""
    top: float = 1.0
    is_heat: bool = False
    marks: Sequence[tuple[int, int]] = ()


def grid(rows: Sequence[Sequence[Tile]], caption: str, side: int = _SIDE) -> Image.Image:
    """The tiles, each about `side` pixels large with every pixel sharp, above a caption."""
    shape = rows[0][0].image.shape[:2]
    zoom = max(1, round(side / max(shape)))
    (height, width), columns = (zoom * n for n in shape), max(map(len, rows))
    cell = max(width, side) + _GAP
    steps = [_LINE + height + _LINE * any(tile.note for tile in row) for row in rows]
    size = (max(columns * cell + _GAP + _BAR, _text(caption).width + 2 * _GAP), sum(steps) + _LINE)
    page, y = Image.new("L", size, _WHITE), _LINE
    colours = []
    for row, step in zip(rows, steps, strict=True):
        for column, tile in enumerate(row):
            x = _GAP + column * cell
            if tile.image.ndim == 3:
                colours.append((_pixels(tile, 255, 0, zoom), (x, y)))
            else:
                levels = (_HEATS - 1, _WHITE + 1) if tile.is_heat else (_WHITE, 0)
                page.paste(_pixels(tile, *levels, zoom), (x, y, x + width, y + height))
            _write(page, tile.title, x, y - _LINE, cell)
            _write(page, tile.note, x, y + height, cell)
            for number, (down, across) in enumerate(tile.marks, 1):
                _mark(page, number, x + (across + 0.5) * zoom, y + (down + 0.5) * zoom)
        if row[-1].is_heat:
            _key(page, row[-1].top, x + width + _GAP, y, height)
        y += step
    _write(page, caption, _GAP, y - _LINE, size[0])
    page.putpalette(_palette())
    if colours:
        page = page.convert("RGB")
    for pixels, place in colours:
        page.paste(pixels, place)
    return page


def encoded(image: Image.Image) -> bytes:
    """The content of a PNG file."""
    image.save(buffer := io.BytesIO(), "png", compress_level=1)
    return buffer.getvalue()


def _pixels(tile: Tile, steps: int, first: int, zoom: int) -> Image.Image:
    levels = first + np.rint(steps * (tile.image / tile.top).clip(0, 1))
    return Image.fromarray(levels.astype(np.uint8).repeat(zoom, 1).repeat(zoom, 0))


@cache
def _palette() -> bytes:
    greys = np.linspace(0, 255, _WHITE + 1).repeat(3)
    places = np.linspace(0, len(_HEAT) - 1, _HEATS)
    heats = np.stack([np.interp(places, range(len(_HEAT)), channel) for channel in _HEAT.T], 1)
    return np.rint(np.append(greys, heats)).astype(np.uint8).tobytes()


@cache
def font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(13)


@lru_cache(maxsize=256)
def _text(words: str) -> Image.Image:
    """A line of black on white, in the palette's greys."""
    words = " ".join(words.split())[:200]
    line = Image.new("L", (int(font().getlength(words)) + 2, _LINE), _WHITE)
    ImageDraw.Draw(line).text((0, 3), words, 0, font())
    return line


def _write(page: Image.Image, words: str, x: int, y: int, room: int) -> None:
    if words:
        line = _text(words)
        line = line.crop((0, 0, min(line.width, room), _LINE))
        page.paste(line, (x, y, x + line.width, y + _LINE))


def _mark(page: Image.Image, number: int, x: float, y: float) -> None:
    draw = ImageDraw.Draw(page)
    for radius, level in ((7, 0), (6, _WHITE)):
        draw.ellipse((x - radius, y - radius, x + radius, y + radius), outline=level)
    draw.text((x + 9, y - 8), str(number), _WHITE, font(), stroke_width=1, stroke_fill=0)


def _key(page: Image.Image, top: float, x: int, y: int, height: int) -> None:
    levels = np.rint(np.linspace(_WHITE + _HEATS, _WHITE + 1, height)).astype(np.uint8)
    page.paste(Image.fromarray(levels[:, None].repeat(10, 1)), (x, y, x + 10, y + height))
    _write(page, f"{top:.2g}" if top < 10 else f"{top:.0f}", x + 13, y - 4, _BAR)
    _write(page, "0", x + 13, y + height - _LINE + 4, _BAR)
