import copy

import pytest
import torch
from support import relative_error
from torch import nn

from dcnet.methods.cnn import SmallCNN
from dcnet.methods.fast_convolutions import FastConvolutions
from dcnet.methods.unet import UNet


def odd_layers():
    shared = nn.ReLU()
    return nn.Sequential(
        nn.Conv2d(1, 1, 3, padding="same"),
        shared,
        shared,
        nn.Conv2d(1, 6, (3, 5), padding=(1, 2), bias=False),
        nn.Conv2d(6, 6, 3, padding=2, dilation=2),
        nn.Conv2d(6, 4, 3, stride=2, padding=1, padding_mode="reflect"),
        nn.Conv2d(4, 4, 2, stride=2, padding=1),
        nn.Conv2d(4, 1, 3, padding=1),
        nn.Tanh(),
    ).to(memory_format=torch.channels_last)


@pytest.mark.parametrize("make", [SmallCNN, UNet, odd_layers])
@pytest.mark.parametrize("shape", [(12, 28), (15, 9)])
def test_the_fast_path_gives_the_plain_modules_output_and_gradients(make, shape):
    torch.manual_seed(0)
    network, images = make(), torch.randn(2, 1, *shape, requires_grad=True)
    inputs, plain = [images, *network.parameters()], network(images)
    with FastConvolutions(network):
        fast = network(images)
        with torch.no_grad():
            assert relative_error(network(images), plain.detach()) < 1e-5
    expected, found = (torch.autograd.grad(y.square().sum(), inputs) for y in (plain, fast))
    assert max(map(relative_error, found, expected, strict=True)) < 1e-4


def test_a_users_layers_keep_their_layout_and_inference_mode_works():
    with torch.inference_mode():
        mine, ours, images = nn.Conv2d(1, 4, 3, padding=1), SmallCNN(), torch.randn(2, 1, 8, 8)
        expected = ours(images)
        with FastConvolutions(nn.ModuleList([mine, ours])):
            assert mine(images).view(2, -1).shape == (2, 256)
            assert relative_error(ours(images), expected) < 1e-5


@torch.no_grad()
def test_changed_weights_and_hooks_are_noticed_and_the_module_is_left_as_it_was():
    network, images, seen = SmallCNN(), torch.randn(1, 1, 16, 16), []
    network.mix.register_forward_hook(lambda *call: seen.append(float(call[2].min())))
    fast_path = FastConvolutions(network)
    for _ in range(2):
        network.extract.weight.mul_(2)
        with fast_path:
            fast = network(images)
        assert relative_error(fast, copy.deepcopy(network)(images)) < 1e-5
    assert len(seen) == 4 and max(seen) < 0
    assert not any("forward" in vars(module) for module in network.modules())
