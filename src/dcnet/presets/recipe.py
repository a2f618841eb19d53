"""How a network is trained."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, PlainSerializer

from dcnet.presets.packaged import names_in, packaged
from dcnet.presets.validation import Count, Positive, Section, merged, parse
from dcnet.presets.variety import Variety

LOSSES = ("mse", "log_mse", "relative", "l1", "ssim")


def _check_loss(loss: Any) -> Any:
    if not (callable(loss) or loss in LOSSES or (isinstance(loss, Mapping) and "_target_" in loss)):
        raise ValueError(f"choose {', '.join(LOSSES)}, or your own as {{_target_: module.name}}")
    return loss


def _name_loss(loss: Any) -> Any:
    return getattr(loss, "__name__", type(loss).__name__) if callable(loss) else loss


class Recipe(Section):
    """The fields of a file in `conf/train/`, where `fast.yaml` explains each."""

    images: Count
    batch: Count
    optimizer: Literal["adam", "soap"]
    lr: Positive
    schedule: Literal["linear", "halving"]
    loss: Annotated[Any, AfterValidator(_check_loss), PlainSerializer(_name_loss)]
    variety: Variety | None

    @classmethod
    def of(cls, recipe: str | Mapping[str, Any] | Recipe, net: str) -> Recipe:
        """A packaged recipe by its name, or `net`'s default recipe with some values changed."""
        if isinstance(recipe, Recipe):
            return recipe
        name, changes = (recipe, {}) if isinstance(recipe, str) else ("fast", recipe)
        has_own = name == "fast" and net in names_in("train/fast_for")
        values = packaged("train/fast_for", net) if has_own else packaged("train", name)
        return parse(cls, merged(values, changes), "recipe.")
