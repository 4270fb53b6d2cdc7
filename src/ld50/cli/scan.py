"""`ld50 scan`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ld50.cli import options as o
from ld50.errors import SettingError


@o.reads_a_table
def scan(
    data: o.Data,
    trusted: o.Trusted = None,
    review: Annotated[int, o.option("Rows to put in review.csv. Default: 50.", "N")] = 50,
    reviewed: Annotated[
        list[Path] | None, o.option("review.csv, with true_label filled in.", "FILE")
    ] = None,
    row_key: Annotated[str | None, o.option("Names each row, in every export.", "COLUMN")] = None,
    relabel: Annotated[
        bool, o.option("Keep flagged rows, under the suggested label.", None, "--relabel")
    ] = False,
    seed: o.Seed = 0,
    jobs: o.Jobs = None,
    out: Annotated[Path | None, o.option("Default: ld50-results/NAME-scan.", "DIR")] = None,
    json: o.Json = False,
    **options: Any,
) -> None:
    """Find the poison in a table, and who sent it. Exits with 1 if poison is suspected."""
    from ld50.api.scan import scan
    from ld50.cli.console import say, show, waiting
    from ld50.report.scanning import scan_view

    if options.pop("select"):
        raise SettingError(
            "--select is for models. A scan reads every feature; use --drop to leave some out."
        )
    folder = out or o.results(data, "-scan")
    with waiting("Scanning"):
        result = scan(
            data,
            trusted=trusted,
            review=review,
            reviewed=reviewed or None,
            row_key=row_key,
            relabel=relabel,
            seed=seed,
            jobs=jobs,
            out=folder,
            **options,
        )
    if json:
        print(result.summary.model_dump_json(indent=2))
    else:
        show(scan_view(result.summary))
        say(
            f"Report: {folder / 'report.html'} (beside it, rows.csv, review.csv, and the "
            "cleaned and removed tables)"
        )
    raise typer.Exit(int(result.poisoned))
