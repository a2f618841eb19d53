"""The shipped weights."""

import io
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from support import (
    ROOT,
    camera_of,
    expose_in,
    method_of,
    patterns_of,
    randn,
    relative_error,
    scenes,
    scores_of,
    setup_of,
    smooth_images,
    stored,
    weights,
)

import dcnet as package
from dcnet import Camera
from dcnet.datasets.images import resize
from dcnet.datasets.photos import photo_path
from dcnet.methods.fingerprints import among, fingerprints
from dcnet.methods.flicker import residual_image
from dcnet.methods.loading import MethodLoader
from dcnet.optics.measurement import Measurement
from dcnet.optics.simulation import Source, expose
from dcnet.runtime import expecting, seeded
from dcnet.scoring.metrics import on_truth_scale, psnr
from dcnet.training.masks import FAMILIES


def unusual_scenes():
    down, across = np.mgrid[:256, :256] - 127.5
    star = (np.sin(16 * np.arctan2(down, across)) > 0) * (np.hypot(down, across) < 120)
    spots = 0.005 + sum(
        np.exp(-((down - y) ** 2 + (across - x) ** 2) / 50)
        for y, x in [(-70, 20), (30, -81), (55, 64)]
    )
    images = [Image.open(photo_path(name)).convert("L") for name in ("ihc.png", "cell.png")]
    images += [Image.fromarray((250 * drawn).astype(np.uint8)) for drawn in (star, spots)]
    return (
        torch.stack(
            [
                torch.from_numpy(np.array(i.resize((64, 64), Image.Resampling.BILINEAR)))
                for i in images
            ]
        )
        / 255
    )


@pytest.fixture(scope="module")
def network():
    return MethodLoader()


def reconstructed(method, truth, camera, alpha, thorough=True):
    """The images and standard deviations, on the scale of `truth`."""
    result = method(expose(truth, camera, Source(alpha), seeded(0)).measurement, thorough)
    scale = result.intensity[:, None, None] / alpha
    return result.image * scale, None if result.std is None else result.std * scale


def spot(down, across, side=32):
    y, x = torch.arange(side)[:, None] - down, torch.arange(side) - across
    return torch.exp(-(y**2 + x**2) / 4.5)


def test_a_faint_spot_keeps_its_flux_and_an_empty_field_shows_none(network):
    camera, faint = Camera(32, gain=1), spot(23, 8)
    ground = (0.005 + spot(7, 9) + spot(20, 24)).expand(24, -1, -1)
    sigma = (ground.mean() / 100).sqrt() / faint.norm()
    empty, empty_std = reconstructed(network, ground, camera, 100)
    assert (empty - ground > 4 * empty_std).flatten(1).any(1).sum() <= 2
    image, std = reconstructed(network, ground + 6 * sigma * faint, camera, 100)
    assert 0.75 < ((image - empty) * (faint > 0.01)).sum() / (24 * 6 * sigma * faint.sum()) < 1.2
    assert ((image - ground - 6 * sigma).abs() > 3 * std)[:, 23, 8].sum() <= 1


@pytest.mark.parametrize("basis", ["walsh", "raster"])
def test_a_complete_run_tends_to_the_plain_inverse(network, basis):
    truth, camera = resize(unusual_scenes(), (32, 32), "bilinear"), Camera(32, basis=basis, gain=1)
    for alpha, thorough in [(1e4, True), (1e6, True), (1e8, True), (1e8, False)]:
        ours, plain = (
            psnr(reconstructed(method, truth, camera, alpha, thorough)[0], truth)
            for method in (network, MethodLoader("pi"))
        )
        assert (ours - plain).min() > (-0.2 if thorough else -0.5)


@pytest.mark.parametrize(
    ("family", "shape", "count"),
    [("scattered", (15, 12), 300), ("speckle", (17, 17), 120), ("shifted", (12, 20), 90)],
)
def test_any_masks_at_any_size(network, family, shape, count):
    camera = Camera(masks=FAMILIES[family](count, shape, random.Random(0)), gain=1)
    truth = resize(unusual_scenes(), shape, "bilinear").repeat(3, 1, 1)
    ours, linear = (
        psnr(reconstructed(method, truth, camera, 300)[0], truth).mean()
        for method in (network, MethodLoader("dsc_exact"))
    )
    assert ours > linear + 0.6


