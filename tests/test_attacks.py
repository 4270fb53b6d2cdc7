"""One contract for every attack, and a test of each one's effect."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ld50.attacks.attacker import Attacker
from ld50.attacks.checks import make_poison
from ld50.attacks.gradient import with_piles
from ld50.attacks.influence import project
from ld50.attacks.registry import ATTACKS, resolve_attack
from ld50.attacks.surrogate import Surrogate
from ld50.attacks.twins import outvote
from ld50.data.filters import select
from ld50.data.load import load
from ld50.data.options import DataOptions
from ld50.errors import Ld50Error, SettingError
from ld50.models.registry import resolve_model
from ld50.models.victim import Victim


def attacker(data, model="logistic", controls=None, seed=0):
    controls = np.ones(len(data), bool) if controls is None else controls
    return Attacker(data, controls, np.random.default_rng(seed), Victim(resolve_model(model)), 0)


def run(name, data, budget, **options):
    return make_poison(resolve_attack(name), attacker(data, **options), budget)


@pytest.mark.parametrize("model", ["logistic", "tree", "svc"])
@pytest.mark.parametrize("name", ATTACKS)
def test_contract(name, model, messy):
    before, controls = messy.table.copy(), select(messy, "party=carrier|factory")
    first, again = (run(name, messy, 12, model=model, controls=controls) for _ in range(2))
    assert 10 <= len(first) <= 12
    assert first.apply(messy).digest() == again.apply(messy).digest() != messy.digest()
    assert controls[first.rows].all()
    assert messy.table.equals(before)
    assert len(run(name, messy, 0, model=model)) == 0
    assert all(ATTACKS[name].threat.as_text().values()) and ATTACKS[name].__doc__


MAKERS = {
    "integer": lambda rng, n: rng.integers(-3, 40, n),
    "flag": lambda rng, n: rng.integers(0, 2, n),
    "number": lambda rng, n: rng.standard_cauchy(n),
    "huge": lambda rng, n: (rng.pareto(0.7, n) * 1e7).round() % 1e15,
    "gaps": lambda rng, n: np.where(rng.random(n) < 0.3, np.nan, rng.integers(0, 9, n)),
    "constant": lambda rng, n: np.full(n, 2.5),
    "category": lambda rng, n: rng.choice(["x", "y", "z", None], n),
    "boolean": lambda rng, n: rng.random(n) < 0.5,
}


@pytest.mark.parametrize("name", ATTACKS)
@settings(max_examples=15)
@given(
    seed=st.integers(0, 999),
    kinds=st.lists(st.sampled_from(list(MAKERS)), min_size=1, max_size=6),
    shape=st.tuples(st.integers(9, 90), st.integers(2, 4)),
    dose=st.floats(0.01, 1),
    reach=st.floats(0.1, 1),
)
def test_on_any_schema_rows_are_valid_and_within_budget(name, seed, kinds, shape, dose, reach):
    rng, (rows, classes) = np.random.default_rng(seed), shape
    frame = pd.DataFrame({f"{kind}{i}": MAKERS[kind](rng, rows) for i, kind in enumerate(kinds)})
    free = [column for column in frame if rng.random() < 0.7] or [frame.columns[0]]
    options = DataOptions(editable=tuple(free), keep=tuple(frame))
    data = load(frame, np.arange(rows) % classes, options)
    controls, budget = np.append(True, rng.random(rows - 1) < reach), max(1, int(dose * rows))
    try:
        resolve_attack(name).check(data)
    except SettingError as refusal:  # nothing that it could edit
        assert "--editable" in str(refusal)
        return
    poison = run(name, data, budget, controls=controls)
    poisoned = poison.apply(data)
    after = poisoned.original()
    origin = np.append(np.arange(rows), [] if poison.copies is None else poison.copies).astype(int)
    before = frame.iloc[origin].reset_index(drop=True)
    edited = (after != before) & (after.notna() | before.notna())
    touched = edited.any(axis=1) | (poisoned.y != data.y[origin]) | (after.index >= rows)
    assert touched.sum() == len(poison) <= budget and controls[origin[touched]].all()
    assert not edited.drop(columns=free).any(axis=None)
    assert after.dtypes.equals(frame.dtypes)
    for column, old in frame.items():
        new = after[column].dropna()
        assert len(new) == len(after) or old.isna().any()
        if old.dtype.kind not in "if":
            assert set(new) <= set(old)
        else:
            assert new.between(old.min(), old.max()).all()
            assert (new % 1 == 0).all() or (old.dropna() % 1 != 0).any()
    if poison.aim is None and name != "salt":  # the others may run out of rows to aim with
        outvotes = name in ("majority", "twin")  # half of each class can be all that it wants
        assert len(poison) >= min(budget, controls.sum() // (2 if outvotes else 1))


@pytest.mark.parametrize(
    ("name", "model", "least"),
    [
        ("random", "tree", 0.2),
        ("targeted", "logistic", 0.5),
        ("nearest", "logistic", 0.2),
        ("farthest", "logistic", 0.3),
        ("alfa", "svc", 0.3),
        ("subpopulation", "logistic", 0.8),
        ("majority", "xgboost", 0.3),
        ("influence", "logistic", 0.7),
        ("gradient", "logistic", 0.7),
        ("gradient:add=true", "logistic", 0.2),
        ("twin", "xgboost", 0.25),
        ("salt:cells=0.5", "logistic", 0.02),
        ("fgsm:epsilon=0.01", "tree", 0.05),
        ("collision", "xgboost", 0.25),
        ("collision", "mlp:widths=16:dropout=0:learning_rate=0.01", 0.25),
    ],
)
def test_each_attack_does_harm(quick, name, model, least):
    assert quick(attacks=name, models=model, doses="20%").to_frame().harm[2:].mean() > least


def test_nearest_and_farthest_are_the_two_ends(binary):
    margins = attacker(binary).clean.margins(binary.y)
    assert set(run("nearest", binary, 30).rows) == set(np.argsort(np.abs(margins))[:30])
    assert set(run("farthest", binary, 30).rows) == set(np.argsort(-margins)[:30])
    assert set(run("nearest:within=0.5", binary, 999).rows) == set(
        np.flatnonzero(abs(margins) <= 0.5)
    )


def test_alfas_sort_solves_the_papers_program(binary):
    """Round one, by brute force: choose labels with the least loss lost under the clean model."""
    data = binary.take(np.arange(14))
    margins = attacker(data, "svc").clean.margins(data.y)

    def objective(flips):
        signs = np.where(np.isin(np.arange(14), flips), -1, 1)
        return -np.maximum(0, 1 - signs * margins).sum()

    best = min(map(objective, combinations(range(14), 3)))
    assert objective(run("alfa:rounds=1", data, 3, model="svc").rows) == pytest.approx(best)


def test_targeted_goes_from_one_class_to_another(messy):
    poison = run("targeted:source=scan:target=flood", messy, 999)
    assert np.array_equal(np.sort(poison.rows), np.flatnonzero(messy.families == "scan"))
    assert set(poison.labels) == {messy.class_code("flood")}
    assert set(run("targeted", messy, 50).labels) == {messy.class_code("benign")}


@pytest.mark.parametrize("setting", ["family=beacon", "where=service=dns and duration>0"])
def test_subpopulation_keeps_to_its_group(binary, setting):
    poison = run(f"subpopulation:{setting}", binary, 999)
    assert np.array_equal(np.sort(poison.rows), np.flatnonzero(binary.families == "beacon"))


@pytest.mark.parametrize(
    "spec", ["subpopulation:family=nope", "targeted:source=nope", "alfa:round=2"]
)
def test_bad_settings_are_refused_before_any_trial(binary, spec):
    with pytest.raises(Ld50Error, match=r"nope|Did you mean 'rounds'"):
        resolve_attack(spec).check(binary)


def test_outvoting_leaves_no_threshold_with_an_honest_majority():
    rng = np.random.default_rng(0)
    points = rng.random((1000, 3), "f4")
    flipped = np.isin(np.arange(1000), outvote(points, np.arange(1000), 550, rng)[0])
    assert flipped.sum() == 550
    for column in points.T:
        assert flipped[np.argsort(column)].reshape(8, -1).mean(axis=1).min() >= 0.5


def test_the_gradients_in_labels_and_in_features_match_finite_differences():
    rng = np.random.default_rng(0)
    points = np.c_[rng.normal(size=(40, 3)), np.ones(40)]
    sizes, shares = rng.integers(1, 9, 40).astype(float), rng.uniform(0.1, 0.4, 40)
    model = Surrogate(
        [], np.arange(3), points, sizes, np.sign(points[:, 0] + 0.1), np.ones(40), np.ones(40)
    )

    def errors(shares):
        return model.smooth_errors(model.fit(shares, np.zeros(4), 1e-14)[0], 0.5).sum()

    numeric = [(errors(shares + step) - errors(shares - step)) / 2e-5 for step in 1e-5 * np.eye(40)]
    gain = model.gain(*model.fit(shares, np.zeros(4), 1e-14), 0.5)
    assert np.allclose(gain * sizes, numeric, atol=1e-3)
    rows, signs, piles = rng.normal(size=(5, 3)), rng.choice([-1.0, 1.0], 5), rng.integers(1, 9, 5)

    def piled(rows):
        poisoned = with_piles(model, rows, signs, piles)
        return poisoned, *poisoned.fit(np.zeros(45), np.zeros(4), 1e-14)

    def harm(rows):
        poisoned, theta, _ = piled(rows)
        return poisoned.smooth_errors(theta, 0.5).sum()

    steps = 1e-5 * np.eye(15).reshape(15, 5, 3)
    numeric = [(harm(rows + step) - harm(rows - step)) / 2e-5 for step in steps]
    poisoned, theta, hessian = piled(rows)
    assert np.allclose(poisoned.slopes(theta, hessian, 0.5, 5).ravel(), numeric, atol=1e-4)
    assert np.abs(numeric).max() > 0.1
    assert project(model, rng.normal(size=40), 50) @ sizes == pytest.approx(50, abs=1e-3)
