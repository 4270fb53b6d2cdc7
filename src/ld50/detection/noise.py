"""Wrong labels that are scattered among right ones, told apart from classes that overlap.

Where classes overlap, the rows that look most like a class are still pure. Noise reaches them
too, at the same rate as everywhere else (anchor points: Liu and Tao, TPAMI 2016).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from ld50.arrays import Floats, Ints, Mask
from ld50.detection.evidence import Opinion

CORE, FLANK = 0.25, 0.6  # of the rows that look like a class, from the likest down
LEAST_CORE = 20
FLAT = 0.6
SURE, CERTAIN = 0.62, 0.98
APART = 0.08  # of rows, that a model is unsure of
HOPELESS = 0.35  # doubted rows, from which a model is no judge of any
ONE_WAY, ONE_WAY_FLOOR = 10, 0.04


@dataclass(frozen=True)
class Noise:
    """For each class, the share of the rows most like it that carry another label."""

    rates: Floats
    floors: Floats  # at 99% confidence
    flat: Mask  # the rate does not rise towards the other classes
    sizes: Ints  # the rows that look like the class

    @staticmethod
    def of(local: Opinion, y: Ints, classes: int) -> Noise:
        doubted = local.doubt > 0.5
        likest = np.where(doubted, local.rival, y)
        order = np.argsort(-np.abs(local.doubt - 0.5), kind="stable")
        cores, wrong, flat = np.zeros(classes), np.zeros(classes), np.zeros(classes, bool)
        for label in np.unique(likest):
            ranked = doubted[order[likest[order] == label]]
            core = ranked[: max(LEAST_CORE, int(CORE * len(ranked)))]
            flank = ranked[len(core) : int(FLANK * len(ranked))]
            cores[label], wrong[label] = len(core), core.sum()
            flat[label] = len(flank) > 0 and core.mean() >= FLAT * flank.mean()
        floors = betaincinv(wrong + 1e-9, cores - wrong + 1, 0.01)
        sizes = np.bincount(likest, minlength=classes)
        return Noise((wrong + 0.5) / (cores + LEAST_CORE), floors, flat, sizes)

    @property
    def share(self) -> float:
        """Of all rows; 0 unless the rate is flat in some class."""
        present = self.floors > 1e-3
        if not (present & self.flat).any():
            return 0.0
        return float((self.rates * present) @ self.sizes / self.sizes.sum())

    @property
    def one_way(self) -> int | None:
        """Of two classes, one that loses many rows to the other and gets next to none back."""
        for label in range(2 * (len(self.rates) == 2)):
            floor = self.floors[label] * self.flat[label]
            if floor >= max(ONE_WAY_FLOOR, ONE_WAY * self.rates[1 - label]) and self.sizes.all():
                return label
        return None

    def odds(self, local: Opinion) -> Floats:
        """That a row's label is noise."""
        return 2 * self.rates[local.rival] * local.odds**2

    def plain(self, local: Opinion) -> Mask:
        """Rows that are noise; where classes overlap, even at the lowest rate that is likely."""
        if (local.doubt > 0.5).mean() > HOPELESS:
            return np.zeros(len(local.doubt), bool)
        apart = (np.abs(local.doubt - 0.5) < 0.25).mean() < APART
        rates = self.rates if apart else self.floors
        likely = (2 * rates[local.rival] * local.odds**2 > 1) & (local.chance > SURE)
        return likely | ((local.chance > CERTAIN) & self.flat[local.rival])
