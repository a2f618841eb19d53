"""The one description of a camera: what it showed, and how that was read."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dcnet.errors import DcnetError
from dcnet.folders import CONFIG, Folder
from dcnet.optics import camera_file
from dcnet.optics.bases import Basis, Shape, conjugates, make_basis, wave_indices
from dcnet.optics.bench import Bench
from dcnet.optics.blur import Blur, stated_blur
from dcnet.optics.detector import Detector
from dcnet.optics.facts import CameraFacts, Masks, Order, PerBin, Spread
from dcnet.optics.layouts import LAYOUTS, Differences, Layout, PhaseSteps
from dcnet.optics.orders import ORDERS, SCAN_ORDERS, fixed_order, is_named, scan_order
from dcnet.optics.pattern_files import as_indices, as_masks, read_masks, read_order
from dcnet.optics.patterns import Patterns
from dcnet.optics.tiles import TiledBasis, TiledPairs, tiled_basis
from dcnet.presets.validation import (
    Blocks,
    CarryOver,
    Count,
    Leak,
    Ratio,
    Saturation,
    Section,
    Size,
    Steps,
    parse,
)
from dcnet.storage import Content, digest

_LARGEST_SIDE_OF_BLOCKS = 2048


class _Extent(Section):
    size: Size | None
    M: Count | None
    ratio: Ratio | None
    steps: Steps | None
    blocks: Blocks | None
    tile: Size | None


class _BenchNumbers(Section):
    carry_over: CarryOver | None
    saturation: Saturation | None
    leak: Leak | None


class Camera:
    """The masks of a single-pixel camera, how they make up patterns, its bench and its detector.

    Simulating, training, exporting and reconstructing all take this.

    Example:
        >>> Camera(size=32, order="zigzag", M=256).reading_count
        512

    Args:
        size: the side of the image, or (height, width). By default 64, or that of `masks`.
        order: a named order, a file, or the patterns' indices or pairs (u, v). By default
            zigzag; a raster scan goes row by row, and `masks` as they come.
        M, ratio: how many patterns of the order are shown, or their share of the pixels. By
            default, all. With `steps`, M counts frequencies.
        basis: walsh (the default), hadamard, dct, fourier, haar or raster.
        masks: the lab's own patterns (K, h, w), or their file, in place of a basis.
        variable: which array of that file holds them.
        ties, transposed: variants of a named order.
        readings: `pairs` (plus, minus, plus, …), `plus` halves alone, their `differences`, or
            `single`, one reading a mask. By default pairs, unless no pattern is negative.
        steps: for a phase-shifting Fourier scan: 3 or 4, or its phases in degrees.
        blocks: (rows, columns). All else then describes one block, and is repeated over this grid
            row by row. Such a camera is for `simulate` and `reconstruct`.
        tile: for the camera of a `Scan`: the size of the tile that each pair of masks lights.
        gain, dark, read_noise: a reading is gain · Poisson + Normal(dark, read_noise²). Each is a
            number, or one for each spectral bin. Without a gain the detector is unknown: it is
            simulated as a photon counter, and the noise of its readings is estimated.
        carry_over: c in reading(t) = (1 - c) signal(t) + c reading(t - 1), for a slow detector.
        saturation: s in signal = light / (1 + light / s), in the readings' units. Infinity states
            that there is none. Unless stated, these two are fitted to a run's readings.
        blur: the standard deviation of a Gaussian in pixels, or a point spread function.
        leak: the share of light that an off mirror passes.

    Attributes:
        facts: the arguments that make this camera again, with no file among them.
        patterns: the operator that methods see, with any blur.
    """

    def __init__(
        self,
        size: int | tuple[int, int] | None = None,
        order: Order | None = None,
        M: int | None = None,
        *,
        ratio: float | None = None,
        basis: str | None = None,
        masks: Masks | None = None,
        variable: str | None = None,
        ties: str | None = None,
        transposed: bool = False,
        readings: str | None = None,
        steps: int | Sequence[float] | None = None,
        blocks: tuple[int, int] | None = None,
        tile: int | tuple[int, int] | None = None,
        gain: PerBin | None = None,
        dark: PerBin = 0.0,
        read_noise: PerBin = 0.0,
        carry_over: float | None = None,
        saturation: float | None = None,
        blur: Spread | None = None,
        leak: float | None = None,
    ) -> None:
        numbers = {"size": size, "M": M, "ratio": ratio, "steps": steps, "blocks": blocks}
        numbers["tile"] = tile
        extent = parse(_Extent, {name: np.asarray(v).tolist() for name, v in numbers.items()})
        steps = extent.steps
        if not extent.tile:
            full = basis_of(basis, masks, variable, extent.size, bool(steps))
        elif masks is not None or steps or order is None or is_named(order):
            raise DcnetError("Tiles are for the camera of a Scan, which lists its own order.")
        else:
            full = tiled_basis(basis or "walsh", extent.size or (64, 64), extent.tile)
        _check_blocks(extent.blocks, full.shape, blur)
        if order is None:
            order = "zigzag" if full.grid and full.signed else "natural"
        if not is_named(order) and (ties or transposed):
            raise DcnetError("Ties and transposition are variants of a named order.")
        sequence = _sequence(order, full, ties, transposed, phase_steps=bool(steps))
        sequence = sequence[: _count(extent, full, sequence, phase_steps=bool(steps))]
        self.layout = _layout(full, sequence, readings, steps)
        self.detector = Detector.stated(gain, dark, read_noise)
        spread = stated_blur(blur)
        self.patterns = self.layout.patterns
        if spread:
            self.patterns = Patterns(full, self.patterns.indices, Blur(spread, full.shape)).shared()
        self.facts = CameraFacts(
            size=full.shape,
            order=order if is_named(order) else sequence,
            M=len(sequence),
            basis=None if masks is not None else full.name,
            masks=None if masks is None else full,
            ties=ties,
            transposed=transposed or None,
            readings=None if steps else self.layout.name,
            steps=steps,
            blocks=extent.blocks,
            tile=extent.tile,
            **(self.detector.numbers() if self.detector else {}),
            blur=spread,
            **_bench_numbers(self.layout, carry_over=carry_over, saturation=saturation, leak=leak),
        )

    def bench(self, like: Tensor | None = None) -> Bench:
        """The bench as far as it is stated, with light in photons if the gain is known.

        Args:
            like: a tensor that the bench will act on. Without one, it is for NumPy's arrays.
        """
        facts, whole = self.facts, None
        gain = self.detector.gain if self.detector else 1.0
        softness: Any = gain / facts.saturation if facts.saturation else 0.0
        if isinstance(softness, Tensor):
            softness = softness.numpy() if like is None else softness.to(like)
        if facts.leak:
            weights = self.layout.weights_of_all_light(facts.leak)
            whole = weights.numpy() if like is None else weights.to(like)
        return Bench(facts.leak or 0.0, whole, softness=softness, carry_over=facts.carry_over or 0)

    @property
    def shape(self) -> Shape:
        return self.patterns.shape

    @property
    def reading_count(self) -> int:
        """R, the readings of one image."""
        return self.layout.reading_count

    @cached_property
    def key(self) -> str:
        """Equal for two cameras exactly when they take the same readings."""
        layout, detector = self.layout, self.detector and self.detector.numbers()
        shown = layout.name, layout.masks_each, layout.sequence.tolist()
        unusual = [
            each for each in (self.facts.steps, self.facts.blocks) if isinstance(each, tuple)
        ]
        return digest(self.patterns.key, shown, detector, *self.facts.of_bench().items(), *unusual)

    def __repr__(self) -> str:
        return f"<Camera: {self.patterns}, read as {self.layout.name}>"

    def masks(self) -> np.ndarray:
        """The masks (K, h, w) in the order to show them, from 0 (off) to 1 (on)."""
        entries = torch.arange(len(self.layout.sequence))
        return torch.cat(
            [self.layout.masks(e).flatten(0, 1).float() for e in entries.split(256)]
        ).numpy()

    def changed(self, **facts: Any) -> Camera:
        """This camera with some of its arguments changed, as in `camera.changed(M=100)`."""
        unset = [name for name, value in facts.items() if value is None]
        unset += ["dark", "read_noise"] * ("gain" in unset)
        if facts.get("masks") is not None or facts.get("basis") not in (None, self.facts.basis):
            unset.append("readings")
        kept = replace(self.facts, **dict.fromkeys(unset))
        return Camera(**kept.overridden_by(CameraFacts(**facts)).known())

    def with_masks(self, **masks: Any) -> Camera:
        """This bench and detector, behind the masks that these arguments describe."""
        return Camera(**masks, **self.facts.of_bench()).with_detector(self.detector)

    def with_detector(self, detector: Detector | None) -> Camera:
        """The same masks, read by another detector or by an unknown one."""
        camera = object.__new__(Camera)
        camera.layout, camera.patterns, camera.detector = self.layout, self.patterns, detector
        numbers = detector.numbers() if detector else dict.fromkeys(Detector().numbers())
        camera.facts = replace(self.facts, **numbers)
        return camera

    def files(
        self, name: str = camera_file.CAMERA, prefix: str | None = None
    ) -> dict[str, Content]:
        """The content of `camera.yaml`, and of any array beside it, by file name."""
        return camera_file.contents(self.facts, name, prefix)

    def save(self, path: str | Path) -> None:
        """Write `camera.yaml` into a folder, or to a path that ends in .yaml."""
        path = Path(path).expanduser()
        if path.suffix.lower() not in (".yaml", ".yml"):
            path /= camera_file.CAMERA
        if path.exists() and path.with_name(CONFIG).exists() and Camera.load(path).key != self.key:
            raise DcnetError(
                f"{path} is the camera of the run in that folder. Choose another name."
            )
        Folder(path.parent).write_all(self.files(path.name))

    @classmethod
    def of(cls, camera: Camera | str | Path, blocks: bool = False) -> Camera:
        """A camera, or the one in a `camera.yaml`. It may have blocks only if that is allowed."""
        camera = camera if isinstance(camera, Camera) else cls.load(camera)
        if camera.facts.blocks and not blocks:
            raise DcnetError(
                "A camera with blocks is for reconstructing files, and for dcnet.simulate. "
                "Leave blocks out to work on one block."
            )
        return camera

    @classmethod
    def load(cls, path: str | Path) -> Camera:
        """Read a `camera.yaml`, or the one in a folder."""
        return cls(**camera_file.read(Path(path)).known())


def basis_of(
    name: str | None,
    masks: Masks | None,
    variable: str | None,
    size: Shape | None,
    phase_steps: bool = False,
) -> Basis:
    """A named basis, or the lab's own masks."""
    if masks is None:
        if name == "matrix":
            raise DcnetError("sampling.basis=matrix needs sampling.matrix=FILE.")
        return make_basis(name or ("fourier" if phase_steps else "walsh"), size or (64, 64))
    if name not in (None, "matrix"):
        raise DcnetError(f"Give masks or the basis {name}, not both.")
    if isinstance(masks, str | Path):
        return read_masks(Path(masks).expanduser(), size, variable)
    if not isinstance(masks, Basis):
        return as_masks(masks, size, "masks")
    if size not in (None, masks.shape):
        raise DcnetError(f"The masks are {masks.shape}, but the size is {size}.")
    return masks


