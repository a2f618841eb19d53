import math
from dataclasses import replace
from functools import partial

import pytest
import torch
from mixtures import cube_of, emissions, gain, measure, scene_of
from support import BASES, camera_of, randn, relative_error, scenes

from dcnet import Camera
from dcnet.datasets import staged
from dcnet.joint import reconstruct_jointly
from dcnet.joint.spectra import find_spectra
from dcnet.joint.whitened import Whitened
from dcnet.methods.loading import MethodLoader
from dcnet.optics.measurement import Measurement


def both(method, measured, alpha):
    return scene_of(reconstruct_jointly(method, measured), alpha), scene_of(method(measured), alpha)


def test_one_band_of_one_frame_is_the_methods_own_result():
    result = object()
    measured = measure(scenes(1)[None], camera_of("walsh"), 10)
    assert reconstruct_jointly(lambda given: given is measured and result, measured) is result


@pytest.mark.parametrize("thorough", [False, True])
@pytest.mark.parametrize("basis", ["random", "fourier"])
def test_the_empty_components_of_a_grey_scene_stay_empty(basis, thorough):
    masks = randn(300, 32, 32) > 0
    camera = Camera(masks=masks) if basis == "random" else Camera(32, "spiral", 150, steps=3)
    network, cube = partial(MethodLoader(), thorough=thorough), scenes(1, 32).expand(1, 3, -1, -1)
    for alpha in (0.3, 0.5, 10):
        assert gain(*both(network, measure(cube, camera, alpha), alpha), cube) > -1


@pytest.mark.parametrize("basis", BASES)
def test_bands_gain_with_any_masks(basis, linear):
    cube, alpha = cube_of(48), 1000 if basis in ("raster", "haar") else 200
    assert gain(*both(linear, measure(cube, camera_of(basis, 128), alpha), alpha), cube) > 1.5


@pytest.mark.parametrize("bands", [2, 3, 24])
@pytest.mark.parametrize("alpha", [30, 1e6, math.inf])
def test_no_light_level_loses_to_band_by_band_or_to_summing_first(bands, alpha, network):
    cube = cube_of(bands, 32)
    measured = measure(cube, camera_of("walsh", 256, (32, 32)), alpha)
    alpha = 1 if alpha == math.inf else alpha
    joint, apart = both(network, measured, alpha)
    assert gain(joint, apart, cube) > -0.1
    sums = (t.sum(1) for t in (measured.values, measured.variance, measured.flux))
    summed = scene_of(network(Measurement(measured.patterns, *sums, white=True)), alpha)
    assert gain(joint.sum(1), summed, cube.sum(1)) > -0.1


def test_the_spectra_of_a_mixture_are_found_and_noise_adds_none():
    camera = camera_of("walsh", 256)
    bands = Whitened.of(measure(cube_of(64), camera, 3000)[0])
    spectra, _ = find_spectra(bands.readings, bands.mean, bands.strength)
    assert torch.allclose(spectra @ spectra.T, torch.eye(len(spectra)), atol=1e-4)
    true = emissions(64) / bands.noise
    assert len(spectra) <= 5
    assert relative_error(true @ spectra.T @ spectra, true) < 0.05
    assert len(find_spectra(randn(64, 256).float(), bands.mean, bands.strength)[0]) == 1


@pytest.mark.parametrize("alpha", [150, 3000])
def test_a_spot_with_its_own_line_is_kept(alpha, network):
    cube = cube_of(64, 32)
    spot = (0, slice(40, 42), slice(9, 12), slice(20, 23))
    background = cube[spot].mean()
    cube[spot] += 0.12
    joint, apart = both(network, measure(cube, camera_of("walsh", 400, (32, 32)), alpha), alpha)
    assert joint[spot].mean() - background > 0.6 * 0.12
    assert gain(joint, apart, cube, (0, 1))[spot[2:]].mean() > 0


def test_more_spectra_than_components_are_not_dropped():
    cube = scenes(100, 16)[None]
    measured = measure(cube, camera_of("walsh", 256), 1e6)
    found = scene_of(reconstruct_jointly(MethodLoader("pi"), measured), 1e6)
    assert relative_error(found, cube) < 0.005


def test_intervals_hold_nine_values_in_ten(network):
    cube = cube_of(48, 32)
    result = reconstruct_jointly(network, measure(cube, camera_of("walsh", 256, (32, 32)), 100))
    inside = (scene_of(result) - 100 * cube).abs() < 1.645 * scene_of(
        replace(result, image=result.std)
    )
    assert 0.82 < inside.float().mean() < 0.96


@pytest.mark.parametrize("bands", [3, 32])
def test_unusable_readings_are_ignored(bands, linear):
    cube = cube_of(bands)
    measured = measure(cube, camera_of("walsh", 128), 300)
    lost = randn(1, bands, 128) > 1.5
    lost[..., 5] = True
    damaged = replace(
        measured,
        values=measured.values.masked_fill(lost, 1e6),
        variance=measured.variance.masked_fill(lost, math.inf),
        white=False,
    )
    assert gain(*both(linear, damaged, 300), cube) > 0


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_units_and_a_missing_flux_do_not_matter(unit, linear):
    measured = replace(measure(cube_of(12), camera_of("walsh", 128), 300), flux=None)
    scaled = measured.divided_by(torch.full((1, 12), unit))
    results = [scene_of(reconstruct_jointly(linear, m)) for m in (measured, scaled)]
    assert relative_error(results[1] * unit, results[0]) < 0.01


@pytest.mark.parametrize("frames", [1, 3])
def test_dark_bands_stay_dark(frames, network):
    cube = cube_of(12).repeat(frames, 1, 1, 1)
    cube[:, :4] = 0
    camera = camera_of("walsh", 128)
    found = scene_of(reconstruct_jointly(network, measure(cube, camera, 300)), 300)
    assert found[:, :4].abs().max() < 1e-3 * found.max()
    nothing = reconstruct_jointly(network, measure(0 * cube, camera, 300))
    assert scene_of(nothing).abs().max() < 1e-6
    assert nothing.std.isfinite().all()


def test_the_spectrum_of_a_bright_rare_spot_does_not_ring():
    cube = staged.cubes((64, 64))[2]
    measured = measure(cube, camera_of("walsh", 1024, (64, 64)), 5)
    spectrum = scene_of(reconstruct_jointly(MethodLoader(), measured), 5)[0, :, 49, 11]
    assert (spectrum - cube[0, :, 49, 11])[34:].square().mean().sqrt() < 0.08
