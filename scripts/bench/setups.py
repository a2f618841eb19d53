"""dcnet's own objects, as its commands would make them on a CPU."""

from torch import Tensor

from dcnet.cli.inherit import run_settings
from dcnet.jobs.setup import Setup
from dcnet.methods.loading import MethodLoader
from dcnet.training.task import Task
from dcnet.training.train import train


def setup_of(*overrides: str, command: str = "eval") -> Setup:
    return Setup(run_settings("device=cpu", *overrides, command=command))


def task_of(setup: Setup) -> Task:
    s = setup.settings
    return Task(setup.images, setup.camera, s.alpha, s.protocol, s.train, s.seed, setup.device)


def scenes_of(setup: Setup, count: int) -> Tensor:
    return setup.images.view(setup.images.sources.test[:count])


def loader_of(net: str) -> MethodLoader:
    """The method as a user loads it. A moment's training costs what a full one does to run."""
    setup = setup_of(f"net={net}")
    if setup.loader.stored or not setup.loader.initial(setup.camera.patterns).is_learned:
        return setup.loader
    out = f"trained-{net}"
    train(net, setup.images, setup.camera, recipe={"images": 8}, device="cpu", out=out)
    return MethodLoader(checkpoint=out)
