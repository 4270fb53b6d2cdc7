"""A study's evidence, laid out as charts and tables of text."""

import math
from collections.abc import Iterator

from ld50.report import words
from ld50.report.chart import Chart, Mark, Trace, figure, line_chart
from ld50.report.terminal import Cells
from ld50.study.closeups import OTHERS
from ld50.study.summary import Closeup, Curve, Estimate, Lethal, ModelResult, Point, Summary
from ld50.units import percent

DOSE = "dose: share of the training rows poisoned"
METRICS = {
    "accuracy": "accuracy",
    "recall": "recall",
    "precision": "precision",
    "f1": "F1",
    "fpr": "false-alarm rate",
    "mcc": "MCC",
    "cost": "cost of 10,000 events",
}
FAMILIES = 12


def dose_response(curves: list[Curve]) -> Chart | None:
    traces = _traces(curves, "harm")
    marks = [mark for trace in traces for mark in trace.marks]
    floor = max(-1.0, min([0.0, *(mark.low for mark in marks)]))
    ceiling = min(3.0, max([1.0, *(mark.high for mark in marks)]))
    levels = [(0.1, "LD10"), (0.5, "LD50")]
    return line_chart(traces, DOSE, "harm", percent, True, (floor, ceiling), levels)


def charts(model: ModelResult) -> dict[str, Chart]:
    """Harm by dose, and then each metric."""
    found = {"harm": dose_response(model.curves)}
    for name, label in METRICS.items():
        if clean := model.estimates.get(name):
            traces, levels = _traces(model.curves, name), [(clean.value, "no poison")]
            found[name] = line_chart(traces, DOSE, label, percent, True, levels=levels)
    return {name: chart for name, chart in found.items() if chart}


def _traces(curves: list[Curve], metric: str) -> list[Trace]:
    def value(point: Point) -> Estimate | None:
        return point.harm if metric == "harm" else point.estimates.get(metric)

    names = [curve.attack for curve in curves if not curve.adaptive]
    return [
        Trace(
            curve.attack,
            [
                Mark(p.dose, e.value, e.low, e.high)
                for p in curve.points
                if (e := value(p)) and p.dose
            ],
            names.index(
                curve.attack.removesuffix(", adaptive") if curve.adaptive else curve.attack
            ),
            curve.goal == "targeted",
        )
        for curve in curves
    ]


def by_epoch(histories: dict[str, dict[str, list[float]]], what: str) -> Chart | None:
    """`what` is loss or accuracy. Validation is dashed."""
    traces = [
        Trace(
            name + ending, [Mark(n, v, v, v) for n, v in enumerate(values, 1)], colour, bool(ending)
        )
        for colour, (name, history) in enumerate(histories.items())
        for prefix, ending in (("", ""), ("validation_", ", validation"))
        if (values := history.get(prefix + what))
    ]
    return line_chart(traces, "epoch", what)


def histories(model: ModelResult) -> dict[str, dict[str, list[float]]]:
    found = {"no poison": model.history} | {
        f"{curve.attack} at {percent(point.dose)}": point.history
        for curve, _, point in closeups(model)
    }
    return {name: history for name, history in found.items() if history}


def lethal_map(summary: Summary) -> dict[str, list[Lethal | None]]:
    """For each attack, the LD50 of each model."""
    found = [{curve.attack: curve.ld50 for curve in model.curves} for model in summary.models]
    return {attack: [own.get(attack) for own in found] for each in found for attack in each}


def shade(found: Lethal) -> int:
    """From 0, not reached, to 70: the fewer rows, the darker."""
    return round(min(70, 8 - 15 * math.log10(found.dose))) if found.dose else 0


def lethal_cells(model: ModelResult) -> Cells:
    return [["attack", "LD10", "LD50", "LD50 in rows"]] + [
        [c.attack, words.lethal(c.ld10), words.lethal(c.ld50), words.in_rows(c.ld50)]
        for c in model.curves
    ]


def dose_cells(model: ModelResult) -> Cells:
    shown = [name for name in ("accuracy", "precision", "recall", "fpr") if name in model.metrics]
    return [["attack", "dose", "rows", "harm", *shown]] + [
        [
            curve.attack,
            percent(point.asked or point.dose),
            "exhausted at " * (point.status == "exhausted") + (words.in_rows(point) or "0"),
            words.estimate(point.harm) if point.harm else words.harm(point),
            *(f"{point.metrics[name]:.3f}" if name in point.metrics else "" for name in shown),
        ]
        for curve in model.curves
        for point in curve.points
    ]


def closeups(model: ModelResult) -> Iterator[tuple[Curve, Closeup, Point]]:
    for curve in model.curves:
        if curve.closeup and curve.closeup.point is not None:
            yield curve, curve.closeup, curve.points[curve.closeup.point]


def worst_first(model: ModelResult) -> list[tuple[Curve, Closeup, Point]]:
    return sorted(closeups(model), key=lambda each: each[0].ld50.dose or math.inf)


def cost_cells(model: ModelResult) -> Cells:
    if "cost" not in model.estimates:
        return []

    def cost(found: Estimate) -> str:
        return f"{figure(found.value)} ({figure(found.low)} to {figure(found.high)})"

    lines = [["attack", "dose", METRICS["cost"]], ["no poison", "", cost(model.estimates["cost"])]]
    for curve, _, point in closeups(model):
        traffic = "with the trigger" if curve.cost_includes_trigger else "with no trigger"
        suffix = f", {traffic}" if curve.triggers else ""
        lines.append([curve.attack, percent(point.dose), cost(point.estimates["cost"]) + suffix])
    return lines


def missed(
    clean: Closeup, poisoned: Closeup, rows: dict[str, int]
) -> list[tuple[str, int, float, float]]:
    """The families that lose most rows: each with its test rows, and its share before and after."""
    found = [(name, n, clean.missed[name], poisoned.missed[name]) for name, n in rows.items()]
    return sorted(found, key=lambda f: ((f[2] - f[3]) * f[1], -f[1]))[:FAMILIES]


def class_cells(closeup: Closeup, classes: list[str]) -> Cells:
    lines = [["class", "precision", "recall", "F1", "test rows"]]
    for place, (name, row) in enumerate(zip(classes, closeup.confusion, strict=True)):
        right, true, said = row[place], sum(row), sum(each[place] for each in closeup.confusion)
        shares = (right / (said or 1), right / (true or 1), 2 * right / (true + said or 1))
        lines.append([name, *(f"{share:.3f}" for share in shares), f"{true:,.0f}"])
    return [line for line in lines if line[0] != OTHERS]
