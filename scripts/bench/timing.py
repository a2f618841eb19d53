"""Clocks for calls and for whole commands."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path


def _number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


@dataclass(frozen=True)
class Row:
    """A line of the table. `lead` is how many times better than the peer dcnet is."""

    name: str
    value: float
    unit: str
    peer: float | None = None
    megabytes: float | None = None
    remark: str = ""

    def __str__(self) -> str:
        peer = lead = ""
        if self.peer:
            ratio = self.value / self.peer if "/s" in self.unit else self.peer / self.value
            peer, lead = _number(self.peer), f"{ratio:.2f}x"
        value = _number(self.value)
        memory = f"{self.megabytes:.0f}" if self.megabytes else ""
        return f"| {self.name} | {value} {self.unit} | {memory} | {peer} | {lead} | {self.remark} |"


HEADING = "| task | dcnet | peak MB | peer | lead | |\n|---|--:|--:|--:|--:|---|"


def seconds(
    calls: dict[Hashable, Callable[[], object]], each: float = 0.4, rounds: int = 3
) -> dict:
    """The best mean time of each call. They take turns, so a busy moment hits them alike."""
    best = dict.fromkeys(calls, float("inf"))
    for call in calls.values():
        call()
    for _ in range(rounds):
        for name, call in calls.items():
            started, count = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - started) < each:
                call()
                count += 1
            best[name] = min(best[name], elapsed / count)
    return best


def command(*words: object, status: int = 0) -> tuple[float, float]:
    """The seconds and the peak megabytes of a program of this environment."""
    program = Path(sys.executable).with_name(str(words[0]))
    # A child starts with its parent's peak memory, so a small process starts it.
    starter = (
        "import resource, subprocess, sys, time; t = time.perf_counter();"
        "r = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode;"
        "print(r, time.perf_counter() - t, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    done = subprocess.run(
        [sys.executable, "-c", starter, program, *map(str, words[1:])],
        capture_output=True,
        text=True,
        check=True,
    )
    code, elapsed, peak = done.stdout.split()
    if int(code) != status:
        sys.exit(f"{words} failed:\n{done.stderr}")
    return float(elapsed), int(peak) / (2**20 if os.uname().sysname == "Darwin" else 2**10)


def command_row(name: str, *words: object, status: int = 0) -> Row:
    elapsed, megabytes = command(*words, status=status)
    return Row(name, elapsed, "s", megabytes=megabytes)
