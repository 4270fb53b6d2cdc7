"""The ledger's rows: what passes, what is caught, and what is put back."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ld50
from ld50.data import stream
from ld50.ledger.rows import partners

FIXTURES = Path(__file__).parent / "fixtures"
BATCH = Path("L/batches/00000003.parquet")


def changes(found):
    return [
        [(c["batch"], c["party"], c["key"]) for c in getattr(found, kind)]
        for kind in ("altered", "missing", "inserted")
    ]


def test_four_commands_seal_and_check_a_file(cli):
    for line in ("keygen me --out k", "init L --key k/me.key", "add L flows.csv --key k/me.key"):
        assert cli(f"ledger {line}")[0] == 0
    status, printed, _ = cli("ledger verify L flows.csv --owner k/me.pub")
    assert status == 0 and "1,200 rows" in printed and "no later entry was removed" in printed
    Path("flows.csv").write_text(Path("flows.csv").read_text().replace(",flood", ",Flood", 1))
    status, printed, _ = cli("ledger verify L flows.csv --owner k/me.pub --json")
    found = json.loads(printed)
    assert status == 1 and [len(found[kind]) for kind in ("altered", "missing", "inserted")] == [
        0,
        1,
        1,
    ]


def test_a_change_to_any_cell_or_row_is_named(ledger):
    good = pd.read_parquet(BATCH)
    for row, name in enumerate(good.columns[1:]):
        for value in (
            None,
            np.nextafter(v, np.inf)
            if (v := good.at[row % 5, name]).__class__ is not str
            else v + " ",
        ):
            bad = good.astype({name: object})
            bad.at[row % 5, name] = value
            bad.to_parquet(BATCH)
            assert changes(ledger.verify()) == [[(3, "south", str(7 + row % 5))], [], []]
    pd.concat([good[1:], good[4:]]).to_parquet(BATCH)
    assert changes(ledger.verify()) == [[], [(3, "south", "7")], [(3, "south", "11")]]


def test_no_byte_of_the_store_can_change_what_it_gives_unnoticed(ledger):
    rows, log, rng = ledger.to_frame(), ledger.log(), np.random.default_rng(0)
    for path in sorted(p for p in Path("L").rglob("*.*") if "00000001" not in p.name):
        good = path.read_bytes()
        for place in rng.integers(len(good), size=25):
            path.write_bytes(
                good[:place] + bytes([good[place] ^ 1 << rng.integers(8)]) + good[place + 1 :]
            )
            if ledger.verify():
                assert path.suffix in (".parquet", ".index"), (path, place)
                assert ledger.to_frame().equals(rows) and ledger.log().equals(log)
        path.unlink()
        assert not ledger.verify() or path.name == "state.json", path  # which is only a shortcut
        path.write_bytes(good)


def odd_table():
    return pd.DataFrame(
        {
            "double": [0.1 + 0.2, -0.0, np.nan, 1e-300, np.inf, 0.1 + 0.2],
            "single": np.array([0.1, 2, 1e20, np.nan, 3.3, 0.1], np.float32),
            "long": pd.array([2**63 - 1, None, -(2**53) - 1, 0, 7, 2**63 - 1], "Int64"),
            "text": ["007", "", None, 'a,"b"\n', "é?", "007"],
            "truth": [True, False, True, True, False, True],
            "time": pd.to_datetime([0, 1, None, 10**18, 5000, 0], utc=True),
        }
    )


@pytest.mark.parametrize("name", ["t.csv", "t.tsv.gz", "t.parquet", "t.feather"])
def test_a_shuffled_copy_in_another_format_passes(ledger, name):
    made = ld50.Ledger.init("M", "north.key")
    made.add(odd_table(), "north.key")
    copy = odd_table().sample(frac=1, random_state=0).iloc[:, ::-1].reset_index(drop=True)
    writer = {"t.parquet": copy.to_parquet, "t.feather": copy.to_feather}.get(name)
    writer(name) if writer else copy.to_csv(name, index=False, sep="\t" if "tsv" in name else ",")
    assert made.verify(name) and not made.verify(odd_table()[1:])
    for out in (f"out-{name}", "out.jsonl"):
        assert made.export(out) and made.verify(out)
    assert made.to_frame()["long"][0] == 2**63 - 1


def test_raw_cells_are_signed_and_a_lossy_cast_is_refused(ledger, monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_ROWS", 2)
    made = ld50.Ledger.init("M", "north.key")
    table = pd.DataFrame(
        {"gap": ["1", "2", "3", "?"], "size": ["1", "2", "3", "4.5"], "zip": ["01", "2", "3", "4"]}
    )

    def saved(frame):
        frame.to_csv("t.csv", index=False)
        return "t.csv"

    made.add(saved(table), "north.key")
    assert made.to_frame().iloc[3, :3].tolist() == ["?", 4.5, "4"]
    for old, new in (("?", "NA"), ("01", "1"), ("4.5", "x"), ("4.5", "04.5")):
        assert len(made.verify(table.replace({old: new})).missing) == 1
    with pytest.raises(ld50.Ld50Error, match="row 3, the cell of 'size' is not"):
        made.add(table.replace({"4.5": "many"}), "north.key")
    with pytest.raises(ld50.Ld50Error, match="lacks zip"):
        made.verify(table.drop(columns="zip"))
    with pytest.raises(ld50.Ld50Error, match="already in batch 1"):
        made.add(table, "north.key")
    assert made.verify().batches == 1
    made.withdraw("north", key="north.key")
    assert made.add(table, "north.key")


def sealed(name, *tables):
    made = ld50.Ledger.init(name, "north.key")
    for table in tables:
        if isinstance(table, str):
            Path("t.csv").write_text(table)
        made.add("t.csv" if isinstance(table, str) else table, "north.key")
    return made


@pytest.mark.parametrize(
    ("tables", "cells"),
    [
        ([pd.DataFrame({"a": ["1.50", "2"], "b": 1})], ["1.50", "2"]),
        ([pd.DataFrame({"b": [1, 2]}, pd.Index([7, 8], name="a"))], [7, 8]),
        (["a;b\n2,5;x\n1,000;y\n"], [2.5, 1.0]),
        (["a\tb\n2,000\tx\n1,000\ty\n"], ["2,000", "1,000"]),
        (["a;b\n1.000;2,5\n3;1\n"], ["1.000", "3"]),
        ([pd.DataFrame({"a": [1, None], "b": ["x", None]})], [1]),
        ([pd.DataFrame({"a": [np.nan], "b": 1}), "a,b\nword,2\n"], ["word"]),
        ([pd.DataFrame({"a": [2**60 + 1], "b": 1}), "a,b\n0.5,2\n"], [str(2**60 + 1), "0.5"]),
        ([pd.DataFrame({"a": [1], "b": 1}), f"a,b\n{2**64 - 1},2\n"], [1, 2**64 - 1]),
    ],
)
def test_no_cell_is_bent(ledger, tables, cells):
    assert sealed("M", *tables).to_frame()["a"].dropna().tolist() == cells


def test_dates_are_the_same_as_text_and_as_times(ledger):
    made = sealed("M", "day,n\n2026-01-02,1\n2026-03-04,2\n")
    parsed = pd.read_csv("t.csv", parse_dates=["day"])
    assert made.verify(parsed) and made.verify(parsed.assign(day=parsed["day"].dt.date))
    assert not made.verify(parsed.assign(day=parsed["day"] + pd.Timedelta(1, "s")))


def test_what_needs_no_replica_is_restored_without_one(ledger):
    rows = ledger.to_frame()
    pd.read_parquet(BATCH).assign(extra=1).to_parquet(BATCH)
    Path("L/schema.json").unlink()
    shutil.copy("L/entries/00000001.note", "L/entries/00000001 (copy).note")
    assert not ledger.verify() and ledger.restore() and ledger.to_frame().equals(rows)
    Path("L/entries/00000003.note").unlink()
    assert "delete state.json" in ledger.restore().headline
    Path("L/state.json").unlink()
    assert ledger.verify().rows == 7


def test_a_parcel_keeps_its_party_and_is_added_once(ledger):
    ledger.sign(
        ledger.to_frame().drop(columns="party")[:2].assign(id=[50, 51]), "south.key", "parcel"
    )
    with pytest.raises(ld50.Ld50Error, match="without --key"):
        ledger.add("parcel", "north.key")
    assert ledger.add("parcel") == 4
    with pytest.raises(ld50.Ld50Error, match="batch 4 already"):
        ledger.add("parcel")


@given(*[st.lists(st.integers(0, 3), max_size=9)] * 2)
def test_matching_is_that_of_multisets(first, second):
    places = partners(
        *(np.repeat(np.array(v, np.uint8), 32).reshape(-1, 32) for v in (first, second))
    )
    matched = [(first[i], place) for i, place in enumerate(places) if place >= 0]
    assert all(second[place] == value for value, place in matched)
    assert len({place for _, place in matched}) == sum(
        min(first.count(v), second.count(v)) for v in range(4)
    )


def test_restoring_takes_good_rows_from_anywhere_and_names_the_rest(ledger):
    rows, good = ledger.to_frame(), pd.read_parquet(BATCH)
    shutil.copytree("L", "replica")
    good.assign(packets=[-1, -1, -1, *good["packets"][3:]]).to_parquet(BATCH)
    good[:1].to_parquet(str(BATCH).replace("L", "replica"))
    good[1:2].to_csv("one.csv", index=False)
    for path in ("entries/00000002.note", "batches/00000002.index", "schema.json", "state.json"):
        Path("L", path).write_text("gone")
    assert changes(ledger.restore("replica", "one.csv")) == [[], [(3, "south", "9")], []]
    assert not ledger.export("part.csv") and len(pd.read_csv("part.csv")) == 11
    assert ledger.restore(rows) and ledger.to_frame().equals(rows)
    assert (pd.read_parquet("L/replaced/00000003.parquet.1")["packets"] == -1).sum() == 3


def test_withdrawing_and_the_party_of_a_copy(ledger):
    rows = ledger.to_frame()
    assert list(rows["party"]) == ["north"] * 7 + ["south"] * 5
    assert len(ledger.verify(rows.assign(party="north")).altered) == 5
    assert ledger.verify(rows[7:], party="south")
    ledger.withdraw("south", key="north.key")
    assert ledger.to_frame().equals(rows[:7]) and list(ledger.log()["withdrawn"]).count(True) == 1
    assert changes(ledger.verify(rows))[2] == [(3, "south", str(n)) for n in range(7, 12)]


def test_a_ledger_as_data(cli, ledger, flows):
    for start, key in ((100, "north.key"), (700, "south.key")):
        ledger.add(
            flows.drop(columns="party").rename_axis("id").reset_index()[start : start + 500], key
        )
    seen, data = ledger.verify().checkpoint, "L --benign benign --jobs 1 --owner north.pub --json"
    found = json.loads(cli(f"scan {data} --out s")[1])
    assert {source["name"] for source in found["sources"]} == {"north", "south"}
    assert found["checkpoint"] == seen and "party" in pd.read_csv("s/cleaned.csv")
    study = cli(
        f"assess {data} --models ridge --attacks random --doses 5% --repeats 1 "
        "--attacker-controls party=south"
    )
    assert json.loads(study[1])["data"]["checkpoint"] == seen
    cli(f"harden {data} --certify 2 --out m.ld50")
    assert ld50.Hardened.load("m.ld50").summary.checkpoint == seen
    assert cli("predict m.ld50 flows.csv --out p.csv")[0] == 0
    assert cli(f"scan {data.replace('north', 'south')}")[0] == 1
    shutil.rmtree("L/entries")
    status, _, errors = cli("harden L --out m.ld50")
    assert status == 1 and "Not as signed" in errors


def test_a_ledger_and_keys_of_format_1(tmp_path):
    folder = shutil.copytree(FIXTURES / "ledger-1", tmp_path / "f")
    old = ld50.Ledger(folder / "ledger", folder / "north.pub", checkpoint=folder / "checkpoint.txt")
    table = odd_table().rename_axis("id").reset_index()
    assert old.verify() and old.verify(table) and len(old.log()) == 6
    old.add(table[:2].assign(id=[50, 51]), ld50.Ledger.key(folder / "north.key", "only for tests"))
    assert old.verify().rows == 8


def test_dates_are_exported_as_dates_and_never_into_the_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    key, _ = ld50.Ledger.keygen("me")
    Path("t.csv").write_text(
        "day,at,zip\n2024-06-01,2024-06-01 10:30:00,01234\n,2024-06-02,90210\n"
    )
    (made := ld50.Ledger.init("L", key)).add("t.csv", key)
    for name in ("e.csv", "e.xlsx"):
        made.export(name)
        assert made.verify(name)
    assert Path("e.csv").read_text().splitlines()[1].startswith("2024-06-01,")
    assert list(pd.read_excel("e.xlsx", dtype=object, engine="openpyxl")["zip"]) == [
        "01234",
        "90210",
    ]
    with pytest.raises(ld50.Ld50Error, match="inside the ledger"):
        made.export("L/batches/00000002.parquet")
