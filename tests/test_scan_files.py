"""The files of a scan, and the way that answers find their rows."""

import gzip
import json
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ld50
from ld50.data.canonical import encode_rows
from ld50.data.load import load
from ld50.detection.sheets import Sheets, read_sheet

FIXTURES = Path(__file__).parent / "fixtures"
SCAN = "scan noisy.csv --benign benign --drop party --jobs 1 --out s"


@pytest.fixture
def truth(cli, flows):
    flows = flows[:500]
    noisy = flows.assign(id=[f"f{n}" for n in flows.index])
    noisy.loc[flows.index % 9 == 0, "label"] = "benign"
    noisy.to_csv("noisy.csv", index=False)
    return flows["label"].to_numpy()


def fill(truth, path="s/review.csv", **saving):
    sheet = pd.read_csv("s/review.csv")
    sheet.assign(true_label=truth[sheet["row"]]).to_csv(path, index=False, **saving)
    return sheet["row"].to_numpy()


def summary():
    return json.loads(Path("s/summary.json").read_text())


def test_the_files(cli, truth):
    status, printed, _ = cli(SCAN, "--review", 7, "--json")
    assert status == (summary()["verdict"] == "poison") and json.loads(printed) == summary()
    rows, review = pd.read_csv("s/rows.csv"), pd.read_csv("s/review.csv")
    assert list(rows) == ["row", "score", "flagged", "suggested_label", "reason"]
    assert list(rows["row"]) == list(range(500)) and ",false," in Path("s/rows.csv").read_text()
    assert len(review) == 7 and review["true_label"].isna().all()
    assert list(review["id"]) == [f"f{row}" for row in review["row"]]
    header, *lines = Path("noisy.csv").read_text().splitlines()
    for name, wanted in (("cleaned", False), ("removed", True)):
        kept = [line for line, flag in zip(lines, rows["flagged"], strict=True) if flag == wanted]
        assert Path(f"s/{name}.csv").read_text().splitlines() == [header, *kept]


def test_rounds_add_up_and_no_answer_is_lost(cli, truth):
    cli(SCAN, "--review", 20)
    first = fill(truth, sep=";")
    filled = Path("s/review.csv").read_bytes()
    status, _, errors = cli(SCAN)
    assert status == 2 and "--reviewed s/review.csv" in errors
    cli(SCAN, "--review", 20, "--reviewed", "s/review.csv")
    assert Path("s/review-1.csv").read_bytes() == filled
    assert not set(first) & set(fill(truth))
    cli(SCAN, "--reviewed", "s/review.csv")
    assert summary()["review"]["answers"] == 40
    cli(SCAN, "--reviewed", "s/review.csv")  # nothing new is filled in
    assert summary()["review"]["answers"] == 40 and len(list(Path("s/answers").iterdir())) == 2


@pytest.mark.parametrize("by", ["fingerprint", "key", "folder"])
def test_answers_find_their_rows_in_a_later_export(cli, truth, by):
    key = ["--row-key", "id"] if by == "key" else []
    cli(SCAN, *key, "--review", 20)
    asked = fill(truth, "answers.csv", float_format="%.2g")
    columns = {"key": ["row", "true_label", "id"], "folder": ["row", "true_label"]}.get(by)
    pd.read_csv("answers.csv", usecols=columns).to_csv("answers.csv", index=False)
    later = pd.read_csv("noisy.csv").drop(asked[0]).sample(frac=1, random_state=0).iloc[:, ::-1]
    later.assign(packets=later["packets"] + (by == "key")).to_csv("noisy.csv", index=False)
    printed = cli(SCAN, *key, "--reviewed", "answers.csv")[1]
    answered = pd.read_csv("s/rows.csv")["reason"].str.match("review (says|confirmed)").to_numpy()
    assert set(later.index[answered]) == set(asked[1:]) and "Passed over 1 answer" in printed


