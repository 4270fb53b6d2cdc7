"""`ld50 harden` and `ld50 predict`."""

from json import dumps
from pathlib import Path
from typing import Annotated, Any

import typer

from ld50.cli import options as o


@o.reads_a_table
def harden(
    data: o.Data,
    out: Annotated[Path, o.option("The model file.", "FILE")],
    model: Annotated[
        str | None, o.option("Default: xgboost, or ridge in an ensemble.", "NAME")
    ] = None,
    defense: Annotated[
        str | None, o.option("Default: scan, or partition with --certify.", "NAME")
    ] = None,
    certify: Annotated[str | None, o.option("Poisoned rows to provably withstand.", "ROWS")] = None,
    trusted: o.Trusted = None,
    test: Annotated[Path | None, o.option("Test rows. Default: a fifth of DATA.", "FILE")] = None,
    threshold: o.Threshold = None,
    seed: o.Seed = 0,
    jobs: o.Jobs = None,
    json: o.Json = False,
    **options: Any,
) -> None:
    """Train a defended or certified model, and save it."""
    from ld50.api.harden import harden
    from ld50.cli.console import say, show, waiting
    from ld50.report.defenses import hardened_view

    chosen: dict[str, Any] = {
        "model": model,
        "defense": defense,
        "certify": certify,
        "threshold": threshold,
    }
    with waiting("Training"):
        result = harden(
            data, trusted=trusted, test=test, seed=seed, jobs=jobs, out=out, **chosen, **options
        )
    if json:
        print(result.summary.model_dump_json(indent=2))
    else:
        show(hardened_view(result.summary))
        say("", f"Wrote {out}. Apply it with: ld50 predict {out} DATA --out predictions.csv")


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="What `ld50 harden` wrote.")],
    data: o.Data,
    out: Annotated[Path, o.option("A CSV file: row, prediction, and any radius.", "FILE")],
    trust: Annotated[
        bool, o.option("Let the file name your own classes.", None, "--trust")
    ] = False,
    decimal_mark: o.DecimalMark = None,
    allow_empty: Annotated[
        list[str] | None, o.option("Features that may be empty in every row.", "COLUMNS")
    ] = None,
    json: o.Json = False,
) -> None:
    """Apply a model file to a raw table."""
    from ld50.api.predict import predict
    from ld50.cli.console import complain, say, waiting
    from ld50.component import look_here
    from ld50.data.table import counted
    from ld50.report.words import class_counts

    if trust:
        look_here()
    with waiting("Predicting"):
        frame = predict(
            model,
            data,
            trust=trust,
            decimal_mark=decimal_mark,
            allow_empty=o.joined(allow_empty) or "",
            out=out,
        )
    for note in frame.attrs["notes"]:
        complain("Warning", note)
    frame = frame.dropna(subset="prediction")
    counts = {str(name): int(count) for name, count in frame["prediction"].value_counts().items()}
    radius = int(frame["radius"].fillna(0).median()) if "radius" in frame and len(frame) else None
    if json:
        print(dumps({"rows": len(frame), "predictions": counts, "median_radius": radius}, indent=2))
        return
    shares = class_counts(counts)
    certified = "" if radius is None else f" The median radius is {counted(radius, 'row')}."
    say(f"Predicted {counted(len(frame), 'row')}: {shares}.{certified}", f"Wrote {out}.")
