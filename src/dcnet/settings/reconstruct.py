"""What `dcnet-reconstruct` is told."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from dcnet.presets.validation import Count, Device, Section, Size, UserPath, as_list
from dcnet.settings.camera import CameraSettings


class PriorFile(Section):
    path: UserPath | None = None


class ReconstructSettings(CameraSettings):
    """The keys of `conf/reconstruct.yaml`, which explains each."""

    net: dict[str, Any]
    checkpoint: UserPath | None
    prior: PriorFile
    size: Size | None
    variable: str | int | None
    monitor: str | int | None
    white: UserPath | None
    repairs: Annotated[list[str], BeforeValidator(as_list)] | None
    frames: Count | None
    combine: bool
    halves: Literal["stacked", "alternating"] | None
    lag: int
    inverted: bool
    check: bool
    grid: Size | None
    bands: Count | Literal["all"]
    wavelengths: tuple[float, float] | None
    unmix: Count | UserPath | None
    regions: UserPath | None
    rotate: Literal[0, 90, 180, 270, -90]
    flip: Literal["horizontal", "vertical"] | None
    reference: UserPath | None
    compare: Annotated[list[UserPath], BeforeValidator(as_list)]
    scoring: Literal["common", "paper"]
    device: Device
    out: UserPath | None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.sampling.order == "variance":
            raise ValueError("a variance order depends on the lab; give camera=camera.yaml")
        if self.compare and not self.reference:
            raise ValueError("compare= needs reference=FILE, a full, bright run of the same scene")
        return self
