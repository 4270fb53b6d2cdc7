"""The design matrix of a linear model, laid out so that one pass serves many fits."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ld50.arrays import Floats, Ints

BLOCK_CELLS = 600_000  # a block and its scores should stay in the processor's cache


@dataclass(frozen=True)
class Block:
    """Consecutive rows. Their one-hot part is held once for each run of equal categories."""

    rows: slice
    numbers: Floats  # (rows, numeric columns)
    runs: Floats  # (runs, one-hot columns + intercept)
    starts: Ints  # (runs,)
    lengths: Ints  # (runs,)

    def scores(self, theta: Floats) -> Floats:
        """(fits, width) -> (fits, rows)."""
        split = self.numbers.shape[1]
        scores = np.repeat(theta[:, split:] @ self.runs.T, self.lengths, axis=1)
        scores += theta[:, :split] @ self.numbers.T
        return scores

    def gradient(self, slopes: Floats) -> Floats:
        """(fits, rows) -> (fits, width)."""
        by_run = np.add.reduceat(slopes, self.starts, axis=1)
        return np.hstack([slopes @ self.numbers, by_run @ self.runs])

    def hessian(self, curvature: Floats) -> Floats:
        """(rows,) -> (width, width)."""
        root = np.sqrt(curvature)[:, None]
        half = self.numbers * root
        cross = self.runs.T @ np.add.reduceat(half * root, self.starts)
        by_run = self.runs * np.add.reduceat(curvature, self.starts)[:, None]
        return np.block([[half.T @ half, cross.T], [cross, self.runs.T @ by_run]])


class Design:
    """`[numbers | one-hot categories | 1]`, with the rows sorted so that categories come in runs.

    `codes` is (rows, categorical columns), with -1 for a category that has no column.
    """

    def __init__(self, numbers: Floats, codes: Ints, levels: list[int]) -> None:
        count = len(numbers)
        self.width = numbers.shape[1] + sum(levels) + 1
        self.order = np.lexsort(codes.T) if levels else np.arange(count)
        if levels:
            numbers, codes = numbers[self.order], codes[self.order]
        edges = [*range(0, count, max(256, BLOCK_CELLS // (numbers.shape[1] + 40))), count]
        self.blocks = [_block(slice(a, b), numbers, codes, levels) for a, b in pairwise(edges)]

    def scores(self, theta: Floats) -> Floats:
        """(fits, width) -> (fits, rows), in the rows' original order."""
        scores = np.empty((len(theta), len(self.order)), np.float32)
        for block in self.blocks:
            scores[:, self.order[block.rows]] = block.scores(theta.astype(np.float32))
        return scores


def _block(rows: slice, numbers: Floats, codes: Ints, levels: list[int]) -> Block:
    codes = codes[rows]
    starts = np.flatnonzero(np.r_[True, (codes[1:] != codes[:-1]).any(axis=1)])
    one_hot = [codes[starts, i, None] == np.arange(count) for i, count in enumerate(levels)]
    runs = np.hstack([*one_hot, np.ones((len(starts), 1))]).astype(np.float32)
    return Block(rows, numbers[rows], runs, starts, np.diff(starts, append=len(codes)))
