import numpy as np
import pytest
from mixtures import emissions
from support import randn, scenes

import dcnet
from dcnet import Camera, DcnetError

PHOTOS = scenes(24).double().numpy()
QUARTER = Camera(16, M=64, gain=1)
REGIONS = np.zeros((4, 16, 16))
REGIONS[0, 3:5, 9:11] = REGIONS[1, 9:14, 2:7] = REGIONS[2, 1:12, 4:15] = REGIONS[
    3, 11:14, 12:15
] = 1


def counts(scene, camera, seed=0):
    light = np.tensordot(scene, camera.masks(), ((-2, -1), (1, 2)))
    return np.random.default_rng(seed).poisson(light).astype(float)


def means(scene, regions=REGIONS):
    return np.tensordot(scene, regions, ((-2, -1), (1, 2))) / regions.sum((1, 2))


def measured(scene, camera, seed=0, **options):
    readings = counts(scene, camera, seed)
    return dcnet.reconstruct(readings, camera, check=False, **options).measure(REGIONS)


def size_of(errors):
    return np.sqrt(np.mean(np.square(errors)))


def test_a_complete_run_gives_the_plain_inverse_and_its_exact_covariance():
    camera = Camera(16, gain=1)
    readings, patterns = counts(1e4 * PHOTOS[0], camera), camera.patterns.images().numpy()
    found = dcnet.reconstruct(readings, camera).measure(REGIONS)
    weights = means(patterns).T / 256
    assert (
        abs(found.mean - weights @ (readings[::2] - readings[1::2])).max() < 0.1 * found.std.min()
    )
    expected = weights * (readings[::2] + readings[1::2]) @ weights.T
    assert found.covariance == pytest.approx(expected, rel=0.1, abs=0.01 * expected.max())
    assert found.total == pytest.approx(found.mean * [4, 25, 121, 9])
    assert found.total_std == pytest.approx(found.std * found.area)


@pytest.mark.parametrize("net", ["universal", "pi"])
@pytest.mark.parametrize("alpha", [3, 1e4])
@pytest.mark.parametrize("masks", ["pairs", "plus", "random"])
def test_errors_are_as_large_as_their_bars(masks, alpha, net):
    camera = (
        Camera(masks=randn(128, 16, 16) > 0)
        if masks == "random"
        else Camera(16, M=64, readings=masks)
    )
    found = [measured(alpha * photo, camera, n, net=net) for n, photo in enumerate(PHOTOS[:12])]
    errors = [(f.mean - means(alpha * p)) / f.std for f, p in zip(found, PHOTOS, strict=False)]
    assert 0.55 < size_of(errors) < 1.4


def test_a_lesion_that_the_network_erases_is_measured_in_full():
    tissue, lesion = np.full((16, 16), 50.0), 5 * REGIONS[3]
    readings = counts(tissue, QUARTER)
    both = readings, readings + np.tensordot(QUARTER.masks(), lesion)
    before, after = (dcnet.reconstruct(r, QUARTER, check=False) for r in both)
    seen = means(dcnet.reconstruct(both[1] - readings, QUARTER, net="pi", check=False).image)[3]
    assert means(after.image - before.image)[3] < 0.6 * seen
    assert (after.measure(REGIONS) - before.measure(REGIONS)).mean[3] > 0.9 * seen


def test_two_runs_of_one_scene_share_what_was_not_measured():
    camera, errors, apart = Camera(16, M=24, gain=1), [], []
    for seed, photo in enumerate(1e4 * PHOTOS[:12]):
        first, second = (measured(photo, camera, 2 * seed + run) for run in (0, 1))
        errors.append((first - second).mean / (first - second).std)
        apart.append((first - second).mean / np.hypot(first.std, second.std))
    assert 0.7 < size_of(errors) < 1.3
    assert size_of(apart) < 0.6 * size_of(errors)


