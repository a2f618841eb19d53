"""The typed form of `conf/reconstruct.yaml`."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from dcnet.settings import (
    BasisName,
    Count,
    Device,
    NetSettings,
    NonNegative,
    Positive,
    Section,
    Size,
    UserPath,
    as_list,
)


class FileSampling(Section):
    """What is None comes from the file, or from its data."""

    M: Count | None = None
    ratio: Annotated[float, Field(gt=0, le=1)] | None = None
    basis: BasisName | None = None
    order: str | None = None
    matrix: UserPath | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.M is not None and self.ratio is not None:
            raise ValueError("give sampling.M or sampling.ratio, not both")
        if (self.basis == "matrix") != (self.matrix is not None):
            raise ValueError("sampling.basis=matrix and sampling.matrix=FILE go together")
        if self.order == "variance":
            raise ValueError("a variance order depends on the lab; give it as sampling.order=FILE")
        return self


class Calibration(Section):
    """The detector's noise for one spectral bin. Without it, the noise is estimated."""

    gain: Positive | None = None
    dark: Annotated[float, Field(allow_inf_nan=False)] = 0.0
    read_noise: NonNegative = 0.0
    calibration: UserPath | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.gain is None and (self.dark or self.read_noise):
            raise ValueError("detector.dark and detector.read_noise need detector.gain")
        if self.gain is not None and self.calibration:
            raise ValueError("give detector.gain or detector.calibration, not both")
        return self


class PriorFile(Section):
    path: UserPath | None = None


class ReconstructSettings(Section):
    """What `dcnet-reconstruct` is told."""

    net: NetSettings
    checkpoint: UserPath | None
    prior: PriorFile
    readings: Literal["auto", "pairs", "plus", "differences"]
    sampling: FileSampling
    size: Size | None
    grid: Size | None
    detector: Calibration
    bands: Count | Literal["all"]
    wavelengths: tuple[float, float] | None
    rotate: Literal[0, 90, 180, 270, -90]
    flip: Literal["horizontal", "vertical"] | None
    reference: UserPath | None
    compare: Annotated[list[UserPath], BeforeValidator(as_list)]
    device: Device
    out: UserPath | None
