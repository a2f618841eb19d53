"""`dcnet-reconstruct`."""

import glob
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from dcnet.cli.adapter.app import Invocation, launch
from dcnet.cli.process import message_of, prepare_process
from dcnet.errors import DcnetError
from dcnet.presets.validation import parse
from dcnet.settings.reconstruct import ReconstructSettings

if TYPE_CHECKING:
    from dcnet.jobs.reconstruct import FileJob

_OVERRIDE = re.compile(r"[+~]*[A-Za-z_][\w./@]*=.*", re.DOTALL)
_FLAGS_WITH_VALUES = {"--cfg", "-c", "--package", "-p", "--config-dir", "-cd", "--info", "-i"}


def split_arguments(arguments: list[str]) -> tuple[list[str], list[str]]:
    """The input paths, and what is meant for Hydra. A file that exists is never an override."""
    paths, rest = [], []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        option = (
            argument.startswith("-")
            or previous in _FLAGS_WITH_VALUES
            or _OVERRIDE.fullmatch(argument)
        )
        if Path(argument).exists() and previous not in _FLAGS_WITH_VALUES:
            paths.append(argument)
        elif option:
            rest.append(argument)
        else:
            # Windows shells, and quotes, leave a pattern unexpanded.
            paths += sorted(glob.glob(argument)) or [argument]  # noqa: PTH207
    return paths, rest


def _title(paths: list[Path]) -> str:
    return f"{paths[0]} and {len(paths) - 1} more" if paths[1:] else str(paths[0])


def _reconstruct(paths: list[Path], out: Path | None, job: FileJob) -> None:
    from dcnet.describing.causes import Undecided
    from dcnet.folders import OUTPUTS, Folder, claim, folder_name
    from dcnet.readers.runs import run_of
    from dcnet.reports import run_files

    path, recordings = paths[0], []
    for each in paths:
        try:
            recordings.append(job.read(each))
        except DcnetError as error:
            raise DcnetError(f"In {each}: " * (len(paths) > 1) + str(error)) from error
    config = job.record(recordings)
    out = out or OUTPUTS / folder_name([run_of(path).stem[:60]], config)
    try:
        with claim(out, config, *run_files.NAMES) as folder:
            folder.reserve(*run_files.NAMES)
            picture = job.picture(recordings)
            found = picture.measure(job.settings.regions) if job.settings.regions else None
            lines = picture.summary() | {"written to": str(out)}
            named = {"file": str(path)} | ({"files": list(map(str, paths))} if paths[1:] else {})
            files = run_files.of_picture(picture, config | named, found)
            if found:
                lines["regions"] = run_files.regions_in_brief(picture, found)
            if job.settings.reference:
                entries, scoring = job.comparison(recordings), job.settings.scoring
                files |= run_files.of_comparison(entries, scoring)
                scores = ", ".join(f"{entry.name} {entry.psnr:.2f}" for entry in entries[1:])
                lines["PSNR (dB)"] = f"{scores} (scoring={scoring})"
            folder.write_all(files)
            folder.remove(run_files.CANDIDATES)
    except Undecided as stop:
        # The folder is not claimed, so that the corrected command can use it.
        Folder(out).write_all(run_files.of_candidates(stop.previews))
        sheet = out / run_files.CANDIDATES
        raise DcnetError(f"{stop}\nThe best candidates are in {sheet}.") from None
    print(_title(paths), *(f"  {topic:<11}{text}" for topic, text in lines.items()), sep="\n")


def task(invocation: Invocation, paths: list[str]) -> None:
    settings = parse(ReconstructSettings, invocation.values)
    if not paths:
        raise DcnetError("Name a camera file, as in: dcnet-reconstruct scan.txt")
    prepare_process()
    from dcnet.jobs.reconstruct import FileJob
    from dcnet.readers.runs import distinct_runs
    from dcnet.runtime import expecting

    job, runs, failures = FileJob(settings), distinct_runs(map(Path, paths)), 0
    groups = {name: [path] for name, path in runs.items()}
    if settings.combine:
        if len(runs) < 2:
            raise DcnetError("combine=true needs at least two different runs.")
        groups = {"all": list(runs.values())}
    for name, group in groups.items():
        out = settings.out
        if out and len(groups) > 1:
            # The stem of a file called "...txt" would name the folder above.
            out /= name if name.strip(".") else name.replace(".", "_")
        try:
            with expecting(len(groups)):
                _reconstruct(group, out, job)
        except (DcnetError, OSError) as error:
            print(f"Error: {_title(group)}: {message_of(error)}", file=sys.stderr)
            failures += 1
    if failures:
        sys.exit(2)


def main() -> None:
    paths, sys.argv[1:] = split_arguments(sys.argv[1:])
    launch("reconstruct", lambda invocation: task(invocation, paths))
