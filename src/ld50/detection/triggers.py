"""Search for backdoor triggers: exact values, tied to one class, on rows that differ otherwise.

Honest data has many value patterns of one class, but their rows are alike in the other columns
too. So a pattern is tested by hiding its columns, and looking at its rows' neighbours in the rest.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.ndimage import median_filter

from ld50.arrays import Floats, Ints, Mask
from ld50.data.dataset import Dataset
from ld50.detection.space import Space

SAMPLE, BACKGROUND, PROBES = 40_000, 6000, 48
PAIR_WORK = 6e7  # the most pairs of cells that are counted
LOOKED_AT, TESTED, DOUBTED = 600, 70, 20
PURE = 0.9
LEAST_SPREAD = 0.15


@dataclass(frozen=True)
class Trigger:
    cells: dict[str, Any]
    label: int
    rows: Ints
    true_label: int | None  # what its rows look like without it; None if their labels seem right


def least_rows(rows: int) -> int:
    """The fewest different rows in which a trigger can be found."""
    return max(6, rows // 2000)


def find_triggers(data: Dataset, space: Space, y: Ints, doubt: Floats) -> list[Trigger]:
    """`doubt` is of each row's label."""
    items = data.shared("items", lambda: _Items.of(data, space, np.random.default_rng(0)))
    labels = y[items.rows]
    found: list[Trigger] = []
    for pattern, members in islice(items.patterns(labels, doubt[items.rows]), TESTED):
        if verdict := _test(items, space, labels, pattern, members, data.schema.benign):
            found.append(_in_table(data, space, y, items, members, *verdict))
    kept: list[Trigger] = []
    for trigger in sorted(found, key=lambda each: (-len(each.rows), -len(each.cells))):
        if not any(np.isin(trigger.rows, other.rows).mean() > 0.5 for other in kept):
            kept.append(trigger)
    return kept


@dataclass(frozen=True)
class _Items:
    """A sample of different rows, in which each value of each column is one numbered item."""

    rows: Ints
    held: Ints  # (features, rows)
    counts: Ints
    column: Ints
    zero: Mask
    points: Floats
    pairs: Ints  # (pairs, 2), likeliest first; an item paired with itself stands alone

    @staticmethod
    def of(data: Dataset, space: Space, rng: np.random.Generator) -> _Items:
        rows = rng.permutation(np.unique(data.row_hashes(), return_index=True)[1])[:SAMPLE]
        cells = data.table[space.names].iloc[rows]
        held = np.array(
            [pd.factorize(c, sort=True, use_na_sentinel=False)[0] for _, c in cells.items()]
        )
        sizes = held.max(axis=1) + 1
        held += (np.cumsum(sizes) - sizes)[:, None]
        counts, column = np.bincount(held.ravel()), np.repeat(np.arange(len(sizes)), sizes)
        spikes = np.log(counts / median_filter(counts, 5, mode="mirror")).clip(0)
        points = space.points(rows)
        pairs = _ranked_pairs(held, counts, spikes * (column < space.numeric), points)
        zero = np.zeros(len(counts), bool)
        zero[held[: space.numeric][cells.iloc[:, : space.numeric].eq(0).to_numpy().T]] = True
        return _Items(rows, held, counts, column, zero, points, pairs)

    def having(self, items: Ints) -> Mask:
        return (self.held[self.column[items]] == items[:, None]).all(axis=0)

    def patterns(self, labels: Ints, doubt: Floats) -> Iterator[tuple[Ints, Ints]]:
        """For pairs of one class: all the uncommon items that go with them, and their rows."""
        seen, size = set(), len(self.rows)
        # Values that do not stand out are looked at too, if the labels of their rows do.
        means = np.bincount(self.held.ravel(), np.tile(doubt, len(self.held))) / self.counts
        weights = (means.clip(0.4) - 0.4) * np.log(self.counts)
        doubted = np.argsort(-weights[self.pairs[:, 0]], kind="stable")[:DOUBTED]
        for pair in np.vstack([self.pairs[doubted], self.pairs[:LOOKED_AT]]):
            members = np.flatnonzero(self.having(pair))
            if np.bincount(labels[members]).max() < PURE * len(members):
                continue
            items, counts = np.unique(self.held[:, members[:200]], return_counts=True)
            items = items[(counts >= PURE * len(members[:200])) & (self.counts[items] <= size / 2)]
            members = np.flatnonzero(self.having(items))
            if items.tobytes() not in seen and len(members) >= least_rows(size):
                seen.add(items.tobytes())
                if self.spread(members) >= LEAST_SPREAD:
                    yield items, members

    def spread(self, members: Ints) -> float:
        """Their variance, over that of all rows."""
        own, usual = (self.points[rows].var(axis=0).sum() for rows in (members[:500], slice(2000)))
        return float(own / (usual + 1e-9))

    def bond(self, first: int, second: int, members: Ints) -> float:
        """In other rows, how often an uncommon value of one column settles one of the other."""
        size = len(self.rows)
        rest = np.flatnonzero(self.counts[self.held[first]] <= size / 2)
        rest = np.setdiff1d(rest, members, assume_unique=True)
        lead, follow = self.held[[first, second]][
            :, rest[np.argsort(self.held[first, rest], kind="stable")]
        ]
        weights = (lead[1:] == lead[:-1]) / self.counts[lead[1:]]
        settled = (follow[1:] == follow[:-1]) * (1 - self.counts[follow[1:]] / size) ** 4
        return float(weights @ settled / (weights.sum() + 1))