def _check_blocks(blocks: Shape | None, shape: Shape, blur: Spread | None) -> None:
    if blocks and max(np.multiply(blocks, shape)) > _LARGEST_SIDE_OF_BLOCKS:
        raise DcnetError(f"A side of all blocks together is at most {_LARGEST_SIDE_OF_BLOCKS}.")
    if blocks and stated_blur(blur):
        raise DcnetError("A blur mixes neighbouring blocks, so it cannot be stated with blocks.")


def _bench_numbers(layout: Layout, **numbers: float | None) -> dict[str, Any]:
    stated = parse(_BenchNumbers, {name: np.asarray(v).tolist() for name, v in numbers.items()})
    if isinstance(layout, Differences) and math.isfinite(stated.saturation or math.inf):
        raise DcnetError("Saturation acts on each half, so it cannot be undone in differences.")
    if stated.leak and any(
        a.abs().max() > 1 for n, a in layout.basis.arrays().items() if n == "matrix"
    ):
        raise DcnetError("With a leak, masks must run from 0 (off) to 1 (on). Scale them down.")
    return dict(stated)


def _sequence(
    order: Order, basis: Basis, ties: str | None, transposed: bool, phase_steps: bool
) -> Tensor:
    if phase_steps and isinstance(order, str) and order in SCAN_ORDERS:
        return wave_indices(scan_order(order, basis.shape, transposed), basis.shape)
    if isinstance(order, str) and order in ORDERS:
        sequence = fixed_order(order, basis, ties, transposed)
        if phase_steps and basis.plane_waves:
            # The steps of a frequency also measure its opposite.
            rank = sequence.argsort()
            sequence = sequence[rank[sequence] <= rank[conjugates(basis.shape)[sequence]]]
        return sequence
    if not isinstance(order, str | Path):
        return as_indices(np.asarray(order), basis, phase_steps, "order")
    if order == "variance":
        raise DcnetError("A variance order needs images: order=dcnet.variance_order(images, size).")
    if not Path(order).suffix:
        raise DcnetError(
            f"The order {order!r} is no file and none of variance, {', '.join(ORDERS)}."
        )
    return read_order(Path(order).expanduser(), basis, phase_steps)


