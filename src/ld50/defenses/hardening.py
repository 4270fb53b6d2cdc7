"""Train a defended model, measure it on held-out rows, and refuse one that has lost a class."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ld50.arrays import Floats
from ld50.component import Part
from ld50.data.dataset import Dataset
from ld50.data.split import Split
from ld50.data.table import counted
from ld50.data.votes import Margin
from ld50.defenses.base import REMOVED, Defender, Defense, Sanitiser
from ld50.defenses.certificates import RADII, Certified, certify
from ld50.defenses.ensembles import MEMBERS_A_ROW, Ensemble, Partition
from ld50.errors import ModelError, listing
from ld50.models.base import Fitted, Prediction
from ld50.models.boosting import XGBoost
from ld50.models.victim import Victim

LOST = 0.1  # recall
LEARNABLE = 0.2  # with many classes, the undefended recall of one that must not be lost
LEAST_MEMBER_ROWS = 3


class HardenSummary(Part):
    name: str
    checkpoint: str | None = None  # of a ledger
    rows: int
    model: str
    defense: str
    trusted: int
    removed: int
    relabelled: int
    measured_on: str
    test_rows: int
    accuracy: float
    recall: dict[str, float]
    radius: int | None  # asked for
    confidence: float | None
    certified: list[Certified]
    max_radius: int | None = None  # the margin of what was inferred from the table
    max_radius_cause: str | None = None
    notes: list[str]
    seed: int
    version: str


def defended(defense: Defense, defender: Defender) -> tuple[Fitted, int, int]:
    """The fit, and how many rows were removed and relabelled for it."""
    if not isinstance(defense, Sanitiser):
        return defense.fit(defender), 0, 0
    labels = defense.clean(defender)
    removed = int((labels == REMOVED).sum())
    return (
        defense.fit_cleaned(defender, labels),
        removed,
        int((labels != defender.y).sum()) - removed,
    )


@dataclass(frozen=True)
class Rehearsal:
    """A defender with only the training side of a split, and the rows to measure on."""

    defender: Defender
    test: Dataset
    weights: Floats
    ensemble: bool

    @staticmethod
    def of(whole: Defender, split: Split, test: Dataset | None, ensemble: bool) -> Rehearsal:
        if test is not None:
            return Rehearsal(whole, test, split.weights, ensemble)
        train = whole.data.take(split.train)
        return Rehearsal(
            replace(whole, data=train, y=train.y),
            whole.data.take(split.test),
            split.weights,
            ensemble,
        )

    def measure(self, fitted: Fitted, radius: int = 0) -> tuple[Certified, list[Certified]]:
        """Its plain scores, and those by radius if it has any."""
        said, facts = fitted.predict(self.test), (self.test.y, self.weights, self.test.classes)
        plain = Prediction(said.labels, said.scores, radius=np.zeros(len(self.test), int))
        return certify(plain, *facts)[0], certify(said, *facts, radius)

    @cached_property
    def undefended(self) -> dict[str, float]:
        """The recall that there is to lose. An ensemble's member is weak, so XGBoost stands in."""
        plain = replace(self.defender, victim=Victim(XGBoost())) if self.ensemble else self.defender
        return self.measure(plain.fit(plain.y))[0].recall

    def lost(self, recall: dict[str, float]) -> list[str]:
        known = self.defender.data.classes
        low = [name for name in known if recall.get(name, 1) < LOST]
        return [name for name in low if len(known) == 2 or self.undefended[name] >= LEARNABLE]

    def bearable(self, below: int) -> int:
        """The largest radius that certifies half of the undefended recall of each class."""
        most = min(below - 1, len(self.defender.y) // MEMBERS_A_ROW // LEAST_MEMBER_ROWS)
        for radius in (radius for radius in RADII[:0:-1] if radius <= most):
            fitted = Partition(members=MEMBERS_A_ROW * radius).fit(self.defender)
            recall = at(self.measure(fitted, radius)[1], radius).recall
            halves = (
                recall[n] >= full / 2 for n, full in self.undefended.items() if full >= LEARNABLE
            )
            if not self.lost(recall) and all(halves):
                return radius
        return 0

    def build_margin_error(self, defense: Defense, radius: int, margin: Margin) -> ModelError:
        """Explain that `margin` is below `radius`, unless a lost class rules it out anyway."""
        data = self.defender.data
        uncapped = replace(
            self.defender, data=replace(data, origin=replace(data.origin, margins=()))
        )
        certified = self.measure(defense.fit(uncapped), radius)[1]
        if lost := self.lost(at(certified, radius).recall):
            return self.refusal(defense, radius, lost)
        return ModelError(
            f"Not saved: a change to {counted(margin.row_count + 1, 'row')} of {data.origin.name} "
            f"could change {margin.subject}, so no radius is above {margin.row_count:,.0f}. To "
            f"remove that limit, {margin.remedy}."
        )

    def refusal(self, defense: Defense, radius: int, lost: list[str]) -> ModelError:
        names = listing((f"'{name}'" for name in lost), 5)
        found = f"certify {names} at a radius of {radius:,} rows" if radius else f"find {names}"
        start = f"Not saved: the model would {found} in under {LOST:.0%} of held-out cases."
        if not isinstance(defense, Ensemble):
            return ModelError(
                f"{start} Try another --defense or --model, class weights, or --threshold."
            )
        if self.defender.victim.threshold:
            return ModelError(f"{start} --threshold applies to each member: try another, or none.")
        if bearable := self.bearable(radius or defense.members):
            return ModelError(
                f"{start} This data can bear a radius of {bearable:,}: give --certify {bearable}."
            )
        return ModelError(
            f"{start} This data can bear no radius with this model: add rows of {names}, or "
            "merge classes with --benign."
        )


def at(certified: list[Certified], radius: int) -> Certified:
    return next(each for each in certified if each.radius == radius)
