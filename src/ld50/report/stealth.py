"""Would the owner notice? In sentences, and in a table."""

from collections.abc import Iterator

from ld50.errors import listing
from ld50.report import words
from ld50.report.evidence import closeups
from ld50.report.terminal import Cells
from ld50.study.stealth import LEAST_FALL, WATCHED
from ld50.study.summary import Closeup, ModelResult, Summary, Validation
from ld50.units import percent

KEY = (
    "The owner has no clean test rows, only a validation split of the poisoned table. Each attack "
    "is shown at the first dose that does a harm of 0.5, or else at its worst. A metric counts as "
    "fallen if it is two points and two standard errors below its value with no poison."
)
QUIET_FALL = 0.1


def notice(model: ModelResult, closeup: Closeup | None) -> tuple[str, str]:
    """A short answer, and its reason."""
    clean, seen = model.closeup and model.closeup.validation, closeup and closeup.validation
    if not (clean and seen):
        return "Not measured", ""

    def moves(name: str) -> str:
        return f"{seen.metrics[name]:.3f}, against {clean.metrics[name]:.3f} with no poison"

    reason = f"On {seen.rows:,} validation rows, accuracy would read {moves('accuracy')}"
    if seen.falls and "accuracy" not in seen.falls:
        reason += f"; {seen.falls[0]} would read {moves(seen.falls[0])}"
    return _answer(seen).capitalize(), f"{reason}."


def _answer(seen: Validation) -> str:
    if "accuracy" in seen.falls:
        return "yes"
    return f"only by {listing(seen.falls)}" if seen.falls else "no"


def stealth_cells(model: ModelResult) -> Cells:
    if not (clean := model.closeup and model.closeup.validation):
        return []

    def shown(seen: Validation) -> Iterator[str]:
        return (f"{seen.metrics[name]:.3f}" for name in WATCHED)

    lines = [["attack", "noticed", "dose", "true harm", f"validation {WATCHED[0]}", *WATCHED[1:]]]
    lines.append(["no poison", "", "", "", *shown(clean)])
    return lines + [
        [curve.attack, _answer(seen), percent(point.dose), words.harm(point), *shown(seen)]
        for curve, closeup, point in closeups(model)
        if (seen := closeup.validation)
    ]


def callouts(summary: Summary) -> Iterator[str]:
    """Poison that validation does not show, and poison that accuracy hides."""
    for model in summary.models:
        unseen = [
            curve.attack
            for curve, closeup, point in closeups(model)
            if closeup.validation and not closeup.validation.falls
            if point.harm and point.harm.value >= 0.5
        ]
        if unseen:
            yield (
                f"{model.model}: validation looks normal under a lethal dose of {listing(unseen)}."
            )
        quiet = [
            (change.value, name, curve.attack, point)
            for curve in model.curves
            for point in curve.points
            if point.changes and point.changes["accuracy"].value > -LEAST_FALL
            for name in WATCHED[1:]
            if (change := point.changes[name]).value <= -QUIET_FALL and change.high < 0
        ]
        if quiet:
            _, name, attack, point = min(quiet, key=lambda each: each[0])
            yield (
                f"{model.model}: under {attack} at {percent(point.dose)}, accuracy stays at "
                f"{point.metrics['accuracy']:.3f} while {name} falls from "
                f"{model.metrics[name]:.2f} to {point.metrics[name]:.2f}."
            )
