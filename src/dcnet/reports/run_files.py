"""Everything that `dcnet-reconstruct` may write for one run, by file name.

Matplotlib takes longer to import than a run to reconstruct, so its figures are imported late.
"""

from typing import Any

import torch

from dcnet.describing.causes import Preview
from dcnet.imaging.comparison import Entry
from dcnet.imaging.picture import Picture
from dcnet.imaging.region_values import RegionValues
from dcnet.optics import camera_file
from dcnet.optics.tiles import TiledPairs
from dcnet.reports.pictures import PICTURE_FILES, picture_files
from dcnet.storage import Content

CANDIDATES, _COMPARISON, _TRACE = "candidates.png", "comparison.png", "trace.png"
_REGIONS = ("regions.csv", "regions.png")
_MASKS, _MOST_PRINTED = "masks.png", 10
NAMES = (*PICTURE_FILES, *camera_file.FILE_PATTERNS, _TRACE, _MASKS, _COMPARISON, *_REGIONS)
_SCALES = {
    "common": "PSNR against the reference, with every image on its scale",
    "paper": "PSNR by the paper's rule: the reference is stretched, each image has its own scale",
}


def of_picture(
    picture: Picture, config: dict[str, Any], found: RegionValues | None = None
) -> dict[str, Content]:
    """The camera, the images and arrays, any regions' numbers, and how the run went."""
    files = picture.camera.files() | picture_files(picture, config, found)
    if found:
        from dcnet.reports.regions import regions_figure, regions_table

        files[_REGIONS[0]] = regions_table(picture, found)
        files[_REGIONS[1]] = regions_figure(picture, found)
    if isinstance(layout := picture.camera.layout, TiledPairs):
        from dcnet.reports.scan_figure import scan_figure

        image = picture.with_all_axes(picture.image).sum((0, 1))
        density = picture.turn(torch.from_numpy(layout.density()))
        files[_MASKS] = scan_figure(image[None], density[None], "Where the masks went")
    if segmentation := picture.description.recording.segmentation:
        from dcnet.reports.drawing import png
        from dcnet.reports.trace_figure import trace_figure

        files[_TRACE] = png(trace_figure(segmentation))
    return files


def regions_in_brief(picture: Picture, found: RegionValues) -> str:
    """The first regions' means, for the terminal."""
    from dcnet.reports.regions import overall

    means, names = overall(picture, found), found.names[:_MOST_PRINTED]
    listed = "; ".join(f"{name}: {means[number]}" for number, name in enumerate(names))
    summed = ", over all bands" * (picture.bands > 1) + ", over all frames" * (picture.frames > 1)
    return f"{listed}{'; …' * (len(found.names) > len(names))} (mean ± standard deviation{summed})"


def of_comparison(entries: list[Entry], scoring: str) -> dict[str, Content]:
    """The paper's Fig. 8: the reference and each method's image, with its score."""
    from dcnet.reports.drawing import Panel, png, sheet

    panels = [Panel(e.image, e.name, "" if e.psnr is None else f"{e.psnr:.2f} dB") for e in entries]
    return {_COMPARISON: png(sheet([panels], _SCALES[scoring], inches=1.9))}


def of_candidates(previews: list[Preview]) -> dict[str, Content]:
    from dcnet.reports.candidates_figure import candidates_figure

    return {CANDIDATES: candidates_figure(previews)}
