"""Solvers of (Σ₁ + diag(v)) z = r, the system behind Eq. 13."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from dcnet.errors import DcnetError
from dcnet.model.blocks import BlockMatrix, members
from dcnet.runtime import Constant

Operator = Callable[[Tensor], Tensor]

MAX_ITERATIONS = 5000
# Directions this weak are rounding errors of patterns that repeat each other.
_NULL_EIGENVALUE = 1e-9


class EigenSolver:
    """Solves directly for v = s² w, with a fixed profile w and any s² for each image.

    Decompose w^-½ Σ₁ w^-½ = U Λ Uᵀ once. Then z = w^-½ U diag(1 / (λ + s²)) Uᵀ w^-½ r.

    Args:
        gram: z ↦ Σ₁ z, on (..., M).
        classes: (M,) labels; Σ₁ is zero between different labels.
        profile: w, shaped (M,).
        span: (M, N), the patterns, if they outnumber the pixels. Σ₁ is zero outside their range.
    """

    def __init__(
        self, gram: Operator, classes: Tensor, profile: Tensor, span: Tensor | None = None
    ) -> None:
        whitening, count = profile.rsqrt(), len(profile)

        def whitened(probes: Tensor) -> Tensor:
            return torch.cat([gram(part * whitening) for part in probes.split(64)]) * whitening

        if span is None:
            groups = modes = members(classes, classes.unique())
            parts = _by_class(whitened, groups, count)
        else:
            groups, modes = [torch.arange(count)], [torch.arange(span.shape[1])]
            frame = torch.linalg.qr(whitening[:, None] * span).Q
            values, basis = torch.linalg.eigh(whitened(frame.T) @ frame)
            parts = [(values, frame @ basis)]
        eigenvalues, vectors = profile.new_empty(sum(map(len, modes))), []
        for group, places, (values, basis) in zip(groups, modes, parts, strict=True):
            eigenvalues[places] = values
            vectors.append((whitening[group, None] * basis).float())
        eigenvalues[eigenvalues < _NULL_EIGENVALUE * eigenvalues.max()] = torch.inf
        self._eigenvalues = Constant(eigenvalues)
        self._rotate = BlockMatrix(vectors, groups, modes, len(eigenvalues))
        self._restore = BlockMatrix([basis.T for basis in vectors], modes, groups, count)

    def __call__(self, residual: Tensor, level: Tensor) -> Tensor:
        """z, for `residual` r (..., M) and `level` s² (..., 1)."""
        return self._restore(self._rotate(residual) / (self._eigenvalues.like(residual) + level))


def _by_class(matrix: Operator, groups: list[Tensor], count: int) -> list[tuple[Tensor, Tensor]]:
    """The eigenvalues and eigenvectors of each diagonal block of a symmetric `matrix`."""
    # Different classes do not interact, so one product reads a row of each block.
    probes = torch.zeros(max(map(len, groups)), count, dtype=torch.float64)
    for group in groups:
        probes[torch.arange(len(group)), group] = 1
    rows = matrix(probes)
    return [torch.linalg.eigh(rows[: len(group), group]) for group in groups]


class _SymmetricSolve(torch.autograd.Function):
    """A symmetric system's solver is its own adjoint, so no iteration is kept for gradients."""

    @staticmethod
    def forward(context: Any, target: Tensor, solve: Operator) -> Tensor:
        context.solve = solve
        return solve(target)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.solve(gradient), None


def conjugate_gradients(
    apply: Operator, precondition: Operator, target: Tensor, tolerance: float
) -> Tensor:
    """Solve apply(z) = target for each row of (..., M), with a positive definite operator.

    A row stops changing once its preconditioned residual has fallen by `tolerance`, so its
    result does not depend on the rows beside it. Gradients reach `target` only.
    """
    return _SymmetricSolve.apply(target, lambda t: _iterate(apply, precondition, t, tolerance))


def _iterate(apply: Operator, precondition: Operator, target: Tensor, tolerance: float) -> Tensor:

    def dot(a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum(-1, keepdim=True)

    solution, residual = torch.zeros_like(target), target.clone()
    direction = precondition(residual)
    energy = dot(residual, direction)
    goal = energy * tolerance**2
    # Asking a GPU whether it has converged stalls it, so ask seldom.
    check_every = 8 if target.is_cuda else 1
    for iteration in range(MAX_ITERATIONS):
        active = energy > goal
        if iteration % check_every == 0 and not active.any():
            return solution
        image = apply(direction)
        step = torch.where(active, energy / dot(direction, image), 0)
        solution.addcmul_(step, direction)
        residual.addcmul_(step, image, value=-1)
        smoothed = precondition(residual)
        previous, energy = energy, dot(residual, smoothed)
        direction = smoothed.addcmul_(torch.where(active, energy / previous, 0), direction)
    raise DcnetError(
        f"The linear stage did not converge in {MAX_ITERATIONS} iterations: these patterns are "
        "too nearly dependent for so little noise. Use fewer patterns."
    )
