"""`ld50 assess` against peer.py, whole process against whole process: random flips on NSL-KDD.

Usage: speed.py [JOB ...]
"""

import gzip
import sys
import tempfile
from itertools import islice
from pathlib import Path

import pandas as pd
from common import KDD_TEST, KDD_TRAIN, row, timed

DOSES = "0.005,0.01,0.05,0.1,0.2,0.3"
JOBS = {  # our model, the peer's, rows, doses, repeats
    "logistic": ("logistic", "logistic", 100_000, DOSES, 10),
    "xgboost": ("xgboost", "xgboost", 100_000, DOSES, 10),
    "svc-fast": ("svc-fast", "svc", 50_000, "0.01,0.05,0.1", 1),
    "mlp": ("mlp", "torch", 100_000, "0.05,0.2", 5),  # and dose 0
    "logistic-small": ("logistic", "logistic", 3_000, DOSES, 10),
    "xgboost-small": ("xgboost", "xgboost", 3_000, DOSES, 10),
}
API = """
import sys, ld50
model, train, test, doses, repeats = sys.argv[1:]
ld50.assess(train, test=test, models=model, attacks="random", doses=doses, repeats=int(repeats))
"""


def compare(job, folder):
    ours, theirs, rows, doses, repeats = JOBS[job]
    train, out, peer_out = folder / "train.csv", folder / "ours", folder / "peer.csv"
    with gzip.open(KDD_TRAIN, "rt") as lines:
        train.write_text("".join(islice(lines, rows)))
    script = Path(__file__).with_name("peer.py")
    peer, peer_memory = timed(script, theirs, train, KDD_TEST, doses, repeats, peer_out)
    command, memory = timed(
        *("-m", "ld50", "assess", train, "--test", KDD_TEST, "--models", ours, "--out", out),
        *("--attacks", "random", "--doses", doses, "--repeats", repeats),
    )
    api, _ = timed("-c", API, ours, train, KDD_TEST, doses, repeats)
    a, b = (pd.read_csv(file).groupby("dose").accuracy for file in (out / "trials.csv", peer_out))
    row(
        job,
        f"{peer:.1f} s",
        f"{command:.1f} s ({peer / command:.1f}x)",
        f"{api:.1f} s ({peer / api:.1f}x)",
        f"{memory:.0f} / {peer_memory:.0f} MB",
        f"{(a.mean() - b.mean()).abs().max():.3f} ({b.std().max():.3f})",
    )


if __name__ == "__main__":
    row(
        "job",
        "script",
        "command",
        "Python",
        "largest process, ours / script's",
        "accuracy gap (spread)",
    )
    for job in sys.argv[1:] or JOBS:
        with tempfile.TemporaryDirectory() as folder:
            compare(job, Path(folder))
