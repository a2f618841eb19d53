"""`dcnet.Scan`, on a bench that is written here in plain NumPy."""

import multiprocessing
import os
import re
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from support import ROOT, smooth_images, stored

import dcnet as package
from dcnet import Camera, DcnetError, Mirrors, Scan

SIDE = 32
# Detail in one quarter, and a plain field elsewhere.
SCENE = np.full((SIDE, SIDE), 0.4)
SCENE[:16, 16:] = smooth_images(1, 16)[0] / 255


class Bench:
    def __init__(self, scene=SCENE, alpha=1e4, drift=0, room=0, carry=0, spikes=0, seed=0):
        self.photons, self.drift, self.room, self.carry = alpha * scene, drift, room, carry
        self.spikes, self.rng, self.time, self.last = spikes, np.random.default_rng(seed), 0, 0

    def __call__(self, masks):
        readings = []
        for mask in masks:
            self.time += 1e-3
            light = (mask * self.photons).sum((-2, -1)) * (1 + self.drift * self.time)
            counts = self.rng.poisson(light + self.room * (2 + np.sin(4 * self.time)))
            self.last = (1 - self.carry) * counts + self.carry * self.last
            readings.append(self.last + 1e6 * (self.rng.random() < self.spikes))
        return np.array(readings)


def run(scan, bench=None, batches=np.inf):
    bench = bench or Bench()
    for number, masks in enumerate(scan, 1):
        scan.record(bench(masks))
        if number >= batches:
            break
    return scan


def psnr(image, scene=SCENE, alpha=1e4):
    return -10 * np.log10(np.square(image / alpha - scene).mean())


def test_masks_go_where_the_detail_is_and_beat_as_many_walsh_pairs():
    scan, batches, bench = Scan(SIDE, 513, max_masks=50), [], Bench()
    for masks in scan:
        batches.append(masks)
        scan.record(bench(masks))
    masks = np.concatenate(batches)
    assert (masks.dtype, masks.max(), len(masks), scan.shown) == (np.uint8, 1, 512, 512)
    assert max(map(len, batches)) == 50
    assert np.array_equal(masks, scan.camera.masks())
    assert masks[:, :16, 16:].sum() > 0.6 * masks.sum()

    picture, walsh = scan.picture(), Camera(SIDE, M=256)
    assert not picture.repairs
    assert psnr(picture.image) > psnr(package.reconstruct(bench(walsh.masks()), walsh).image) + 4
    assert (abs(picture.image - 1e4 * SCENE) < 1.645 * picture.std).mean() > 0.85


def test_patterns_are_repeated_in_dim_light_only():
    dim, bright = (run(Scan(SIDE, 400), Bench(alpha=a)).camera.layout for a in (1, 1e6))
    assert (dim.repeats.value[dim.visits.numel() :] - 1).sum() > 40
    assert bright.repeats.value[bright.visits.numel() :].max() == 1


def test_grey_masks_and_large_patterns():
    grey = run(Scan(SIDE, 512, grey=True), Bench(alpha=1e8))
    assert len(np.unique(grey.camera.masks())) > 50
    assert psnr(grey.picture().image, alpha=1e8) > 33
    assert run(Scan(SIDE, 200), Bench(alpha=10, room=1e5)).camera.facts.tile == (SIDE, SIDE)
    assert (
        run(Scan(SIDE, 200, gain=1, read_noise=300), Bench(alpha=10)).camera.facts.tile[0] == SIDE
    )


@pytest.mark.parametrize(("fault", "repair"), [
    ({"drift": 0.2}, "drift"),
    ({"room": 1e4}, "background"),
    ({"carry": 0.6}, "carry_over"),
    ({"spikes": 0.02}, "uneven"),
])  # fmt: skip
def test_the_bench_is_fitted_in_any_units(fault, repair):
    bench = Bench(**fault)
    picture = run(Scan(SIDE, 800), lambda masks: 3 - 1e-7 * bench(masks)).picture()
    assert {found.name for found in picture.repairs} == {"inverted", repair}
    assert psnr(picture.image * 1e7) > psnr(run(Scan(SIDE, 800)).picture().image) - 1.5


def test_detail_in_colour_alone_is_followed():
    scene = np.stack([SCENE, 1 - SCENE])
    scan = run(Scan(SIDE, 512, wavelengths=[500, 600]), Bench(scene))
    picture = scan.picture()
    assert scan.camera.layout.density()[:16, 16:].sum() > 0.6 * 256
    assert psnr(picture.image, scene) > 33
    assert picture.wavelengths.tolist() == [500, 600]


