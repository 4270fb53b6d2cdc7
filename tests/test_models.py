"""One contract for every model, and each against its reference library (rule 10)."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from ld50.data.align import load_like
from ld50.data.encode import Encoder
from ld50.data.load import load
from ld50.data.options import DataOptions
from ld50.models.design import Design
from ld50.models.losses import BinaryLogLoss, SmoothHinge, SoftmaxLoss
from ld50.models.registry import MODELS, resolve_model
from ld50.models.solver import Problem
from ld50.models.victim import Threshold, Victim

REFERENCES = {
    "logistic": lambda **k: LogisticRegression(tol=1e-8, max_iter=10_000, **k),
    "tree": lambda **k: DecisionTreeClassifier(random_state=0, **k),
    "forest": lambda **k: RandomForestClassifier(random_state=0, **k),
    "xgboost": lambda **k: XGBClassifier(n_jobs=1, **k),
    "lightgbm": lambda **k: LGBMClassifier(n_jobs=1, verbose=-1, **k),
    "svc": SVC,
}


def halves(data):
    return data.take(np.arange(0, len(data), 2)), data.take(np.arange(1, len(data), 2))


def noisy(data, share=0.1, seed=0):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(len(data)) < share, rng.permutation(data.y), data.y)


def usual(train, test):
    """The usual preprocessing, by scikit-learn."""
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    encoder = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
        sparse_threshold=0,
    )
    return encoder.fit_transform(train.original()), encoder.transform(test.original())


def fit(name, train, y, seed=0):
    return resolve_model(name).fit(train, y[None], [seed])[0]


def test_the_encoder_is_scikit_learns(messy):
    train, test = halves(messy)
    train = train.take((train.table.service != "ssh").to_numpy())
    assert np.allclose(Encoder.of(train).dense(test), usual(train, test)[1], atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_contract(name, messy):
    train, test = halves(messy)
    before = train.table.copy()
    labels = np.array([train.y, np.where(train.y == 0, 1, train.y), np.full(len(train), 2)])
    victim = Victim(resolve_model(name))
    victim.check(train)
    clean, lacking, constant = (f.predict(test) for f in victim.fit(train, labels, [1, 1, 1]))
    again = victim.fit(train, labels, [1, 1, 1])[0].predict(test)
    assert np.array_equal(clean.scores, again.scores)
    assert (clean.labels == test.y).mean() > (0.75 if name == "ridge" else 0.8)  # it balances
    assert clean.scores.shape == lacking.scores.shape == (len(test), len(train.classes))
    assert np.isfinite(lacking.scores).all() and (lacking.labels != 0).all()
    assert (constant.labels == 2).all()
    assert train.table.equals(before)
    assert victim.model.seconds(train) > 0


@pytest.mark.parametrize("table", ["binary", "messy"])
@pytest.mark.parametrize("name", REFERENCES)
def test_predictions_are_the_librarys(name, table, request):
    train, test = halves(request.getfixturevalue(table))
    y, (X, X_test) = noisy(train), usual(train, test)
    fit(name, train, train.y)  # leaves its labels in the shared matrix
    theirs = REFERENCES[name]().fit(X.astype("f4"), y).predict(X_test.astype("f4"))
    assert (fit(name, train, y).predict(test).labels == theirs).mean() >= 0.99


@pytest.mark.parametrize("name", ["logistic", "svc", "lightgbm"])
def test_class_and_row_weights_are_the_librarys(name, flows):
    flows["w"] = np.random.default_rng(0).uniform(0.2, 3, len(flows))
    train, test = halves(load(flows, options=DataOptions(benign="benign", weight="w")))
    y, (X, X_test) = noisy(train, 0.4), usual(train, test)
    theirs = REFERENCES[name](class_weight={0: 1, 1: 4}).fit(X, y, train.weights).predict(X_test)
    for setting in ("4", "{'attack': 4}"):
        ours = fit(f"{name}:class_weight={setting}", train, y).predict(test).labels
        assert (ours == theirs).mean() >= 0.98
    assert (fit(name, train, y).predict(test).labels == theirs).mean() < 0.97


@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
@pytest.mark.parametrize(("copies", "weight"), [(1, None), (1, "w"), (5, None)])
def test_rows_in_a_quicker_order_give_the_same_trees(name, copies, weight, flows, monkeypatch):
    table = flows.assign(w=np.random.default_rng(0).uniform(0.2, 3, len(flows)))
    train = load(table.loc[table.index.repeat(copies)], options=DataOptions(weight=weight))
    labels = [noisy(train, seed=seed) for seed in (0, 1)]
    plain = [fit(name, train, y).predict(train).scores for y in labels]
    monkeypatch.setattr("ld50.models.boosting.FEWEST_ORDERED", 0)
    assert (np.diff(resolve_model(name).order(train, labels[0], train)) < 0).any()
    for y, scores in zip(labels, plain, strict=True):
        assert np.allclose(fit(name, train, y).predict(train).scores, scores, atol=1e-5)


def test_a_batch_gives_each_fit_its_own_coefficients(binary):
    train, test = halves(binary)
    labels = np.array([noisy(train, share) for share in (0, 0.1, 0.1, 0.6)])
    X, X_test = usual(train, test)
    model = resolve_model("logistic:C=0.3:class_weight=balanced")
    for y, fitted in zip(labels, model.fit(train, labels, [0] * 4), strict=True):
        theirs = REFERENCES["logistic"](alpha=1 / 0.3, class_weight="balanced").fit(X, y)
        assert np.allclose(fitted.predict(test).chances, theirs.predict_proba(X_test), atol=0.01)


@pytest.mark.parametrize(
    "loss", [BinaryLogLoss(), SoftmaxLoss(3), SmoothHinge(1, 0.4), SmoothHinge(3, 0.4)]
)
def test_the_solvers_gradient_matches_finite_differences(loss):
    rng = np.random.default_rng(0)
    design = Design(rng.normal(size=(60, 3)).astype("f4"), rng.integers(-1, 3, (60, 2)), [3, 3])
    labels = rng.integers(max(2, loss.outputs), size=(1, 60))
    problem = Problem(design, loss, labels, rng.random((1, 60), "f4"), np.ones(design.width))
    theta, way = rng.normal(size=(2, 1, loss.outputs, design.width))
    up, down = (problem.evaluate(np.array([0]), theta + h * way)[0] for h in (1e-3, -1e-3))
    gradient = problem.evaluate(np.array([0]), theta)[1]
    assert (up - down)[0] / 2e-3 == pytest.approx(np.vdot(gradient, way), rel=0.01)


def test_a_fixed_threshold_cuts_the_probability(binary):
    train, test = halves(binary)
    (fitted,) = Victim(resolve_model("forest"), Threshold.parse(0.3)).fit(train, train.y[None], [0])
    X, X_test = usual(train, test)
    chances = REFERENCES["forest"]().fit(X, train.y).predict_proba(X_test)[:, 1]
    assert np.array_equal(fitted.predict(test).labels, chances.round(6) >= 0.3)


def test_out_of_bag_scores_are_scikit_learns(binary):
    theirs = REFERENCES["forest"](oob_score=True).fit(usual(binary, binary)[0], binary.y)
    ours = fit("forest", binary, binary.y).on_training_rows(binary)
    assert np.allclose(ours.chances, theirs.oob_decision_function_)


@pytest.mark.parametrize(
    ("name", "reference"), [("logistic",) * 2, ("xgboost",) * 2, ("svc-fast", "svc")]
)
def test_fast_paths_agree_on_nsl_kdd(shared, name, reference):
    data = load(shared / "nsl-kdd/KDDTrain+.txt.gz")
    train = data.take(np.arange(6000))
    test = load_like(data, shared / "nsl-kdd/KDDTest+.txt.gz").take(np.arange(5000))
    y, (X, X_test) = noisy(train), usual(train, test)
    theirs = REFERENCES[reference]().fit(X, y).predict(X_test)
    assert (fit(name, train, y).predict(test).labels == theirs).mean() >= 0.99
