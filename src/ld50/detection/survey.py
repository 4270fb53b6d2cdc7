"""All that can be learnt about a table before any question is answered."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ld50.arrays import Floats, Ints, Mask
from ld50.data.cells import spell
from ld50.data.dataset import Dataset
from ld50.detection.evidence import SHARED, Evidence, Opinion
from ld50.detection.noise import Noise
from ld50.detection.reference import Comparison
from ld50.detection.regions import Regions
from ld50.detection.sources import Case, examine
from ld50.detection.space import Space
from ld50.detection.triggers import Trigger, find_triggers

PLAIN_ODDS = 3.0
HONEST_SHARE = 0.025  # of rows, in regions that the rest of an honest table contradicts
LEAST_CONFLICTS = 0.003  # of rows, against trusted ones


@dataclass(frozen=True)
class Survey:
    """Rows from a trusted file follow the table's own, and have no evidence."""

    data: Dataset
    space: Space
    y: Ints
    trusted: Mask  # by a filter, or by an equal row in a trusted file
    regions: Regions
    evidence: Evidence
    noise: Noise
    triggers: list[Trigger]
    reference: Comparison | None
    source: Ints  # -1 for none
    source_names: list[str]
    cases: dict[int, Case]
    accused: list[int]

    @staticmethod
    def of(data: Dataset, y: Ints, trusted: Mask, seed: int = 0, jobs: int = 1) -> Survey:
        """`y` has a label for each row to scan. Rows of `data` past those are trusted ones."""
        size, classes = len(y), len(data.classes)
        mapping, teaching, comparing, hearing = np.random.default_rng(seed).spawn(4)
        whole, labels = Space.of(data, jobs), np.append(y, data.y[size:])
        space = whole.take(slice(size))
        regions = data.shared(("regions", size, seed), lambda: Regions.of(space, mapping))
        evidence = Evidence.of(space, regions, y, classes, teaching)
        doubt = np.append(evidence.wide.doubt, np.zeros(len(data) - size))
        triggers = [
            replace(trigger, rows=trigger.rows[~trusted[trigger.rows]])
            for trigger in find_triggers(data, whole, labels, doubt)
            if trusted[trigger.rows].mean() <= trusted.mean() / 4
        ]
        reference = None
        if trusted.any():
            reference = Comparison.of(whole, labels, classes, ~trusted, trusted, comparing)
        source, names = _sources(data, size)
        cases, accused = examine(
            space, y, classes, np.where(trusted[:size], -1, source), evidence, hearing
        )
        noise = Noise.of(evidence.local, y, classes)
        kinds = pd.Series(data.row_hashes() + labels.astype(np.uint64))
        vouched = kinds[:size].isin(kinds[size:]).to_numpy() | trusted[:size]
        return Survey(
            data,
            space,
            y,
            vouched,
            regions,
            evidence,
            noise,
            triggers,
            reference,
            source,
            names,
            cases,
            accused,
        )

    @property
    def classes(self) -> int:
        return len(self.data.classes)

    @property
    def shared(self) -> Mask:
        """Rows whose neighbours have their label, so that a wrong one is not noise."""
        return self.evidence.local.doubt < SHARED

    @property
    def least_planned(self) -> float:
        """The share of contradicted rows from which the table alone shows planned flips.

        With many classes some are always alike, and the teachers confuse those.
        """
        confused = float((self.evidence.local.doubt > 0.5).mean()) * (self.classes > 2)
        return HONEST_SHARE + 1.2 / len(self.y) ** 0.5 + 0.3 * confused

    @cached_property
    def contradicted(self) -> Mask:
        """Rows in regions that the rest of the table contradicts, and that noise cannot explain."""
        doubt, rates = self.evidence.local.doubt, self.noise.rates * (self.noise.share > 0)
        beyond = (doubt > 3 * rates[self.y]) & (doubt < 1 - 3 * rates[self.evidence.local.rival])
        plain = self.evidence.planned_odds(self.y, most=1) > PLAIN_ODDS
        # Attacks passed off as benign can swamp their own class, and so sway the teachers.
        hidden = (self.y == self.data.schema.benign) & (np.abs(doubt - 0.45) < 0.15)
        return beyond & (plain | (hidden & (self.evidence.planned_odds(self.y) > 3 * PLAIN_ODDS)))

    def against_trusted(self) -> Mask:
        """Regions whose labels the trusted rows reject; none unless there are too many."""
        size = len(self.y)
        if self.reference is None:
            return np.zeros(size, bool)
        shared = np.append(self.shared, np.zeros(len(self.data) - size, bool))
        rows, allowed = self.reference.conflicts(np.append(self.y, self.data.y[size:]), shared)
        return rows[:size] & (rows.sum() > allowed + LEAST_CONFLICTS * size)

    @property
    def leeway(self) -> Floats:
        """From 0 to 1: how much of the table's own suspicion of a row the trusted rows allow."""
        assert self.reference is not None
        odds = np.where(self.reference.new, 1, self.reference.opinion.odds)
        return np.minimum(odds[: len(self.y)], 1)

    def outside(self, comparison: Comparison) -> tuple[Opinion, Floats]:
        """Another set of rows' opinion of ours, and the odds that it gives."""
        size = len(self.y)
        local = np.append(self.evidence.local.doubt, np.ones(len(comparison.ours) - size))
        opinion = Opinion(*(values[:size] for values in vars(comparison.opinion).values()))
        return opinion, comparison.odds(local)[:size]


def _sources(data: Dataset, size: int) -> tuple[Ints, list[str]]:
    columns = data.schema.having("source")
    if not columns:
        return np.full(size, -1), []
    codes, names = pd.factorize(data.table[columns[0].name].iloc[:size], use_na_sentinel=False)
    return codes, ["(empty)" if pd.isna(name) else spell(name) for name in names]
