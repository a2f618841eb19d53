"""What a lab knows of its light and its time. It imports no heavy library."""

from typing import Self

from pydantic import model_validator

from dcnet.presets.validation import Finite, NonNegative, Positive, Section

_LAB_TERMS = ("all_on", "exposure_ms", "time_ms")


class Terms(Section):
    """Either `budget` and `room`, or readings and times. `dcnet.plan` explains each."""

    budget: Positive | None = None
    room: NonNegative | None = None
    all_on: Finite | None = None
    all_off: Finite | None = None
    exposure_ms: Positive | None = None
    time_ms: Positive | None = None
    switch_ms: NonNegative | None = None
    full_scale: Positive | None = None

    @property
    def needs_light(self) -> bool:
        return True

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = [
            key for key in (*_LAB_TERMS, "all_off", "switch_ms") if getattr(self, key) is not None
        ]
        missing = [key for key in _LAB_TERMS if key not in given]
        if self.budget and given:
            raise ValueError(f"Give budget or {given[0]}, not both")
        if not self.budget and not given and self.needs_light:
            raise ValueError(
                "Say how much light there is: budget, or all_on, exposure_ms and time_ms"
            )
        if given and missing:
            raise ValueError(f"{given[0]} also needs {' and '.join(missing)}")
        if self.room is not None and self.all_off is not None:
            raise ValueError("Give the room light as room or as all_off, not both")
        return self
