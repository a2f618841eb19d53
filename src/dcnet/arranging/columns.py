"""Tells the readings in a table from the index, time and other columns that loggers add."""

from dataclasses import replace

import numpy as np

from dcnet.errors import DcnetError
from dcnet.readers import names
from dcnet.readers.recording import MOST_COLUMNS, Recording

_NANOMETRES = (150, 25_000)
_COLOURS = {"r", "g", "b", "red", "green", "blue"}


def with_signal_columns(
    recording: Recording, layout: str | None, frames: int | None, steps: int | None
) -> Recording:
    """A table (rows, columns) less its bookkeeping, and with any wavelengths that head it.

    The columns that are left are one list of readings, two halves, phase steps, frames or bins.
    """
    if (
        recording.wavelengths is not None
        and len(recording.wavelengths) == recording.values.shape[1]
    ):
        return recording
    is_from_a_file = recording.columns is not None
    values, header = _without_heading(recording.values)
    columns = recording.columns or [str(place) for place in range(values.shape[1])]
    kept = _signals(values, columns, layout == "trace")
    if len(kept) > 1 and frames and frames > len(kept):
        # A frame behind a closed shutter is no bookkeeping.
        with_black = sorted({*kept, *np.flatnonzero(~values.any(0)).tolist()})
        kept = with_black if len(with_black) == frames else kept
    if len(kept) < len(columns):
        values, columns = values[:, kept], [columns[place] for place in kept]
    places, unit = (names.axis_in(columns) if header is None else (header[kept], "")) or (None, "")
    # Numbers without a unit are wavelengths only if they could be those, in nm.
    is_axis = places is not None and (_is_monotonic(places) if unit else _in_nanometres(places))
    if is_axis and recording.wavelengths is None:
        recording = replace(recording, wavelengths=places, unit=unit or "nm")
    recording = replace(recording, values=values, columns=columns)
    if len(columns) == steps and _are_phases(values):
        monitor = None if recording.monitor is None else recording.monitor.repeat(steps)
        return replace(
            recording, values=values.reshape(-1, 1), columns=columns[:1], monitor=monitor
        )
    if (
        len(columns) in (1, frames)
        or len(columns) > MOST_COLUMNS
        or recording.wavelengths is not None
    ):
        return recording

    is_watched = any(map(names.is_monitor, columns))
    if len(columns) == 2 and not is_watched:
        if layout == "pairs" or _are_halves(*values.T.astype(float)):
            return replace(recording, stated=replace(recording.stated, readings="pairs"))
    elif not is_watched and (set(map(names.words, columns)) <= _COLOURS or _move_together(values)):
        return recording
    advice = _advice(columns, layout) if is_from_a_file else "Pass only the one that holds them."
    raise DcnetError(f"{len(columns)} columns could be the readings. {advice}")


def _advice(columns: list[str], layout: str | None) -> str:
    monitors = [name for name in columns if names.is_monitor(name)]
    signals = [name for name in columns if name not in monitors] or columns
    advice = [f"Say which holds them: {names.options('variable', signals)}."]
    if monitors or len(columns) == 2:
        diode = names.options("monitor", monitors or columns)
        advice.append(f"Or, if one is a reference diode, say {diode}.")
    if not monitors and layout != "trace":
        if len(columns) == 2:
            advice.append("If they are plus and minus halves, say readings=pairs.")
        advice.append(
            "They are probably not spectral bins or frames; if they are, say variable=all or "
            f"frames={len(columns)}."
        )
    return " ".join(advice)


