"""Rank a model's defenses by the attack that does most harm behind each."""

from collections.abc import Iterator

import numpy as np

from ld50.study.summary import Advice, Curve, DefenseResult, Standing

LEAST_GAIN, LEAST_SHARE = 0.02, 0.25  # of harm, and of the undefended harm


def advise(undefended: list[Curve], defenses: list[DefenseResult]) -> Iterator[Advice]:
    """One for each goal, since a backdoor that passes every defense would hide all else."""
    for goal in ("untargeted", "targeted"):
        attacks = [curve.attack for curve in undefended if curve.goal == goal]
        plain = _standing("none", undefended, attacks)
        if plain is None or not defenses:
            continue
        found = (
            _standing(
                d.defense, d.curves + d.adaptive, attacks, d.clean_harm.value if d.clean_harm else 0
            )
            for d in defenses
            if d.status == "ok"
        )
        ranking = sorted([plain, *filter(None, found)], key=lambda standing: standing.harm)
        # Untargeted harm includes what the defense costs on clean data. Targeted harm does not.
        costs = {s.defense: max(0, s.clean_harm or 0) for s in ranking}
        extra_costs = costs if goal == "targeted" else dict.fromkeys(costs, 0.0)
        helping = [
            standing.defense
            for standing in ranking
            if plain.harm - standing.harm - extra_costs[standing.defense]
            >= max(LEAST_GAIN, LEAST_SHARE * plain.harm)
            and standing.high < plain.harm
            and costs[standing.defense] < plain.harm
        ]
        yield Advice(goal=goal, ranking=ranking, best=next(iter(helping), None))


def _standing(
    defense: str, curves: list[Curve], attacks: list[str], clean_harm: float = 0
) -> Standing | None:
    """None if any of the attacks was not measured, so that a failure is never advised."""
    means: list[tuple[float, float, Curve]] = []
    for curve in (curve for curve in curves if curve.attack in attacks):
        points = [point for point in curve.points if not point.searched]
        if any(point.status == "failed" for point in points):
            return None
        if harms := [(p.harm.value, p.harm.high) for p in points if p.harm]:
            harm, high = np.mean(harms, axis=0).tolist()
            means.append((harm, high, curve))
    if not means:
        return None
    harm, high, worst = max(means, key=lambda each: each[0])
    lowest = min(
        (curve for *_, curve in means), key=lambda c: (c.ld50.dose or np.inf, -c.ld50.tried)
    )
    return Standing(
        defense=defense,
        attack=worst.attack,
        adaptive=worst.adaptive,
        harm=harm,
        high=high,
        ld50=lowest.ld50,
        clean_harm=clean_harm,
    )
