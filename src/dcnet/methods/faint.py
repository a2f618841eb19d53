"""A last look at the readings, so that no faint spot or lesion is erased.

A network shrinks what could be noise, and is then sure of the plain field that it has drawn. That
gives the least squared error, but a spot's flux comes out too low. This step owes nothing to
training. Significance is in standard deviations of a filter's noise.
"""

import math

import torch
from torch import Tensor

from dcnet.methods.agreement import Agreement
from dcnet.methods.filters import blur
from dcnet.methods.spots import SpotTest, chance_under, largest_within

# The standard deviations, in pixels, of the Gaussian spots that are looked for.
_WIDTHS = (0.7, 1.3, 2.4)
_REFIT_WIDTH = 1.0
# Each pair is where an effect begins, and where it is whole.
_DOUBTED = (1.9, 2.8)
_DETECTED = (3.5, 4.8)
_BRIGHT = (30.0, 15.0)
_OVERLOOKED = (3.8, 5.0)
_DARK = (0.16, 0.08)
_LESION = (5.5, 7.0)
# The mean χ² of the field around a lesion, in which no place counts for more than the loudest.
_QUIET, _LOUDEST, _FIELD_WIDTH = (3.5, 2.2), 9.0, 8.0
# A width fits a spot if its significance is this share of the best one's.
_FITS = 0.8
# A peak is less certain than its filter's noise, since the spot's width is not known.
_DOUBT = 1.3


def _ramp(values: Tensor, ends: tuple[float, float]) -> Tensor:
    return ((values - ends[0]) / (ends[1] - ends[0])).clamp(0, 1)


def _around_faint_peaks(significance: Tensor, widths: tuple[float, ...]) -> Tensor:
    """Soft windows (B, h, w) from 0 to 1, each wide enough for the spot that is detected."""
    windows = []
    for found, width in zip(significance, widths, strict=True):
        is_peak = found == largest_within(found, round(2 * width))
        peaks, reach = is_peak * _ramp(found, _DETECTED) * _ramp(found, _BRIGHT), 1.5 * width + 1
        windows.append((blur(peaks, reach) * (4 * math.pi * reach**2)).clamp(max=1))
    return torch.stack(windows).amax(0)


def _lesions(
    test: SpotTest, agreement: Agreement, image: Tensor, residual: Tensor
) -> tuple[Tensor, Tensor]:
    """What `image` lacks of the bright and dark spots on its quiet fields, and the noise of that.

    Only each spot's height is refitted, so little noise comes in with it.
    """
    ground = blur(image, _FIELD_WIDTH)
    ground = ground + blur((image - ground).clamp(-test.chances[0], test.chances[0]), _FIELD_WIDTH)
    texture = test.under(1, image - ground).square().clamp(max=_LOUDEST)
    found = test.significance(image + residual - ground).abs()
    peaks = test.peaks(found) * _ramp(found, _LESION) * _ramp(found, _BRIGHT)
    noises = peaks * test.chances * _ramp(blur(texture, _FIELD_WIDTH), _QUIET)
    both = torch.stack([noises * test.significance(residual), noises], 1)
    # A filter reads half of its spot's peak, and less if not all of the spot was measured.
    spots = [
        blur(heights, width) * 4 * math.pi * width**2 / agreement.back.share_under(width) ** 0.5
        for heights, width in zip(both, test.widths, strict=True)
    ]
    missed, noise = torch.stack(spots).sum(0)
    return missed, noise


def restore_faint(agreement: Agreement, image: Tensor, std: Tensor) -> tuple[Tensor, Tensor]:
    """The image and its standard deviation, (B, h, w), with what the readings show put back.

    Anywhere, a spot that stands out of the residual is restored, and so is a lesion that stands
    out of a quiet field. On a dark field, the flux around every faint spot is refitted, and the
    standard deviation is at least that of the peak of the narrowest spot that fits.
    """
    test, residual = SpotTest(agreement, _WIDTHS), agreement.residual_image(image)
    field = largest_within(-largest_within(-blur(image, 1.5), 8), 8)
    dark = _ramp(blur(image.abs(), 6.0), _DARK)
    on_dark = dark * test.significance(image + residual - field)
    detected = _around_faint_peaks(on_dark, _WIDTHS)
    missed, lesion_noise = ((1 - dark) * t for t in _lesions(test, agreement, image, residual))
    image = image + missed
    for width, chance in zip(_WIDTHS, test.chances, strict=True):
        found = blur(agreement.residual_image(image), width)
        image = image + found * _ramp(found.abs() / chance, _OVERLOOKED)
    image = image + detected * blur(agreement.residual_image(image), _REFIT_WIDTH)

    best = on_dark.amax(0)
    # The matched filter of a Gaussian spot reads half of its peak.
    peak_noise = 2 * (test.chances * (on_dark >= _FITS * best)).amax(0) * _ramp(best, _DOUBTED)
    refit_noise = detected * chance_under(agreement, _REFIT_WIDTH) + lesion_noise
    least = torch.maximum(_DOUBT * peak_noise, dark * test.chances[-1])
    return image, torch.maximum(torch.hypot(std, refit_noise), least)
