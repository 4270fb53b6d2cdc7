"""Categories as ordinal codes, as scikit-learn's OrdinalEncoder gives them."""

from dataclasses import dataclass, replace

import pandas as pd

from ld50.data.cells import is_text, places_in
from ld50.data.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Ordinal:
    """A value's code is its place among the training values, sorted; any other's is -1."""

    levels: dict[str, pd.Index]

    @staticmethod
    def of(train: Dataset) -> Ordinal:
        def fit() -> Ordinal:
            texts = ((name, cells) for name, cells in train.features.items() if is_text(cells))
            return Ordinal({name: pd.Index(sorted(c.dropna().unique())) for name, c in texts})

        return train.shared("ordinal", fit)

    def coded(self, rows: Dataset) -> Dataset:
        def make() -> Dataset:
            codes = {
                name: places_in(known, rows.table[name]) for name, known in self.levels.items()
            }
            columns = tuple(
                replace(c, kind="integer") if c.name in codes else c for c in rows.schema.columns
            )
            schema = replace(rows.schema, columns=columns)
            return replace(rows, table=rows.table.assign(**codes), schema=schema, native=None)

        return rows.shared(self, make)
