"""The light that a plan has to work with, and what it makes of a reading."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dcnet.errors import DcnetError
from dcnet.optics.detector import Detector
from dcnet.planning.design import Noise
from dcnet.planning.terms import Terms


@dataclass(frozen=True)
class Light:
    """Light in photons, and time in the photons that one white pixel gives during it.

    Attributes:
        budget: the time allowed.
        switching: the time lost before each mask.
        scene: the sum of the scene's pixels, which is what an all-on mask passes at α = 1.
        room: the light that reaches the detector past the mirrors, as a share of `scene`.
        per_ms: the photons that a white pixel gives in a millisecond, if known.
        bench: the stated `Camera` arguments of the bench, with any saturation in photons.
        max_masks: the most masks that the device can hold.
    """

    budget: float
    switching: float
    scene: float
    room: float
    detector: Detector
    per_ms: float | None = None
    bench: Mapping[str, Any] = field(default_factory=dict)
    max_masks: float = math.inf

    @classmethod
    def of(cls, terms: Terms, detector: Detector | None, scene: float) -> Light:
        if terms.budget:
            return cls(terms.budget, 0.0, scene, terms.room or 0.0, detector or Detector())
        assert terms.all_on is not None and terms.exposure_ms and terms.time_ms
        if detector is None:
            raise DcnetError(
                "all_on says how many photons there are only with the detector's gain. "
                "Give the gain; it is 1 for a photon counter."
            )
        gain, dark = float(detector.gain), float(detector.dark)
        unlit = dark if terms.all_off is None else terms.all_off
        if terms.all_on <= unlit:
            raise DcnetError(
                f"all_on={terms.all_on:g} is no more than the {unlit:g} that the detector reads "
                "with every mirror off, so no light comes from the scene."
            )
        if terms.full_scale and terms.all_on == terms.full_scale:
            raise DcnetError(
                f"all_on={terms.all_on:g} is clipped at full_scale={terms.full_scale:g}. "
                "Take it again with a shorter exposure, or give the true full_scale."
            )
        room = terms.room or max(0.0, unlit - dark) / (terms.all_on - unlit)
        # With `room` stated, the all-on reading holds the room's light as well as the scene's.
        photons = (terms.all_on - unlit) / gain / (1 + (terms.room or 0))
        per_ms = photons / terms.exposure_ms / scene
        switching = per_ms * (terms.switch_ms or 0)
        return cls(per_ms * terms.time_ms, switching, scene, room, detector, per_ms)

    def alpha(self, masks: int) -> float:
        """The photons that a white pixel gives during one of so many masks. It can be negative."""
        return self.budget / masks - self.switching

    def exposure_in_words(self, alpha: float) -> str:
        if self.per_ms:
            return f"for {alpha / self.per_ms:.4g} ms"
        return f"until a white pixel gives {alpha:.4g} photons"

    def brightest_reading(self, alpha: float) -> float:
        """What an all-on mask reads, in the detector's units."""
        return float(self.detector.dark + self.detector.gain * alpha * self.scene * (1 + self.room))

    def saturation_warning(self, alpha: float, full_scale: float | None) -> str | None:
        """A warning, if an all-on mask would read more than the detector's `full_scale`."""
        dark, brightest = float(self.detector.dark), self.brightest_reading(alpha)
        if not full_scale or brightest <= full_scale:
            return None
        return (
            f"Warning: the detector would saturate. An all-on mask would read about "
            f"{brightest:,.0f}, and full_scale is {full_scale:,.0f}. Split each exposure into at "
            f"least {math.ceil((brightest - dark) / (full_scale - dark))} reads and add them, or "
            "plan for less light."
        )

    def steady_variance(self, masks: int) -> float:
        """The variance, in photons², that read noise and room light add to every reading."""
        read_noise = float(self.detector.read_noise / self.detector.gain)
        return read_noise**2 + self.alpha(masks) * self.room * self.scene

    def noise(self, masks: int, pixels: int) -> Noise:
        """What masks are designed for. Light that leaks is as noisy as room light."""
        alpha = self.alpha(masks)
        leaked = alpha * self.bench.get("leak", 0) * self.scene
        return Noise(self.scene / pixels / alpha, (self.steady_variance(masks) + leaked) / alpha**2)

    def counter(self, masks: int) -> Detector:
        """A photon counter as noisy as the detector and the room together."""
        return Detector(read_noise=math.sqrt(self.steady_variance(masks)))