@pytest.mark.parametrize("options", [{"size": SIDE, "count": 4000}, {"camera": Camera(SIDE)}])
def test_a_scan_stops_at_its_target(options):
    scene = smooth_images(1, SIDE)[0] / 255
    scan = run(Scan(target=0.06, **options), Bench(scene))
    error = np.sqrt(np.square(scan.picture().image / 1e4 - scene).mean()) / scene.mean()
    assert scan.reached
    assert scan.shown < 1500
    assert 0.04 < error < 0.08


def test_a_scan_stops_once_a_region_is_known():
    region = np.zeros((1, SIDE, SIDE))
    region[0, 20:26, 3:9] = 1
    scan = run(Scan(SIDE, 4000, target=0.03, regions=region), Bench(alpha=30))
    found, density = scan.picture().measure(region), scan.camera.layout.density()
    assert scan.reached
    assert density[16:, :16].sum() > 1.5 * density[16:, 16:].sum()
    assert found.std[0] < 0.032 * found.mean[0]
    assert abs(found.mean[0] - 12) < 3.5 * found.std[0]


def test_refused_readings_leave_the_scan_as_it_was():
    scan, bench = Scan(SIDE, 200), Bench()
    with pytest.raises(DcnetError, match="No masks are waiting"):
        scan.record([1.0])
    with pytest.raises(DcnetError, match="no readings yet"):
        scan.picture()
    for number, masks in enumerate(scan):
        good = bench(masks)
        wrong = {"readings' shape": good[1:], "take": np.r_[good, 1], "real numbers": good + 1j}
        wrong["Reading 2 of this batch is NaN"] = np.where(np.arange(len(good)) == 2, np.nan, good)
        wrong |= {"1 spectral bins, not 2": np.c_[good, good]} if number else {}
        for cause, readings in wrong.items():
            with pytest.raises(DcnetError, match=cause):
                scan.record(readings)
        scan.record(good)
    assert np.array_equal(scan.readings, run(Scan(SIDE, 200)).readings)
    with pytest.raises(DcnetError, match="before the next"):
        list(Scan(SIDE, 200))


@pytest.mark.parametrize(("arguments", "cause"), [
    ({"count": 20}, "too few for one round"),
    ({"count": 20, "tile": 8}, "too few for one round"),
    ({}, "Give count"),
    ({"size": 30, "count": 500}, "multiple of 8"),
    ({"count": 10**7}, "count="),
    ({"count": 500, "camera": Camera(16)}, "fixes the masks"),
    ({"count": 500, "regions": np.ones((64, 64), int)}, "target="),
    ({"count": 500, "max_masks": 1}, "less than the 2 masks"),
])  # fmt: skip
def test_bad_arguments(arguments, cause):
    with pytest.raises(DcnetError, match=cause):
        Scan(**arguments)


def test_a_killed_scan_goes_on_under_another_lamp_and_ends_as_files(dcnet):
    def killed():
        scan, bench = Scan(SIDE, 600, out="scan"), Bench()
        for masks in scan:
            if scan.shown > 200:
                os.kill(os.getpid(), signal.SIGKILL)
            scan.record(bench(masks))

    (child := multiprocessing.get_context("fork").Process(target=killed)).start()
    child.join()
    with pytest.raises(DcnetError, match=r"Scan\.load"):
        Scan(SIDE, 600, out="scan")
    with pytest.raises(DcnetError, match="already holds readings"):
        run(Scan(SIDE, 100), Bench(seed=1)).save("scan")
    scan = Scan.load("scan")
    assert scan.shown > 200
    run(scan, Bench(alpha=1.5e4, room=1e4, seed=2))
    assert scan.shown == Scan.load("scan").shown == 600
    assert psnr(scan.picture().image) > psnr(run(Scan(SIDE, 600)).picture().image) - 1

    np.savetxt("plain.txt", scan.readings)
    dcnet("reconstruct", "scan/readings.h5", "out=own")
    dcnet("reconstruct", "plain.txt", "camera=scan", "out=plain")
    for folder in ("own", "plain"):
        assert np.allclose(stored(f"{folder}/reconstruction.h5", "image"), scan.picture().image)
    assert Path("own/masks.png").exists()
    assert run(Scan.load("scan", count=700), Bench(alpha=1.5e4)).shown == 700


