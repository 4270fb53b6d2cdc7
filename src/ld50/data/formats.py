"""Tell a stream's format from its first bytes, and hand it to the library that parses it."""

import io
import json
import re
from collections import Counter
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import feather

from ld50.data.delimited import read_delimited
from ld50.data.limits import check_columns, check_size
from ld50.data.line_account import LineAccount
from ld50.data.table import Table, clean_names, counted, numbered_names
from ld50.data.votes import Margin
from ld50.diagnostics import Diagnostic
from ld50.errors import DataError, listing

JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')
REFUSED = {
    b"\x80\x02": "a pickle, which can run code when opened",
    b"\x80\x03": "a pickle, which can run code when opened",
    b"\x80\x04": "a pickle, which can run code when opened",
    b"\x80\x05": "a pickle, which can run code when opened",
    b"\xd4\xc3\xb2\xa1": "a packet capture, not a table of flows",
    b"\x0a\x0d\x0d\x0a": "a packet capture, not a table of flows",
    b"\xd0\xcf\x11\xe0": "an old or locked Excel file",
    b"\x1f\x8b": "an archive inside an archive",
}


def read_stream(stream: IO[bytes], name: str, verbatim: bool, size: float) -> Table:
    start = stream.read(512)
    stream.seek(0)
    for sign, what in REFUSED.items():
        if start.startswith(sign):
            raise DataError(f"{name} is {what}. Give the table as CSV or Parquet.")
    if start.startswith(b"PAR1"):
        shape = pq.read_metadata(stream)
        check_columns(shape.num_columns, name)
        check_size(4 * shape.num_rows * shape.num_columns, name)
        return _from_arrow(pq.read_table(stream), name, verbatim)
    if start.startswith(b"ARROW1"):
        return _from_arrow(feather.read_table(stream), name, verbatim)
    if start.startswith(b"PK\x03\x04"):
        return _read_workbook(stream, name, verbatim)
    if opening := JSON_START.match(start):
        return _read_json(stream.read().decode("utf-8-sig"), not opening[1], name, verbatim)
    return read_delimited(stream, name, verbatim, size)


def is_delimited(start: bytes) -> bool:
    return not (
        start.startswith((*REFUSED, b"PAR1", b"ARROW1", b"PK\x03\x04")) or JSON_START.match(start)
    )


def from_frame(native: pd.DataFrame, name: str) -> Table:
    check_columns(native.shape[1], name)
    native = native.reset_index(drop=True)
    headed = list(native.columns) != list(range(native.shape[1]))
    names = clean_names(native.columns) if headed else numbered_names(native.shape[1])
    return Table(native.set_axis(names, axis=1), name, headed, native=native)


def exact_frame(cells: Any) -> pd.DataFrame:
    """From an Arrow table. Integers with gaps stay integers."""
    frame = cells.to_pandas()
    for field, column in zip(cells.schema, cells.columns, strict=True):
        if pa.types.is_integer(field.type) and column.null_count and field.name in frame:
            frame[field.name] = pd.arrays.ArrowExtensionArray(column)
    return frame


def _from_arrow(cells: Any, name: str, verbatim: bool) -> Table:
    """A named index is one of the file's columns."""
    frame = (
        exact_frame(cells) if verbatim else cells.to_pandas(split_blocks=True, self_destruct=True)
    )
    pa.default_memory_pool().release_unused()
    return from_frame(frame.reset_index() if all(frame.index.names) else frame, name)


