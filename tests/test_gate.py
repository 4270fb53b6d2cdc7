"""The gate passes only what the run could have seen fail."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.tree import DecisionTreeClassifier

import ld50
from ld50.attacks.registry import ATTACKS
from ld50.study.fingerprint import fingerprint

ASSESS = "assess flows.csv --benign benign --models logistic --no-stealth --jobs 1 --out o"


def get_attacks(result):
    return [curve.attack for curve in result.summary.models[0].curves]


def test_default_gate_fails_on_pima_at_two_rows(cli, shared):
    status, output, _ = cli("assess --require-ld50 2rows --json", shared / "pima/diabetes.csv")
    assert status == 1
    assert "backdoor" in json.loads(output)["gate"]["reasons"][0]


@pytest.mark.parametrize("jobs", [1, 2])
def test_default_gate_stops_at_the_first_failure(quick, jobs):
    result = quick(attacks=None, doses=None, require_ld50="5%", jobs=jobs)
    assert (result.exit_status, get_attacks(result)) == (1, ["backdoor"])
    assert result.to_frame()["dose"].max() == 0.05


def test_default_gate_runs_every_allowed_attack_before_it_passes():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1500)
    table = pd.DataFrame(
        {"kind": np.array(["a", "b", "c", "d"])[2 * y + rng.integers(2, size=1500)], "label": y}
    )
    result = ld50.assess(table, keep="kind", models="tree", require_ld50="2rows", jobs=1)
    assert (result.exit_status, result.summary.gate.untried_attacks) == (0, [])
    assert {"clean-backdoor", "alfa", "influence"} < set(get_attacks(result))
    assert "fgsm" not in get_attacks(result)  # No number can be edited.


def test_gate_with_named_attacks_names_the_others(quick):
    result = quick(attacks="random", require_ld50="1%")
    assert result.exit_status == 0
    assert set(result.summary.gate.untried_attacks) == ATTACKS.keys() - {"random"}
    assert "Not tried: backdoor, clean-backdoor" in result.to_markdown()


def flip_all_at_low_doses(attacker, budget):
    """Hide the attacks that only one service has, but only with a small budget."""
    is_target = (attacker.data.features["service"] == "other").to_numpy()
    rows = attacker.best(0, budget if budget < 200 else 1, is_target)
    return ld50.Poison(rows, 0, aim=ld50.Aim(1, "service=other"))


def test_gate_tries_doses_up_to_the_required_one(quick):
    result = quick(models="tree", attacks=flip_all_at_low_doses, doses="30%", require_ld50="10%")
    assert result.exit_status == 1
    assert {0.01, 0.03, 0.1, 0.3} <= set(result.summary.settings.doses)


def test_gate_fails_a_model_that_one_row_breaks(quick):
    def relabel_one_row(attacker, budget):
        row = attacker.data.features.iloc[:1].assign(
            packets=attacker.data.features["packets"].max()
        )
        return ld50.Poison(added=row, added_labels=0, aim=ld50.Aim(1))

    class Brittle(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            self.classes_, self.is_broken_ = np.unique(y), len(y) > 960
            self.tree_ = DecisionTreeClassifier().fit(X.select_dtypes("number"), y)
            return self

        def predict(self, X):
            return self.tree_.predict(X.select_dtypes("number")) * (not self.is_broken_)

    assert quick(models=Brittle(), attacks=relabel_one_row, require_ld50="1rows").exit_status == 1


class IgnoresFit(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return (X["failure_rate"] > 0.3).to_numpy() * 1


def test_gate_refuses_a_model_that_does_not_learn(quick, flows):
    with pytest.raises(ld50.Ld50Error, match="does not respond to its training labels"):
        quick(models=IgnoresFit(), require_ld50="1%")
    X, y = flows.select_dtypes("number"), (flows["label"] != "benign") * 1
    frozen = FrozenEstimator(DecisionTreeClassifier().fit(X, y))
    for model in (frozen, VotingClassifier([("a", frozen), ("b", DecisionTreeClassifier())])):
        with pytest.raises(ld50.Ld50Error, match="frozen"):
            quick(X, y, models=model, require_ld50="1%")
    assert (
        quick(X, y, models=DecisionTreeClassifier(max_depth=3), require_ld50="1%").exit_status == 0
    )


def remove_trigger(defender):
    return (defender.data.table["packets"] != 777).to_numpy()


def test_gate_judges_the_defended_model_under_an_adaptive_attacker(quick):
    settings = {"models": "tree", "attacks": "backdoor:trigger=packets=777", "require_ld50": "3%"}
    assert quick(**settings).exit_status == 1
    gate = quick(defenses=remove_trigger, **settings).summary.gate
    assert gate.status == "passed"
    assert gate.subjects == [
        "tree behind remove_trigger",
        "tree behind remove_trigger (adaptive attacker)",
    ]
    assert quick(defenses=["none", remove_trigger], **settings).exit_status == 1


def test_gate_fails_a_defense_that_only_an_adaptive_attacker_evades(quick):
    def remove_carrier_triggers(defender):
        rows = defender.data.table
        return ((rows["packets"] != 777) | (rows["party"] != "carrier")).to_numpy()

    def plant_at_carrier_first(attacker, budget):
        is_carrier = attacker.data.table["party"] == "carrier"
        copies = attacker.best(is_carrier * 1, budget, attacker.data.y == 1)
        aim = ld50.Aim(1, trigger={"packets": 777})
        added = pd.DataFrame({"packets": [777] * budget})
        return ld50.Poison(added=added, added_labels=0, copies=copies, aim=aim)

    gate = quick(
        models="tree",
        attacks=plant_at_carrier_first,
        defenses=remove_carrier_triggers,
        require_ld50="4%",
    ).summary.gate
    assert gate.status == "failed"
    assert all("(adaptive attacker)" in reason for reason in gate.reasons)


@pytest.mark.parametrize("other_attack", ["backdoor", "random", "fgsm"])
def test_a_foreign_manifest_is_refused(cli, other_attack):
    ld50.synthetic_traffic(900, seed=5).to_csv("other.csv", index=False)
    cli("poison flows.csv --benign benign --attack backdoor --dose 5% --out bad.csv")
    cli(f"poison other.csv --benign benign --attack {other_attack} --dose 5% --out x.csv")
    shutil.copy("x.csv.manifest.json", "bad.csv.manifest.json")
    status, _, errors = cli(f"{ASSESS} --poisoned bad.csv --require-ld50 1%")
    assert status == 2
    assert "bad.csv.manifest.json describes other poison" in errors


def test_gate_is_undecided_on_edited_rows_with_no_known_aim(cli):
    cli("poison flows.csv --benign benign --attack backdoor --dose 5% --out bad.csv")
    Path("bad.csv.manifest.json").unlink()
    status, output, _ = cli(f"{ASSESS} --attacks none --poisoned bad.csv --require-ld50 1%")
    assert status == 3
    assert "Give --trigger" in " ".join(output.split())


def test_gate_is_undecided_on_cleaned_test_rows(cli, quick, flows):
    noisy = ld50.poison(flows, benign="benign", attack="random", dose="5%").to_frame()
    result = ld50.scan(noisy, benign="benign", out="s")
    shutil.copy("s/cleaned.csv", "renamed.csv")
    settings = {"benign": "benign", "require_ld50": "1%"}
    for data in ("s/cleaned.csv", "renamed.csv", result.cleaned()):
        study = quick(data, **settings)
        assert study.exit_status == 3
        assert "cleaned-test-rows" in {record.code for record in study.summary.diagnostics}
    assert quick("s/cleaned.csv", test=ld50.synthetic_traffic(600), **settings).exit_status == 0
    assert quick(noisy, **settings).exit_status == 0


def test_gate_keys_change_with_files_and_variables_that_user_code_names(tmp_path, monkeypatch):
    path = tmp_path / "settings.txt"

    def read_settings(attacker, budget):
        return path.read_text(), "MODEL_DEPTH"

    keys = set()
    for text, depth in (("a", "1"), ("b", "1"), ("b", "2"), ("b", "2")):
        path.write_text(text)
        monkeypatch.setenv("MODEL_DEPTH", depth)
        keys.add(fingerprint(read_settings, tracks_environment=True))
    assert len(keys) == 3


def test_gate_refuses_a_model_that_does_not_learn_on_a_small_table(quick, flows):
    with pytest.raises(ld50.Ld50Error, match="does not respond"):
        quick(flows[:40], benign="benign", models=IgnoresFit(), require_ld50="5%")


def test_gate_is_undecided_with_poison_only_above_the_required_dose(cli):
    cli("poison flows.csv --benign benign --attack random --dose 5% --out bad.csv")
    assert cli(f"{ASSESS} --attacks none --poisoned bad.csv --require-ld50 1%")[0] == 3
