"""Hold some rows against others: a table against trusted rows, or one source against the rest."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv

from ld50.arrays import Floats, Ints, Mask
from ld50.detection.evidence import Opinion
from ld50.detection.learners import out_of_fold
from ld50.detection.space import Space

NEW = 0.8  # the chance of being ours, for two sets of equal size
LEVELS = (0.8, 0.95)  # of doubt
SLACK = 1.5
SPILL = 0.08  # honest conflicts that each new row brings: some of its kind look familiar


@dataclass(frozen=True)
class Comparison:
    """The arrays are over all rows of the space."""

    ours: Mask
    theirs: Mask
    opinion: Opinion  # of a model that learnt from their rows
    new: Mask  # ours, and of a kind that they seldom have; so their model is no judge

    @staticmethod
    def of(
        space: Space, y: Ints, classes: int, ours: Mask, theirs: Mask, rng: np.random.Generator
    ) -> Comparison:
        teacher = out_of_fold(space, y, classes, rng, theirs)
        even = np.zeros(len(y), bool)
        for side in (ours, theirs):
            even[rng.permutation(np.flatnonzero(side))[: min(ours.sum(), theirs.sum())]] = True
        whose = out_of_fold(space, ours.astype(int), 2, rng, even)
        columns = space.by_block(
            lambda rows: np.column_stack(
                [Opinion.columns(teacher(rows), y[rows]), whose(rows)[:, 1]]
            ),
            classes,
        )
        return Comparison(ours, theirs, Opinion.of(columns), ours & (columns[:, 3] > NEW))

    def conflicts(self, y: Ints, among: Mask) -> tuple[Mask, float]:
        """Our rows whose labels their model rejects, and the most that honest rows would give.

        Honest rows may differ from theirs in their features or in the sizes of their classes.
        Each gives a count, from how often the model rejects their own rows; the higher is taken.
        """
        doubt, judged = self.opinion.doubt, self.ours & ~self.new
        likest = np.where(doubt > 0.5, self.opinion.rival, y)
        found, margin = [], 5 + SPILL * float(self.new.sum())
        for level in LEVELS:
            rejected = doubt > level
            sure = rejected | (doubt < 1 - level)
            expected = max(
                self._expected(rejected, np.ones(len(y), bool), y, judged),
                self._expected(rejected, sure, likest, judged),
            )
            found.append((rejected & judged & among, SLACK * expected + 4 * expected**0.5 + margin))
        return max(found, key=lambda each: each[0].sum() - each[1])

    def _expected(self, rejected: Mask, counted: Mask, groups: Ints, judged: Mask) -> float:
        def count(mask: Mask) -> Ints:
            return np.bincount(groups[mask & counted], minlength=groups.max() + 1)

        rates = gammaincinv(count(self.theirs & rejected) + 0.5, 0.9) / count(self.theirs).clip(1)
        return float(rates.clip(0, 1) @ count(judged))

    def odds(self, local: Floats) -> Floats:
        """That a label is wrong: by how much more common it is near the row than they expect."""
        own = 1 - self.opinion.doubt
        return (1 - local - 2 * own - 0.05).clip(0) / (own + 0.01) / 2 * (self.ours & ~self.new)
