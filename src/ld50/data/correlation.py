"""How strongly each feature goes with the label."""

import numpy as np

from ld50.arrays import Floats, Ints
from ld50.data.dataset import Dataset
from ld50.data.encode import Encoder


def label_correlations(data: Dataset, y: Ints) -> dict[str, float]:
    """Pearson's r of each feature with the positive class.

    With many classes it is the strongest over them, each against the rest; for a category, the
    strongest over its values.
    """
    encoder = Encoder.of(data)
    encoded, count = encoder.encode(data), len(data.classes)
    shares = np.bincount(y, minlength=count) / len(y)
    spread = np.sqrt(shares * (1 - shares))
    spread[spread == 0] = np.inf
    classes = slice(1, 2) if count == 2 else slice(None)

    def strongest(values: Floats) -> float:
        values = (values / spread)[..., classes].ravel()
        return float(values[np.abs(values).argmax()])

    found = {
        name: strongest(np.bincount(y, column, count) / len(y))  # standardised, so the mean is 0
        for name, column in zip(encoder.scales, encoded.numbers.T, strict=True)
    }
    for name, codes, levels in zip(
        encoder.categories, encoded.codes.T, encoded.levels, strict=True
    ):
        cells = np.bincount((codes + 1) * count + y, minlength=(levels + 1) * count)
        joint = cells.reshape(-1, count)[1:] / len(y)
        level = joint.sum(axis=1, keepdims=True)
        found[name] = strongest(
            (joint - level * shares) / np.sqrt(np.maximum(level * (1 - level), 1e-12))
        )
    return {name: found[name] for name in data.schema.features}
