"""Find a column that restates the label. A measurement that only predicts it is a feature."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ld50.arrays import Ints
from ld50.data.cells import count_matching_rows
from ld50.data.labels import label_key
from ld50.data.votes import Tolerance, Vote, count_rows_outside_top

MIN_ROW_COUNT = 20
MIN_CLASS_ROW_COUNT = 10
MAX_VALUE_COUNT = 250
MAX_ERROR_FRACTION = 0.02  # of the rows outside the largest class, for a column named like a label
SAMPLE_ROW_COUNT = 5000


def check_label_copy(
    column: pd.Series, has_label_name: bool, y: Ints, families: Ints, tolerance: Tolerance
) -> Iterator[Vote]:
    """Yield the conditions under which `column` is a copy of the label, the cheapest first."""
    yield Vote.from_count(len(y), MIN_ROW_COUNT - 0.5)
    if not tolerance.is_certifying and len(y) > 4 * SAMPLE_ROW_COUNT and not has_label_name:
        rows = slice(None, None, len(y) // SAMPLE_ROW_COUNT)
        error_count = _count_errors(_cross_tabulate(_factorize_column(column.iloc[rows]), y[rows]))
        yield ~tolerance.is_supported(error_count, len(y))
    codes = _factorize_column(column)
    value_limit = min(MAX_VALUE_COUNT, len(y) // 4)
    outside_count = count_rows_outside_top(np.bincount(codes), value_limit)
    yield Vote.from_count(tolerance.get_min_support(len(y)), outside_count, 2)
    by_class, by_family = _cross_tabulate(codes, y), _cross_tabulate(codes, families)
    class_minority = count_rows_outside_top(by_class.sum(axis=0), 1)
    value_minority = count_rows_outside_top(by_class.sum(axis=1), 1)

    def is_exact(table: Ints, minority_count: int) -> Vote:
        return Vote.from_count(tolerance.get_min_support(minority_count), _count_errors(table))

    determines_class = is_exact(by_class, class_minority)
    follows_family = is_exact(by_family.T, value_minority)
    if has_label_name:
        is_close = Vote.from_count(MAX_ERROR_FRACTION * class_minority, _count_errors(by_class))
        is_varied = tolerance.is_supported(value_minority, len(y))
        yield determines_class | is_close | (follows_family & is_varied & Vote(class_minority > 0))
        return
    is_one_to_one = is_exact(by_class.T, value_minority) | follows_family
    second_class_count = np.sort(np.append(0, by_class.sum(axis=0)))[-2]
    is_significant = Vote.from_count(second_class_count, MIN_CLASS_ROW_COUNT - 0.5)
    benign_count = count_matching_rows(column, lambda name: label_key(name) == "benign")
    names_benign = tolerance.is_supported(benign_count, len(y))
    yield determines_class & ((is_one_to_one & is_significant) | names_benign)


def _factorize_column(column: pd.Series) -> Ints:
    return pd.factorize(column, use_na_sentinel=False)[0]


def _count_errors(table: Ints) -> int:
    """Count the errors of the best prediction of the column of `table` from its row."""
    return int(table.sum() - table.max(axis=1).sum())


def _cross_tabulate(row_codes: Ints, column_codes: Ints) -> Ints:
    width = int(column_codes.max()) + 1
    size = (int(row_codes.max()) + 1) * width
    return np.bincount(row_codes * width + column_codes, minlength=size).reshape(-1, width)
