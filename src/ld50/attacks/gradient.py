"""Bilevel poisoning: move mislabelled rows to where training on them does most harm."""

from dataclasses import replace

import numpy as np
from pydantic import PositiveInt

from ld50.arrays import Floats, Ints
from ld50.attacks.attacker import Attacker
from ld50.attacks.base import Threat
from ld50.attacks.influence import Influence
from ld50.attacks.poison import Poison
from ld50.attacks.space import MovesNumbers, Space
from ld50.attacks.surrogate import Surrogate, summarise

WIDTH = (0.5, 0.05)  # of the smoothed error, in log-odds: first and last
PACE = (0.1, 0.01)  # in standard deviations


class Gradient(MovesNumbers):
    """Mislabel rows and move them, all together, up the gradient of a logistic model's errors.

    After Demontis et al. (USENIX Security 2019), with a smoothed count of errors in place of the
    loss. It starts from the rows that `influence` would flip, and similar rows move as one pile.
    With `add`, the poison is copies of those rows, and the honest rows stay.
    """

    name = "gradient"
    threat = Threat("the rows", capability="edit rows and their labels, or add rows")
    steps: PositiveInt = 80
    add: bool = False

    def poison(self, attacker: Attacker, budget: int) -> Poison:
        data, clean = attacker.data, summarise(attacker)
        flips, space = Influence().poison(attacker, budget), Space.of(data, attacker.encoder)
        if not len(flips):
            return flips
        cell_of = np.empty(len(data), int)
        cell_of[np.concatenate(clean.cells)] = np.repeat(
            np.arange(len(clean.cells)), clean.sizes.astype(int)
        )
        cells, pile, sizes = np.unique(cell_of[flips.rows], return_inverse=True, return_counts=True)
        before = attacker.encoder.dense(data)[flips.rows]
        centres = np.zeros((len(cells), before.shape[1]), np.float32)
        np.add.at(centres, pile, before / sizes[pile, None].astype(np.float32))
        if not self.add:  # the edited rows leave training, but errors on their kind still count
            left = np.maximum(
                clean.sizes - np.bincount(cells, sizes, len(clean.sizes)), 1e-3
            ).astype(np.float32)
            clean = replace(clean, sizes=left, stakes=clean.stakes * clean.sizes / left)
        shift = self._climb(clean, space, centres, -clean.signs[cells], sizes)[pile]
        moved = space.cells(before, space.moved(before, shift), data.table.iloc[flips.rows])
        if self.add:
            return Poison(
                added=moved, added_labels=flips.labels, copies=flips.rows, surrogate=flips.surrogate
            )
        return replace(flips, cells=moved)

    def _climb(
        self, clean: Surrogate, space: Space, rows: Floats, signs: Floats, sizes: Ints
    ) -> Floats:
        """How far to shift each pile. Piles are judged as they would be after rounding."""
        theta: Floats = np.zeros(clean.points.shape[1])
        shift: Floats = np.zeros((len(rows), len(space.columns)), np.float32)
        momentum, best, most = np.zeros_like(shift), shift, -1.0
        schedule = np.geomspace((WIDTH[0], PACE[0]), (WIDTH[1], PACE[1]), self.steps)
        for width, pace in schedule:
            valid = space.moved(rows, shift)
            model = with_piles(clean, valid, signs, sizes)
            theta, hessian = model.fit(np.zeros_like(model.sizes), theta, slack=1e-4)
            if (errors := float(model.smooth_errors(theta, WIDTH[1]).sum())) > most:
                best, most = (valid - rows)[:, space.columns], errors
            slopes = np.zeros_like(rows)
            slopes[:, clean.columns] = model.slopes(theta, hessian, width, len(rows))
            momentum += 0.2 * (np.sign(slopes[:, space.columns]) - momentum)
            shift = (space.moved(rows, shift + pace * momentum, snap=False) - rows)[
                :, space.columns
            ]
        return best


def with_piles(clean: Surrogate, rows: Floats, signs: Floats, sizes: Ints) -> Surrogate:
    """The piles count in training, and not among the errors."""
    nothing = np.zeros(len(rows), clean.points.dtype)
    return replace(
        clean,
        points=np.vstack([clean.points, np.column_stack([rows[:, clean.columns], nothing + 1])]),
        sizes=np.append(clean.sizes, nothing + sizes.astype(nothing.dtype)),
        signs=np.append(clean.signs, signs.astype(nothing.dtype)),
        stakes=np.append(clean.stakes, nothing),
        room=np.append(clean.room, nothing),
    )
