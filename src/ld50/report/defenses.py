"""Defenses, certificates and advice, in words and in tables of text."""

from collections.abc import Iterator

from rich.console import Group, RenderableType

from ld50.data.table import counted
from ld50.defenses.certificates import Certified
from ld50.defenses.hardening import HardenSummary
from ld50.errors import listing
from ld50.report import words
from ld50.report.chart import Chart, Mark, Trace, line_chart
from ld50.report.terminal import Cells, grid, text
from ld50.study.summary import Advice, Curve, ModelResult, Summary
from ld50.units import percent

CLASSES_ACROSS, DOSES_ACROSS = 5, 4
KEY = (
    "'adaptive' is the same attack, kept to rows that the defense accepts. 'random' removes as "
    "many rows by chance, and 'oracle' exactly the poison. Precision and recall are of the rows "
    "removed or relabelled, at the highest dose."
)
PROMISE = (
    "A prediction's radius is the number of training rows that can be added, removed or relabelled "
    "without changing it; {edits}."
)


def contests(model: ModelResult) -> Iterator[tuple[Curve, list[Curve]]]:
    """For each attack: the undefended curve, and all of its curves named after their defenses."""
    arms = [("none", model.curves)]
    for d in model.defenses:
        arms += [
            (d.defense, d.curves),
            (f"{d.defense}, adaptive", d.adaptive),
            (f"{d.defense}, random", d.random),
        ]
    for plain in model.curves if model.defenses else ():
        named = [
            curve.model_copy(update={"attack": name})
            for name, curves in [*arms, ("oracle", model.oracle)]
            for curve in curves
            if curve.attack == plain.attack
        ]
        yield plain, named


def drawn(arms: list[Curve]) -> list[Curve]:
    """Without the random controls, which would crowd a chart. Adaptive attacks are dashed."""
    kept = [curve for curve in arms if not curve.attack.endswith(", random")]
    return [c.model_copy(update={"goal": "targeted" if c.adaptive else "untargeted"}) for c in kept]


def contest_cells(plain: Curve, curves: list[Curve]) -> Cells:
    doses = [point.asked or point.dose for point in plain.points if not point.searched][
        -DOSES_ACROSS:
    ]
    lines = [
        [f"harm of {plain.attack}", *map(percent, doses), "LD50", "shift", "precision", "recall"]
    ]
    for curve in curves:
        points = [point for point in curve.points if not point.searched][-DOSES_ACROSS:]
        shares = [
            "" if share is None else f"{share:.2f}"
            for share in (points[-1].removed_precision, points[-1].removed_recall)
        ]
        lines.append(
            [curve.attack, *map(words.harm, points), curve.ld50.text, _shift(plain, curve), *shares]
        )
    return lines


def _shift(plain: Curve, curve: Curve) -> str:
    before, after = plain.ld50, curve.ld50
    if curve.attack == "none" or not before.dose or before.at_most or after.at_most:
        return ""
    if after.dose:
        return f"{after.dose / before.dose:.1f}x"
    return f"> {after.tried / before.dose:.1f}x" if after.status == "not reached" else ""


def cost_cells(model: ModelResult) -> Cells:
    """The classes that lose most recall to any defense."""
    plain = model.recall
    loss = {
        name: max(full - d.recall.get(name, full) for d in model.defenses)
        for name, full in plain.items()
    }
    names = [
        name for name in plain if name in sorted(loss, key=lambda n: -loss[n])[:CLASSES_ACROSS]
    ]
    lines = [["with no poison", "harm", *(f"{name}: recall (rows cut)" for name in names)]]
    lines.append(["none", "", *(f"{plain[name]:.3f}" for name in names)])
    for d in model.defenses:
        cuts = {name: f" ({percent(share)})" for name, share in d.removed.items()}
        cells = [
            f"{d.recall[name]:.3f}{cuts.get(name, '')}" if name in d.recall else ""
            for name in names
        ]
        lines.append(
            [d.defense, words.estimate(d.clean_harm, 3) if d.clean_harm else "failed", *cells]
        )
    return lines


def certified_cells(certified: list[Certified], title: str = "radius") -> Cells:
    weakest = sorted(certified[0].recall, key=certified[0].recall.__getitem__)[:CLASSES_ACROSS]
    names = [name for name in certified[0].recall if name in weakest]
    lines = [[title, "certified accuracy", *(f"{name}: recall" for name in names)]]
    shown = certified[:1] + certified[1:][-7:]
    return lines + [
        [f"{c.radius:,}", f"{c.accuracy:.3f}", *(f"{c.recall[n]:.3f}" for n in names)]
        for c in shown
    ]


