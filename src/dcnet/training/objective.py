"""What training minimises, and how: the loss, the optimiser and the learning-rate schedule."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from dcnet.errors import DcnetError
from dcnet.methods.base import Method, Prepared, Reconstruction
from dcnet.methods.fast_convolutions import FastConvolutions
from dcnet.methods.registry import import_target
from dcnet.presets.protocol import Protocol
from dcnet.presets.recipe import Recipe
from dcnet.scoring.metrics import Z90, on_truth_scale, ssim

# 50 dB: beyond it, an easy image stops drawing effort from the others.
_MSE_FLOOR = 1e-5
_STD_WEIGHT = 0.3
_WARM_UP = 0.03
_STEPS_OF_FULL_MEMORY = 500


Loss = Callable[[Tensor, Tensor], Tensor]


def _mse(image: Tensor, truth: Tensor) -> Tensor:
    return (image - truth).square().mean((-2, -1))


_LOSSES: dict[str, Loss] = {
    "mse": _mse,
    # It weighs a decibel the same at every noise level.
    "log_mse": lambda image, truth: (_mse(image, truth) + _MSE_FLOOR).log(),
    # `Objective` divides it by that of the fixed stage. It is like log_mse, but it presses harder
    # where the network spoils an image, and less where it already gains much.
    "relative": lambda image, truth: (_mse(image, truth) + 1e-10) ** 0.25,
    "l1": nn.functional.l1_loss,
    "ssim": lambda image, truth: 1 - ssim(image, truth, truth.new_ones(())),
}


def make_loss(loss: str | Mapping[str, Any] | Loss) -> Loss:
    """A function of the images and the truth, both (B, 1, h, w), whose mean is minimised.

    A user's `_target_` names such a function, or a class of them; its other keys are arguments.
    """
    if isinstance(loss, str):
        return _LOSSES[loss]
    if not isinstance(loss, Mapping):
        return loss
    arguments = dict(loss)
    target: Any = import_target(arguments.pop("_target_"))
    try:
        return target(**arguments) if isinstance(target, type) else partial(target, **arguments)
    except (TypeError, ValueError) as error:
        raise DcnetError(f"Cannot build the loss {loss['_target_']}: {error}.") from error


class Objective(nn.Module):
    """The loss of a method on a prepared batch. As a module, DistributedDataParallel can wrap it.

    A standard deviation is fitted by the pinball loss, so that 1.645 of it is the 90th percentile
    of the absolute error.
    """

    def __init__(self, method: Method, recipe: Recipe, protocol: Protocol) -> None:
        super().__init__()
        self.method, self.loss, self.protocol = method, make_loss(recipe.loss), protocol
        self._is_relative, self._fast = recipe.loss == "relative", FastConvolutions(method)

    def forward(self, prepared: Prepared, truth: Tensor, alpha: Tensor) -> Tensor:
        with self._fast:
            result = self.method.finish(prepared)
        image, std = on_truth_scale(result, alpha, self.protocol)
        loss = self.loss(image[:, None], truth[:, None])
        if self._is_relative:
            first = Reconstruction(self.method.first_image(prepared.start), prepared.intensity)
            first_image = on_truth_scale(first, alpha, self.protocol)[0]
            loss = 4 * loss / self.loss(first_image[:, None], truth[:, None])
        loss = loss.mean()
        if std is not None:
            excess = (((image - truth).detach().abs() + 1e-5) / (Z90 * std + 1e-5)).log()
            loss = loss + _STD_WEIGHT * torch.maximum(0.9 * excess, -0.1 * excess).mean()
        return loss


def make_optimizer(method: Method, recipe: Recipe) -> torch.optim.Optimizer:
    """Adam, or SOAP (Vyas et al., 2024): Adam in the eigenbasis of the gradients' covariance.

    Neighbouring pixels are so correlated that Adam crawls along most directions of a kernel.
    SOAP undoes that, and these networks are small enough for its decompositions to be cheap.
    A short run cannot wait for long averages, so there it forgets and decomposes sooner.
    """
    parameters = [parameter for parameter in method.parameters() if parameter.requires_grad]
    if recipe.optimizer == "adam":
        return torch.optim.Adam(parameters, recipe.lr, fused=True)
    from pytorch_optimizer import SOAP

    memory = min(1.0, recipe.images / recipe.batch / _STEPS_OF_FULL_MEMORY) ** 1.5
    momentum_steps, variance_steps = max(2, 10 * memory), max(10, 100 * memory)
    return SOAP(
        parameters,
        recipe.lr,
        betas=(1 - 1 / momentum_steps, 1 - 1 / variance_steps),
        weight_decay=0.0,
        precondition_frequency=max(3, round(20 * memory)),
        max_precondition_dim=256,
    )


def learning_rate(recipe: Recipe, step: int, steps: int) -> float:
    """A short warm-up and a linear fall to zero, or the paper's halving after each tenth."""
    if recipe.schedule == "halving":
        return recipe.lr * 0.5 ** (10 * step // steps)
    return recipe.lr * min((step + 1) / max(1, _WARM_UP * steps), 1 - step / steps)
