import numpy as np
import pytest
import scipy.linalg
import torch
from calibrated_runs import SCENE, calibrated, camera_of, counts, errors, names, rms

from dcnet import Camera, DcnetError

KINDS = ["pairs", "plus", "differences", "Fourier plus", 3, 4, "random", "S-matrix", "references"]
TRUTH = 1000 * SCENE


def error(result, truth=TRUTH, usable=slice(None)):
    """Random masks can hardly tell an offset from the image's mean, so that counts for less."""
    misses = errors(result, truth)[usable]
    return rms(misses - 0.8 * misses.mean() * (not result.measurement.patterns.basis.signed))


def clean_error(camera):
    return error(calibrated(counts(camera), camera))


def point(down, across, width=0.6):
    return np.exp(-np.square(np.indices((16, 16)).T - [across, down]).sum(-1).T / (2 * width**2))


@pytest.mark.parametrize("kind", [*KINDS, "raster"])
def test_clean_runs_are_left_alone(kind):
    camera, rng = camera_of(kind), np.random.default_rng(0)
    scenes = [SCENE, SCENE.T > 0.6, point(9, 4) + point(3, 12), point(1, 0)] * 5
    runs = [counts(camera, 10 ** rng.uniform(0.5, 4), s, seed) for seed, s in enumerate(scenes)]
    for detector in (camera, camera.changed(gain=1)):
        assert names(calibrated(np.stack(runs)[:, None], detector)) == []


@pytest.mark.parametrize("kind", KINDS)
def test_values_are_right_within_the_shot_noise_under_an_offset(kind):
    camera = camera_of(kind)
    dark = 0 if kind in ("differences", "S-matrix") else 9e4
    result = calibrated(0.01 * (counts(camera) + dark), camera)
    shot_noise = (
        camera.layout.noise_factor * TRUTH.sum() * (1 if kind == "differences" else 0.5)
    ) ** 0.5
    assert error(result, 0.01 * TRUTH) < 1.3 * 0.01 * shot_noise
    flux = camera.patterns.light(torch.from_numpy(TRUTH)).mean().item()
    assert result.measurement.flux.item() * result.unit == pytest.approx(0.01 * flux, rel=0.02)


def spoilt(readings, places, value):
    readings[places] = value
    return readings


