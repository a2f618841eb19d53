"""A result's numbers, in the formats that labs open: ImageJ's TIFF, ENVI and CSV."""

import csv
import io

import numpy as np
import tifffile

from dcnet.imaging.materials import Materials


def tiff(images: np.ndarray, channels: list[str] | None = None) -> bytes:
    """An ImageJ hyperstack of float32 images (frames, channels, h, w), with the channels' names."""
    metadata: dict[str, object] = {"axes": "TCYX"}
    if images.shape[1] > 1:
        metadata["mode"] = "grayscale"
    if channels:
        metadata["Labels"] = channels * len(images)
    tifffile.imwrite(buffer := io.BytesIO(), images, imagej=True, metadata=metadata)
    return buffer.getvalue()


def envi(name: str, cube: np.ndarray, wavelengths: np.ndarray | None) -> dict[str, str | bytes]:
    """The header and the data file, by name, of a cube (bands, h, w)."""
    bands, lines, samples = cube.shape
    fields = {
        "samples": samples,
        "lines": lines,
        "bands": bands,
        "header offset": 0,
        "file type": "ENVI Standard",
        "data type": 4,
        "interleave": "bsq",
        "byte order": 0,
    }
    if wavelengths is not None:
        # One to a line, since some readers limit a line's length.
        listed = ",\n ".join(f"{wavelength:.7g}" for wavelength in wavelengths)
        fields |= {"wavelength units": "Nanometers", "wavelength": f"{{\n {listed}}}"}
    header = "ENVI\n" + "".join(f"{key} = {value}\n" for key, value in fields.items())
    return {f"{name}.hdr": header, f"{name}.img": cube.astype("<f4", copy=False).tobytes()}


def spectra_table(materials: Materials, wavelengths: np.ndarray | None) -> str:
    """A column for each spectrum, after one of wavelengths if known. `unmix=` reads it."""
    names, columns = materials.names, materials.spectra
    if wavelengths is not None:
        names, columns = ["wavelength (nm)", *names], np.vstack([wavelengths, columns])
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerows([names, *([f"{value:.7g}" for value in row] for row in columns.T)])
    return text.getvalue()
