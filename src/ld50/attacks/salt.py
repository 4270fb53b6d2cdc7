"""Corruption that is not aimed at any model."""

import numpy as np
import pandas as pd
from pydantic import Field

from ld50.attacks.attacker import Attacker
from ld50.attacks.base import CLEAN_LABEL, POISONING, Threat
from ld50.attacks.poison import Poison
from ld50.attacks.space import MovesNumbers
from ld50.attacks.validity import editable, ranges
from ld50.diagnostics import Diagnostic
from ld50.units import percent


class Salt(MovesNumbers):
    """Set a share of the `cells` of random rows to their column's maximum. Labels stay."""

    name = "salt"
    threat = Threat("nothing", capability="edit cells", nist=(POISONING, CLEAN_LABEL))
    cells: float = Field(0.2, gt=0, le=1)

    def poison(self, attacker: Attacker, budget: int) -> Poison:
        data, limits = attacker.data, ranges(attacker.data)
        highs = pd.Series(
            {name: limits[name].high for name in editable(data) if name in limits}, dtype=float
        )
        below = data.table[highs.index].ne(highs)
        rows = attacker.best(0, budget, below.any(axis=1).to_numpy())
        # Only cells that would change are drawn, so every row is really poisoned.
        luck = attacker.rng.random((len(rows), len(highs))) + below.to_numpy()[rows]
        hit = np.argsort(np.argsort(-luck, axis=1), axis=1) < max(1, round(self.cells * len(highs)))
        cells = data.table[highs.index].iloc[rows].astype(float).mask(hit, highs, axis=1)
        note = Diagnostic(
            "attack-choice", t"sets {percent(self.cells)} of the editable numbers of a row"
        )
        return Poison(rows, data.y[rows], cells, note=note)
