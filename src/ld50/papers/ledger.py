"""Training data in a blockchain (IEEE Consumer Electronics Magazine, May/June 2023, page 67)."""

import time
from collections.abc import Callable
from itertools import product
from pathlib import Path
from shutil import copytree
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import numpy as np
import pandas as pd

from ld50.api.arguments import load_training
from ld50.api.ledger import Ledger
from ld50.api.poison import poison
from ld50.api.scan import scan
from ld50.arrays import Ints
from ld50.data.split import random_split
from ld50.data.synthetic import PARTIES
from ld50.errors import DataError, listing
from ld50.ledger.store import Store
from ld50.papers.arms import Arm, Test, exactly, judged, lines, minus, negative, points
from ld50.papers.lab import Lab, frame_of, kdd_train
from ld50.study.comparison import Aside, Comparison, Plot, Verdict
from ld50.study.summary import Estimate, Summary

REPEATS = 1
ROWS, DOSE = 50_000, 0.2
MODELS, ATTACKS = ("logistic", "xgboost"), ("salt", "random")
METRICS = ("accuracy", "recall", "precision", "f1")
STORES = ("plain store", "ledger")
BATCHES, BATCH_ROWS = (1, 10, 100, 300), (100, 1000, 10_000, 100_000)


def find(lab: Lab) -> tuple[Path, ...]:
    return (kdd_train(lab),)


class Stores:
    """The same rows in a plain store and in a ledger, and what became of them."""

    def __init__(self, lab: Lab, folder: Path, train: pd.DataFrame, test: pd.DataFrame) -> None:
        self.lab, self.folder, self.train, self.test = lab, folder, train, test
        self.arm, self.runs = Arm(), dict[str, Summary]()
        self.events = [["event", "the ledger says"]]
        self.keys = {name: Ledger.keygen(name, folder) for name in PARTIES}
        self.owner = self.keys[PARTIES[0]][0]
        self.ledger = Ledger.init(folder / "ledger", self.owner)
        self.batches: dict[int, Ints] = {}
        shares = np.array_split(np.arange(len(train)), len(PARTIES))
        for (private, public), rows in zip(self.keys.values(), shares, strict=True):
            if private != self.owner:
                self.ledger.enroll(public, self.owner)
            self.batches[self.ledger.add(train.iloc[rows], private)] = rows
        copytree(self.ledger.path, folder / "replica")
        self.measure(self.ledger, STORES, "none", 0)

    def intrude(self, attack: str) -> None:
        hit = poison(self.train, attack=attack, dose=DOSE, seed=self.lab.seed)
        rows = hit.to_frame()
        rows.to_parquet(plain := self.folder / "plain.parquet")
        for batch, own in self.batches.items():
            rows.iloc[own].to_parquet(Store(self.ledger.path).rows(batch))
        self.note(f"An intruder changes {hit.manifest['rows_poisoned']:,} rows by {attack}.")
        self.ledger.restore(self.folder / "replica")
        self.note("It is restored from a replica.")
        self.measure(plain, STORES[:1], attack)
        self.measure(self.ledger, STORES[1:], attack)

    def sign_poison(self, party: str, benign: str) -> None:
        attacks = self.train[self.train["label"] != benign]
        quiet = attacks.nsmallest(round(DOSE * len(self.train) / 2), "src_bytes")
        self.ledger.add(pd.concat([quiet, quiet]).assign(label=benign), self.keys[party][0])
        self.note(f"The {party} signs {2 * len(quiet):,} attacks as normal.")
        self.measure(self.ledger, STORES, "signed")

    def withdraw_accused(self) -> None:
        sources = scan(self.ledger, jobs=self.lab.jobs).summary.sources
        for name in (accused := [s.name for s in sources if s.verdict == "accused"]):
            self.ledger.withdraw(name, key=self.owner)
        self.note(f"scan accuses {listing(accused) or 'no one'}, whose batches are withdrawn.")
        self.measure(self.ledger, STORES[1:], "signed, then withdrawn")

    def note(self, event: str) -> None:
        self.events.append([event, self.ledger.verify().headline])

    def measure(self, rows: Any, stores: tuple[str, ...], attack: str, dose: float = DOSE) -> None:
        name = f"{attack}, {' and '.join(stores)}"
        folder = name.replace(",", "").replace(" ", "-")
        run = self.lab.run(folder, 0.12, rows, test=self.test, models=MODELS, attacks="none")
        self.runs[name] = run
        for model, store in product(run.models, stores):
            self.arm.figures[f"{model.model}, {store}", attack, dose] = model.estimates


