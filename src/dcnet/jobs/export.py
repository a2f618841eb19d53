"""Files for a lab: the masks to show, simulated readings, or a method as an ONNX model."""

import logging
import math
from pathlib import Path

import numpy as np

from dcnet.datasets.folder import read_scene
from dcnet.datasets.stacks import first_scene
from dcnet.errors import DcnetError
from dcnet.folders import Folder, claim, folder_name
from dcnet.imaging.onnx_model import onnx_model
from dcnet.imaging.simulate import scene_at, simulate
from dcnet.jobs.cameras import files_key
from dcnet.jobs.setup import Setup, plain
from dcnet.optics import camera_file
from dcnet.optics.camera import Camera
from dcnet.optics.detector import Detector
from dcnet.optics.matrices import frequencies
from dcnet.planning.mask_files import write_frames
from dcnet.planning.mirrors import Mirrors
from dcnet.readers import native
from dcnet.settings.runs import ExportSettings

log = logging.getLogger(__name__)

_OUTPUTS = {"patterns": "patterns/[0-9]*.*", "readings": "readings.h5", "onnx": "model.onnx"}


def run_export(settings: ExportSettings, parent: Path) -> Path:
    """Write what the settings ask for, with `camera.yaml` and `order.csv`. Return the folder."""
    setup = Setup(settings, by_variance=False)
    camera, what = setup.camera, settings.what
    config = {**plain(settings), "inputs": {"camera": camera.key}}
    if what == "readings":
        config["inputs"]["scene"] = (
            files_key(settings.scene) if settings.scene else setup.images.key
        )
    if what == "onnx":
        config["inputs"] |= setup.loader.inputs()
    path = settings.out or parent / folder_name([what, f"M{len(camera.patterns)}"], config)
    outputs = _OUTPUTS[what], "order.csv", *camera_file.FILE_PATTERNS
    with claim(path, config, *outputs) as folder:
        folder.reserve(*outputs)
        if what == "patterns":
            _write_masks(camera, folder, settings)
        elif what == "readings":
            camera = _write_readings(setup, settings, folder)
        elif settings.protocol.intensity == "nominal":
            raise DcnetError(
                "Counts do not give a nominal intensity. Export with protocol=physical."
            )
        else:
            folder.write("model.onnx", onnx_model(setup.loader, camera))
        folder.write_all({**camera.files(), "order.csv": order_table(camera)})
    return path


def order_table(camera: Camera) -> str:
    """`order.csv`, which `sampling.order` reads: a pair (u, v), or the row of a mask, a line."""
    sequence, grid = camera.layout.sequence, camera.layout.basis.grid
    if grid is None or camera.facts.tile:
        return "\n".join(["row", *map(str, sequence.tolist())]) + "\n"
    down, across = sequence // grid[1], sequence % grid[1]
    if camera.facts.steps:
        down, across = frequencies(grid[0])[down], frequencies(grid[1])[across]
    return "u,v\n" + "".join(
        f"{u},{v}\n" for u, v in zip(down.tolist(), across.tolist(), strict=True)
    )


def _write_masks(camera: Camera, folder: Folder, settings: ExportSettings) -> None:
    """Without a device, a frame is just as large as its mask."""
    (height, width), (across, down) = camera.shape, settings.scale or (1, 1)
    size = settings.mirrors or (width * across, height * down)
    mirrors = Mirrors(size, settings.scale, settings.offset)
    write_frames(camera, mirrors, folder, settings.frame_format, "patterns", labelled=True)
    if settings.mirrors:
        log.info("There are %d masks. %s", camera.layout.mask_count, mirrors.in_words(camera.shape))


def _write_readings(setup: Setup, settings: ExportSettings, folder: Folder) -> Camera:
    """Simulate `scene`, or the first test image. Return the camera with the simulated detector."""
    camera, [alpha, *others], frames = setup.camera, settings.alpha.mean, settings.frames
    if others:
        raise DcnetError("what=readings takes one alpha.mean.")
    if settings.scene:
        scene, wavelengths = read_scene(settings.scene)
    else:
        scene, frames, wavelengths = first_scene(setup.images.sources)
    truth = scene_at(scene, camera.shape, frames).float()
    readings = simulate(
        scene, camera, alpha, settings.seed, spread=settings.alpha.spread, frames=frames
    )
    camera = camera.with_detector(None if math.isinf(alpha) else camera.detector or Detector())
    by_frame = np.asarray(readings).reshape(*truth.shape[:2], -1)
    more = {"truth": truth.squeeze((0, 1)).numpy(), "wavelengths": wavelengths}
    folder.write("readings.h5", native.content(by_frame, camera, more))
    return camera
