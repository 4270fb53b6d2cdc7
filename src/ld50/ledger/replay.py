"""Refuse a batch that replays the rows, or reuses the row keys, of earlier batches.

A cache in the user's state directory holds 8 bytes of the hash of each current row, so that a
batch is compared with all the others without opening their files.
"""

from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from ld50.arrays import Ints, Mask
from ld50.component import Part
from ld50.data.table import counted
from ld50.errors import LedgerError
from ld50.files import read_json_object, write_bytes
from ld50.ledger.checking import Checker, is_signed
from ld50.ledger.entries import Batch, Entry, State
from ld50.ledger.known_ledgers import get_log_file, lock_state
from ld50.ledger.merkle import leaf_hash
from ld50.ledger.rows import Index

RECORD = np.dtype([("hash", "<u8"), ("batch", "<u4")])
# Rows that occurred once before may recur: this many, this fraction of the smaller side's, and a
# multiple of what the ledger's own duplicates predict.
MIN_REPLAY_COUNT = 5
MAX_REPEATED_FRACTION = 0.2
CHANCE_FACTOR = 3
MIN_DISTINCT_COUNT = 20
MIN_DISTINCT_FRACTION = 0.9


class CacheHeader(Part):
    """The cache covers the first `entry_count` entries, the last of which has `last_hash`."""

    format: Literal[1] = 1
    entry_count: int = 0
    last_hash: str = ""
    record_count: int = 0


def check_replay(checker: Checker, state: State, index: Index, allow_repeats: bool) -> None:
    """Raise `LedgerError` if `index` repeats batches of the log up to `state`.

    `allow_repeats` accepts repeated rows, but never a repeated row key.
    """
    if state.columns is None or (allow_repeats and checker.key is None):
        return
    records, hashes = _load_records(checker, state), _hash_rows(index)
    is_hit = pd.Series(records["hash"]).isin(hashes).to_numpy()
    if not is_hit.any():
        return
    if checker.key is not None:
        first = records[is_hit][0]
        key = index.key_of(np.flatnonzero(hashes == first["hash"]))[0]
        raise LedgerError(
            f"Cannot add: the ledger already has {counted(is_hit.sum(), 'row')} with these values "
            f"of '{checker.key}', such as '{key}' in batch {first['batch']}. Give each row a key "
            "of its own, or withdraw that batch first."
        )
    if replay := _find_equal_batch(records, is_hit, hashes) or _find_excess(
        records, is_hit, hashes
    ):
        raise LedgerError(
            f"Cannot add: {counted(replay[1], 'row')} of these {len(index):,} are already in batch "
            f"{replay[0]}. Remove them, or withdraw that batch first. If the events really "
            "recurred, give --allow-repeats."
        )


def _find_equal_batch(records: np.ndarray, is_hit: Mask, hashes: Ints) -> tuple[int, int] | None:
    """Return the number of a batch that `hashes` copy, and the count of copied rows.

    A copy has exactly its rows, in any order; or has distinct rows, all from it and most of it.
    """
    sizes = np.bincount(records["batch"])
    hit_counts = np.bincount(records["batch"][is_hit], minlength=len(sizes))
    is_distinct = len(pd.unique(hashes)) > max(
        MIN_DISTINCT_COUNT, MIN_DISTINCT_FRACTION * len(hashes)
    )
    for number in np.flatnonzero((2 * hit_counts > sizes) & (hit_counts >= len(hashes))).tolist():
        batch_hashes = np.sort(records["hash"][records["batch"] == number])
        is_contained = is_distinct and np.isin(hashes, batch_hashes).all()
        if is_contained or np.array_equal(batch_hashes, np.sort(hashes)):
            return number, len(hashes)
    return None


def _find_excess(records: np.ndarray, is_hit: Mask, hashes: Ints) -> tuple[int, int] | None:
    """Return the batch with the most repeated rows, and their count, if chance cannot explain them.

    Common rows recur in honest batches, so only rows that the ledger has once are counted.
    """
    if (~pd.Series(records["hash"][is_hit]).duplicated(keep=False)).sum() <= MIN_REPLAY_COUNT:
        return None
    codes = pd.factorize(records["hash"])[0]
    frequencies = np.bincount(codes)
    is_single = frequencies[codes] == 1
    single_counts = np.bincount(records["batch"][is_single])
    hit_counts = np.bincount(records["batch"][is_single & is_hit], minlength=len(single_counts))
    # Good-Turing: the probability that a new row equals one that occurred once.
    expected_count = len(hashes) * 2 * (frequencies == 2).sum() / len(records)
    # Each batch by itself, and last all of them together.
    singles, hits = (np.append(counts, counts.sum()) for counts in (single_counts, hit_counts))
    allowed = MAX_REPEATED_FRACTION * np.minimum(singles, len(pd.unique(hashes)))
    allowed = (
        allowed.clip(MIN_REPLAY_COUNT) + CHANCE_FACTOR * expected_count * singles / singles[-1]
    )
    if not (is_excess := hits > allowed).any():
        return None
    number = int((hit_counts * (is_excess[:-1] | is_excess[-1])).argmax())
    return number, int(np.isin(hashes, records["hash"][records["batch"] == number]).sum())


def _hash_rows(index: Index) -> Ints:
    if index.keys is None:
        return index.digests.view("<u8")[:, 0]
    return pd.util.hash_array(index.keys.to_numpy(), categorize=False)


def _load_records(checker: Checker, state: State) -> np.ndarray:
    """Bring the cache up to `state`, and return the records of the batches not withdrawn."""
    owner = state.parties[state.owner].key or ""
    header_path, path = (get_log_file(owner, state.log, s) for s in (".rows.json", ".rows"))
    with lock_state():
        header = _read_header(checker, state, header_path, path)
        numbers = range(header.entry_count, state.size)
        entries = {n: Entry.parse(checker.store.entry(n).read_bytes()) for n in numbers}
        batches = [
            Batch(number, entry) for number, entry in entries.items() if entry.action == "add"
        ]
        if any(entry.action == "withdraw" for entry in entries.values()):
            header = CacheHeader()
            batches = [
                batch for batch in checker.store.history()[0].batches() if not batch.withdrawn
            ]
        if not header.record_count:  # so that no earlier header describes the rewritten file
            header_path.unlink(missing_ok=True)
        path.parent.mkdir(exist_ok=True)
        is_complete = True
        with path.open("ab") as stream:
            stream.truncate(header.record_count * RECORD.itemsize)
            for batch in batches:
                index = checker.signed(batch) or checker.stored(batch.number)
                is_complete &= is_signed(index, batch)  # A damaged batch is read again next time.
                if len(index):
                    records = np.empty(len(index), RECORD)
                    records["hash"], records["batch"] = _hash_rows(index), batch.number
                    stream.write(records.data)
        records = np.fromfile(path, RECORD)
        if is_complete:
            header = CacheHeader(
                entry_count=state.size, last_hash=state.last, record_count=len(records)
            )
            write_bytes(header_path, header.model_dump_json().encode())
    return records


def _read_header(checker: Checker, state: State, header_path: Path, path: Path) -> CacheHeader:
    """Return the cache's header if the log extends it, and else that of an empty cache."""
    try:
        header = CacheHeader.model_validate(read_json_object(header_path))
        last_note = checker.store.entry(header.entry_count - 1).read_bytes()
        is_whole = path.stat().st_size >= header.record_count * RECORD.itemsize
    except OSError, ValueError:
        return CacheHeader()
    is_prefix = header.entry_count <= state.size and leaf_hash(last_note).hex() == header.last_hash
    return header if is_whole and is_prefix else CacheHeader()
