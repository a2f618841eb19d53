"""The FFT operator and its solver, against dense matrices in float64."""

import numpy as np
import pytest
import torch
from support import randn, relative_error

from dcnet import Camera, DcnetError
from dcnet.methods.loading import shipped_prior
from dcnet.optics.bases import MatrixBasis
from dcnet.optics.patterns import Patterns
from dcnet.optics.shifted import ShiftedBasis
from dcnet.optics.stored import patterns_from_state, patterns_state
from dcnet.runtime import expecting

SHAPE = (8, 16)


@pytest.fixture(params=[(2, 4), (8, 2)])
def basis(request):
    return ShiftedBasis((randn(3, *SHAPE) > 0.7).float(), request.param)


def rolled(basis):
    moves = torch.cartesian_prod(
        *map(torch.arange, (0, 0), SHAPE, basis.stride, strict=True)
    ).tolist()
    masks = [kernel.roll(move, (0, 1)) for kernel in basis.kernels for move in moves]
    return torch.stack([*masks, torch.ones(SHAPE)])


def both_ways(basis):
    order = randn(basis.count).argsort()
    return Patterns(basis, order), Patterns(MatrixBasis(rolled(basis)), order)


def test_the_operator_is_that_of_the_rolled_kernels(basis):
    fast, dense = both_ways(basis)
    images, values = randn(2, 3, *SHAPE), randn(2, 3, basis.count)
    assert fast.images().equal(dense.images())
    assert relative_error(fast.forward(images), dense.forward(images)) < 1e-12
    assert relative_error(fast.adjoint(values), dense.adjoint(values)) < 1e-12
    assert relative_error(fast.norms.value, dense.norms.value) < 1e-12
    assert basis.flat == basis.count - 1


def test_the_adjoint_is_the_transpose(basis):
    image, values = randn(*SHAPE), randn(basis.count, seed=1)
    for operator in (basis, basis.on_cosines):
        left, right = operator.forward(image) @ values, (image * operator.adjoint(values)).sum()
        assert relative_error(left, right) < 1e-12


def test_the_pseudo_inverse_is_exact_without_a_matrix(basis, monkeypatch):
    fast, dense = both_ways(basis)
    monkeypatch.delattr(ShiftedBasis, "images")
    monkeypatch.delattr(ShiftedBasis.__base__, "images")
    values = randn(2, basis.count)
    assert relative_error(fast.pseudo_inverse(values), dense.pseudo_inverse(values)) < 1e-9
    assert relative_error(fast.noise_gains.value, dense.noise_gains.value) < 1e-9


def test_the_linear_stage_equals_a_direct_solve(basis):
    fast, dense = (shipped_prior(SHAPE).bind(patterns) for patterns in both_ways(basis))
    values, variance = randn(basis.count), randn(basis.count, seed=1).exp() / 10
    gram = dense.gram(torch.eye(basis.count, dtype=torch.float64))
    with expecting(1):
        found = fast.solve(values, variance, white=False, tolerance=1e-10)
    assert relative_error(found, torch.linalg.solve(gram + variance.diag(), values)) < 1e-8


def test_a_variance_is_the_mean_over_all_shifts():
    basis = ShiftedBasis((randn(2, *SHAPE) > 0.7).float(), (1, 1))
    found, exact = (
        shipped_prior(SHAPE).coefficient_variances(b) for b in (basis, MatrixBasis(rolled(basis)))
    )
    means = basis.by_place(exact).mean((1, 2), keepdim=True).expand(-1, *SHAPE)
    assert relative_error(found, torch.cat([means.flatten(), exact[-1:]])) < 1e-6


def test_a_camera_file_and_a_checkpoint_keep_only_the_kernels(basis):
    camera = Camera(masks=basis, order=[basis.count - 1, -1, *range(basis.count)])
    camera.save("saved")
    assert Camera.load("saved").key == camera.key
    assert np.load("saved/camera-masks.npz")["kernels"].shape == (3, *SHAPE)
    assert patterns_from_state(patterns_state(camera.patterns)).key == camera.patterns.key


@pytest.mark.parametrize("stride", [[3, 4], [0, 4], [4], [2.0, 4.0]])
def test_a_damaged_stride_is_refused(basis, stride):
    Camera(masks=basis).save("saved")
    np.savez("saved/camera-masks.npz", kernels=basis.kernels.byte(), stride=stride)
    with pytest.raises(DcnetError, match="damaged"):
        Camera.load("saved")
