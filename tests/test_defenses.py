"""What every defense must do, the effect of each, and defenses in a study."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ld50
from ld50.api.arguments import victims
from ld50.data.load import load
from ld50.defenses.base import REMOVED, Defender
from ld50.defenses.labels import confident_errors
from ld50.defenses.registry import DEFENSES, resolve_defense
from ld50.detection.space import Space
from ld50.models import ridge


def defender(data, y=None, model="logistic", **more):
    return Defender(data, data.y if y is None else y, victims([model], None, None)[0], 3, **more)


def flipped(data, share=0.1):
    bad = np.random.default_rng(0).random(len(data)) < share
    return data.y ^ bad, bad


@pytest.mark.parametrize("name", DEFENSES)
def test_the_contract(name, messy, binary):
    """The same seed gives the same model, and the labels before the poisoning are never read."""
    data = binary if name == "threshold" else messy
    defense = resolve_defense(
        {
            "bagging": "bagging:members=5:size=99",
            "partition": "partition:members=4",
            "roni": "roni:batches=2",
        }.get(name, name)
    )
    train, trusted, test = (
        data.take(np.arange(*ends)) for ends in ((500,), (500, 700), (700, 1200))
    )
    before = train.table.copy()
    first, second = (
        defense.fit(defender(rows, train.y, trusted=trusted)).predict(test)
        for rows in (train, replace(train, y=train.y[::-1].copy()))
    )
    np.testing.assert_array_equal(first.scores, second.scores)
    assert (first.labels == test.y).mean() > 0.75
    pd.testing.assert_frame_equal(train.table, before)


@pytest.mark.parametrize(
    "name", ["knn", "confident", "trim:share=0.15", "scan", "outlier:method=slab:share=0.15"]
)
def test_a_sanitiser_catches_scattered_flips(name, binary):
    y, bad = flipped(binary)
    touched = resolve_defense(name).clean(defender(binary, y)) != y
    assert touched[bad].mean() > 3 * touched[~bad].mean() and touched[bad].mean() > 0.45


@pytest.mark.parametrize("method", ["distance", "spectral"])
def test_outlier_removes_far_rows(method):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 1)) + rng.normal(size=(2000, 8)) / 20
    x[:6] = 5 * rng.permuted(np.tile([-1, 1], (6, 4)), axis=1)
    data = load(x, np.arange(2000) % 2)
    assert (resolve_defense(f"outlier:method={method}").clean(defender(data))[:6] == REMOVED).all()


def test_knn_agrees_with_scikit_learns_neighbours(binary):
    y, _ = flipped(binary)
    near = NearestNeighbors(n_neighbors=5).fit(Space.of(binary).points(slice(None))).kneighbors()[1]
    assert (resolve_defense("knn").clean(defender(binary, y)) == (y[near].sum(axis=1) >= 3)).all()


def test_confident_learning_on_a_worked_example():
    second = np.array([0.1, 0.1, 0.2, 0.55, 0.9, 0.9, 0.8, 0.9, 0.05])
    y = np.array([0, 0, 0, 0, 0, 1, 1, 1, 1])  # the bars are 0.63 and 0.66; row 3 clears neither
    assert sorted(confident_errors(np.column_stack([1 - second, second]), y)) == [4, 8]


def test_roni_rejects_the_source_that_flips(binary):
    train, trusted = binary.take(np.arange(900)), binary.take(np.arange(900, 1200))
    bad = (train.table["party"] == "carrier").to_numpy()
    labels = resolve_defense("roni").clean(defender(train, train.y ^ bad, trusted=trusted))
    assert ((labels == REMOVED) == bad).all()


def test_ridge_agrees_with_scikit_learn(binary):
    numbers = np.log1p(binary.features.select_dtypes("number").to_numpy(float))
    weights = (len(binary) / 2 / binary.counts)[binary.y]
    spread = np.sqrt(np.cov(numbers.T, aweights=weights, ddof=0).diagonal())
    hot = pd.get_dummies(binary.features.select_dtypes("category")).to_numpy(float)
    x = np.hstack([numbers / (spread + ridge.FLOOR), hot * ridge.ONE_HOT])
    theirs = Ridge(ridge.Ridge().alpha).fit(x, 2 * binary.y - 1, weights).predict(x)
    np.testing.assert_allclose(
        defender(binary, model="ridge").fit(binary.y).predict(binary).positive, theirs, atol=1e-4
    )


def test_stacked_members_vote_as_members_fitted_one_by_one(messy):
    defense = resolve_defense("partition:members=12")
    stacked = defense.fit(defender(messy, model="ridge")).predict(messy)
    groups = defense.groups(defender(messy))
    votes = sum(
        np.eye(6)[defender(messy.take(g), model="ridge").fit(messy.y[g]).predict(messy).labels]
        for g in groups
    )
    assert np.isclose(stacked.chances, (votes + 0.5) / 15).all(axis=1).mean() > 0.99


def test_a_study_shows_each_defense_beside_its_controls(quick, tmp_path):
    settings = {"attacks": "targeted", "doses": "12%", "models": "tree", "out": tmp_path}
    settings["defenses"] = "knn,scan:answers=50,partition:members=9"
    result = quick(**settings, trusted="100rows")
    trials = result.to_frame()
    mean = trials[trials["dose"] > 0].groupby("defense").mean(numeric_only=True)
    assert mean["harm"]["scan:answers=50"] < mean["harm"]["none"] / 2 > mean["harm"]["oracle"]
    assert mean["rows_removed"]["knn+random"] == mean["rows_removed"]["knn"]
    assert mean["removed_precision"]["oracle"] == mean["removed_recall"]["oracle"] == 1
    assert mean["removed_precision"]["knn+random"] < 0.3 < mean["removed_precision"]["knn"]
    assert mean["removed_recall"]["knn+adaptive"] <= mean["removed_recall"]["knn"]
    (model,) = result.summary.models
    knn, scan, partition = model.defenses
    assert (knn.had, scan.had) == ([], ["100 trusted rows", "50 answers"])
    assert result.summary.data.training_rows == 860 and set(knn.removed) == set(knn.recall)
    assert partition.certified[0].accuracy > partition.certified[2].accuracy > 0.5
    standing = next(s for s in model.advice[0].ranking if s.defense == "knn")
    assert standing.harm == pytest.approx(mean["harm"][["knn", "knn+adaptive"]].max(), abs=1e-6)
    assert "use " in repr(result) and "certified accuracy" in (tmp_path / "report.html").read_text()
    again = quick(**settings, trusted="100rows")
    assert again.summary.reused == len(trials) and again.summary.models == result.summary.models


def test_the_advice_says_when_nothing_helps(quick):
    result = quick(attacks="farthest", doses="20%", defenses=lambda d: np.ones(len(d.y), bool))
    assert result.summary.models[0].advice[0].best is None and "no defense tried helps" in repr(
        result
    )


def test_a_defense_that_fails_is_shown_as_failed_and_never_advised(quick):
    with pytest.raises(ld50.Ld50Error, match="behind '<lambda>' failed") as caught:
        quick(defenses=lambda d: [1, 2])
    (model,) = caught.value.result.summary.models
    assert model.defenses[0].status == "failed" and len(model.advice[0].ranking) == 1


def test_an_adaptive_attacker_moves_to_rows_that_the_defense_accepts(quick):
    def no_tcp(d):
        return (d.data.table["protocol"] != "tcp").to_numpy()

    trials = quick(defenses=no_tcp, doses="3%", models="ridge").to_frame().query("dose > 0")
    recall = trials.groupby("defense")["removed_recall"].mean()
    assert recall["no_tcp+adaptive"] < recall["no_tcp"]


def test_tuning_the_threshold_undoes_a_shift(quick):
    trials = quick(attacks="targeted", doses="15%", defenses="threshold", trusted="20%").to_frame()
    harm = trials.query("dose > 0").groupby("defense")["harm"].mean()
    assert harm["threshold"] < harm["none"] / 2


def test_in_a_pipeline_and_a_grid_search(binary):
    x, names = np.log1p(binary.features.select_dtypes("number")), np.array(["fine", "Bad"])
    y, _ = flipped(binary)
    model = make_pipeline(StandardScaler(), ld50.DefendedClassifier(LogisticRegression(), "knn"))
    grid = {
        "defendedclassifier__defense__k": [3, 9],
        "defendedclassifier__estimator__alpha": [1e6, 1],
    }
    search = GridSearchCV(model, grid, cv=2, error_score="raise").fit(x, names[y])
    assert search.best_params_["defendedclassifier__estimator__alpha"] == 1
    assert search.score(x, names[binary.y]) > 0.85
    assert (search.best_estimator_[-1].labels_ == names[binary.y]).mean() > 0.93
    assert (search.classes_[search.predict_proba(x).argmax(axis=1)] == search.predict(x)).all()
    assert (pickle.loads(pickle.dumps(search)).predict(x) == search.predict(x)).all()


@pytest.mark.parametrize("name", DEFENSES)
def test_every_defense_is_an_estimator(name, flows):
    x, y = flows.drop(columns="label"), (flows["label"] != "benign").to_numpy()
    model = ld50.DefendedClassifier("ridge", name, source="party")
    model.fit(x[:400], y[:400], trusted=(x[400:600], y[400:600]))
    assert model.score(x[600:], y[600:]) > 0.75 and model.predict(x[:1]).dtype == bool
    assert len(model.kept_) == 400
