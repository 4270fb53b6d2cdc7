"""Real Dask scheduler and worker processes, on loopback."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import distributed
import pytest
from test_record import stored

import ld50

STUDY = {"models": "logistic,tree", "attacks": "random,targeted", "doses": None, "stealth": True}


class Processes:
    def __init__(self):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.address, self.all = f"tcp://127.0.0.1:{port}", []
        self.scheduler = self.start("dask", "scheduler", "--port", port)
        self.workers = [
            self.start("dask", "worker", self.address, "--nthreads", 1, "--no-nanny")
            for _ in range(2)
        ]
        with distributed.Client(self.address, timeout=60) as client:
            client.wait_for_workers(2, 60)

    def start(self, *words):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        line = [sys.executable, "-m", *map(str, words), *local * (words[0] == "dask")]
        self.all.append(
            subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        )
        return self.all[-1]


@pytest.fixture
def cluster():
    made = Processes()
    yield made
    for process in made.all:
        process.kill()
        process.wait()


def killing(process, after):
    def progress(share, trials):
        if trials >= after:
            process.kill()

    return progress


def test_a_cluster_gives_the_local_findings_whatever_is_killed(cluster, quick, cli):
    local = quick(**STUDY).summary

    def own(attacker, budget):
        return ld50.Poison(attacker.best(0, budget), 0)

    with distributed.Client(cluster.address) as client:
        assert (
            quick(attacks=own, scheduler=client).summary.models == quick(attacks=own).summary.models
        )
        assert client.status == "running"

    # The client.
    line = "assess flows.csv --benign benign --models tree --attacks random --repeats 12 --out c"
    process = cluster.start("ld50", *line.split(), "--scheduler", cluster.address)
    while (kept := stored(Path("c/record.sqlite"))) < 14 and process.poll() is None:
        time.sleep(0.02)
    process.kill()
    process.wait()
    resumed = json.loads(cli(f"{line} --json --scheduler {cluster.address}")[1])
    assert resumed["reused"] >= kept - 2
    assert resumed["models"] == json.loads(cli(f"{line}2 --json")[1])["models"]
    with distributed.Client(cluster.address) as client:
        held = client.run(
            lambda dask_worker: [name for name in dask_worker.plugins if "ld50" in name]
        )
        assert list(held.values()) == [[], []]

    # A worker.
    remote = quick(**STUDY, scheduler=cluster.address, on_progress=killing(cluster.workers[0], 9))
    assert remote.summary.models == local.models and cluster.workers[0].poll() is not None

    # The scheduler.
    with pytest.raises(ld50.Ld50Error, match="scheduler was lost"):
        quick(
            **STUDY, scheduler=cluster.address, out="s", on_progress=killing(cluster.scheduler, 9)
        )
    resumed = quick(**STUDY, out="s").summary
    assert resumed.reused >= 9 and resumed.models == local.models


def test_no_scheduler_is_one_message(cli, monkeypatch):
    monkeypatch.setattr("ld50.study.cluster.PATIENCE", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        status, _, errors = cli(f"assess flows.csv --scheduler 127.0.0.1:{closed.getsockname()[1]}")
    assert status == 2 and "No Dask scheduler answers" in errors


def test_a_time_limit_ends_the_wait_for_a_worker(quick):
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with (
        distributed.Client(n_workers=0, processes=False, **local) as client,
        pytest.warns(UserWarning, match="no workers yet"),
        pytest.raises(ld50.Ld50Error, match="No worker came"),
    ):
        quick(scheduler=client, time_limit=1)
