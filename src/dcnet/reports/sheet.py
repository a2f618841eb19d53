"""`sheet.png`: a result at a glance, with its uncertainty, spectra and materials."""

import numpy as np
from PIL import Image

from dcnet.imaging.picture import Picture
from dcnet.joint.unmixing import purest_pixels
from dcnet.reports.colour import Palette
from dcnet.reports.curves import Curve, chart
from dcnet.reports.tiles import Tile, grid
from dcnet.scoring.metrics import Z90

_FRAMES_SHOWN, _FRAME_SIDE = 6, 192
_PIXELS_SHOWN, _MAPS_A_ROW = 3, 4


def white_level(image: np.ndarray) -> float:
    """The value shown as white: hot pixels do not darken the rest, nor do a few spots burn."""
    place = int(0.999 * (image.size - 1))
    return max(float(np.partition(image, place, None)[place]), float(image.max()) / 2, 1e-37)


def in_colour(picture: Picture) -> tuple[np.ndarray, Palette]:
    """The preview (frames, h, w, 3) of a spectral picture, from 0 to 1."""
    palette = Palette.of(picture.bands, picture.wavelengths)
    colours = palette.mix(picture.with_all_axes(picture.image))
    return palette.encode(colours / white_level(colours)), palette


def band_axis(picture: Picture) -> tuple[str, np.ndarray]:
    """The title of a chart's axis of bands, and their places on it."""
    if picture.band_centres is None:
        return "band", np.arange(1, picture.bands + 1)
    title = "wavelength (nm)" if picture.band_unit == "nm" else picture.band_unit
    return title, picture.band_centres


def sheet(picture: Picture, caption: str) -> Image.Image:
    """For one frame a row of images; for a video a row of frames for each of those."""
    shown = np.unique(np.linspace(0, picture.frames - 1, _FRAMES_SHOWN).round().astype(int))
    white = white_level(picture.with_all_axes(picture.image).sum(1))
    pixels = _distinct_pixels(picture, shown[0]) if picture.bands > 1 else []

    def series(images: np.ndarray, title: str, top: float, is_heat: bool = False) -> list[Tile]:
        return [Tile(image, title, top=top, is_heat=is_heat) for image in images]

    def summed(images: np.ndarray) -> np.ndarray:
        return picture.with_all_axes(images)[shown].sum(1)

    kinds = [
        series(summed(picture.zero_filled), "zero-filled inverse", white),
        series(summed(picture.image), picture.method, white),
    ]
    kinds[1][0] = Tile(kinds[1][0].image, picture.method, top=white, marks=pixels)
    if picture.bands > 1:
        colours, palette = in_colour(picture)
        kinds.append([Tile(image, palette.title, palette.legend) for image in colours[shown]])
    # Of several bands, this is their mean deviation over their mean white.
    share = 100 * summed(picture.std) / white
    kinds.append(series(share, "standard deviation (% of white)", white_level(share), True))

    rows = [[tiles[0] for tiles in kinds]] if picture.frames == 1 else kinds
    if materials := picture.materials:
        maps = picture.with_all_axes(materials.abundance)[shown[0]]
        tiles = [Tile(m, n, top=white_level(m)) for m, n in zip(maps, materials.names, strict=True)]
        rows += [tiles[first : first + _MAPS_A_ROW] for first in range(0, len(tiles), _MAPS_A_ROW)]
    if picture.frames == 1:
        page = grid(rows, caption)
    else:
        numbers = ", ".join(str(frame + 1) for frame in shown)
        page = grid(rows, f"frames {numbers} of {picture.frames}; {caption}", _FRAME_SIDE)
    return _with_spectra(page, picture, shown[0], pixels) if pixels else page


def _distinct_pixels(picture: Picture, frame: int) -> list[tuple[int, int]]:
    cube = picture.with_all_axes(picture.image)[frame]
    places = purest_pixels(
        cube.reshape(len(cube), -1), _PIXELS_SHOWN, picture.band_noise, dimmest=1
    )
    return [divmod(place, cube.shape[-1]) for place in dict.fromkeys(places)]


def _with_spectra(
    page: Image.Image, picture: Picture, frame: int, pixels: list[tuple[int, int]]
) -> Image.Image:
    """The page above a chart of the marked pixels' spectra, and one of any materials' spectra."""
    cube, curves = picture.with_all_axes(picture.image)[frame], []
    std = picture.with_all_axes(picture.std)[frame]
    for number, (row, column) in enumerate(pixels, 1):
        error = Z90 * std[:, row, column]
        curves.append(Curve(f"{number}: row {row}, column {column}", cube[:, row, column], error))
    charts = {f"marked pixels, with 90% intervals (units: {picture.units})": curves}
    if materials := picture.materials:
        shapes = materials.spectra / abs(materials.spectra).max(1, keepdims=True)
        charts["spectra of the maps, each over its peak"] = list(
            map(Curve, materials.names, shapes, strict=True)
        )

    axis, places = band_axis(picture)
    drawn = [
        chart(places, c, title, axis, page.width // len(charts)) for title, c in charts.items()
    ]
    whole = Image.new("RGB", (page.width, page.height + drawn[0].height), "white")
    whole.paste(page)
    for column, image in enumerate(drawn):
        whole.paste(image, (column * image.width, page.height))
    return whole
