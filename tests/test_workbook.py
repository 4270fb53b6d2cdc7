"""A table that is written as xlsx reads back cell for cell."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import ld50
from ld50.data.write import Original


def written(frame, path):
    Original(frame).save(path)
    return list(openpyxl.load_workbook(path).active.iter_cols())


def test_numbers_keep_every_digit(tmp_path):
    numbers = [0.1 + 0.2, 1e-300 / 3, *np.random.default_rng(0).normal(size=200).tolist()]
    frame = pd.DataFrame({"typed": numbers, "text": map(repr, numbers)})
    for column in written(frame, tmp_path / "t.xlsx"):
        assert [cell.value for cell in column[1:]] == numbers


def test_text_stays_text(tmp_path):
    texts = ["=1+1", "{=1+1}", "<r><t>a</t></r>", "<r>&</r>", "mailto:a@b.example", "inf"]
    (column,) = written(pd.DataFrame({texts[1]: texts}), tmp_path / "t.xlsx")
    assert [cell.value for cell in column] == [texts[1], *texts]
    assert {(cell.data_type, cell.hyperlink) for cell in column} == {("s", None)}


def test_a_cell_that_a_sheet_would_cut_is_refused(tmp_path):
    with pytest.raises(ld50.Ld50Error, match="32,767 characters"):
        written(pd.DataFrame({"payload": ["x" * 40_000]}), tmp_path / "t.xlsx")
    assert not list(tmp_path.iterdir())


def test_a_ledgers_export_verifies(tmp_path):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "double": [np.nan, np.inf, *rng.normal(size=48)],
            "single": rng.random(50, np.float32),
            "long": rng.integers(2**62, size=50),
            "flag": rng.random(50) < 0.5,
        }
    )
    key, _ = ld50.Ledger.keygen("me", tmp_path)
    (made := ld50.Ledger.init(tmp_path / "L", key)).add(frame, key)
    made.export(out := Path(tmp_path, "e.xlsx"))
    assert made.verify(out)
