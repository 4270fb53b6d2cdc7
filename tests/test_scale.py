"""Samples, time limits, memory, and equal rows folded into weights."""

import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, ClassifierMixin

import ld50
from ld50.data import sample, stream
from ld50.data.load import load
from ld50.data.options import DataOptions
from ld50.models.folding import Folding
from ld50.models.registry import resolve_model
from ld50.study import memory
from ld50.units import parse_duration


@pytest.fixture(scope="module")
def large():
    flows = ld50.synthetic_traffic(6000)
    flows.loc[[17, 3000, 5999], "label"] = "rare"
    return flows


@pytest.mark.parametrize("form", ["frame", "pair", "t.csv", "t.parquet", "two files"])
def test_a_sample_is_the_same_rows_in_any_form(large, tmp_path, monkeypatch, form):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stream, "BLOCK_ROWS", 700)
    monkeypatch.setattr("ld50.data.delimited.BLOCK_BYTES", 50_000)
    large.to_csv("t.csv", index=False, sep=";", decimal=",")
    large.to_parquet("t.parquet")
    large[:2500].to_csv("a.csv", index=False)
    large[2500:].iloc[:, ::-1].rename(columns=str.upper).to_csv("b.csv", index=False)
    given = {
        "frame": (large,),
        "pair": (large.drop(columns="label"), large.label),
        "two files": (["a.csv", "b.csv"],),
    }
    data = load(*given.get(form, (form,)), options=DataOptions(sample=500))
    rows = data.table.index
    assert rows.equals(load(large, options=DataOptions(sample=500)).table.index)
    assert len(rows) == 500 and {17, 3000, 5999} <= set(rows) and data.origin.sampled_from == 6000
    assert list(data.families) == list(large.label[rows])
    assert np.allclose(data.table.duration, large.duration[rows])
    assert "sample of 500 of the 6,000 rows" in data.origin.notes[0]


