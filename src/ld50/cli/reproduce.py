"""`ld50 reproduce`."""

from pathlib import Path
from typing import Annotated

import typer

from ld50.cli import options as o


def reproduce(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="supply-chain, deepfool, pima or ledger.")
    ],
    data: Annotated[
        Path | None,
        o.option("A file or a folder. Default: in LD50_DATA, or what `fetch` got.", "PATH"),
    ] = None,
    repeats: Annotated[int | None, o.option("Default: 2; pima 20; ledger 1.", "N")] = None,
    exact_svc: Annotated[
        bool, o.option("In supply-chain: svc, not svc-fast. It takes hours.", None, "--exact-svc")
    ] = False,
    seed: o.Seed = 0,
    jobs: o.Jobs = None,
    out: Annotated[Path | None, o.option("Default: ld50-results/reproduce-NAME.", "DIR")] = None,
    json: o.Json = False,
) -> None:
    """Run a published study as it was published, and soundly."""
    from ld50.cli.console import say, show, working
    from ld50.papers.reproduce import reproduce
    from ld50.report.reproduction import reproduction_view

    out = out or o.RESULTS / f"reproduce-{name.lower()}"
    with working() as progress:
        result = reproduce(
            name,
            data,
            repeats=repeats,
            exact_svc=exact_svc,
            seed=seed,
            jobs=jobs,
            out=out,
            on_progress=progress,
        )
    if json:
        print(result.to_json())
    else:
        show(reproduction_view(result.comparison))
        say("", f"Report: {out / 'report.html'} (beside it, comparison.csv and summary.json)")
