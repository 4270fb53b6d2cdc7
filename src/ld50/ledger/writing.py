"""Sign entries and batches, and put them in a store."""

import json
import secrets
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from shutil import copyfile
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ld50.data.read import paths_of
from ld50.data.stream import Remarks, parquet_blocks, raw_blocks
from ld50.data.table import fold
from ld50.errors import DataError, LedgerError, Tampered, choices
from ld50.files import replacing, spare, write_bytes
from ld50.ledger.checking import Checker
from ld50.ledger.columns import Columns
from ld50.ledger.entries import Action, Entry, History, State
from ld50.ledger.keys import PrivateKey
from ld50.ledger.merkle import root_of
from ld50.ledger.replay import check_replay
from ld50.ledger.rows import Index, indexed
from ld50.ledger.skipped_lines import encode_skipped_lines, track_headers
from ld50.ledger.store import REMEDY, Store
from ld50.ledger.trust import TrustedStore

BUNDLE = ("entry.note", "rows.parquet", "schema.json")

type Warn = Callable[[str], None]  # gets a note on each kind of skipped line or file


class _Misfit(DataError):
    def __init__(self, column: str, message: str) -> None:
        super().__init__(message)
        self.column = column


def signed(state: State, key: PrivateKey, action: Action, /, **fields: Any) -> tuple[bytes, State]:
    """The next entry, and the state after it."""
    name = key.public.name
    entry = Entry(
        log=state.log or f"ld50/{name}/{secrets.token_hex(12)}",
        action=action,
        party=name,
        sequence=state.parties[name].entries if name in state.parties else 0,
        after=state.size,
        after_root=state.checkpoint.root.hex(),
        time=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        **fields,
    )
    note = entry.signed_by(key)
    try:
        return note, state.then(Entry.parse(note), note)
    except LedgerError as error:
        raise LedgerError(f"Cannot {action}: {error}.") from None


def add(store: Store, data: Any, key: PrivateKey, allow_repeats: bool, warn: Warn) -> int:
    """The batch's number. Its files are whole and on disk before its entry is."""
    for path in paths_of(data) or ():
        if (path / BUNDLE[0]).exists():
            raise LedgerError(f"{path} is signed already, by its party. Add it without --key.")
    with store.locked():
        state = store.head()
        for path in (store.rows(state.size), store.index(state.size)):
            store.set_aside(path)
        with store.replace_file(store.rows(state.size)) as scratch:
            note, after, columns, index = _sealed(store, state, data, key, scratch, warn)
            check_replay(
                Checker(store, columns, row_key(state, columns)), state, index, allow_repeats
            )
        _finish(store, note, after, columns, index)
        return state.size


def sign(store: TrustedStore, data: Any, key: PrivateKey, out: Path, warn: Warn) -> None:
    """A batch to hand over. The store may be any copy that has the entries and the schema."""
    spare(out)
    state = store.get_signing_state()
    with replacing(out) as folder:
        folder.mkdir()
        note, _, columns, _ = _sealed(store, state, data, key, folder / BUNDLE[1], warn)
        (folder / BUNDLE[0]).write_bytes(note)
        (folder / BUNDLE[2]).write_bytes(bytes(columns))
    store.remember_trust(state)


def accept(store: Store, bundle: Path, allow_repeats: bool) -> int:
    if not all((bundle / name).is_file() for name in BUNDLE):
        raise LedgerError(
            f"{bundle} is not what `ld50 ledger sign` wrote. To sign a table here, give --key."
        )
    with store.locked():
        state = store.head()
        history, problems = store.history()
        if problems:
            raise Tampered(f"{store.folder} is damaged. {problems[0]} {REMEDY}")
        number, note = history.state.size, (bundle / BUNDLE[0]).read_bytes()
        if note in history.notes:
            raise LedgerError(f"{bundle} is batch {history.notes.index(note)} already.")
        for path in (store.rows(number), store.index(number)):
            store.set_aside(path)
        with store.replace_file(store.rows(number)) as scratch:
            copyfile(bundle / BUNDLE[1], scratch)
            columns, index = _verify_bundle(bundle, history, note, scratch)
            check_replay(
                Checker(store, columns, row_key(state, columns)), state, index, allow_repeats
            )
        _finish(store, note, history.state, columns, index)
        return number


def _verify_bundle(
    bundle: Path, history: History, note: bytes, rows_path: Path
) -> tuple[Columns, Index]:
    """Append `note` to `history`, and check the schema and the rows against it."""
    try:
        history.append(note)
        entry, columns = history.entries[-1], Columns.parse((bundle / BUNDLE[2]).read_bytes())
        if entry.action != "add" or columns.digest != entry.columns:
            raise LedgerError("its schema is not the one that was signed")
        blocks = indexed(
            parquet_blocks(rows_path, bundle.name), columns, row_key(history.state, columns)
        )
        index = Index.joined(part for _, part in blocks)
        if _described(index) != {name: getattr(entry, name) for name in ("rows", "root", "index")}:
            raise LedgerError("its rows are not those that were signed")
    except (LedgerError, DataError, ValueError, KeyError) as error:
        raise Tampered(
            f"{bundle} is refused: {str(error).rstrip('.')}. Have it signed again, on a fresh "
            "copy of the ledger."
        ) from None
    return columns, index


