"""`dcnet.Scan`: proposes masks, takes their readings, and gives the picture at any time."""

import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from dcnet.adaptive.course import GROWTH, Course, shuffled
from dcnet.adaptive.tiling import FEWEST_PAIRS
from dcnet.errors import DcnetError
from dcnet.imaging import scan_files
from dcnet.imaging.picture import Picture
from dcnet.imaging.reconstruct import as_numbers, reconstruct
from dcnet.imaging.regions import Regions
from dcnet.imaging.target import Target
from dcnet.optics.camera import Camera
from dcnet.optics.facts import CameraFacts, PerBin, Spread
from dcnet.optics.tiles import DARK, OPENINGS
from dcnet.presets.validation import LARGEST_SIDE, Count, Section, Size, parse
from dcnet.readers.recording import MOST_READINGS, Recording

# A batch is at most so many masks, and so many pixels in all.
_MOST_MASKS, _MOST_PIXELS = 256, 1 << 24
# A fixed scan is first judged after this share of the pixels, and no fewer patterns than this.
_FIRST_SHARE, _FIRST_PATTERNS = 0.02, 32
# An all-on mask must read so many times the typical scatter of the dark ones.
_CLEAR = 6
# Saving may take this share of a scan's time. One that takes fewer seconds is never put off.
_SAVING_SHARE, _QUICK = 0.1, 0.1


class _Choices(Section):
    size: Size | None
    count: Annotated[int, Field(gt=0, le=4 * LARGEST_SIDE**2)] | None
    grey: bool
    tile: Size | None
    target: Annotated[float, Field(gt=0, lt=1)] | None
    max_masks: Count | None


def _as_shown(masks: Tensor) -> np.ndarray:
    """Bytes for masks of 0 and 1, and floats for any others."""
    is_binary = masks.dtype == torch.uint8 or ((masks == 0) | (masks == 1)).all()
    return masks.to(torch.uint8 if is_binary else torch.float32).numpy()


def _fault_of_opening(readings: np.ndarray) -> str | None:
    """What is wrong, if the all-on mask does not stand out of the first readings (R,) of a pass."""
    place = 2 * len(OPENINGS) - 2
    lit = abs(readings[: place + 4] - np.median(readings[:place]))
    if lit[place] > max(_CLEAR * np.median(lit[:place]), lit.max() / 20):
        return None
    if lit.max() > 2 * _CLEAR * np.median(lit[:place]):
        return f"The all-on mask is number {place}, but reading {lit.argmax()} shows it."
    return "The all-on mask reads no more than the dark ones. Is the shutter open?"


