"""Runs every example of the manual, page by page, in order, in an empty folder.

A block whose first line is a comment that names a file, such as `# my_net.py`, is saved as that
file. Four things stand in for what a test cannot do: installing is checked against pyproject.toml,
SLURM becomes submitit's local executor, `make` gets a tiny data set, and plans try few scenes.
"""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python|yaml)\n(?:# (\S+\.(?:py|yaml))\n)?(.*?)^```", re.S | re.M)
BIN = Path(sys.executable).parent


def run_line(line, dcnet, tiny):
    program, *arguments = shlex.split(
        line.replace("submitit_slurm", "submitit_local"), comments=True
    )
    program = Path(program).name
    if program == "make":
        shortened = " ".join([*tiny, "train.images=16"])
        finished = [f"--old-file=.venv/.installed{extra}" for extra in ("", "-dev")]
        command = ["make", "--dry-run", "-sC", ROOT, *finished, *arguments, f"ARGS={shortened}"]
        for step in subprocess.check_output(command, text=True).splitlines():
            run_line(step, dcnet, tiny)
    elif program == "python" and arguments[0].startswith("scripts/"):
        subprocess.run([sys.executable, ROOT / arguments[0], *arguments[1:]], check=True)
    elif program == "torchrun":
        loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
        command = [sys.executable, "-m", "torch.distributed.run", "--local-addr=127.0.0.1"]
        subprocess.run([*command, *arguments], check=True, env=os.environ | loopback)
    elif "hydra/launcher" in line:
        subprocess.run([BIN / program, *arguments], check=True)
    else:
        assert dcnet(program.removeprefix("dcnet-"), *arguments).out


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_run(page, dcnet, tiny, monkeypatch, hasty_plans):
    monkeypatch.syspath_prepend(Path.cwd())
    names = {}
    for language, name, code in BLOCK.findall(page.read_text("utf-8")):
        if name:
            Path(name).write_text(code, "utf-8")
        elif language == "python":
            exec(code, names)
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                run_line(line, dcnet, tiny)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_and_extras_exist(page):
    text = page.read_text("utf-8")
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    for wanted in re.findall(r"pip install [^`\n]*\[([\w,]+)\]", text):
        assert set(wanted.split(",")) <= extras.keys()
