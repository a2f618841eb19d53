import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
import yaml
from PIL import Image
from support import ROOT, same_weights, smooth_images, stored, weights

from dcnet.reports.published import published_rows
from dcnet.settings.experiment import Experiment

SHORT = "train.images=64"


def write_grid(runs, **more):
    experiment = {"name": "grid", "runs": runs, "test": {"alpha": [2, 50]}, **more}
    Path("my grid.yaml").write_text(yaml.safe_dump({"experiment": experiment}))
    return "experiment=my grid.yaml"


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


@pytest.mark.parametrize(
    "name", [path.stem for path in sorted((ROOT / "conf/experiment").glob("*.yaml"))]
)
def test_every_experiment_runs(dcnet, tiny, hasty_plans, name):
    Path("set/test").mkdir(parents=True)
    Image.fromarray(smooth_images(1, 16)[0]).save("set/test/only.png")
    one_scene = ["dataset.size=8", "dataset.test_images=1"]
    small = {
        "design": [*tiny, *one_scene, "experiment.test.budget=20000"],
        "sampling": [*tiny, "dataset.size=64", "prior=spectral", "dataset.test_images=1"],
        "set11": ["dataset.path=set"],
        "spectral": [*one_scene, "sampling.M=32"],
        "video": [*one_scene, "sampling.M=32"],
    }.get(name, [*tiny, "sampling.M=64"])
    dcnet("sweep", f"experiment={name}", *small, "train.images=16", "out=run")
    experiment = Experiment(**yaml.safe_load(Path("run/config.yaml").read_text())["experiment"])
    test, found = experiment.test, rows(f"run/{name}.csv")
    assert len(found) == len(experiment.grid()) * len(
        test.alpha + test.photons + test.budget
    ) * max(1, len(test.spread))
    assert all(np.isfinite(float(row["psnr_mean"])) for row in found)


def test_published_values_stand_beside_their_cells(dcnet, tiny):
    dcnet("sweep", "experiment=table3", *tiny, "dataset.size=32", "train.images=8", "out=run")
    found, published = rows("run/table3.csv"), published_rows("table3")
    assert list(found[0])[:12] == [*published[0], "published_mean", "published_std", "ssim_mean"]
    keys = list(published[0])[:-2]
    assert {(*map(row.get, keys), row["published_mean"]) for row in found} == {
        (*map(row.get, keys), row["psnr_mean"]) for row in published
    }
    assert all(
        "(23.19)" in Path(f"run/{name}").read_text()
        for name in ("table3.md", "table3.tex", "report.html")
    )


def test_table1_is_reproduced(dcnet, reference_data):
    dcnet(
        "sweep",
        "experiment=table1",
        "dataset=array",
        f"dataset.path={reference_data}/stl10-sample.npz",
        "out=run",
    )
    differences = [
        float(row["psnr_mean"]) - float(row["published_mean"]) for row in rows("run/table1.csv")
    ]
    assert len(differences) == 10 and max(map(abs, differences)) < 0.15


@pytest.mark.parametrize(("table", "run"), [
    ("table2", "net=dcnet alpha.mean=10"),
    ("table3", "alpha.spread=0.5 train.images=2000"),
])  # fmt: skip
def test_rows_of_tables_2_and_3_are_reproduced(dcnet, reference_data, table, run):
    sample = "dataset=array", f"dataset.path={reference_data}/stl10-sample.npz"
    dcnet("sweep", f"experiment={table}", *sample, *run.split(), "out=run")
    found = rows(f"run/{table}.csv")
    differences = [abs(float(row["psnr_mean"]) - float(row["published_mean"])) for row in found]
    assert len(found) == (5 if table == "table2" else 2)
    assert np.median(differences) < 0.1 and max(differences) < 0.4


