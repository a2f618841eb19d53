"""What the user states is used, or the run stops."""

import inspect
from pathlib import Path

import camera_files as files
import numpy as np
import pytest
import scipy.io
import yaml
from support import correlation, stored

import dcnet as api
from dcnet import Camera, DcnetError

N = 16
SCENE, CAMERA = files.scene(N), Camera(N)
CARD = 1 - 0.3 * np.outer(*[np.linspace(-1, 1, N) ** 2] * 2)
LAMP, WAVELENGTHS = np.linspace(0.4, 1, 12), 500 + 10.0 * np.arange(12)


def run_of(scene, alpha=2000, bins=1, seed=0):
    light = files.readings(scene, "walsh", files.zigzag(N), alpha=1e12) / 1e12
    return 1.0 * np.random.default_rng(seed).poisson(alpha * light * bins).squeeze()


def picture_of(readings, camera=CAMERA, **options):
    return api.reconstruct(readings, camera, net="dsc_exact", **options)


def assert_reflectance(picture, truth):
    assert picture.image.mean((-2, -1)) == pytest.approx(truth, rel=0.03)


@pytest.mark.parametrize("saved", [np.asarray, np.transpose])
def test_the_cameras_count_settles_which_axis_holds_the_readings(saved):
    # A narrow line and uneven bins change more abruptly than these dim readings do.
    lamp = np.random.default_rng(0).uniform(0, 0.01, 300) + (np.arange(300) == 150)
    dark = np.random.default_rng(1).normal(1000, 200, 300)
    np.save("table.npy", saved(run_of(SCENE, 30, lamp) + dark))
    assert correlation(picture_of("table.npy", bands=1).image, SCENE) > 0.95


def test_stated_pairs_are_never_read_as_stacked_halves():
    stacked = run_of(SCENE).reshape(-1, 2).T.ravel()
    with pytest.raises(DcnetError, match="halves=stacked"):
        picture_of(stacked)
    picture = picture_of(stacked, halves="stacked")
    assert correlation(picture.image, SCENE) > 0.99
    assert picture.summary()["readings"].startswith("pairs, stacked")


@pytest.mark.parametrize("options", [{"variable": "y"}, {"monitor": 1}, {"inverted": True}])
def test_an_option_that_cannot_apply_stops_the_run(options):
    with pytest.raises(DcnetError, match=next(iter(options))):
        picture_of(run_of(SCENE), **options)


def test_a_raster_goes_by_rows_in_python_and_in_the_command(dcnet):
    np.save("scan.npy", np.random.default_rng(0).poisson(2000 * SCENE.ravel()))
    camera = Camera(N, basis="raster")
    assert correlation(picture_of("scan.npy", camera).image, SCENE) > 0.99
    dcnet("reconstruct", "scan.npy", "sampling.basis=raster", "net=pi", "out=run")
    assert Camera.load("run/camera.yaml").key == camera.key


@pytest.mark.parametrize("basis", ["walsh", "hadamard", "dct", "fourier", "haar", "raster"])
def test_an_exported_camera_has_pythons_defaults(dcnet, basis):
    told = f"sampling.basis={basis}", f"dataset.size={N}", "sampling.M=64"
    dcnet("export", "what=patterns", *told, "out=lab")
    assert Camera.load("lab/camera.yaml").key == Camera(N, M=64, basis=basis).key


def test_python_and_the_command_share_the_defaults_of_reconstructing():
    keys = yaml.safe_load((Path(__file__).parents[2] / "conf/reconstruct.yaml").read_text())
    arguments = inspect.signature(api.reconstruct).parameters
    # The command's prior is a section, and Python has its number of bands only for files.
    shared = (keys.keys() & arguments.keys()) - {"prior", "bands"}
    np.save("cube.npy", run_of(SCENE, bins=np.ones(40)))
    assert picture_of("cube.npy").bands == keys["bands"]
    assert len(shared) > 12
    assert {name: keys[name] for name in shared} == {n: arguments[n].default for n in shared}


