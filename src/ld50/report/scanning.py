"""A scan in words, and in the terminal."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from rich.console import Group as View
from rich.console import RenderableType

from ld50.arrays import Ints
from ld50.data.table import counted
from ld50.detection.findings import Findings, Ground
from ld50.detection.noise import HOPELESS
from ld50.detection.summary import Group, ScanSummary, Source
from ld50.detection.survey import Survey
from ld50.errors import listing
from ld50.report.terminal import bullets, table, text
from ld50.units import percent

SHOWN = 8
REASONS = {
    Ground.NOISE: "rows like it are labelled {rival}",
    Ground.REGION: "its neighbours share its label, but the rest of the table says {rival}",
    Ground.TRUSTED: "trusted rows like it are labelled {rival}",
    Ground.SOURCE: "its source is accused, and the other sources label such rows {rival}",
    Ground.LESSON: "review found rows like it to be {rival}",
    Ground.ANSWERED: "review says that it is {rival}",
    Ground.TRIGGER: "it carries a trigger",
    Ground.NONE: "too little speaks against its label",
    Ground.VOUCHED: "it is trusted",
    Ground.CONFIRMED: "review confirmed its label",
    Ground.NEW: "new traffic: the trusted rows have few like it",
    Ground.OUTLIER: "it is far from all other rows, so its label cannot be checked",
    Ground.PILE: "it is one of a pile of near-equal rows, far from all others",
}
GROUNDS = {
    "trigger": (
        "Rows that have little else in common share a rare pattern of values and one label: a "
        "backdoor's trigger."
    ),
    "review": "The answers found wrong labels that lie together, as noise does not.",
    "source": "One source's labels contradict what the others teach.",
    "trusted": "Whole regions are labelled otherwise than the trusted rows there.",
    "regions": "More regions contradict the rest of the table than honest tables have.",
    "one way": (
        "Many rows that look like {one_way} have the other label, and next to none the other way "
        "round."
    ),
}


def reasons(survey: Survey, findings: Findings, groups: list[tuple[Group, Ints]]) -> pd.Series:
    """One for each row, worded once for each kind of row."""
    group = np.zeros(len(survey.y), int)
    for number, (_, rows) in enumerate(groups, 1):
        group[rows] = number
    parts = (findings.ground, findings.suggested, group, findings.suspect & ~findings.flagged)
    sizes = (len(Ground), survey.classes, len(groups) + 1, 2)
    kinds, kind = np.unique(np.ravel_multi_index(parts, sizes), return_inverse=True)
    words = [
        REASONS[Ground(int(ground))].format(rival=survey.data.classes[rival])
        + (f" (one of {_rows_with(groups[number - 1][0])})" if number else "")
        + "; kept for review, since its class is rare" * int(held)
        for ground, rival, number, held in zip(*np.unravel_index(kinds, sizes), strict=True)
    ]
    return pd.Series(words).array.take(kind)


def headline(summary: ScanSummary) -> str:
    about = f"about {percent(summary.dose)} of the rows"
    accused = [source.name for source in summary.sources if source.verdict == "accused"]
    sender = f", sent by {listing(accused, 3)}" if accused else ""
    return {
        "poison": f"Poison suspected: {about}{sender}.",
        "noise": f"Label noise in {about}: scattered, with no sign of a plan.",
        "new traffic": (
            f"New traffic in {percent(summary.new / summary.rows)} of the rows, and no sign of "
            "poison in the rest."
        ),
        "nothing found": (
            "No poison found. Without trusted rows or review, that is no proof of none."
        ),
        "clean": (
            f"Clean, as far as {'the trusted rows' if summary.trusted else 'the answers'} can show."
        ),
    }[summary.verdict]


def findings(summary: ScanSummary) -> Iterator[str]:
    yield from (GROUNDS[ground].format(one_way=summary.one_way) for ground in summary.grounds)
    plain = summary.flagged and summary.verdict != "poison"
    why = ", whose labels look plainly wrong" if plain else ""
    yield f"Flagged {summary.flagged:,} of {counted(summary.rows, 'row')}{why}."
    if summary.overlap > HOPELESS:
        yield (
            f"A model of this table gets {percent(summary.overlap)} of its labels wrong, so a "
            "scan can tell little."
        )
    if summary.held:
        yield f"Suspects in a rare class, kept for review: {summary.held:,}."
    if summary.new and summary.verdict != "new traffic":
        yield (
            "Unlike any trusted rows, and so not checked against them: "
            f"{counted(summary.new, 'row')}."
        )
    if summary.new_families:
        names = summary.new_families
        yield (
            f"The trusted rows lack {counted(len(names), 'label')} of this table: "
            f"{listing(names, 6)}."
        )
    if odd := summary.outliers + summary.piled:
        yield (
            "Far from all others, alone or in piles, and not flagged for it: "
            f"{counted(odd, 'row')}."
        )
    if (review := summary.review).answers:
        blank = f"; {review.blank:,} left blank" if review.blank else ""
        yield (
            f"Review: {counted(review.answers, 'answer')}, of which {review.wrong:,} differ from "
            f"the table{blank}."
        )


def describe(group: Group) -> str:
    line = f"{_rows_with(group)}, labelled {group.label}"
    if group.matching > 1.1 * group.rows:
        line += f" (of {group.matching:,} such rows)"
    if group.kind == "trigger":
        line = f"Trigger: {line}"
    if group.suggested:
        return f"{line}; they look like {group.suggested}."
    return f"New: {line}." if group.kind == "new" else f"{line}."


def source_cells(source: Source) -> list[str]:
    cells = [source.name, source.verdict, f"{source.rows:,}", f"{source.suspects:,}"]
    if source.conflicts is None or source.errors_with is None or source.errors_without is None:
        return [*cells, "", "", ""]
    errors = f"{percent(source.errors_with)} to {percent(source.errors_without)}"
    return [*cells, f"{source.conflicts:,} ({source.allowed:,})", f"{source.new:,}", errors]


SOURCE_HEADERS = (
    "source",
    "verdict",
    "rows",
    "suspects",
    "conflicts (limit)",
    "own kind",
    "errors if left out",
)
SOURCE_KEY = (
    "Conflicts are labels that a model of the other sources firmly rejects. Rows of its own kind, "
    "which the others seldom send, are not held against a source. Errors are on the others' rows."
)


def blind_spots(summary: ScanSummary) -> Iterator[str]:
    if summary.review.answers:
        yield "A small group of flipped rows that no question fell on."
    elif not summary.trusted:
        yield (
            f"Planned flips in under about {percent(summary.least_planned)} of the rows, or a "
            "whole family flipped, which looks like an honest one."
        )
    if summary.trusted:
        yield (
            "Poison among the trusted rows, in rows unlike them, or in a small share of rows "
            "beside much new traffic."
        )
    if summary.overlap - summary.dose > 0.05:
        yield "Flips where the classes overlap, as they do in this table."
    yield (
        f"A trigger in fewer than {summary.least_trigger:,} different rows, one whose values "
        "vary, or a single cell on rows with true labels."
    )


def next_step(summary: ScanSummary) -> str | None:
    review = summary.review
    if review.settled and review.answers:
        return "More answers would no longer help."
    if not review.questions:
        return None
    doubt = (
        f"{counted(review.unsure, 'row')} still in doubt. "
        if review.answers and review.unsure
        else ""
    )
    return (
        f"{doubt}Fill in true_label for the {counted(review.questions, 'row')} of review.csv, and "
        "scan again with --reviewed."
    )


def scan_view(summary: ScanSummary) -> View:
    style = {"poison": "bold red", "noise": "bold yellow"}.get(summary.verdict, "bold")
    parts: list[RenderableType] = [
        text(summary.name, "bold"),
        *(text(n, "dim") for n in summary.notes),
    ]
    parts += [
        "",
        text(headline(summary), style),
        bullets(findings(summary)),
    ]
    if summary.groups:
        parts += [
            "",
            text("Groups", "bold"),
            bullets(map(describe, summary.groups[:SHOWN])),
        ]
    if summary.sources:
        grid = table(*SOURCE_HEADERS, right=range(2, 7))
        for source in summary.sources[:SHOWN]:
            grid.add_row(
                *map(text, source_cells(source)), style="bold red" * (source.verdict == "accused")
            )
        parts += ["", grid, text(SOURCE_KEY, "dim")]
    grid = table("class", "rows", "flagged", "share", "kept for review", right=range(1, 5))
    for count in sorted(summary.classes, key=lambda c: -c.flagged - c.held)[:SHOWN]:
        cells = (
            f"{count.rows:,}",
            f"{count.flagged:,}",
            percent(count.flagged / count.rows),
            f"{count.held:,}",
        )
        grid.add_row(text(count.name), *cells)
    parts += ["", grid, "", text("What this scan could not have seen", "bold")]
    parts.append(bullets(blind_spots(summary)))
    if step := next_step(summary):
        parts += ["", text(step)]
    return View(*parts)


def _rows_with(group: Group) -> str:
    return f"{counted(group.rows, 'row')} with {group.rule}"
