"""The descent's objective, and what it achieves."""

import pytest
import torch
from support import randn, relative_error

from dcnet.methods.loading import shipped_prior
from dcnet.optics.bases import dct
from dcnet.optics.detector import Detector
from dcnet.optics.shifted import ShiftedBasis
from dcnet.planning.design import Noise, expected_error
from dcnet.planning.families import FAMILIES, Compact, Designed, Raster, Walsh
from dcnet.planning.light import Light

SHAPE = (16, 16)
PRIOR = shipped_prior(SHAPE)


def family(kind, read_noise=0.0, seed=0):
    return kind(PRIOR, Light(5000, 0, PRIOR.grey * 256, 0, Detector(read_noise=read_noise)), seed)


def posterior_error(rows, covariance, variance):
    information = rows.mH @ (rows / variance[:, None])
    return (covariance.inverse() + information).inverse().trace().real / len(covariance)


def linear_psnr(family, count):
    """From the dense masks as they are shown, references and both halves of a pair included."""
    masks = torch.from_numpy(family.camera(count).masks()).double()
    variance = family.light.noise(len(masks), 256).variance(masks.sum((1, 2))) + 1e-9
    covariance = PRIOR.spectrum.double().flatten().diag()
    return -10 * posterior_error(dct(SHAPE).forward(masks), covariance, variance).log10()


def test_the_objective_is_the_posterior_error_under_a_periodic_prior():
    kernels, noise = randn(3, 8, 16).sigmoid(), Noise(0.01, 0.2)
    spectrum = torch.fft.fft2(randn(8, 16, seed=1)).abs().square()
    basis = ShiftedBasis(kernels, (2, 4))
    masks = basis.images(torch.arange(basis.count - 1))
    rows, variance = (
        torch.fft.fft2(masks, norm="ortho").flatten(1),
        noise.variance(masks.sum((1, 2))),
    )
    direct = posterior_error(rows, spectrum.flatten().diag().cdouble(), variance)
    assert relative_error(expected_error(kernels, (2, 4), spectrum, noise), direct) < 1e-9


def test_designed_masks_beat_the_best_walsh_pairs_and_follow_the_detector():
    walsh = max(linear_psnr(family(Walsh), count) for count in (48, 64, 96, 128))
    quiet, noisy = family(Designed), family(Designed, read_noise=100)
    assert linear_psnr(quiet, 128) > walsh + 0.7
    assert noisy.basis(128).kernels.mean() > 1.5 * quiet.basis(128).kernels.mean()
    assert family(Compact).basis(128).kernels.mean() < quiet.basis(128).kernels.mean() / 2


@pytest.mark.parametrize("name", FAMILIES)
def test_masks_are_binary_and_as_many_as_were_given_time(name):
    masks = family(FAMILIES[name]).camera(128).masks()
    assert set(masks.ravel()) == {0, 1}
    assert len(masks) == family(FAMILIES[name]).masks(128)


def test_a_raster_covers_each_pixel_once():
    raster = family(Raster)
    for count in raster.counts():
        assert (raster.basis(count).images(torch.arange(count)).sum(0) == 1).all()


def test_references_take_turns_and_keep_out_of_each_other_s_tails():
    on = family(Designed).camera(128).masks().mean((1, 2))
    places = ((on == 1) | (on == 0)).nonzero()[0]
    assert (places[0], places[-1]) == (0, len(on) - 1)
    assert on[places].tolist() == [1, 0] * (len(places) // 2)
    gaps = torch.tensor(places).diff().double()
    assert gaps.std() < 1 and gaps.min() > 10
