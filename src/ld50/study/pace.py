"""Run a plan within a time limit: one repeat of everything first, then as many more as fit."""

import math
import time

from ld50.study.plan import Plan
from ld50.study.results import Results
from ld50.study.runner import Means, Runner, key_maker

MARGIN = 1.25  # a search over more repeats asks for other doses, so the first's are made again


def run(plan: Plan, means: Means) -> Results:
    """If the whole plan fits, the results are those of a run with no limit."""
    keys = key_maker(plan)
    if means.deadline == math.inf:
        return Runner(plan, means, keys).run()
    started, runner = time.monotonic(), Runner(plan.with_repeats(1), means, keys)
    best = runner.run()
    if best.cut_short:
        return _without_defenses(best) if _defenses_wait(runner) else best
    while (done := best.plan.repeats) < plan.repeats:
        # Trials from the record take no time now, and so say nothing of the next repeat's.
        each = max(time.monotonic() - started, _seconds(best) / means.workers.jobs) / done * MARGIN
        fitting = done + max(1, int((means.deadline - time.monotonic()) / each))
        more = Runner(
            plan.with_repeats(min(plan.repeats, fitting, max(3, 2 * done))), means, keys
        ).run(patient=False)
        if more.cut_short:
            best.cut_short = True
            break
        best = more
    return best


def _seconds(results: Results) -> float:
    doses = (repeats for series in results.outcomes.values() for repeats in series.values())
    return sum(outcome.seconds for repeats in doses for outcome in repeats.values())


def _defenses_wait(runner: Runner) -> bool:
    return any(subject >= len(runner.plan.victims) for subject, _ in runner.unfinished())


def _without_defenses(results: Results) -> Results:
    """Defenses that met different doses cannot be ranked. The record keeps their trials."""
    victims = len(results.plan.victims)
    results.outcomes = {s: found for s, found in results.outcomes.items() if s[0] < victims}
    return results
