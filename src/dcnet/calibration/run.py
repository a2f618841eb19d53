"""Takes each frame of a run through the fit, the verdict on it, and the mending."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from dcnet.calibration import robust
from dcnet.calibration.fit import BenchFit
from dcnet.calibration.glance import glance
from dcnet.calibration.mending import Mended, Mending
from dcnet.calibration.rivals import Verdict
from dcnet.calibration.terms import Term, terms_of
from dcnet.model.readings import model_of
from dcnet.optics.bench import Bench
from dcnet.optics.camera import Camera

# So many readings are fitted together, if none of their frames has a fault.
_READINGS_AT_ONCE = 1 << 14


@dataclass(frozen=True)
class Run:
    """Screened readings (frames, bins, R), with NaN for the lost ones.

    Attributes:
        stated: what is known of the bench.
        read_noise: (bins,), if the readings are in photons.
    """

    camera: Camera
    readings: np.ndarray
    stated: Bench
    timed: bool
    allowed: frozenset[str]
    read_noise: np.ndarray | None = None

    def mended(self) -> Iterator[tuple[slice, Mended]]:
        """Some frames at a time, in order. No frame's result depends on the others."""
        step, count = max(1, _READINGS_AT_ONCE // self.readings[0].size), len(self.readings)
        for first in range(0, count, step):
            frames = slice(first, min(first + step, count))
            if self.camera.layout.constant_sum and self.readings.shape[1] == 1:
                yield from self._glanced_at(frames)
            else:
                yield from self._fitted(frames)

    def _glanced_at(self, frames: slice) -> Iterator[tuple[slice, Mended]]:
        """Frames of pairs, of which only the suspect ones are fitted."""
        stated, readings = self._stated_for(frames), self.readings[frames]
        light = stated.undo(readings)
        dark = glance(model_of(self.camera.layout), light, stated, self._terms)
        if stated.leak or np.any(stated.softness) or np.ndim(stated.source) or stated.carry_over:
            # These do not pass a dark level on as it is.
            dark[dark != 0] = np.nan
        is_suspect = np.isnan(dark.ravel())
        for part in np.split(np.arange(len(dark)), np.flatnonzero(np.diff(is_suspect)) + 1):
            alike = slice(frames.start + part[0], frames.start + part[-1] + 1)
            if is_suspect[part[0]]:
                yield from self._one_by_one(alike)
            else:
                bench, plain = self._stated_for(alike), light[part] - dark[part]
                yield alike, Mended(plain, plain, readings[part], bench, bench)

    @property
    def _terms(self) -> list[Term]:
        times = self.stated.times
        is_timed = self.timed or times is not None
        terms = terms_of(self.camera.layout, is_timed, self.camera.detector is not None)
        if times is not None:
            terms = tuple(term.taken_at(times) for term in terms)
        fitted = self.allowed - self.camera.facts.of_bench().keys()
        # What a slow detector held at the start is unknown, even if its carry-over is stated.
        if "carry_over" in self.allowed and self.camera.facts.carry_over != 0:
            fitted |= {"start"}
        return [term for term in terms if term.name in fitted or term.name == "dark"]

    def _stated_for(self, frames: slice) -> Bench:
        source = self.stated.source
        return replace(self.stated, source=source[frames]) if np.ndim(source) else self.stated

    def _one_by_one(self, frames: slice) -> Iterator[tuple[slice, Mended]]:
        for frame in range(frames.start, frames.stop):
            yield from self._fitted(slice(frame, frame + 1))

    def _fitted(self, frames: slice) -> Iterator[tuple[slice, Mended]]:
        """The frames together, if one pass does for them all."""
        of_bins, (total, shares) = self._stated_for(frames), summed(self.readings[frames])
        if (is_empty := np.isnan(total).all((1, 2))).all():
            lost = np.full_like(self.readings[frames], np.nan)
            black = np.zeros_like(lost)
            yield frames, Mended(lost, black, black, of_bins, Bench())
            return
        if is_empty.any():
            yield from self._one_by_one(frames)
            return
        # A detector bends each bin by that bin's own light.
        of_sum = replace(of_bins, softness=np.sum(of_bins.softness * shares**2, 1, keepdims=True))
        allowed, doubted = self.allowed, list[np.ndarray]()
        while True:
            fit = BenchFit(model_of(self.camera.layout), total, of_sum, self._terms, allowed)
            if not fit.settle():
                yield from self._one_by_one(frames)
                return
            verdict = Verdict(fit, doubted, partial(self._stated_noise, fit))
            if not (rejected := verdict.take_back() & allowed):
                break
            allowed -= rejected
        verdict.settle_offset()
        mending = Mending(
            fit, verdict, self.readings[frames], of_bins, shares, "rebuilt" in allowed
        )
        yield frames, mending.result()

    def _stated_noise(self, fit: BenchFit) -> np.ndarray | None:
        """The variance (frames, 1) of a typical value, by the detector's numbers."""
        if self.read_noise is None:
            return None
        bench, read_noise = fit.bench(), float(np.linalg.norm(self.read_noise))
        signal = torch.from_numpy(bench.hastened(fit.readings))
        variance = self.camera.layout.variance(
            signal, read_noise, torch.as_tensor(bench.carry_over)
        )
        return variance.double().mean(-1).numpy()


def summed(readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The readings summed over the bins (frames, 1, R), and each bin's share of the light."""
    if readings.shape[1] == 1:
        return readings, np.ones((len(readings), 1, 1))
    total = readings.sum(1, keepdims=True)
    if (gaps := np.isnan(total)).any():
        lost = np.isnan(readings)
        readings = np.where(lost, np.nan_to_num(robust.median(readings)), readings)
        total = readings.sum(1, keepdims=True)
        # Where most readings lack some bin, a few missing bins cannot count as a lost reading.
        gaps = gaps if gaps.mean() < 0.5 else lost.mean(1, keepdims=True) > 0.1
    # A dark level does not follow the masks, so how much a bin varies with the sum is its light.
    varying = total - total.mean(-1, keepdims=True)
    shares = (readings @ varying.mT).clip(min=0) + 1e-100
    return np.where(gaps, np.nan, total), shares / shares.sum(1, keepdims=True)
