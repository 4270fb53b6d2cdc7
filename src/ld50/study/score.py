"""The score that untargeted harm is measured in, and what chance alone would get."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ld50.arrays import Floats, Ints
from ld50.component import import_object
from ld50.errors import SettingError, choices
from ld50.models.base import Prediction
from ld50.study.metrics import Tally, Truth, ranking_scores, rankings
from ld50.units import parse_share

TALLIED = ("mcc", "balanced_accuracy", "accuracy", "f1")
RANKED = ("average_precision", "roc_auc")
NAMES = (*TALLIED, *RANKED, "recall@fpr=0.1%")
SHUFFLES = 20
EVENTS = 10_000


class Costs(NamedTuple):
    miss: float
    false_alarm: float

    def of(self, misses: Any, false_alarms: Any, rows: Any) -> Any:
        """The expected cost of `EVENTS` events."""
        return EVENTS * (self.miss * misses + self.false_alarm * false_alarms) / rows


@dataclass(frozen=True)
class Metric:
    name: str
    fpr: float | None = None
    function: Callable[..., float] | None = None

    @staticmethod
    def parse(given: Any) -> Metric:
        if callable(given):
            return Metric(getattr(given, "__name__", "score"), function=given)
        if given in (*TALLIED, *RANKED):
            return Metric(given)
        if given.startswith("recall@fpr="):
            fpr = parse_share(given.removeprefix("recall@fpr="))
            if fpr is None or not 0 < fpr < 1:
                raise SettingError(f"--metric {given}: the rate must be above 0 and below 100%.")
            return Metric(given, fpr=fpr)
        if not callable(function := import_object(given, "metric", NAMES)):
            raise SettingError(f"The metric '{given}' is not a function. {choices(given, NAMES)}")
        return Metric(given, function=function)

    @property
    def tallied(self) -> bool:
        return self.function is None and self.name in TALLIED

    @property
    def ranked(self) -> bool:
        """Whether it needs the model's scores as well as its decisions."""
        if self.function:
            return bool(
                {"y_score", "y_proba", "y_prob"} & set(inspect.signature(self.function).parameters)
            )
        return self.name not in TALLIED

    def scores_of(self, said: Prediction) -> Floats | None:
        """A user's function gets probabilities, where the model has them."""
        if not self.ranked:
            return None
        if self.function and said.probabilistic:
            return said.chances[:, 1:] if said.scores.shape[1] == 2 else said.chances
        return ranking_scores(said).astype(np.float32)

    def score(self, truth: Truth, said: Ints, scores: Floats | None) -> Floats:
        if self.function:
            return self._call(self.function, truth, said if scores is None else scores.squeeze())
        if scores is None:
            return getattr(Tally(truth, said), self.name)()
        values = [
            ranking.recall_at(self.fpr) if self.fpr else getattr(ranking, self.name)()
            for ranking in rankings(truth, scores)
        ]
        return np.mean(values, axis=0)

    def chance(self, truth: Truth, said: Ints, scores: Floats | None) -> Floats:
        """The best that a model blind to the features can expect."""
        shares = truth.totals / truth.totals.sum(axis=0)
        present = (shares > 0).sum(axis=0)
        if self.function:  # the model's own answers, dealt to rows at random
            once = Truth(truth.y, truth.weights.mean(axis=1, keepdims=True), truth.classes)
            rng = np.random.default_rng(0)
            orders = [rng.permutation(len(said)) for _ in range(SHUFFLES)]
            dealt = [
                self.score(once, said[o], None if scores is None else scores[o]) for o in orders
            ]
            return np.full(len(present), np.mean(dealt))
        two = truth.classes == 2
        levels = {
            "balanced_accuracy": 1 / present,
            "accuracy": shares.max(axis=0),
            "f1": 2 * shares[1] / (1 + shares[1]) if two else 1 / present,
            "average_precision": shares[1] if two else 1 / present,
            "roc_auc": 0.5,
        }
        return np.zeros(len(present)) + levels.get(self.name, self.fpr or 0.0)

    @staticmethod
    def _call(function: Callable[..., float], truth: Truth, said: Any) -> Floats:
        """Weights become repeated rows, so any function of `(y_true, y_pred)` will do."""
        counts = np.diff(np.floor(np.cumsum(truth.weights, 0, float) + 0.5), axis=0, prepend=0)
        samples = (np.repeat(np.arange(len(said)), column.astype(int)) for column in counts.T)
        return np.array([function(truth.y[rows], said[rows]) for rows in samples], float)
