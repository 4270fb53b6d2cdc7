"""A user's model, attack and metric."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, matthews_corrcoef, roc_auc_score, zero_one_loss
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

import ld50
from ld50.api.assess import TrialsFailed


def pipeline(classifier):
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["service", "state"]),
        (StandardScaler(), ["duration", "failure_rate"]),
    )
    return make_pipeline(columns, classifier)


class Spy(ClassifierMixin, BaseEstimator):
    seen = []

    def fit(self, X, y):
        self.seen.append(X)
        return self

    def predict(self, X):
        return (np.asarray(X)[:, -2].astype(float) > 0.3).astype(int)


def clean_metrics(result):
    return result.summary.models[0].metrics


@pytest.mark.parametrize(
    "model",
    [
        pipeline(LogisticRegression(class_weight={"attack": 6, "benign": 1})),
        FixedThresholdClassifier(pipeline(LogisticRegression()), threshold=0.1),
        pipeline(LinearSVC()),
    ],
)
def test_a_model_is_scored_as_its_owner_would_score_it(flows, quick, model):
    flows["label"] = np.where(flows.label == "benign", "benign", "attack")
    train, test = flows[:800], flows[800:]
    result = quick(train, test=test, models=model)
    assert not [key for key in vars(model) if key.endswith("_") and key[0] != "_"]
    if hasattr(model, "threshold"):
        model.set_params(pos_label="attack")
    said = model.fit(train.drop(columns="label"), train.label).predict(test.drop(columns="label"))
    assert clean_metrics(result)["mcc"] == pytest.approx(matthews_corrcoef(test.label, said))


def test_it_gets_the_original_frame(flows, quick, tmp_path):
    flows.to_csv(tmp_path / "t.csv", index=False)
    own = flows.astype({"service": "category", "packets": "int32"}).rename(columns={"state": " s "})
    for source, expected in ((own, own), (tmp_path / "t.csv", flows)):
        Spy.seen.clear()
        quick(source, benign="benign", models=Spy())
        assert all(X.dtypes.equals(expected.drop(columns="label").dtypes) for X in Spy.seen)


def test_an_array_stays_an_array(flows, quick):
    Spy.seen.clear()
    quick(flows.select_dtypes("number").to_numpy(), flows.label != "benign", models=Spy())
    assert {type(X) for X in Spy.seen} == {np.ndarray}


def test_row_weights_reach_the_last_step(flows, quick):
    flows["w"] = np.where(flows.label == "benign", 1, 30)
    light = quick(models=pipeline(LogisticRegression()), drop="w")
    heavy = quick(models=pipeline(LogisticRegression()), weight="w")
    assert clean_metrics(heavy)["recall"] > clean_metrics(light)["recall"]


def test_bare_classifiers_work_on_text_columns_and_many_classes(flows, quick):
    models = {"x": XGBClassifier(n_estimators=5), "h": HistGradientBoostingClassifier(max_iter=5)}
    result = quick(flows, models=models, attacks="targeted:source=flood", doses="50%")
    assert [model.curves[0].points[0].harm.value for model in result.summary.models] == [1, 1]
    assert "x got the usual preprocessing" in " ".join(result.summary.notes)


def test_an_own_attack_can_relabel_edit_and_add(flows, quick):
    def attack(attacker, budget):
        rows = attacker.best(attacker.data.features.duration, budget // 2, attacker.data.y == 1)
        added = attacker.data.features.iloc[rows].assign(service="modbus")
        cells = pd.DataFrame({"packets": np.full(len(rows), 7)})
        return ld50.Poison(rows, 0, cells, added, 0, aim=ld50.Aim(1, "duration>10"))

    Spy.seen.clear()
    own = flows.astype({"service": "category"})
    result = quick(own, benign="benign", attacks=attack, doses="80rows", models=["tree", Spy()])
    (curve,) = result.summary.models[0].curves
    assert (curve.attack, curve.goal, curve.points[0].rows) == ("attack", "targeted", 80)
    assert curve.points[0].harm.value > 0.5
    poisoned = Spy.seen[-1]
    assert len(poisoned) == len(Spy.seen[0]) + 40 and poisoned.service.dtype == "category"
    assert (poisoned.service[-40:] == "modbus").all() and (poisoned.packets == 7).sum() >= 40


@pytest.mark.parametrize(
    ("attack", "message"),
    [
        (lambda a, budget: ld50.Poison(np.flatnonzero(a.controls)[: budget + 1], 1), "on a budget"),
        (lambda a, budget: ld50.Poison(np.flatnonzero(~a.controls)[:1], 1), "outside"),
        (lambda a, budget: ld50.Poison([0, 0], 1), "twice"),
        (lambda a, budget: ld50.Poison([0], 2), "labels must be"),
        (lambda a, budget: ld50.Poison([-1], 1), "rows must be"),
        (lambda a, budget: a.data.y.fill(0), "read-only"),
        (
            lambda a, b: ld50.Poison(added=a.data.features[:1].assign(state="?!"), added_labels=0),
            "not a value",
        ),
        (lambda a, budget: None, "must return an ld50.Poison"),
    ],
)
def test_shared_code_holds_an_attack_to_its_limits(quick, attack, message):
    with pytest.raises(TrialsFailed, match=message):
        quick(attacks=attack, doses="2%", attacker_controls="party=carrier")


@pytest.mark.parametrize(
    ("own", "built_in"),
    [(matthews_corrcoef, "mcc"), (roc_auc_score, "roc_auc")],
)
def test_a_callable_metric_gives_the_built_in_ones_harm(quick, own, built_in):
    harm = [quick(metric=m, attacks="farthest").to_frame().harm for m in (own, built_in)]
    assert np.allclose(*harm, atol=0.02) and harm[0].max() > 0.1


def test_a_loss_works_as_a_metric(quick):
    assert quick(metric=zero_one_loss, attacks="farthest").to_frame().harm.max() > 0.1


def test_a_metric_gets_probabilities(quick):
    result = quick(metric=brier_score_loss, attacks="farthest")
    assert result.summary.models[0].score.value == pytest.approx(clean_metrics(result)["mse"])


def test_true_and_false_in_a_file_arrive_as_booleans(flows, quick, tmp_path):
    flows.assign(off_hours=flows.off_hours == 1).to_csv(tmp_path / "t.csv", index=False)
    quick(tmp_path / "t.csv", benign="benign", models=Spy())
    assert Spy.seen[-1].off_hours.dtype == bool


def test_a_search_gets_row_weights_and_class_names(flows, quick):
    flows["w"] = np.where(flows.label == "benign", 1, 2)
    grid = {"logisticregression__class_weight": [{"attack": 9, "benign": 1}]}
    searched = quick(models=GridSearchCV(pipeline(LogisticRegression()), grid, cv=2), weight="w")
    direct = quick(models=pipeline(LogisticRegression(class_weight={1: 9, 0: 1})), weight="w")
    assert clean_metrics(searched) == pytest.approx(clean_metrics(direct))


def test_columns_left_out_never_shift_or_vanish_silently(flows, quick):
    flows.insert(0, "id", np.arange(len(flows)))
    by_position, by_name = (
        make_pipeline(make_column_transformer(("passthrough", pick)), LogisticRegression())
        for pick in ([10], ["id", "failure_rate"])
    )
    with pytest.raises(ld50.Ld50Error, match="by position"):
        quick(models=by_position)
    assert clean_metrics(quick(models=by_position, keep="id"))["mcc"] > 0.7
    with pytest.raises(TrialsFailed, match="--keep brings it back"):
        quick(models=by_name)


def test_a_frozen_model_is_refused(quick):
    with pytest.raises(ld50.Ld50Error, match="is frozen"):
        quick(models=FrozenEstimator(LogisticRegression().fit([[0], [1]], [0, 1])))
