"""Numbers that carry their errors through arithmetic."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

import numpy as np
import scipy  # It loads its parts on first use.
from numpy.typing import ArrayLike

from dcnet.errors import DcnetError

# What is uncertain, such as one run's noise, and how the columns of its matrix were chosen.
Source = tuple[str, str]

# Quotients, powers and logarithms are far from linear within so many standard deviations of zero.
_CLEAR_OF_ZERO = 3.0


class Quantity:
    """An array of estimates whose errors are linear in independent standard normal variables.

    Arithmetic and indexing work as in NumPy, and keep track of what the errors have in common.

    Example:
        >>> x = Quantity([3.0, 4.0], {("noise", ""): scipy.sparse.eye_array(2)})
        >>> difference = (x[1] + x[0]) - x[0]
        >>> float(difference.mean), float(difference.std)
        (4.0, 1.0)

    Args:
        errors: for each source, a matrix (values, variables): how far each variable moves each
            value. Two quantities share the variables of a source that both name.
    """

    # NumPy then leaves `array * quantity` to this class.
    __array_ufunc__ = None

    def __init__(self, mean: ArrayLike, errors: Mapping[Source, Any] | None = None) -> None:
        # A single value is a NumPy float, which has an array's methods too.
        self.mean: np.ndarray = np.asarray(mean, float)[()]
        self.errors = {
            source: scipy.sparse.csr_array(rows) for source, rows in (errors or {}).items()
        }

    @property
    def std(self) -> np.ndarray:
        """The standard deviation of each value."""
        squares = sum((rows * rows).sum(1) for rows in self.errors.values())
        return np.sqrt(squares + 0 * self.mean.ravel()).reshape(self.mean.shape)[()]

    @property
    def covariance(self) -> np.ndarray:
        """The covariance (..., K, K) along the last axis, for values (..., K)."""
        count = self.mean.shape[-1] if self.mean.ndim else 1
        found = np.zeros((self.mean.size // count, count, count))
        for rows in self.errors.values():
            for number, block in enumerate(found):
                part = rows[number * count : (number + 1) * count]
                dense = part[:, np.unique(part.indices)].toarray()
                block += dense @ dense.T
        return found.reshape(self.mean.shape + self.mean.shape[-1:])

    def interval(self, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """The ends of the interval that holds the truth with probability `level`."""
        if not 0 < level < 1:
            raise DcnetError(f"An interval's level lies between 0 and 1, as 0.9 does, not {level}.")
        reach = scipy.special.ndtri((1 + level) / 2) * self.std
        return self.mean - reach, self.mean + reach

    @property
    def p_value(self) -> np.ndarray:
        """The chance of a value at least this far from zero, if the truth were zero."""
        return 2 * scipy.special.ndtr(-abs(self.mean) / self.std.clip(min=1e-300))

    def __repr__(self) -> str:
        if not self.mean.ndim:
            # Two digits of the error, and the value to the same place.
            digits = 1 - math.floor(math.log10(self.std)) if 0 < self.std < math.inf else 6
            style = f".{digits}f" if 0 <= digits < 8 else ".10g"
            return " ± ".join(f"{x.round(digits):{style}}" for x in (self.mean, self.std))
        return " ± ".join(np.array2string(x, precision=4) for x in (self.mean, self.std))

    def __len__(self) -> int:
        return len(self.mean)

    def __iter__(self) -> Iterator[Quantity]:
        return (self[place] for place in range(len(self)))

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise DcnetError("NumPy would drop the errors. Use this quantity's methods, or its .mean.")

    def __format__(self, style: str) -> str:
        return f"{self.mean:{style}} ± {self.std:{style}}" if style else repr(self)

    def __getitem__(self, index: Any) -> Quantity:
        return self._taken(self._places[index])

    def reshape(self, *shape: Any) -> Quantity:
        """The same values in another shape."""
        return Quantity(self.mean.reshape(*shape), self.errors)

    def sum(self, axis: int | tuple[int, ...] | None = None) -> Quantity:
        """The sum along `axis`; by default, of all the values."""
        sums = self.mean.sum(axis, keepdims=True)
        targets = np.broadcast_to(np.arange(sums.size).reshape(sums.shape), self.mean.shape).ravel()
        adding = scipy.sparse.csr_array((np.ones(len(targets)), (targets, self._places.ravel())))
        return Quantity(sums.squeeze(axis), {s: adding @ rows for s, rows in self.errors.items()})

    def mixed(self, weights: np.ndarray, axis: int) -> Quantity:
        """The n mixtures `weights` (n, length of `axis`) of the values along that axis."""
        axis, shape = axis % self.mean.ndim, self.mean.shape
        before, after = (
            scipy.sparse.eye_array(math.prod(s)) for s in (shape[:axis], shape[axis + 1 :])
        )
        mixing = scipy.sparse.kron(
            scipy.sparse.kron(before, scipy.sparse.csr_array(weights), "coo"), after, "csr"
        )
        mean = (mixing @ self.mean.ravel()).reshape(*shape[:axis], -1, *shape[axis + 1 :])
        return Quantity(mean, {source: mixing @ rows for source, rows in self.errors.items()})

    def __add__(self, other: Any) -> Quantity:
        other = _as_quantity(other)
        return _linear(self.mean + other.mean, (self, 1), (other, 1))

    def __sub__(self, other: Any) -> Quantity:
        other = _as_quantity(other)
        return _linear(self.mean - other.mean, (self, 1), (other, -1))

    def __mul__(self, other: Any) -> Quantity:
        other = _as_quantity(other)
        return _linear(self.mean * other.mean, (self, other.mean), (other, self.mean))

    def __truediv__(self, other: Any) -> Quantity:
        """The quotient to first order, and NaN where the divisor could be zero."""
        other = _as_quantity(other)
        divisor = other._clear_of_zero
        quotient = self.mean / divisor
        return _linear(quotient, (self, 1 / divisor), (other, -quotient / divisor))

    def __pow__(self, power: float) -> Quantity:
        base = self._clear_of_zero
        return _linear(base**power, (self, power * base ** (power - 1)))

    def log(self) -> Quantity:
        """The natural logarithm to first order, and NaN where the value could be zero or less."""
        value = np.where(self.mean > 0, self._clear_of_zero, np.nan)
        return _linear(np.log(value), (self, 1 / value))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Quantity:
        return self * -1

    def __rsub__(self, other: Any) -> Quantity:
        return _as_quantity(other) - self

    def __rtruediv__(self, other: Any) -> Quantity:
        return _as_quantity(other) / self

    @property
    def _clear_of_zero(self) -> np.ndarray:
        return np.where(abs(self.mean) > _CLEAR_OF_ZERO * self.std, self.mean, np.nan)

    @property
    def _places(self) -> np.ndarray:
        return np.arange(self.mean.size).reshape(self.mean.shape)

    def _taken(self, places: np.ndarray) -> Quantity:
        errors = {source: rows[np.ravel(places)] for source, rows in self.errors.items()}
        return Quantity(self.mean.ravel()[places], errors)


def _as_quantity(value: Any) -> Quantity:
    return value if isinstance(value, Quantity) else Quantity(value)


def _linear(mean: np.ndarray, *terms: tuple[Quantity, ArrayLike]) -> Quantity:
    """The quantity `mean`, which changes by a slope for each change in each of the terms."""
    errors: dict[Source, Any] = {}
    for term, slope in terms:
        slopes = scipy.sparse.diags_array(np.broadcast_to(slope, mean.shape).ravel(), dtype=float)
        for source, rows in term._taken(np.broadcast_to(term._places, mean.shape)).errors.items():
            errors[source] = slopes @ rows + errors.get(source, 0)
    if len({what for what, _ in errors}) < len(errors):
        raise DcnetError(
            "These numbers come from the same readings, so their errors are related. Take them "
            "from one picture, and measure all their regions in one call."
        )
    return Quantity(mean, errors)
