"""Why describing stops, in words, with what mends it."""

from dataclasses import dataclass

import numpy as np

from dcnet.describing.candidates import Candidate
from dcnet.describing.series import Series
from dcnet.describing.splits import Split
from dcnet.errors import DcnetError
from dcnet.optics.layouts import phases_of

RIVALS = (
    "The readings fit several cameras about equally well, and these give different pictures. "
    "It is undecided. Find out which is yours, and give its options:"
)
UNLISTED = (
    "The readings confirm no known pattern order. Either the order is your lab's own, or the run "
    "is too dim or too short to show it. Give sampling.order=FILE with the patterns as they were "
    "shown. In place of FILE, you can name a column that numbers them, or the order that you know "
    "was used, with its sampling.ties=. Your own masks need sampling.matrix=FILE, and a Fourier "
    "scan needs sampling.basis=fourier sampling.steps=3 or 4."
)
OTHER_SCAN = (
    "The readings may be a Fourier scan of the other half plane, or one that takes equally fine "
    "frequencies in another order. Give sampling.order=FILE with the frequencies as they were "
    "shown."
)
OTHER_TIES = (
    "The readings do not confirm how this order breaks its ties, the patterns of equal rank. A "
    "sort that is not stable, such as NumPy's argsort, leaves them in an order that has no name. "
    "Give sampling.order=FILE with the patterns as they were shown, or sampling.ties= if you are "
    "sure of the rule."
)
MAGNITUDES = (
    "The readings come close to zero and none is negative, so they seem to be magnitudes, "
    "|plus - minus|, such as a lock-in amplifier's R. The picture needs their signs. Record the "
    "signed difference, such as X, or both halves."
)
NO_PATTERNS = (
    "Each reading follows the last, as in an image, a raster scan or a raw trace, and not as "
    "under patterns. A raster scan needs sampling.basis=raster size=[H,W]. A trace needs "
    "readings=trace, with the number of patterns as sampling.M."
)
INVERTED = (
    "They fall as more of a mask is on, so the masks were shown inverted. Give inverted=true."
)
ALTERNATING = "Every second pair seems to have its minus half first. Give halves=alternating."
OTHER_MASKS = (
    "They make no scene under them, also when shifted by a few readings. Are these the masks of "
    "this run, in the order shown? If the scene was dark, detector.gain= shows that this is noise."
)
BRIGHT_IN_THE_DARK = (
    "Masks that are all off read more than most that are lit. Was each reading taken while its own "
    "mask was shown?"
)
SCRAMBLED = (
    "They hold a signal, but in this order it makes no scene. Give sampling.order=FILE with the "
    "patterns as they were shown."
)
NEGATIVE = (
    "Their picture would be full of negative light. Is the basis or the order another, or are "
    "these the coefficients of some other transform?"
)
CONTRADICTED = (
    "Other cameras explain them far better, but which one is undecided. Was every mask read "
    "once? Is the order as stated, also in how it breaks its ties? An order of your own needs "
    "sampling.order=FILE."
)
TURNED = " With the phases' signs changed, the picture would be turned by 180°."
MIRRORED = " If the picture is then mirrored about its diagonal, add sampling.transposed=true."
OVERRULE = "If the camera is certainly right, check=false gives its picture anyway."


@dataclass(frozen=True)
class Preview:
    """A candidate's plain picture (h, w), its options, and its log-odds against the best."""

    image: np.ndarray
    options: str
    odds: float


class Undecided(DcnetError):
    """The readings do not settle the camera. `previews` shows the best candidates."""

    def __init__(self, message: str, previews: list[Preview]) -> None:
        super().__init__(message)
        self.previews = previews


def refusal(cause: str, shown: str = "patterns") -> str:
    return f"The readings do not belong to these {shown}. {cause} {OVERRULE}"


