"""`dcnet.plan` and `dcnet-plan`, as a lab would use them."""

import errno
import multiprocessing
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import correlation, smooth_images

import dcnet as package
from dcnet.cli import plan as command
from dcnet.planning import design, mask_files, scenes

SMALL = ["size=[8,16]", "budget=3000"]
LAB = {"all_on": 9070, "exposure_ms": 2, "time_ms": 400, "gain": 1.6, "dark": 1070}


@pytest.fixture(autouse=True)
def quick(monkeypatch, request):
    if "reference_data" not in request.fixturenames:
        monkeypatch.setattr(scenes, "_PIXELS_TRIED", 2048)
        monkeypatch.setattr(design, "_STEPS", 60)


def contents(folder):
    return {
        path.name: path.read_bytes()
        for path in Path(folder).glob("[!.]*")
        if path.name != "config.yaml"
    }


def test_readings_of_the_written_masks_need_only_the_camera_file(dcnet):
    said = dcnet("plan", *SMALL, "masks=designed", "mirrors=100x40", "offset=[3,0]", "out=plan").out
    masks, scene = np.load("plan/masks.npy"), smooth_images(1, 16)[0, :8] / 255
    assert f"Show {len(masks)} masks" in said
    assert np.array_equal(masks, package.Camera.load("plan").masks())

    frames = sorted(Path("plan/frames").iterdir())
    expected = np.zeros((len(masks), 40, 100), bool)
    expected[:, :, 3:83] = masks.repeat(5, 1).repeat(5, 2)
    assert np.array_equal([np.array(Image.open(frame)) for frame in frames], expected)

    photons = np.random.default_rng(0).poisson(3000 / len(masks) * (masks * scene).sum((1, 2)))
    np.savetxt("volts.txt", photons * 1e-3 + 0.4)
    assert correlation(package.reconstruct("volts.txt", "plan").image, scene) > 0.9


def test_training_scoring_and_sweeps_take_a_plan(hasty_plans, dcnet, tiny):
    package.plan(16, 3000, masks="designed").save("plan")
    dcnet("train", *tiny, "camera=plan/camera.yaml", "train.images=64", "out=run")
    assert "M = " in dcnet("eval", "checkpoint=run", "alpha.mean=20").out
    budget = "experiment.test.budget=3000"
    table = dcnet("sweep", "experiment=design", *tiny, "plan=raster", budget, "out=sweep").out
    assert "detector=paper" in table


def test_the_exposures_and_the_switching_fill_the_time():
    plan = package.plan(8, **LAB, switch_ms=1)
    assert plan.camera.reading_count * (plan.exposure_ms + 1) == pytest.approx(400)
    assert plan.light.brightest_reading(plan.alpha) == pytest.approx(1070 + 4000 * plan.exposure_ms)
    assert plan.camera.detector.gain == 1.6
    assert package.plan(8, **LAB, switch_ms=8).camera.reading_count < 50


def test_room_light_is_the_same_from_a_reading_or_as_a_share():
    first, second = (
        package.plan(8, **LAB, **room, masks="walsh").light
        for room in ({"all_off": 3070}, {"room": 1 / 3})
    )
    assert (first.room, first.budget) == pytest.approx((second.room, second.budget))


def test_a_detector_that_would_saturate_gets_a_warning():
    assert "saturate" in str(package.plan(8, **LAB, full_scale=10_000, masks="walsh"))
    assert "saturate" not in str(package.plan(8, **LAB, masks="walsh"))


def test_walsh_pairs_are_written_when_they_are_as_good():
    plan = package.plan(8, 1e5, room=30)
    assert "as good" in str(plan)
    assert plan.camera.layout.name == "pairs"
    assert plan.psnr == plan.walsh_psnr


def test_the_forecast_for_own_images_is_their_score():
    images = smooth_images(200, 16) // 2
    plan = package.plan(16, 3000, images=images)
    measured = package.evaluate("universal", images, plan.camera, plan.alpha, spread=0)
    assert plan.psnr == pytest.approx(measured.psnr.mean(), abs=0.3)


