import numpy as np
import pytest
from support import relative_error, scenes, stored

from dcnet import Camera, DcnetError, reconstruct, simulate

SCENES, CAMERA = scenes(2, 32).numpy(), Camera(32, M=256, gain=1)


def runs(alphas, scene=SCENES[0]):
    return [simulate(scene, CAMERA, alpha, seed=seed) for seed, alpha in enumerate(alphas)]


def test_repeats_give_the_picture_and_the_errors_of_their_sum():
    repeats = runs([2, 2, 2, 4])
    combined, summed = reconstruct(repeats, CAMERA, combine=True), reconstruct(sum(repeats), CAMERA)
    assert relative_error(4 * combined.image, summed.image) < 1e-3
    assert relative_error(4 * combined.std, summed.std) < 1e-2
    assert combined.summary()["runs"].startswith("4")


def test_each_run_is_mended_by_itself():
    repeats = np.array(runs([100, 100, 300]), float)
    clean = reconstruct(repeats, CAMERA, combine=True).image
    repeats[0, 40] *= 5
    repeats[2, 6:8] = np.nan
    assert relative_error(reconstruct(repeats, CAMERA, combine=True).image, clean) < 0.01


def test_runs_that_are_no_repeats_are_refused():
    mixed = [*runs([100] * 3), *runs([100], SCENES[1])]
    with pytest.raises(DcnetError, match="Run 4 differs"):
        reconstruct(mixed, CAMERA, combine=True)
    with pytest.raises(DcnetError, match="Run 3 differs"):
        reconstruct([*mixed[:2], np.random.default_rng(0).poisson(2, 512)], CAMERA, combine=True)
    with pytest.raises(DcnetError, match="Run 3 is a copy of run 1"):
        reconstruct([*mixed[:2], mixed[0]], CAMERA, combine=True)
    with pytest.raises(DcnetError, match="In run 2"):
        reconstruct([mixed[0], mixed[1][:-2]], CAMERA, combine=True)
    with pytest.raises(DcnetError, match="at least two"):
        reconstruct("scan.txt", CAMERA, combine=True)
    with pytest.raises(DcnetError, match="combine=True"):
        reconstruct(["a.txt", "b.txt"], CAMERA)


@pytest.mark.parametrize("camera", [Camera(32, M=256, readings="plus"), Camera(16, M=64, gain=1)])
def test_dim_repeats_and_those_in_unknown_units_are_taken(camera):
    for scene in scenes(4, 32).numpy():
        repeats = [simulate(scene, camera, 5, seed=seed) for seed in range(8)]
        assert reconstruct(repeats, camera, combine=True).calibrated.runs == 8


def test_the_command_combines_its_files(dcnet):
    repeats = runs([30] * 3)
    for number, readings in enumerate(repeats):
        np.savetxt(f"run{number}.txt", readings)
    CAMERA.save("lab")
    dcnet("reconstruct", "run*.txt", "combine=true", "camera=lab", "out=all")
    expected = reconstruct(repeats, CAMERA, combine=True).image
    assert relative_error(stored("all/reconstruction.h5", "image"), expected) < 1e-4
    dcnet("reconstruct", "run0.txt", "combine=true", fails="at least two")
