"""Read a second table (test rows, a poisoned copy) under the schema of the first."""

import re
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from ld50.data.cells import (
    as_text,
    folded,
    is_text,
    normalize_category,
    normalize_dtype,
    to_canonical_names,
    to_names,
)
from ld50.data.dataset import Dataset, Origin
from ld50.data.labels import Classes, find_label, label_key
from ld50.data.layouts import recognise
from ld50.data.load import assemble, attach, labelled_rows, native_features
from ld50.data.numbers import MISSING_NUMBER, NumberFormat, parse_decimal_mark
from ld50.data.read import get_raw_values, named, read, read_untyped
from ld50.data.schema import LEDGER_SOURCE, Schema
from ld50.data.table import Table, fold, respell
from ld50.data.type_inference import parse_numeric_columns
from ld50.diagnostics import Diagnostic
from ld50.errors import DataError, listing

MOST_SPELLINGS = 10_000
MOSTLY_NEW = 0.5


@dataclass(frozen=True)
class Template:
    """What a model must know of its training table, to read another like it."""

    name: str
    schema: Schema
    categories: dict[str, list[str]]  # of each feature that is text: the spellings that it knows
    own_names: list[Any] | None  # of the features, if they came in the caller's frame
    array: bool
    number_formats: dict[str, NumberFormat] = field(default_factory=dict)
    missing_fractions: dict[str, float] = field(default_factory=dict)  # of each feature
    is_certified: bool = False
    needs_header: bool = False  # The names of the columns came from the training file alone.

    @staticmethod
    def of(data: Dataset) -> Template:
        categories = {
            name: cells.cat.categories[:MOST_SPELLINGS].tolist()
            for name, cells in data.features.items()
            if is_text(cells)
        }
        own = None if data.native is None else data.native.columns.tolist()
        return Template(
            data.origin.name if data.origin.paths else "the training table",
            data.schema,
            categories,
            own,
            data.origin.array,
            data.origin.number_formats,
            {name: float(column.isna().mean()) for name, column in data.features.items()},
            data.origin.margins is not None,
            data.origin.has_unconfirmed_header,
        )

    @property
    def sent(self) -> list[str]:
        """The columns as senders have them: without the party that a ledger adds."""
        return [column.name for column in self.schema.columns if column.reason != LEDGER_SOURCE]

    def load(self, data: Any) -> Dataset:
        """Read every row of `data`, with or without a label, by the rules of the training table."""
        return self.parse_features(self.read_table(data))

    def read_table(self, data: Any) -> Table:
        """Read `data` without type inference, and give its columns the training table's names."""
        table = read_untyped(data, verbatim=True)
        if table.frame.empty:
            raise DataError(f"{table.name} has no rows.")
        columns = {name: normalize_dtype(column) for name, column in table.frame.items()}
        table, layout = recognise(replace(table, frame=pd.DataFrame(columns, copy=False)))
        if self.is_certified and self.needs_header and table.paths and not (table.headed or layout):
            raise DataError(
                f"{table.name} has no header. This model matches columns by name only, "
                "since one inserted line could have named those of its training file. Add the "
                "header, or harden with --label NAME or --schema."
            )
        names = [column.name for column in self.schema.columns]
        unlabelled = [name for name in self.sent if name != self.schema.label]
        candidates: tuple[list[str], ...] = (names, self.sent, unlabelled, self.schema.features)
        width = table.frame.shape[1]
        if not table.paths and not table.headed:  # An array does not hold its label.
            candidates = candidates[2:]
            if width not in map(len, candidates):
                raise DataError(
                    f"The model takes {len(self.schema.features)} features, but the array has "
                    f"{width} columns."
                )
        expected = next((option for option in candidates if len(option) == width), names)
        return self._rename_columns(table, expected, self.schema.features, {})

    def parse_features(self, table: Table, decimal_mark: str | None = None) -> Dataset:
        """Parse each feature value by itself. `decimal_mark` replaces the training table's."""
        numeric_names = [name for name in self.schema.features if name not in self.categories]
        columns, notes = parse_numeric_columns(
            table, numeric_names, self.number_formats, parse_decimal_mark(decimal_mark)
        )
        for name in self.categories:
            column = (
                table.frame[name] if is_text(table.frame[name]) else to_names(table.frame[name])
            )
            columns[name], new_notes = self._match_categories(name, column)
            notes += new_notes
        origin = Origin(
            table.name,
            len(table.frame),
            Classes(self.schema.classes, None, False),
            notes=(*table.notes, *notes),
            parts=table.parts,
            array=self.array,
            lines=table.lines,
        )
        y, native = np.zeros(len(table.frame), int), native_features(table, self.schema)
        return self.as_trained(
            Dataset(table.frame.assign(**columns), y, self.schema, origin, native)
        )

    def find_known_values(self, name: str, column: pd.Series) -> pd.Series:
        """Mark the values of `column` that the training column `name` has, in any spelling."""
        return folded(column).isin(list(map(normalize_category, self.categories[name])))

    def as_trained(self, rows: Dataset) -> Dataset:
        """The user's own code gets a frame only if it learnt from one, and under the same names."""
        if self.own_names is None:
            return replace(rows, native=None)
        native = rows.original() if rows.native is None else rows.native
        return replace(rows, native=pd.DataFrame(native).set_axis(self.own_names, axis=1))

    def align(
        self, table: Table, wanted: list[str], needed: list[str], renamed: dict[str, str]
    ) -> Table:
        """Give the table's columns the names and kinds of the training table's."""
        table = self._rename_columns(table, wanted, needed, renamed)
        table = self._parse_grouped_numbers(table)
        frame, changed, notes = table.frame, {}, list(table.notes)
        for name in self.schema.features:
            column = frame[name]
            if name in self.categories:
                changed[name], new_notes = self._match_categories(name, named(table, name))
                notes += new_notes
            elif is_text(column):
                if words := [cell for cell in column.cat.categories if cell not in MISSING_NUMBER]:
                    raise DataError(
                        f"'{name}' holds numbers in {self.name}, but text in {table.name}, "
                        f"such as '{words[0]}'. Mend it, or use --drop."
                    )
                changed[name] = pd.Series(np.nan, frame.index)
        return replace(table, frame=frame.assign(**changed), notes=tuple(notes))

    def _parse_grouped_numbers(self, table: Table) -> Table:
        """Read `1.234` as training does, where that is not the default."""
        names = [
            name
            for name in self.schema.features
            if self.number_formats.get(name, NumberFormat()).point == "thousands"
            and table.frame[name].dtype.kind == "f"
        ]
        if not names:
            return table
        raw = {name: normalize_dtype(get_raw_values(table, name)) for name in names}
        raw_table = replace(table, frame=table.frame.assign(**raw))
        columns, _ = parse_numeric_columns(raw_table, names, self.number_formats, None)
        return replace(table, frame=table.frame.assign(**columns))

    def _rename_columns(
        self, table: Table, expected: list[str], required: list[str], renamed: dict[str, str]
    ) -> Table:
        frame = respell(table, expected).rename(columns=renamed)
        if missing := [name for name in required if name not in frame]:
            extra = [name for name in frame if name not in (*expected, self.schema.label)]
            remedy = ", or use --drop" if self.schema.label in required else ""
            raise DataError(
                f"{table.name} lacks columns that {self.name} has: {listing(missing, 6)}. "
                + (f"It has others: {listing(extra, 6)}. " if extra else "")
                + f"Give a table that has them{remedy}."
            )
        return replace(table, frame=frame)

    def _match_categories(self, name: str, column: pd.Series) -> tuple[pd.Series, list[Diagnostic]]:
        """Spell `column` as the training table does. Return a note if most values are new."""
        known = self.categories[name]
        if self.is_certified:  # The training table's spellings depend on single rows.
            column = to_canonical_names(column)
            is_new = ~self.find_known_values(name, column)
        else:
            is_new = ~(column := _as_known(column, known)).isin(known)
        if (is_new := is_new & column.notna()).mean() <= MOSTLY_NEW:
            return column, []
        message = (
            t"Most cells of '{name}' hold values that {self.name} lacks, such as "
            t"'{column[is_new].iloc[0]:data}'."
        )
        return column, [Diagnostic("new-categories", message)]


