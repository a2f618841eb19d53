"""A function of tensors, traced by PyTorch and compiled for the CPU by OpenVINO."""

import sys
import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

Function = Callable[..., Sequence[Tensor]]

_tracing = ContextVar("tracing", default=False)
is_tracing = _tracing.get


class BranchesOnData(Exception):
    """The function's steps depend on its inputs' values, as an iterative solver's do."""


@cache
def _openvino() -> Any:
    """OpenVINO reports its own import to its makers, unless it cannot find the package for that."""
    hidden = sys.modules.setdefault("openvino_telemetry", None) is None  # type: ignore[arg-type]
    try:
        return import_module("openvino")
    finally:
        if hidden:
            del sys.modules["openvino_telemetry"]


def _trace(function: Function, examples: Sequence[Tensor]) -> torch.fx.GraphModule:
    from torch.fx.experimental.proxy_tensor import make_fx

    token = _tracing.set(True)
    with torch.inference_mode(False), torch.no_grad():
        try:
            return make_fx(lambda *inputs: function(*inputs))(*(t.clone() for t in examples))
        except RuntimeError as error:
            if "data-dependent" in str(error):
                raise BranchesOnData from error
            raise
        finally:
            _tracing.reset(token)


def _transpose_constants(traced: torch.fx.GraphModule) -> None:
    """OpenVINO 2026.5 mistakes a square constant for its transpose if a graph uses both."""
    aten = torch.ops.aten
    for node in traced.graph.nodes:
        transposes = node.target in (aten.permute.default, aten.t.default, aten.transpose.int)
        if transposes and node.args[0].op == "get_attr":
            constant = node.target(getattr(traced, node.args[0].target), *node.args[1:])
            traced.register_buffer(node.name, constant.detach().contiguous())
            node.op, node.target, node.args = "get_attr", node.name, ()


class Graph:
    """`function` as one float32 program, for inputs shaped like `examples`.

    Whatever else the function reads, such as weights, becomes a constant.
    """

    def __init__(self, function: Function, examples: Sequence[Tensor]) -> None:
        traced, openvino = _trace(function, examples), _openvino()
        _transpose_constants(traced)
        # The converter does not keep the decoder alive.
        decoder = import_module("openvino.frontend.pytorch.fx_decoder").TorchFXPythonDecoder(traced)
        converter = openvino.frontend.FrontEndManager().load_by_framework("pytorch")
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "ENABLE_CPU_PINNING": False,
            # This fuser gains 3%, and in 2026.5 spoils the neighbours of an `isinf`.
            "SNIPPETS_MODE": "DISABLE",
        }
        model = converter.convert(converter.load(decoder))
        self._request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
        self._inputs = [tensor.data for tensor in self._request.input_tensors]
        self._outputs = [tensor.data for tensor in self._request.output_tensors]
        self._buffers = threading.Lock()

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        with self._buffers:
            for buffer, tensor in zip(self._inputs, inputs, strict=True):
                buffer[...] = tensor.numpy()
            self._request.infer(share_outputs=True)
            return [torch.from_numpy(buffer.copy()) for buffer in self._outputs]
