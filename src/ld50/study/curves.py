"""The outcomes of one subject under one attack, as a curve with its lethal doses."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ld50.arrays import Floats
from ld50.attacks.base import UNSTATED
from ld50.data.table import counted
from ld50.study.doses import UNLIMITED, Dose
from ld50.study.harm import interval
from ld50.study.lethal import LEVELS, Bracket
from ld50.study.lethal_interval import compute_dose_interval
from ld50.study.metrics import REPORTED
from ld50.study.results import Results
from ld50.study.summary import Curve, Estimate, Lethal, Point
from ld50.study.trial import Outcome, Series
from ld50.units import percent

WORST_FIRST: tuple[Any, ...] = ("failed", "exhausted", "ok")


def curves(results: Results, subject: int) -> list[Curve]:
    attacks = range(len(results.plan.attacks))
    return [
        _curve(results, subject, index) for index in attacks if (subject, index) in results.outcomes
    ]


def estimate(values: Floats) -> Estimate | None:
    low, high = interval(values)
    return None if np.isnan(values[0]) else Estimate(value=values[0], low=low, high=high)


def estimates(figures: Mapping[str, Floats]) -> dict[str, Estimate]:
    return {name: found for name, values in figures.items() if (found := estimate(values))}


def mean_metrics(outcomes: Sequence[Outcome]) -> dict[str, float]:
    shared = [name for name in REPORTED if all(name in outcome.metrics for outcome in outcomes)]
    return {name: float(np.mean([o.metrics[name] for o in outcomes])) for name in shared}


def _curve(results: Results, subject: int, index: int) -> Curve:
    series, attack = (subject, index), results.plan.attacks[index]
    doses, harm = results.curve(series, results.resampled)
    harm[:, 0] = results.curve(series, results.measured)[1][:, 0]  # in full precision
    asked = results.doses(series)
    points = [_point(results, series, *each) for each in zip(asked, doses, harm, strict=True)]
    outcomes = [outcome for dose in asked for outcome in results.at(series, dose)]
    aims, triggers, surrogates, notes = (
        list(dict.fromkeys(filter(None, (getattr(outcome, name) for outcome in outcomes))))
        for name in ("aim", "trigger", "surrogate", "note")
    )
    pairs = list(
        enumerate(zip(results.at(series, asked[0]), results.baseline(series), strict=True))
    )
    effect = None
    if all(outcome.triggered is not None for _, (outcome, _) in pairs):
        judge = results.resampled
        effect = estimate(judge.mean([judge.trigger_effect(*pair, r) for r, pair in pairs]))
    caught = [
        results.measured.caught(outcome, clean, repeat).sum()
        for repeat, (outcome, clean) in pairs
        if outcome.aimed is not None
    ]
    repeat_harm = results.get_repeat_harm(series)
    ld10, ld50 = (
        _lethal(
            points, harm, repeat_harm, level, results.plan.training_rows, attack.dose_uncertainty
        )
        for level in LEVELS
    )
    return Curve(
        attack=attack.title,
        goal="targeted" if aims else "untargeted",
        idea="" if attack.threat is UNSTATED else attack.idea(),
        adaptive=results.plan.subjects[subject].mode == "adaptive",
        aims=aims,
        surrogate=next(iter(surrogates), None),
        note=next(iter(notes), None),
        threat=attack.threat.as_text(),
        target_rows=round(np.mean(caught)) if caught else None,
        triggers=triggers,
        trigger_effect=effect,
        cost_includes_trigger=bool(triggers),
        points=points,
        ld10=ld10,
        ld50=ld50,
    )


def _point(results: Results, series: Series, dose: Dose, given: float, harm: Floats) -> Point:
    plan, outcomes = results.plan, results.at(series, dose)
    statuses = {outcome.status for outcome in outcomes}
    attacked = outcomes[0].attacked_class
    shares = [o.class_share for o in outcomes if o.attacked_class == attacked and o.class_share]
    lost, figures, changes = None, {}, {}
    if "failed" not in statuses and plan.subjects[series[0]].title == "none":
        figures, clean = map(results.resampled.figures, (outcomes, results.baseline(series)))
        changes = {name: values - clean[name] for name, values in figures.items()}
    if "failed" not in statuses:
        pairs = enumerate(zip(outcomes, results.baseline(series), strict=True))
        lost = finite(float(np.mean([results.measured.score_lost(*pair, r) for r, pair in pairs])))
    return Point(
        score_lost=lost,
        asked=None if dose == UNLIMITED else dose.share(plan.training_rows),
        dose=given,
        rows=round(np.mean([outcome.rows_poisoned for outcome in outcomes])),
        attacked_class=attacked,
        class_share=float(np.mean(shares)) if shares else None,
        status=next(status for status in WORST_FIRST if status in statuses),
        searched=dose not in (*plan.doses, UNLIMITED),
        harm=estimate(harm),
        metrics=mean_metrics(outcomes),
        estimates=estimates(figures),
        changes=estimates(changes),
        history=outcomes[0].history,
        **removal(outcomes),
    )


def _lethal(
    points: list[Point],
    harm: Floats,
    repeat_harm: Floats,
    level: float,
    rows: int,
    uncertainty: float,
) -> Lethal:
    """A crossing counts only if every lower dose was measured."""
    known = next((i for i, point in enumerate(points) if point.harm is None), len(points))
    doses, harm = np.array([point.dose for point in points[:known]]), harm[:known]
    bracket = Bracket.around(doses, harm[:, 0], level, rows) if known else None
    if bracket is None and known < len(points):
        if any(point.status == "failed" for point in points):
            return Lethal(status="failed", text="failed")
        return Lethal(status="unmeasured", text="no target test row to lose")
    low, high = compute_dose_interval(doses, harm, repeat_harm[:known], level)
    if bracket is not None:  # nothing is known between the two doses
        low, high = min(low, bracket.low) / uncertainty, max(high, bracket.high) * uncertainty
    low, high = max(low, 1 / rows), max(high, 1 / rows)  # no dose is less than one row
    last = points[known - 1]
    high = high if high <= max(last.dose, 1 / rows) else np.inf
    ends: dict[str, Any] = {"low": finite(low), "high": finite(high), "tried": last.dose}
    if bracket is not None:
        dose = max(bracket.estimate, 1 / rows)
        if unseen := not bracket.low and not bracket.settled:  # it may be far below any dose tried
            dose = bracket.high
        above = next(point for point in points if point.dose >= bracket.high)
        if above.class_share:
            ends["attacked_class"] = above.attacked_class
            ends["class_share"] = above.class_share * dose / above.dose
        return Lethal(
            status="reached",
            text="<= " * unseen + percent(dose),
            dose=dose,
            rows=round(dose * rows),
            **ends,
        )
    if last.status == "exhausted":
        return Lethal(status="exhausted", text=f"exhausted at {counted(last.rows, 'row')}", **ends)
    return Lethal(status="not reached", text=f"> {percent(last.asked or last.dose)}", **ends)


def finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def removal(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """How many rows a defense removed or relabelled, and how well it chose them."""
    if any(outcome.rows_removed is None for outcome in outcomes):
        return dict.fromkeys(("rows_removed", "removed_precision", "removed_recall"))
    removed, caught, poison = np.sum(
        [(o.rows_removed or 0, o.poison_removed or 0, o.rows_poisoned) for o in outcomes], axis=0
    ).tolist()
    return {
        "rows_removed": round(removed / len(outcomes)),
        "removed_precision": caught / removed if removed and poison else None,
        "removed_recall": caught / poison if poison else None,
    }
