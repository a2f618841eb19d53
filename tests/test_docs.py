"""Runs the blocks of the manual that are marked `<!-- tested -->`, page by page, in order.

A mark with a name, `<!-- tested: my_net.py -->`, saves the block as that file instead.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"<!-- tested(?:: (\S+))? -->\n```(\w+)\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_examples_run(page, dcnet):
    for name, language, code in BLOCK.findall(page.read_text()):
        if name:
            Path(name).write_text(code)
        elif language == "python":
            exec(code, {})
        else:
            for line in code.replace("\\\n", " ").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                if program == "python":
                    subprocess.run(
                        [sys.executable, ROOT / arguments[0], *arguments[1:]], check=True
                    )
                else:
                    assert dcnet(program.removeprefix("dcnet-"), *arguments).out


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
