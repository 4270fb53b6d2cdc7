"""Poison that was made elsewhere, recovered by comparing the poisoned table with the clean one."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ld50.arrays import Ints
from ld50.attacks.attacker import Attacker
from ld50.attacks.base import UNSTATED, Attack
from ld50.attacks.blind import Targeted
from ld50.attacks.manifest import read_manifest
from ld50.attacks.poison import Aim, Poison
from ld50.attacks.trigger import given_trigger
from ld50.data.dataset import Dataset, hash_rows
from ld50.diagnostics import Diagnostic
from ld50.errors import DataError, listing


class Given(Attack):
    """The part of a given patch that falls on this repeat's training rows."""

    name = "given"
    threat = UNSTATED
    dosed = False

    patch: Any  # a Poison over the whole clean table
    index: Any  # that table's index
    twins: Any  # for each added row, a clean row with its features, or -1
    called: str
    may_hide_backdoor: bool = False  # It changes features, and its aim is unknown.

    @property
    def title(self) -> str:
        return self.called

    def poison(self, attacker: Attacker, budget: int) -> Poison:
        patch: Poison = self.patch
        position = attacker.data.table.index.get_indexer(self.index)  # -1 for a test row
        kept = position[patch.rows] >= 0
        # A copy of a test row stays out of training. Other added rows are thinned as the rest are.
        drawn = attacker.rng.permutation(len(self.twins)) < len(self.twins) * (position >= 0).mean()
        added = np.where(self.twins >= 0, position[self.twins] >= 0, drawn)
        removed = position[patch.removed]
        return Poison(
            position[patch.rows][kept],
            patch.labels[kept],
            None if patch.cells is None else patch.cells[kept],
            None if patch.added is None else patch.added[added],
            patch.added_labels[added],
            removed=removed[removed >= 0],
            aim=patch.aim,
            note=patch.note,
        )


def given_attacks(clean: Dataset, poisoned: Dataset, trigger: Any) -> list[Given]:
    """Its harm to the whole score; and to its aim, if a trigger or a manifest tells of one."""
    given, manifest = compare(clean, poisoned), None
    if len(poisoned.origin.paths) == 1:
        file = poisoned.origin.parts[0].file
        manifest = read_manifest(file, clean, given.patch, ignore_mismatch=trigger is not None)
    aim = manifest and manifest.aim
    if trigger is not None:
        source, target = Targeted().direction(clean)
        aim = replace(aim or Aim(source, spared=target), trigger=given_trigger(clean, trigger))
    if aim is None and manifest and manifest.is_untargeted:
        return [given]
    if aim is None:
        message = t"is judged by the whole score, which hides a backdoor; for one, give --trigger"
        patch = replace(given.patch, note=Diagnostic("unknown-aim", message))
        return [
            given.model_copy(update={"patch": patch, "may_hide_backdoor": not patch.labels_only})
        ]
    aimed = {"patch": replace(given.patch, aim=aim), "called": f"{given.called}, as aimed"}
    return [given, given.model_copy(update=aimed)]


def compare(clean: Dataset, poisoned: Dataset) -> Given:
    """Match rows in place, then by content, so that the order of the rows does not matter."""
    name = poisoned.origin.name
    if new := poisoned.classes[len(clean.classes) :]:
        raise DataError(f"{name} has classes that the clean table lacks: {listing(new)}.")
    features = [_rounded_hashes(data) for data in (clean, poisoned)]
    whole = [
        h + data.y.astype(np.uint64) for h, data in zip(features, (clean, poisoned), strict=True)
    ]
    old: Ints = np.arange(len(clean))
    fresh: Ints = np.arange(len(poisoned))
    both = min(len(old), len(fresh))
    if (features[0][:both] == features[1][:both]).mean() > 0.5:
        same = np.flatnonzero(whole[0][:both] == whole[1][:both])
        old, fresh = np.delete(old, same), np.delete(fresh, same)
    _, _, old, fresh = _match(whole, old, fresh)
    rows, sources, old, fresh = _match(features, old, fresh)
    edits = min(len(old), len(fresh))
    rows, sources = np.append(rows, old[:edits]), np.append(sources, fresh[:edits])
    added = fresh[edits:]
    patch = Poison(rows, poisoned.y[sources], removed=old[edits:], added_labels=poisoned.y[added])
    if not len(patch):
        raise DataError(
            f"{name} has the same rows and labels as the clean table: it has no poison."
        )
    patch = replace(
        patch,
        cells=poisoned.features.iloc[sources] if edits else None,
        added=poisoned.features.iloc[added] if len(added) else None,
    )
    known, first = np.unique(features[0], return_index=True)
    twins = np.append(first, -1)[pd.Index(known).get_indexer(features[1][added])]
    return Given(patch=patch, index=clean.table.index, twins=twins, called=name)


def _rounded_hashes(data: Dataset) -> Ints:
    """Other tools often rewrite numbers as float32."""
    frame = data.features
    numbers = frame.select_dtypes("number").astype(np.float32)
    return hash_rows(frame.assign(**dict(numbers.items())))


def _match(keys: list[Ints], old: Ints, fresh: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """Pair the k-th old row of each key with the k-th fresh one. Returns pairs, then the rest."""
    sides = [
        pd.DataFrame({"key": key[rows], "row": rows})
        for key, rows in zip(keys, (old, fresh), strict=True)
    ]
    left, right = (side.assign(k=side.groupby("key").cumcount()) for side in sides)
    pairs = left.merge(right, on=["key", "k"])
    a, b = pairs["row_x"].to_numpy(), pairs["row_y"].to_numpy()
    return a, b, np.setdiff1d(old, a), np.setdiff1d(fresh, b)
