"""The files that `dcnet-reconstruct` writes."""

import io
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image

from dcnet.imaging.comparison import Entry
from dcnet.imaging.pipeline import Picture
from dcnet.reports.drawing import Panel, png, sheet
from dcnet.storage import write_atomically, write_hdf5

_VISIBLE_NM = (400, 700)
# The centre and width, in nm, of the red, green and blue responses of the preview.
_PRIMARIES = np.array([[610, 40], [545, 35], [455, 30]])


def _white(image: np.ndarray) -> float:
    """The value shown as white: hot pixels do not darken the rest, nor do a few spots burn."""
    return max(float(np.quantile(image, 0.999)), float(image.max()) / 2, 1e-37)


def _write_png(path: Path, image: np.ndarray) -> None:
    buffer = io.BytesIO()
    Image.fromarray(np.rint(255 * (image / _white(image)).clip(0, 1)).astype(np.uint8)).save(
        buffer, "png"
    )
    write_atomically(path, buffer.getbuffer())


def colour_preview(image: np.ndarray, wavelengths: np.ndarray | None) -> np.ndarray:
    """RGB (h, w, 3) from bands (bands, h, w). A flat spectrum is grey.

    Bands that miss most of the visible range are spread over it, as false colour.
    """
    low, high = _VISIBLE_NM
    if wavelengths is None:
        wavelengths = np.arange(len(image))
    if wavelengths.min() > 520 or wavelengths.max() < 580:
        wavelengths = np.interp(
            wavelengths, (wavelengths.min(), wavelengths.max()), (low + 50, high - 80)
        )
    weights = np.exp(-0.5 * ((wavelengths - _PRIMARIES[:, :1]) / _PRIMARIES[:, 1:]) ** 2) + 1e-30
    return np.tensordot(image, (weights / weights.sum(1, keepdims=True)).astype(np.float32), (0, 1))


def write_picture(folder: Path, picture: Picture, config: dict[str, Any]) -> None:
    """Write the PNGs, the TIFFs and `reconstruction.h5`."""
    image, spectral = picture.image.sum(0), len(picture.image) > 1
    _write_png(folder / "image.png", image)
    limits = (0.0, _white(image))
    panels = [
        Panel(picture.zero_filled.sum(0), "zero-filled inverse", limits=limits),
        Panel(image, picture.understood["method"], limits=limits),
    ]
    if spectral:
        colours = colour_preview(picture.image, picture.wavelengths)
        _write_png(folder / "colour.png", colours)
        panels.append(Panel((colours / _white(colours)).clip(0, 1), "colour preview"))
    if picture.std is not None:
        # The bands share their missing patterns, so their errors add rather than cancel.
        share = 100 * picture.std.sum(0) / limits[1]
        title = "standard deviation (% of white)"
        panels.append(
            Panel(share, title, limits=(0, _white(share)), colours="magma", colour_bar=True)
        )
    caption = "; ".join(picture.understood[topic] for topic in ("size", "patterns"))
    write_atomically(folder / "sheet.png", png(sheet([panels], caption, inches=3.2)))

    arrays = {"image": picture.image} | ({} if picture.std is None else {"std": picture.std})
    arrays = {name: stack if spectral else stack[0] for name, stack in arrays.items()}
    for name, stack in arrays.items():
        metadata: dict[str, Any] = {"axes": "ZYX" if spectral else "YX"}
        if spectral and picture.wavelengths is not None:
            metadata["Labels"] = [f"{wavelength:.1f} nm" for wavelength in picture.wavelengths]
        buffer = io.BytesIO()
        tifffile.imwrite(buffer, stack, imagej=True, metadata=metadata)
        write_atomically(folder / f"{name}.tif", buffer.getbuffer())

    arrays["intensity"] = picture.intensity
    arrays["wavelengths"] = np.empty(0) if picture.wavelengths is None else picture.wavelengths
    attributes = {**picture.understood, "config": json.dumps(config), "dcnet": version("dcnet")}
    write_hdf5(folder / "reconstruction.h5", arrays, attributes)


def write_comparison(folder: Path, entries: list[Entry]) -> None:
    """Write `comparison.png`, the paper's Fig. 8."""
    panels = [Panel(e.image, e.name, "" if e.psnr is None else f"{e.psnr:.2f} dB") for e in entries]
    write_atomically(folder / "comparison.png", png(sheet([panels], inches=1.9)))
