"""What `reconstruct` returns."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dcnet.calibration.calibrate import Calibrated
from dcnet.calibration.repairs import Repair
from dcnet.calibration.white import White
from dcnet.describing.describe import Description
from dcnet.errors import DcnetError
from dcnet.imaging.materials import KnownSpectra, Materials
from dcnet.imaging.region_values import RegionValues
from dcnet.imaging.regions import Regions
from dcnet.joint.blocks import tiled
from dcnet.joint.unmixing import unmixing_weights
from dcnet.methods.base import Reconstruction
from dcnet.optics.camera import Camera
from dcnet.optics.measurement import Measurement
from dcnet.uncertainty.posterior import Posterior
from dcnet.uncertainty.quantity import Quantity

_MOST_SAMPLED_VALUES = 1 << 28


@dataclass(frozen=True)
class Turn:
    """A rotation anticlockwise, in degrees, and then a `horizontal` or `vertical` flip."""

    rotate: int = 0
    flip: str | None = None

    def __call__(self, images: Tensor) -> np.ndarray:
        if self.rotate:
            images = torch.rot90(images, self.rotate // 90, (-2, -1))
        if self.flip:
            images = images.flip(-1 if self.flip == "horizontal" else -2)
        return images.float().contiguous().numpy()

    def undone(self, images: np.ndarray) -> Tensor:
        """Images (..., h, w), turned back to how the camera saw them."""
        turned = torch.from_numpy(images)
        if self.flip:
            turned = turned.flip(-1 if self.flip == "horizontal" else -2)
        return torch.rot90(turned, -self.rotate // 90, (-2, -1))


@dataclass(frozen=True, repr=False)
class Picture:
    """A scene, in the readings' units or, with a known detector, in photons.

    Images are (h, w), after an axis of frames and an axis of bands if there are several of them.

    Attributes:
        image: the result.
        std: the standard deviation of each of its pixels.
        zero_filled: the plain inverse, which takes the patterns that were not shown as zero.
        intensity: the value of a white pixel, for each frame and band.
        noise: the standard deviation of a pixel of the plain inverse, over that of a white pixel.
        band_noise: (bands,), that standard deviation in each band, in the image's units.
        method: the method's name.
        description: the camera, and how each of its facts is known.
        calibrated: the measurement that the method was given, and the repairs behind it.
        posterior: the same picture as the camera saw it, with all that its errors follow from.
        white: the picture of a white target, if the images have been divided by one.
        materials: what `unmixed` found.
    """

    image: np.ndarray
    std: np.ndarray
    zero_filled: np.ndarray
    intensity: np.ndarray
    noise: float
    band_noise: np.ndarray
    method: str
    description: Description
    calibrated: Calibrated
    turn: Turn
    posterior: Posterior
    white: Picture | None = None
    materials: Materials | None = None

    @classmethod
    def of(
        cls,
        result: Reconstruction,
        method: str,
        description: Description,
        calibrated: Calibrated,
        turn: Turn,
    ) -> Picture:
        """From a method's result (frames · blocks, bands, h, w) on the calibrated measurement."""
        measured, intensity = calibrated.measurement, result.intensity.double() * calibrated.unit

        def shown(images: Tensor, scale: Tensor | float = intensity[..., None, None]) -> np.ndarray:
            whole = tiled(images * torch.as_tensor(scale).float(), description.blocks)
            return turn(whole.squeeze((0, 1)))

        posterior = Posterior.of(
            result, calibrated, description.blocks, description.recording.values
        )
        brightest = int(intensity.argmax())
        white = result.intensity.flatten()[brightest].clamp(min=1e-30)
        noise = measured.pixel_noise()
        return cls(
            shown(result.image),
            shown(posterior.std, calibrated.unit),
            shown(measured.zero_filled(), calibrated.unit),
            intensity[:: math.prod(description.blocks)].squeeze(0).numpy(),
            float(noise.flatten()[brightest] / white),
            noise.mean(0).double().numpy() * calibrated.unit,
            method,
            description,
            calibrated,
            turn,
            posterior,
        )

    def __repr__(self) -> str:
        return "\n  ".join([f"Picture of shape {self.image.shape}", *self.notes])

    @property
    def _as_white(self) -> White:
        return White(self.image, self.std)

    def reflectance(self, target: Picture) -> Picture:
        """This picture over that of a white `target`, taken with the same camera and settings."""
        lamp = self.calibrated.lamp / target.calibrated.lamp
        posterior = replace(target.posterior, unit=lamp * target.posterior.unit)
        target = replace(
            target, image=lamp * target.image, std=lamp * target.std, posterior=posterior
        )
        white = target._as_white
        return replace(
            self,
            image=white.divide(self.image),
            std=white.divide_std(self.image, self.std),
            zero_filled=white.divide(self.zero_filled),
            intensity=np.ones_like(self.intensity),
            band_noise=np.where(white.lit.any((-2, -1)), self.band_noise / white.levels, np.inf),
            white=target,
        )

    def unmixed(self, spectra: int | str | Path | np.ndarray) -> Picture:
        """This picture with a non-negative map of each known spectrum, or of so many found in it.

        Known spectra have a value for each spectral bin or each band, or their own wavelengths.
        """
        if self.bands == 1:
            raise DcnetError("unmix= needs a run with several spectral bins.")
        known, names = (
            (int(spectra), None)
            if isinstance(spectra, int | np.integer)
            else self._in_bands(spectra)
        )
        lit = self.white._as_white.lit if self.white else None
        materials = Materials.of(
            self.image, self.band_noise, known, names, self._std_of_mixtures, lit
        )
        return replace(self, materials=materials)

    def _in_bands(self, spectra: str | Path | np.ndarray) -> tuple[np.ndarray, list[str] | None]:
        bands, recording = self.calibrated.bands, self.description.recording
        wavelengths = recording.wavelengths if recording.unit == "nm" else None
        known, names = KnownSpectra.read(spectra).at(wavelengths, bands, self.bands)
        if known.shape[1] != self.bands:
            # Light adds up over the bins of a band, and reflectance averages.
            widths = bands.sum(np.ones((1, known.shape[1], 1)))[0].T if self.is_reflectance else 1
            known = bands.sum(known.T[None])[0].T / widths
        return known, names

    def _std_of_mixtures(self, weights: np.ndarray) -> np.ndarray:
        """That (frames, n, h, w) of the mixtures `weights` (n, bands) of `image`'s bands."""

        def std_in(picture: Picture, weights: np.ndarray) -> np.ndarray:
            # Mixtures of unit length stay within float32's range, whatever the spectra's units.
            posterior, lengths = picture.posterior, np.linalg.norm(weights, axis=1, keepdims=True)
            std = self.turn(tiled(posterior.mixed(weights / lengths).std, posterior.blocks))
            return (std * posterior.unit * lengths[..., None]).astype(np.float32)

        if not self.white:
            return std_in(self, weights)
        white = self.white._as_white
        weights, typical = weights / white.levels, self.with_all_axes(self.image).mean((0, 2, 3))
        of_white = std_in(self.white, weights * np.maximum(typical, 1e-6))
        return np.hypot(std_in(self, weights), of_white) / white.profile

    @torch.no_grad()
    def measure(self, regions: Any) -> RegionValues:
        """The mean and total of each region, with errors, for every frame, band and material.

        The values come from the readings as far as those show them, so they differ a little from
        sums over `image`, which shrinks faint features.

        Args:
            regions: in this picture's own orientation. A picture (h, w) of whole-numbered labels,
                in which 0 is no region; masks or weights (K, h, w); a dictionary of them by name;
                or a file of any of these, or of ImageJ's selections.
        """
        regions = Regions.of(regions, (self.image.shape[-2], self.image.shape[-1]))
        weights = regions.weights / regions.area[:, None, None]
        if self.white:
            means = self._reflectances(self.white, weights, regions.names)
        else:
            means = self.posterior.sums(self.turn.undone(weights))
        materials = None
        if self.materials:
            is_lit = np.isfinite(means.mean).all((0, 2))
            mixing = unmixing_weights(self.materials.spectra[:, is_lit], self.band_noise[is_lit])
            amounts = means[:, is_lit].mixed(mixing, 1)
            materials = RegionValues(amounts if self.frames > 1 else amounts[0], regions)
        return RegionValues(means.reshape(*self.image.shape[:-2], -1), regions, materials)

    def _reflectances(self, target: Picture, weights: np.ndarray, names: list[str]) -> Quantity:
        """The means (frames, bands, K), with NaN in a band where some of a region is unlit."""
        white = target._as_white

        def plain(images: np.ndarray, weights: np.ndarray) -> np.ndarray:
            by_band = images.reshape(-1, self.bands, *images.shape[-2:])
            return np.tensordot(by_band, weights, ((2, 3), (1, 2)))

        is_lit = plain(~white.lit, weights) < 1e-3
        if (never := ~is_lit.any((0, 1))).any():
            name = names[never.argmax()]
            raise DcnetError(f"The white run leaves some of the region {name!r} without light.")
        # With the light's profile taken out, a quotient of sums is nearly a mean of quotients.
        evened, light = weights / white.profile, np.where(is_lit, 1, np.nan)
        of_scene, of_white = (p.posterior.sums(self.turn.undone(evened)) for p in (self, target))
        nearly = plain(self.image * white.image, evened) / (light * plain(white.image, evened))
        return of_scene / of_white + (plain(self.image, weights) - nearly)

    @torch.no_grad()
    def samples(self, count: int, seed: int = 0) -> np.ndarray:
        """Images (count, ..., h, w) that the readings allow, scattered around `image`.

        The spread of any statistic over them is its error bar.
        """
        most = _MOST_SAMPLED_VALUES // self.image.size
        if not (isinstance(count, int | np.integer) and 1 <= count <= most):
            raise DcnetError(f"Ask for 1 to {most} samples at a time, not {count!r}.")
        drawn = self.turn(self.posterior.samples(int(count), seed)).reshape(-1, *self.image.shape)
        if not self.white:
            return drawn
        is_lit = self.white._as_white.lit
        whites = self.white.samples(count, seed)[:, *[None] * (self.frames > 1)]
        return np.divide(drawn, whites, out=np.zeros_like(drawn), where=is_lit)

    def with_all_axes(self, images: np.ndarray) -> np.ndarray:
        """`image`, `std`, `zero_filled` or `abundance`, as (frames, bands or K, h, w)."""
        return images.reshape(self.frames, -1, *images.shape[-2:])

    @property
    def abundance(self) -> np.ndarray | None:
        """After unmixing, the map of each spectrum: ([frames,] K, h, w)."""
        return self.materials.abundance if self.materials else None

    @property
    def abundance_std(self) -> np.ndarray | None:
        """After unmixing, the standard deviation of each pixel of `abundance`."""
        return self.materials.std if self.materials else None

    @property
    def white_repairs(self) -> list[Repair]:
        """What was mended in the white target's run."""
        return self.white.repairs if self.white else []

    @property
    def is_reflectance(self) -> bool:
        return self.white is not None

    @property
    def spectra(self) -> np.ndarray | None:
        """After unmixing, the spectra (K, bands)."""
        return self.materials.spectra if self.materials else None

    @property
    def units(self) -> str:
        if self.is_reflectance:
            return "reflectance"
        return "photons" if self.calibrated.in_photons else "the file's own"

    @property
    def camera(self) -> Camera:
        """The camera that took the readings, as it was given or inferred."""
        return self.description.camera

    @property
    def measurement(self) -> Measurement:
        return self.calibrated.measurement

    @property
    def frames(self) -> int:
        return len(self.measurement) // math.prod(self.description.blocks)

    @property
    def bands(self) -> int:
        return self.measurement.values.shape[1]

    @property
    def wavelengths(self) -> np.ndarray | None:
        """The middle of each band in nm, if known."""
        return self.band_centres if self.band_unit == "nm" else None

    @property
    def band_centres(self) -> np.ndarray | None:
        """The middle of each band in `band_unit`, if known."""
        return self.calibrated.wavelengths

    @property
    def band_unit(self) -> str:
        """nm, or what else the file's header names, such as ns."""
        return self.description.recording.unit

    @property
    def repairs(self) -> list[Repair]:
        return self.calibrated.repairs

    @property
    def notes(self) -> list[str]:
        """Everything that was assumed or done, one topic a line."""
        return [f"{topic}: {text}" for topic, text in self.summary().items()]

    def summary(self) -> dict[str, str]:
        """The notes, by topic."""
        recording, origins = self.description.recording, self.description.origins
        camera, used, facts = self.camera, self.measurement.patterns, self.camera.facts
        in_photons, bins = self.calibrated.in_photons, recording.values.shape[1]
        layout = f"{facts.step_count} phase steps" if facts.steps else str(facts.readings)
        if isinstance(facts.steps, tuple):
            layout += f" of {', '.join(f'{phase:g}' for phase in facts.steps)} degrees"
        layout += f", {self.description.halves}" * bool(self.description.halves)
        order = facts.order if isinstance(facts.order, str) else "listed"
        order += f", ties by {facts.ties}" * bool(facts.ties) + ", transposed" * bool(
            facts.transposed
        )
        noisier = self.calibrated.noisier
        bench = {
            k: "as given" if isinstance(v, list) else f"{v:g}" for k, v in facts.of_bench().items()
        }
        summary = {
            "format": recording.format + f", {recording.passes} passes" * (recording.passes > 1),
            "runs": f"{self.calibrated.runs}, averaged as readings" * (self.calibrated.runs > 1),
            "trace": str(recording.segmentation or ""),
            "readings": f"{layout} ({origins['readings']})",
            "size": f"{camera.shape[0]} x {camera.shape[1]} ({origins['size']})"
            + f", on a grid of {used.shape[0]} x {used.shape[1]}" * (used.shape != camera.shape),
            "blocks": "{} x {}".format(*facts.blocks) if facts.blocks else "",
            "tiles": "{} x {}".format(*facts.tile) if facts.tile else "",
            "basis": f"{camera.patterns.basis.name} ({origins['basis']})",
            "order": f"{order} ({origins['order']})",
            "patterns": f"{len(used)} used of {len(camera.patterns)} recorded"
            + f", from {camera.layout.mask_count} masks"
            * (camera.layout.mask_count % len(camera.patterns) > 0),
            "frames": str(self.frames) * (self.frames > 1),
            "bands": f"{self.bands}, from {bins} spectral bins" * (bins > 1)
            + f" in {self.band_unit}" * (self.band_unit != "nm"),
            "bench": ", ".join(f"{name} {value}" for name, value in bench.items()),
            "repairs": " ".join(repair.note for repair in self.repairs),
            "white run": " ".join(repair.note for repair in self.white_repairs),
            "units": self.units,
            "materials": ", ".join(self.materials.names) if self.materials else "",
            "intensity": f"{self.intensity.max():.4g} for a white pixel"
            + " of the brightest band" * (self.bands > 1),
            "noise": f"{self.noise:.1%} of white, in the zero-filled inverse "
            + ("(from the detector)" if in_photons else "(estimated from the readings)")
            + f"; {noisier**0.5:.2g} times what its numbers explain" * (noisier > 1),
            "method": self.method,
        }
        return {topic: text for topic, text in summary.items() if text}
