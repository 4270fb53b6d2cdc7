"""Judge each contributor by what the others teach."""

from dataclasses import dataclass, replace

import numpy as np

from ld50.arrays import Floats, Ints, Mask
from ld50.detection.evidence import Evidence
from ld50.detection.reference import Comparison
from ld50.detection.space import Space
from ld50.threads import each

EXAMINED = 8
LEAST_ROWS = 20
LEAST_SHARE = 0.005  # of its rows, beyond what honest rows would give


@dataclass(frozen=True)
class Case:
    """The evidence on one source."""

    comparison: Comparison
    conflicts: Mask
    allowed: float  # conflicts
    errors: tuple[float, float]  # on the others' rows: of a model with this source, and without

    @property
    def excess(self) -> float:
        return float(self.conflicts.sum() - self.allowed)


def examine(
    space: Space,
    y: Ints,
    classes: int,
    source: Ints,
    evidence: Evidence,
    rng: np.random.Generator,
) -> tuple[dict[int, Case], list[int]]:
    """The cases, and the sources that are accused. Rows of source -1 teach, and are not judged.

    A poisoner makes honest sources disagree with "the others" too. So the worst is accused and
    set aside, and the rest are heard again without it.
    """
    sizes = np.bincount(source[source >= 0], minlength=1)
    doubt = np.maximum(evidence.local.doubt, evidence.wide.doubt)
    surplus = np.bincount(source[source >= 0], (doubt - doubt.mean())[source >= 0], 1)
    ranked = np.argsort(-surplus / np.sqrt(sizes.clip(1)), kind="stable")
    heard = [int(code) for code in ranked if LEAST_ROWS <= sizes[code] <= len(y) - LEAST_ROWS]
    heard, alone = heard[:EXAMINED], replace(space, jobs=1)
    cases: dict[int, Case] = {}
    accused: list[int] = []

    def hear(task: tuple[int, np.random.Generator]) -> Case:
        ours, theirs = source == task[0], ~np.isin(source, [task[0], *accused])
        comparison = Comparison.of(alone, y, classes, ours, theirs, task[1])
        with_it, without = (
            float((opinion.doubt[theirs] > 0.5).mean())
            for opinion in (evidence.local, comparison.opinion)
        )
        conflicts, allowed = comparison.conflicts(y, ours)
        return Case(comparison, conflicts, allowed + LEAST_SHARE * ours.sum(), (with_it, without))

    while heard:
        cases |= zip(
            heard,
            each(hear, zip(heard, rng.spawn(len(heard)), strict=True), space.jobs),
            strict=True,
        )
        heard = [code for code in heard if cases[code].excess > 0]
        if heard:
            accused.append(max(heard, key=lambda code: _blame(cases[code], evidence.wide.doubt)))
            heard.remove(accused[-1])
            if sizes.sum() - sizes[accused].sum() - sizes[heard].max(initial=0) < LEAST_ROWS:
                break  # nobody is left to teach
    return cases, accused


def _blame(case: Case, doubt: Floats) -> float:
    """Of two that contradict each other, the table as a whole sides with one."""
    return case.excess * float(0.25 + doubt[case.conflicts].mean())
