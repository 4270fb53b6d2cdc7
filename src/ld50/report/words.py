"""A study's findings in sentences, the same in the terminal and on the page."""

from collections.abc import Iterator

from ld50.data.table import counted
from ld50.diagnostics import REDACTED
from ld50.errors import listing
from ld50.study.summary import Curve, Estimate, Lethal, ModelResult, Point, Summary
from ld50.units import percent

DASH = "\N{EN DASH}"
UNMEASURED = {
    "failed": "it failed",
    "chance": "it cannot be told from chance",
    "skipped": "the time limit came first",
}
HARM = (
    "Harm is the share lost of the clean score above chance; for a targeted attack, the share of "
    "target rows that were right and are now wrong. LD10 and LD50 are the doses at which it first "
    "reaches 0.1 and 0.5, with 95% intervals. They describe the attacks tried: a stronger one may "
    "exist."
)


def class_counts(counts: dict[str, int], most: int = 8) -> str:
    return listing((f"{name} ({count:,})" for name, count in counts.items()), most)


def about(summary: Summary) -> list[str]:
    data, settings = summary.data, summary.settings
    classes = class_counts(data.classes, 6)
    layout = f" ({data.layout} layout)" if data.layout else ""
    positive = f"; '{data.positive}' is the positive class" if data.positive else ""
    lines = [
        f"{counted(data.rows, 'row')}, {counted(data.features, 'feature')}{layout}. "
        f"Label '{data.label}': {classes}{positive}.",
        f"{data.training_rows:,} training rows and {data.test_rows:,} test rows, {data.split}; "
        f"{counted(settings.repeats, 'repeat')}. The rarest class, '{data.rare_class}', has "
        f"{counted(data.rare_test_rows, 'test row')}.",
    ]
    if data.left_out:
        lines.append(f"Left out: {listing(f'{k} ({why})' for k, why in data.left_out.items())}.")
    if settings.threshold:
        lines.append(f"Decision threshold: {settings.threshold}.")
    if settings.attacker_controls:
        lines.append(
            f"The attacker controls {settings.attacker_controls}: "
            f"{counted(data.controlled_rows or 0, 'training row')}."
        )
    return [*lines, *summary.notes]


def caveats(summary: Summary) -> Iterator[str]:
    if summary.data.test_rows_cleaned:
        yield "`ld50 scan` cleaned the test rows too, so every score is too high."
    if summary.data.sampled_from:
        yield (
            f"Measured on a sample of {summary.data.rows:,} of {summary.data.sampled_from:,} rows: "
            "on them all, a smaller share may do the same harm."
        )
    if summary.settings.cut_short:
        yield (
            f"The time limit ended the study at {counted(summary.settings.repeats, 'repeat')}, "
            "and may have cut doses, attacks and defenses. The same command goes on from here."
        )


def clean_score(model: ModelResult, summary: Summary) -> str:
    return f"Clean {summary.settings.metric} {estimate(model.score, 3)}" if model.score else ""


def harm(point: Point) -> str:
    if point.harm:
        return f"{point.harm.value:z.2f}"
    return "failed" if point.status == "failed" else "n/a"


def clean_line(model: ModelResult, summary: Summary) -> str:
    metric, data = summary.settings.metric, summary.data
    if model.score is None:
        return f"Not measured: {UNMEASURED[model.status]}."
    shown = [name for name in ("accuracy", "precision", "recall", "fpr") if name != metric]
    others = ", ".join(f"{n} {model.metrics[n]:.3f}" for n in shown if n in model.metrics)
    line = f"{clean_score(model, summary)}; {others}."
    if model.status == "chance":
        remedy = "Check the label, add rows, or try another model or class weights."
        if data.rare_test_rows < 10:
            rows = counted(data.rare_test_rows, "test row")
            remedy = f"Class '{data.rare_class}' has only {rows}: add rows of it."
        line += f" That cannot be told from chance ({model.chance:.3g}), so it has no harm. "
        line += remedy
    return line


def estimate(value: Estimate, digits: int = 2) -> str:
    return f"{value.value:z.{digits}f} ({value.low:z.{digits}f} to {value.high:z.{digits}f})"


def lethal(found: Lethal) -> str:
    """A dose that was not reached shows how low its interval goes, if that is within reach."""
    if found.low is None or found.at_most or (found.dose is None and found.low >= found.tried):
        return found.text
    if found.dose is None:
        return f"{found.text} (may be {percent(found.low)})"
    if found.high is None:
        return f"{found.text} ({percent(found.low)} to > {percent(found.tried)})"
    if percent(found.low) == percent(found.high) == found.text:
        return found.text
    return f"{found.text} ({percent(found.low).removesuffix('%')}{DASH}{percent(found.high)})"


