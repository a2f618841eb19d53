"""ImageJ's selections, a `.roi` file or a `RoiSet.zip`, as masks."""

from pathlib import Path

import numpy as np
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi, roiread
from skimage.measure import points_in_poly

from dcnet.errors import DcnetError
from dcnet.files.stored import reading

_MOST_BYTES = 1 << 20
_OUTLINES = (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)


def read_selections(path: Path, shape: tuple[int, int], most: int) -> list[tuple[str, np.ndarray]]:
    """The name and the mask (h, w) of each selection, for a picture of that `shape`."""
    with reading(path):
        found = roiread(path, maxsize=_MOST_BYTES)
        selections = found if isinstance(found, list) else [found]
        if len(selections) > most:
            raise DcnetError(f"{path} holds {len(selections)} regions; the limit is {most}.")
        names = [
            roi.name or (path.stem if len(selections) == 1 else str(number))
            for number, roi in enumerate(selections, 1)
        ]
        return [(n, _mask(roi, n, shape)) for n, roi in zip(names, selections, strict=True)]


def _mask(roi: ImagejRoi, name: str, shape: tuple[int, int]) -> np.ndarray:
    """As in ImageJ, pixel (0, 0) spans from 0 to 1, and counts if its middle is inside."""
    if min(roi.top, roi.left) < -1 or roi.bottom > shape[0] + 1 or roi.right > shape[1] + 1:
        raise DcnetError(
            f"The region {name!r} spans x = {roi.left} to {roi.right} and y = {roi.top} to "
            f"{roi.bottom}, but the picture is {shape[1]} wide and {shape[0]} high. Was it drawn "
            "on a picture of another size? Draw it inside image.tif."
        )
    down, across = np.mgrid[: shape[0], : shape[1]] + 0.5
    if roi.options & ROI_OPTIONS.SPLINE_FIT:
        raise DcnetError(
            f"The region {name!r} is a spline, of which the file has only the knots. "
            "In ImageJ, apply Edit > Selection > Interpolate to it."
        )
    if roi.composite or roi.roitype in _OUTLINES:
        # A middle that lies exactly on an edge belongs to the area on its left.
        middles = np.column_stack([across.ravel() - 1e-6, down.ravel() + 1e-9])
        parts = [points_in_poly(middles, outline) for outline in roi.coordinates(multi=True)]
        return np.logical_xor.reduce(parts).reshape(shape)
    if roi.roitype == ROI_TYPE.POINT:
        mask, (columns, rows) = np.zeros(shape, bool), np.rint(roi.coordinates()).astype(int).T
        mask[rows.clip(0, shape[0] - 1), columns.clip(0, shape[1] - 1)] = True
        return mask
    if roi.roitype not in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        raise DcnetError(
            f"The region {name!r} is a line, which has no area. "
            "In ImageJ, apply Edit > Selection > Line to Area to it."
        )
    # An oval is a rectangle whose corners are rounded as far as they can be.
    rounding = np.inf if roi.roitype == ROI_TYPE.OVAL else roi.rounded_rect_arc_size / 2
    distance = 0
    for places, low, high in (down, roi.top, roi.bottom), (across, roi.left, roi.right):
        radius = max(min(rounding, (high - low) / 2), 1e-3)
        distance += ((abs(places - (low + high) / 2) - (high - low) / 2) / radius + 1).clip(0) ** 2
    return np.asarray(distance <= 1)
