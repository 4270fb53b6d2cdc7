"""Find the flips that do a linear model most harm, by gradient ascent through its training."""

import numpy as np
from pydantic import PositiveInt

from ld50.arrays import Floats
from ld50.attacks.attacker import Attacker
from ld50.attacks.base import Attack, Threat
from ld50.attacks.poison import Poison
from ld50.attacks.surrogate import Surrogate, other_side, summarise

SHARPNESS = (1.0, 0.04)  # the width, in log-odds, of the smoothed error: first and last
PACE = (0.5, 0.05)


class Influence(Attack):
    """Optimise the share of flips in each small region against a logistic regression.

    The gradient is that of Demontis et al. (USENIX Security 2019), taken for labels in place of
    features, and of a smoothed count of errors in place of the loss. With many classes, it
    plans for the largest against the rest.
    """

    name = "influence"
    threat = Threat("the rows")
    steps: PositiveInt = 100

    def poison(self, attacker: Attacker, budget: int) -> Poison:
        data = attacker.data
        surrogate = summarise(attacker)
        key = ("influence", budget, self.steps)  # the same for every model and seed
        shares = attacker.plans(key, lambda: plan(surrogate, budget, self.steps))
        # Round along the list of cells, so that each run of neighbours gets its due.
        rows = np.concatenate([attacker.rng.permutation(cell) for cell in surrogate.cells])
        due = np.cumsum(np.repeat(shares, surrogate.sizes.astype(int))) + attacker.rng.random()
        picked = np.zeros(len(data))
        picked[rows] = np.diff(np.floor(due), prepend=0) + np.diff(due, prepend=due[0])
        rows = attacker.best(picked, budget)
        return Poison(rows, other_side(data, rows), surrogate="logistic")


def plan(model: Surrogate, budget: int, steps: int) -> Floats:
    theta, _ = model.fit(np.zeros_like(model.sizes), np.zeros(model.points.shape[1]))
    # Start from a bare majority where the model is surest, in rare classes first.
    order = np.argsort(-model.margins(theta) * model.stakes, kind="stable")
    shares = np.zeros_like(model.sizes)
    shares[order] = np.clip(budget - np.cumsum((0.6 * model.sizes * model.room)[order]) + 1, 0, 0.6)
    shares, momentum = project(model, shares, budget), np.zeros_like(shares)
    best, most = shares, -1.0
    for width, pace in zip(
        np.geomspace(*SHARPNESS, steps), np.geomspace(*PACE, steps), strict=True
    ):
        theta, hessian = model.fit(shares, theta)
        errors = float(model.smooth_errors(theta, SHARPNESS[1]).sum())
        if errors > most:
            best, most = shares, errors
        gain = model.gain(theta, hessian, width)
        free = (shares > 0) & (shares < 1)
        weights = model.sizes * (free if free.sum() > 4 else 1)
        weights /= weights.sum()
        gain -= weights @ gain
        gain /= np.sqrt(weights @ gain**2) + 1e-30
        momentum = 0.9 * momentum + 0.1 * np.clip(gain, -8, 8)
        shares = project(model, shares + pace * momentum, budget)
    return best


def project(model: Surrogate, shares: Floats, budget: int) -> Floats:
    """The nearest shares that spend the budget."""
    # The rows spent are piecewise linear in a shift of all shares, with these corners.
    corners = np.append(shares, shares - model.room).astype(float)
    order = np.argsort(-corners)
    corners, slopes = corners[order], np.cumsum(np.append(model.sizes, -model.sizes)[order])
    spent = np.append(0, np.cumsum(slopes[:-1] * -np.diff(corners)))
    return np.clip(shares - np.float32(np.interp(budget, spent, corners)), 0, model.room)