def _count(extent: _Extent, basis: Basis, sequence: Tensor, phase_steps: bool) -> int:
    if extent.M and extent.ratio:
        raise DcnetError("Give M or ratio, not both.")
    count = extent.M or len(sequence)
    if extent.ratio:
        count = max(1, round(extent.ratio * math.prod(basis.shape) / (1 + phase_steps)))
        count = len(sequence) if phase_steps and extent.ratio == 1 else count
    if count > len(sequence):
        raise DcnetError(f"{count} patterns were asked for, but there are only {len(sequence)}.")
    return count


def _layout(
    basis: Basis, sequence: Tensor, readings: str | None, steps: int | tuple[float, ...] | None
) -> Layout:
    if steps:
        if readings:
            raise DcnetError("A phase-shifting scan has one reading for each step: omit readings=.")
        return PhaseSteps(basis, sequence, steps)
    if isinstance(basis, TiledBasis):
        if readings not in (None, "pairs"):
            raise DcnetError(f"An adaptive scan is read as pairs, not as readings={readings}.")
        return TiledPairs(basis, sequence)
    readings = readings or ("pairs" if basis.signed else "single")
    if readings not in LAYOUTS:
        raise DcnetError(f"There is no layout readings={readings}. Choose {', '.join(LAYOUTS)}.")
    return LAYOUTS[readings](basis, sequence)
