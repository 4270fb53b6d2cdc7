"""Sealing and verifying, beside pymerkle's bulk path. Usage: ledger.py speed|memory|growth"""

import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import row, timed

import ld50

FOLDER = Path(tempfile.mkdtemp())
os.environ["LD50_STATE"] = str(FOLDER / "state")
KEY, PUBLIC = ld50.Ledger.keygen("owner", FOLDER)


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def speed():
    """Both start from one frame. pymerkle gets lines of CSV, and verifies by sealing again."""
    from pymerkle import SqliteTree

    frame = ld50.synthetic_traffic(10**6)
    ledger, lines = ld50.Ledger.init(FOLDER / "ledger", KEY), []
    sealing, verifying = seconds(lambda: ledger.add(frame, KEY)), seconds(ledger.verify)
    encoding = seconds(
        lambda: lines.extend(frame.to_csv(index=False, header=False).encode().splitlines())
    )
    with SqliteTree(str(FOLDER / "tree.db")) as tree:
        hashing = seconds(lambda: (tree.append_entries(lines), tree.get_root()))
    row("", "ld50", "pymerkle", "ratio", "without its encoding", "ratio")
    for name, ours in (("seal", sealing), ("verify", verifying)):
        row(
            name,
            f"{ours:.2f} s",
            *(c for t in (encoding + hashing, hashing) for c in (f"{t:.2f} s", f"{t / ours:.1f}x")),
        )


def memory():
    """Whole processes on ten million rows. The copy is in another order."""
    for name, seeds in (("rows", range(100)), ("copy", range(99, -1, -1))):
        schema = pa.table(ld50.synthetic_traffic(10)).schema
        with pq.ParquetWriter(FOLDER / f"{name}.parquet", schema) as writer:
            for seed in seeds:
                writer.write_table(pa.table(ld50.synthetic_traffic(100_000, seed)))
    ledger = ld50.Ledger.init(FOLDER / "ledger", KEY).path
    for name, *arguments in (
        ("add", FOLDER / "rows.parquet", "--key", KEY),
        ("verify", "--owner", PUBLIC),
        ("verify", FOLDER / "copy.parquet", "--owner", PUBLIC),
    ):
        took, megabytes = timed("-m", "ld50", "ledger", name, ledger, *arguments)
        row(name, len(arguments), f"{took:.1f} s", f"{megabytes:.0f} MB")


def growth():
    ledger, key = ld50.Ledger.init(FOLDER / "ledger", KEY), ld50.Ledger.key(KEY)
    frame = ld50.synthetic_traffic(10)
    batches = (frame.assign(batch=number) for number in range(10_000))
    times = [seconds(partial(ledger.add, batch, key)) for batch in batches]
    row(*(f"{1000 * np.median(part):.1f} ms" for part in (times[:500], times[-500:])))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
