"""Choose which rows of a region to flip so that every part of it is outvoted."""

import numpy as np

from ld50.arrays import Floats, Ints

WORK = 1.2e7  # region rows times rows in a chunk: large regions need less care
NEIGHBOURS = 8
LOCALITY = 20
CUTS = 16


def outvote(points: Floats, rows: Ints, flips: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Pair the closest rows, and flip all but one row of each pair. `rows` has neighbours close.

    Returns the rows to flip, and for each its spared twin, or itself.
    """
    if flips >= len(rows):
        return rows, rows
    size = int(np.clip(WORK / len(rows), 256, 3000))
    edges = np.linspace(0, len(rows), 1 + -(-len(rows) // size)).astype(int)
    counts = np.diff(edges * (len(rows) - flips) // len(rows))
    chunks = [rng.permutation(chunk) for chunk in np.split(rows, edges[1:-1])]
    pairs = [chunk[_spare(points[chunk], n)] for chunk, n in zip(chunks, counts, strict=True) if n]
    spared, partners = np.hstack(pairs)
    twins = np.arange(rows.max() + 1)
    twins[partners] = spared
    flipped = np.setdiff1d(rows, spared)
    return flipped, twins[flipped]


def _spare(points: Floats, count: int) -> Ints:
    """(2, count): the rows to spare, and their twins."""
    points = points[:, points.min(axis=0) < points.max(axis=0)]
    if not points.shape[1] or 2 * count > len(points):
        return np.tile(np.arange(count), (2, 1))
    pairs = _closest_pairs(points, count).T
    return np.where(_balance(points, *pairs), pairs, pairs[::-1])


def _closest_pairs(points: Floats, count: int) -> Ints:
    """Greedy matching among near neighbours, again among the rest until there are enough."""
    free = np.ones(len(points), bool)
    pairs: list[tuple[int, int]] = []
    while len(pairs) < count:
        rows = np.flatnonzero(free)
        rest = points[rows] - points[rows].mean(axis=0)
        lengths = np.square(rest).sum(axis=1)
        distance = lengths[:, None] + lengths - 2 * rest @ rest.T
        # Equal rows would all name the same few neighbours; prefer the ones next in order.
        distance[np.arange(len(rows) - 1), np.arange(1, len(rows))] -= 1e-5
        np.fill_diagonal(distance, np.inf)
        k = min(NEIGHBOURS, len(rows) - 1)
        near = np.argpartition(distance, k - 1, axis=1)[:, :k]
        order = np.argsort(np.take_along_axis(distance, near, 1), axis=None, kind="stable")
        for a, b in zip(rows[order // k].tolist(), rows[near.ravel()[order]].tolist(), strict=True):
            if free[a] and free[b] and len(pairs) < count:
                free[a] = free[b] = False
                pairs.append((a, b))
    return np.array(pairs)


def _balance(points: Floats, first: Ints, second: Ints) -> np.ndarray:
    """Which row of each pair to spare, so that a threshold on any column finds no imbalance."""
    levels = np.quantile(points, np.linspace(0, 1, CUTS, endpoint=False), axis=0)
    sides = np.hstack(
        [column[:, None] > np.unique(cuts) for column, cuts in zip(points.T, levels.T, strict=True)]
    )
    sides = (2 * sides[np.append(first, second)] - 1).astype(np.float32)
    likeness = np.exp((sides @ sides.T / sides.shape[1] - 1) * (LOCALITY / 2))
    half = len(first)
    likeness = likeness[:half] - likeness[half:]
    pull = likeness[:, :half] - likeness[:, half:]
    np.fill_diagonal(pull, 0)
    signs = np.zeros(half, np.float32)
    for _ in range(3):
        for i in range(half):
            signs[i] = -1 if pull[i] @ signs > 0 else 1
    return signs > 0
