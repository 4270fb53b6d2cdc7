"""Every public file, as it is, against the true counts in files.tsv."""

import re

import pandas as pd
import pytest
from conftest import SHARED

import ld50
from ld50.data.public import PUBLIC_SETS

INDEX = SHARED / "files.tsv"
FILES = list(pd.read_csv(INDEX, sep="\t").itertuples()) if INDEX.exists() else [None]


@pytest.mark.parametrize("entry", FILES, ids=lambda entry: entry and entry.file)
def test_each_file_has_its_true_counts_and_can_be_assessed(shared, quick, entry):
    listed = re.findall(r"\s*([^;]+?)\.? ([\d,]+)(?: \((\d+) names\))?(?:;|$)", entry.classes)
    names = next((int(count) for _, _, count in listed if count), None)
    found = ld50.inspect(shared / entry.file, multiclass=not names).profile
    assert (found.rows, len(found.columns)) == (entry.rows, entry.columns)
    assert found.classes == {name: int(count.replace(",", "")) for name, count, _ in listed}
    assert names in (None, len(found.families) - 1)
    if len(listed) == 1:
        with pytest.raises(ld50.Ld50Error, match="has one class"):
            quick(shared / entry.file)
    else:
        assert quick(shared / entry.file, repeats=1).to_frame().accuracy[0] > 0.5


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("adult/adult.data.gz", "adult/adult.test.gz"),
        ("pima/diabetes.csv", "pima/pima-indians-diabetes.csv"),
        ("nsl-kdd/KDDTest+.txt.gz", "nsl-kdd/KDDTest+.arff.gz"),
    ],
)
def test_test_files_in_another_spelling_line_up(shared, quick, train, test):
    assert quick(shared / train, test=shared / test, repeats=1).to_frame().accuracy[0] > 0.77


def test_columns_that_give_the_label_away_are_left_out(shared):
    for name, leaks in (
        ("cic-ddos2019/Portmap.zip", {"Unnamed: 0", "Flow ID", "Source IP", "Timestamp"}),
        ("iot23", {"detailed-label", "ts", "uid", "id.resp_h"}),
    ):
        columns = ld50.inspect(shared / name).profile.columns
        assert leaks <= {column.name for column in columns if column.role == "ignored"}


def test_pinned_checksums_are_those_of_the_public_files(shared):
    known = {entry.file: entry.sha256_uncompressed for entry in FILES}
    for name, public in PUBLIC_SETS.items():
        assert all(known[f"{name}/{remote.name}"] == remote.sha256 for remote in public.files)
