"""`dcnet-plan`."""

from dcnet.cli.adapter.app import Invocation, launch
from dcnet.cli.process import prepare_process
from dcnet.presets.validation import parse
from dcnet.settings.plan import PlanSettings

_SUMMARY, _FIGURE = "plan.txt", "plan.png"


def task(invocation: Invocation) -> None:
    settings = parse(PlanSettings, invocation.values)
    prepare_process()
    from dcnet.folders import claim
    from dcnet.jobs.plan import PlanJob
    from dcnet.optics import camera_file
    from dcnet.planning import mask_files
    from dcnet.reports.drawing import png
    from dcnet.reports.plan_figure import plan_figure

    mirrors, scale, offset = settings.mirrors, settings.scale, settings.offset
    placement = mask_files.Placement.of(settings.size, mirrors, scale, offset) if mirrors else None
    job = PlanJob(settings)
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
        plan = job.plan()
        summary = "\n".join(str(part) for part in (plan, placement) if part)
        folder.write_all({_SUMMARY: f"{summary}\n", _FIGURE: png(plan_figure(plan))})
        plan.save(folder, mirrors, scale, offset, settings.frame_format)
    print(summary)
    print(f"The plan is in {path}. Reconstruct with: dcnet-reconstruct READINGS camera={path}")


def main() -> None:
    launch("plan", task)
