"""A study in the terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from ld50.diagnostics import REDACTED
from ld50.report import evidence, stealth, verdict, words
from ld50.report.defenses import advice_lines, defenses_view
from ld50.report.terminal import bullets, grid, table, text, unbroken
from ld50.study.summary import ModelResult, Point, Summary
from ld50.units import percent

DOSES_ACROSS = 7
GATE = {"passed": "bold green", "failed": "bold red", "undecided": "bold yellow"}


def assessment_view(summary: Summary) -> Group:
    parts: list[RenderableType] = [text(summary.data.name, "bold")]
    parts += map(text, words.about(summary))
    for model in summary.models:
        parts += ["", text(model.model, "bold cyan"), text(words.clean_line(model, summary))]
        if model.curves:
            parts += _model_view(model, summary.data.training_rows)
    if any(model.curves for model in summary.models):
        parts += ["", text(words.HARM, "dim")]
    sections = {
        "Findings": [*words.findings(summary), *stealth.callouts(summary), *words.caveats(summary)],
        "Advice": list(advice_lines(summary)),
    }
    for title, lines in sections.items():
        parts += ["", text(title, "bold"), bullets(lines)] if lines else []
    for number, (what, command) in enumerate(verdict.verdict(summary).steps):
        parts += ["", text("Next", "bold")] if not number else []
        parts += [bullets([what]), unbroken(f"    {command}")]
    if baseline := summary.baseline:
        parts += [
            "",
            text(verdict.baseline_line(baseline), "bold"),
            *map(text, baseline.differences),
        ]
        parts.append(grid(verdict.change_cells(baseline), left=2))
    if gate := summary.gate:
        parts += ["", text(verdict.gate_line(gate), GATE[gate.status]), bullets(gate.reasons)]
    if any(REDACTED in record.values for record in summary.diagnostics):
        parts += ["", text("Values of the table are left out; --cells shows them.", "dim")]
    return Group(*parts, "", text(words.tally(summary)))


def _model_view(model: ModelResult, rows: int) -> Iterator[RenderableType]:
    for harms in _harm_tables(model, rows):
        yield from ("", harms)
    yield from ("", grid(evidence.lethal_cells(model), left=4))
    yield from (text(line, "dim") for line in map(words.aim_line, model.curves) if line)
    for cells in (stealth.stealth_cells(model), evidence.cost_cells(model)):
        yield from ("", grid(cells, left=2)) if cells else ()
    yield from defenses_view(model)


def _harm_tables(model: ModelResult, rows: int) -> Iterator[Table]:
    cells = [{p.asked or p.dose: p for p in c.points if not p.searched} for c in model.curves]
    doses = sorted({dose for points in cells for dose in points})
    for start in range(0, len(doses), DOSES_ACROSS):
        shown = doses[start : start + DOSES_ACROSS]
        made = table("harm at dose", *map(percent, shown), right=range(1, 1 + len(shown)))
        made.add_row("in rows", *(f"{max(1, round(dose * rows)):,}" for dose in shown), style="dim")
        for curve, points in zip(model.curves, cells, strict=True):
            made.add_row(text(curve.attack), *(_harm(points.get(dose)) for dose in shown))
        if any(p.status == "exhausted" for c in cells for d, p in c.items() if d in shown):
            made.caption, made.caption_justify = "* the attack ran out of rows", "left"
        yield made


def _harm(point: Point | None) -> Text:
    if point is None:
        return Text()
    if point.harm is None:
        return Text("failed", "bold red") if point.status == "failed" else Text("n/a")
    harm = point.harm.value
    style = "bold red" if harm >= 0.5 else "yellow" if harm >= 0.1 else ""
    return Text(f"{'*' * (point.status == 'exhausted')}{harm:z.2f}", style)
