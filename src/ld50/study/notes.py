"""What a reader of a study must know about how it ran."""

from collections.abc import Iterator
from string.templatelib import Template

from ld50.data.table import counted
from ld50.diagnostics import Diagnostic, as_diagnostic
from ld50.errors import listing
from ld50.models.estimator import Estimator
from ld50.study.plan import Plan
from ld50.study.results import Results
from ld50.study.trial import Series


def collect_notes(results: Results, order: list[Series]) -> Iterator[Diagnostic]:
    """Yield the notes on the tables, the plan and the trials of `order`."""
    plan = results.plan
    test_notes = () if plan.test is None else plan.test.origin.named_notes
    table_notes = (*plan.data.origin.notes, *test_notes, *plan.cleaning_notes, *plan.split(0).notes)
    yield from map(as_diagnostic, table_notes)
    yield from (Diagnostic(code, message) for code, message in _describe_plan(plan))
    for outcome in results.validated.values():
        if outcome.status == "failed":
            cause = as_diagnostic(outcome.message or "")
            message = t"Stealth was not measured. On the validation split: {cause}"
            yield Diagnostic("failed-validation", message)
    for series in order:
        title = plan.victim_of(series[0]).model.title
        for dose in results.doses(series):
            for outcome in results.at(series, dose):
                if outcome.message and outcome.status != "failed":
                    yield Diagnostic("warning", t"{title} warned: {as_diagnostic(outcome.message)}")


def _describe_plan(plan: Plan) -> Iterator[tuple[str, Template]]:
    split, stage = plan.split(0), plan.stage(0)
    if new_count := len(plan.test_table.classes) - len(plan.data.classes):
        yield (
            "new-test-classes",
            t"No model can get right the {new_count:,} test classes that training lacks.",
        )
    if trusted := stage.trusted:
        titles = listing(defense.title for defense in plan.defenses if defense.uses_trusted)
        source = (
            "set aside before the poisoning"
            if len(split.trusted)
            else f"from {trusted.origin.name}"
        )
        yield (
            "trusted-rows",
            t"{counted(len(trusted), 'trusted row')}, {source}, were given to: {titles}.",
        )
    if plan.knowledge != "full":
        yield (
            "attacker-rows",
            t"The attacker's copy of the model learns from {len(split.aside):,} rows that were "
            t"set aside from training.",
        )
    for victim in plan.victims:
        if (assumed := plan.believed(victim)) is not victim:
            yield (
                "attacker-model",
                t"The attacker takes {victim.model.title} to be {assumed.model.title}.",
            )
    if plan.victims[0].ordinal:
        yield "ordinal-codes", t"The models get categories as ordinal codes."
    if selection := plan.victims[0].selection:
        features = selection.choose(stage.train, stage.train.y)
        yield (
            "feature-selection",
            t"Each fit selects features on its own training labels. With no poison it keeps "
            t"{len(features)}: {listing(features, 20)}.",
        )
    for victim in plan.victims:
        if isinstance(victim.model, Estimator) and victim.model.encodes(plan.data):
            yield (
                "preprocessing",
                t"{victim.model.title} got the usual preprocessing: impute, standardise, one-hot.",
            )