def load_like(model: Dataset, data: Any, y: Any = None) -> Dataset:
    """Classes that `model` lacks are added to the end of the schema's."""
    table, layout = recognise(read(data, decimal_comma=model.origin.decimal_comma))
    label = model.schema.label
    if y is not None:
        table, own = attach(table, y)
    else:
        own = label
        if layout and model.origin.layout and fold(label) not in map(fold, table.frame):
            own, _ = find_label(table, layout)
    template = Template.of(model)
    table = template.align(table, template.sent, [*model.schema.features, label], {own: label})
    table = labelled_rows(table, label)
    classes = model.origin.classes
    families = table.frame[label]
    new = tuple(families[classes.codes(families) < 0].unique())
    if len(new) == families.nunique() or (classes.merged and not _has(families, classes.names[0])):
        raise DataError(
            f"{table.name} has the labels {listing(families.unique())}, but {model.origin.name} "
            f"has {listing(model.families.unique())}. Spell the labels alike in both."
        )
    classes = replace(classes, names=classes.names + new)
    present = tuple(column for column in model.schema.columns if column.name in table.frame)
    named_by = model.schema.named_by if model.schema.named_by in table.frame else None
    schema = replace(model.schema, columns=present, classes=classes.names, named_by=named_by)
    origin = replace(
        model.origin,
        name=table.name,
        classes=classes,
        notes=table.notes,
        parts=table.parts,
        lines=table.lines,
        is_cleaned_frame=table.is_cleaned_frame,
    )
    return template.as_trained(assemble(table, schema, origin))


def _has(families: pd.Series, name: str) -> bool:
    return label_key(name) in map(label_key, families.cat.categories)


def _as_known(column: pd.Series, known: list[str]) -> pd.Series:
    """`TCP` is training's `tcp`, and a spreadsheet's `7` its `007`, unless it has two such."""
    alike: dict[str | Decimal, list[str]] = {}
    for value in known:
        alike.setdefault(_likeness(value), []).append(value)
    if any(isinstance(key, str) and len(same) > 1 for key, same in alike.items()):
        return column  # case carries meaning
    found = ((value, alike.get(_likeness(value), ())) for value in column.cat.categories)
    spellings = [same[0] if len(same) == 1 else value for value, same in found]
    return as_text(column.cat.codes, spellings).set_axis(column.index)


def _likeness(value: str) -> str | Decimal:
    return Decimal(value) if re.fullmatch(r"-?\d+(\.\d+)?", value) else normalize_category(value)
