"""Weigh a survey and the answers so far: a score and a flag for each row, and what was found."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy.special import expit, logit

from ld50.arrays import Floats, Ints, Mask
from ld50.detection.noise import ONE_WAY, ONE_WAY_FLOOR
from ld50.detection.review import Answers, learn, questions
from ld50.detection.survey import Survey

RARE, RARE_ROWS = 20, 30  # a class is rare below a twentieth of the largest, or so many rows
LEAST_ANSWERS = 100
GLARING = 12.0  # odds
FORETOLD = 3  # answers that must bear each other out before they speak for other rows
CONFIRMED = 5  # wrong labels that review must find in a rare class before it is thinned


class Ground(IntEnum):
    """What weighs most against a suspect, and what there is to say of any other row."""

    NOISE, REGION, TRUSTED, SOURCE, LESSON, ANSWERED, TRIGGER = range(7)
    NONE, VOUCHED, CONFIRMED, NEW, OUTLIER, PILE = range(7, 13)


@dataclass(frozen=True)
class Findings:
    score: Floats  # from 0.5 up, a suspect
    flagged: Mask  # suspects, but for those of a rare class
    suggested: Ints
    ground: Ints
    worth: Floats  # of asking for its true label
    planned: frozenset[Ground]  # the grounds on which the table holds planned poison
    one_way: int | None  # the class that scattered flips were taken from
    unsure: int  # rows that the answers leave in doubt

    @property
    def suspect(self) -> Mask:
        return self.score >= 0.5

    def settled(self, answers: int) -> bool:
        """More answers would each settle little but their own row."""
        few = self.unsure <= max(0.0005 * len(self.score), 0.01 * self.suspect.sum())
        if Ground.LESSON in self.planned:
            return few and answers >= LEAST_ANSWERS
        return answers >= min(2 * LEAST_ANSWERS, len(self.score)) or not self.worth.any()


def weigh(survey: Survey, answers: Answers, seed: int = 0) -> Findings:
    y, planned = survey.y, _planned(survey)
    odds, rivals, signs = _suspicions(survey)
    total = odds.sum(axis=0) + 0.02 * (survey.regions.outlying > 1)
    chance, worth = total / (1 + total), 0.03 + total / (1 + total)
    counted = np.array([ground in planned for ground in list(Ground)[: len(odds)]])
    noisy = survey.noise.plain(survey.evidence.local)
    if survey.accused:
        noisy &= np.isin(survey.source, survey.accused)
    if Ground.REGION in planned:  # beside glaring poison, mildly odd regions are honest ones
        odds[Ground.REGION] /= max(1, np.median(odds[Ground.REGION, survey.contradicted]) / GLARING)
    suspect = noisy | (odds[counted].sum(axis=0) > 1)
    counted[Ground.NOISE] = True
    ground = np.where(suspect, (odds * counted[:, None]).argmax(axis=0), odds.argmax(axis=0))
    suggested, wrong = rivals[ground, np.arange(len(y))], answers.labels != y[answers.rows]
    one_way = survey.noise.one_way
    if len(answers):
        known = np.column_stack([logit(chance.clip(1e-4, 1 - 1e-4)), *signs])
        lesson = learn(survey.space, y, survey.classes, known, answers, np.random.default_rng(seed))
        chance, worth, taught = lesson.chance, lesson.doubt + 1e-4, lesson.foretold >= FORETOLD
        ground[~suspect] = Ground.LESSON
        before, suspect = suspect.sum(), (chance > 0.5) & (suspect | taught)
        suggested = np.where(ground == Ground.LESSON, lesson.rival, suggested)
        suspect[answers.rows], suggested[answers.rows] = wrong, answers.labels
        ground[answers.rows] = Ground.ANSWERED
        planned = _borne_out(
            survey, planned if suspect.sum() > before / 4 else set(), suspect, taught
        )
        if taught and one_way is None and (one_way := _one_way(survey, suspect)) is not None:
            planned |= {Ground.NOISE}
    for trigger in survey.triggers:
        chance[trigger.rows], suspect[trigger.rows], worth[trigger.rows] = 1, True, 1e-4
        ground[trigger.rows] = Ground.TRIGGER
        suggested[trigger.rows] = (
            trigger.label if trigger.true_label is None else trigger.true_label
        )
        planned |= {Ground.TRIGGER}
    chance[survey.trusted], suspect[survey.trusted] = 0, False
    held = suspect & _protected(survey, answers.rows[wrong])
    worth = np.where(held, worth.max() * 5, worth) * _askable(survey, answers)
    ground = np.where(suspect, ground, _innocent(survey, answers.rows))
    unsure = int((np.abs(chance - 0.5) < 0.3).sum())
    score = (suspect + chance.clip(0, 0.999)) / 2
    return Findings(
        score,
        suspect & ~held,
        np.where(suspect, suggested, y),
        ground,
        worth,
        frozenset(planned),
        one_way if Ground.NOISE in planned else None,
        unsure,
    )


def next_questions(survey: Survey, findings: Findings, count: int, seed: int) -> Ints:
    return questions(survey.space, survey.y, findings.worth, count, np.random.default_rng(seed))


def _planned(survey: Survey) -> set[Ground]:
    """Honest tables have regions that the rest contradicts, so it takes many such rows.

    A region that trusted rows can judge is left to them.
    """
    contradicted = survey.contradicted & ~survey.trusted
    if survey.reference is not None:
        contradicted &= survey.leeway > 0.25
    found = {
        Ground.NOISE: survey.noise.one_way is not None,
        Ground.REGION: contradicted.mean() > survey.least_planned,
        Ground.TRUSTED: survey.against_trusted().any(),
        Ground.SOURCE: bool(survey.accused),
    }
    return {ground for ground, present in found.items() if present}


def _suspicions(survey: Survey) -> tuple[Floats, Ints, list[Floats]]:
    """(grounds, rows): the odds and the other class by each ground; and the signs for review."""
    local, wide, y = survey.evidence.local, survey.evidence.wide, survey.y
    odds, rivals = np.zeros((4, len(y))), np.array([local.rival, *[wide.rival] * 3])
    signs = [local.doubt, wide.doubt]
    odds[Ground.NOISE] = survey.noise.odds(local)
    # In a noisy table, the teachers' doubt is mostly the same noise.
    odds[Ground.REGION] = survey.evidence.planned_odds(y) / (1 + 100 * survey.noise.share)
    odds[Ground.REGION] *= 1 + survey.regions.piled.clip(0, 2)
    if survey.reference is not None:
        opinion, odds[Ground.TRUSTED] = survey.outside(survey.reference)
        rivals[Ground.TRUSTED] = opinion.rival
        odds[Ground.REGION] *= survey.leeway
        signs.append(opinion.doubt)
    if survey.accused:
        blamed = np.isin(survey.source, survey.accused)
        odds[:, ~blamed] /= 30
        for code in survey.accused:
            opinion, own = survey.cases[code].comparison.opinion, survey.source == code
            rate = survey.cases[code].conflicts.sum() / own.sum()
            judged = own & ~survey.cases[code].comparison.new
            odds[Ground.SOURCE, judged] = 2 * rate * opinion.odds[judged] ** 2
            odds[Ground.REGION, judged] *= np.minimum(opinion.odds[judged], 1)
            rivals[Ground.SOURCE, own] = opinion.rival[own]
        signs.append(expit(np.log(odds[Ground.SOURCE] + 1e-3)))
    return odds, rivals, [logit(sign.clip(0.01, 0.99)) for sign in signs]


def _borne_out(survey: Survey, planned: set[Ground], suspect: Mask, taught: bool) -> set[Ground]:
    """Answers can show planned flips that the survey missed, and can clear what it suspected."""
    together = (suspect & survey.shared).sum()
    shown = taught and together > max(suspect.sum() / 3, 0.002 * len(suspect))
    return planned | {Ground.LESSON} if shown else planned


def _one_way(survey: Survey, wrong: Mask) -> int | None:
    if survey.classes != 2:
        return None
    truth = survey.y ^ wrong
    lost, sizes = np.bincount(truth[wrong], minlength=2), np.bincount(truth, minlength=2).clip(1)
    label = int((lost / sizes).argmax())
    back = (lost[1 - label] + 1) / sizes[1 - label]
    return label if lost[label] / sizes[label] >= max(ONE_WAY_FLOOR, ONE_WAY * back) else None


def _protected(survey: Survey, confirmed: Ints) -> Mask:
    counts = np.bincount(survey.y, minlength=survey.classes)
    rare = counts < max(counts.max() / RARE, RARE_ROWS)
    rare &= np.bincount(survey.y[confirmed], minlength=survey.classes) < CONFIRMED
    protected = rare[survey.y]
    protected[confirmed] = False
    return protected


def _askable(survey: Survey, answers: Answers) -> np.ndarray:
    """Equal rows with one label are one question, which stands for them all."""
    kinds = survey.data.row_hashes()[: len(survey.y)] + survey.y.astype(np.uint64)
    _, first, kind, sizes = np.unique(
        kinds, return_index=True, return_inverse=True, return_counts=True
    )
    sizes[kind[np.concatenate([answers.rows, answers.blank, np.flatnonzero(survey.trusted)])]] = 0
    return np.bincount(first, sizes, len(kinds))


def _innocent(survey: Survey, answered: Ints) -> Ints:
    ground = np.full(len(survey.y), Ground.NONE)
    ground[survey.regions.outlying > 1] = Ground.OUTLIER
    ground[survey.regions.piled > 1] = Ground.PILE
    if survey.reference is not None:
        ground[survey.reference.new[: len(ground)]] = Ground.NEW
    ground[answered], ground[survey.trusted] = Ground.CONFIRMED, Ground.VOUCHED
    return ground
