"""Scores of a prediction, under many weightings of the test rows at once.

`weights` is always (rows, weightings), and a result has one value for each weighting.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ld50.arrays import Floats, Ints
from ld50.models.base import Prediction

REPORTED = (
    *("accuracy", "balanced_accuracy", "precision", "recall", "f1", "fpr", "mcc"),
    *("roc_auc", "average_precision", "mse", "tp", "fp", "tn", "fn"),
)


@dataclass(frozen=True)
class Truth:
    y: Ints
    weights: Floats
    classes: int

    @cached_property
    def totals(self) -> Floats:
        """(classes, weightings)."""
        return by_class(self.y, self.weights, self.classes)


def by_class(labels: Ints, weights: Floats, classes: int) -> Floats:
    return ((labels == np.arange(classes)[:, None]).astype(weights.dtype) @ weights).astype(float)


def ratio(top: Floats, bottom: Floats, otherwise: float = 0.0) -> Floats:
    return np.divide(top, bottom, out=np.full(np.shape(top), otherwise), where=bottom > 0)


class Tally:
    """The diagonal and the margins of the confusion matrix, each (classes, weightings)."""

    def __init__(self, truth: Truth, said: Ints) -> None:
        wrong = np.flatnonzero(said != truth.y)
        weights = truth.weights[wrong]
        self.true = truth.totals
        self.right = self.true - by_class(truth.y[wrong], weights, truth.classes)
        self.right[self.right < 1e-6 * self.true] = 0  # what rounding left of nothing
        self.said = self.right + by_class(said[wrong], weights, truth.classes)
        self.rows = self.true.sum(axis=0)

    def _average(self, values: Floats) -> Floats:
        """The positive class's value; with many classes, the mean over those that occur."""
        if len(values) == 2:
            return values[1]
        return np.average(values, axis=0, weights=self.true + self.said > 0)

    def errors(self, benign: int) -> tuple[Floats, Floats]:
        """Misses, and false alarms."""
        return self.said[benign] - self.right[benign], self.true[benign] - self.right[benign]

    def accuracy(self) -> Floats:
        return self.right.sum(axis=0) / self.rows

    def balanced_accuracy(self) -> Floats:
        return np.average(ratio(self.right, self.true), axis=0, weights=self.true > 0)

    def precision(self) -> Floats:
        return self._average(ratio(self.right, self.said))

    def recall(self) -> Floats:
        return self._average(ratio(self.right, self.true))

    def f1(self) -> Floats:
        return self._average(ratio(2 * self.right, self.true + self.said))

    def mcc(self) -> Floats:
        agreement = self.right.sum(axis=0) * self.rows - (self.true * self.said).sum(axis=0)
        spreads = [side.sum(axis=0) ** 2 - (side**2).sum(axis=0) for side in (self.true, self.said)]
        return ratio(agreement, np.sqrt(np.maximum(spreads[0] * spreads[1], 0)))


class Ranking:
    """The weight of positive and of negative rows at or above each score, highest first."""

    def __init__(self, positive: np.ndarray, scores: Floats, weights: Floats) -> None:
        order = np.argsort(-scores)
        ends = np.flatnonzero(np.append(np.diff(scores[order]) != 0, True))
        # Only the points around a positive row shape the curves.
        found = np.cumsum(positive[order])[ends]
        turns = (np.diff(found, prepend=0) > 0) | (np.diff(found, append=np.inf) > 0)
        ends, found = ends[turns], found[turns]

        def running(rows: Ints, counts: Ints) -> Floats:
            sums = np.zeros((len(rows) + 1, weights.shape[1]), weights.dtype)
            np.cumsum(weights[rows], axis=0, out=sums[1:])
            return sums[np.append(0, counts)]

        self.hits = running(order[positive[order]], found)
        self.alarms = running(order[~positive[order]], ends + 1 - found)

    def roc_auc(self) -> Floats:
        area = np.asarray(np.trapezoid(self.hits, self.alarms, axis=0))
        return ratio(area, self.hits[-1] * self.alarms[-1], np.nan)

    def average_precision(self) -> Floats:
        precision = ratio(self.hits, self.hits + self.alarms)[1:]
        return ratio((np.diff(self.hits, axis=0) * precision).sum(axis=0), self.hits[-1], np.nan)

    def recall_at(self, fpr: float) -> Floats:
        allowed = self.alarms <= fpr * self.alarms[-1] * (1 + 1e-6)
        return ratio((self.hits * allowed).max(axis=0), self.hits[-1], np.nan)


def ranking_scores(said: Prediction) -> Floats:
    """(rows, 1) for two classes, else (rows, classes)."""
    if said.scores.shape[1] == 2:
        return said.positive[:, None]
    return said.chances if said.probabilistic else said.scores


def rankings(truth: Truth, scores: Floats) -> list[Ranking]:
    """The positive class against the other, or each class that occurs against the rest."""
    if scores.shape[1] == 1:
        return [Ranking(truth.y == 1, scores[:, 0], truth.weights)]
    present = [code for code in np.unique(truth.y) if code < scores.shape[1]]
    return [Ranking(truth.y == code, scores[:, code], truth.weights) for code in present]


def report(truth: Truth, said: Prediction, benign: int | None) -> dict[str, float]:
    """Every metric of `trials.csv`. Alarms are counted only where there is a benign class."""
    tally, ranked = Tally(truth, said.labels), rankings(truth, ranking_scores(said))
    found = {name: getattr(tally, name)() for name in REPORTED if hasattr(tally, name)}
    for name in ("roc_auc", "average_precision"):
        found[name] = np.mean([getattr(ranking, name)() for ranking in ranked], axis=0)
    chances = said.chances
    errors = np.square(chances - (truth.y[:, None] == np.arange(chances.shape[1]))).sum(axis=1)
    found["mse"] = (errors + (truth.y >= chances.shape[1])) / 2 @ truth.weights / tally.rows
    if benign is not None:
        kinds = 2 * (truth.y != benign) + (said.labels != benign)
        found |= zip(("tn", "fp", "fn", "tp"), by_class(kinds, truth.weights, 4), strict=True)
        found["fpr"] = ratio(found["fp"], found["fp"] + found["tn"], np.nan)
    return {name: float(value[0]) for name, value in found.items() if np.isfinite(value[0])}