def test_differences_are_paired(dcnet, tiny):
    dcnet("sweep", write_grid([{"net": ["pi", "dsc"]}]), *tiny, "out=run")
    pi, dsc = (
        stored(next(Path("run/runs").glob(f"eval-{n}-*/results.h5")), "psnr")[0]
        for n in ("pi", "dsc")
    )
    low, high = scipy.stats.ttest_rel(dsc, pi).confidence_interval()
    assert (
        f"{(high + low) / 2:+.2f} ± {(high - low) / 2:.2f}" in Path("run/report.html").read_text()
    )


def test_users_text_stays_text(dcnet, tiny):
    hostile = r"<script>x</script> $\bad{ 100% & a|b"
    grid = write_grid([{"net": "pi", "net.name": "'=1+1'"}], title=hostile, notes=hostile)
    dcnet("sweep", grid, *tiny, "out=run")
    page = Path("run/report.html").read_text()
    assert (
        "<script>" not in page
        and "&lt;script&gt;" in page
        and "http" not in page.replace("base64", "").split("data:")[0]
    )
    assert r"\$\textbackslash{}bad\{ 100\% \& a\textbar{}b" in Path("run/grid.tex").read_text()
    assert r"\<script\>" in Path("run/grid.md").read_text()
    assert rows("run/grid.csv")[0]["net"] == "'=1+1"


@pytest.mark.parametrize(("last", "message"), [
    ({"sampling.M": 999}, "above the 256 patterns"),
    ({"net": "dcnett"}, "no net 'dcnett'"),
    ({"alpha.maen": 3}, "no setting alpha.maen"),
    ({"net.linear": "magic"}, "Unknown linear 'magic'"),
    ({"sampling.order": "missing.csv"}, "no file missing.csv"),
    ({"net.network._target_": "torch.nn.Flatten"}, "must return the shape"),
    ({"net": "dcnet"}, "twice"),
])  # fmt: skip
def test_the_whole_grid_is_checked_before_any_job(dcnet, tiny, own_cache, last, message):
    dcnet("sweep", write_grid([{"net": "dcnet"}, last]), *tiny, "out=run", fails=message)
    assert not Path("run").exists() and not own_cache.exists()


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_launchers_give_the_same_table(dcnet, tiny, launcher):
    pytest.importorskip(f"hydra_plugins.hydra_{launcher.split('_')[0]}_launcher")
    grid = write_grid([{"net": ["dsc", "dcnet"] if launcher == "joblib" else "dsc"}])
    dcnet("sweep", grid, *tiny, SHORT, "out=series")
    workers = ["hydra.launcher.n_jobs=2"] * (launcher == "joblib")
    command = [
        Path(sys.executable).with_name("dcnet-sweep"),
        grid,
        *tiny,
        SHORT,
        "out=parallel",
        f"hydra/launcher={launcher}",
        *workers,
    ]
    subprocess.run(command, check=True)
    assert rows("parallel/grid.csv") == rows("series/grid.csv")


RANK_SCRIPT = """
import os, torch
from dcnet.cli.train import main
from dcnet.training.trainer import Trainer
run = Trainer.run
def run_and_dump(self, name):
    results = run(self, name)
    torch.save(self.method.state_dict(), f"rank{os.environ['RANK']}.pt")
    return results
Trainer.run = run_and_dump
main()
"""


def test_two_ranks_agree_with_each_other_and_with_one_process(dcnet, tiny):
    import torch

    Path("rank.py").write_text(RANK_SCRIPT)
    overrides = [*tiny, "device=cpu", "train.images=2400", "alpha.mean=10"]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    environment = os.environ | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})
    subprocess.run([*torchrun, "rank.py", *overrides, "out=two"], check=True, env=environment)
    assert same_weights(torch.load("rank0.pt"), torch.load("rank1.pt"))
    assert same_weights(torch.load("rank0.pt"), weights("two"))
    dcnet("train", *overrides, "out=one")
    for run in ("one", "two"):
        dcnet("eval", f"checkpoint={run}", f"out={run}-scores")
    assert (
        abs(
            stored("one-scores/results.h5", "psnr").mean()
            - stored("two-scores/results.h5", "psnr").mean()
        )
        < 0.1
    )
