"""A defense is a way to train on rows that may be poisoned."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from ld50.arrays import Floats, Ints, Mask
from ld50.component import Component
from ld50.data.dataset import Dataset
from ld50.data.edit import followed_by
from ld50.diagnostics import Diagnostic
from ld50.errors import ModelError
from ld50.models.base import Fitted
from ld50.models.victim import Victim

REMOVED = -1


@dataclass(frozen=True)
class Defender:
    """All that a defense has. It is told neither which rows are poison, nor how many."""

    data: Dataset  # trials share it and its encodings; its own labels are not to be read
    y: Ints  # the labels as they came
    victim: Victim
    seed: int
    trusted: Dataset | None = None
    ask: Callable[[Ints], Ints] | None = None  # the true labels of rows; -1 for no answer
    jobs: int = 1

    @property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    @property
    def classes(self) -> int:
        return len(self.data.classes)

    def fit(self, labels: Ints, more: Dataset | None = None) -> Fitted:
        """The victim, on the rows that are not REMOVED and on any `more`."""
        data = self.data
        if (labels == REMOVED).any() or more is not None:
            data = replace(data, y=labels.copy()).take(labels != REMOVED)
            data = data if more is None else followed_by(data, more)
            if not len(data):
                raise ModelError(
                    Diagnostic("no-rows-left", t"the defense left no row to train on.")
                )
            labels = data.y
        fitted = self.victim.fit(data, labels[None], [self.seed])[0]
        return fitted if data is self.data else fitted.apart()


class Defense(Component):
    needs_trusted: ClassVar[bool] = False
    uses_trusted: ClassVar[bool] = False
    fits: ClassVar[float] = 1  # about how many fits of the victim it costs

    @abstractmethod
    def fit(self, defender: Defender) -> Fitted:
        """The model to deploy."""

    def check(self, train: Dataset) -> None:
        """Refuse bad settings before any trial runs."""

    @property
    def questions(self) -> int:
        """How many true labels it asks for."""
        return 0


class Sanitiser(Defense):
    """Removes or relabels rows. The victim learns from the rest, and from any trusted rows."""

    @abstractmethod
    def clean(self, defender: Defender) -> Ints:
        """A label for each row, or REMOVED."""

    def fit(self, defender: Defender) -> Fitted:
        return self.fit_cleaned(defender, self.clean(defender))

    def fit_cleaned(self, defender: Defender, labels: Ints) -> Fitted:
        return defender.fit(labels, defender.trusted if self.uses_trusted else None)


class OwnDefense(Sanitiser):
    """A user's function of `(defender)`, or an object with such a `clean` method."""

    name = "own"
    uses_trusted = True

    function: Callable[[Defender], Any]
    called: str

    @property
    def title(self) -> str:
        return self.called

    def clean(self, defender: Defender) -> Ints:
        data = replace(
            defender.data, table=defender.data.table.copy(deep=False), y=defender.y.copy()
        )
        data = replace(
            data, table=data.table.assign(**{data.schema.label: np.array(data.classes)[data.y]})
        )
        labels = np.asarray(
            self.function(replace(defender, data=data, y=defender.y.copy(), ask=None))
        )
        if labels.dtype == bool and labels.shape == defender.y.shape:
            return without(defender.y, ~labels)
        if (
            labels.shape != defender.y.shape
            or not np.isin(labels, range(REMOVED, defender.classes)).all()
        ):
            raise ModelError(
                Diagnostic(
                    "invalid-defense",
                    t"it must return, for each row, whether to keep it, or a class's position "
                    t"or -1.",
                )
            )
        return labels.astype(int)


def without(y: Ints, rows: Mask | Ints) -> Ints:
    labels = y.astype(np.int16)
    labels[rows] = REMOVED
    return labels


def worst_of_each_class(scores: Floats, y: Ints, share: float) -> Ints:
    """By class, so that a rare one loses no more than its share."""
    ranked = np.argsort(-scores, kind="stable")
    by_class = [ranked[y[ranked] == label] for label in np.unique(y)]
    return np.concatenate([rows[: int(share * len(rows))] for rows in by_class])
