import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import ld50
from ld50.cli.app import run
from ld50.data.load import load
from ld50.data.options import DataOptions

settings.register_profile("ld50", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("ld50")

SHARED = Path(os.environ.get("LD50_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the public data sets are not in ../shared/data or LD50_DATA")
    return SHARED


@pytest.fixture(autouse=True)
def state_directory(tmp_path_factory, monkeypatch):
    """Give each test its own user state, so that none reads or changes the real one."""
    directory = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("LD50_STATE", str(directory))
    return directory


@pytest.fixture
def flows():
    """Two classes, with the attack's family kept beside them."""
    return ld50.synthetic_traffic(1200, seed=1)


@pytest.fixture
def binary(flows):
    return load(flows, options=DataOptions(benign="benign", source="party"))


@pytest.fixture
def messy(flows):
    """Many classes with text labels, categories, and missing cells of both kinds."""
    rng = np.random.default_rng(0)
    for name in ("duration", "service"):
        flows[name] = flows[name].mask(rng.random(len(flows)) < 0.1)
    return load(flows)


@pytest.fixture
def quick(flows):
    """`assess`, with the smallest settings that still mean something."""

    def assess(data=None, y=None, **changes):
        settings = {"models": "logistic", "attacks": "random", "doses": "10%", "repeats": 2}
        settings |= {"jobs": 1, "stealth": False} | ({"benign": "benign"} if data is None else {})
        return ld50.assess(flows if data is None else data, y, **settings | changes)

    return assess


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch, flows):
    """Run a command line in a folder that holds flows.csv. Returns status, output and errors."""
    monkeypatch.chdir(tmp_path)
    flows.to_csv("flows.csv", index=False)

    def call(line, *more):
        status = run([*line.split(), *map(str, more)])
        return (status, *capsys.readouterr())

    return call


@pytest.fixture
def ledger(tmp_path, monkeypatch):
    """`L` in the current folder. Batch 2 is by the owner, `north`, and batch 3 by `south`."""
    monkeypatch.chdir(tmp_path)
    for name in ("north", "south"):
        ld50.Ledger.keygen(name)
    made = ld50.Ledger.init("L", "north.key", row_key="id")
    made.enroll("south.pub", "north.key")
    rows = ld50.synthetic_traffic(12).drop(columns="party").rename_axis("id").reset_index()
    made.add(rows[:7], "north.key")
    made.add(rows[7:], "south.key")
    return made
