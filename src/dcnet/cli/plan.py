"""`dcnet-plan`."""

import shlex
from pathlib import Path

from dcnet.cli.adapter.app import Invocation, launch
from dcnet.cli.process import prepare_process
from dcnet.presets.validation import parse
from dcnet.settings.plan import PlanSettings

_SUMMARY, _FIGURE = "plan.txt", "plan.png"


def task(invocation: Invocation) -> None:
    values = invocation.values
    if values["after"]:
        implied = {"size": None, "masks": "adaptive"}
        values = values | {key: v for key, v in implied.items() if key not in invocation.typed}
    settings = parse(PlanSettings, values)
    prepare_process()
    from dcnet.folders import claim
    from dcnet.jobs.plan import PlanJob
    from dcnet.optics import camera_file
    from dcnet.planning import mask_files
    from dcnet.planning.mirrors import Mirrors
    from dcnet.reports.drawing import png
    from dcnet.reports.plan_figure import plan_figure

    job = PlanJob(settings)
    mirrors = (
        Mirrors(settings.mirrors, settings.scale, settings.offset) if settings.mirrors else None
    )
    placement = [mirrors.in_words(job.shape)] if mirrors else []
    path = job.folder(invocation.parent)
    outputs = (
        mask_files.MASKS,
        f"{mask_files.FRAMES}/*",
        _SUMMARY,
        _FIGURE,
        *camera_file.FILE_PATTERNS,
    )
    with claim(path, job.record, *outputs) as folder:
        folder.reserve(*outputs)
        if settings.is_a_pass:
            planned = job.next_pass()
            camera, first, text = planned.camera, planned.first, str(planned)
            advice = _how_to_go_on(settings, path, planned.left > 0)
        else:
            plan = job.plan()
            camera, first, text = plan.camera, 0, str(plan)
            advice = f"Reconstruct with: dcnet-reconstruct READINGS camera={path}"
            folder.write(_FIGURE, png(plan_figure(plan)))
        summary = "\n".join([text, *placement])
        folder.write(_SUMMARY, f"{summary}\n")
        mask_files.write_plan(camera, folder, mirrors, settings.frame_format, first)
    print(summary)
    print(f"The plan is in {path}. {advice}")


def _how_to_go_on(settings: PlanSettings, path: Path, has_time: bool) -> str:
    files, camera = [*map(str, settings.after), "READINGS"], shlex.quote(f"camera={path}")
    if has_time:
        after = shlex.quote(f"after={','.join(files)}")
        return (
            f"For the next pass, type this command again with another out=, and: {after} {camera}"
        )
    return f"Reconstruct with: dcnet-reconstruct {shlex.join(files)} combine=true {camera}"


def main() -> None:
    launch("plan", task)