def test_a_fixed_scan_is_watched_saved_and_continued(dcnet):
    camera = Camera(SIDE, M=300)
    scan = run(Scan(camera=camera, max_masks=200, out="scan"), batches=1)
    assert scan.picture().camera.facts.M == 100
    camera.save("whole")
    np.savetxt("short.txt", scan.readings)
    dcnet("reconstruct", "short.txt", "camera=whole", fails="give sampling.M=100")
    dcnet("reconstruct", "short.txt", "camera=whole", "sampling.M=100")
    assert run(Scan.load("scan")).camera.key == camera.key


def test_readings_that_are_not_of_these_masks_are_refused():
    scene = smooth_images(1, 64)[0] / 255 * np.linspace(0.2, 1, 64)
    scan, other = (run(Scan(64, 1500), Bench(s, seed=1)) for s in (scene, scene.T))
    readings = scan.readings
    for wrong, cause in [
        (other.readings, "this very scan"),
        (np.roll(readings, 1), "lag=1"),
        (np.r_[np.delete(readings, 900), 0], "From about reading"),
        (readings[:-100], "sampling.M=700"),
    ]:
        with pytest.raises(DcnetError, match=cause):
            package.reconstruct(wrong, scan.camera)
    mended = package.reconstruct(np.roll(readings, 1), scan.camera, lag=1).image
    assert psnr(mended, scene) > psnr(scan.picture().image, scene) - 0.1
    swapped = package.reconstruct(readings.reshape(-1, 2)[:, ::-1].ravel(), scan.camera)
    assert np.allclose(swapped.image, scan.picture().image)


@pytest.mark.parametrize("first", ["adaptive", "walsh"])
def test_two_passes_reconstruct_together(first, dcnet):
    if first == "adaptive":
        said = dcnet("plan", "size=32", "budget=1e7", "masks=adaptive", "max_masks=300", "out=one")
        assert "after=READINGS camera=one" in said.out
    else:
        Camera(SIDE, M=150).save("one")
    np.savetxt("a.txt", Bench()(Camera.load("one").masks()))
    dcnet("plan", "after=a.txt", fails="camera=")
    dcnet("plan", "after=a.txt", "camera=one", "size=16", fails="Leave size= out")
    said = dcnet("plan", "after=a.txt", "camera=one", "out=two").out
    assert "dcnet-reconstruct a.txt READINGS combine=true camera=two" in said
    np.savetxt("b.txt", Bench(alpha=8e3, seed=1)(np.load("two/masks.npy")))

    dcnet("reconstruct", "b.txt", "camera=two", fails="combine=true")
    dcnet("reconstruct", "a.txt", "camera=one", "out=half")
    dcnet("reconstruct", "a.txt", "b.txt", "camera=two", "combine=true", "out=both")
    half, both = (psnr(stored(f"{out}/reconstruction.h5", "image")) for out in ("half", "both"))
    assert both > half + (6 if first == "adaptive" else 2)


def test_scans_are_scored_as_one_more_kind_of_masks(dcnet):
    np.savez("scenes.npz", test=np.stack([SCENE, SCENE.T]), train=smooth_images(8, SIDE) / 255)
    shared = ["dataset=array", "dataset.path=scenes.npz", "dataset.size=32", "alpha.mean=1e4"]
    for order in ("zigzag", "adaptive"):
        dcnet("eval", *shared, "net=universal", f"sampling.order={order}", f"out={order}")
    assert (stored("adaptive/results.h5", "psnr") > stored("zigzag/results.h5", "psnr") + 4).all()
    density = stored("adaptive/results.h5", "density")[0]
    assert density[0, 0, -1] > 5 * density[0, -1, 0]
    assert density[1, -1, 0] > 5 * density[1, 0, -1]
    assert Path("adaptive/masks.png").exists()
    dcnet("train", *shared, "sampling.order=adaptive", fails="not for training")
    dcnet("export", "sampling.order=adaptive", fails="masks=adaptive")


