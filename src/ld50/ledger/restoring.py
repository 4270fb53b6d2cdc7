"""Put back what was signed, from any replica. Only bytes whose digests match are taken."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from ld50.data.stream import parquet_blocks, raw_blocks
from ld50.data.table import counted
from ld50.errors import LedgerError
from ld50.files import write_bytes
from ld50.ledger.checking import UNREADABLE, Changes, Checker, is_signed
from ld50.ledger.columns import Columns
from ld50.ledger.entries import Batch, History
from ld50.ledger.keys import PublicKey
from ld50.ledger.rows import Index, indexed, join_tables, partners
from ld50.ledger.store import STALE, Store
from ld50.ledger.writing import row_key


def restore(store: Store, replicas: Sequence[Any], owner: PublicKey | None) -> list[str]:
    """What was mended. Each file that is replaced is kept in `replaced/`."""
    for path in (Path(r) for r in replicas if isinstance(r, str | PathLike)):
        if not path.exists():
            raise LedgerError(f"There is no replica {path}. Check the path.")
    ledgers = [
        Store(Path(r))
        for r in replicas
        if isinstance(r, str | PathLike) and Store(Path(r)).exists()
    ]
    tables = [
        r for r in replicas if not (isinstance(r, str | PathLike) and Store(Path(r)) in ledgers)
    ]
    with store.locked():
        done = _restore_log(store, ledgers, owner)
        history = store.history()[0]
        state = history.state
        copies_of_schema = (each.columns(state) for each in (store, *ledgers))
        columns = next(filter(None, chain(copies_of_schema, _rebuilt(store, history))), None)
        if columns is None or (owner and history.entries[0].key != str(owner)):
            return done
        if store.columns(state) is None:
            store.set_aside(store.schema)
            write_bytes(store.schema, bytes(columns), durable=True)
            done.append("Restored the schema.")
        checkers = [Checker(each, columns, row_key(state, columns)) for each in (store, *ledgers)]
        damaged = [batch for batch in history.batches() if _is_damaged(checkers[0], batch)]
        copies = [_read_copy(checkers[0], table) for table in tables if damaged]
        return done + [
            line for batch in damaged if (line := _restore_batch(batch, checkers, copies))
        ]


def _rebuilt(store: Store, history: History) -> Iterator[Columns]:
    """The signed schema, where the types in a batch's file give it."""
    for batch in history.batches():
        with suppress(*UNREADABLE):
            for block in islice(parquet_blocks(store.rows(batch.number), "a batch"), 1):
                guesses = (Columns.guess(replace(block, headed=h)) for h in (True, False))
                yield from (each for each in guesses if each.digest == history.state.columns)


def _restore_log(store: Store, ledgers: list[Store], owner: PublicKey | None) -> list[str]:
    """A replica's log is taken if it goes on from all that is valid here."""
    done = []
    for ledger in ledgers:
        ours, theirs = store.history()[0], ledger.history()[0]
        size = ours.state.size
        if theirs.state.size > size and _continues(theirs, ours, owner):
            for number in range(size, theirs.state.size):
                path, note = store.entry(number), theirs.notes[number]
                if not path.exists() or path.read_bytes() != note:
                    store.set_aside(path)
                    write_bytes(path, note, durable=True, staging=store.folder)
                    done.append(f"Restored entry {number} from {ledger.folder}.")
    history, problems = store.history()
    if problems == [STALE]:
        store.set_aside(store.shortcut)
        store.remember(history.state)
        done.append("Rebuilt state.json.")
    return done


def _continues(theirs: History, ours: History, owner: PublicKey | None) -> bool:
    if owner is not None and theirs.entries[0].key != str(owner):
        return False
    return theirs.departure(ours.state.checkpoint) is None if ours.entries else owner is not None


def _is_damaged(checker: Checker, batch: Batch) -> bool:
    checker.batch(batch, changes := Changes())
    return bool(changes)


def _read_copy(checker: Checker, table: Any) -> tuple[list[Any], Index]:
    columns = checker.columns
    parts = list(indexed(raw_blocks(table), columns, checker.key, (columns.source,)))
    return [cells.select(list(columns.kinds)) for cells, _ in parts], Index.joined(
        i for _, i in parts
    )


def _restore_batch(
    batch: Batch, checkers: list[Checker], copies: list[tuple[list[Any], Index]]
) -> str | None:
    own, number, sources = checkers[0], batch.number, []
    for position, checker in enumerate([own, *checkers]):
        cells: list[Any] = []
        sources.append((cells, checker.stored(number, cells, salvage=position > 0)))
    sources += copies
    candidates = (
        *(checker.signed(batch) for checker in checkers),
        *(found for _, found in sources),
    )
    index = next((each for each in candidates if each and is_signed(each, batch)), None)
    if index is None:
        return None
    wanted, pieces, order = np.arange(len(index)), [], []
    for cells, found in sources:
        places = partners(index.digests[wanted], found.digests)
        if (places >= 0).any():
            pieces.append(join_tables(cells).take(places[places >= 0]))
            order.append(wanted[places >= 0])
            wanted = wanted[places < 0]
    mended = []
    if own.signed(batch) is None:
        own.store.set_aside(own.store.index(number))
        with own.store.replace_file(own.store.index(number)) as scratch:
            index.write(scratch)
        mended.append("its index")
    good = int((partners(index.digests, sources[0][1].digests) >= 0).sum())
    back, strays = len(index) - len(wanted) - good, len(sources[0][1]) - good
    if pieces and (back or (strays and not len(wanted))):
        own.store.set_aside(own.store.rows(number))
        with own.store.replace_file(own.store.rows(number)) as scratch:
            pq.write_table(join_tables(pieces).take(np.argsort(np.concatenate(order))), scratch)
        mended.append(f"{counted(back, 'row')} put back, {strays:,} taken out")
    return f"Batch {number} of {batch.entry.party}: {'; '.join(mended)}." if mended else None
