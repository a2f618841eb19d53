"""What `dcnet-stats`, `dcnet-train`, `dcnet-eval` and `dcnet-export` are told."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, model_validator

from dcnet.presets.protocol import Light, Protocol
from dcnet.presets.recipe import Recipe
from dcnet.presets.validation import Count, Device, FrameFormat, Placement, Section, Size, UserPath
from dcnet.settings.camera import CameraSettings


class DatasetSettings(Section):
    name: Literal["photos", "stl10", "array", "folder", "colour", "cubes", "clips"]
    # Absolute, so that a checkpoint finds its images from any folder.
    path: Annotated[UserPath, AfterValidator(Path.absolute)] | None
    size: Size
    augment: bool | None
    test_images: Count | None
    whole: bool = False

    def __str__(self) -> str:
        return f"{self.name} ({self.path.name})" if self.path else self.name

    @model_validator(mode="after")
    def _check_path(self) -> Self:
        if self.name in ("array", "folder"):
            if self.path is None:
                raise ValueError(f"dataset={self.name} needs dataset.path")
        elif self.name == "photos" and self.path is not None:
            raise ValueError("dataset.path needs dataset=array, dataset=folder or dataset=stl10")
        if self.whole and self.name != "folder":
            raise ValueError("dataset.whole needs dataset=folder")
        return self


class PriorSettings(Section):
    name: Literal["auto", "dense", "spectral"]
    path: UserPath | None


class StatsSettings(Section):
    """What `dcnet-stats` is told."""

    dataset: DatasetSettings
    prior: PriorSettings
    protocol: Protocol
    device: Device
    out: UserPath | None


class RunSettings(CameraSettings, StatsSettings):
    """What `dcnet-train` and `dcnet-eval` are told."""

    alpha: Light
    net: dict[str, Any]
    seed: int
    train: Recipe | None = None
    checkpoint: UserPath | None = None
    joint: Literal["all", "past", "none"] = "all"
    faults: Literal["told", "fitted", "ignored"] = "told"

    @model_validator(mode="before")
    @classmethod
    def _train_without_noise(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("train") and values["net"].get("noiseless"):
            return {**values, "alpha": {**values["alpha"], "mean": math.inf}}
        return values

    @model_validator(mode="after")
    def _check_run(self) -> Self:
        height, width = self.dataset.size
        is_fixed = not (self.sampling.matrix or self.camera or self.dataset.whole)
        if is_fixed and (self.sampling.M or 0) > height * width:
            raise ValueError(
                f"sampling.M={self.sampling.M} is above the {height * width} patterns "
                f"of a {height} x {width} image"
            )
        if self.readings == "trace":
            raise ValueError("readings=trace is for dcnet-reconstruct; traces are not simulated")
        if self.train and len(self.alpha.mean) > 1:
            raise ValueError(
                "training takes one alpha.mean; use -m alpha.mean=2,10 for several runs"
            )
        return self

    @property
    def net_name(self) -> str:
        return str(self.net["name"])


class ExportSettings(RunSettings, Placement):
    """What `dcnet-export` is told."""

    what: Literal["patterns", "readings", "onnx"]
    frame_format: FrameFormat
    scene: UserPath | None
    frames: Count | None

    @model_validator(mode="after")
    def _check_export(self) -> Self:
        if self.what != "readings" and (self.scene or self.frames):
            raise ValueError("scene= and frames= are for what=readings")
        if self.what != "patterns" and (self.mirrors or self.frame_format != "png"):
            raise ValueError("mirrors= and frame_format= are for what=patterns")
        if self.offset and not self.mirrors:
            raise ValueError("offset needs the device's size, as in mirrors=1024x768")
        if self.sampling.is_adaptive:
            raise ValueError("Adaptive masks follow the readings: use dcnet-plan masks=adaptive")
        return self