def slip(place: int, lag: int, series: Series) -> str:
    """The readings from `place` on come `lag` too late."""
    if not place:
        lag += series.lag
        side = "lag behind" if lag > 0 else "run ahead of"
        return f"The readings {side} the masks by {abs(lag)}. Give lag={lag}."
    what = "A single reading" if abs(lag) == 1 else f"A pattern of {abs(lag)} readings"
    fault, mend = ("recorded twice", "Delete the copy") if lag > 0 else ("lost", "Put NaN there")
    return f"{what} seems to be {fault}, near reading {place + 1}. {mend}."


def mishap_of(split: Split) -> str | None:
    """What must be mended before the series is read as this split, if anything."""
    way, count = split.way, len(split.series.readings)
    if way.copies > 1:
        return (
            f"Each mask seems to be read {way.copies} times in a row. Average each "
            f"{way.copies} readings into one."
        )
    if way.frames > 1:
        frames = way.frames * split.series.frames
        period = f"{split.entries} patterns ({count // way.frames} readings)"
        return f"The run repeats itself every {period}, as frames do, so give frames={frames}."
    if way.slips:
        return " ".join(slip(*each, split.series) for each in way.slips)
    return truncated(count, way.each) if count % way.each else None


def truncated(count: int, each: int) -> str:
    """Why `count` readings are not whole groups of `each`."""
    groups = "an odd count for plus and minus pairs"
    groups = groups if each == 2 else f"no multiple of {each} phase steps"
    return f"{count} is {groups}. Is the file truncated?"


def options_of(candidate: Candidate) -> str:
    """The options of `dcnet-reconstruct` that select a candidate's camera."""
    split, way = candidate.split, candidate.split.way
    phases = (
        f"[{','.join(f'{phase:g}' for phase in phases_of(way.phases))}]" if way.phases else None
    )
    named = {"readings": split.layout, "halves": way.halves, "sampling.steps": phases or way.steps}
    own = "".join(f"{name}={value} " for name, value in named.items() if value)
    return own + candidate.ordering.options


def label_of(candidate: Candidate) -> str:
    """The options, and in a few words whatever else the candidate takes."""
    way = candidate.split.way
    extras = [f"frames={way.frames}"] * (way.frames > 1) + [f"(each mask {way.copies} times)"] * (
        way.copies > 1
    )
    for place, lag in way.slips:
        fault = "doubled" if lag > 0 else "lost"
        extras.append(f"({abs(lag)} {fault} near reading {place + 1})" if place else f"lag={lag}")
    extras += ["(frequencies in another order)"] * (candidate.ordering.facts.order is None)
    return " ".join([options_of(candidate), *extras])


def cut_short(candidate: Candidate) -> str:
    """What else the first rows of Sylvester's matrix could be, than the start of a larger run."""
    count, side = candidate.split.entries, candidate.ordering.basis.shape[1]
    whole = 1 << count.bit_length() - 1
    other = (
        f"If it is a whole run of {whole} patterns and some readings more, delete those, or give "
        f"sampling.M={whole} for a trace. If"
        if whole < count
        else "If"
    )
    return (
        f"The readings fit the first {count} rows of Sylvester's matrix. At {side} x {side} those "
        f"lack coarse patterns, so that the picture would be tiled. {other} the image is not "
        f"square, give size=[H,W]. If the run did stop early, size={side} gives the tiled picture."
    )


def miscount(count: int, needed: int, each: int) -> str:
    """Why there are `count` readings, where the camera takes `needed`, and `each` a pattern."""
    problem, surplus = f"The camera takes {needed} readings, but there are {count}.", count - needed
    if surplus < 0:
        whole, cut = count // each, f"delete the last {count % each} and " * bool(count % each)
        return (
            f"{problem} Is the file truncated, or is it another camera's? If the run was stopped "
            f"early, {cut}give sampling.M={whole} (in Python, camera.changed(M={whole}))."
        )
    if surplus < 4:
        return (
            f"{problem} If the first {surplus} belong to no mask, give lag={surplus}; if the last "
            "do, delete them."
        )
    frames = f" If they are several frames, give frames={count // needed}." * (count % needed == 0)
    return (
        problem + frames + " If they are a raw trace, give readings=trace." * (count > 3 * needed)
    )
