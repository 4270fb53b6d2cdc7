"""Small cells of similar rows, and how labels spread between them. Labels play no part in it."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ld50.arrays import Floats, Ints
from ld50.detection.space import Space, squared_distances

CELLS, ROWS_A_CELL = 800, 8
REGIONS, MAPS = 120, 6
REACH = 0.1  # of the table's variance
WALK = 0.998  # the chance of one more step
NEIGHBOUR = 6
TIGHT, PILE_ROWS = 0.01, 10
FAR = 3.0  # times the distance that is long for the table


@dataclass(frozen=True)
class Regions:
    cell: Ints  # of each row
    nearby: Floats  # (cells, cells): weights that fall with distance
    linked: Floats  # (cells, cells): where a long walk ends, which is seldom across a gap
    maps: list[Ints]  # each gives every cell a larger region
    outlying: Floats  # of each row: its distance from other rows, 1 where that becomes far
    piled: Floats  # the same, of a pile of near-equal rows; 0 for a row that is in none

    @staticmethod
    def of(space: Space, rng: np.random.Generator) -> Regions:
        count = max(1, min(CELLS, len(space) // 4))
        sample = space.points(space.varied(CELLS * ROWS_A_CELL, rng))
        centres = k_means(sample, count, rng)

        def place(rows: slice) -> Floats:
            distances = squared_distances(space.points(rows), centres)
            return np.column_stack([distances.argmin(axis=1), distances.min(axis=1)])

        placed = space.by_block(place, len(centres))
        used, cell, sizes = np.unique(placed[:, 0], return_inverse=True, return_counts=True)
        centres, offsets = centres[used.astype(int)], placed[:, 1]
        apart = squared_distances(centres, centres).astype(float)
        variance = float(sample.var(axis=0).sum()) or 1.0
        ranked = np.sort(apart, axis=1)
        own_scale = np.sqrt(ranked[:, min(NEIGHBOUR, len(centres) - 1)] + 1e-6)
        steps = shares(np.exp(-apart / np.outer(own_scale, own_scale)) * sizes)
        linked = (1 - WALK) * np.linalg.solve(np.eye(len(steps)) - WALK * steps, steps)
        drawn = centres[cell[space.varied(3000, rng)]]
        maps = [
            nearest(centres, k_means(drawn, min(REGIONS, 1 + len(centres) // 2), rng))
            for _ in range(MAPS)
        ]
        gaps = ranked[:, min(1, len(centres) - 1)]
        far = FAR * np.quantile(np.append(offsets, gaps), 0.95) + 1e-3 * variance
        same = apart < TIGHT * variance
        moat = np.where(same, np.inf, apart).min(axis=1).clip(max=far)
        pile = (same @ sizes >= max(PILE_ROWS, len(space) / 500))[cell] & (
            offsets < TIGHT * variance
        )
        alone = np.where(sizes[cell] < 3, gaps[cell], 0)
        return Regions(
            cell,
            shares(np.exp(-apart / (REACH * variance)) * sizes),
            linked,
            maps,
            np.maximum(offsets, alone) / far,
            pile * moat[cell] / far * FAR,
        )

    def tally(self, y: Ints, classes: int, rows: Ints | slice) -> Floats:
        """(cells, classes): how many of these rows have each label."""
        codes = self.cell[rows] * classes + y[rows]
        return np.bincount(codes, minlength=len(self.nearby) * classes).reshape(-1, classes) * 1.0


def nearest(points: Floats, centres: Floats) -> Ints:
    return squared_distances(points, centres).argmin(axis=1)


def k_means(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """At most `count` centres, after a few of Lloyd's steps, which are enough here."""
    centres = np.unique(points[rng.permutation(len(points))[:count]], axis=0)
    for _ in range(4):
        _, owner, sizes = np.unique(
            nearest(points, centres), return_inverse=True, return_counts=True
        )
        members = sparse.csr_array((1 / sizes[owner], (owner, np.arange(len(points)))))
        centres = (members @ points).astype(np.float32)
    return centres


def shares(weights: Floats) -> Floats:
    return weights / weights.sum(axis=1, keepdims=True)
