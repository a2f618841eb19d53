"""Kills, full disks, damaged caches and rival commands. `DCNET_KILLS` sets the kills a command."""

import errno
import importlib
import math
import multiprocessing
import os
import random
import shutil
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock
from support import same_weights, smooth_images, stored, weights

from dcnet import Camera, simulate
from dcnet.training import trainer

KILLS = int(os.environ.get("DCNET_KILLS", 2))
GRID = "experiment: {name: grid, runs: [{net: [dsc, dcnet]}], test: {alpha: [5]}}"
COMMANDS = {
    "stats": ([], lambda out: stored(f"{out}/stats.h5", "covariance").tobytes()),
    "train": (["train.images=768"], lambda out: [w.tolist() for w in weights(out).values()]),
    "sweep": (
        ["experiment=grid.yaml", "train.images=512"],
        lambda out: Path(out, "grid.csv").read_text(),
    ),
}


def run_in_child(command, arguments, cache, die_in_write=0):
    """Start a command in a fork, which dies halfway through its `die_in_write`-th file."""

    def child():
        writes, sync = iter(range(1, 10**6)), os.fsync

        def sync_or_die(descriptor):
            if next(writes) == die_in_write:
                os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
                os.kill(os.getpid(), signal.SIGKILL)
            sync(descriptor)

        os.fsync, os.environ["DCNET_CACHE"], trainer.SAVE_EVERY_SECONDS = sync_or_die, cache, 0
        sys.argv = [command, "device=cpu", *arguments]
        importlib.import_module(f"dcnet.cli.{command}").main()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    return process


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(
    torch.cuda.is_available(), reason="autograd's GPU threads do not survive a fork"
)
@pytest.mark.parametrize("command", COMMANDS)
def test_killed_commands_end_with_the_unbroken_result(dcnet, tiny, command, own_cache):
    Path("grid.yaml").write_text(GRID)
    arguments, result = [*tiny, *COMMANDS[command][0]], COMMANDS[command][1]
    dcnet(command, *arguments, "out=unbroken")
    started = time.monotonic()
    run_in_child(command, [*arguments, "out=timed"], "timed-cache").join()
    duration, rng, kills = time.monotonic() - started, random.Random(command), 0
    while kills < KILLS:
        for folder in ("broken", "broken-cache"):
            shutil.rmtree(folder, ignore_errors=True)
        for in_write in (rng.randint(1, 3 if command == "stats" else 7), 0):
            process = run_in_child(command, [*arguments, "out=broken"], "broken-cache", in_write)
            process.join(None if in_write else rng.uniform(0, duration))
            process.kill()
            process.join()
            assert process.exitcode in (0, -signal.SIGKILL)
            kills += process.exitcode != 0
        process = run_in_child(command, [*arguments, "out=broken"], "broken-cache")
        process.join()
        assert process.exitcode == 0
        assert result("broken") == result("unbroken")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_concurrent_writers_share_one_cache(tiny):
    processes = [run_in_child("stats", [*tiny, f"out=run{n}"], "shared") for n in range(3)]
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0, 0]
    assert len({stored(f"run{n}/stats.h5", "covariance").tobytes() for n in range(3)}) == 1


def test_full_disk(dcnet, tiny, monkeypatch):
    command = ("train", *tiny, "train.images=768")
    dcnet(*command, "out=unbroken")
    sync = os.fsync

    def full_after_one_state(descriptor):
        if Path("run/state.pt").exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    monkeypatch.setattr(trainer, "SAVE_EVERY_SECONDS", 0)
    monkeypatch.setattr(os, "fsync", full_after_one_state)
    dcnet(*command, "out=run", fails="No space left")
    assert not list(Path("run").glob(".*partial"))
    monkeypatch.setattr(os, "fsync", sync)
    dcnet(*command, "out=run")
    assert same_weights(weights("run"), weights("unbroken"))


def write_spectral_runs():
    cube = smooth_images(3, 8) / 255
    Camera(8, M=48).save("lab")
    for seed in range(2):
        np.save(f"scan{seed}.npy", simulate(cube, Camera.load("lab"), 1000, seed).T)


