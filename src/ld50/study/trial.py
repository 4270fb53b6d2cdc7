"""Run a batch of trials that share a model, an attack and a split."""

import time
import traceback
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ld50.arrays import Floats, Ints, Mask
from ld50.attacks.attacker import fit_clean
from ld50.attacks.poison import Aim, Poison
from ld50.data.dataset import Dataset
from ld50.data.edit import with_cells
from ld50.defenses.certificates import certify
from ld50.diagnostics import Diagnostic, as_diagnostic
from ld50.errors import Ld50Error, ModelError
from ld50.models.base import Fitted, Prediction
from ld50.models.victim import Victim
from ld50.study.defended import Contest
from ld50.study.doses import Dose
from ld50.study.metrics import report
from ld50.study.plan import Plan, Stage
from ld50.study.stealth import examples, validate

Series = tuple[int, int | None]  # a subject and an attack; with none, it has no poison


@dataclass(frozen=True)
class Batch:
    subject: int
    attack: int | None  # None: the unpoisoned baseline
    trials: tuple[tuple[Dose, int], ...]  # each a dose and a repeat
    validation: bool = False  # it measures what the owner would see, and no harm


@dataclass(frozen=True)
class Outcome:
    status: str  # ok, exhausted or failed
    rows_poisoned: int = 0
    attacked_class: str | None = None  # the class that most poisoned rows came from
    class_share: float | None = None
    aim: str | None = None
    surrogate: str | None = None
    note: str | None = None
    trigger: str | None = None
    history: dict[str, list[float]] | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    score: float | None = None
    seconds: float = 0.0
    message: str | None = None  # why it failed, or what the model warned of
    rows_removed: int | None = None  # or relabelled, by a defense
    poison_removed: int | None = None
    removed_by_class: list[float] | None = None
    certified: list[dict[str, Any]] | None = None
    examples: list[dict[str, Any]] | None = None
    # For each test row:
    said: Ints | None = None
    scores: Floats | None = None  # only if the metric needs them
    aimed: Mask | None = None
    # With the trigger on it: what the unpoisoned model says, and the poisoned one.
    triggered: Ints | None = None

    def get_attacked_predictions(self) -> Ints:
        """Return the test predictions when the rows that a backdoor aims at carry its trigger."""
        assert self.said is not None
        if self.triggered is None or self.aimed is None:
            return self.said
        return np.where(self.aimed, self.triggered[1], self.said)


def run_batch(plan: Plan, batch: Batch) -> list[Outcome]:
    """Whatever the model, the attack or the metric raises becomes a failed outcome."""
    started = time.perf_counter()
    subject, stage = plan.subjects[batch.subject], plan.stage(batch.trials[0][1])
    victim, attack = (
        plan.victims[subject.victim],
        None if batch.attack is None else plan.attacks[batch.attack],
    )
    seeds = [plan.trial_seed(repeat) for _, repeat in batch.trials]
    budgets = [dose.rows(len(stage.train)) for dose, _ in batch.trials]
    contests = [
        Contest(plan, stage, subject, attack, *each) for each in zip(budgets, seeds, strict=True)
    ]
    behind = "" if subject.title == "none" else f" behind '{subject.title}'"
    try:
        culprit = f"The attack '{attack and attack.title}'{behind}"
        poisons = [contest.poison() for contest in contests]
        if attack and not attack.dosed:
            budgets = [len(poison) for poison in poisons]
        culprit = model = f"The model '{victim.model.title}'{behind}"
        if batch.validation:
            seen = validate(victim, stage.train, poisons[0], seeds[0])
            return [Outcome("ok", metrics=seen, examples=examples(stage.train, poisons[0]))]
        if behind:
            fits = [contest.fit(poison) for contest, poison in zip(contests, poisons, strict=True)]
        else:
            fits = [(fitted, {}) for fitted in _fit(victim, stage.train, poisons, budgets, seeds)]
        outcomes = []
        for poison, budget, seed, (fitted, facts) in zip(
            poisons, budgets, seeds, fits, strict=True
        ):
            culprit = model
            said, triggered = _predict(fitted, stage.test), None
            if poison.aim and poison.aim.trigger is not None:
                triggered = _with_trigger(victim, stage, poison.aim, fitted, seed)
            culprit = f"Scoring by '{plan.metric.name}'"
            outcome = _judge(plan, stage, poison, budget, said)
            outcomes.append(replace(outcome, triggered=triggered, history=fitted.history, **facts))
    except (Exception, SystemExit) as error:
        hint = _hint(str(error), victim, stage.train)
        message = Diagnostic("failed-trial", t"{culprit} failed: {explain(error)}{hint}")
        return [Outcome("failed", message=message)] * len(seeds)
    seconds = (time.perf_counter() - started) / len(seeds)
    return [replace(outcome, seconds=seconds) for outcome in outcomes]


