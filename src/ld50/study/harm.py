"""Harm: what a poisoned model loses against the same model, split and seed with no poison."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ld50.arrays import Floats, Ints, Mask
from ld50.data.dataset import Memo
from ld50.study.metrics import Tally, Truth, ratio
from ld50.study.plan import Plan, derive_seed
from ld50.study.trial import Outcome

ESTIMATED = ("accuracy", "balanced_accuracy", "precision", "recall", "f1", "mcc")
RESAMPLES = 400
FEWEST_RESAMPLES = 100
WEIGHT_CELLS = 40_000_000


class Judge:
    """Gives each figure as a vector: as measured first, then under each resampling.

    A test row has the same weight in every repeat and trial, so comparisons stay paired.
    """

    def __init__(self, plan: Plan, resample: bool) -> None:
        self.plan, self._memo = plan, Memo()
        splits = [plan.split(first) for first in sorted(set(plan.stage_of))]
        units = np.concatenate([split.units for split in splits])
        self._units, first = np.unique(units, return_index=True)
        count = int(np.clip(WEIGHT_CELLS // len(units), FEWEST_RESAMPLES, RESAMPLES))
        if plan.metric.function or plan.metric.ranked:
            count = FEWEST_RESAMPLES
        count *= resample
        self.width = 1 + count
        rng = np.random.default_rng(derive_seed(plan.seed, "intervals"))
        y = np.concatenate([plan.test_table.y[split.test] for split in splits])[first]
        draws = np.ones((self.width, len(y)), np.uint8)
        for label in np.unique(y):  # by class, so that no resample loses a rare one
            members = np.flatnonzero(y == label)
            for row in draws[1:]:
                picks = rng.integers(len(members), size=len(members), dtype=np.int32)
                row[members] = np.bincount(picks, minlength=len(members))
        self._draws = np.ascontiguousarray(draws.T)
        # Drawing one repeat fewer than there are undoes the bootstrap's bias in small samples.
        even = np.full(plan.repeats, 1 / plan.repeats)
        drawn = rng.multinomial(max(1, plan.repeats - 1), even, count)
        self._repeats = np.vstack([np.ones(plan.repeats), drawn]).T

    def truth(self, repeat: int) -> Truth:
        def make() -> Truth:
            split, table = self.plan.split(repeat), self.plan.test_table
            weights = self._draws[np.searchsorted(self._units, split.units)].astype(kind)
            weights *= split.weights[:, None].astype(kind)
            return Truth(table.y[split.test], weights, len(table.classes))

        kind: type[np.floating] = np.float32 if self.width > 1 else np.float64
        return self._memo(self.plan.stage_of[repeat], make)

    def score(self, outcome: Outcome, repeat: int) -> Floats:
        assert outcome.said is not None
        if self.width == 1:
            return np.array([outcome.score], float)
        if self.plan.metric.tallied:
            return getattr(self.tally(outcome, repeat), self.plan.metric.name)()
        return self.plan.metric.score(self.truth(repeat), outcome.said, outcome.scores)

    def tally(self, outcome: Outcome, repeat: int) -> Tally:
        said = outcome.said
        assert said is not None
        return self._memo(("tally", id(outcome), repeat), lambda: Tally(self.truth(repeat), said))

    def figures(self, outcomes: Sequence[Outcome]) -> dict[str, Floats]:
        """Each metric that decisions alone give, as a mean over the repeats."""
        tallies = [self.tally(outcome, repeat) for repeat, outcome in enumerate(outcomes)]
        found = {name: [getattr(tally, name)() for tally in tallies] for name in ESTIMATED}
        if (benign := self.plan.data.schema.benign) is not None:
            found["fpr"] = [ratio(t.errors(benign)[1], t.true[benign], np.nan) for t in tallies]
            if self.plan.costs:
                found["cost"] = [self.compute_cost(o, repeat) for repeat, o in enumerate(outcomes)]
        return {name: self.mean(values) for name, values in found.items()}

    def compute_cost(self, outcome: Outcome, repeat: int) -> Floats:
        """Return the expected cost. Under a backdoor, the rows aimed at carry the trigger."""
        costs, benign = self.plan.costs, self.plan.data.schema.benign
        assert costs is not None and benign is not None
        tally = Tally(self.truth(repeat), outcome.get_attacked_predictions())
        return costs.of(*tally.errors(benign), tally.rows)

    def baseline(self, clean: Outcome, repeat: int) -> tuple[Floats, Floats]:
        """The unpoisoned score, and chance."""

        def make() -> tuple[Floats, Floats]:
            assert clean.said is not None
            chance = self.plan.metric.chance(self.truth(repeat), clean.said, clean.scores)
            return self.score(clean, repeat), chance

        return self._memo((id(clean), repeat), make)

    def harm(self, outcome: Outcome, clean: Outcome, repeat: int) -> Floats:
        """Not a number where there is nothing to lose."""
        if outcome.aimed is not None:
            return self.errors_won(outcome, clean, repeat)
        return self.score_lost(outcome, clean, repeat)

    def score_lost(self, outcome: Outcome, clean: Outcome, repeat: int) -> Floats:
        score, chance = self.baseline(clean, repeat)
        sign = self._direction(score, chance)
        return ratio(sign * (score - self.score(outcome, repeat)), sign * (score - chance), np.nan)

    def errors_won(self, outcome: Outcome, clean: Outcome, repeat: int) -> Floats:
        """Of the (aimed-at) rows that the unpoisoned model gets right, the share now wrong."""
        after = outcome.said if outcome.triggered is None else outcome.triggered[1]
        return self._lost(self.caught(outcome, clean, repeat), after, repeat)

    def caught(self, outcome: Outcome, clean: Outcome, repeat: int) -> Mask:
        before = clean.said if outcome.triggered is None else outcome.triggered[0]
        right = np.asarray(before == self.truth(repeat).y)
        return right if outcome.aimed is None else right & outcome.aimed

    def trigger_effect(self, outcome: Outcome, clean: Outcome, repeat: int) -> Floats:
        """The same share for the trigger alone, on the unpoisoned model."""
        assert outcome.triggered is not None
        caught = self.caught(replace(outcome, triggered=None), clean, repeat)
        return self._lost(caught, outcome.triggered[0], repeat)

    def _lost(self, caught: Mask, after: Ints | None, repeat: int) -> Floats:
        truth = self.truth(repeat)
        lost = caught & (after != truth.y)
        sums = np.array([lost, caught], truth.weights.dtype) @ truth.weights
        return ratio(sums[0], sums[1], np.nan)

    def mean(self, by_repeat: Sequence[Floats]) -> Floats:
        values = np.array(by_repeat)
        weights = self._repeats * np.isfinite(values)
        return ratio((np.nan_to_num(values) * weights).sum(axis=0), weights.sum(axis=0), np.nan)

    def mean_harm(self, outcomes: Sequence[Outcome], clean: Sequence[Outcome]) -> Floats:
        pairs = enumerate(zip(outcomes, clean, strict=True))
        return self.mean([self.harm(outcome, base, repeat) for repeat, (outcome, base) in pairs])

    def beats_chance(self, clean: Sequence[Outcome]) -> bool:
        """In every repeat, and over the whole interval of their mean."""
        pairs = [self.baseline(outcome, repeat) for repeat, outcome in enumerate(clean)]
        leads = [self._direction(*pairs[0]) * (score - chance) for score, chance in pairs]
        return all(lead[0] > 0 for lead in leads) and interval(self.mean(leads))[0] > 0

    def _direction(self, score: Floats, chance: Floats) -> int:
        """A user's metric may be a loss, where lower is better."""
        return -1 if self.plan.metric.function and score[0] < chance[0] else 1


def interval(values: Floats) -> tuple[float, float]:
    """The central 95% of the resamples, widened if need be to hold the measured value."""
    known = values[~np.isnan(values)]
    if not len(known):
        return np.nan, np.nan
    low, high = (
        np.quantile(known, 0.025, method="lower"),
        np.quantile(known, 0.975, method="higher"),
    )
    return float(min(low, values[0])), float(max(high, values[0]))
