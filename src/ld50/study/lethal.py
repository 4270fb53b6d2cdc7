"""Where a curve first reaches a level of harm, and which dose to try next to pin that down."""

from dataclasses import dataclass

import numpy as np

from ld50.arrays import Floats

LETHAL_HARM = 0.5
# Each level of harm, and how close (as a ratio) the doses on its two sides must come.
LEVELS = {0.1: 1.5, LETHAL_HARM: 1.21}
SEARCH_ROUNDS = 6


def crossing(doses: Floats, harm: Floats, level: float) -> Floats:
    """Interpolated from dose 0, harm 0; infinite if not reached. `harm` is (doses, curves)."""
    doses, harm = np.append(0, doses), np.vstack([np.zeros(harm.shape[1]), harm])
    above = (harm >= level).argmax(axis=0)
    low, high = (harm[row, np.arange(harm.shape[1])] for row in (above - 1, above))
    way = (level - low) / np.where(above > 0, high - low, 1)
    found = doses[above - 1] + way * (doses[above] - doses[above - 1])
    return np.where(np.isnan(harm).any(axis=0), np.nan, np.where(above > 0, found, np.inf))


@dataclass(frozen=True)
class Bracket:
    """The doses tried on the two sides of the first crossing."""

    low: float
    high: float
    estimate: float
    settled: bool
    closeness: float

    @staticmethod
    def around(doses: Floats, harm: Floats, level: float, rows: int) -> Bracket | None:
        estimate = float(crossing(doses, harm[:, None], level)[0])
        if not np.isfinite(estimate):
            return None
        above = int((harm >= level).argmax())
        low, high = float(doses[above - 1]) if above else 0.0, float(doses[above])
        settled = high <= LEVELS[level] * low or (high - low) * rows < 1.6
        return Bracket(low, high, estimate, settled, LEVELS[level])

    def next_dose(self, rows: int, bisect: bool) -> float:
        """The estimate, unless a dose just past it would close the bracket in one step."""
        low, high, reach = max(self.low, 0.5 / rows), self.high, 0.985 * self.closeness
        if high <= low * reach**2 or bisect:
            dose = (low * high) ** 0.5
        else:
            dose = min(max(self.estimate, low * reach), high / reach)
        dose = min(max(dose, self.low + 1 / rows), high - 1 / rows)
        return float(f"{dose:.3g}")