@pytest.mark.parametrize(
    ("answers", "more", "message"),
    [
        ("row,true_label\n3,bening\n4,flood", "", "Did you mean 'benign'"),
        ("row,true_label\n500,benign\n4,flood", "", "no labelled row '500'"),
        ("row,verdict\n3,benign\n4,flood", "", "lacks the column true_label"),
        ("row,true_label,fingerprint\n3,benign,r1-00\n4,flood,r1-01", "", "None of the answers"),
        ("row,true_label\n3,benign", "--row-key service", "empty or repeated"),
        ("row,true_label\n3,benign", "--trusted label=benign", "two classes or more"),
        ("row,true_label\n3,benign", "--trusted gone.csv", "no file gone.csv"),
        ("row,true_label\n3,benign", "--review -1", "--review must be"),
    ],
)
def test_bad_input_gets_one_message(cli, truth, answers, more, message):
    Path("a.csv").write_text(answers + "\n")
    status, _, errors = cli(f"{SCAN} --reviewed a.csv {more}")
    assert status == 2 and message in errors and errors.count("\n") == 1


def test_nothing_of_the_users_is_written_over(cli, truth):
    Path("s").mkdir()
    Path("s/cleaned.csv").write_text("mine")
    assert cli(SCAN)[0] == 2 and Path("s/cleaned.csv").read_text() == "mine"
    Path("s/cleaned.csv").unlink()
    cli(SCAN)
    assert "is an input" in cli(SCAN.replace("noisy.csv", "s/cleaned.csv"))[2]


def arff(frame):
    kinds = "".join(f"@attribute {name} string\n" for name in frame)
    return (
        "% made up\n@relation flows\n\n"
        + kinds
        + "@data\n"
        + frame.to_csv(header=False, index=False, quotechar="'")
    )


def zeek(frame):
    return "#separator \\x09\n#fields\t" + frame.to_csv(sep="\t", index=False) + "#close\tnow\n"


WRITERS = {
    ".parquet": lambda frame, path: frame.to_parquet(path),
    ".xlsx": lambda frame, path: frame.to_excel(path, index=False),
    ".jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    ".csv.gz": lambda frame, path: frame.to_csv(path, sep=";", decimal=",", index=False),
    ".csv.zip": lambda frame, path: frame.to_csv(path, index=False),
    ".arff.gz": lambda frame, path: path.write_bytes(gzip.compress(arff(frame).encode())),
    ".log": lambda frame, path: path.write_text(zeek(frame)),
}


@pytest.mark.parametrize("ending", WRITERS)
def test_the_cleaned_table_keeps_its_format(truth, ending):
    frame = pd.read_csv("noisy.csv").replace({"closed": "so, closed"})
    frame.loc[5, "label"] = None
    WRITERS[ending](frame, path := Path("t" + ending))
    flags = ld50.scan(path, benign="benign", out="s", jobs=1).to_frame()["flagged"]
    assert len(flags) == 500 and flags.any()
    kept = load(path).table.drop(flags.index[flags]).reset_index(drop=True)
    back = load(f"s/cleaned{ending}").table.reset_index(drop=True)
    assert back.astype(object).equals(kept.astype(object))


def test_text_stays_text(cli, truth):
    evil = "=1+1<script>\x1b[2J"
    frame = pd.read_csv("noisy.csv").replace({"benign": evil, "carrier": evil})
    frame.rename(columns={"state": "@row", "packets": "row"}).to_csv("evil.csv", index=False)
    printed = cli("scan evil.csv --source party --jobs 1 --out s --benign", evil)[1]
    assert "\x1b" not in printed and "<script>" not in Path("s/report.html").read_text()
    for name in ("rows", "review"):
        cells = pd.read_csv(f"s/{name}.csv", header=None, dtype=str).stack().dropna()
        assert not cells.str.match("[=@]").any()
    assert evil in set(pd.read_csv("s/cleaned.csv")["label"])
    sheet = pd.read_csv("s/review.csv")
    sheet.assign(true_label=sheet["label"]).to_csv("a.csv", index=False)
    cli("scan evil.csv --source party --jobs 1 --out s --reviewed a.csv --benign", evil)
    assert (summary()["review"]["answers"], summary()["review"]["wrong"]) == (50, 0)


