"""Scores as a terminal shows them."""

import numpy as np

from dcnet.scoring.results import Results
from dcnet.settings.runs import RunSettings


def mean_and_std(values: np.ndarray, digits: int = 2) -> str:
    return f"{values.mean():.{digits}f} ± {values.std():.{digits}f}"


def aligned(rows: list[list[str]]) -> str:
    """Rows of cells as columns, the first flush left and the others flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "   ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)])
        for row in rows
    )


def summary(settings: RunSettings, results: Results, split: str) -> str:
    """What was scored, then PSNR and SSIM as mean ± std at each level."""
    lines = [
        f"{settings.net_name} on {len(results.image_index)} {split} images of "
        f"{settings.dataset}, protocol {settings.protocol.name}, "
        f"M = {results.facts['patterns']}" + ", chosen adaptively" * (results.density is not None)
    ]
    if left_out := results.facts["left_out"]:
        lines.append(f"Left out {left_out} images that the network was trained on.")
    columns = {
        "alpha": [f"{alpha:g}" for alpha in results.alpha],
        "PSNR (dB)": [mean_and_std(level) for level in results.psnr],
        "SSIM": [mean_and_std(level, 3) for level in results.ssim],
    }
    if np.isfinite(results.angle).all():
        columns["spectral angle (°)"] = [f"{level.mean():.2f}" for level in results.angle]
    if np.isfinite(results.coverage).all():
        columns["in 90% interval"] = [f"{level.mean():.1%}" for level in results.coverage]
    if np.isfinite(results.region_coverage).all():
        columns["regions in theirs"] = [f"{level.mean():.1%}" for level in results.region_coverage]
    return "\n".join(
        [*lines, aligned([list(columns), *map(list, zip(*columns.values(), strict=True))])]
    )
