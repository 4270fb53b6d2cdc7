"""`ld50 demo`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from shutil import copytree
from typing import Annotated, Any

from ld50.cli import options as o
from ld50.cli.assess import study

POISONER = "carrier"


def demo(
    out: Annotated[Path, o.option("Default: ld50-results/demo.", "DIR")] = o.RESULTS / "demo",
    jobs: o.Jobs = None,
    json: o.Json = False,
) -> None:
    """The whole story on synthetic traffic, offline: assess, sign, restore, scan, withdraw."""
    from ld50.cli.console import say
    from ld50.data.synthetic import synthetic_traffic
    from ld50.files import find_unused_path, spare, write_text

    tell: Callable[..., None] = (lambda *lines: None) if json else say
    table = out / "synthetic-traffic.csv"
    content = synthetic_traffic().to_csv(index=False)
    spare(table, lambda path: path.read_bytes() == content.encode())
    write_text(table, content)
    tell("Synthetic data: made-up flows from five supply-chain parties. No row is real.", "")
    study([table], json, out=out, jobs=jobs, benign="benign", source="party", cells=True)
    # Each run gets a new directory, since the last one may hold files of the user's by now.
    directory = find_unused_path(lambda number: out / f"story-{number}".removesuffix("-1"))
    _story(directory, jobs, partial(tell, ""))


def _story(folder: Path, jobs: int | None, step: Callable[..., None]) -> None:
    import pandas as pd

    import ld50
    from ld50.data.synthetic import PARTIES
    from ld50.report.scanning import describe, headline

    reading: dict[str, Any] = {"benign": "benign", "jobs": jobs}
    flows = ld50.synthetic_traffic(12_000).rename_axis("flow_id").reset_index()
    train, test = flows[:10_000], flows[10_000:]
    keys = {name: ld50.Ledger.keygen(name, folder / "demo-keys") for name in PARTIES}
    owner = keys[PARTIES[0]][0]
    ledger = ld50.Ledger.init(folder / "ledger", owner, row_key="flow_id")
    for name, (private, public) in keys.items():
        if private != owner:
            ledger.enroll(public, owner)
        batch = ledger.add(train[train["party"] == name].drop(columns="party"), private)
    copytree(ledger.path, folder / "replica")

    def caught() -> str:
        model = ld50.harden(ledger, defense="none", test=test, **reading)
        return f"XGBoost catches {model.summary.recall['attack']:.1%} of attacks."

    step(f"1. Five parties sign their flows into a ledger. {ledger.verify().headline} {caught()}")
    stored = pd.read_parquet(path := ledger.path / "batches" / f"{batch:08}.parquet")
    stored.loc[stored.index[stored["label"] == "exfiltration"][:3], "label"] = "benign"
    stored.to_parquet(path)
    step("2. An intruder edits the store. `ld50 ledger verify` says:", *ledger.verify().lines()[:4])
    restored = ledger.restore(folder / "replica")
    step("3. `ld50 ledger restore` mends it from a replica:", *restored.lines()[:2])

    later = ld50.synthetic_traffic(5000, seed=1).drop(columns="party")
    later = later[later["label"].isin(["benign", "brute-force", "scan"])].assign(label="benign")
    ledger.add(later.assign(flow_id=later.index + len(flows)), keys[POISONER][0])
    signed = f"The {POISONER} signs attacks that it labels benign. A signature cannot stop that."
    step(f"4. {signed} {ledger.verify().headline} {caught()}")
    found = ld50.scan(ledger, out=folder / "scan", **reading).summary
    groups = (f"  {describe(group)}" for group in found.groups[:2])
    step(f"5. `ld50 scan` is not told who. {headline(found)}", *groups)
    for source in found.sources:
        if source.verdict == "accused":
            ledger.withdraw(source.name, key=owner)
    step(f"6. `ld50 ledger withdraw` takes the accused party's batches out. {caught()}")
    report = folder / "scan" / "report.html"
    step(f"The scan's report: {report}", f"Try: ld50 ledger log {ledger.path}")
