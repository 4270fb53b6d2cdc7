"""What ld50 refuses at once, because it would otherwise fail late."""

from contextlib import suppress
from pathlib import Path

import psutil

from ld50.errors import DataError

MAX_COLUMNS = 5000
MEMORY_SHARE = 0.5  # a table takes up to its unpacked size again while it is read


def total() -> float:
    """The machine's memory, or the container's."""
    found = [psutil.virtual_memory().total]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            found.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(found)


def available() -> float:
    return min(psutil.virtual_memory().available, total() - psutil.Process().memory_info().rss)


def check_columns(count: int, name: str) -> None:
    if count > MAX_COLUMNS:
        raise DataError(
            f"{name} has {count:,} columns; the limit is {MAX_COLUMNS:,}. Keep fewer columns. If "
            "each column is a record, transpose the table."
        )


def check_size(unpacked_bytes: float, name: str) -> None:
    limit = MEMORY_SHARE * total()
    if unpacked_bytes > limit:
        raise DataError(
            f"{name} unpacks to about {unpacked_bytes / 1e9:,.1f} GB; the limit is half of this "
            f"machine's memory, {limit / 1e9:,.1f} GB. `assess` and `inspect` can take a --sample "
            "ROWS of a CSV or Parquet file."
        )
