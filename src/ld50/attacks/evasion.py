"""Evasion attacks as sources of added rows: copies of training rows, moved over the boundary."""

from abc import abstractmethod
from typing import Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from ld50.arrays import Floats, Ints
from ld50.attacks.attacker import Attacker
from ld50.attacks.base import Threat
from ld50.attacks.poison import Poison
from ld50.attacks.space import MovesNumbers, Space
from ld50.diagnostics import Diagnostic
from ld50.models.base import Prediction
from ld50.models.network import Network

ROWS_AT_ONCE = 2048
RIVALS = 10
LABELS = {
    "true": "the true label",
    "fooled": "the label that the model gives them",
    "flipped": "the likeliest wrong label",
}


class Evasion(MovesNumbers):
    """Distances are in standard deviations. `label` is what the added rows carry."""

    threat = Threat("the model, or its answers", capability="add rows, with any label")
    label: Literal["true", "fooled", "flipped", True] = "flipped"  # `true` may be read as True

    @abstractmethod
    def move(self, network: Network, space: Space, rows: Floats, y: Ints) -> Floats:
        """Encoded rows, moved so that the network no longer gives them the class `y`."""

    def craft(self, network: Network, space: Space, rows: Floats, y: Ints) -> Floats:
        parts = [slice(i, i + ROWS_AT_ONCE) for i in range(0, len(rows) or 1, ROWS_AT_ONCE)]
        return np.vstack([self.move(network, space, rows[part], y[part]) for part in parts])

    def poison(self, attacker: Attacker, budget: int) -> Poison:
        data, (network, surrogate) = attacker.data, attacker.network()
        space, copies = Space.of(data, network.encoder), attacker.draw(budget)
        if not len(copies):
            return Poison()
        before, y = network.encoder.dense(data)[copies], data.y[copies]
        after = self.craft(network, space, before, y)
        said = Prediction.of_scores(network.forward(after)[0])
        label = "true" if self.label is True else self.label
        return Poison(
            added=space.cells(before, after, data.table.iloc[copies]),
            added_labels={"true": y, "fooled": said.labels, "flipped": said.rivals(y)}[label],
            copies=copies,
            surrogate=surrogate,
            note=Diagnostic("attack-choice", t"adds rows that carry {LABELS[label]}"),
        )


def lead(network: Network, rows: Floats, y: Ints) -> tuple[Floats, Floats]:
    """How far the class `y` is ahead of its best rival, and the gradient that closes the gap."""
    scores, gates = network.forward(rows)
    said, hot = Prediction.of_scores(scores), np.eye(scores.shape[1], dtype=np.float32)
    rivals = said.rivals(y)
    return said.margins(y, rivals), network.backward(hot[rivals] - hot[y], gates)


class DeepFool(Evasion):
    """Add rows moved just past the nearest boundary (Moosavi-Dezfooli et al., CVPR 2016).

    Each step goes to the nearest linearised boundary, along editable numbers only, and success is
    judged after clipping and rounding. A row that the model gets wrong already is not moved.
    """

    name = "deepfool"
    overshoot: NonNegativeFloat = 0.02
    steps: PositiveInt = 50

    def move(self, network: Network, space: Space, rows: Floats, y: Ints) -> Floats:
        found, active = rows.copy(), np.arange(len(rows))
        shift = np.zeros((len(rows), len(space.columns)), np.float32)
        for _ in range(self.steps):
            scores, gates = network.forward(found[active])
            going = scores.argmax(axis=1) == y[active]
            active, scores, gates = active[going], scores[going], [gate[going] for gate in gates]
            if not len(active):
                break
            step = _nearest_step(network, space, found[active], y[active], scores, gates)
            shift[active] += step
            active = active[step.any(axis=1)]  # the others are in a corner
            found[active] = space.moved(rows[active], (1 + self.overshoot) * shift[active])
        return found


