from dataclasses import replace

import camera_files as files
import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage
import scipy.signal
import tifffile
import torch
from support import relative_error

import dcnet
from dcnet import Camera, DcnetError
from dcnet.methods.loading import shipped_prior
from dcnet.optics.bases import dct
from dcnet.optics.bench import Bench
from dcnet.optics.simulation import Source, expose

SCENE = files.scene(16)
RNG = np.random.default_rng(0)
SPREAD = RNG.random((3, 5))
FAULTS = {"carry_over": 0.3, "saturation": 400.0, "leak": 0.05, "blur": 0.8}
MASKS = {
    "pairs": {},
    "plus": {"readings": "plus"},
    "steps": {"steps": 3},
    "haar": {"basis": "haar"},
    "raster": {"basis": "raster"},
    "own": {"masks": np.r_[np.ones((1, 16, 16)), RNG.random((99, 16, 16)) < 0.3]},
}


@pytest.mark.parametrize("kind", MASKS)
def test_simulated_readings_follow_the_equation_and_can_be_undone(kind):
    camera = Camera(16, **MASKS[kind], **FAULTS, gain=2, dark=50)
    leaky = 0.05 + 0.95 * camera.masks()
    light = 2 * np.tensordot(leaky, scipy.ndimage.gaussian_filter(SCENE, 0.8))
    expected = scipy.signal.lfilter([0.7], [1, -0.3], light / (1 + light / 400)) + 50
    assert relative_error(dcnet.simulate(SCENE, camera, np.inf), expected) < 1e-6
    scene = torch.from_numpy(SCENE)
    measured = expose(scene, camera, Source(np.inf), torch.Generator()).measurement
    assert relative_error(measured.values, camera.patterns.forward(scene)) < 1e-5


@pytest.mark.parametrize("kind", ["pairs", "own"])
def test_the_variance_counts_what_undoing_the_bench_does_to_the_noise(kind):
    camera = Camera(16, **MASKS[kind], **FAULTS | {"saturation": 3e4}, gain=1, read_noise=60)
    scenes = torch.from_numpy(SCENE).expand(200, -1, -1)
    measured = expose(scenes, camera, Source(50.0), torch.manual_seed(0)).measurement
    assert (measured.variance.mean() / measured.values.var(0).mean()).item() == pytest.approx(
        1, 0.1
    )


@pytest.mark.parametrize("field", ["room", "softness", "knee", "carry_over", "before", "dark"])
def test_effects_are_the_slopes_of_undoing(field):
    light = RNG.uniform(0.2, 1, (1, 1, 40))
    bench = Bench(0.0, None, np.linspace(1, 0.8, 40), 0.1, 0.2, 0.1, 0.3, 0.4, 5.0)
    true = replace(bench, **{field: getattr(bench, field) + 1e-6})
    mistaken = bench.undo(true.slowed(true.signal(light, 0.0)) + true.dark) - light
    assert relative_error(bench.effects(light)[field] + 0 * light, mistaken / 1e-6) < 1e-4


def test_a_point_spread_function_convolves_the_mirrored_scene():
    patterns, scene = Camera(16, M=100, blur=SPREAD).patterns, torch.from_numpy(SCENE)
    blurred = scipy.ndimage.convolve(SCENE, SPREAD / SPREAD.sum(), mode="reflect")
    assert relative_error(patterns.blur(scene), blurred) < 1e-12
    values = torch.from_numpy(RNG.normal(size=100))
    assert patterns.forward(scene) @ values == pytest.approx(
        (patterns.adjoint(values) * scene).sum()
    )
    cosines = dct((16, 16)).images(torch.arange(256))
    assert (
        relative_error(
            patterns.blur.transfer.flatten(), patterns.blur(cosines).square().sum((1, 2))
        )
        < 1e-12
    )


@pytest.mark.parametrize("blur", [1.0, SPREAD])
def test_the_exact_stage_under_a_blur_is_that_of_blurred_masks(blur):
    camera = Camera(16, M=128, blur=blur, gain=1)
    readings = dcnet.simulate(SCENE, camera, 1e4)
    measured = dcnet.reconstruct(readings, camera, net="pi").measurement[0, 0]
    prior = shipped_prior((16, 16))
    rows = dct((16, 16)).forward(camera.patterns.images()) * prior.spectrum.flatten().sqrt()
    values, noise = measured.values.double() / 1e4, measured.variance.mean() / 1e8
    weights = torch.linalg.solve(rows @ rows.T + noise * torch.eye(128), values)
    expected = dct((16, 16)).adjoint(weights @ rows * prior.spectrum.flatten().sqrt())
    found = prior.bind(camera.patterns).update(values.float(), noise.expand(128), True)
    assert relative_error(found, expected) < 2e-3


