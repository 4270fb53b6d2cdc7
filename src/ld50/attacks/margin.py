"""Flips chosen by the model's margins (Xiao, Xiao and Eckert, ECAI 2012)."""

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from ld50.attacks.attacker import Attacker
from ld50.attacks.base import Attack, Threat
from ld50.attacks.evasion import lead
from ld50.attacks.poison import Poison


class Nearest(Attack):
    """Flip the rows nearest the decision boundary, or those `within` a distance of it.

    Distance is the gap between a row's own class and its best rival, in log-odds, or in decision
    values for a model that gives no probabilities. With `geometric`, the gap is divided by its
    gradient, which makes it a length in standard deviations. A row goes to that rival.
    """

    name = "nearest"
    threat = Threat("the rows and the model")
    within: PositiveFloat | None = None
    geometric: bool = False

    def poison(self, attacker: Attacker, budget: int) -> Poison:
        y, clean = attacker.data.y, attacker.clean
        distance, surrogate = np.abs(clean.margins(y)), None
        if self.geometric:
            network, surrogate = attacker.network()
            gaps, slopes = lead(network, network.encoder.dense(attacker.data), y)
            distance = np.abs(gaps) / (np.linalg.norm(slopes, axis=1) + 1e-12)
        rows = attacker.best(-distance, budget, distance <= (self.within or np.inf))
        return Poison(rows, clean.rivals(y)[rows], surrogate=surrogate)


class Farthest(Attack):
    """Flip the rows that the model is surest of.

    The paper ranks by absolute margin. This ranks by signed margin, because flipping a row that
    the model is sure is mislabelled would help it.
    """

    name = "farthest"
    threat = Threat("the rows and the model")

    def poison(self, attacker: Attacker, budget: int) -> Poison:
        y, clean = attacker.data.y, attacker.clean
        rows = attacker.best(clean.margins(y), budget)
        return Poison(rows, clean.rivals(y)[rows])


class Alfa(Attack):
    """Flip, refit and choose again: rows that the clean model rejects and the poisoned one takes.

    With unit costs the paper's linear program is a sort. The loss is the hinge for a model with
    decision values, and cross-entropy (FALFA) for one with probabilities. The loop can cycle, so
    the round that gets most training rows wrong is kept.
    """

    name = "alfa"
    threat = Threat("the rows and the model")
    fits = 4
    rounds: PositiveInt = 4

    def poison(self, attacker: Attacker, budget: int) -> Poison:
        data, clean = attacker.data, attacker.clean
        rivals = clean.rivals(data.y)
        jitter = 1e-9 * attacker.rng.random(len(data))  # the same ties in every round

        def flip_cost(margins: np.ndarray) -> np.ndarray:
            if clean.probabilistic:
                return margins
            return np.maximum(0, 1 + margins) - np.maximum(0, 1 - margins)

        before, after = flip_cost(clean.margins(data.y)), np.zeros(len(data))
        tried: list[tuple[int, Poison]] = []
        for _ in range(self.rounds):
            rows = np.sort(attacker.best(before - after + jitter, budget))
            if any(np.array_equal(rows, poison.rows) for _, poison in tried):
                break
            poison = Poison(rows, rivals[rows])
            said = attacker.refit(poison.relabel(data.y))
            tried.append((int((said.labels != data.y).sum()), poison))
            after = flip_cost(said.margins(data.y, rivals))
        return max(tried, key=lambda each: each[0])[1]
