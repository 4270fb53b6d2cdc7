"""Decide by the bulk of a column whether it holds numbers or categories."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ld50.data.cells import (
    NUMBER_LIKE,
    find_rare_spellings,
    is_text,
    merge_spellings,
    narrow,
    normalize_dtype,
    to_canonical_names,
)
from ld50.data.numbers import MISSING_NUMBER, DecimalMarks, Meaning, NumberFormat, NumberReadings
from ld50.data.table import ColumnFormat, Table, counted
from ld50.data.votes import (
    MAX_OUTLIER_FRACTION,
    Tolerance,
    Vote,
    count_rows_outside_top,
    count_values,
)
from ld50.diagnostics import Diagnostic
from ld50.errors import DataError, listing

MAX_MAGNITUDE = float(np.finfo(np.float32).max)
MIN_DECIMALS_FRACTION = 0.4
SAMPLE_ROW_COUNT = 5000
MAX_CODE_COUNT = 10  # Among so few distinct numbers, a word may be one more category.


def infer_types(table: Table, decimal_comma: bool | None = None) -> Table:
    """Convert each column to numbers, timestamps or categories, and record its format.

    `decimal_comma`, if not None, replaces the vote on the decimal mark.
    """
    tolerance = table.tolerance
    columns = {name: normalize_dtype(column) for name, column in table.frame.items()}
    readings = {
        name: NumberReadings.from_column(column, index in table.float_columns)
        for index, (name, column) in enumerate(columns.items())
        if is_text(column) and (tolerance.is_certifying or not _is_clearly_text(column))
    }
    marks = DecimalMarks.from_readings(readings, len(table.frame))
    formats, notes = [], list(table.notes)
    for name, column in columns.items():
        is_numeric = _vote_for_numbers(column, readings.get(name), tolerance)
        has_comma = (
            marks.vote_for_comma(name, tolerance) if decimal_comma is None else Vote(decimal_comma)
        )
        if name in readings and is_numeric:
            if decimal_comma is None:
                marks.check_evidence(name, bool(has_comma), table.name)
            number_format = NumberFormat.from_mark(bool(has_comma))
            columns[name] = parse_numbers(column, readings[name], number_format)
            notes += describe_words(name, readings[name])
        elif is_text(column) and tolerance.is_certifying:
            # The most frequent spelling depends on other rows.
            columns[name] = to_canonical_names(column)
        elif is_text(column) and (replacements := find_rare_spellings(column)):
            columns[name] = merge_spellings(column, replacements)
            pairs = listing((f"'{old}' as '{new}'" for old, new in replacements.items()), 3)
            notes.append(Diagnostic("merged-categories", t"In '{name}', read {pairs:data}."))
        is_grouped = Vote(True)
        if decimal_comma is None:
            count = readings[name].count_grouped_rows(bool(has_comma)) if name in readings else 0
            is_grouped = tolerance.is_supported(count, len(column))
        other_mark = "thousands" if is_grouped else _infer_other_mark(columns[name], tolerance)
        number_format = NumberFormat.from_mark(bool(has_comma), other_mark)
        margin = min(has_comma.margin, is_grouped.margin)
        formats.append(ColumnFormat(is_numeric, number_format, margin))
    notes += mask_oversized_numbers(columns)
    frame = pd.DataFrame(columns, copy=False)
    return replace(table, frame=frame, notes=tuple(notes), formats=tuple(formats))


def parse_numeric_columns(
    table: Table, names: list[str], formats: Mapping[str, NumberFormat], decimal_comma: bool | None
) -> tuple[dict[str, pd.Series], list[Diagnostic]]:
    """Parse the columns `names`, whose `formats` are already known.

    `decimal_comma`, if not None, replaces them. Other rows can cause a refusal, but never change a
    value.
    """
    columns = {name: table.frame[name] for name in names}
    readings = {
        name: NumberReadings.from_column(
            column, table.frame.columns.get_loc(name) in table.float_columns
        )
        for name, column in columns.items()
        if is_text(column)
    }
    marks, notes = DecimalMarks.from_readings(readings, len(table.frame)), []
    for name, column in readings.items():
        if column.count_rows(column.is_word) > max(1, column.count_rows(column.is_number)):
            raise DataError(
                f"'{name}' holds numbers in the training table, but text in {table.name}, such as "
                f"'{column.get_example(column.is_word)[:80]}'. Replace the text with numbers."
            )
        number_format = NumberFormat.from_mark(bool(decimal_comma))
        if decimal_comma is None:
            number_format = formats.get(name, number_format)
            marks.check_agreement(name, number_format, table.name)
        columns[name] = parse_numbers(columns[name], column, number_format)
        notes += describe_words(name, column)
    notes += mask_oversized_numbers(columns)
    return columns, notes


def parse_numbers(
    column: pd.Series, readings: NumberReadings, number_format: NumberFormat
) -> pd.Series:
    """Convert a text column to numbers. Words become missing values."""
    values = np.append(readings.get_values(number_format), np.nan)
    return pd.Series(narrow(values[column.cat.codes.to_numpy()]), column.index)


def describe_words(name: str, readings: NumberReadings) -> list[Diagnostic]:
    """Return a note on the words in the numeric column `name`, if it has any."""
    if not (word_count := readings.count_rows(readings.is_word)):
        return []
    example = readings.get_example(readings.is_word)[:80]
    message = (
        t"Read {counted(word_count, 'cell')} of '{name}' as missing: text among numbers, such as "
        t"'{example:data}'."
    )
    return [Diagnostic("unparsed-numbers", message)]


def mask_oversized_numbers(columns: dict[str, pd.Series]) -> list[Diagnostic]:
    """Replace, in `columns`, the numbers past float32 with NaN. Return a note if there were any."""
    count = 0
    for name, column in columns.items():
        if column.dtype.kind == "f" and (mask := np.abs(column.to_numpy()) > MAX_MAGNITUDE).any():
            count += int(mask.sum())
            columns[name] = column.mask(mask)
    message = t"Read {counted(count, 'infinite or oversized number')} as missing."
    return [Diagnostic("oversized-numbers", message)] if count else []


def _infer_other_mark(column: pd.Series, tolerance: Tolerance) -> Meaning:
    """Guess what the mark that `column` never uses would stand for in a later table.

    The two results lie so far apart that their margin exceeds that of the column's kind.
    """
    if column.dtype.kind != "f":
        return "thousands"
    step = 1 if tolerance.is_certifying else 1 + len(column) // SAMPLE_ROW_COUNT
    fraction = (column.iloc[::step].dropna() % 1 > 0).mean()
    if fraction >= MIN_DECIMALS_FRACTION:
        return "decimals"
    return "unknown" if fraction > MAX_OUTLIER_FRACTION else "thousands"


def _vote_for_numbers(
    column: pd.Series, readings: NumberReadings | None, tolerance: Tolerance
) -> Vote:
    """Accept only outlying words among few distinct numbers, and up to 10% among many."""
    if readings is not None:
        number_counts = readings.row_counts[readings.is_number]
        word_count = readings.count_rows(readings.is_word)
    elif tolerance.is_certifying and column.dtype.kind in "iuf":
        number_counts, word_count = count_values(column), 0
    else:
        return Vote(not is_text(column))
    total = int(number_counts.sum()) + word_count
    varied_count = count_rows_outside_top(number_counts, MAX_CODE_COUNT)
    is_mostly_numeric = Vote.from_count(MAX_OUTLIER_FRACTION * total + 1e-9, word_count)
    return tolerance.is_nearly_all(total - word_count, total) | (
        is_mostly_numeric & tolerance.is_supported(varied_count, total)
    )


def _is_clearly_text(column: pd.Series) -> bool:
    """Test a sample, to avoid parsing a million addresses."""
    values = column.iloc[:: 1 + len(column) // 300].dropna().tolist()
    matches = [bool(NUMBER_LIKE.fullmatch(v)) for v in values if v not in MISSING_NUMBER]
    return len(matches) > 20 and sum(matches) < len(matches) / 2
