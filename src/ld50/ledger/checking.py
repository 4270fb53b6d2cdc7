"""Hold a store's rows, or a copy's, against what was signed."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from hashlib import sha256
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ld50.arrays import Ints
from ld50.data.stream import Remarks, parquet_blocks, raw_blocks
from ld50.errors import DataError, LedgerError
from ld50.ledger.columns import Columns
from ld50.ledger.entries import Batch
from ld50.ledger.rows import Index, indexed, partners
from ld50.ledger.skipped_lines import describe_unsigned_lines, track_headers
from ld50.ledger.store import Store

UNREADABLE = (OSError, ValueError, LookupError, TypeError, DataError, pa.ArrowException)
Change = dict[str, Any]


@dataclass
class Changes:
    """`row` is a position in the copy or the batch's file; of a missing row, as signed."""

    altered: list[Change] = field(default_factory=list)
    missing: list[Change] = field(default_factory=list)
    inserted: list[Change] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def note(self, missing: list[Change], inserted: list[Change]) -> None:
        """A missing row and an inserted one with the same key are one altered row."""
        waiting: dict[str | None, list[Change]] = {}
        for change in reversed(missing):
            waiting.setdefault(change["key"], []).append(change)
        for change in inserted:
            if change["key"] is not None and waiting.get(change["key"]):
                self.altered.append(waiting[change["key"]].pop() | {"row": change["row"]})
            else:
                self.inserted.append(change)
        left = {id(change) for changes in waiting.values() for change in changes}
        self.missing += [change for change in missing if id(change) in left]


@dataclass(frozen=True)
class Checker:
    store: Store
    columns: Columns
    key: str | None

    def stored(self, number: int, keep: list[Any] | None = None, salvage: bool = False) -> Index:
        """Of the rows in a batch's file, which go into `keep`; of none if it cannot be read.

        To `salvage` is to pass over columns that were added to it.
        """

        def parts() -> Iterator[Index]:
            blocks = parquet_blocks(self.store.rows(number), "a batch")
            if salvage:
                names = list(self.columns.kinds)
                blocks = (replace(block, cells=block.cells.select(names)) for block in blocks)
            for cells, index in indexed(blocks, self.columns, self.key):
                if keep is not None:
                    keep.append(cells)
                yield index

        try:
            return Index.joined(parts())
        except UNREADABLE:
            if keep is not None:
                keep.clear()
            return Index.joined([])

    def signed(self, batch: Batch) -> Index | None:
        """From the index file, if it is what the party signed."""
        try:
            index = Index.read(self.store.index(batch.number))
            return index if is_signed(index, batch) else None
        except UNREADABLE:
            return None

    def batch(self, batch: Batch, changes: Changes, keep: list[Any] | None = None) -> Ints:
        """Where in the file each signed row is; -1 if nowhere."""
        found, index = self.stored(batch.number, keep), self.signed(batch)
        about = {"batch": batch.number, "party": batch.entry.party}
        if index is None:
            index = found if is_signed(found, batch) else None
            lost = "" if index else ", and its rows are not as signed; which ones cannot be told"
            changes.problems.append(
                f"Batch {batch.number} of {batch.entry.party}: its index is damaged{lost}."
            )
        if index is None:
            return np.empty(0, int)
        places = partners(index.digests, found.digests)
        changes.note(
            _listed(index, np.flatnonzero(places < 0), about),
            _listed(found, _unused(places, len(found)), about),
        )
        return places

    def copy(self, batches: list[Batch], data: Any, changes: Changes) -> None:
        """An export's column of parties is checked too."""
        source = self.columns.source
        remarks = Remarks()
        tracked = track_headers(raw_blocks(data, remarks), self.columns, remarks)
        blocks = indexed(tracked, self.columns, self.key, (source,))
        first = next(blocks, None)
        named = first is not None and source in first[0].column_names
        found = Index.joined(
            _of_parties(index, cells[source].to_pandas()) if named else index
            for cells, index in chain([first] if first else [], blocks)
        )

        def signed(batch: Batch) -> Index:
            index = self.signed(batch) or self.stored(batch.number)
            if not is_signed(index, batch):
                raise LedgerError(
                    f"Batch {batch.number} is damaged in the ledger itself, so no copy can be "
                    "checked. Restore it first."
                )
            return _of_parties(index, pd.Series([batch.entry.party])) if named else index

        batches = sorted(batches, key=lambda batch: batch.withdrawn)  # equal rows match these last
        every = Index.joined(map(signed, batches))
        places, start, missing = partners(every.digests, found.digests), 0, []
        extra = _listed(found, _unused(places, len(found)), {"batch": None, "party": None})
        for batch in batches:
            about: Change = {"batch": batch.number, "party": batch.entry.party}
            own = places[start : start + (batch.entry.rows or 0)]
            if batch.withdrawn:
                changes.inserted += _listed(
                    found, np.sort(own[own >= 0]), about | {"withdrawn": True}
                )
            else:
                missing += _listed(every, start + np.flatnonzero(own < 0), about, start)
            start += len(own)
        changes.note(missing, extra)
        changes.problems += describe_unsigned_lines(remarks, [batch.entry for batch in batches])


def is_signed(index: Index, batch: Batch) -> bool:
    return len(index) == batch.entry.rows and index.digest == batch.entry.index


def _unused(places: Ints, size: int) -> Ints:
    free = np.ones(size + 1, bool)
    free[places] = False
    return np.flatnonzero(free[:-1])


def _listed(index: Index, rows: Ints, about: Change, start: int = 0) -> list[Change]:
    return [
        about | {"row": row - start, "key": key}
        for row, key in zip(rows.tolist(), index.key_of(rows), strict=True)
    ]


def _of_parties(index: Index, parties: pd.Series) -> Index:
    codes, names = pd.factorize(parties, use_na_sentinel=False)
    marks = np.array([list(sha256(str(name).encode()).digest()) for name in names], np.uint8)
    return Index(index.digests ^ marks[codes], index.keys)
