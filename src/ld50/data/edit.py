"""Change a Dataset's cells, or add rows to it, in its own types and in the caller's."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ld50.data.cells import is_text, spell
from ld50.data.dataset import Dataset


def with_cells(rows: Dataset, cells: Mapping[str, Any] | pd.DataFrame, like: Dataset) -> Dataset:
    """Set features to one value, or to one for each row. Categories are spelled as in `like`."""
    table = rows.table.copy(deep=False)
    native = None if rows.native is None else rows.native.copy(deep=False)
    for name, values in cells.items():
        new = pd.Series(np.asarray(values) if np.ndim(values) else values, table.index)
        table[name] = _as_categories(new, table[name]) if is_text(table[name]) else new
        if native is not None and like.native is not None:
            position = rows.schema.features.index(name)
            own = _as_native(new, like.table[name], like.native.iloc[:, position])
            native.isetitem(position, own.array)
    return replace(rows, table=table, native=native)


def joined(first: Dataset, second: Dataset) -> Dataset:
    native = None if first.native is None else _concat(first.native, second.native)
    y = np.append(first.y, second.y).astype(first.y.dtype)
    return replace(first, table=_concat(first.table, second.table), y=y, native=native)


def followed_by(table: Dataset, other: Dataset) -> Dataset:
    """With the rows of another file at its end, which may have other classes and fewer columns."""
    classes = max(table.classes, other.classes, key=len)
    other = replace(other, table=other.table.reindex(columns=table.table.columns))
    weights = {c.name: other.table[c.name].fillna(1) for c in table.schema.having("weight")}
    first = replace(table, schema=replace(table.schema, classes=classes))
    return joined(first, replace(other, table=other.table.assign(**weights)))


def in_type_of(column: pd.Series, old: pd.Series) -> pd.Series:
    """The old type, if the new values fit it."""
    column = column.infer_objects()
    if old.dtype.kind in "iu" and column.dtype.kind in "iuf":
        limits = np.iinfo(getattr(old.dtype, "numpy_dtype", old.dtype))
        if not ((column % 1 == 0) & column.between(limits.min, limits.max)).all():
            return column
    return _as_categories(column, old) if is_text(old) else column.astype(old.dtype)


def _as_categories(new: pd.Series, old: pd.Series) -> pd.Series:
    unseen = pd.Index(new.dropna().unique()).difference(old.cat.categories)
    return new.astype(old.cat.add_categories(unseen).dtype if len(unseen) else old.dtype)


def _as_native(new: pd.Series, typed: pd.Series, own: pd.Series) -> pd.Series:
    """A category takes the value that it has in the caller's frame, such as True or 7."""
    if is_text(typed):
        first = ~typed.duplicated().to_numpy()
        known = dict(zip(typed[first], own[first], strict=True))
        new = new.astype(object).map(lambda cell: known.get(cell, cell))
    elif isinstance(own.dtype, pd.StringDtype):  # numbers that the caller keeps as text
        new = new.map(spell, na_action="ignore")
    return in_type_of(new, own)


def _concat(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Categoricals stay categorical, though the second frame may know more values."""
    first, second = first.copy(deep=False), second.copy(deep=False)
    for position, (_, column) in enumerate(list(first.items())):
        if is_text(column) and column.dtype != (other := second.iloc[:, position]).dtype:
            second.isetitem(position, other := _as_categories(other.astype(object), column))
            first.isetitem(position, column.astype(other.dtype))
    return pd.concat([first, second], ignore_index=True)
