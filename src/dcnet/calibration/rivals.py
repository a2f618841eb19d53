"""Holds a repair against its last rival: that the readings are right, and the scene is unusual.

Under Hadamard patterns, an offset is just what a point in the corner would give, and a spike is
just what stripes would. The Gaussian model finds both unlikely, and knows neither that real scenes
hold such things nor that light is never negative. So what only that model speaks for is looked at
as a picture. If it could be a part of the scene, it stays, and becomes a doubt.
"""

import numpy as np
import torch
from torch.nn import functional

from dcnet.calibration.fit import BenchFit
from dcnet.optics.layouts import PlusHalves, SingleMasks

# In standard deviations.
_CHANCE, _CLEAR = 3.5, 5.0
# A feature can outshine the rest of a scene by this factor, and its own blurred skirt by the next.
_BRIGHTER, _SHARPER = 1.5, 10.0
# A picture from too few patterns rings below zero by up to this share of a feature's height.
_RINGING = 0.35
# A scene with so many values clear of the noise has no lone stripes so much stronger than the rest.
_RICH, _LONE = 15, 2.5


class Verdict:
    """Takes back from a fit whatever could be the scene's own.

    Attributes:
        kept: changes to the light (frames, 1, R) that may be faults, but were left in.
        corner: (frames, 1, 1), for plus halves whose offset is no more than the all-on reading's
            noise: the share of it that is that noise.
    """

    def __init__(self, fit: BenchFit, allowed: frozenset[str]) -> None:
        self._fit, self._model, self.kept = fit, fit.model, list[np.ndarray]()
        self.corner = np.zeros((len(fit.light), 1, 1))
        self._noise: np.ndarray | None = None
        if self._model.mimics_faults:
            self._judge_spikes()
            self._judge_terms("corner" in allowed)
        if "offset" in allowed and isinstance(self._model.layout, SingleMasks):
            self._lift()

    @property
    def noise(self) -> np.ndarray:
        """The variance (frames, 1, 1) of a typical value."""
        if self._noise is None:
            light, spent = self._fit.light[:, 0], self._fit.spent
            spent = None if spent is None else spent[0, 0]
            noise = self._model.noise(light, self._model.fit(light, spent), spent)
            self._noise = noise[:, None, None]
        return self._noise

    def _pixel_noise(self, block: int = 1) -> np.ndarray:
        probe = np.random.default_rng(0).normal(size=len(self._model.layout.patterns))
        picture = self._model.directions.scene(probe * self._model.directions.profile**0.5, 0)
        return picture.std() / block * np.sqrt(self.noise[..., 0])

    def _is_unproven(self, change: np.ndarray) -> np.ndarray:
        """Whether a change (frames, 1, R) shows in no number that a scene cannot reach."""
        white = self._fit.weighing.whiten(change)[..., self._model.is_spare]
        return change.any(-1) & (np.vecdot(white, white) < _CLEAR**2)

    def _could_be_scene(self, change: np.ndarray) -> np.ndarray:
        """Whether the picture (frames, 1) is possible and plausible with the change left in."""
        rest, feature = (self._model.picture(x) for x in (self._fit.light, change))
        cell = round((rest[0].size / len(self._model.layout.patterns)) ** 0.5)
        around = functional.max_pool2d(torch.from_numpy(rest), 2 * cell + 1, 1, cell).numpy()
        rest, feature, around = (x.reshape(len(x), 1, -1) for x in (rest, feature, around))
        height, place = abs(feature).max(-1), abs(feature).argmax(-1, keepdims=True)
        floor = np.minimum(rest.min(-1), -_CLEAR * self._pixel_noise()) - _RINGING * height
        skirt = np.take_along_axis(around, place, -1)[..., 0] - 3 * rest.mean(-1)
        skirt = (skirt - _CHANCE * self._pixel_noise()).clip(min=0)
        is_all_there_is = rest.sum(-1) < 2 * _CLEAR * np.sqrt(self.noise[..., 0])
        is_modest = height < _BRIGHTER * rest.max(-1) + _SHARPER * skirt
        return ((rest + feature).min(-1) > floor) & (is_modest | is_all_there_is)

    def _judge_spikes(self) -> None:
        fit, outliers = self._fit, self._fit.outliers
        if self._model.layout.constant_sum or not outliers.flagged.any():
            return
        change = fit.excess * outliers.flagged
        rotated = self._model.directions.rotate(self._model.values(fit.light))
        is_rich = (np.square(rotated) > 9 * self.noise).sum(-1) >= _RICH
        mildest = outliers.surprise.min(-1, where=outliers.flagged, initial=np.inf)
        is_lone = mildest > _LONE * outliers.surprise.max(-1, where=~outliers.flagged, initial=0)
        is_lone &= outliers.flagged.mean(-1) < 0.03
        stays = self._is_unproven(change) & ~(is_rich & is_lone) & self._could_be_scene(change)
        outliers.flagged = outliers.flagged & ~stays[..., None]
        self._keep(change * stays[..., None])

    def _judge_terms(self, may_move_corner: bool) -> None:
        fit = self._fit
        names = np.array(
            [
                t.name
                for t, s in zip(fit.terms, fit.spans, strict=True)
                for _ in range(s.stop - s.start)
            ]
            + ["dark"]
        )
        is_offset, is_other = names == "offset", ~np.isin(names, ["offset", "dark"])
        if isinstance(self._model.layout, PlusHalves) and is_offset.any():
            # The flat reading has twice the others' light, and counts once where they count twice.
            own = self.noise / 2
            both = own + np.square(fit.weighing.fit.offset_error)[..., None]
            is_chance = np.square(fit.amounts[:, None, :1]) < _CHANCE**2 * both
            self.corner = np.where(is_chance, own / both * may_move_corner + 1e-100, 0)
        for judged in (is_offset | is_other, is_other, is_offset):
            amounts = fit.amounts * judged
            amounts[:, 0] *= self.corner[:, 0, 0] == 0
            if (
                amounts.any()
                and (stays := self._is_unproven(change := amounts[:, None] @ fit.effects)).any()
            ):
                stays &= self._could_be_scene(change)
                fit.amounts = fit.amounts - amounts * stays
                self._keep(change * stays[..., None])

    def _keep(self, change: np.ndarray) -> None:
        if change.any():
            self.kept.append(change)
            self._fit.light, self._noise = self._fit.light + change, None

    def _lift(self) -> None:
        """Where an offset only makes the picture brighter, make a partly negative one just black."""
        model, fit = self._model, self._fit
        if model.likelihood.sees_offset or model.spares.unlit_count:
            return
        patterns, pictures = model.layout.patterns, model.picture(fit.light)
        parts = functional.adaptive_avg_pool2d(torch.from_numpy(pictures), 4).flatten(2).numpy()
        ringing = 0.02 if len(patterns) + 1 >= pictures[0].size else _RINGING
        if (is_negative := parts.min(-1) < -ringing * parts.max(-1)).any():
            is_negative &= parts.min(-1) < -_CLEAR * self._pixel_noise(min(patterns.shape) // 4)
            white = model.layout.shares.numpy().mean() * pictures[0].size
            offsets = white * np.quantile(pictures, 0.02, axis=(2, 3)) * is_negative
            fit.amounts[:, :1] += offsets
            fit.light = fit.light - offsets[..., None]
