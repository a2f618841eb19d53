"""The keys that describe a camera. Every command has the same ones."""

from typing import Any, Literal, Self

from pydantic import model_validator

from dcnet.presets.validation import (
    Blocks,
    CarryOver,
    Count,
    Finite,
    Leak,
    NonNegative,
    Positive,
    Ratio,
    Saturation,
    Section,
    Steps,
    UserPath,
)

ADAPTIVE = "adaptive"


class SamplingSettings(Section):
    """The patterns. What is None comes from `camera=`, from a file, or from a default."""

    M: Count | None = None
    ratio: Ratio | None = None
    basis: Literal["walsh", "hadamard", "dct", "fourier", "haar", "raster", "matrix"] | None = None
    order: str | None = None
    ties: str | None = None
    transposed: bool | None = None
    steps: Steps | None = None
    blocks: Blocks | None = None
    matrix: UserPath | None = None
    variable: str | None = None

    @property
    def is_adaptive(self) -> bool:
        """Whether each scene gets a scan of its own, with as many masks as the other keys give."""
        return self.order == ADAPTIVE

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.M is not None and self.ratio is not None:
            raise ValueError("give sampling.M or sampling.ratio, not both (set the other to null)")
        if self.matrix and self.basis not in (None, "matrix"):
            raise ValueError(f"give sampling.matrix=FILE or sampling.basis={self.basis}, not both")
        return self


class DetectorSettings(Section):
    """The noise of one spectral bin, as three numbers or a file of them, and its response."""

    gain: Positive | None = None
    dark: Finite | None = None
    read_noise: NonNegative | None = None
    calibration: UserPath | None = None
    carry_over: CarryOver | None = None
    saturation: Saturation | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.gain is not None and self.calibration:
            raise ValueError("give detector.gain or detector.calibration, not both")
        return self


class OpticsSettings(Section):
    blur: NonNegative | list[list[Finite]] | UserPath | None = None
    leak: Leak | None = None


def bench_facts(detector: DetectorSettings, optics: OpticsSettings) -> dict[str, Any]:
    """The `Camera` arguments that these keys give of the bench."""
    return {"carry_over": detector.carry_over, "saturation": detector.saturation, **dict(optics)}


class CameraSettings(Section):
    """A `camera.yaml`, and the keys that override it."""

    camera: UserPath | None
    sampling: SamplingSettings
    detector: DetectorSettings
    optics: OpticsSettings
    readings: Literal["auto", "pairs", "plus", "differences", "single", "trace"]
