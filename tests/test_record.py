"""Resuming, staleness, and the record's format."""

import importlib
import json
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import ld50
from ld50.study import runner
from ld50.study.fingerprint import fingerprint
from ld50.study.record import open_record

MODEL = """
import os, time
from sklearn.base import BaseEstimator, ClassifierMixin

class Model(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        import helper
        time.sleep(float(os.environ.get("PAUSE", 0)))
        print("fitting")
        self.cut_ = X.failure_rate[y == 1].mean() * helper.FACTOR
        return self

    def predict(self, X):
        return (X.failure_rate > self.cut_).astype(int)
"""
COMMAND = "assess flows.csv --benign benign --models mine.Model --attacks random --json --jobs 1"
COMMAND += " --no-stealth"


def test_the_same_study_reuses_every_trial(quick, tmp_path):
    first, second = (quick(out=tmp_path, attacks="targeted", doses=None) for _ in range(2))
    assert (first.summary.reused, second.summary.reused) == (0, len(first.summary.trials))
    assert second.summary.models == first.summary.models
    assert quick(out=tmp_path, attacks="targeted", doses=None, fresh=True).summary.reused == 0


@pytest.mark.parametrize(
    ("change", "reused"),
    [
        ({"seed": 1}, 0),
        ({"threshold": 0.2}, 0),
        ({"metric": "f1"}, 0),
        ({"drop": "packets"}, 0),
        ({"split_by": "party"}, 0),
        ({"models": "tree:max_depth=3"}, 0),
        ({"attacker_controls": "party=carrier"}, 2),
        ({"doses": "5%"}, 2),
        ({"doses": "5%,10%", "repeats": 3, "attacks": "targeted,random"}, 4),
    ],
)
def test_only_trials_that_a_change_leaves_alone_are_reused(quick, tmp_path, change, reused):
    quick(out=tmp_path, models="tree")
    assert quick(out=tmp_path, **{"models": "tree"} | change).summary.reused == reused


def test_changed_data_or_libraries_reuse_nothing(flows, quick, tmp_path, monkeypatch):
    quick(out=tmp_path)
    flows.loc[5, "duration"] += 0.001
    assert quick(out=tmp_path).summary.reused == 0
    monkeypatch.setattr("ld50.study.fingerprint.versions", lambda: {"numpy": "0"})
    monkeypatch.setattr(runner, "own_code", runner.own_code.__wrapped__)
    assert quick(out=tmp_path).summary.reused == 0


def test_a_fingerprint_follows_code_closures_and_settings():
    def make(factor):
        return lambda x: x * factor

    things = [make(2), make(3), lambda x: x + 2]
    things += [DecisionTreeClassifier(max_depth=depth) for depth in (1, 2)]
    assert len(set(map(fingerprint, things))) == len(things)
    assert fingerprint(make(2)) == fingerprint(make(2))


@pytest.fixture
def project(cli, tmp_path):
    """Starts the command as a process, in a folder with the user's own modules."""
    (tmp_path / "mine.py").write_text(MODEL)
    (tmp_path / "helper.py").write_text("FACTOR = 0.5")
    importlib.invalidate_caches()

    def start():
        line = [sys.executable, "-B", "-m", "ld50", *COMMAND.split()]
        return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    return start


def finish(process):
    return json.loads(process.communicate()[0])


def test_an_edit_to_the_users_code_reuses_nothing(project, tmp_path):
    finish(project())
    assert finish(project())["reused"] > 0
    (tmp_path / "helper.py").write_text("FACTOR = 0.6")
    assert finish(project())["reused"] == 0


def stored(path):
    try:
        with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
            return database.execute("SELECT count(*) FROM trials").fetchone()[0]
    except sqlite3.Error:
        return 0


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_study_resumes_to_the_same_figures(project, cli, quick, stop, monkeypatch):
    folder = Path("ld50-results/flows")
    monkeypatch.setenv("PAUSE", "0.3")
    process = project()
    while stored(folder / "record.sqlite") < 4 and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(stop)
    errors = process.communicate()[1]
    if stop == signal.SIGINT:
        assert process.returncode == 2 and "run the same command" in errors
    monkeypatch.delenv("PAUSE")
    resumed = finish(project())
    assert 4 <= resumed["reused"] < len(pd.read_csv(folder / "trials.csv"))
    shutil.rmtree(folder)
    assert finish(project())["models"] == resumed["models"]


def test_a_record_of_format_1_opens_whole(tmp_path):
    shutil.copy(Path(__file__).parent / "fixtures/record-1.sqlite", tmp_path / "record.sqlite")
    result = ld50.Assessment.load(tmp_path)
    result.save(tmp_path)
    assert result.lethal_doses().ld50_text.tolist() == ["16%", "> 30%"]
    with closing(sqlite3.connect(tmp_path / "record.sqlite")) as database:
        keys = [key for (key,) in database.execute("SELECT key FROM trials")]
    with open_record(tmp_path) as record:
        assert [len(outcome.said) for outcome in record.find(keys)] == [80] * len(result.to_frame())


def test_a_newer_foreign_or_damaged_record_is_refused_and_left_alone(quick, tmp_path):
    quick(out=tmp_path)
    path = tmp_path / "record.sqlite"
    for pragma, message in (
        ("user_version = 99", "newer ld50"),
        ("application_id = 7", "not an ld50"),
    ):
        with closing(sqlite3.connect(path)) as database:
            database.execute(f"PRAGMA {pragma}")
        with pytest.raises(ld50.Ld50Error, match=message):
            quick(out=tmp_path)
    path.write_bytes(b"not a database" * 99)
    with pytest.raises(ld50.Ld50Error, match="move it away"):
        quick(out=tmp_path)
    assert path.read_bytes() == b"not a database" * 99
