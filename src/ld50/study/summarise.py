"""Turn a study's outcomes into its Summary."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ld50 import __version__
from ld50.attacks.registry import ATTACKS
from ld50.data.table import counted
from ld50.defenses.certificates import RADII, Certified
from ld50.defenses.registry import DEFENSES
from ld50.diagnostics import as_diagnostic
from ld50.study.advice import advise
from ld50.study.closeups import Closeups
from ld50.study.curves import curves, estimate, estimates, finite, mean_metrics, removal
from ld50.study.doses import UNLIMITED
from ld50.study.fingerprint import versions
from ld50.study.metrics import REPORTED
from ld50.study.notes import collect_notes
from ld50.study.plan import Plan
from ld50.study.results import Results
from ld50.study.summary import (
    Data,
    DefenseResult,
    ModelResult,
    Settings,
    Summary,
)
from ld50.study.trial import Outcome, Series


def summarise(results: Results, **stated: Any) -> Summary:
    """`stated` are the settings that only the caller knows as they were written."""
    plan, closeups = results.plan, Closeups(results)
    models = [_model(results, closeups, victim) for victim in range(len(plan.victims))]
    order = sorted(results.outcomes, key=lambda s: (s[0], -1 if s[1] is None else s[1]))
    notes = list(dict.fromkeys(collect_notes(results, order)))
    outcomes = (o for s in order for dose in results.doses(s) for o in results.at(s, dose))
    messages = (text for o in outcomes for text in (o.message, o.aim, o.trigger, o.note) if text)
    diagnostics = dict.fromkeys(as_diagnostic(text).record for text in (*notes, *messages))
    return Summary(
        data=_data(plan, closeups, stated["attacker_controls"] is not None),
        settings=Settings(
            metric=plan.metric.name,
            doses=[dose.share(plan.training_rows) for dose in plan.doses],
            repeats=plan.repeats,
            seed=plan.seed,
            knowledge=plan.knowledge,
            versions={"ld50": __version__, **versions()},
            costs=plan.costs,
            attacks=[attack.title for attack in plan.attacks],
            cut_short=results.cut_short,
            **stated,
        ),
        models=models,
        notes=list(notes),
        diagnostics=list(diagnostics),
        failures=list(dict.fromkeys(text for series in order for text in results.failures(series))),
        reused=results.reused,
        untried=_untried(plan, order),
        plane=closeups.plane,
        trials=[
            row
            for s in order
            for row in _trials(results, s, models[plan.subjects[s[0]].victim].status == "ok")
        ],
    )


def _untried(plan: Plan, order: list[Series]) -> dict[str, list[str]]:
    attacks = {plan.attacks[index].name for _, index in order if index is not None}
    defenses = {d.name for subject, _ in order if (d := plan.subjects[subject].defense)}
    return {
        "attacks": [name for name in ATTACKS if name not in attacks],
        "defenses": [name for name in DEFENSES if name not in {"none", *defenses}],
    }


def _data(plan: Plan, closeups: Closeups, controlled: bool) -> Data:
    data, split = plan.data, plan.split(0)
    y = plan.test_table.y[split.test][np.unique(split.units, return_index=True)[1]]
    present, counts = np.unique(y, return_counts=True)
    return Data(
        name=data.origin.name,
        layout=data.origin.layout,
        rows=len(data),
        features=len(data.schema.features),
        label=data.schema.label,
        label_reason=data.schema.having("label")[0].reason,
        classes=dict(zip(data.classes, data.counts.tolist(), strict=True)),
        positive=data.classes[1] if len(data.classes) == 2 else None,
        left_out={
            c.name: c.reason for c in data.schema.columns if c.role not in ("feature", "label")
        },
        split=split.how,
        training_rows=plan.training_rows,
        test_rows=round(np.mean([len(plan.split(r).test) for r in range(plan.repeats)])),
        rare_class=plan.test_table.classes[present[counts.argmin()]],
        rare_test_rows=int(counts.min()),
        controlled_rows=int(plan.controls[split.train].sum()) if controlled else None,
        digest=data.digest(),
        checkpoint=data.origin.checkpoint,
        sampled_from=data.origin.sampled_from,
        files=plan.checksums,
        test_rows_cleaned=bool(plan.cleaning_notes),
        shown_classes=closeups.classes,
        families=closeups.families,
    )


def _model(results: Results, closeups: Closeups, victim: int) -> ModelResult:
    title = results.plan.victims[victim].model.title
    if (victim, None) not in results.outcomes:
        return ModelResult(model=title, status="skipped")
    if results.failures((victim, None)):
        return ModelResult(model=title, status="failed")
    judge, clean = results.resampled, results.at((victim, None))
    scores, chances = zip(*(judge.baseline(o, r) for r, o in enumerate(clean)), strict=True)
    titles = [attack.title for attack in results.plan.attacks]
    attacks = [
        curve.model_copy(update={"closeup": closeups.of((victim, titles.index(curve.attack)))})
        for curve in curves(results, victim)
    ]
    ran = sorted({subject for subject, _ in results.outcomes})
    own = {n: s for n in ran if (s := results.plan.subjects[n]).victim == victim}
    defenses = [_defense(results, n) for n, s in own.items() if s.defense and s.mode == "plain"]
    return ModelResult(
        model=title,
        status="ok" if judge.beats_chance(clean) else "chance",
        score=estimate(judge.mean(scores)),
        chance=judge.mean(chances)[0],
        metrics=mean_metrics(clean),
        estimates=estimates(judge.figures(clean)),
        closeup=closeups.of((victim, None)),
        history=clean[0].history,
        curves=attacks,
        recall=_recall(results, clean),
        defenses=defenses,
        oracle=[c for n, s in own.items() if s.mode == "oracle" for c in curves(results, n)],
        advice=list(advise(attacks, defenses)),
    )


def _defense(results: Results, number: int) -> DefenseResult:
    plan, series = results.plan, (number, None)
    subject, clean = plan.subjects[number], results.at(series)
    defense, trusted = subject.defense, plan.stage(0).trusted
    assert defense is not None
    had = [counted(len(trusted), "trusted row")] if trusted and defense.uses_trusted else []
    had += [counted(defense.questions, "answer")] if defense.questions else []
    if results.failures(series):
        return DefenseResult(defense=defense.title, status="failed", had=had)
    arms = {
        other.mode: curves(results, position)
        for position, other in enumerate(plan.subjects)
        if other.victim == subject.victim and other.defense is defense
    }
    removed = np.mean([outcome.removed_by_class or [] for outcome in clean], axis=0)
    return DefenseResult(
        defense=defense.title,
        status="ok",
        had=had,
        clean_harm=estimate(results.resampled.mean_harm(clean, results.baseline(series))),
        recall=_recall(results, clean),
        removed=dict(zip(plan.data.classes, removed.tolist(), strict=False)),
        certified=_certified(clean),
        curves=arms["plain"],
        adaptive=arms.get("adaptive", []),
        random=arms.get("random", []),
    )


def _recall(results: Results, outcomes: Sequence[Outcome]) -> dict[str, float]:
    found = []
    for repeat, outcome in enumerate(outcomes):
        y, weights = results.measured.truth(repeat).y, results.plan.split(repeat).weights
        right, totals = np.bincount(y, weights * (outcome.said == y)), np.bincount(y, weights)
        found.append({code: right[code] / totals[code] for code in np.flatnonzero(totals).tolist()})
    means = pd.DataFrame(found).mean().sort_index()
    return {results.plan.test_table.classes[code]: value for code, value in means.items()}


def _certified(outcomes: Sequence[Outcome]) -> list[Certified]:
    """The mean of the repeats. One that ends early has certified nothing further."""
    ladders = [outcome.certified or [] for outcome in outcomes]
    means = []
    for step in range(max(map(len, ladders))):
        rungs = [ladder[min(step, len(ladder) - 1)] for ladder in ladders]
        recall = pd.DataFrame([rung["recall"] for rung in rungs]).mean().to_dict()
        accuracy = np.mean([rung["accuracy"] for rung in rungs])
        means.append(Certified(radius=RADII[step], accuracy=accuracy, recall=recall))
    return means


def _trials(results: Results, series: Series, harmable: bool) -> Iterator[dict[str, Any]]:
    plan, judge = results.plan, results.measured
    clean = results.baseline(series)
    for dose in results.doses(series):
        for repeat, outcome in enumerate(results.at(series, dose)):
            rows = len(plan.split(repeat).train)
            poisoned = series[1] is not None and outcome.status != "failed"
            harm = success = 0.0 if harmable and outcome is clean[repeat] else None
            if outcome is not clean[repeat] and outcome.status != "failed":
                harm = finite(judge.harm(outcome, clean[repeat], repeat)[0])
                success = finite(judge.errors_won(outcome, clean[repeat], repeat)[0])
            yield {
                "dataset": plan.data.origin.name,
                "model": plan.victim_of(series[0]).model.title,
                "attack": "none" if series[1] is None else plan.attacks[series[1]].title,
                "goal": ("targeted" if outcome.aim else "untargeted") if poisoned else None,
                "defense": plan.subjects[series[0]].title,
                "dose": outcome.rows_poisoned / rows if dose == UNLIMITED else dose.share(rows),
                "repeat": repeat,
                "seed": plan.trial_seed(repeat),
                "status": outcome.status,
                "rows_poisoned": outcome.rows_poisoned,
                "harm": harm,
                "attack_success": success,
                **{name: outcome.metrics.get(name) for name in REPORTED},
                **(removal([outcome]) if plan.defenses else {}),
                **({"cost": _get_cost(results, outcome, repeat)} if plan.costs else {}),
            }


def _get_cost(results: Results, outcome: Outcome, repeat: int) -> float | None:
    if outcome.status == "failed":
        return None
    return float(results.measured.compute_cost(outcome, repeat)[0])
