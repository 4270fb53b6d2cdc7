"""A small logistic regression that stands for the whole table, and its bilevel gradients."""

from dataclasses import dataclass

import numpy as np

from ld50.arrays import Floats, Ints
from ld50.attacks.attacker import Attacker
from ld50.attacks.cells import centres, class_stakes, cut, largest_other
from ld50.data.dataset import Dataset

CELLS = 3000
COLUMNS = 250  # of a wider table, only the columns that vary most


@dataclass(frozen=True)
class Surrogate:
    """A logistic regression on the centres of cells, each with a share of its labels flipped."""

    cells: list[Ints]
    columns: Ints  # of the encoded rows
    points: Floats  # (cells, columns + 1)
    sizes: Floats
    signs: Floats  # the true label, -1 or 1
    stakes: Floats
    room: Floats  # 1 where the attacker controls the cell, else 0

    def margins(self, theta: Floats) -> Floats:
        return self.signs * (self.points @ theta.astype(self.points.dtype))

    def smooth_errors(self, theta: Floats, width: float) -> Floats:
        return self.sizes * self.stakes * _sigmoid(-self.margins(theta) / width)

    def _response(self, theta: Floats, hessian: Floats, width: float) -> Floats:
        """The inverse Hessian times the gradient of the smoothed errors, negated."""
        slopes = self.smooth_errors(theta, width) * _sigmoid(self.margins(theta) / width) / width
        return np.linalg.solve(
            hessian, self.points.T @ (self.signs * slopes).astype(self.points.dtype)
        )

    def gain(self, theta: Floats, hessian: Floats, width: float) -> Floats:
        """How fast the smoothed errors grow with each flipped row of each cell."""
        return self.margins(self._response(theta, hessian, width))

    def slopes(self, theta: Floats, hessian: Floats, width: float, last: int) -> Floats:
        """How fast they grow with each coordinate of the `last` points, which have no stake."""
        response = self._response(theta, hessian, width)
        wrong = _sigmoid(-self.margins(theta)[-last:, None])
        along = self.margins(response)[-last:, None]
        pull = (self.sizes * self.signs)[-last:, None] * wrong
        return (pull * ((1 - wrong) * along * theta - response))[:, :-1]

    def fit(self, shares: Floats, theta: Floats, slack: float = 1e-3) -> tuple[Floats, Floats]:
        """Newton's method from `theta`. Returns the Hessian too."""
        penalty = np.append(np.ones(len(theta) - 1), 0.01)

        def objective(theta: Floats) -> float:
            margins = self.margins(theta)
            return (
                self.sizes @ (np.logaddexp(0, -margins) + shares * margins) + penalty @ theta**2 / 2
            )

        value = objective(theta)
        for _ in range(20):
            wrong = _sigmoid(-self.margins(theta))
            half = self.points * np.sqrt(self.sizes * wrong * (1 - wrong))[:, None]
            hessian = half.T @ half + np.diag(penalty)
            slopes = (self.sizes * self.signs * (shares - wrong)).astype(self.points.dtype)
            step = np.linalg.solve(hessian, self.points.T @ slopes + penalty * theta)
            for _ in range(12):
                if (lower := objective(theta - step)) <= value:
                    break
                step /= 2
            theta, value, fall = theta - step, lower, value - lower
            if fall < slack * self.sizes.sum():
                break
        return theta, hessian


def _sigmoid(values: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(values / 2)


def other_side(data: Dataset, rows: Ints) -> Ints:
    """Wrong labels for these rows, across the line between the largest class and the rest."""
    largest = int(data.counts.argmax())
    return np.where(data.y[rows] == largest, largest_other(data.counts, largest), largest)


def summarise(attacker: Attacker) -> Surrogate:
    return attacker.plans("surrogate", lambda: _summarise(attacker))


def _summarise(attacker: Attacker) -> Surrogate:
    data, numeric = attacker.data, len(attacker.encoder.scales)
    points = attacker.encoder.dense(data)
    kept = np.arange(points.shape[1])
    if points.shape[1] > COLUMNS:
        kept = np.sort(np.argsort(-points.var(axis=0), kind="stable")[:COLUMNS])
        points, numeric = points[:, kept], int((kept < numeric).sum())
    side = (data.y != data.counts.argmax()).astype(int)
    cells = cut(points, 2 * side + attacker.controls, CELLS, numeric)
    first = np.array([cell[0] for cell in cells])
    parts = (
        np.hstack([centres(points, cells), np.ones((len(cells), 1))]),
        [len(cell) for cell in cells],
        2 * side[first] - 1,
        class_stakes(np.bincount(side, minlength=2))[side[first]],
        attacker.controls[first],
    )
    return Surrogate(cells, kept, *(np.asarray(part, np.float32) for part in parts))
