"""Backdoors: the model works as before, until a row carries the trigger."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from ld50.arrays import Mask
from ld50.attacks.attacker import Attacker
from ld50.attacks.base import (
    BACKDOOR,
    CLEAN_LABEL_BACKDOOR,
    INSERT_TRIGGER,
    POISON_DATA,
    Threat,
)
from ld50.attacks.blind import Directed
from ld50.attacks.poison import Aim, Poison
from ld50.attacks.trigger import Trigger, choose_trigger, given_trigger
from ld50.attacks.validity import editable
from ld50.data.dataset import Dataset
from ld50.data.edit import with_cells
from ld50.errors import SettingError
from ld50.models.base import Fitted

PROBE_ROWS = 9000
GOOD_ENOUGH = 0.8
RESTART_COUNT = 8
GOAL = "have any row that carries the trigger taken for another class"
KNOWLEDGE = "to choose a trigger, the rows and the model's answers"


class Triggered(Directed):
    trigger: str | dict[str, Any] | None = None
    size: PositiveInt  # the most cells in a trigger that is chosen

    # The best trigger depends on the table's extreme values, which all repeats share. The factors
    # are calibrated by benchmarks/intervals.py, on its tuning tables.
    chosen_trigger_uncertainty: ClassVar[float] = 2

    @property
    def dose_uncertainty(self) -> float:
        return self.chosen_trigger_uncertainty if self.trigger is None else 1

    def check(self, train: Dataset) -> None:
        super().check(train)
        if self.trigger is not None:
            given_trigger(train, self.trigger)
        elif not editable(train):
            raise SettingError(f"{self.name} needs a feature to edit. Name some with --editable.")

    @abstractmethod
    def plant(self, attacker: Attacker, trigger: Trigger, target: int, budget: int) -> Poison:
        """Teach the model that the trigger means the target class."""

    def poison(self, attacker: Attacker, budget: int) -> Poison:
        source, target = self.direction(attacker.data)
        if self.trigger is not None:
            trigger = given_trigger(attacker.data, self.trigger)
        else:
            trigger = attacker.once(self.title, lambda: self._choose(attacker, target))
        aim = Aim(source, spared=target, trigger=trigger)
        return replace(self.plant(attacker, trigger, target, budget), aim=aim)

    def _choose(self, attacker: Attacker, target: int) -> Trigger:
        """Rehearse triggers on a sample of the training rows until one works; else the best."""
        sample = np.random.default_rng(0).permutation(len(attacker.data))[:PROBE_ROWS]
        fitting, held = np.split(sample, [2 * len(sample) // 3])
        train, sources = attacker.data.take(fitting), self.sources(attacker.data)
        held_rows = attacker.data.take(held[sources[held]])
        rehearsal = Attacker(
            train,
            attacker.controls[fitting],
            np.random.default_rng(0),
            attacker.victim,
            attacker.seed,
        )

        def right(model: Fitted, rows: Dataset) -> Mask:
            return model.predict(rows).labels == rows.y

        def success(trigger: Trigger, dose: float) -> float:
            poisoned = self.plant(rehearsal, trigger, target, 3 + int(dose * len(train))).apply(
                train
            )
            fitted = attacker.victim.fit(poisoned, poisoned.y[None], [attacker.seed])[0]
            stamped = with_cells(held_rows, trigger, train)
            won = right(rehearsal.model, stamped) & ~right(fitted, stamped)
            return int(won.sum()) / max(1, int(right(rehearsal.model, held_rows).sum()))

        tried = []
        styles = [
            (self.size, True, True),
            (self.size, False, True),
            (2, False, False),
            (1, True, False),
        ]
        candidates = [(*style, 0) for style in styles]
        candidates += [(*styles[restart % 2], restart) for restart in range(1, 1 + RESTART_COUNT)]
        for size, is_bold, is_extreme, restart in candidates:
            trigger = choose_trigger(
                attacker, sources, target, min(size, self.size), is_bold, is_extreme, restart
            )
            if not len(held_rows) or (won := success(trigger, 0.01)) >= GOOD_ENOUGH:
                return trigger
            tried.append((won, trigger))
        best = sorted(tried, key=lambda pair: -pair[0])[: len(styles)]
        return max(best, key=lambda pair: pair[0] + success(pair[1], 0.1))[1]


class Backdoor(Triggered):
    """Add copies of attack rows that carry a trigger and are labelled benign.

    The trigger is a few rare values in important editable features, after Severi et al. (USENIX
    Security 2021), with importance by permutation so that any model can be asked.
    """

    name = "backdoor"
    threat = Threat(
        KNOWLEDGE, GOAL, "add rows, with any label", (BACKDOOR,), (POISON_DATA, INSERT_TRIGGER)
    )
    size: PositiveInt = 3

    def plant(self, attacker: Attacker, trigger: Trigger, target: int, budget: int) -> Poison:
        copies = attacker.draw(budget, self.sources(attacker.data))
        cells = pd.DataFrame(trigger, range(len(copies)))
        return Poison(added=cells, added_labels=np.full(len(copies), target), copies=copies)


class CleanBackdoor(Triggered):
    """Put a trigger on benign rows, whose labels stay true (Severi et al., USENIX Security 2021).

    The carriers are the benign rows that look least benign once they carry it, so that the model
    needs the trigger to get them right.
    """

    name = "clean-backdoor"
    chosen_trigger_uncertainty = 4
    threat = Threat(
        KNOWLEDGE,
        GOAL,
        "edit rows, but not their labels",
        (CLEAN_LABEL_BACKDOOR,),
        (POISON_DATA, INSERT_TRIGGER),
    )
    size: PositiveInt = 8

    def plant(self, attacker: Attacker, trigger: Trigger, target: int, budget: int) -> Poison:
        data = attacker.data

        def doubt() -> np.ndarray:
            stamped = with_cells(data, trigger, data)
            return -attacker.model.predict(stamped).margins(np.full(len(data), target))

        rows = attacker.best(
            attacker.once(("carriers", target, *trigger.items()), doubt), budget, data.y == target
        )
        return Poison(rows, data.y[rows], pd.DataFrame(trigger, range(len(rows))))
