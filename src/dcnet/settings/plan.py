"""What `dcnet-plan` is told."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from dcnet.planning.terms import Terms
from dcnet.presets.validation import Count, Device, Size, UserPath
from dcnet.settings.camera import DetectorSettings, OpticsSettings

Mirrors = Annotated[int, Field(gt=0, le=8192)]
Place = Annotated[int, Field(ge=0)]


def _as_pair(mirrors: Any) -> Any:
    if not isinstance(mirrors, str | int):
        return mirrors
    if not (found := re.fullmatch(r"(\d+) ?x ?(\d+)", str(mirrors))):
        raise ValueError("give the width and the height, as in 1024x768")
    return found.groups()


class PlanSettings(Terms):
    size: Size
    detector: DetectorSettings
    optics: OpticsSettings
    images: UserPath | None = None
    masks: Literal["best", "designed", "compact", "walsh", "raster", "random"]
    seed: int
    mirrors: Annotated[tuple[Mirrors, Mirrors] | None, BeforeValidator(_as_pair)] = None
    scale: Count | None = None
    offset: tuple[Place, Place] | None = None
    frame_format: Literal["png", "bmp"] = "png"
    device: Device
    out: UserPath | None = None

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if (self.scale or self.offset) and not self.mirrors:
            raise ValueError("scale and offset need the device's size, as in mirrors=1024x768")
        if self.detector.calibration:
            raise ValueError("A plan takes detector.gain, dark and read_noise, not a calibration")
        return self