def certified_chart(model: ModelResult) -> Chart | None:
    traces = [
        Trace(d.defense, [Mark(c.radius, *[c.accuracy] * 3) for c in d.certified if c.radius], n)
        for n, d in enumerate(d for d in model.defenses if d.certified)
    ]
    return line_chart(traces, "radius: poisoned rows", "certified accuracy", log=True, span=(0, 1))


def certificates(model: ModelResult) -> Iterator[tuple[Cells, str]]:
    """Each ensemble's table, and the lowest LD50 that was measured behind it."""
    for d in (d for d in model.defenses if d.certified):
        reached = min(
            (c for c in d.curves if c.ld50.rows), key=lambda c: c.ld50.rows or 0, default=None
        )
        line = f"No attack tried reached the LD50 of {d.defense}."
        if reached:
            line = (
                f"The lowest LD50 measured behind {d.defense} is "
                f"{counted(reached.ld50.rows or 0, 'row')}, by {reached.attack}."
            )
        yield certified_cells(d.certified, f"{d.defense}: radius"), line


def ranking_cells(advice: Advice) -> Cells:
    lines = [
        [
            f"against {advice.goal} attacks",
            "worst attack",
            "its mean harm",
            "lowest LD50",
            "harm with no poison",
        ]
    ]
    return lines + [
        [
            s.defense,
            s.attack + ", adaptive" * s.adaptive,
            f"{s.harm:z.2f}",
            s.ld50.text,
            "" if s.clean_harm is None else f"{s.clean_harm:z.2f}",
        ]
        for s in advice.ranking
    ]


def advice_lines(summary: Summary) -> Iterator[str]:
    for model in summary.models:
        for advice in model.advice:
            start = f"{model.model}, against {advice.goal} attacks:"
            plain, best = (
                next(s for s in advice.ranking if s.defense == name)
                for name in ("none", advice.best or "none")
            )
            if plain.harm < 0.02:
                yield f"{start} those tried do too little harm for a defense to show a gain."
            elif advice.best is None:
                yield f"{start} no defense tried helps against the worst of them, net of its cost."
            else:
                defense = next(d for d in model.defenses if d.defense == advice.best)
                had, cost = defense.had, defense.clean_harm.value if defense.clean_harm else 0
                yield (
                    f"{start} use {best.defense}{f', which had {listing(had)}' if had else ''}. "
                    f"The worst attack's mean harm falls from {plain.harm:.2f} to "
                    f"{best.harm:z.2f}. With no poison, its own harm is {cost:z.2f}."
                )


def defenses_view(model: ModelResult) -> Iterator[RenderableType]:
    for contest in contests(model):
        yield from ("", grid(contest_cells(*contest)))
    if model.defenses:
        yield from (text(KEY, "dim"), "", grid(cost_cells(model)))
    for cells, line in certificates(model):
        yield from ("", grid(cells), text(line))
    for advice in model.advice:
        yield from ("", grid(ranking_cells(advice)))


def hardened_view(summary: HardenSummary) -> Group:
    trusted = f" and {summary.trusted:,} trusted ones" if summary.trusted else ""
    title = (
        f"{summary.model} behind {summary.defense}, on {counted(summary.rows, 'row')} of "
        f"{summary.name}{trusted}"
    )
    parts: list[RenderableType] = [
        text(title, "bold"),
        *(text(note, "dim") for note in summary.notes),
    ]
    if summary.removed or summary.relabelled:
        parts.append(
            text(
                f"The defense removed {counted(summary.removed, 'row')}, and relabelled "
                f"{summary.relabelled:,}."
            )
        )
    recall = listing((f"{name} {value:.3f}" for name, value in summary.recall.items()), 8)
    parts += [
        "",
        text(
            f"Measured on {summary.measured_on} ({counted(summary.test_rows, 'row')}, labels "
            "as given):"
        ),
    ]
    parts.append(text(f"accuracy {summary.accuracy:.3f}; recall {recall}."))
    if not summary.certified:
        return Group(*parts, text("It has no certificate. For one, give --certify ROWS.", "dim"))
    edits = "an edit of features counts as two"
    if summary.confidence:
        edits = (
            f"so can they be edited, at a confidence of {summary.confidence:g} for all rows "
            "predicted together"
        )
    promise = PROMISE.format(edits=edits)
    last = summary.certified[-1]
    if summary.max_radius is not None and summary.max_radius < last.radius:
        promise += (
            f" No radius is above {summary.max_radius:,}, since more rows could change "
            f"{summary.max_radius_cause}."
        )
    return Group(*parts, "", grid(certified_cells(summary.certified)), "", text(promise, "dim"))
