import json
import re
from pathlib import Path

import pandas as pd
import pytest

from ld50.attacks.registry import ATTACKS
from ld50.defenses.registry import DEFENSES
from ld50.models.registry import MODELS

QUICK = "assess flows.csv --benign benign --models logistic --attacks targeted --repeats 2"
COLUMNS = (
    "dataset model attack goal defense dose repeat seed status rows_poisoned harm attack_success "
    "accuracy balanced_accuracy precision recall f1 fpr mcc roc_auc average_precision mse "
    "tp fp tn fn"
)


def test_assess_prints_its_findings_and_writes_its_files(cli):
    status, out, errors = cli(QUICK, "--out", "o")
    summary, trials = json.loads(Path("o/summary.json").read_text()), pd.read_csv("o/trials.csv")
    curve = summary["models"][0]["curves"][0]
    assert (status, errors) == (0, "")
    assert f"{curve['ld50']['rows']} poisoned rows ({curve['ld50']['text']})" in out
    assert list(trials.columns) == COLUMNS.split()
    means = trials[trials.dose > 0].groupby("dose").harm.mean()
    assert means.tolist() == pytest.approx([point["harm"]["value"] for point in curve["points"]])
    assert Path("o/report.html").read_text().count("<circle") == 7 * len(curve["points"])
    assert json.loads(cli(QUICK, "--out", "o", "--json")[1])["models"] == summary["models"]


def test_report_comes_from_the_record_alone(cli):
    out = cli(QUICK, "--out", "o")[1]
    page = Path("o/report.html").read_text()
    for name in ("flows.csv", "o/report.html", "o/summary.json", "o/trials.csv"):
        Path(name).unlink()
    assert cli("report o")[1] == out and Path("o/report.html").read_text() == page


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("assess nope.csv", "There is no file nope.csv"),
        ("assess flows.csv --label lable", "Did you mean 'label'?"),
        ("assess flows.csv --benign ok", "No row of 'label' is 'ok'"),
        ("assess flows.csv --models xgbost", "Did you mean 'xgboost'?"),
        ("assess flows.csv --models tree:depth=2", "has no setting 'depth'"),
        ("assess flows.csv --models logistic:C=-1", "greater than 0"),
        ("assess flows.csv --models no.such.model", "Cannot load the model"),
        ("assess flows.csv --models os.sep", "is not a classifier"),
        ("assess flows.csv --models tree,tree", "each once"),
        ("assess flows.csv --attacks flip", "There is no attack 'flip'"),
        ("assess flows.csv --metric acc", "There is no metric 'acc'"),
        ("assess one.csv", "has one class, 'benign'"),
        ("assess flows.csv --test one.csv", "need two classes"),
        ("assess flows.csv --doses 5", "not between 0 and 100%"),
        ("assess flows.csv --doses -1%", "not between 0 and 100%"),
        ("assess flows.csv --doses 5000rows", "more than the"),
        ("assess flows.csv --repeats 0", "must be 1 or more"),
        ("assess flows.csv --test other.csv", "lacks columns that flows.csv has: service"),
        ("assess flows.csv --threshold 0.3", "needs two classes"),
        ("assess flows.csv --attacker-controls party=nobody", "no row matches"),
        ("assess flows.csv --poisoned flows.csv", "it has no poison"),
        ("assess flows.csv --out flows.csv", "Cannot make the folder"),
        ("assess flows.csv --out .", "would be lost"),
        ("poison flows.csv --attack random --dose 1% --out o.doc", "Cannot write o.doc"),
        ("poison flows.csv --attack random --dose 1% --out one.csv", "would be lost"),
        ("assess flows.csv --trigger packets=3", "goes with --poisoned"),
        ("assess flows.csv --knowledge some", "Choose from: full"),
        ("report nowhere", "There is no"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(cli, flows, line, message):
    flows[flows.label == "benign"].to_csv("one.csv", index=False)
    flows.rename(columns={"service": "port"}).to_csv("other.csv", index=False)
    Path("report.html").write_text("mine")
    status, out, errors = cli(line)
    assert (status, out, errors.count("\n")) == (2, "", 1) and message in errors
    assert not Path("ld50-results").exists()


def test_a_model_that_throws_gets_one_message_and_finished_trials_are_kept(cli):
    Path("throws.py").write_text(
        "class Model:\n    def fit(self, X, y): raise KeyError('port')\n    predict = fit\n"
    )
    status, out, errors = cli(QUICK, "--models", "throws.Model", "--jobs", 1)
    assert (status, errors.count("\n")) == (2, 1)
    assert "'throws.Model' failed: KeyError: 'port' (throws.py, line 2)" in errors
    assert "throws.Model was not measured: it failed" in out
    trials = pd.read_csv("ld50-results/flows/trials.csv")
    assert f"{(trials.status != 'failed').sum()} reused" in cli(QUICK)[1]


def test_a_worker_that_dies_gets_one_message(cli, monkeypatch):
    monkeypatch.setattr("ld50.study.workers.PATIENCE", 0)
    Path("dies.py").write_text(
        "import os\nclass Model:\n    def fit(self, X, y): os._exit(9)\n    predict = fit\n"
    )
    status, _, errors = cli("assess flows.csv --models dies.Model --jobs 2")
    assert status == 2 and "A worker died while fitting dies.Model" in errors


def test_a_plan_that_would_take_hours_says_so_first(shared, quick):
    def stop(message):
        raise InterruptedError(message)

    with pytest.raises(InterruptedError, match=r"about \d+ (hours|days).*svc.*use svc-fast"):
        quick(shared / "nsl-kdd/KDDTrain+.txt.gz", models="svc", doses=None, on_warning=stop)


def test_progress_rises_to_the_end(quick):
    seen = []
    result = quick(attacks="random,targeted", on_progress=lambda *state: seen.append(state))
    assert seen == sorted(seen) and seen[-1] == (1, len(result.to_frame()))


def test_list_shows_every_component(cli):
    assert [entry["name"] for entry in json.loads(cli("list --json")[1])] == [
        *MODELS,
        *ATTACKS,
        *DEFENSES,
    ]
    assert all(name in cli("list")[1] for name in ("svc-fast", "majority"))


def test_users_text_stays_text(cli, flows):
    name = "=<script>[red]\x1b[2J"
    flows.assign(label=flows.label.replace("scan", name)).to_csv("=x.csv", index=False)
    _, out, _ = cli("assess =x.csv --models logistic --attacks targeted --doses 5% --out o")
    assert "\x1b" not in out and "[red]" in out
    assert "<script>" not in Path("o/report.html").read_text()
    assert set(pd.read_csv("o/trials.csv").dataset) == {"'=x.csv"}


def test_the_demo_is_labelled_synthetic_and_finds_a_lethal_dose(cli):
    status, out, _ = cli("demo")
    assert status == 0 and out.startswith("Synthetic data") and "half of its score" in out
    assert "3 altered" in out and "3 rows put back" in out and "carrier" in out.split("5. ")[-1]
    clean, poisoned, healed = map(float, re.findall(r"catches ([\d.]+)%", out))
    assert poisoned < clean - 5 and healed > clean - 1
    assert pd.read_csv("ld50-results/demo/synthetic-traffic.csv").party.nunique() == 5
