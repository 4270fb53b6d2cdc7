"""`ld50 poison`."""

from json import dumps
from pathlib import Path
from typing import Annotated, Any

from ld50.cli import options as o


@o.reads_a_table
def poison(
    data: o.Data,
    attack: Annotated[str, o.option("From `ld50 list`, or package.module.name.", "NAME")],
    dose: Annotated[str, o.option("Such as 5%, 0.05 or 500rows.", "DOSE", "--dose")],
    out: Annotated[Path, o.option("The poisoned table: .csv, .gz or .parquet.", "FILE")],
    model: Annotated[
        str, o.option("The model to plan against. Default: logistic.", "NAME")
    ] = "logistic",
    threshold: o.Threshold = None,
    attacker_controls: o.Controls = None,
    seed: o.Seed = 0,
    json: o.Json = False,
    **options: Any,
) -> None:
    """Write a poisoned copy of a table, and a manifest of the rows touched."""
    from ld50.api.poison import poison
    from ld50.attacks.manifest import manifest_path
    from ld50.cli.console import say, working

    with working():
        result = poison(
            data,
            attack=attack,
            dose=dose,
            out=out,
            model=model,
            threshold=threshold,
            attacker_controls=attacker_controls,
            seed=seed,
            **options,
        )
    if json:
        print(dumps(result.manifest, indent=1))
    else:
        say(*result.manifest["notes"], repr(result), f"Wrote {out} and {manifest_path(out)}.")
