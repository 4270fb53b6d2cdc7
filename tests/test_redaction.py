"""Reports, summaries and records hold no value of the table by default."""

import pickle
import shutil
import warnings
from pathlib import Path

import pytest
from sklearn.base import BaseEstimator, ClassifierMixin

import ld50
from ld50.diagnostics import Diagnostic, add_prefix, redact_message

MARK = "secret"
ASSESS = "assess t.csv --benign benign --models logistic --attacks random,subpopulation,backdoor"
ASSESS += " --doses 5% --repeats 1 --jobs 1 --editable service --out o"


@pytest.fixture
def marked_table(cli, flows):
    """Every category holds `MARK`, and so does a word among the numbers."""
    texts = flows.drop(columns="label").select_dtypes("str")
    table = flows.assign(**{name: MARK + column for name, column in texts.items()})
    table = table.astype({"packets": object})
    table.loc[5, "packets"] = f"{MARK}-word"
    table.to_csv("t.csv", index=False)
    return table


def find_leaks(directory):
    files = (path for path in Path(directory).rglob("*") if path.is_file())
    return sorted(path.name for path in files if MARK.encode() in path.read_bytes())


def test_outputs_hold_values_only_with_cells(cli, marked_table):
    status, output, _ = cli(ASSESS, "--paper")
    assert (status, find_leaks("o"), MARK in output) == (0, [], False)
    assert "text among numbers" in Path("o/summary.json").read_text()
    assert cli("report o --cells")[0] == 2
    cli(ASSESS, "--cells")
    assert {"record.sqlite", "report.html", "summary.json"} <= set(find_leaks("o"))
    cli("report o")
    assert find_leaks("o") == ["record.sqlite"]
    cli("report o --no-cells")
    assert find_leaks("o") == []


def test_a_default_run_removes_the_values_of_an_earlier_one(cli, marked_table):
    cli(ASSESS, "--cells")
    assert "4 reused" in cli(ASSESS)[1]
    assert find_leaks("o") == []


def test_reused_trials_give_the_same_summary(cli, marked_table):
    summaries = []
    for _ in range(2):
        cli(ASSESS, "--repeats", 2)
        summaries.append(ld50.Assessment.load("o").summary.model_copy(update={"reused": 0}))
    assert summaries[0] == summaries[1]


class QuotesRows(ClassifierMixin, BaseEstimator):
    def __init__(self, fails=False):
        self.fails = fails

    def fit(self, X, y):
        if self.fails:
            raise ValueError(f"cannot use {X.iloc[0].tolist()}")
        warnings.warn(f"odd row {X.iloc[0].tolist()}", stacklevel=1)
        return self

    def predict(self, X):
        return (X["failure_rate"] > 0.3).to_numpy() * 1


def test_errors_and_warnings_of_user_code_are_redacted(quick, marked_table):
    models = {"warns": QuotesRows(), "fails": QuotesRows(fails=True)}
    with pytest.raises(ld50.Ld50Error, match=MARK) as failure:  # The caller still sees the cause.
        quick("t.csv", benign="benign", models=models, out="o")
    assert "ValueError: (left out)" in failure.value.result.summary.failures[0]
    assert find_leaks("o") == []


def test_other_shareable_files_hold_no_stray_value(cli, marked_table):
    ld50.scan("t.csv", benign="benign", out="s")
    model = ld50.harden("t.csv", benign="benign", model="logistic", defense="none")
    manifest = ld50.poison("t.csv", benign="benign", attack="random", dose="1%").manifest
    texts = [Path("s/summary.json").read_text(), Path("s/report.html").read_text()]
    assert not any(f"{MARK}-word" in text for text in (*texts, repr(model), str(manifest)))


def test_redaction_does_not_depend_on_wording():
    name, value = "{name}", "{} 1"
    message = add_prefix("t.csv: ", Diagnostic("code", t"Any {{words}} on {name}: {value:data}."))
    assert message == "t.csv: Any {words} on {name}: {} 1."
    assert (
        redact_message(pickle.loads(pickle.dumps(message)))
        == "t.csv: Any {words} on {name}: (left out)."
    )
    assert message.code == "code"
    assert redact_message("text with no structure") == "(left out)"


def test_a_record_of_release_0_2_opens_whole_and_is_redacted_on_request(cli):
    Path("o").mkdir()
    shutil.copy(Path(__file__).parent / "fixtures/record-1.sqlite", "o/record.sqlite")
    stored = ld50.Assessment.load("o")
    assert cli("report o")[0] == 0
    assert ld50.Assessment.load("o") == stored
    assert cli("report o --no-cells")[0] == 0
    assert ld50.Assessment.load("o") == stored.without_cells()
