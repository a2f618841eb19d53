"""`dcnet-sweep`."""

import re
import shlex
import sys
from pathlib import Path
from typing import Any

from dcnet.cli.adapter.app import Invocation, compose, launch
from dcnet.cli.adapter.experiment_file import register
from dcnet.cli.adapter.launchers import hydra_launcher
from dcnet.cli.adapter.overrides import literal
from dcnet.cli.inherit import completed
from dcnet.cli.process import prepare_process, reporting_errors
from dcnet.errors import DcnetError
from dcnet.presets.validation import flatten, parse
from dcnet.settings.experiment import Experiment
from dcnet.settings.runs import RunSettings


def _experiment(job: Invocation) -> Experiment:
    """The experiment, with each ${key} of its title and notes that names a setting filled in."""
    if "experiment" not in job.values:
        raise DcnetError("Name an experiment, such as experiment=table1. See --help for the list.")
    experiment, settings = (
        parse(Experiment, job.values["experiment"], "experiment."),
        flatten(job.values),
    )

    def filled(text: str) -> str:
        return re.sub(r"\$\{([\w.]+)\}", lambda key: str(settings.get(key[1], key[0])), text)

    return experiment.model_copy(
        update={k: filled(getattr(experiment, k)) for k in ("title", "notes")}
    )


def _chosen_runs(job: Invocation, experiment: Experiment) -> list[dict[str, Any]]:
    """The grid. A typed key that the runs set picks those runs that set it to the typed value."""
    grid, settings = experiment.grid(), flatten(job.values)
    typed = {key.lstrip("+"): text for key, _, text in (o.partition("=") for o in job.overrides)}
    for key in typed:
        if key == "label" or any(key in run for run in experiment.grid()):
            options = dict.fromkeys(literal(run[key]) for run in grid if key in run)
            wanted = settings.get(key, typed[key])
            grid = [run for run in grid if key in run and wanted in (run[key], literal(run[key]))]
            if not grid:
                raise DcnetError(
                    f"The experiment sets {key} for each run, and no run has {key}={wanted}. "
                    f"Choose from: {', '.join(options) or 'none'}."
                )
    return grid


def _settings(job: Invocation, run: dict[str, Any]) -> RunSettings:
    own = [
        f"{key}={literal(value)}"
        for key, value in run.items()
        if key not in {"label", "plan", *job.typed}
    ]
    values = completed(compose("sweep", [*job.overrides, *own]))
    del values["experiment"], values["label"], values["plan"]
    return parse(RunSettings, {**values, "out": None})


def task(job: Invocation, command: str) -> Path:
    """Run the sweep, print its table, and return its folder."""
    experiment = _experiment(job)
    grid = [(_settings(job, run), run) for run in _chosen_runs(job, experiment)]
    prepare_process()
    from dcnet.folders import OUTPUTS, claim, folder_name
    from dcnet.jobs.sweep import Sweep
    from dcnet.reports.publish import console_table, is_published, output_names, publish
    from dcnet.reports.table import baseline_of

    sweep = Sweep(experiment, grid, job.values["seed"])
    is_part = len(grid) < len(experiment.grid())
    baseline, record = baseline_of(experiment.baseline, sweep.rows, is_part), sweep.record()
    if job.values["out"]:
        path = Path(str(job.values["out"])).expanduser()
        parent = path / "runs"
    else:
        parent = OUTPUTS
        path = parent / folder_name([experiment.name, grid[0][0].dataset.name], record)
    with claim(path, record, *output_names(experiment)) as folder:
        if not is_published(folder, experiment):
            folder.reserve(*output_names(experiment))
            cells = sweep.run(parent, hydra_launcher(folder / ".launcher"))
            publish(folder, experiment, cells, baseline, command)
    print(console_table(folder, experiment))
    print(f"The tables, figures and report.html are in {path}")
    return path


def main() -> None:
    command = shlex.join(["dcnet-sweep", *sys.argv[1:]])
    with reporting_errors():
        if {"-m", "--multirun"} & set(sys.argv):
            raise DcnetError("A sweep takes no -m: list the values in its experiment's runs.")
        sys.argv[1:] = map(register, sys.argv[1:])
    launch("sweep", lambda job: task(job, command), uses_launcher=True)


if __name__ == "__main__":
    main()
