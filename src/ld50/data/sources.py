"""From paths to the streams that hold tables: folders are listed, archives unpacked."""

import bz2
import gzip
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from types import SimpleNamespace
from typing import IO, Any

from ld50.data.input_file import InputFile
from ld50.data.limits import check_size
from ld50.errors import DataError

PACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh9": bz2, b"\xfd7zXZ": lzma}
TABLE_ENDINGS = {
    *(".csv", ".tsv", ".txt", ".data", ".log", ".labeled", ".arff", ".jsonl", ".ndjson"),
    *(".parquet", ".feather", ".arrow", ".xlsx", ".gz", ".bz2", ".xz", ".zip"),
}
NOT_TABLES = re.compile(r"(?i)(readme|licen[sc]e)(\..*)?|(\.|~\$|_).*")
PROBE_BYTES = 1 << 23
MAX_IN_MEMORY_BYTES = 1 << 26


@dataclass(frozen=True)
class Part:
    """One table's bytes."""

    name: str
    file: InputFile
    size: float  # unpacked; an estimate for a compressed stream
    open: Callable[[], AbstractContextManager[IO[bytes]]]


def find_parts(paths: Sequence[Path], retain: bool = False) -> tuple[list[Part], list[str]]:
    """Return the tables, and the names of the other files among them.

    The files are read into memory if they are small, or if `retain` is true.
    """
    files: list[Path] = []
    others: list[str] = []
    for path in paths:
        if not path.exists():
            raise DataError(f"There is no file {path}. Check the path.")
        if is_ledger(path):
            raise DataError(
                f"{path} is a ledger, which cannot stand here. Give what `ld50 ledger export` "
                "writes."
            )
        if path.is_dir():
            inside = {str(f.relative_to(path)): f for f in sorted(path.rglob("*")) if f.is_file()}
            files += [inside[name] for name in _tables_among(list(inside), path, others)]
        elif path.is_file():
            files.append(path)
        else:
            raise DataError(f"{path} is a pipe or a device. Save it to a file first.")
    total_bytes = sum(path.stat().st_size for path in files)
    if retain:
        check_size(total_bytes, str(paths[0]))
    in_memory = retain or total_bytes <= MAX_IN_MEMORY_BYTES
    parts = [part for path in files for part in _parts_of(InputFile(path, in_memory), others)]
    return parts, others


def is_ledger(path: Path) -> bool:
    """By any trace, so that a damaged ledger is not read as a folder of tables."""
    first = (path / "entries" / "00000000.note").exists()
    return first or any(path.glob("entries/*.note")) or any(path.glob("batches/*.index"))


def _tables_among(names: list[str], place: Path, others: list[str]) -> list[str]:
    tables = [
        name
        for name in names
        if PurePath(name).suffix.lower() in TABLE_ENDINGS
        and not any(NOT_TABLES.fullmatch(part) for part in PurePath(name).parts)
        and "ld50-results" not in name
    ]
    if not tables:
        raise DataError(f"{place} holds no table. Name the file itself, unpacked.")
    others += [name for name in names if name not in tables]
    return tables


def _parts_of(file: InputFile, others: list[str]) -> list[Part]:
    path = file.path
    with file.open() as stream:
        start = stream.read(8)
        stream.seek(0)
        packer = next((module for sign, module in PACKERS.items() if start.startswith(sign)), None)
        if packer:
            # Limit reads to 4096 bytes, so that tell() excludes the decompressor's read-ahead.
            limited = SimpleNamespace(read=lambda count: stream.read(min(count, 4096)))
            size = len(packer.open(limited).read(PROBE_BYTES)) * file.size / stream.tell()
            return [Part(path.name, file, size, partial(_open_compressed, file, packer.open))]
        if not start.startswith(b"PK\x03\x04"):
            return [Part(path.name, file, file.size, file.open)]
        with zipfile.ZipFile(stream) as archive:
            members = archive.infolist()
    sizes = {member.filename: member.file_size for member in members if not member.is_dir()}
    if "xl/workbook.xml" in sizes:
        return [Part(path.name, file, sum(sizes.values()), file.open)]
    names = list(sizes) if len(sizes) == 1 else _tables_among(sorted(sizes), path, others)
    return [Part(PurePath(n).name, file, sizes[n], partial(_open_member, file, n)) for n in names]


@contextmanager
def _open_compressed(file: InputFile, decompress: Callable[..., Any]) -> Iterator[IO[bytes]]:
    with file.open() as compressed, decompress(compressed) as stream:
        yield stream


@contextmanager
def _open_member(file: InputFile, name: str) -> Iterator[IO[bytes]]:
    with file.open() as compressed, zipfile.ZipFile(compressed) as archive:
        if archive.getinfo(name).flag_bits & 1:
            raise DataError(f"{file.path} needs a password. Unpack it first.")
        with archive.open(name) as stream:
            yield stream
