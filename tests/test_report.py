"""What a study's page, its Markdown and its files for papers say."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import confusion_matrix

import ld50
from ld50.report import stealth, verdict

QUICK = "assess flows.csv --benign benign --models logistic --repeats 2 --out o"
NASTY = "=<img src=x>[red]\x1b[2J|*b*`c`$d$@e\\f_{[x](http://y)"


def test_the_owner_notices_random_flips_and_not_a_backdoor(quick):
    result = quick(attacks="random,backdoor", doses="15%", stealth=True)
    model = result.summary.models[0]
    flips, backdoor = (curve.closeup.validation for curve in model.curves)
    clean = model.closeup.validation.metrics["accuracy"]
    # A model that still knows the truth is wrong wherever the label was flipped.
    assert flips.metrics["accuracy"] == pytest.approx(0.85 * clean + 0.15 * (1 - clean), abs=0.07)
    assert "accuracy" in flips.falls and "accuracy" not in backdoor.falls
    found = verdict.verdict(result.summary)
    assert [answer for _, answer, _ in found.cards][:2] == ["logistic", "backdoor"]
    assert len(result.to_frame()) == 6


def test_poison_that_accuracy_hides_is_called_out(quick):
    flows = ld50.synthetic_traffic(12_000)
    rare = flows[(flows.label == "benign") | (flows.index % 25 == 0)]
    result = quick(rare, benign="benign", attacks="targeted", doses="1%")
    assert "while recall falls" in " ".join(stealth.callouts(result.summary))


class Rule(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return (X.failure_rate > 0.3).astype(int)


def test_closeups_and_costs_are_those_of_the_predictions(quick, flows):
    test = ld50.synthetic_traffic(500, seed=9)
    result = quick(models=Rule(), test=test, cost_miss=50, cost_false_alarm=2)
    model, said, true = result.summary.models[0], test.failure_rate > 0.3, test.label != "benign"
    assert model.closeup.confusion == confusion_matrix(true, said).tolist()
    missed = (~said[true]).groupby(test.label[true]).mean().to_dict()
    assert model.closeup.missed == pytest.approx(missed, abs=1e-4)
    cost = 20 * (50 * (true & ~said).sum() + 2 * (said & ~true).sum())
    found = model.estimates["cost"]
    assert found.low < found.value == pytest.approx(cost) == result.to_frame().cost[0]
    assert model.curves[0].points[0].changes["recall"].high == 0  # paired


def test_examples_are_rows_of_the_table(quick, flows):
    curves = quick(attacks="targeted,backdoor", stealth=True, cells=True).summary.models[0].curves
    for row in curves[0].closeup.examples:
        assert row.label == f"{flows.label[row.row]} → benign"
        assert row.cells["service"] == flows.service[row.row]
    added = curves[1].closeup.examples[0]
    assert added.change == "added" and all(name in curves[1].triggers[0] for name in added.cells)


def test_the_commands_on_the_page_run(cli):
    cli(f"{QUICK} --attacks targeted --doses 30% --seed 3 --drop party")
    first = ld50.Assessment.load("o").summary
    assert cli(first.settings.command.removeprefix("ld50 "), "--out", "again")[0] == 0
    assert ld50.Assessment.load("again").summary.models == first.models
    step = verdict.verdict(first).steps[0][1].removeprefix("ld50 ")
    assert cli(step.replace("scan,outlier,roni", "threshold"), "--repeats", 1)[0] == 0
    step = verdict.verdict(ld50.Assessment.load("ld50-results/defenses").summary).steps[0][1]
    assert cli(step.removeprefix("ld50 ").replace("FILE", "party=factory"))[::2] == (0, "")


def test_no_cells(cli, flows):
    flows.assign(service="s3cr3t" + flows.service).to_csv("flows.csv", index=False)
    attacks = "targeted,subpopulation:where=service=s3cr3tssh,backdoor:trigger=service=s3cr3tedi"
    cli(f"{QUICK} --attacks {attacks} --doses 5% --attacker-controls service!=s3cr3tdns")

    def shown():
        return [
            p.name
            for p in Path("o").glob("*.*")
            if p.suffix != ".sqlite" and "s3cr3t" in p.read_text()
        ]

    assert len(shown()) == 4
    assert "s3cr3t" not in cli("report o --no-cells")[1] and not shown()
    cli("report o --paper")
    assert not shown() and "s3cr3t" not in Path("o/paper/table.tex").read_text()
    again = f"{QUICK} --attacks {attacks} --doses 5% --attacker-controls service!=s3cr3tx"
    out = cli(f"{again} --no-cells --baseline o")[1]
    assert "s3cr3t" not in out and "gone" not in out and not shown()
    assert "were left out" in Path("o/report.html").read_text()


def test_users_text_stays_text_everywhere(cli, flows):
    odd = flows.rename(columns={"packets": NASTY}).replace({"scan": NASTY, "ssh": NASTY})
    odd.to_csv(name := NASTY.replace("/", "") + ".csv", index=False)
    line = "assess --models logistic --attacks targeted,backdoor --doses 20% --paper --out o"
    status, out, _ = cli(line, name, "--multiclass", "--repeats", 1)
    assert status == 0 and "\x1b" not in out
    page, summary = Path("o/report.html").read_text(), Path("o/summary.md").read_text()
    assert "<img" not in page and "&lt;img" in page and "\x1b" not in page + summary
    tokens = MarkdownIt("commonmark").enable("table").parse(summary)
    inline = [child for token in tokens for child in token.children or ()]
    assert {token.type for token in inline} == {"text"}
    assert "|*b*`c`$d$" in "".join(token.content for token in inline)
    assert pd.read_csv("o/trials.csv").dataset[0].startswith("'=")
    cli("poison --attack random --dose 1rows --out p.csv", name)
    assert (
        pd.read_csv("p.csv").drop(columns="label").equals(pd.read_csv(name).drop(columns="label"))
    )


def test_files_for_papers(quick, tmp_path):
    result = quick(models={"a_b & 5%": Rule(), "tree": "tree"}, out=tmp_path, paper=True, repeats=3)
    table = (tmp_path / "paper/table.tex").read_text()
    own = result.to_frame().query("model == 'tree' and dose > 0").accuracy
    assert r"a\_b \& 5\% & random & 10\%" in table
    assert rf"${own.mean():.3f} \pm {np.std(own, ddof=1):.3f}$" in table
    charts = [ElementTree.parse(path) for path in tmp_path.glob("paper/*.svg")]
    assert len(charts) == 14 and all(chart.findall(".//{*}polyline") for chart in charts)


def test_nothing_of_the_users_is_lost_or_copied(quick, flows, tmp_path):
    (tmp_path / "paper").mkdir()
    (tmp_path / "paper/table.tex").write_text("mine")
    with pytest.raises(ld50.Ld50Error, match="would be lost"):
        quick(out=tmp_path, paper=True)
    rows = flows.select_dtypes("number").to_numpy().tolist()
    command = quick(rows, list(flows.label)).summary.settings.command
    assert command.startswith("ld50.assess(<rows>, y=<y>") and len(command) < 200


def test_a_page_does_not_grow_with_the_rows(quick):
    small, large = (
        len(quick(ld50.synthetic_traffic(rows), benign="benign")._repr_html_())
        for rows in (5000, 50_000)
    )
    assert large < 1.1 * small < 200_000


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("--attacks targeted --require-ld50 25%", 1),
        ("--attacks targeted --require-ld50 300rows", 1),
        ("--attacks targeted --require-ld50 0.7%", 0),
        ("--attacks random --require-ld50 35%", 0),
        ("--attacks targeted --doses 0.1% --require-ld50 0.7%", 0),
        ("--attacks targeted --doses 30% --require-ld50 0.7%", 0),
        ("--attacks targeted --doses 30% --require-ld50 30%", 1),
        ("--attacks targeted --sample 900 --require-ld50 0.7%", 3),
        ("--attacks targeted --sample 900 --require-ld50 5rows", 0),
        ("--attacks targeted --attacker-controls label=benign --require-ld50 1%", 3),
        ("--attacks targeted --attacker-controls packets=7 --doses 5% --require-ld50 9%", 0),
        ("--attacks none --require-ld50 1%", 3),
        ("--require-ld50 lots", 2),
    ],
)
def test_the_gate(cli, options, status):
    found, out, _ = cli(f"{QUICK} {options} --json")
    assert found == status
    words = {0: "passed", 1: "failed", 3: "undecided"}
    assert status == 2 or json.loads(out)["gate"]["status"] == words[status]


def test_a_gate_inside_the_interval_is_undecided(quick):
    lethal = quick(attacks="targeted", doses=None).summary.models[0].curves[0].ld50
    required = (lethal.low + 3 * lethal.dose) / 4 * 0.95
    assert quick(attacks="targeted", doses="5%,30%", require_ld50=required).exit_status == 3


def test_a_baseline_shows_what_changed(cli):
    cli(f"{QUICK} --attacks targeted,random")
    assert "no clear change." in cli(f"{QUICK} --attacks targeted,random --baseline o")[1]
    Path("o/record.sqlite").rename("elsewhere")
    out = cli(f"{QUICK}2 --attacks targeted,nearest --threshold 0.9 --baseline o --json")[1]
    found = json.loads(out)["baseline"]
    verdicts = {change["attack"]: change["verdict"] for change in found["changes"]}
    assert verdicts.items() >= {"targeted": "weaker", "nearest": "new", "random": "gone"}.items()
    assert found["differences"] == ["--threshold was not given, and is 0.9."]
    assert "holds no study" in cli(f"{QUICK}3 --baseline nowhere")[2]


STUDY = """
models = ["logistic"]
attacks = "targeted"
benign = "benign"
repeats = 2
require-ld50 = "1%"
[datasets.north]
data = "../flows.csv"
[datasets.south]
data = "../flows.csv"
require_ld50 = "25%"
"""


def test_a_study_of_several_data_sets(cli):
    Path("s").mkdir()
    Path("s/weekly.toml").write_text(STUDY)
    assert cli("assess s/weekly.toml --seed 4")[0] == 1
    out = Path("ld50-results/weekly")
    trials, page = pd.read_csv(out / "trials.csv"), (out / "report.html").read_text()
    assert set(trials.dataset) == {"north", "south"} and "2 data sets" in page
    alone = ld50.assess(
        "flows.csv",
        benign="benign",
        models="logistic",
        attacks="targeted",
        repeats=2,
        seed=4,
        require_ld50="1%",
    )
    assert ld50.Assessment.load(out / "north").summary.models == alone.summary.models
    assert cli(f"report {out}")[0] == 0 and (out / "report.html").read_text() == page
    assert cli(f"assess s/weekly.toml --seed 4 --baseline {out} --require-ld50 1%")[0] == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data = 'flows.csv'\nmodel = 'tree'", "Did you mean 'models'?"),
        ("data = 'flows.csv'\nrepeats = 'two'", "repeats cannot be 'two'"),
        ("data = 'nope.csv'", "there is no file nope.csv"),
        ("repeats = 2", "has no table"),
        ("[datasets.'../x']\ndata = 'flows.csv'", "names a folder"),
        ("data = flows.csv", "Cannot read the study"),
    ],
)
def test_a_bad_study_gets_one_message(cli, text, message):
    Path("s.toml").write_text(text)
    status, _, errors = cli("assess s.toml")
    assert status == 2 and message in errors and not Path("ld50-results").exists()


def test_cells_stay_out_of_a_folder_and_the_command_keeps_every_attack(cli):
    line = "assess flows.csv --benign benign --models logistic --doses 5% --repeats 1 --out k"
    line += " --attacks subpopulation:where=service=ssh,random"
    for more in (" --no-cells", ""):
        cli(line + more)
        settings = json.loads(Path("k/summary.json").read_text())["settings"]
        assert "--attacks 'subpopulation 1,random'" in settings["command"]
        assert "=ssh" not in Path("k/report.html").read_text()
    cli(line + " --cells")
    assert "=ssh" in Path("k/report.html").read_text()


def test_several_data_sets_have_one_gate_and_leave_no_cells_behind(cli):
    def write(name, more=""):
        lines = [
            *('data = "flows.csv"', 'benign = "benign"', 'models = "logistic"', "repeats = 1"),
            *('require-ld50 = "5%"', 'doses = "5%"', more),
            *(f"[datasets.{name}]", 'attacks = "backdoor:trigger=packets=77"'),
            *('require-ld50 = "100%"', 'doses = "50%"'),
            *("[datasets.mild]", 'attacks = "random"'),
        ]
        Path("s.toml").write_text("\n".join(lines))

    write("old")
    status, shown, _ = cli("assess s.toml --out m")
    assert status == 1 and "Gate failed for the whole study, on: old." in shown
    write("new")
    cli("assess s.toml --out m --no-cells")
    files = [path for path in Path("m").rglob("*.*") if path.suffix != ".sqlite"]
    assert not any("packets=77" in path.read_text() for path in files)
    write("new", 'require_ld50 = "1%"')
    assert "given twice" in cli("assess s.toml --out m")[2]
