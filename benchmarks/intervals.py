"""How often a 95% interval of LD50 covers the median LD50 of many samples of one table.

    python benchmarks/intervals.py TABLE [STUDY_COUNT] [MODELS]

The intervals were calibrated on `synthetic` and `cic`. `adult` and `nsl-kdd` are held out.
"""

import sys

import numpy as np
import pandas as pd
from common import DATA, KDD_TRAIN, row
from joblib import Parallel, delayed

import ld50
from ld50.api.arguments import load_training
from ld50.papers.lab import frame_of

SAMPLE_ROW_COUNT = 1000
ATTACKS = "targeted,subpopulation,backdoor,clean-backdoor"
SOURCES = {
    "adult": (DATA / "adult" / "adult.data.gz", {"label": 15}),
    "nsl-kdd": (KDD_TRAIN, {}),
    "cic": (DATA / "cic-ddos2019" / "cleaned-parquet", {}),
}


def load_table(name: str) -> pd.DataFrame:
    if name == "synthetic":
        table = ld50.synthetic_traffic(100_000).drop(columns="party")
        return table.assign(label=np.where(table["label"] == "benign", "benign", "attack"))
    path, options = SOURCES[name]
    return frame_of(load_training(path, None, options))


def run_study(sample: pd.DataFrame, models: str, seed: int) -> pd.DataFrame:
    study = ld50.assess(sample, models=models, attacks=ATTACKS, seed=seed, jobs=1, stealth=False)
    return study.lethal_doses()


def main(name: str, study_count: str = "100", models: str = "logistic,xgboost") -> None:
    table = load_table(name)
    results = Parallel(n_jobs=-1)(
        delayed(run_study)(table.sample(SAMPLE_ROW_COUNT, random_state=seed), models, seed)
        for seed in range(int(study_count))
    )
    row("table", "model", "attack", "studies", "median LD50", "covered", "median high / low")
    for (model, attack), doses in pd.concat(results).groupby(["model", "attack"], sort=False):
        # A dose that was not reached lies above all that were tried.
        dose, low, high = (doses[key].fillna(np.inf) for key in ("ld50", "ld50_low", "ld50_high"))
        median = np.quantile(dose, 0.5, method="lower")
        # The number of training rows, and with it the dose of one row, varies a little.
        coverage = ((low <= median * 1.01) & (median <= high * 1.01)).mean()
        width = np.quantile((high / low).fillna(np.inf), 0.5, method="lower")
        row(name, model, attack, len(doses), f"{median:.2%}", f"{coverage:.0%}", f"{width:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
