"""Join the tables of several files into one."""

from dataclasses import replace

import pandas as pd
from pandas.api.types import union_categoricals

from ld50.data.cells import is_text, spell
from ld50.data.line_account import LineAccount
from ld50.data.table import Table, respell
from ld50.diagnostics import Diagnostic, add_prefix
from ld50.errors import DataError, listing


def stack(tables: list[Table]) -> Table:
    """Columns are matched by name; those of a file with no header, by position."""
    if len(tables) == 1:
        return tables[0]
    first = next((table for table in tables if table.headed), tables[0])
    names = list(first.frame.columns)
    frames = [respell(table, names) for table in tables]
    for table, frame in zip(tables, frames, strict=True):
        if odd := sorted(set(frame) ^ set(names)):
            raise DataError(
                f"{table.name} and {first.name} have different columns: {listing(odd, 6)}. "
                "Give only files that have the same columns."
            )
    column_orders = [list(frame) for frame in frames]
    joined = pd.DataFrame(
        {name: _join([f.pop(name) for f in frames]) for name in names}, copy=False
    )
    native = None
    if first.native is not None and all(table.native is not None for table in tables):
        native = joined.set_axis(first.native.columns, axis=1)
    order = listing((table.name for table in tables), 4)
    message = t"Read {len(tables)} files as one table, in this order: {order}."
    notes = [Diagnostic("joined-files", message)]
    notes += [add_prefix(f"{table.name}: ", note) for table in tables for note in table.notes]
    lines, row_offset = LineAccount(), 0
    for table in tables:
        lines = lines.append_file(table.lines, row_offset)
        row_offset += len(table.frame)
    delimiter = first.delimiter if all(table.delimiter for table in tables) else None
    return replace(
        first,
        frame=joined,
        native=native,
        records=[r for t in tables for r in t.records or ()]
        if all(t.records for t in tables)
        else None,
        notes=tuple(notes),
        lines=lines,
        has_reordered_files=any(order != names for order in column_orders),
        float_columns=frozenset(
            names.index(order[index])
            for table, order in zip(tables, column_orders, strict=True)
            for index in table.float_columns
        ),
        delimiter=delimiter,
        unfinished=tables[-1].unfinished,
    )


def _join(columns: list[pd.Series]) -> pd.Series:
    if not any(map(is_text, columns)):
        return pd.concat(columns, ignore_index=True)
    texts = []
    for column in columns:
        codes, values = pd.factorize(column)
        texts.append(pd.Categorical.from_codes(codes, pd.Index(map(spell, values), dtype="str")))
    return pd.Series(union_categoricals(texts))
