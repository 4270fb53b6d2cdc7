"""What a reader needs first: the weakest model, what to do next, the gate, and what changed."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from shlex import quote

from ld50.data.table import counted
from ld50.errors import listing
from ld50.report import stealth, words
from ld50.report.terminal import Cells
from ld50.study.summary import METHOD, Baseline, Curve, Gate, ModelResult, Summary
from ld50.units import percent

ROWS_A_RADIUS = 150  # of the smallest class: about what a certificate can be had for
# The options of the study that each command takes too.
CARRIED = {
    "assess": (*METHOD, "metric"),
    "harden": ("test", "select", "threshold"),
    "scan": (),
}
HIDDEN = re.compile(r"\(left out\)|--attacks '[\w-]+ \d+'")
TO_TRY = {"untargeted": "scan,confident,partition", "targeted": "scan,outlier,roni"}


@dataclass(frozen=True)
class Verdict:
    headline: str
    detail: str = ""
    cards: tuple[tuple[str, str, str], ...] = ()  # a question, its answer, and a note
    steps: tuple[tuple[str, str], ...] = ()  # what to do, and the command for it


def verdict(summary: Summary) -> Verdict:
    measured = [(m, c) for m in summary.models for c in m.curves if _most_harm(c) is not None]
    if not measured:
        return Verdict("No harm could be measured")
    model, curve = min(measured, key=lambda p: (_breaking_rows(p[1]), -(_most_harm(p[1]) or 0)))
    found, several = curve.ld50, len(summary.models) > 1
    if (rows := _breaking_rows(curve)) < math.inf:
        most = "at most " * (found.at_most or not found.dose)
        headline = (
            f"{model.model} {'is weakest: it ' * several}falls to {curve.attack} at "
            f"{counted(rows, 'poisoned row')}{' or fewer' * bool(most)}"
        )
        share = (
            f"{words.lethal(found)} of the training rows" if found.dose else "A lower dose failed."
        )
        size = f"{most.capitalize()}{rows:,}", share
    else:
        tried = percent(max(each.ld50.tried for _, each in measured))
        headline = f"No attack tried broke {'a model' if several else model.model}, up to {tried}"
        if summary.failures:
            headline = "Some trials failed; none of the others broke a model"
        size = "Not reached", f"LD50 {words.lethal(found)}. A stronger attack may exist."
    cards = (
        ("Weakest model" if several else "Model", model.model, words.clean_score(model, summary)),
        ("Worst attack", curve.attack, curve.idea),
        ("Rows to break it", *size),
        ("Would you notice?", *stealth.notice(model, curve.closeup)),
    )
    detail = words.worst([curve]) or " "
    detail = f"{detail[0].upper()}{detail[1:]}." if found.dose else f"{model.model}: {detail}."
    steps = tuple(
        (what + " First fill in what was left out." * bool(HIDDEN.search(command)), command)
        for what, command in _steps(summary, model, curve)
    )
    return Verdict(headline, detail, cards, steps)


def _breaking_rows(curve: Curve) -> float:
    """Where a failed trial hides the LD50, the lowest dose that is known to be lethal."""
    lethal = (point.rows for point in curve.points if point.harm and point.harm.value >= 0.5)
    return curve.ld50.rows or next(lethal, math.inf)


def _most_harm(curve: Curve) -> float | None:
    return max((p.harm.value for p in curve.points if p.harm and p.rows), default=None)


def _steps(summary: Summary, model: ModelResult, curve: Curve) -> Iterator[tuple[str, str]]:
    name, given = quote(model.model), summary.settings.options
    assess, harden, scan = (
        f"ld50 {verb} {summary.settings.reading}"
        + "".join(f" --{key.replace('_', '-')} {given[key]}" for key in keys if key in given)
        for verb, keys in CARRIED.items()
    )
    assess += "" if summary.settings.shows_arguments else " --no-cells"
    advice = next((each for each in model.advice if each.goal == curve.goal), None)
    had = next((d.had for d in model.defenses if advice and d.defense == advice.best), [])
    if advice and advice.best and any("answers" in each for each in had):
        yield "Review the suspects, and train on what is left.", f"{scan} --review 50"
        return
    if advice and advice.best:
        yield (
            f"Train behind {advice.best}, the defense that helped most.",
            f"{harden} --model {name} --defense {quote(advice.best)}"
            f"{' --trusted FILE' * bool(had)} --out model.ld50",
        )
    elif advice:
        radius = float(f"{max(1, min(summary.data.classes.values()) / ROWS_A_RADIUS):.1g}")
        yield (
            "No defense tried helps. Limit who can write, or train a model with a certificate.",
            f"{harden} --certify {radius:.0f} --out model.ld50",
        )
    elif curve.ld50.dose and curve.closeup and curve.idea:
        dose = curve.points[curve.closeup.point or 0].rows
        yield (
            "Find a defense that holds.",
            f"{assess} --models {name} --attacks {quote(curve.attack)} --doses "
            f"{dose}rows --defenses {TO_TRY[curve.goal]} --out ld50-results/defenses",
        )
    elif untried := [
        a for a in ("majority", "alfa", "backdoor") if a in summary.untried.get("attacks", ())
    ]:
        yield (
            "Try stronger attacks.",
            f"{assess} --models {name} --attacks {','.join(untried)} --out ld50-results/stronger",
        )
    yield "Check whether the table is poisoned already.", scan


def gate_line(gate: Gate) -> str:
    if gate.status == "failed":
        return f"Gate failed: an LD50 of {gate.required} is required."
    if gate.status == "undecided":
        return (
            f"Gate undecided: this run cannot tell whether every LD50 is {gate.required} or more."
        )
    subjects = f" for {listing(gate.subjects)}" if gate.subjects else ""
    start = f"Gate passed{subjects}: every interval clears an LD50 of {gate.required}"
    if gate.untried_attacks == []:
        return f"{start}, under every built-in attack that the threat model allows."
    untried = f" Not tried: {listing(gate.untried_attacks, 30)}." if gate.untried_attacks else ""
    return f"{start}, for the attacks tried.{untried}"


def overall_gate(summaries: dict[str, Summary]) -> str | None:
    """Of several data sets: the worst, which is what the exit status tells."""
    gates = {name: summary.gate.status for name, summary in summaries.items() if summary.gate}
    for status in ("failed", "undecided", "passed") if len(summaries) > 1 else ():
        if names := [name for name in gates if gates[name] == status]:
            return f"Gate {status} for the whole study, on: {listing(names)}."
    return None


def baseline_line(baseline: Baseline) -> str:
    counts = [
        f"{count:,} {kind}"
        for kind in ("weaker", "stronger", "not comparable", "new", "gone")
        if (count := sum(change.verdict == kind for change in baseline.changes))
    ]
    return f"Since {baseline.name}: {listing(counts) or 'no clear change'}."


def change_cells(baseline: Baseline) -> Cells:
    changes = sorted(
        baseline.changes, key=lambda c: (c.verdict != "weaker", c.verdict == "no clear change")
    )
    return [["model", "figure", "before", "now", "change"]] + [
        [
            c.model,
            f"LD50 of {c.attack}" if c.attack else "clean score",
            c.before,
            c.after,
            c.verdict,
        ]
        for c in changes
    ]


def overview_cells(summaries: dict[str, Summary]) -> Cells:
    return [["data set", "finding", "gate"]] + [
        [name, verdict(summary).headline, summary.gate.status if summary.gate else ""]
        for name, summary in summaries.items()
    ]
