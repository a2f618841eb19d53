import camera_files as files
import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.optimize
import scipy.stats
import torch

from dcnet.model.directions import SLOPES, TYPICAL
from dcnet.model.evidence import likelihood_of
from dcnet.model.spectrum import power_law
from dcnet.optics.bases import MatrixBasis, make_basis
from dcnet.optics.patterns import Patterns
from dcnet.optics.shifted import ShiftedBasis

SCENE = files.scene(16)


def patterns_from(masks):
    return Patterns(MatrixBasis(torch.from_numpy(masks).float()), torch.arange(len(masks)))


def random_run(count, noise=0.05):
    rng = np.random.default_rng(count)
    masks = rng.integers(0, 2, (count, 16, 16)).astype(float)
    return masks, (masks * SCENE).sum((1, 2)) + rng.normal(0, noise, count)


@pytest.mark.parametrize("count", [128, 600])
def test_readings_belong_to_their_masks_and_not_to_the_next(count):
    masks, readings = random_run(count)
    fit = likelihood_of(patterns_from(masks)).fit(np.stack([readings, np.roll(readings, 1)]))
    assert fit.evidence[0] > 30 and fit.evidence[1] < 5


def test_spare_masks_give_the_noise_and_the_offset_in_any_units():
    masks, readings = random_run(600)
    fit = likelihood_of(patterns_from(masks)).fit(1e-6 * (readings + 5000))
    assert fit.noise**0.5 == pytest.approx(0.05e-6, rel=0.1)
    assert abs(fit.offset - 5000e-6) < 3 * fit.offset_error < 0.5e-6


def test_an_s_matrix_cannot_tell_an_offset_from_the_mean():
    masks = (1 - scipy.linalg.hadamard(256)[1:].reshape(-1, 16, 16)) / 2
    fit = likelihood_of(patterns_from(masks)).fit((masks * SCENE).sum((1, 2)) + 7)
    assert fit.evidence > 100 and fit.offset == 0 and fit.offset_error == np.inf


@pytest.mark.parametrize("name", ["walsh", "fourier", "haar", "raster"])
def test_a_basis_needs_no_decomposition_to_tell_a_shuffle(name):
    patterns = Patterns(make_basis(name, (16, 16)), torch.arange(256))
    values = patterns.forward(torch.from_numpy(SCENE - SCENE.mean())).numpy()
    model = likelihood_of(patterns)
    shuffled = np.random.default_rng(0).permutation(values)
    assert model.fit(values).evidence > 50 + model.fit(shuffled).evidence


def test_inverted_masks_need_negative_light():
    masks, readings = random_run(600)
    for shown, sign in [(masks, 1), (1 - masks, -1)]:
        model = likelihood_of(patterns_from(shown))
        light = model.light(readings, model.fit(readings))
        assert light == pytest.approx(sign * SCENE.sum() / 2, rel=0.01)


def test_shifted_masks_by_fft_agree_with_their_dense_matrix():
    rng = np.random.default_rng(0)
    basis = ShiftedBasis(torch.from_numpy(rng.random((5, 16, 16)) < 0.2), (2, 2))
    patterns = Patterns(basis, torch.from_numpy(rng.permutation(basis.count)))
    masks = patterns.images().numpy()
    readings = (masks * SCENE).sum((1, 2)) + rng.normal(3, 0.05, len(masks))
    model = likelihood_of(patterns)
    fast, dense = model.fit(readings), likelihood_of(patterns_from(masks)).fit(readings)
    assert fast.noise == pytest.approx(dense.noise, rel=0.1)
    assert fast.evidence == pytest.approx(dense.evidence, rel=0.2)
    assert fast.offset == pytest.approx(3, abs=3 * fast.offset_error)
    probe = rng.normal(size=len(model.constant))
    rotate, adjoint = model.directions.rotate, model.directions.adjoint
    assert rotate(readings) @ probe == pytest.approx(readings @ adjoint(probe))


@pytest.mark.parametrize("count", [60, 300])
def test_the_evidence_is_that_of_an_independent_gaussian_density(count):
    masks, readings = random_run(count, noise=0.5)
    fit, rows = likelihood_of(patterns_from(masks)).fit(readings), masks.reshape(count, -1)
    cosines = np.kron(*[scipy.fft.dct(np.eye(16), axis=0, norm="ortho")] * 2)
    seen = rows @ cosines.T * power_law((16, 16)).sqrt().numpy().ravel()
    # The image's mean and the offset may be anything, so the density is of what they cannot reach.
    frame = scipy.linalg.null_space(np.stack([rows.sum(1), np.ones(count)]))
    noise = frame.T * (rows.sum(1) / rows.sum(1).mean()) @ frame
    scene, data = frame.T @ seen @ seen.T @ frame, readings @ frame

    def density(ratio):
        shape = noise + ratio * scene
        size = data @ np.linalg.solve(shape, data) / len(data)
        return scipy.stats.multivariate_normal(cov=size * shape).logpdf(data)

    best = -scipy.optimize.minimize_scalar(lambda log: -density(np.exp(log)), bounds=(-15, 0)).fun
    of_typical_slope = fit.cost[:-1].reshape(len(SLOPES), -1)[TYPICAL]
    # The likelihood tries ratios on a grid, and lets nearly equal directions share a variance.
    assert fit.cost[-1] - of_typical_slope.min() == pytest.approx(best - density(0), abs=0.5)
