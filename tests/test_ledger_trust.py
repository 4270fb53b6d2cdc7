"""The ledger remembers its owner and its newest state, and refuses replayed rows."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ld50

FIXTURES = Path(__file__).parent / "fixtures"
READS = [
    "ledger verify L",
    "ledger export L --out e.csv",
    "ledger restore L",
    "ledger log L",
    "harden L --benign benign --out m.ld50",
    "inspect L",
]


def make_rows(row_count, seed):
    return ld50.synthetic_traffic(row_count, seed).drop(columns="party")


def forge_ledger(path, monkeypatch, key=None):
    """Make a ledger as another user, by default under another key of the same name."""
    with monkeypatch.context() as patch:
        patch.setenv("LD50_STATE", "other-user")
        key = key or ld50.Ledger.keygen("north", "forged")[0]
        ld50.Ledger.init(path, key).add(make_rows(50, 9), key)


@pytest.mark.parametrize("path", ["L", "copy"])
def test_a_rollback_past_the_saved_checkpoint_is_seen(cli, ledger, path):
    ledger.save_checkpoint(ledger.verify(), "seen.txt")
    ledger.withdraw("south", key="north.key")
    ledger.revoke("south", "north.key")
    shutil.copytree("L", "replica")
    shutil.copytree("L", "copy")
    for name in ("entries/00000004.note", "entries/00000005.note", "state.json"):
        Path(path, name).unlink()
    status, _, errors = cli(
        f"ledger export {path} --owner north.pub --checkpoint seen.txt --out e.csv"
    )
    assert (status, Path("e.csv").exists()) == (1, False)
    assert "rollback" in errors
    assert cli(f"ledger add {path} flows.csv --key south.key")[0] == 1
    assert cli(f"ledger restore {path} replica --owner north.pub")[0] == 0


@pytest.mark.parametrize("key", [None, "north.key"])
@pytest.mark.parametrize(
    "command",
    [*READS, "ledger verify L --owner north.pub", "ledger revoke L north --key north.key"],
)
def test_a_replaced_ledger_is_a_finding(cli, ledger, monkeypatch, command, key):
    shutil.rmtree("L")
    forge_ledger("L", monkeypatch, key)
    status, output, _ = cli(command)
    assert status == 1
    assert "Intact" not in output
    assert not ld50.Ledger("L").verify()


def test_a_link_in_place_of_a_ledger_keeps_its_record(cli, ledger, monkeypatch):
    shutil.rmtree("L")
    forge_ledger("elsewhere", monkeypatch)
    Path("L").symlink_to("elsewhere")
    assert cli("ledger add L flows.csv --key forged/north.key")[0] == 1


@pytest.mark.parametrize("command", READS)
def test_an_unknown_ledger_is_refused_with_the_command_to_trust_it(cli, monkeypatch, command):
    forge_ledger("L", monkeypatch)
    status, _, errors = cli(command)
    assert status == 2
    assert "ld50 ledger trust L --owner" in errors


def test_only_trust_replaces_a_record(cli, ledger, monkeypatch):
    shutil.rmtree("L")
    forge_ledger("L", monkeypatch)
    assert cli("ledger verify L --owner forged/north.pub")[0] == 1
    assert cli("ledger trust L --owner north.pub")[0] == 1
    assert cli("ledger trust L --owner forged/north.pub")[0] == 0
    assert cli("ledger export L --out e.csv")[0] == 0


def test_verifying_records_an_unknown_ledger(cli, monkeypatch):
    forge_ledger("L", monkeypatch)
    assert cli("ledger verify L --owner forged/north.pub")[0] == 0
    assert cli("ledger verify L")[0] == 0


def test_a_party_signs_on_a_copy_that_is_behind(ledger):
    shutil.copytree("L", "copy", ignore=shutil.ignore_patterns("batches"))
    ledger.add(make_rows(2, 1).assign(id=[20, 21]), "north.key")
    ld50.Ledger("copy").sign(make_rows(2, 2).assign(id=[30, 31]), "south.key", "bundle")
    assert ledger.add("bundle") == 5


def test_stored_trust_records_and_entries_of_format_2_open(tmp_path, monkeypatch):
    directory = shutil.copytree(FIXTURES / "ledger-2", tmp_path / "fixture")
    monkeypatch.setenv("LD50_STATE", str(directory / "state"))
    ledger = ld50.Ledger(directory / "ledger", directory / "north.pub")
    assert ledger.verify(directory / "titled.csv")
    for name in ("entries/00000001.note", "state.json"):
        (directory / "ledger" / name).unlink()
    shutil.rmtree(directory / "state")
    shutil.copytree(FIXTURES / "ledger-2/state", directory / "state")
    assert "rollback" in ledger.verify().headline


@pytest.fixture
def unkeyed_ledger(ledger):
    """A ledger with no row key, and its batches 2 and 3."""
    new_ledger, batches = (
        ld50.Ledger.init("M", "north.key"),
        [make_rows(200, seed) for seed in (1, 2)],
    )
    new_ledger.enroll("south.pub", "north.key")
    for batch in batches:
        new_ledger.add(batch, "north.key")
    return new_ledger, *batches


@pytest.mark.parametrize("key", ["north.key", "south.key"])
def test_replayed_rows_are_refused_with_the_earlier_batch(unkeyed_ledger, key):
    new_ledger, first, second = unkeyed_ledger
    padded, mixed = pd.concat([first, make_rows(3000, 3)]), pd.concat([first[:90], second[:30]])
    for replay in (first, first[::-1], first[:60], padded, mixed):
        with pytest.raises(ld50.Ld50Error, match="already in batch 2"):
            new_ledger.add(replay, key)
    new_ledger.sign(second, key, "bundle")
    with pytest.raises(ld50.Ld50Error, match="already in batch 3"):
        new_ledger.add("bundle")
    assert new_ledger.verify().rows == 400


def test_replay_is_found_without_the_cache(unkeyed_ledger, monkeypatch):
    new_ledger, first, _ = unkeyed_ledger
    monkeypatch.setenv("LD50_STATE", "other-user")
    with pytest.raises(ld50.Ld50Error, match="already in batch 2"):
        new_ledger.add(first, "south.key")


def test_ordinary_repeats_and_withdrawn_rows_are_accepted(unkeyed_ledger):
    new_ledger, first, second = unkeyed_ledger
    new_ledger.add(pd.concat([make_rows(200, 3), first[:10], second[:10]]), "south.key")
    new_ledger.withdraw(batch=3, key="north.key")
    new_ledger.add(second, "south.key")
    new_ledger.add(first, "south.key", allow_repeats=True)
    assert new_ledger.verify().batches == 4


@pytest.mark.parametrize("value_count", [3, 20, 60])
def test_batches_of_common_rows_are_accepted(ledger, value_count):
    rng, new_ledger = np.random.default_rng(0), ld50.Ledger.init("M", "north.key")
    batches = [
        pd.DataFrame(rng.integers(value_count, size=(500, 2)), columns=["a", "b"]) for _ in range(8)
    ]
    for batch in batches:
        new_ledger.add(batch, "north.key")
    with pytest.raises(ld50.Ld50Error, match="already in batch 3"):
        new_ledger.add(batches[2][::-1], "north.key")


def test_a_row_key_is_unique_across_batches(ledger):
    relabelled = ledger.to_frame().drop(columns="party")[8:9].assign(label="other")
    with pytest.raises(ld50.Ld50Error, match="'8' in batch 3"):
        ledger.add(relabelled, "north.key", allow_repeats=True)


@pytest.mark.parametrize("write", ["add L flows.csv", "sign L flows.csv --out bundle"])
def test_a_refused_write_trusts_nothing(cli, monkeypatch, write):
    forge_ledger("L", monkeypatch)
    ld50.Ledger.keygen("me")
    assert cli(f"ledger {write} --key me.key")[0] == 2
    assert cli("ledger export L --out e.csv")[0] == 2


def test_a_replay_of_rows_that_the_ledger_has_twice_is_refused(unkeyed_ledger):
    new_ledger, first, _ = unkeyed_ledger
    new_ledger.add(first, "south.key", allow_repeats=True)
    with pytest.raises(ld50.Ld50Error, match="already in batch 2"):
        new_ledger.add(first[:150], "south.key")
