"""Row filters such as `sensor = 7 and service != http|smtp`. They are parsed, never evaluated."""

import operator
import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ld50.arrays import Mask
from ld50.data.cells import is_text
from ld50.data.dataset import Dataset, find_column
from ld50.data.labels import label_key
from ld50.diagnostics import Diagnostic
from ld50.errors import SettingError

Filter = str | Callable[[pd.DataFrame], Any]

ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
QUOTED = r"""'[^']*'|"[^"]*"|`[^`]*`"""
AND = r"\s+(and|&&?)\s+"
CONDITION = re.compile(rf"\s*({QUOTED}|[^=!<>]+?)\s*(==|=|!=|<=|>=|<|>)\s*(\S.*?)\s*", re.DOTALL)


def select(rows: Dataset, where: Filter) -> Mask:
    """`and` binds more tightly than `or`; a function gets the table and returns a mask."""
    if callable(where):
        mask = np.asarray(where(rows.table.copy(deep=False)))
        if mask.dtype != bool or mask.shape != (len(rows),):
            raise SettingError("A filter function must return one true or false for each row.")
        return mask
    return np.logical_or.reduce(
        [
            np.logical_and.reduce([_test(rows, part) for part in _split(option, AND)])
            for option in _split(where, r"\s+or\s+")
        ]
    )


def assignments(text: str) -> dict[str, str]:
    """`a=1 and b=x` as values to set."""
    matches = [CONDITION.fullmatch(part) for part in _split(text, AND)]
    found = {_unquoted(m[1]): _unquoted(m[3]) for m in matches if m and m[2] in ("=", "==")}
    if len(found) < len(matches):
        raise SettingError(f"Cannot read '{text}'. Write COLUMN=VALUE and COLUMN=VALUE.")
    return found


def quoted(text: str) -> str:
    """A name or a value as a filter must spell it."""
    if re.fullmatch(r"[\w./-]+( (?!and |or )[\w./-]+)*", text):
        return text
    mark = next((mark for mark in "'\"`" if mark not in text), "`")
    return f"{mark}{text}{mark}"


def describe_filter(where: Filter) -> Diagnostic:
    """Return the text of a filter, with its values marked as data."""
    if callable(where):
        return Diagnostic("filter", t"{getattr(where, '__name__', type(where).__name__)}")
    edges = _find_edges(where, rf"{AND}|\s+or\s+")
    message = t""
    for index, (start, end) in enumerate(pairwise(edges)):
        part = where[start:end]
        match = CONDITION.fullmatch(part)
        value_start = len(part) if index % 2 else match.start(3) if match else 0
        message += t"{part[:value_start]}" + (t"" if index % 2 else t"{part[value_start:]:data}")
    return Diagnostic("filter", message)


def _find_edges(text: str, separator: str) -> list[int]:
    """Return the start and end of each part between separators that lie outside quotes."""
    masked = re.sub(QUOTED, lambda match: "_" * len(match[0]), text)
    cuts = [edge for match in re.finditer(separator, masked, re.I) for edge in match.span()]
    return [0, *cuts, len(text)]


def _split(text: str, separator: str) -> list[str]:
    edges = _find_edges(text, separator)
    return [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def _unquoted(text: str) -> str:
    return text.strip()[1:-1] if re.fullmatch(QUOTED, text.strip()) else text.strip()


def _test(rows: Dataset, condition: str) -> Mask:
    match = CONDITION.fullmatch(condition)
    if match is None:
        raise SettingError(
            f"Cannot read the filter '{condition}'. Write COLUMN=VALUE, or use !=, <, <=, >, >=; "
            "join values with | and conditions with 'and' or 'or'."
        )
    name, sign, text = _unquoted(match[1]), match[2], match[3]
    values = [_unquoted(value) for value in _split(text, r"\|")]
    if name == "family" and name not in rows.table:
        name = rows.schema.family
    column = rows.table[find_column(rows.table, name, f"Filter '{condition.strip()}'")]
    if is_text(column):
        keys = pd.Series([label_key(key) for key in column.cat.categories], dtype="str")
        wanted: Any = [label_key(value) for value in values]
        hits = ORDERS[sign](keys, wanted[0]) if sign in ORDERS else keys.isin(wanted)
        mask = np.append(hits.to_numpy(bool), False)[column.cat.codes.to_numpy()]
    else:
        try:
            wanted = pd.Series(values).astype(column.dtype if column.dtype.kind == "M" else float)
        except ValueError:
            raise SettingError(
                f"Filter '{condition.strip()}': '{column.name}' holds numbers, not '{text}'."
            ) from None
        mask = (
            ORDERS[sign](column, wanted[0]) if sign in ORDERS else column.isin(wanted)
        ).to_numpy()
    return ~mask if sign == "!=" else mask
