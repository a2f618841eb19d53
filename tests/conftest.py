import importlib
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import settings
from support import smooth_images

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")
# Tiny problems run faster on one thread, and a child process must train to the same bits.
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"
# Autograd counts the devices once. After any tracing it would see false ones, and start threads for
# them that do not survive the kill tests' forks.
torch.ones(1, requires_grad=True).backward()


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """One cache for all the workers of a run."""
    root = tmp_path_factory.getbasetemp()
    os.environ["DCNET_CACHE"] = str(
        (root.parent if os.getenv("PYTEST_XDIST_WORKER") else root) / "cache"
    )


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def brief_study(monkeypatch):
    """At the tests' tiny sizes, a stage would otherwise begin by studying 16,000 images."""
    monkeypatch.setattr("dcnet.training.trainer._STUDIED_PIXELS", 1 << 18)


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DCNET_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def hasty_plans(monkeypatch):
    """Plans are designed in few steps and tried on few scenes, where their quality is no matter."""
    monkeypatch.setattr("dcnet.planning.design._STEPS", 30)
    # Other tests must not find these designs in the cache.
    monkeypatch.setattr("dcnet.planning.families.file_digest", lambda _: "hasty")
    monkeypatch.setattr("dcnet.planning.scenes._PIXELS_TRIED", 1 << 12)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Overrides for a small generated data set at 16 x 16."""
    path = tmp_path_factory.mktemp("data") / "tiny.npz"
    np.savez(path, train=smooth_images(200, 24, seed=0), test=smooth_images(24, 24, seed=1))
    return ["dataset=array", f"dataset.path={path}", "dataset.size=16"]


@pytest.fixture(scope="session")
def reference_data():
    """The folder of real data that is not distributed with dcnet."""
    if not os.environ.get("DCNET_TEST_DATA"):
        pytest.skip("DCNET_TEST_DATA does not name the STL-10 sample and the camera files")
    return Path(os.environ["DCNET_TEST_DATA"])


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def dcnet(capsys, monkeypatch):
    """Runs a command in this process. With `fails`, expects one message that holds that text."""

    def run(command, *arguments, fails=None, check=True):
        module = importlib.import_module(
            f"dcnet.cli.{'evaluate' if command == 'eval' else command}"
        )
        monkeypatch.setattr(sys, "argv", [f"dcnet-{command}", *map(str, arguments)])
        capsys.readouterr()
        try:
            module.main()
            status = 0
        except SystemExit as stop:
            status = stop.code
        outcome = Outcome(status, *capsys.readouterr())
        if fails is None:
            assert status == 0 or not check, outcome.err
        else:
            assert status == 2
            assert fails in outcome.err
            assert outcome.err.count("Error:") == 1
            assert "Traceback" not in outcome.err
        return outcome

    return run