def row_key(state: State, columns: Columns) -> str | None:
    if state.row_key is None:
        return None
    given = json.loads(state.row_key)
    for name in sorted(columns.kinds, key=lambda name: name != given):
        if fold(name) == fold(given):
            return name
    raise DataError(
        f"The ledger's row key, '{given}', is not a column. {choices(given, columns.kinds)}"
    )


def _finish(store: Store, note: bytes, after: State, columns: Columns, index: Index) -> None:
    with store.replace_file(store.index(after.size - 1)) as scratch:
        index.write(scratch)
    if store.columns(after) is None:
        write_bytes(store.schema, bytes(columns), durable=True)
    store.commit(note, after)


def _sealed(
    store: Store, state: State, data: Any, key: PrivateKey, path: Path, warn: Warn
) -> tuple[bytes, State, Columns, Index]:
    try:
        party = state.signer(key.public.name, "add")
    except LedgerError as error:
        raise LedgerError(
            f"Cannot add: {error}. The owner can `ld50 ledger enroll` a key."
        ) from None
    if party.key != str(key.public):
        raise LedgerError(f"Cannot add: another key is enrolled for '{key.public.name}'.")
    columns, decimals = store.columns(state), set[str]()
    if state.columns and columns is None:
        raise Tampered(f"{store.schema} is not what was signed. {REMEDY}")
    while True:
        blocks = raw_blocks(data, remarks := Remarks())
        if (first := next(blocks, None)) is None:
            raise DataError("The table has no rows.")
        columns = columns or Columns.guess(first)
        try:
            tracked = track_headers(chain([first], blocks), columns, remarks)
            index = _write(tracked, columns, row_key(state, columns), decimals, path)
            break
        except _Decimals as found:
            decimals.add(found.args[0])
        except _Misfit as misfit:
            if state.columns or columns.kinds[misfit.column] == "text":
                raise
            columns = replace(columns, kinds=columns.kinds | {misfit.column: "text"})
    for note in remarks.notes:
        warn(note)
    fields = _described(index) | {
        "columns": columns.digest,
        "skipped": encode_skipped_lines(remarks),
    }
    return *signed(state, key, "add", **fields), columns, index


class _Decimals(Exception):
    """A column that began with integers goes on with decimals, so the file must start again."""


def _write(blocks: Any, columns: Columns, key: str | None, decimals: set[str], path: Path) -> Index:
    with ExitStack() as stack:
        writer = None

        def parts() -> Any:
            nonlocal writer
            done = 0
            for block in blocks:
                cells, misfits = columns.cast(block)
                for name, rows in misfits.items():
                    raise _Misfit(
                        name,
                        f"{block.name}: in row {done + rows.argmax():,}, the cell of '{name}' is "
                        f"not of the kind that the ledger's schema has, {columns.kinds[name]}. "
                        "Mend it; a missing cell must be empty.",
                    )
                cells = _widened(cells, decimals)
                if writer is None:
                    texts = [
                        name
                        for name, kind in columns.kinds.items()
                        if kind == "text" and name != key
                    ]
                    writer = stack.enter_context(
                        pq.ParquetWriter(
                            path, cells.schema, use_dictionary=texts, write_statistics=False
                        )
                    )
                for field, wanted in zip(cells.schema, writer.schema, strict=True):
                    if field.type != wanted.type:
                        raise _Decimals(field.name)
                writer.write_table(cells)
                done += len(cells)
                yield Index.of(cells, columns, key)

        index = Index.joined(parts())
    if key and (index.keys.null_count or _repeats(index.keys)):
        raise DataError(
            f"The row key '{key}' has empty or repeated cells. Each row of a batch needs its own."
        )
    return index


def _widened(cells: Any, decimals: set[str]) -> Any:
    for position, field in enumerate(cells.schema):
        if field.name in decimals:
            try:
                cells = cells.set_column(position, field.name, cells[position].cast(pa.float64()))
            except pa.ArrowInvalid:
                raise _Misfit(
                    field.name,
                    f"'{field.name}' has decimals beside integers too long for them. Mend it.",
                ) from None
    return cells


def _repeats(keys: Any) -> bool:
    return bool(pc.count_distinct(keys).as_py() < len(keys))


def _described(index: Index) -> dict[str, Any]:
    return {
        "rows": len(index),
        "root": root_of(index.digests.reshape(-1).data).hex(),
        "index": index.digest,
    }
