"""What each attack does on five random splits of NSL-KDD, each with 25,000 training rows."""

import numpy as np
import pandas as pd
from common import KDD_TRAIN, row

import ld50

UNTARGETED = (
    "random farthest alfa majority influence twin gradient salt deepfool fgsm jsma carlini-wagner"
)
TARGETED = {"backdoor": "0.5%", "clean-backdoor": "1%", "collision": "1%"}


def measure(attack, dose):
    """For each model, its result on each split."""
    studies = [
        ld50.assess(
            table.sample(31_250, random_state=seed),
            attacks=attack,
            doses=dose,
            repeats=1,
            seed=seed,
        )
        for seed in range(100, 105)
    ]
    return zip(*(study.summary.models for study in studies), strict=True)


def points_lost(model):
    return [model.metrics["accuracy"] - c.points[0].metrics["accuracy"] for c in model.curves]


if __name__ == "__main__":
    table = pd.read_csv(KDD_TRAIN, header=None)
    row("points of accuracy lost at 10%", "logistic", "xgboost")
    names = UNTARGETED.split()
    lost = [100 * np.mean([points_lost(m) for m in runs], axis=0) for runs in measure(names, "10%")]
    for name, *points in zip(names, *lost, strict=True):
        row(name, *(f"{value:z.1f}" for value in points))
    row("harm (of the trigger alone)", "logistic", "xgboost")
    for attack, dose in TARGETED.items():
        cells = []
        for runs in measure(attack, dose):
            curves = [model.curves[0] for model in runs]
            alone = [curve.trigger_effect.value for curve in curves if curve.trigger_effect]
            harm = np.mean([curve.points[0].harm.value for curve in curves])
            cells.append(f"{harm:.2f}" + (f" ({np.mean(alone):.2f})" if alone else ""))
        row(f"{attack} at {dose}", *cells)
