"""Runs a trained method as fast as the work repays. The plain module stays the definition.

A batch spends its time in convolutions, which `FastConvolutions` speeds up at no cost. A single
image spends as much between them, on hundreds of small steps. So when many come one at a time,
the whole method is compiled into one graph, which takes a few seconds.
"""

import logging
import threading
from collections import Counter
from dataclasses import replace

import torch
from torch import Tensor

from dcnet.methods.base import Method, Reconstruction
from dcnet.methods.fast_convolutions import FastConvolutions
from dcnet.methods.graph import BranchesOnData, Graph
from dcnet.optics.measurement import Measurement
from dcnet.runtime import CPU, expected_workload, seeded

log = logging.getLogger(__name__)

CALLS_TO_REPAY_COMPILING = 500
# A call or two may be all that comes, or may be of a kind that does not come again.
CALLS_BEFORE_COMPILING = 8
# More pixels than this at once are faster as a batch.
_MOST_PIXELS, _MOST_IMAGES = 8 * 64 * 64, 8
_MOST_GRAPHS = 4
# Of white. Rounding alone leaves about a hundredth of this.
_TOLERANCE = 2e-4
# Tracing patches every module of the process.
_one_trace_at_a_time = threading.Lock()


class Inference:
    """Calls `method` on `device`, without gradients, for measurements with any leading axes.

    Args:
        is_fixed: whether the method is dcnet's own code, and nobody else holds it. A graph would
            miss a later change to its weights, and a user's code may do what no graph records.
    """

    def __init__(self, method: Method, device: torch.device, is_fixed: bool) -> None:
        self.method, self.device, self._fast = method, device, FastConvolutions(method)
        self._can_compile = is_fixed and device == CPU and method.is_learned
        self._calls: Counter[tuple] = Counter()
        self._graphs: dict[tuple, Graph | None] = {}

    def __call__(self, measured: Measurement) -> Reconstruction:
        if graph := self._graph_for(measured):
            return _each(graph, measured)
        with self._fast:
            method = self.method
            return method(measured) if self.device == CPU else method(measured, self.device)

    def _graph_for(self, measured: Measurement) -> Graph | None:
        count, (height, width) = measured.values.shape[:-1].numel(), measured.patterns.shape
        if not (
            self._can_compile
            and (workload := expected_workload())
            and workload.calls >= CALLS_TO_REPAY_COMPILING
            and 0 < count <= min(_MOST_IMAGES, max(1, _MOST_PIXELS // (height * width)))
            and measured.values.dtype == torch.float32
            and measured.values.is_cpu
        ):
            return None
        noise = measured.white, measured.flicker
        kind = (measured.patterns.key, *noise, *measured.tensors(), self.method.thorough)
        if kind not in self._graphs and len(self._graphs) < _MOST_GRAPHS:
            self._calls[kind] += 1
            example = measured.flattened()[:1]
            # Any graph would pass its check on a black frame.
            if self._calls[kind] > CALLS_BEFORE_COMPILING and example.values.any():
                with _one_trace_at_a_time:
                    if kind not in self._graphs:
                        self._graphs[kind] = self._compile(example)
        return self._graphs.get(kind)

    def _compile(self, example: Measurement) -> Graph | None:
        """The graph for images like `example` (1, M), or None if the method has no fixed one."""
        tensors = example.tensors()

        def plain(*inputs: Tensor) -> list[Tensor]:
            with self._fast:
                result = self.method(replace(example, **dict(zip(tensors, inputs, strict=True))))  # type: ignore[arg-type]
            return [t for t in (result.image, result.intensity, result.std) if t is not None]

        # Other numbers than it was traced with would show any that became constants.
        others = [t * (1 + torch.rand(t.shape, generator=seeded(n))) for n, t in tensors.items()]
        expected = plain(*others)
        try:
            graph = Graph(plain, list(tensors.values()))
            for found, wanted in zip(graph(*others), expected, strict=True):
                size = max(float(wanted.abs().max()), wanted.ndim > 1)
                torch.testing.assert_close(found, wanted, rtol=0, atol=_TOLERANCE * size)
        except BranchesOnData:
            return None
        except Exception as error:
            log.warning("The method stays uncompiled, which is slower: %s", str(error).strip())
            return None
        return graph


def _each(graph: Graph, measured: Measurement) -> Reconstruction:
    leading = measured.values.shape[:-1]
    if leading.numel() == 1:
        result = Reconstruction(*graph(*measured.tensors().values()))
    else:
        rows = zip(*measured.flattened().tensors().values(), strict=True)
        result = Reconstruction.join([Reconstruction(*graph(*row)) for row in rows])
    return result if len(leading) == 1 else result.unflattened(leading)
