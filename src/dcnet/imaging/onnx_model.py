"""A method and its camera as an ONNX model."""

import warnings
from importlib.util import find_spec

import torch
from torch import Tensor, nn

from dcnet.errors import DcnetError
from dcnet.methods.base import Method
from dcnet.methods.loading import MethodLoader
from dcnet.optics.camera import Camera
from dcnet.optics.simulation import measure


class CountsToImage(nn.Module):
    """From a camera's readings (B, R) to the image in photons, and any `std`."""

    def __init__(self, method: Method, camera: Camera) -> None:
        super().__init__()
        self.method, self.camera = method, camera
        self.places = method.own_places(camera.patterns)

    def forward(self, counts: Tensor) -> tuple[Tensor, ...]:
        measured = measure(counts, self.camera)
        if self.places is not None and self.method.trained_patterns:
            measured = measured.picked(self.method.trained_patterns, self.places)
        result = self.method.finish(self.method.prepare(measured))
        outputs = [result.image] if result.std is None else [result.image, result.std]
        return tuple(output * result.intensity[:, None, None] for output in outputs)


def onnx_model(loader: MethodLoader, camera: Camera) -> bytes:
    """The content of `model.onnx`, for any batch size."""
    if not find_spec("onnxscript"):
        raise DcnetError(
            "ONNX export needs the `onnx` extra: pip install '.[onnx]' in dcnet's folder."
        )
    if camera.facts.tile:
        raise DcnetError("An adaptive scan's masks suit one scene, so it has no ONNX model.")
    model = CountsToImage(loader.ready(camera.patterns).cpu(), camera).eval().requires_grad_(False)
    counts = 100 + torch.rand(2, camera.reading_count)
    # This first call makes the decompositions, which the export then sees as constants.
    names = ["image", "std"][: len(model(counts))]
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                model,
                (counts,),
                input_names=["counts"],
                output_names=names,
                dynamic_shapes=({0: "batch"},),
                dynamo=True,
                optimize=False,  # Runtimes optimise the graph as they load it.
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise DcnetError(
            f"{loader.name} on {camera.patterns} cannot be exported. ONNX needs a direct solver: "
            "Walsh, Hadamard or Fourier patterns, and not too many of them."
        ) from error
    assert program
    return program.model_proto.SerializeToString()
