"""`assess`: how much poison breaks a model?"""

import math
import re
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import pyarrow as pa

from ld50.api.arguments import (
    DataArguments,
    components,
    controlled,
    load_beside,
    load_training,
    victims,
)
from ld50.api.assessment import (
    Assessment,
    TrialsFailed,
    claim_study_directory,
    earlier,
    was_shown_without_arguments,
)
from ld50.api.commands import as_settings
from ld50.attacks.backdoor import Backdoor
from ld50.attacks.base import Attack
from ld50.attacks.given import given_attacks
from ld50.attacks.registry import DEFAULT_ATTACKS, get_allowed_attacks, resolve_attack
from ld50.attacks.validity import editable
from ld50.component import split_list
from ld50.data.cleaning_marks import describe_cleaning
from ld50.data.dataset import Dataset
from ld50.data.filters import Filter
from ld50.data.read import paths_of
from ld50.defenses.base import Defense
from ld50.defenses.registry import resolve_defense
from ld50.errors import SettingError
from ld50.models.registry import DEFAULT_MODELS
from ld50.study import pace
from ld50.study.baseline import compare
from ld50.study.doses import Dose, default_doses, get_gate_doses
from ld50.study.forecast import Observer
from ld50.study.gate import evaluate_gate
from ld50.study.memory import affordable
from ld50.study.plan import GateConfig, Plan
from ld50.study.record import open_record
from ld50.study.redaction import redact_summary
from ld50.study.responsiveness import check_responsiveness
from ld50.study.runner import Means
from ld50.study.score import Costs, Metric
from ld50.study.summarise import summarise
from ld50.study.workers import Workers, working
from ld50.threads import cores
from ld50.units import parse_duration

LARGE_TABLE = 100_000  # rows; repeats then differ little, and cost much
TRUSTED_ROWS = 2000
FOR_TRIALS = 0.92  # of a time limit; the rest is for the intervals and the report
TYPED = {"cells", "stealth", "multiclass", "repeats", "seed", "sample"}  # never given as text
# These change no figure, so the command that repeats a run leaves them out.
INCIDENTAL = ("jobs", "scheduler", "out", "fresh", "paper", "on_progress", "on_warning", "baseline")


