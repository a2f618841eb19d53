"""One-dimensional transforms, as float64 matrices with one pattern a row, within [-1, 1]."""

import math
from functools import lru_cache

import torch
from torch import Tensor


def hadamard(n: int) -> Tensor:
    """The Sylvester matrix S, in natural order."""
    matrix = torch.ones(1, 1, dtype=torch.float64)
    while len(matrix) < n:
        matrix = torch.kron(matrix.new_tensor([[1, 1], [1, -1]]), matrix)
    return matrix


def sign_changes(matrix: Tensor) -> Tensor:
    """The sequency of each row, shaped (rows,)."""
    return (matrix[:, 1:] * matrix[:, :-1] < 0).sum(1)


def walsh(n: int) -> Tensor:
    """The Walsh matrix W: the rows of S sorted by their number of sign changes."""
    matrix = hadamard(n)
    return matrix[sign_changes(matrix).argsort()]


def cosines(n: int) -> Tensor:
    """The DCT-II patterns cos(π k (x + ½) / n), at unit amplitude."""
    steps = torch.arange(n, dtype=torch.float64)
    return torch.cos(math.pi * torch.outer(steps, steps + 0.5) / n)


def orthonormal_cosines(n: int) -> Tensor:
    """The DCT-II matrix D, with D Dᵀ = I."""
    return torch.nn.functional.normalize(cosines(n), dim=1)


def haar(n: int) -> Tensor:
    """The Haar wavelets of 0 and ±1, coarse to fine."""
    matrix = torch.ones(1, 1, dtype=torch.float64)
    while len(matrix) < n:
        details = torch.kron(identity(len(matrix)), matrix.new_tensor([[1, -1]]))
        matrix = torch.cat([matrix.repeat_interleave(2, dim=1), details])
    return matrix


def identity(n: int) -> Tensor:
    """One pixel a pattern."""
    return torch.eye(n, dtype=torch.float64)


@lru_cache(maxsize=64)
def gaussian_means(n: int, width: float) -> Tensor:
    """Row i averages the pixels around i, under a Gaussian whose standard deviation is `width`."""
    offsets = torch.arange(n, dtype=torch.float64) - torch.arange(n)[:, None]
    weights = torch.exp(-0.5 * (offsets / width) ** 2) * (offsets.abs() <= 4 * width)
    return weights / weights.sum(1, keepdim=True)


def frequencies(n: int) -> Tensor:
    """The n frequencies 0, 1, -1, 2, -2, …, as whole numbers."""
    steps = torch.arange(n)
    return (steps + 1) // 2 * (2 * (steps % 2) - 1)


def fourier_phases(n: int) -> Tensor:
    """The angles 2π k x / n, for each k of `frequencies`."""
    return 2 * math.pi * torch.outer(frequencies(n), torch.arange(n)).double() / n
