"""The four reproductions, on small cuts of their data; and what the engine has for them."""

import gzip
import json
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

import ld50
from ld50.papers import arms, ledger, pima, supply_chain
from ld50.study.summary import Estimate

COLUMNS = ["model", "attack", "dose", "metric", "published", "as_published", "sound"]


@pytest.fixture
def kdd(shared, tmp_path):
    for name in ("KDDTrain+.txt", "KDDTest+.txt"):
        with gzip.open(shared / "nsl-kdd" / f"{name}.gz", "rt") as lines:
            (tmp_path / name).write_text("".join(islice(lines, 1500)))
    return tmp_path


def figures(result, metric="accuracy"):
    return result.to_frame().query("metric == @metric").set_index(["model", "attack", "dose"])


def test_pima_falls_as_published_and_less_when_done_soundly(cli, shared, monkeypatch):
    monkeypatch.setenv("LD50_DATA", str(shared))
    monkeypatch.setattr(pima, "CLEAN_REPEATS", 2)
    status, out, _ = cli("reproduce pima --repeats 2 --jobs 1 --out o")
    table = pd.read_csv("o/comparison.csv")
    assert status == 0 and "UNSOUND" in out and list(table)[:7] == COLUMNS
    assert (table.sound_low < table.sound).all() and len(table) == 44
    means = table.groupby("dose")[COLUMNS[4:]].mean()
    falls = means.iloc[0] - means
    assert abs(means.as_published - means.published).mean() < 0.05
    assert falls.sound.iloc[-1] < 0.6 * falls.as_published.iloc[-1]
    assert len(json.loads(Path("o/summary.json").read_text())["claims"]) == 3


def test_pimas_ranges_hold_the_rows_that_the_paper_counts(shared):
    counts = [
        ld50.poison(shared / "pima/diabetes.csv", attack=attack, dose=1).manifest["rows_poisoned"]
        for attack in pima.ATTACKS.values()
    ]
    assert counts == [16, 31, 47, 62, 77, 93, 109, 124, 141, 157]


def test_supply_chain(kdd, monkeypatch):
    monkeypatch.setattr(
        supply_chain, "NETWORK", "mlp:widths=8:epochs=9:batch_size=64:validation=0.2"
    )
    monkeypatch.setattr(supply_chain, "SAMPLE", 500)
    result = ld50.reproduce("supply-chain", kdd, repeats=1, jobs=1, out=kdd / "o")
    clean = figures(result).xs("none", level="attack")
    assert (clean.as_published - clean.sound).mean() > 0.02  # the leak
    assert clean.published["svc-fast"].item() == 0.8468 and len(result.comparison.claims) == 5
    page = (kdd / "o/report.html").read_text()
    for figure in ("loss by epoch", "Decision regions", "Correlation between", "against svc"):
        assert figure in page


def test_deepfool(shared, tmp_path, monkeypatch):
    monkeypatch.setattr("ld50.models.mlp.MLP.epochs_for", lambda self, rows: 12)
    monkeypatch.setattr("ld50.papers.deepfool.ROWS", 1500)
    result = ld50.reproduce("deepfool", shared, repeats=1, jobs=1)
    assert figures(result).published.tolist() == [0.999, 0.998, 0.995, 0.992, 0.932]
    assert figures(result).as_published.iloc[0] > 0.8 and figures(result, "mse").sound.notna().all()
    assert "lack Source Port, Inbound" in result.comparison.as_published[1]


def test_ledger(kdd, monkeypatch):
    monkeypatch.setattr(ledger, "BATCHES", (1, 3))
    monkeypatch.setattr(ledger, "BATCH_ROWS", (10, 100))
    result = ld50.reproduce("ledger", kdd / "KDDTrain+.txt", jobs=1)
    sound = figures(result).sound
    clean = sound["xgboost, ledger", "none", 0]
    assert sound["xgboost, ledger", "random", 0.2] == clean
    assert sound["xgboost, plain store", "random", 0.2] < clean - 0.02
    assert sound["xgboost, ledger", "signed", 0.2] < clean - 0.02
    assert "240 missing, 240 inserted" in result.comparison.asides[0].cells[3][1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pima", "Run `ld50 fetch pima`"),
        ("deepfool", "Download it from"),
        ("ledger --data .", "Run `ld50 fetch nsl-kdd`"),
        ("pima --data nowhere", "there is no nowhere"),
        ("pima --data flows.csv", "is not the Pima"),
        ("supply-chain --data flows.csv", "KDDTest+"),
        ("deepfool --data flows.csv", "lacks most of the paper's features"),
        ("pimma", "Did you mean 'pima'?"),
    ],
)
def test_missing_or_other_data_says_how_to_get_it(cli, monkeypatch, line, message):
    monkeypatch.setenv("LD50_DATA", "empty")
    status, _, errors = cli(f"reproduce {line}")
    assert status == 2 and message in errors


def test_a_verdict_needs_the_whole_interval():
    down, unsure, up = (Estimate(value=v, low=v - 1, high=v + 1) for v in (-2, -0.5, 2))
    assert [arms.negative(each) for each in ([down], [down, unsure], [unsure, up])] == [
        "holds",
        "cannot be told",
        "does not hold",
    ]
    assert arms.minus(up, down).low == pytest.approx(4 - 2**0.5)


def test_ordinal_codes_are_scikit_learns(quick, flows):
    test = ld50.synthetic_traffic(600, seed=5).replace({"ssh": "unseen"})
    coder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    texts = make_column_selector(dtype_exclude="number")
    peer = make_pipeline(
        make_column_transformer((coder, texts), remainder="passthrough"),
        StandardScaler(),
        LogisticRegression(tol=1e-8),
    )
    ours, theirs = (
        quick(test=test, **settings).to_frame().mse
        for settings in ({"categories": "ordinal"}, {"models": peer})
    )
    assert np.allclose(ours, theirs, atol=1e-3)


def test_a_range_flips_those_rows_and_a_geometric_distance_is_a_length(flows):
    made = ld50.poison(flows, benign="benign", attack="range:rows=5-7+20", dose=1)
    assert [row["row"] for row in made.manifest["rows"]] == [5, 6, 7, 20]
    x = np.random.default_rng(0).normal(size=(2000, 2))
    near = ld50.poison(x, x[:, 0] > 0, attack="nearest:within=0.5:geometric=true", dose=1)
    assert near.manifest["rows_poisoned"] == pytest.approx((abs(x[:, 0]) < 0.5).sum(), rel=0.05)
