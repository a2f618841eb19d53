"""A scan's folder. Its `readings.h5` is an ordinary file of readings, with the scan's settings."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from dcnet.errors import DcnetError
from dcnet.files.arrays import list_arrays
from dcnet.files.stored import reading
from dcnet.folders import CONFIG, Folder
from dcnet.optics import camera_file
from dcnet.optics.camera import Camera
from dcnet.readers import native
from dcnet.readers.recording import MOST_READINGS
from dcnet.storage import open_hdf5

READINGS = "readings.h5"
# A fixed scan's whole camera. `camera.yaml` has only the masks that were shown.
_PLANNED = "planned.yaml"


@dataclass(frozen=True)
class Saved:
    """All that a scan needs to go on.

    Attributes:
        readings: (bins, R).
        planned: a camera that begins with the masks of those readings.
        choices: the scan's plain arguments. A fixed scan has no `count`.
    """

    readings: np.ndarray
    planned: Camera
    choices: dict[str, Any]
    regions: np.ndarray | None
    wavelengths: np.ndarray | None


def check_is_free(folder: Path) -> None:
    """Stop if saving into `folder` would replace another run's readings or camera."""
    if (folder / READINGS).exists():
        raise DcnetError(
            f"{folder} already holds readings. Go on with Scan.load({str(folder)!r}), or choose "
            "another folder."
        )
    if (folder / CONFIG).exists() or (folder / camera_file.CAMERA).exists():
        raise DcnetError(f"{folder} holds the camera of another run. Choose another folder.")


def reserve(folder: Path) -> None:
    """Stop before any mask is shown, if a scan could not be saved into `folder`."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise DcnetError(f"Cannot write into {folder}: {error.strerror}.") from None
    Folder(folder).reserve(READINGS, *camera_file.FILE_PATTERNS)


def write(saved: Saved, shown: Camera, folder: Path) -> None:
    """Each file is replaced in one step, and a kill between two of them loses no reading."""
    files: dict[str, Any] = {}
    if (folder / READINGS).exists():
        earlier = native.read(folder / READINGS).values[0].T
        if not np.array_equal(earlier, saved.readings[:, : earlier.shape[1]]):
            check_is_free(folder)
    else:
        check_is_free(folder)
        reserve(folder)
        files |= {} if saved.choices["count"] else saved.planned.files(_PLANNED)
    arrays = {"regions": saved.regions, "wavelengths": saved.wavelengths}
    notes = {"scan": json.dumps(saved.choices)}
    files[READINGS] = native.content(saved.readings[None], shown, arrays, notes)
    Folder(folder).write_all(files | shown.files())


def read(folder: Path) -> Saved:
    with open_hdf5(path := folder / READINGS) as file:
        notes = file.attrs.get("scan")
    if notes is None:
        raise DcnetError(f"{path} was not saved by a Scan.")
    recording, regions = native.read(path), list_arrays(path).get("regions")
    with reading(path):
        choices = dict(json.loads(notes))
        is_adaptive = choices["count"]
    stated = replace(recording.stated, M=None)
    return Saved(
        recording.values[0].T,
        Camera(**stated.known()) if is_adaptive else Camera.load(folder / _PLANNED),
        choices,
        regions.read(MOST_READINGS) if regions else None,
        recording.wavelengths,
    )
