"""Time every model, attack, defense and command. Usage: table.py [ROWS [FILTER]]

The command and its peer are whole processes. Python is the same call in a process that has its
libraries loaded. A peer is stopped at five times our time. FILTER is a pattern for the lines.
"""

import math
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

from common import DATA, KDD_TRAIN, row, timed
from peers import DOSE, DOSES, REPEATS
from scan import table

import ld50

TABLES = {
    "pima": DATA / "pima" / "diabetes.csv",
    "nsl-kdd": KDD_TRAIN,
    "cic-ddos2019": DATA / "cic-ddos2019" / "cleaned-parquet",
    "kddcup99": DATA / "kddcup99" / "kddcup.data_10_percent.gz",
}
HERE, FOLDER = Path(__file__).parent, Path(tempfile.mkdtemp())
OUT, ENOUGH = FOLDER / "out", 5
PEERS = {
    "attack": dict.fromkeys(("random", "nearest", "farthest"), "flips")
    | dict.fromkeys(("deepfool", "fgsm", "carlini-wagner", "jsma"), "evasion"),
    "defense": dict.fromkeys(("none", "knn", "confident", "bagging"), "defense"),
}


def call(verb, *data, **options):
    """As words of a command line, and as a call."""
    words = [verb, *data, *(w for key, value in options.items() for w in (f"--{key}", value))]
    if verb == "assess":  # the peer has no validation fits
        words, options = [*words, "--no-stealth"], options | {"stealth": False}
    return words, lambda: getattr(ld50, verb)(*data, **options)


def jobs(path, trusted):
    """Each job's name, command, call, and peer's command."""

    def peer(job, name=""):
        return job and (HERE / "peers.py", job, name, path, OUT / "peer")

    study = {"attacks": "random", "doses": ",".join(map(str, DOSES)), "repeats": REPEATS}
    for role, name in ld50.catalogue()[["role", "name"]].to_numpy():
        if role == "model":
            ours = call("assess", path, models=name, out=OUT / "o", **study)
            theirs = peer("model", {"mlp": "torch", "svc-fast": "svc"}.get(name, name))
        elif role == "attack":
            ours = call("poison", path, attack=name, dose=DOSE, out=OUT / "p.csv")
        else:
            extra = {"trusted": trusted} if name in ("roni", "threshold") else {}
            ours = call("harden", path, model="logistic", defense=name, out=OUT / "m", **extra)
        yield (
            f"{role} {name}",
            *ours,
            theirs if role == "model" else peer(PEERS[role].get(name), name),
        )
    yield "inspect", *call("inspect", path, out=OUT), peer("inspect")
    yield "scan", *call("scan", path, out=OUT / "s"), (HERE / "cleanlab_peer.py", path)
    kept = Path(tempfile.mkdtemp(dir=FOLDER))
    ld50.harden(path, defense="none", out=kept / "model")
    yield "predict", *call("predict", kept / "model", path, out=OUT / "said.csv"), None
    ld50.assess(path, models="logistic", out=kept / "study", **study)
    yield (
        "report",
        ["report", kept / "study"],
        lambda: ld50.Assessment.load(kept / "study").save(OUT),
        None,
    )
    key, public = ld50.Ledger.keygen("owner", kept)
    first, second = (ld50.Ledger.init(kept / name, key) for name in "ab")
    yield (
        "ledger add",
        ["ledger", "add", first.path, path, "--key", key],
        lambda: second.add(path, key),
        peer("ledger"),
    )
    yield (
        "ledger verify",
        ["ledger", "verify", first.path, "--owner", public],
        second.verify,
        peer("ledger"),
    )


def fresh():
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir()


def measure(words, work, theirs):
    fresh()
    command, memory = timed("-m", "ld50", *words, fine=(0, 1))
    if math.isnan(command):
        return ["refused"]
    fresh()
    started = time.perf_counter()
    work()
    cells = [f"{command:.1f}", f"{time.perf_counter() - started:.2f}", f"{memory:.0f}"]
    if theirs:
        seconds, memory = timed(*theirs, limit=ENOUGH * command)
        over = "> " * (seconds >= ENOUGH * command)
        cells += [f"{over}{seconds:.1f}", f"{memory:.0f}", f"{over}{seconds / command:.1f}x"]
    return cells


def main(rows=10_000, pattern=""):
    row("table", "job", "command, s", "Python, s", "MB", "peer, s", "peer, MB", "ratio")
    for name, source in TABLES.items():
        frame, path = table(source, int(rows)), FOLDER / f"{name}.csv"
        frame.to_csv(path, index=False)
        frame[:200].to_csv(FOLDER / "trusted.csv", index=False)
        for job, *ways in jobs(path, FOLDER / "trusted.csv"):
            if re.search(pattern, f"{name} {job}"):
                row(name, job, *measure(*ways))
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main(*sys.argv[1:])
