"""How well and how fast `scan` finds poison, beside cleanlab. Needs `cleanlab[datalab]`.

Usage: scan.py flips|triggers|sources|rare|drift|honest|speed [nsl-kdd|cic-ddos2019|adult]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, KDD_TEST, KDD_TRAIN, row, timed
from sklearn import datasets
from sklearn.cluster import KMeans
from sklearn.metrics import average_precision_score, f1_score

import ld50
from ld50.data.load import load

ROWS, SEED = 25_000, 31
TABLES = {
    "nsl-kdd": KDD_TRAIN,
    "cic-ddos2019": DATA / "cic-ddos2019" / "cleaned-parquet",
    "adult": DATA / "adult" / "adult.data.gz",
}
PLANNED = ("nearest", "farthest", "alfa", "clusters", "majority", "influence", "subpopulation")


def table(name, rows=ROWS, seed=SEED):
    """The features, and the label as 0 or 1."""
    data = load(TABLES.get(name, name))
    data = data.take(np.random.default_rng(seed).permutation(len(data))[:rows])
    return data.original().assign(label=data.y.astype(int))


def regions(frame, count, seed):
    points = pd.get_dummies(frame.drop(columns="label")).astype(float).fillna(0)
    points = np.sign(points) * np.log1p(points.abs())
    return KMeans(count, n_init=1, random_state=seed).fit_predict(points / (points.std() + 1e-9))


def poisoned(frame, attack, dose, seed=SEED, **options):
    """The table, and which of its rows are poison. `clusters` flips whole k-means clusters."""
    if attack == "clusters":
        order = np.random.default_rng(seed).permutation(50)[regions(frame, 50, seed)]
        touched = np.argsort(order, kind="stable")[: round(dose * len(frame))]
        bad = np.isin(np.arange(len(frame)), touched)
        return frame.assign(label=frame["label"] ^ bad.astype(int)), bad
    made = ld50.poison(frame, attack=attack, dose=dose, seed=seed, label="label", **options)
    result = made.to_frame()
    return result, np.isin(np.arange(len(result)), [each["row"] for each in made.manifest["rows"]])


def flips(name):
    from cleanlab_peer import scores_and_flags

    frame, lines = table(name), {}
    truth = frame["label"].to_numpy()
    row(
        "attack",
        "AP",
        "cleanlab",
        "F1",
        "F1, 250 answers",
        "cleanlab",
        "clean flagged",
        "cleanlab",
        "verdict",
    )
    for attack in ("none", "random", *PLANNED):
        given, bad = (frame, truth < 0) if attack == "none" else poisoned(frame, attack, 0.1)
        alone = ld50.scan(given)
        helped = ld50.scan(given, answer=lambda asked: truth[asked["row"]]).to_frame()["flagged"]
        score, theirs = scores_and_flags(given.drop(columns="label"), given["label"].to_numpy())
        ours = alone.to_frame()
        lines[attack] = [
            *(average_precision_score(bad, s) if bad.any() else 0 for s in (ours["score"], score)),
            *(f1_score(bad, f, zero_division=0) for f in (ours["flagged"], helped, theirs)),
            *(flags[~bad].mean() for flags in (helped, theirs)),
        ]
        row(attack, *np.round(lines[attack], 4), alone.summary.verdict)
    row("mean of planned", *np.mean([lines[attack] for attack in PLANNED], axis=0).round(4))


def triggers(name):
    frame = table(name)
    row("attack", "planned on", "rows flagged", "cells named", "other triggers")
    for attack in ("backdoor", "clean-backdoor"):
        for model in ("logistic", "xgboost"):
            made = ld50.poison(frame, attack=attack, dose=0.005, model=model, seed=SEED)
            found = ld50.scan(made.to_frame())
            touched = [each["row"] for each in made.manifest["rows"]]
            rules = [group.rule for group in found.summary.groups if group.kind == "trigger"]
            cells = made.manifest["trigger"]
            named = [name for name in cells if rules and f"{name} = " in rules[0].replace("'", "")]
            share = found.to_frame()["flagged"][touched].mean()
            row(
                attack,
                model,
                f"{share:.0%}",
                f"{len(named)} of {len(cells)}",
                max(0, len(rules) - 1),
            )


def sources(name):
    """A poisoner flips a quarter of its rows. Uneven sources each favour their own regions."""
    attacks = ("random", "targeted", "nearest", "farthest", "majority")
    row("mixes", "poisoner named alone", "honest source accused")
    for mixes, evenness in (("even", 1000.0), ("uneven", 0.7)):
        named = accused = 0
        for seed in range(20):
            frame, rng = table(name, 10_000, seed), np.random.default_rng(seed)
            edges = rng.dirichlet(np.full(5, evenness), 30).cumsum(axis=1)[regions(frame, 30, seed)]
            frame["party"] = np.array([*"abcde"])[
                (rng.random((len(frame), 1)) > edges[:, :4]).sum(axis=1)
            ]
            options = {"source": "party", "attacker_controls": "party=c"}
            dose = (frame["party"] == "c").mean() / 4
            given = poisoned(frame, attacks[seed % 5], dose, seed, **options)[0]
            blamed = [
                [
                    s.name
                    for s in ld50.scan(rows, source="party").summary.sources
                    if s.verdict == "accused"
                ]
                for rows in (given, frame)
            ]
            named, accused = named + (blamed[0] == ["c"]), accused + bool(blamed[1])
        row(mixes, f"{named} of 20", f"{accused} of 20")


def rare(name):
    frame = table(name, 100_000)
    benign = frame[frame["label"] == 0][: ROWS - ROWS // 200]
    frame = pd.concat([benign, frame[frame["label"] == 1][: len(benign) // 199]])
    found = ld50.scan(frame.sample(frac=1, random_state=SEED)).summary
    for count in found.classes:
        row(
            found.verdict,
            count.name,
            count.rows,
            f"{count.flagged / count.rows:.3%} flagged",
            f"{count.held} held",
        )


def drift(_):
    """The whole files, then 19 samples of 2,000 to 20,000 rows from each."""
    row("rows", "trusted", "verdict", "new", "flagged")
    test, train, rng = table(KDD_TEST), table(KDD_TRAIN, 10**6), np.random.default_rng(SEED)
    for run in range(20):
        given, trusted = KDD_TEST, KDD_TRAIN
        if run:
            given, trusted = (
                f.sample(rng.integers(2000, 20_000), random_state=rng) for f in (test, train)
            )
        found = ld50.scan(given, trusted=trusted).summary
        row(found.rows, found.trusted, found.verdict, found.new, found.flagged)


def honest(_):
    """Tables with no poison and no outside knowledge, whole."""
    files = [*TABLES.values(), KDD_TEST, *sorted((DATA / "kddcup99").iterdir()), DATA / "iot23"]
    files += [
        DATA / "cic-ddos2019" / "Portmap.zip",
        DATA / "cse-cic-ids2018",
        DATA / "pima" / "diabetes.csv",
    ]
    cases = {path.name: (path, {}) for path in files}
    cases |= {
        f"{name}, all classes": (TABLES[name], {"multiclass": True}) for name in [*TABLES][:2]
    }
    cases["wine-quality"] = (DATA / "wine-quality", {"label": "quality"})
    for make in (datasets.load_breast_cancer, datasets.load_digits):
        cases[make.__name__] = (make(return_X_y=True), {})
    for seed in range(5):
        cases[f"make_classification {seed}"] = (
            datasets.make_classification(5000, random_state=seed),
            {},
        )
    for title, (given, options) in cases.items():
        found = ld50.scan(given, **options).summary
        row(title, found.rows, found.verdict, f"{found.flagged / found.rows:.2%}", *found.grounds)


def speed(name):
    """Whole processes. A million rows are drawn with repeats, and their numbers jittered."""
    row("rows", "scan", "MB", "a review round", "Datalab", "MB", "ratio")
    whole, folder = table(name, 10**6), Path(tempfile.mkdtemp())
    for rows in (2000, ROWS, 100_000, 10**6):
        frame = whole.sample(rows, replace=rows > len(whole), random_state=SEED, ignore_index=True)
        if rows > len(whole):
            for column in frame.select_dtypes("number").nunique().nlargest(3).index:
                frame[column] += np.random.default_rng(SEED).integers(0, 30, rows)
        truth, path = frame["label"].to_numpy(), folder / f"{rows}.csv"
        frame.assign(label=truth ^ (np.random.default_rng(0).random(rows) < 0.05)).to_csv(
            path, index=False
        )
        command = ("-m", "ld50", "scan", path, "--out", folder / str(rows))
        ours, memory = timed(*command)
        asked = pd.read_csv(review := folder / str(rows) / "review.csv")
        asked.assign(true_label=truth[asked["row"]]).to_csv(review, index=False)
        again = timed(*command, "--reviewed", review)[0]
        theirs = (
            timed(Path(__file__).with_name("cleanlab_peer.py"), path)
            if rows < 10**6
            else (np.nan,) * 2
        )
        row(
            rows,
            f"{ours:.1f} s",
            round(memory),
            f"{again:.1f} s",
            f"{theirs[0]:.1f} s",
            np.round(theirs[1]),
            f"{theirs[0] / ours:.1f}x",
        )


if __name__ == "__main__":
    job = globals()[sys.argv[1]]
    for table_name in sys.argv[2:] or ([None] if job in (drift, honest) else TABLES):
        print(table_name or "")
        job(table_name)