def test_the_canonical_encoding_is_as_documented():
    columns = [
        pd.Series([-0.0, np.nan, 1.5]),
        pd.Series([2**63 - 1, -(2**53) - 1, 0]),
        pd.Series(["é", None, ""], dtype="str"),
        pd.Series(pd.to_datetime([1, None, 2], utc=True)),
    ]
    gap, number = bytes.fromhex("7ff80000000000000000"), struct.Struct(">dh").pack
    assert list(encode_rows(columns, b"!")) == [
        b"!" + number(0, 0) + number(2.0**63, -1) + b"\0\0\0\2\xc3\xa9" + number(1, 0),
        b"!" + gap + number(-(2.0**53), -1) + b"\xff" * 4 + gap,
        b"!" + number(1.5, 0) + number(0, 0) + b"\0" * 4 + number(2, 0),
    ]


def test_answers_of_format_1_still_find_their_rows():
    table = pd.DataFrame(
        {"bytes": [7, 0.1, None], "Service": ["dns", None, "ssh"], "label": [*"aba"]}
    )
    rows, labels = Sheets(load(table)).match(*read_sheet(FIXTURES / "answers-1.csv"))
    assert (list(rows), list(labels)) == ([2, 1, 0], [1, -1, 0])


def test_answers_in_another_order_and_the_frames_own_index(truth):
    table = pd.read_csv("noisy.csv", index_col="id")

    def analyst(asked):
        return asked.assign(true_label=truth[asked["row"]]).sort_values("row")

    found = ld50.scan(table, benign="benign", answer=analyst, rounds=2, relabel=True, jobs=1)
    removed, mended = found.removed().index, found.cleaned()["label"]
    wrong = table.index[table["label"] != truth]
    assert len(removed) and removed.isin(wrong).mean() > 0.8
    answered = found.to_frame()["reason"].str.startswith("review says").to_numpy()
    assert list(mended[answered]) == list(truth[answered]) and len(set(truth[answered])) > 1


def test_a_bare_row_number_is_refused_once_rows_have_moved(cli, truth):
    cli(SCAN, "--review", 5)
    rows = [*pd.read_csv("s/review.csv")["row"], 499]
    pd.DataFrame({"row": rows, "true_label": truth[rows]}).to_csv("a.csv", index=False)
    pd.read_csv("noisy.csv")[::-1].to_csv("noisy.csv", index=False)
    assert "rows have moved" in cli(SCAN, "--reviewed", "a.csv")[2]


def test_typed_files_keep_their_cells_exactly(truth):
    frame = pd.read_csv("noisy.csv")[:100]
    frame["id"] = pd.array([None, *range(2**60, 2**60 + 99)], "Int64")
    pq.write_table(pa.table(frame).replace_schema_metadata(), "t.parquet")
    records = [{"net": {"tiny": 6.369616873214543e-13}} | r for r in frame.to_dict("records")]
    del records[3]["duration"]
    Path("t.jsonl").write_text("\n".join(map(json.dumps, records)))
    kept = ~ld50.scan("t.parquet", benign="benign", out="s", jobs=1).to_frame()["flagged"]
    assert pq.read_table("s/cleaned.parquet")["id"].equals(
        pq.read_table("t.parquet")["id"].filter(kept.tolist())
    )
    kept = ~ld50.scan("t.jsonl", benign="benign", out="s", jobs=1).to_frame()["flagged"]
    back = [json.loads(line) for line in Path("s/cleaned.jsonl").read_text().splitlines()]
    assert back == [r for r, keep in zip(records, kept, strict=True) if keep]
    assert not Path("s/cleaned.parquet").exists()


@pytest.mark.parametrize("in_place", [False, True])
def test_bare_row_numbers_keep_their_meaning_on_a_second_run(cli, truth, in_place):
    cli(SCAN, "--review", 20)
    asked, path = pd.read_csv("s/review.csv"), "s/review.csv" if in_place else "a.csv"
    asked[["row"]].assign(true_label=truth[asked["row"]]).to_csv(path, index=False)
    pd.read_csv("noisy.csv")[::-1].to_csv("noisy.csv", index=False)
    for _ in range(1 if in_place else 2):
        cli(SCAN, "--review", 20, "--reviewed", path)
        kept = pd.read_csv(sorted(Path("s/answers").iterdir())[-1])
        assert sorted(499 - kept["row"]) == sorted(asked["row"])


