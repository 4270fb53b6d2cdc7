"""What the owner of a poisoned table would see: a validation split, and the rows themselves."""

from typing import Any

import numpy as np
import pandas as pd

from ld50.attacks.poison import Poison
from ld50.data.cells import spell
from ld50.data.dataset import Dataset
from ld50.data.split import TEST_SHARE
from ld50.models.victim import Victim
from ld50.study.metrics import Truth, report

MOST_ROWS = 100_000  # a larger table is sampled
EXAMPLES, CELLS, LETTERS = 4, 5, 40
WATCHED = ("accuracy", "recall", "precision")
LEAST_FALL = 0.02


def validate(victim: Victim, train: Dataset, poison: Poison, seed: int) -> dict[str, float]:
    """Train on four fifths of the poisoned rows, and score the rest by their poisoned labels."""
    data = train if poison.labels_only else poison.apply(train)
    y = poison.relabel(train.y) if poison.labels_only else data.y
    luck = np.random.default_rng(seed).random(len(data)) / min(1, MOST_ROWS / len(train))
    sides = (luck >= TEST_SHARE) & (luck < 1), luck < TEST_SHARE
    learnt, held = data.shared(("validation", seed), lambda: [data.take(side) for side in sides])
    said = victim.fit(learnt, y[None, sides[0]], [seed])[0].predict(held)
    truth = Truth(y[sides[1]], np.ones((len(held), 1)), len(data.classes))
    return report(truth, said, data.schema.benign) | {"rows": len(held)}


def falls(clean: dict[str, float], poisoned: dict[str, float]) -> list[str]:
    """The metrics that fell by two points, and by two standard errors."""
    found = []
    for name in WATCHED:
        variance = 0.0
        for seen in (clean, poisoned):
            others = {"recall": "fn", "precision": "fp"}.get(name)
            rows = seen["tp"] + seen[others] if others and "tp" in seen else seen["rows"]
            variance += seen[name] * (1 - seen[name]) / max(rows, 1)
        if clean[name] - poisoned[name] > max(LEAST_FALL, 2 * variance**0.5):
            found.append(name)
    return found


def examples(train: Dataset, poison: Poison) -> list[dict[str, Any]]:
    """A few poisoned rows, each with the cells that changed, or else with its first cells."""
    added = np.arange(len(poison.added_labels))[:EXAMPLES]
    origins = np.full(len(added), -1) if poison.copies is None else poison.copies[added]
    picked = [(row, i, poison.cells) for i, row in enumerate(poison.rows[:EXAMPLES])]
    picked += [(row, i, poison.added) for i, row in enumerate(origins)]
    found = []
    for row, place, new in picked[:EXAMPLES]:
        is_added = new is not None and new is poison.added
        old = {} if row < 0 else _texts(train.features.iloc[[row]])
        edits = {} if new is None else _texts(new.iloc[[place]])
        changed = {
            name: f"{old[name]} \N{RIGHTWARDS ARROW} {cell}" if old else cell
            for name, cell in edits.items()
            if cell != old.get(name)
        }
        label = train.classes[(poison.added_labels if is_added else poison.labels)[place]]
        if row >= 0 and label != train.classes[train.y[row]]:
            label = f"{train.families.iloc[row]} \N{RIGHTWARDS ARROW} {label}"
        found.append(
            {
                "row": None
                if row < 0
                else int(train.origin.lines.to_row_numbers(train.table.index[row])),
                "change": "added" if is_added else "edited" if changed else "relabelled",
                "label": label,
                "cells": dict(list((changed or old).items())[:CELLS]),
            }
        )
    return found


def _texts(row: pd.DataFrame) -> dict[str, str]:
    cells = ((name, column.tolist()[0]) for name, column in row.items())
    return {
        name: ""
        if pd.isna(c)
        else f"{c:.6g}"
        if isinstance(c, float) and c % 1
        else spell(c)[:LETTERS]
        for name, c in cells
    }