def test_a_monitor_takes_a_fading_lamp_out_of_a_video():
    lamp = np.linspace(1, 0.6, 4).repeat(2 * N * N)
    np.savez("clip", signal=np.tile(run_of(SCENE), 4) * lamp, diode=lamp)
    levels = picture_of("clip.npz", variable="signal", monitor="diode", frames=4).image.mean((1, 2))
    assert np.ptp(levels) < 0.01 * levels.mean()


def test_a_monitor_takes_the_lamp_out_of_a_reflectance():
    for name, level, lamp in ("grey", 0.5, 0.8), ("white", 1, 1):
        diode = lamp * np.random.default_rng(0).normal(1, 0.02, 2 * N * N)
        np.savez(name, signal=run_of(level * CARD) * diode, diode=diode)
    picture = picture_of("grey.npz", white="white.npz", variable="signal", monitor="diode")
    assert_reflectance(picture, 0.5)


def test_a_white_run_is_matched_to_the_scenes_wavelengths():
    np.savez("grey", data=run_of(0.5 * CARD, bins=LAMP), wavelengths=WAVELENGTHS)
    np.savez("white", data=run_of(CARD, bins=LAMP[::-1]), wavelengths=WAVELENGTHS[::-1])
    assert_reflectance(picture_of("grey.npz", white="white.npz"), 0.5)
    np.savez("white", data=run_of(CARD, bins=LAMP), wavelengths=WAVELENGTHS + 400)
    with pytest.raises(DcnetError, match="from 900 to 1010 nm"):
        picture_of("grey.npz", white="white.npz")
    np.savez("white", data=run_of(CARD, bins=LAMP[1:]), wavelengths=WAVELENGTHS[1:])
    with pytest.raises(DcnetError, match="has 11 bins, and the scene 12"):
        picture_of("grey.npz", white="white.npz")


@pytest.mark.parametrize("spoilt", ["grey", "white"])
def test_a_bin_that_is_dead_in_one_run_is_left_out_of_both(spoilt):
    for name, level in ("grey", 0.5), ("white", 1):
        data = run_of(level * CARD, bins=LAMP)
        data[:, 4] *= np.nan if name == spoilt else 1
        np.savez(name, data=data, wavelengths=WAVELENGTHS)
    assert_reflectance(picture_of("grey.npz", white="white.npz", bands=3), 0.5)


def test_the_white_runs_repairs_are_reported():
    white = run_of(CARD, seed=1) * np.linspace(1.1, 0.9, 2 * N * N)
    picture = picture_of(run_of(0.5 * CARD), white=white)
    assert "drift" in [repair.name for repair in picture.white_repairs]
    assert "white run" in picture.summary() and not picture.repairs


def test_a_white_run_may_be_a_trace():
    grey, white = (files.trace(run_of(level * CARD), 10.3) for level in (0.5, 1))
    assert_reflectance(picture_of(grey, white=white, trace=True), 0.5)


def test_flashes_around_a_trace_are_not_its_ends():
    samples = files.trace(run_of(SCENE), 10.3, lead=80, tail=50)
    samples[200:240] += samples.max()
    samples[-200:-180] += samples.max()
    assert correlation(picture_of(samples, trace=True).image, SCENE) > 0.99


@pytest.mark.parametrize(("name", "column"), [
    ("index", np.arange(12)), ("Wavelength (um)", WAVELENGTHS / 1000)
])  # fmt: skip
def test_a_column_of_bookkeeping_is_no_material(name, column):
    spectra = np.exp(-(np.subtract.outer(np.arange(12.0), [3, 8]) ** 2) / 8)
    np.savetxt(
        "dyes.csv", np.c_[column, spectra], delimiter=",", header=f"{name},green,red", comments=""
    )
    data = run_of(SCENE, bins=spectra[:, 0]) + run_of(SCENE.T, bins=spectra[:, 1])
    np.savez("run", data=data, wavelengths=WAVELENGTHS)
    picture = picture_of("run.npz", unmix="dyes.csv", bands="all")
    assert picture.materials.names == ["green", "red"]
    assert correlation(picture.abundance, np.stack([SCENE, SCENE.T])) > 0.99


