"""Joint reconstruction of the frames of a video.

Each speed of `tracking` gives a less noisy measurement of a frame, which the method reconstructs.
The results are blended pixel by pixel, by the evidence for each speed. So a still background is
averaged over many frames, and what moves in front of it over few. Where a frame's own readings
contradict the others, as at a flash, that frame stands alone.
"""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from dcnet.joint.bands import reconstruct_bands
from dcnet.joint.estimates import Estimate, Reconstruct
from dcnet.joint.spatial import back_projection
from dcnet.joint.spots import SPOT_DOUBT, Spots
from dcnet.joint.tracking import UNKNOWN, Belief, Frame, Prediction, Tracker
from dcnet.joint.whitened import Whitened
from dcnet.methods.filters import blur
from dcnet.optics.measurement import Measurement
from dcnet.runtime import chunks

# A speed that has no more weight than this, at any pixel, is not worth a reconstruction.
_NEGLIGIBLE = 0.1
# In dim light a change can do harm before it shows. So where the scene keeps jumping, up to this
# share of the result is the frame by itself.
_CAUTION = 0.8
# In pixels. It takes the finest noise off a flash, and little of its peak.
_REFIT_WIDTH = 0.6
_PIXELS_AT_ONCE = 32 * 64 * 64


@dataclass(frozen=True)
class _Filtered:
    """A frame as the filters of several speeds see it.

    Attributes:
        measured: (speeds, bands, M).
        weights: (speeds, h, w), the share of each speed at each pixel.
        lag: (speeds, bands), the pixel variance from how far the other frames differ from this one.
        own: (bands, M), the frame's own readings.
        spots: where they contradict the other frames.
    """

    measured: Measurement
    weights: Tensor
    lag: Tensor
    own: Measurement
    spots: Spots | None = None

    def blend(self, estimates: Estimate) -> Estimate:
        """The frame (bands, h, w), from the scenes (speeds, bands, h, w) of `measured`."""
        if estimates.variance is not None:
            estimates = replace(estimates, variance=estimates.variance + self.lag[..., None, None])
        frame = estimates.blended(self.weights[:, None])
        if not self.spots:
            return frame
        # The method shrinks a faint flash, as it does anything that could be noise.
        residual = back_projection(self.own.patterns)(self.own.residual(frame.scene))
        missed = self.spots.window * blur(residual, _REFIT_WIDTH)
        variance = None if frame.variance is None else frame.variance + (SPOT_DOUBT * missed) ** 2
        return Estimate(frame.scene + missed, variance)


def reconstruct_frames(method: Reconstruct, measured: Measurement, past_only: bool) -> Estimate:
    """The clip (frames, bands, h, w) of a measurement (frames, bands, M)."""
    backwards, forwards, times = Tracker(), Tracker(), range(len(measured))
    future = [None if past_only else backwards.advance(_frame(measured[t])) for t in times[::-1]]
    frames: list[Estimate] = []
    # The filters do not wait for the method, which is several times faster on a batch.
    pixels = _PIXELS_AT_ONCE // measured.values.shape[1]
    for part in chunks(len(times), measured.patterns.shape, pixels):
        filtered = [_filter(measured[t], forwards, future.pop()) for t in times[part]]
        frames += _blended(method, filtered)
    return Estimate.stack(frames)


def next_frame(method: Reconstruct, measured: Measurement, past: Tracker) -> Estimate:
    """The frame (bands, h, w) of a measurement (bands, M), which then joins `past`."""
    return _blended(method, [_filter(measured, past, None)])[0]


def _blended(method: Reconstruct, frames: list[_Filtered]) -> list[Estimate]:
    estimates = _each(method, Measurement.join([frame.measured for frame in frames]))
    bounds = pairwise(accumulate((len(frame.measured) for frame in frames), initial=0))
    return [frame.blend(estimates[a:b]) for frame, (a, b) in zip(frames, bounds, strict=True)]


def _filter(measured: Measurement, past: Tracker, future: Prediction | None) -> _Filtered:
    frame = _frame(measured)
    predictions = [p for p in (past.advance(frame), future) if p]
    if not predictions:
        alone = torch.ones(1, *measured.patterns.shape)
        return _Filtered(
            measured.map(lambda t: t[None]), alone, torch.zeros(1, len(measured)), measured
        )
    belief = frame.belief
    for prediction in predictions:
        belief = prediction.belief.combined(belief)
    # The fastest filter stands for a scene that has nothing in common with the other frames.
    belief = belief.with_last(frame.belief)
    evidence = torch.stack([prediction.evidence for prediction in predictions]).sum(0)
    weights = evidence.softmax(0)
    unrest = sum(p.unrest for p in predictions) / len(predictions)
    spots = max((p.spots for p in predictions), key=lambda s: float(s.chances.sum()))
    caution = spots.window.clamp(min=_CAUTION * unrest)
    weights *= 1 - caution
    weights[-1] += caution
    needed = weights.amax((1, 2)) > _NEGLIGIBLE
    weights = weights[needed] / weights[needed].sum(0)
    # The method knows of the noise, but not how far the other frames differ from this one.
    lag = (belief.variance - belief.noise) * _signal_share(frame, belief) ** 2
    lag = (lag / measured.patterns.norms.like(lag)).sum(-1) / weights[0].numel()
    return _Filtered(
        _measurement(measured, frame, belief)[needed], weights, lag[needed], measured, spots
    )


def _signal_share(frame: Frame, belief: Belief) -> Tensor:
    """The Wiener gain of each reading of `belief`."""
    signal = frame.signal * frame.unit
    return signal / (signal + belief.noise)


def _frame(measured: Measurement) -> Frame:
    return Frame.of(Whitened.of(measured), measured.where_usable(measured.values))


def _measurement(measured: Measurement, frame: Frame, belief: Belief) -> Measurement:
    """`belief` as a measurement (speeds, bands, M)."""
    noise = belief.noise
    if measured.white:
        # One level stands for all: that of the readings about as strong as their noise, which are
        # the ones that the method has to decide on.
        share = _signal_share(frame, belief)
        weights = share**2 * (1 - share) + 1e-20
        noise = (noise * (weights / weights.sum(-1, keepdim=True))).sum(-1, keepdim=True)
    noise = noise.expand_as(belief.mean).masked_fill(noise > UNKNOWN**0.5 * frame.unit, torch.inf)
    repeated = measured.map(lambda t: t.expand(len(noise), *t.shape))
    return replace(repeated, values=belief.mean, variance=noise)


def _each(method: Reconstruct, measured: Measurement) -> Estimate:
    """The scenes (n, bands, h, w) of n separate measurements."""
    if measured.values.shape[1] == 1:
        return Estimate.of(method(measured))
    return Estimate.stack([reconstruct_bands(method, measured[i]) for i in range(len(measured))])