def explain(error: BaseException) -> Diagnostic:
    """One line, with the place if it is in the user's code."""
    if isinstance(error, Ld50Error):
        return as_diagnostic(error.args[0])
    ours = str(Path(__file__).parents[1])
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(ours) and "python3" not in frame.filename
        if "site-packages" not in frame.filename and frame.filename.endswith(".py")
    ]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    lines = str(error).strip().splitlines()
    text = lines[-1] if "Traceback" in str(error) else " ".join(map(str.strip, lines))  # a search's
    # A library's message can quote the table.
    return Diagnostic("exception", t"{type(error).__name__}: {text[:300].rstrip('.'):data}{place}.")


def _hint(error: str, victim: Victim, train: Dataset) -> str:
    for column in train.schema.columns:
        if repr(column.name) in error and column.role not in ("feature", "label"):
            return f" ld50 left out '{column.name}' ({column.reason}); --keep brings it back."
        if repr(column.name) in error and victim.selection:
            return f" --select may have left out '{column.name}'."
    return ""


def _fit(
    victim: Victim, train: Dataset, poisons: list[Poison], budgets: list[int], seeds: list[int]
) -> list[Fitted]:
    flips = [i for i, poison in enumerate(poisons) if len(poison) and poison.labels_only]
    together: dict[int, Fitted] = {}
    if len(flips) > 1:
        labels = np.array([poisons[i].relabel(train.y) for i in flips])
        together |= zip(flips, victim.fit(train, labels, [seeds[i] for i in flips]), strict=True)

    def alone(poison: Poison, budget: int, seed: int) -> Fitted:
        if not len(poison):
            return fit_clean(victim, train, seed)
        if not poison.labels_only:
            data = poison.apply(train)
            return victim.fit(data, data.y[None], [seed])[0].apart()
        labels = poison.relabel(train.y)

        def fit() -> Fitted:
            return victim.fit(train, labels[None], [seed])[0]

        # An exhausted attack gives the same labels at every higher dose.
        key = (id(victim), seed if victim.model.seeded else None, labels.tobytes())
        return train.shared(key, fit) if len(poison) < budget else fit()

    trials = enumerate(zip(poisons, budgets, seeds, strict=True))
    return [together.get(i) or alone(*trial) for i, trial in trials]


def _predict(fitted: Fitted, rows: Dataset) -> Prediction:
    said = fitted.predict(rows)
    if not np.isfinite(said.scores).all():
        raise ModelError(
            Diagnostic("invalid-scores", t"it gave scores that are not finite numbers.")
        )
    return said


def _with_trigger(victim: Victim, stage: Stage, aim: Aim, fitted: Fitted, seed: int) -> Ints:
    """Both models see the trigger, so what it does by itself is not counted as harm."""
    rows = with_cells(stage.test, aim.trigger or {}, stage.train)
    models = (fit_clean(victim, stage.train, seed), fitted)
    return np.array([_predict(model, rows).labels for model in models], np.int16)


def _judge(plan: Plan, stage: Stage, poison: Poison, budget: int, said: Prediction) -> Outcome:
    train = stage.train
    scores = plan.metric.scores_of(said)
    outcome = Outcome(
        "exhausted" if len(poison) < budget else "ok",
        rows_poisoned=len(poison),
        metrics=report(stage.truth, said, train.schema.benign),
        score=float(plan.metric.score(stage.truth, said.labels, scores)[0]),
        said=said.labels.astype(np.int16),
        scores=scores,
        surrogate=poison.surrogate,
        note=poison.note,
    )
    if said.radius is not None and not len(poison):
        found = certify(said, stage.test.y, stage.truth.weights[:, 0], stage.test.classes)
        outcome = replace(outcome, certified=[each.model_dump() for each in found])
    if poison.aim is not None:
        aim = poison.aim.describe(train.classes)
        outcome = replace(
            outcome, aim=aim, aimed=poison.aim.select(stage.test), trigger=poison.aim.trigger_text()
        )
    if len(
        sources := poison.rows if poison.copies is None else np.append(poison.rows, poison.copies)
    ):
        taken = np.bincount(train.y[sources])
        most = int(taken.argmax())
        share = float(taken[most] / train.counts[most])
        outcome = replace(outcome, attacked_class=train.classes[most], class_share=share)
    return outcome
