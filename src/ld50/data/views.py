"""The numbers behind the pictures of a table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ld50.arrays import Floats, Ints
from ld50.data.cells import is_text
from ld50.data.dataset import Dataset
from ld50.data.encode import Encoder
from ld50.data.profile import Profile, sample

SAMPLE = 20_000
POINTS = 2500
HEAT_COLUMNS = 40
PROJECTED_COLUMNS = 300
CATEGORY_COLUMNS, CATEGORY_VALUES = 12, 10


@dataclass(frozen=True)
class Views:
    classes: tuple[str, ...]
    categories: dict[str, dict[str, list[int]]]  # column -> value -> rows of each class
    heat_names: list[str]
    heat: Floats
    points: Floats  # (points, 2)
    point_classes: Ints
    explained: list[float]  # the share of the variance along each of the two components


def views(data: Dataset, facts: Profile) -> Views:
    part = sample(data, SAMPLE)
    encoder = Encoder.of(part)
    encoded = encoder.encode(part)
    strength = {column.name: abs(column.correlation or 0) for column in facts.columns}
    names = list(encoder.scales)
    varied = np.flatnonzero(np.ptp(encoded.numbers, axis=0) > 0)
    shown = sorted(sorted(varied, key=lambda i: -strength[names[i]])[:HEAT_COLUMNS])
    numbers = encoded.numbers[:, shown]
    texts = sorted(encoder.categories, key=lambda name: -strength[name])[:CATEGORY_COLUMNS]
    # By ranks, or a few huge flows would be all that is seen.
    points, explained = project(encoded.ranks())
    drawn = np.sort(evenly(part.y, POINTS))
    return Views(
        data.classes,
        {name: _counts(data.table[name], data) for name in texts if is_text(data.table[name])},
        [names[i] for i in shown],
        numbers.T @ numbers / len(numbers),
        points[drawn],
        part.y[drawn],
        explained,
    )


def evenly(y: Ints, count: int) -> Ints:
    """Rows from each class in turn, so that a rare one is seen."""
    return np.argsort(pd.Series(y).groupby(y).cumcount().to_numpy(), kind="stable")[:count]


def _counts(cells: pd.Series, data: Dataset) -> dict[str, list[int]]:
    count, names = len(data.classes), ["(missing)", *cells.cat.categories]
    table = np.bincount(
        (cells.cat.codes.to_numpy(int) + 1) * count + data.y, minlength=len(names) * count
    ).reshape(-1, count)
    order = np.argsort(-table.sum(axis=1), kind="stable")[: np.count_nonzero(table.any(axis=1))]
    top, rest = order[:CATEGORY_VALUES], order[CATEGORY_VALUES:]
    others = {f"({len(rest):,} more)": table[rest].sum(axis=0).tolist()} if len(rest) else {}
    return {names[i]: table[i].tolist() for i in top} | others


def project(matrix: Floats) -> tuple[Floats, list[float]]:
    """Two principal components, and the share of the variance along each."""
    matrix = matrix[:, np.argsort(-matrix.var(axis=0), kind="stable")[:PROJECTED_COLUMNS]]
    matrix = np.pad(matrix - matrix.mean(axis=0), ((0, 0), (0, 1)))  # so that there are two
    values, vectors = np.linalg.eigh((matrix.T @ matrix).astype(float))
    return matrix @ vectors[:, :-3:-1], (values[:-3:-1] / (values.sum() or 1)).tolist()
