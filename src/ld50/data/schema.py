"""What each column is, and what it is used for."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from ld50.data.cells import is_text

Kind = Literal["number", "integer", "flag", "category"]
Role = Literal["feature", "label", "source", "weight", "ignored"]
LEDGER_SOURCE = "the party that signed the row"


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    role: Role = "feature"
    reason: str = ""
    editable: bool = False  # by an attacker


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    classes: tuple[str, ...]  # of two, the second is the positive class
    benign: int | None = None  # the class that is not an attack
    named_by: str | None = None  # a column other than the label that names each attack

    def having(self, role: Role) -> list[Column]:
        return [column for column in self.columns if column.role == role]

    @property
    def features(self) -> list[str]:
        return [column.name for column in self.having("feature")]

    @property
    def label(self) -> str:
        return self.having("label")[0].name

    @property
    def family(self) -> str:
        """The column that holds each row's family."""
        return self.named_by or self.label


def kind_of(column: pd.Series) -> Kind:
    if is_text(column):
        return "category"
    if column.dtype.kind == "M":
        return "number"
    values = column.to_numpy()
    if values.dtype.kind == "f":
        if (values[:: 1 + len(values) // 1000] % 1 > 0).any():  # most show it in a few cells
            return "number"
        values = values[~np.isnan(values)]
        if not len(values) or not np.array_equal(values, np.round(values)):
            return "number"
    return "flag" if values.min() >= 0 and values.max() <= 1 else "integer"
