"""One frame's bands, scaled to equal noise, and the measurements of their mixtures."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from dcnet.joint.spatial import fit_power
from dcnet.methods.loading import scene_prior
from dcnet.optics.measurement import Measurement

# No band counts as more precise than this share of its readings, which float32 can resolve.
_FINEST_NOISE = 1e-4
# A mixture's reading is unusable once imputed bands multiply its variance by this.
_UNUSABLE = 4.0
# No reading counts as having less than this share of the mean variance.
QUIETEST = 0.05


@dataclass(frozen=True)
class Whitened:
    """Bands in units of their own noise, less the readings of a flat scene as bright as each.

    Attributes:
        measured: (bands, M), in those units. Unusable readings are zero.
        noise: (bands,), the units.
        level: (bands,), the flat scene's value.
        mean: (bands,), the mean spectrum, positive and of unit length. With photon noise alone,
            the mixture of the bands in these proportions is their plain sum.
        profile: (M,), each reading's standard deviation, about 1 and the same in every band.
    """

    measured: Measurement
    noise: Tensor
    level: Tensor
    mean: Tensor
    profile: Tensor

    @classmethod
    def of(cls, measured: Measurement) -> Whitened:
        patterns, usable = measured.patterns, measured.variance.isfinite()
        values, variance = measured.values * usable, measured.variance.where(usable, 0)
        size = values.square().mean(1).sqrt()
        floor = _FINEST_NOISE**2 * (size + size.mean() / 1000) * size.mean() + 1e-30
        noise = (variance.sum(1) / usable.sum(1).clamp(min=1)).maximum(floor).sqrt()
        values /= noise[:, None]
        variance /= noise[:, None] ** 2
        profile = variance.sum(0) / usable.sum(0).clamp(min=1)
        profile = torch.ones_like(profile) if measured.white else profile.clamp(min=QUIETEST).sqrt()

        flat = patterns.forward(torch.ones(patterns.shape))
        if measured.flux is None:
            level = values @ flat / (usable.float() @ flat**2).clamp(min=1e-3)
        else:
            level = measured.flux / noise / patterns.light(torch.ones(patterns.shape)).mean()
        level = level.clamp(min=0)
        mean = functional.normalize(level if level.any() else noise, dim=0, eps=1e-30)
        values = values.addr_(level, flat, alpha=-1).mul_(usable)
        centred = replace(measured, values=values, variance=variance.where(usable, torch.inf))
        return cls(centred, noise, level, mean.clamp(min=1e-6), profile)

    @property
    def readings(self) -> Tensor:
        """(bands, M), each with unit noise."""
        return self.measured.values / self.profile

    @property
    def strength(self) -> Tensor:
        """(M,), the variance of each of `readings` in a typical scene."""
        variances = scene_prior(self.measured.patterns).variances.like(self.profile)
        return variances.clamp(min=1e-12) / self.profile**2

    def imputed(self, spectra: Tensor) -> Whitened:
        """Unusable readings replaced by their Gaussian expectation, given the other bands."""
        usable = self.measured.variance.isfinite()
        if not (gaps := ~usable.all(0)).any():
            return self
        prior = fit_power(spectra @ self.readings, self.strength) * self.strength[gaps]
        products = (spectra[:, None] * spectra).flatten(0, 1).double()
        precision = (products @ usable[:, gaps].double()).T.unflatten(1, (len(spectra), -1))
        covariance = torch.linalg.inv(precision + torch.diag_embed(1 / prior.T.double()))
        known = (spectra @ self.readings[:, gaps]).T.double()
        expected = (covariance @ known[..., None])[..., 0].float() @ spectra
        doubt = 1 + (covariance.flatten(1) @ products).float()
        values, variance = self.measured.values.clone(), self.measured.variance.clone()
        values[:, gaps] = values[:, gaps].where(usable[:, gaps], expected.T * self.profile[gaps])
        doubt = (doubt.T * self.profile[gaps] ** 2).masked_fill(~usable[:, gaps].any(0), 1e20)
        variance[:, gaps] = variance[:, gaps].where(usable[:, gaps], doubt)
        return replace(self, measured=replace(self.measured, values=values, variance=variance))

    def mixed(self, weights: Tensor) -> Measurement:
        """The centred measurements (n, M) of the mixtures `weights` (n, bands) of the bands."""
        variance = weights**2 @ self.measured.variance
        if not self.measured.white:
            usual = weights.square().sum(1, keepdim=True) * self.profile**2
            variance = variance.masked_fill(variance > _UNUSABLE * usual, torch.inf)
        return replace(self.measured, values=weights @ self.measured.values, variance=variance)
