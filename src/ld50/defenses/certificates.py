"""From an ensemble's votes to a label and a radius: the training rows that cannot change it.

Ties go to the class whose name sorts first. A class that no row has yet is a rival too.
"""

from collections.abc import Sequence

import numpy as np

from ld50.arrays import Floats, Ints
from ld50.component import Part
from ld50.data.labels import label_key
from ld50.models.base import Prediction

RADII = (0, *(step * 10**power for power in range(6) for step in (1, 2, 5)))


class Certified(Part):
    """The share of test rows that are right, and stay so whatever is done to `radius` rows."""

    radius: int
    accuracy: float
    recall: dict[str, float]


def name_ranks(classes: Sequence[str]) -> Ints:
    return np.argsort(np.argsort([label_key(name) for name in classes], kind="stable"))


def plurality(votes: Ints, ranks: Ints) -> Ints:
    return (votes * len(ranks) - ranks).argmax(axis=1)


def partition_radius(votes: Ints, ranks: Ints) -> Ints:
    """A row sways one member, which closes the gap by two at most (Levine and Feizi, ICLR 2021)."""
    rows, winner = np.arange(len(votes)), plurality(votes, ranks)
    rivals = votes + (ranks < ranks[winner][:, None])
    rivals[rows, winner] = 1  # stands for a new class, which may win ties
    return ((votes[rows, winner] - rivals.max(axis=1)) // 2).clip(0)


def bagging_radius(votes: Ints, members: int, size: int, rows: int, confidence: float) -> Ints:
    """After Jia, Cao and Gong (AAAI 2021). It holds for all these rows at once; -1 abstains."""
    risk = (1 - confidence) / len(votes) / (votes.shape[1] + 1)
    second, first = np.sort(votes, axis=1)[:, -2:].T
    counts = np.arange(members + 1)
    from scipy.special import betaincinv

    lower = np.append(0, betaincinv(counts[1:], members - counts[1:] + 1, risk))
    gaps = lower[first] - np.minimum(1 - lower[members - second], 1 - lower[first])
    return np.searchsorted(bagging_shifts(size, rows), gaps) - 1


def bagging_shifts(size: int, rows: int) -> Floats:
    """For each radius from 0, the most that it can close a gap, over all sizes of the table."""
    radius = np.arange(rows + 1.0)
    peak = radius / (1 - 2 ** (-1 / (size - 1))) if size > 1 else 0 * radius
    sizes = np.array([np.floor(peak), np.ceil(peak)]).clip(rows, rows + radius)
    with np.errstate(over="ignore", invalid="ignore"):
        shifts = (sizes / rows) ** size - 2 * ((sizes - radius) / rows) ** size + 1
    return np.maximum.accumulate(np.nan_to_num(shifts, nan=np.inf).max(axis=0))


def certify(
    said: Prediction, y: Ints, weights: Floats, classes: Sequence[str], asked: int = 0
) -> list[Certified]:
    """At 0, 1, 2, 5, 10 ... rows and at `asked`, up to the first at which nothing is left."""
    if said.radius is None:
        return []
    totals, found = np.bincount(y, weights), []
    for radius in sorted({*RADII, asked}):
        safe = np.bincount(y, weights * ((said.labels == y) & (said.radius >= radius)))
        recall = {
            classes[code]: float(safe[code] / totals[code])
            for code in np.flatnonzero(totals).tolist()
        }
        found.append(Certified(radius=radius, accuracy=safe.sum() / totals.sum(), recall=recall))
        if not safe.any() and radius >= asked:
            break
    return found
