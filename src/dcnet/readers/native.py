"""dcnet's own HDF5 layout for readings."""

from collections.abc import Mapping
from pathlib import Path

import h5py
import numpy as np

from dcnet.files.arrays import list_arrays
from dcnet.files.stored import reading
from dcnet.optics.camera import Camera
from dcnet.optics.facts import BENCH_FACTS, CameraFacts
from dcnet.readers.recording import MOST_READINGS, Recording, interleaved
from dcnet.storage import as_hdf5, open_hdf5

_DETECTOR = ("gain", "dark", "read_noise")


def content(
    readings: np.ndarray,
    camera: Camera,
    more: Mapping[str, np.ndarray | None],
    notes: Mapping[str, str] | None = None,
) -> bytes:
    """The file of `readings` (frames, bins, R), with `more` arrays and `notes` as attributes.

    Pairs of one frame go in `/plus` and `/minus`, (M,) or (M, bins). Anything else goes in
    `/readings`, (frames, R, bins).
    """
    facts, values = camera.facts.known(), readings.swapaxes(1, 2)
    arrays = {"readings": values}
    if camera.facts.readings == "pairs" and len(values) == 1:
        frame = values[0] if values.shape[2] > 1 else values[0, :, 0]
        arrays = {"plus": frame[0::2], "minus": frame[1::2]}
    arrays |= {"indices": camera.layout.sequence.numpy()}
    arrays |= {name: array for name, array in more.items() if array is not None}
    stored = "readings", "steps", "tile", *_DETECTOR, *BENCH_FACTS
    attributes = {name: facts[name] for name in stored if name in facts} | dict(notes or {})
    return as_hdf5(arrays, {"shape": camera.shape, "basis": camera.layout.basis.name, **attributes})


def is_native(path: Path) -> bool:
    if not h5py.is_hdf5(path):
        return False
    with reading(path), h5py.File(path, "r") as file:
        return (
            "basis" in file.attrs and "indices" in file and ("plus" in file or "readings" in file)
        )


def read(path: Path) -> Recording:
    """Read the readings, `/indices` and any `/wavelengths`, with the root's attributes."""
    arrays = list_arrays(path)
    with open_hdf5(path) as file:
        attributes = dict(file.attrs)
    with reading(path):
        if "plus" in arrays:
            plus, minus = (arrays[name].read(MOST_READINGS // 2) for name in ("plus", "minus"))
            values = interleaved(plus, minus).reshape(1, 2 * len(plus), -1)
        else:
            values = arrays["readings"].read(MOST_READINGS)
        height, width = map(int, attributes["shape"])
        is_calibrated = np.any(attributes.get("gain", 0))
        steps = np.asarray(attributes.get("steps", 0)).tolist()
        wavelengths, tile = arrays.get("wavelengths"), attributes.get("tile")
        stated = CameraFacts(
            (height, width),
            arrays["indices"].read(1 << 20, "iu").astype(np.int64),
            basis=str(attributes["basis"]),
            readings="pairs" if "plus" in arrays else attributes.get("readings"),
            steps=tuple(steps) if isinstance(steps, list) else int(steps) or None,
            tile=None if tile is None else (int(tile[0]), int(tile[1])),
            **{name: attributes.get(name, 0.0) for name in _DETECTOR if is_calibrated},
            **{name: attributes[name] for name in BENCH_FACTS if name in attributes},
        )
        return Recording(
            "dcnet readings",
            values.astype(float),
            ("frames", "readings", "bins"),
            stated=stated,
            wavelengths=wavelengths.read(1 << 16).astype(float) if wavelengths else None,
        )
