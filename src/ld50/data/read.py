"""Turn whatever the user hands over (paths, a frame, an array) into a Table."""

import copy
import lzma
import os
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ld50.data.cells import (
    find_rare_spellings,
    is_text,
    merge_spellings,
    narrow,
    to_canonical_names,
    to_names,
    to_text,
)
from ld50.data.formats import from_frame, read_stream, select_common_fields
from ld50.data.limits import check_size
from ld50.data.numbers import MISSING
from ld50.data.sources import Part, find_parts
from ld50.data.stack import stack
from ld50.data.table import Table, counted
from ld50.data.type_inference import infer_types
from ld50.data.votes import Tolerance
from ld50.diagnostics import Diagnostic
from ld50.errors import DataError, listing

DAMAGE = (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def read(
    source: Any,
    tolerance: Tolerance | None = None,
    decimal_comma: bool | None = None,
    retain: bool = False,
) -> Table:
    """Read `source` and infer its column types. `retain` keeps the files' bytes in memory."""
    tolerance = tolerance or Tolerance()
    # Arrow types a block of lines at a time and assumes a decimal point.
    verbatim = tolerance.is_certifying or bool(decimal_comma)
    table = replace(read_untyped(source, verbatim, retain), tolerance=tolerance)
    if tolerance.is_certifying and table.records is not None:
        table = select_common_fields(table)
    return typed(table, decimal_comma)


def read_untyped(source: Any, verbatim: bool, retain: bool = False) -> Table:
    """Read paths, a frame or an array. With `verbatim`, text files give text only."""
    if (paths := paths_of(source)) is None:
        return from_frame(as_frame(source), "the table")
    table = read_files(paths, verbatim, retain)
    if table.native is None and not verbatim:
        parts = table.parts
        table = replace(table, written=cache(lambda: read_parts(parts, verbatim=True).frame))
    return table


def typed(table: Table, decimal_comma: bool | None = None) -> Table:
    if table.frame.empty:
        raise DataError(f"{table.name} has no rows.")
    result = infer_types(table, decimal_comma)
    frame = result.frame
    if table.paths and table.native is not None:  # as narrow as a text file's
        wide = frame.select_dtypes("int64").items()
        frame = frame.assign(**{name: narrow(column.to_numpy()) for name, column in wide})
    return replace(result, frame=frame, written=table.written or (lambda: table.frame))


def named(table: Table, name: str, missing: Collection[str] = MISSING) -> pd.Series:
    """A column as categories, spelled as the source has them even if all look like numbers."""
    column = table.frame[name]
    if is_text(column) and (missing is MISSING or not column.hasnans):
        return column
    if table.written is None or column.dtype.kind == "M":
        return to_text(column)
    if table.tolerance.is_certifying:
        return to_canonical_names(get_raw_values(table, name), missing)
    names = to_names(get_raw_values(table, name), missing)
    return merge_spellings(names, find_rare_spellings(names))


def get_raw_values(table: Table, name: str) -> pd.Series:
    """Return the column `name` as it was before type inference."""
    column = table.frame[name]
    if table.written is None:
        return column
    position = table.frame.columns.get_loc(name)
    return table.written().iloc[column.index, position].set_axis(column.index)


def read_files(paths: Sequence[Path], verbatim: bool = False, retain: bool = False) -> Table:
    """The cells before typing, as one table; with `verbatim`, text files give text only."""
    name = name_of(paths)
    with reading(name):
        parts, others = find_parts(paths, retain)
    check_size(sum(part.size for part in parts), name)
    table = read_parts(parts, verbatim)
    return replace(table, name=name, notes=(*table.notes, *passed_over(others)))


def read_parts(parts: Sequence[Part], verbatim: bool) -> Table:
    """Parse `parts` as one table. Each call parses the same bytes."""
    tables = []
    for part in parts:
        with reading(part.name), part.open() as stream:
            tables.append(read_stream(stream, part.name, verbatim, part.size))
    return replace(stack(tables), parts=tuple(parts))


def passed_over(names: list[str]) -> tuple[str, ...]:
    message = t"Passed over files that are not tables: {listing(names, 5)}."
    return (Diagnostic("skipped-files", message),) if names else ()


def snapshot_source(source: Any) -> Any:
    """Return `source` in a form that the caller's later edits do not change."""
    if isinstance(source, pd.DataFrame | pd.Series):
        return source.copy(deep=False)  # pandas copies on write
    if isinstance(source, tuple):
        return tuple(map(snapshot_source, source))
    if hasattr(source, "clone"):  # polars
        return source.clone()
    return copy.deepcopy(source) if isinstance(source, np.ndarray | list) else source


def name_of(paths: Sequence[Path]) -> str:
    name = paths[0].resolve().name if paths[0].name in ("", "..") else paths[0].name
    return name + f" and {counted(len(paths) - 1, 'more file')}" * (len(paths) > 1)


def paths_of(source: Any) -> list[Path] | None:
    paths = source if isinstance(source, list | tuple) else [source]
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        return [Path(path) for path in paths]
    return None


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        cause = " ".join(str(error).split())[:200]
        raise DataError(f"Cannot read {name}; it may be damaged or cut off: {cause}") from error


def as_frame(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if hasattr(source, "to_pandas"):  # polars, Arrow
        return pd.DataFrame(source.to_pandas())
    array = source.toarray() if hasattr(source, "toarray") else np.asarray(source)
    if array.ndim != 2:
        raise DataError(
            f"Cannot read a {type(source).__name__} as a table. Give a path, a pandas or polars "
            "frame, or a two-dimensional array."
        )
    return pd.DataFrame(array)