def test_the_smallest_image_and_a_large_empty_one(network):
    for truth, ratio in [(scenes(1, 4), 1), (spot(40, 90, 256)[None], 0.05)]:
        camera = Camera(truth.shape[-1], ratio=ratio, gain=1)
        with expecting(1):
            ours, linear = (
                psnr(reconstructed(method, truth, camera, 5000)[0], truth)
                for method in (network, MethodLoader("dsc_exact"))
            )
        assert ours > linear - 1


def test_a_signed_scene_with_lost_readings(network):
    patterns, truth = Camera(32, M=400).patterns, (spot(8, 9) - spot(20, 22))[None]
    values = patterns.forward(truth) + torch.randn(400, generator=seeded(0))
    variance = torch.ones(1, 400).index_fill(1, torch.arange(5, 400, 40), torch.inf)
    result = network(Measurement(patterns, values.where(variance < 2, 1e6), variance))
    assert relative_error(result.image * result.intensity, truth) < 0.25


def test_a_checkpoint_of_version_1_gives_its_picture():
    folder = ROOT / "tests/version1"
    old = {
        name: torch.from_numpy(array) for name, array in np.load(folder / "universal.npz").items()
    }
    measured = Measurement(Camera(16, M=100).patterns, old["values"], old["variance"], old["flux"])
    result = MethodLoader(checkpoint=folder / "universal.pt")(replace(measured, white=True))
    assert relative_error(result.image, old["image"]) < 1e-4
    assert relative_error(result.std, old["std"]) < 1e-4


def test_a_refiner_is_trained_on_top_of_frozen_first_rounds(dcnet, tiny, tmp_path):
    (tmp_path / "large").mkdir()
    for index, image in enumerate(smooth_images(3, 70)):
        Image.fromarray(image).save(tmp_path / f"large/{index}.png")
    old = ROOT / "tests/version1/universal.pt"
    recipe = ["train=universal_refiner", "train.images=96", "~train.variety.mixes.large"]
    recipe += ["train.variety.sizes=[16]", "train.variety.mixes.noiseless.sizes=[16]"]
    net = ["net=universal", f"net.weights={old}", "net.widths=[4,6]", "net.refiner_share=1"]
    dcnet("train", *tiny, *net, *recipe, "train.variety.photographs=large", "out=grown")
    before, after = torch.load(old)["weights"], weights("grown")
    assert all(after[name].equal(value) for name, value in before.items() if name != "seen")
    assert after["refiner.active"] and after["refiner.rounds.1.write.weight"].any()


def test_the_weights_for_flicker_suit_the_published_protocol(reference_data):
    sample = np.load(reference_data / "stl10-sample.npz")
    camera = Camera(64, package.variance_order(sample["train"][:200]), M=1024)
    own, physical = (
        package.evaluate(net, sample["test"][:24], camera, 50, protocol="published").psnr.mean()
        for net in ("universal", MethodLoader().ready(camera.patterns))
    )
    assert own == pytest.approx(22.49, abs=0.1)
    assert own > physical + 0.3


def test_weights_are_small():
    assert 0 < sum(path.stat().st_size for path in (ROOT / "src/dcnet/weights").glob("*.pt")) < 20e6


@pytest.mark.parametrize("alpha", [2, 50, 2500])
@torch.no_grad()
def test_never_far_below_the_exact_stage_on_unusual_scenes(alpha):
    setups = [setup_of(f"net={net}", "prior=spectral") for net in ("universal", "dsc_exact")]
    exposure = expose_in(setups[0], alpha, unusual_scenes().expand(4, -1, -1, -1), seeded(0))
    images = [
        on_truth_scale(method_of(s)(exposure.measurement), exposure.alpha, s.settings.protocol)[0]
        for s in setups
    ]
    assert (psnr(images[0], exposure.truth) - psnr(images[1], exposure.truth)).mean(0).min() > -0.2


@pytest.mark.parametrize("overrides", ["sampling.M=450 sampling.order=zigzag", "dataset.size=32"])
def test_beats_the_exact_stage_with_honest_intervals(overrides):
    def scores(net):
        setup = setup_of(f"net={net}", "prior=spectral", "alpha.mean=[3,300]", *overrides.split())
        with expecting(12):
            return scores_of(setup, setup.images.sources.test[:12])

    universal = scores("universal")
    assert (universal.psnr - scores("dsc_exact").psnr).mean(1).min() > 0.6
    assert abs(universal.coverage.mean(1) - 0.9).max() < 0.05


