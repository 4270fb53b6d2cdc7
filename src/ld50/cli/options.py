"""Options that several commands share."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

RESULTS = Path("ld50-results")


def option(help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


Data = Annotated[
    list[Path], typer.Argument(metavar="DATA...", help="The table: files, an archive or a folder.")
]
Threshold = Annotated[
    str | None, option("Decision threshold: 0.3, or fpr=0.1% to tune it.", "VALUE")
]
Controls = Annotated[
    str | None, option("The only rows open to the attacker, such as sensor=7.", "FILTER")
]
Trusted = Annotated[
    str | None, option("Rows known to be good: a file, or a filter such as month=3.", "FILE")
]
Sample = Annotated[int | None, option("Read only a stratified sample.", "ROWS")]
SEED = option("Every random choice derives from it. Default: 0.", "N")
Seed = Annotated[int, SEED]
Jobs = Annotated[int | None, option("Cores to use. Default: all.", "N")]
Owner = Annotated[Path | None, option("For an unknown ledger: its owner's NAME.pub.", "PUB")]
Checkpoint = Annotated[Path | None, option("For a ledger: a checkpoint seen earlier.", "FILE")]
DecimalMark = Annotated[str | None, option("For 1,234 and 1.234: point or comma.", "MARK")]
Json = Annotated[bool, option("Print the result as JSON.", None, "--json")]

TABLE_OPTIONS: dict[str, Any] = {
    "label": Annotated[str | None, option("The label: a name, or a position from 1.", "COLUMN")],
    "benign": Annotated[str | None, option("Two classes: this one against the rest.", "VALUE")],
    "multiclass": Annotated[bool, option("Keep every class.", None, "--multiclass")],
    "drop": Annotated[list[str] | None, option("Columns to leave out.", "COLUMNS")],
    "keep": Annotated[list[str] | None, option("Columns to use that ld50 leaves out.", "COLUMNS")],
    "editable": Annotated[list[str] | None, option("Features an attacker can edit.", "COLUMNS")],
    "source": Annotated[str | None, option("Who sent each row; not a feature.", "COLUMN")],
    "weight": Annotated[str | None, option("Training weights of the rows.", "COLUMN")],
    "select": Annotated[str | None, option("Keep correlated features: pearson:0.6.", "RULE")],
    "decimal_mark": DecimalMark,
    "schema": Annotated[Path | None, option("Roles from `ld50 inspect --json`.", "FILE")],
    "owner": Owner,
    "checkpoint": Checkpoint,
}


def reads_a_table(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for reading a table, which reach it as `**options`."""
    own = [p for p in signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
    shared = [
        Parameter(
            name,
            Parameter.KEYWORD_ONLY,
            default=False if name == "multiclass" else None,
            annotation=kind,
        )
        for name, kind in TABLE_OPTIONS.items()
    ]

    @wraps(command)
    def wrapper(**given: Any) -> None:
        command(**given | {key: joined(given[key]) for key in ("drop", "keep", "editable")})

    wrapper.__signature__ = Signature([*own, *shared])  # type: ignore[attr-defined]
    return wrapper


def results(data: list[Path], ending: str = "") -> Path:
    """The folder for results when --out is not given."""
    return RESULTS / ((data[0].resolve().name.partition(".")[0] or "table") + ending)


def joined(values: list[str] | None) -> str | None:
    """A list option may be repeated, or hold commas."""
    return ",".join(values) if values else None
