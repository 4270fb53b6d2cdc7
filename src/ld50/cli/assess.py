"""`ld50 assess` and `ld50 report`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ld50.cli import options as o

if TYPE_CHECKING:
    from ld50.api.assessment import Assessment
    from ld50.api.studies import Assessments

Cells = Annotated[
    bool | None,
    o.option(
        "Include values of the table. Default: off. --no-cells also hides typed filters.",
        None,
        "--cells/--no-cells",
    ),
]
Paper = Annotated[
    bool | None, o.option("Also write SVG charts and a LaTeX table.", None, "--paper")
]


@o.reads_a_table
def assess(
    data: o.Data,
    test: Annotated[Path | None, o.option("Test rows. Default: a fifth of DATA.", "FILE")] = None,
    models: Annotated[
        list[str] | None,
        o.option("From `ld50 list`, or package.module.name. Default: logistic,xgboost.", "LIST"),
    ] = None,
    attacks: Annotated[
        list[str] | None, o.option("From `ld50 list`, or package.module.name.", "LIST")
    ] = None,
    defenses: Annotated[
        list[str] | None,
        o.option("From `ld50 list`, or package.module.name. Default: none.", "LIST"),
    ] = None,
    trusted: Annotated[
        str | None, o.option("For the defenses: a file, or rows to set aside, such as 5%.", "ROWS")
    ] = None,
    poisoned: Annotated[
        Path | None, o.option("Judge this poisoned copy of DATA, made elsewhere.", "FILE")
    ] = None,
    trigger: Annotated[
        str | None, o.option("Of a backdoor in --poisoned: a=1 and b=x.", "CELLS")
    ] = None,
    doses: Annotated[
        list[str] | None,
        o.option("Such as 1%,0.05,500rows. Default: a log scale, then a search.", "LIST"),
    ] = None,
    repeats: Annotated[int | None, o.option("Default: 3, or 2 from 100,000 rows.", "N")] = None,
    metric: Annotated[
        str | None, o.option("mcc (default), average_precision, recall@fpr=0.1%, ...", "NAME")
    ] = None,
    split_by: Annotated[str | None, o.option("Split by time or by group.", "COLUMN")] = None,
    sample: o.Sample = None,
    threshold: o.Threshold = None,
    categories: Annotated[str | None, o.option("one-hot (default) or ordinal.", "CODING")] = None,
    attacker_controls: o.Controls = None,
    knowledge: Annotated[
        str | None, o.option("The attacker's: full (default), limited or none.", "LEVEL")
    ] = None,
    cost_miss: Annotated[float | None, o.option("What a missed attack costs.", "COST")] = None,
    cost_false_alarm: Annotated[float | None, o.option("And a false alarm.", "COST")] = None,
    require_ld50: Annotated[
        str | None,
        o.option(
            "5% or 500rows. Exit 1 if any attack is lethal by then, 3 if unsure.",
            "DOSE",
            "--require-ld50",
        ),
    ] = None,
    baseline: Annotated[Path | None, o.option("Show what changed since this run.", "DIR")] = None,
    stealth: Annotated[
        bool | None,
        o.option("Measure what the owner would see. Default: on.", None, "--stealth/--no-stealth"),
    ] = None,
    cells: Cells = None,
    paper: Paper = None,
    time_limit: Annotated[
        str | None, o.option("Such as 10m. Intervals widen to fit.", "TIME")
    ] = None,
    seed: Annotated[int | None, o.SEED] = None,
    jobs: o.Jobs = None,
    scheduler: Annotated[str | None, o.option("Run on this Dask cluster.", "ADDRESS")] = None,
    out: Annotated[Path | None, o.option("Default: ld50-results/NAME.", "DIR")] = None,
    fresh: Annotated[bool | None, o.option("Reuse no earlier trial.", None, "--fresh")] = None,
    json: o.Json = False,
    **options: Any,
) -> None:
    """Measure how much poison breaks each model. DATA may also be a study in a .toml file."""
    given = locals() | options | {"multiclass": options["multiclass"] or None}
    given |= {key: o.joined(given[key]) for key in ("models", "attacks", "defenses", "doses")}
    arguments = {
        k: v for k, v in given.items() if v is not None and k not in ("data", "json", "options")
    }
    raise typer.Exit(study(data, json, **arguments))


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="What `ld50 assess` wrote.")],
    cells: Cells = None,
    paper: Paper = None,
    markdown: Annotated[
        bool, o.option("Print the summary for a pull request.", None, "--markdown")
    ] = False,
    json: o.Json = False,
) -> None:
    """Show a finished study again, and rewrite its files from the record."""
    from ld50.api.studies import load_results

    result = load_results(folder, cells)
    result.save(folder, bool(paper))
    if markdown:
        print(result.to_markdown(), end="")
    else:
        _present(result, folder, json)


def study(data: list[Path], json: bool, **arguments: Any) -> int:
    """The exit status."""
    from ld50.api.assess import assess
    from ld50.api.assessment import TrialsFailed
    from ld50.api.studies import assess_all, read_study
    from ld50.cli.console import complain, working

    in_file = len(data) == 1 and data[0].suffix.lower() == ".toml"
    stated = read_study(data[0])[0] if in_file else {}
    out = arguments.setdefault("out", stated.get("out") or o.results(data))
    try:
        with working() as progress:
            arguments |= {"on_progress": progress, "on_warning": partial(complain, "Warning")}
            result = assess_all(data[0], **arguments) if in_file else assess(data, **arguments)
    except TrialsFailed as failure:
        _present(failure.result, out, json)
        raise
    _present(result, out, json)
    return result.exit_status


def _present(result: Assessment | Assessments, out: Path, json: bool) -> None:
    from ld50.cli.console import say, show
    from ld50.report.assessment import assessment_view
    from ld50.report.verdict import overall_gate

    if json:
        print(result.to_json())
        return
    results = getattr(result, "results", {"": result})
    for name, each in results.items():
        say(*[f"[{name}]"] * bool(name))
        show(assessment_view(each.summary))
        say("")
    say(*filter(None, [overall_gate({n: r.summary for n, r in results.items()})]))
    say(f"Report: {out / 'report.html'} (beside it, summary.json, summary.md and trials.csv)")
