import gzip

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ld50.data import delimited
from ld50.data.align import load_like
from ld50.data.cells import narrow
from ld50.data.load import load
from ld50.data.options import DataOptions
from ld50.data.write import Original
from ld50.errors import DataError


@pytest.fixture
def sample(flows):
    flows = flows.head(300).copy()
    flows["party"] = flows["party"].replace("carrier", "Müller, Söhne")
    flows.loc[[3, 40], "duration"] = np.nan
    return flows


def csv(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def repeat_header(frame):
    return csv(frame[:100]) + csv(frame[100:])


def spaced(frame):
    return (
        csv(frame, sep="\t", na_rep="?")
        .replace("Müller, Söhne", '"Müller, Söhne"')
        .replace("\t", "   ")
    )


SAVINGS = {
    "semicolons and decimal commas": lambda f: csv(f, sep=";", decimal=",").encode(),
    "quoted decimal commas": lambda f: csv(f, decimal=",").encode(),
    "tabs": lambda f: csv(f, sep="\t").encode(),
    "bars": lambda f: csv(f, sep="|").encode(),
    "runs of spaces": lambda f: spaced(f).encode(),
    "all quoted": lambda f: csv(f, quoting=1).encode(),
    "byte-order mark": lambda f: csv(f).encode("utf-8-sig"),
    "utf-16": lambda f: csv(f).encode("utf-16"),
    "windows-1252": lambda f: csv(f).encode("cp1252"),
    "crlf": lambda f: csv(f).replace("\n", "\r\n").encode(),
    "cr": lambda f: csv(f).replace("\n", "\r").encode(),
    "titles": lambda f: ("Flows, March\n\n" + csv(f)).encode(),
    "padded title": lambda f: ("Flows" + "," * 11 + "\n" + "," * 11 + "\n" + csv(f)).encode(),
    "empty rows": lambda f: csv(f).replace("\n", "\n\n" + "," * 11 + "\n", 5).encode(),
    "repeated header": lambda f: repeat_header(f).encode(),
    "cut last line": lambda f: (csv(f) + "factory,tcp,ht").encode(),
    "cut last label": lambda f: (
        csv(f) + csv(f[f.label == "benign"][:1], header=False)[:-3]
    ).encode(),
    "no last line end": lambda f: csv(f).rstrip().encode(),
    "question marks": lambda f: csv(f, na_rep="?").encode(),
    "infinity": lambda f: csv(f, na_rep="Infinity").encode(),
    "past float32": lambda f: csv(f, na_rep="1e300").encode(),
    "padded names": lambda f: csv(f.rename(columns=" {} ".format)).encode(),
    "thousands": lambda f: csv(f.assign(bytes_in=f.bytes_in.map("{:,}".format))).encode(),
    "label spellings": lambda f: csv(
        f.assign(label=f.label.mask(f.index % 7 == 0, " " + f.label.str.upper() + "."))
    ).encode(),
    "thousands with points": lambda f: csv(
        f.assign(bytes_in=f.bytes_in.map("{:,}".format).str.replace(",", ".")), sep=";", decimal=","
    ).encode(),
    "category spellings": lambda f: csv(
        f.assign(state=f.state.mask(f.index % 9 == 0, f.state.str.upper() + "."))
    ).encode(),
    "a delimiter ends each line": lambda f: csv(f).replace("\n", ",\n").encode(),
    "a delimiter ends each row": lambda f: (
        csv(f).replace("\n", ",\n").replace("label,", "label").encode()
    ),
    "unlabelled rows": lambda f: csv(pd.concat([f, f[:5].assign(label="")])).encode(),
}


@pytest.mark.parametrize("block_bytes", [1 << 22, 3000])
@pytest.mark.parametrize("saving", SAVINGS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(
    sample, tmp_path, saving, block_bytes, monkeypatch
):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(delimited, "HEAD_BYTES", block_bytes)
    (tmp_path / "t.csv").write_bytes(SAVINGS[saving](sample))
    data = load(tmp_path / "t.csv")
    pd.testing.assert_frame_equal(data.original(), sample.drop(columns="label"))
    assert [data.classes[code].lower() for code in data.y] == sample.label.tolist()


@pytest.mark.parametrize(
    ("saving", "note"),
    [
        ("titles", "Skipped 1 title line."),
        ("repeated header", "Skipped 1 repeated header."),
        ("cut last line", "Skipped 1 incomplete last line."),
        ("infinity", "Read 2 infinite or oversized numbers as missing."),
        ("unlabelled rows", "Dropped 5 rows with no label."),
    ],
)
def test_what_is_dropped_is_told(sample, tmp_path, saving, note):
    (tmp_path / "t.csv").write_bytes(SAVINGS[saving](sample))
    assert load(tmp_path / "t.csv").origin.notes == (note,)


def test_every_container_gives_the_same_rows(sample, tmp_path):
    sample.to_parquet(tmp_path / "t.parquet")
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(csv(sample).encode()))
    (tmp_path / "bare.csv").write_text(csv(sample, header=False), encoding="utf-8")
    X, y = sample.drop(columns="label"), sample.label
    sources = [(tmp_path / name,) for name in ("t.parquet", "t.csv.gz", "bare.csv")]
    sources += [
        (pl.from_pandas(sample),),
        (X, y),
        (X.to_numpy(), list(y)),
        (sample.convert_dtypes(),),
    ]
    expected = load(sample)
    for source in sources:
        data = load(*source, options=DataOptions(label=12))
        assert np.array_equal(data.row_hashes(), expected.row_hashes())
        assert np.array_equal(data.y, expected.y)


def test_quoted_line_ends_survive_block_edges(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 97)
    monkeypatch.setattr(delimited, "HEAD_BYTES", 500)
    frame = pd.DataFrame({"x": np.arange(200) % 7, "note": ['a\n"b"\nc', "d"] * 100})
    frame.assign(label=np.arange(200) % 3).to_csv(tmp_path / "t.csv", index=False)
    pd.testing.assert_frame_equal(load(tmp_path / "t.csv").original(), frame)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"a,b,label\n", "no rows"),
        (b"just\nwords\n", "not a table"),
        (bytes(range(256)) * 9, "not text"),
        (b"a,b,label\n1,2,x\n1,2\n3,4,y\n5,6,x\n", "1 line with another number of cells"),
        (b"a;b;c;label\n1,5;2.5;1,234;x\n2,5;3.5;2,345;y\n", "can be read in two ways"),
        (b'# log\n{"a":1,"label":0}\n{"a":2,"label":1}\n', "looks like JSON Lines"),
        (b"a,label\n1,\n2,\n", "'label' of t.csv is empty"),
        (b"a;label\n1,234;x\n2,345;y\n", "can be read in two ways"),
        (b"a,b,c\n1,x,0\n2,y,1\n3,x,1\n", "Candidates: 'c' (2 values), 'b'"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(DataError) as error:
        load(tmp_path / "t.csv")
    assert message in str(error.value)


@given(st.lists(st.floats() | st.integers(-(2**40), 2**40).map(float), min_size=1))
def test_narrowing_loses_nothing(values):
    assert np.array_equal(narrow(np.array(values)), values, equal_nan=True)


@pytest.mark.parametrize(
    "cell",
    ["(1,234.50)", "1234.5-", "-$1,234.50", "\N{MINUS SIGN}1 234.5", "-1'234.5", "-1234.5 €"],
)
def test_other_spellings_of_a_number(cell):
    assert load(pd.DataFrame({"x": [cell, "2.5"]}), [0, 1]).table.x.tolist() == [-1234.5, 2.5]


def test_case_that_carries_meaning_is_kept():
    history = ["S", "s", "Shr", "SHR", "ShADad", "ShAdDa"]
    assert load(pd.DataFrame({"h": history}), [0, 1] * 3).table.h.tolist() == history


@pytest.mark.parametrize(
    "pair",
    ["attack/non-attack", "fraud/genuine", "spam/ham", "bad/fine", "1/-1", "yes/no", "sick/well"],
)
def test_the_positive_class_is_known_by_name_though_it_is_the_larger(pair):
    positive, negative = pair.split("/")
    assert load(np.eye(5), [positive] * 3 + [negative] * 2).classes == (negative, positive)


def test_benign_against_the_rest_keeps_families(flows):
    data = load(flows, options=DataOptions(benign="BENIGN"))
    assert data.classes == ("benign", "attack")
    assert np.array_equal(data.y, flows.label != "benign")
    assert data.families.tolist() == flows.label.tolist()


def test_a_test_table_may_differ_in_order_case_categories_and_classes(flows):
    train = load(flows[(flows.label != "beacon") & (flows.service != "ssh")])
    test = load_like(train, flows[flows.columns[::-1]].rename(columns=str.upper))
    assert test.classes == (*train.classes, "beacon")
    assert [test.classes[code] for code in test.y] == flows.label.tolist()
    pd.testing.assert_frame_equal(test.original(), flows.drop(columns="label"))


def test_a_test_table_with_other_labels_is_refused(flows, binary):
    with pytest.raises(DataError, match="Spell the labels alike"):
        load_like(binary, flows.assign(label=(flows.label != "benign").astype(int)))


@pytest.mark.parametrize("first", ["duration", "service"])
@pytest.mark.parametrize("ending", [".csv", ".xlsx"])
@pytest.mark.parametrize("sample", [None, 5000])
def test_a_row_of_totals_is_no_class(flows, tmp_path, first, ending, sample):
    table = flows[[first, "packets"]].assign(label=(flows["label"] != "benign") * 1)
    totals = pd.DataFrame([{first: "Grand Total", **table.iloc[:, 1:].sum()}])
    Original(pd.concat([table, totals])).save(path := tmp_path / f"totals{ending}")
    data = load(path, options=DataOptions(sample=sample))
    assert data.classes == ("0", "1") and data.y.tolist() == table["label"].tolist()
    assert "holds totals" in " ".join(data.origin.notes)
    assert len(load_like(data, path)) == len(table)
