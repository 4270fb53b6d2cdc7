"""Write a table as xlsx. A cell gets a type only if it reads back the same, and never a formula."""

import io
import math
import re
from collections.abc import Iterator
from datetime import date, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from ld50.data.cells import spell
from ld50.errors import SettingError

MOST_ROWS, MOST_CHARACTERS = 1_048_575, 32_767
CODE = re.compile(r"0\d+|-?\d{16,}")
TIME = re.compile(r"(19|20)\d\d-\d\d-\d\d \d\d:\d\d:\d\d")
NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?(e-\d+)?")


class _Exact(float):
    """XlsxWriter formats numbers to 16 digits, and a double can need 17."""

    def __format__(self, spec: str) -> str:
        return spell(float(self)) if abs(self) < 1e15 else repr(float(self))


def write_workbook(path: Path, frame: pd.DataFrame, headed: bool) -> None:
    from xlsxwriter import Workbook

    if len(frame) > MOST_ROWS:
        raise SettingError(f"A sheet holds {MOST_ROWS:,} rows. End the name in .csv.")
    # Built in memory, so that a full disk raises a plain OSError and leaves no temporary files.
    content = io.BytesIO()
    with Workbook(content, {"remove_timezone": True, "in_memory": True}) as book:
        sheet = book.add_worksheet()
        time, day = (book.add_format({"num_format": f"yyyy-mm-dd{t}"}) for t in (" hh:mm:ss", ""))
        for place, (name, column) in enumerate(frame.items()):
            for row, cell in enumerate([str(name)] * headed + list(_typed(column))):
                if isinstance(cell, bool):
                    sheet.write_boolean(row, place, cell)
                elif isinstance(cell, int | float) and math.isfinite(cell):
                    sheet.write_number(row, place, _Exact(cell))
                elif isinstance(cell, date):
                    sheet.write_datetime(
                        row, place, cell, time if isinstance(cell, datetime) else day
                    )
                elif cell is not None and cell != "":
                    _write_text(sheet, row, place, str(cell))
    path.write_bytes(content.getbuffer())


def _write_text(sheet: Any, row: int, place: int, text: str) -> None:
    if len(text) > MOST_CHARACTERS:
        raise SettingError(
            f"A sheet's cell holds {MOST_CHARACTERS:,} characters, and one has {len(text):,}. "
            "End the name in .csv."
        )
    if text.startswith("<r>"):  # whole, XlsxWriter would take it for its own markup
        sheet.write_rich_string(row, place, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, place, text)


def _typed(column: pd.Series) -> Iterator[Any]:
    """Where some codes must stay text, all of the column does."""
    cells = column.astype(object).where(column.notna(), None).tolist()
    if any(isinstance(cell, str | int) and CODE.fullmatch(str(cell)) for cell in cells):
        return (cell if cell is None else str(cell) for cell in cells)
    return map(_typed_if_exact, cells)


def _typed_if_exact(cell: Any) -> Any:
    if isinstance(cell, pd.Timestamp) and cell.tz:  # a sheet has no time zones
        return cell.tz_convert(None)
    if not isinstance(cell, str):
        return cell
    if cell in ("True", "False"):
        return cell == "True"
    if TIME.fullmatch(cell):
        return cell if pd.isna(time := pd.to_datetime(cell, errors="coerce")) else time
    return float(cell) if NUMBER.fullmatch(cell) and spell(float(cell)) == cell else cell