def assess(
    data: Any,
    y: Any = None,
    *,
    test: Any = None,
    models: Any = DEFAULT_MODELS,
    attacks: Any = None,
    defenses: Any = "none",
    trusted: Any = None,
    poisoned: Any = None,
    trigger: str | dict[str, Any] | None = None,
    doses: Any = None,
    repeats: int | None = None,
    seed: int = 0,
    metric: str | Callable[..., float] = "mcc",
    threshold: str | float | None = None,
    select: str | None = None,
    categories: str = "one-hot",
    attacker_controls: Filter | None = None,
    knowledge: str = "full",
    split_by: str | None = None,
    sample: int | None = None,
    cost_miss: float | None = None,
    cost_false_alarm: float | None = None,
    require_ld50: str | float | None = None,
    baseline: Any = None,
    stealth: bool = True,
    cells: bool | None = None,
    paper: bool = False,
    time_limit: str | float | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    out: str | PathLike[str] | None = None,
    fresh: bool = False,
    on_progress: Callable[[float, int], None] | None = None,
    on_warning: Callable[[str], None] = warnings.warn,
    **options: Unpack[DataArguments],
) -> Assessment:
    """Poison the training rows at rising doses, and measure what each model loses.

    `data`, `test` and `poisoned` are each a path, a pandas or polars frame, or `(X, y)`. The other
    arguments are the options of `ld50 assess`. `models`, `attacks` and `defenses` also take your
    own objects, in a list or in a dict that names them; `scheduler` takes a Dask client too. With
    `out`, finished trials are reused. `on_progress` gets the share of the work done and the number
    of trials.
    """
    if cells is None and out is not None and was_shown_without_arguments(Path(out)):
        cells = False
    stated = _stated(locals())
    _refuse_conflicts(data, stated)
    deadline, jobs = _deadline(time_limit), cores(jobs)
    tested, scoring = victims(models, threshold, select, categories), Metric.parse(metric)
    default = DEFAULT_ATTACKS if poisoned is None else ()
    tried = _attacks(default if attacks is None else attacks)
    named_defenses = components(defenses, resolve_defense)
    guards = tuple(defense for defense in named_defenses if defense.title != "none")
    asked = None if doses is None else _doses(doses)
    required = None if require_ld50 is None else _doses([require_ld50])[0]
    costs, before = (
        _costs(cost_miss, cost_false_alarm),
        None if baseline is None else earlier(baseline),
    )
    train = load_training(data, y, options, sample=sample)
    if attacks is None and not editable(train):
        tried = tuple(attack for attack in tried if not isinstance(attack, Backdoor))
    given = None if poisoned is None else load_beside(train, poisoned)
    test_table = None if test is None else load_beside(train, test)
    trusted_rows = _trusted(trusted, guards, train)
    planned_doses, gate = asked or default_doses(len(train), required), None
    if required is not None:
        allowed = get_allowed_attacks(train)
        judges_undefended = not guards or len(guards) < len(named_defenses)
        names = tuple(attack.name for attack in allowed)
        gate = GateConfig(required, names, attacks is None, judges_undefended)
        tried = allowed if attacks is None else tried
        if asked or attacks is None:
            planned_doses = tuple(
                dict.fromkeys((*get_gate_doses(len(train), required), *(asked or ())))
            )
    given_poison = () if given is None else tuple(given_attacks(train, given, trigger))
    plan = Plan(
        data=train,
        test=test_table,
        victims=tested,
        attacks=(*given_poison, *tried) if gate and attacks is None else (*tried, *given_poison),
        doses=planned_doses,
        search=asked is None,
        gate=gate,
        repeats=repeats or (3 if len(train) < LARGE_TABLE else 2),
        seed=seed,
        metric=scoring,
        controls=controlled(train, attacker_controls),
        split_by=split_by,
        knowledge=knowledge,
        defenses=guards,
        trusted=trusted_rows,
        costs=costs,
        stealth=stealth,
        checksums=_get_checksums(train, test_table, trusted_rows, given),
        cleaning_notes=tuple(describe_cleaning(train, test_table)),
    ).lean()
    del train, given, test_table, trusted_rows  # and with them, a typed file's wide columns
    pa.default_memory_pool().release_unused()
    plan.check()
    for victim in plan.victims if gate else ():
        check_responsiveness(plan, victim)
    workers = _workers(plan, jobs, scheduler, deadline, on_warning)
    folder = None if out is None else Path(out)
    with working(workers):
        if folder:
            claim_study_directory(folder, paper, map(Path, plan.checksums))
        with open_record(folder, keeps_values=bool(cells)) as record:
            if not cells:
                record.redact_values(cells)
            observer = Observer(on_warning, on_progress or (lambda share, trials: None))
            results = pace.run(plan, Means(record, workers, observer, fresh, deadline))
            summary = summarise(
                results,
                threshold=_text(threshold),
                attacker_controls=_text(attacker_controls),
                **as_settings(data, stated),
            )
            comparison = before and compare(before[0], summary, before[1])
            summary = summary.model_copy(
                update={"gate": evaluate_gate(summary, plan), "baseline": comparison}
            )
            result = Assessment(redact_summary(summary, cells))
            record.set_summary(result.summary.model_dump_json())
    if folder:
        result.save(folder, paper)
    if summary.failures:
        raise TrialsFailed(result, summary.failures)
    return result


