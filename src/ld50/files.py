"""Write files whole or not at all, and never over an input."""

import hashlib
import json
import os
import platform
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from ld50.errors import SettingError

TEMPORARY_PREFIX = ".ld50-tmp-"

type OwnerCheck = Callable[[Path], bool]  # Whether ld50 wrote this existing file.


@contextmanager
def replacing(path: Path, durable: bool = False, staging: Path | None = None) -> Iterator[Path]:
    """A scratch path, with the same name, that becomes `path` if the block finishes.

    A `durable` file is on the disk by then, and so outlasts a loss of power. The scratch path lies
    below `staging`, by default the directory of `path`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    staging = staging or path.parent
    host_prefix = f"{TEMPORARY_PREFIX}{zlib.crc32(platform.node().encode()):08x}-"
    _remove_abandoned_directories(staging, host_prefix)
    with TemporaryDirectory(prefix=f"{host_prefix}{os.getpid()}-", dir=staging) as folder:
        scratch = Path(folder) / path.name
        yield scratch
        if durable:
            _flush(scratch)
        scratch.replace(path)
    if durable and os.name == "posix":
        _flush(path.parent)


def _remove_abandoned_directories(staging: Path, host_prefix: str) -> None:
    """Remove the temporary directories of killed processes of this host."""
    for directory in staging.glob(f"{host_prefix}*"):
        process_id = directory.name.removeprefix(host_prefix).partition("-")[0]
        if process_id.isdecimal() and not psutil.pid_exists(int(process_id)):
            shutil.rmtree(directory, ignore_errors=True)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_bytes(
    path: Path, content: bytes, durable: bool = False, staging: Path | None = None
) -> None:
    with replacing(path, durable, staging) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def protect(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    """Refuse outputs that are inputs, by any name or link."""
    existing = [path for path in outputs if path.exists()]
    for source in inputs:
        for path in existing:
            if path.samefile(source):
                raise SettingError(f"{path} is an input, and would be lost. Choose another --out.")


def spare(path: Path, is_ours: OwnerCheck = lambda path: False) -> None:
    """Refuse to write over anything but an earlier result of the same kind."""
    if path.exists() and not (path.is_file() and is_ours(path)):
        raise SettingError(f"{path} exists and would be lost. Choose another --out.")


def find_unused_path(get_path: Callable[[int], Path]) -> Path:
    """Return `get_path(number)` for the first number from 1 whose path does not exist."""
    return next(path for path in map(get_path, count(1)) if not path.exists())


def back_up_file(path: Path) -> None:
    """Rename an existing `path` to the first unused name `NAME.N.bak`."""
    if path.exists():
        path.rename(find_unused_path(lambda number: path.with_name(f"{path.name}.{number}.bak")))


def has_prefix(path: Path, *prefixes: str) -> bool:
    """Test whether the file starts with one of `prefixes`."""
    with path.open("rb") as stream:
        return stream.read(1024).startswith(tuple(prefix.encode() for prefix in prefixes))


def read_json_object(path: Path) -> dict[str, Any]:
    """Return the JSON object in the file, or an empty one if it holds none."""
    try:
        content = json.loads(path.read_bytes())
    except OSError, ValueError, RecursionError:
        return {}
    return content if isinstance(content, dict) else {}


def claim(folder: Path, outputs: Mapping[str, OwnerCheck], inputs: Iterable[Path] = ()) -> None:
    """Make a directory for `outputs`. Refuse if one is an input, or was not written by ld50."""
    protect(inputs, [folder / name for name in outputs])
    for name, is_ours in outputs.items():
        spare(folder / name, is_ours)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SettingError(f"Cannot make the folder {folder}: {error.strerror}.") from error
