"""Certificates hold from the bytes of the file to the prediction."""

import json

import numpy as np
import pandas as pd
import pytest

import ld50
from ld50.data.align import load_like
from ld50.data.load import load
from ld50.data.options import DataOptions
from ld50.data.votes import Vote


def make_table(row_count, seed=0):
    """Columns that invite a misread: three decimals, few values, a label copy, an identifier."""
    rng = np.random.default_rng(seed)
    is_attack = rng.random(row_count) < 0.45
    return pd.DataFrame(
        {
            "id": np.arange(row_count),
            "ratio": [f"{x:.3f}" for x in rng.normal(6 + 4 * is_attack, 1).clip(1.001)],
            "retries": rng.binomial(3, 0.2 + 0.5 * is_attack),
            "site": rng.choice(["Zürich", "lyon", "007"], row_count),
            "size": rng.integers(40, 900, row_count) + 300 * is_attack,
            "blocked": is_attack * 1,
            "label": np.where(is_attack, "fraud", "normal"),
        }
    )


def get_lines(frame):
    return frame.to_csv(index=False).encode().splitlines()


def predict_after_training(path, lines, probes, **options):
    path.write_bytes(b"\n".join(lines) + b"\n")
    return ld50.harden(path, jobs=1, **options).predict(probes)


@pytest.fixture
def probes(tmp_path):
    make_table(300, seed=1).to_csv(tmp_path / "probes.csv", index=False)
    return tmp_path / "probes.csv"


@pytest.mark.parametrize("with_schema", [False, True])
@pytest.mark.parametrize("index", [1, 1501])
@pytest.mark.parametrize(
    "line",
    [
        b'1500,"1,5",1,lyon,300,0,normal',
        b"1500,7.125,1,lyon,300,0,fraud",  # contradicts the copy of the label
        b"first,low,many,lyon,large,no,normal",
        b"3,7.125,1,Z\xfcrich,300,0,normal",  # not UTF-8, and a repeated identifier
        b"1500,7.125,1,lyon,300,0,benign",  # a new class with a benign name
    ],
)
def test_one_line_changes_no_certified_prediction(tmp_path, probes, line, index, with_schema):
    table, path = make_table(1500), tmp_path / "train.csv"
    lines, options = get_lines(table), {"certify": 5, "benign": "normal"}
    if with_schema:
        options = {"certify": 5, "schema": ld50.inspect(table, benign="normal").to_dict()}
    before = predict_after_training(path, lines, probes, **options)
    after = predict_after_training(path, [*lines[:index], line, *lines[index:]], probes, **options)
    is_certified = before["radius"] >= 1
    assert is_certified.mean() > 0.9
    assert (after["prediction"] == before["prediction"])[is_certified].all()
    assert (after["radius"] - before["radius"]).abs().max() <= 2


@pytest.mark.parametrize("dtype", [int, bool])
@pytest.mark.parametrize("stray_label", [b"x", b"0.5"])
def test_one_stray_label_keeps_the_type_of_predictions(tmp_path, probes, dtype, stray_label):
    table, path = make_table(1500), tmp_path / "train.csv"
    lines = get_lines(table.assign(label=table.pop("blocked").astype(dtype)))
    before = predict_after_training(path, lines, probes, certify=2)
    lines.append(b"1500,7.125,1,lyon,300," + stray_label)
    after = predict_after_training(path, lines, probes, certify=2)
    is_certified = before["radius"] >= 1
    assert is_certified.mean() > 0.9
    pd.testing.assert_series_equal(
        after["prediction"][is_certified], before["prediction"][is_certified]
    )
    assert after["prediction"].dtype == dtype


ODD_VALUES = [
    *(b'"1,5"', b'"1,234"', b"1.234", b'"1.234,5"', b"1e400", b"0x1f", b"(5)", b"5%", b"0.5"),
    *(b"many", b"benign", b"Total", b"label", b"FRAUD", b"", b"-", b"10.0.0.1", b"2024-01-02"),
    *(b'"open', b'shut"', b' "padded"', b"#", b"%", b"\xe9", b"a,b", b"a;b"),
]


def mutate_lines(lines, rng):
    """Apply one kind of change to random lines. Return the lines and the cost in row changes."""
    lines, cost = list(lines), 0
    column, value = rng.integers(7), ODD_VALUES[rng.integers(len(ODD_VALUES))]
    is_coordinated = rng.random() < 0.6
    for _ in range(rng.integers(1, 13)):
        if not is_coordinated:
            column, value = rng.integers(7), ODD_VALUES[rng.integers(len(ODD_VALUES))]
        index = rng.integers(1, rng.choice([4, len(lines)]))
        fields = lines[index].split(b",")
        fields[min(column, len(fields) - 1)] = value
        action = rng.choice(["insert", "corrupt", "delete", "prepend"], p=[0.55, 0.3, 0.12, 0.03])
        if action == "delete":
            del lines[index]
        elif action == "corrupt":
            lines[index] = b",".join(fields)
        else:
            lines.insert(index if action == "insert" else 0, b",".join(fields))
        cost += 2 if action == "corrupt" else 1
    return lines, cost


