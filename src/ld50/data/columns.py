"""Give each column its role: as options say, else a schema, else the layout, else its cells."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatch
from itertools import zip_longest

import numpy as np
import pandas as pd

from ld50.arrays import Ints
from ld50.data.cells import NUMBER_LIKE, is_text
from ld50.data.dataset import find_column
from ld50.data.layouts import Layout
from ld50.data.numbers import MISSING_NUMBER
from ld50.data.options import DataOptions, StatedColumn
from ld50.data.read import named
from ld50.data.roles import infer_ignore_reason, vote_for_empty
from ld50.data.schema import Column, Kind, Role, kind_of
from ld50.data.table import ColumnFormat, Table, fold
from ld50.data.votes import Margin
from ld50.errors import DataError, listing

EMPTY, NEARLY_EMPTY = "empty", "too few values for a certificate"

Roles = dict[str, tuple[Role, str]]


def stated_columns(frame: pd.DataFrame, options: DataOptions) -> dict[str, StatedColumn]:
    """A schema's columns by their names in this table. Those that it ignores may be absent."""
    present = {fold(name) for name in frame}
    return {
        find_column(frame, column.name, "--schema"): column
        for column in (options.schema.columns if options.schema else ())
        if column.role != "ignored" or fold(column.name) in present
    }


def with_stated_kinds(table: Table, options: DataOptions) -> Table:
    frame, changed = table.frame, {}
    stated = stated_columns(frame, options)
    for name, column in stated.items():
        if column.kind == "category" and column.role != "label":
            changed[name] = named(table, name)
        elif (
            column.kind not in ("category", None)
            and column.role == "feature"
            and is_text(frame[name])
        ):
            if not len(frame[name].cat.categories.difference(MISSING_NUMBER)):
                changed[name] = pd.Series(np.nan, frame.index)
                continue
            word = min(
                frame[name].cat.categories, key=lambda cell: bool(NUMBER_LIKE.fullmatch(cell))
            )
            raise DataError(
                f"--schema: '{name}' cannot be a {column.kind}: it holds text, such as "
                f"'{word}'. Make it a category."
            )
    for name, (role, _) in (_by_schema(stated) | _by_options(frame, options)).items():
        if role == "source":  # a sender may be called NA
            changed[name] = named(table, name, missing=("",))
    key = options.row_key and find_column(frame, options.row_key, "--row-key")
    if key and frame[key].dtype.kind == "f":  # which rounds long keys, and takes 1.10 for 1.1
        changed[key] = named(table, key)
    return replace(table, frame=frame.assign(**changed))


def describe_columns(
    table: Table, label: Column, y: Ints, layout: Layout | None, options: DataOptions
) -> tuple[tuple[Column, ...], list[Margin]]:
    """Return every column with its role, and the margins of what the rows decided."""
    frame = table.frame
    stated = stated_columns(frame, options)
    roles = _by_layout(frame, layout) | _by_schema(stated) | _by_options(frame, options)
    families = frame[label.name].cat.codes.to_numpy()
    columns, margins = [], []
    # A label that was given as `y` is the last column, and has no format.
    for (name, cells), column_format in zip_longest(frame.items(), table.formats):
        if name == label.name:
            columns.append(label)
            continue
        said = stated.get(name, StatedColumn(name=name))
        is_parsed = name not in roles or roles[name][0] in ("feature", "weight")
        if name not in roles:
            is_empty = vote_for_empty(cells, table.tolerance)
            ignore_reason, margin = (
                (EMPTY if cells.isna().all() else NEARLY_EMPTY, math.inf)
                if is_empty
                else infer_ignore_reason(cells, y, families, table.tolerance, layout is not None)
            )
            roles[name], is_parsed = (
                ("ignored", ignore_reason) if ignore_reason else ("feature", ""),
                not is_empty,
            )
            subject = f"whether '{name}' is a feature"
            margins.append(
                Margin(min(margin, is_empty.margin), subject, "name it in --keep or --drop")
            )
        if is_parsed:
            margins += _get_format_margins(name, column_format, said.kind)
        editable = said.editable
        if editable is None:
            editable = not (layout and re.fullmatch(layout.fixed, fold(name)))
        role, reason = roles[name]
        kind = said.kind or kind_of(cells)
        columns.append(Column(name, kind, role, reason, editable and role == "feature"))
    return tuple(_set_editable(columns, frame, options.editable)), margins


def _get_format_margins(
    name: str, column_format: ColumnFormat, stated_kind: Kind | None
) -> Iterator[Margin]:
    is_numeric, _, number_format_margin = column_format
    if stated_kind is None:
        yield Margin(is_numeric.margin, f"whether '{name}' holds numbers", "give --schema")
    if is_numeric and stated_kind != "category":
        yield Margin(number_format_margin, "the decimal mark", "give --decimal-mark")


def _by_layout(frame: pd.DataFrame, layout: Layout | None) -> Roles:
    if layout is None:
        return {}
    reasons = dict.fromkeys(layout.labels.split(), "another spelling of the label")
    reasons |= {name: why for why, names in layout.ignored.items() for name in names.split()}
    reasons[layout.family or " "] = "the attack's name, which gives the label away"
    return {name: ("ignored", reasons[fold(name)]) for name in frame if fold(name) in reasons}


def _by_schema(stated: dict[str, StatedColumn]) -> Roles:
    roles: Roles = {}
    for name, column in stated.items():
        if column.role == "label":  # unless --label names another
            roles[name] = ("ignored", "the schema's label")
        elif column.role == "feature":
            roles[name] = ("feature", "")
        elif column.role:
            roles[name] = (column.role, column.reason or "named by --schema")
    return roles


def _by_options(frame: pd.DataFrame, options: DataOptions) -> Roles:
    stated: list[tuple[str, tuple[str | None, ...], Role]] = [
        ("--source", (options.source,), "source"),
        ("--keep", options.keep, "feature"),
        ("--drop", options.drop, "ignored"),
        ("--weight", (options.weight,), "weight"),
    ]
    return {
        column: (role, f"named by {option}")
        for option, names, role in stated
        for name in filter(None, names)
        for column in _matching(frame, name, option)
    }


def _matching(frame: pd.DataFrame, given: str, option: str) -> list[str]:
    """One column, or all that match a pattern with `*`."""
    pattern = str(given).casefold()
    matches = [name for name in frame if "*" in pattern and fnmatch(name.casefold(), pattern)]
    return matches or [find_column(frame, given, option)]


def _set_editable(
    columns: list[Column], frame: pd.DataFrame, given: tuple[str, ...] | None
) -> list[Column]:
    if given is None:
        return columns
    features = {column.name for column in columns if column.role == "feature"}
    chosen: set[str] = set()
    for pattern in given:
        matches = _matching(frame, pattern, "--editable")
        if features.isdisjoint(matches):
            raise DataError(
                f"--editable: {listing(matches)} is not a feature. Use --keep to make it one."
            )
        chosen |= features.intersection(matches)
    return [replace(column, editable=column.name in chosen) for column in columns]
