"""The call that every method shares."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dcnet.errors import DcnetError
from dcnet.optics.measurement import Measurement
from dcnet.optics.patterns import Patterns
from dcnet.optics.simulation import Exposure
from dcnet.runtime import BLOCK_PIXELS, chunks

Estimator = Callable[[Measurement], Tensor]


@dataclass(frozen=True)
class Reconstruction:
    """A method's answer. `image * intensity` is the scene in the measurement's units.

    Attributes:
        image: f*, shaped (..., h, w), about 1 where the scene is white. It is not clipped.
        intensity: α̃, shaped (...,).
        std: the standard deviation of each pixel of `image`, if the method knows it.
    """

    image: Tensor
    intensity: Tensor
    std: Tensor | None = None

    @classmethod
    def join(cls, parts: list[Reconstruction]) -> Reconstruction:
        """The parts, end to end along their first axis."""
        if len(parts) == 1:
            return parts[0]
        stds = [part.std for part in parts if part.std is not None]
        return cls(
            torch.cat([part.image for part in parts]),
            torch.cat([part.intensity for part in parts]),
            torch.cat(stds) if stds else None,
        )

    def map(self, change: Callable[[Tensor], Tensor]) -> Reconstruction:
        """Apply to every tensor a change of device or of the leading axes."""
        std = None if self.std is None else change(self.std)
        return Reconstruction(change(self.image), change(self.intensity), std)

    def unflattened(self, leading: torch.Size) -> Reconstruction:
        """With these `leading` axes in place of the first."""
        return self.map(lambda tensor: tensor.reshape(leading + tensor.shape[1:]))


@dataclass(frozen=True)
class Prepared:
    """A batch after the fixed stage: the measurement over α̃, α̃, and the output of `start`."""

    measurement: Measurement
    intensity: Tensor
    start: Tensor

    def __getitem__(self, images: slice) -> Prepared:
        return Prepared(self.measurement[images], self.intensity[images], self.start[images])


class Method(nn.Module):
    """An intensity estimate, a fixed stage `start`, and a learned stage `refine`.

    The fixed stage runs on large blocks without gradients, and the learned one on small batches.
    Subclasses override either or both. They see one leading axis, and values in units of α̃.

    Attributes:
        estimator: Measurement ↦ α̃. A protocol may replace it.
        own_estimator: the one that a protocol replaced, if it did.
        stages: the share of the training budget that each training stage takes.
        fixed_patterns: whether the weights hold only for the patterns they were trained on.
        trained_patterns: those patterns, once there are such weights.
        thorough: whether it may take longer for a better image: for files, not for live frames.
        cpu_pixels: how much `refine` takes at once on a CPU, so that activations stay in cache.
    """

    stages: tuple[float, ...] = (1.0,)
    fixed_patterns = True
    trained_patterns: Patterns | None = None
    own_estimator: Estimator | None = None
    thorough = False
    cpu_pixels = 16 * 64 * 64

    def __init__(self, intensity: Estimator) -> None:
        super().__init__()
        self.estimator = intensity

    @property
    def is_learned(self) -> bool:
        return next(self.parameters(), None) is not None

    def start(self, measured: Measurement) -> Tensor:
        """A first image (B, h, w), or whatever else `refine` needs, one entry an image."""
        return measured.zero_filled()

    def first_image(self, start: Tensor) -> Tensor:
        """The image (B, h, w) within the output of `start`."""
        return start

    def refine(self, start: Tensor, measured: Measurement) -> Tensor | tuple[Tensor, Tensor]:
        """The final image (B, h, w), alone or with its standard deviation."""
        return start

    def begin_stage(self, stage: int, exposures: Iterable[Exposure]) -> None:
        """Called once before each training stage, with training exposures to learn from."""

    def remember(self, images: Tensor) -> None:
        """Called with the uint8 training images (K, H, W) when training ends."""

    def has_seen(self, images: Tensor) -> Tensor:
        """Which of the uint8 images (K, H, W) the method was trained on, as far as it knows."""
        return torch.zeros(len(images), dtype=torch.bool)

    def own_places(self, shown: Patterns) -> Tensor | None:
        """Where the trained patterns are among those `shown`; None if it takes them as they come.

        This is the one check that weights are never used on patterns that they do not hold for.
        """
        trained = self.trained_patterns
        if trained is None or trained.key == shown.key:
            return None
        places = shown.places_of(trained)
        if lacking := int((places < 0).sum()):
            raise DcnetError(
                f"The network was trained for {trained}, and the camera, with {shown}, lacks "
                f"{lacking} of them. Train one for these patterns, or use net=universal."
            )
        return places

    def select(self, measured: Measurement) -> Measurement:
        """The readings that the method uses: a network for fixed patterns picks out its own."""
        places = self.own_places(measured.patterns)
        if places is None or self.trained_patterns is None:
            return measured
        return measured.picked(self.trained_patterns, places)

    @torch.no_grad()
    def prepare(self, measured: Measurement) -> Prepared:
        """Run the fixed stage on a batch."""
        measured = self.select(measured)
        intensity = self.estimator(measured)
        measured = measured.divided_by(intensity)
        return Prepared(measured, intensity, self.start(measured))

    def finish(self, prepared: Prepared) -> Reconstruction:
        """Run the learned stage on a batch. An image with no signal at all comes back black."""
        refined = self.refine(prepared.start, prepared.measurement)
        image, std = refined if isinstance(refined, tuple) else (refined, None)
        lit = (prepared.measurement.values.abs().amax(-1) > 0)[:, None, None]
        return Reconstruction(image * lit, prepared.intensity, std)

    def forward(self, measured: Measurement, device: torch.device | None = None) -> Reconstruction:
        """Reconstruct a measurement with any leading axes, on `device` if it lies elsewhere."""
        leading, shape = measured.values.shape[:-1], measured.patterns.shape
        if len(leading) != 1:
            return self.forward(measured.flattened(), device).unflattened(leading)
        home = measured.values.device
        device, parts = device or home, []
        pixels = BLOCK_PIXELS if next(self.parameters(), None) is None else self.cpu_pixels
        for block in _split(measured, chunks(len(measured), shape, device=device)):
            prepared = self.prepare(block if device == home else block.map(lambda t: t.to(device)))
            batches = _split(prepared, chunks(len(block), shape, pixels, device))
            parts += [self.finish(batch).map(lambda t: t.to(home)) for batch in batches]
        return Reconstruction.join(parts)


def _split[Batch: (Measurement, Prepared)](whole: Batch, parts: list[slice]) -> list[Batch]:
    """Slicing every tensor would show in the time of a single image."""
    return [whole] if len(parts) == 1 else [whole[part] for part in parts]
