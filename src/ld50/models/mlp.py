"""A multilayer perceptron. JAX is imported only when one is checked or trained."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt

from ld50.arrays import Ints
from ld50.data.dataset import Dataset
from ld50.data.encode import Encoder
from ld50.models.base import (
    Fitted,
    WeightedModel,
    network_fit,
    outputs,
    restore_network,
)
from ld50.models.network import Network

FEWEST_STEPS = 300


def _widths(given: Any) -> Any:
    return str(given).split("-") if isinstance(given, str | int) else given


class MLP(WeightedModel):
    """A neural network with ReLU layers and dropout, trained by Adam in JAX.

    With `patience`, training stops after that many epochs without a better loss, on a held-out
    `validation` share of the training rows or else on all of them, and the best epoch is kept.
    With `monitor=training`, the held-out rows are only watched.
    """

    name = "mlp"
    threaded = False  # JAX runs one computation at a time in a process
    widths: Annotated[tuple[PositiveInt, ...], BeforeValidator(_widths)] = (200, 100, 50, 20)
    dropout: float = Field(default=0.4, ge=0, le=0.95)
    learning_rate: PositiveFloat = 0.001
    batch_size: PositiveInt = 512
    epochs: PositiveInt | None = None  # None: 20, or on a small table enough for 300 steps
    patience: PositiveInt | None = None
    validation: float = Field(default=0, ge=0, le=0.5)
    monitor: Literal["validation", "training"] = "validation"

    @property
    def batch(self) -> int:
        """Networks trained side by side fill a GPU; a core is quicker with one at a time."""
        from ld50.models.training import on_accelerator

        return 16 if on_accelerator() else 1

    def epochs_for(self, rows: int) -> int:
        return self.epochs or max(20, -(-FEWEST_STEPS // -(-rows // self.batch_size)))

    def fit(self, train: Dataset, labels: Ints, seeds: Sequence[int]) -> list[Fitted]:
        from ld50.models.training import Recipe, train_networks

        encoder = Encoder.of(train)
        recipe = Recipe(
            (*self.widths, outputs(train)),
            self.dropout,
            self.learning_rate,
            self.batch_size,
            self.epochs_for(len(train)),
            self.patience,
            self.validation,
            self.monitor == "training",
        )
        weights = [self.row_weights(train, y) for y in labels]
        found = train_networks(recipe, encoder.encode(train), labels, weights, seeds)
        return [
            replace(network_fit(self.name, Network.of(encoder, layers)), history=history)
            for layers, history in found
        ]

    restore = staticmethod(restore_network)

    def seconds(self, train: Dataset) -> float:
        sizes = np.array([len(train.schema.features), *self.widths])
        return 3.5e-10 * len(train) * self.epochs_for(len(train)) * float(sizes[1:] @ sizes[:-1])