def test_one_image_is_enough_to_plan_for():
    plan = package.plan(8, 3000, images=smooth_images(1, 8), masks="walsh")
    assert plan.camera.patterns.flat_place == 0


def test_the_forecast_and_the_gain_hold_on_photographs(reference_data):
    photos = np.load(reference_data / "stl10-sample.npz")["test"][:400]
    plan = package.plan(32, 20480)
    chosen, walsh = (
        package.evaluate("universal", photos, trial.camera, trial.alpha, spread=0).psnr.mean()
        for trial in (plan.chosen, plan.walsh)
    )
    assert chosen > walsh + 0.9
    assert plan.psnr == pytest.approx(chosen, abs=0.3)


def test_masks_too_many_for_one_array_are_left_out_with_a_note(monkeypatch):
    monkeypatch.setattr(mask_files, "_LARGEST_ARRAY", 100)
    (plan := package.plan(8, 1000, masks="walsh")).save("plan")
    assert "left out" in str(plan)
    assert [path.name for path in Path("plan").glob("[!.]*")] == ["camera.yaml"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("size=32 budget=1", "too small to measure anything"),
        ("detector=ideal all_on=900 exposure_ms=1 time_ms=5 switch_ms=1", "than the switching"),
        ("budget=1e4 mirrors=60x768", "larger than the device"),
        ("budget=1e4 mirrors=1024x768 scale=12 offset=[0,1]", "larger than the device"),
        ("all_on=900 exposure_ms=1 time_ms=500", "detector's gain"),
        ("detector=paper all_on=900 exposure_ms=1 time_ms=500", "no light"),
        ("detector=paper all_on=65535 exposure_ms=1 time_ms=500", "clipped"),
        ("all_on=900", "also needs exposure_ms and time_ms"),
        ("budget=1e4 time_ms=5", "not both"),
        ("budget=1e30", "past the limit"),
        ("size=48 budget=1e4", "power of two"),
    ],
)
def test_an_impossible_plan_names_its_cause(dcnet, arguments, cause):
    dcnet("plan", *arguments.split(), "out=plan", fails=cause)
    assert not list(Path("plan").glob("[!.]*"))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_killed_plan_resumes_and_equals_an_unbroken_one(dcnet, own_cache, monkeypatch):
    designs, design_kernels, parent = [], design.design_kernels, os.getpid()

    def design_or_die(*arguments):
        if designs and os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        designs.append(arguments)
        return design_kernels(*arguments)

    monkeypatch.setattr(design, "design_kernels", design_or_die)
    monkeypatch.setattr(sys, "argv", ["dcnet-plan", *SMALL, "device=cpu", "out=broken"])
    (child := multiprocessing.get_context("fork").Process(target=command.main)).start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    dcnet("plan", *SMALL, "device=cpu", "out=broken")
    resumed = len(designs)
    monkeypatch.setenv("DCNET_CACHE", "another-cache")
    dcnet("plan", *SMALL, "device=cpu", "out=unbroken")
    assert len(designs) - resumed == resumed + 1
    assert contents("broken") == contents("unbroken")


def test_a_full_disk_leaves_no_camera_and_the_same_command_finishes(dcnet, monkeypatch):
    replace = Path.replace

    def fail_on_masks(partial, path):
        if path.name == "masks.npy":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(partial, path)

    with monkeypatch.context() as disk:
        disk.setattr(Path, "replace", fail_on_masks)
        dcnet("plan", *SMALL, "masks=walsh", "out=plan", fails="No space left")
    assert not [*Path("plan").glob("*masks*"), *Path("plan").glob("camera*")]
    dcnet("plan", *SMALL, "masks=walsh", "out=plan")
    assert len(np.load("plan/masks.npy")) == package.Camera.load("plan").reading_count
