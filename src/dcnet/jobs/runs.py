"""Statistics, training and evaluation. Each owns a folder, and is not redone once finished."""

from functools import reduce
from pathlib import Path

from torch import Tensor

from dcnet.datasets.folder import Listing
from dcnet.datasets.images import Sources
from dcnet.datasets.statistics import prior_kind
from dcnet.errors import DcnetError
from dcnet.folders import OUTPUTS, claim, folder_name
from dcnet.jobs.rehearsal import Rehearsal
from dcnet.jobs.setup import Setup, open_images, plain, statistics_of
from dcnet.model.files import prior_file
from dcnet.optics import camera_file
from dcnet.scoring.evaluation import evaluate
from dcnet.scoring.results import RESULTS, Results
from dcnet.settings.runs import StatsSettings
from dcnet.training.ranks import own_rank
from dcnet.training.train import check_trainable, claim_for_training, train

STATS = "stats.h5"


def run_statistics(settings: StatsSettings, parent: Path = OUTPUTS) -> Path:
    """Write the prior of the training images to `stats.h5`, and return that file's path."""
    images = open_images(settings)
    config = {**plain(settings), "inputs": {"images": images.key}}
    words = ["stats", settings.dataset.name, prior_kind(settings.prior.name, images.shape)]
    with claim(settings.out or parent / folder_name(words, config), config, STATS) as folder:
        folder.write(STATS, prior_file(statistics_of(images, settings), images.key))
        return folder / STATS


def run_training(setup: Setup, parent: Path = OUTPUTS) -> Path:
    """Train into the run's folder, or continue to, and return the folder."""
    settings = setup.settings
    assert settings.train
    if settings.sampling.is_adaptive:
        raise DcnetError("sampling.order=adaptive is for scoring a ready method, not for training.")
    check_trainable(settings.net_name, Rehearsal(settings).run(), settings.train)
    setup.images.require_training_part()
    with claim_for_training(setup.folder(parent), setup.record, own_rank()) as folder:
        train(
            setup.loader,
            setup.images,
            setup.camera,
            settings.alpha.mean[0],
            spread=settings.alpha.spread,
            protocol=settings.protocol,
            recipe=settings.train,
            seed=settings.seed,
            device=settings.device,
            out=folder,
        )
        return folder.path


def run_evaluation(setup: Setup, parent: Path = OUTPUTS) -> Path:
    """Score the test images into the run's folder, unless it has the scores. Return the folder."""
    settings = setup.settings
    if not setup.loader.stored and Rehearsal(settings).run().is_learned:
        raise DcnetError(
            f"net={settings.net_name} needs training: run dcnet-train, then give checkpoint=DIR."
        )
    outputs = RESULTS, *camera_file.FILE_PATTERNS
    with claim(setup.folder(parent), setup.record, *outputs) as folder:
        if not (folder / RESULTS).exists():
            results = reduce(Results.followed_by, (_score(*part) for part in _test_parts(setup)))
            has_many = settings.dataset.whole or settings.sampling.is_adaptive
            camera = {} if has_many else setup.camera.files()
            folder.write_all({**camera, RESULTS: results.content(setup.record, "test")})
        return folder.path


def _test_parts(setup: Setup) -> list[tuple[Setup, Tensor | Sources]]:
    """The test images. Taken whole, each size of image needs a camera of its own."""
    settings, dataset = setup.settings, setup.settings.dataset
    if not dataset.whole:
        return [(setup, setup.images.sources)]
    assert dataset.path
    parts: list[tuple[Setup, Tensor | Sources]] = []
    for images in Listing.of(dataset.path).whole_test_images(dataset.test_images):
        sized = dataset.model_copy(update={"size": tuple(images.shape[1:])})
        parts.append((Setup(settings.model_copy(update={"dataset": sized})), images))
    return parts


def _score(setup: Setup, images: Tensor | Sources) -> Results:
    settings = setup.settings
    return evaluate(
        setup.loader,
        images,
        setup.camera,
        settings.alpha.mean,
        adaptive=settings.sampling.is_adaptive,
        joint=settings.joint,
        faults=settings.faults,
        spread=settings.alpha.spread,
        protocol=settings.protocol,
        seed=settings.seed,
    )