def test_senders_and_identifiers_are_shown_as_written(cli, flows):
    names = dict(zip(flows["party"].unique(), ["1.1", "1.10", "003", "NA", "2"], strict=True))
    flows.assign(party=flows["party"].map(names), id=[f"{n:06}" for n in flows.index]).to_csv(
        "coded.csv", index=False
    )
    line = "scan coded.csv --benign benign --source party --row-key id --jobs 1 --out s"
    cli(line)
    assert {source["name"] for source in summary()["sources"]} == set(names.values())
    sheet = pd.read_csv("s/review.csv", dtype=str)
    assert list(sheet["id"]) == [row.zfill(6) for row in sheet["row"]]
    sheet.assign(true_label="benign").to_csv("a.csv", index=False)
    cli(line, "--reviewed", "a.csv")
    assert set(pd.read_csv("s/answers/round-1.csv")["row"]) == set(sheet["row"].astype(int))


@pytest.mark.parametrize("form", ["1234567890123456{:05}", "1.{}", "123456789012{:05}"])
@pytest.mark.parametrize("rounded", [False, True])
def test_keys_that_no_number_holds_find_their_rows(cli, truth, form, rounded):
    table = pd.read_csv("noisy.csv").assign(id=[form.format(n + 1) for n in range(500)])
    table.to_csv("noisy.csv", index=False)
    assert cli(SCAN, "--row-key", "id", "--review", 20)[0] != 2
    sheet = pd.read_csv("s/review.csv", dtype={"id": str})
    if rounded and len(form) > 15:  # as a spreadsheet saves them
        sheet["id"] = sheet["id"].astype(float).map("{:.5E}".format)
    sheet.assign(true_label=truth[sheet["row"]]).to_csv("a.csv", index=False)
    table[::-1].to_csv("noisy.csv", index=False)
    cli(SCAN, "--row-key", "id", "--reviewed", "a.csv")
    kept = pd.read_csv("s/answers/round-1.csv", dtype={"id": str})
    assert set(kept["id"]) == set(table["id"][sheet["row"]])


def test_a_named_index_is_saved_and_is_no_row_number(flows, tmp_path):
    frame = flows[:300].set_axis(pd.Index([f"{n + 1:04}" for n in range(300)], name="case"))
    ld50.scan(frame, benign="benign", jobs=1).save(tmp_path)
    cleaned, removed, sheet = (
        pd.read_csv(tmp_path / f"{name}.csv", dtype=str)
        for name in ("cleaned", "removed", "review")
    )
    assert sorted([*cleaned["case"], *removed["case"]]) == list(frame.index)
    assert list(sheet["case"]) == list(frame.index[sheet["row"].astype(int)])
    with pytest.raises(ld50.Ld50Error, match="no labelled row '0001'"):
        ld50.scan(frame, benign="benign", reviewed={"0001": "benign"})


def test_row_numbers_count_a_row_of_missing_cells(flows, tmp_path):
    numbers = flows.select_dtypes("number")[:300].assign(label=(flows["label"] != "benign") * 1)
    head, *lines = numbers.to_csv(index=False).splitlines()
    (tmp_path / "t.csv").write_text("\n".join([head, "NA," * head.count(",") + "NA", *lines, ""]))
    ld50.scan(tmp_path / "t.csv", reviewed={8: 1 - numbers["label"][7]}, out=tmp_path / "s")
    assert lines[7] in (tmp_path / "s/removed.csv").read_text().splitlines()
    scores = pd.read_csv(tmp_path / "s/rows.csv")
    removed = pd.read_csv(tmp_path / "t.csv")[scores["flagged"]]
    np.testing.assert_array_equal(removed, pd.read_csv(tmp_path / "s/removed.csv"))
