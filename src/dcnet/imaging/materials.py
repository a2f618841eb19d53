"""`unmix=`: a map of each material in a spectral picture."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dcnet.calibration.bands import Bands
from dcnet.errors import DcnetError
from dcnet.files.arrays import SUFFIXES, list_arrays
from dcnet.files.tables import read_table
from dcnet.joint.unmixing import (
    abundance_maps,
    find_materials,
    unmixing_weights,
    with_unlit_predicted,
)
from dcnet.readers import names as naming

_MOST_VALUES = 1 << 22
_MOST_MATERIALS = 64
# A first column that only rises or only falls, and lies in this range, holds wavelengths in nm.
_WAVELENGTHS = (150, 25_000)


@dataclass(frozen=True)
class Materials:
    """Spectra (K, bands), maps ([frames,] K, h, w) that mix them into the image, and their std."""

    names: list[str]
    spectra: np.ndarray
    abundance: np.ndarray
    std: np.ndarray

    @classmethod
    def of(
        cls,
        image: np.ndarray,
        noise: np.ndarray,
        spectra: np.ndarray | int,
        names: list[str] | None,
        std_of: Callable[[np.ndarray], np.ndarray],
        lit: np.ndarray | None = None,
    ) -> Materials:
        """Unmix an image ([frames,] bands, h, w) with known spectra, or so many found in it.

        Args:
            std_of: gives the standard deviations of mixtures (K, bands) of the image's bands.
            lit: (bands, h, w), where the image is known, if not everywhere.
        """
        count = spectra if isinstance(spectra, int) else len(spectra)
        if not 1 <= count <= _MOST_MATERIALS:
            raise DcnetError(f"unmix= takes from 1 to {_MOST_MATERIALS} spectra, not {count}.")
        by_band = np.moveaxis(image, -3, 0)
        if isinstance(spectra, int):
            spectra = find_materials(by_band.reshape(len(noise), -1), count, noise)
        if lit is not None and not lit.all():
            by_band = with_unlit_predicted(by_band, lit, spectra, noise)
        maps = np.moveaxis(abundance_maps(by_band, spectra, noise), 0, -3)
        names = names or [f"spectrum {number + 1}" for number in range(count)]
        std = std_of(unmixing_weights(spectra, noise)).reshape(maps.shape)
        return cls(names, spectra, np.ascontiguousarray(maps, np.float32), std)


@dataclass(frozen=True)
class KnownSpectra:
    """A user's table of spectra, one to a row or one to a column."""

    source: str
    values: np.ndarray
    names: list[str] | None = None

    @classmethod
    def read(cls, given: str | Path | np.ndarray) -> KnownSpectra:
        """From a text file, a workbook, a file of one array, or the array itself."""
        if not isinstance(given, str | Path):
            return cls("the array of spectra", np.asarray(given, float))
        path = Path(given).expanduser()
        if path.suffix.lower() not in SUFFIXES:
            table = read_table(path)
            return cls(str(path), *_without_bookkeeping(table.values, table.names))
        arrays = list_arrays(path)
        wavelengths = arrays.pop("wavelengths", None)
        if len(arrays) != 1:
            raise DcnetError(f"{path} must hold one array of spectra; it has {sorted(arrays)}.")
        values = np.atleast_2d(arrays.popitem()[1].read(_MOST_VALUES).astype(float))
        if wavelengths and values.ndim == 2:
            if wavelengths.size not in values.shape:
                raise DcnetError(f"The spectra in {path} do not match its own wavelengths.")
            columns = values.T if values.shape[1] == wavelengths.size else values
            values = np.column_stack([wavelengths.read(_MOST_VALUES).ravel(), columns])
        return cls(str(path), values)

    def at(
        self, wavelengths: np.ndarray | None, bands: Bands, count: int
    ) -> tuple[np.ndarray, list[str] | None]:
        """The spectra (K, bins in use) or (K, `count` bands), and their names.

        Args:
            wavelengths: (bins,), those of the run's spectral bins in nm, if it has them.
        """
        values, names, used = np.atleast_2d(self.values), self.names, bands.kept
        lengths = (len(used), count)
        if values.ndim > 2 or not np.isfinite(values).all():
            raise DcnetError(f"{self.source} must be a table of spectra with no value missing.")
        if names or _are_wavelengths(values.T) or values.shape[1] not in lengths:
            values = values if _are_wavelengths(values) and not names else values.T
        if _are_wavelengths(values):
            own, values, names = values[0], values[1:], names and names[1:]
            if wavelengths is not None and bands.wavelengths is not None:
                if len(own) == count and np.allclose(own, bands.wavelengths):
                    return values, names
                return self._resampled(values, own, wavelengths[used]), names
        if values.shape[1] not in lengths:
            raise DcnetError(
                f"The spectra in {self.source}, of shape {self.values.shape}, do not match the "
                f"run's {len(used)} spectral bins. Give one value a bin"
                + ("." if wavelengths is None else ", or a first column of wavelengths in nm.")
            )
        return values[:, used] if values.shape[1] == len(used) else values, names

    def _resampled(self, spectra: np.ndarray, own: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        order, step = own.argsort(), abs(np.diff(own)).max()
        if wanted.min() < own.min() - step or wanted.max() > own.max() + step:
            raise DcnetError(
                f"The spectra in {self.source} cover {own.min():g} to {own.max():g} nm, and the "
                f"run's bins {wanted.min():g} to {wanted.max():g}. Use wavelengths= to narrow it."
            )
        return np.stack([np.interp(wanted, own[order], spectrum[order]) for spectrum in spectra])


def _without_bookkeeping(
    values: np.ndarray, columns: list[str] | None
) -> tuple[np.ndarray, list[str] | None]:
    """A table less any columns that count or time its rows, and with wavelengths first, in nm."""
    headed, rows = columns or [""] * values.shape[1], np.arange(len(values))
    units = [naming.nanometres_in(name) for name in headed]

    def is_index(place: int) -> bool:
        column = values[:, place]
        is_named = naming.is_bookkeeping(headed[place]) and (np.diff(column) > 0).all()
        return bool(is_named or (len(rows) > 3 and any((column == rows + n).all() for n in (0, 1))))

    kept = [place for place, unit in enumerate(units) if unit or not is_index(place)] or [0]
    kept.sort(key=lambda place: not units[place])
    values = values[:, kept] * [units[place] or 1 for place in kept]
    if units[kept[0]] and not _are_wavelengths(values.T):
        raise DcnetError(
            f"The column {headed[kept[0]]!r} of the spectra to unmix holds no wavelengths in its "
            "unit. That is nm, unless its name says another, as `wavelength (µm)` does."
        )
    return values, columns and [columns[place] for place in kept]


def _are_wavelengths(rows: np.ndarray) -> bool:
    """Whether the first of several rows holds wavelengths, in either order."""
    if len(rows) < 2 or rows.shape[1] <= len(rows):
        return False
    steps, (low, high) = np.diff(rows[0]), _WAVELENGTHS
    return bool(
        abs(np.sign(steps).sum()) == len(steps) and low < rows[0].min() < rows[0].max() < high
    )
