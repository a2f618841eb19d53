"""Files that survive a kill: atomic writes, format versions and the cache folder."""

import hashlib
import io
import json
import logging
import mmap
import os
import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from dcnet.errors import DcnetError

FORMAT_VERSION = 1

Content = bytes | str

log = logging.getLogger(__name__)


class DamagedFile(DcnetError):
    """A file that cannot be read back whole."""


def digest(*parts: object) -> str:
    """A stable hexadecimal name for JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def array_digest(*arrays: Any) -> str:
    """A hexadecimal name for the content of arrays or tensors."""
    content = hashlib.sha256()
    for array in arrays:
        content.update(np.ascontiguousarray(array).data)
    return content.hexdigest()[:16]


def file_stamp(path: Path) -> tuple[int, ...]:
    """Numbers that change whenever the file does, for remembering what was read from it."""
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def file_digest(path: Path) -> str:
    """A hexadecimal name for a file's content. A sweep asks often, and reads it once."""
    return _digest_content(path, file_stamp(path))


@cache
def _digest_content(path: Path, stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


@cache
def code_digest(*parts: str) -> str:
    """A name for the source of these subpackages, so that stored work does not outlive its code."""
    root = Path(__file__).parent
    files = [file for part in parts for file in sorted((root / part).rglob("*.*"))]
    sources = [file for file in files if file.suffix in (".py", ".csv", ".jinja")]
    return digest([file_digest(file) for file in [*sorted(root.glob("*.py")), *sources]])


@contextmanager
def replacing(path: Path, sync: bool = True) -> Iterator[IO[bytes]]:
    """A file that replaces `path` in one step, so that a reader never sees a part of it.

    Callers hold the folder's or the cache entry's lock. The temporary name can then be fixed,
    and what a killed writer leaves is overwritten by the next one.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            if sync:
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise DcnetError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_atomically(path: Path, content: Content, sync: bool = True) -> None:
    """Replace `path` with `content`; text is UTF-8."""
    with replacing(path, sync) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def check_version(path: Path, version: object) -> None:
    """Refuse a file that has no format version, or one newer than this release reads."""
    if not isinstance(version, int | np.integer):
        raise DamagedFile(f"{path} was not written by dcnet: it has no format version.")
    if version > FORMAT_VERSION:
        raise DcnetError(
            f"{path} has format version {version}; this dcnet reads up to {FORMAT_VERSION}. "
            "Upgrade dcnet."
        )


def as_hdf5(arrays: Mapping[str, Any], attributes: Mapping[str, Any]) -> bytes:
    """The content of a file of checksummed arrays and root attributes, with the format version."""
    # HDF5 does not recover from a failed write, so it never sees the disk.
    buffer = io.BytesIO()
    with h5py.File(buffer, "w", libver=("v110", "v110")) as file:
        file.attrs.update({"format_version": FORMAT_VERSION, **attributes})
        for name, values in arrays.items():
            array = np.asarray(values)
            # Deflate at level 0 adds only its checksum. HDF5's own cannot tell 0x0000 from 0xFFFF.
            checksum = {"compression": "gzip", "compression_opts": 0}
            file.create_dataset(name, data=array, **checksum if array.ndim and array.size else {})
    return buffer.getvalue()


def _check_text_heaps(path: Path) -> None:
    """HDF5 keeps text in heaps without checksums, and loops for ever on an entry of no length."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        start = -1
        while (start := content.find(b"GCOL\x01", start + 1)) >= 0:
            place = start + 16
            end = min(len(content), start + int.from_bytes(content[start + 8 : place], "little"))
            while place + 16 <= end:
                index, length = struct.unpack_from("<H6xQ", content, place)
                step = 16 + (length + 7) // 8 * 8 if index else length
                if not 0 < step <= end - place:
                    raise ValueError("a text heap is damaged")
                place += step


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open a file of `as_hdf5`. A failure to read within the block becomes `DamagedFile`."""
    if not path.is_file():
        raise DcnetError(f"There is no file {path}.")
    try:
        _check_text_heaps(path)
        with h5py.File(path, "r", locking=False) as file:
            check_version(path, file.attrs.get("format_version"))
            yield file
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise DamagedFile(f"{path} is damaged or of another kind: {error}") from error


def cache_folder() -> Path:
    """`DCNET_CACHE`, or the platform's cache folder for this user."""
    return Path(os.environ.get("DCNET_CACHE") or user_cache_path("dcnet"))


def cached[T](name: str, write: Callable[[Path], None], read: Callable[[Path], T]) -> T:
    """Read a cache entry, first writing it if it is missing or damaged.

    Of several processes that miss the same entry, one writes it and the others wait.
    """
    path = cache_folder() / name
    if path.exists():
        try:
            return read(path)
        except DcnetError as error:
            if isinstance(error.__cause__, MemoryError):
                raise
            log.warning("The cached file %s is damaged; computing it again.", path)
            path.unlink(missing_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{name}.lock")):
        if not path.exists():
            write(path)
    return read(path)
