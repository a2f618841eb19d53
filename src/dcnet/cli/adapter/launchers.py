"""Hands a sweep's jobs to the Hydra launcher that the user chose."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from hydra import compose
from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig

from dcnet.cli.process import prepare_process
from dcnet.errors import DcnetError

if TYPE_CHECKING:
    from dcnet.jobs.sweep import Job


def _run_job(jobs: Sequence[Job], config: DictConfig) -> Exception | None:
    """Run one job in a worker, and return any error that is meant for the user."""
    prepare_process()
    try:
        jobs[config.job]()
    except (DcnetError, OSError) as error:
        return error
    return None


def _in_series(jobs: Sequence[Job]) -> None:
    for job in jobs:
        job()


def hydra_launcher(logs: Path) -> Callable[[Sequence[Job]], None]:
    """A function that runs independent jobs, waits for them all, and raises the first failure."""
    # Hydra's basic launcher would hold an error back until every other job had run.
    if HydraConfig.get().runtime.choices["hydra/launcher"] == "basic":
        return _in_series
    overrides = [*HydraConfig.get().overrides.task, *HydraConfig.get().overrides.hydra]
    config = compose("sweep", overrides, return_hydra_config=True)
    config.hydra.sweep.dir = str(logs).replace("${", r"\${")
    context = HydraContext(GlobalHydra.instance().config_loader(), Callbacks(config))

    def launch(jobs: Sequence[Job]) -> None:
        if not jobs:
            return
        launcher = Plugins.instance().instantiate_launcher(context, partial(_run_job, jobs), config)
        try:
            outcomes = launcher.launch([[f"+job={job}"] for job in range(len(jobs))], 0)
        except Exception as error:
            # A job's own errors come back in its outcome, so this one's process died.
            cause = str(error).strip().partition("\n")[0]
            raise DcnetError(
                f"A job was lost: {cause} Finished jobs are kept: type the command again."
            ) from error
        for outcome in outcomes:
            if failure := outcome.return_value:
                raise failure

    return launch
