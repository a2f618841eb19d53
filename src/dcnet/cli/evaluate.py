"""`dcnet-eval`."""

from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from dcnet.cli.app import launch, plain, prepare_process, take_parent_folder, typed_overrides
from dcnet.errors import DcnetError
from dcnet.settings import RunSettings, parse

_INHERITED = ("dataset", "sampling", "alpha", "detector", "protocol", "prior", "seed")


def inherit(values: dict[str, Any], run: dict[str, Any], typed: set[str]) -> dict[str, Any]:
    """`values`, with whatever the user has not typed taken from a training run's settings.

    The run's `net` gives only its name: the method itself comes from the checkpoint.
    """
    merged = {**values, "net": {**values["net"], "name": run["net"]["name"], "weights": None}}
    if "net" in typed and values["net"]["name"] != run["net"]["name"]:
        raise DcnetError(f"The checkpoint holds {run['net']['name']}, not {values['net']['name']}.")
    if changed := [key for key in typed if key.startswith("net.") and "_target_" not in str(values["net"])]:
        raise DcnetError(f"{changed[0]} cannot change: the method comes from the checkpoint.")
    if typed & {"sampling.M", "sampling.ratio"}:
        typed = typed | {"sampling.M", "sampling.ratio"}
    for group in _INHERITED:
        if group not in typed and isinstance(run[group], dict):
            merged[group] = run[group] | {
                key: value for key, value in values[group].items() if f"{group}.{key}" in typed
            }
        elif group not in typed:
            merged[group] = run[group]
    if "dataset" in typed and "dataset.size" not in typed:
        merged["dataset"] = {**merged["dataset"], "size": run["dataset"]["size"]}
    return merged


def task(config: DictConfig) -> None:
    values = plain(config)
    parent = take_parent_folder(values)
    if values["checkpoint"]:
        from dcnet.methods.checkpoint import Checkpoint

        run = Checkpoint.load(Path(values["checkpoint"]).expanduser()).config
        values = inherit(values, run, {o.partition("=")[0].lstrip("+") for o in typed_overrides()})
    settings = parse(RunSettings, values)
    prepare_process()
    from dcnet.experiments.jobs import evaluate, run_folder
    from dcnet.experiments.setup import Setup
    from dcnet.reports.console import summary

    setup = Setup(settings)
    folder = run_folder(setup, parent)
    print(summary(settings, evaluate(setup, folder), "test"))
    print(f"The results are in {folder}")


def main() -> None:
    launch("eval", task)
