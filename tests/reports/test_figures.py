import io
import math

import numpy as np
import pytest
from PIL import Image
from support import setup_of

from dcnet.reports import paper_figures, slide_figures
from dcnet.reports.drawing import png
from dcnet.reports.pictures import colour_preview


@pytest.mark.parametrize("draw", [
    paper_figures.measurements,
    paper_figures.intensity_error,
    paper_figures.denoising,
    paper_figures.coefficients,
    lambda s: slide_figures.microscopy(s.camera(math.inf), {"exact": s.method()}, s.device),
])  # fmt: skip
def test_figures_are_drawn(tiny, draw):
    assert np.array(Image.open(io.BytesIO(png(draw(setup_of(*tiny))))).convert("L")).std() > 10


def test_hadamard_patterns_divide_the_noise_by_n(tiny):
    notes = [
        text.get_text()
        for axes in slide_figures.noise_gain(setup_of(*tiny)).axes
        for text in axes.texts
    ]
    raster, hadamard = (float(note.split("/")[1]) for note in notes if "/" in note)
    assert raster == 1 and hadamard == pytest.approx(256, rel=0.25)


def test_colour_preview():
    wavelengths = np.linspace(420, 700, 8)
    spectra = np.stack([np.ones(8), wavelengths > 600, wavelengths < 480], axis=1)[:, None].astype(
        np.float32
    )
    [[grey, red, blue]] = colour_preview(spectra, wavelengths)
    assert grey == pytest.approx(1) and red.argmax() == 0 and blue.argmax() == 2