class Alp:
    """Stands in for ALP4lib's class: it reads raw bytes, and a mirror follows their top bit."""

    def __init__(self, version="4.3", libDir=None):
        self.sequence, Alp.last = None, self

    def Initialize(self, DeviceNum=None):
        self.nSizeX, self.nSizeY = 160, 130

    def SeqAlloc(self, nbImg=1, bitDepth=1):
        assert self.sequence is None, "the last sequence was never freed"
        self.sequence, self.depth = np.zeros((nbImg, self.nSizeY, self.nSizeX), np.uint8), bitDepth

    def SeqPut(self, imgData, SequenceId=None, PicOffset=0, PicLoad=0, dataFormat="Python"):
        self.sequence.flat = imgData.astype(np.uint8).ravel("K").reshape(self.sequence.size)

    def SetTiming(self, SequenceId=None, illuminationTime=None, pictureTime=None):
        assert isinstance(illuminationTime, int)

    def Run(self, SequenceId=None, loop=True):
        assert not loop
        self.shown = self.sequence >> (8 - self.depth)

    def FreeSeq(self, SequenceId=None):
        self.sequence = None

    Wait = Halt = Free = lambda self: None


def test_the_manuals_loop_for_an_alp(monkeypatch):
    on_mirrors = np.ones((130, 160))
    on_mirrors[1:129, 16:144] = np.kron(SCENE, np.ones((4, 4))) / 16
    bench, page = Bench(on_mirrors), (ROOT / "docs/devices.md").read_text("utf-8")
    detector = SimpleNamespace(arm=lambda count: None, read=lambda: bench(Alp.last.shown))
    monkeypatch.setitem(sys.modules, "ALP4", SimpleNamespace(ALP4=Alp))
    monkeypatch.setitem(sys.modules, "my_lab", SimpleNamespace(detector=detector))
    code = re.search(r"# alp_scan\.py\n(.*?)```", page, re.S)[1]
    exec(code.replace("size=128, count=8000", "size=32, count=512"), names := {})
    assert psnr(names["picture"].image) > 33


@pytest.mark.parametrize("command", ["plan", "export"])
def test_frames_for_devices(command, dcnet, hasty_plans):
    device = ["mirrors=40x50", "scale=[2,4]", "offset=[3,1]"]
    own = ["size=8", "budget=1e6", "masks=walsh", "max_masks=70"]
    own = own if command == "plan" else ["dataset.size=8", "sampling.M=32"]
    files = {}
    for form in ("alp", "bmp24"):
        dcnet(command, *own, *device, f"frame_format={form}", f"out={form}")
        files[form] = sorted(Path(form).glob("*/0*"))
    expected = np.zeros((72, 50, 40), np.uint8)
    expected[:64, 1:33, 3:19] = Camera.load("alp").masks().repeat(4, 1).repeat(2, 2)
    assert np.array_equal(np.concatenate([np.load(f) for f in files["alp"]]), 255 * expected[:64])
    images = [Image.open(file) for file in files["bmp24"]]
    planes = [
        np.array(i.getchannel(c)) >> bit & 1 for i in images for c in "GRB" for bit in range(8)
    ]
    assert np.array_equal(planes, expected)


def test_frames_that_no_device_can_show(dcnet):
    grey = ["dataset.size=8", "sampling.basis=dct", "frame_format=bmp24"]
    dcnet("export", *grey, fails="these are grey")
    dcnet("plan", "size=8", "budget=1e4", "max_masks=10", fails="max_masks=10 is too few")
    with pytest.raises(DcnetError, match=r"scale=\[2,9\]"):
        Mirrors((64, 64), (2, 9)).frames(np.ones((1, 8, 8)))
    with pytest.raises(DcnetError, match="from 0 to 1"):
        Mirrors((64, 64)).frames(np.full((1, 8, 8), 255))


def test_a_faint_spot_in_a_plain_tile_is_followed_up():
    ground = np.full((64, 64), 0.5)
    ground[:, :32] = smooth_images(1, 64)[0, :, :32] / 255
    spot = np.exp(-np.square(np.indices((64, 64)).T - [28, 51]).sum(-1).T / 2)
    spot *= 9 * (0.5 / 1e4) ** 0.5 / np.linalg.norm(spot)
    scan = run(Scan(64, 2048), Bench(ground + spot))
    found, density = scan.picture().measure(spot[None]), scan.camera.layout.density()
    assert density[28, 51] > 3 * density[52, 51]
    assert found.mean[0] - 5000 > 4 * found.std[0]


PHOTO = smooth_images(1, 64)[0] / 255


