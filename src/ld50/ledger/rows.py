"""Digests of rows under the signed schema, and which of two sets of digests match."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ld50.arrays import Ints
from ld50.data.canonical import Digests, encode_rows, row_digests
from ld50.data.stream import Block
from ld50.ledger.columns import Columns
from ld50.ledger.merkle import LEAF

STEP = 1 << 18


@dataclass(frozen=True)
class Index:
    """Each row's digest, which is its leaf's hash; and its key as text, if the ledger has keys."""

    digests: Digests
    keys: Any = None

    def __len__(self) -> int:
        return len(self.digests)

    @staticmethod
    def of(cells: Any, columns: Columns, key: str | None) -> Index:
        """From cells cast to the schema. Columns are hashed in the order of their names."""
        digests = row_digests([_series(cells[name]) for name in sorted(columns.kinds)], LEAF)
        return Index(
            digests,
            pa.chunked_array([pc.cast(cells[key], pa.string()).combine_chunks()]) if key else None,
        )

    @staticmethod
    def joined(parts: Iterable[Index]) -> Index:
        digests, keys = bytearray(), list[Any]()
        for part in parts:  # grown in place, so that millions of digests are not held twice
            digests += part.digests.data
            keys += [] if part.keys is None else part.keys.chunks
        return Index(
            np.frombuffer(digests, np.uint8).reshape(-1, 32),
            pa.chunked_array(keys) if keys else None,
        )

    @property
    def digest(self) -> str:
        """Of all the digests, and then of all the keys in the canonical encoding."""
        hashed = sha256(self.digests.data)
        for start in range(0, 0 if self.keys is None else len(self), STEP):
            hashed.update(b"".join(encode_rows([_series(self.keys.slice(start, STEP))])))
        return hashed.hexdigest()

    def write(self, path: Path) -> None:
        digests = pa.FixedSizeBinaryArray.from_buffers(
            pa.binary(32), len(self), [None, pa.py_buffer(self.digests)]
        )
        table = pa.table({"digest": digests} | ({} if self.keys is None else {"key": self.keys}))
        pq.write_table(
            table,
            path,
            use_dictionary=False,
            compression="none",
            write_statistics=False,
            row_group_size=STEP,
        )

    @staticmethod
    def read(path: Path) -> Index:
        def parts() -> Iterator[Index]:
            for batch in file.iter_batches(STEP):
                digests = np.frombuffer(batch["digest"].buffers()[1], np.uint8, 32 * len(batch))
                keyed = "key" in batch.column_names
                yield Index(
                    digests.reshape(-1, 32), pa.chunked_array([batch["key"]]) if keyed else None
                )

        with pq.ParquetFile(path, pre_buffer=False) as file:
            return Index.joined(parts())

    def key_of(self, rows: Ints) -> list[str | None]:
        return [None] * len(rows) if self.keys is None else self.keys.take(rows).to_pylist()


def indexed(
    blocks: Iterable[Block], columns: Columns, key: str | None, more: tuple[str, ...] = ()
) -> Iterator[tuple[Any, Index]]:
    """Each block, cast, with its index. A row that does not fit gets a digest that no row has."""
    for block in blocks:
        cells, misfits = columns.cast(block, more)
        index = Index.of(cells, columns, key)
        for rows in misfits.values():
            index.digests[rows] = 0
        yield cells, index


def partners(first: Digests, second: Digests) -> Ints:
    """For each of the first, an equal row of the second that no other has taken; else -1."""
    if first.shape == second.shape and all(
        np.array_equal(first[i : i + STEP], second[i : i + STEP])
        for i in range(0, len(first), STEP)
    ):
        return np.arange(len(first))
    found = np.full(len(first), -1)
    if not len(second):
        return found
    # Sorted by their first 8 bytes, and then compared in full.
    starts = [digests.view(np.uint64)[:, 0] for digests in (first, second)]
    orders = [np.argsort(start, kind="stable") for start in starts]
    own, other = (start[order] for start, order in zip(starts, orders, strict=True))
    for start in range(0, len(own), STEP):
        part, rows = own[start : start + STEP], orders[0][start : start + STEP]
        copy = start + np.arange(len(part)) - np.searchsorted(own, part)
        place = np.searchsorted(other, part) + copy
        candidates = orders[1][place.clip(max=len(other) - 1)]
        equal = (place < len(other)) & (first[rows] == second[candidates]).all(axis=1)
        found[rows[equal]] = candidates[equal]
    return found


def join_tables(tables: list[Any]) -> Any:
    return pa.table({n: _joined([table[n] for table in tables]) for n in tables[0].column_names})


def _joined(parts: list[Any]) -> Any:
    """Integers that meet decimals become decimals; or text, where that would round them."""
    kinds = {part.type for part in parts}
    wider = [pa.int64(), pa.uint64()] * all(map(pa.types.is_integer, kinds)) + [pa.float64()]
    for kind in kinds if len(kinds) == 1 else wider:
        with suppress(pa.ArrowInvalid):
            return pa.chunked_array([c for part in parts for c in part.cast(kind).chunks], kind)
    return _joined([part.cast(pa.string()) for part in parts])


def _series(column: Any) -> pd.Series:
    if pa.types.is_boolean(column.type):
        column = column.cast(pa.int8())
    if pa.types.is_integer(column.type) and column.null_count:
        return pd.Series(pd.arrays.ArrowExtensionArray(column))
    return column.to_pandas()
