"""The regions that a user wants measured, from an array or a file."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from dcnet.errors import DcnetError
from dcnet.files import arrays, images, tables
from dcnet.files.stored import reading
from dcnet.optics.bases import Shape

_MOST_REGIONS, _MOST_WEIGHTS = 1024, 1 << 26
_Named = list[tuple[str, np.ndarray]]


@dataclass(frozen=True)
class Regions:
    """K names, and the weight (K, h, w) of each pixel in each region."""

    names: list[str]
    weights: np.ndarray

    @property
    def area(self) -> np.ndarray:
        """(K,), the sums of the weights: for a mask, its number of pixels."""
        return self.weights.sum((1, 2))

    @classmethod
    def of(cls, given: Any, shape: Shape) -> Regions:
        """From whatever `Picture.measure` takes, for a picture of that `shape`."""
        if isinstance(given, str | Path):
            named = _read(Path(given).expanduser(), shape)
        elif isinstance(given, Mapping):
            named = [(str(name), _checked(m, shape, repr(name))) for name, m in given.items()]
        elif isinstance(given, list) and all(isinstance(each, str | Path) for each in given):
            named = [each for file in given for each in _read(Path(file).expanduser(), shape)]
        else:
            named = _split(given, shape, "the array")
        _check_count(len(named), shape)
        names, seen = [], Counter[str]()
        for name, weights in named:
            if weights.ndim != 2:
                raise DcnetError(f"The region {name!r} must be one mask, not {len(weights)}.")
            if not weights.any():
                raise DcnetError(f"The region {name!r} is empty: it has no pixel of the picture.")
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
        weights = np.stack([each for _, each in named]).astype(float)
        # A mask of 0 and 255 is still a mask.
        is_whole = ~(weights % 1).any((1, 2), keepdims=True)
        return cls(names, weights / np.where(is_whole, weights.max((1, 2), keepdims=True), 1))


def _most(shape: Shape) -> int:
    return min(_MOST_REGIONS, _MOST_WEIGHTS // (shape[0] * shape[1]))


def _check_count(count: int, shape: Shape) -> None:
    if not count:
        raise DcnetError("There is no region to measure: the labels are all 0, or none is given.")
    if count > _most(shape):
        raise DcnetError(f"There are {count} regions; at this size the limit is {_most(shape)}.")


def _checked(given: Any, shape: Shape, source: str) -> np.ndarray:
    """One picture (h, w) of labels or weights, or several."""
    try:
        values = np.asarray(given)
    except ValueError:
        raise DcnetError(f"The regions of {source} differ in size.") from None
    _check_shape(values.shape, shape, source)
    if values.dtype.kind not in "buif" or not (np.isfinite(values) & (values >= 0)).all():
        raise DcnetError(
            f"The regions of {source} must be finite numbers, with none missing and "
            "none of them negative."
        )
    return values


def _check_shape(found: tuple[int, ...], shape: Shape, source: str) -> None:
    if found[-2:] != tuple(shape) or len(found) > 3:
        raise DcnetError(
            f"The regions of {source} have the shape {found}, but the picture is {shape[0]} x "
            f"{shape[1]}. Give one picture of labels, or masks (K, {shape[0]}, {shape[1]})."
        )


def _split(given: Any, shape: Shape, source: str) -> _Named:
    """A stack's masks, or a picture's labels. Fractions are weights, and so make one region."""
    values = _checked(given, shape, source)
    if values.ndim == 3 or values.dtype == bool or (values % 1).any():
        return [(str(n), mask) for n, mask in enumerate(values.reshape(-1, *shape), 1)]
    labels = np.unique(values[values > 0])
    _check_count(len(labels), shape)
    return [(str(int(label)), values == label) for label in labels]


def _read(path: Path, shape: Shape) -> _Named:
    suffix = path.suffix.lower()
    if not path.exists():
        raise DcnetError(f"There is no file of regions {path}.")
    if suffix in (".roi", ".zip"):
        from dcnet.files.imagej import read_selections

        return read_selections(path, shape, _most(shape))
    if path.is_dir():
        files = images.files_of(path)
        _check_count(len(files), shape)
        return [(file.stem, _in_grey(_pages(file, shape)).squeeze()) for file in files]
    if suffix in images.SUFFIXES:
        return _of_picture(path, shape)
    if suffix not in arrays.SUFFIXES:
        return _split(tables.read_table(path).values, shape, str(path))
    stored = arrays.list_arrays(path)
    for array in stored.values():
        _check_shape(array.shape, shape, array.name)
    _check_count(len(stored), shape)
    if len(stored) == 1:
        [(name, array)] = stored.items()
        named = _split(array.read(_MOST_WEIGHTS), shape, str(path))
        return named if len(named) > 1 else [(name, named[0][1])]
    return [(n, _checked(a.read(_MOST_WEIGHTS), shape, a.name)) for n, a in stored.items()]


def _of_picture(path: Path, shape: Shape) -> _Named:
    """A page for each mask, or one page with a grey level or a colour for each region."""
    pages = _pages(path, shape)
    if len(pages) > 1:
        return _split(_in_grey(pages), shape, str(path))
    labels = pages[0] if pages.ndim == 3 else pages[0] @ [1 << 16, 1 << 8, 1]
    named = _split(labels, shape, str(path))
    # Smoothing an edge leaves many shades, each in lone pixels that touch another shade.
    touches = _beside(labels > 0)
    fringes = [m for _, m in named if not _beside(m)[m].any() and touches[m].all()]
    if len(fringes) > max(2, len(named) / 3):
        raise DcnetError(
            f"The edges in {path} are smoothed, so its {len(named)} shades are no labels. "
            "Draw it without anti-aliasing, or put it in a folder to use it as weights."
        )
    return named if pages.ndim == 3 else [(f"#{int(code):06x}", mask) for code, mask in named]


def _beside(mask: np.ndarray) -> np.ndarray:
    """The pixels that share a side with one of `mask`."""
    padded = np.pad(mask, 1)
    return padded[:-2, 1:-1] | padded[2:, 1:-1] | padded[1:-1, :-2] | padded[1:-1, 2:]


def _pages(path: Path, shape: Shape) -> np.ndarray:
    """(pages, h, w), or (pages, h, w, 3) in colour. What is transparent is black."""
    pages = []
    with reading(path), Image.open(path) as image:
        if image.format == "JPEG":
            raise DcnetError(f"{path} is a JPEG, which changes the labels. Save it as a PNG.")
        _check_shape(image.size[::-1], shape, str(path))
        _check_count(count := getattr(image, "n_frames", 1), shape)
        for number in range(count):
            image.seek(number)
            if len(image.getbands()) == 1:
                pages.append(np.asarray(image))
            else:
                colours = np.asarray(image.convert("RGBA"))
                pages.append(colours[..., :3] * (colours[..., 3:] > 127))
        return np.stack(pages)


def _in_grey(pages: np.ndarray) -> np.ndarray:
    grey = pages.max(-1) if pages.ndim == 4 else pages
    return _checked(grey, grey.shape[1:], "the pictures")
