import numpy as np
import pytest

from dcnet import DcnetError
from dcnet.uncertainty.quantity import Quantity

RNG = np.random.default_rng(0)
MEAN, ROOT = RNG.uniform(2, 3, (3, 4)), RNG.normal(0, 1e-3, (12, 7))
WEIGHTS = RNG.normal(size=(2, 3))


@pytest.mark.parametrize(
    "derive",
    [
        lambda x: x[1:] - x[:-1],
        lambda x: x[..., :1] / x,
        lambda x: (2 - x[0]) * x[2] + 1 / x[1],
        lambda x: -x.sum(0) / np.arange(1, 5),
        lambda x: np.arange(4) * x.reshape(3, 4).sum((0, 1)),
        lambda x: x[[True, False, True]][:, [3, 3, 0]],
        lambda x: x[0] ** -1.5 + (x[1].log() if isinstance(x, Quantity) else np.log(x[1])),
        lambda x: sum(x),
        lambda x: x.mixed(WEIGHTS, 0) if isinstance(x, Quantity) else WEIGHTS @ x,
    ],
)
def test_errors_follow_the_derivatives(derive):
    found = derive(Quantity(MEAN, {("noise", ""): ROOT}))
    moves = np.stack([derive(MEAN + step.reshape(3, 4)) - derive(MEAN) for step in ROOT.T], -1)
    assert found.mean == pytest.approx(derive(MEAN))
    assert found.std == pytest.approx(np.linalg.norm(moves, axis=-1), rel=0.01, abs=1e-12)
    assert found.covariance == pytest.approx(moves @ moves.swapaxes(-1, -2), abs=2e-7)


def test_only_errors_of_one_source_cancel():
    first, second = (Quantity(5, {(run, ""): [[3.0]], ("both", ""): [[9.0]]}) for run in "ab")
    assert (first - second).std == pytest.approx(18**0.5)
    with pytest.raises(DcnetError, match="in one call"):
        first - Quantity(5, {("a", "other regions"): [[3.0]]})


def test_intervals_chances_and_printing():
    value = Quantity(1.96, {("noise", ""): [[1.0]]})
    assert value.interval(0.95) == pytest.approx((0, 3.92), abs=1e-3)
    assert value.p_value == pytest.approx(0.05, abs=1e-4)
    assert str(value * 123.4) == "240 ± 120"
    assert f"{value:.1f}" == "2.0 ± 1.0"
    with pytest.raises(DcnetError, match="drop the errors"):
        np.median(value)
    with pytest.raises(DcnetError, match="between 0 and 1"):
        value.interval(95)


def test_a_ratio_has_no_value_where_its_divisor_could_be_zero():
    ratio = 1 / Quantity([2.0, 20], {("noise", ""): np.eye(2)})
    assert np.isnan([ratio.mean[0], ratio.std[0]]).all()
    assert (ratio.mean[1], ratio.std[1]) == pytest.approx((0.05, 0.0025))
