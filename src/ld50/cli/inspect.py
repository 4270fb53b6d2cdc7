"""`ld50 inspect` and `ld50 fetch`."""

from json import dumps
from pathlib import Path
from typing import Annotated, Any

import typer

from ld50.cli import options as o


@o.reads_a_table
def inspect(
    data: o.Data,
    test: Annotated[Path | None, o.option("Test rows, to compare with DATA.", "FILE")] = None,
    out: Annotated[Path | None, o.option("Write a page with charts here.", "DIR")] = None,
    sample: o.Sample = None,
    json: o.Json = False,
    **options: Any,
) -> None:
    """Show a table's classes, each column's role, duplicates and leaks."""
    from ld50.api.inspect import inspect
    from ld50.cli.console import say, show
    from ld50.report.inspection import inspection_view

    result = inspect(data, test=test, sample=sample, **options)
    page = out and result.save(out)
    if json:
        print(dumps(result.to_dict(), indent=2))
        return
    show(inspection_view(result.profile))
    if page:
        say("", f"Page: {page}")


def fetch(
    name: Annotated[str, typer.Argument(metavar="NAME", help="nsl-kdd, kddcup99, pima, ...")],
    json: o.Json = False,
) -> None:
    """Download a public data set into LD50_DATA or the cache, and check it."""
    from ld50.api.fetch import fetch
    from ld50.cli.console import say

    found = fetch(name)
    if json:
        print(dumps(vars(found), indent=2, default=str))
    else:
        say(*map(str, found.paths), f"Please cite: {found.credit}. {found.home}")
