"""`--require-ld50`: does every model withstand a given dose of every attack?"""

from collections.abc import Iterator

from ld50.attacks.given import Given
from ld50.data.table import counted
from ld50.study.lethal import LETHAL_HARM
from ld50.study.plan import GateConfig, Plan
from ld50.study.summary import Curve, Gate, Summary
from ld50.units import percent

ROUNDING_ROWS = 0.6  # A dose is delivered in whole rows.


def evaluate_gate(summary: Summary, plan: Plan) -> Gate | None:
    """Judge the defended models of `summary`, or the undefended ones if it has no defense."""
    if (config := plan.gate) is None:
        return None
    subjects, required = _get_judged_curves(summary, plan, config), config.required
    failures = [
        f"{name} falls to {curve.attack} at {curve.ld50.text} "
        f"({counted(curve.ld50.rows or min(rows), 'row')})."
        for name, curves in subjects.items()
        for curve in curves
        if (rows := _get_lethal_row_counts(curve, config, summary.data.training_rows))
    ]
    undecided_reasons = list(_find_study_undecided_reasons(summary, plan, config))
    for name, curves in subjects.items():
        undecided_reasons += _find_subject_undecided_reasons(name, curves, summary, plan, config)
    titles = {curve.attack for curves in subjects.values() for curve in curves}
    tried_names = {attack.name for attack in plan.attacks if attack.title in titles}
    return Gate(
        required=counted(required.amount, "row")
        if required.in_rows
        else f"{100 * required.amount:g}%",
        status="failed" if failures else "undecided" if undecided_reasons else "passed",
        reasons=failures or undecided_reasons,
        subjects=list(subjects),
        untried_attacks=[name for name in config.allowed_attacks if name not in tried_names],
    )


def _get_judged_curves(summary: Summary, plan: Plan, config: GateConfig) -> dict[str, list[Curve]]:
    """Return the curves of each subject that the gate judges, empty for one that did not run."""
    subjects = {}
    for subject in filter(config.judges_subject, plan.subjects):
        model, is_adaptive = summary.models[subject.victim], subject.mode == "adaptive"
        if subject.defense is None:
            subjects[model.model] = model.curves
            continue
        name = f"{model.model} behind {subject.defense.title}"
        results = (result for result in model.defenses if result.defense == subject.defense.title)
        subjects[f"{name} (adaptive attacker)" if is_adaptive else name] = [
            curve
            for result in results
            for curve in (result.adaptive if is_adaptive else result.curves)
        ]
    return subjects


def _get_lethal_row_counts(curve: Curve, config: GateConfig, training_row_count: int) -> list[int]:
    return [
        point.rows
        for point in curve.points
        if point.harm and point.harm.value >= LETHAL_HARM
        if config.covers_dose(point.dose, training_row_count)
    ]


def _find_study_undecided_reasons(
    summary: Summary, plan: Plan, config: GateConfig
) -> Iterator[str]:
    if summary.data.sampled_from and not config.required.in_rows:
        yield (
            "Some attacks need a count of rows whatever the table's size, so a share that was "
            "measured on a sample cannot pass. Require rows, or leave out --sample."
        )
    yield from plan.cleaning_notes
    for attack in plan.attacks:
        if isinstance(attack, Given) and attack.may_hide_backdoor:
            yield (
                f"{attack.title} changes features with an unknown aim, and the whole score does "
                "not show a backdoor. Give --trigger."
            )


def _find_subject_undecided_reasons(
    name: str, curves: list[Curve], summary: Summary, plan: Plan, config: GateConfig
) -> Iterator[str]:
    if len(curves) < max(len(plan.attacks), 1):
        yield f"{name} was not measured against every attack."
    if config.runs_all_attacks:  # An attack with no row to poison is outside the threat model.
        applicable = [
            c for c in curves if c.ld50.status == "failed" or any(p.rows for p in c.points)
        ]
        curves = applicable or curves
    row_count = summary.data.training_rows
    if curves and not any(config.covers_dose(p.dose, row_count) for c in curves for p in c.points):
        yield f"{name} met no poison at or below the required dose. Leave out `--attacks none`."
    for curve in curves:
        if reason := _find_curve_undecided_reason(curve, summary, config):
            yield f"{name} under {curve.attack}: {reason}."


def _find_curve_undecided_reason(curve: Curve, summary: Summary, config: GateConfig) -> str | None:
    lethal, row_count = curve.ld50, summary.data.training_rows
    min_dose = config.required.share(row_count) - ROUNDING_ROWS / row_count
    if lethal.status in ("failed", "unmeasured"):
        return lethal.text
    if not lethal.tried:
        return "there was no row to poison"
    covered = [point for point in curve.points if config.covers_dose(point.dose, row_count)]
    is_near = any(point.harm and point.harm.high >= LETHAL_HARM for point in covered)
    if lethal.low is not None and (is_near or lethal.low < min_dose):
        return f"its LD50 may be as low as {percent(lethal.low)}; add --repeats"
    requested = [point.asked or point.dose for point in curve.points]
    if max(requested) < min_dose:
        return f"no dose above {percent(max(requested))} was tried"
    if summary.data.sampled_from and lethal.tried < min_dose:
        return "it ran out of rows on the sample; leave out --sample"
    planned = {dose for dose in summary.settings.doses if config.covers_dose(dose, row_count)}
    if summary.settings.cut_short and curve.points[0].asked and not planned <= set(requested):
        return "the time limit came before the doses up to it were tried"
    return None
