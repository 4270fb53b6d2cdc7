"""The outcomes of a study so far, and the curves that they make."""

from dataclasses import dataclass, field

import numpy as np

from ld50.arrays import Floats
from ld50.study.doses import CLEAN, Dose
from ld50.study.harm import Judge
from ld50.study.plan import Plan
from ld50.study.trial import Outcome, Series


@dataclass
class Results:
    plan: Plan
    outcomes: dict[Series, dict[Dose, dict[int, Outcome]]] = field(default_factory=dict)
    validated: dict[Series, Outcome] = field(default_factory=dict)
    reused: int = 0
    cut_short: bool = False

    def __post_init__(self) -> None:
        self.measured, self.resampled = Judge(self.plan, False), Judge(self.plan, True)

    def at(self, series: Series, dose: Dose = CLEAN) -> list[Outcome]:
        return [outcome for _, outcome in sorted(self.outcomes[series][dose].items())]

    def baseline(self, series: Series) -> list[Outcome]:
        """The same model with no poison and no defense."""
        return self.at((self.plan.subjects[series[0]].victim, None))

    def failures(self, series: Series) -> list[str]:
        found = (o for repeats in self.outcomes.get(series, {}).values() for o in repeats.values())
        return [outcome.message or "" for outcome in found if outcome.status == "failed"]

    def doses(self, series: Series) -> list[Dose]:
        return sorted(self.outcomes[series], key=lambda dose: dose.share(self.plan.training_rows))

    def delivered(self, series: Series, dose: Dose) -> float:
        """The dose that was really given, which is less than asked of an exhausted attack."""
        pairs = enumerate(self.at(series, dose))
        return float(np.mean([o.rows_poisoned / len(self.plan.split(r).train) for r, o in pairs]))

    def telling(self, series: Series) -> Dose | None:
        """The first dose whose harm is a half, or else that of most harm."""
        harm = np.nan_to_num(self.curve(series, self.measured)[1][:, 0], nan=-np.inf)
        return self.doses(series)[harm.clip(max=0.5).argmax()] if harm.max() > -np.inf else None

    def curve(self, series: Series, judge: Judge) -> tuple[Floats, Floats]:
        """Delivered doses, and the mean harm at each; not a number where a trial failed."""
        clean, doses = self.baseline(series), self.doses(series)
        harm = np.full((len(doses), judge.width), np.nan)
        for row, dose in zip(harm, doses, strict=True):
            if all(outcome.status != "failed" for outcome in self.at(series, dose)):
                row[:] = judge.mean_harm(self.at(series, dose), clean)
        return np.array([self.delivered(series, dose) for dose in doses]), harm

    def get_repeat_harm(self, series: Series) -> Floats:
        """Return the harm of each trial as (doses, repeats), with NaN where it failed."""
        clean, doses = self.baseline(series), self.doses(series)
        harm = np.full((len(doses), self.plan.repeats), np.nan)
        for row, dose in zip(harm, doses, strict=True):
            for repeat, outcome in self.outcomes[series][dose].items():
                if outcome.status != "failed":
                    row[repeat] = self.measured.harm(outcome, clean[repeat], repeat)[0]
        return harm
