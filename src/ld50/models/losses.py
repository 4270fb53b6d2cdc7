"""Losses of the linear solver. Each works in place on a block of scores, (fits, outputs, rows)."""

from typing import Protocol

import numpy as np

from ld50.arrays import Floats, Ints

EXP_LIMIT = 60.0  # exp() of more than this nears the edge of float32


class Loss(Protocol):
    outputs: int

    def slopes(self, scores: Floats, labels: Ints) -> tuple[Floats, Floats]:
        """The loss of each row, (fits, rows), and its derivative in each score."""

    def curvature(self, scores: Floats, labels: Ints) -> Floats:
        """The second derivative in each score, or a smoothed stand-in for it."""


class BinaryLogLoss:
    outputs = 1

    def slopes(self, scores: Floats, labels: Ints) -> tuple[Floats, Floats]:
        sign = (2 * labels - 1).astype(np.float32)
        margin = scores[:, 0] * sign
        odds = np.exp(np.clip(margin, -EXP_LIMIT, EXP_LIMIT))
        odds += 1
        loss = np.log(odds)
        loss -= np.minimum(margin, EXP_LIMIT, out=margin)
        sign /= odds
        return loss, -sign[:, None]

    def curvature(self, scores: Floats, labels: Ints) -> Floats:
        return 0.25 * (1 - np.tanh(scores / 2) ** 2) + 1e-7


class SoftmaxLoss:
    def __init__(self, outputs: int) -> None:
        self.outputs = outputs

    def slopes(self, scores: Floats, labels: Ints) -> tuple[Floats, Floats]:
        own = labels[:, None] == np.arange(self.outputs, dtype=labels.dtype)[:, None]
        scores -= scores.max(axis=1, keepdims=True)
        slopes = np.exp(np.maximum(scores, -EXP_LIMIT / 2))
        total = slopes.sum(axis=1)
        slopes /= total[:, None]
        slopes -= own
        return np.log(total) - (scores * own).sum(axis=1), slopes

    def curvature(self, scores: Floats, labels: Ints) -> Floats:
        chances = softmax(scores, axis=1)
        return chances * (1 - chances) + 1e-7


class SmoothHinge:
    """The hinge with its corner rounded over `width`; one class against the rest if many."""

    def __init__(self, outputs: int, width: float) -> None:
        self.outputs, self.width = outputs, width

    def _signs(self, labels: Ints) -> Floats:
        positive = np.arange(self.outputs)[:, None] if self.outputs > 1 else 1
        return np.where(labels[:, None] == positive, np.float32(1), np.float32(-1))

    def slopes(self, scores: Floats, labels: Ints) -> tuple[Floats, Floats]:
        sign = self._signs(labels)
        short = 1 + self.width / 2 - scores * sign
        share = np.clip(short / self.width, 0, 1)
        return (share * (short - share * (self.width / 2))).sum(axis=1), -sign * share

    def curvature(self, scores: Floats, labels: Ints) -> Floats:
        distance = np.abs(1 - scores * self._signs(labels)) / self.width
        return np.exp(-np.minimum(2 * distance, 10)) / self.width


def softmax(scores: Floats, axis: int) -> Floats:
    chances = np.exp(np.maximum(scores - scores.max(axis=axis, keepdims=True), -EXP_LIMIT))
    return chances / chances.sum(axis=axis, keepdims=True)
