"""Flips that need no knowledge of the model."""

from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field

from ld50.arrays import Ints, Mask
from ld50.attacks.attacker import Attacker
from ld50.attacks.base import POISONING, TARGETED, Attack, Threat
from ld50.attacks.poison import Aim, Poison
from ld50.data.dataset import Dataset
from ld50.errors import SettingError

RUNS = r"^\d+(-\d+)?(\+\d+(-\d+)?)*$"


class Random(Attack):
    """Flip rows at random, each to another class at random. The same as label noise."""

    name = "random"
    threat = Threat("nothing")

    def poison(self, attacker: Attacker, budget: int) -> Poison:
        return _flipped(attacker, attacker.best(0, budget))


class Range(Attack):
    """Flip runs of consecutive `rows`, such as 100-161+200-214; by default, the first ones.

    Rows are positions in the table from 0, and both ends count. Test rows among them are spared.
    """

    name = "range"
    threat = Threat("nothing")
    rows: Annotated[str, BeforeValidator(str), Field(pattern=RUNS)] | None = None

    def poison(self, attacker: Attacker, budget: int) -> Poison:
        places = attacker.data.table.index.to_numpy()
        listed = np.full(len(places), self.rows is None)
        for run in self.rows.split("+") if self.rows else ():
            ends = [int(end) for end in run.split("-")]
            listed |= (min(ends) <= places) & (places <= max(ends))
        return _flipped(attacker, attacker.best(-places, budget, listed))


def _flipped(attacker: Attacker, rows: Ints) -> Poison:
    count = len(attacker.data.classes)
    steps = attacker.rng.integers(1, count, len(rows))
    return Poison(rows, (attacker.data.y[rows] + steps) % count)


class Directed(Attack):
    """Flips from the class `source`, by default every other, to `target`, by default benign."""

    source: str | int | None = None
    target: str | int | None = None

    def check(self, train: Dataset) -> None:
        self.direction(train)

    def direction(self, data: Dataset) -> tuple[int | None, int]:
        """The source, if it is one class, and the target. With no benign class, the largest."""
        source = None if self.source is None else data.class_code(self.source)
        if self.target is not None:
            target = data.class_code(self.target)
        else:
            ranked = (data.schema.benign, *np.argsort(-data.counts, kind="stable"))
            target = int(next(code for code in ranked if code not in (None, source)))
        if source == target:
            raise SettingError(f"{self.title}: source and target must be different classes.")
        return (1 - target if len(data.classes) == 2 else source), target

    def sources(self, data: Dataset) -> Mask:
        source, target = self.direction(data)
        return data.y != target if source is None else data.y == source


class Targeted(Directed):
    """Flip random rows of one class to another; by default, attacks to benign."""

    name = "targeted"
    threat = Threat("the labels", "have one class taken for another", nist=(POISONING, TARGETED))

    def poison(self, attacker: Attacker, budget: int) -> Poison:
        source, target = self.direction(attacker.data)
        rows = attacker.best(0, budget, self.sources(attacker.data))
        aim = Aim(source, spared=target)
        return Poison(rows, np.full(len(rows), target), aim=aim)
