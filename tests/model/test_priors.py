from dataclasses import replace

import numpy as np
import pytest
import scipy.fft
import torch
from support import BASES, patterns_of, randn, relative_error, scenes

from dcnet import Measurement
from dcnet.model import bound
from dcnet.model.dense import DensePrior
from dcnet.model.spectral import SpectralPrior
from dcnet.model.spectrum import fit_smooth_spectrum, smooth_prior
from dcnet.optics.bases import MatrixBasis, make_basis
from dcnet.optics.patterns import Patterns

IMAGES = scenes(1500)
FLIPPED = torch.cat([IMAGES, IMAGES.flip(1), IMAGES.flip(2), IMAGES.flip(1, 2)])


def prior_with_pixel_statistics(kind):
    """A prior, and its mean (N,) and covariance (N, N) by an independent route."""
    spectral = SpectralPrior.estimate(IMAGES.split(400))
    cosines = np.kron(*[scipy.fft.dct(np.eye(16), norm="ortho", axis=0)] * 2)
    smooth = torch.from_numpy(cosines.T * spectral.spectrum.numpy().ravel() @ cosines)
    if kind == "spectral":
        return spectral, torch.full((256,), spectral.grey).double(), smooth
    prior = DensePrior.estimate(IMAGES.split(400), (16, 16), kind == "mirrored")
    pixels = (FLIPPED if kind == "mirrored" else IMAGES).flatten(1).double()
    return prior, pixels.mean(0), pixels.T.cov().lerp(smooth, prior.shrinkage)


@pytest.mark.parametrize("mirrored", [False, True])
def test_streamed_statistics_equal_the_direct_ones(mirrored):
    prior = DensePrior.estimate(IMAGES.split(333), (16, 16), mirrored)
    coefficients = make_basis("walsh", (16, 16)).forward((FLIPPED if mirrored else IMAGES).double())
    assert relative_error(prior.mean, coefficients.mean(0)) < 1e-6
    assert relative_error(prior.covariance, coefficients.T.cov()) < 1e-5


def test_spectrum_is_the_variance_of_the_cosine_coefficients():
    prior = SpectralPrior.estimate(IMAGES.split(400))
    cosines = scipy.fft.dctn((IMAGES - IMAGES.mean()).double().numpy(), norm="ortho", axes=(1, 2))
    assert relative_error(prior.spectrum.log(), np.log((cosines**2).mean(0))) < 1e-4


@pytest.mark.parametrize("name", BASES)
@pytest.mark.parametrize("kind", ["spectral", "dense", "mirrored"])
@pytest.mark.parametrize("solver", ["decomposed", "iterative"])
@pytest.mark.parametrize("noise", ["white", "unequal"])
def test_exact_stage_equals_a_direct_gaussian_solve(name, kind, solver, noise, monkeypatch):
    if solver == "iterative":
        monkeypatch.setattr(bound, "_LARGEST_BLOCK", 0)
        monkeypatch.setattr(bound, "_LARGEST_ILL_CONDITIONED_BLOCK", 0)
    prior, mean, covariance = prior_with_pixel_statistics(kind)
    patterns = patterns_of(name)
    rows, white = patterns.images().flatten(1), noise == "white" and patterns.basis.complementary
    variance = patterns.norms.value * torch.tensor([[1e-4], [1e-2], [1.0]])
    if not white:
        variance = variance * randn(3, 60).exp()
    values = patterns.forward(IMAGES[:3].double()) + variance.sqrt() * randn(3, 60, seed=1)
    if noise == "unequal":
        variance[:, 5], values[:, 5] = torch.inf, 1e3
    model = prior.bind(patterns)
    assert (model.decomposition is None) == (solver == "iterative")
    found = model.posterior_mean(
        Measurement(patterns, values.float(), variance.float(), white=white)
    )
    for image, m, v in zip(found, values, variance, strict=True):
        used = v.isfinite()
        p = rows[used]
        expected = mean + covariance @ p.T @ torch.linalg.solve(
            p @ covariance @ p.T + v[used].diag(), m[used] - p @ mean
        )
        assert relative_error(image.flatten(), expected) < 1e-4


