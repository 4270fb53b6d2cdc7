"""What the table as a whole teaches about each row, whatever the row's own region says.

Flips that fill a region vouch for each other, so a flexible model repeats them. These teachers
are too stiff to bend to one region, or never see it. Most are refitted without the rows that
they doubt most (trimmed loss: Shen and Sanghavi, ICML 2019).
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from ld50.arrays import Floats, Ints, Mask
from ld50.detection.learners import random_tree
from ld50.detection.regions import Regions, shares
from ld50.detection.space import Space, draw
from ld50.models.losses import softmax

SAMPLE, LINEAR_ROWS, TREE_ROWS = 25_000, 6000, 2000
TRIM, MOST_OF_A_CLASS, TRIM_ROUNDS = 0.15, 0.6, 5
TREE_PAIRS = 18
# Naive Bayes, it again trimmed, the linear model, the walk, neighbours, and region-out trees.
WEIGHTS = np.array([0.15, 0.08, 0.31, 0.08, 0.15, 0.23], np.float32)

Teacher = Callable[[Ints | slice], Floats]  # (rows, classes)


def consensus(
    space: Space, regions: Regions, y: Ints, classes: int, rng: np.random.Generator
) -> Teacher:
    counts = np.bincount(y)
    sample = draw(1 / np.sqrt(space.copies) * (counts.max() / counts[y]) ** 0.25, SAMPLE, rng)
    plain = stiff = _naive_bayes(space, y, classes, sample)
    for _ in range(TRIM_ROUNDS):
        stiff = _naive_bayes(space, y, classes, sample[_kept(stiff(sample), y[sample])])
    linear = _linear(space, y, classes, sample[:LINEAR_ROWS], stiff)
    labels = shares(regions.tally(y, classes, slice(None)))
    walked, around = regions.linked @ labels, regions.nearby @ labels

    cells = regions.cell[sample]
    first = stiff(sample) + linear(sample) + walked[cells] + around[cells]
    believed = sample[first.argmax(axis=1) == y[sample]]
    seen = np.bincount(cells, minlength=len(around)).clip(1)[:, None]
    neighbours = shares(regions.nearby @ (regions.tally(y, classes, believed) / seen) + 1e-4)
    trees = _region_out(space, regions, y, classes, believed, rng)

    def chances(rows: Ints | slice) -> Floats:
        cells = regions.cell[rows]
        views = [
            plain(rows),
            stiff(rows),
            linear(rows),
            walked[cells],
            neighbours[cells],
            trees(rows),
        ]
        return np.tensordot(WEIGHTS, np.array(views, np.float32), 1)

    return chances


def _kept(chances: Floats, y: Ints) -> Mask:
    own = chances[np.arange(len(y)), y]
    floors = np.zeros(chances.shape[1])
    for label in np.unique(y):
        floors[label] = min(np.quantile(own, TRIM), np.quantile(own[y == label], MOST_OF_A_CLASS))
    return own >= floors[y]


def _naive_bayes(space: Space, y: Ints, classes: int, rows: Ints) -> Teacher:
    """Features are not independent, so the sum of their votes is cooled to fit the labels."""
    width = space.bins.shape[1]
    step = int(space.bins.max()) + 1

    def marks(rows: Ints | slice) -> sparse.csr_array:
        columns = (space.bins[rows] + step * np.arange(width, dtype=np.int32)).ravel()
        starts = np.arange(0, len(columns) + 1, width, dtype=np.int32)
        return sparse.csr_array(
            (np.ones(len(columns), np.float32), columns, starts), (len(starts) - 1, step * width)
        )

    seen, truth = marks(rows), np.eye(classes, dtype=np.float32)[y[rows]]
    sizes = truth.sum(axis=0) + 0.5
    counts = seen.T @ truth
    usual = (counts.sum(axis=1, keepdims=True) + 5) / len(rows)
    votes = np.log((counts + 5 * np.minimum(sizes / sizes.mean(), 1)) / sizes / usual).astype(
        np.float32
    )
    heat, shift = _calibrated((seen @ votes)[:LINEAR_ROWS], truth[:LINEAR_ROWS], np.log(sizes))
    return lambda new: softmax(marks(new) @ votes * heat + shift, axis=1)


def _calibrated(scores: Floats, truth: Floats, prior: Floats) -> tuple[float, Floats]:
    """One factor for the scores and one shift a class, by Newton's steps on the log loss."""
    spread = float((scores - scores.mean(axis=1, keepdims=True)).std()) + 1e-6
    scores = scores.T.astype(float) / spread
    terms = np.zeros(1 + len(prior))
    for _ in range(7):
        chances = softmax(scores * terms[0] + (prior + terms[1:])[:, None], axis=0)
        centred, errors = scores - (chances * scores).sum(axis=0), chances - truth.T
        curvature = np.eye(len(terms))
        curvature[0, 0] += (chances * centred**2).sum()
        curvature[0, 1:] = curvature[1:, 0] = (chances * centred).sum(axis=1)
        curvature[1:, 1:] += np.diag(chances.sum(axis=1)) - chances @ chances.T
        step = np.linalg.solve(
            curvature, np.append((errors * scores).sum(), errors.sum(axis=1)) + terms
        )
        terms -= step / max(1, np.abs(step).max() / 3)
    return float(terms[0] / spread), (prior + terms[1:]).astype(np.float32)


def _linear(space: Space, y: Ints, classes: int, rows: Ints, start: Teacher) -> Teacher:
    from sklearn.linear_model import LogisticRegression

    points, y = space.points(rows), y[rows]
    if y.min() == y.max():
        return start
    middle = points.mean(axis=0)
    model = LogisticRegression(alpha=10, warm_start=True, tol=1e-3, max_iter=500)

    def chances(centred: Floats) -> Floats:
        said = np.zeros((len(centred), classes), np.float32)
        said[:, model.classes_] = model.predict_proba(centred)
        return said

    points, said = points - middle, start(rows)
    for _ in range(1 + TRIM_ROUNDS):
        kept = _kept(said, y)
        model.fit(points[kept], y[kept])
        said = chances(points)
    return lambda new: chances(space.points(new) - middle)


def _region_out(
    space: Space, regions: Regions, y: Ints, classes: int, rows: Ints, rng: np.random.Generator
) -> Teacher:
    """Pairs of trees: each learns from half of the regions, and speaks of the other half."""
    trees = []
    for pair in range(TREE_PAIRS):
        region = regions.maps[pair % len(regions.maps)]
        half = (rng.permutation(region.max() + 1) % 2 == 0)[region]
        for side in (half, ~half):
            if len(seen := rng.permutation(rows[side[regions.cell[rows]]])[:TREE_ROWS]):
                trees.append((~side, random_tree(space.points(seen), y[seen], classes, 3, rng)))

    def chances(new: Ints | slice) -> Floats:
        points, cells = space.points(new), regions.cell[new]
        votes = np.full((len(points), classes), 1e-3, np.float32)
        for unseen, tree in trees:
            votes += tree(points) * unseen[cells, None]
        return shares(votes)

    return chances
