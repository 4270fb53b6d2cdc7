"""What an attack knows and can do."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ld50.arrays import Ints, Mask
from ld50.data.dataset import Dataset, Memo
from ld50.data.edit import joined
from ld50.data.encode import Encoder
from ld50.models.base import Fitted, Prediction
from ld50.models.mlp import MLP
from ld50.models.network import Network
from ld50.models.victim import Victim

MIMIC = MLP(widths=(64, 32), dropout=0, learning_rate=0.003, batch_size=256)
MIMIC_ROWS = 20_000


@dataclass(frozen=True)
class Attacker:
    """What an attack is given: the training rows, its reach, and a copy of the victim."""

    data: Dataset  # the clean training rows
    controls: Mask  # the rows that it may change, or copy
    rng: np.random.Generator
    victim: Victim  # or what it takes the victim to be
    seed: int  # the victim's
    known: Dataset | None = None  # the rows behind its copy of the victim, if not `data`
    targets: Dataset | None = field(default=None, repr=False)  # for `collision` alone
    memo: Memo | None = field(default=None, repr=False)  # if `controls` is not the study's

    @property
    def plans(self) -> Memo:
        """For work that depends on `controls`."""
        return self.memo or self.data.shared

    @property
    def encoder(self) -> Encoder:
        return Encoder.of(self.data)

    @property
    def model(self) -> Fitted:
        """The unpoisoned model."""
        return fit_clean(self.victim, self.data if self.known is None else self.known, self.seed)

    @property
    def clean(self) -> Prediction:
        """What the unpoisoned model says of the training rows; out of bag for a forest."""
        return self.once("clean opinion", lambda: self._opinion(self.model))

    def refit(self, labels: Ints) -> Prediction:
        """The same, from the model trained on other labels."""
        if self.known is None:
            return self._opinion(self.victim.fit(self.data, labels[None], [self.seed])[0])
        changed = self.rng.permutation(np.flatnonzero(labels != self.data.y))
        changed = changed[: 1 + len(changed) * len(self.known) // len(self.data)]
        rows = joined(self.known, replace(self.data, y=labels.copy()).take(changed))
        return self.victim.fit(rows, rows.y[None], [self.seed])[0].predict(replace(self.data))

    def network(self) -> tuple[Network, str | None]:
        """The model's gradients; for one that has none, a network that mimics it, and its name."""
        if self.model.network is not None:
            return self.model.network, None

        def mimic() -> Network:
            rows = np.random.default_rng(0).permutation(len(self.data))[:MIMIC_ROWS]
            network = MIMIC.fit(self.data.take(rows), self.clean.labels[None, rows], [0])[0].network
            assert network is not None
            return network

        return self.once("mimic", mimic), MIMIC.name

    def best(self, scores: Any, budget: int, among: Mask | None = None) -> Ints:
        """The controlled rows with the highest scores, ties broken at random."""
        rows = np.flatnonzero(self.controls if among is None else self.controls & among)
        rows = self.rng.permutation(rows)
        ranked = np.argsort(-np.broadcast_to(scores, len(self.data))[rows], kind="stable")
        return rows[ranked[:budget]]

    def draw(self, count: int, among: Mask | None = None) -> Ints:
        """Controlled rows to copy, at random; each is used again only when all have been."""
        rows = self.best(0, count, among)
        return np.resize(rows, count) if len(rows) else rows

    def once[T](self, key: Hashable, make: Callable[[], T]) -> T:
        """Share what depends on the unpoisoned model between trials. It must not use `rng`."""
        seed = self.seed if self.victim.model.seeded else None
        return self.data.shared((key, id(self.victim), seed), make)

    def _opinion(self, fitted: Fitted) -> Prediction:
        return (
            fitted.on_training_rows(self.data) if self.known is None else fitted.predict(self.data)
        )


def fit_clean(victim: Victim, train: Dataset, seed: int) -> Fitted:
    key = ("clean fit", id(victim), seed if victim.model.seeded else None)
    return train.shared(key, lambda: victim.fit(train, train.y[None], [seed])[0])
