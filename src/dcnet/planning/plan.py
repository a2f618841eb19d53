"""`dcnet.plan`: the masks to show, and for how long."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast, get_args

import numpy as np
from torch import Tensor

from dcnet.datasets.images import at_size
from dcnet.datasets.sources import Images, as_grey
from dcnet.errors import DcnetError
from dcnet.folders import Folder
from dcnet.methods.loading import MethodLoader, shipped_prior
from dcnet.model.spectral import SpectralPrior
from dcnet.model.spectrum import fit_smooth_spectrum, smooth_prior
from dcnet.optics.bases import Shape, is_power_of_two
from dcnet.optics.camera import Camera
from dcnet.optics.detector import Detector
from dcnet.optics.facts import Spread
from dcnet.planning import mask_files
from dcnet.planning.families import FAMILIES, FEWEST_PATTERNS, Walsh
from dcnet.planning.light import Light
from dcnet.planning.mirrors import Mirrors
from dcnet.planning.scenes import representatives, typical_scenes
from dcnet.planning.terms import Terms
from dcnet.planning.trials import Simulator, Trial
from dcnet.presets.validation import Count, FrameFormat, Section, Size, parse
from dcnet.runtime import choose_device

_SMALLEST_SIDE, _LARGEST_BUDGET = 8, 1e15
# Pairs cancel drift and room light exactly, so other masks must be this far ahead, in dB.
_WORTH_LEAVING_WALSH = 0.2
SIXTEEN_BITS = 65535
# Unless told of the room light, masks are designed for a little, which costs next to nothing in
# the dark. They must then hold their own in much more, or else are designed for a little more.
_LIKELY_ROOMS, _FEARED_ROOM = (0.03, 0.1), 0.3
# A blur can leave a cosine no variance, and masks are designed from its logarithm.
_FAINTEST = 1e-12


class _Extent(Section):
    size: Size
    max_masks: Count | None = None


@dataclass(frozen=True)
class Plan:
    """What to show, for how long, and what to expect.

    Attributes:
        chosen, walsh: the masks to show, and the best Walsh pairs for the same time.
        prior: the spectrum that the masks were chosen for.
        notes: what the user should know, in words.
    """

    camera: Camera
    chosen: Trial
    walsh: Trial
    prior: SpectralPrior = field(repr=False)
    light: Light
    notes: tuple[str, ...]
    simulator: Simulator = field(repr=False)

    @property
    def alpha(self) -> float:
        """The photons that a white pixel gives during one mask."""
        return self.chosen.alpha

    @property
    def exposure_ms(self) -> float | None:
        """The exposure of each mask, unless the plan was made from a `budget`."""
        return self.light.per_ms and self.alpha / self.light.per_ms

    @property
    def psnr(self) -> float:
        """The PSNR to expect from the shipped network, in dB."""
        return self.chosen.psnr

    @property
    def walsh_psnr(self) -> float:
        return self.walsh.psnr

    def masks(self) -> Iterator[np.ndarray]:
        """Each mask (h, w), as booleans, in the order to show them."""
        return (mask > 0.5 for mask in mask_files.each_mask(self.camera))

    def save(
        self,
        folder: str | Path | Folder,
        mirrors: tuple[int, int] | None = None,
        scale: int | tuple[int, int] | None = None,
        offset: tuple[int, int] | None = None,
        frame_format: FrameFormat = "png",
    ) -> None:
        """Write `camera.yaml` and `masks.npy`; with `mirrors` (width, height), `frames/` too."""
        if frame_format not in get_args(FrameFormat):
            raise DcnetError(f"frame_format is one of {', '.join(get_args(FrameFormat))}.")
        folder = folder if isinstance(folder, Folder) else Folder(Path(folder).expanduser())
        device = Mirrors(mirrors, scale, offset) if mirrors else None
        mask_files.write_plan(self.camera, folder, device, frame_format)

    def __str__(self) -> str:
        layout, (height, width) = self.camera.layout, self.camera.shape
        references = int(((layout.sequence < 0) | (layout.sequence == layout.basis.flat)).sum())
        measuring = len(layout.sequence) - references
        kind = f"{measuring:,} {self.chosen.family} ones and {references} references"
        if self.chosen is self.walsh:
            kind = f"{len(layout.patterns):,} Walsh pairs"
        expected = f"Expect a PSNR of {self.psnr:.1f} dB."
        if self.chosen is not self.walsh:
            expected += (
                f" The best Walsh plan, {len(self.walsh.camera.patterns):,} pairs, "
                f"would give {self.walsh_psnr:.1f} dB in the same time."
            )
        return "\n".join([
            f"Show {layout.mask_count:,} masks of {height} x {width}: {kind}.",
            f"Expose each {self.light.exposure_in_words(self.alpha)}.",
            expected,
            *self.notes,
        ])  # fmt: skip


def plan(
    size: int | tuple[int, int] = 64,
    budget: float | None = None,
    *,
    room: float | None = None,
    all_on: float | None = None,
    all_off: float | None = None,
    exposure_ms: float | None = None,
    time_ms: float | None = None,
    switch_ms: float | None = None,
    gain: float | None = None,
    dark: float = 0.0,
    read_noise: float = 0.0,
    carry_over: float | None = None,
    saturation: float | None = None,
    blur: Spread | None = None,
    leak: float | None = None,
    full_scale: float | None = None,
    images: Images | None = None,
    masks: str = "best",
    max_masks: int | None = None,
    seed: int = 0,
    device: str = "auto",
) -> Plan:
    """Choose the masks that give the best picture in the time allowed.

    Say how much light there is with `budget`, or with `all_on`, `exposure_ms` and `time_ms`.

    Args:
        size: the side of the image, or (height, width): powers of two from 8 to 512.
        budget: the photons that one white pixel would give if it were on throughout.
        room: the light that reaches the detector past the mirrors, as a share of what the scene
            gives through an all-on mask. Unless it is given, the masks allow for some.
        all_on, all_off: a reading of a typical scene with every mirror on, and one with every
            mirror off, which gives the room light. Both were exposed for `exposure_ms`.
        time_ms, switch_ms: the time allowed for one image, and the time lost before each mask.
        gain, dark, read_noise: the detector, as for `Camera`. Without a gain, the plan is for a
            photon counter, and its camera leaves the units to be estimated from the readings.
        carry_over, saturation, blur, leak: the bench, as for `Camera`.
        full_scale: the reading at which the detector clips; 65535 if a gain is given.
        images: scenes (K, H, W) like those to come. By default, everyday photographs.
        masks: `designed`, `compact`, `walsh`, `raster` or `random`. `best` chooses between
            `designed` and `walsh`.
        max_masks: the most masks that the device can hold.
    """
    terms = parse(Terms, {
        "budget": budget, "room": room, "all_on": all_on, "all_off": all_off,
        "exposure_ms": exposure_ms, "time_ms": time_ms, "switch_ms": switch_ms,
        "full_scale": SIXTEEN_BITS if full_scale is None and gain else full_scale,
    })  # fmt: skip
    if masks == "adaptive":
        raise DcnetError("In Python, adaptive masks come from dcnet.Scan.")
    if masks not in ("best", *FAMILIES):
        raise DcnetError(f"There are no masks={masks}. Choose best, {', '.join(FAMILIES)}.")
    shape, detector = _shape(size), Detector.stated(gain, dark, read_noise)
    own = None if images is None else at_size(as_grey(images), shape, "bilinear")
    stated = Camera(shape, M=1, carry_over=carry_over, saturation=saturation, blur=blur, leak=leak)
    pairs = walsh_pairs(stated.with_detector(detector), terms, own, seed, max_masks)
    light, bench = pairs.light, stated.facts.of_bench()

    scenes = typical_scenes(shape) if own is None else representatives(own)
    simulator = Simulator(scenes, MethodLoader(device=choose_device(device)), seed)
    camera = simulator.best(pairs, pairs.suggested_count())
    chosen = walsh = simulator.trial(pairs.name, camera, light)
    notes: list[str] = []
    if masks != "walsh":
        is_told = room is not None or all_off is not None
        for likely in [light] if is_told else [replace(light, room=r) for r in _LIKELY_ROOMS]:
            family = FAMILIES["designed" if masks == "best" else masks](pairs.prior, likely, seed)
            camera = simulator.best(family, family.appetite * len(walsh.camera.patterns))
            trial = simulator.trial(family.name, camera, light)
            if masks != "best" or not (note := _why_not(trial, walsh, simulator, light, is_told)):
                chosen, notes = trial, []
                break
            notes = notes or [note]
    notes += _warnings(chosen, light, terms.full_scale)
    camera = (chosen.camera.changed(**bench) if bench else chosen.camera).with_detector(detector)
    return Plan(camera, chosen, walsh, pairs.prior, light, tuple(notes), simulator)


def walsh_pairs(
    stated: Camera, terms: Terms, images: Tensor | None, seed: int, max_masks: int | None = None
) -> Walsh:
    """The Walsh scans that fit these terms, on the bench and the detector of `stated`."""
    prior, bench = _prior(images, _shape(stated.shape)), stated.facts.of_bench()
    if "saturation" in bench and stated.detector:
        bench["saturation"] /= float(stated.detector.gain)
    light = Light.of(terms, stated.detector, scene=prior.grey * math.prod(stated.shape))
    held = parse(_Extent, {"size": stated.shape, "max_masks": max_masks}).max_masks
    light = replace(light, bench=bench, max_masks=held or math.inf)
    seen = SpectralPrior(prior.grey, stated.patterns.blurred_spectrum(prior.spectrum) + _FAINTEST)
    pairs = Walsh(seen if "blur" in bench else prior, light, seed)
    _check_time(pairs)
    return pairs


def _why_not(
    designed: Trial, walsh: Trial, simulator: Simulator, light: Light, knows_room: bool
) -> str | None:
    """Why Walsh pairs are the better plan, if they are."""
    if designed.psnr < walsh.psnr + _WORTH_LEAVING_WALSH:
        return f"Walsh pairs are as good here as designed masks, which give {designed.psnr:.1f} dB."
    if not knows_room:
        lit = replace(light, room=_FEARED_ROOM)
        ours, theirs = (simulator.trial(t.family, t.camera, lit, True) for t in (designed, walsh))
        if ours.psnr < theirs.psnr + _WORTH_LEAVING_WALSH / 2:
            return (
                f"Designed masks would give {designed.psnr:.1f} dB, but not in a lit room. "
                "If yours is dark, say room=0."
            )
    return None


def _shape(size: int | tuple[int, int]) -> Shape:
    shape = parse(_Extent, {"size": np.asarray(size).tolist()}).size
    if min(shape) < _SMALLEST_SIDE or not is_power_of_two(shape):
        raise DcnetError(
            f"Each side of a plan must be a power of two from {_SMALLEST_SIDE}, "
            f"not {shape[0]} x {shape[1]}."
        )
    return shape


def _prior(images: Tensor | None, shape: Shape) -> SpectralPrior:
    if images is None:
        return cast(SpectralPrior, shipped_prior(shape))
    if not images.any():
        raise DcnetError("The images are all black, so they say nothing of the scenes to come.")
    # A smooth fit needs few images, and does not shape the masks to their accidents.
    prior = smooth_prior(fit_smooth_spectrum(SpectralPrior.estimate(images.split(256))), shape)
    # The brightness must be measured, however alike these images are in it.
    prior.spectrum[0, 0] = 2 * prior.spectrum.max()
    return prior


def _check_time(pairs: Walsh) -> None:
    """Refuse a time in which not even the fewest patterns are worth showing."""
    light, masks = pairs.light, pairs.masks(FEWEST_PATTERNS)
    if masks > light.max_masks:
        raise DcnetError(f"max_masks={light.max_masks} is too few: a plan takes {masks}.")
    if light.per_ms and not pairs.counts():
        raise DcnetError(
            f"time_ms={light.budget / light.per_ms:g} is shorter than the switching: the smallest "
            f"plan shows {masks} masks, and switching them takes "
            f"{masks * light.switching / light.per_ms:g} ms."
        )
    if light.budget > _LARGEST_BUDGET:
        raise DcnetError(
            f"A budget of {light.budget:.3g} is past the limit of {_LARGEST_BUDGET:g}."
        )
    if pairs.explained(FEWEST_PATTERNS) < pairs.explained(FEWEST_PATTERNS // 2):
        cause = "time" if light.per_ms else "budget"
        raise DcnetError(
            f"The {cause} is too small to measure anything: noise would drown a picture of "
            f"{FEWEST_PATTERNS} pixels. Allow more, or bring more light."
        )


def _warnings(chosen: Trial, light: Light, full_scale: float | None) -> list[str]:
    notes = [note] if (note := light.saturation_warning(chosen.alpha, full_scale)) else []
    if note := mask_files.too_large_for_an_array(chosen.camera):
        notes.append(note)
    return notes
