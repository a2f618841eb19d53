"""The files in tests/version1 come from generated images, and must keep opening unchanged."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from support import ROOT, correlation, relative_error, stored

from dcnet import DcnetError
from dcnet.methods.checkpoint import Checkpoint
from dcnet.model.files import load_prior
from dcnet.readers.detect import read_recording
from dcnet.scoring.results import Results

VERSION1 = ROOT / "tests/version1"


def test_checkpoint_reconstructs_as_it_did(dcnet):
    dcnet("reconstruct", VERSION1 / "readings.h5", f"checkpoint={VERSION1}", "out=run")
    assert (
        relative_error(
            stored("run/reconstruction.h5", "image"),
            stored(VERSION1 / "reconstruction.h5", "image"),
        )
        < 1e-4
    )
    dcnet("eval", f"checkpoint={VERSION1}", "dataset=photos")


@pytest.mark.parametrize("name", ["stats.h5", "dense-stats.h5"])
def test_statistics(dcnet, name):
    dcnet(
        "reconstruct",
        VERSION1 / "readings.h5",
        "net=dsc_exact",
        f"prior.path={VERSION1 / name}",
        "out=run",
    )
    assert (
        correlation(
            stored("run/reconstruction.h5", "image"), stored(VERSION1 / "readings.h5", "truth")
        )
        > 0.8
    )


def test_results():
    results = Results.load(VERSION1 / "results.h5")
    assert np.array_equal(results.psnr, stored(VERSION1 / "results.h5", "psnr"))
    assert results.facts["parameters"] == 8129


@pytest.mark.parametrize(("name", "load"), [
    ("stats.h5", load_prior),
    ("results.h5", Results.load),
    ("readings.h5", read_recording),
    ("checkpoint.pt", Checkpoint.load),
])  # fmt: skip
def test_newer_versions_are_refused_by_name(name, load):
    shutil.copy(VERSION1 / name, name)
    if name.endswith(".pt"):
        torch.save(torch.load(name) | {"format_version": 2}, name)
    else:
        with h5py.File(name, "r+") as file:
            file.attrs["format_version"] = 2
    with pytest.raises(DcnetError, match="format version 2"):
        load(Path(name))
