"""What `dcnet-reconstruct` does with each file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from dcnet.imaging.comparison import Entry, compare
from dcnet.imaging.picture import Picture
from dcnet.imaging.reconstruct import reconstruct
from dcnet.jobs.cameras import camera_files_key, files_key, stated_facts
from dcnet.jobs.setup import plain
from dcnet.methods.loading import MethodLoader
from dcnet.optics.facts import CameraFacts
from dcnet.readers.detect import read_recording
from dcnet.readers.recording import Recording
from dcnet.runtime import choose_device
from dcnet.settings.reconstruct import ReconstructSettings
from dcnet.storage import array_digest

_LINEAR_METHODS = ("pi", "sc", "dsc", "dsc_exact")


class FileJob:
    """The settings' method and camera, loaded once for any number of files."""

    def __init__(self, settings: ReconstructSettings) -> None:
        self.settings, self.device = settings, choose_device(settings.device)
        # With compare=, a user's module is named for those checkpoints, not the shipped network.
        own_code = {k: v for k, v in settings.net.items() if "_target_" in str({k: v})}
        net, self._own_code = settings.net, own_code
        if settings.compare and not settings.checkpoint and net.get("weights"):
            net = {key: value for key, value in net.items() if key not in own_code}
        self.method = MethodLoader(
            net, settings.checkpoint, settings.prior.path, device=self.device
        )
        self.facts = stated_facts(settings).overridden_by(CameraFacts(size=settings.size))
        if settings.readings != "trace" and (settings.sampling.M or settings.sampling.ratio):
            # These keys keep the first patterns; they do not say how many were shown.
            self.facts = replace(self.facts, M=None, ratio=None)
        self._inputs = {
            **self.method.inputs(),
            "camera": camera_files_key(settings),
            "other files": files_key(
                settings.white, settings.reference, str(settings.unmix), settings.regions
            ),
        }

    def read(self, path: Path) -> Recording:
        settings = self.settings
        return read_recording(path, settings.variable, settings.monitor, self.facts.order_column)

    def record(self, recordings: list[Recording]) -> dict[str, Any]:
        """The settings, and names for the content of the inputs."""
        readings = ""
        for recording in recordings:
            readings += array_digest(recording.values)
            if isinstance(masks := recording.stated.masks, Path):
                readings += files_key(masks)
            if recording.monitor is not None:
                readings += array_digest(recording.monitor)
        return {**plain(self.settings), "inputs": {"readings": readings, **self._inputs}}

    def picture(self, recordings: list[Recording], **changes: Any) -> Picture:
        """The picture of a run or its repeats, after any `changes` to `reconstruct`'s arguments."""
        settings = self.settings
        passed = ["frames", "repairs", "bands", "wavelengths", "white", "unmix"]
        passed += ["lag", "inverted", "check", "grid", "rotate", "flip"]
        passed += ["variable", "monitor", "halves"]
        arguments = {name: getattr(settings, name) for name in passed}
        arguments |= {"net": self.method, "prior": settings.prior.path}
        arguments["trace"] = settings.readings == "trace"
        if settings.readings != "trace":
            arguments |= {"M": settings.sampling.M, "ratio": settings.sampling.ratio}
        arguments["combine"] = len(recordings) > 1
        readings = recordings if arguments["combine"] else recordings[0]
        return reconstruct(readings, self.facts, **arguments | changes)

    def comparison(self, recordings: list[Recording]) -> list[Entry]:
        """The linear methods, the shipped network and each checkpoint, with all bins summed."""
        settings, device = self.settings, self.device
        assert settings.reference
        methods = {
            n: MethodLoader(n, None, settings.prior.path, device=device) for n in _LINEAR_METHODS
        }
        methods["universal"] = MethodLoader("universal", device=device)
        for checkpoint in [*filter(None, [settings.checkpoint]), *settings.compare]:
            method = MethodLoader(self._own_code, checkpoint, device=device)
            methods[str(checkpoint) if method.name in methods else method.name] = method
        plainly: dict[str, Any] = {"net": methods["pi"], "bands": 1, "unmix": None, "white": None}
        reference = self.picture([self.read(settings.reference)], **plainly, M=None, ratio=None)
        run = self.picture(recordings, **plainly)
        return compare(run, reference, methods, as_in_paper=settings.scoring == "paper")
