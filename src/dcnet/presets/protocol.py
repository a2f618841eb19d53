"""How an experiment lights its scenes and scores its results."""

from typing import Literal

from dcnet.presets.packaged import packaged
from dcnet.presets.validation import Levels, NonNegative, Section, parse


class Protocol(Section):
    """The fields of a file in `conf/protocol/`, where `physical.yaml` explains each."""

    name: str
    alpha_per: Literal["image", "pixel"]
    intensity: Literal["maximum", "nominal"] | None
    scored_on: Literal["photons", "image"]
    peak: Literal["one", "range"]
    resize: Literal["bilinear", "bicubic"]
    clip: bool = False

    @classmethod
    def of(cls, protocol: str | Protocol) -> Protocol:
        """A packaged protocol by its name, or the protocol itself."""
        return parse(cls, packaged("protocol", protocol)) if isinstance(protocol, str) else protocol

    @property
    def flickers(self) -> bool:
        return self.alpha_per == "pixel"


class Light(Section):
    """One or more means of α, the photons that a white pixel gives, and its relative spread."""

    mean: Levels
    spread: NonNegative

    def spread_at(self, mean: float) -> float:
        """The spread in force: a noiseless source has none."""
        return 0.0 if mean == float("inf") else self.spread
