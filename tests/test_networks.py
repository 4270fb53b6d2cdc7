"""The mlp model, and the attacks that follow a network's gradients."""

import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier
from test_attacks import attacker
from test_models import fit, halves, noisy, usual

from ld50.attacks.checks import make_poison
from ld50.attacks.registry import resolve_attack
from ld50.attacks.space import Space
from ld50.data.encode import Encoder
from ld50.models.network import Network
from ld50.models.registry import resolve_model

SMALL = "mlp:widths=16-8:dropout=0:learning_rate=0.01:batch_size=64"


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.parametrize("table", ["binary", "messy"])
def test_accuracy_is_inside_the_spread_of_scikit_learns_network(table, request):
    train, test = halves(request.getfixturevalue(table))
    X, X_test = usual(train, test)
    settings = {"alpha": 0, "batch_size": 64, "learning_rate_init": 0.01, "max_iter": 30}
    theirs = [
        MLPClassifier((16, 8), random_state=seed, **settings).fit(X, train.y).score(X_test, test.y)
        for seed in range(5)
    ]
    ours = [(fit(SMALL, train, train.y, s).predict(test).labels == test.y).mean() for s in range(3)]
    assert min(theirs) - 0.01 <= np.mean(ours) <= max(theirs) + 0.01


def test_the_history_is_the_loss_of_the_network_that_comes_back(messy):
    fitted = fit("mlp:widths=16:dropout=0:learning_rate=1e-9:epochs=2", messy, messy.y)
    said = fitted.predict(messy)
    loss = -np.log(said.chances[np.arange(len(messy)), messy.y]).mean()
    assert fitted.history["loss"] == pytest.approx([loss] * 2, rel=1e-4)
    assert fitted.history["accuracy"] == pytest.approx([(said.labels == messy.y).mean()] * 2)


def test_early_stopping_keeps_the_best_epoch(binary):
    y, name = noisy(binary, 0.6), f"{SMALL}:validation=0.3"
    stopped = fit(f"{name}:patience=3:epochs=200", binary, y)
    losses = stopped.history["validation_loss"]
    assert np.argmin(losses) == len(losses) - 4 < 100
    best = fit(f"{name}:epochs={len(losses) - 3}", binary, y)
    assert np.array_equal(stopped.predict(binary).scores, best.predict(binary).scores)


def test_networks_trained_together_are_those_trained_alone(binary):
    labels, name = np.array([binary.y, noisy(binary, 0.5)]), "mlp:widths=16-8:epochs=5"
    for y, seed, fitted in zip(
        labels, (1, 2), resolve_model(name).fit(binary, labels, [1, 2]), strict=True
    ):
        alone = fit(name, binary, y, seed).predict(binary).scores
        assert np.allclose(fitted.predict(binary).scores, alone, atol=1e-3)


def test_dropout_and_class_weights_take_effect(binary):
    y = noisy(binary, 0.5)
    plain, dropped, weighted = (
        fit(SMALL + more, binary, y) for more in ("", ":dropout=0.6", ":class_weight=9")
    )
    assert dropped.history["loss"][-1] > plain.history["loss"][-1] + 0.02
    assert weighted.predict(binary).labels.mean() > plain.predict(binary).labels.mean() + 0.2


def test_a_study_keeps_the_history(quick):
    (model,) = quick(models=f"{SMALL}:epochs=4").summary.models
    assert len(model.history["loss"]) == len(model.curves[0].points[0].history["accuracy"]) == 4


@pytest.mark.parametrize("model", ["logistic", SMALL])
def test_a_networks_scores_and_gradients(messy, model):
    fitted, rng = fit(model, messy, messy.y), np.random.default_rng(0)
    network, rows = fitted.network, Encoder.of(messy).dense(messy).astype(float)
    scores, gates = network.forward(rows)
    assert np.allclose(scores, fitted.predict(messy).scores, atol=1e-3)
    mix, way = rng.normal(size=scores.shape), 1e-7 * rng.normal(size=rows.shape)
    numeric = ((network.forward(rows + way)[0] - scores) * mix).sum(axis=1)
    assert np.allclose((network.backward(mix, gates) * way).sum(axis=1), numeric, atol=1e-9)


@pytest.mark.parametrize(("name", "slack"), [("deepfool", 1.03), ("carlini-wagner", 1.15)])
def test_on_a_linear_model_the_move_is_the_distance_to_the_nearest_boundary(name, slack):
    rng = np.random.default_rng(0)
    weights, rows = rng.normal(size=(6, 4)), rng.normal(size=(300, 6)).astype("f4")
    network, ones = Network.of(None, [(weights, np.zeros(4))]), np.ones(4, "f4")
    space = Space(list("abcd"), np.arange(4), 0 * ones, ones, -99 * ones, 99 * ones, ones < 0)
    y = (rows @ weights).argmax(axis=1)
    normals = weights.T[y][:, None] - weights.T  # (rows, rivals, columns)
    lengths = np.linalg.norm(normals[..., :4], axis=2)
    gaps = np.einsum("ij,ikj->ik", rows, normals)
    least = np.where(lengths > 0, gaps / np.maximum(lengths, 1e-9), np.inf).min(axis=1)
    moved = resolve_attack(name).craft(network, space, rows, y)
    assert ((moved @ weights).argmax(axis=1) != y).mean() > 0.99
    assert np.array_equal(moved[:, 4:], rows[:, 4:])
    assert 0.999 < np.median(np.linalg.norm(moved - rows, axis=1) / least) < slack


@pytest.mark.parametrize("name", ["deepfool", "carlini-wagner", "jsma", "fgsm:epsilon=2"])
@pytest.mark.parametrize(("model", "least"), [("logistic", 0.9), (SMALL, 0.7), ("xgboost", 0.15)])
def test_the_valid_rows_fool_the_model(binary, name, model, least):
    knows = attacker(binary, model)
    poison = make_poison(resolve_attack(name), knows, 150)
    added = poison.apply(binary).take(np.arange(150) + len(binary))
    assert (knows.model.predict(added).labels != binary.y[poison.copies]).mean() > least


def test_the_label_is_a_stated_setting_and_jsma_is_sparse(binary, quick):
    for label in ("true", "flipped"):
        poison = make_poison(resolve_attack(f"jsma:features=2:label={label}"), attacker(binary), 50)
        assert ((poison.added_labels == binary.y[poison.copies]) == (label == "true")).all()
    changed = (
        poison.added.to_numpy() != binary.table[poison.added.columns].to_numpy()[poison.copies]
    )
    assert changed.sum(axis=1).max() in (1, 2)
    assert "carry the label that the model gives them" in repr(
        quick(attacks="deepfool:label=fooled")
    )
