"""Win the vote in a dense region with just over half of its rows."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from ld50.arrays import Floats, Ints
from ld50.attacks.attacker import Attacker
from ld50.attacks.base import Attack, Threat
from ld50.attacks.cells import centres, class_stakes, cut, largest_other
from ld50.attacks.poison import Poison
from ld50.attacks.twins import outvote
from ld50.attacks.validity import editable
from ld50.data.dataset import Dataset

CELLS_A_REGION = 25
MOST_CELLS = 1024
SEEDS = 60


class Majority(Attack):
    """Flip just over half of a dense region, so that each flip buys nearly two errors.

    The region is the tightest set of rows of one class that the budget can outvote. Every row
    left alone in it has a flipped twin, so no split of a tree can recover the true label.
    """

    name = "majority"
    threat = Threat("the rows")
    share: float | None = Field(None, gt=0.5, le=1)  # None: `least`, and more in a small region
    least: ClassVar[float] = 0.54

    def poison(self, attacker: Attacker, budget: int) -> Poison:
        data = attacker.data
        # Cells much smaller than the region would give it a ragged edge, which trees blur.
        fineness = 2 ** round(np.log2(CELLS_A_REGION * len(data) / max(1, 2 * budget)))
        count = min(fineness, MOST_CELLS, 1 + len(data) // 12)
        regions = attacker.plans(("regions", count), lambda: _map_regions(attacker, count))
        rows: list[Ints] = [np.empty(0, int)]
        labels, twins = rows.copy(), rows.copy()
        classes = set(regions.labels.tolist())
        while classes and (left := budget - sum(map(len, rows))):
            share = self.share or min(1.0, self.least + left**-0.5)
            label, members = regions.tightest(classes, left, share, class_stakes(data.counts))
            classes.remove(label)
            # Once it holds a whole class and has budget left, the region spreads to the next.
            flips = min(left, int(np.ceil(share * len(members))))
            members = members[attacker.controls[members]]
            flipped, paired = outvote(regions.points, members, flips, attacker.rng)
            rows.append(flipped)
            twins.append(paired)
            labels.append(np.full(len(rows[-1]), largest_other(data.counts, label)))
        return self.patch(data, *map(np.concatenate, (rows, labels, twins)))

    def patch(self, data: Dataset, rows: Ints, labels: Ints, twins: Ints) -> Poison:
        return Poison(rows, labels)


class Twin(Majority):
    """As `majority`, but each flipped row is also edited into a copy of its twin.

    No model can tell the two apart, so an even barer majority wins.
    """

    name = "twin"
    threat = Threat("the rows", capability="edit rows and their labels")
    least = 0.505

    def patch(self, data: Dataset, rows: Ints, labels: Ints, twins: Ints) -> Poison:
        return Poison(rows, labels, data.table[editable(data)].iloc[twins])


@dataclass(frozen=True)
class Regions:
    points: Floats  # ranks of numbers, as trees see them, and one-hot categories
    cells: list[Ints]
    labels: Ints
    sizes: Ints
    controlled: Ints
    centres: Floats
    spreads: Floats  # the mean squared distance of a cell's rows from its centre
    impurity: Floats  # the share of other classes among the rows around a cell

    def tightest(
        self, classes: set[int], budget: int, share: float, stakes: Floats
    ) -> tuple[int, Ints]:
        """Grow a region from each of the larger cells; return the best one's class and rows."""
        cost = np.minimum(self.controlled, share * self.sizes)
        outvoted = self.controlled > self.sizes / 2
        options = []
        for label in sorted(classes):
            own = np.flatnonzero(self.labels == label)
            for seed in own[np.argsort(-self.controlled[own], kind="stable")][:SEEDS]:
                distance = np.square(self.centres[own] - self.centres[seed]).sum(axis=1)
                near = own[np.lexsort((distance, ~outvoted[own]))]
                near = near[: np.searchsorted(np.cumsum(cost[near]), budget) + 1]
                options.append((self._worth(near, outvoted) * stakes[label], label, near))
        _, label, near = max(options, key=lambda option: option[0])
        last = self.cells[near[-1]]
        needed = (budget - cost[near[:-1]].sum()) / max(cost[near[-1]], 1e-9)
        parts = [self.cells[cell] for cell in np.sort(near[:-1])]
        return label, np.concatenate([*parts, last[: int(np.ceil(needed * len(last)))]])

    def _worth(self, cells: Ints, outvoted: np.ndarray) -> float:
        """Errors bought by a flip, roughly: pure, tight regions that can be outvoted."""
        sizes, centres = self.sizes[cells], self.centres[cells]
        shares = sizes / sizes.sum()
        spread = shares @ (np.square(centres - shares @ centres).sum(axis=1) + self.spreads[cells])
        won = np.where(outvoted[cells], 1, self.controlled[cells] / sizes / 2)
        pure = shares @ (won * (1 - 2 * self.impurity[cells]))
        return float(pure / (1 + spread / self.points.shape[1] * 100) ** 0.25)


def _map_regions(attacker: Attacker, count: int) -> Regions:
    data, encoded = attacker.data, attacker.encoder.encode(attacker.data)
    points = data.shared("ranks", encoded.ranks)
    cells, impurity = [], []
    for rows in cut(points, np.zeros(len(data), int), count, encoded.numbers.shape[1]):
        for label in np.unique(data.y[rows]):
            own = rows[data.y[rows] == label]
            if attacker.controls[own].any():
                cells.append(own)
                impurity.append(1 - len(own) / len(rows))
    return Regions(
        points,
        cells,
        labels=np.array([data.y[rows[0]] for rows in cells]),
        sizes=np.array([len(rows) for rows in cells]),
        controlled=np.array([attacker.controls[rows].sum() for rows in cells]),
        centres=centres(points, cells),
        spreads=np.array([points[rows].var(axis=0).sum() for rows in cells]),
        impurity=np.array(impurity),
    )
