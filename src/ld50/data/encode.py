"""The usual preprocessing: impute the median, standardise numbers, one-hot categories."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ld50.arrays import Floats, Ints
from ld50.data.cells import is_text, places_in
from ld50.data.dataset import Dataset

MAX_LEVELS = 100  # rarer categories get no column, like those that training never saw
BLOCK_ROWS = 65_536
FARTHEST = 1e12  # in standard deviations; squares of more would overflow float32


@dataclass(frozen=True)
class Encoded:
    numbers: Floats  # (rows, numeric columns), float32
    codes: Ints  # (rows, categorical columns); -1 for a category with no column
    levels: list[int]

    def part(self, rows: slice) -> Encoded:
        return Encoded(self.numbers[rows], self.codes[rows], self.levels)

    def dense(self, absent: float = 0.0, present: float = 1.0) -> Floats:
        """Numbers, then one-hot columns that hold `present` or `absent`."""
        count, start = self.numbers.shape
        matrix = np.full((count, start + sum(self.levels)), absent, np.float32)
        matrix[:, :start] = self.numbers
        for codes, levels in zip(self.codes.T, self.levels, strict=True):
            rows = np.flatnonzero(codes >= 0)
            matrix[rows, start + codes[rows]] = present
            start += levels
        return matrix

    def ranks(self) -> Floats:
        """Numbers as ranks from 0 to 1, as trees see them; one-hot columns hold 0 or 0.4."""
        matrix = self.dense(present=0.4)
        for i, column in enumerate(self.numbers.T):
            _, value, counts = np.unique(column, return_inverse=True, return_counts=True)
            matrix[:, i] = ((np.cumsum(counts) - counts / 2) / len(column))[value]
        return matrix


@dataclass(frozen=True, eq=False)
class Encoder:
    scales: dict[str, tuple[float, float, float]]  # median, mean, standard deviation
    categories: dict[str, list[str]]  # a missing cell is the category ""

    @staticmethod
    def of(train: Dataset) -> Encoder:
        """The encoder fitted on these rows, made once."""
        return train.shared("encoder", lambda: _fit(train.table, train.schema.features))

    def encode(self, rows: Dataset) -> Encoded:
        return rows.shared(self, lambda: self._encode(rows.table))

    def dense(self, rows: Dataset) -> Floats:
        return rows.shared((self, "dense"), self.encode(rows).dense)

    def _encode(self, frame: pd.DataFrame) -> Encoded:
        numbers = np.empty((len(frame), len(self.scales)), np.float32)
        for start in range(0, len(frame), BLOCK_ROWS):
            part = frame.iloc[start : start + BLOCK_ROWS]
            columns = np.empty((len(self.scales), len(part)), np.float32)
            for row, (name, (median, mean, spread)) in zip(
                columns, self.scales.items(), strict=True
            ):
                values = as_floats(part[name])
                values = (np.where(np.isnan(values), median, values) - mean) / spread
                row[:] = np.clip(values, -FARTHEST, FARTHEST)
            numbers[start : start + BLOCK_ROWS] = columns.T
        return Encoded(numbers, self.codes(frame), self.levels)

    @property
    def levels(self) -> list[int]:
        return [len(known) for known in self.categories.values()]

    def codes(self, frame: pd.DataFrame) -> Ints:
        codes = np.empty((len(frame), len(self.categories)), np.int32)
        for i, (name, known) in enumerate(self.categories.items()):
            codes[:, i] = places_in(known, frame[name])
        return codes


def as_floats(column: pd.Series) -> Floats:
    if column.dtype.kind == "M":
        column = (column - pd.Timestamp(0, tz=column.dt.tz)).dt.total_seconds()
    return column.to_numpy(float)


def _fit(frame: pd.DataFrame, names: list[str]) -> Encoder:
    scales, categories = {}, {}
    for name in names:
        if is_text(column := frame[name]):
            keys, counts = (
                ["", *column.array.categories.tolist()],
                np.bincount(column.array.codes.astype(int) + 1),
            )
            ranked = sorted((-int(counts[i]), keys[i]) for i in np.flatnonzero(counts))
            kept = sorted((key for _, key in ranked[:MAX_LEVELS]), key=lambda key: (not key, key))
            categories[name] = kept
        else:
            values = as_floats(column)
            known = ~np.isnan(values)
            median = float(np.median(values[known])) if known.any() else 0.0
            values = np.where(known, values, median)
            spread = float(values.std()) if values.min() < values.max() else 1.0
            scales[name] = (median, float(values.mean()), spread)
    return Encoder(scales, categories)
