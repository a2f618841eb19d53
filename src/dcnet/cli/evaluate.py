"""`dcnet-eval`."""

from dcnet.cli.adapter.app import Invocation, launch
from dcnet.cli.inherit import completed
from dcnet.cli.process import prepare_process
from dcnet.presets.validation import parse
from dcnet.settings.runs import RunSettings


def task(job: Invocation) -> None:
    settings = parse(RunSettings, completed(job))
    prepare_process()
    from dcnet.jobs.runs import run_evaluation
    from dcnet.jobs.setup import Setup
    from dcnet.reports.console import summary
    from dcnet.scoring.results import RESULTS, Results

    folder = run_evaluation(Setup(settings), job.parent)
    results = Results.load(folder / RESULTS)
    if results.density is not None:
        from dcnet.folders import Folder
        from dcnet.reports.scan_figure import MASKS_FIGURE, scan_figure

        title = f"Where the masks went, at α = {results.alpha[-1]:g}"
        Folder(folder).write(
            MASKS_FIGURE, scan_figure(results.examples[-1], results.density[-1], title)
        )
    print(summary(settings, results, "test"))
    print(f"The results are in {folder}")


def main() -> None:
    launch("eval", task)
