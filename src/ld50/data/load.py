"""Give a table's columns their roles, and make a Dataset of it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ld50.arrays import Ints, Mask
from ld50.data.cells import find_total_rows, is_text, to_names, to_text
from ld50.data.columns import describe_columns, with_stated_kinds
from ld50.data.dataset import Dataset, Origin, find_column
from ld50.data.label_margins import (
    check_line_structure,
    get_benign_margin,
    get_label_search_margins,
    get_spelling_margins,
    name_positive_class,
)
from ld50.data.labels import (
    Classes,
    choose_classes,
    describe_unlabelled_rows,
    find_label,
    label_key,
    read_families,
)
from ld50.data.layouts import Layout, recognise
from ld50.data.numbers import MISSING_NUMBER, parse_decimal_mark
from ld50.data.options import DataOptions, StatedSchema
from ld50.data.read import get_raw_values, read
from ld50.data.sample import sampled
from ld50.data.schema import Column, Schema
from ld50.data.table import Table, clean_names, fold
from ld50.data.votes import Margin, Tolerance
from ld50.diagnostics import Diagnostic
from ld50.errors import DataError, listing


def load(data: Any, y: Any = None, options: DataOptions | None = None) -> Dataset:
    options = options or DataOptions()
    table, places, whole = _read(data, y, options)
    if table.tolerance.is_certifying:
        check_line_structure(table)
    table, layout = recognise(table)
    if y is not None:
        y = y if places is None else pd.Series(np.squeeze(y)).iloc[places]
        table, label, reason = *attach(table, y), "given as y"
    else:
        label, reason = _label(table, layout, options)
        table = _add_label_margins(table, label, options)
    table = with_stated_kinds(table, options)
    rows, table = len(table.frame), labelled_rows(table, label)
    families = table.frame[label]
    classes, class_margins = _choose_classes(families, layout, options, table.tolerance)
    own = Column(label, "category", "label", reason)
    columns, column_margins = describe_columns(table, own, classes.codes(families), layout, options)
    named = [c.name for c in columns if layout and fold(c.name) == layout.family and c != own]
    family = next((name for name in named if is_text(table.frame[name])), None)
    schema = Schema(columns, classes.names, classes.benign, family)
    formats = zip(table.frame, table.formats, strict=False)
    origin = Origin(
        table.name,
        rows,
        classes,
        layout.name if layout else None,
        table.notes,
        table.parts,
        array=table.native is not None and isinstance(data, np.ndarray | list),
        lines=table.lines,
        has_unconfirmed_header=bool(table.delimiter and table.header) and not options.names_columns,
        is_cleaned_frame=table.is_cleaned_frame,
        decimal_comma=parse_decimal_mark(options.decimal_mark),
        number_formats={name: entry.number_format for name, entry in formats if entry.is_numeric},
        margins=(*table.margins, *class_margins, *column_margins) if options.max_radius else None,
    )
    loaded = assemble(table, schema, origin)
    if places is None or whole == len(places):
        return loaded
    table_index = places[loaded.table.index]
    if whole > (options.sample or 0):
        origin = replace(origin, sampled_from=whole, label_weights=table.label_weights)
    return replace(loaded, table=loaded.table.set_axis(table_index), origin=origin)


def _choose_classes(
    families: pd.Series, layout: Layout | None, options: DataOptions, tolerance: Tolerance
) -> tuple[Classes, list[Margin]]:
    """Return the classes and, for a certificate, the margins of what the rows decided."""
    schema = options.schema or StatedSchema(columns=())
    benign: object
    if options.benign is None and options.label is None and options.schema:
        benign, merge = schema.benign, schema.multiclass is False
    else:
        benign, merge = options.benign, layout is not None or options.benign is not None
    merge = merge and not options.multiclass
    classes, margins = choose_classes(families, benign, merge), list[Margin]()
    if not tolerance.is_certifying:
        return classes, margins
    if benign is None:
        margins += get_benign_margin(families, classes, merge, tolerance)
    if not classes.merged:
        return classes, margins
    stated_names = [n for n in schema.classes or () if label_key(n) != label_key(classes.names[0])]
    if len(stated_names) == 1 and len(schema.classes or ()) == 2:
        return replace(classes, names=(classes.names[0], *stated_names)), margins
    classes, margin = name_positive_class(families, classes, tolerance)
    return classes, [*margins, margin]


def _add_label_margins(table: Table, label: str, options: DataOptions) -> Table:
    if not table.tolerance.is_certifying:
        return table
    is_numeric = table.formats[table.frame.columns.get_loc(label)].is_numeric
    margins = [
        Margin(
            is_numeric.margin, "whether the labels are numbers", "correct the non-numeric labels"
        )
    ]
    if options.label is None and not (options.schema and options.schema.label):
        margins += get_label_search_margins(table)
    return replace(table, margins=(*table.margins, *margins))


def _read(data: Any, y: Any, options: DataOptions) -> tuple[Table, Ints | None, int]:
    """Of a sample, also each row's position in the source, and the source's rows."""
    decimal_comma = parse_decimal_mark(options.decimal_mark)
    if options.sample is None:
        return (
            read(data, Tolerance(options.max_radius), decimal_comma, options.retain_input),
            None,
            0,
        )

    def label_of(part: Table) -> int:
        table, layout = recognise(part)
        return int(table.frame.columns.get_loc(_label(table, layout, options)[0]))

    if y is None:
        return sampled(data, options.sample, label_of, decimal_comma)
    table = read(data, decimal_comma=decimal_comma)
    labels = attach(table, y)[0].frame.iloc[:, [-1]]
    noted, rows, whole = sampled(labels, options.sample, lambda _: 0)
    native = None if table.native is None else table.native.iloc[rows]
    frame, notes = table.frame.iloc[rows].reset_index(drop=True), (*noted.notes, *table.notes)
    cells = table.written
    written = cells and (lambda: cells().iloc[rows])
    table = replace(table, frame=frame, native=native, notes=notes, written=written)
    return replace(table, label_weights=noted.label_weights), rows, whole


def _label(table: Table, layout: Layout | None, options: DataOptions) -> tuple[str, str]:
    saved = options.schema and options.schema.label
    if options.label is None and saved is None:
        return find_label(table, layout)
    option, given = ("--schema", saved) if options.label is None else ("--label", options.label)
    return find_column(table.frame, given, option), f"named by {option}"


def attach(table: Table, y: Any) -> tuple[Table, str]:
    labels = np.asarray(y).squeeze()
    if labels.shape != (len(table.frame),):
        raise DataError(
            f"y must hold one label for each of the {len(table.frame):,} rows, but its shape is "
            f"{labels.shape}. Name a label column with label=, and other settings by keyword."
        )
    name = clean_names([*table.frame, getattr(y, "name", None) or "label"])[-1]
    column = _get_label_values(read(pd.DataFrame({name: labels}), table.tolerance), name)
    return replace(table, frame=table.frame.assign(**{name: column})), name


def _get_label_values(table: Table, label: str) -> pd.Series:
    """Return the labels. Among integers, a word or a decimal such as 1.10 stays as written."""
    column = table.frame[label]
    if column.dtype.kind != "f" or (is_integer := column % 1 == 0).all():
        return column
    names = to_names(get_raw_values(table, label), MISSING_NUMBER).astype(object)
    return to_text(column.astype(object).where(is_integer, names))


def labelled_rows(table: Table, label: str) -> Table:
    """Drop the rows that have no label, rows of totals, and a last row with a cut label."""
    labels = _get_label_values(table, label)
    families, notes = read_families(labels)
    keep = families.notna().to_numpy(copy=True)
    if not keep.any():
        raise DataError(f"The label column '{label}' of {table.name} is empty.")
    if not keep.all():
        notes.append(describe_unlabelled_rows(int((~keep).sum())))
    is_total, margins = _find_labelled_totals(table, families)
    if table.tolerance.is_certifying:
        margins += get_spelling_margins(labels, table.tolerance)
    if count := int((keep & is_total).sum()):
        keep &= ~is_total
        rows = "a row that holds" if count == 1 else f"{count:,} rows that hold"
        notes.append(Diagnostic("total-rows", t"Dropped {rows} totals."))
    if keep[-1] and _has_cut_label(table, families):
        keep[-1] = False
        message = t"Dropped the last row, whose label is cut off at '{families.iloc[-1]:data}'."
        notes.append(Diagnostic("cut-label", message))
    frame = table.frame.assign(**{label: families})
    if not keep.all():
        frame = frame[keep].assign(**{label: families[keep].cat.remove_unused_categories()})
    return replace(
        table, frame=frame, notes=(*table.notes, *notes), margins=(*table.margins, *margins)
    )


def _find_labelled_totals(table: Table, families: pd.Series) -> tuple[Mask, list[Margin]]:
    """Find rows of totals, unless their first value is an ordinary one in this table."""
    name, tolerance = table.frame.columns[0], table.tolerance
    counts = families.value_counts()
    has_rare_label = families.isin(counts.index[counts <= max(1, len(table.parts))]).to_numpy()
    if not (tolerance.is_certifying or has_rare_label.any()):
        return has_rare_label, []
    first = table.frame[name]
    is_total = find_total_rows(get_raw_values(table, name) if first.hasnans else first)
    if not tolerance.is_certifying:
        return is_total & has_rare_label & (is_total.sum() <= max(1, len(table.parts))), []
    # A test of the label's frequency would let one row decide on another.
    is_ordinary = tolerance.is_supported(int(is_total.sum()), len(is_total))
    margin = Margin(is_ordinary.margin, "which rows hold totals", "remove such rows")
    return is_total & (not is_ordinary), [margin]


def _has_cut_label(table: Table, families: pd.Series) -> bool:
    """For a certificate such a row stays, since the test depends on the other rows."""
    if (
        table.tolerance.is_certifying
        or not table.unfinished
        or families.name != table.frame.columns[-1]
    ):
        return False
    last = str(families.iloc[-1])
    others = families.cat.categories.drop(last)
    return bool((families == last).sum() == 1 and others.str.startswith(last).any())


def assemble(table: Table, schema: Schema, origin: Origin) -> Dataset:
    frame = table.frame
    if not schema.features:
        left = listing(f"{c.name} ({c.reason})" for c in schema.having("ignored")) or "none"
        raise DataError(f"{table.name} has no features. Left out: {left}. Use --keep.")
    for column in schema.having("weight"):
        weights = frame[column.name]
        if is_text(weights) or not (weights >= 0).all() or not weights.any():
            raise DataError(f"--weight: every cell of '{column.name}' must be a number, 0 or more.")
    y = origin.classes.codes(frame[schema.label])
    return Dataset(frame, y, schema, origin, native_features(table, schema))


def native_features(table: Table, schema: Schema) -> pd.DataFrame | None:
    if table.native is None:
        return None
    return table.native.iloc[table.frame.index, table.frame.columns.get_indexer(schema.features)]