def _without_heading(values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The table less a first row of wavelengths, delays or column numbers, and that row."""
    first, rest = values[0].astype(float), values[1 : 1 << 12]
    if len(values) % 2 and np.array_equal(first, np.arange(len(first))) and len(first) > 1:
        return values[1:], first
    skipped = int(_counts(rest[:, 0]))  # The heading of an index column may be anything.
    axis, rest = first[skipped:], rest[:, skipped:]
    steps = np.diff(axis)
    # In any other unit, only a ruler's even steps tell a header from a reading.
    is_a_ruler = len(axis) > 3 and np.ptp(steps) < 1e-2 * abs(steps).min()
    if len(axis) < 3 or not (is_a_ruler or _in_nanometres(axis)):
        return values, None
    is_even = abs(np.diff(steps)).max() <= max(1.0, 0.2 * abs(steps).mean())
    # A first reading is up to twice a typical one; a first difference has the others' spectrum.
    ratios, shape = axis / np.nanmedian(rest, 0).clip(1e-30), axis / np.nanstd(rest, 0).clip(1e-30)
    is_reading = (ratios.min() > 0.7 and ratios.max() < min(2.5, 1.15 * ratios.min())) or (
        (rest < 0).mean() > 0.2 and shape.std() < 0.03 * shape.mean()
    )
    return (
        (values[1:], first) if not is_reading and (is_even or len(values) % 2) else (values, None)
    )


def _is_monotonic(axis: np.ndarray) -> bool:
    return len(axis) > 1 and bool((np.diff(axis) > 0).all() or (np.diff(axis) < 0).all())


def _in_nanometres(axis: np.ndarray) -> bool:
    return _is_monotonic(axis) and _NANOMETRES[0] <= axis.min() and axis.max() <= _NANOMETRES[1]


def _signals(values: np.ndarray, columns: list[str], is_trace: bool) -> list[int]:
    """The columns that neither their names nor their values rule out. Never none."""
    kept = list(range(len(columns)))
    # In a wide table, a dead bin keeps its place; bookkeeping stands at either side.
    is_wide = len(columns) > MOST_COLUMNS
    rules = [
        lambda p: (not is_wide or p < 3 or p >= len(columns) - 2) and _counts(values[:, p]),
        lambda p: names.is_bookkeeping(columns[p]),
        lambda p: not is_wide and _repeats(values[:, p]),
        lambda p: (
            not (is_wide or is_trace or names.is_monitor(columns[p])) and _creeps(values[:, p])
        ),
    ]
    if len(columns) > 1 and all(map(rules[0], kept)):
        raise DcnetError("Every column only rises, as an index or a time does. None is readings.")
    for rules_out in rules:
        if len(kept) > 1:
            kept = [place for place in kept if not rules_out(place)] or kept
    return kept


def _steps(column: np.ndarray) -> np.ndarray:
    steps = np.diff(column[: 1 << 18].astype(float))
    return steps[np.isfinite(steps)]


def _counts(column: np.ndarray) -> bool:
    """Whether a column rises as an index or a clock does, though it may wrap around."""
    steps = _steps(column)
    return bool((steps > 0).sum() > max(len(steps) / 8, 12 * int((steps < 0).sum())))


def _repeats(column: np.ndarray) -> bool:
    """Whether a column is constant, or a flag for the half or the phase step."""
    column = column[: 1 << 18]
    return any(np.array_equal(column[lag:], column[:-lag], equal_nan=True) for lag in (3, 4))


def _creeps(column: np.ndarray) -> bool:
    """Whether a column hardly changes from row to row, as a temperature does."""
    steps = _steps(column)
    return not len(steps) or bool(steps.var() < 0.02 * np.nanvar(column[: 1 << 18]))


def _are_halves(left: np.ndarray, right: np.ndarray) -> bool:
    """Halves read alike, and start as all on and all off or move against each other."""
    levels, gaps = np.nanmedian([left, right], 1), abs(left - right)
    alike = np.ptp(levels) <= max(0.2 * abs(levels).max(), np.nanstd(gaps))
    starts_apart = gaps[0] == np.nanmax(gaps) and gaps[0] > 0.5 * abs(left[0] + right[0])
    are_opposed = _steps(left - right).var() > 1.2 * _steps(left + right).var()
    return bool(alike and (starts_apart or are_opposed))


def _are_phases(values: np.ndarray) -> bool:
    """The phase steps of a frequency have a steady sum, where bins or frames move together."""
    apart = sum(_steps(column).var() for column in values.T)
    return bool(_steps(values.sum(1)).var() < 0.7 * apart)


def _move_together(values: np.ndarray) -> bool:
    """Whether each column follows the others, as the bins of one spectrometer do."""
    steps = np.nan_to_num(np.diff(values[: 1 << 18].astype(float), axis=0))
    steps /= steps.std(0).clip(1e-300)
    rest = steps.sum(1, keepdims=True) - steps
    return bool(((steps * rest).mean(0) > 3 / np.sqrt(len(steps)) * rest.std(0)).all())
