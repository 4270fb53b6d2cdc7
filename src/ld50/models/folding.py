"""Fold equal rows into weights, for the models to which a weight and a copy are the same."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ld50.arrays import Floats, Ints
from ld50.data.dataset import Dataset, hash_rows

FEWEST_ROWS, LOOK_ROWS = 500, 5000
WORTH = 0.8  # of the rows, the most that may be left


@dataclass(frozen=True)
class Folding:
    """A pile of equal rows becomes one row for each class, so any labels can share the matrix."""

    rows: Dataset
    first: Ints  # for each training row, its own place in `rows` or its pile's first
    piled: Ints  # 1 for a row of a pile, else 0

    @staticmethod
    def of(train: Dataset) -> Folding | None:
        """None where it would save little."""
        return train.shared("folding", lambda: _fold(train)) if len(train) >= FEWEST_ROWS else None

    def apply(self, y: Ints, weights: Floats | None) -> tuple[Ints, Floats]:
        """The labels and weights of `rows`. A pile's row for a class that it lacks weighs 0."""
        places, labels = self.first + self.piled * y, np.zeros(len(self.rows), y.dtype)
        labels[places] = y
        return labels, np.bincount(places, weights, len(labels)).astype(float)


def _fold(train: Dataset) -> Folding | None:
    look = hash_rows(train.features[:: 1 + len(train) // LOOK_ROWS])
    if len(look) - len(np.unique(look)) < 3:  # few in a sample can be many in a large table
        return None
    piles, classes = pd.factorize(train.row_hashes())[0], len(train.classes)
    piled = np.bincount(piles)[piles] > classes
    leads = np.unique(piles, return_index=True)[1][piles]
    own = np.arange(len(train))
    copies = np.where(piled, classes * (leads == own), 1)
    if copies.sum() > WORTH * len(train):
        return None
    starts = np.cumsum(copies) - copies
    return Folding(
        train.take(np.repeat(own, copies)), starts[np.where(piled, leads, own)], piled * 1
    )
