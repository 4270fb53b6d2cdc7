"""What a study will try, on which rows, with which seeds."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ld50.arrays import Mask
from ld50.attacks.attacker import Attacker
from ld50.attacks.base import Attack, OwnAttack
from ld50.data.dataset import Dataset, Memo
from ld50.data.split import (
    Split,
    as_in_source,
    column_split,
    given_split,
    random_split,
    set_aside,
    set_trusted,
)
from ld50.defenses.base import Defense, OwnDefense, Sanitiser
from ld50.errors import DataError, SettingError, choices, listing
from ld50.models.base import cells
from ld50.models.boosting import XGBoost
from ld50.models.estimator import Estimator
from ld50.models.linear import Logistic
from ld50.models.victim import Victim
from ld50.study.doses import Dose
from ld50.study.metrics import Truth
from ld50.study.score import Costs, Metric

KNOWLEDGE = ("full", "limited", "none")
STAND_INS = (Victim(Logistic()), Victim(XGBoost()))
CACHED_CELLS = 60_000_000  # of all stages together; a cell takes some 50 bytes in its encodings


def is_built_in(component: object) -> bool:
    """Test whether a model, attack or defense runs none of the user's code."""
    is_wrapper = isinstance(component, Estimator | OwnAttack | OwnDefense)
    return type(component).__module__.startswith("ld50.") and not is_wrapper


def derive_seed(seed: int, *identity: object) -> int:
    return int.from_bytes(hashlib.sha256(repr((seed, *identity)).encode()).digest()[:4]) >> 1


@dataclass(frozen=True)
class Subject:
    """A model behind a defense, or in one of the controls."""

    victim: int
    defense: Defense | None = None
    mode: Literal["plain", "adaptive", "random", "oracle"] = "plain"

    @property
    def title(self) -> str:
        """As `trials.csv` names its defense."""
        if self.defense is None:
            return "oracle" if self.mode == "oracle" else "none"
        return self.defense.title + f"+{self.mode}" * (self.mode != "plain")


@dataclass(frozen=True)
class GateConfig:
    """What `--require-ld50` asks of a study."""

    required: Dose
    allowed_attacks: tuple[str, ...]  # the built-in ones that the threat model allows
    runs_all_attacks: bool  # one after the other, until a model fails
    judges_undefended: bool

    def judges_subject(self, subject: Subject) -> bool:
        if subject.mode in ("random", "oracle"):
            return False
        return self.judges_undefended or subject.defense is not None

    def covers_dose(self, dose: float, training_row_count: int) -> bool:
        """Test whether `dose`, a fraction, is at most the required one, to the nearest row."""
        return round(dose * training_row_count) <= self.required.rows(training_row_count)


@dataclass(frozen=True)
class Stage:
    """The rows of one split. Trials on the same stage share its encodings."""

    train: Dataset
    test: Dataset
    truth: Truth
    controls: Mask
    aside: Dataset | None  # all that an attacker of limited knowledge can train on
    trusted: Dataset | None

    def attacker(self, victim: Victim, attack: Attack, seed: int) -> Attacker:
        """Its generator ignores the dose and the model, so curves differ by those alone."""
        rng = np.random.default_rng(derive_seed(seed, attack.title))
        return Attacker(self.train, self.controls, rng, victim, seed, self.aside, self.test)


