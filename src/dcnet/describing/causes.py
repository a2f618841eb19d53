"""Why describing stops, in words, with what mends it."""

from dcnet.describing.candidates import Candidate
from dcnet.describing.splits import Series, Split

RIVALS = (
    "The readings fit several cameras about equally well, and these give different pictures. "
    "Find out which is yours, and give its options:"
)
UNLISTED = (
    "The readings confirm no known pattern order. Either the order is your lab's own, or the run "
    "is too dim or too short to show it. Give sampling.order=FILE with the patterns as they were "
    "shown, or the name of the order that you know was used, with its sampling.ties=. Your own "
    "masks need sampling.matrix=FILE, and a Fourier scan needs sampling.basis=fourier "
    "sampling.steps=3 or 4."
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
OTHER_MASKS = (
    "They make no scene under them, also when shifted by a few readings. Are these the masks of "
    "this run, in the order shown? If the scene was dark, detector.gain= shows that this is noise."
)
SCRAMBLED = (
    "They hold a signal, but in this order it makes no scene. Give sampling.order=FILE with the "
    "patterns as they were shown."
)
NEGATIVE = (
    "Their picture would be full of negative light. Is the basis or the order another, or are "
    "these the coefficients of some other transform?"
)
# What a slow detector or a few spikes can also give.
OF_A_BENCH = NO_PATTERNS, SCRAMBLED, NEGATIVE, OTHER_MASKS
OVERRULE = "If the camera is certainly right, check=false gives its picture anyway."


def slip(place: int, lost: bool) -> str:
    what, mend = ("lost", "Put NaN in its place") if lost else ("recorded twice", "Delete one copy")
    return f"A pattern seems to be {what}, roughly {place} patterns into the run. {mend}."


def lost_reading(place: int) -> str:
    return (
        f"A single reading seems to be lost or recorded twice, near reading {place + 1}. Put one "
        "NaN where it was lost, or delete the copy."
    )


def out_of_step(lag: int) -> str:
    side = "lag behind" if lag > 0 else "run ahead of"
    return f"The readings {side} the masks by {abs(lag)}. Give lag={lag}."


def fault_of(split: Split, series: Series) -> str | None:
    """What keeps the series from being read as this split, if anything."""
    count = len(series.readings)
    if split.echoed:
        return (
            f"Each mask seems to be read {split.frames} times in a row. Average each "
            f"{split.frames} readings into one."
        )
    if split.frames > 1:
        period = f"{split.entries} patterns ({count // split.frames} readings)"
        mend = f"If it holds frames or passes, give frames={split.frames}."
        return f"The run repeats itself every {period}. {mend}"
    if split.lag:
        return out_of_step(split.lag)
    if split.spare:
        groups = "an odd count for plus and minus pairs"
        groups = groups if split.each == 2 else f"no multiple of {split.each} phase steps"
        return f"{count} is {groups}. Is the file truncated?"
    return None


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


def options_of(candidate: Candidate, series: Series) -> str:
    """The options of `dcnet-reconstruct` that select a candidate."""
    layout = series.layout_of(candidate.split)
    return (f"readings={layout} " if layout else "") + candidate.ordering.options


def miscount(count: int, needed: int) -> str:
    """Why there are `count` readings, where the camera takes `needed`."""
    problem, surplus = f"The camera takes {needed} readings, but there are {count}.", count - needed
    if surplus < 0:
        return f"{problem} Is the file truncated, or is it another camera's?"
    if surplus < 4:
        return f"{problem} If the first {surplus} belong to no mask, give lag={surplus}."
    frames = f" If they are several frames, give frames={count // needed}." * (count % needed == 0)
    return (
        problem + frames + " If they are a raw trace, give readings=trace." * (count > 3 * needed)
    )
