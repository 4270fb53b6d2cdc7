"""Make crafted cells valid, column by column. Relations between columns are not enforced."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ld50.data.cells import is_text
from ld50.data.dataset import Dataset
from ld50.diagnostics import Diagnostic
from ld50.errors import AttackError


@dataclass(frozen=True)
class Range:
    """The numbers that the clean training rows show for one feature."""

    low: float
    high: float
    whole: bool


def ranges(train: Dataset) -> dict[str, Range]:
    def measure() -> dict[str, Range]:
        return {
            c.name: Range(float(cells.min()), float(cells.max()), c.kind != "number")
            for c in train.schema.having("feature")
            if (cells := train.table[c.name]).dtype.kind in "iuf" and cells.notna().any()
        }

    return train.shared("ranges", measure)


def editable(train: Dataset) -> list[str]:
    """Features that the attacker may set, and that take more than one value."""
    limits = ranges(train)
    return train.shared(
        "editable",
        lambda: [
            name
            for name in (column.name for column in train.schema.columns if column.editable)
            if (name in limits and limits[name].low < limits[name].high)
            or (is_text(train.table[name]) and train.table[name].nunique() > 1)
        ],
    )


def conform(train: Dataset, cells: pd.DataFrame, based: bool) -> pd.DataFrame:
    """The nearest valid cells. Rows `based` on training rows keep their fixed features."""
    fixed = {column.name for column in train.schema.columns if based and not column.editable}
    valid = {name: _conform(train, name, cells[name]) for name in cells if name not in fixed}
    return pd.DataFrame(valid, pd.RangeIndex(len(cells)))


def _conform(train: Dataset, name: str, new: pd.Series) -> Any:
    old = train.table[name]
    if new.isna().any() and not old.isna().any():
        raise AttackError(
            Diagnostic(
                "invalid-poison", t"it left cells of '{name}' empty, which no training row does."
            )
        )
    if is_text(old):
        for value in set(new.dropna().unique()) - set(old.unique()):
            message = t"'{value:data}' is not a value that '{name}' has in the training rows."
            raise AttackError(Diagnostic("invalid-poison", message))
    if (limits := ranges(train).get(name)) is None:
        return new.to_numpy()
    values = np.clip(new.to_numpy(float), limits.low, limits.high)
    return values.round() if limits.whole else values
