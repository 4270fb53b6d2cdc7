"""Write a table back in its own columns, types and order, with only some cells changed."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ld50.arrays import Ints, Mask
from ld50.data.cells import spell
from ld50.data.dataset import Dataset, widen
from ld50.data.edit import in_type_of
from ld50.data.lines import build_spreadsheet_quoter, csv_quotes, write_lines
from ld50.data.read import as_frame, read_parts, typed
from ld50.data.workbook import write_workbook
from ld50.errors import SettingError
from ld50.files import replacing

PACKED = (".gz", ".bz2", ".xz", ".zip")
ZEEK = (".log", ".labeled")
TEXT = (".csv", ".tsv", ".txt", ".data", ".test", ".arff", ".xlsx", *ZEEK, *PACKED, "")
JSON = (".json", ".jsonl", ".ndjson")
BINARY: dict[str, Callable[..., None]] = {
    ".parquet": pd.DataFrame.to_parquet,
    ".feather": pd.DataFrame.to_feather,
    ".arrow": pd.DataFrame.to_feather,
}
TYPED = (*JSON, *BINARY)


@dataclass(frozen=True)
class Original:
    """A source's cells as they were stored, with the columns in the order of its Dataset."""

    cells: pd.DataFrame
    delimiter: str | None = None  # set if the cells are the raw text of a file
    headed: bool = True
    declaration: str = ""
    records: list[Any] | None = None  # of a JSON file, while no feature has been changed

    @staticmethod
    def of(data: Dataset, source: Any, y: Any, verbatim: bool) -> Original:
        if data.origin.paths:
            table = read_parts(data.origin.parts, verbatim=True)
            cells = table.frame if table.native is None else table.native
            if table.delimiter and verbatim:
                cells = cells.set_axis(table.header or cells.columns, axis=1)
                return Original(cells, table.delimiter, table.headed, table.declaration)
            if table.native is None:
                parsed = typed(table, data.origin.decimal_comma)
                return Original(widen(parsed.frame).set_axis(data.table.columns, axis=1))
            if y is None:
                return Original(cells, records=table.records)
        else:
            cells = as_frame(
                source if data.origin.frame is None else data.origin.frame
            ).reset_index(drop=True)
        if y is not None:
            cells = cells.assign(**{data.schema.label: np.asarray(y).squeeze()})
        return Original(cells)

    def ending_like(self, source: Path) -> str:
        """The end of a name that asks for the source's format."""
        endings = [ending.lower() for ending in source.suffixes]
        packing = endings.pop() if endings and endings[-1] in PACKED else ""
        kind = endings[-1] if endings else ""
        if self.delimiter is None:
            return kind if kind in TYPED else ".parquet"
        if self.declaration:
            kind = ".log" if self.declaration.startswith("#") else ".arff"
            return kind + packing.replace(".zip", "")
        return (kind if kind in TEXT and kind not in (*ZEEK, ".arff", "") else ".csv") + packing

    def take(self, rows: Ints | Mask) -> Original:
        return replace(self, cells=self.cells.iloc[rows])

    def extended(self, copies: Ints) -> Original:
        """With copies of these rows at the end; -1 is an empty row."""
        cells = pd.concat([self.cells, self.cells.reindex(copies)], ignore_index=True)
        return replace(self, cells=cells)

    def patched(
        self, data: Dataset, rows: Ints, labels: Ints, values: pd.DataFrame | None
    ) -> Original:
        """`rows` are positions in the source."""
        changes = {data.schema.label: pd.Series(family_names(data)[labels])}
        return self._changed(data, rows, changes | ({} if values is None else dict(values.items())))

    def relabelled(self, data: Dataset, rows: Ints, names: list[str]) -> Original:
        changed = self._changed(data, rows, {data.schema.label: pd.Series(names, dtype=object)})
        column = changed.cells.iloc[:, data.table.columns.get_loc(data.schema.label)]
        if self.records is None or not all(column.name in self.records[row] for row in rows):
            return changed
        records = list(self.records)
        for row, value in zip(rows, column.iloc[rows].tolist(), strict=True):
            records[row] = records[row] | {column.name: value}
        return replace(changed, records=records)

    def _changed(self, data: Dataset, rows: Ints, changes: dict[str, pd.Series]) -> Original:
        cells = self.cells.copy(deep=False)
        for name, new in changes.items():
            position = data.table.columns.get_loc(name)
            old = self.cells.iloc[:, position]
            column = old.astype(object)
            column.iloc[rows] = self._spelled(new, data.table[name], old)
            cells.isetitem(position, in_type_of(column, old))
        return replace(self, cells=cells, records=None)

    def _spelled(self, new: pd.Series, typed: pd.Series, stored: pd.Series) -> list[Any]:
        """A value that the column already holds is copied, in its own spelling and type."""
        first = typed.drop_duplicates()
        known = dict(zip(first, stored.iloc[first.index], strict=True))
        if self.delimiter is None:
            return [known.get(value, value) for value in new]
        point = (
            "," if self.delimiter != "," and stored.str.contains(r"\d,\d", na=False).any() else "."
        )
        return [
            known.get(value, "" if pd.isna(value) else spell(value).replace(".", point))
            for value in new
        ]

    def save(self, path: Path) -> None:
        """In the format that the name asks for. Text keeps its separator and header."""
        with replacing(path) as scratch:
            self.write_file(scratch)

    def write_file(self, path: Path, escape_formulas: bool = False) -> None:
        """Write in place. `escape_formulas` is for text that people open in a spreadsheet."""
        if path.suffix.lower() in JSON:
            self._write_json(path)
        elif writer := BINARY.get(path.suffix.lower()):
            writer(self.cells.rename(columns=str).reset_index(drop=True), path)
        elif path.suffix.lower() == ".xlsx":
            write_workbook(path, self.cells, self.headed)
        elif {".arff", *ZEEK} & {ending.lower() for ending in path.suffixes[-2:]}:
            self._write_declared(path)
        else:
            separator = "\t" if ".tsv" in path.suffixes else self.delimiter or ","
            quote = (build_spreadsheet_quoter if escape_formulas else csv_quotes)(separator)
            write_lines(path, self.cells, separator, quote, None if self.headed else "")

    def _write_json(self, path: Path) -> None:
        """Not by pandas, which rounds numbers."""
        if self.records is None:
            cells = self.cells.rename(columns=str).astype(object)
            kept = cells.where(cells.notna(), None).to_dict("records")
        else:
            kept = [self.records[row] for row in self.cells.index]
        with path.open("w", encoding="utf-8") as stream:
            for line in [kept] if path.suffix.lower() == ".json" else kept:
                stream.write(json.dumps(line, default=_as_json) + "\n")

    def _write_declared(self, path: Path) -> None:
        zeek = ".arff" not in path.name.lower()
        if not self.declaration or zeek != self.declaration.startswith("#"):
            raise SettingError(
                f"Only a table in that format can be written as {path.name}. End the name in .csv."
            )
        if zeek:  # IoT-23's runs of spaces were read as tabs
            write_lines(
                path, self.cells, "\t", pd.Series.copy, self.declaration.replace("   ", "\t")
            )
        else:
            write_lines(path, self.cells, ",", _arff_quotes, self.declaration)


def _as_json(cell: Any) -> Any:
    return cell.tolist() if isinstance(cell, np.ndarray | np.generic) else str(cell)


def _arff_quotes(cells: pd.Series) -> pd.Series:
    odd = cells.str.contains(r"[\s,'\"%{}]")
    return cells.mask(odd, "'" + cells.str.replace("'", "\\'") + "'")


def family_names(data: Dataset) -> np.ndarray:
    """What to write for each class: the name of its most common family."""
    names = np.array(data.classes, object)
    for code in np.flatnonzero(data.counts):
        names[code] = data.families[data.y == code].mode().iloc[0]
    return names


def is_text_format(path: Path) -> bool:
    if path.suffix.lower() not in (*TEXT, *TYPED):
        raise SettingError(
            f"Cannot write {path.name}. End its name in .csv, .tsv, .gz, .xlsx, .parquet or .jsonl."
        )
    return path.suffix.lower() in TEXT
