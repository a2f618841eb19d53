"""From `dcnet-plan`'s settings to a plan and its folder."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Tensor

from dcnet.datasets.images import Sources, at_size
from dcnet.datasets.sources import open_sources
from dcnet.errors import DcnetError
from dcnet.folders import claim, folder_name
from dcnet.jobs.cameras import files_key
from dcnet.jobs.setup import plain
from dcnet.methods.loading import MethodLoader
from dcnet.optics import camera_file
from dcnet.optics.bases import Shape
from dcnet.optics.camera import Camera
from dcnet.optics.facts import CameraFacts
from dcnet.planning.passes import Pass, first_pass, next_pass
from dcnet.planning.plan import SIXTEEN_BITS, Plan, plan, walsh_pairs
from dcnet.planning.terms import Terms
from dcnet.presets.validation import parse
from dcnet.readers.detect import read_recording
from dcnet.readers.recording import Recording
from dcnet.settings.camera import ADAPTIVE, bench_facts
from dcnet.settings.experiment import Conditions
from dcnet.settings.plan import PlanSettings
from dcnet.settings.runs import RunSettings
from dcnet.storage import array_digest, code_digest


class PlanJob:
    def __init__(self, settings: PlanSettings) -> None:
        self.settings = settings

    @cached_property
    def _earlier(self) -> list[Recording]:
        return [read_recording(path, self.settings.variable) for path in self.settings.after]

    @cached_property
    def _facts(self) -> CameraFacts:
        """What is stated of the camera so far."""
        settings = self.settings
        typed = CameraFacts(
            **settings.detector.model_dump(include={"gain", "dark", "read_noise"}),
            **bench_facts(settings.detector, settings.optics),
        )
        stored = camera_file.read(settings.camera) if settings.camera else CameraFacts()
        return stored.overridden_by(typed)

    @cached_property
    def shape(self) -> Shape:
        typed, earlier = self.settings.size, self._earlier[:1]
        found = self._facts.size or next((run.stated.size for run in earlier), None)
        if typed and found and typed != found:
            raise DcnetError(f"The first run is {found[0]} x {found[1]}. Leave size= out.")
        if not (shape := typed or found):
            raise DcnetError("after= needs the camera of that run. Give its folder as camera=.")
        return shape

    @cached_property
    def _sources(self) -> Sources | None:
        if not (path := self.settings.images):
            return None
        if not path.exists():
            raise DcnetError(f"images={path} does not exist.")
        return open_sources("folder" if path.is_dir() else "array", path, self.shape)

    @property
    def _images(self) -> Tensor | None:
        """The training images, or the test images of a set that has no others."""
        if self._sources is None:
            return None
        return self._sources.train if len(self._sources.train) else self._sources.test

    @cached_property
    def record(self) -> dict[str, Any]:
        """The settings, and names for the content of the inputs."""
        inputs = {"images": self._sources and self._sources.content, **MethodLoader().inputs()}
        if isinstance(blur := self.settings.optics.blur, Path):
            inputs["blur"] = files_key(blur)
        if self._earlier:
            inputs["readings"] = array_digest(*(run.values for run in self._earlier))
            camera = self.settings.camera
            inputs["camera"] = files_key(*camera_file.paths(camera) if camera else ())
        inputs["version of dcnet"] = code_digest("planning", "adaptive")
        return {**plain(self.settings), "images": None, "inputs": inputs}

    def folder(self, parent: Path) -> Path:
        """The plan's `out`, or a readable name under `parent`."""
        words = ["plan", self.settings.masks, "x".join(map(str, self.shape))]
        return self.settings.out or parent / folder_name(words, self.record)

    def plan(self) -> Plan:
        settings = self.settings
        return plan(
            self.shape,
            **{key: getattr(settings, key) for key in Terms.model_fields},
            gain=settings.detector.gain,
            dark=settings.detector.dark or 0.0,
            read_noise=settings.detector.read_noise or 0.0,
            **bench_facts(settings.detector, settings.optics),
            images=self._images,
            masks=settings.masks,
            max_masks=settings.max_masks,
            seed=settings.seed,
            device=settings.device,
        )

    def next_pass(self) -> Pass:
        """The first pass of an adaptive scan, or the one after those that were read."""
        settings, facts, time = self.settings, self._facts, None
        if self._earlier:
            facts = self._earlier[0].stated.unordered().overridden_by(facts)
        known = {name: getattr(facts, name) for name in ("gain", "dark", "read_noise")}
        facts = CameraFacts(self.shape, basis="walsh", **known, **facts.of_bench())
        if settings.budget or settings.time_ms:
            images = None if self._images is None else at_size(self._images, self.shape, "bilinear")
            time = walsh_pairs(Camera(M=1, **facts.known()), settings, images, settings.seed)
        if self._earlier:
            return next_pass(self._earlier, self._facts, time, settings.max_masks, settings.tile)
        assert time
        full_scale = settings.full_scale or (SIXTEEN_BITS if facts.gain else None)
        return first_pass(time, replace(facts, tile=settings.tile), settings.max_masks, full_scale)


@dataclass(frozen=True)
class PlannedRun:
    """A sweep's run under some of its test conditions, and any plan that its camera comes from."""

    run: RunSettings
    test: Conditions
    plan: PlanSettings | None = None


def planned_cameras(
    run: RunSettings, masks: str | None, test: Conditions, parent: Path
) -> list[PlannedRun]:
    """The run with its own plan of such `masks` for each budget. Without `masks`, unchanged."""
    if not masks:
        return [PlannedRun(run, test)]
    if test.alpha or test.photons:
        raise DcnetError("A run with plan= is tested at budgets only: use experiment.test.budget.")
    shared = {key: plain(run)[key] for key in ("detector", "optics", "seed", "device")}
    if run.faults != "told":
        # The masks are then the same whatever the bench, which the run's own keys still give.
        shared["detector"] |= {"carry_over": None, "saturation": None}
        shared["optics"] = {}
    planned = []
    for budget in test.budget:
        own = {"size": run.dataset.size, "budget": budget, "masks": masks}
        changes: dict[str, Any] = {}
        if masks == ADAPTIVE:
            # A scan gets as many masks as the best Walsh plan has.
            own["masks"] = "walsh"
            changes["sampling"] = run.sampling.model_copy(update={"order": ADAPTIVE})
        settings = parse(PlanSettings, shared | own)
        with_camera = run.model_copy(update=changes | {"camera": PlanJob(settings).folder(parent)})
        planned.append(
            PlannedRun(with_camera, test.model_copy(update={"budget": [budget]}), settings)
        )
    return planned


def save_camera(settings: PlanSettings, parent: Path) -> None:
    """Write only a plan's `camera.yaml`, unless it is there."""
    job = PlanJob(settings)
    with claim(job.folder(parent), job.record, *camera_file.FILE_PATTERNS) as folder:
        if not (folder / camera_file.CAMERA).exists():
            folder.write_all(job.plan().camera.files())
