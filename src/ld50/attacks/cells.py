"""Cut the training rows into small cells of similar rows, for attacks that plan by region."""

import heapq

import numpy as np

from ld50.arrays import Floats, Ints

SAMPLE = 128
STRETCH = 25.0


def cut(points: Floats, groups: Ints, count: int, numeric: int) -> list[Ints]:
    """About `count` cells, none across two groups, with neighbours close in the list.

    The cell with most rows times spread is split at the mean of its widest column. Columns after
    the first `numeric` are one-hot, and count for more, so that cells seldom mix categories.
    """
    stretch = np.where(np.arange(points.shape[1]) < numeric, 1.0, STRETCH)
    waiting: list[tuple[float, str, Ints, int, float]] = []

    def push(path: str, rows: Ints) -> None:
        sample = points[rows[:: 1 + len(rows) // SAMPLE]]
        centre = sample.mean(axis=0)
        spread = np.square(sample - centre).mean(axis=0) * stretch
        widest = int(spread.argmax())
        urgency = len(rows) * float(spread.sum()) ** 0.5
        heapq.heappush(waiting, (-urgency, path, rows, widest, centre[widest]))

    for group in np.unique(groups):
        push(f"{group:06}", np.flatnonzero(groups == group))
    whole: list[tuple[str, Ints]] = []
    while waiting and len(waiting) + len(whole) < count:
        _, path, rows, widest, middle = heapq.heappop(waiting)
        upper = points[rows, widest] > middle
        if upper.any() and not upper.all():
            push(path + "0", rows[~upper])
            push(path + "1", rows[upper])
        else:
            whole.append((path, rows))
    found = whole + [(path, rows) for _, path, rows, _, _ in waiting]
    return [rows for _, rows in sorted(found, key=lambda each: each[0])]


def centres(points: Floats, cells: list[Ints]) -> Floats:
    return np.array([points[rows].mean(axis=0) for rows in cells])


def class_stakes(counts: Ints) -> Floats:
    """What one error in each class is worth. The Matthews correlation leans on rare classes."""
    return 1 / np.sqrt(np.maximum(counts, 1) / counts.sum())


def largest_other(counts: Ints, label: int) -> int:
    return int(np.where(np.arange(len(counts)) == label, -1, counts).argmax())
