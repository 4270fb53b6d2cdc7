"""The ledger's keys and entries, and writes that are cut short."""

import errno
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pandas as pd
import pytest

import ld50
from ld50.errors import Tampered
from ld50.ledger.entries import Entry
from ld50.ledger.keys import PrivateKey
from ld50.ledger.known_ledgers import StateError
from ld50.ledger.store import Store

STORE = Store(Path("L"))


def rows(start):
    return ld50.synthetic_traffic(3, start).drop(columns="party").assign(id=range(start, start + 3))


def problem(ledger):
    Path("L/state.json").unlink(missing_ok=True)  # as a careful intruder would
    return " ".join(ledger.verify().problems)


def resigned(number, key, **changes):
    entry = Entry.parse(STORE.entry(number).read_bytes()).model_copy(update=changes)
    return entry.signed_by(PrivateKey.read(key))


def test_forged_replayed_and_reordered_entries(ledger):
    notes = [STORE.entry(number).read_bytes() for number in range(4)]
    ld50.Ledger.keygen("south", "fake")
    for wrong, message in (
        ({3: resigned(3, "fake/south.key")}, "signature"),
        ({3: resigned(3, "south.key", log="ld50/another")}, "another ledger"),
        ({4: notes[3]}, "replayed"),
        ({2: notes[3], 3: notes[2]}, "later than its place"),
        ({2: resigned(2, "north.key", time="then")}, "not those that its signer saw"),
        ({4: resigned(1, "south.key", party="south")}, "only the owner"),
    ):
        for number, note in (dict(enumerate(notes)) | wrong).items():
            STORE.entry(number).write_bytes(note)
        assert message in problem(ledger)
        STORE.entry(4).unlink(missing_ok=True)


def test_a_revoked_key_adds_nothing(ledger):
    ledger.sign(rows(20), "south.key", "early")
    ledger.revoke("south", "north.key")
    for data, key in ((rows(20), "south.key"), ("early", None)):
        with pytest.raises(ld50.Ld50Error, match="revoked"):
            ledger.add(data, key)
    assert ledger.verify().rows == 12
    shutil.copy("early/entry.note", STORE.entry(5))
    assert "revoked" in problem(ledger)


def test_a_swapped_owner_a_rollback_and_a_fork(ledger, monkeypatch):
    shutil.copytree("L", "old")
    ledger.add(rows(20), "south.key")
    ledger.save_checkpoint(ledger.verify(), "seen.txt")
    old = ld50.Ledger("old", "north.pub", checkpoint="seen.txt")
    assert ld50.Ledger(shutil.copytree("old", "mend"), "north.pub", checkpoint="seen.txt").restore(
        "L"
    )
    monkeypatch.setenv("LD50_STATE", "other-user")
    assert ld50.Ledger("old", "north.pub").verify() and "rollback" in old.verify().headline
    ld50.Ledger("old").add(rows(30), "south.key")
    assert "fork" in old.verify().headline
    with pytest.raises(Tampered, match="fork"):
        old.save_checkpoint(ld50.Ledger("old").verify(), "seen.txt")
    ld50.Ledger.init("other", ld50.Ledger.keygen("north", "fake")[0])
    assert "not made with the key" in ld50.Ledger("other", "north.pub").verify().headline


def test_a_party_signs_on_its_own_machine(ledger):
    theirs = ld50.Ledger(shutil.copytree("L", "theirs", ignore=shutil.ignore_patterns("batches")))
    theirs.sign(rows(20), "south.key", "parcel")
    ledger.add(rows(30), "north.key")
    shutil.copytree("parcel", "opened")
    pd.read_parquet("opened/rows.parquet").assign(label="benign!").to_parquet("opened/rows.parquet")
    with pytest.raises(Tampered, match="not those that were signed"):
        ledger.add("opened")
    assert ledger.add("parcel") == 5 and ledger.verify().rows == 18


def test_keys_stay_secret(cli, ledger, monkeypatch):
    secret = Path("north.key").read_text().splitlines()[2]
    assert Path("north.key").stat().st_mode & 0o077 == 0
    assert not any(secret.encode() in path.read_bytes() for path in Path("L").rglob("*.*"))
    for line in (
        "verify L --owner north.key",
        "enroll L north.key --key north.key",
        "keygen north",
    ):
        status, _, errors = cli(f"ledger {line}")
        assert status == 2 and secret not in errors
    assert "secret" not in repr(PrivateKey.read("north.key"))
    monkeypatch.setenv("LD50_PASSPHRASE", "right")
    cli("ledger keygen locked --passphrase")
    assert cli("ledger init M --key locked.key")[0] == 0
    monkeypatch.setenv("LD50_PASSPHRASE", "other")
    assert "passphrase is wrong" in cli("ledger init N --key locked.key")[2]


@pytest.mark.parametrize("verb", ["add", "restore"])
@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_a_fault_at_every_write(ledger, monkeypatch, verb, fault):
    """A kill is the folder as it stands at that moment, with its scratch files."""
    shutil.copytree("L", "replica")
    if verb == "restore":
        STORE.rows(3).write_text("gone")
        STORE.index(2).unlink()
        STORE.entry(3).unlink()
    shutil.copytree("L", "start")
    for stop in count():
        calls = count()
        monkeypatch.setenv("LD50_STATE", f"state{stop}")  # Each turn starts from the same log.

        def failing(real, stop=stop, calls=calls):
            def call(*arguments):
                if next(calls) == stop:
                    shutil.copytree("L", f"killed{stop}")
                    raise OSError(errno.ENOSPC, "No space left on device")
                return real(*arguments)

            return call

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", failing(os.fsync))
            patch.setattr(os, "replace", failing(os.replace))
            try:
                done = (
                    ledger.add(rows(20), "south.key")
                    if verb == "add"
                    else ledger.restore("replica")
                )
            except OSError, StateError:
                done = None
        if next(calls) <= stop:
            break
        after = ld50.Ledger(f"killed{stop}" if fault == "kill" else "L", "north.pub")
        found = after.restore("replica") if verb == "restore" else after.verify()
        assert found and found.rows in ((15,) if verb == "add" and done else (12, 15))
        after.add(rows(30), "south.key")
        assert after.verify().rows == found.rows + 3
        shutil.rmtree("L")
        shutil.copytree("start", "L")
    assert stop >= 9


def test_writers_at_once_lose_nothing(ledger):
    code = "import ld50; t = ld50.synthetic_traffic(3).drop(columns='party')\n"
    code += (
        "for n in range(9): print(ld50.Ledger('L').add(t.assign(id=t.index + 100 + 3 * n), "
        "'north.key'), flush=True)"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as other:
        numbers = [int(other.stdout.readline())]
        with ThreadPoolExecutor(2) as pool:
            numbers += pool.map(lambda n: ledger.add(rows(n), "south.key"), range(20, 47, 3))
        numbers += map(int, other.stdout)
    assert (
        sorted(numbers) == list(range(4, 22)) and (found := ledger.verify()) and found.batches == 20
    )
