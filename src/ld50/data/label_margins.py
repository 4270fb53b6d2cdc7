"""For a certificate: the margins of the decisions about the label and its classes."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from ld50.data.cells import spell
from ld50.data.labels import (
    BENIGN_NAMES,
    LABEL_NAMES,
    Classes,
    label_key,
    score_benign_name,
    vote_for_classes,
)
from ld50.data.table import Table, fold, numbered_names
from ld50.data.votes import Margin, Tolerance, Vote
from ld50.errors import DataError

CLASS_ORDER = "which of the two classes is positive"
MERGED_CLASS_NAME = "attack"
MAX_REFUSED_FRACTION = 0.25


def check_line_structure(table: Table) -> None:
    """Refuse a text file in which one line could hide, or shift, the rows of others."""
    if line_number := table.lines.ambiguous_line:
        raise DataError(
            f"Cannot certify {table.name}: line {line_number:,} has the width of a row, but is "
            "part of a title or of a quoted value. Remove that line break, or give Parquet."
        )
    if table.delimiter and not table.headed and table.frame.iloc[:, -1].isna().mean() > 0.5:
        raise DataError(
            f"Cannot certify {table.name}: it has no header, and few rows fill its last column. "
            "Add a header."
        )
    if table.delimiter and table.headed and _has_suspect_header(table):
        raise DataError(
            f"Cannot certify {table.name}: one inserted line could have renamed its columns. Give "
            "each file one header, at its top, with the columns in one order."
        )


def _has_suspect_header(table: Table) -> bool:
    """Test for reordered columns, and for rare rows that hold the columns' names."""
    frame = table.frame if table.written is None else table.written()
    # A file with no header gets these names.
    actual, numbered = (list(map(fold, names)) for names in (frame, numbered_names(frame.shape[1])))
    is_misnumbered = any(
        name in numbered and name != expected
        for name, expected in zip(actual, numbered, strict=True)
    )
    if table.has_reordered_files or (is_misnumbered and set(actual) <= set(numbered)):
        return True
    names = {fold(name) for name in frame if not fold(name).isdigit()} - {""}
    max_length = max(map(len, frame.columns)) + 2
    name_counts = np.zeros(len(frame), int)
    for _, column in frame.items():
        values = column.cat.categories
        candidates = values[values.str.contains(r"\pL") & (values.str.len() <= max_length)]
        name_counts += column.isin(
            [value for value in candidates if fold(value) in names]
        ).to_numpy()
    row_count = int((name_counts >= 2).sum())
    return row_count > 0 and not table.tolerance.is_supported(row_count, len(frame))


def get_spelling_margins(labels: pd.Series, tolerance: Tolerance) -> Iterator[Margin]:
    """Yield the margin of the name of each large class that has several spellings."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for label, count in labels.value_counts().items():
        spellings[label_key(label)][spell(label).removesuffix(".")] += count
    for counts in spellings.values():
        if len(counts) > 1 and tolerance.is_supported(counts.total(), len(labels)):
            (name, first_count), (_, second_count) = counts.most_common(2)
            margin = Vote.from_count(first_count, second_count, 2).margin
            yield Margin(margin, f"the spelling of the class '{name}'", "spell its labels alike")


def get_label_search_margins(table: Table) -> Iterator[Margin]:
    """Yield the margins of the search by name. The search by position has one possible result."""
    for (name, column), column_format in zip(table.frame.items(), table.formats, strict=True):
        if any(fold(name) in names for names in LABEL_NAMES):
            vote = vote_for_classes(column, table.tolerance)
            margin = min(vote.margin, column_format.is_numeric.margin)
            yield Margin(margin, "which column is the label", "give --label")


def get_benign_margin(
    families: pd.Series, classes: Classes, merge: bool, tolerance: Tolerance
) -> Iterator[Margin]:
    """Yield the margin of a benign class that was chosen by its name or its size."""
    counts = families.value_counts()
    named_counts = [count for name, count in counts.items() if label_key(name) in BENIGN_NAMES]
    first_count, second_count, *_ = *named_counts, 0, 0
    if merge:
        is_supported = tolerance.is_supported(first_count, len(families))
        if classes.merged and len(counts) > 2 and not is_supported:
            raise DataError(
                f"Cannot certify: only {first_count:,} rows decide that '{classes.names[0]}' is "
                "the benign class. Give --benign."
            )
        vote = Vote.from_count(first_count, second_count, 2) if is_supported else is_supported
        yield Margin(vote.margin, "the benign class", "give --benign")
    if len(counts) == 2:
        scores = {
            (label_key(name) in BENIGN_NAMES, score_benign_name(label_key(name)))
            for name in counts.index
        }
        margin = counts.min() - 1
        if len(scores) == 1 or len(named_counts) == 2:
            margin = min(margin, Vote.from_count(counts.max(), counts.min(), 2).margin)
        yield Margin(margin, CLASS_ORDER, "give --benign")


def name_positive_class(
    families: pd.Series, classes: Classes, tolerance: Tolerance
) -> tuple[Classes, Margin]:
    """Name a merged class after the label that nearly all of its rows have, if there is one.

    For a class that is small beside the radius, a range of refusals between the two results widens
    the margin of each.
    """
    counts = families[classes.codes(families) == 1].value_counts()
    name, total = str(counts.index[0]), int(counts.sum())
    other_count = total - int(counts.max())
    is_single = tolerance.is_nearly_all(total - other_count, total)
    limit = min(MAX_REFUSED_FRACTION * total, tolerance.get_max_outliers(math.inf))
    is_mixed = Vote.from_count(other_count, limit, 1 + MAX_REFUSED_FRACTION)
    if label_key(name) == MERGED_CLASS_NAME:  # Both results give the same name.
        margin = Vote.from_count(total - other_count, total / 2).margin
    elif is_single or is_mixed:
        name, margin = (
            (name, is_mixed.margin) if is_single else (MERGED_CLASS_NAME, is_single.margin)
        )
    else:
        raise DataError(
            f"Cannot certify: {other_count:,} rows decide whether the positive class is named "
            f"'{name}' or '{MERGED_CLASS_NAME}'. Give --schema, or a smaller --certify."
        )
    subject = "the name of the positive class"
    return replace(classes, names=(classes.names[0], name)), Margin(
        margin, subject, "give --schema"
    )
