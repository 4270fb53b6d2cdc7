"""Trials behind a defense, and their two controls."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ld50.arrays import Ints, Mask
from ld50.attacks.adaptive import evade
from ld50.attacks.attacker import Attacker
from ld50.attacks.base import Attack
from ld50.attacks.checks import make_poison
from ld50.attacks.poison import Poison
from ld50.defenses.base import Defender, Sanitiser, without
from ld50.models.base import Fitted
from ld50.study.plan import Plan, Stage, Subject, derive_seed

UNPOISONED = Poison()


@dataclass(frozen=True)
class Contest:
    """One trial's attack and defense. The subjects of one model share its poison and verdicts."""

    plan: Plan
    stage: Stage
    subject: Subject
    attack: Attack | None
    budget: int
    seed: int

    def poison(self) -> Poison:
        first = self._first()
        if self.subject.mode != "adaptive" or self.attack is None:
            return first

        def accepts(poison: Poison) -> Mask:
            defender = self._defender(poison)
            return self._cleaned(poison, defender) == defender.y

        return evade(self.attack, self._attacker(), self.budget, first, accepts)

    def fit(self, poison: Poison) -> tuple[Fitted, dict[str, Any]]:
        """The model, and what the defense did to the rows."""
        defense, defender = self.subject.defense, self._defender(poison)
        marks, y = poison.marks(len(self.stage.train)), defender.y
        if self.subject.mode == "oracle":
            fitted = defender.fit(labels := without(y, marks))
        elif not isinstance(defense, Sanitiser):
            assert defense is not None
            return defense.fit(defender).apart(), {}
        elif self.subject.mode == "random":
            count = (self._cleaned(poison, defender) != y).sum()
            labels = without(
                y,
                np.random.default_rng(derive_seed(self.seed, "control")).permutation(len(y))[
                    :count
                ],
            )
            fitted = defense.fit_cleaned(defender, labels)
        else:
            fitted = defense.fit_cleaned(defender, labels := self._cleaned(poison, defender))
        touched = labels != y
        by_class = np.bincount(y[touched], minlength=defender.classes) / np.bincount(
            y, minlength=defender.classes
        ).clip(1)
        facts = {"rows_removed": int(touched.sum()), "poison_removed": int((touched & marks).sum())}
        return fitted.apart(), facts | {"removed_by_class": by_class.tolist()}

    @property
    def _key(self) -> tuple[int, ...]:
        return self.subject.victim, id(self.attack), self.budget, self.seed

    def _attacker(self) -> Attacker:
        assert self.attack is not None
        believed = self.plan.believed(self.plan.victims[self.subject.victim])
        return self.stage.attacker(believed, self.attack, self.seed)

    def _first(self) -> Poison:
        """What the attack makes when it knows of no defense."""
        attack = self.attack
        if attack is None:
            return UNPOISONED

        def make() -> Poison:
            return make_poison(attack, self._attacker(), self.budget)

        return (
            self.stage.train.shared(("poison", self._key), make) if self.plan.defenses else make()
        )

    def _defender(self, poison: Poison) -> Defender:
        train = self.stage.train
        data = train if poison.labels_only else poison.apply(train)
        y = poison.relabel(train.y) if poison.labels_only else data.y

        def ask(rows: Ints) -> Ints:
            """An analyst knows a crafted row by the row that it was made from."""
            origins = poison.origins(len(train))[rows]
            return np.where(origins < 0, -1, train.y[origins])

        victim = self.plan.victims[self.subject.victim]
        return Defender(data, y, victim, self.seed, self.stage.trusted, ask)

    def _cleaned(self, poison: Poison, defender: Defender) -> Ints:
        defense = self.subject.defense
        assert isinstance(defense, Sanitiser)

        def clean() -> Ints:
            return defense.clean(
                replace(defender, ask=defender.ask if defense.questions else None)
            ).astype(np.int16)

        # The poison is kept beside the verdict, so that no other can come to have its id.
        key = ("cleaned", id(defense), self._key, id(poison))
        return self.stage.train.shared(key, lambda: (poison, clean()))[1]
