"""Rule 3 in any table, known layouts, editable columns and saved schemas."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ld50
from ld50.data.layouts import LAYOUTS

N = 1200
RNG = np.random.default_rng(0)
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(0, 3e7, N), "s")
LEFT_OUT = [
    ("n", np.arange(N), "a row number"),
    ("n", RNG.permutation(N) + 5000, "a row number"),
    ("Unnamed: 0", RNG.choice(10**6, N), "a row number"),
    ("customerID", RNG.integers(0, 300, N), "an identifier"),
    ("ref", [f"{value:x}-z" for value in RNG.integers(2**60, size=N)], "an identifier"),
    ("peer", [f"10.0.{i % 3}.7" for i in range(N)], "an address"),
    ("peer", [f"fe80::{i % 9:x}" for i in range(N)], "an address"),
    ("nic", [f"00:1a:2b:3c:4d:{i % 9:02x}" for i in range(N)], "an address"),
    ("srcIP", RNG.integers(2**31, 2**31 + 40, N), "an address"),
    ("when", DAYS, "a timestamp"),
    *[("when", DAYS.strftime(f), "a timestamp") for f in ("%F", "%d.%m.%Y %H:%M", "%b %d, %Y")],
    ("start_time", 1.7e12 + RNG.random(N) * 1e9, "a timestamp"),
    ("date", DAYS.strftime("%Y%m%d").astype(int), "a timestamp"),
    ("day", RNG.integers(45_000, 45_300, N), "a timestamp"),
    ("opened", DAYS.strftime("%Y%m%d").astype(int), "a timestamp"),
    ("Time", np.arange(N) // 3 * 7, "a timestamp"),
    *[(n, RNG.integers(0, 300, N), "an identifier") for n in ("MRN", "customerid", "card_number")],
    ("blank", np.nan, "empty"),
]
KEPT = [
    ("src_port", RNG.choice(65536, N, replace=False)),
    ("idle_time", RNG.random(N) * 1e6),
    ("orig_ip_bytes", RNG.integers(0, 2**31, N)),
    ("protocol_id", RNG.choice([1, 6, 17], N)),
    ("url", [f"/page/{i}" for i in RNG.integers(0, 400, N)]),
    ("version", RNG.choice(["1.2.3", "1.4.10", "2.0.1"], N)),
    ("steps_per_day", RNG.integers(33_000, 50_000, N)),
    ("response_time", RNG.integers(7e8, 3e9, N)),
    ("code", RNG.choice(["3.4.12", "1.2.10"], N)),
    ("paid", RNG.integers(0, 999, N)),
]


def columns(frame, **options):
    return ld50.inspect(frame, **options).to_frame().set_index("name")


@pytest.mark.parametrize(("name", "cells", "reason"), LEFT_OUT)
def test_a_column_that_is_no_feature_is_left_out_unless_kept(flows, quick, name, cells, reason):
    flows[name] = cells
    assert columns(flows).loc[name, ["role", "reason"]].tolist() == ["ignored", reason]
    assert quick(keep=name, repeats=1).summary.data.features == 12


@pytest.mark.parametrize(("name", "cells"), KEPT)
def test_a_real_feature_stays(flows, name, cells):
    assert columns(flows.assign(**{name: cells})).role[name] == "feature"


@pytest.mark.parametrize("benign", [None, "benign"])
def test_recodings_of_the_label_go_and_a_merely_telling_feature_stays(flows, benign):
    attack = flows.label != "benign"
    flows = flows.assign(
        code=pd.factorize(flows.label)[0], is_attack=attack, kind=flows.label.str.upper()
    )
    flows["size"] = RNG.integers(0, 50, N) + 100 * pd.factorize(flows.label)[0]
    found = ld50.inspect(flows, label="label", benign=benign)
    ignored = found.to_frame().query("role == 'ignored'")
    assert ignored.name.tolist() == ["code", "is_attack", "kind"]
    assert found.profile.predictors[0] == "size"


def made_up(names, **columns):
    frame = pd.DataFrame(RNG.integers(0, 9, (60, len(names))), columns=names)
    return frame.assign(**{name: np.resize(values, 60) for name, values in columns.items()})


def test_unsw_nb15_with_and_without_a_header(tmp_path):
    names = next(layout for layout in LAYOUTS if layout.name == "UNSW-NB15").columns.split()
    frame = made_up(
        names,
        proto=["tcp", "udp"],
        sport=["0x000b", "80", "-"],
        attack_cat=["", " Fuzzers ", "Fuzzers", "DoS"],
        label=[0, 1, 1, 1],
    )
    for header in (False, True):
        frame.to_csv(tmp_path / "t.csv", index=False, header=header, encoding="utf-8-sig")
        found = ld50.inspect(tmp_path / "t.csv")
        assert found.profile.layout == "UNSW-NB15"
        assert found.profile.classes == {"0": 15, "1": 45}
        assert found.profile.families == {"Fuzzers": 30, "DoS": 15}
        table = found.to_frame().set_index("name")
        assert set(table.index[table.role == "ignored"]) == {
            "srcip",
            "dstip",
            "stime",
            "ltime",
            "attack_cat",
        }
        assert (table["min"].sport, table.editable.sbytes, table.editable.dbytes) == (
            11,
            True,
            False,
        )


def test_netflow_and_its_families():
    names = "IPV4_SRC_ADDR L4_DST_PORT IN_BYTES OUT_BYTES IN_PKTS FLOW_DURATION_MILLISECONDS"
    frame = made_up(names.split(), Label=[0, 1, 1], Attack=["Benign", "DoS", "Theft"])
    table = columns(frame)
    assert table.role.tolist() == ["ignored", *["feature"] * 5, "label", "ignored"]
    assert table.index[table.editable].tolist() == ["IN_BYTES", "IN_PKTS", names.split()[-1]]
    poisoned = ld50.poison(frame, attack="subpopulation:family=Theft", dose=1).to_frame()
    assert poisoned.groupby("Attack").Label.max().to_dict() == {"Benign": 0, "DoS": 1, "Theft": 0}
    assert columns(frame, label="Attack", multiclass=True).role.Label == "ignored"


def test_editable_takes_names_and_patterns(flows):
    table = columns(flows, editable="Duration,bytes_*")
    assert table.index[table.editable].tolist() == ["duration", "bytes_out", "bytes_in"]
    with pytest.raises(ld50.Ld50Error, match="is not a feature"):
        columns(flows, editable="label")


def test_a_schema_comes_back_unchanged_or_edited(cli):
    first = json.loads(cli("inspect flows.csv --benign benign --drop state --json")[1])
    Path("s.json").write_text(json.dumps(first))
    again = json.loads(cli("inspect flows.csv --schema s.json --json")[1])
    again["columns"][-1]["reason"] = first["columns"][-1]["reason"]
    assert again == first
    by_name = {column["name"]: column for column in first["columns"]}
    by_name["packets"]["kind"], by_name["party"]["role"] = "category", "source"
    by_name["duration"]["editable"] = False
    Path("s.json").write_text(json.dumps(first))
    table = columns("flows.csv", schema="s.json", keep="state")
    assert table.distinct.packets > 9 and not table.editable.duration
    assert (table.role.party, table.role.state) == ("source", "feature")
    out = cli(
        "assess flows.csv --schema s.json --models logistic --attacks random --doses 5% --json"
    )
    assert list(json.loads(out[1])["data"]["left_out"]) == ["party", "state"]


def test_a_schema_of_format_1_opens(flows):
    found = ld50.inspect(flows, schema=Path(__file__).parent / "fixtures/schema-1.json")
    table = found.to_frame().set_index("name")
    assert list(found.profile.classes) == ["benign", "attack"]
    assert (table.role.party, table.role.state) == ("source", "ignored")
    assert table.index[table.editable].tolist() == ["duration"]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"name": "nope"}, "there is no column 'nope'"),
        ({"name": "state", "role": "feture"}, "columns.0.role"),
        ({"name": "state", "kind": "number", "role": "feature"}, "cannot be a number"),
        ({"name": "state", "role": "label"}, "must agree"),
    ],
)
def test_a_bad_schema_is_refused(flows, column, message):
    with pytest.raises(ld50.Ld50Error, match=message):
        ld50.inspect(flows, schema={"label": "label", "columns": [column]})
