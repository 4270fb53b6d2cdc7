"""Growth, a user's Pipeline, and a cluster. Usage: scale.py growth|pipeline|cluster [JOB ...]

The rows are those of KDD Cup 99, made distinct by adding noise to three counts.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from common import DATA, KDD_TRAIN, row, timed

import ld50
from ld50.data.load import load

FOLDER = Path(tempfile.gettempdir()) / "ld50-scale"
STUDY = ("--attacks", "random,targeted", "--doses", "10%", "--repeats", 1)


def rows_file(times):
    """Parquet, with `times` as many rows as the 10% file."""
    if not (path := FOLDER / f"kdd-{times}.parquet").exists():
        data = load(DATA / "kddcup99" / "kddcup.data_10_percent.gz")
        frame, rng = (
            data.original().assign(label=data.families.astype(str)),
            np.random.default_rng(0),
        )
        with pq.ParquetWriter(path, pa.table(frame).schema) as writer:
            for _ in range(times):
                noisy = {
                    c: frame[c] + rng.integers(0, 250, len(frame))
                    for c in ("src_bytes", "dst_bytes", "duration")
                }
                writer.write_table(pa.table(frame.assign(**noisy)), 65_536)
    return path


def growth(*wanted):
    found = {}
    for times in (1, 10):
        path, out = rows_file(times), Path(tempfile.mkdtemp(dir=FOLDER))
        key, public = ld50.Ledger.keygen("owner", out)
        ledger = ld50.Ledger.init(out / "ledger", key).path
        jobs = {
            "logistic": ("assess", path, "--models", "logistic", *STUDY, "--out", out / "l"),
            "xgboost": ("assess", path, "--models", "xgboost", *STUDY, "--out", out / "x"),
            "scan": ("scan", path, "--out", out / "s"),
            "add": ("ledger", "add", ledger, path, "--key", key),
            "verify": ("ledger", "verify", ledger, "--owner", public),
        }
        for name in wanted or jobs:
            found.setdefault(name, []).append(now := timed("-m", "ld50", *jobs[name], fine=(0, 1)))
            first = found[name][0]
            row(
                name,
                f"{times}x",
                f"{now[0]:.1f} s",
                f"{now[1]:.0f} MB",
                *(f"{b / a:.1f}x" for a, b in zip(first, now, strict=True)),
            )
        shutil.rmtree(out)


def pipeline():
    """Two million rows, on one core: all of `assess`, against the time inside the user's code."""
    from lightgbm import LGBMClassifier
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import OrdinalEncoder

    spent = []

    def clocked(method):
        def call(*arguments, **settings):
            started = time.perf_counter()
            result = method(*arguments, **settings)
            spent.append(time.perf_counter() - started)
            return result

        return call

    methods = {
        name: clocked(getattr(Pipeline, name)) for name in ("fit", "predict", "predict_proba")
    }
    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    encoder = make_column_transformer(
        (codes, ["protocol_type", "service", "flag"]), remainder="passthrough"
    )
    model = type("Clocked", (Pipeline,), methods)(
        [("encode", encoder), ("model", LGBMClassifier(verbose=-1))]
    )
    frame = pd.read_parquet(rows_file(10))[:2_000_000]
    started = time.perf_counter()
    trials = ld50.assess(
        frame, models=model, attacks="random", doses="1%,5%,10%", repeats=1, jobs=1
    ).to_frame()
    whole = time.perf_counter() - started
    row(
        f"{len(trials)} trials",
        f"{whole:.0f} s",
        f"{sum(spent):.0f} s in the Pipeline",
        f"{whole / sum(spent) - 1:.1%} overhead",
    )


def cluster():
    """Worker processes of one thread each, on loopback: a short study, and a longer one."""
    from distributed import Client, LocalCluster

    def study(client, attacks, doses="1%,5%,10%,20%", repeats=6):
        started, used = time.perf_counter(), time.process_time()
        settings = {"attacks": attacks, "doses": doses, "repeats": repeats, "scheduler": client}
        trials = len(ld50.assess(KDD_TRAIN, models="xgboost", **settings).to_frame())
        return trials, time.perf_counter() - started, time.process_time() - used

    study(None, "random", "1%", 1)  # so that neither side pays for the client's imports
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    row("workers", "trials", "s", "speed-up", "processor s in the client and scheduler")
    for attacks in ("random", "random,targeted,nearest,farthest"):
        times = []
        for workers in (1, 2):
            with LocalCluster(n_workers=workers, **local) as made, Client(made) as client:
                trials, seconds, used = study(client, attacks)
            times.append(seconds)
            row(workers, trials, f"{seconds:.1f}", f"{times[0] / seconds:.2f}x", f"{used:.1f}")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    globals()[sys.argv[1]](*(int(word) if word.isdigit() else word for word in sys.argv[2:]))
