"""What is in a table: the facts behind `ld50 inspect`."""

from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from ld50.arrays import Ints
from ld50.data.cells import is_text
from ld50.data.correlation import label_correlations
from ld50.data.dataset import Dataset
from ld50.data.labels import label_key
from ld50.data.schema import Column, Kind, Role
from ld50.data.selection import Selection

SAMPLE = 200_000  # rows behind correlations and single-feature scores
BINS = 64
TELLING = 0.9
FEW_ROWS = 10


class ColumnFacts(BaseModel):
    name: str
    kind: Kind
    role: Role
    reason: str
    editable: bool
    missing: int
    distinct: int | None  # of a category
    min: float | None
    max: float | None
    correlation: float | None
    alone: float | None  # the balanced accuracy of the best rule on this feature alone


class Overlap(BaseModel):
    name: str
    rows: int
    classes: dict[str, int]
    overlap: int  # rows whose features are in the training table too
    conflicts: int  # of those, rows whose label it never has there
    new_families: list[str]
    new_categories: dict[str, list[str]]


class Profile(BaseModel):
    format: int = 1
    name: str
    layout: str | None
    rows: int
    label: str
    benign: str | None
    multiclass: bool
    classes: dict[str, int]
    families: dict[str, int]
    columns: list[ColumnFacts]
    duplicates: int  # rows with the features of an earlier row
    largest_pile: int
    conflicts: int  # rows whose features also occur with another class
    predictors: list[str]  # features that alone predict the label
    selected: list[str] | None
    test: Overlap | None
    notes: list[str]


def profile(data: Dataset, test: Dataset | None, selection: Selection | None) -> Profile:
    part = sample(data, SAMPLE)
    varied = np.count_nonzero(part.counts) > 1
    correlations = label_correlations(part, part.y) if varied else {}
    alone = {name: _alone(part.table[name], part.y) for name in correlations}
    groups = pd.factorize(data.row_hashes())[0]
    sizes = np.bincount(groups)
    first = data.y[np.unique(groups, return_index=True)[1]]
    mixed = np.bincount(groups, data.y != first[groups]) > 0
    benign = data.schema.benign
    return Profile(
        name=data.origin.name,
        layout=data.origin.layout,
        rows=len(data),
        label=data.schema.label,
        benign=None if benign is None else data.classes[benign],
        multiclass=not data.origin.classes.merged,
        classes=_classes(data),
        families=_families(data),
        columns=[
            _facts(c, data.table[c.name], correlations.get(c.name), alone.get(c.name))
            for c in data.schema.columns
        ],
        duplicates=len(data) - len(sizes),
        largest_pile=int(sizes.max()),
        conflicts=int(sizes[mixed].sum()),
        predictors=sorted(
            (n for n in alone if (alone[n] or 0) >= TELLING), key=lambda n: -(alone[n] or 0)
        ),
        selected=list(selection.choose(data, data.y)) if selection else None,
        test=None if test is None else _overlap(data, test),
        notes=[*data.origin.notes, *(test.origin.named_notes if test else ())],
    )


def sample(data: Dataset, rows: int) -> Dataset:
    """Rows at random, but the same each time."""
    order = np.random.default_rng(0).permutation(len(data))[:rows]
    return data.take(order)


def _classes(data: Dataset) -> dict[str, int]:
    return {name: int(n) for name, n in zip(data.classes, data.counts, strict=True) if n}


def _families(data: Dataset) -> dict[str, int]:
    """The label's own values, or the names of attacks from the layout's column for them."""
    name = data.schema.family
    cells = (
        data.table[name]
        if name == data.schema.label
        else data.table[name][data.y != data.schema.benign]
    )
    return {str(key): int(n) for key, n in cells.value_counts().items() if n}


def _facts(column: Column, cells: pd.Series, r: float | None, alone: float | None) -> ColumnFacts:
    missing = int(cells.isna().sum())
    ranged = cells.dtype.kind in "iuf" and missing < len(cells)
    facts: dict[str, Any] = vars(column) | {
        "missing": missing,
        "distinct": cells.nunique() if is_text(cells) else None,
        "min": cells.min() if ranged else None,
        "max": cells.max() if ranged else None,
    }
    return ColumnFacts(**facts, correlation=r, alone=alone)


def _alone(cells: pd.Series, y: Ints) -> float | None:
    """Each half of the rows votes for a class in each bin, and is scored on the other half."""
    bins = pd.factorize(cells, sort=True, use_na_sentinel=False)[0]
    if not is_text(cells) and bins.max() >= BINS:
        edges = np.unique(np.quantile(bins, np.linspace(0, 1, min(BINS, len(y) // 20 + 2))))
        # A value that fills a whole quantile, such as 0, gets a bin of its own.
        bins = np.searchsorted(edges, bins) + np.searchsorted(edges, bins, "right")
    count = int(y.max()) + 1
    cell = (np.arange(len(y)) % 2 * (bins.max() + 1) + bins) * count + y
    halves = np.bincount(cell, minlength=2 * (bins.max() + 1) * count).reshape(2, -1, count)
    halves = halves[..., halves.sum(axis=(0, 1)) >= FEW_ROWS]
    if halves.shape[2] < 2:
        return None
    votes = (halves / np.maximum(halves.sum(axis=1, keepdims=True), 1)).argmax(axis=2)
    right = (halves * (votes[::-1, :, None] == np.arange(halves.shape[2]))).sum(axis=(0, 1))
    return float((right / halves.sum(axis=(0, 1))).mean())


def _overlap(data: Dataset, test: Dataset) -> Overlap:
    seen = pd.Series(test.row_hashes()).isin(data.row_hashes())
    labelled = [each.row_hashes() + each.y.astype(np.uint64) for each in (test, data)]
    unseen = {
        name: sorted(set(test.table[name].dropna().unique()) - set(cells.dropna().unique()))
        for name, cells in data.features.items()
        if is_text(cells)
    }
    known = set(map(label_key, _families(data)))
    return Overlap(
        name=test.origin.name,
        rows=len(test),
        classes=_classes(test),
        overlap=int(seen.sum()),
        conflicts=int((seen & ~pd.Series(labelled[0]).isin(labelled[1])).sum()),
        new_families=[name for name in _families(test) if label_key(name) not in known],
        new_categories={name: values[:100] for name, values in unseen.items() if values},
    )
