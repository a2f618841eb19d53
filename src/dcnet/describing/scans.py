"""The camera of an adaptive scan, and the files of its passes."""

from dataclasses import replace

import numpy as np

from dcnet.arranging.arrangement import arrange
from dcnet.describing import causes
from dcnet.errors import DcnetError
from dcnet.optics.camera import Camera
from dcnet.optics.facts import CameraFacts
from dcnet.optics.tiles import TiledPairs
from dcnet.readers.recording import Recording


def pass_lengths(facts: CameraFacts) -> list[int]:
    """The readings of each pass of an adaptive scan's camera. Other cameras have none."""
    layout = Camera(**facts.known()).layout if facts.tile else None
    if not isinstance(layout, TiledPairs):
        return []
    return np.diff([0, *layout.later_passes, layout.reading_count]).tolist()


def joined_passes(recordings: list[Recording], facts: CameraFacts) -> Recording | None:
    """One file for each pass of the camera, as one recording. None if they are not such files."""
    lengths = pass_lengths(facts)
    if len(lengths) < 2:
        return None
    parts: list[Recording] = []
    for recording, length in zip(recordings, lengths, strict=False):
        part = arrange(recording, replace(facts, order=None, M=length // 2))
        if not parts and part.values.shape[-1] == sum(lengths):
            return None
        parts.append(part)
    if (found := [part.values.shape[-1] for part in parts]) != lengths or recordings[len(parts) :]:
        raise DcnetError(
            f"The camera's {len(lengths)} passes take {lengths} readings, but the "
            f"{len(recordings)} files hold {found}. Name one file for each pass, in their order."
        )
    if len({(*part.values.shape[:2], part.monitor is None) for part in parts}) > 1:
        raise DcnetError("The passes differ in their frames, their spectral bins or their monitor.")
    monitors = [part.monitor for part in parts if part.monitor is not None]
    return replace(
        parts[0],
        values=np.concatenate([part.values for part in parts], -1),
        monitor=np.concatenate(monitors, -1) if monitors else None,
        stated=parts[0].stated.unordered(),
    )


def camera_of_scan(known: CameraFacts, stated: Camera | None, count: int) -> Camera:
    """The camera of `count` readings. Unless its M is stated, it is as long as they are."""
    camera = stated or Camera(**known.known())
    if not known.M and count < camera.reading_count:
        camera = camera.changed(M=max(1, count // 2))
    if camera.reading_count != count:
        in_passes = count in pass_lengths(camera.facts)
        raise DcnetError(
            f"These {count} readings are only one pass of the camera's {camera.reading_count}. "
            "Name the files of all its passes, in their order; to reconstruct, with combine=true."
            if in_passes
            else causes.miscount(count, camera.reading_count, 2)
        )
    return camera