def _read_json(text: str, lines: bool, name: str, verbatim: bool) -> Table:
    """Verbatim, no number becomes a date, and integers with gaps stay integers."""
    if not verbatim:
        # pandas joins the lines, so one that is not a whole object can merge with others.
        starts = [line.lstrip()[0] for line in text.split("\n") if lines and line.strip()]
        if set(starts) - {"{"}:
            _parse_json_lines(text, name)
        frame = pd.read_json(io.StringIO(text), lines=lines, dtype=False, precise_float=True)
        if lines and len(frame) != len(starts):
            _parse_json_lines(text, name)
        return from_frame(_flattened(frame), name)
    records = _parse_json_lines(text, name) if lines else json.loads(text)
    if not all(isinstance(record, dict) for record in records):
        raise DataError(f"{name} holds an item that is not a JSON object. Correct or remove it.")
    frame = pd.DataFrame(records)
    for key, column in pd.DataFrame(records, dtype=object).items():
        if column.hasnans and pd.api.types.infer_dtype(column) == "integer":
            frame[key] = pd.array(column.tolist())
    return replace(from_frame(_flattened(frame), name), records=records)


def _parse_json_lines(text: str, name: str) -> list[Any]:
    records = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            records += [json.loads(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            raise DataError(
                f"Line {number:,} of {name} is not one JSON value ({error.msg}). "
                "Correct or remove it."
            ) from None
        if records and not isinstance(records[-1], dict):
            raise DataError(
                f"Line {number:,} of {name} is not a JSON object. Correct or remove it."
            )
    return records


def select_common_fields(table: Table) -> Table:
    """Order the fields of JSON records by name, and drop those that only outliers have.

    Any record can add a field, or change the order of the fields.
    """
    frame, tolerance = table.frame, table.tolerance
    votes = {name: tolerance.is_supported(frame[name].count(), len(frame)) for name in frame}
    margins = [
        Margin(vote.margin, f"the presence of field '{name}'", "save the table as CSV or Parquet")
        for name, vote in (votes | {"(any other)": tolerance.is_supported(0, len(frame))}).items()
    ]
    rare_names = [name for name, vote in votes.items() if not vote]
    message = t"Left out {counted(len(rare_names), 'field')} that few records have."
    notes = (*table.notes, Diagnostic("rare-fields", message)) if rare_names else table.notes
    frame = frame[sorted(votes.keys() - rare_names)]
    return replace(table, frame=frame, native=None, notes=notes, margins=tuple(margins))


def _flattened(frame: pd.DataFrame) -> pd.DataFrame:
    """Nested objects become columns such as `id.orig_h`."""
    nested = frame.select_dtypes(object, exclude="str").map(lambda cell: isinstance(cell, dict))
    return pd.json_normalize(frame.to_dict("records")) if nested.any(axis=None) else frame


def _read_workbook(stream: IO[bytes], name: str, verbatim: bool) -> Table:
    """A sheet has the same titles and blank rows as a CSV file, so it is read as one."""
    from python_calamine import CalamineError

    try:
        typed_sheets = pd.read_excel(
            stream, None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    except CalamineError as error:
        raise DataError(f"Cannot read the workbook {name}: {error}") from error
    sheets = {title: sheet.astype(str) for title, sheet in typed_sheets.items()}
    largest = max(sheets, key=lambda title: sheets[title].size)
    tables = [title for title, sheet in sheets.items() if sheet.size > sheets[largest].size / 10]
    if len(tables) > 1:
        raise DataError(
            f"{name} has several sheets with tables: {listing(tables)}. Save one by itself."
        )
    sheet = sheets[largest]
    is_filled = (sheet != "").any()
    text = sheet.loc[:, is_filled].to_csv(header=False, index=False)
    table = read_delimited(io.BytesIO(text.encode()), name, verbatim, is_generated=True)
    has_floats = typed_sheets[largest].loc[:, is_filled].map(lambda v: isinstance(v, float)).any()
    table = replace(table, float_columns=frozenset(np.flatnonzero(has_floats).tolist()))
    message = t"Read the sheet '{largest}' only."
    notes = (Diagnostic("skipped-sheets", message),) if len(sheets) > 1 else ()
    other_sheets = Counter(
        ("other sheet", sheets[title].to_csv())
        for title in sheets
        if title != largest and sheets[title].size
    )
    lines = LineAccount(table.lines.counts + other_sheets, table.lines.gaps)
    return replace(table, notes=(*notes, *table.notes), lines=lines)
