"""Which files belong to one run, so that a folder or a glob over it counts the run once."""

from collections.abc import Iterable
from itertools import chain, count
from pathlib import Path

from dcnet.errors import DcnetError
from dcnet.files import arrays, tables
from dcnet.readers import matlab, onepix, spas


def run_of(path: Path) -> Path:
    """One name for all the files of a run."""
    path = member_of(path)
    return _vendors_run(path) or path


def _vendors_run(file: Path) -> Path | None:
    half = matlab.HALF.fullmatch(file.name)
    name = spas.stem_of(file) or onepix.stamp_of(file) or (half and (half[1] or file.stem))
    return file.with_name(name) if name and name.strip(".") else None


def member_of(path: Path) -> Path:
    """A file itself, or a file of the only run in a folder. Notes beside a run are passed over."""
    if not path.exists():
        raise DcnetError("There is no such file or folder.")
    if not path.is_dir():
        return path
    if path.name == spas.OVERVIEW and any(path.parent.glob("*_spectraldata.npz")):
        return member_of(path.parent)
    files = sorted(p for p in path.iterdir() if p.is_file() and not p.name.startswith("."))
    own = [p for p in files if _vendors_run(p) or p.name.lower().endswith("_raw.mat")]
    known = [p for p in files if p.suffix.lower() in arrays.SUFFIXES + tables.SUFFIXES]
    runs = {run_of(file): file for file in own or known}
    if len(runs) != 1:
        names = ", ".join(run.name for run in list(runs)[:4])
        raise DcnetError(
            f"The folder holds {len(runs)} runs ({names}). Name the files, as in '{path}/*'."
            if runs
            else "The folder holds no camera file."
        )
    return runs.popitem()[1]


def distinct_runs(paths: Iterable[Path]) -> dict[str, Path]:
    """One path for each run, under a name of its own."""
    runs: dict[Path, Path] = {}
    for path in paths:
        try:
            runs.setdefault(run_of(path).absolute(), path)
        except DcnetError, OSError:
            runs[path] = path  # Reading it will say what is wrong, without stopping the others.
    names: dict[str, Path] = {}
    for run, path in runs.items():
        stem = run.stem if run.is_file() else run.name
        options = chain([stem], (f"{stem}-{number}" for number in count(2)))
        names[next(name for name in options if name not in names)] = path
    return names
