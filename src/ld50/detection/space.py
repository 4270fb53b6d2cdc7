"""Where rows lie, on scales that neither heavy tails nor units can distort."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ld50.arrays import Floats, Ints, Mask
from ld50.data.dataset import Dataset
from ld50.data.encode import Encoded, Encoder, as_floats
from ld50.threads import each

BINS = 16
ONE_HOT = 0.5
MISSING = -0.25
SCALE_ROWS = 50_000
BLOCK_CELLS = 2_000_000


@dataclass(frozen=True)
class Space:
    """A number lies halfway between its rank and its logarithm, both scaled from 0 to 1."""

    values: Floats  # (rows, features): the numbers, then the codes of the categories
    bins: Ints  # (rows, features): 0 for a missing number or a rare category
    names: list[str]
    levels: list[int]
    copies: Ints  # for each row, how many have its features
    jobs: int = 1

    @staticmethod
    def of(data: Dataset, jobs: int = 1) -> Space:
        return data.shared("space", lambda: _place(data, jobs))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def numeric(self) -> int:
        return len(self.names) - len(self.levels)

    @property
    def owners(self) -> Ints:
        """The feature behind each column of `points`."""
        return np.repeat(np.arange(len(self.names)), [1] * self.numeric + self.levels)

    def points(self, rows: Ints | slice) -> Floats:
        """With categories one-hot, for distances."""
        values = self.values[rows]
        numbers, codes = values[:, : self.numeric], values[:, self.numeric :].astype(int)
        points = Encoded(numbers, codes, self.levels).dense()
        points[:, self.numeric :] *= ONE_HOT
        return points

    def take(self, rows: Ints | Mask | slice) -> Space:
        return replace(
            self, values=self.values[rows], bins=self.bins[rows], copies=self.copies[rows]
        )

    def by_block(self, work: Callable[[slice], np.ndarray], width: int = 0) -> np.ndarray:
        """One result a row, with few rows in hand at a time. `width` is the work's own, a row."""
        size = max(256, BLOCK_CELLS // max(width, len(self.owners)))
        blocks = [slice(start, start + size) for start in range(0, len(self), size)]
        return np.concatenate(each(work, blocks, self.jobs))

    def varied(self, count: int, rng: np.random.Generator) -> Ints:
        """A sample in which a pile of equal rows counts as the square root of its size."""
        return draw(1 / np.sqrt(self.copies), count, rng)


def draw(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Without replacement, and so all the rows of some weight if there are no more."""
    able = np.flatnonzero(weights > 0)
    return able[np.argsort(rng.exponential(size=len(able)) / weights[able])[:count]]


def squared_distances(first: Floats, second: Floats) -> Floats:
    distances = first @ (-2 * second.T)
    distances += np.einsum("ij,ij->i", second, second)
    distances += np.einsum("ij,ij->i", first, first)[:, None]
    return np.maximum(distances, 0, out=distances)


def _place(data: Dataset, jobs: int) -> Space:
    encoder = Encoder.of(data)
    names, numeric = [*encoder.scales, *encoder.categories], len(encoder.scales)
    values = np.empty((len(data), len(names)), np.float32)
    bins = np.empty(values.shape, np.uint8)

    def scale(position: int) -> None:
        values[:, position], bins[:, position] = _scaled(as_floats(data.table[names[position]]))

    each(scale, range(numeric), jobs)
    codes = encoder.codes(data.table)
    values[:, numeric:], bins[:, numeric:] = codes, codes + 1
    _, pile, sizes = np.unique(data.row_hashes(), return_inverse=True, return_counts=True)
    return Space(values, bins, names, encoder.levels, sizes[pile], jobs)


def _scaled(column: Floats) -> tuple[Floats, Ints]:
    missing = np.isnan(column)
    known = column[~missing]
    if not len(known):
        return np.zeros(len(column)), np.zeros(len(column), int)
    marks, counts = np.unique(known[:: 1 + len(known) // SCALE_ROWS], return_counts=True)
    ranks = np.interp(column, marks, (np.cumsum(counts) - counts / 2) / counts.sum())
    logs = np.sign(column) * np.log1p(np.abs(column))
    logs = (logs - np.nanmin(logs)) / (np.nanmax(logs) - np.nanmin(logs) or 1)
    bins = np.where(missing, 0, 1 + ranks * BINS).astype(int)
    return np.where(missing, MISSING, (ranks + logs) / 2), bins
