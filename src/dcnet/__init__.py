"""Single-pixel imaging from photon-starved measurements."""

from importlib import import_module
from typing import Any

# Names load on first use, so that `--help` does not wait for PyTorch.
_HOMES = {
    "Camera": "dcnet.optics.camera",
    "DcnetError": "dcnet.errors",
    "Measurement": "dcnet.optics.measurement",
    "Method": "dcnet.methods.base",
    "Mirrors": "dcnet.planning.mirrors",
    "PlugAndPlay": "dcnet.methods.plug_and_play",
    "Reconstruction": "dcnet.methods.base",
    "Reconstructor": "dcnet.imaging.live",
    "Scan": "dcnet.imaging.scan",
    "Stream": "dcnet.imaging.stream",
    "evaluate": "dcnet.scoring.evaluation",
    "plan": "dcnet.planning.plan",
    "reconstruct": "dcnet.imaging.reconstruct",
    "simulate": "dcnet.imaging.simulate",
    "train": "dcnet.training.train",
    "variance_order": "dcnet.datasets.statistics",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dcnet' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
