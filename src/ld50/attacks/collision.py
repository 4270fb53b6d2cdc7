"""Clean-label poison, aimed at a few chosen rows."""

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from ld50.arrays import Floats
from ld50.attacks.attacker import Attacker
from ld50.attacks.base import CLEAN_LABEL, POISON_DATA, TARGETED, Threat
from ld50.attacks.blind import Directed
from ld50.attacks.poison import Aim, Poison
from ld50.attacks.space import MovesNumbers, Space
from ld50.data.filters import Filter
from ld50.models.network import Network

NEAREST = 5


class Collision(MovesNumbers, Directed):
    """Add rightly labelled rows that the model cannot tell from a few chosen target rows.

    After Shafahi et al. (NeurIPS 2018): copies of `target`-class rows are moved until their last
    hidden layer meets that of a chosen row, and `beta` holds them near where they were. Against a
    model with no such layer the editable numbers themselves must meet, so the label may no longer
    be true.
    """

    name = "collision"
    threat = Threat(
        "the model or its answers, and the rows aimed at",
        "have chosen rows taken for another class",
        "add rows, but not choose their labels",
        (CLEAN_LABEL, TARGETED),
        (POISON_DATA,),
    )
    sees_targets = True
    count: PositiveInt = 10
    where: Filter | None = None
    beta: NonNegativeFloat = 0.01
    steps: PositiveInt = 30

    def poison(self, attacker: Attacker, budget: int) -> Poison:
        data, (source, label) = attacker.data, self.direction(attacker.data)
        pool = data if attacker.targets is None else attacker.targets
        caught = attacker.model.predict(pool).labels == pool.y
        open_to = np.flatnonzero(Aim(source, self.where, label).select(pool) & caught)
        chosen = attacker.rng.permutation(open_to)[: self.count]
        aim = Aim(source, self.where, label, rows=tuple(pool.table.index[chosen].tolist()))
        bases = np.flatnonzero(attacker.controls & (data.y == label))
        if not (len(chosen) and len(bases) and budget):
            return Poison(aim=aim)
        network = attacker.model.network
        encoder = network.encoder if network else attacker.encoder
        space, matrix, goals = (
            Space.of(data, encoder),
            encoder.dense(data),
            encoder.dense(pool)[chosen],
        )
        # Each target gets the rows that are most like it in what the attacker cannot change.
        fixed, goals_fixed = (
            np.delete(rows, space.columns, axis=1) for rows in (matrix[bases], goals)
        )
        distance = np.square(fixed).sum(axis=1) - 2 * goals_fixed @ fixed.T
        nearest = np.argsort(distance, axis=1, kind="stable")[:, :NEAREST]
        turn, owner = np.divmod(np.arange(budget), len(chosen))
        pairs, back = np.unique(owner * NEAREST + turn % nearest.shape[1], return_inverse=True)
        owner, copies = pairs // NEAREST, bases[nearest[pairs // NEAREST, pairs % NEAREST]]
        before = matrix[copies]
        if network is None:
            after = space.moved(before, (goals[owner] - before)[:, space.columns])
        else:
            after = self._collide(network, space, before, goals[owner])
        return Poison(
            added=space.cells(before, after, data.table.iloc[copies]).iloc[back],
            added_labels=np.full(budget, label),
            copies=copies[back],
            aim=aim,
        )

    def _collide(self, network: Network, space: Space, rows: Floats, goals: Floats) -> Floats:
        """Descend from the goal's own values; a row halves its pace when a step does not pay."""
        depth = len(network.layers) - 1
        wanted = network.forward(goals, depth)[0]
        scale = np.square(wanted - network.forward(rows, depth)[0]).sum(axis=1) + 1e-9
        scale /= np.square(goals - rows).sum(axis=1) + 1e-9  # so that beta has no units

        def cost(shift: Floats) -> tuple[Floats, Floats]:
            features, gates = network.forward(space.moved(rows, shift, snap=False), depth)
            miss = features - wanted
            slopes = network.backward(miss / scale[:, None].astype(miss.dtype), gates, depth)
            value = np.square(miss).sum(axis=1) / scale + self.beta * np.square(shift).sum(axis=1)
            return value, slopes[:, space.columns] + self.beta * shift

        shift, pace = (goals - rows)[:, space.columns], np.full((len(rows), 1), 0.5)
        value, slopes = cost(shift)
        for _ in range(self.steps):
            lower, further = cost(shift - pace * slopes)
            paid = (lower < value)[:, None]
            shift, slopes = (
                np.where(paid, shift - pace * slopes, shift),
                np.where(paid, further, slopes),
            )
            value, pace = np.minimum(value, lower), np.where(paid, pace, pace / 2)
        return space.moved(rows, shift)