@pytest.mark.parametrize(("kind", "spoil", "expected"), [
    ("pairs", lambda r: r.reshape(-1, 2)[:, ::-1].ravel(), ["swapped"]),
    ("pairs", np.negative, ["inverted"]),
    ("plus", np.negative, ["inverted"]),
    ("differences", np.negative, ["inverted"]),
    (3, np.negative, ["inverted"]),
    ("raster", np.negative, ["inverted"]),
    ("pairs", lambda r: r.clip(max=0.8 * r.max()), ["clipped", "rebuilt"]),
    ("pairs", lambda r: spoilt(r, [0, 91, 300], 0), ["failed", "rebuilt"]),
    (4, lambda r: spoilt(r, [91, 300], 0), ["failed", "rebuilt"]),
    ("pairs", lambda r: spoilt(r, [91, 300], 2e5), ["uneven", "rebuilt"]),
    ("pairs", lambda r: r + 4e4 * np.isin(np.arange(512) // 2, [1, 2, 5, 40, 41]), ["uneven"]),
    ("pairs", lambda r: r * np.linspace(1, 0.3, 512), ["drift"]),
    (3, lambda r: r * np.linspace(1, 3, len(r)) + 5e4, ["drift"]),
    ("pairs", lambda r: r + [2000, 0] * 256, ["offset"]),
    ("plus", lambda r: r + 1e6 + 2e4 * np.linspace(0, 1, 256) ** 2, ["background", "offset"]),
    ("random", lambda r: r + 1e6 + 2e4 * np.sin(np.linspace(0, 4, 400)), ["background", "offset"]),
])  # fmt: skip
def test_each_fault_is_named_and_undone(kind, spoil, expected):
    camera = camera_of(kind)
    readings = spoil(counts(camera))
    result, untouched = calibrated(readings, camera), calibrated(readings, camera, allowed=[])
    assert names(result) == expected and names(untouched) == []
    assert error(result) < 1.5 * clean_error(camera)
    if expected != ["uneven"]:
        assert error(untouched) > 1.5 * clean_error(camera)


def test_a_picture_that_is_partly_negative_is_lifted():
    camera = camera_of("S-matrix")
    readings = counts(camera, scene=SCENE - SCENE.min())
    result = calibrated(readings - readings.mean(), camera)
    assert names(result) == ["offset"]
    assert result.repairs[0].amount == pytest.approx(-readings.mean(), rel=0.15)


def test_repairs_are_data_and_can_be_chosen():
    camera = camera_of("pairs")
    frames = np.stack([counts(camera), counts(camera, lamp=np.linspace(1, 0.8, 512))])[:, None]
    frames[0, 0, 77] = np.nan
    rebuilt, drift = calibrated(frames, camera).repairs
    assert (rebuilt.name, rebuilt.frames, rebuilt.amount) == ("rebuilt", (0,), 1)
    assert (drift.frames, drift.amount) == ((1,), pytest.approx(-0.2, abs=0.01))
    assert names(calibrated(frames, camera, allowed=["drift"])) == ["drift"]
    with pytest.raises(DcnetError, match=r"no repair 'drfit'.*drift"):
        calibrated(frames, camera, allowed=["drfit"])


@pytest.mark.parametrize(
    ("kind", "height"), [("plus", 1), ("differences", 2), ("S-matrix", 1), ("random", 0.2)]
)
def test_a_spike_in_a_lone_reading_is_left_out(kind, height):
    camera = camera_of(kind)
    readings = counts(camera)
    readings[[70, 200]] += height * TRUTH.sum()
    result = calibrated(readings, camera)
    lost = result.measurement.variance[0, 0].isinf().nonzero()[:, 0].tolist()
    assert names(result) == ["spikes"] and lost == [70, 200]


@pytest.mark.parametrize("kind", ["plus", "differences"])
def test_stripes_that_match_one_pattern_are_no_spike(kind):
    camera, stripes = camera_of(kind), np.tile([1.0, 0], (16, 8))
    assert names(calibrated(counts(camera, scene=stripes), camera)) == []


@pytest.mark.parametrize("gain", [None, 1])
@pytest.mark.parametrize("kind", ["pairs", "plus", "differences", 3, "random", "raster"])
def test_a_lost_reading_stays_in_place_with_infinite_variance(kind, gain):
    camera = camera_of(kind).changed(gain=gain)
    readings, each = counts(camera), camera.layout.readings_each
    whole = calibrated(readings, camera)
    result = calibrated(spoilt(readings, slice(60 * each, 61 * each), np.nan), camera)
    lost = result.measurement.variance[0, 0].isinf().numpy()
    assert result.measurement.patterns is camera.patterns and lost.sum() == 1 + (kind == 3)
    assert rms(errors(result, TRUTH)[~lost]) < 1.1 * rms(errors(whole, TRUTH))
    variances = (
        r.measurement.variance[0, 0, ~lost].mean().item() * r.unit**2 for r in (result, whole)
    )
    assert next(variances) == pytest.approx(next(variances), rel=0.5)


@pytest.mark.parametrize("kind", ["pairs", "plus", "differences", "random"])
def test_a_run_that_was_stopped_early_keeps_what_it_read(kind):
    camera = camera_of(kind)
    readings = counts(camera)
    readings[len(readings) * 3 // 4 :] = 0
    result = calibrated(readings, camera)
    lost = result.measurement.variance[0, 0].isinf().numpy()
    assert names(result) == ["failed"] and lost.mean() == 0.25
    assert error(result, usable=~lost) < 1.2 * clean_error(camera)


@pytest.mark.parametrize("kind", ["pairs", "plus", "differences"])
@pytest.mark.parametrize("count", [128, 256])
@pytest.mark.parametrize("place", [(0, 0), (1, 1), (0, 2)])
def test_a_real_point_near_the_corner_survives(kind, count, place):
    camera = camera_of(kind).changed(M=count)
    for scene in (point(*place), point(*place) + 0.7 * point(10, 7)):
        result = calibrated(counts(camera, scene=scene), camera)
        assert abs(errors(result, 1000 * scene).mean()) < 100


def test_a_dark_level_under_plus_halves_of_spots_makes_no_point():
    camera, spots = camera_of("plus"), point(10, 7) + point(4, 12) + point(13, 13)
    result = calibrated(counts(camera, scene=spots) + 2000, camera)
    assert names(result) == ["offset"] and abs(errors(result, 1000 * spots).mean()) < 100


@pytest.mark.parametrize(("gain", "allowed", "alpha"), [(None, [], 1), (1, [], 1), (1, None, 1e7)])
def test_faultless_plus_halves_keep_a_bright_corner_pixel(gain, allowed, alpha):
    camera, scene = camera_of("plus").changed(gain=gain), SCENE.copy()
    scene[0, 0] = 1
    result = calibrated(alpha * (camera.masks() * scene).sum((1, 2)), camera, allowed=allowed)
    assert abs(errors(result, alpha * scene)).max() < 0.01 * alpha


def test_plus_halves_get_no_false_point_from_the_noise_of_the_flat_reading():
    camera = camera_of("plus")
    shifts = [errors(calibrated(counts(camera, 10, seed=s), camera), 10 * SCENE) for s in range(20)]
    assert rms(np.mean(shifts, 1)) < 0.3 * (10 * SCENE.sum()) ** 0.5


def test_halves_are_not_swapped_when_the_first_pattern_is_not_all_on():
    rows = scipy.linalg.hadamard(256).reshape(-1, 16, 16)[1:]
    rows = rows[np.argsort((rows * SCENE).sum((1, 2)))]
    camera = Camera(masks=rows)
    result = calibrated(counts(camera), camera)
    assert names(result) == [] and rms(errors(result, TRUTH)) < 1.2 * TRUTH.sum() ** 0.5


@pytest.mark.parametrize("kind", ["pairs", "plus", "random"])
def test_a_monitor_undoes_flicker_above_an_unknown_dark_level(kind):
    camera = camera_of(kind)
    lamp = np.random.default_rng(1).normal(1, 0.05, camera.reading_count)
    result = calibrated(counts(camera, lamp=lamp) + 7e4, camera, monitor=3 * lamp[None])
    assert "monitor" in names(result)
    assert error(result, TRUTH * np.median(lamp)) < 1.3 * clean_error(camera)
    with pytest.raises(DcnetError, match="monitor reads nothing"):
        calibrated(counts(camera), camera, monitor=0 * lamp[None])


def test_references_tell_a_drifting_lamp_from_changing_room_light():
    camera, time = camera_of("references"), np.linspace(0, 1, 240)
    readings = counts(camera, lamp=1 - 0.2 * time**2, room=5000 + 3000 * np.sin(5 * time))
    result = calibrated(readings, camera)
    assert names(result) == ["drift", "background", "offset"]
    assert error(result) < 1.6 * clean_error(camera)


def test_passing_shadows_are_subtracted_on_request():
    camera, time = camera_of("plus"), np.arange(256)
    readings = counts(camera, room=1e5 - 2e4 * np.exp(-np.square((time - 150) / 12)))
    by_default, asked = (
        calibrated(readings, camera, allowed=a) for a in (None, ["default", "shadows"])
    )
    assert "shadows" in names(asked) and "shadows" not in names(by_default)
    assert rms(errors(asked, TRUTH)) < 0.4 * rms(errors(by_default, TRUTH))