def test_fingerprints_survive_compression_and_resizing_only():
    images = torch.from_numpy(smooth_images(60, 96))
    buffer = io.BytesIO()
    Image.fromarray(images[0].numpy()).save(buffer, "jpeg", quality=75)
    compressed = torch.from_numpy(np.array(Image.open(buffer)))[None]
    known = fingerprints(images[:30])
    assert among(fingerprints(compressed), known).all()
    assert (
        among(fingerprints(resize(images, (64, 64), "bicubic")), known).tolist()
        == [True] * 30 + [False] * 30
    )


def test_images_smaller_than_a_fingerprint_are_scored():
    images = smooth_images(6, 8)
    assert package.evaluate("universal", images, Camera(8), 100).psnr.shape == (1, 6)


def test_evaluation_leaves_out_the_training_images(dcnet, reference_data):
    sample = np.load(reference_data / "stl10-sample.npz")
    np.savez(
        "mixed.npz",
        train=sample["train"][:50],
        test=np.concatenate([sample["train"][:7], sample["test"][:9]]),
    )
    outcome = dcnet(
        "eval",
        "net=universal",
        "dataset=array",
        "dataset.path=mixed.npz",
        "alpha.mean=10",
        "out=run",
    )
    assert "Left out 7 images" in outcome.out
    assert stored("run/results.h5", "image_index").tolist() == list(range(7, 16))


def test_fine_tuning_starts_from_the_shipped_weights_and_remembers_its_images(dcnet, tiny):
    dcnet("train", *tiny, "net=universal", "train.images=64", "out=tuned")
    tuned, shipped = (
        method_of(setup_of(*tiny, choice)) for choice in ("checkpoint=tuned", "net=universal")
    )
    change = max(
        float((a - b).abs().max())
        for a, b in zip(tuned.state_dict().values(), shipped.state_dict().values(), strict=True)
        if a.is_floating_point()
    )
    assert 0 < change < 0.05
    images = setup_of(*tiny).images.sources.train
    assert tuned.has_seen(images).all() and not shipped.has_seen(images).any()
    dcnet("eval", "checkpoint=tuned", "sampling.M=100", "dataset.size=32")


@pytest.mark.parametrize("basis", ["walsh", "haar"])
def test_flicker_is_weighed_as_a_direct_solve_weighs_it(basis):
    patterns, truth = patterns_of(basis), scenes(1).double()
    source = Source(50.0, 0.5, per_pixel=True)
    measured = expose(truth, camera_of(basis), source, seeded(0)).measurement.map(
        torch.Tensor.double
    )
    measured = measured.divided_by(measured.nominal)
    rows = patterns.images().flatten(1)
    by_pixel = measured.coefficient_noise() ** 2 + 0.25 * (truth.flatten() ** 2 + 3e-3)
    weights = torch.linalg.solve(rows * by_pixel @ rows.T, measured.residual(truth)[0])
    expected = by_pixel * (weights @ rows)
    assert relative_error(residual_image(measured, truth).flatten(), expected) < 0.03
    assert relative_error(measured.residual_image(truth).flatten(), expected) > 0.1


@pytest.mark.parametrize("thorough", [False, True])
def test_noise_alone_under_random_masks_is_not_amplified(thorough):
    patterns = Camera(masks=randn(200, 32, 32) > 0).patterns
    values = randn(16, 200).float() * 512**0.5  # A variance of 1 for a pattern of unit norm.
    measured = Measurement(patterns, values, torch.full_like(values, 512), torch.full((16,), 0.1))
    result = MethodLoader()(measured, thorough)
    assert (result.image * result.intensity[:, None, None]).std((1, 2)).max() < 1.5


@pytest.mark.parametrize("sign", [1, -1])
def test_a_lesion_on_bright_tissue_keeps_its_contrast(sign, network):
    camera, lesion = Camera(32, M=256, gain=1), spot(20, 11)
    tissue = (0.5 + 0.05 * scenes(16, 32)).float()
    lesion = sign * lesion * 9 * (tissue.mean() / 100).sqrt() / lesion.norm()
    well, sick = (
        reconstructed(network, each, camera, 100)[0] for each in (tissue, tissue + lesion)
    )
    near = lesion.abs() > lesion.abs().max() / 3
    assert 0.92 < (sick - well)[:, near].mean() / lesion[near].mean() < 1.1
