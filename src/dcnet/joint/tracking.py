"""Follows each reading through time, with Kalman filters for scenes of several speeds.

A filter takes each reading for a random walk. Its steps are larger for the coarser patterns, and
may jump, as at a cut. How well each filter predicts the next frame, place by place, is the
evidence for how fast that part of the scene changes. A flash is kept out of all the filters.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dcnet.joint.motion import find_flow, moved
from dcnet.joint.spatial import back_projection, fit_power, in_place, local_sum
from dcnet.joint.spectra import above_noise
from dcnet.joint.spots import Spots
from dcnet.joint.whitened import QUIETEST, Whitened
from dcnet.methods.loading import scene_prior
from dcnet.optics.patterns import Patterns

# A step's variance is speed · √(signal / noise) times the noise's.
_SPEEDS = torch.tensor([0.001, 0.015, 0.2, 3.0])[:, None, None]
# The slowest filter stands for what does not move at all. The others follow the scene's motion,
# as seen by the next slowest, which has the clearest picture that is still recent.
_FOLLOWS, _GUIDE = (torch.arange(len(_SPEEDS)) > 0)[:, None, None], 1
_NO_EVIDENCE = torch.zeros(len(_SPEEDS), 1, 1)
# A jump is a further step at one of these speeds, or has this share of the scene's own variance.
# The first is no jump, and the last an unrelated scene.
_SHIFTS = torch.tensor([0, 0.3, 1, 3])[:, None]
_FADES = torch.tensor([0.003, 0.03, 0.3, 1.5])[:, None]
# A jump is as likely as it has been of late: at first, at least, and the memory of that rate.
_FIRST_CHANCES = torch.tensor([0.9] + [0.1 / 7] * 7)
_LEAST_CHANCE = 0.003
_RATE_MEMORY = 0.9
# The evidence is pooled over about 1 / (1 - memory) frames, and this many pixels around.
_MEMORY = 0.85
_WIDTH = 4.0
# The most log-likelihood with which one place can speak for a jump of the whole scene.
_LOCAL_SAY = 4.0
_COARSE_READINGS = 256
# The variance of a value that nothing is known of, over the noise's.
UNKNOWN = 1e8


@dataclass(frozen=True)
class Belief:
    """An estimate of a frame's noiseless readings, (bands, M) or (speeds, bands, M).

    Attributes:
        variance: of its whole error.
        noise: the part of `variance` that comes from noise, and not from the scene's change.
    """

    mean: Tensor
    variance: Tensor
    noise: Tensor

    def combined(self, other: Belief) -> Belief:
        """The best weighted mean of this and an independent belief."""
        total = self.variance + other.variance
        ours, theirs = other.variance / total, self.variance / total
        return Belief(
            ours * self.mean + theirs * other.mean,
            ours * self.variance,
            ours**2 * self.noise + theirs**2 * other.noise,
        )

    def scaled(self, factor: Tensor) -> Belief:
        """With its standard deviations multiplied by `factor` (M,)."""
        return Belief(self.mean, self.variance * factor**2, self.noise * factor**2)

    def with_last(self, last: Belief) -> Belief:
        """These beliefs, one for each speed, with `last` in place of the fastest."""
        pairs = zip(vars(self).values(), vars(last).values(), strict=True)
        return Belief(*(torch.cat([ours[:-1], theirs[None]]) for ours, theirs in pairs))


@dataclass(frozen=True)
class Frame:
    """One frame's own readings, as a belief and in units of their noise.

    Attributes:
        signal: (M,), the variance of the summed picture's readings, over their noise's.
        unit: (bands, M), the noise's variance, even where a reading is unusable.
        profile: (M,), the part of its root that differs from reading to reading.
    """

    bands: Whitened
    belief: Belief
    signal: Tensor
    unit: Tensor
    profile: Tensor

    @classmethod
    def of(cls, bands: Whitened, values: Tensor) -> Frame:
        usable = bands.measured.variance.isfinite()
        profile = _steady_profile(bands, usable.any(0))
        unit = (bands.noise[:, None] * profile) ** 2
        variance = unit.where(usable, UNKNOWN * unit)
        signal = fit_power(bands.mean @ bands.readings, bands.strength) * bands.strength
        return cls(bands, Belief(values, variance, variance), signal, unit, profile)

    @property
    def is_black(self) -> bool:
        """Whether it read nothing at all, and so has no noise to be weighed by."""
        return not self.belief.mean.any()


def _steady_profile(bands: Whitened, usable: Tensor) -> Tensor:
    """`bands.profile` (M,), less the share of its scatter that Poisson counts give by chance."""
    if bands.measured.white:
        return bands.profile
    flat = bands.measured.patterns.relative_light.like(bands.profile).clamp(min=QUIETEST)
    excess = (bands.profile**2 - flat) * usable
    chance = (bands.noise**-2).mean() / len(bands.noise)
    real = (1 - chance / excess.square().mean().clamp(min=1e-12)).clamp(min=0)
    return (flat + real * excess).sqrt()


@dataclass(frozen=True)
class Prediction:
    """What other frames say of a frame.

    Attributes:
        evidence: (speeds, h, w), the log-likelihood of each speed around each pixel.
        unrest: the chance of a jump, at this frame or of late.
        spots: where the frame's own readings contradict them.
        flashes: (bands, M), the readings of those spots that are new in this frame.
    """

    belief: Belief
    evidence: Tensor
    unrest: float
    spots: Spots
    flashes: Tensor


class Tracker:
    """Takes frames in order, forwards or backwards. It holds one frame's worth for each speed."""

    def __init__(self) -> None:
        self._belief: Belief | None = None
        self._evidence, self._jump_rates = _NO_EVIDENCE, _FIRST_CHANCES
        self._profile, self._contradicted = torch.ones(()), torch.zeros(())

    def advance(self, frame: Frame) -> Prediction | None:
        """What the frames so far say of `frame`, which then joins them. None if nothing."""
        if frame.is_black:
            return None
        prediction = None
        if self._belief:
            # A reading's variance is estimated from its own count. Weighing frames by that would
            # favour the low counts, so the past is taken to have had this frame's profile.
            prediction = self._predict(self._belief.scaled(frame.profile / self._profile), frame)
        self._profile = frame.profile
        self._belief, self._evidence = frame.belief, _NO_EVIDENCE
        self._contradicted = prediction.spots.window if prediction else torch.zeros(())
        if prediction:
            lasting = replace(frame.belief, mean=frame.belief.mean - prediction.flashes)
            self._belief, self._evidence = prediction.belief.combined(lasting), prediction.evidence
        return prediction

    def _predict(self, past: Belief, frame: Frame) -> Prediction | None:
        patterns, believed = frame.bands.measured.patterns, self._evidence.sum((1, 2)).argmax()
        variance = past.variance + _SPEEDS * frame.signal.sqrt() * frame.unit
        total = variance + frame.belief.variance
        past = _followed(past, total, frame)
        surprise = (frame.belief.mean - past.mean) / total.sqrt()
        directions = _directions_of_change(surprise[believed], frame)
        # The surprises have unit variance. This (speeds, 1, M) is what it was, over the noise's.
        spread = (frame.bands.mean**2 @ (total / frame.unit).log()).exp()[:, None]

        jumps = torch.cat([_SHIFTS * frame.signal.sqrt(), _FADES * frame.signal])
        chances = self._chances(patterns, directions @ surprise[believed], jumps / spread[believed])
        if not chances[-1] < 0.5:
            return None
        jump = chances @ jumps
        spots, flashes = self._spots(past, total, frame, unmoved=chances[0])
        surprise = directions @ (surprise - flashes / total.sqrt())

        fits = _local_fits(patterns, surprise, 1 + jump / spread, spread).sum(1)
        evidence = _MEMORY * self._evidence + fits
        return Prediction(
            Belief(past.mean, variance + jump * frame.unit, past.noise),
            evidence - evidence.amax(0),
            1 - float(self._jump_rates[0].minimum(chances[0])),
            spots,
            flashes,
        )

    def _spots(
        self, past: Belief, total: Tensor, frame: Frame, unmoved: Tensor
    ) -> tuple[Spots, Tensor]:
        """Where `frame` contradicts the speeds that have done best there, and its flashes.

        A spot that the last frame had too has come to stay, and is left for the filters to follow.
        Spots count only as far as the whole scene has not jumped, whose chance is `unmoved`.
        """
        bands, unit = frame.bands, frame.bands.noise[:, None]
        patterns = bands.measured.patterns
        change = (frame.belief.mean - past.mean) / unit * (total < UNKNOWN**0.5 * frame.unit)
        surprise = (self._evidence.softmax(0)[:, None] * back_projection(patterns)(change)).sum(0)
        if not (spots := Spots.find(surprise, bands, float(unmoved))):
            return spots, torch.zeros(())
        new = spots.fitted_to(patterns.forward(surprise)) * (1 - self._contradicted)
        return spots, patterns.forward(new) * unit

    def _chances(self, patterns: Patterns, surprise: Tensor, added: Tensor) -> Tensor:
        """The probability of each jump, whose variances `added` (jumps, M) come on top of one.

        Of the directions of `surprise` (n, M), the one that jumps furthest speaks for all.
        """
        local = _local_fits(patterns, surprise, 1 + added[:, None])
        # What moves in one place is left to the speeds, and does not make the whole scene jump.
        local = local.maximum(local.amax(0) - _LOCAL_SAY)
        fits = local.sum((2, 3)) / (2 * math.pi * _WIDTH**2)
        chances = (fits + (self._jump_rates + _LEAST_CHANCE).log()[:, None]).softmax(0)
        chances = chances[:, (added.sqrt().mean(1) @ chances).argmax()]
        self._jump_rates = chances.nan_to_num().lerp(self._jump_rates, _RATE_MEMORY)
        return chances