def _nearest_step(
    network: Network, space: Space, rows: Floats, y: Ints, scores: Floats, gates: list[np.ndarray]
) -> Floats:
    every, hot = np.arange(len(y)), np.eye(scores.shape[1], dtype=np.float32)
    best, nearest = np.zeros((len(y), len(space.columns)), np.float32), np.full(len(y), np.inf)
    for rivals in np.argsort(-scores, axis=1, kind="stable").T[1 : 1 + RIVALS]:
        slopes = space.usable(rows, network.backward(hot[rivals] - hot[y], gates))
        gap = scores[every, y] - scores[every, rivals] + 1e-4
        steepness = np.square(slopes).sum(axis=1)
        closer = (steepness > 1e-20) & (gap**2 < nearest * np.maximum(steepness, 1e-20))
        nearest[closer] = gap[closer] ** 2 / steepness[closer]
        best[closer] = slopes[closer] * (gap[closer] / steepness[closer])[:, None]
    return best


class Fgsm(Evasion):
    """Add rows moved by `epsilon` along the sign of the gradient (Goodfellow et al., ICLR 2015).

    The gradient is that of the margin, which unlike the loss's does not vanish on sure rows.
    """

    name = "fgsm"
    epsilon: PositiveFloat = 0.3

    def move(self, network: Network, space: Space, rows: Floats, y: Ints) -> Floats:
        return space.moved(
            rows, self.epsilon * np.sign(space.usable(rows, lead(network, rows, y)[1]))
        )


class CarliniWagner(Evasion):
    """Add rows moved the least that fools the model by `confidence` (Carlini and Wagner, 2017).

    Descends on squared distance plus c times the margin still to go, with a search over c. The
    box is kept by clipping, in place of the paper's change of variables.
    """

    name = "carlini-wagner"
    confidence: NonNegativeFloat = 0
    steps: PositiveInt = 30
    searches: PositiveInt = 4

    def move(self, network: Network, space: Space, rows: Floats, y: Ints) -> Floats:
        found, nearest = rows.copy(), np.full(len(rows), np.inf)
        gap, slopes = lead(network, rows, y)
        steepness = np.square(space.usable(rows, slopes)).sum(axis=1) + 1e-12
        # For a linear model, this c would put the minimum at twice the distance needed.
        weight = np.clip(4 * (gap + self.confidence) / steepness, 0, 1e6)
        start = rows[:, space.columns]
        for _ in range(self.searches):
            here, fooled = rows, np.zeros(len(rows), bool)
            for step in range(self.steps):
                gap, slopes = lead(network, here, y)
                shift = here[:, space.columns] - start
                pull = (weight * (gap > -self.confidence))[:, None] * slopes[:, space.columns]
                shift += (pull - 2 * shift) * (0.1 * 0.9**step)
                here, valid = space.moved(rows, shift, snap=False), space.moved(rows, shift)
                past = Prediction.of_scores(network.forward(valid)[0]).margins(y) < -self.confidence
                distance = np.square(valid - rows).sum(axis=1)
                better = past & (distance < nearest)
                found[better], nearest[better] = valid[better], distance[better]
                fooled |= past
            weight *= np.where(fooled, 0.7, 5)
        return found


class Jsma(Evasion):
    """Add rows with the fewest features changed (Papernot et al., EuroS&P 2016).

    Each step changes the one feature that does most over its remaining range, where the paper
    takes pairs, and moves it by `theta` of its range.
    """

    name = "jsma"
    features: PositiveInt = 5
    theta: PositiveFloat = 1.0

    def move(self, network: Network, space: Space, rows: Floats, y: Ints) -> Floats:
        found, active = rows.copy(), np.arange(len(rows))
        free = np.ones((len(rows), len(space.columns)), bool)
        for _ in range(min(self.features, len(space.columns))):
            gap, slopes = lead(network, found[active], y[active])
            active, slopes = active[gap > 0], slopes[gap > 0][:, space.columns]
            if not len(active):
                break
            reach = self.theta * (space.high - space.low) * np.sign(slopes) * free[active]
            shift = (space.moved(found[active], reach) - found[active])[:, space.columns]
            chosen = (shift * slopes).argmax(axis=1)[:, None] == np.arange(len(space.columns))
            found[active] = space.moved(found[active], shift * chosen)
            free[active] &= ~chosen
        return found
