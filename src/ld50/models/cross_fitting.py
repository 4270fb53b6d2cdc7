"""Score training rows with models that did not see them."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ld50.arrays import Floats, Ints, Mask
from ld50.data.dataset import Dataset
from ld50.models.base import Fitted, cells

FOLD_COUNT = 5
MAX_CACHED_VALUES = 10_000_000

type FitMany = Callable[[Dataset, Ints, Sequence[int]], list[Fitted]]


def score_negatives_out_of_fold(
    fit: FitMany, train: Dataset, labels: Ints, seeds: Sequence[int], target_count: float
) -> list[Floats]:
    """Return, for each row of `labels`, out-of-fold scores of the rows with label 0.

    Duplicate rows share a fold. Folds are added until about `target_count` rows have a score.
    """
    folds = (train.row_hashes() >> np.uint64(16)) % np.uint64(FOLD_COUNT)
    negative_counts = (labels == 0).sum(axis=1)
    fold_counts = np.ceil(FOLD_COUNT * target_count / negative_counts).clip(max=FOLD_COUNT)
    scores: list[list[Floats]] = [[np.empty(0)] for _ in labels]
    for fold in range(int(fold_counts.max())):
        is_held_out = folds == fold
        indices = [
            index
            for index, y in enumerate(labels)
            if fold < fold_counts[index] and len(np.unique(y[~is_held_out])) > 1
        ]
        if not indices or not is_held_out.any():
            continue
        split = partial(_split_rows, train, is_held_out)
        is_cached = (fold + 1) * cells(train) <= MAX_CACHED_VALUES
        fitting, held_out = train.shared(("fold", fold), split) if is_cached else split()
        fits = fit(fitting, labels[indices][:, ~is_held_out], [seeds[index] for index in indices])
        for index, fitted in zip(indices, fits, strict=True):
            scores[index].append(fitted.predict(held_out).positive[labels[index, is_held_out] == 0])
    return [np.concatenate(parts) for parts in scores]


def _split_rows(train: Dataset, is_held_out: Mask) -> tuple[Dataset, Dataset]:
    return train.take(~is_held_out), train.take(is_held_out)