@pytest.mark.parametrize(
    ("seed", "options"),
    [(0, {}), (1, {"benign": "normal"}), (2, {"model": "ridge:class_weight=1.2:alpha=1"})],
)
def test_changed_lines_alter_no_covered_prediction(tmp_path, probes, seed, options):
    rng, path = np.random.default_rng(seed), tmp_path / "train.csv"
    lines, options = get_lines(make_table(500)), options | {"certify": 3}
    before = predict_after_training(path, lines, probes, **options)
    compared_count = 0
    for _ in range(60):
        mutated, cost = mutate_lines(lines, rng)
        try:
            after = predict_after_training(path, mutated, probes, **options)
        except ld50.Ld50Error:
            continue
        # Either file can be the clean one.
        is_covered = (before["radius"] >= cost) | (after["radius"] >= cost)
        assert (after["prediction"] == before["prediction"])[is_covered].all()
        compared_count += is_covered.any()
    assert compared_count >= 20


@pytest.mark.parametrize("seed", range(4))
def test_no_decision_changes_within_its_margin(seed):
    """Append copies of one odd row up to the margin, then past it."""
    rng, table = np.random.default_rng(seed), make_table(300, seed).astype(str)
    options = DataOptions(benign="normal", max_radius=20)

    def get_decisions(frame):
        data = load(frame, options=options)
        kinds = [data.table[name].dtype == "category" for name in data.schema.features]
        return data.schema.features, kinds, data.classes, data.origin.number_formats.get("ratio")

    margin = int(min(entry.row_count for entry in load(table, options=options).origin.margins))
    expected, changed_count = get_decisions(table), 0
    assert margin >= 10
    for name in table:
        for value in ("many", "2,5", str(rng.integers(2))):
            rows = table.sample(60, random_state=seed).assign(**{name: value})
            for row_count in (margin, 60):
                try:
                    is_same = get_decisions(pd.concat([table, rows[:row_count]])) == expected
                except ld50.Ld50Error:
                    continue
                assert is_same or row_count > margin
                changed_count += not is_same
    assert changed_count > 5


def test_vote_combinators_give_the_distance_to_a_change():
    near, far = Vote.from_count(12, 10, 1), Vote.from_count(3, 10, 1)
    assert ((near & far).passed, (near & far).distance) == (False, 7)
    assert ((near | far).passed, (near | far).distance) == (True, 2)
    assert (near & ~far).margin == 1


def test_a_narrow_margin_is_refused_and_an_option_settles_it():
    table = make_table(1500)
    table.loc[:38, "blocked"] = 1 - table["blocked"]  # almost too many errors for a label copy
    with pytest.raises(ld50.Ld50Error, match="whether 'blocked' is a feature"):
        ld50.harden(table, certify=5)
    assert ld50.harden(table, certify=5, drop="blocked").predict(table)["radius"].max() > 5


def test_the_margin_caps_each_radius_in_the_model_file(tmp_path):
    table = make_table(1500)
    table.loc[:29, "blocked"] = 1 - table["blocked"]
    summary = ld50.harden(table, certify=5, out=tmp_path / "m.ld50").summary
    assert 5 <= summary.max_radius < 15
    assert ld50.predict(tmp_path / "m.ld50", table)["radius"].max() == summary.max_radius


@pytest.mark.parametrize("options", [{"certify": 5}, {"model": "logistic", "defense": "none"}])
@pytest.mark.parametrize("line", ['9,"1,5",1,lyon,300,0,normal', "9,7.125,many,LYON.,x,0,normal"])
def test_one_row_changes_no_other_prediction(probes, options, line):
    model = ld50.harden(make_table(1500), **options)
    expected = model.predict(probes)
    probes.write_text(probes.read_text() + line + "\n")
    pd.testing.assert_frame_equal(model.predict(probes)[:-1], expected)


def test_predict_refuses_a_file_whose_bulk_contradicts_the_model(tmp_path):
    model = ld50.harden(make_table(600), model="logistic", defense="none")
    table = make_table(100, seed=2).astype({"ratio": float}).assign(size=1200)
    table.assign(size="1.200").round(1).to_csv(
        tmp_path / "t.csv", sep=";", decimal=",", index=False
    )
    with pytest.raises(ld50.Ld50Error, match="'size' can be read in two ways"):
        model.predict(tmp_path / "t.csv")
    actual = model.predict(tmp_path / "t.csv", decimal_mark="comma")
    pd.testing.assert_frame_equal(actual, model.predict(table.round(1)))


