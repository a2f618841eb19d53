import csv
import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from mixtures import emissions
from PIL import Image
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi, roiwrite
from scipy.io import savemat
from support import scenes

from dcnet import Camera, DcnetError, reconstruct, simulate
from dcnet.imaging.regions import Regions

SHAPE = (8, 16)
LABELS = np.zeros(SHAPE, np.uint8)
LABELS[1:3, 2:7], LABELS[4:8, 10:13] = 3, 200
MASKS = np.stack([LABELS == 3, LABELS == 200])


def box(left, top, right, bottom, kind=ROI_TYPE.RECT, **more):
    return ImagejRoi(roitype=kind, left=left, top=top, right=right, bottom=bottom, **more)


def mask_of(roi):
    roi.tofile("one.roi")
    return Regions.of("one.roi", SHAPE).weights[0]


def test_every_kind_of_file_gives_the_same_masks():
    Image.fromarray(LABELS).save("grey.png")
    Image.fromarray(LABELS).convert("RGB").save("rgb.bmp")
    Image.fromarray(
        np.dstack([0 * LABELS, LABELS, 9 + 0 * LABELS, 255 * MASKS.any(0)]).astype("u1")
    ).save("clear.PNG")
    tifffile.imwrite("deep.tif", LABELS.astype(np.uint16) * 300)
    tifffile.imwrite("float.tif", LABELS.astype(np.float32))
    tifffile.imwrite("pages.tif", MASKS * np.uint8(255), imagej=True)
    np.save("labels.npy", LABELS)
    np.save("masks.npy", MASKS)
    np.savez("named.npz", cell=MASKS[0], rim=MASKS[1])
    savemat("labels.mat", {"L": LABELS.astype(float)})
    np.savetxt("text.txt", LABELS, "%d", "\t")
    Path("folder").mkdir()
    for name, mask in zip(("cell", "rim"), MASKS, strict=True):
        Image.fromarray(mask).save(f"folder/{name}.png")
    roiwrite("RoiSet.zip", [box(2, 1, 7, 3, name="cell"), box(10, 4, 13, 8, name="rim")])
    for given in (*Path().iterdir(), LABELS, MASKS, list(255 * MASKS)):
        assert np.array_equal(Regions.of(given, SHAPE).weights, MASKS), given
    for given in ("named.npz", "folder", "RoiSet.zip", {"cell": MASKS[0], "rim": MASKS[1]}):
        assert Regions.of(given, SHAPE).names == ["cell", "rim"]
    assert Regions.of("grey.png", SHAPE).names == ["3", "200"]
    assert Regions.of(LABELS / 7, SHAPE).area == pytest.approx([LABELS.sum() / 7])


def test_imagej_shapes_hold_the_pixels_whose_middles_they_enclose():
    oval = mask_of(box(3, 1, 8, 6, ROI_TYPE.OVAL))
    assert oval.sum(1).tolist() == [0, 3, 5, 5, 5, 3, 0, 0]
    assert mask_of(box(0, 0, 8, 8, rounded_rect_arc_size=4)).sum() == 60
    triangle = mask_of(ImagejRoi.frompoints([[0, 0], [8, 0], [0, 4]]))
    assert triangle.sum(1).tolist() == [7, 5, 3, 1, 0, 0, 0, 0]
    points = ImagejRoi.frompoints([[2, 3], [15, 7]])
    points.roitype = ROI_TYPE.POINT
    assert np.argwhere(mask_of(points)).tolist() == [[3, 2], [7, 15]]
    outlines = [[0, a, a, 1, b, a, 1, b, b, 1, a, b, 4] for a, b in ((1, 7), (3, 5))]
    path = np.array(outlines, np.float32).ravel()
    ring = mask_of(box(1, 1, 7, 7, multi_coordinates=path, shape_roi_size=len(path)))
    assert ring.sum() == 32 and not ring[3:5, 3:5].any()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (LABELS.T, r"shape \(16, 8\), but the picture is 8 x 16"),
        (0 * LABELS, "labels are all 0"),
        (MASKS * np.array([1, 0])[:, None, None], "region '2' is empty"),
        ({"cell": MASKS}, "must be one mask"),
        (MASKS[0] - 0.5, "none of them negative"),
        (LABELS * np.nan, "finite"),
        ([MASKS[0], MASKS[1][1:]], "differ in size"),
        (np.ones((1025, *SHAPE)), "the limit is 1024"),
        ("absent.png", "no file of regions"),
        (box(2, 1, 40, 30), "a picture of another size"),
        (box(2, 1, 2, 3), "is empty"),
        (box(2, 1, 7, 3, ROI_TYPE.LINE), "has no area"),
        (box(2, 1, 7, 3, options=ROI_OPTIONS.SPLINE_FIT), "spline"),
    ],
)
def test_regions_that_do_not_fit_are_refused(given, cause):
    with pytest.raises(DcnetError, match=cause):
        mask_of(given) if isinstance(given, ImagejRoi) else Regions.of(given, SHAPE)


