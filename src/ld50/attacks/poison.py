"""Poison is a patch to the training rows, in the user's own units."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ld50.arrays import Ints, Mask, no_rows
from ld50.data.cells import spell
from ld50.data.dataset import Dataset
from ld50.data.edit import joined, with_cells
from ld50.data.filters import Filter, describe_filter, quoted, select
from ld50.diagnostics import Diagnostic, join_templates


@dataclass(frozen=True)
class Aim:
    """The test rows that a targeted attack wants wrong: of one class, or any, within a filter."""

    label: int | None = None
    where: Filter | None = None
    spared: int | None = None  # a class that is not aimed at
    trigger: Mapping[str, Any] | None = None  # cells that the attacker sets in those rows
    rows: tuple[int, ...] | None = None  # or just these, by their positions in the source

    def select(self, rows: Dataset) -> Mask:
        if self.rows is not None:
            return rows.table.index.isin(self.rows)
        mask = rows.y != (-1 if self.spared is None else self.spared)
        if self.where is not None:
            mask &= select(rows, self.where)
        return mask if self.label is None else mask & (rows.y == self.label)

    def describe(self, classes: tuple[str, ...]) -> str:
        rows = "rows" if self.spared is None else f"all but '{classes[self.spared]}' rows"
        if self.label is not None:
            rows = f"'{classes[self.label]}' rows"
        if self.rows is not None:
            rows = f"{len(self.rows)} chosen {rows}"
        if self.where is not None:
            rows = Diagnostic("aim", t"{rows} with {describe_filter(self.where)}")
        return Diagnostic(
            "aim", t"{rows}{'' if self.trigger is None else ' that carry the trigger'}"
        )

    def trigger_text(self) -> str | None:
        """As the `trigger` setting takes it."""
        cells = (self.trigger or {}).items()
        conditions = (t"{quoted(name)}={quoted(spell(value)):data}" for name, value in cells)
        return join_templates("trigger", " and ", conditions) or None


@dataclass(frozen=True)
class Poison:
    """Rows are positions among the training rows; labels are positions in `classes`."""

    rows: Ints = field(default_factory=no_rows)
    labels: Ints = field(default_factory=no_rows)  # the new label of each of `rows`
    cells: pd.DataFrame | None = None  # new values of some features, for each of `rows`
    added: pd.DataFrame | None = None  # new rows: every feature, or those that differ from `copies`
    added_labels: Ints = field(default_factory=no_rows)
    copies: Ints | None = None  # the training row that each added row is made from
    removed: Ints = field(default_factory=no_rows)
    aim: Aim | None = None
    surrogate: str | None = None  # the model that it was planned on, if not the victim
    note: str | None = None  # a choice that the result must state

    def __len__(self) -> int:
        return len(self.rows) + len(self.added_labels) + len(self.removed)

    @property
    def labels_only(self) -> bool:
        return len(self) == len(self.rows) and (self.cells is None or not len(self))

    def relabel(self, y: Ints) -> Ints:
        labels = y.copy()
        labels[self.rows] = self.labels
        return labels

    def apply(self, train: Dataset) -> Dataset:
        """The poisoned table, with added rows last."""
        data = replace(train, y=self.relabel(train.y))
        order = np.arange(len(train))
        if self.cells is not None:
            order[self.rows] = len(data) + np.arange(len(self.rows))
            data = joined(data, with_cells(data.take(self.rows), self.cells, train))
        order = np.delete(order, self.removed)
        if self.added is not None:
            order = np.append(order, len(data) + np.arange(len(self.added)))
            data = joined(data, self._added_rows(train, self.added))
        return data if np.array_equal(order, np.arange(len(data))) else data.take(order)

    def origins(self, rows: int) -> Ints:
        """For each row of the poisoned table, the clean row that it was made from; -1 for none."""
        copies = np.full(len(self.added_labels), -1) if self.copies is None else self.copies
        return np.append(np.delete(np.arange(rows), self.removed), copies)

    def marks(self, rows: int) -> Mask:
        """Which rows of the poisoned table are poison."""
        touched = np.delete(np.isin(np.arange(rows), self.rows), self.removed)
        return np.append(touched, np.ones(len(self.added_labels), bool))

    def _added_rows(self, train: Dataset, cells: pd.DataFrame) -> Dataset:
        if self.copies is not None:
            rows = train.take(self.copies)
        else:  # made from nothing, so their other columns are empty and their weight is 1
            rows = train.take(np.zeros(len(cells), int))
            table = rows.table.where(
                np.tile(rows.table.columns.isin(cells.columns), (len(rows), 1))
            )
            rows = replace(
                rows, table=table.assign(**{c.name: 1 for c in rows.schema.having("weight")})
            )
        return replace(with_cells(rows, cells, train), y=self.added_labels.copy())
