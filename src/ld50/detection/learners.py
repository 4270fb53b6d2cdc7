"""The two kinds of tree model that a scan fits, each on a sample and on one core."""

from collections.abc import Callable

import numpy as np

from ld50.arrays import Floats, Ints, Mask
from ld50.detection.space import Space, draw
from ld50.models.boosting import xgboost_task
from ld50.threads import each

Chances = Callable[[Floats], Floats]  # rows in, (rows, classes) out

FOLDS, ROUNDS = 3, 35
BOOST_CELLS = 2_400_000  # rows times features times outputs, of one fit
LEAST_ROWS = 5000
BOOSTING = {"eta": 0.3, "max_bin": 128, "min_child_weight": 1, "nthread": 1}


def boost(values: Floats, y: Ints, rows: Ints, classes: int, rng: np.random.Generator) -> Chances:
    """Fitted on `rows`. A sample keeps the rare classes whole, and weighs the others up."""
    import xgboost

    counts = np.bincount(y[rows], minlength=classes)
    if np.count_nonzero(counts) < 2:
        return lambda new: np.tile((counts + 0.5) / (counts + 0.5).sum(), (len(new), 1))
    most = max(LEAST_ROWS, BOOST_CELLS // values.shape[1] // (classes if classes > 2 else 1))
    rows = rows[draw(1 / np.sqrt(counts[y[rows]]), most, rng)]
    weights = (counts / np.maximum(np.bincount(y[rows], minlength=classes), 1))[y[rows]]
    matrix = xgboost.QuantileDMatrix(
        values[rows], y[rows], weight=weights / weights.mean(), max_bin=128, nthread=1
    )
    depth = int(np.clip(np.log2(len(rows) / 100), 2, 6))
    size = {"max_depth": depth, "lambda": np.clip(len(rows) / 1500, 1, 10)}
    booster = xgboost.train(xgboost_task(classes) | BOOSTING | size, matrix, ROUNDS)

    def chances(new: Floats) -> Floats:
        said = booster.inplace_predict(new)
        return said if classes > 2 else np.column_stack([1 - said, said])

    return chances


def out_of_fold(
    space: Space,
    y: Ints,
    classes: int,
    rng: np.random.Generator,
    among: Mask | None = None,
    groups: Ints | None = None,
) -> Callable[[slice], Floats]:
    """Each row's chances from a model that saw its neighbours and its copies, but not the row.

    The models learn from the rows `among`, and speak of all. Rows of one group share a fold.
    """
    fold = (rng.permutation(len(y)) % FOLDS)[slice(None) if groups is None else groups]
    tasks = [
        (np.flatnonzero((fold != k) & (True if among is None else among)), classes, own)
        for k, own in enumerate(rng.spawn(FOLDS))
    ]
    models = each(lambda task: boost(space.values, y, *task), tasks, space.jobs)

    def chances(rows: slice) -> Floats:
        values, folds = space.values[rows], fold[rows]
        said = np.empty((len(values), classes), np.float32)
        for k in np.unique(folds):
            said[folds == k] = models[k](values[folds == k])
        return said

    return chances


def random_tree(
    points: Floats, y: Ints, classes: int, leaf: int, rng: np.random.Generator
) -> Chances:
    """One extremely randomised tree (Geurts et al., 2006). It takes float32, in rows."""
    from sklearn.tree import ExtraTreeClassifier

    tree = ExtraTreeClassifier(min_samples_leaf=leaf, random_state=int(rng.integers(2**31)))
    tree.fit(points, y, check_input=False)
    leaves = np.zeros((tree.tree_.node_count, classes), np.float32)
    leaves[:, tree.classes_] = tree.tree_.value[:, 0]
    return lambda new: leaves[tree.tree_.apply(new)]


def against(chances: Floats, y: Ints) -> tuple[Floats, Floats, Ints]:
    """The chance of each row's own class, that of its best rival, and the rival."""
    rows = np.arange(len(y))
    rivals = np.where(np.arange(chances.shape[1]) == y[:, None], -1, chances).argmax(axis=1)
    return chances[rows, y], chances[rows, rivals], rivals
