"""What a table says about its own labels, with no outside knowledge."""

from dataclasses import dataclass

import numpy as np

from ld50.arrays import Floats, Ints
from ld50.detection.learners import against, out_of_fold
from ld50.detection.regions import Regions
from ld50.detection.space import Space
from ld50.detection.teachers import consensus
from ld50.threads import both

EDGE = 1e-3
MOST_IMBALANCE = 4.0
SHARED = 0.65  # below this local doubt, a row's neighbours share its label


@dataclass(frozen=True)
class Opinion:
    """Of each row's label, by one model."""

    doubt: Floats  # the rival's chance over the sum of it and the label's own
    rival: Ints  # the likeliest other class
    chance: Floats  # the rival's

    @staticmethod
    def columns(chances: Floats, y: Ints) -> Floats:
        own, chance, rival = against(chances, y)
        doubt = np.clip(chance / (own + chance), EDGE / 10, 1 - EDGE)
        return np.column_stack([doubt, rival, chance]).astype(np.float32)

    @staticmethod
    def of(columns: Floats) -> Opinion:
        return Opinion(columns[:, 0], columns[:, 1].astype(np.int16), columns[:, 2])

    @property
    def odds(self) -> Floats:
        return self.doubt / (1 - self.doubt)


@dataclass(frozen=True)
class Evidence:
    local: Opinion  # of a flexible model, which repeats what the row's neighbours say
    wide: Opinion  # of the teachers that cannot follow one region

    @staticmethod
    def of(
        space: Space, regions: Regions, y: Ints, classes: int, rng: np.random.Generator
    ) -> Evidence:
        first, second = rng.spawn(2)
        models = both(
            lambda: out_of_fold(space, y, classes, first),
            lambda: consensus(space, regions, y, classes, second),
            space.jobs,
        )
        columns = space.by_block(
            lambda rows: np.hstack([Opinion.columns(model(rows), y[rows]) for model in models]),
            6 * classes,
        )
        return Evidence(Opinion.of(columns[:, :3]), Opinion.of(columns[:, 3:]))

    def planned_odds(self, y: Ints, most: float = MOST_IMBALANCE) -> Floats:
        """High where the table doubts a label that many of the row's neighbours share.

        The teachers favour large classes, so their doubt is taken under equal class sizes; that
        raises it at `most` so many times. A region with no trace of another label counts for less.
        """
        counts = np.bincount(y, minlength=self.wide.rival.max() + 1).clip(1)
        sizes = (counts[y] / counts[self.wide.rival]).clip(1 / MOST_IMBALANCE, most)
        mixed = self.local.doubt * (1 - self.local.doubt)
        return (self.wide.odds * sizes) ** 2 * mixed**0.75 / 2
