"""Fits that the search for LD50 needs, against the best fixed grid, for 10% accuracy.

Each curve is measured once on a fine grid, which gives its true LD50. Both grids are log-spaced
over the range of the default doses. The sure grid is the smallest that brackets any LD50 as closely
as the search does. The best grid is the smallest that happens to come within 10% on these curves.
"""

import numpy as np
import pandas as pd
from common import KDD_TRAIN, row
from sklearn.neighbors import KNeighborsClassifier

import ld50
from ld50.study.lethal import crossing

ATTACKS = "targeted,majority,influence,subpopulation:family=satan,subpopulation:family=smurf"
MODELS = {"forest": "forest", "a user's model": KNeighborsClassifier(15)}


def curves(result):
    return [curve for model in result.summary.models for curve in model.curves]


def read_off(curve, doses):
    given = np.minimum(doses, curve.points[-1].dose)
    fine = np.array([(point.dose, point.harm.value) for point in curve.points])
    return crossing(given, np.interp(given, *fine.T)[:, None], 0.5)[0]


if __name__ == "__main__":
    table = pd.read_csv(KDD_TRAIN, header=None).sample(8_000, random_state=0)
    row("model", "curves", "search: doses", "worst error", "sure grid", "best grid")
    for name, model in MODELS.items():
        settings = {"models": [model], "attacks": ATTACKS, "repeats": 2}
        result = ld50.assess(table, **settings)
        span = result.summary.settings.doses[0], result.summary.settings.doses[-1]
        fine = curves(ld50.assess(table, doses=np.geomspace(*span, 80), **settings))
        pairs = [(a, b) for a, b in zip(curves(result), fine, strict=True) if b.ld50.dose]
        error = max(abs((a.ld50.dose or np.inf) / b.ld50.dose - 1) for a, b in pairs)
        best = next(
            size
            for size in range(2, 81)
            if all(
                abs(read_off(b, np.geomspace(*span, size)) / b.ld50.dose - 1) <= 0.1
                for _, b in pairs
            )
        )
        sure = 1 + int(np.ceil(np.log(span[1] / span[0]) / np.log(1.21)))
        used = np.mean([len(a.points) for a, _ in pairs])
        row(name, len(pairs), f"{used:.1f}", f"{error:.1%}", sure, best)
