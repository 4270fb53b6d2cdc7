"""From findings about rows to groups, sources and a verdict."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ld50 import __version__
from ld50.arrays import Ints, Mask
from ld50.data.cells import spell
from ld50.data.filters import quoted
from ld50.data.labels import label_key
from ld50.detection.findings import LEAST_ANSWERS, Findings, Ground
from ld50.detection.review import Answers
from ld50.detection.rules import describe
from ld50.detection.summary import ClassCount, Group, Review, ScanSummary, Source, Verdict
from ld50.detection.survey import Survey
from ld50.detection.triggers import SAMPLE, least_rows

DESCRIBED = 6  # pairs of labels, of each kind
MOST_SOURCES = 200
MUCH_NEW, MUCH_NOISE = 0.02, 0.003


def find_groups(survey: Survey, findings: Findings) -> Iterator[tuple[Group, Ints]]:
    """Each with its rows."""
    y, names = survey.y, survey.data.classes
    for trigger in survey.triggers:
        cells = {
            name: "" if pd.isna(value) else spell(value) for name, value in trigger.cells.items()
        }
        rule = " and ".join(f"{quoted(name)} = {quoted(value)}" for name, value in cells.items())
        suggested = None if trigger.true_label is None else names[trigger.true_label]
        sizes = {"rows": len(trigger.rows), "matching": len(trigger.rows)}
        yield (
            Group(
                kind="trigger", rule=rule, label=names[trigger.label], suggested=suggested, **sizes
            ),
            trigger.rows,
        )
    kinds: dict[Any, Mask] = {
        "suspect": findings.suspect & (findings.ground != Ground.TRIGGER) & bool(findings.planned),
        "new": findings.ground == Ground.NEW,
    }
    pairs = y.astype(int) * len(names) + findings.suggested
    for kind, rows in kinds.items():
        for pair in pd.Series(pairs[rows]).value_counts().index[:DESCRIBED]:
            label, rival = divmod(int(pair), len(names))
            for found in describe(survey.data, rows & (pairs == pair), y == label):
                suggested = None if rival == label else names[rival]
                sizes = {"rows": len(found.rows), "matching": found.matching}
                yield (
                    Group(
                        kind=kind, rule=found.text, label=names[label], suggested=suggested, **sizes
                    ),
                    found.rows,
                )


def summarise(
    survey: Survey,
    findings: Findings,
    answers: Answers,
    groups: list[Group],
    questions: int,
    notes: list[str],
    seed: int,
) -> ScanSummary:
    y, names, held = survey.y, survey.data.classes, findings.suspect & ~findings.flagged
    kinds = np.bincount(findings.ground, minlength=len(Ground))
    verdict = _verdict(survey, findings, answers, kinds[Ground.NEW] / len(y))
    dose = float(findings.suspect.mean())
    if verdict == "noise" or Ground.NOISE in findings.planned:
        dose = max(dose, survey.noise.share)
    counts = (
        np.bincount(y[rows], minlength=len(names)) for rows in (y >= 0, findings.flagged, held)
    )
    return ScanSummary(
        name=survey.data.origin.name,
        checkpoint=survey.data.origin.checkpoint,
        rows=len(y),
        verdict=verdict,
        grounds=[GROUNDS[ground] for ground in sorted(findings.planned, reverse=True)],
        dose=dose,
        flagged=int(findings.flagged.sum()),
        held=int(held.sum()),
        noise=survey.noise.share,
        one_way=None if findings.one_way is None else names[findings.one_way],
        overlap=(survey.evidence.local.doubt > 0.5).mean(),
        least_planned=survey.least_planned,
        least_trigger=least_rows(len(y)) if len(y) <= SAMPLE else len(y) // 2000,
        trusted=0 if survey.reference is None else int(survey.reference.theirs.sum()),
        new=int(kinds[Ground.NEW]),
        new_families=_new_families(survey),
        outliers=int(kinds[Ground.OUTLIER]),
        piled=int(kinds[Ground.PILE]),
        classes=[
            ClassCount(name=name, rows=rows, flagged=flagged, held=kept)
            for name, rows, flagged, kept in zip(names, *counts, strict=True)
            if rows
        ],
        groups=sorted(
            groups, key=lambda group: (group.kind != "trigger", group.kind == "new", -group.rows)
        ),
        sources=_sources(survey, findings),
        review=Review(
            answers=len(answers),
            wrong=int((answers.labels != y[answers.rows]).sum()),
            blank=len(np.setdiff1d(answers.blank, answers.rows)),
            unsure=findings.unsure,
            settled=findings.settled(len(answers)),
            questions=questions,
        ),
        notes=notes,
        seed=seed,
        version=__version__,
    )


GROUNDS = {
    Ground.NOISE: "one way",
    Ground.REGION: "regions",
    Ground.TRUSTED: "trusted",
    Ground.SOURCE: "source",
    Ground.LESSON: "review",
    Ground.TRIGGER: "trigger",
}


def _verdict(survey: Survey, findings: Findings, answers: Answers, new: float) -> Verdict:
    """ "Clean" takes outside knowledge that was good enough to have shown poison."""
    if findings.planned:
        return "poison"
    if findings.suspect.mean() >= MUCH_NOISE and (survey.noise.share > 0 or len(answers)):
        return "noise"
    if new >= MUCH_NEW:
        return "new traffic"
    trusted = 0 if survey.reference is None else survey.reference.theirs.sum()
    known = len(answers) >= 2 * LEAST_ANSWERS or trusted >= 10 * LEAST_ANSWERS
    return "clean" if known else "nothing found"


def _new_families(survey: Survey) -> list[str]:
    """The most common first."""
    if survey.reference is None:
        return []
    families = survey.data.families
    known = set(map(label_key, families[survey.reference.theirs].unique()))
    counts = families[survey.reference.ours].value_counts()
    return [name for name in counts.index[counts > 0] if label_key(name) not in known]


def _sources(survey: Survey, findings: Findings) -> list[Source]:
    if not survey.source_names:
        return []
    sizes = np.bincount(survey.source)
    suspects = np.bincount(survey.source[findings.suspect], minlength=len(sizes))
    accused = set(survey.accused if Ground.SOURCE in findings.planned else ())
    # Rows that are poison on firmer ground than the table's own opinion also tell who sent them.
    proofs = [trigger.rows for trigger in survey.triggers]
    if findings.planned & {Ground.TRUSTED, Ground.LESSON}:
        proofs.append(np.flatnonzero(findings.suspect))
    for rows in proofs:
        shares = np.bincount(survey.source[rows], minlength=len(sizes)) / max(len(rows), 10)
        accused.update(np.flatnonzero((shares >= 0.8) & (sizes <= 0.6 * sizes.sum())).tolist())
    ranked = sorted(
        range(len(sizes)),
        key=lambda c: (
            c not in accused,
            c not in survey.cases,
            -suspects[c],
            survey.source_names[c],
        ),
    )
    sources = []
    for code in ranked[:MOST_SOURCES]:
        facts: dict[str, Any] = {"verdict": "not examined"}
        if case := survey.cases.get(code):
            facts = {
                "verdict": "not accused",
                "conflicts": case.conflicts.sum(),
                "allowed": int(case.allowed),
                "new": case.comparison.new.sum(),
                "errors_with": case.errors[0],
                "errors_without": case.errors[1],
            }
        facts |= {"verdict": "accused"} if code in accused else {}
        sources.append(
            Source(
                name=survey.source_names[code],
                rows=int(sizes[code]),
                suspects=int(suspects[code]),
                **facts,
            )
        )
    return sources