@given(
    st.lists(st.integers(1, 400), min_size=1, max_size=6), st.integers(20, 300), st.integers(1, 500)
)
def test_a_draw_keeps_each_label_and_ignores_the_blocks(counts, size, step):
    labels = pd.Series(np.repeat(list("abcdef")[: len(counts)], counts))
    whole, parts = sample.Draw(size), sample.Draw(size)
    whole.offer(labels)
    for start in range(0, len(labels), step):
        parts.offer(labels[start : start + step])
    rows = whole.finish()
    assert np.array_equal(rows, parts.finish()) and len(rows) == min(size, len(labels))
    kept = labels[rows].value_counts().sort_index()
    assert (kept >= np.minimum(counts, size // 2 // len(counts))).all()


def test_a_sample_of_all_the_rows_is_no_sample(quick):
    assert quick(sample=5000).summary.models == quick().summary.models


@pytest.mark.parametrize(
    "name",
    [
        "logistic",
        "logistic:class_weight=balanced",
        "xgboost",
        "xgboost:class_weight=3",
        "tree",
        "svc",
    ],
)
def test_folded_rows_give_the_same_model(name, flows, monkeypatch):
    rng = np.random.default_rng(0)
    piled = flows.iloc[np.append(np.arange(400), rng.integers(30, size=1600))]
    test = load(flows, options=DataOptions(benign="benign"))
    y = rng.permutation(2000) < 200
    said = []
    for folds in (True, False):
        train = load(piled, options=DataOptions(benign="benign"))
        assert len(Folding.of(train).rows) == 430
        if not folds:
            monkeypatch.setattr(Folding, "of", lambda train: None)
        said.append(resolve_model(name).fit(train, (train.y ^ y)[None], [0])[0].predict(test))
    assert (said[0].labels == said[1].labels).mean() >= 0.99


def test_workers_fit_the_memory_and_too_large_a_table_is_refused(quick, monkeypatch):
    monkeypatch.setattr(memory, "needs", lambda plan: (1e9, 2e9))
    monkeypatch.setattr(memory, "available", lambda: 5.5e9)
    with pytest.warns(UserWarning, match="Using 2 of 8 cores"):
        quick(jobs=8)
    monkeypatch.setattr(memory, "available", lambda: 1e9)
    with pytest.raises(ld50.Ld50Error, match="Give --sample 200"):
        quick()


class Ticking(ClassifierMixin, BaseEstimator):
    """Each fit takes a second of the test's own clock."""

    now = 0

    def fit(self, X, y):
        Ticking.now += 1
        self.cut_ = X.failure_rate[y == 1].mean()
        self.is_rising_ = self.cut_ > X.failure_rate.mean()
        return self

    def predict(self, X):
        return ((X.failure_rate > self.cut_) == self.is_rising_).astype(int)


@pytest.mark.parametrize(
    ("limit", "repeats", "doses"), [(4, 1, [0.1]), (6, 1, [0.05, 0.1]), (19, 2, [0.01, 0.05, 0.1])]
)
def test_a_time_limit_gives_a_whole_report(quick, monkeypatch, tmp_path, limit, repeats, doses):
    monkeypatch.setattr(time, "monotonic", lambda: Ticking.now)
    study = {"models": Ticking(), "attacks": "random,targeted", "doses": "1%,5%,10%", "repeats": 4}
    started = Ticking.now
    summary = quick(**study, time_limit=f"{limit}s", out=tmp_path, require_ld50="1%").summary
    assert (summary.gate.status == "passed") == (len(doses) == 3)
    assert Ticking.now - started <= limit and summary.settings.repeats == repeats
    assert [[p.asked for p in curve.points] for curve in summary.models[0].curves] == [doses] * 2
    assert "time limit ended the study" in (tmp_path / "report.html").read_text()


def test_a_time_limit_that_is_not_reached_changes_nothing(quick):
    study = {"attacks": "targeted", "doses": None, "defenses": "outlier", "stealth": True}
    limited = quick(**study, time_limit="1h", fresh=True).summary
    assert limited.models == quick(**study).summary.models
    assert not limited.settings.cut_short and not limited.reused


def test_no_time_at_all_is_never_a_pass(quick):
    result = quick(models="logistic,tree", defenses="knn", time_limit=0.001, require_ld50="1%")
    assert [model.status for model in result.summary.models] == ["ok", "skipped"]
    assert result.exit_status == 3 and "random" in result.summary.untried["attacks"]
    assert "time limit came first" in repr(result) + result._repr_html_()


def test_durations():
    texts = ("90", "90s", "1.5m", "1h 30min", "2 hours", "m", "10x", "-1s", "1 2")
    assert [parse_duration(t) for t in texts] == [90, 90, 90, 5400, 7200, None, None, None, None]


def test_xgboost_in_parts_is_the_same_model(binary, monkeypatch):
    def said():
        rows = binary.take(np.arange(len(binary)))
        return resolve_model("xgboost:class_weight=2").fit(rows, rows.y[None], [0])[0].predict(rows)

    whole = said()
    monkeypatch.setattr("ld50.models.boosting.CELLS_AT_ONCE", 5000)
    assert (said().labels == whole.labels).mean() >= 0.99


def test_a_sampled_file_is_repaired_like_a_whole_one(flows, tmp_path):
    text = flows.to_csv(index=False)
    (tmp_path / "cut.csv").write_text("A title\n" + text.rpartition(",")[0] + ",beni")
    (tmp_path / "trailing.csv").write_text(
        flows.loc[:, "duration":].to_csv(index=False, header=False).replace("\n", ",\n")
    )
    flows.rename(columns={"packets": " packets"}).astype({"service": "category"}).to_parquet(
        tmp_path / "t.parquet"
    )
    for path in tmp_path.iterdir():
        whole, part = (load(path, options=DataOptions(sample=size)) for size in (None, 300))
        assert part.classes == whole.classes and set(whole.origin.notes) < set(part.origin.notes)
        assert part.original().dtypes.astype(str).equals(whole.original().dtypes.astype(str))


def test_a_sample_is_scored_by_the_whole_tables_shares(quick):
    flows = ld50.synthetic_traffic(20_000)
    flows = flows[(flows["label"] == "benign") | (flows.index % 12 == 0)]
    trial = quick(flows, benign="benign", sample=1000).to_frame().iloc[0]
    share = (trial.tp + trial.fn) / (trial.tp + trial.fn + trial.fp + trial.tn)
    assert share == pytest.approx((flows["label"] != "benign").mean(), rel=0.1)


def test_an_attack_that_runs_out_of_a_samples_rows_passes_no_gate(quick):
    few = {"attacker_controls": "party=carrier and service=dns", "require_ld50": "100rows"}
    gate = quick(sample=600, doses="100rows", **few).summary.gate
    assert gate.status == "undecided" and "ran out of rows on the sample" in gate.reasons[0]
