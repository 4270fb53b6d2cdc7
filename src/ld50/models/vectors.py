"""A support vector classifier as plain arrays."""

from itertools import combinations, pairwise
from typing import Any

import numpy as np

from ld50.arrays import Floats
from ld50.errors import SettingError

ROWS_AT_ONCE = 1024


def is_plain(model: Any) -> bool:
    return not hasattr(model, "predict_proba") and model.decision_function_shape == "ovr"


def vector_parts(model: Any) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays, with one column of weights for each pair of classes; and the kernel."""
    if not is_plain(model):
        raise SettingError("svc cannot be saved with probability or decision_function_shape set.")
    own = [slice(*ends) for ends in pairwise(np.cumsum([0, *model.n_support_]))]
    weights = np.zeros((len(model.support_), len(model.intercept_)))
    for pair, (i, j) in enumerate(combinations(range(len(own)), 2)):
        weights[own[i], pair] = model.dual_coef_[j - 1, own[i]]
        weights[own[j], pair] = model.dual_coef_[i, own[j]]
    arrays = {
        "vectors": model.support_vectors_,
        "weights": weights,
        "shifts": model.intercept_,
        "seen": model.classes_,
    }
    return arrays, {
        "metric": model.kernel,
        "gamma": float(model._gamma),
        "degree": model.degree,
        "coef0": model.coef0,
    }


def vector_scores(arrays: dict[str, np.ndarray], kernel: dict[str, Any], matrix: Floats) -> Floats:
    """scikit-learn's decision values: with many classes, votes, with margins to break ties."""
    from sklearn.metrics import pairwise_kernels

    settings = {key: kernel[key] for key in ("metric", "gamma", "degree", "coef0")}
    margins = arrays["shifts"] + np.vstack(
        [
            pairwise_kernels(part.astype(float), arrays["vectors"], filter_params=True, **settings)
            @ arrays["weights"]
            for part in np.array_split(matrix, 1 + len(matrix) // ROWS_AT_ONCE)
        ]
    )
    if len(arrays["seen"]) == 2:
        return margins
    first, second = np.eye(len(arrays["seen"]))[
        np.array([*combinations(range(len(arrays["seen"])), 2)]).T
    ]
    sums = margins @ (first - second)
    return (margins >= 0) @ first + (margins < 0) @ second + sums / (3 * (np.abs(sums) + 1))
