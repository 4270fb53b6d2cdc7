"""Find what a model cannot judge in a table: rows that hold no data, and empty features."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from ld50.arrays import Mask
from ld50.data.align import Template
from ld50.data.cells import find_total_rows
from ld50.data.table import counted, fold
from ld50.errors import DataError, listing

MAX_MISSING_FRACTION = 0.5  # A feature that training lacked more often can be absent in bursts.
MIN_MISSING_FRACTION = 0.1
MAX_EMPTY_PROBABILITY = 0.005


def find_data_rows(
    template: Template, raw: pd.DataFrame, parsed: pd.DataFrame, file_count: int
) -> Mask:
    """Mark the rows that have a number or a known category, other than rows of totals.

    `raw` and `parsed` are the same table before and after `Template.parse_features`.
    """
    has_number, has_category = np.zeros((2, len(parsed)), bool)
    for name in template.schema.features:
        if name in template.categories:
            has_category |= template.find_known_values(name, parsed[name]).to_numpy()
        else:
            has_number |= parsed[name].notna().to_numpy()
    is_total = find_total_rows(raw.iloc[:, 0]) & ~has_category
    is_total &= is_total.sum() <= max(1, file_count)  # More often, it is an ordinary name.
    return has_category | (has_number & ~is_total)


def check_empty_features(
    template: Template, rows: pd.DataFrame, table_name: str, allowed_names: Collection[str]
) -> None:
    """Refuse features that are empty in all `rows`, except by chance or in `allowed_names`."""
    allowed = set(map(fold, allowed_names))
    empty_names = []
    for name in template.schema.features:
        fraction = max(template.missing_fractions.get(name, 0), MIN_MISSING_FRACTION)
        is_expected = (
            fraction > MAX_MISSING_FRACTION or fraction ** len(rows) > MAX_EMPTY_PROBABILITY
        )
        if not is_expected and fold(name) not in allowed and rows[name].isna().all():
            empty_names.append(name)
    if empty_names:
        raise DataError(
            f"{table_name} has no value for {counted(len(empty_names), 'feature')} of the model: "
            f"{listing(empty_names)}. Export the table again, or name such features in "
            "--allow-empty to predict without them."
        )
