"""Shared code, never the attack, holds poison to its budget, its rows and the schema."""

from dataclasses import replace
from string.templatelib import Template
from typing import Any

import numpy as np
import pandas as pd

from ld50.arrays import Ints
from ld50.attacks.attacker import Attacker
from ld50.attacks.base import Attack
from ld50.attacks.poison import Poison
from ld50.attacks.validity import conform
from ld50.data.dataset import Dataset
from ld50.diagnostics import Diagnostic
from ld50.errors import AttackError


def make_poison(attack: Attack, attacker: Attacker, budget: int) -> Poison:
    """Run the attack, and give back what the victim will really be trained on."""
    data = attacker.data
    poison = attack.poison(
        attacker if attack.sees_targets else replace(attacker, targets=None), budget
    )
    if not isinstance(poison, Poison):
        raise _build_error(t"it must return an ld50.Poison, not a {type(poison).__name__}.")
    added = 0 if poison.added is None else len(poison.added)
    rows = _positions(poison.rows, len(data), "rows")
    poison = replace(
        poison,
        rows=rows,
        labels=_labels(poison.labels, len(rows), data),
        added_labels=_labels(poison.added_labels, added, data),
        removed=_positions(poison.removed, len(data), "removed rows"),
        copies=None if poison.copies is None else _positions(poison.copies, len(data), "copies"),
    )
    _check(poison, attacker, budget)
    return _valid(poison, data) if attack.dosed else poison


def _check(poison: Poison, attacker: Attacker, budget: int) -> None:
    touched = np.append(poison.rows, poison.removed)
    used = touched if poison.copies is None else np.append(touched, poison.copies)
    features = set(attacker.data.schema.features)
    cells, added, trigger = poison.cells, poison.added, poison.aim and poison.aim.trigger
    named = [*(() if cells is None else cells), *(() if added is None else added), *(trigger or ())]
    faults = {
        f"it touched {len(poison):,} rows on a budget of {budget:,}": len(poison) > budget,
        "it named a row twice": len(np.unique(touched)) < len(touched),
        "it touched rows outside --attacker-controls": not attacker.controls[used].all(),
        "it set columns that are not features": not features.issuperset(named),
        "its cells must have one row for each of its rows": (
            cells is not None and len(cells) != len(poison.rows)
        ),
        "its added rows must have every feature, or each name a row in `copies`": (
            added is not None
            and (
                set(added) != features
                if poison.copies is None
                else len(poison.copies) != len(added)
            )
        ),
    }
    for fault in filter(faults.get, faults):
        raise _build_error(t"{fault}.")


def _valid(poison: Poison, data: Dataset) -> Poison:
    """With valid cells, and without the rows that it leaves as they were."""
    changed, cells = poison.labels != data.y[poison.rows], None
    if poison.cells is not None:
        cells = conform(data, poison.cells, based=True)
        for name, new in cells.items():
            old = data.table[name].iloc[poison.rows]
            changed |= (new.to_numpy() != old.to_numpy()) & (new.notna() | old.notna().to_numpy())
        cells = cells[changed]
    added = None if poison.added is None else conform(data, poison.added, poison.copies is not None)
    aim = poison.aim
    if aim and aim.trigger is not None:
        trigger = conform(data, pd.DataFrame(dict(aim.trigger), [0]), based=True)
        aim = replace(aim, trigger={name: column.tolist()[0] for name, column in trigger.items()})
    return replace(
        poison,
        rows=poison.rows[changed],
        labels=poison.labels[changed],
        cells=cells,
        added=added,
        aim=aim,
    )


def _build_error(message: Template) -> AttackError:
    return AttackError(Diagnostic("invalid-poison", message))


def _labels(given: Any, count: int, data: Dataset) -> Ints:
    labels = _positions(given, len(data.classes), "labels")
    if len(labels) not in (1, count):
        raise _build_error(t"it gave {len(labels):,} labels for {count:,} rows.")
    return np.broadcast_to(labels, count)


def _positions(given: Any, limit: int, what: str) -> Ints:
    values = np.ravel(given)
    if len(values) and (values.dtype.kind not in "iu" or values.min() < 0 or values.max() >= limit):
        raise _build_error(t"its {what} must be whole numbers from 0 to {limit - 1:,}.")
    return values.astype(int)