@pytest.mark.parametrize("name", ["données", "scenes (2)", "a,b", "x=1 [new]"])
def test_any_name_will_do_for_a_path(dcnet, hasty_plans, name):
    Path(name).mkdir()
    np.savez(f"{name}/scenes.npz", train=[SCENE, SCENE.T] * 4, test=[SCENE] * 4)
    dcnet(
        "plan",
        "size=16",
        "budget=500",
        "masks=walsh",
        f"images={name}/scenes.npz",
        f"out={name}/plan",
    )
    scipy.io.savemat(f"{name}/run.mat", {"y": run_of(SCENE)})
    dcnet("reconstruct", f"./{name}/run.mat", f"white={name}/run.mat", "net=pi", f"out={name}/run")
    assert stored(f"{name}/run/reconstruction.h5", "image") == pytest.approx(1)


def test_a_white_run_is_read_in_its_own_order():
    for name, scene, rows in ("grey", SCENE * CARD, [0, 1, 2]), ("white", CARD, [0, 2, 1]):
        table = np.c_[files.zigzag(N), run_of(scene, 1e5).reshape(-1, 2)]
        table[:3] = table[rows]
        np.savetxt(f"{name}.csv", table, "%d", ",", header="u,v,plus,minus", comments="")
    assert correlation(picture_of("grey.csv", None, white="white.csv").image, SCENE) > 0.999


def test_a_monitor_is_not_dropped_from_a_table():
    rows = files.matrix("walsh", N)
    np.savez("run", y=rows @ SCENE @ rows.T, diode=np.ones((N, N)))
    with pytest.raises(DcnetError, match="no monitor"):
        picture_of("run.npz", None, variable="y", monitor="diode")


@pytest.mark.parametrize("options", [{"lag": 2}, {"halves": "stacked"}, {"halves": "alternating"}])
def test_an_option_that_spoils_a_sound_run_is_named(options):
    with pytest.raises(DcnetError, match=f"without {next(iter(options))}="):
        picture_of(run_of(SCENE), **options)


def test_a_stated_order_that_contradicts_the_files_own_is_named():
    table = np.random.default_rng(0).permutation(
        np.c_[files.zigzag(N), run_of(SCENE).reshape(-1, 2)]
    )
    np.savetxt("run.csv", table, "%d", ",", header="u,v,plus,minus", comments="")
    with pytest.raises(DcnetError, match="their file lists its own"):
        picture_of("run.csv")


def test_advice_counts_in_what_was_given():
    readings = run_of(SCENE)
    with pytest.raises(DcnetError, match="lag=2"):
        picture_of(np.roll(readings, 2), lag=1)
    with pytest.raises(DcnetError, match="frames=4"):
        picture_of(np.concatenate([run_of(SCENE, seed=seed) for seed in range(4)]), None, frames=2)


def test_exchanged_halves_of_own_masks_are_named():
    masks = 2 * np.random.default_rng(0).integers(0, 2, (200, N, N)) - 1
    pairs = np.stack([np.tensordot(sign * masks > 0, 2000 * SCENE) for sign in (1, -1)], 1)
    pairs[1::2] = pairs[1::2, ::-1]
    with pytest.raises(DcnetError, match="halves=alternating"):
        picture_of(pairs.ravel(), Camera(masks=masks))
    picture = picture_of(pairs.ravel(), Camera(masks=masks), halves="alternating")
    assert correlation(picture.image, SCENE) > 0.95


@pytest.mark.parametrize("header", ["CH1 (V),CH2 (V)", "det1_counts,det2_counts"])
def test_numbered_channels_are_no_spectral_axis(header):
    np.savetxt("run.csv", run_of(SCENE).reshape(-1, 2), "%d", ",", header=header, comments="")
    assert correlation(picture_of("run.csv").image, SCENE) > 0.99


@pytest.mark.parametrize("seed", [128, 170, 737])
def test_a_nearly_flat_scene_is_not_refused_for_a_rival_made_of_noise(seed):
    camera, rng = Camera(32, "zigzag", 256), np.random.default_rng(seed)
    lesion = 25 * np.exp(-np.square(np.indices((32, 32)).T - rng.uniform(5, 26, 2)).sum(-1) / 4.5)
    picture = api.reconstruct(rng.poisson(np.tensordot(camera.masks(), 50 + lesion)), camera)
    assert correlation(picture.image, lesion) > 0.7