@dataclass(frozen=True)
class Plan:
    data: Dataset
    test: Dataset | None
    victims: tuple[Victim, ...]
    attacks: tuple[Attack, ...]
    doses: tuple[Dose, ...]
    search: bool
    repeats: int
    seed: int
    metric: Metric
    controls: Mask  # over `data`
    split_by: str | None = None
    knowledge: str = "full"
    defenses: tuple[Defense, ...] = ()
    trusted: Dose | Dataset | None = None  # rows to set aside, or another table
    checksums: dict[str, str] = field(default_factory=dict)  # of the input files, by path
    cleaning_notes: tuple[str, ...] = ()  # if `scan` cleaned the test rows
    gate: GateConfig | None = None
    costs: Costs | None = None
    stealth: bool = True
    _memo: Memo = field(default_factory=Memo, init=False, repr=False)

    def trial_seed(self, repeat: int) -> int:
        return derive_seed(self.seed, "repeat", repeat)

    @cached_property
    def subjects(self) -> list[Subject]:
        """The undefended models come first, each at its place among the victims."""
        victims = range(len(self.victims))
        sanitisers = [defense for defense in self.defenses if isinstance(defense, Sanitiser)]
        found = [Subject(victim) for victim in victims]
        for victim in victims:
            found += [Subject(victim, defense) for defense in self.defenses]
            found += [Subject(victim, defense, "adaptive") for defense in sanitisers]
            if self.defenses and not self.stops_at_failure:
                found += [Subject(victim, defense, "random") for defense in sanitisers]
                found.append(Subject(victim, None, "oracle"))
        return found

    @property
    def stops_at_failure(self) -> bool:
        return self.gate is not None and self.gate.runs_all_attacks

    def lean(self) -> Plan:
        """Without the files' bytes, and the caller's frames if no code of the user's needs them."""
        tables = {key: getattr(self, key) for key in ("data", "test", "trusted")}
        bare: dict[str, Any] = {
            key: replace(
                table,
                origin=replace(table.origin, parts=()),
                native=None if self.built_in else table.native,
            )
            for key, table in tables.items()
            if isinstance(table, Dataset)
        }
        return replace(self, **bare)

    def with_repeats(self, repeats: int) -> Plan:
        """It shares this plan's splits and encodings."""
        plan = replace(self, repeats=repeats)
        object.__setattr__(plan, "_memo", self._memo)
        return plan

    def victim_of(self, subject: int) -> Victim:
        return self.victims[self.subjects[subject].victim]

    def believed(self, victim: Victim) -> Victim:
        """The model that attacks are planned against."""
        if self.knowledge != "none":
            return victim
        return STAND_INS[isinstance(victim.model, Logistic)]

    def split(self, repeat: int) -> Split:
        turn = repeat if self.test is None else 0
        return self._memo(("split", turn), lambda: self._split(turn))

    def _split(self, repeat: int) -> Split:
        rng = np.random.default_rng(derive_seed(self.seed, "split", repeat))
        if self.test is not None:
            split = given_split(self.data, self.test)
        elif self.split_by:
            split = as_in_source(self.data, column_split(self.data, self.split_by, rng))
        else:
            split = as_in_source(self.data, random_split(self.data, rng))
        if isinstance(self.trusted, Dose):
            split = set_trusted(self.data, split, self.trusted.rows(len(split.train)), rng)
        return split if self.knowledge == "full" else set_aside(self.data, split, rng)

    @cached_property
    def stage_of(self) -> list[int]:
        """For each repeat, the first repeat with the same split."""
        trains = [self.split(repeat).train.tobytes() for repeat in range(self.repeats)]
        return [trains.index(train) for train in trains]

    @property
    def test_table(self) -> Dataset:
        return self.data if self.test is None else self.test

    @property
    def built_in(self) -> bool:
        """Whether it runs none of the user's code."""
        parts = [*(victim.model for victim in self.victims), *self.attacks, *self.defenses]
        return not self.metric.function and all(map(is_built_in, parts))

    @property
    def training_rows(self) -> int:
        return round(np.mean([len(self.split(repeat).train) for repeat in range(self.repeats)]))

    def stage(self, repeat: int) -> Stage:
        """Made on demand. The least recently used go, when they would not all fit in memory."""
        first = self.stage_of[repeat]
        most = max(2, CACHED_CELLS // cells(self.data))
        return self._memo.recent("stages", first, lambda: self._stage(self.split(first)), most)

    def _stage(self, split: Split) -> Stage:
        whole = len(split.train) == len(self.data)
        data = self.data
        train = replace(data) if whole else data.take(split.train)
        test = data.take(split.test) if self.test is None else replace(self.test)
        aside = data.take(split.aside) if len(split.aside) else None
        truth = Truth(test.y, split.weights[:, None], len(test.classes))
        given = replace(self.trusted) if isinstance(self.trusted, Dataset) else None
        trusted = data.take(split.trusted) if len(split.trusted) else given
        return Stage(train, test, truth, self.controls[split.train], aside, trusted)

    def check(self) -> None:
        """Refuse, before any trial, what would fail in all of them."""
        for split in map(self.split, range(self.repeats)):
            sides = {"training": self.data.y[split.train], "test": self.test_table.y[split.test]}
            for side, y in sides.items():
                if len(present := np.unique(y)) < 2:
                    found = listing(self.test_table.classes[code] for code in present) or "none"
                    raise DataError(
                        f"The {side} rows ({split.how}) need two classes, but have: {found}. "
                        "Give more rows of the other class, or split another way."
                    )
            for dose in self.doses:
                dose.rows(len(split.train))
        for role, titles in (
            ("model", [victim.model.title for victim in self.victims]),
            ("attack", [attack.title for attack in self.attacks]),
            ("defense", ["none", *(defense.title for defense in self.defenses)]),
        ):
            if not (titles or role == "attack") or len(set(titles)) < len(titles):
                raise SettingError(
                    f"Name at least one {role}, and each once; got: {listing(titles) or 'none'}. "
                    "In Python, a dict gives each its own name."
                )
        if self.knowledge not in KNOWLEDGE:
            raise SettingError(
                f"--knowledge {self.knowledge}: {choices(self.knowledge, KNOWLEDGE)}"
            )
        if self.metric.fpr and len(self.data.classes) > 2:
            raise SettingError(f"--metric {self.metric.name} needs two classes. Give --benign.")
        if self.costs and self.data.schema.benign is None:
            raise SettingError("Costs need to know which class is no attack. Give --benign.")
        for victim in self.victims:
            victim.check(self.data)
        for attack in self.attacks:
            attack.check(self.data)
        for defense in self.defenses:
            defense.check(self.data)