def study(lab: Lab) -> Comparison:
    data = load_training(find(lab)[0], None, {}, sample=ROWS)
    if "src_bytes" not in data.table:
        raise DataError(f"{data.origin.name} is not NSL-KDD. Run `ld50 fetch nsl-kdd`.")
    split = random_split(data, np.random.default_rng(lab.seed))
    train, test = (frame_of(data.take(rows)) for rows in (split.train, split.test))
    with TemporaryDirectory() as scratch:
        stores = Stores(lab, Path(scratch), train, test)
        for attack in ATTACKS:
            stores.intrude(attack)
        stores.sign_poison(PARTIES[2], data.classes[0])
        stores.withdraw_accused()
        plots = _timings(stores.folder, stores.owner, train)
    sound = stores.arm
    # The page's blockchain is never attacked.
    as_published = Arm(
        {
            key: sound.figures[key[0], "none", 0] if key[0].endswith("ledger") else figures
            for key, figures in sound.figures.items()
            if key[1] in ("none", *ATTACKS)
        }
    )
    return Comparison(
        name="ledger",
        title=(__doc__ or "").rstrip("."),
        as_published=[
            "Only one page of it is known, with no figures, data set or rates. We take "
            f"{len(data):,} rows of NSL-KDD, an 80/20 split, and a dose of 20%.",
            "An intruder hits the plain store with salt noise, or with label flips.",
        ],
        unsound=["The blockchain is never attacked: its model is simply the unpoisoned one."],
        sound=[
            "Five parties sign the rows. The intruder writes the same poison into both stores. The "
            "ledger is verified and restored, and the models are trained again.",
            "Then one party signs poison: two copies of each of the attacks that send fewest "
            "bytes, labelled normal.",
        ],
        lines=sorted(lines({}, as_published, sound, METRICS), key=lambda line: line.model),
        claims=judged(_claims(), as_published, sound),
        asides=[
            Aside(
                title="What happened to the ledger",
                text="With no row key, a changed row is one missing and one inserted.",
                cells=stores.events,
            )
        ],
        plots=plots,
        runs={name: run for name, run in stores.runs.items() if not name.startswith("salt")},
    )


def _claims() -> dict[str, Test]:
    def changes(arm: Arm, store: str, *attacks: str) -> dict[str, Estimate]:
        return {
            model + f" after {attack}" * (len(attacks) > 1): arm.change(
                (f"{model}, {store}", attack, DOSE)
            )
            for model in MODELS
            for attack in attacks
        }

    def hurts(attack: str) -> Test:
        def test(arm: Arm) -> tuple[Verdict, str]:
            found = changes(arm, STORES[0], attack)
            return negative(found.values()), f"Points of accuracy: {points(found)}."

        return test

    def spared(*attacks: str) -> Test:
        def test(arm: Arm) -> tuple[Verdict, str]:
            found = changes(arm, STORES[1], *attacks)
            losses = (minus(exactly(-0.01), change) for change in found.values())
            evidence = f"Points of accuracy: {points(found)}; spared is taken as under 1 lost."
            return negative(losses), evidence

        return test

    return {
        "Salt noise in a plain store harms the models.": hurts("salt"),
        "Label flips in a plain store harm the models.": hurts("random"),
        "Models trained from the ledger are spared an intruder's poison.": spared(*ATTACKS),
        "They are spared poison of any origin. (The page implies it.)": spared("signed"),
    }


def _timings(folder: Path, key: Path, rows: pd.DataFrame) -> list[Plot]:
    def seconds(work: Callable[[], object]) -> Estimate:
        started = time.perf_counter()
        work()
        return exactly(time.perf_counter() - started)

    def timed(batches: int, size: int) -> tuple[Estimate, Estimate]:
        ledger, secret = Ledger.init(mkdtemp(dir=folder), key), Ledger.key(key)
        parts = [
            rows.sample(size, replace=True, random_state=n, ignore_index=True)
            for n in range(batches)
        ]
        return seconds(lambda: [ledger.add(part, secret) for part in parts]), seconds(ledger.verify)

    cases = {
        "batches of 100 rows": {count: timed(count, 100) for count in BATCHES},
        "rows a batch, in 3 batches": {size: timed(3, size) for size in BATCH_ROWS},
    }
    return [
        Plot(
            title=f"Time against {x}",
            x=x,
            y="seconds",
            series={
                what: [(n, both[i]) for n, both in times.items()]
                for i, what in enumerate(("sign and add", "verify"))
            },
            log=True,
        )
        for x, times in cases.items()
    ]
