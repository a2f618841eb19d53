"""The files that `dcnet-reconstruct` writes."""

import io
import json
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
from PIL import Image

from dcnet.imaging.picture import Picture
from dcnet.imaging.region_values import RegionValues
from dcnet.reports.sheet import in_colour, sheet, white_level
from dcnet.reports.stacks import envi, spectra_table, tiff
from dcnet.reports.tiles import encoded
from dcnet.storage import Content, as_hdf5

# Every file that a picture can have; none of these names may be a user's file.
PICTURE_FILES = (
    *("image.png", "sheet.png", "colour.png", "video.gif"),
    *("image.tif", "std.tif", "abundance.tif", "abundance_std.tif", "spectra.csv"),
    *("image.hdr", "image.img", "frames/[0-9]*.hdr", "frames/[0-9]*.img"),
    "reconstruction.h5",
)
_ANIMATION_SIDE, _FRAME_MILLISECONDS = 256, 100

_version = cache(version)


def picture_files(
    picture: Picture, config: dict[str, Any], found: RegionValues | None = None
) -> dict[str, Content]:
    """The previews, the stacks and `reconstruction.h5`, by name."""
    summary = picture.summary()
    caption = "; ".join(summary[topic] for topic in ("size", "patterns"))
    arrays = {"image": picture.image, "std": picture.std, "abundance": picture.abundance}
    arrays |= {"spectra": picture.spectra, "intensity": picture.intensity}
    arrays["abundance_std"] = picture.abundance_std
    for group, values in ("regions", found), ("regions/materials", found and found.materials):
        if values:
            arrays |= {f"{group}/mean": values.mean, f"{group}/covariance": values.covariance}
    arrays["wavelengths"] = np.empty(0) if picture.wavelengths is None else picture.wavelengths
    arrays["band_centres"] = picture.band_centres if picture.wavelengths is None else None
    attributes = {**summary, "config": json.dumps(config), "dcnet": _version("dcnet")}
    if found:
        arrays["regions/area"], attributes["regions"] = found.area, json.dumps(found.names)
    return {
        **_previews(picture),
        "sheet.png": encoded(sheet(picture, caption)),
        **_stacks(picture),
        "reconstruction.h5": as_hdf5(
            {k: v for k, v in arrays.items() if v is not None}, attributes
        ),
    }


def _previews(picture: Picture) -> dict[str, Content]:
    """The mean of the frames in grey and in colour, and the frames in motion."""
    frames = picture.with_all_axes(picture.image).sum(1)
    still = frames.mean(0)
    files: dict[str, Content] = {"image.png": encoded(_eight_bits(still / white_level(still)))}
    if picture.bands > 1:
        frames = in_colour(picture)[0]
        files["colour.png"] = encoded(_eight_bits(frames.mean(0)))
    if picture.frames > 1:
        files["video.gif"] = _animation(
            frames if picture.bands > 1 else frames / white_level(frames)
        )
    return files


def _eight_bits(image: np.ndarray) -> Image.Image:
    return Image.fromarray(np.rint(255 * image.clip(0, 1)).astype(np.uint8))


def _animation(frames: np.ndarray) -> bytes:
    zoom = max(1, _ANIMATION_SIDE // max(frames.shape[1:3]))
    size = (zoom * frames.shape[2], zoom * frames.shape[1])
    small = (_eight_bits(frame).convert("P", palette=Image.Palette.ADAPTIVE) for frame in frames)
    images = (image.resize(size, Image.Resampling.NEAREST) for image in small)
    buffer = io.BytesIO()
    next(images).save(
        buffer, "gif", save_all=True, append_images=images, duration=_FRAME_MILLISECONDS, loop=0
    )
    return buffer.getvalue()


def _stacks(picture: Picture) -> dict[str, Content]:
    cubes, wavelengths = picture.with_all_axes(picture.image), picture.wavelengths
    centres, digits = picture.band_centres, ".4g" if wavelengths is None else ".1f"
    channels = None if centres is None else [f"{c:{digits}} {picture.band_unit}" for c in centres]
    files: dict[str, Content] = {"image.tif": tiff(cubes, channels)}
    files["std.tif"] = tiff(picture.with_all_axes(picture.std), channels)
    if picture.bands > 1:
        for number, cube in enumerate(cubes, 1):
            files |= envi("image" if len(cubes) == 1 else f"frames/{number:04d}", cube, wavelengths)
    if materials := picture.materials:
        files["abundance.tif"] = tiff(picture.with_all_axes(materials.abundance), materials.names)
        files["abundance_std.tif"] = tiff(picture.with_all_axes(materials.std), materials.names)
        files["spectra.csv"] = spectra_table(materials, wavelengths)
    return files
