"""A table as CSV, Markdown and LaTeX. Users' text stays text in each."""

import csv
import io
import re

from dcnet.reports.table import KEY_COLUMNS, Table, key_of

_LATEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "α": r"$\alpha$",
    "±": r"$\pm$",
    "\n": " ",
}


def to_csv(table: Table) -> str:
    """The columns of the published CSV, holding measured values, then the published ones."""
    keys = [tuple(key_of(cell).values()) for cell in table.cells]
    # Where the columns cannot tell two runs apart, as for two bases, `net` holds the full label.
    labelled = len(set(keys)) < len(keys) and len({c.label.split()[0] for c in table.cells}) < len(
        table.labels
    )
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(
        ["table", *KEY_COLUMNS, "psnr_mean", "psnr_std", "published_mean", "published_std"]
    )
    for cell, (net, *numbers) in zip(table.cells, keys, strict=True):
        scores, paper = table.scores(cell), table.published(cell)
        # A spreadsheet would run a name that starts like a formula.
        name = re.sub(r"^(?=[=+\-@\t\r])", "'", cell.label if labelled else net)
        measured = [f"{scores.mean():.3f}", f"{scores.std():.3f}"]
        published = [f"{paper.mean:.2f}", f"{paper.std:.2f}"] if paper else ["", ""]
        writer.writerow([table.experiment.name, name, *numbers, *measured, *published])
    return text.getvalue()


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|#&$~!]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(text.split()))


def _markdown_table(rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(map(_markdown, row)) + " |" for row in rows]
    return "\n".join([lines[0], "|---" + "|--:" * (len(rows[0]) - 1) + "|", *lines[1:]])


def to_markdown(table: Table) -> str:
    """The main table, then the detail tables."""
    experiment = table.experiment
    parts = [f"# {_markdown(experiment.title or experiment.name)}", _markdown(table.caption)]
    parts += [_markdown_table(table.psnr_rows()), _markdown(experiment.notes)]
    for title, rows in table.detail_tables().items():
        parts += [f"## {_markdown(title)}", _markdown_table(rows)]
    return "\n\n".join(filter(None, parts)) + "\n"


def to_latex(table: Table) -> str:
    """The main table as a float that needs no package."""
    escapes = str.maketrans(_LATEX)
    rows = table.psnr_rows()
    lines = [" & ".join(cell.translate(escapes) for cell in row) + r" \\" for row in rows]
    caption = f"{table.experiment.title or table.experiment.name}. {table.caption}"
    return "\n".join([
        r"\begin{table*}",
        r"\centering\scriptsize",
        rf"\caption{{{caption.translate(escapes)}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}",
        r"\hline", lines[0], r"\hline", *lines[1:], r"\hline",
        r"\end{tabular}",
        "\\end{table*}\n",
    ])  # fmt: skip