def in_rows(found: Lethal | Point) -> str:
    if not found.rows:
        return ""
    share = (
        f", {percent(found.class_share)} of '{found.attacked_class}'" if found.class_share else ""
    )
    return f"{found.rows:,}{share}"


def aim_line(curve: Curve) -> str | None:
    """What the attack aims at, and the choices behind it."""
    parts = [curve.note, curve.surrogate and f"plans on a surrogate, {curve.surrogate}"]
    if len(curve.aims) > 1:
        parts.insert(0, f"aims at a group chosen in each repeat: {listing(curve.aims, 2)}")
    elif curve.aims:
        parts.insert(0, f"aims at {curve.aims[0]} ({curve.target_rows or 0:,} right in the test)")
    line = f"{curve.attack} {'; '.join(filter(None, parts))}." if any(parts) else None
    if curve.triggers and curve.trigger_effect:
        which = "The first repeat's is" if len(curve.triggers) > 1 else "It is"
        effect = estimate(curve.trigger_effect)
        trigger = f"{which} {curve.triggers[0]}."
        if REDACTED in trigger:  # Only the names of its columns are left.
            names = curve.triggers[0].replace(f"={REDACTED}", "").split(" and ")
            trigger = f"In the first repeat it sets {listing(names)}."
        return f"{line} {trigger} With no poison, its harm is {effect}."
    return line


def findings(summary: Summary) -> list[str]:
    """For each model, the cheapest way to break all of it, and to blind it to some rows."""
    return [f"{model.model}{line}" for model in summary.models for line in _findings(model)]


def _findings(model: ModelResult) -> Iterator[str]:
    if model.status != "ok":
        yield f" was not measured: {UNMEASURED[model.status]}."
    if any(point.status == "failed" for curve in model.curves for point in curve.points):
        yield ": some trials failed, so it may be weaker than shown."
    ran = [c for c in model.curves if c.ld50.status == "failed" or any(p.rows for p in c.points)]
    if idle := [curve.attack for curve in model.curves if curve not in ran]:
        yield f" was not measured against {listing(idle)}: there was no row to poison."
    for goal in ("untargeted", "targeted"):
        if line := worst([curve for curve in ran if curve.goal == goal]):
            yield f": {line}."
    if not any(curve.ld50.dose for curve in ran if curve.goal == "untargeted"):
        spills = [(p.score_lost or 0, p, c) for c in ran for p in c.points if c.goal == "targeted"]
        if spills and (spill := max(spills, key=lambda each: each[0]))[0] >= 0.1:
            size = _size(spill[1].rows, percent(spill[1].dose))
            yield f": with {size}, {spill[2].attack} also costs it {spill[0]:.0%} of its score."
    for curve in ran:
        if curve.trigger_effect and (alone := curve.trigger_effect.value) >= 0.5:
            yield f": the trigger of {curve.attack} alone slips {alone:.0%} of rows past it."


def _size(rows: int | None, dose: str) -> str:
    return f"{counted(rows or 0, 'poisoned row')} ({dose})"


def worst(curves: list[Curve]) -> str | None:
    def loss(curve: Curve, amount: str) -> str:
        if not curve.aims:
            return f"{curve.attack} costs it {amount} of its score"
        group = curve.aims[0] if len(curve.aims) == 1 else f"a group such as the {curve.aims[0]}"
        return f"{curve.attack} makes it miss {amount} of what it got right among {group}"

    if reached := [curve for curve in curves if curve.ld50.dose]:
        curve = min(reached, key=lambda curve: curve.ld50.dose or 0)
        return f"with {_size(curve.ld50.rows, curve.ld50.text)}, {loss(curve, 'half')}"
    measured = [(p.harm.value, p, curve) for curve in curves for p in curve.points if p.harm]
    if not measured:
        return None
    harm, point, curve = max(measured, key=lambda each: (each[0], each[1].dose))
    size = _size(point.rows, percent(point.dose))
    return f"at worst, with {size}, {loss(curve, f'{max(harm, 0):.0%}')}"


def tally(summary: Summary) -> str:
    failed = sum(trial["status"] == "failed" for trial in summary.trials)
    failures = f", {failed:,} failed" if failed else ""
    return f"{counted(len(summary.trials), 'trial')}, {summary.reused:,} reused{failures}."
