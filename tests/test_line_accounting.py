"""Every line of a file ends as a row, as a reported skip, or in a refusal."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ld50
from ld50.data import delimited
from ld50.data.read import read, read_files


@pytest.fixture
def table(flows):
    return flows[["duration", "packets", "failure_rate", "label", "service"]][:200]


@pytest.fixture
def model(table):
    return ld50.harden(table, benign="benign", model="logistic", defense="none")


def write_lines(path, lines):
    Path(path).write_text("\n".join(lines) + "\n")
    return path


@pytest.mark.parametrize("closing_index", [None, 61, 90])
@pytest.mark.parametrize(
    "command",
    ["inspect t.csv", "predict m.ld50 t.csv --out p.csv", "ledger add M t.csv --key north.key"],
)
def test_a_stray_quote_is_refused_with_its_line(cli, ledger, table, model, command, closing_index):
    model.save("m.ld50")
    ld50.Ledger.init("M", "north.key")
    lines = table.to_csv(index=False).splitlines()
    lines[60] = ',"'.join(lines[60].rsplit(",", 1))
    if closing_index:
        lines[closing_index] += '"'
    write_lines("t.csv", lines)
    status, _, errors = cli(command)
    assert status == 2
    assert "Line 61 of t.csv" in errors


def test_line_numbers_continue_across_blocks(table, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "HEAD_BYTES", 1000)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 700)
    lines = ["A title", "", *table.to_csv(index=False).splitlines()]
    lines[150] += ",extra"
    with pytest.raises(ld50.Ld50Error, match="line 151, has 6"):
        read(write_lines(tmp_path / "t.csv", lines))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_accented_lines_of_another_width_are_accounted_for(table, tmp_path, encoding):
    services = np.resize(["café", "5 €", "web"], 200)
    lines = table.assign(service=services).to_csv(index=False).splitlines()
    lines.insert(50, "# révision")
    path = tmp_path / "t.csv"
    path.write_text("\n".join([*lines, "Créé par export"]), encoding)
    parsed = read(path)
    assert list(parsed.frame["service"]) == list(services)
    assert parsed.lines.counts.total() == 2
    lines[100] = "interrompu à midi"
    path.write_text("\n".join(lines), encoding)
    with pytest.raises(ld50.Ld50Error, match="line 101, has 1"):
        read(path)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_short_accented_values_are_decoded(table, tmp_path, encoding):
    services = [f"é{index}" for index in range(199)] + ["É€é"]
    table.assign(service=services).to_csv(tmp_path / "t.csv", index=False, encoding=encoding)
    assert list(read(tmp_path / "t.csv").frame["service"]) == services


def test_quoted_line_breaks_and_inch_marks_are_values(table, tmp_path):
    table = table.assign(service=np.resize(['two\nlines, and "more"\n\nhere', "a, ", "b"], 200))
    table.to_csv(tmp_path / "t.csv", index=False)
    with (tmp_path / "t.csv").open("a") as stream:
        stream.write('1.5,3,0.1,benign,5" disk\n')
    expected = pd.read_csv(tmp_path / "t.csv")["service"].str.strip()
    result = read(tmp_path / "t.csv")
    assert list(result.frame["service"]) == list(expected)
    assert result.notes == ()


def test_a_json_line_cannot_enclose_records(table, tmp_path):
    lines = table.to_json(orient="records", lines=True).splitlines()
    lines[50], lines[90] = '{"service": [0', "0]}"
    with pytest.raises(ld50.Ld50Error, match="Line 51 of"):
        read(write_lines(tmp_path / "t.jsonl", lines))


@pytest.mark.parametrize("seed", range(6))
def test_rows_and_skips_sum_to_the_lines(table, model, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(delimited, "HEAD_BYTES", 2000)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 900)
    rng, lines = np.random.default_rng(seed), table.to_csv(index=False).splitlines()
    extra_lines = ["", "  ", ",,,,", ",,", "NA,?,,,", "#1 site, east", "% note", lines[0]]
    for line in rng.choice(extra_lines, 25):
        lines.insert(rng.integers(2, len(lines) + 1), line)
    path = write_lines(tmp_path / "t.csv", lines)
    result = read(path)
    reported_count = sum(int(note.record.values[0]) for note in result.notes)
    assert (len(result.frame), reported_count) == (200, 25)
    predictions = model.predict(path)
    joined = pd.read_csv(path, dtype=str).join(predictions.set_index("row"), how="outer")
    is_data = joined["label"].isin(table["label"])
    assert list(joined["prediction"][is_data]) == list(model.predict(table)["prediction"])
    assert joined["prediction"][~is_data].isna().all()


@pytest.mark.parametrize("line", ["s,-,%,,", "seconds,count,rate,,name", "Total,9000,31.5,,"])
def test_rows_of_units_or_totals_get_no_prediction(table, model, tmp_path, line):
    lines = table.to_csv(index=False).splitlines()
    predictions = model.predict(write_lines(tmp_path / "t.csv", [lines[0], line, *lines[1:]]))
    assert pd.isna(predictions["prediction"][0])
    assert list(predictions["prediction"][1:]) == list(model.predict(table)["prediction"])


def test_an_empty_frame_row_gets_no_prediction_or_radius(table):
    table = table.assign(label=(table["label"] != "benign") * 1)
    model = ld50.harden(table, certify=1)
    predictions = model.predict(table.reindex([0, -1, 1]))
    assert predictions.iloc[1, 1:].isna().all()
    assert (
        predictions.iloc[[0, 2], 1:].to_numpy().tolist()
        == model.predict(table[:2]).iloc[:, 1:].to_numpy().tolist()
    )
    assert model.predict(table.reindex([-1]))["prediction"].isna().all()


def test_empty_features_are_refused_by_name(table, model):
    emptied = table.assign(packets=np.nan, service=None)
    with pytest.raises(ld50.Ld50Error, match="2 features of the model: packets, service"):
        model.predict(emptied)
    assert model.predict(emptied, allow_empty="packets,service")["prediction"].notna().all()
    assert model.predict(emptied[:1])["prediction"].notna().all()  # One row may lack values.


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_prose_with_line_breaks_is_no_stray_quote(tmp_path, name):
    table = pd.DataFrame(
        {"text": ["Hi,\nthanks, Bob\nbye", "win", "see", "win"], "label": [*"abab"]}
    )
    (table.to_csv if name == "t.csv" else table.to_excel)(tmp_path / name, index=False)
    assert list(read(tmp_path / name).frame["text"]) == list(table["text"])


@pytest.mark.parametrize("verbatim", [False, True])
@pytest.mark.parametrize("line", ["null", "5", "[1, 2]"])
def test_a_json_line_that_is_no_object_is_refused(table, tmp_path, line, verbatim):
    lines = [*table.to_json(orient="records", lines=True).splitlines(), line]
    with pytest.raises(ld50.Ld50Error, match="Line 201 of"):
        read_files([write_lines(tmp_path / "t.jsonl", lines)], verbatim)


def test_a_sparse_first_row_keeps_its_number_without_a_header(table, model, tmp_path):
    lines = [",,,benign,http", *table.to_csv(index=False, header=False).splitlines()]
    predictions = model.predict(write_lines(tmp_path / "t.csv", lines))
    assert list(predictions["prediction"][1:]) == list(model.predict(table)["prediction"])


def test_ledger_add_reports_what_it_skips(cli, ledger, table):
    ld50.Ledger.init("M", "north.key")
    write_lines("t.csv", [*table.to_csv(index=False).splitlines(), "#1 site, east", ",,,,"])
    status, _, errors = cli("ledger add M t.csv --key north.key")
    assert (status, errors.count("Skipped 1 ")) == (0, 2)