def test_the_bench_is_saved_with_the_camera_and_with_its_readings(dcnet):
    tifffile.imwrite("spread.tif", SPREAD.astype(np.float32))
    keys = "detector.carry_over=0.2 detector.saturation=inf optics.leak=0.01 optics.blur=spread.tif"
    dcnet("export", "what=readings", "dataset.size=16", "out=lab", *keys.split())
    facts = {
        "carry_over": 0.2,
        "saturation": np.inf,
        "leak": 0.01,
        "blur": SPREAD.astype(np.float32),
    }
    assert Camera.load("lab").key == Camera(16, M=64, gain=1, **facts).key
    assert "carry_over 0.2" in dcnet("reconstruct", "lab/readings.h5", "out=picture").out
    assert Camera.load("picture").key == Camera.load("lab").key


@pytest.mark.parametrize(("facts", "cause"), [
    ({"carry_over": 1}, "carry_over=1"),
    ({"saturation": 0}, "saturation=0"),
    ({"leak": -0.1}, "leak=-0.1"),
    ({"blur": -1}, "standard deviation"),
    ({"blur": np.ones((2, 3))}, "must be odd"),
    ({"saturation": 9, "readings": "differences"}, "cannot be undone in differences"),
    ({"leak": 0.1, "masks": np.full((9, 16, 16), 255)}, "Scale them down"),
])  # fmt: skip
def test_an_impossible_bench_is_refused(facts, cause):
    with pytest.raises(DcnetError, match=cause):
        Camera(16, **facts)


def test_a_network_for_sharp_patterns_refuses_blurred_ones():
    images, camera = np.stack([SCENE, SCENE.T] * 20), Camera(16, M=64, blur=1)
    dcnet.train("dcnet", images, camera, recipe={"images": 16}, prior="spectral", out="run")
    readings = dcnet.simulate(SCENE, camera)
    assert dcnet.reconstruct(readings, camera, checkpoint="run").image.shape == (16, 16)
    with pytest.raises(DcnetError, match="behind a blur of 1 pixels"):
        dcnet.reconstruct(readings, camera.changed(blur=None), checkpoint="run")


def test_gradients_reach_the_masks_step_after_step():
    masks = torch.nn.Parameter(torch.rand(40, 16, 16, generator=torch.manual_seed(0)))
    patterns, scene = Camera(masks=masks, blur=1).patterns, torch.from_numpy(SCENE)
    blurred = scipy.ndimage.gaussian_filter(SCENE, 1)
    for _ in range(2):
        values = patterns.forward(scene)
        assert relative_error(values.detach(), np.tensordot(masks.detach(), blurred)) < 1e-6
        [gradient] = torch.autograd.grad(values[3], masks)
        assert relative_error(gradient[3], blurred) < 1e-6 and not gradient[4].any()
        with torch.no_grad():
            masks *= 0.5


@pytest.mark.parametrize("count", [128, 256])
@pytest.mark.parametrize("gain", [None, 1])
def test_a_blank_mask_among_signed_ones_does_no_harm(count, gain):
    rows = scipy.linalg.hadamard(256)[:count].reshape(-1, 16, 16)
    cameras = [
        Camera(masks=m, gain=gain, readings="differences")
        for m in (rows, np.insert(rows, 5, 0, axis=0))
    ]
    plain, blank = (
        dcnet.reconstruct(dcnet.simulate(SCENE, c, 1e5), c, check=False) for c in cameras
    )
    assert relative_error(blank.image, 1e5 * SCENE) < 1.3 * relative_error(plain.image, 1e5 * SCENE)


@pytest.mark.parametrize("net", ["universal", "sc", "dsc"])
@pytest.mark.parametrize("masks", [{}, {"basis": "dct"}, {"steps": 4}])
def test_a_stated_blur_helps_every_method_under_any_basis(masks, net):
    camera = Camera(16, **masks, blur=1.5, gain=1)
    readings = dcnet.simulate(SCENE, camera, 1e4)
    told, blind = (
        relative_error(dcnet.reconstruct(readings, c, net=net, check=False).image, 1e4 * SCENE)
        for c in (camera, camera.changed(blur=None))
    )
    assert told < blind
