"""The model under test: one matrix and many label vectors in, one fitted model each out."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import PositiveFloat

from ld50.arrays import Floats, Ints
from ld50.component import Component
from ld50.data.dataset import Dataset
from ld50.data.encode import Encoder
from ld50.errors import ModelError, SettingError
from ld50.models.folding import Folding
from ld50.models.losses import softmax
from ld50.models.network import Network

LEAST_CHANCE = 1e-15
ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class Prediction:
    labels: Ints
    scores: Floats  # (rows, classes): log-probabilities up to a constant, or decision values
    probabilistic: bool = True
    radius: Ints | None = None  # training rows that cannot change each label; -1 for no promise

    @staticmethod
    def of_scores(scores: Floats, probabilistic: bool = True) -> Prediction:
        """From (rows, classes), or from the second class's score alone."""
        scores = np.asarray(scores, float).reshape(len(scores), -1)
        if scores.shape[1] == 1:
            scores = np.hstack([np.zeros_like(scores), scores])
            return Prediction((scores[:, 1] > 0).astype(int), scores, probabilistic)
        return Prediction(scores.argmax(axis=1), scores, probabilistic)

    @staticmethod
    def of_chances(chances: Floats) -> Prediction:
        return Prediction.of_scores(np.log(np.maximum(chances, LEAST_CHANCE, dtype=float)))

    @property
    def chances(self) -> Floats:
        """Probabilities; all on the predicted class for a model that has none."""
        if self.probabilistic:
            return softmax(self.scores, axis=1)
        return np.eye(self.scores.shape[1])[self.labels]

    @property
    def positive(self) -> Floats:
        """With two classes, the log-odds or the decision value of the second."""
        return self.scores[:, 1] - self.scores[:, 0]

    def rivals(self, y: Ints) -> Ints:
        """The best class other than each row's own."""
        return np.where(np.arange(self.scores.shape[1]) == y[:, None], -np.inf, self.scores).argmax(
            1
        )

    def margins(self, y: Ints, rivals: Ints | None = None) -> Floats:
        """How far each row's own class is ahead of its rival; negative where it is behind."""
        rows = np.arange(len(y))
        return (
            self.scores[rows, y] - self.scores[rows, self.rivals(y) if rivals is None else rivals]
        )


Predictor = Callable[[Dataset], Prediction]


@dataclass(frozen=True)
class Portable:
    """A fitted model as arrays of numbers and settings for JSON. Its `kind` can restore it."""

    kind: str
    arrays: dict[str, np.ndarray]
    settings: dict[str, Any] = field(default_factory=dict)
    encoder: Encoder | None = None
    members: tuple[Portable, ...] = ()

    def dense(self, rows: Dataset) -> Floats:
        assert self.encoder is not None
        return self.encoder.dense(rows)


@dataclass(frozen=True)
class Fitted:
    predict: Predictor
    # For the training rows, each from parts of the model that did not see it.
    out_of_bag: Callable[[], Prediction] | None = None
    network: Network | None = None  # if the model has gradients
    history: dict[str, list[float]] | None = None  # loss and accuracy by epoch
    export: Callable[[], Portable] | None = None

    def exported(self) -> Portable:
        if self.export is None:
            raise ModelError("it cannot be saved. Give a built-in model or a scikit-learn one.")
        return self.export()

    def apart(self) -> Fitted:
        """For a fit with preprocessing of its own, whose encodings shared rows must not keep."""
        return Fitted(
            lambda rows: self.predict(replace(rows)), history=self.history, export=self.export
        )

    def on_training_rows(self, train: Dataset) -> Prediction:
        return self.out_of_bag() if self.out_of_bag else self.predict(train)


class Model(Component):
    threaded: ClassVar[bool] = True  # fits release the interpreter's lock
    quicker: ClassVar[str | None] = None  # a stand-in for tables on which this one is too slow

    @abstractmethod
    def fit(self, train: Dataset, labels: Ints, seeds: Sequence[int]) -> list[Fitted]:
        """One model for each row of `labels`, (fits, rows). Share work through `train.shared`."""

    @staticmethod
    def restore(saved: Portable) -> Predictor:
        """From what a fit's `export` gave."""
        raise NotImplementedError

    def check(self, train: Dataset) -> None:
        """Load the library, and refuse bad settings before any trial runs."""

    def seconds(self, train: Dataset) -> float | None:
        """A rough guess at one fit under poison, on one core."""
        return None

    @property
    def batch(self) -> int:
        """How many label vectors are worth fitting together."""
        return 1

    @property
    def seeded(self) -> bool:
        """Whether the seed can change the fit."""
        return True


class WeightedModel(Model):
    """`class_weight` is `balanced`, the positive class's weight, or a weight for each class."""

    class_weight: Literal["balanced"] | PositiveFloat | dict[str | int, PositiveFloat] | None = None

    def check(self, train: Dataset) -> None:
        self.row_weights(train, train.y)

    def folding(self, train: Dataset) -> Folding | None:
        """A model overrides it if copies of a row and its weight give the same fit."""
        return None

    def targets(self, train: Dataset, y: Ints) -> tuple[Dataset, Ints, Floats | None]:
        """The rows to fit on, with their labels and weights."""
        weights = self.row_weights(train, y)
        folding = self.folding(train)
        return (
            (train, y, weights) if folding is None else (folding.rows, *folding.apply(y, weights))
        )

    def row_weights(self, train: Dataset, y: Ints) -> Floats | None:
        """Class weights follow the poisoned labels, which are all that the victim has."""
        if self.class_weight is None:
            return train.weights
        by_class = np.ones(len(train.classes))
        if isinstance(self.class_weight, dict):
            for name, weight in self.class_weight.items():
                by_class[train.class_code(name)] = weight
        elif self.class_weight == "balanced":
            totals = np.bincount(y, train.weights, len(by_class))
            by_class = totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, 1)
        elif len(by_class) == 2:
            by_class[1] = self.class_weight
        else:
            raise SettingError(
                f"{self.title}: one number needs two classes. Give balanced, or {{'name': 5}}."
            )
        return by_class[y] * (1 if train.weights is None else train.weights)


def network_fit(kind: str, network: Network, predict: Predictor | None = None) -> Fitted:
    arrays = {
        f"{name}{depth}": array
        for depth, layer in enumerate(network.layers)
        for name, array in zip(("weights", "biases"), layer, strict=True)
    }
    saved = Portable(kind, arrays, encoder=network.encoder)
    return Fitted(predict or restore_network(saved), network=network, export=lambda: saved)


def restore_network(saved: Portable) -> Predictor:
    assert saved.encoder is not None
    arrays = saved.arrays
    layers = [(arrays[f"weights{n}"], arrays[f"biases{n}"]) for n in range(len(arrays) // 2)]
    network = Network(saved.encoder, layers)

    def predict(rows: Dataset) -> Prediction:
        parts = np.array_split(saved.dense(rows), 1 + len(rows) // ROWS_AT_ONCE)
        return Prediction.of_scores(np.vstack([network.forward(part)[0] for part in parts]))

    return predict


def outputs(train: Dataset) -> int:
    """Two classes need one score; more need one each."""
    return len(train.classes) if len(train.classes) > 2 else 1


def cells(train: Dataset) -> int:
    return len(train) * len(train.schema.features)
