"""An input file whose content cannot change between two uses."""

import hashlib
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from ld50.errors import DataError


class InputFile:
    """A file that is read into memory once or, if `in_memory` is false, checked at each use."""

    def __init__(self, path: Path, in_memory: bool) -> None:
        self.path, self._absolute_path, self._content = path, path.absolute(), None
        status = path.stat()
        self.size, self._signature = status.st_size, _get_signature(status)
        if in_memory:
            with self.open() as stream:
                content = stream.read()
            self._content = content

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Yield a stream of the content. Raise `DataError` if the file on disk has changed."""
        if self._content is not None:
            yield io.BytesIO(self._content)
            return
        with self._absolute_path.open("rb") as stream:
            self._check_unchanged()
            try:
                yield stream
            finally:
                self._check_unchanged()

    @cached_property
    def sha256(self) -> str:
        with self.open() as stream:
            source: Any = stream
            return hashlib.file_digest(source, "sha256").hexdigest()

    def _check_unchanged(self) -> None:
        if _get_signature(self._absolute_path.stat()) != self._signature:
            raise DataError(
                f"{self.path} changed while ld50 was using it. Run again on a file that is "
                "no longer being written."
            )


def _get_signature(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
