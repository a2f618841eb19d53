"""What `dcnet-plan` is told."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, model_validator

from dcnet.planning.terms import Terms
from dcnet.presets.validation import (
    Count,
    Device,
    FrameFormat,
    Placement,
    Size,
    UserPath,
    as_list,
)
from dcnet.settings.camera import DetectorSettings, OpticsSettings


class PlanSettings(Terms, Placement):
    size: Size | None
    detector: DetectorSettings
    optics: OpticsSettings
    images: UserPath | None = None
    masks: Literal["best", "designed", "compact", "walsh", "raster", "random", "adaptive"]
    max_masks: Count | None = None
    tile: Size | None = None
    after: Annotated[list[UserPath], BeforeValidator(as_list)] = []
    camera: UserPath | None = None
    variable: str | int | None = None
    seed: int
    frame_format: FrameFormat = "png"
    device: Device
    out: UserPath | None = None

    @property
    def needs_light(self) -> bool:
        return not self.after

    @property
    def is_a_pass(self) -> bool:
        return self.masks == "adaptive" or bool(self.after)

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if (self.scale or self.offset or self.frame_format != "png") and not self.mirrors:
            raise ValueError(
                "scale, offset and frame_format need the device's size, as in mirrors=1024x768"
            )
        if self.detector.calibration:
            raise ValueError("A plan takes detector.gain, dark and read_noise, not a calibration")
        if self.after and self.masks not in ("best", "adaptive"):
            raise ValueError(f"after= chooses its masks from the readings, not masks={self.masks}")
        if not self.after and (self.camera or self.variable is not None):
            raise ValueError("camera= and variable= describe the run of after=FILE")
        if self.tile and not self.is_a_pass:
            raise ValueError("tile= is for masks=adaptive")
        if not (self.size or self.after):
            raise ValueError("Give the image's size")
        return self
