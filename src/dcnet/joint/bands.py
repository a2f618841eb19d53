"""Joint reconstruction of the bands of one frame.

All bands see the same patterns, so any mixture of their readings is a measurement of the same
mixture of their images. The method is given the few mixtures, or components, that hold nearly all
the signal and so are far less noisy than a band. Groups of bands give a second opinion, and what
lies outside the components is estimated linearly and searched for spots. Where a spectrum is rare,
narrow groups of bands have the last word.
"""

from dataclasses import replace

import torch
from torch import Tensor

from dcnet.joint.estimates import Estimate, Reconstruct, lifted
from dcnet.joint.rare import with_rare_spectra
from dcnet.joint.spatial import back_projection, fit_power, signal_share
from dcnet.joint.spectra import find_spectra, grouped
from dcnet.joint.spots import SPOT_DOUBT, Spots
from dcnet.joint.whitened import Whitened
from dcnet.methods.loading import scene_prior
from dcnet.optics.measurement import Measurement

_GROUPS = 12
# A component is lifted by at least this share of its noise. Networks know no dimmer scenes.
_DIMMEST_LEVEL = 0.1
# The energy, in units of the noise, of the components that stay just too faint to find.
_UNSEEN_ENERGY = 150.0


def reconstruct_bands(method: Reconstruct, measured: Measurement) -> Estimate:
    """The cube (bands, h, w) of a measurement (bands, M)."""
    bands, patterns = Whitened.of(measured), measured.patterns
    spectra, freedom = find_spectra(bands.readings, bands.mean, bands.strength)
    bands = bands.imputed(spectra)
    components = _with_groups(method, _components(method, bands, spectra), bands, spectra)

    cube = torch.tensordot(spectra.T, components.scene, 1)
    if len(spectra) < len(cube):
        cube += _remainder(bands, spectra)
    residual = measured.where_usable(bands.measured.values - patterns.forward(cube))
    spots = Spots.find(back_projection(patterns)(residual), bands).fitted_to(residual)
    cube = with_rare_spectra(method, cube.add_(spots), components.scene, bands)
    noise = bands.noise[:, None, None]
    cube = cube.add_(bands.level[:, None, None]).mul_(noise)
    if components.variance is None:
        return Estimate(cube, None)
    variance = torch.tensordot(spectra.T**2, components.variance, 1)
    variance.addcmul_(spots, spots, value=SPOT_DOUBT**2)
    if len(spectra) < len(cube):
        # Each degree of freedom of the spectra lets in one reading's noise.
        energy = (freedom + _UNSEEN_ENERGY) / float(patterns.norms.value.mean())
        variance += energy / cube.numel()
    return Estimate(cube, variance.mul_(noise**2))


def _components(method: Reconstruct, bands: Whitened, spectra: Tensor) -> Estimate:
    """The image of each spectrum.

    Methods expect light on a dark ground. So each signed image is turned to have its longer tail
    upwards, and raised until a linear estimate of it is positive.
    """
    centred = bands.mixed(spectra)
    pilot, contrast = _linear(centred, bands)
    skew = (pilot - pilot.mean((1, 2), keepdim=True)).pow(3).mean((1, 2))
    signs = torch.where(skew < 0, -1.0, 1.0)
    signs[0] = 1
    level = contrast / 20 - (pilot * signs[:, None, None]).amin((1, 2)).clamp(max=0)
    level = level.clamp(min=_DIMMEST_LEVEL / float(centred.patterns.norms.value.mean()) ** 0.5)
    if bands.level.any():
        level[0] = bands.mean @ bands.level
    estimate = lifted(method, replace(centred, values=centred.values * signs[:, None]), level)
    return replace(estimate, scene=estimate.scene * signs[:, None, None])


def _linear(
    centred: Measurement, bands: Whitened, power: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The Wiener estimate (n, h, w) of centred images, and their contrast (n,)."""
    values, prior = centred.where_usable(centred.values), scene_prior(centred.patterns)
    power = fit_power(values / bands.profile, bands.strength) if power is None else power
    weights = prior.solve(values, centred.variance / power, centred.white, 1e-2)
    return prior.spread(weights), power[:, 0].sqrt()


def _with_groups(
    method: Reconstruct, components: Estimate, bands: Whitened, spectra: Tensor
) -> Estimate:
    """The components, blended with the method's images of groups of neighbouring bands.

    A group is noisier than a component, but it is a real picture, with its own dark ground. It
    gets the more weight the surer the method is of it, and the stronger the light.
    """
    images = components.scene
    if len(spectra) == 1:
        return components
    mixing = grouped(spectra.T, bands.mean, -(-len(bands.mean) // _GROUPS))
    groups = lifted(method, bands.mixed(mixing @ spectra), mixing @ (spectra @ bands.level))
    change = torch.tensordot(mixing.T, groups.scene - torch.tensordot(mixing, images, 1), 1)

    measured = bands.mixed(spectra)
    clear = signal_share(
        measured.where_usable(measured.values) / bands.profile, bands.strength
    ).mean(1)
    # These log-odds were fitted on cubes and colour images simulated from training photographs.
    odds = 4 * clear.mean() ** 2 - 1.5
    if components.variance is not None and groups.variance is not None:
        ours = (mixing**2 @ components.variance.mean((1, 2))).sum()
        odds += 8 * (ours / groups.variance.mean((1, 2)).sum()).log().nan_to_num()
    # The first component is the summed picture, which only very clear groups can improve.
    weights = odds.sigmoid() * torch.cat([clear[:1], clear[1:] ** 0.2])[:, None, None]
    if components.variance is None or groups.variance is None:
        return Estimate(images + change * weights, None)
    # The doubt grows where the two disagree, and to the groups' own as far as the light is strong.
    variance = components.variance + weights * (1 - weights) * change**2
    ratio = groups.variance.sum(0) / torch.tensordot(mixing.square().sum(0), components.variance, 1)
    return Estimate(
        images + change * weights, variance * ratio.nan_to_num().clamp(1, 10) ** clear.mean()
    )


def _remainder(bands: Whitened, spectra: Tensor) -> Tensor:
    """The Wiener estimate (bands, h, w) of all that lies outside the spectra."""
    measured, count = bands.measured, len(bands.mean) - len(spectra)
    rest = measured.values - spectra.T @ (spectra @ measured.values)
    size = (rest.square().sum(0) / count).sqrt() / bands.profile
    if measured.patterns.orthogonal:
        # A reading that shows only noise, over all the bands, is not trusted for its strength.
        gain = signal_share(size, bands.strength).minimum(1 - 1 / size.clamp(min=1) ** 2)
        return measured.patterns.pseudo_inverse(rest.mul_(gain))
    return _linear(replace(measured, values=rest), bands, fit_power(size, bands.strength)[None])[0]
