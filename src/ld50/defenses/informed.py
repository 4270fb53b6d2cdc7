"""Defenses that use outside knowledge: trusted rows, or an analyst's answers."""

from dataclasses import replace

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveInt

from ld50.arrays import Ints
from ld50.data.dataset import Dataset
from ld50.data.edit import followed_by
from ld50.defenses.base import REMOVED, Defender, Defense, Sanitiser, without
from ld50.detection.findings import Ground, next_questions, weigh
from ld50.detection.review import Answers
from ld50.detection.survey import Survey
from ld50.errors import SettingError
from ld50.models.base import Fitted
from ld50.models.victim import Threshold

QUESTIONS = 50  # in a round
MOST_GROUPS, CANDIDATE_ROWS = 50, 5000


class Scanning(Sanitiser):
    """Remove what `ld50 scan` flags; with trusted rows or `answers`, relabel it.

    In a study, a simulated analyst gives that many true labels, in rounds of 50.
    """

    name = "scan"
    uses_trusted = True
    fits = 4

    answers: NonNegativeInt = 0

    @property
    def questions(self) -> int:
        return self.answers

    def clean(self, defender: Defender) -> Ints:
        data, y, trusted, seed = defender.data, defender.y, defender.trusted, defender.seed
        if trusted is not None:
            data = data.shared(
                ("and trusted", id(trusted)), lambda: followed_by(defender.data, trusted)
            )
        survey = Survey.of(data, y, np.arange(len(data)) >= len(y), seed, defender.jobs)
        answers = Answers()
        found = weigh(survey, answers, seed)
        for start in range(0, self.answers, QUESTIONS):
            assert defender.ask is not None
            asked = next_questions(survey, found, min(QUESTIONS, self.answers - start), seed)
            answers = answers.extended(asked, defender.ask(asked))
            found = weigh(survey, answers, seed)
        if trusted is None and not len(answers):
            return without(y, found.flagged)
        labels = np.where(found.flagged, found.suggested, y)
        return without(
            labels,
            found.flagged & ((found.ground == Ground.TRIGGER) | (labels >= defender.classes)),
        )


class Roni(Sanitiser):
    """Reject each source, or batch of rows, that makes the model worse on trusted rows.

    Reject on negative impact (Nelson et al., 2008). The victim is fitted on half of the trusted
    rows, with the group and without, and scored on the other half by the Brier score; then the
    halves swap. It misses backdoors, and poison that only acts jointly.
    """

    name = "roni"
    needs_trusted = uses_trusted = True
    fits = 3

    batches: PositiveInt = 20  # runs of consecutive rows, for a table with no --source
    tolerance: float = 0.01  # the rise of the score that is let pass

    def clean(self, defender: Defender) -> Ints:
        trusted, rng, groups = defender.trusted, defender.rng, self._groups(defender.data)
        assert trusted is not None
        half = np.argsort(np.lexsort([rng.random(len(trusted)), trusted.y])) % 2 == 0
        sides = [(trusted.take(side), trusted.take(~side)) for side in (half, ~half)]

        def loss(rows: Ints) -> float:
            labels = np.full(len(defender.y), REMOVED)
            labels[rows] = defender.y[rows]
            errors = [
                defender.fit(labels, base).predict(held).chances - np.eye(defender.classes)[held.y]
                for base, held in sides
            ]
            return float(np.square(np.vstack(errors)).sum(axis=1).mean() / 2)

        limit = loss(np.empty(0, int)) + self.tolerance
        harmful = [
            group
            for group in np.unique(groups)
            if loss(rng.permutation(np.flatnonzero(groups == group))[:CANDIDATE_ROWS]) > limit
        ]
        return without(defender.y, np.isin(groups, harmful))

    def _groups(self, data: Dataset) -> Ints:
        """Past 50 sources, the smallest are judged together."""
        for column in data.schema.having("source"):
            codes = pd.factorize(data.table[column.name], use_na_sentinel=False)[0]
            return np.argsort(np.argsort(-np.bincount(codes), kind="stable"))[codes].clip(
                max=MOST_GROUPS
            )
        return np.arange(len(data)) * self.batches // len(data)


class Tuning(Defense):
    """Tune the decision threshold on trusted rows, for the Matthews correlation or for `fpr`.

    It undoes poison that shifts all scores, and not poison that reorders them.
    """

    name = "threshold"
    needs_trusted = uses_trusted = True

    fpr: float | None = Field(default=None, ge=0, lt=1)

    def check(self, train: Dataset) -> None:
        if len(train.classes) != 2:
            raise SettingError("The defense 'threshold' needs two classes. Give --benign.")

    def fit(self, defender: Defender) -> Fitted:
        trusted = defender.trusted
        assert trusted is not None
        fitted = replace(defender, victim=replace(defender.victim, threshold=None)).fit(defender.y)
        scores = fitted.predict(replace(trusted)).positive
        if self.fpr is not None:
            return Threshold(self.fpr, tuned=True).tune(scores[trusted.y == 0]).fixed(fitted)
        levels, level = np.unique(scores, return_inverse=True)
        if len(levels) < 2:
            return fitted
        quiet, missed = (
            np.bincount(level, trusted.y == label, len(levels)).cumsum() for label in (0, 1)
        )
        below = (quiet + missed)[:-1]
        correlation = (quiet[:-1] * missed[-1] - missed[:-1] * quiet[-1]) / np.sqrt(
            below * (len(scores) - below)
        )
        best = int(correlation.argmax())
        return Threshold(0, True, float(levels[best : best + 2].mean())).fixed(fitted)
