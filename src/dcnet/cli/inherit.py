"""A run's settings, completed from the checkpoint or the `camera.yaml` that they name."""

from pathlib import Path
from typing import Any

from dcnet.cli.adapter.app import Invocation, compose
from dcnet.errors import DcnetError
from dcnet.presets.validation import flatten, parse
from dcnet.settings.runs import RunSettings

_INHERITED = ("dataset", "sampling", "readings", "alpha", "detector", "optics", "protocol", "prior")
_OF_THE_CAMERA = {"sampling", "readings", "detector", "optics"}
_PHOTON_COUNTER = {"gain": 1, "dark": 0, "read_noise": 0}


def completed(job: Invocation) -> dict[str, Any]:
    """The job's values, with what the user has not typed taken from those files."""
    values, typed, size = job.values, job.typed, None
    if values.get("checkpoint"):
        from dcnet.methods.checkpoint import Checkpoint

        checkpoint = Checkpoint.load(Path(str(values["checkpoint"])).expanduser())
        values, size = _inherit(values, checkpoint.config, typed), checkpoint.patterns["shape"]
    if values["camera"]:
        from dcnet.optics.camera_file import stated_size

        size = stated_size(Path(str(values["camera"]))) or size
    if size and "dataset.size" not in typed:
        values = {**values, "dataset": {**values["dataset"], "size": size}}
    return values


def run_settings(*overrides: str, command: str = "eval") -> RunSettings:
    """The settings that `dcnet-eval` or `dcnet-train` would run with, for scripts."""
    return parse(RunSettings, completed(compose(command, list(overrides))))


def _inherit(values: dict[str, Any], run: dict[str, Any], typed: set[str]) -> dict[str, Any]:
    """The run's `net` gives only its name: the method itself comes from the checkpoint."""
    _check_is_the_same_method(values, run, typed)
    merged = {**values, "net": {**values["net"], "name": run["net"]["name"], "weights": None}}
    if typed & {"sampling.M", "sampling.ratio"}:
        typed = typed | {"sampling.M", "sampling.ratio"}
    for group in _INHERITED:
        if group in typed or group not in run or (values["camera"] and group in _OF_THE_CAMERA):
            continue
        # Simulating a photon counter says nothing of the detector that a lab will use.
        if run[group] == _PHOTON_COUNTER:
            continue
        merged[group] = run[group]
        if isinstance(run[group], dict):
            own = {key: value for key, value in values[group].items() if f"{group}.{key}" in typed}
            merged[group] = run[group] | own
    return merged


def _check_is_the_same_method(values: dict[str, Any], run: dict[str, Any], typed: set[str]) -> None:
    net, prior = values["net"], run.get("prior", values["prior"])
    if "net" in typed and net["name"] != run["net"]["name"]:
        raise DcnetError(f"The checkpoint holds {run['net']['name']}, not {net['name']}.")
    given, trained = flatten({"net": net}), flatten({"net": run["net"]})
    for key in sorted(typed & given.keys()):
        if not key.endswith("_target_") and given[key] != trained.get(key):
            raise DcnetError(f"{key} cannot change: the method comes from the checkpoint.")
    if "prior" in typed and values["prior"]["name"] != prior["name"]:
        raise DcnetError(f"The checkpoint carries its own prior ({prior['name']}).")
    if "prior.path" in typed and values["prior"]["path"] != prior["path"]:
        raise DcnetError("prior.path cannot change: the checkpoint carries its own prior.")