LAB_COMMANDS = {
    "reconstruct": "reconstruct scan0.npy scan1.npy camera=lab net=dsc_exact unmix=2",
    "export readings": "export what=readings camera=lab",
    "export patterns": "export what=patterns dataset.size=8 sampling.M=8",
}


def files_in(folder):
    paths = (path for path in Path(folder).rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in paths}


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("name", LAB_COMMANDS)
def test_lab_commands_finish_after_a_kill_or_a_full_disk(dcnet, monkeypatch, name):
    write_spectral_runs()
    command, *arguments = [*LAB_COMMANDS[name].split(), "device=cpu", "out=run"]
    sync, writes, full_from = os.fsync, [], math.inf

    def sync_until_full(descriptor):
        writes.append(descriptor)
        if len(writes) >= full_from:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    dcnet(command, *arguments)  # This fills the cache, whose writes are not the command's own.
    unbroken = files_in("run")
    shutil.rmtree("run")
    monkeypatch.setattr(os, "fsync", sync_until_full)
    dcnet(command, *arguments)
    count = len(writes)
    for turn, place in enumerate(random.Random(name).choices(range(1, count + 1), k=2 * KILLS)):
        shutil.rmtree("run")
        if turn % 2:
            process = run_in_child(command, arguments, os.environ["DCNET_CACHE"], place)
            process.join()
            assert process.exitcode == -signal.SIGKILL
        else:
            full_from = len(writes) + place
            outcome, full_from = dcnet(command, *arguments, check=False), math.inf
            assert outcome.status == 2 and "No space left" in outcome.err
        assert files_in("run").items() <= unbroken.items()
        dcnet(command, *arguments)
        assert files_in("run") == unbroken
        assert not list(Path("run").rglob(".*partial"))


def test_full_disk_under_the_tensorboard_log(dcnet, tiny, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tensorboard.summary.writer.record_writer.RecordWriter.write", full)
    dcnet("train", *tiny, "train.images=64", fails="No space left")


def test_unwritable_folder(dcnet, tiny):
    Path("file").touch()
    dcnet("eval", *tiny, "out=file/run", fails="file/run")
    if os.geteuid():
        Path("locked").mkdir(mode=0o555)
        dcnet("eval", *tiny, "out=locked", fails="Permission denied")


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:-300] + bytes(100) + b[-200:]]
)
def test_damaged_cache_is_rebuilt(dcnet, own_cache, damage):
    dcnet("eval", "dataset.size=16", "out=before")
    for path in own_cache.glob("[!.]*"):
        path.write_bytes(damage(path.read_bytes()))
    dcnet("eval", "dataset.size=16", "out=after")
    assert np.array_equal(stored("after/results.h5", "psnr"), stored("before/results.h5", "psnr"))


def test_two_commands_on_one_folder(dcnet, tiny):
    with FileLock("run/.dcnet-lock"):
        dcnet("eval", *tiny, "out=run", fails="Another command")


def test_edited_data_set_is_noticed(dcnet):
    command = ("eval", "dataset=array", "dataset.path=set.npz", "dataset.size=16")
    outputs = []
    for seed in (0, 1):
        np.savez("set.npz", train=smooth_images(40, 24, seed), test=smooth_images(4, 24, 9))
        outputs.append(dcnet(*command).out.splitlines())
        dcnet(*command, "out=run", fails="the images changed" if seed else None)
    assert outputs[0][2] != outputs[1][2]


@pytest.mark.parametrize("rate", [1e3, 1e30])
@pytest.mark.parametrize("optimizer", ["adam", "soap"])
def test_divergence(dcnet, tiny, optimizer, rate):
    dcnet(
        "train",
        *tiny,
        f"train.lr={rate}",
        f"train.optimizer={optimizer}",
        "train.images=256",
        "out=run",
        fails="diverged",
    )
    assert not Path("run/checkpoint.pt").exists()
