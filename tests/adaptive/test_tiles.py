"""The masks of a scan, and the choice among them, against plain arithmetic."""

import numpy as np
import pytest
import torch
from support import randn, relative_error

from dcnet import Camera, DcnetError
from dcnet.adaptive.rounds import _best
from dcnet.adaptive.tiling import Noise, best_tile
from dcnet.methods.loading import scene_prior
from dcnet.optics.facts import CameraFacts
from dcnet.optics.simulation import Source, draw_readings, measure
from dcnet.optics.stored import patterns_from_state, patterns_state
from dcnet.runtime import seeded

SHAPE = (16, 24)
# References, a tile's flat pattern, and patterns of every tile, some of them repeated.
ORDER = [-1, -1, -2, -3, -8, 8, *np.random.default_rng(0).integers(0, 384, 200), -1, 1, 1]


def camera_of(basis="walsh", **more):
    return Camera(SHAPE, ORDER, basis=basis, tile=8, **more)


@pytest.mark.parametrize("basis", ["walsh", "dct"])
def test_the_shown_masks_give_the_values_of_the_patterns(basis):
    camera, scene = camera_of(basis), randn(*SHAPE).abs()
    masks, layout = torch.from_numpy(camera.masks()).double(), camera.layout
    assert masks.min() >= 0
    assert masks.max() <= 1
    readings = (masks * scene).sum((1, 2))
    assert relative_error(layout.record(layout.light(scene)), readings) < 1e-6
    assert relative_error(layout.values(readings + 7), camera.patterns.forward(scene)) < 1e-6

    x, y = randn(len(readings)), randn(len(camera.patterns), seed=1)
    assert float(layout.values(x) @ y) == pytest.approx(float(x @ layout.values_adjoint(y)))


def test_the_variance_of_the_values_is_that_of_their_noise():
    camera = camera_of(gain=2.0, dark=50.0, read_noise=6.0)
    scenes = torch.linspace(0, 1, 24).expand(3000, *SHAPE)
    measured = measure(draw_readings(scenes, camera, Source(5.0), seeded(0))[0], camera)
    ratio = measured.values.var(0) / measured.variance.mean(0)
    assert (ratio[6:] - 1).abs().max() < 0.12
    # The tiles' means also share the noise of the dark references.
    shared = 4 * 3**2 / camera.layout.is_dark.sum()
    ratio = measured.values.var(0)[:6] / (measured.variance.mean(0)[:6] + shared)
    assert (ratio - 1).abs().max() < 0.12


def test_the_linear_stage_is_a_direct_solve():
    patterns = camera_of().patterns
    prior, variance = scene_prior(patterns), randn(len(patterns)).mul(3).exp()
    gram, residual = prior.gram(torch.eye(len(patterns)).double()), randn(len(patterns), seed=1)
    expected = torch.linalg.solve(gram + variance.diag(), residual)
    assert relative_error(prior.solve(residual, variance, False, 1e-8), expected) < 1e-6


def test_a_tiled_camera_is_stored_whole():
    camera = camera_of("dct")
    camera.save("lab")
    assert Camera.load("lab").key == camera.key != camera_of().key
    assert patterns_from_state(patterns_state(camera.patterns)).key == camera.patterns.key


@pytest.mark.parametrize(("arguments", "cause"), [
    ({"order": "zigzag"}, "lists its own order"),
    ({"order": [1, 2, 3]}, "dark reference"),
    ({"order": [-9, -1]}, "between 0 and"),
    ({"order": [-1], "tile": 16}, "do not divide"),
    ({"order": [-1], "basis": "haar"}, "walsh or dct"),
    ({"order": [-1], "readings": "plus"}, "read as pairs"),
])  # fmt: skip
def test_cameras_that_are_no_scans(arguments, cause):
    with pytest.raises(DcnetError, match=cause):
        Camera(SHAPE, **{"tile": 8} | arguments)


@pytest.mark.parametrize("count", [1, 20, 400])
def test_a_round_is_what_choosing_one_pair_at_a_time_gives(count):
    errors, noise, importance = (randn(50, seed=seed).mul(1.5).exp() for seed in range(3))
    left, expected = errors.clone(), torch.zeros(50, dtype=torch.long)
    for _ in range(count):
        after = 1 / (1 / left + 1 / noise)
        place = (importance * (left - after)).argmax()
        left[place] = after[place]
        expected[place] += 1
    assert _best(count, errors, noise, importance).bincount(minlength=50).equal(expected)


def test_tiles_grow_with_noise_from_elsewhere_and_with_few_masks():
    sides = [
        best_tile(CameraFacts((128, 128)), 4000, Noise(1e5, 1, steady))[0]
        for steady in (0, 150, 1e5)
    ]
    assert sides == [8, 32, 128]
    assert best_tile(CameraFacts((128, 128)), 100, Noise(1e5, 1, 0)) == (32, 32)
