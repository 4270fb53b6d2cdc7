"""Sanitisers that ask whether a row's label fits its features."""

import numpy as np
from pydantic import Field, PositiveInt

from ld50.arrays import Floats, Ints
from ld50.defenses.base import REMOVED, Defender, Sanitiser, without, worst_of_each_class
from ld50.detection.learners import out_of_fold
from ld50.detection.space import Space

REFERENCE_ROWS = 25_000


class Knn(Sanitiser):
    """Give a row the label that most of its nearest neighbours have.

    After Paudice, Munoz-Gonzalez and Lupu (2018), in one pass. In a large table the neighbours come
    from a sample of 25,000 rows. It erases rare classes, and flips that lie together pass.
    """

    name = "knn"

    k: PositiveInt = 5
    agreement: float = Field(default=0.6, gt=0.5, le=1)

    def clean(self, defender: Defender) -> Ints:
        space, y = Space.of(defender.data, defender.jobs), defender.y
        near = y[defender.data.shared(("neighbours", self.k), lambda: _neighbours(space, self.k))]
        votes = (near[:, :, None] == near[:, None]).sum(axis=2)
        winner = np.take_along_axis(near, votes.argmax(axis=1)[:, None], 1)[:, 0]
        return np.where(votes.max(axis=1) >= self.agreement * near.shape[1] - 1e-9, winner, y)


def _neighbours(space: Space, count: int) -> Ints:
    """A row is left out by its position: among equal rows, it need not come first."""
    from sklearn.neighbors import NearestNeighbors

    reference = np.random.default_rng(0).permutation(len(space))[:REFERENCE_ROWS]
    count = min(count, len(reference) - 1)
    index = NearestNeighbors(n_neighbors=count + 1, algorithm="brute").fit(space.points(reference))
    near = reference[space.by_block(lambda rows: index.kneighbors(space.points(rows))[1])]
    others_first = np.argsort(near == np.arange(len(near))[:, None], axis=1, kind="stable")
    return np.take_along_axis(near, others_first[:, :count], 1)


class Confident(Sanitiser):
    """Remove the rows that confident learning counts as mislabelled.

    After Northcutt, Jiang and Chuang (JAIR 2021), pruning by noise rate, with boosted trees and
    equal rows in one fold. It assumes that noise depends on the class alone.
    """

    name = "confident"
    fits = 2

    def clean(self, defender: Defender) -> Ints:
        space, y = Space.of(defender.data, defender.jobs), defender.y
        groups = np.unique(defender.data.row_hashes(), return_inverse=True)[1]
        chances = space.by_block(
            out_of_fold(space, y, defender.classes, defender.rng, groups=groups)
        )
        return without(y, confident_errors(chances, y))


def confident_errors(chances: Floats, y: Ints) -> Ints:
    classes, own = chances.shape[1], chances[np.arange(len(y)), y]
    sizes = np.bincount(y, minlength=classes)
    bars = np.where(sizes, np.bincount(y, own, classes) / sizes.clip(1), np.inf)
    above = np.where(chances >= bars - 1e-6, chances, 0)
    joint = np.zeros((classes, classes))
    np.add.at(joint, (y[above.any(axis=1)], above.argmax(axis=1)[above.any(axis=1)]), 1)
    counts = (joint / joint.sum(axis=1, keepdims=True).clip(1) * sizes[:, None]).round().astype(int)
    np.fill_diagonal(counts, 0)
    errors = [np.empty(0, int)]
    for given, true in zip(*np.nonzero(counts), strict=True):
        rows = np.flatnonzero(y == given)
        worst = rows[
            np.argsort(own[rows] - chances[rows, true], kind="stable")[: counts[given, true]]
        ]
        errors.append(worst[chances[worst].argmax(axis=1) != given])
    return np.concatenate(errors)


class Trim(Sanitiser):
    """Drop the `share` of each class with the highest loss, refit, and repeat.

    After Jagielski et al. (S&P 2018) and Shen and Sanghavi (ICML 2019). A flexible model learns
    poison by heart, so each half of the rows is judged by the victim fitted on the other.
    """

    name = "trim"
    fits = 4

    share: float = Field(default=0.1, gt=0, lt=1)
    rounds: PositiveInt = 3

    def clean(self, defender: Defender) -> Ints:
        y = labels = defender.y
        half = defender.rng.permutation(len(y)) % 2 == 0
        for _ in range(self.rounds):
            loss = np.empty(len(y))
            for side in (half, ~half):
                model = defender.fit(np.where(side, REMOVED, labels))
                loss[side] = -model.predict(defender.data.take(side)).margins(y[side])
            before, labels = labels, without(y, worst_of_each_class(loss, y, self.share))
            if np.array_equal(before, labels):
                break
        return labels
