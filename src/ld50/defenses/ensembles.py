"""Ensembles whose members each see few rows, so that few rows can sway few members.

A member is fitted as if its rows were the whole table: its own imputing, scaling, categories and
classes. One whose rows have a single class, or none, does not vote.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field, PositiveInt

from ld50.arrays import Ints
from ld50.data.canonical import row_digests
from ld50.data.cells import folded, is_text
from ld50.data.dataset import Dataset
from ld50.data.label_margins import CLASS_ORDER
from ld50.data.table import fold
from ld50.data.votes import Margin
from ld50.defenses.base import Defender, Defense
from ld50.defenses.certificates import bagging_radius, name_ranks, partition_radius, plurality
from ld50.errors import ModelError
from ld50.models.base import Fitted, Portable, Prediction, Predictor
from ld50.models.estimator import Estimator
from ld50.models.ridge import Ridge, stacked_scores
from ld50.models.victim import Victim
from ld50.threads import each

MEMBERS_A_ROW = 15  # of the radius asked for; a prediction then needs 57% of the votes
MOST_MEMBERS = 300_000
THREAD_ROWS = 500  # a smaller member's fit is mostly Python, and threads only get in the way
TIE = 1e-4  # scores of a member that are this close count as equal, whatever the rounding


class Ensemble(Defense):
    fits = 3

    members: int = Field(default=50, gt=0, le=MOST_MEMBERS)

    @abstractmethod
    def groups(self, defender: Defender) -> list[Ints]:
        """The rows of each member."""

    @property
    def max_radius(self) -> int:
        """The radius that the reader must allow for: that of a unanimous partition."""
        return max(1, self.members // 2)

    def fit(self, defender: Defender) -> Fitted:
        data, y, victim = defender.data, defender.y, defender.victim
        groups = {n: g for n, g in enumerate(self.groups(defender)) if len(g) and np.ptp(y[g])}
        settings = self.model_dump() | {"rows": len(y), "classes": list(data.classes)}
        if margin := get_smallest_margin(data, victim):
            settings["max_radius"] = int(margin.row_count)
        if isinstance(victim.model, Ridge) and not (victim.threshold or victim.selection):
            stack = victim.model.stack(data, y, list(groups.values()))
            saved = Portable(self.name, {}, settings | {"stacked": True}, members=(stack,))
            return Fitted(restore_ensemble(saved, []), export=lambda: saved)
        settings["folds"] = not isinstance(victim.model, Estimator)
        data = _with_folded_text(data) if settings["folds"] else data
        large = sum(map(len, groups.values())) > THREAD_ROWS * len(groups)
        jobs = defender.jobs if victim.model.threaded and large else 1
        fits = each(lambda n: _member(defender, data, groups[n], n), groups, jobs)
        saved = Portable(self.name, {}, settings | {"own_classes": [own for own, _ in fits]})

        def export() -> Portable:
            return replace(saved, members=tuple(fitted.exported() for _, fitted in fits))

        return Fitted(
            restore_ensemble(saved, [fitted.predict for _, fitted in fits]), export=export
        )


class Partition(Ensemble):
    """Hash each row to one of `members` models, and take a vote. Certifies each prediction.

    Deep partition aggregation (Levine and Feizi, ICLR 2021). The hash reads the features alone, so
    to add, remove or relabel a row counts once against the radius, and to edit one twice.
    """

    name = "partition"

    def groups(self, defender: Defender) -> list[Ints]:
        data = defender.data
        hashes = data.shared("content hashes", lambda: _content_hashes(data))
        member = hashes[:, 0] % self.members
        weights = np.zeros(len(data)) if data.weights is None else data.weights
        order = np.lexsort([weights, name_ranks(data.classes)[defender.y], *hashes.T, member])
        return np.split(
            order, np.searchsorted(member[order], np.arange(1, self.members, dtype=member.dtype))
        )


class Bagging(Ensemble):
    """Vote among `members` models of `size` random rows each. Certifies at a `confidence`.

    After Jia, Cao and Gong (AAAI 2021). Any change to a row counts once against the radius, which
    is at most about 0.69 times the table's rows over `size`.
    """

    name = "bagging"

    members: int = Field(default=500, gt=0, le=MOST_MEMBERS)
    size: PositiveInt = 30
    confidence: float = Field(default=0.999, gt=0, lt=1)

    def groups(self, defender: Defender) -> list[Ints]:
        return list(defender.rng.integers(len(defender.y), size=(self.members, self.size)))


def get_smallest_margin(data: Dataset, victim: Victim) -> Margin | None:
    """Return the decision about `data` that the fewest rows can change. It caps every radius."""
    margins = [
        margin
        for margin in data.origin.margins or ()
        if math.isfinite(margin.row_count)
        and (margin.subject != CLASS_ORDER or _needs_positive_class(victim))
    ]
    return min(margins, key=lambda margin: margin.row_count, default=None)


def _needs_positive_class(victim: Victim) -> bool:
    class_weight = getattr(victim.model, "class_weight", None)
    return victim.threshold is not None or isinstance(class_weight, int | float)


def restore_ensemble(saved: Portable, members: Sequence[Predictor]) -> Predictor:
    """`members` is empty for a stack of ridge models."""
    settings = saved.settings
    ranks = name_ranks(settings["classes"])

    def predict(rows: Dataset) -> Prediction:
        if settings.get("stacked"):
            votes = np.vstack(
                [_count(block, ranks) for block in stacked_scores(saved.members[0], rows)]
            )
        else:
            votes, rows = (
                np.zeros((len(rows), len(ranks)), int),
                _with_folded_text(rows) if settings["folds"] else rows,
            )
            for own, member in zip(settings["own_classes"], members, strict=True):
                votes[np.arange(len(rows)), np.array(own)[member(replace(rows)).labels]] += 1
        if saved.kind == Partition.name:
            radius = partition_radius(votes, ranks)
        else:
            radius = bagging_radius(
                votes, *(settings[key] for key in ("members", "size", "rows", "confidence"))
            )
        radius = radius.clip(max=settings.get("max_radius"))
        shares = (votes + 0.5) / (votes + 0.5).sum(axis=1, keepdims=True)
        return Prediction(plurality(votes, ranks), np.log(shares), radius=radius)

    return predict


def _count(scores: np.ndarray, ranks: Ints) -> Ints:
    """From (rows, classes, members). Of classes that tie, a member takes the first by name."""
    bar = scores.max(axis=1)
    bar -= TIE
    votes, undecided = np.empty(scores.shape[:2], int), np.ones(bar.shape, bool)
    for label in np.argsort(ranks):
        chosen = undecided & (scores[:, label] >= bar)
        votes[:, label] = np.count_nonzero(chosen, axis=1)
        undecided ^= chosen
    return votes


def _member(defender: Defender, data: Dataset, rows: Ints, number: int) -> tuple[list[int], Fitted]:
    """Its classes, and its fit. A setting for the positive class needs the schema's two."""
    victim, y = defender.victim, defender.y[rows]
    own: Any = np.arange(len(data.classes))
    if not _needs_positive_class(victim):
        own = sorted(np.unique(y), key=name_ranks(data.classes).__getitem__)
    if isinstance(weights := getattr(victim.model, "class_weight", None), dict):
        present = {name: weight for name, weight in weights.items() if data.class_code(name) in own}
        victim = replace(victim, model=victim.model.model_copy(update={"class_weight": present}))
    schema = replace(data.schema, classes=tuple(data.classes[code] for code in own), benign=None)
    y = (y[:, None] == np.array(own)).argmax(axis=1)
    try:
        part = replace(data.take(rows), y=y, schema=schema)
        return list(map(int, own)), victim.fit(part, y[None], [(defender.seed + number) % 2**31])[0]
    except ValueError as error:
        raise ModelError(
            f"a member of {len(rows)} rows could not be fitted ({error}). Use fewer members."
        ) from error


def _with_folded_text(data: Dataset) -> Dataset:
    """Which spelling of a word a reader keeps depends on the whole table, so members see one."""
    texts = {name: folded(cells) for name, cells in data.features.items() if is_text(cells)}
    return replace(data, table=data.table.assign(**texts))


def _content_hashes(data: Dataset) -> Ints:
    features = _with_folded_text(data).features
    columns = [features[name] for name in sorted(features, key=lambda n: (fold(n), n))]
    # One empty cell turns a column of integers into doubles, so all are hashed as doubles.
    digests = row_digests([c.astype(float) if c.dtype.kind in "iu" else c for c in columns])
    return digests.view(">u8")[:, :2].astype(np.uint64)
