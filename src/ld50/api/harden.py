"""`harden`: a defended model to deploy."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from threadpoolctl import threadpool_limits

from ld50 import __version__
from ld50.api.arguments import DataArguments, load_beside, load_training, victims, with_trusted
from ld50.api.predict import Hardened, claim_model
from ld50.data.align import Template
from ld50.data.cleaning_marks import describe_cleaning
from ld50.data.split import given_split, random_split
from ld50.defenses.base import Defender, Defense
from ld50.defenses.certificates import Certified
from ld50.defenses.ensembles import (
    MEMBERS_A_ROW,
    MOST_MEMBERS,
    Ensemble,
    Partition,
    get_smallest_margin,
)
from ld50.defenses.hardening import LOST, HardenSummary, Rehearsal, at, defended
from ld50.defenses.registry import resolve_defense
from ld50.diagnostics import redact_message
from ld50.errors import DataError, Ld50Error, ModelError, SettingError, listing
from ld50.models.victim import Victim
from ld50.study.plan import derive_seed
from ld50.study.trial import explain
from ld50.threads import cores
from ld50.units import percent


def harden(
    data: Any,
    y: Any = None,
    *,
    model: Any = None,
    defense: Any = None,
    certify: int | str | None = None,
    trusted: Any = None,
    test: Any = None,
    threshold: str | float | None = None,
    select: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    out: str | PathLike[str] | None = None,
    **options: Unpack[DataArguments],
) -> Hardened:
    """Train a model behind a defense, on all the rows.

    The default is `xgboost` behind `scan`; with `certify`, a `partition` of `ridge` models. It is
    measured on `test`, or else on a fifth of the rows by a fit on the others.
    """
    radius, workers = _radius(certify), cores(jobs)
    chosen = _defense(defense, radius, trusted is not None)
    default = "ridge" if isinstance(chosen, Ensemble) else "xgboost"
    (victim,) = victims([default if model is None else model], threshold, select)
    max_radius = chosen.max_radius if isinstance(chosen, Ensemble) else 0
    table = load_training(data, y, options, max_radius=max(max_radius, radius))
    margin = get_smallest_margin(table, victim)
    held = None if test is None else load_beside(table, test)
    unseen = [name for code, name in enumerate(table.classes) if held and not held.counts[code]]
    if unseen and len(table.classes) == 2:
        raise DataError(
            f"--test has no row of '{unseen[0]}', so it cannot show that the model finds any."
        )
    whole, known = with_trusted(table, trusted)
    train, vouched = (whole.take(~known), whole.take(known)) if known.any() else (table, None)
    inputs = (*whole.origin.paths, *(held.origin.paths if held else ()))
    if out is not None:
        claim_model(Path(out), inputs)
    victim.check(train)
    chosen.check(train)
    defender = Defender(train, train.y, victim, derive_seed(seed), vouched, jobs=workers)
    split = given_split(train, held) if held else random_split(train, np.random.default_rng(seed))
    rehearsal = Rehearsal.of(defender, split, held, isinstance(chosen, Ensemble))
    try:
        with threadpool_limits(1):
            if margin and margin.row_count < max(radius, 1):
                raise rehearsal.build_margin_error(chosen, radius, margin)
            fitted, removed, relabelled = defended(chosen, rehearsal.defender)
            plain, certified = rehearsal.measure(fitted, radius)
            recall = at(certified, radius).recall if radius else plain.recall
            if lost := rehearsal.lost(recall):
                raise rehearsal.refusal(chosen, radius, lost)
            _check_false_positive_rate(victim, rehearsal, plain)
            if held is None:
                fitted, removed, relabelled = defended(chosen, defender)
    except Ld50Error:
        raise
    except Exception as error:
        raise ModelError(
            f"{victim.model.title} behind {chosen.title} failed: {explain(error)}"
        ) from error
    left_out = [f"Left out '{c.name}': {c.reason}." for c in table.schema.having("ignored")]
    summary = HardenSummary(
        name=table.origin.name,
        checkpoint=table.origin.checkpoint,
        rows=len(train),
        model=victim.model.title,
        defense=chosen.title,
        trusted=int(known.sum()),
        removed=removed,
        relabelled=relabelled,
        measured_on=held.origin.name if held else "a fifth of the rows, by a fit on the others",
        test_rows=len(rehearsal.test),
        accuracy=plain.accuracy,
        recall=plain.recall,
        radius=radius or None,
        confidence=getattr(chosen, "confidence", None),
        certified=certified,
        max_radius=margin and int(margin.row_count),
        max_radius_cause=margin and f"{margin.subject}; to remove that limit, {margin.remedy}",
        notes=[
            *map(redact_message, whole.origin.notes),
            *describe_cleaning(table, held),
            *left_out,
            *_weak_spots(table.classes, recall),
        ],
        seed=seed,
        version=__version__,
    )
    result = Hardened(summary, Template.of(train), fitted, inputs)
    if out is not None:
        result.save(out)
    return result


def _check_false_positive_rate(victim: Victim, rehearsal: Rehearsal, scores: Certified) -> None:
    """Refuse a model whose held-out false-positive rate is clearly above twice the tuned one."""
    if not (victim.threshold and victim.threshold.tuned):
        return
    from scipy.stats import binom

    negative_count = int(rehearsal.weights[rehearsal.test.y == 0].sum())
    measured = 1 - scores.recall.get(rehearsal.test.classes[0], 1)
    allowed = min(1, 2 * max(victim.threshold.value, 1 / rehearsal.defender.data.counts[0]))
    if measured * negative_count > binom.ppf(0.999, negative_count, allowed) + 0.5:
        raise ModelError(
            f"Not saved: the threshold was tuned for fpr={percent(victim.threshold.value)}, but "
            f"the held-out false-positive rate is {percent(measured)}. Give a fixed --threshold, "
            "or --defense threshold:fpr=RATE with --trusted rows like the test rows."
        )


def _weak_spots(classes: tuple[str, ...], recall: dict[str, float]) -> Iterator[str]:
    if unmeasured := [name for name in classes if name not in recall]:
        yield f"No held-out row measures these classes: {listing(unmeasured)}."
    if hard := [name for name in classes if recall.get(name, 1) < LOST]:
        yield f"It seldom finds these classes, and nor does a plain model: {listing(hard)}."


def _radius(given: int | str | None) -> int:
    if given is None:
        return 0
    text = str(given).strip().lower().removesuffix("s").removesuffix("row").strip()
    most = MOST_MEMBERS // MEMBERS_A_ROW
    if not text.isdecimal() or not 0 < int(text) <= most:
        raise SettingError(f"--certify {given}: give a number of rows, from 1 to {most:,}.")
    return int(text)


def _defense(given: Any, radius: int, has_trusted: bool) -> Defense:
    """The ensemble's size follows from the radius alone, so that no row can sway it."""
    defense = resolve_defense(("partition" if radius else "scan") if given is None else given)
    if radius and not isinstance(defense, Ensemble):
        raise SettingError(
            f"--certify needs the defense partition or bagging, not {defense.title}."
        )
    if radius and isinstance(defense, Partition) and "members" not in defense.model_fields_set:
        defense = Partition(members=MEMBERS_A_ROW * radius)
    if defense.questions:
        raise SettingError(
            "Only a study has an analyst to ask. Review with `ld50 scan --relabel`, and "
            "harden its cleaned table."
        )
    if defense.needs_trusted and not has_trusted:
        raise SettingError(f"The defense '{defense.title}' needs --trusted rows.")
    if has_trusted and not defense.uses_trusted:
        raise SettingError(f"The defense '{defense.title}' has no use for --trusted rows.")
    return defense
