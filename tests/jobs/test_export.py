from pathlib import Path

import camera_files as files
import numpy as np
import pytest
from PIL import Image
from support import correlation, relative_error, setup_of, stored

from dcnet.optics.detector import Detector
from dcnet.optics.simulation import Source, draw_readings
from dcnet.runtime import seeded


def test_showing_the_exported_patterns_gives_back_the_scene(dcnet, tiny):
    dcnet("export", *tiny, "sampling.M=150", "scale=3", "out=lab")
    truth = files.scene(16)
    mirrors = [np.array(Image.open(path)) for path in sorted(Path("lab/patterns").iterdir())]
    assert len(mirrors) == 300 and mirrors[0].dtype == bool
    np.savetxt("scan.txt", [(shown * np.kron(truth, np.ones((3, 3)))).sum() for shown in mirrors])
    dcnet("reconstruct", "scan.txt", "sampling.order=lab/order.csv", "size=16", "out=run")
    assert correlation(stored("run/reconstruction.h5", "image"), truth) > 0.95


@pytest.mark.parametrize("basis", ["walsh", "dct", "fourier", "haar"])
def test_simulated_readings_come_back_in_photons(dcnet, tiny, basis):
    Image.fromarray((255 * files.scene(64)).astype(np.uint8)).save("scene.png")
    overrides = (
        "dataset.size=[16,32]",
        "sampling.ratio=0.6",
        f"sampling.basis={basis}",
        "alpha.mean=5000",
    )
    dcnet(
        "export", *tiny, "what=readings", "scene=scene.png", "detector=paper", *overrides, "out=lab"
    )
    dcnet("reconstruct", "lab/readings.h5", "out=run")
    assert (
        relative_error(
            stored("run/reconstruction.h5", "image"), 5000 * stored("lab/readings.h5", "truth")
        )
        < 0.1
    )


@pytest.mark.parametrize("choice", ["net=universal", "checkpoint=net"])
def test_onnx_matches_torch(dcnet, tiny, choice):
    runtime = pytest.importorskip("onnxruntime")
    if choice == "checkpoint=net":
        dcnet("train", *tiny, "train.images=200", "out=net")
    dcnet("export", *tiny, "what=onnx", choice, "out=lab")
    setup = setup_of(*tiny, choice, "camera=lab")
    images = setup.images.view(setup.images.sources.test[:5])
    counts = draw_readings(images, setup.camera, Source(10), seeded(0))[0].float()
    found = runtime.InferenceSession("lab/model.onnx").run(None, {"counts": counts.numpy()})
    result = setup.loader(setup.camera.layout.measure(counts, Detector()), thorough=False)
    assert (
        np.abs(found[0] / result.intensity[:, None, None].numpy() - result.image.numpy()).max()
        < 1e-4
    )
    assert len(found) == (1 if result.std is None else 2)