def test_one_row_decides_no_kind_or_role_without_a_certificate():
    table = make_table(300).astype(str)
    table.loc[7] = ["3", "1,5", "many", "lyon", "big", "1", "normal"]
    data = load(table)
    assert data.schema.features == ["ratio", "retries", "site", "size"]
    assert data.table["retries"].isna().sum() == 1
    assert data.table["ratio"].max() < 20


def test_a_json_record_cannot_add_or_reorder_features(tmp_path, probes):
    lines = [json.dumps(row).encode() for row in make_table(900).to_dict("records")]
    extra = json.dumps({"zzz": 1, "label": "fraud", "size": 5, "ratio": "word"}).encode()
    options = {"certify": 2, "model": "tree"}
    before = predict_after_training(tmp_path / "t.jsonl", lines, probes, **options)
    after = predict_after_training(tmp_path / "t.jsonl", [extra, *lines], probes, **options)
    assert (after["radius"] - before["radius"]).abs().max() <= 1


def test_an_inserted_header_is_refused(tmp_path, probes):
    header, *rows = get_lines(make_table(600))
    swapped = b"id,size,retries,site,ratio,blocked,label"
    with pytest.raises(ld50.Ld50Error, match="second header"):
        predict_after_training(tmp_path / "t.csv", [swapped, header, *rows], probes, certify=2)
    probes.write_bytes(b"\n".join(rows))
    with pytest.raises(ld50.Ld50Error, match="no header"):
        predict_after_training(tmp_path / "t.csv", [swapped, *rows], probes, certify=2)


def test_three_decimals_with_a_comma_are_read_without_an_option(tmp_path):
    table = make_table(400).astype({"ratio": float})
    table.to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False)
    assert list(load(tmp_path / "t.csv").table["ratio"]) == list(table["ratio"])


def test_predictive_columns_of_a_known_layout_stay_features(shared):
    path = shared / "iot23/CTU-IoT-Malware-Capture-8-1.conn.log.labeled"
    data = load(path, options=DataOptions(max_radius=100))
    assert {"proto", "conn_state", "id.resp_p"} <= set(data.schema.features)


@pytest.mark.parametrize(
    ("separator", "names", "inserted"),
    [
        (",", "a,b,2024,label", ["b,a,2024,label"]),
        (",", "a,b,c,label", ["b,x_id,y_id,label"]),
        ("\t", "a,b,c,label", ["#separator \\x09", "#fields\tb\ta\tc\tlabel"]),
        (
            "\t",
            "#separator \\x09\n#fields,a,b,c,label",
            ["#separator \\x09", "#fields b a c label"],
        ),
        (",", None, ["column_2,column_1,column_3,column_4"]),
    ],
)
def test_inserted_lines_cannot_rename_columns(tmp_path, separator, names, inserted):
    rows = make_table(600)[["ratio", "size", "retries", "label"]].to_csv(index=False, header=False)
    body = (f"{names}\n{rows}" if names else rows).replace(",", separator)
    (path := tmp_path / "t.txt").write_text(body)
    assert ld50.harden(path, certify=2, label=4).summary.accuracy > 0.8
    path.write_text("\n".join([*inserted, body]))
    with pytest.raises(ld50.Ld50Error, match=r"second (header|#fields)|renamed its columns"):
        ld50.harden(path, certify=2, label=4)


def test_a_tie_between_two_spellings_of_a_class_is_refused():
    table = make_table(600)
    table.loc[table.index[table["label"] == "fraud"][::2], "label"] = "Fraud"
    with pytest.raises(ld50.Ld50Error, match="the spelling of the class"):
        ld50.harden(table, certify=2)


def test_a_test_file_is_read_in_the_number_format_of_training(tmp_path):
    rows = [f"{n % 9},5;{n % 7 + 1}.{n % 5:03};{'ab'[n % 2]}" for n in range(60)]
    (tmp_path / "train.csv").write_text("\n".join(["x;amount;label", *rows]))
    (tmp_path / "test.csv").write_text("x;amount;label\n7;76.705;a\n8;2.001;b\n")
    test = load_like(load(tmp_path / "train.csv"), tmp_path / "test.csv")
    assert list(test.table["amount"]) == [76705, 2001]


def test_typed_numbers_of_a_workbook_ignore_the_decimal_mark(tmp_path):
    table = make_table(60).astype({"ratio": float})
    table.to_excel(tmp_path / "t.xlsx", index=False)
    data = load(tmp_path / "t.xlsx", options=DataOptions(decimal_mark="comma"))
    assert list(data.table["ratio"]) == list(table["ratio"])


@pytest.mark.parametrize("values", [["1,5"] * 3 + ["2"] * 597, ["80", "80,443", "22,80"] * 200])
def test_a_contested_decimal_mark_is_refused(tmp_path, values):
    table = make_table(600).assign(other=values)
    table.assign(**{"rate": 0.25} if "80" in values else {}).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(ld50.Ld50Error, match="--decimal-mark"):
        load(tmp_path / "t.csv")