@pytest.mark.parametrize("alpha", [300, 1e4])
def test_a_region_drawn_along_a_sharp_edge_holds_its_value_and_its_change(alpha):
    of_value, of_change = [], []
    for seed, photo in enumerate(alpha * PHOTOS[:10] / 2):
        disc = np.hypot(*(np.indices((16, 16)) - [[[4 + seed % 3 * 3]], [[11 - seed // 2]]])) < 3
        before, after = (
            dcnet.reconstruct(counts(scene, QUARTER, 2 * seed + n), QUARTER, check=False).measure(
                disc
            )
            for n, scene in enumerate([photo, photo + alpha * disc / 4])
        )
        of_value.append((after.mean - photo[disc].mean() - alpha / 4) / after.std)
        of_change.append(((after - before).mean - alpha / 4) / (after - before).std)
    assert 0.5 < size_of(of_value) < 1.4
    assert 0.5 < size_of(of_change) < 1.4


def test_frames_bands_and_materials_have_their_axes_and_errors():
    spectra, maps = emissions(8).double().numpy(), 30 * PHOTOS[:6].reshape(2, 3, 16, 16)
    clip = np.einsum("mb,fmyx->fbyx", spectra, maps)
    found = measured(clip, QUARTER, frames=2, unmix=spectra)
    assert found.covariance.shape == (2, 8, 4, 4)
    for values, truth in (found, clip), (found.materials, maps), (found.sum(1), clip.sum(1)):
        assert 0.5 < size_of((values.mean - means(truth)) / values.std) < 1.5
    assert found["2"].mean == pytest.approx(found.mean[..., 1])
    assert found.totals[1, 3, "2"].std == pytest.approx(found.total_std[1, 3, 1])
    with pytest.raises(DcnetError, match="no region 'lesion'"):
        found["lesion"]


@pytest.mark.parametrize(
    "options", [{"rotate": 90}, {"rotate": -90, "flip": "vertical"}, {"flip": "horizontal"}]
)
def test_regions_lie_on_the_picture_as_it_is_turned(options):
    camera = Camera((16, 32), gain=1)
    scene = 1e5 * np.hstack(PHOTOS[:2])
    picture = dcnet.reconstruct(counts(scene, camera), camera, **options)
    region = np.zeros((1, *picture.image.shape))
    region[0, 1:5, 2:9] = 1
    assert picture.measure(region).mean == pytest.approx(means(picture.image, region), rel=0.005)
    assert picture.samples(2)[1] == pytest.approx(picture.image, abs=0.02e5)


def test_regions_may_cross_blocks_and_lie_on_a_finer_grid():
    scene, block = 300 * PHOTOS[0], Camera(8, gain=1)
    readings = counts(scene.reshape(2, 8, 2, 8).swapaxes(1, 2), block).ravel()
    found = dcnet.reconstruct(readings, block.changed(blocks=(2, 2))).measure(REGIONS)
    assert size_of((found.mean - means(scene)) / found.std) < 2
    assert found.std == pytest.approx((300 * PHOTOS[0].mean() / found.area) ** 0.5, rel=0.35)
    fine = dcnet.reconstruct(counts(scene, QUARTER), QUARTER, grid=32)
    found = fine.measure(np.kron(REGIONS, np.ones((2, 2))))
    assert size_of((found.total - (REGIONS * scene).sum((1, 2))) / found.total_std) < 2


def test_a_lost_coarse_reading_widens_the_bar():
    readings = counts(1e3 * PHOTOS[1], QUARTER)
    whole = dcnet.reconstruct(readings, QUARTER).measure(REGIONS)
    readings[2:4] = np.nan
    found = dcnet.reconstruct(readings, QUARTER).measure(REGIONS)
    assert found.std[1] > 2 * whole.std[1]
    assert size_of((found.mean - means(1e3 * PHOTOS[1])) / found.std) < 2.5


def test_the_fit_of_a_drifting_bench_is_in_the_bar():
    camera, errors = Camera(16, M=128, readings="plus"), []
    for seed, photo in enumerate(300 * PHOTOS[:12]):
        readings = counts(photo, camera, seed) * np.linspace(1, 0.9, 128)
        picture = dcnet.reconstruct(readings, camera, check=False)
        found = picture.measure(REGIONS)
        assert any(
            what.startswith("bench") and rows.nnz for (what, _), rows in found.errors.items()
        )
        errors.append((found.mean - means(photo)) / found.std)
    assert size_of(errors) < 1.6


def test_a_reflectance_holds_the_white_runs_noise_and_no_bias_from_uneven_light():
    camera, light, errors = Camera(16, gain=1), np.linspace(0.3, 1, 16) * np.ones((16, 1)), []
    for seed, photo in enumerate(PHOTOS[:8]):
        # The white run is the noisier one.
        white = 20 * counts(200 * light, camera, 100 + seed)
        readings = counts(4000 * light * photo, camera, seed)
        found = dcnet.reconstruct(readings, Camera(16), white=white).measure(REGIONS)
        errors.append((found.mean - means(photo)) / found.std)
    assert 0.6 < size_of(errors) < 1.5
    light[:, 12:] = 0
    picture = dcnet.reconstruct(readings, camera, white=counts(4000 * light, camera))
    with pytest.raises(DcnetError, match="leaves some of the region '3' without light"):
        picture.measure(REGIONS)


@pytest.mark.parametrize("net", ["universal", "dsc_exact"])
@pytest.mark.parametrize("alpha", [10, 1000])
def test_samples_scatter_as_the_errors_do(alpha, net):
    errors, of_pixels = [], []
    for seed, photo in enumerate(alpha * PHOTOS[:10]):
        picture = dcnet.reconstruct(counts(photo, QUARTER, seed), QUARTER, net=net, check=False)
        drawn = picture.samples(60)
        errors.append((means(drawn).mean(0) - means(photo)) / means(drawn).std(0))
        of_pixels.append((picture.image - photo) / picture.std)
        assert size_of(drawn.std(0)) == pytest.approx(size_of(picture.std), rel=0.3)
    assert 0.6 < size_of(errors) < 1.5
    assert 0.6 < size_of(of_pixels) < 1.4
    assert np.array_equal(drawn, picture.samples(60, seed=0))
    assert not np.array_equal(drawn, picture.samples(60, seed=1))
    with pytest.raises(DcnetError, match="Ask for 1 to"):
        picture.samples(0)


def test_noiseless_and_black_runs_have_finite_numbers():
    for scene in (PHOTOS[0], 0 * PHOTOS[0]):
        readings = np.tensordot(QUARTER.masks(), scene)
        picture = dcnet.reconstruct(np.stack([readings, 1e9 * readings]), QUARTER, check=False)
        found = picture.measure(REGIONS)
        assert np.isfinite([found.mean, found.std]).all()
        assert np.isfinite(picture.samples(2)).all()


def test_evaluation_scores_regions_for_any_method():
    for net in ("universal", "dsc"):
        results = dcnet.evaluate(net, PHOTOS, QUARTER, alpha=(5, 500))
        assert (abs(results.region_coverage.mean(1) - 0.9) < 0.09).all()
        assert (abs(results.coverage.mean(1) - 0.9) < 0.09).all()
