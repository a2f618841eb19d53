"""Settings that come from a checkpoint's training run."""

from pathlib import Path
from typing import Any

from dcnet.cli.app import typed_overrides
from dcnet.errors import DcnetError

_INHERITED = ("dataset", "sampling", "alpha", "detector", "protocol", "prior", "seed")


def inherit(values: dict[str, Any], run: dict[str, Any], typed: set[str]) -> dict[str, Any]:
    """`values`, with whatever the user has not typed taken from a training run's settings.

    The run's `net` gives only its name: the method itself comes from the checkpoint.
    """
    merged = {**values, "net": {**values["net"], "name": run["net"]["name"], "weights": None}}
    if "net" in typed and values["net"]["name"] != run["net"]["name"]:
        raise DcnetError(f"The checkpoint holds {run['net']['name']}, not {values['net']['name']}.")
    if changed := [
        key for key in typed if key.startswith("net.") and "_target_" not in str(values["net"])
    ]:
        raise DcnetError(f"{changed[0]} cannot change: the method comes from the checkpoint.")
    if "prior" in typed and values["prior"]["name"] != run["prior"]["name"]:
        raise DcnetError(f"The checkpoint carries its own prior ({run['prior']['name']}).")
    if "prior.path" in typed and values["prior"]["path"] != run["prior"]["path"]:
        raise DcnetError("prior.path cannot change: the checkpoint carries its own prior.")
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


def with_checkpoint(values: dict[str, Any]) -> dict[str, Any]:
    """The running job's `values`, completed from its `checkpoint` if it names one."""
    if not values["checkpoint"]:
        return values
    from dcnet.methods.checkpoint import Checkpoint

    run = Checkpoint.load(Path(str(values["checkpoint"])).expanduser()).config
    return inherit(values, run, {o.partition("=")[0].lstrip("+") for o in typed_overrides()})
