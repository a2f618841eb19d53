"""Scores a method on simulated measurements."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from dcnet.datasets.images import Sources, at_size, block_size, stack_at
from dcnet.datasets.sources import Images, as_grey, as_training_set
from dcnet.datasets.stacks import as_sources, as_stack, in_grey
from dcnet.datasets.statistics import prior_of
from dcnet.errors import DcnetError
from dcnet.joint import reconstruct_jointly
from dcnet.joint.estimates import Reconstruct
from dcnet.methods.loading import MethodLoader, Net, PriorSource
from dcnet.optics.camera import Camera
from dcnet.optics.simulation import Exposure, Source, expose
from dcnet.presets.protocol import Light, Protocol
from dcnet.presets.validation import parse
from dcnet.runtime import choose_device, expecting, seeded
from dcnet.scoring.adaptively import expose_adaptively
from dcnet.scoring.coverage import coverages
from dcnet.scoring.faults import Faults, as_told, measuring
from dcnet.scoring.metrics import Z90, on_truth_scale, peak_of, psnr, spectral_angle, ssim
from dcnet.scoring.results import SCORES, Results

Joint = Literal["all", "past", "none"]

_EXAMPLES = 6


def evaluate(
    model: Net | MethodLoader,
    images: Images | Sources,
    camera: Camera | str | Path,
    alpha: float | Sequence[float] = (2, 5, 10, 50, 2500),
    *,
    kind: Literal["grey", "colour", "cubes", "clips"] = "grey",
    adaptive: bool = False,
    joint: Joint = "all",
    faults: Faults = "told",
    spread: float = 0.5,
    protocol: str | Protocol = "physical",
    prior: Images | str | Path | None = None,
    seed: int = 0,
    device: str = "auto",
) -> Results:
    """Score a method on simulated measurements of test images, less any that it was trained on.

    Args:
        model: what `train` returned, a trained run's folder, `universal`, or the name of a method
            that needs no training, such as `dsc`.
        images: (K, H, W) or (K, H, W, 3), in uint8 or in floats from 0 to 1.
        kind: `grey` scores the images in grey. The others take a list of colour images (H, W, 3),
            of cubes (bands, H, W) or of clips (frames, H, W). α is then shared among the bands.
        adaptive: whether each image gets a `Scan` of its own, with as many masks as the camera
            has, on its bench. They are grey if its basis is `dct`.
        joint: what bands and frames share: `all`, only the `past` of a clip, or `none`.
        faults: whether the method is `told` the camera's bench; or carry-over and saturation are
            `fitted`, as for a file; or the whole bench is `ignored`.
        alpha, spread: the photons that a white pixel gives, at each level to score, and their
            relative standard deviation from image to image.
        prior: for a method that needs one: training images, or a `stats.h5`. By default, the
            shipped spectrum.
        seed: of the noise. With the same seed and camera, every method sees the same counts.

    Returns:
        The scores of each level and image, such as `.psnr` (levels, images).
    """
    protocol, camera = Protocol.of(protocol), Camera.of(camera)
    sources, stacks = _test_scenes(images, kind, camera)
    if joint not in get_args(Joint):
        raise DcnetError(f"joint must be all, past or none, not {joint!r}.")
    if faults not in get_args(Faults):
        raise DcnetError(f"faults must be told, fitted or ignored, not {faults!r}.")
    if stacks and (protocol.flickers or protocol.scored_on != "photons" or protocol.peak != "one"):
        raise DcnetError("Colour images, cubes and clips are scored under protocol=physical.")
    light = parse(Light, {"mean": np.asarray(alpha).tolist(), "spread": spread}, "alpha.")
    if not isinstance(model, MethodLoader):
        prior_source = _prior_source(prior, protocol)
        model = MethodLoader(model, None, prior_source, protocol, choose_device(device))
    method = model.ready(as_told(camera, faults).patterns)
    if model.stored and prior is not None:
        raise DcnetError("A prior is for the linear methods; a network carries its own.")
    if method.trained_patterns and len(method.trained_patterns) < len(camera.patterns):
        raise DcnetError(
            f"The network was trained for {method.trained_patterns}, and would ignore the others "
            f"of these {len(camera.patterns)}. Train one for them, or use net=universal."
        )
    if not len(sources):
        raise DcnetError("There are no test images.")
    if (seen := method.has_seen(sources)).all():
        raise DcnetError("The network was trained on every one of these test images.")
    return score(
        model,
        sources,
        camera,
        light,
        protocol,
        seed,
        seen,
        stacks=stacks,
        joint=joint,
        faults=faults,
        adaptive=adaptive,
    )


def _test_scenes(
    images: Images | Sources, kind: str, camera: Camera
) -> tuple[Tensor, Sequence[Tensor]]:
    """Grey uint8 images (K, H, W), and the stacks that they show, if there are any."""
    if not isinstance(images, Sources):
        if kind == "grey":
            return as_grey(images), ()
        stacks = [as_stack(scene, kind, f"Scene {n}") for n, scene in enumerate(images, 1)]
        images = as_sources(stacks, camera.shape)
    return images.test, images.stacks


def _prior_source(prior: Images | str | Path | None, protocol: Protocol) -> PriorSource:
    if prior is None or isinstance(prior, str | Path):
        return prior
    return lambda shape: prior_of(as_training_set(prior, shape, protocol.resize))


def score(
    method: MethodLoader,
    sources: Tensor,
    camera: Camera,
    light: Light,
    protocol: Protocol,
    seed: int,
    left_out: Tensor | None = None,
    thorough: bool = True,
    stacks: Sequence[Tensor] = (),
    joint: Joint = "all",
    faults: Faults = "told",
    adaptive: bool = False,
) -> Results:
    """Score `method` on the uint8 images `sources` (K, H, W), at each level of `light`.

    Noise is drawn on the CPU in fixed, seeded blocks, so every method sees the same counts on any
    device, even one for which some images (`left_out`, K booleans) do not count.
    Any `stacks` (frames, bands, H, W) are scored in the images' place, one to a block, as
    images with `adaptive` masks are.
    """
    is_single, levels = bool(stacks) or adaptive, light.mean
    size = 1 if is_single else block_size(camera.shape)
    reconstruct: Reconstruct = partial(method, thorough=thorough)
    measure, patterns = measuring(camera, faults), as_told(camera, faults).patterns
    if stacks and joint != "none":
        reconstruct = partial(reconstruct_jointly, reconstruct, past_only=joint == "past")
    kept = torch.ones(len(sources), dtype=torch.bool) if left_out is None else ~left_out
    # Many small tensors, kept between the large passing ones, would fragment the heap.
    scores = {name: torch.empty(len(levels) * int(kept.sum())) for name in SCORES}
    examples: list[list[Tensor]] = []
    truths: list[Tensor] = []
    densities: list[np.ndarray] = []
    seconds, filled = 0.0, 0
    blocks = [block for block, part in enumerate(kept.split(size)) if part.any()]
    work = [(alpha, block) for alpha in levels for block in blocks]
    for alpha, block in tqdm(work, f"Scoring {method.name}", leave=False, disable=None):
        part = slice(block * size, (block + 1) * size)
        source, noise = (
            Source(alpha, light.spread, protocol.flickers),
            seeded(seed, "evaluation", block),
        )
        if stacks:
            scenes = stack_at(stacks[block], camera.shape, protocol.resize)
            source = _lighting(scenes, source, noise)
        else:
            scenes = at_size(sources[part], camera.shape, protocol.resize)
        if adaptive:
            exposure, density = expose_adaptively(scenes, camera, source, noise, faults)
            densities += [density] * (block in blocks[:_EXAMPLES])
        else:
            exposure = expose(scenes, camera, source, noise, measure)
            exposure = exposure if stacks else exposure[kept[part]]
        if not filled and not is_single:
            reconstruct(exposure.measurement[:1])  # First use decomposes, and is not timed.
        started = time.perf_counter()
        with expecting(1) if adaptive else nullcontext():
            result = reconstruct(exposure.measurement)
        seconds += time.perf_counter() - started

        image, std = on_truth_scale(result, exposure.alpha, protocol)
        found, truth = _scores(image, std, exposure, protocol), exposure.truth
        if thorough and protocol.scored_on == "photons" and not protocol.flickers:
            found |= coverages(result, exposure, seeded(seed, "regions", block))
        if stacks:
            found = _of_the_stack(found, image, truth)
            image, truth = in_grey(image)[None], in_grey(truth)[None]
        for name, values in found.items():
            scores[name][filled : filled + len(values)] = values
        filled += len(truth)
        if block == blocks[0]:
            examples.append([])
        if (room := _EXAMPLES - len(examples[-1])) and (is_single or block == blocks[0]):
            examples[-1].extend(image[:room].clone())
            truths.extend(truth[:room].clone() if len(examples) == 1 else [])
    return Results(
        alpha=np.array(levels),
        image_index=kept.nonzero()[:, 0].numpy(),
        truth=torch.stack(truths).numpy(),
        examples=torch.stack([torch.stack(level) for level in examples]).numpy(),
        density=np.reshape(densities, (len(levels), -1, *camera.shape)) if adaptive else None,
        facts={
            "patterns": len(camera.patterns),
            "parameters": sum(p.numel() for p in method.ready(patterns).parameters()),
            "seconds_per_image": seconds / filled,
            "left_out": int((~kept).sum()),
        },
        **{name: values.view(len(levels), -1).numpy() for name, values in scores.items()},
    )


def _lighting(stack: Tensor, source: Source, generator: torch.Generator) -> Source:
    """One draw of α lights every frame of `stack` (frames, bands, h, w), shared by its bands."""
    if source.noiseless:
        return source
    return Source(source.draw(stack[0, 0], generator) / stack.shape[1])


def _scores(
    image: Tensor, std: Tensor | None, exposure: Exposure, protocol: Protocol
) -> dict[str, Tensor]:
    """Each score (...,) of images (..., h, w) on the truth's scale."""
    truth, measured = exposure.truth, exposure.measurement
    peak, unknown = peak_of(truth, protocol), torch.full_like(exposure.alpha, torch.nan)
    # The data constrain α̃ f* where that is what is scored, and α f* otherwise.
    misfit = measured.residual(image * exposure.alpha[..., None, None]).square().mean(-1)
    noise = measured.variance.mean(-1)
    image = image.clamp(0, 1) if protocol.clip else image
    inside = None if std is None else (image - truth).abs() <= Z90 * std
    return {
        "psnr": psnr(image, truth, peak),
        "ssim": ssim(image, truth, peak),
        "residual": torch.where(noise > 0, (misfit / noise).sqrt(), unknown),
        "coverage": unknown if inside is None else inside.float().mean((-2, -1)),
        "region_coverage": unknown,
        "angle": unknown,
    }


def _of_the_stack(scores: dict[str, Tensor], image: Tensor, truth: Tensor) -> dict[str, Tensor]:
    """Scores (frames, bands) as one each, (1,). A frame's PSNR is that of its whole cube."""
    by_frame = {"psnr": -10 * (10 ** (scores["psnr"] / -10)).mean(1).log10()}
    if truth.shape[1] > 1:
        by_frame["angle"] = spectral_angle(image, truth)
    return {name: values.nanmean()[None] for name, values in (scores | by_frame).items()}
