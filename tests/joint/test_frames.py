import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from mixtures import cube_of, gain, measure, scene_of
from scipy import ndimage
from support import BASES, camera_of, randn, relative_error, scenes, stored

from dcnet import Camera, simulate
from dcnet.joint import reconstruct_jointly
from dcnet.joint.motion import find_flow, moved
from dcnet.joint.tracking import Belief

EACH_FRAME = (1, 2, 3)


def gains(method, clip, camera, alpha, axes=EACH_FRAME):
    measured = measure(clip, camera, alpha)
    joint = scene_of(reconstruct_jointly(method, measured), alpha)
    return gain(joint, scene_of(method(measured), alpha), clip, axes)


def test_beliefs_combine_as_a_weighted_mean():
    means, variances = randn(3, 5), randn(3, 5, seed=1).exp()
    first, second, third = map(Belief, means, variances, variances, strict=True)
    all_three, precision = first.combined(second).combined(third), (1 / variances).sum(0)
    assert relative_error(all_three.mean, (means / variances).sum(0) / precision) < 1e-12
    assert relative_error(all_three.variance, 1 / precision) < 1e-12
    assert relative_error(all_three.noise, 1 / precision) < 1e-12


@pytest.mark.parametrize("basis", BASES)
def test_a_still_scene_gains_with_any_masks(basis, linear):
    clip = scenes(1).expand(8, 1, -1, -1)
    assert gains(linear, clip, camera_of(basis, 200), 5).mean() > 1


@pytest.mark.parametrize("alpha", [5, 500])
def test_a_cut_and_an_unrelated_frame_are_not_smeared(alpha, network):
    clip = scenes(3, 32)[[0] * 4 + [1] + [0] * 3 + [2] * 4, None]
    found = gains(network, clip, camera_of("walsh", 256, (32, 32)), alpha)
    assert found.min() > -0.2
    assert found[-4:].mean() > (1 if alpha == 5 else 0.1)


def test_a_still_background_gains_while_something_moves(linear):
    clip = scenes(1, 32).repeat(12, 1, 1, 1) / 2
    for time, frame in enumerate(clip):
        frame[0, 2:8, 2 * time : 2 * time + 6] = 1
    camera = camera_of("walsh", 400, (32, 32))
    measured = measure(clip, camera, 10)
    joint, apart = (
        scene_of(reconstruct_jointly(linear, measured), 10),
        scene_of(linear(measured), 10),
    )
    moving, still = (..., slice(2, 8), slice(None)), (..., slice(16, None), slice(None))
    assert gain(joint[still], apart[still], clip[still]) > 2
    assert gain(joint[moving], apart[moving], clip[moving]) > -0.2


def test_a_known_shift_is_found_from_the_readings():
    patterns, scene = camera_of("walsh", 256, (32, 32)).patterns, scenes(1, 32)
    shift = torch.tensor([0.3, -0.4])[:, None, None].expand(2, 32, 32)
    shifted = torch.from_numpy(ndimage.shift(scene[0], (-0.3, 0.4), mode="nearest"))
    assert relative_error(moved(scene, shift)[0], shifted) < 0.02
    noise = randn(256).float() / 2
    change, variance = patterns.forward(shifted - scene[0]), torch.full((256,), 0.25)
    assert relative_error(find_flow(patterns, scene[0], change + noise, variance), shift) < 0.25
    assert find_flow(patterns, scene[0], noise, variance) is None


def test_a_change_of_colour_at_equal_brightness_is_a_change(linear):
    first, second = scenes(2) / 2
    before, after = torch.stack([first, second]), torch.stack([second, first])
    clip = torch.stack([before] * 3 + [after] * 3)
    assert gains(linear, clip, camera_of("walsh", 128), 100).min() > 0


def test_spectral_frames_gain_from_both(linear):
    camera, cube = camera_of("walsh", 128), cube_of(24)
    alone = gains(linear, cube, camera, 30)
    assert gains(linear, cube.expand(6, -1, -1, -1), camera, 30).mean() > alone + 1


def test_other_frames_fill_in_unusable_readings(linear):
    clip = scenes(1).expand(6, 1, -1, -1)
    measured = measure(clip, camera_of("walsh", 128), 100)
    lost = randn(6, 1, 128) > 0.8
    lost[..., 7], lost[..., 0] = True, False
    variance = measured.variance.masked_fill(lost, math.inf)
    damaged = replace(
        measured, values=measured.values.masked_fill(lost, 1e6), variance=variance, white=False
    )
    joint = scene_of(reconstruct_jointly(linear, damaged), 100)
    assert gain(joint, scene_of(linear(damaged), 100), clip) > 3


def test_noiseless_and_dark_frames_come_out_as_they_are(linear):
    clip = scenes(4)[:, None] * torch.tensor([1.0, 0, 1, 1])[:, None, None, None]
    measured = measure(clip, camera_of("walsh", 128), math.inf)
    joint = scene_of(reconstruct_jointly(linear, measured))
    assert relative_error(joint, scene_of(linear(measured))) < 1e-3


@pytest.mark.parametrize("masks", ["raster", "sparse"])
def test_a_clip_of_few_counts_keeps_its_brightness_and_gains(masks, linear):
    sparse = Camera(masks=randn(400, 16, 16) > 1.9)
    camera, alpha = (Camera(16, basis="raster"), 4) if masks == "raster" else (sparse, 0.7)
    clip = scenes(1).expand(8, 1, -1, -1)
    measured = measure(clip, camera, alpha)
    joint = scene_of(reconstruct_jointly(linear, measured), alpha)
    assert joint.mean() / clip.mean() == pytest.approx(1, abs=0.05)
    assert gain(joint, scene_of(linear(measured), alpha), clip) > 1


@pytest.mark.parametrize("alpha", [1, 1e7])
def test_a_frame_behind_a_closed_shutter_is_black_and_harms_no_other(dcnet, alpha):
    camera, clip = Camera(16, M=128, gain=1), scenes(1).expand(3, -1, -1).numpy()
    camera.save("lab")
    readings = simulate(clip, camera, alpha, frames=3)
    np.save("lit.npy", readings)
    np.save("closed.npy", np.insert(readings, 1, 0, axis=0))
    for name, frames in (("lit", 3), ("closed", 4)):
        dcnet("reconstruct", f"{name}.npy", "camera=lab", f"frames={frames}", f"out={name}")
    lit, closed = (stored(f"{name}/reconstruction.h5", "image") for name in ("lit", "closed"))
    assert not closed[1].any()
    assert relative_error(np.delete(closed, 1, axis=0), lit) < 1e-3


@pytest.mark.parametrize("past_only", [False, True])
def test_a_flash_stays_in_its_own_frame(past_only, network):
    camera, clip = camera_of("walsh", 512, (32, 32)), scenes(1, 32).expand(9, 1, -1, -1) / 2
    flash = torch.zeros(32, 32)
    flash[20, 9] = 1
    flash = torch.from_numpy(ndimage.gaussian_filter(flash, 1.5))
    flash *= 10 * (20 * clip.mean()).sqrt() / flash.norm()
    still = measure(clip, camera, 20)
    values = still.values + (torch.arange(9) == 5)[:, None, None] * camera.patterns.forward(flash)
    before, after = (
        scene_of(reconstruct_jointly(network, m, past_only))
        for m in (still, replace(still, values=values))
    )
    near = flash > flash.max() / 20
    kept = (after - before)[:, 0, near].sum(1) / flash[near].sum()
    assert 0.85 < kept[5] < 1.3
    assert kept[torch.arange(9) != 5].abs().max() < 0.1
