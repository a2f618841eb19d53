"""The typed form of `conf/`. It imports no heavy library, so that mistakes are reported at once."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from dcnet.errors import DcnetError

SMALLEST_SIDE, LARGEST_SIDE = 16, 512
NAMED_ORDERS = ("variance", "zigzag", "square", "cake", "random", "natural")


def _as_shape(size: Any) -> Any:
    return (size, size) if isinstance(size, int | float) else size


def _check_shape(shape: tuple[int, int]) -> tuple[int, int]:
    if any(side & (side - 1) or not SMALLEST_SIDE <= side <= LARGEST_SIDE for side in shape):
        raise ValueError(f"each side must be a power of two from {SMALLEST_SIDE} to {LARGEST_SIDE}")
    return shape


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Size = Annotated[tuple[int, int], BeforeValidator(_as_shape), AfterValidator(_check_shape)]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]
Count = Annotated[int, Field(gt=0)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]
Levels = Annotated[
    list[Annotated[float, Field(gt=0)]], BeforeValidator(as_list), Field(min_length=1)
]
BasisName = Literal["walsh", "hadamard", "dct", "fourier", "haar", "raster", "matrix"]
Device = Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]


class Section(BaseModel):
    """Settings that refuse unknown keys and never change."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, ser_json_inf_nan="constants"
    )


class DatasetSettings(Section):
    name: Literal["photos", "stl10", "array", "folder"]
    # Absolute, so that a checkpoint finds its images from any folder.
    path: Annotated[UserPath, AfterValidator(Path.absolute)] | None
    size: Size
    augment: bool | None
    test_images: Count | None

    def __str__(self) -> str:
        return f"{self.name} ({self.path.name})" if self.path else self.name

    @model_validator(mode="after")
    def _check_path(self) -> Self:
        if self.name in ("array", "folder"):
            if self.path is None:
                raise ValueError(f"dataset={self.name} needs dataset.path")
        elif self.name == "photos" and self.path is not None:
            raise ValueError("dataset.path needs dataset=array, dataset=folder or dataset=stl10")
        return self


class SamplingSettings(Section):
    M: Count | None
    ratio: Annotated[float, Field(gt=0, le=1)] | None
    basis: BasisName
    order: str
    matrix: UserPath | None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.M is not None and self.ratio is not None:
            raise ValueError("give sampling.M or sampling.ratio, not both (set the other to null)")
        if (self.basis == "matrix") != (self.matrix is not None):
            raise ValueError("sampling.basis=matrix and sampling.matrix=FILE go together")
        if self.order not in NAMED_ORDERS and not Path(self.order).suffix:
            raise ValueError(
                f"order {self.order!r} is no file and none of {', '.join(NAMED_ORDERS)}"
            )
        return self


class PriorSettings(Section):
    name: Literal["auto", "dense", "spectral"]
    path: UserPath | None


class AlphaSettings(Section):
    mean: Levels
    spread: NonNegative

    def spread_at(self, mean: float) -> float:
        """The spread in force: a noiseless source has none."""
        return 0.0 if math.isinf(mean) else self.spread


class DetectorSettings(Section):
    gain: Positive
    dark: Annotated[float, Field(allow_inf_nan=False)]
    read_noise: NonNegative


class ProtocolSettings(Section):
    name: str
    alpha_per: Literal["image", "pixel"]
    intensity: Literal["maximum", "nominal"] | None
    scored_on: Literal["photons", "image"]
    peak: Literal["one", "range"]
    resize: Literal["bilinear", "bicubic"]


