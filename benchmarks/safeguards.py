"""Measure two defaults on public data. Usage: safeguards.py thresholds|replay"""

import os
import sys
import tempfile
from pathlib import Path

import pandas as pd
from common import DATA, KDD_TRAIN, row

import ld50

ADULT = DATA / "adult" / "adult.data.gz"
BATCH_COUNT = 20


def measure_thresholds() -> None:
    """Print the held-out false-positive rate of `fpr=1%`, in `assess` and in `harden`."""
    row("table", "model", "assess", "harden")
    tables = {
        "Adult": (ADULT, {"label": 15}),
        "NSL-KDD": (KDD_TRAIN, {}),
    }
    for name, (path, options) in tables.items():
        for model in ("xgboost", "forest"):
            options |= {"threshold": "fpr=1%"}
            study = ld50.assess(path, models=model, attacks="none", **options).summary
            recall = ld50.harden(path, model=model, defense="none", **options).summary.recall
            rates = (study.models[0].metrics["fpr"], 1 - next(iter(recall.values())))
            row(name, model, *(f"{rate:.2%}" for rate in rates))


def is_accepted(ledger: ld50.Ledger, batch: pd.DataFrame, key: Path) -> bool:
    try:
        return bool(ledger.add(batch, key))
    except ld50.Ld50Error as error:
        if "already in batch" not in str(error):
            raise
        return False


def measure_replay() -> None:
    """Add consecutive parts of each table to a ledger with no row key, then replay half of each."""
    directory = Path(tempfile.mkdtemp())
    os.environ["LD50_STATE"] = str(directory / "state")
    key, _ = ld50.Ledger.keygen("owner", directory)
    tables = {
        "Adult": pd.read_csv(ADULT, header=None),
        "NSL-KDD": pd.read_csv(KDD_TRAIN, header=None),
        "KDD Cup 99": pd.read_csv(DATA / "kddcup99" / "kddcup.data_10_percent.gz", header=None),
        "CIC-DDoS2019": pd.read_parquet(DATA / "cic-ddos2019/cleaned-parquet/UDP-training.parquet"),
        "Wine": pd.read_csv(DATA / "wine-quality" / "winequality-white.csv", sep=";"),
    }
    row("table", "honest batches refused", "half replays refused")
    for name, table in tables.items():
        ledger, size = ld50.Ledger.init(directory / name, key), len(table) // BATCH_COUNT
        batches = [table[index * size : (index + 1) * size] for index in range(BATCH_COUNT)]
        accepted = [batch for batch in batches if is_accepted(ledger, batch, key)]
        halves = (batch.sample(frac=0.5, random_state=0) for batch in accepted)
        refused_count = sum(not is_accepted(ledger, half, key) for half in halves)
        row(
            name,
            f"{BATCH_COUNT - len(accepted)} of {BATCH_COUNT}",
            f"{refused_count} of {len(accepted)}",
        )


if __name__ == "__main__":
    {"thresholds": measure_thresholds, "replay": measure_replay}[sys.argv[1]]()
