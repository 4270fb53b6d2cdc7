"""Certificates, and attacks against defenses. Usage: defenses.py certified|speed|recovery|matrix"""

import sys
import time

import numpy as np
import pandas as pd
from common import KDD_TRAIN, row
from scan import table
from sklearn.linear_model import RidgeClassifier
from sklearn.tree import DecisionTreeClassifier

import ld50

LABEL_ATTACKS = "random,targeted,nearest,farthest,alfa,subpopulation,majority,influence"


def split(thinned=False):
    frame = table(KDD_TRAIN, 10**6)
    if thinned:
        benign = frame[frame["label"] == 0]
        frame = pd.concat([benign, frame[frame["label"] == 1][: len(benign) // 19]]).sample(
            frac=1, random_state=0
        )
    cut = round(len(frame) * 100_000 / 125_973)
    return frame[:cut], frame[cut:]


def certified():
    row(
        "attacks",
        "training rows",
        "radius",
        "accuracy",
        "certified accuracy",
        "benign recall",
        "attack recall",
    )
    for thinned in (False, True):
        train, test = split(thinned)
        for radius in (100, 500, 1000):
            try:
                made = ld50.harden(train, test=test, certify=radius)
            except ld50.Ld50Error as error:
                row("5%", len(train), radius, error)
                continue
            figures = made.to_frame().set_index("radius").loc[radius].round(3)
            row(
                "5%" if thinned else "all",
                len(train),
                radius,
                round(made.summary.accuracy, 3),
                *figures,
            )


def speed():
    """The loop gets its one-hot matrix for nothing, which a sound one could not."""
    train, test = split()
    started = time.perf_counter()
    ld50.harden(train, test=test, certify=500)
    ours = time.perf_counter() - started
    x = np.log1p(
        pd.get_dummies(pd.concat([train, test]).drop(columns="label")).to_numpy(np.float32)
    )
    y, member = train["label"].to_numpy(), np.random.default_rng(0).integers(7500, size=len(train))
    for kind in (RidgeClassifier, DecisionTreeClassifier):
        started, votes = time.perf_counter(), np.zeros(len(test))
        for rows in pd.Series(member).groupby(member).indices.values():
            votes += kind().fit(x[rows], y[rows]).predict(x[len(train) :])
        theirs = time.perf_counter() - started
        row(kind.__name__, f"{theirs:.1f} s", f"{ours:.1f} s", f"{theirs / ours:.1f}x")


def recovery():
    """Accuracy in points. 25,000 training rows, a 10% dose, 250 answers."""
    defense = "scan:answers=250"
    for model in ("logistic", "xgboost"):
        frame = table(KDD_TRAIN, 31_250)
        trials = ld50.assess(
            frame, models=model, attacks=LABEL_ATTACKS, defenses=defense, doses="10%", repeats=1
        ).to_frame()
        points = 100 * trials.pivot_table("accuracy", "attack", "defense")
        lost = points["none"]["none"] - points[["none", defense, f"{defense}+adaptive"]]
        for attack, (plain, defended, adaptive) in lost.iterrows():
            back = f"{1 - defended / plain:.0%}" if plain else ""
            row(model, attack, f"{plain:.2f}", f"{defended:.2f}", back, f"{adaptive:.2f}")


def matrix():
    """Harm to XGBoost at a 10% dose: the worse of the attack and its adaptive form."""
    defenses = "knn,confident,trim,outlier,roni,scan,scan:answers=250,threshold,partition"
    for name in sys.argv[2:] or ("nsl-kdd", "adult"):
        attacks = "random,targeted,farthest,majority,backdoor"
        trials = ld50.assess(
            table(name, 12_500),
            models="xgboost",
            attacks=attacks,
            defenses=defenses,
            doses="10%",
            repeats=1,
            trusted=500,
        ).to_frame()
        trials = trials[~trials["defense"].str.endswith("+random")]
        harm = trials.assign(defense=trials["defense"].str.removesuffix("+adaptive")).pivot_table(
            "harm", "defense", "attack", "max", sort=False
        )
        row(name, *harm)
        for defense, line in harm.iterrows():
            row(defense, *(f"{value:z.2f}" for value in line.fillna(0)))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