def test_a_smoothed_edge_is_not_taken_for_labels():
    disc = np.hypot(*(np.indices((64, 128)) - 30.3)) < 25
    Image.fromarray(disc * np.uint8(255)).reduce(8).save("smooth.png")
    with pytest.raises(DcnetError, match="smoothed"):
        Regions.of("smooth.png", SHAPE)


@pytest.mark.parametrize("name", ["a.roi", "a.zip", "a.png", "a.npy"])
def test_a_damaged_file_is_refused(name):
    Path(name).write_bytes(b"Iout" + bytes(9))
    with pytest.raises(DcnetError, match="damaged"):
        Regions.of(name, SHAPE)


def test_the_command_writes_the_numbers_that_python_gives(dcnet):
    camera, spectra = Camera(SHAPE, gain=1), emissions(6).numpy()
    maps = scenes(3).numpy()[:, :8]
    np.save("scan.npy", simulate(np.tensordot(spectra.T, maps, 1) / 2, camera, 3000))
    np.savetxt("dyes.csv", spectra.T, delimiter=",", header="a,@b,c", comments="")
    camera.save("lab")
    names = ['=HYPERLINK("x")', "_rim, $outer$"]
    roiwrite("RoiSet.zip", [box(2, 1, 7, 3, name=names[0]), box(10, 4, 13, 8, name=names[1])])
    options = "scan.npy", "camera=lab", "unmix=dyes.csv", "out=result"
    assert f"{names[0]}: " in dcnet("reconstruct", *options, "regions=RoiSet.zip").out

    found = reconstruct("scan.npy", camera, unmix="dyes.csv").measure(MASKS)
    rows = list(csv.DictReader(Path("result/regions.csv").read_text().splitlines()))
    assert [row["region"] for row in rows] == ["'" + names[0], names[1]] * 9
    assert [row["material"] for row in rows[10::2]] == ["", "a", "'@b", "c"]
    for row, value in (rows[3], found[1]), (rows[-1], found.materials[2]):
        expected = {"mean": value[1], "total": value[1] * 12}
        expected |= {"difference": value[1] - value[0], "ratio": value[1] / value[0]}
        for column, number in expected.items():
            written = float(row[column]), float(row[f"{column}_std"])
            assert written == pytest.approx((number.mean, number.std), rel=1e-3)
    with h5py.File("result/reconstruction.h5") as file:
        assert json.loads(file.attrs["regions"]) == names
        assert file["regions/covariance"][()] == pytest.approx(found.covariance, rel=1e-3, abs=1e-4)
    assert Image.open("result/regions.png").width > 800

    np.save("other.npy", LABELS.T)
    dcnet("reconstruct", *options[:-1], "regions=other.npy", fails="the picture is 8 x 16")
