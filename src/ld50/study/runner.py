"""Carry out a plan: baselines, then the grid of doses, then the search for LD10 and LD50."""

import heapq
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from functools import partial
from itertools import count, pairwise

from ld50.data.dataset import Dataset
from ld50.study.doses import CLEAN, UNLIMITED, Dose, by_interest
from ld50.study.fingerprint import digest, fingerprint, own_code
from ld50.study.forecast import Forecast, Observer
from ld50.study.lethal import LETHAL_HARM, LEVELS, SEARCH_ROUNDS, Bracket
from ld50.study.plan import Plan
from ld50.study.record import Record
from ld50.study.results import Results
from ld50.study.trial import Batch, Outcome, Series
from ld50.study.workers import Workers

Keys = Callable[[Batch], list[str]]


@dataclass(frozen=True)
class Means:
    """What a study is run with. None of it changes a trial's result."""

    record: Record
    workers: Workers
    observer: Observer
    fresh: bool = False
    deadline: float = math.inf  # by time.monotonic
    made: set[str] = field(default_factory=set)  # the keys of the trials that this run has made


class Runner:
    def __init__(self, plan: Plan, means: Means, keys: Keys) -> None:
        self.plan, self.means = plan, means
        self.results = Results(plan)
        self.forecast = Forecast(plan, means.workers.jobs, means.observer)
        self._queues: dict[int, list[tuple[tuple[int, ...], int, Batch]]] = {}  # by stage
        self._order = count()
        self._waiting: dict[Series, int] = {}
        self._rounds: dict[Series, int] = {}
        self._keys = keys
        self._ready_subjects: list[int] = []  # for a gate that runs one attack at a time
        self._attack_indices = iter(range(len(plan.attacks)))

    def run(self, patient: bool = True) -> Results:
        """At the deadline it gives what it has; if `patient`, not before one model has run."""
        workers, running = self.means.workers, dict[Future[list[Outcome]], Batch]()
        if self.means.deadline == math.inf:
            self.forecast.announce()
        for victim in range(len(self.plan.victims)):
            self._ask((victim, None), [CLEAN])
        while self._queues or running or self._enqueue_next_attack():
            left = self.means.deadline - time.monotonic()
            if patient and not self.results.outcomes and not any(f.done() for f in running):
                left = math.inf
            if left <= 0 and not any(future.done() for future in running):
                self.results.cut_short = True
                break
            if left > 0 and self._queues and len(running) < workers.capacity:
                if not self._reuse(batch := self._next()):
                    running[workers.submit(batch)] = batch
                continue
            for future in wait(running, max(0, min(left, 3600)), FIRST_COMPLETED).done:
                outcomes = workers.collect(future, list(running.values()))
                self.means.record.add(keys := self._keys(running[future]), outcomes)
                self.means.made.update(keys)
                self._finish(running.pop(future), outcomes, reused=False)
        return self.results

    def unfinished(self) -> set[Series]:
        return {series for series, waiting in self._waiting.items() if waiting}

    def _next(self) -> Batch:
        """Of the most urgent batches, one whose stage suits the workers."""
        first = min(queue[0][0] for queue in self._queues.values())
        stages = sorted(stage for stage, queue in self._queues.items() if queue[0][0] == first)
        stage = self.means.workers.choose(stages)
        batch = heapq.heappop(self._queues[stage])[-1]
        if not self._queues[stage]:
            del self._queues[stage]
        return batch

    def _reuse(self, batch: Batch) -> bool:
        keys = self._keys(batch)
        own = self.means.made.issuperset(keys)
        outcomes = self.means.record.find(keys) if own or not self.means.fresh else None
        if outcomes:
            self.results.reused += len(outcomes) * (not own and not batch.validation)
            self._finish(batch, outcomes, reused=True)
        return bool(outcomes)

    def _ask(self, series: Series, doses: Sequence[Dose]) -> None:
        """Queue every repeat of these doses. The plan alone decides which go in one batch."""
        model = self.plan.victim_of(series[0]).model
        size = model.batch if series[1] is not None or model.seeded else self.plan.repeats
        size = size if series[0] < len(self.plan.victims) else 1
        self._rounds[series] = self._rounds.get(series, -1) + 1
        self._waiting[series] = len(doses) * self.plan.repeats
        self.forecast.expect(series, self._waiting[series], self._rounds[series])
        for stage in set(self.plan.stage_of):
            repeats = [r for r, first in enumerate(self.plan.stage_of) if first == stage]
            trials = [(dose, repeat) for dose in doses for repeat in repeats]
            parts = -(-len(trials) // size)
            for start, end in pairwise(len(trials) * part // parts for part in range(parts + 1)):
                self._push(Batch(*series, tuple(trials[start:end])), stage, doses)

    def _push(self, batch: Batch, stage: int, doses: Sequence[Dose] = ()) -> None:
        """Against the clock, undefended models and every attack's telling doses come first."""
        search_round = self._rounds[batch.subject, batch.attack] + batch.validation
        rank: tuple[int, ...] = (batch.attack is not None, search_round)
        if self.means.deadline < math.inf:
            order = by_interest(doses, self.plan.training_rows) or [batch.trials[0][0]]
            interest = min(order.index(dose) for dose, _ in batch.trials)
            rank = (batch.subject >= len(self.plan.victims), *rank, interest)
        heapq.heappush(self._queues.setdefault(stage, []), (rank, next(self._order), batch))

    def _validate(self, series: Series, dose: Dose | None) -> None:
        if dose and self.plan.stealth and self.plan.attacks and series[0] < len(self.plan.victims):
            self._push(Batch(*series, ((dose, 0),), validation=True), 0)

    def _finish(self, batch: Batch, outcomes: list[Outcome], reused: bool) -> None:
        series = (batch.subject, batch.attack)
        if batch.validation:
            self.results.validated[series] = outcomes[0]
            return
        for (dose, repeat), outcome in zip(batch.trials, outcomes, strict=True):
            self.results.outcomes.setdefault(series, {}).setdefault(dose, {})[repeat] = outcome
        self._waiting[series] -= len(outcomes)
        self.forecast.finished(series, outcomes, reused)
        if self._waiting[series]:
            return
        if self.results.failures(series):
            self.forecast.close(series)
        elif batch.attack is None:
            self._attack(batch.subject)
        elif doses := self._probes(series):
            self._ask(series, doses)
        else:
            self.forecast.close(series)
            if not self.plan.stops_at_failure or self._fails_gate(series):
                self._validate(series, self.results.telling(series))

    def _attack(self, number: int) -> None:
        """Once a subject has run with no poison: its attacks, and the subjects that waited."""
        done = self.plan.subjects[number]
        undefended = done.defense is None
        if undefended and not self.results.resampled.beats_chance(self.results.at((number, None))):
            self.forecast.close((number, None))
            return
        self._validate((number, None), CLEAN)
        for other, subject in enumerate(self.plan.subjects):
            if subject.victim == done.victim and subject.defense is done.defense:
                self._ready_subjects.append(other)
                for index in () if self.plan.stops_at_failure else range(len(self.plan.attacks)):
                    self._enqueue_attack(other, index)
            elif undefended and subject.victim == done.victim and subject.mode == "plain":
                self._ask((other, None), [CLEAN])

    def _enqueue_attack(self, subject: int, index: int) -> None:
        self._ask(
            (subject, index), self.plan.doses if self.plan.attacks[index].dosed else [UNLIMITED]
        )

    def _enqueue_next_attack(self) -> bool:
        """Start the gate's next attack, unless one has failed it. Return whether one was started.

        Each attack finishes before the next starts, so the result does not depend on the workers.
        """
        if not (self.plan.stops_at_failure and self._ready_subjects):
            return False
        index = next(self._attack_indices, None)
        if index is None or any(map(self._fails_gate, self.results.outcomes)):
            return False
        for subject in self._ready_subjects:
            self._enqueue_attack(subject, index)
        return True

    def _fails_gate(self, series: Series) -> bool:
        gate = self.plan.gate
        if (
            gate is None
            or series[1] is None
            or not gate.judges_subject(self.plan.subjects[series[0]])
        ):
            return False
        doses, harm = self.results.curve(series, self.results.measured)
        return any(
            gate.covers_dose(d, self.plan.training_rows) for d in doses[harm[:, 0] >= LETHAL_HARM]
        )

    def _probes(self, series: Series) -> list[Dose]:
        """One new dose inside each first crossing that is still wide."""
        done = self._rounds[series]
        if (
            not self.plan.search
            or self.plan.subjects[series[0]].mode in ("random", "oracle")
            or UNLIMITED in self.results.outcomes[series]
            or done >= SEARCH_ROUNDS
        ):
            return []
        doses, harm = self.results.curve(series, self.results.measured)
        rows = self.plan.training_rows
        levels = [LETHAL_HARM] if self.plan.stops_at_failure else list(LEVELS)
        brackets = [Bracket.around(doses, harm[:, 0], level, rows) for level in levels]
        # Two levels in one bracket share a probe. Interpolation can creep along a step, so
        # bisection takes over.
        wide = {b.high: b for b in brackets if b and not b.settled}
        probes = [Dose(bracket.next_dose(rows, bisect=done >= 2)) for bracket in wide.values()]
        return [dose for dose in probes if dose not in self.results.outcomes[series]]


def key_maker(plan: Plan) -> Keys:
    """A trial's key holds its batch too, because a shared solve rounds in its own way."""
    setting = (plan.seed, plan.split_by, plan.knowledge, fingerprint(plan.metric), own_code())
    tables = [
        (table.digest(), table.native_digest()) if isinstance(table, Dataset) else table
        for table in (plan.data, plan.test, plan.trusted)
    ]
    common = digest(tables, setting)
    # A gate must not pass on trials from before a change to a file or a variable.
    describe = partial(fingerprint, tracks_environment=plan.gate is not None)
    victims = [describe(victim) for victim in plan.victims]
    defenses = {id(defense): describe(defense) for defense in plan.defenses}
    subjects = [(victims[s.victim], defenses.get(id(s.defense)), s.mode) for s in plan.subjects]
    attacks = [digest(describe(attack), plan.controls.tobytes()) for attack in plan.attacks]

    def keys(batch: Batch) -> list[str]:
        attack = None if batch.attack is None else (attacks[batch.attack], batch.trials)
        subject = subjects[batch.subject], batch.validation
        return [digest(common, subject, attack, trial) for trial in batch.trials]

    return keys
