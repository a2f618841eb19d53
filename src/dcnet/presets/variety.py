"""The part of a recipe that trains one network for many conditions."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from dcnet.presets.validation import Count, Positive, Section, Share, Size, UserPath

Basis = Literal["walsh", "dct", "fourier", "haar", "raster"]
MaskFamily = Literal["scattered", "speckle", "patches", "blobs", "shifted"]


class Variety(Section):
    """Conditions that change from one batch to the next. `conf/train/universal.yaml` has them."""

    alpha: tuple[Positive, Positive]
    alpha_skew: Positive
    ratio: tuple[Positive, Positive]
    orders: list[Literal["variance", "zigzag", "square", "cake", "random"]] = Field(min_length=1)
    masks: list[Basis | MaskFamily] = []
    sizes: list[Size] = []
    pattern_sets: Count
    configured_patterns: Share
    noiseless: Share
    steady: Share
    read_noise: Share
    unknown_units: Share = 0
    lost_readings: Share = 0
    bright: Share = 0
    rescaled_photos: Share
    drawn_scenes: Share
    cropped_photos: Share = 0
    sparse_scenes: Share = 0
    random_fields: Share = 0
    signed_scenes: Share = 0
    photographs: UserPath | None = None
    mixes: dict[str, dict[str, Any]] = {}

    def mixture(self) -> list[tuple[float, Variety]]:
        """Each of `mixes` with its share of the batches, then these conditions with the rest."""
        own, parts = {**self.model_dump(), "mixes": {}}, []
        for mix in self.mixes.values():
            changes = dict(mix)
            parts.append((float(changes.pop("share", 0)), Variety(**own | changes)))
        return [*parts, (1 - sum(share for share, _ in parts), self)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if min(share for share, _ in self.mixture()) < -1e-9:
            raise ValueError("the shares of train.variety.mixes must lie between 0 and 1 in all")
        return self