def _followed(past: Belief, total: Tensor, frame: Frame) -> Belief:
    """`past`, moved as the scene has moved. Its difference from `frame` has variance `total`."""
    bands, patterns = frame.bands, frame.bands.measured.patterns
    unit, prior = bands.noise[:, None], scene_prior(patterns)
    mean = past.mean.expand_as(total)[_GUIDE] / unit
    noise = past.noise.expand_as(total)[_GUIDE] / unit**2 / (frame.signal / bands.strength).mean()
    centred = mean - bands.level[:, None] * patterns.forward(torch.ones(patterns.shape))
    scenes = prior.spread(prior.solve(centred, noise, bands.measured.white, 1e-2))
    flow = find_flow(
        patterns,
        torch.tensordot(bands.mean, scenes, 1),
        bands.mean @ (frame.belief.mean / unit - mean),
        bands.mean**2 @ (total[_GUIDE] / unit**2),
    )
    if flow is None:
        return past
    change = patterns.forward(moved(scenes, flow) - scenes) * unit
    return replace(past, mean=past.mean + _FOLLOWS * change)


def _local_fits(
    patterns: Patterns, surprise: Tensor, variance: Tensor, unit: Tensor | float = 1.0
) -> Tensor:
    """The log-likelihood around each pixel, (..., h, w), of `surprise` (..., M) of that `variance`.

    `unit` is the variance that the surprise was divided by.
    """
    misfit = in_place(patterns, surprise / variance.sqrt()).square()
    volume = (variance * unit).log().sum(-1) / math.prod(patterns.shape)
    return -0.5 * local_sum(misfit + volume[..., None, None], _WIDTH)


def _directions_of_change(surprise: Tensor, frame: Frame) -> Tensor:
    """The mean spectrum, and those in which `surprise` (bands, M) passes the noise: (n, bands)."""
    mean = frame.bands.mean[None]
    if len(surprise) == 1:
        return mean
    coarse = surprise[:, frame.signal.argsort(descending=True)[:_COARSE_READINGS]]
    return torch.cat([mean, above_noise(coarse - mean.T @ (mean @ coarse), 1.0)[:3]])
