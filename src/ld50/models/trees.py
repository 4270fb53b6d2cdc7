"""Decision trees as plain arrays, which outlast any version of the library that grew them."""

from typing import Any

import numpy as np

from ld50.arrays import Floats


def tree_arrays(model: Any, classes: int) -> dict[str, np.ndarray]:
    """Of a scikit-learn tree or forest. A leaf has the feature -2."""
    trees = [each.tree_ for each in getattr(model, "estimators_", [model])]
    roots = np.cumsum([0, *(tree.node_count for tree in trees)])
    chances = np.zeros((roots[-1], classes))
    chances[:, model.classes_] = np.vstack([tree.value[:, 0] for tree in trees])
    children = [
        np.column_stack([t.children_left, t.children_right]) + r
        for t, r in zip(trees, roots, strict=False)
    ]
    return {
        "roots": roots[:-1],
        "children": np.vstack(children).astype(np.int32),
        "features": np.concatenate([tree.feature for tree in trees]).astype(np.int32),
        "limits": np.concatenate([tree.threshold for tree in trees]),
        "chances": chances,
    }


def tree_chances(arrays: dict[str, np.ndarray], matrix: Floats) -> Floats:
    children, features = arrays["children"], arrays["features"]
    if (children.min(axis=1) <= np.arange(len(children)))[features >= 0].any():
        raise ValueError("a tree has a loop")
    total = np.zeros((len(matrix), arrays["chances"].shape[1]))
    for root in arrays["roots"]:
        nodes, rows = np.full(len(matrix), root), np.arange(len(matrix))
        while len(rows := rows[features[nodes[rows]] >= 0]):
            at = nodes[rows]
            nodes[rows] = children[at, (matrix[rows, features[at]] > arrays["limits"][at]) * 1]
        total += arrays["chances"][nodes]
    return total / len(arrays["roots"])
