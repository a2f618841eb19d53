import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from mixtures import measure
from support import relative_error, scenes, smooth_images
from torch import nn

from dcnet import Camera, Reconstructor, simulate
from dcnet.methods import inference
from dcnet.methods.graph import Graph
from dcnet.methods.loading import MethodLoader
from dcnet.runtime import CPU, expecting, seeded

CAMERA, FOURIER = Camera(16, M=100), Camera(12, "spiral", 40, steps=3, gain=1)


@pytest.fixture
def graph_calls(monkeypatch):
    """Compile at the second call, and list every use of a graph."""
    calls, call = [], Graph.__call__
    monkeypatch.setattr(inference, "CALLS_BEFORE_COMPILING", 1)
    monkeypatch.setattr(Graph, "__call__", lambda *both: calls.append(both[0]) or call(*both))
    return calls


@pytest.fixture
def warned(monkeypatch):
    messages = []
    monkeypatch.setattr(
        inference.log, "warning", lambda text, *parts: messages.append(text % parts)
    )
    return messages


def measured(count):
    return measure(scenes(count), CAMERA, 20)


def untrained(net):
    method = MethodLoader(net).initial(CAMERA.patterns).requires_grad_(False)
    return inference.Inference(method, CPU, is_fixed=True)


@pytest.mark.parametrize(
    "settings",
    [{"camera": CAMERA}, {"camera": FOURIER, "thorough": True}],
    ids=["live", "thorough fourier"],
)
def test_compiled_frames_are_the_plain_ones_in_any_light(graph_calls, warned, settings):
    camera, reconstruct = settings["camera"], Reconstructor(**settings, device="cpu")
    # One mirrored view takes half as long to trace as two, and has every kind of step.
    method = reconstruct.method.ready(camera.patterns)
    method.views = method.views[1:]
    subjects = [*smooth_images(3, 16), np.eye(16) * (np.arange(16) == 5)]
    frames = [simulate(s, camera, alpha) for s in subjects for alpha in (1, 100, 1e7)]
    frames = np.stack([*frames, 0 * frames[0]])
    images, stds = reconstruct.with_std(frames)
    assert not graph_calls
    with ThreadPoolExecutor(3) as threads:
        found = list(threads.map(reconstruct.with_std, frames))
    assert len(graph_calls) >= len(frames) - 1 and len(set(graph_calls)) == 1 and not warned
    for (image, std), plain, plain_std in zip(found, images, stds, strict=True):
        assert abs(image - plain).max() <= 1e-3 * plain.max()
        assert abs(std - plain_std).max() <= 1e-3 * max(plain.max(), plain_std.max())


@pytest.mark.parametrize("net", ["dcnet", "freenet", "unet", "modl", "neumann"])
def test_every_network_compiles(graph_calls, warned, net):
    method, few = untrained(net), measured(6).map(lambda t: t.unflatten(0, (2, 3)))
    plain = method(few)
    with expecting(math.inf):
        *_, compiled = method(few), method(few)
        assert graph_calls and not warned
        assert compiled.image.shape == (2, 3, 16, 16)
        assert relative_error(compiled.image, plain.image) < 1e-4
        assert relative_error(compiled.intensity, plain.intensity) < 1e-4


def test_little_work_is_never_compiled(graph_calls):
    method, one = untrained("dcnet"), measured(1)
    with expecting(20), expecting(20, 16):
        for _ in range(3):
            method(one)
    assert not graph_calls
    with expecting(20), expecting(25):
        for _ in range(3):
            method(one)
    assert graph_calls


class Counting(nn.Conv2d):
    calls = 0

    def forward(self, images):
        self.calls += 1
        return images


def test_what_a_user_holds_is_never_compiled(graph_calls):
    mine, trained = Counting(1, 1, 1), MethodLoader("dcnet").initial(CAMERA.patterns)
    for method in map(MethodLoader, (mine, trained)):
        with expecting(math.inf):
            for _ in range(4):
                method(measured(1))
    assert mine.calls == 4 and not graph_calls


def test_a_frame_with_a_lost_pattern_takes_the_iterative_solver(graph_calls, warned):
    reconstruct = Reconstructor(CAMERA, device="cpu")
    frame = simulate(smooth_images(1, 16)[0], CAMERA, 100).astype(float)
    frame[40:42] = np.nan
    first, *_, last = (reconstruct(frame) for _ in range(4))
    assert np.array_equal(first, last) and not graph_calls and not warned


def test_a_wrong_graph_is_reported_and_not_used(monkeypatch, warned):
    call = Graph.__call__
    monkeypatch.setattr(Graph, "__call__", lambda *both: [1.01 * t for t in call(*both)])
    method, one = untrained("dcnet"), measured(1)
    with expecting(math.inf):
        for _ in range(inference.CALLS_BEFORE_COMPILING + 1):
            method(one.map(torch.zeros_like))
        last = method(one)
    first = method(one)
    assert first.image.equal(last.image)
    assert len(warned) == 1 and "stays uncompiled" in warned[0]


def test_a_matrix_beside_its_transpose_and_an_infinity():
    matrix, generator = torch.randn(48, 48, generator=seeded(0)), seeded(1)

    def function(x, v):
        v = v / x[0, 0, 0] ** 2
        return [x @ matrix.T, x @ matrix, x * (matrix / (9 + v)), v.where(v.isinf(), 0).mean(-1)]

    inputs = 1 + torch.rand(2, 1, 48, 48, generator=generator)
    for found, plain in zip(Graph(function, inputs)(*inputs), function(*inputs), strict=True):
        torch.testing.assert_close(found, plain, rtol=1e-4, atol=1e-4)


def test_the_compilers_usage_reports_are_never_loaded(tmp_path):
    (tmp_path / "openvino_telemetry.py").write_text("raise SystemExit('loaded')")
    code = "from dcnet.methods.graph import _openvino; _openvino().Core()"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)