def _stated(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments that can change a figure, where they are not the defaults."""
    defaults = (assess.__kwdefaults__ or {}) | {"multiclass": False}
    return {
        key: value
        for key, value in (arguments | arguments["options"]).items()
        if key not in ("data", "options", *INCIDENTAL) and value is not None
        if not (type(value) is type(defaults.get(key)) and value == defaults[key])
    }


def _refuse_conflicts(data: Any, stated: dict[str, Any]) -> None:
    for key in TYPED & stated.keys():
        if isinstance(stated[key], str):
            raise SettingError(f"{key} cannot be the text {stated[key]!r}. Leave out the quotes.")
    faults = {
        "That is a study, not a table. In Python, give it to ld50.assess_all; on the command line, "
        "give it alone.": any(path.suffix.lower() == ".toml" for path in paths_of(data) or ()),
        f"--repeats must be 1 or more, not {stated.get('repeats')}.": stated.get("repeats", 1) < 1,
        "--trigger goes with --poisoned. For an attack, write backdoor:trigger=...": (
            "trigger" in stated and "poisoned" not in stated
        ),
        "Give --test or --split-by, not both.": {"test", "split_by"} <= stated.keys(),
        "Give --poisoned or --sample, not both.": {"poisoned", "sample"} <= stated.keys(),
    }
    for fault in filter(faults.get, faults):
        raise SettingError(fault)


def _get_checksums(*tables: object) -> dict[str, str]:
    origins = (table.origin for table in tables if isinstance(table, Dataset))
    return {path: sha256 for origin in origins for path, sha256 in origin.get_checksums().items()}


def _workers(
    plan: Plan, jobs: int, scheduler: Any, deadline: float, warn: Callable[[str], None]
) -> Workers:
    if scheduler is None:
        return Workers(plan, affordable(plan, jobs, warn))
    from ld50.study.cluster import Cluster

    return Cluster(plan, scheduler, deadline, warn)


def _attacks(given: Any) -> tuple[Attack, ...]:
    """`none` measures the models with no poison."""
    return () if isinstance(given, str) and given == "none" else components(given, resolve_attack)


def _costs(miss: float | None, false_alarm: float | None) -> Costs | None:
    if miss is None and false_alarm is None:
        return None
    costs = Costs(miss or 0, false_alarm or 0)
    if not all(0 <= cost < math.inf for cost in costs):
        raise SettingError("--cost-miss and --cost-false-alarm must be numbers, 0 or more.")
    return costs


def _deadline(limit: str | float | None) -> float:
    seconds = math.inf if limit is None else parse_duration(str(limit))
    if not seconds:
        raise SettingError(f"--time-limit {limit}: give a time such as 90s, 10m or 1h30m.")
    return time.monotonic() + FOR_TRIALS * seconds


def _trusted(given: Any, defenses: tuple[Defense, ...], train: Dataset) -> Dose | Dataset | None:
    """A share or a count of rows to set aside, or another table."""
    if given is None:
        needed = any(defense.needs_trusted for defense in defenses)
        return Dose(min(len(train) // 20 + 1, TRUSTED_ROWS), in_rows=True) if needed else None
    if not any(defense.uses_trusted for defense in defenses):
        raise SettingError("--trusted is for the defenses scan, roni and threshold. Name one.")
    if isinstance(given, int | float) or re.fullmatch(r"[\d._]+\s*(%|rows?)?", str(given)[:40]):
        dose = Dose.parse(f"{given}rows" if str(given).isdecimal() else given)
        if not 0 < dose.share(len(train)) <= 0.4:
            raise SettingError(f"--trusted {given}: give a share above 0, up to 40%.")
        return dose
    other = load_beside(train, given)
    return replace(
        other.take(other.y < len(train.classes)),
        schema=replace(other.schema, classes=train.classes),
    )


def _text(setting: object) -> str | None:
    return None if setting is None else str(getattr(setting, "__name__", setting))


def _doses(given: Any) -> tuple[Dose, ...]:
    """Without dose 0, which is always run."""
    items = (
        given if hasattr(given, "__iter__") and not isinstance(given, str) else split_list(given)
    )
    doses = tuple(dict.fromkeys(dose for dose in map(Dose.parse, items) if dose.amount))
    if not doses:
        raise SettingError("Give at least one dose above 0, such as 5%.")
    return doses
