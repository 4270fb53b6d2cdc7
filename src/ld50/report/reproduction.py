"""A reproduced study in words, tables and charts."""

from collections.abc import Iterator
from itertools import compress

from rich.console import Group, RenderableType

from ld50.report import words
from ld50.report.chart import Chart, Mark, Trace, figure, line_chart
from ld50.report.terminal import Cells, bullets, grid, text
from ld50.study.comparison import Comparison, Plot
from ld50.study.summary import Estimate, Summary
from ld50.units import percent

HEADER = ("model", "attack", "dose", "published", "as published", "sound")
KEY = (
    "Ours are means over the repeats, with 95% intervals; for mse, the range of the repeats. A "
    "verdict needs the whole interval. Figures from different runs are compared as if independent, "
    "which is cautious."
)


def headline(study: Comparison) -> str:
    verdicts: list[str] = [claim.sound for claim in study.claims]
    held, failed, open_ = map(verdicts.count, ("holds", "does not hold", "cannot be told"))
    parts = [
        f"{held} hold{'s' * (held == 1)}" * bool(held),
        f"{failed} do{'es' * (failed == 1)} not hold" * bool(failed),
        f"{open_} cannot be told" * bool(open_),
    ]
    return f"Of its {len(verdicts)} claims, done soundly: {', '.join(filter(None, parts))}"


def model_names(summary: Summary) -> list[str]:
    return [model.model.partition(":")[0] for model in summary.models]


def tables(study: Comparison) -> Iterator[tuple[str, Cells]]:
    """One for each metric, without a column that would be empty."""
    for metric in dict.fromkeys(line.metric for line in study.lines):
        lines = [
            [
                line.model,
                line.attack,
                percent(line.dose),
                ""
                if line.published is None
                else f"{line.published:.{3 if line.published >= 0.001 else 6}f}",
                *(_figure(found) for found in (line.as_published, line.sound)),
            ]
            for line in study.lines
            if line.metric == metric
        ]
        filled = [any(column) for column in zip(*lines, strict=True)]
        yield metric, [list(compress(line, filled)) for line in (HEADER, *lines)]


def _figure(found: Estimate | None) -> str:
    return f"{found.value:.3f} ({found.low:.3f}{words.DASH}{found.high:.3f})" if found else ""


def chart(plot: Plot) -> Chart | None:
    traces = [
        Trace(
            name, [Mark(x, e.value, e.low, e.high) for x, e in marks], colour, name == "published"
        )
        for colour, (name, marks) in enumerate(plot.series.items())
    ]
    return line_chart(traces, plot.x, plot.y, percent if plot.x == "dose" else figure, plot.log)


def reproduction_view(study: Comparison) -> Group:
    metric, cells = next(tables(study))
    parts: list[RenderableType] = [text(study.title, "bold")]
    parts += ["", text("As published", "bold"), bullets(study.as_published)]
    parts += [bullets(f"UNSOUND: {line}" for line in study.unsound)]
    parts += ["", text("Sound", "bold"), bullets(study.sound)]
    parts += ["", text(metric.capitalize(), "bold"), grid(cells, left=2), text(KEY, "dim")]
    for aside in study.asides:
        parts += ["", text(aside.title, "bold"), text(aside.text), grid(aside.cells, left=2)]
    claims = (
        f"{c.text} {c.sound.upper()} (as published: {c.as_published}). {c.evidence}"
        for c in study.claims
    )
    return Group(*parts, "", text(headline(study), "bold"), bullets(claims))
