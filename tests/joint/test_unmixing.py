import numpy as np
import pytest
from mixtures import emissions
from scipy.optimize import nnls
from support import correlation, relative_error, scenes

import dcnet
from dcnet import Camera, DcnetError
from dcnet.joint.unmixing import abundance_maps, abundances, find_materials
from dcnet.readers.recording import Recording

BINS = 24
SPECTRA, MAPS = emissions(BINS).numpy() / 2, (scenes(3).numpy() - 0.45).clip(0)
CUBE, WAVELENGTHS = np.tensordot(SPECTRA.T, MAPS, 1), np.linspace(450, 680, BINS)
CAMERA = Camera(size=16, gain=1)


def recording_of(cube):
    readings = dcnet.simulate(cube, CAMERA, 1e5 * BINS)
    return Recording("test", readings, ("bins", "readings"), wavelengths=WAVELENGTHS)


@pytest.fixture(scope="module")
def picture():
    return dcnet.reconstruct(recording_of(CUBE), CAMERA, net="dsc_exact", bands=8)


def test_abundances_are_the_weighted_non_negative_least_squares():
    rng = np.random.default_rng(0)
    pixels, noise = rng.normal(1, 2, (BINS, 40)), rng.uniform(1, 3, BINS)
    expected = [nnls((SPECTRA / noise).T, pixel / noise)[0] for pixel in pixels.T]
    assert (
        relative_error(abundances(pixels, SPECTRA.astype(float), noise).T, np.array(expected))
        < 1e-9
    )


def test_unknown_spectra_are_found_in_noise():
    pixels = CUBE.reshape(BINS, -1) + np.random.default_rng(0).normal(0, 0.003, (BINS, 256))
    found = find_materials(pixels, 3, np.ones(BINS))
    assert found.min() >= 0 and found.sum(1) == pytest.approx(1)
    assert min(map(correlation, found, SPECTRA, strict=True)) > 0.99


def test_known_spectra_in_any_form_give_the_true_maps(picture):
    finer = np.linspace(400, 700, 301)
    table = np.column_stack([finer, *(np.interp(finer, WAVELENGTHS, s) for s in SPECTRA)])
    np.savetxt("named.csv", table[::-1], delimiter=",", header="nm,a,b,c", comments="")
    np.savetxt("columns.txt", SPECTRA.T)
    np.save("rows.npy", SPECTRA)
    np.savez("both.npz", spectra=table[:, 1:].T, wavelengths=finer)
    by_band = SPECTRA.reshape(3, 8, 3).sum(2)
    for given in ("named.csv", "columns.txt", "rows.npy", "both.npz", SPECTRA.T, by_band):
        assert relative_error(picture.unmixed(given).abundance / 1e5, MAPS) < 0.02
    assert picture.unmixed("named.csv").materials.names == ["a", "b", "c"]


def test_found_spectra_and_their_maps_make_the_image(picture):
    unmixed = picture.unmixed(3)
    assert unmixed.abundance.min() >= 0
    assert (
        relative_error(np.tensordot(unmixed.spectra.T, unmixed.abundance, 1), picture.image) < 0.01
    )


def test_with_a_white_target_the_maps_are_of_reflectance():
    lamp = np.linspace(0.3, 1, BINS)[:, None, None] * np.linspace(0.5, 1, 16)
    white = recording_of(lamp * np.ones_like(CUBE))
    found = dcnet.reconstruct(
        recording_of(lamp * CUBE), CAMERA, net="dsc_exact", bands=12, white=white, unmix=SPECTRA
    )
    assert found.summary()["units"] == "reflectance"
    assert relative_error(found.image, CUBE.reshape(12, 2, 16, 16).mean(1)) < 0.03
    assert relative_error(found.abundance, MAPS) < 0.03


@pytest.mark.parametrize(
    ("spectra", "cause"),
    [
        (SPECTRA[:, :-1], "do not match the run's 24 spectral bins"),
        (np.vstack([WAVELENGTHS + 100, SPECTRA]), "cover 550 to 780 nm"),
        (SPECTRA[[0, 1, 1]], "cannot be told apart"),
        (SPECTRA * np.nan, "no value missing"),
        (9, "needs at least as many bands"),
        (0, "from 1 to 64"),
    ],
)
def test_spectra_that_do_not_fit_are_refused(spectra, cause, picture):
    with pytest.raises(DcnetError, match=cause):
        picture.unmixed(spectra)


def test_noise_makes_up_no_sparse_material():
    maps = MAPS.copy()
    maps[1] = 0
    maps[1, 4:7, 4:7] = 1
    noisy = np.tensordot(SPECTRA.T, maps, 1) + np.random.default_rng(0).normal(0, 0.1, CUBE.shape)
    found = abundance_maps(noisy, SPECTRA, np.ones(BINS))
    free = np.linalg.lstsq(SPECTRA.T, noisy.reshape(BINS, -1))[0].sum(1)
    assert abundances(noisy.reshape(BINS, -1), SPECTRA, np.ones(BINS))[1].sum() > 1.4 * free[1]
    assert found.min() >= 0 and found.sum((1, 2)) == pytest.approx(free, rel=0.06)


@pytest.mark.parametrize("white", [None, True])
def test_abundances_have_errors(white):
    readings = dcnet.simulate(CUBE, CAMERA, 300 * BINS)
    card = white and dcnet.simulate(np.ones_like(CUBE), CAMERA, 300 * BINS, seed=1)
    found = dcnet.reconstruct(readings, CAMERA, white=card, unmix=SPECTRA)
    errors = (found.abundance - MAPS * (1 if white else 300)) / found.abundance_std
    assert 0.5 < np.sqrt(np.mean(errors**2)) < 1.3


def test_bands_and_margins_that_the_white_run_leaves_unlit_bias_no_map():
    lamp = np.ones_like(CUBE)
    lamp[0], lamp[4:9, :, :3] = 0, 0
    scene, white = (dcnet.simulate(each, CAMERA, 1e5 * BINS) for each in (lamp * CUBE, lamp))
    found = dcnet.reconstruct(scene, CAMERA, white=white, unmix=SPECTRA)
    assert relative_error(found.abundance[..., :3], MAPS[..., :3]) < 0.05
    assert found.abundance_std.max() < 0.05
