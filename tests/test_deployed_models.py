"""A study measures the model as it is deployed: its threshold, its settings and its costs."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer, matthews_corrcoef
from sklearn.model_selection import GridSearchCV
from xgboost import XGBClassifier

import ld50
from ld50.study.advice import advise
from ld50.study.summary import Estimate


def make_overlapping_classes(row_count, seed=0, labels=("fine", "fraud")):
    rng = np.random.default_rng(seed)
    y = (rng.random(row_count) < 0.25) * 1
    X = pd.DataFrame(
        rng.normal(size=(row_count, 4)) + y[:, None] * [1.5, 1, 0, 0], columns=[*"abcd"]
    )
    return X.assign(label=np.array(labels)[y])


@pytest.mark.parametrize("copy_count", [1, 3])
@pytest.mark.parametrize("model", ["xgboost", "forest:n_estimators=60", XGBClassifier()])
def test_tuned_threshold_holds_on_new_rows(model, copy_count, tmp_path):
    train = pd.concat([make_overlapping_classes(2000)] * copy_count)
    test = make_overlapping_classes(8000, seed=1)
    settings = {"threshold": "fpr=2%", "test": test, "jobs": 1}
    study = ld50.assess(train, models=model, attacks="none", repeats=1, **settings)
    assert 0.008 < study.summary.models[0].metrics["fpr"] < 0.035
    ld50.harden(train, model=model, defense="none", out=tmp_path / "m.ld50", **settings)
    predictions = ld50.predict(tmp_path / "m.ld50", test, trust=True)["prediction"]
    assert 0.008 < (predictions[test["label"] == "fine"] == "fraud").mean() < 0.035


def test_tuned_threshold_on_adult(shared):
    path = shared / "adult/adult.data.gz"
    study = ld50.assess(path, label=15, models="xgboost", attacks="none", threshold="fpr=1%")
    assert 0.005 < study.summary.models[0].metrics["fpr"] <= 0.02


def test_harden_refuses_a_threshold_that_misses_its_rate():
    test = make_overlapping_classes(3000, seed=1)
    test["a"] += 2
    with pytest.raises(ld50.Ld50Error, match="held-out false-positive rate is"):
        ld50.harden(make_overlapping_classes(2000), defense="none", threshold="fpr=1%", test=test)


def test_xgboost_model_from_json_is_refused(quick, tmp_path):
    table = make_overlapping_classes(400, labels=(0, 1))
    fitted = XGBClassifier(max_depth=1).fit(table.drop(columns="label"), table["label"])
    fitted.save_model(tmp_path / "model.json")
    (loaded := XGBClassifier()).load_model(tmp_path / "model.json")
    with pytest.raises(ld50.Ld50Error, match="does not store the training settings"):
        quick(table, models=loaded)
    assert quick(table, models=fitted).summary.models[0].status == "ok"


class Oversampler(ClassifierMixin, BaseEstimator):
    """Takes class names as keys, as imbalanced-learn's samplers do."""

    def __init__(self, sampling_strategy=None):
        self.sampling_strategy = sampling_strategy

    def fit(self, X, y):
        weights = np.ones(len(y))
        for label, row_count in self.sampling_strategy.items():
            weights[y == label] = row_count / int((y == label).sum())
        self.model_ = LogisticRegression().fit(X, y, sample_weight=weights)
        self.classes_ = self.model_.classes_
        return self

    def predict(self, X):
        return self.model_.predict(X)


def score_fraud(y_true, y_pred):
    return f1_score(y_true == "fraud", y_pred == "fraud", zero_division=0)


def build_search(scorer):
    return GridSearchCV(LogisticRegression(), {"alpha": [1e6, 1]}, cv=3, scoring=scorer)


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (build_search(make_scorer(f1_score, pos_label="fraud")), ("fine", "fraud")),
        (build_search(make_scorer(score_fraud)), ("fine", "fraud")),
        (build_search(make_scorer(f1_score, pos_label=2)), (1, 2)),
        (Oversampler({"fraud": 900}), ("fine", "fraud")),
        (Oversampler({-1: 900}), (1, -1)),
    ],
)
def test_class_names_in_scorers_and_samplers_work_as_outside(quick, tmp_path, model, labels):
    train, test = (make_overlapping_classes(800, seed, labels) for seed in (0, 1))
    expected = model.fit(train[[*"abcd"]], train["label"]).predict(test[[*"abcd"]])
    study = quick(train, test=test, models=model, repeats=1)
    assert study.summary.models[0].score.value == pytest.approx(
        matthews_corrcoef(test["label"], expected)
    )
    ld50.harden(train, model=model, defense="none", out=tmp_path / "m.ld50")
    assert list(ld50.predict(tmp_path / "m.ld50", test, trust=True)["prediction"]) == list(expected)


def test_a_search_whose_scorer_always_fails_is_a_failure(quick):
    with pytest.raises(ld50.Ld50Error, match="gave no score for any candidate"):
        quick(
            make_overlapping_classes(400), models=build_search(make_scorer(f1_score, pos_label="x"))
        )


def test_backdoor_cost_counts_triggered_rows(quick):
    study = quick(attacks="backdoor", doses="5%", cost_miss=100, cost_false_alarm=1)
    (point,) = (curve := study.summary.models[0].curves[0]).points
    (_, false_alarms), (misses, _) = confusion = np.array(curve.closeup.confusion)
    expected = 10_000 * (100 * misses + false_alarms) / confusion.sum()
    assert point.estimates["cost"].value == pytest.approx(expected, rel=0.01)
    assert study.to_frame().query("dose > 0")["cost"].mean() == pytest.approx(expected, rel=0.01)
    assert expected > 5 * study.summary.models[0].estimates["cost"].value


def keep_rows_without_trigger(defender):
    return (defender.data.table["packets"] != 777).to_numpy()


def test_advice_counts_the_harm_of_a_defense_on_clean_data(quick):
    attack = "backdoor:trigger=packets=777"
    study = quick(models="tree", attacks=attack, doses="3%", defenses=keep_rows_without_trigger)
    model = study.summary.models[0]
    (defense,), (advice,) = model.defenses, model.advice
    harms = {standing.defense: standing.harm for standing in advice.ranking}
    assert advice.best == defense.defense
    assert "its own harm is 0.00" in " ".join(repr(study).split())
    cost = Estimate(value=0.9 * (harms["none"] - harms[defense.defense]), low=0, high=1)
    costly = defense.model_copy(update={"clean_harm": cost})
    assert next(advise(model.curves, [costly])).best is None