@pytest.mark.parametrize("offset", [0.05, -0.01], ids=["coarse", "below its floor"])
def test_a_converter_that_hides_the_noise_gets_large_tiles(offset):
    rng, step = np.random.default_rng(0), 5 / (256 if offset > 0 else 65536)

    def volts(masks):
        exact = 4 * (masks * PHOTO).sum((1, 2)) / PHOTO.sum() + offset
        return np.round(rng.normal(exact, 2e-3) / step).clip(min=0) * step

    assert run(Scan(64, 2000), volts, batches=2).camera.facts.tile[0] >= 32


def test_light_that_clips_the_all_on_mask_alone_gets_small_tiles():
    bench, rng = Bench(PHOTO, 100), np.random.default_rng(0)
    scan = run(Scan(64, 1500), lambda m: np.minimum(bench(m) + rng.integers(15, 25, len(m)), 4095))
    assert scan.camera.facts.tile == (8, 8)
    assert (
        psnr(scan.picture().image, PHOTO, 100)
        > psnr(run(Scan(64, 1500), Bench(PHOTO, 100)).picture().image, PHOTO, 100) - 0.5
    )


@pytest.mark.parametrize(("spoil", "cause"), [
    (lambda counts: 0 * counts, "Is the shutter open"),
    (lambda counts: np.roll(counts, 1), "reading 11 shows it"),
    (lambda counts: np.c_[np.arange(len(counts)), counts], "as a clock does"),
    (lambda counts: np.minimum(30 * counts, 65535), "too much light"),
    (lambda counts: (counts - 300).clip(min=0), "cuts off the faintest light"),
])  # fmt: skip
def test_a_bench_that_cannot_give_a_picture_stops_the_scan_early(spoil, cause):
    scan, bench = Scan(64, 2000), Bench(PHOTO, 100)
    with pytest.raises(DcnetError, match=cause):
        run(scan, lambda masks: spoil(bench(masks)))
    assert scan.shown < 500


def test_a_scene_that_moved_during_a_break_is_refused():
    early = run(Scan(64, 1500, out="scan"), Bench(PHOTO), batches=5).picture()
    scan = run(Scan.load("scan"), Bench(np.roll(PHOTO, 2, 1)))
    with pytest.raises(DcnetError, match="The scene changed or moved") as stop:
        scan.picture()
    before = scan.picture(M=int(re.search(r"M=(\d+)", str(stop.value))[1]), check=False)
    assert psnr(before.image, PHOTO) > psnr(early.image, PHOTO) - 0.5


def test_a_ruling_that_looks_plain_in_the_coarse_patterns_is_found():
    ruling = np.tile([0.1, 0.9, 0.9, 0.1], (64, 16))
    assert psnr(run(Scan(64, 2000), Bench(ruling)).picture().image, ruling) > 25


def test_a_target_is_not_taken_for_reached_in_a_fine_texture():
    scene = 0.5 + 0.15 * np.random.default_rng(0).normal(size=(SIDE, SIDE)).clip(-3, 3)
    scan = run(Scan(SIDE, 4000, target=0.15), Bench(scene))
    assert np.sqrt(np.square(scan.picture().image / 1e4 - scene).mean()) < 1.2 * 0.15 * 0.5


def test_passes_in_the_wrong_order_or_under_too_much_noise_are_refused(dcnet):
    dcnet("plan", "size=64", "budget=2e6", "masks=adaptive", "max_masks=500", "out=one")
    counts = Bench(PHOTO)(np.load("one/masks.npy"))
    np.save("a.npy", counts)
    np.save("noisy.npy", np.random.default_rng(0).normal(counts, 2e4))
    dcnet("plan", "after=noisy.npy", "camera=one", fails="Plan a new first pass with tile=")
    dcnet("plan", "after=a.npy", "camera=one", "out=two")
    np.save("b.npy", Bench(PHOTO)(np.load("two/masks.npy")))
    dcnet("reconstruct", "b.npy", "a.npy", "camera=two", "combine=true", fails="files in order")
    dcnet("plan", "after=a.npy,b.npy", "camera=one", fails="but camera= has 1")


def test_a_folder_that_cannot_take_a_scan_stops_it_before_any_mask():
    Path("file").touch()
    with pytest.raises(DcnetError, match="Cannot write into"):
        Scan(SIDE, 200, out="file/scan")
    run(Scan(SIDE, 200, out="scan"), batches=2)
    Path("scan/camera.yaml").write_text("# mine")
    with pytest.raises(DcnetError, match="would be replaced"):
        Scan.load("scan")
