"""Learn from an analyst's answers which labels to believe, and choose the next questions.

Two forests are grown on the answers. One learns the true class, and serves where classes are
apart. The other learns where the given labels are wrong, and serves where they overlap too. Each
is weighed by how well it foretells the answers that it did not see.
"""

from dataclasses import dataclass, field
from functools import reduce

import numpy as np
from scipy.special import expit, logit

from ld50.arrays import Floats, Ints, Mask, no_rows
from ld50.detection.learners import against, random_tree
from ld50.detection.regions import k_means, shares
from ld50.detection.space import Space, squared_distances

TREES, IN_BAG = 50, 0.9
FULL_VOICE = 50  # answers; fewer only lean on the scan's own score
CANDIDATES = 3000
# For the two forests, the scan's own score and a constant: the weights that answers start from.
START, FIRMNESS = np.array([0.5, 0.7, 0.2, 0.0]), np.array([5.0, 5.0, 5.0, 1.0])


@dataclass(frozen=True)
class Answers:
    """In the order given. Rows that were asked and left blank are not asked again."""

    rows: Ints = field(default_factory=no_rows)
    labels: Ints = field(default_factory=no_rows)
    blank: Ints = field(default_factory=no_rows)

    def __len__(self) -> int:
        return len(self.rows)

    def extended(self, rows: Ints, labels: Ints) -> Answers:
        """A label of -1 is a blank. A later answer replaces an earlier one."""
        known = dict(zip(self.rows, self.labels, strict=True))
        known |= zip(rows[labels >= 0], labels[labels >= 0], strict=True)
        blank = np.append(self.blank, rows[labels < 0])
        return Answers(np.array([*known], int), np.array([*known.values()], int), blank)

    def first(self, count: int) -> Answers:
        return Answers(self.rows[:count], self.labels[:count], self.blank)


@dataclass(frozen=True)
class Lesson:
    """What the answers teach about every row."""

    chance: Floats  # that its label is wrong
    rival: Ints
    doubt: Floats  # how much its own answer would teach
    foretold: int  # wrong labels among the answers that the other answers pointed to


def learn(
    space: Space, y: Ints, classes: int, signs: Floats, answers: Answers, rng: np.random.Generator
) -> Lesson:
    """`signs` is (rows, signs), in log-odds; the first is the scan's own score."""
    rows, wrong = answers.rows, answers.labels != y[answers.rows]
    repeats = max(1, len(space.owners) // 24)  # so that the few signs are drawn as often as needed

    def inputs(rows: Ints | slice) -> tuple[Floats, Floats]:
        points, extra = space.points(rows), np.column_stack([y[rows], signs[rows]])
        return points, np.hstack([points, extra.astype(np.float32).repeat(repeats, axis=1)])

    seen = inputs(rows)
    bags = rng.random((TREES, len(rows))) < IN_BAG
    bags[~bags.any(axis=1)] = True
    forests = [
        [random_tree(points[bag], target[bag], count, 1, rng) for bag in bags]
        for points, target, count in zip(
            seen, (answers.labels, wrong * 1), (classes, 2), strict=True
        )
    ]

    def terms(rows: Ints | slice, truth: Floats, flipped: Floats) -> Floats:
        own, chance, rival = against(shares(truth + 0.01), y[rows])
        votes = np.column_stack([chance / (own + chance), shares(flipped + 0.01)[:, 1]])
        return np.column_stack(
            [logit(votes.clip(0.01, 0.99)), signs[rows, 0].clip(-7, 7), np.ones(len(own)), rival]
        )

    held_out = terms(
        rows,
        *(
            np.sum(
                [tree(points) * ~bag[:, None] for tree, bag in zip(trees, bags, strict=True)],
                axis=0,
            )
            for trees, points in zip(forests, seen, strict=True)
        ),
    )[:, :-1]
    weights, voice = _weigh(held_out, wrong), min(1.0, len(rows) / FULL_VOICE)

    def judge(rows: slice) -> Floats:
        votes = (
            reduce(np.add, (tree(points) for tree in trees))
            for trees, points in zip(forests, inputs(rows), strict=True)
        )
        said = terms(rows, *votes)
        chance = expit(voice * said[:, :-1] @ weights + (1 - voice) * said[:, 2])
        mean = (expit(said[:, :2]).sum(axis=1) + chance) / 3
        return np.column_stack([chance, said[:, -1], np.square(mean * (1 - mean))])

    chance, rival, doubt = space.by_block(judge, classes).T
    chance[rows], rival[rows[wrong]] = wrong, answers.labels[wrong]
    foretold = int((wrong & (held_out[:, 1] > 0)).sum())
    return Lesson(chance, rival.astype(int), doubt, foretold)


def _weigh(terms: Floats, wrong: Mask) -> Floats:
    """A logistic regression that is pulled towards `START`."""
    weights = START.copy()
    for _ in range(15):
        chance = expit(terms @ weights)
        curvature = (terms.T * chance * (1 - chance)) @ terms + np.diag(FIRMNESS)
        slope = terms.T @ (wrong - chance) - FIRMNESS * (weights - START)
        weights += 0.7 * np.linalg.solve(curvature, slope)
    return weights


def questions(space: Space, y: Ints, worth: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Rows that are worth much and unlike each other: the centres of a sample drawn by worth."""
    able = np.flatnonzero(worth > 0)
    if len(able) <= count or not count:
        return able[:count]
    drawn = rng.choice(len(y), max(CANDIDATES, 4 * count), p=worth / worth.sum())
    labels = np.unique(y[drawn], return_inverse=True)[1]
    points = np.hstack(
        [space.points(drawn), 1.5 * np.eye(labels.max() + 1, dtype=np.float32)[labels]]
    )
    central = drawn[squared_distances(k_means(points, count, rng), points).argmin(axis=1)]
    chosen = [*dict.fromkeys([*central, *drawn, *able[: 2 * count]])][:count]
    return np.array(sorted(chosen, key=lambda row: -worth[row]))