class Scan:
    """A run of a camera, one batch of masks at a time. It looks where the detail is.

    Example:
        >>> scene, scan = np.random.default_rng(0).random((32, 32)), Scan(size=32, count=400)
        >>> for masks in scan:
        ...     scan.record((masks * scene).sum((1, 2)))
        >>> scan.picture().image.shape
        (32, 32)

    Args:
        size: the side of the image, or (height, width): multiples of 8. By default 64.
        count: the masks in all, with the references. They come in pairs, so an odd one is left out.
        camera: a Camera or its `camera.yaml`, whose fixed masks are shown in place of chosen ones.
        grey: whether masks may be grey. They are better only in very bright light.
        tile: the side of the part that a mask lights. By default it suits the noise.
        target: stop once the picture's root mean square error is this share of its mean.
        regions: with a target, stop once the mean of each of these is known to that share of it.
            They are given as for `Picture.measure`.
        max_masks: the most masks that the device holds, and so the largest batch.
        out: a folder to save into as the scan goes, for `Scan.load` and `dcnet-reconstruct`.
        wavelengths: (bins,), in nm, for the readings of a spectrometer.
        gain, dark, read_noise, carry_over, saturation, blur, leak: as for `Camera`.
    """

    def __init__(
        self,
        size: int | tuple[int, int] | None = None,
        count: int | None = None,
        *,
        camera: Camera | str | Path | None = None,
        grey: bool = False,
        tile: int | tuple[int, int] | None = None,
        target: float | None = None,
        regions: Any = None,
        max_masks: int | None = None,
        out: str | Path | None = None,
        wavelengths: PerBin | None = None,
        gain: PerBin | None = None,
        dark: PerBin | None = None,
        read_noise: PerBin | None = None,
        carry_over: float | None = None,
        saturation: float | None = None,
        blur: Spread | None = None,
        leak: float | None = None,
    ) -> None:
        if isinstance(size, Camera | str | Path):
            raise DcnetError("Give a fixed camera as Scan(camera=...).")
        given: dict[str, Any] = {"size": size, "count": count, "grey": grey, "tile": tile}
        given |= {"target": target, "max_masks": max_masks}
        self._choices = choices = parse(
            _Choices, {k: np.asarray(v).tolist() for k, v in given.items()}
        )
        facts = CameraFacts(gain=gain, dark=dark, read_noise=read_noise, carry_over=carry_over,
                            saturation=saturation, blur=blur, leak=leak)  # fmt: skip
        self._course: Course | None = None
        if camera is not None:
            if any((choices.size, choices.count, choices.grey, choices.tile)):
                raise DcnetError("A camera fixes the masks: leave out size, count, grey and tile.")
            self._planned = Camera.of(camera).changed(**facts.known())
            self._entries = len(self._planned.layout.sequence)
        elif not choices.count:
            raise DcnetError("Give count, the number of masks to show, or a fixed camera.")
        else:
            self._entries, shape = choices.count // 2, choices.size or (64, 64)
            own = CameraFacts(shape, basis="dct" if grey else "walsh", tile=choices.tile)
            self._course = Course(facts.overridden_by(own), self._entries)
            self._planned = self._course.camera(torch.tensor([DARK]))
        if regions is not None and not target:
            raise DcnetError("regions= are what a target= is for. Give one, such as 0.01.")
        self._regions = (
            None if regions is None else Regions.of(regions, self._planned.shape).weights
        )
        if self._course and self._regions is not None:
            self._course.regions = torch.as_tensor(self._regions)
        each = self._planned.layout.masks_each
        if (choices.max_masks or each) < each:
            raise DcnetError(f"max_masks={max_masks} is less than the {each} masks of one pattern.")
        most = min(choices.max_masks or _MOST_MASKS, _MOST_PIXELS // math.prod(self._planned.shape))
        self._batch = most // each
        self._wavelengths = None if wavelengths is None else as_numbers(np.ravel(wavelengths))
        self._done, self._readings, self._pending = 0, list[np.ndarray](), 0
        self._was_offered = self._was_broken_off = False
        self._end_of_round = self._judged = 0
        self._target = Target(choices.target, self._regions) if choices.target else None
        self._out, self._saved, self._save_after = out and Path(out).expanduser(), 0, 0.0
        if self._out:
            scan_files.check_is_free(self._out)
            scan_files.reserve(self._out)

    @property
    def shown(self) -> int:
        """The masks whose readings are recorded."""
        return self._done * self._planned.layout.masks_each

    @property
    def readings(self) -> np.ndarray:
        """All that were recorded: (R,), or (bins, R), as `dcnet.reconstruct` takes them."""
        rows = self._rows()
        return rows[0].copy() if len(rows) == 1 else rows.copy()

    @property
    def camera(self) -> Camera:
        """The camera of the masks that have been shown."""
        self._rows()
        return self._planned.changed(M=self._done)

    @property
    def reached(self) -> bool:
        """Whether the error has come down to the target."""
        return bool(self._target and self._target.is_reached)

    @property
    def error(self) -> float | None:
        """With a target, the last estimate of what it is compared with."""
        return self._target.error if self._target else None

    def __repr__(self) -> str:
        total = self._entries * self._planned.layout.masks_each
        return f"<Scan: {self.shown} of {total} masks shown>"

    def __iter__(self) -> Iterator[np.ndarray]:
        """Batches of masks (K, h, w). One whose readings were refused comes again."""
        try:
            while entries := self._next_batch():
                self._was_offered = False
                yield _as_shown(self._planned.layout.masks(torch.tensor(entries)).flatten(0, 1))
                if not self._was_offered:
                    raise DcnetError("Give each batch's readings to scan.record before the next.")
        finally:
            if self._out and self._saved < self._done:
                self.save(self._out)

    def record(self, readings: np.ndarray | Tensor) -> None:
        """Take the readings (K,) or (K, bins) of the last batch, in the order of its masks.

        Raises:
            DcnetError: for readings that cannot be right. Nothing is then recorded. If it is
                saving that fails, they are recorded, and `save` can put them elsewhere.
        """
        self._was_offered = True
        rows = self._checked(readings)
        self._readings.append(rows)
        self._done, self._pending = self._done + self._pending, 0
        if self._out and time.monotonic() >= self._save_after:
            # A failure is reported here, and not once more as the loop ends.
            started, self._saved = time.monotonic(), self._done
            self.save(self._out)
            took = time.monotonic() - started
            self._save_after = started + took / _SAVING_SHARE * (took > _QUICK)

    def picture(self, **options: Any) -> Picture:
        """The picture of the readings so far. The options are those of `dcnet.reconstruct`."""
        recording = Recording(
            "scan",
            self._rows()[None],
            ("frames", "bins", "readings"),
            wavelengths=self._wavelengths,
        )
        if self._course and self._planned.layout.sequence[: self._done].max() < 0:
            raise DcnetError("Only references have been shown so far. Record another batch first.")
        return reconstruct(recording, self.camera, **options)

    def save(self, folder: str | Path) -> None:
        """Write `readings.h5` and `camera.yaml`. Only an earlier state of this scan is replaced."""
        choices = self._choices.model_dump()
        if self._course:
            choices["tile"] = self._course.facts.tile
        saved = scan_files.Saved(
            self._rows(), self._planned, choices, self._regions, self._wavelengths
        )
        scan_files.write(saved, self.camera, Path(folder).expanduser())
        self._saved = self._done if Path(folder).expanduser() == self._out else self._saved

    @classmethod
    def load(cls, folder: str | Path, **changes: Any) -> Scan:
        """A saved scan, which goes on where it stopped and saves into the same folder.

        Args:
            changes: a new `count`, `target` or `max_masks`, to go on for longer or on other terms.
        """
        if unknown := changes.keys() - {"count", "target", "max_masks"}:
            raise DcnetError(f"A saved scan cannot change its {unknown.pop()}.")
        saved = scan_files.read(folder := Path(folder).expanduser())
        choices, facts = saved.choices | changes, saved.planned.facts
        if saved.choices["count"]:
            detector = saved.planned.detector
            choices |= facts.of_bench() | (detector.numbers() if detector else {})
        else:
            choices["camera"] = saved.planned
        regions = saved.regions if choices["target"] else None
        shown = saved.readings.shape[1]
        if saved.choices["count"] and (choices["count"] or 0) < shown:
            raise DcnetError(f"count={choices['count']} is less than the {shown} masks shown.")
        scan_files.reserve(folder)
        scan = cls(**choices, regions=regions, wavelengths=saved.wavelengths)
        scan._readings, scan._out = [saved.readings], folder
        scan._done = scan._saved = saved.readings.shape[1] // saved.planned.layout.readings_each
        scan._planned, scan._was_broken_off = saved.planned, True
        return scan

    def _rows(self) -> np.ndarray:
        if not self._readings:
            raise DcnetError("The scan has no readings yet.")
        if len(self._readings) > 1:
            self._readings = [np.concatenate(self._readings, 1)]
        return self._readings[0]

    def _checked(self, readings: np.ndarray | Tensor) -> np.ndarray:
        if not self._pending:
            raise DcnetError(
                "No masks are waiting for readings. Take them with: for masks in scan."
            )
        try:
            values = as_numbers(readings)
        except ValueError:
            raise DcnetError("The readings do not all have the same number of bins.") from None
        count = self._pending * self._planned.layout.readings_each
        again = "Nothing was recorded; the same masks are still waiting."
        if values.ndim not in (1, 2) or len(values) != count or not values.size:
            raise DcnetError(
                f"These masks take {count} readings, as ({count},) or ({count}, bins), but the "
                f"readings' shape is {values.shape}. {again}"
            )
        rows = values.reshape(count, -1).T
        if (is_bad := ~np.isfinite(rows).all(0)).any():
            raise DcnetError(f"Reading {is_bad.argmax()} of this batch is NaN or infinite. {again}")
        # A camera lists its gain for each bin if any number of its detector is listed so.
        gain = self._planned.facts.gain
        known = [*self._readings[:1], self._wavelengths, gain if isinstance(gain, list) else None]
        for bins in (len(each) for each in known if each is not None):
            if bins != len(rows):
                raise DcnetError(f"The scan has {bins} spectral bins, not {len(rows)}. {again}")
        if len(rows) * self._entries * self._planned.layout.readings_each > MOST_READINGS:
            raise DcnetError(
                f"{len(rows)} bins for every mask are more than {MOST_READINGS:,} readings. "
                f"Add up neighbouring bins. {again}"
            )
        if len(rows) in (2, 3) and count >= 12 and (np.diff(rows) > 0).all(1).any():
            raise DcnetError(f"One column only rises, as a clock does. Leave it out. {again}")
        opening = self._planned.layout.sequence[self._done :][: min(self._pending, len(OPENINGS))]
        if self._course and opening.equal(OPENINGS) and (cause := _fault_of_opening(rows.sum(0))):
            raise DcnetError(f"{cause} {again}")
        return rows

    def _next_batch(self) -> range:
        """The entries that wait for readings; none once the scan is over."""
        if not self._pending:
            if self._done >= self._end_of_round and not self._begin_round():
                return range(0)
            self._pending = min(self._batch, self._end_of_round - self._done)
        return range(self._done, self._done + self._pending)

    def _begin_round(self) -> bool:
        """Plan the next round, unless the scan has come to its end or to its target."""
        done, target, left = self._done, self._target, self._entries - self._done
        sequence = self._planned.layout.sequence[:done]
        if target and (sequence >= 0).sum() >= FEWEST_PAIRS and done > self._judged:
            target.judge(self.picture(bands=1, check=False), left * (not self._was_broken_off))
            self._judged = done
        if self.reached or not left:
            return False
        count = max(1, round(target.growth * done)) if target else left
        if not self._course:
            first = max(_FIRST_PATTERNS, round(_FIRST_SHARE * math.prod(self._planned.shape)))
            self._end_of_round = min(max(done + count, first), self._entries)
            return True
        if target and target.probes is not None:
            entries = shuffled(target.probes, done)
        else:
            choose = self._course.after_break if self._was_broken_off else self._course.next
            is_near = target and target.growth < GROWTH
            readings = self._rows() if done else np.zeros((1, 0))
            entries = choose(sequence, readings, count if is_near else None)
        self._planned = self._course.camera(torch.cat([sequence, entries]))
        self._end_of_round, self._was_broken_off = done + len(entries), False
        return True
