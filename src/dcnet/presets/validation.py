"""Records that check their own fields, and the kinds of value that they share."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from dcnet.errors import DcnetError

SMALLEST_SIDE, LARGEST_SIDE = 4, 512


def _as_shape(size: Any) -> Any:
    return (size, size) if isinstance(size, int | float) else size


def _check_shape(shape: tuple[int, int]) -> tuple[int, int]:
    if not all(SMALLEST_SIDE <= side <= LARGEST_SIDE for side in shape):
        raise ValueError(f"each side must be from {SMALLEST_SIDE} to {LARGEST_SIDE}")
    return shape


def _check_steps(steps: int | tuple[float, ...]) -> int | tuple[float, ...]:
    """Phases in the usual order are the same as their number."""
    count = steps if isinstance(steps, int) else len(steps)
    if count not in (3, 4):
        raise ValueError("a phase-shifting scan has 3 or 4 steps")
    if isinstance(steps, int):
        return steps
    turns = [(phase - steps[0]) % 360 * count / 360 for phase in steps]
    if sorted(round(turn, 2) for turn in turns) != list(range(count)):
        raise ValueError(f"the phases must be {360 // count} degrees apart, in any order")
    return count if turns == sorted(turns) and steps[0] % 360 == 0 else steps


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Size = Annotated[tuple[int, int], BeforeValidator(_as_shape), AfterValidator(_check_shape)]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]
Count = Annotated[int, Field(gt=0)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]
Ratio = Annotated[float, Field(gt=0, le=1)]
CarryOver = Annotated[float, Field(ge=0, le=0.9)]
Saturation = Annotated[float, Field(gt=0)]
Leak = Annotated[float, Field(ge=0, le=0.5)]
Steps = Annotated[int | tuple[Finite, ...], AfterValidator(_check_steps)]
Blocks = Annotated[tuple[Count, Count], BeforeValidator(_as_shape)]
Levels = Annotated[
    list[Annotated[float, Field(gt=0)]], BeforeValidator(as_list), Field(min_length=1)
]
Device = Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]


class Section(BaseModel):
    """A record that refuses unknown keys and never changes."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, ser_json_inf_nan="constants"
    )


def _as_width_and_height(mirrors: Any) -> Any:
    if not isinstance(mirrors, str | int):
        return mirrors
    if not (found := re.fullmatch(r"(\d+) ?x ?(\d+)", str(mirrors))):
        raise ValueError("give the width and the height, as in 1024x768")
    return found.groups()


_Side = Annotated[int, Field(gt=0, le=8192)]
_Place = Annotated[int, Field(ge=0)]
FrameFormat = Literal["png", "bmp", "bmp24", "alp"]


class Placement(Section):
    """A mirror device, and where masks lie on it. `dcnet.Mirrors` explains each."""

    mirrors: Annotated[tuple[_Side, _Side] | None, BeforeValidator(_as_width_and_height)] = None
    scale: Annotated[tuple[_Side, _Side] | None, BeforeValidator(_as_shape)] = None
    offset: tuple[_Place, _Place] | None = None


def parse[S: Section](kind: type[S], values: Mapping[str, Any], prefix: str = "") -> S:
    """Validate plain values, raising a `DcnetError` that names the first wrong key."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        # The location also names the members of a union, which are no part of the key.
        names, given = [], values
        for part in problem["loc"]:
            if isinstance(part, str) and isinstance(given, Mapping):
                names.append(part)
                given = given.get(part, {})
        key, message = prefix + ".".join(names), problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            raise DcnetError(f"There is no setting {key}.") from None
        if problem["type"] == "missing":
            raise DcnetError(f"The setting {key} is missing.") from None
        if isinstance(problem["input"], Mapping):
            raise DcnetError(f"{message}.") from None
        raise DcnetError(f"{key}={problem['input']}: {message[0].lower()}{message[1:]}.") from None


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested values under dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        is_section = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if is_section else {f"{prefix}{key}": value}
    return flat


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes`, section by section."""
    result = dict(base)
    for key, value in changes.items():
        both = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merged(base[key], value) if both else value
    return result
