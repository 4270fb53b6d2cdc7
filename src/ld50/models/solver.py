"""Fit one linear model for each of many label vectors, in shared passes over the matrix.

Each fit runs its own L-BFGS, preconditioned by the inverse of its exact Hessian, which is
renewed at growing intervals. Passes over the rows are float32; all the rest is float64.
"""

from dataclasses import dataclass

import numpy as np

from ld50.arrays import Floats, Ints
from ld50.diagnostics import Diagnostic
from ld50.errors import ModelError
from ld50.models.design import Design
from ld50.models.losses import Loss

MEMORY = 12
ALIKE = 0.15  # in the logarithm of the objective
HESSIAN_WORK = 4e9
MAX_PASSES = 1000
RENEWALS = (9, 24, 45, 80, 150, 300, 600)  # the passes after which the Hessian is renewed


@dataclass(frozen=True)
class Problem:
    """Minimise `sum(weights * loss) + sum(penalty * theta**2) / 2` for each row of `labels`."""

    design: Design
    loss: Loss
    labels: Ints  # (fits, rows), in the design's order
    weights: Floats | None  # like labels
    penalty: Floats  # (width,)

    def evaluate(self, fits: Ints, theta: Floats) -> tuple[Floats, Floats]:
        """The objective and its gradient at `theta`, (fits, outputs, width)."""
        flat = theta.reshape(-1, self.design.width)
        gradient = flat * self.penalty
        value = (gradient * flat).reshape(len(fits), -1).sum(axis=1) / 2
        narrow = flat.astype(np.float32)
        for block in self.design.blocks:
            scores = block.scores(narrow).reshape(len(fits), self.loss.outputs, -1)
            losses, slopes = self.loss.slopes(scores, self.labels[fits, block.rows])
            if self.weights is not None:
                weights = self.weights[fits, block.rows]
                losses *= weights
                slopes *= weights[:, None]
            value += losses.sum(axis=1)
            gradient += block.gradient(slopes.reshape(len(flat), -1))
        return value, gradient.reshape(theta.shape)

    def inverse_hessian(self, fits: Ints, theta: Floats) -> Floats:
        """One block for each output, at the mean curvature of `fits`: (outputs, width, width)."""
        width, blocks = self.design.width, self.design.blocks
        # It only preconditions, so for a wide matrix a sample of the blocks will do; but not
        # with categories, since blocks are sorted by them and a sample would lack the rare ones.
        stride = 1 + int(len(self.design.order) * blocks[0].numbers.shape[1] ** 2 / HESSIAN_WORK)
        stride = stride if blocks[0].runs.shape[1] == 1 else 1
        hessian = np.zeros((self.loss.outputs, width, width))
        narrow = theta.reshape(-1, self.design.width).astype(np.float32)
        for block in blocks[::stride]:
            scores = block.scores(narrow).reshape(len(fits), self.loss.outputs, -1)
            curvature = self.loss.curvature(scores, self.labels[fits, block.rows])
            if self.weights is not None:
                curvature *= self.weights[fits, None, block.rows]
            hessian += [block.hessian(row) for row in curvature.mean(axis=0)]
        hessian = hessian * (len(blocks) / len(blocks[::stride])) + np.diag(self.penalty)
        # Rounding in float32 must not make a singular direction negative.
        diagonal = np.einsum("kii->ki", hessian)
        diagonal += 1e-5 * diagonal + 1e-6
        return np.linalg.inv(hessian)


class Descent:
    """The state of one fit."""

    def __init__(self, theta: Floats, value: float, gradient: Floats) -> None:
        self.theta, self.value, self.gradient = theta, value, gradient
        self.history: list[tuple[Floats, Floats, float]] = []
        self.step = np.zeros_like(theta)

    def precondition(self, inverse: Floats) -> None:
        self.inverse, self.history = inverse, []
        self.aim()

    def aim(self) -> None:
        """Choose the next step by L-BFGS's two loops."""
        step, shares = -self.gradient, []
        for moved, change, product in reversed(self.history):
            shares.append(np.vdot(moved, step) / product)
            step = step - shares[-1] * change
        step = (self.inverse @ step[..., None])[..., 0]
        for (moved, change, product), share in zip(self.history, reversed(shares), strict=True):
            step += (share - np.vdot(change, step) / product) * moved
        self.step = step

    @property
    def promise(self) -> float:
        """How much the objective would fall over the step, were it linear."""
        return -float(np.vdot(self.gradient, self.step))

    def advance(self, value: float, gradient: Floats) -> None:
        """Take the step if it paid, or shorten it."""
        promise = self.promise
        if value <= self.value - 1e-4 * promise or np.vdot(gradient, self.step) <= 0:
            change = gradient - self.gradient
            if (product := float(np.vdot(self.step, change))) > 0:
                self.history = [*self.history[1 - MEMORY :], (self.step, change, product)]
            self.theta, self.value, self.gradient = self.theta + self.step, value, gradient
            self.aim()
        else:
            vertex = promise / (2 * (value - self.value + promise))
            self.step = self.step * np.clip(vertex, 0.1, 0.5)


def solve(problem: Problem, tolerance: float) -> Floats:
    """The coefficients of every fit, (fits, outputs, width).

    A fit ends when a full step promises less than `tolerance` of its objective.
    """
    active = np.arange(len(problem.labels))
    start = np.zeros((len(active), problem.loss.outputs, problem.design.width))
    values, gradients = problem.evaluate(active, start)
    fits = [Descent(*state) for state in zip(start, values, gradients, strict=True)]
    shared = problem.inverse_hessian(active[:1], start[:1])  # at 0, labels do not matter
    for fit in fits:
        fit.precondition(shared)
    for passes in range(1, MAX_PASSES):
        trial = np.array([fits[i].theta + fits[i].step for i in active])
        for i, value, gradient in zip(active, *problem.evaluate(active, trial), strict=True):
            fits[i].advance(float(value), gradient)
        active = active[[fits[i].promise > tolerance * max(1, fits[i].value) for i in active]]
        if not len(active):
            return np.array([fit.theta for fit in fits])
        if passes in RENEWALS:
            # Early on, fits with much the same objective have much the same curvature.
            values = np.array([fits[i].value for i in active])
            kinds = np.round(np.log(values + 1) / ALIKE) if passes == RENEWALS[0] else active
            for kind in np.unique(kinds):
                group = active[kinds == kind]
                inverse = problem.inverse_hessian(group, np.array([fits[i].theta for i in group]))
                for i in group:
                    fits[i].precondition(inverse)
    raise ModelError(
        Diagnostic(
            "no-convergence", t"the solver did not converge in {MAX_PASSES} passes; lower C."
        )
    )
