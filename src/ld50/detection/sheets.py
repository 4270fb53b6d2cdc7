"""Review sheets: questions go out as a table, and answers find their rows again.

A row's fingerprint is `r1-` and the first 8 bytes, in hexadecimal, of the SHA-256 of its features
in the canonical encoding: ordered by folded name, with numbers first rounded to float32.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ld50.arrays import Ints
from ld50.data.canonical import row_digests
from ld50.data.cells import WHOLE, spell
from ld50.data.dataset import Dataset, widen
from ld50.data.labels import BENIGN_NAMES, label_key
from ld50.data.numbers import MISSING_NUMBER
from ld50.data.read import as_frame, read_files
from ld50.data.table import clean_names, fold
from ld50.data.write import Original
from ld50.errors import DataError, choices, listing

OWN = ("row", "true_label", "fingerprint")
ROUNDED = r"\d(\.\d+)?[eE]\+\d+|\d{16,}"  # a long key, after a spreadsheet
NO_ANSWER = {*map(label_key, MISSING_NUMBER), "??", "unsure", "not sure", "unknown", "skip"}


def fingerprints(data: Dataset, rows: Ints | slice) -> list[str]:
    cells = data.table.iloc[rows]
    columns = [cells[name] for name in sorted(data.schema.features, key=lambda n: (fold(n), n))]
    columns = [c.astype(np.float32) if c.dtype.kind in "iuf" else c for c in columns]
    text = row_digests(columns)[:, :8].tobytes().hex()
    return [f"r1-{text[start : start + 16]}" for start in range(0, len(text), 16)]


@dataclass(frozen=True)
class Sheets:
    """For one table. `key` is a column that names each row."""

    data: Dataset
    key: str | None = None

    def __post_init__(self) -> None:
        if self.key and not (
            self.data.table[self.key].is_unique and self.data.table[self.key].notna().all()
        ):
            raise DataError(
                f"--row-key: '{self.key}' has empty or repeated cells. Name a column that has "
                "neither, or leave the option out."
            )

    @property
    def _row_numbers(self) -> Ints:
        return self.data.origin.lines.to_row_numbers(self.data.table.index.to_numpy())

    @property
    def _names(self) -> dict[str, str]:
        """Of the table's columns in a sheet, where they must not clash with ours."""
        columns = list(self.data.table.columns)
        return dict(zip(columns, clean_names([*OWN, *columns])[len(OWN) :], strict=True))

    def questions(self, rows: Ints, original: Original | None = None) -> pd.DataFrame:
        """With the `original`, a reviewer sees each cell as it is stored, to look the case up."""
        cells = widen(self.data.table.iloc[rows])
        if original is not None:
            cells = original.cells.iloc[cells.index].set_axis(cells.columns, axis=1)
        own = pd.DataFrame({"row": self._row_numbers[rows], "true_label": ""}, cells.index)
        sheet = pd.concat([own, cells.rename(columns=self._names)], axis=1)
        return sheet.assign(fingerprint=fingerprints(self.data, rows)).reset_index(drop=True)

    def answered(self, rows: Ints, said: list[str]) -> pd.DataFrame:
        """What is kept of a round: enough to find its rows in a later export."""
        own = [self._names[name] for name in (self.data.schema.label, self.key) if name]
        return self.questions(rows).assign(true_label=said)[[*OWN, *own]]

    def families(self, said: pd.Series) -> pd.Series:
        """The answers that name a family, as the table spells it; else missing."""
        known = {label_key(name): name for name in self.data.families.cat.categories}
        return said.map(lambda cell: known.get(_key(cell, label=True)))

    def match(self, sheet: pd.DataFrame, name: str) -> tuple[Ints, Ints]:
        """The row of each line, -1 if the table has none; and its class, -1 if it is blank."""
        labels = self.labels(sheet["true_label"], name)
        if not self.key or (column := self._names[self.key]) not in sheet:
            return self._by_content(sheet, labels, name), labels
        keys = pd.Index(self.data.table[self.key].astype(object).map(_key))
        keys = pd.Series(np.arange(len(keys)), keys)[~keys.duplicated(keep=False)]
        rows = keys.reindex(sheet[column].map(_key), fill_value=-1).to_numpy(copy=True)
        rounded = (rows < 0) & sheet[column].str.fullmatch(ROUNDED).to_numpy(bool)
        if rounded.any() and "fingerprint" in sheet:
            rows[rounded] = self._by_content(sheet[rounded], labels[rounded], name)
        return rows, labels

    def _by_content(self, sheet: pd.DataFrame, labels: Ints, name: str) -> Ints:
        padded = sheet["row"].str.match(r"0\d")  # an identifier, not a position
        numbers = pd.to_numeric(sheet["row"].mask(padded).str.replace(",", ""), errors="coerce")
        rows = pd.Index(self._row_numbers).get_indexer(numbers)
        if "fingerprint" not in sheet:
            for cell in sheet["row"][(rows < 0) & (labels >= 0)]:
                raise DataError(
                    f"{name}: {self.data.origin.name} has no labelled row '{cell}'. Rows count "
                    "from 0. To use answers on another export, keep review.csv's fingerprints."
                )
            return rows
        wanted = sheet["fingerprint"].str.lower().to_numpy(object)
        moved = (wanted != "") & ((rows < 0) | (wanted != fingerprints(self.data, rows)))
        if moved.any() and ((wanted == "") & (labels >= 0)).any():
            raise DataError(
                f"{name}: rows have moved since they were asked about, so a bare row number "
                "could mean either table. Give only answers from review.csv."
            )
        if moved.any():
            given = sheet.get(self._names[self.data.schema.label], pd.Series("", sheet.index))
            rows[moved] = self._find(wanted[moved], given[moved])
        return rows

    def _find(self, marks: np.ndarray, given: pd.Series) -> Ints:
        """Of rows with equal features, one that has the label that the sheet shows, if any does."""
        every = self.data.shared(
            "fingerprints", lambda: pd.Series(fingerprints(self.data, slice(None)))
        )
        found: dict[Any, int] = {}
        for row, mark in every[every.isin(marks)].items():
            found.setdefault(mark, row)
            found.setdefault((mark, label_key(self.data.families.iloc[row])), row)
        pairs = zip(marks, given, strict=True)
        return np.array([found.get((m, _key(g, label=True)), found.get(m, -1)) for m, g in pairs])

    def labels(self, said: pd.Series, name: str) -> Ints:
        """A class, or a family of one. Anything else is refused, since it may be a slip."""
        data = self.data
        families = data.families.drop_duplicates()
        known = dict.fromkeys(NO_ANSWER, -1)
        if (
            data.schema.benign is not None
            and label_key(data.classes[data.schema.benign]) in BENIGN_NAMES
        ):
            known |= dict.fromkeys(BENIGN_NAMES, data.schema.benign)
        known |= zip(map(label_key, families), data.origin.classes.codes(families), strict=True)
        known |= {label_key(label): code for code, label in enumerate(data.classes)}
        codes = said.map(lambda cell: known.get(_key(cell, label=True)))
        for cell in said[codes.isna()]:
            raise DataError(
                f"{name}: the true_label '{cell}' is no class. {choices(cell, data.classes)} "
                "Leave the cell empty if you cannot tell."
            )
        return codes.to_numpy(int)


