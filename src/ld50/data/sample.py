"""A stratified sample, taken while reading, so that the whole table is never in memory."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, groupby
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ld50.arrays import Floats, Ints, Mask
from ld50.data.delimited import is_empty
from ld50.data.formats import from_frame
from ld50.data.labels import MAX_CLASSES, describe_unlabelled_rows, label_key
from ld50.data.numbers import MISSING
from ld50.data.read import as_frame, name_of, paths_of, read, typed
from ld50.data.stack import stack
from ld50.data.stream import Block, Remarks, raw_blocks
from ld50.data.table import Table, respell
from ld50.diagnostics import Diagnostic
from ld50.errors import DataError, SettingError, listing

RARE_ROWS = 200  # of each label are kept, if that takes no more than half of the sample
FEWEST_ROWS = 20
LOOK_ROWS = 5000


def sampled(
    source: Any, size: int, label_of: Callable[[Table], int], decimal_comma: bool | None = None
) -> tuple[Table, Ints, int]:
    """The sample, each row's position in the source, and the source's rows.

    `label_of` finds the position of the label column.
    """
    if size < FEWEST_ROWS:
        raise SettingError(f"--sample must be {FEWEST_ROWS} rows or more, not {size}.")
    draw = Draw(size)
    if (paths := paths_of(source)) is None:
        frame = as_frame(source)
        draw.offer(
            frame.iloc[
                :,
                label_of(read(frame[:: 1 + len(frame) // LOOK_ROWS], decimal_comma=decimal_comma)),
            ]
        )
        rows = draw.finish()
        return draw.noted(read(frame.iloc[rows], decimal_comma=decimal_comma)), rows, draw.seen
    blocks = raw_blocks(paths, remarks := Remarks())
    if (first := next(blocks, None)) is None:
        raise DataError(f"{paths[0]} has no rows.")
    look = _table(first, first.cells.take(np.arange(0, len(first.cells), 8)))
    names, label = list(look.frame), label_of(typed(look, decimal_comma))
    kept: list[tuple[Block, Ints]] = []
    for block in chain([first], blocks):
        found = respell(_table(block, block.cells.slice(0, 1)), names).columns
        if names[label] not in found:
            raise DataError(f"{block.name} has no column '{names[label]}', as {first.name} has.")
        rows = draw.seen + np.arange(len(block.cells))
        draw.offer(block.cells[found.get_loc(names[label])].dictionary_encode().to_pandas())
        kept.append(_thinned(block, rows, draw.rows))
        if sum(len(rows) for _, rows in kept) > 2 * len(draw.rows):
            kept = [_thinned(*each, draw.rows) for each in kept]
    rows = draw.finish()
    files = groupby((_thinned(*each, rows)[0] for each in kept), lambda b: (b.name, b.cells.schema))
    runs = [list(run) for _, run in files]
    table = stack([_table(run[0], pa.concat_tables(b.cells for b in run)) for run in runs])
    notes, unfinished = (*table.notes, *remarks.notes), remarks.unfinished
    table = replace(
        table, name=name_of(paths), parts=remarks.parts, notes=notes, unfinished=unfinished
    )
    return draw.noted(typed(table, decimal_comma)), rows, draw.seen


class Draw:
    """Each row draws a number. The lowest of each label are kept, and then the lowest of all."""

    def __init__(self, size: int) -> None:
        self.size, self.seen, self.rng = size, 0, np.random.default_rng(0)
        self.labels: dict[str, int] = {}
        self.raised: list[str] = []
        self.totals: Counter[int] = Counter()
        self.blank = 0
        self.rows: Ints = np.empty(0, int)
        self._strata: Ints = np.empty(0, int)
        self._luck: Floats = np.empty(0)

    def offer(self, labels: pd.Series) -> None:
        codes, values = pd.factorize(labels)
        keys = ["" if value in MISSING else label_key(value) for value in values]
        known = [self.labels.setdefault(key, len(self.labels)) if key else -1 for key in keys]
        if len(self.labels) > 5 * MAX_CLASSES:
            raise DataError("The label column does not hold classes. Name the label with --label.")
        strata = np.array([*known, -1])[codes]
        labelled = np.flatnonzero(strata >= 0)
        self.rows = np.append(self.rows, self.seen + labelled)
        self._strata = np.append(self._strata, strata[labelled])
        self._luck = np.append(self._luck, self.rng.random(len(strata))[labelled])
        self.totals.update(dict(enumerate(np.bincount(strata[labelled]).tolist())))
        self.seen += len(strata)
        self.blank += len(strata) - len(labelled)
        if len(self.rows) > 2 * self.size:
            self._keep(self._lowest(self._luck) | (self._ranks() < RARE_ROWS))

    def finish(self) -> Ints:
        if not self.labels:
            raise DataError("The label column is empty. Name another with --label.")
        floor = min(RARE_ROWS, max(1, self.size // 2 // max(1, len(self.labels))))
        chosen = self._lowest(self._luck - (self._ranks() < floor))
        spared = self._strata[chosen & ~self._lowest(self._luck)]
        self.raised = [name for name, code in self.labels.items() if code in spared]
        self._keep(chosen)
        return self.rows

    def noted(self, table: Table) -> Table:
        if self.blank:
            dropped = describe_unlabelled_rows(self.blank)
            table = replace(table, notes=(*table.notes, dropped))
        if self.seen <= self.size:
            return table
        message = t"A stratified sample of {len(self.rows):,} of the {self.seen:,} rows."
        if self.raised:
            message += t" Rare labels have more than their share: {listing(self.raised, 6)}."
            message += t" Scores weigh them as the whole table does."
        note = Diagnostic("sample", message)
        kept, rate = np.bincount(self._strata), len(self.rows) / (self.seen - self.blank)
        labels = {name: code for name, code in self.labels.items() if code in self._strata}
        weights = {
            name: float(rate * self.totals[code] / kept[code]) for name, code in labels.items()
        }
        return replace(table, notes=(note, *table.notes), label_weights=weights)

    def _lowest(self, luck: Floats) -> Mask:
        if len(luck) <= self.size:
            return np.ones(len(luck), bool)
        return luck < np.partition(luck, self.size)[self.size]

    def _ranks(self) -> Floats:
        return pd.Series(self._luck).groupby(self._strata).rank(method="first").to_numpy() - 1

    def _keep(self, mask: Mask) -> None:
        self.rows, self._strata, self._luck = self.rows[mask], self._strata[mask], self._luck[mask]


def _thinned(block: Block, rows: Ints, wanted: Ints) -> tuple[Block, Ints]:
    """Both are sorted."""
    keep = np.append(wanted, -1)[np.searchsorted(wanted, rows)] == rows
    return replace(block, cells=block.cells.filter(keep)), rows[keep]


def _table(block: Block, cells: Any) -> Table:
    frame = cells.to_pandas(strings_to_categorical=not block.typed)
    if block.typed:
        return from_frame(frame.set_axis(list(block.header or frame), axis=1), block.name)
    if (
        (not block.headed or frame.columns[-1].startswith("Unnamed"))
        and len(frame)
        and is_empty(frame.iloc[:, -1])
    ):
        frame = frame.iloc[:, :-1]  # a delimiter ends each line
    return Table(frame, block.name, block.headed)
