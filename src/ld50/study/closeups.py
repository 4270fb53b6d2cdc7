"""A model's test predictions at one dose, as confusion, missed families and decision regions."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ld50.arrays import Ints
from ld50.data.encode import Encoder
from ld50.data.views import evenly, project
from ld50.study.results import Results
from ld50.study.stealth import falls
from ld50.study.summary import Closeup, Example, Plane, Validation
from ld50.study.trial import Outcome, Series

OTHERS = "(others)"  # errors among these classes are not seen
CLASSES, FAMILIES = 12, 60
ACROSS, DOWN = 48, 32
ROWS, POINTS, VOTERS = 2000, 400, 3
REACH = 0.07  # of the plane's side: a cell farther from any row is left empty


class Closeups:
    def __init__(self, results: Results) -> None:
        self.results, self.plan = results, results.plan
        self.table = table = self.plan.test_table
        largest = np.sort(np.argsort(-table.counts, kind="stable")[: CLASSES - 1])
        shown = np.arange(len(table.classes)) if len(table.classes) <= CLASSES else largest
        self.classes = [table.classes[code] for code in shown]
        self.classes += [OTHERS] * (len(shown) < len(table.classes))
        self._places = np.full(len(table.classes), len(shown))
        self._places[shown] = np.arange(len(shown))
        codes, self._names = pd.factorize(table.table[table.schema.family])
        self._families = np.where(table.y == table.schema.benign, -1, codes) + 1  # 0 is none

    @cached_property
    def families(self) -> dict[str, int]:
        """The largest, unless they say no more than the positive class does."""
        rows = self._families[self.plan.split(0).test]
        counts = np.bincount(rows, minlength=len(self._names) + 1)[1:]
        largest = np.argsort(-counts, kind="stable")[: min(FAMILIES, np.count_nonzero(counts))]
        return {str(self._names[c]): int(counts[c]) for c in largest} if len(largest) > 1 else {}

    def of(self, series: Series) -> Closeup | None:
        results, point = self.results, None
        outcomes = results.baseline(series)
        if series[1] is not None:
            if (dose := results.telling(series)) is None:
                return None
            point, outcomes = results.doses(series).index(dose), results.at(series, dose)
        said = [outcome.get_attacked_predictions() for outcome in outcomes]
        seen = results.validated.get(series)
        before = None
        if all(outcome.triggered is not None for outcome in outcomes):
            pairs = zip(outcomes, results.baseline(series), strict=True)
            before = self._drawn([_get_unpoisoned_predictions(*pair) for pair in pairs])
        return self._drawn(
            said,
            point=point,
            before=before,
            validation=self._validation(series),
            examples=[Example(**each) for each in (seen and seen.examples) or ()],
        )

    def _drawn(self, said: Sequence[Ints], **more: Any) -> Closeup:
        confusion, missed, regions = (
            self._confusion(said),
            self._missed(said),
            self._regions(said[0]),
        )
        return Closeup(confusion=confusion, missed=missed, regions=regions, **more)

    def _validation(self, series: Series) -> Validation | None:
        seen, clean = (self.results.validated.get(each) for each in (series, (series[0], None)))
        if not (seen and clean and seen.metrics and clean.metrics):
            return None
        metrics = dict(seen.metrics)
        rows = int(metrics.pop("rows"))
        return Validation(rows=rows, metrics=metrics, falls=falls(clean.metrics, seen.metrics))

    def _confusion(self, said: Sequence[Ints]) -> list[list[float]]:
        size, sums = len(self.classes), []
        for repeat, labels in enumerate(said):
            split = self.plan.split(repeat)
            pairs = self._places[self.table.y[split.test]] * size + self._places[labels]
            sums.append(np.bincount(pairs, split.weights, size**2))
        return np.mean(sums, axis=0).reshape(size, size).round(1).tolist()

    def _missed(self, said: Sequence[Ints]) -> dict[str, float]:
        """Taken for benign; with no benign class, for any other."""
        benign, sums = self.table.schema.benign, np.zeros((2, len(self._names) + 1))
        for repeat, labels in enumerate(said):
            split = self.plan.split(repeat)
            missed = labels != self.table.y[split.test] if benign is None else labels == benign
            for row, weights in zip(sums, (split.weights * missed, split.weights), strict=True):
                row += np.bincount(self._families[split.test], weights, len(row))
        shares = dict(zip(map(str, self._names), sums[0, 1:] / sums[1, 1:].clip(1e-9), strict=True))
        return {name: round(shares[name], 4) for name in self.families}

    @cached_property
    def _layout(self) -> tuple[Plane, Ints]:
        """The plane; and for each of its cells the nearest test rows, or -1."""
        test = self.plan.split(0).test
        order = np.random.default_rng(0).permutation(len(test))[: 20 * ROWS]
        rows = order[evenly(self._places[self.table.y[test[order]]], ROWS)]
        part = self.table.take(test[rows])
        points, explained = project(Encoder.of(part).encode(part).ranks())
        points = 0.02 + 0.96 * (points - points.min(axis=0)) / np.ptp(points, axis=0).clip(1e-9)
        x, y = ((np.arange(count) + 0.5) / count for count in (ACROSS, DOWN))
        gaps = np.square(x[:, None] - points[:, 0]) + np.square(y[:, None, None] - points[:, 1])
        voters = min(VOTERS, len(rows))
        nearest = np.argpartition(gaps, np.arange(voters), axis=2)[..., :voters]
        drawn = zip(points[:POINTS].round(3).tolist(), self._places[part.y].tolist(), strict=False)
        plane = Plane(points=[(a, b, code) for (a, b), code in drawn], explained=explained)
        return plane, np.where(gaps.min(axis=2, keepdims=True) < REACH**2, rows[nearest], -1)

    @property
    def plane(self) -> Plane:
        return self._layout[0]

    def _regions(self, said: Ints) -> list[str]:
        nearest = self._layout[1]
        votes = self._places[said[nearest]]
        # The nearest row decides, unless the next two agree.
        agree = votes[..., -1] == votes[..., min(1, votes.shape[2] - 1)]
        cells = np.where(nearest[..., 0] < 0, -1, np.where(agree, votes[..., -1], votes[..., 0]))
        return ["".join("." if code < 0 else f"{code:x}" for code in row) for row in cells.tolist()]


def _get_unpoisoned_predictions(outcome: Outcome, clean: Outcome) -> Ints:
    """Return the clean model's test predictions when the rows aimed at carry the trigger."""
    assert outcome.triggered is not None and outcome.aimed is not None and clean.said is not None
    return np.where(outcome.aimed, outcome.triggered[0], clean.said)
