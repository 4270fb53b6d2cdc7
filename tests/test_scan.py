"""What a scan finds, and what it leaves alone."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, f1_score

import ld50
from ld50.data.filters import select
from ld50.data.load import load


def traffic(rows=4000, seed=2, parties=False):
    frame = ld50.synthetic_traffic(rows, seed)
    frame["label"] = np.where(frame["label"] == "benign", "benign", "attack")
    return frame if parties else frame.drop(columns="party")


def poisoned(frame, attack, dose, **options):
    made = ld50.poison(frame, attack=attack, dose=dose, **options)
    table = made.to_frame()
    return table, np.isin(range(len(table)), [row["row"] for row in made.manifest["rows"]])


def scan(table, **options):
    return ld50.scan(table, **{"jobs": 1} | options)


def flagged(result):
    return result.to_frame()["flagged"].to_numpy()


def test_an_honest_table_is_left_alone_and_is_not_called_clean():
    table = traffic()
    before, result = table.copy(), scan(table)
    assert result.summary.verdict == "nothing found" and not result.poisoned
    assert flagged(result).mean() < 0.003 and "lean" not in repr(result)
    assert result.to_frame()["reason"].str.len().min() > 5
    pd.testing.assert_frame_equal(table, before)


def test_noise_is_flagged_and_measured_but_is_no_finding():
    table, bad = poisoned(traffic(), "random", "8%")
    result = scan(table)
    assert result.summary.verdict == "noise" and result.summary.dose == pytest.approx(
        0.08, abs=0.025
    )
    assert f1_score(bad, flagged(result)) > 0.85


def test_flips_in_one_direction_are_a_finding():
    result = scan(poisoned(traffic(), "targeted", "8%")[0])
    assert result.poisoned and result.summary.one_way == "attack"


def test_planned_flips_are_found_and_described_by_true_rules():
    clean = traffic()
    table, bad = poisoned(clean, "majority", "10%")
    result = scan(table)
    rows = result.to_frame()
    assert result.poisoned and average_precision_score(bad, rows["score"]) > 0.9
    hit = bad & rows["flagged"]
    assert (rows["suggested_label"][hit] == clean["label"][hit]).all()
    assert ((rows["score"] >= 0.5) == rows["flagged"]).all()
    group = result.summary.groups[0]
    meets = select(load(table), group.rule) & (table["label"] == group.label)
    assert meets.sum() == group.matching and bad[meets].mean() > 0.8
    assert len(result.cleaned()) + len(result.removed()) == len(table)
    mended = scan(table, relabel=True).cleaned()
    assert (mended["label"] == clean["label"]).mean() > 0.96


def test_the_same_seed_gives_the_same_scan_on_any_number_of_cores():
    table = poisoned(traffic(1500, parties=True), "farthest", "10%", source="party")[0]
    one, two = (scan(table, source="party", jobs=jobs) for jobs in (1, 2))
    pd.testing.assert_frame_equal(one.to_frame(), two.to_frame())
    assert one.summary == two.summary and one.questions().equals(two.questions())


@pytest.mark.parametrize("slips", [0, 0.03])
def test_review_finds_a_family_that_was_flipped_whole(slips):
    truth, rng = traffic()["label"].to_numpy(), np.random.default_rng(0)
    bad = ld50.synthetic_traffic(4000, 2)["label"].isin(["brute-force", "beacon"]).to_numpy()
    asked = []

    def analyst(questions):
        asked.extend(questions["row"])
        said, luck = truth[questions["row"]].astype(object), rng.random(len(questions))
        said[luck < slips] = np.where(said[luck < slips] == "benign", "attack", "benign")
        return np.where(luck > 1 - 3 * slips, None, said)

    result = scan(traffic().assign(label=np.where(bad, "benign", truth)), answer=analyst)
    assert result.poisoned and "review" in result.summary.grounds
    assert f1_score(bad, flagged(result)) > (0.8 if slips else 0.9)
    assert len(asked) == len(set(asked)) <= 250


def test_review_can_call_a_table_clean_and_says_when_to_stop():
    table = traffic()
    result = scan(table, answer=lambda asked: table["label"][asked["row"]], rounds=9)
    assert result.summary.verdict == "clean" and not flagged(result).any()
    assert result.summary.review.answers == 200 and "no longer help" in repr(result)


@pytest.mark.parametrize("attack", ["backdoor", "clean-backdoor"])
def test_a_trigger_is_named(attack):
    trigger = "bytes_out=7777 and flows_per_minute=301"
    table, bad = poisoned(traffic(), f"{attack}:trigger={trigger}", "0.5%")
    result = scan(table)
    assert result.poisoned and flagged(result)[bad].all()
    assert result.summary.groups[0].rule == trigger.replace("=", " = ")
    # What the trusted rows have too is no trigger.
    assert not scan(table, trusted=table.sample(frac=1, random_state=0)).poisoned


def test_trusted_rows_expose_a_flipped_family_and_excuse_a_new_one():
    now, earlier = ld50.synthetic_traffic(4000, 3), ld50.synthetic_traffic(4000, 4)
    options = {"benign": "benign", "drop": "party"}
    bad = now["label"] == "exfiltration"
    result = scan(now.assign(label=now["label"].mask(bad, "benign")), trusted=earlier, **options)
    assert result.summary.grounds == ["trusted"] and f1_score(bad, flagged(result)) > 0.8
    drift = scan(now, trusted=earlier[earlier["label"] != "brute-force"], **options)
    assert drift.summary.verdict == "new traffic" and drift.summary.new_families == ["brute-force"]
    assert flagged(drift)[now["label"] == "brute-force"].mean() < 0.05
    assert scan(now, trusted=earlier, **options).summary.verdict == "clean"


def test_rows_of_a_trusted_filter_are_never_flagged():
    table, _ = poisoned(traffic(2000, parties=True), "random", "10%", source="party")
    rows = scan(table, trusted="party=factory", drop="party").to_frame()
    assert not rows["flagged"][table["party"] == "factory"].any() and rows["flagged"].any()


@pytest.mark.parametrize("attack", ["random", "nearest", "backdoor"])
def test_the_poisoner_is_named(attack):
    options = {"source": "party", "attacker_controls": "party=carrier"}
    table, bad = poisoned(traffic(parties=True), attack, "4%", **options)
    result = scan(table, source="party")
    assert [s.name for s in result.summary.sources if s.verdict == "accused"] == ["carrier"]
    assert f1_score(bad, flagged(result)) > 0.8 and "sent by carrier" in repr(result)


def test_a_source_that_differs_or_sends_one_class_is_not_accused():
    table = ld50.synthetic_traffic(4000, 5)
    table.loc[table["label"] == "exfiltration", "party"] = "honeypot"
    table.loc[(table["label"] == "benign") & (table.index % 4 == 0), "party"] = "office"
    result = scan(table, source="party", benign="benign")
    assert {source.verdict for source in result.summary.sources} == {"not accused"}


def test_a_rare_class_is_thinned_only_by_answers():
    table = traffic(6000)
    table = table[(table["label"] == "benign") | (table.index % 40 == 0)].reset_index(drop=True)
    wrong = table.index[(table["label"] == "benign") & (table.index % 50 == 1)]
    table.loc[wrong, "label"] = "attack"
    result = scan(table)
    assert not flagged(result)[table["label"] == "attack"].any() and result.summary.held > 40
    assert result.questions()["row"].isin(wrong).mean() > 0.5
    answered = scan(table, reviewed={wrong[0]: "benign"})
    assert list(np.flatnonzero(flagged(answered) & (table["label"] == "attack"))) == [wrong[0]]


def test_a_far_pile_is_pointed_out():
    table = traffic()
    pile = table.iloc[[0] * 60].assign(
        service="dns", protocol="tcp", state="refused", packets=9000, bytes_in=0, failure_rate=1.0
    )
    pile["duration"] = 900 + np.arange(60) / 100
    reasons = scan(pd.concat([table, pile], ignore_index=True)).to_frame()["reason"]
    assert reasons[len(table) :].str.contains("pile|trigger").all()


def test_many_classes_with_missing_cells(flows):
    flows["duration"] = flows["duration"].mask(flows.index % 7 == 0)
    truth = flows["label"].copy()
    bad = (flows.index % 12 == 0) & (truth == "flood")
    rows = scan(flows.assign(label=truth.mask(bad, "benign"))).to_frame()
    assert average_precision_score(bad, rows["score"]) > 0.7


@pytest.mark.parametrize("seed", range(8))
def test_odd_tables_give_a_score_for_every_row(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(20, 90))
    columns = {
        "flag": rng.integers(2, size=size),
        "word": rng.choice(["a", "b", None], size),
        "huge": np.where(rng.random(size) < 0.3, np.nan, rng.normal(size=size) * 1e30),
        "few": rng.integers(3, size=size) * 0.5,
    }
    table = pd.DataFrame(
        {name: columns[name] for name in rng.permutation([*columns])[: 1 + seed % 4]}
    )
    table["label"] = ["x", "y", *rng.choice(["x", "y", "z"][: 2 + seed % 2], size - 2)]
    table["who"] = rng.choice(["p", "q"], size)
    result = scan(table, source="who", answer=lambda asked: asked["label"], rounds=2, review=7)
    assert result.to_frame()["score"].between(0, 1).sum() == size and result._repr_html_()


def test_nsl_kdd_beside_confident_learning(shared):
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import cross_val_predict

    data = load(shared / "nsl-kdd" / "KDDTrain+.txt.gz").take(np.arange(8000))
    table, bad = poisoned(data.original().assign(label=data.y), "farthest", "10%")
    model, x = (
        HistGradientBoostingClassifier(max_iter=20),
        table.select_dtypes("number").iloc[:, :-1],
    )
    doubt = abs(
        table["label"]
        - cross_val_predict(model, x, table["label"], cv=3, method="predict_proba")[:, 1]
    )
    ours = average_precision_score(bad, scan(table).to_frame()["score"])
    assert ours > max(0.7, 1.5 * average_precision_score(bad, doubt))
