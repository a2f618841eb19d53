"""Tables of numbers in text, as instruments and spreadsheets write them."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dcnet.errors import DcnetError

MOST_BYTES = 64 << 20

_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_STARTS_WITH_NUMBER = re.compile(rf"[\s;,|]*(?:{_NUMBER.pattern})([\s;,|]|$)", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """Numbers (rows, columns), and the columns' names in lower case if a header gives them."""

    values: np.ndarray
    names: list[str] | None


def read_text(path: Path) -> str:
    """A UTF-8 file of bounded size."""
    if not path.is_file():
        raise DcnetError(f"There is no file {path}.")
    if path.stat().st_size > MOST_BYTES:
        raise DcnetError(f"{path} is larger than the {MOST_BYTES >> 20} MiB allowed for text.")
    # Only numbers and ASCII keys matter, so an accent in another encoding does no harm.
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise DcnetError(f"{path} is not UTF-8 text. If it is UTF-16, save it again as UTF-8.")
    return text


def read_table(path: Path) -> Table:
    """Read numbers separated by tabs, semicolons, bars, spaces or commas.

    Titles and a header may come first. Empty rows and lines that start with # are passed over.
    A comma is a decimal mark when something else separates the numbers.
    """
    text = read_text(path).replace('"', " ").replace("\N{MINUS SIGN}", "-")
    lines = [
        (number, line.strip())
        for number, line in enumerate(text.splitlines(), 1)
        if line.strip(" \t;,|") and not line.lstrip().startswith("#")
    ]
    first = next((i for i, (_, line) in enumerate(lines) if _is_numeric(line)), None)
    if first is None:
        raise DcnetError(f"{path} holds no row of numbers.")
    if (
        first
        and _STARTS_WITH_NUMBER.match(lines[first - 1][1])
        and _mostly_numeric(lines[first - 1][1])
    ):
        first -= 1  # A damaged first row must be reported, not taken for a title.
    body = lines[first:]
    separator = _separator([line for _, line in body], lines[first - 1][1] if first else "", path)
    rows = [_cells(line, separator) for _, line in body]
    for (number, _), row in zip(body, rows, strict=True):
        if (bad := next((cell for cell in row if not _NUMBER.fullmatch(cell)), None)) is not None:
            raise DcnetError(f"Line {number} of {path}: {bad[:30]!r} is not a number.")
        if len(row) != len(rows[0]):
            raise DcnetError(
                f"Line {number} of {path} has {len(row)} numbers, but line {body[0][0]} has "
                f"{len(rows[0])}. Is the file truncated?"
            )
    marked = [cell for row in rows for cell in row if "," in cell]
    plain = any("," not in cell for row in rows for cell in row)
    if marked and plain and all(map(_THOUSANDS.fullmatch, marked)) and len(marked) > 3:
        raise DcnetError(
            f"In {path}, {marked[0]} could have a decimal comma or a thousands separator. "
            "Save the file with decimal points and no grouping."
        )
    values = np.array([[float(cell.replace(",", ".")) for cell in row] for row in rows])
    names = _cells(lines[first - 1][1].lower(), separator) if first else []
    return Table(values, names if len(names) == values.shape[1] else None)


def _tokens(line: str) -> list[str]:
    return [token for token in re.split(r"[\s;,|]+", line) if token]


def _is_numeric(line: str) -> bool:
    return all(map(_NUMBER.fullmatch, _tokens(line)))


def _mostly_numeric(line: str) -> bool:
    tokens = _tokens(line)
    return 2 * sum(bool(_NUMBER.fullmatch(token)) for token in tokens) >= len(tokens) > 1


def _cells(line: str, separator: str | None) -> list[str]:
    return [cell.strip() for cell in line.strip(separator).split(separator)]


def _separator(lines: list[str], header: str, path: Path) -> str | None:
    """The character between numbers, or None for white space."""
    text = "\n".join(lines)
    for separator in ";|\t":
        if separator in text:
            return separator
    if "," not in text:
        return None
    if re.search(r",\s| ,|^,|,$", text) or "." in text:
        return ","
    if " " in text:
        return None
    if any(line.count(",") > 1 for line in lines) or re.search(r",[+-]", text):
        return ","
    # Every line is like 12,345: one decimal number, or two whole ones.
    if any("," not in line for line in lines) or re.search(r"\b0\d|\de[+-]", text, re.IGNORECASE):
        return None
    if header:
        return "," if "," in header else None
    # Decimals as long as these, or of one fixed length, would show a leading zero somewhere.
    if len(lines) >= 100 and any(len(line.partition(",")[2]) > 1 for line in lines):
        return ","
    raise DcnetError(
        f"In {path}, {lines[0]} could be one decimal number or two whole ones. Add a header line."
    )