class NetSettings(Section):
    """Every key but these three is an argument of the method.

    Attributes:
        weights: `shipped`, or a checkpoint, to use and to start training from.
        noiseless: train at `alpha.mean=inf`, whatever the other runs of a grid use.
    """

    model_config = ConfigDict(extra="allow")
    name: str
    weights: str | None = None
    noiseless: bool = Field(default=False, exclude=True)

    @property
    def spec(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class VarietySettings(Section):
    """Conditions that change from one training block to the next."""

    alpha: tuple[Positive, Positive]
    alpha_skew: Positive
    ratio: tuple[Annotated[float, Field(gt=0)], Share]
    orders: list[Literal["variance", "zigzag", "square", "cake", "random"]]
    pattern_sets: Count
    configured_patterns: Share
    noiseless: Share
    steady: Share
    read_noise: Share
    rescaled_photos: Share
    drawn_scenes: Share


class TrainSettings(Section):
    images: Count
    batch: Count
    optimizer: Literal["adam", "soap"]
    lr: Positive
    schedule: Literal["linear", "halving"]
    loss: Literal["mse", "log_mse"]
    variety: VarietySettings | None


class StatsSettings(Section):
    """What `dcnet-stats` is told."""

    dataset: DatasetSettings
    prior: PriorSettings
    protocol: ProtocolSettings
    device: Device
    out: UserPath | None

    @property
    def prior_name(self) -> str:
        """`dense` or `spectral`. Above 64 x 64, a covariance outgrows the images to estimate it."""
        if self.prior.name != "auto":
            return self.prior.name
        return "dense" if math.prod(self.dataset.size) <= 64 * 64 else "spectral"

    @model_validator(mode="after")
    def _check_prior_fits(self) -> Self:
        pixels = math.prod(self.dataset.size)
        if self.prior_name == "dense" and pixels > 128 * 128:
            raise ValueError(
                f"a dense prior of {pixels:,} pixels would take {4 * pixels**2 >> 30} GiB; "
                "use prior=spectral"
            )
        return self


class RunSettings(StatsSettings):
    """What `dcnet-train` and `dcnet-eval` are told."""

    sampling: SamplingSettings
    alpha: AlphaSettings
    detector: DetectorSettings
    net: NetSettings
    seed: int
    train: TrainSettings | None = None
    checkpoint: UserPath | None = None

    @model_validator(mode="before")
    @classmethod
    def _train_without_noise(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("train") and values["net"].get("noiseless"):
            return {**values, "alpha": {**values["alpha"], "mean": math.inf}}
        return values

    @model_validator(mode="after")
    def _check_run(self) -> Self:
        height, width = self.dataset.size
        if self.sampling.basis != "matrix" and (self.sampling.M or 0) > height * width:
            raise ValueError(
                f"sampling.M={self.sampling.M} is above the {height * width} patterns "
                f"of a {height} x {width} image"
            )
        if self.train and len(self.alpha.mean) > 1:
            raise ValueError(
                "training takes one alpha.mean; use -m alpha.mean=2,10 for several runs"
            )
        return self


class ExportSettings(RunSettings):
    """What `dcnet-export` is told."""

    what: Literal["patterns", "readings", "onnx"]
    scale: Annotated[int, Field(ge=1, le=64)]
    scene: UserPath | None


class Conditions(Section):
    """An experiment's test conditions.

    `photons` are totals: what a white scene sends to the detector over all the patterns, for
    each pixel. For Hadamard patterns that is α M.
    """

    alpha: Annotated[list[Annotated[float, Field(gt=0)]], BeforeValidator(as_list)] = []
    photons: Annotated[list[Positive], BeforeValidator(as_list)] = []
    spread: Annotated[list[NonNegative], BeforeValidator(as_list)] = []

    @model_validator(mode="after")
    def _check_levels(self) -> Self:
        if not self.alpha and not self.photons:
            raise ValueError("experiment.test needs alpha or photons")
        return self


class Experiment(Section):
    """A grid of runs. Each entry of `runs` holds overrides, and a list multiplies it."""

    name: Annotated[str, Field(pattern=r"^\w[\w .-]*$")]
    title: str = ""
    notes: str = ""
    runs: Annotated[list[dict[str, Any]], Field(min_length=1)]
    test: Conditions
    baseline: str | None = None
    x_axis: Literal["alpha", "M"] = "alpha"
    published: Literal["table1", "table2", "table3", "noiseless"] | None = None
    published_best: Literal["table1", "table2"] | None = None


S = TypeVar("S", bound=Section)


def parse(kind: type[S], values: Mapping[str, Any], prefix: str = "") -> S:
    """Validate plain values, raising a `DcnetError` that names the first wrong key."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = prefix + ".".join(part for part in problem["loc"] if isinstance(part, str))
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            raise DcnetError(f"There is no setting {key}.") from None
        if problem["type"] == "missing":
            raise DcnetError(f"The setting {key} is missing.") from None
        if isinstance(problem["input"], Mapping):
            raise DcnetError(f"{message}.") from None
        raise DcnetError(f"{key}={problem['input']}: {message[0].lower()}{message[1:]}.") from None
