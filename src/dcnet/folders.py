"""Output folders: readable names, one config each, one command at a time, and only our files."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from dcnet.errors import DcnetError
from dcnet.presets.validation import flatten
from dcnet.storage import FORMAT_VERSION, Content, check_version, digest, write_atomically

OUTPUTS = Path("outputs")
CONFIG = "config.yaml"
_LOCK, _LEDGER = ".dcnet-lock", ".dcnet-files"

# Where files lie and which device runs do not change a result; the inputs' content does.
_INCIDENTAL = {
    "out",
    "device",
    "camera",
    "checkpoint",
    "dataset.path",
    "prior.path",
    "sampling.matrix",
    "format_version",
}


class Folder:
    """Writes files into a folder, and never replaces one that dcnet did not write there.

    A hidden ledger lists the checksum and name of everything written. A file that is not listed
    with its present checksum is the user's: their own, or one of ours that they have edited.

    Attributes:
        config: the settings that the folder is claimed for.
    """

    def __init__(self, path: Path, config: Mapping[str, Any] | None = None) -> None:
        self.path, self.config = path, dict(config or {})
        ledger = path / _LEDGER
        self._written = set(ledger.read_bytes().splitlines() if ledger.is_file() else ())

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def reserve(self, *patterns: str) -> None:
        """Stop, before any work, if a file that matches one of the glob `patterns` is not ours."""
        for pattern in patterns:
            for path in self.path.glob(pattern):
                self._check_is_ours(path.relative_to(self.path).as_posix())

    def write(self, name: str, content: Content, sync: bool = True) -> None:
        """Write the file `name` in one step. `sync` waits until it is on the disk."""
        content = content.encode() if isinstance(content, str) else content
        self._check_is_ours(name)
        entry = _entry(hashlib.sha256(content).hexdigest(), name)
        if entry not in self._written:
            # The entry goes first, so that a kill never leaves a file of ours unlisted.
            self.path.mkdir(parents=True, exist_ok=True)
            with (self.path / _LEDGER).open("ab") as ledger:
                ledger.write(b"\n" + entry)
            self._written.add(entry)
        write_atomically(self.path / name, content, sync)

    def write_all(self, files: Mapping[str, Content], sync: bool = True) -> None:
        """Write several files, or none if one of their names is taken."""
        for name in files:
            self._check_is_ours(name)
        for name, content in files.items():
            self.write(name, content, sync)

    def remove(self, name: str) -> None:
        """Delete the file `name` if it is there and is ours."""
        if self._is_ours(name):
            (self.path / name).unlink()

    def _is_ours(self, name: str) -> bool:
        path = self.path / name
        if path.is_symlink() or not path.is_file():
            return False
        with path.open("rb") as file:
            return _entry(hashlib.file_digest(file, "sha256").hexdigest(), name) in self._written

    def _check_is_ours(self, name: str) -> None:
        path = self.path / name
        if (path.exists() or path.is_symlink()) and not self._is_ours(name):
            raise DcnetError(
                f"{path} would be replaced, but dcnet did not write it, or it has been changed "
                "since. Move it, or choose another folder."
            )


def _entry(checksum: str, name: str) -> bytes:
    return f"{checksum} {name}".encode()


def _identity(config: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in flatten(config).items()
        if value is not None and re.sub(r"^runs\.\d+\.", "", key) not in _INCIDENTAL
    }


def folder_name(words: list[str], config: Mapping[str, Any]) -> str:
    """The words, made safe for a path, and a short hash of everything that shapes the result."""
    return re.sub(r"[^\w.]+", "-", "-".join([*words, digest(_identity(config))[:6]])).lstrip(".-")


def _holds(folder: Path, config: Mapping[str, Any]) -> bool:
    """Whether `folder` already holds this config's work. It is an error if it holds other work."""
    path = folder / CONFIG
    if not path.exists():
        return False
    try:
        found = yaml.safe_load(path.read_text(encoding="utf-8"))
    except yaml.YAMLError, UnicodeError:
        found = None
    if not isinstance(found, dict) or "format_version" not in found:
        raise DcnetError(f"{path} is damaged, or is not dcnet's. Choose another out= folder.")
    check_version(path, found["format_version"])
    stored, wanted = _identity(found), _identity(config)
    # The inputs come last: a changed setting explains a changed input, and not the reverse.
    for key in sorted([*wanted, *stored], key=lambda key: key.startswith("inputs.")):
        if stored.get(key) != wanted.get(key):
            change = f"{key}={stored.get(key)}, not {wanted.get(key)}"
            if key.startswith("inputs."):
                change = f"the {key.removeprefix('inputs.')} changed"
            raise DcnetError(
                f"{folder} holds a run with other settings ({change}). Choose another out= folder."
            )
    return True


def _remove_unused(path: Path) -> None:
    with suppress(OSError):
        (path / _LEDGER).unlink()
        (path / _LOCK).unlink()
        path.rmdir()


@contextmanager
def claim(path: Path, config: Mapping[str, Any], *outputs: str) -> Iterator[Folder]:
    """Hold the folder `path` for this config, against other commands and other configs.

    Args:
        outputs: glob patterns of the files that the command will write, or will take for its own
            finished work. The claim fails if one of them is not ours.
    """
    is_new = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / _LOCK).acquire(blocking=False)
    except Timeout:
        raise DcnetError(f"Another command is working in {path}. Wait for it to end.") from None
    with lock:
        folder = Folder(path, config)
        if fresh := not _holds(path, config):
            folder.reserve(*outputs)
            before = set(path.iterdir())
            record = {"format_version": FORMAT_VERSION, **config}
            folder.write(CONFIG, yaml.safe_dump(record, sort_keys=False, allow_unicode=True))
        try:
            yield folder
        except DcnetError:
            # A mistake that left no work must not stop the corrected command.
            if fresh and {p.name for p in set(path.glob("[!.]*")) - before if p.is_file()} == {
                CONFIG
            }:
                folder.remove(CONFIG)
                if is_new and not any(path.glob("[!.]*")):
                    _remove_unused(path)
            raise
