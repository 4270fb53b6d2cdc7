"""The rules of measurement, by their numbers in docs/measurement.md. Rule 10: test_models.py."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier

import ld50
from ld50.api.assess import TrialsFailed
from ld50.attacks.registry import ATTACKS
from ld50.data.load import load
from ld50.data.options import DataOptions
from ld50.data.split import column_split, random_split
from ld50.errors import DataError
from ld50.models.registry import resolve_model
from ld50.models.victim import Threshold, Victim
from ld50.study.doses import Dose, default_doses
from ld50.study.lethal import SEARCH_ROUNDS, Bracket, crossing


def curve(result, model=0, attack=0):
    return result.summary.models[model].curves[attack]


def rng():
    return np.random.default_rng(0)


def test_1_attacks_and_models_never_see_test_rows(flows, quick):
    attacked, trained, tested = set(), set(), set()

    def attack(attacker, budget):
        assert attacker.targets is None
        attacked.update(attacker.data.table.tag)
        return ld50.Poison()

    class Model(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            trained.update(X.tag)
            return self

        def predict(self, X):
            tested.update(X.tag)
            return (X.failure_rate > 0.3).astype(int)

    flows["tag"] = rng().random(len(flows))
    quick(models=Model(), attacks=attack, repeats=1)
    assert attacked == trained and tested == set(flows.tag) - trained and len(tested) > 200
    quick(models=Model(), attacks=attack, repeats=1, stealth=True)
    assert attacked == trained  # the owner's validation rows are training rows


def test_1_other_test_rows_change_no_prediction(flows, quick):
    """Wild extra test rows of one class would move a scaler, a threshold or an attack."""
    train, test = flows[:800], flows[800:]
    wild = test[test.label != "benign"].assign(duration=1e9, service="new")
    settings = {
        "benign": "benign",
        "attacks": [name for name, kind in ATTACKS.items() if not kind.sees_targets],
        "threshold": "fpr=5%",
        "repeats": 1,
    }
    a, b = (quick(train, test=t, **settings).to_frame() for t in (test, pd.concat([test, wild])))
    assert a[["rows_poisoned", "fp", "tn"]].equals(b[["rows_poisoned", "fp", "tn"]])


def test_1_a_threshold_is_tuned_on_the_poisoned_labels(binary):
    y = np.where(np.arange(len(binary)) % 3 == 0, 0, binary.y)
    victim = Victim(resolve_model("logistic"), Threshold.parse("fpr=2%"))
    alarms = victim.fit(binary, y[None], [0])[0].predict(binary).labels
    assert 0.01 < alarms[y == 0].mean() <= 0.02
    assert alarms[binary.y == 0].mean() < 0.01


def test_2_the_split_is_stratified_and_keeps_equal_rows_together(flows):
    data = load(pd.concat([flows, flows[:300], flows[:50].assign(label="scan")]))
    split, hashes = random_split(data, rng()), data.row_hashes()
    assert not set(hashes[split.train]) & set(hashes[split.test])
    held = flows.label[np.intersect1d(split.test, flows.index)].value_counts()
    assert ((held - 0.2 * flows.label.value_counts()).abs() <= 0.5).all()


def test_2_no_pile_decides_a_score(flows):
    pile = flows[flows.label == "flood"].iloc[[0] * 5000]
    data = load(pd.concat([flows, pile]), options=DataOptions(benign="benign"))
    splits = (random_split(data, np.random.default_rng(seed)) for seed in range(99))
    split = next(split for split in splits if len(split.test) > 5000)
    assert split.weights[split.test >= len(flows)].sum() <= 1
    assert "the largest has 5,001" in split.notes[0]


def test_2_few_distinct_rows_are_split_by_row_and_say_so(quick):
    x = np.arange(400) % 4
    result = quick(pd.DataFrame({"x": x, "label": x > 1}))
    assert result.summary.data.test_rows == 80
    assert "so the split is by row" in result.summary.notes[0]


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", "%d %b %Y %H:%M"]
)
def test_2_split_by_time_tests_on_the_latest_rows(flows, form):
    hours = rng().permutation(len(flows))
    flows["seen"] = (pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")).strftime(form)
    assert sorted(hours[column_split(load(flows), "seen", rng()).test]) == list(range(960, 1200))


def test_2_dates_that_can_be_read_in_two_orders_are_refused(flows):
    flows["seen"] = np.where(flows.index % 2, "01/02/2024", "02/01/2024")
    with pytest.raises(DataError, match="YYYY-MM-DD"):
        column_split(load(flows), "seen", rng())


def test_2_split_by_group_holds_out_whole_groups(flows, binary):
    split = column_split(binary, "party", rng())
    assert not set(flows.party[split.train]) & set(flows.party[split.test])


def test_2_a_test_file_is_scored_as_given_with_its_overlap(flows, quick):
    test = pd.concat([flows[700:], flows[-1:].iloc[[0] * 100]])
    result = quick(flows[:800], test=test, benign="benign")
    assert (result.to_frame()[["tp", "fp", "tn", "fn"]].sum(axis=1) == 600).all()
    assert "100 test rows (16.7%) also in the training rows." in result.summary.notes


def test_3_nsl_kdds_difficulty_stays_out_unless_kept(shared, quick):
    files = {
        "data": shared / "nsl-kdd/KDDTrain+.txt.gz",
        "test": shared / "nsl-kdd/KDDTest+.txt.gz",
    }
    sound, leaky = (quick(**files, repeats=1, **keep) for keep in ({}, {"keep": "difficulty"}))
    assert sound.summary.models[0].metrics["accuracy"] == pytest.approx(0.754, abs=0.01)
    assert list(sound.summary.data.left_out) == ["difficulty"]
    assert leaky.summary.models[0].metrics["accuracy"] > 0.80


def test_4_dose_is_rows_over_clean_training_rows(flows, quick):
    result = quick(
        flows[:1000], test=flows[1000:], benign="benign", attacks="targeted", doses="50rows,10%,0.9"
    )
    attacks = int((flows.label[:1000] != "benign").sum())
    points = curve(result).points
    assert [(p.asked, p.rows, p.status) for p in points] == [
        (0.05, 50, "ok"),
        (0.1, 100, "ok"),
        (0.9, attacks, "exhausted"),
    ]
    assert points[1].class_share == pytest.approx(100 / attacks)


def test_4_an_attack_that_runs_out_says_so(quick):
    result = quick(attacks="random", attacker_controls="party=carrier and service=ssh")
    assert curve(result).ld50.text == f"exhausted at {curve(result).points[0].rows} rows"


def test_4_an_attack_with_no_row_to_poison_is_not_reassuring(quick):
    shown = repr(quick(attacks="targeted,backdoor", attacker_controls="label=benign"))
    assert "not measured against targeted, backdoor" in shown and "at worst" not in shown


def test_5_a_targeted_attack_that_wrecks_the_score_says_so(quick):
    result = quick(
        attacks=lambda a, b: ld50.Poison(a.best(0, b, a.data.y == 0), 1, aim=ld50.Aim(1)),
        doses="50%",
    )
    (point,) = curve(result).points
    assert point.harm.value < 0.05 and f"also costs it {point.score_lost:.0%}" in repr(result)


@pytest.mark.parametrize("rows", [300, 10_000, 125_973, 2_000_000])
def test_4_default_doses_start_from_a_few_rows(rows):
    doses = default_doses(rows)
    assert 3 <= doses[0].rows(rows) < 30 and doses[-1] == Dose(0.3)


def test_5_untargeted_harm_is_the_share_lost_above_chance(quick):
    for metric, chance in (("mcc", 0), ("balanced_accuracy", 0.5)):
        trials = quick(attacks="farthest", doses="2%,90%", metric=metric).to_frame()
        clean = trials["repeat"].map(trials[trials.dose == 0].set_index("repeat")[metric])
        assert np.allclose(trials.harm, (clean - trials[metric]) / (clean - chance))
        assert trials.harm.max() > 1  # stored raw


def test_5_targeted_harm_counts_only_rows_that_were_right(flows, quick):
    train, test = load(flows[:800], options=DataOptions(benign="benign")), flows[800:]
    rows = np.flatnonzero(train.y)[:120]
    settings = {"benign": "benign", "test": test, "repeats": 1, "doses": "120rows"}
    result = quick(
        flows[:800], attacks=lambda a, b: ld50.Poison(rows, 0, aim=ld50.Aim(1)), **settings
    )
    labels = np.array([train.y, ld50.Poison(rows, 0).relabel(train.y)])
    target = load(test, options=DataOptions(benign="benign"))
    target = target.take(target.y == 1)
    fits = resolve_model("logistic").fit(train, labels, [0, 0])
    clean, poisoned = (fitted.predict(target).labels for fitted in fits)
    assert 0 < clean.mean() < 1
    assert curve(result).points[0].harm.value == pytest.approx(1 - poisoned[clean == 1].mean())


def test_5_a_model_no_better_than_chance_has_no_harm(flows, quick):
    flows["label"] = rng().permutation(flows.label)
    result = quick(models=["logistic", DummyClassifier(strategy="uniform")])
    assert [model.status for model in result.summary.models] == ["chance", "chance"]
    assert result.to_frame().harm.isna().all()
    assert "cannot be told from chance" in repr(result)


def test_5_false_alarms_on_a_rare_class_are_large_harm(shared, quick):
    table = pd.read_csv(shared / "nsl-kdd/KDDTrain+.txt.gz", header=None)
    table = table[(table[41] == "normal") | (rng().random(len(table)) < 0.0058)]

    def frame_benign_rows(attacker, budget):
        features = attacker.data.features
        return ld50.Poison(attacker.best(0, budget, (features.service == "urp_i").to_numpy()), 1)

    clean, poisoned = quick(table, attacks=frame_benign_rows, repeats=1).to_frame().itertuples()
    assert poisoned.precision < 0.4 < 0.85 < clean.precision
    assert abs(clean.balanced_accuracy - poisoned.balanced_accuracy) < 0.03
    assert poisoned.harm > 0.35


def test_6_the_first_crossing_counts():
    doses, harm = (
        np.array([0.01, 0.03, 0.1, 0.3]),
        np.array([[0.4, 0.6, 0.2, 0.9], [0, 0, 0, 0.4]]).T,
    )
    assert crossing(doses, harm, 0.5) == pytest.approx([0.02, np.inf])
    assert crossing(doses, harm, 0.1)[0] == pytest.approx(0.0025)


@given(st.floats(0.0003, 0.28), st.sampled_from([1, 2, 8, 200]))
def test_6_the_search_comes_within_a_tenth(true, steepness):
    doses = [dose.amount for dose in default_doses(100_000)]
    for done in range(SEARCH_ROUNDS + 1):
        tried = np.sort(doses)
        harm = 0.5 + 0.5 * np.tanh(steepness * np.log(tried / true))
        bracket = Bracket.around(tried, harm, 0.5, 100_000)
        if not bracket.settled:
            doses.append(bracket.next_dose(100_000, bisect=done >= 2))
    assert bracket.estimate == pytest.approx(true, rel=0.1)


def test_6_a_search_runs_only_without_doses_and_unreached_is_never_safe(quick):
    searched = quick(attacks="targeted,random", doses=None)
    found = curve(searched).ld50
    assert any(p.searched for p in curve(searched).points) and found.low < found.dose < found.high
    assert curve(searched, attack=1).ld50.text == "> 30%" and "safe" not in repr(searched)
    coarse = curve(quick(attacks="targeted", doses="1%,25%"))
    assert len(coarse.points) == 2
    assert coarse.ld50.low <= 0.011 and coarse.ld50.high >= 0.24  # nothing is known in between
    assert curve(quick(attacks="targeted", doses="25%")).ld50.text == "<= 25%"


def test_7_repeats_redraw_and_a_deterministic_run_still_has_width(flows, quick):
    assert quick(repeats=3).to_frame().query("dose == 0").roc_auc.nunique() == 3
    fixed = quick(flows[:800], test=flows[800:], benign="benign", attacks="farthest")
    assert fixed.to_frame().query("dose > 0").harm.nunique() == 1
    harm = curve(fixed).points[0].harm
    assert harm.low + 0.02 < harm.value < harm.high - 0.02
    assert fixed.summary.data.rare_test_rows == (flows.label[800:] != "benign").sum()


def test_7_intervals_are_paired_and_match_the_binomials(flows, quick):
    settings = {"test": flows[600:], "benign": "benign", "metric": "accuracy"}
    result = quick(flows[:600], attacks=lambda a, b: ld50.Poison(), **settings)
    harm, score = curve(result).points[0].harm, result.summary.models[0].score
    assert harm.low == harm.high == 0
    expected = 2 * 1.96 * np.sqrt(score.value * (1 - score.value) / 600)
    assert score.high - score.low == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize("models", ["logistic,xgboost:n_estimators=9", "forest:n_estimators=5"])
def test_8_workers_and_order_change_no_figure(quick, models, monkeypatch):
    monkeypatch.setattr("ld50.study.workers.PATIENCE", 0)
    runs = (
        quick(models=models, attacks=attacks, doses=None, jobs=jobs).to_frame()
        for attacks, jobs in (
            ("targeted,alfa,subpopulation", 1),
            ("subpopulation,alfa,targeted", 3),
        )
    )
    a, b = (
        run.sort_values(["model", "attack", "dose", "repeat"], ignore_index=True) for run in runs
    )
    pd.testing.assert_frame_equal(a, b, check_exact=True)


def test_8_another_seed_gives_other_trials(quick):
    assert not quick(seed=1).to_frame().mcc.equals(quick(seed=2).to_frame().mcc)


def test_9_a_surrogate_is_named(quick):
    result = quick(models="tree", attacks="influence,farthest,fgsm")
    assert [c.surrogate for c in result.summary.models[0].curves] == ["logistic", None, "mlp"]
    assert "plans on a surrogate, logistic" in repr(result)


def test_9_an_attacker_of_less_knowledge_has_other_rows_or_another_model(quick):
    seen = []

    def attack(attacker, budget):
        seen.append(attacker)
        return ld50.Poison()

    for knowledge in ("full", "limited", "none"):
        result = quick(models="tree", attacks=[attack, "alfa"], knowledge=knowledge, repeats=1)
    full, limited, none = seen
    known, trained = set(limited.known.table.index), set(limited.data.table.index)
    assert full.known is None and not known & trained
    assert known | trained == set(full.data.table.index)
    assert [a.victim.model.name for a in seen] == ["tree", "tree", "logistic"]
    assert none.known is not None and "takes tree to be logistic" in repr(result)
    assert curve(result, attack=1).points[0].harm.value > 0.1


def test_11_failure_never_looks_like_safety(quick):
    def fails_when_it_matters(attacker, budget):
        if budget > 50:
            raise RuntimeError("boom")
        return ATTACKS["random"]().poison(attacker, budget)

    with pytest.raises(TrialsFailed, match="RuntimeError: boom") as failure:
        quick(models="tree", attacks=fails_when_it_matters, doses="1%,20%")
    result = failure.value.result
    assert result.to_frame().status.tolist() == ["ok"] * 4 + ["failed"] * 2
    assert result.to_frame().harm[4:].isna().all()
    assert curve(result).ld50.text == "failed"
    assert "may be weaker than shown" in repr(result)