@pytest.mark.parametrize("kind", ["spectral", "dense", "mirrored"])
def test_diagonal_denoising_is_equation_27_then_13b(kind):
    prior, _, covariance = prior_with_pixel_statistics(kind)
    patterns, residual, variance = patterns_of("walsh"), 5 * randn(60), 20 * randn(60, seed=1).exp()
    rows = patterns.images().flatten(1)
    gram = rows @ covariance @ rows.T
    expected = (
        covariance
        @ rows.T
        @ torch.linalg.solve(gram, residual * gram.diag() / (gram.diag() + variance))
    )
    measured = Measurement(patterns, residual, variance, white=True)
    assert (
        relative_error(
            prior.bind(patterns).denoise_and_complete(residual, measured).flatten(), expected
        )
        < 1e-4
    )


@pytest.mark.parametrize("noise", [0, 1e-4, 1])
def test_more_masks_than_pixels_equal_a_direct_solve(noise):
    prior, mean, covariance = prior_with_pixel_statistics("spectral")
    rows = (randn(400, 256) > 0).double()
    patterns = Patterns(MatrixBasis(rows.view(-1, 16, 16).float()), torch.arange(400))
    variance = noise * randn(400, seed=1).exp()
    values = rows @ IMAGES[0].double().flatten() + variance.sqrt() * randn(400, seed=2)
    variance[:30], values[:30] = torch.inf, 1e3
    found = prior.bind(patterns).posterior_mean(
        Measurement(patterns, values.float(), variance.float())
    )
    weighted = rows.T / (variance + 1e-10)
    expected = mean + torch.linalg.solve(
        covariance.inverse() + weighted @ rows, weighted @ (values - rows @ mean)
    )
    assert relative_error(found.flatten(), expected) < 1e-4


def test_the_weights_of_more_masks_than_pixels_are_found_within_their_range():
    prior, _, covariance = prior_with_pixel_statistics("spectral")
    rows = randn(400, 256).sign()
    model = prior.bind(Patterns(MatrixBasis(rows.view(-1, 16, 16).float()), torch.arange(400)))
    values = randn(400, seed=1)
    found = model.solve(values, torch.full_like(values, 2.0), white=True)
    expected = torch.linalg.solve(rows @ covariance @ rows.T + 2 * torch.eye(400), values)
    assert relative_error(rows.T @ found, rows.T @ expected) < 1e-4


def test_a_covariance_of_few_images_still_completes():
    patterns, test = patterns_of("walsh"), IMAGES[-50:]
    measured = Measurement(patterns, patterns.forward(test), torch.zeros(50, 60), white=True)
    few = DensePrior.estimate([IMAGES[:20]], (16, 16), mirrored=False)

    def error(prior):
        return relative_error(prior.bind(patterns).posterior_mean(measured), test)

    assert (
        error(few)
        < relative_error(measured.zero_filled(), test)
        < error(replace(few, samples=10**6))
    )


def test_a_law_fitted_at_one_size_holds_at_another():
    law = torch.tensor([0.4, 0.02, -6, -1.8, -10, -0.3, 0.4, 0.1])
    assert relative_error(fit_smooth_spectrum(smooth_prior(law, (32, 64))), law) < 1e-4
    small, large = (smooth_prior(law, (side, side)).spectrum for side in (16, 32))
    assert relative_error(large[2::2, ::2], small[1:]) < 1e-5


def test_gradients_pass_through_the_iterative_solver():
    prior = SpectralPrior.estimate([scenes(20)]).bind(patterns_of("dct", 12))
    variance = randn(2, 12).square()
    assert torch.autograd.gradcheck(
        lambda residual: prior.solve(residual, variance, white=False, tolerance=1e-12),
        randn(2, 12, seed=1).requires_grad_(),
    )
