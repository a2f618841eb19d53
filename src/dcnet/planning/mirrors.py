"""Masks as the frames that a mirror device takes."""

from dataclasses import dataclass

import numpy as np

from dcnet.errors import DcnetError
from dcnet.optics.bases import Shape
from dcnet.presets.validation import Placement, parse

MASKS_IN_A_PACKED_IMAGE = 24
# Texas Instruments count the bit planes from G0 to G7, then R0 to R7, then B0 to B7.
_GREEN_RED_BLUE = [1, 0, 2]


@dataclass(frozen=True)
class Mirrors:
    """A mirror device, and where masks lie on it. Each pair is (across, down), as makers quote it.

    Example:
        >>> Mirrors((1024, 768)).frames(np.ones((2, 64, 64))).shape
        (2, 768, 1024)

    Attributes:
        size: its mirrors.
        scale: the mirrors along each side of one pixel, or one number for both. By default, as
            many as fit. Where mirrors lie in diamonds, a square is twice as many down as across.
        offset: the first mirror of a mask, from the top left. By default masks are centred.
    """

    size: tuple[int, int]
    scale: int | tuple[int, int] | None = None
    offset: tuple[int, int] | None = None

    def place(self, shape: Shape) -> tuple[tuple[int, int], tuple[int, int]]:
        """The scale and the offset of masks of `shape` (h, w)."""
        given = {"mirrors": self.size, "scale": self.scale, "offset": self.offset}
        stated = parse(Placement, {key: np.asarray(value).tolist() for key, value in given.items()})
        assert stated.mirrors
        columns, rows = stated.mirrors
        largest = max(1, min(columns // shape[1], rows // shape[0]))
        across, down = stated.scale or (largest, largest)
        spare = columns - shape[1] * across, rows - shape[0] * down
        left, top = stated.offset or (0, 0)
        if left > spare[0] or top > spare[1]:
            raise DcnetError(
                "The masks are larger than the device: at scale="
                + (f"{across}" if across == down else f"[{across},{down}]")
                + (f" and offset=[{left},{top}]" if stated.offset else "")
                + f" they need {left + shape[1] * across} x {top + shape[0] * down} mirrors, and "
                f"it has {columns} x {rows}."
            )
        return (across, down), stated.offset or (spare[0] // 2, spare[1] // 2)

    def in_words(self, shape: Shape) -> str:
        (across, down), (left, top) = self.place(shape)
        return (
            f"On the {self.size[0]} x {self.size[1]} device, a pixel is {across} x {down} mirrors, "
            f"and the masks start {left} from the left and {top} from the top."
        )

    def frames(self, masks: np.ndarray) -> np.ndarray:
        """Masks (K, h, w) from 0 to 1, as bytes (K, rows, columns) from 0 (off) to 255 (on).

        ViALUX's ALP takes these: its mirrors follow a byte's top bit.
        """
        masks = _checked(masks)
        if masks.dtype.kind == "f":
            return self._spread(np.rint(255 * masks).astype(np.uint8))
        return self._spread(masks.astype(np.uint8) * np.uint8(255))

    def packed(self, masks: np.ndarray) -> np.ndarray:
        """Masks (K, h, w) of 0 and 1, as RGB images (⌈K / 24⌉, rows, columns, 3) of 24 bit planes.

        Texas Instruments' LightCrafters take these. Planes that are left over are all off.
        """
        masks = _checked(masks)
        if masks.dtype.kind == "f" and (np.rint(255 * masks) % 255).any():
            raise DcnetError("Packed images hold only masks of 0 and 1, and these are grey.")
        bits = np.pad(masks > 0.5, [(0, -len(masks) % MASKS_IN_A_PACKED_IMAGE), (0, 0), (0, 0)])
        channels = np.packbits(bits, 0, bitorder="little")
        spread = self._spread(channels).reshape(-1, 3, *self.size[::-1])
        return np.stack([spread[:, channel] for channel in _GREEN_RED_BLUE], -1)

    def _spread(self, pixels: np.ndarray) -> np.ndarray:
        (across, down), (left, top) = self.place((pixels.shape[1], pixels.shape[2]))
        frames = np.zeros((len(pixels), *self.size[::-1]), np.uint8)
        rows = pixels.repeat(across, 2)
        for row in range(down):
            lines = slice(top + row, top + down * pixels.shape[1], down)
            frames[:, lines, left : left + rows.shape[2]] = rows
        return frames


def _checked(masks: np.ndarray) -> np.ndarray:
    masks = np.asarray(masks)
    if masks.ndim != 3 or not masks.size:
        raise DcnetError(f"Masks of shape {masks.shape} are not (masks, height, width).")
    if not -1e-3 < masks.min() <= masks.max() < 1 + 1e-3:
        raise DcnetError("A mirror shows only values from 0 to 1. Scale the masks down.")
    return masks