def read_sheet(given: Any) -> tuple[pd.DataFrame, str]:
    """From a file, a frame, or a dict from row to label: every cell as text. And its name."""
    name = "the answers"
    if isinstance(given, str | PathLike):
        table = read_files([Path(given)], verbatim=True)
        frame, name = table.frame, table.name
    elif isinstance(given, Mapping | pd.Series):
        frame = pd.DataFrame(dict(given).items(), columns=["row", "true_label"])
    else:
        frame = as_frame(given)
    spelled = {
        next((n for n in frame if fold(str(n)) == fold(own)), None): own
        for own in OWN
        if own not in frame
    }
    frame = frame.rename(columns=spelled)
    if missing := [own for own in OWN[:2] if own not in frame]:
        raise DataError(
            f"{name} lacks the column {' and '.join(missing)}; it has {listing(frame, 5)}. "
            "Fill in true_label in review.csv, and keep its header."
        )
    text = frame.astype(object).map(spell, na_action="ignore").fillna("").astype("str")
    return text.apply(lambda cells: cells.str.strip()), name


def _key(cell: object, label: bool = False) -> str:
    """Without the mark that keeps a spreadsheet from reading a formula."""
    text = "" if pd.isna(cell) else spell(cell).strip().removeprefix("'")
    if label:
        return label_key(text)
    return WHOLE.sub(r"\1", re.sub(r"^0+(?=\d+$)", "", text))  # a spreadsheet drops the zeros
