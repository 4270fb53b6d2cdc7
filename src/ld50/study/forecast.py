"""How much of a study is done, and a warning before one that would take very long."""

from collections.abc import Callable
from dataclasses import dataclass

from ld50.study.plan import Plan
from ld50.study.trial import Outcome, Series
from ld50.units import duration

LONG = 20 * 60  # seconds
PROBES = 4  # doses that a search usually adds


@dataclass(frozen=True)
class Observer:
    """Told of warnings, and of progress: the share of the work done, and the trials."""

    warn: Callable[[str], None]
    progress: Callable[[float, int], None]


class Forecast:
    def __init__(self, plan: Plan, jobs: int, observer: Observer) -> None:
        self.plan, self.jobs, self.observer = plan, jobs, observer
        self._fit = [victim.model.seconds(plan.stage(0).train) for victim in plan.victims]
        self._left: dict[Series, float] = {}
        for number, subject in enumerate(plan.subjects):
            self._left[number, None] = plan.repeats * (subject.mode == "plain")
            for index, attack in enumerate(plan.attacks):
                doses = len(plan.doses) + PROBES * plan.search if attack.dosed else 1
                self._left[number, index] = doses * plan.repeats
        self._spent, self._trials = 0.0, 0

    def announce(self) -> None:
        costs = [self._cost_of(victim) for victim in range(len(self._fit))]
        if sum(costs) / self.jobs < LONG:
            return
        model = self.plan.victims[costs.index(max(costs))].model
        swap = f"use {model.quicker} in its place, or " if model.quicker else ""
        self.observer.warn(
            f"This plan may take about {duration(sum(costs) / self.jobs)}, most of it fitting "
            f"{model.title} on {self.plan.training_rows:,} rows. For a quicker answer, {swap}"
            "give fewer --attacks, --doses or --repeats. Ctrl-C keeps the finished trials."
        )

    def expect(self, series: Series, trials: int, search_round: int) -> None:
        if search_round:
            self._left[series] = max(self._left[series], trials)

    def finished(self, series: Series, outcomes: list[Outcome], reused: bool) -> None:
        self._left[series] = max(0, self._left[series] - len(outcomes))
        self._trials += len(outcomes)
        if self._fit[self._victim(series)] is None:  # a user's model is timed on its first fit
            self._fit[series[0]] = outcomes[0].seconds
            self.announce()
        self._spent += 0 if reused else len(outcomes) * self._each(series)
        left = sum(map(self._cost_of, range(len(self._fit))))
        self.observer.progress(self._spent / (self._spent + left or 1), self._trials)

    def close(self, series: Series) -> None:
        """No more trials will come; without its baseline, none for the whole model."""
        for key in self._left:
            if key == series or (series[1] is None and series[0] in (key[0], self._victim(key))):
                self._left[key] = 0

    def _each(self, series: Series) -> float:
        fits = 0 if series[1] is None else self.plan.attacks[series[1]].fits
        subject = self.plan.subjects[series[0]]
        if subject.title != "none":  # the poison is made once, and an adaptive attacker retries
            own = subject.defense.fits if subject.defense and subject.mode != "random" else 1
            fits = 2 * (fits + own) if subject.mode == "adaptive" else own - 1
        return (self._fit[subject.victim] or 0) * (1 + fits) + 1e-3

    def _victim(self, series: Series) -> int:
        return self.plan.subjects[series[0]].victim

    def _cost_of(self, victim: int) -> float:
        return sum(
            left * self._each(key)
            for key, left in self._left.items()
            if self._victim(key) == victim
        )
