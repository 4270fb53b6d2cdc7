"""Every format, several files as one table, and the stated limits."""

import gzip
import pickle
import zipfile
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import ld50
from ld50.data.load import load
from ld50.errors import DataError


@pytest.fixture
def sample(flows):
    flows = flows.head(200).copy()
    flows["party"] = flows["party"].replace("carrier", "O'Neil, Söhne")
    flows.loc[[3, 40], "duration"] = np.nan
    return flows


def arff(frame, path):
    kinds = {name: "string" if c.dtype == "str" else "numeric" for name, c in frame.items()}
    head = "".join(f"@ATTRIBUTE '{name}'\t{kind}\n" for name, kind in kinds.items())
    rows = frame.to_csv(
        header=False, index=False, na_rep="?", quotechar="'", doublequote=False, escapechar="\\"
    )
    path.write_text(f"% a, comment\n@relation flows\n\n{head}\n@data\n% it's\n{rows}%\n", "utf-8")


def zeek(frame, path):
    rows = frame.to_csv(sep="\t", header=False, index=False, na_rep="-")
    head = "#separator \\x09\n#path\tconn\n#fields\t" + "\t".join(frame) + "\n"
    path.write_text(f"{head}{rows}#close\t2024\n", "utf-8")


def workbook(frame, path):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"Read me": ["Flows of March"]}).to_excel(book, sheet_name="about")
        frame.to_excel(book, sheet_name="flows", index=False, startrow=2, startcol=1)
        book.sheets["flows"]["B1"] = "Flows of March"


def archive(frame, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as out:
        out.writestr("d/a.csv", frame[:90].to_csv(index=False))
        out.writestr("d/b.csv", frame[90:].to_csv(index=False))
        out.writestr("__MACOSX/d/._a.csv", "\0")
        out.writestr("README.txt", "Flows")


def folder(frame, path):
    path.mkdir()
    frame[:50].to_csv(path / "1.csv", index=False)
    frame[50:99][frame.columns[::-1]].rename(columns=str.upper).to_parquet(path / "2.parquet")
    frame[99:].to_csv(path / "3.csv.gz", index=False, header=False)
    (path / "notes.md").write_text("Flows")


WRITERS = {
    "t.arff": arff,
    "t.log": zeek,
    "t.xlsx": workbook,
    "t.zip": archive,
    "folder": folder,
    "t.feather": lambda f, path: f.to_feather(path),
    "no-ending": lambda f, path: f.to_parquet(path),
    "t.jsonl": lambda f, path: f.to_json(path, orient="records", lines=True),
    "t.jsonl.gz": lambda f, path: f.to_json(path, orient="records", lines=True),
    "t.json": lambda f, path: f.to_json(path, orient="records", indent=1),
    "t.csv.bz2": lambda f, path: f.to_csv(path, index=False),
    "t.csv.xz": lambda f, path: f.to_csv(path, index=False),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_reads_and_exports_the_same_table(sample, tmp_path, name):
    WRITERS[name](sample, tmp_path / name)
    data = load(tmp_path / name)
    pd.testing.assert_frame_equal(data.original(), sample.drop(columns="label"))
    assert data.families.tolist() == sample.label.tolist()
    for out in ("o.csv", "o.parquet", "o.jsonl"):
        ld50.poison(tmp_path / name, attack="random", dose="9rows", out=tmp_path / out)
        poisoned = load(tmp_path / out)
        assert np.array_equal(poisoned.row_hashes(), data.row_hashes())
        assert (poisoned.y != data.y).sum() == 9


def test_files_passed_over_are_named(sample, tmp_path):
    folder(sample, tmp_path / "d")
    assert "not tables: notes.md" in load(tmp_path / "d").origin.notes[-1]


def test_nested_json_becomes_columns(tmp_path):
    lines = [f'{{"a": {{"b": {i}.5, "c": ["x"]}}, "label": {i % 2}}}\n' for i in range(9)]
    (tmp_path / "t.jsonl").write_text("".join(lines))
    assert load(tmp_path / "t.jsonl").schema.features == ["a.b", "a.c"]


def test_repeated_column_names_are_numbered(tmp_path):
    (tmp_path / "t.csv").write_text("a, a,a.1,label\n1.5,2,3,x\n4.5,5,6,y\n")
    assert load(tmp_path / "t.csv").features.iloc[0].to_dict() == {"a": 1.5, "a.1": 2, "a.1.1": 3}


def test_a_late_label_that_is_not_utf_8(tmp_path):
    rows = b"x,Label\n" + b"1.5,BENIGN\n" * 600_000 + b"2.5,Web Attack \x96 XSS\n"
    (tmp_path / "t.csv").write_bytes(rows)
    assert load(tmp_path / "t.csv").classes == ("BENIGN", "Web Attack \N{EN DASH} XSS")


def test_files_with_other_columns_are_refused(sample, tmp_path):
    sample.to_csv(tmp_path / "a.csv", index=False)
    sample.drop(columns="state").to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(DataError, match="different columns: state"):
        load([tmp_path / "a.csv", tmp_path / "b.csv"])


@pytest.mark.parametrize(
    "name", ["t.zip", "t.xlsx", "t.feather", "no-ending", "t.jsonl", "t.csv.xz", "t.jsonl.gz"]
)
def test_a_file_that_is_cut_in_half_is_refused(sample, tmp_path, name):
    path = tmp_path / name
    WRITERS[name](sample, path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(DataError, match="damaged or cut off"):
        load(path)


def test_a_pickle_is_never_opened(sample, tmp_path):
    (tmp_path / "t.csv").write_bytes(pickle.dumps(sample))
    with pytest.raises(DataError, match="is a pickle"):
        load(tmp_path / "t.csv")


def test_too_many_columns_or_classes_are_refused(tmp_path):
    wide = pd.DataFrame(np.zeros((2, 5001)))
    wide.to_csv(tmp_path / "t.csv", index=False)
    for source in (wide, tmp_path / "t.csv"):
        with pytest.raises(DataError, match="the limit is 5,000"):
            load(source)
    with pytest.raises(DataError, match="201 classes; the limit is 200"):
        load(np.zeros((402, 1)), [f"c{i // 2}" for i in range(402)])


def test_a_file_that_unpacks_past_memory_is_refused_before_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=1e8))
    monkeypatch.setattr("ld50.data.read.read_stream", None)
    rows = b"1,2,normal\n" * 9_000_000
    (tmp_path / "t.gz").write_bytes(gzip.compress(rows, 1))
    with zipfile.ZipFile(tmp_path / "t.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as out:
        out.writestr("t.csv", rows)
    for name in ("t.gz", "t.zip"):
        with pytest.raises(DataError, match="half of this machine's memory"):
            load(tmp_path / name)
