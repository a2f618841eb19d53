"""A sweep's cells as a table: one row a run, one column a test condition."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from dcnet.errors import DcnetError
from dcnet.jobs.sweep import Cell, Condition, Row
from dcnet.reports.published import Published, published
from dcnet.scoring.intervals import paired_gain
from dcnet.settings.experiment import Experiment


@dataclass(frozen=True)
class Entry:
    """A cell of the main table: a mean PSNR, its ±, and the published value beside it."""

    mean: float
    spread: float | None = None
    published: float | None = None
    is_best: bool = False

    def text(self, bold: Callable[[str], str] = str) -> str:
        mean = f"{self.mean:.2f}"
        spread = "" if self.spread is None else f" ± {self.spread:.2f}"
        paper = "" if self.published is None else f" ({self.published:.2f})"
        return (bold(mean) if self.is_best else mean) + spread + paper


def baseline_of(wanted: str | None, rows: list[Row], is_part: bool) -> str:
    """The label of the row that others are compared with. A part of a table may lack its own."""
    for row in rows:
        level = f"α={row.settings.alpha.mean[0]:g}"
        if wanted in (None, row.label, f"{row.label} {level}"):
            return row.label
    if is_part:
        return rows[0].label
    raise DcnetError(f"experiment.baseline must be one of: {', '.join(r.label for r in rows)}.")


class Table:
    """Scores are taken over the images that every run was scored on, so that they pair up."""

    def __init__(self, experiment: Experiment, cells: list[Cell], baseline: str) -> None:
        self.experiment, self.cells, self.baseline = experiment, cells, baseline
        self.labels = list(dict.fromkeys(cell.row.label for cell in cells))
        self.conditions = list(dict.fromkeys(cell.condition for cell in cells))
        self.seeds = max(len(cell.by_seed) for cell in cells)
        self._grid = {(cell.row.label, cell.condition): cell for cell in cells}
        self._shared = {
            dataset: reduce(
                np.intersect1d,
                (c.results.image_index for c in cells if c.row.settings.dataset == dataset),
            )
            for dataset in dict.fromkeys(cell.row.settings.dataset for cell in cells)
        }
        if not all(map(len, self._shared.values())):
            raise DcnetError("No test image is new to every network of this experiment.")

    def at(self, label: str, condition: Condition) -> Cell | None:
        return self._grid.get((label, condition))

    def scores(self, cell: Cell, name: str = "psnr") -> np.ndarray:
        """One of a cell's scores, for each seed and each shared image."""
        shared = np.isin(cell.results.image_index, self._shared[cell.row.settings.dataset])
        return np.array([getattr(r, name)[cell.level, shared] for r in cell.by_seed], float)

    def spread(self, cell: Cell, name: str = "psnr") -> float | None:
        """The standard deviation over the seeds if the table has several, else over the images."""
        scores = self.scores(cell, name)
        if self.seeds == 1:
            return float(scores.std())
        return float(scores.mean(1).std(ddof=1)) if len(scores) > 1 else None

    def published(self, cell: Cell) -> Published | None:
        """The matching published cell, or under `published_best` the best of its test level."""
        best = self.experiment.published_best
        return published(cell, best or self.experiment.published, best=bool(best))

    def gain(self, cell: Cell) -> tuple[float, float] | None:
        """The mean paired gain in PSNR over the baseline, and half its 95% interval."""
        baseline = self.at(self.baseline, cell.condition)
        if baseline is None or baseline is cell or self.scores(cell).shape[1] < 2:
            return None
        if baseline.row.settings.dataset != cell.row.settings.dataset:
            return None
        return paired_gain(self.scores(cell), self.scores(baseline))

    def heading(self, condition: Condition, with_level: bool = True) -> str:
        """`α=10`, `10240 photons` or `budget 60000`, and the spread where columns differ in it."""
        forms = {"alpha": "α={:g}", "photons": "{:.7g} photons", "budget": "budget {:.7g}"}
        words = [forms[condition.kind].format(condition.level)] * with_level
        words += [f"spread={condition.spread:g}"] * (len(self.experiment.test.spread) > 1)
        return " ".join(words)

    @property
    def headings(self) -> list[str]:
        return [self.heading(condition) for condition in self.conditions]

    @property
    def source(self) -> str:
        """The data set, protocol and patterns behind the figures."""

        def distinct(values: Iterable[object]) -> str:
            return ", ".join(dict.fromkeys(map(str, values)))

        caption = (
            f"{distinct(map(len, self._shared.values()))} test images of {distinct(self._shared)}, "
            f"protocol {distinct(cell.row.settings.protocol.name for cell in self.cells)}, "
            f"M = {distinct(cell.results.facts['patterns'] for cell in self.cells)}."
        )
        if left_out := max(cell.results.facts["left_out"] for cell in self.cells):
            caption += f" {left_out} images that a network was trained on are left out."
        return caption

    @property
    def caption(self) -> str:
        """The source, and what the parts of a cell mean."""
        meaning = "Mean PSNR in dB ± its standard deviation over the images."
        if self.seeds > 1:
            meaning = (
                f"Mean PSNR in dB ± the standard deviation of that mean over {self.seeds} "
                "training seeds; a row without ± was not trained here."
            )
        compared = self.experiment.published and any(map(self.published, self.cells))
        brackets = " Published STL-10 values are in brackets." if compared else ""
        return f"{meaning} {self.source}{brackets}"

    def quoted_rows(self) -> dict[str, list[Entry | None]]:
        """Rows of other people's results, which stand above ours."""
        rows: dict[str, list[Entry | None]] = {
            label: [Entry(values[c.level]) if c.level in values else None for c in self.conditions]
            for label, values in self.experiment.quoted.items()
        }
        if self.experiment.published_best:
            cells = [self.at(self.labels[0], condition) for condition in self.conditions]
            rows["paper's best (STL-10)"] = [
                Entry(p.mean, p.std if self.seeds == 1 else None) if p else None
                for p in (cell and self.published(cell) for cell in cells)
            ]
        return rows

    def measured_rows(self) -> dict[str, list[Entry | None]]:
        """The main table. In a column of several rows, the highest mean is marked."""
        means = {key: float(self.scores(cell).mean()) for key, cell in self._grid.items()}

        def entry(label: str, condition: Condition) -> Entry | None:
            if (cell := self.at(label, condition)) is None:
                return None
            column = [round(mean, 2) for key, mean in means.items() if key[1] == condition]
            paper = self.published(cell) if self.experiment.published else None
            mean = means[label, condition]
            is_best = len(column) > 1 and round(mean, 2) == max(column)
            return Entry(mean, self.spread(cell), paper.mean if paper else None, is_best)

        return {label: [entry(label, c) for c in self.conditions] for label in self.labels}

    def psnr_rows(self) -> list[list[str]]:
        """The main table as plain text, under a row of headings."""
        rows = (self.quoted_rows() | self.measured_rows()).items()
        body = [[label, *(e.text() if e else "" for e in entries)] for label, entries in rows]
        return [["tested at", *self.headings], *body]

    def detail_tables(self) -> dict[str, list[list[str]]]:
        """Every other table as text, by its title. Tables with nothing to show are left out."""

        def mean(name: str, style: str, with_spread: bool = False) -> Callable[[Cell], str]:
            def text(cell: Cell) -> str:
                value, spread = self.scores(cell, name).mean(), self.spread(cell, name)
                suffix = f" ± {spread:{style}}" if with_spread and spread is not None else ""
                return format(value, style) + suffix if np.isfinite(value) else ""

            return text

        def gain(cell: Cell) -> str:
            found = self.gain(cell)
            return f"{found[0]:+.2f} ± {found[1]:.2f}" if found else ""

        def difference(cell: Cell) -> str:
            paper = self.published(cell)
            return f"{self.scores(cell).mean() - paper.mean:+.2f}" if paper else ""

        over = "images and seeds" if self.seeds > 1 else "images"
        styles = {
            "PSNR less the published value (dB)": difference,
            f"PSNR less that of {self.baseline} (dB), with a paired 95% interval over {over}": gain,
            "SSIM": mean("ssim", ".3f", with_spread=True),
            "Spectral angle (degrees)": mean("angle", ".2f", with_spread=True),
            "Misfit to the readings, over their noise": mean("residual", ".2f"),
            "Pixels within the 90% interval": mean("coverage", ".1%"),
            "Regions within the 90% interval": mean("region_coverage", ".1%"),
        }
        tables = {}
        for title, style in styles.items():
            rows = [
                [label, *(style(c) if (c := self.at(label, k)) else "" for k in self.conditions)]
                for label in self.labels
            ]
            if rows := [row for row in rows if any(row[1:])]:
                tables[title] = [["", *self.headings], *rows]
        facts = {cell.row.label: cell.results.facts for cell in self.cells}.items()
        costs = [
            [k, f"{f['parameters']:,}", f"{1e3 * f['seconds_per_image']:.2f}"] for k, f in facts
        ]
        return tables | {"Cost": [["", "parameters", "ms an image"], *costs]}