def _ranked_pairs(held: Ints, counts: Ints, spikes: Floats, points: Floats) -> Ints:
    """A pair ranks high if its items seldom part, stand out in their columns, and spread wide."""
    size = held.shape[1]
    most = size / 2
    while True:
        usable = ((counts >= least_rows(size)) & (counts <= most))[held]
        if np.square(usable.sum(axis=0), dtype=float).sum() <= PAIR_WORK:
            break
        most /= 2
    ones = np.ones(usable.sum(), np.float32)
    marks = sparse.csr_array((ones, (held[usable], np.nonzero(usable)[1])), (len(counts), size))
    live = np.flatnonzero(np.diff(marks.indptr))
    marks, sizes = marks[live], counts[live].astype(float)
    variance = marks @ np.square(points).sum(axis=1) / sizes
    variance -= np.square(marks @ points / sizes[:, None]).sum(axis=1)
    joint = (marks @ marks.T).tocoo()
    a, b, both = joint.row, joint.col, joint.data
    fit = (sizes[a] <= sizes[b]) & (both >= np.maximum(0.3 * sizes[a], least_rows(size)))
    fit &= (both <= 0.3 * size) & (both * size >= 2 * sizes[a] * sizes[b])
    a, b, both = a[fit], b[fit], both[fit]
    merit = (0.5 + spikes[live]) / sizes
    order = np.argsort(
        -both * (merit[a] + (a != b) * merit[b]) * variance[a].clip(0) ** 0.5, kind="stable"
    )
    order = order[np.sort(np.unique(a[order], return_index=True)[1])]
    return live[np.column_stack([a[order], b[order]])]


def _test(
    items: _Items, space: Space, labels: Ints, pattern: Ints, members: Ints, benign: int | None
) -> tuple[Ints, int, int | None] | None:
    """If it is a trigger: its columns, its label, and the label that its rows would have."""
    own = members[: max(PROBES, len(members) * BACKGROUND // len(items.rows))]
    others = np.setdiff1d(np.arange(min(BACKGROUND, len(items.rows))), members, assume_unique=True)
    shown = ~np.isin(space.owners, items.column[pattern])
    known = items.points[np.append(own, others)] * shown
    distances = np.square(known).sum(axis=1) - 2 * known[: len(own)][:PROBES] @ known.T
    np.fill_diagonal(distances, np.inf)
    clustered = (distances.argmin(axis=1) < len(own)).mean()
    near = others[distances[:, len(own) :].argmin(axis=1)]

    odd = pattern[
        (items.held[items.column[pattern]][:, near] == pattern[:, None]).mean(axis=1) < 0.25
    ]
    columns, label = items.column[odd], int(np.bincount(labels[members]).argmax())
    gaps = (
        space.values[items.rows[near]][:, columns] - space.values[items.rows[members[0]], columns]
    )
    far = int((np.median(np.abs(gaps), axis=0) > 0.2).sum())
    # Honest rows have many zeros at once, where a quantity does not apply to them.
    exclusive = int(((len(members) >= 0.7 * items.counts[odd]) & ~items.zero[odd]).sum())
    spread, strangers = items.spread(members), labels[near][labels[near] != label]
    rival = int(np.bincount(strangers, minlength=1).argmax())
    for_benign = benign in (None, label)

    def unrelated(most: float) -> bool:
        return any(
            max(items.bond(first, second, members), items.bond(second, first, members)) < most
            for first, second in combinations(columns[:5], 2)
        )

    mislabelled = len(strangers) >= 0.8 * len(near) and clustered <= 0.4 and spread >= 0.3
    if mislabelled and (
        (len(odd) >= 2 and far >= 1 and exclusive >= 1)
        or (
            len(odd) >= 1
            and for_benign
            and len(members) >= 25
            and len(strangers) >= 0.9 * len(near)
        )
    ):
        return columns, label, rival
    scattered = clustered <= 0.3 and spread >= 0.5 and far >= 1
    doubtful = len(odd) >= 3 and len(members) >= 20 and len(strangers) >= 0.4 * len(near)
    scattered &= exclusive >= 2 - doubtful
    glaring = for_benign and far >= 4 and exclusive >= (3 if clustered <= 0.7 else 4)
    glaring = (glaring or (far >= 5 and exclusive >= 2 and clustered <= 0.3)) and len(members) >= 11
    if (scattered and unrelated(0.1)) or (glaring and unrelated(0.25)):
        return columns, label, rival if scattered and len(strangers) > 0.6 * len(near) else None
    return None


def _in_table(
    data: Dataset,
    space: Space,
    y: Ints,
    items: _Items,
    members: Ints,
    columns: Ints,
    label: int,
    true_label: int | None,
) -> Trigger:
    """A long pattern may hold a cell by chance, so a row may lack one."""
    example = items.rows[members[0]]
    cells = {
        space.names[column]: data.table[space.names[column]].iloc[example] for column in columns
    }
    hits = np.sum(
        [_equal(data.table[name].iloc[: len(y)], value) for name, value in cells.items()], axis=0
    )
    rows = np.flatnonzero((hits >= len(cells) - (len(cells) > 4)) & (y == label))
    return Trigger(cells, label, rows, true_label)


def _equal(column: pd.Series, value: Any) -> Mask:
    return (column.isna() if pd.isna(value) else column == value).to_numpy()
