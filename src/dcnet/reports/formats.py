"""A table as CSV, Markdown and LaTeX. Users' text stays text in each."""

import csv
import io
import re
import unicodedata

from dcnet.reports.published import KEY_COLUMNS, key_of
from dcnet.reports.table import Entry, Table

_CHARACTERS_IN_A_LINE = 78
_LATEX = {
    **{greek: f"$\\{unicodedata.name(greek).split()[-1].lower()}$" for greek in "αβγδεηθμπρστφω"},
    "λ": r"$\lambda$",
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "∞": r"$\infty$",
    "±": r"$\pm$",
    "\n": " ",
}


def to_csv(table: Table) -> str:
    """The columns of the published CSV, holding measured values, then the others."""
    keys = [tuple(key_of(cell).values()) for cell in table.cells]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([
        "table", *KEY_COLUMNS, "psnr_mean", "psnr_std", "published_mean", "published_std",
        "ssim_mean", "ssim_std", "label", "seeds", "psnr_seed_std",
    ])  # fmt: skip
    nets = {cell.row.settings.net_name for cell in table.cells}
    # Where the columns cannot tell two runs apart, as for two bases, `net` holds the full label.
    labelled = len(set(keys)) < len(keys) and len(nets) < len(table.labels)
    for cell, (net, *numbers) in zip(table.cells, keys, strict=True):
        psnr, ssim, paper = table.scores(cell), table.scores(cell, "ssim"), table.published(cell)
        writer.writerow([
            table.experiment.name, spreadsheet_text(cell.row.label if labelled else net), *numbers,
            f"{psnr.mean():.3f}", f"{psnr.mean(0).std():.3f}",
            *([f"{paper.mean:.2f}", f"{paper.std:.2f}"] if paper else ["", ""]),
            f"{ssim.mean():.4f}", f"{ssim.mean(0).std():.4f}",
            spreadsheet_text(cell.row.label), len(psnr),
            f"{psnr.mean(1).std(ddof=1):.3f}" if len(psnr) > 1 else "",
        ])  # fmt: skip
    return text.getvalue()


def spreadsheet_text(text: str) -> str:
    """A spreadsheet would run a name that starts like a formula."""
    return re.sub(r"^(?=[=+\-@\t\r])", "'", text)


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


def _latex(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def _latex_rows(rows: dict[str, list[Entry | None]]) -> list[str]:
    def cell(entry: Entry | None) -> str:
        return entry.text(r"\textbf{{{}}}".format).replace("±", _LATEX["±"]) if entry else ""

    return [" & ".join([_latex(k), *map(cell, entries)]) + r" \\" for k, entries in rows.items()]


def to_latex(table: Table) -> str:
    """The main table as a float. It needs booktabs, and graphicx to shrink a table too wide."""
    experiment, quoted = table.experiment, _latex_rows(table.quoted_rows())
    title = (experiment.title or experiment.name).rstrip(".")
    bold = " The best of each column is in bold." * (len(table.labels) > 1)
    tabular = [
        rf"\begin{{tabular}}{{l{'c' * len(table.conditions)}}}",
        r"\toprule",
        " & ".join(map(_latex, ["tested at", *table.headings])) + r" \\",
        r"\midrule",
        *([*quoted, r"\midrule"] if quoted else []),
        *_latex_rows(table.measured_rows()),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    columns = zip(*table.psnr_rows(), strict=True)
    is_wide = sum(max(map(len, column)) + 3 for column in columns) > _CHARACTERS_IN_A_LINE
    if is_wide:
        tabular = [r"\resizebox{\linewidth}{!}{%", *tabular[:-1], tabular[-1] + "}"]
    return "\n".join([
        r"% \usepackage{booktabs" + ",graphicx" * is_wide + "}",
        r"\begin{table*}",
        r"\centering\small\setlength{\belowcaptionskip}{4pt}",
        rf"\caption{{{_latex(f'{title}. {table.caption}{bold}')}}}",
        rf"\label{{tab:{re.sub(r'[^A-Za-z0-9]+', '-', experiment.name)}}}",
        *tabular,
        "\\end{table*}\n",
    ])  # fmt: skip
