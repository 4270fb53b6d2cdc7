"""A model as it is deployed: with its feature selection and its decision threshold."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ld50.arrays import Floats, Ints
from ld50.data.dataset import Dataset
from ld50.data.ordinal import Ordinal
from ld50.data.selection import Selection, keeping
from ld50.diagnostics import Diagnostic
from ld50.errors import ModelError, SettingError
from ld50.models.base import Fitted, Model, Portable, Prediction, Predictor
from ld50.models.cross_fitting import score_negatives_out_of_fold
from ld50.units import parse_share

TARGET_FALSE_POSITIVE_COUNT = 100  # among the tuning rows, for a relative error of 10%
MIN_DISTINCT_FRACTION = 0.99


@dataclass(frozen=True)
class Threshold:
    """A fixed probability (or decision value), or a false-positive rate to tune for."""

    value: float
    tuned: bool = False
    cut: float | None = None  # once tuned: the score above which a row is positive

    @staticmethod
    def parse(given: str | float) -> Threshold:
        text = str(given).strip().lower()
        tuned = text.startswith("fpr=")
        value = parse_share(text.removeprefix("fpr="))
        if value is None or (tuned and not 0 <= value < 1):
            raise SettingError(f"--threshold {given}: give a value such as 0.3, or fpr=0.1%.")
        return Threshold(value, tuned)

    def tune(self, negatives: Floats) -> Threshold:
        """Set the cut that a new negative row exceeds with a probability of at most `value`."""
        rank = min(len(negatives), math.ceil((len(negatives) + 1) * (1 - self.value) - 1e-9))
        return replace(self, cut=float(np.sort(negatives)[rank - 1]))

    def fixed(self, fitted: Fitted) -> Fitted:
        def export() -> Portable:
            return Portable("threshold", {}, vars(self), members=(fitted.exported(),))

        return replace(fitted, predict=self.behind(fitted.predict), export=export)

    def behind(self, scorer: Predictor) -> Predictor:
        def predict(rows: Dataset) -> Prediction:
            said = scorer(rows)
            alarms = self._reached(said) if self.cut is None else said.positive > self.cut
            return replace(said, labels=alarms.astype(int))

        return predict

    def _reached(self, said: Prediction) -> np.ndarray:
        if not said.probabilistic:
            return said.positive >= self.value
        if not 0 < self.value < 1:
            raise ModelError(
                Diagnostic(
                    "invalid-threshold",
                    t"it gives probabilities, so --threshold {self.value:g} must be in (0, 1).",
                )
            )
        return said.chances[:, 1] >= self.value - 1e-12  # 30 votes of 100 reach 0.3


@dataclass(frozen=True)
class Victim:
    model: Model
    threshold: Threshold | None = None
    selection: Selection | None = None
    ordinal: bool = False  # it gets categories as codes

    def check(self, train: Dataset) -> None:
        if self.threshold and len(train.classes) != 2:
            raise SettingError(
                "--threshold needs two classes. Name the negative one with --benign."
            )
        if self.selection:
            self.selection.check(train)
        self.model.check(train)

    def fit(self, train: Dataset, labels: Ints, seeds: Sequence[int]) -> list[Fitted]:
        """Poison can leave one class only. Libraries refuse that; the model then always says it."""
        varied = [i for i, y in enumerate(labels) if y.min() < y.max()]
        fits = self._fit(train, labels[varied], [seeds[i] for i in varied]) if varied else []
        if self.threshold and fits:
            thresholds = self._tune_thresholds(
                self.threshold, fits, train, labels[varied], [seeds[i] for i in varied]
            )
            fits = [cut.fixed(fitted) for cut, fitted in zip(thresholds, fits, strict=True)]
        found = dict(zip(varied, fits, strict=True))
        return [found.get(i) or constant(y[0], len(train.classes)) for i, y in enumerate(labels)]

    def _tune_thresholds(
        self,
        threshold: Threshold,
        fits: list[Fitted],
        train: Dataset,
        labels: Ints,
        seeds: Sequence[int],
    ) -> list[Threshold]:
        """Tune on out-of-sample scores under the poisoned labels, as the victim would."""
        if not threshold.tuned:
            return [threshold] * len(fits)
        scores: list[Floats] = [np.empty(0)] * len(fits)
        # A row's duplicates are in the bags that leave it out.
        if not fits[0].out_of_bag or len(
            np.unique(train.row_hashes())
        ) < MIN_DISTINCT_FRACTION * len(train):
            target_count = TARGET_FALSE_POSITIVE_COUNT / max(threshold.value, 1e-9)
            scores = score_negatives_out_of_fold(self._fit, train, labels, seeds, target_count)
        # Without scores, use the out-of-bag ones. A table too small for folds has neither.
        return [
            threshold.tune(
                held_out if len(held_out) else fitted.on_training_rows(train).positive[y == 0]
            )
            for held_out, fitted, y in zip(scores, fits, labels, strict=True)
        ]

    def _fit(self, train: Dataset, labels: Ints, seeds: Sequence[int]) -> list[Fitted]:
        """Features are selected on the poisoned labels. Fits with the same features go together."""
        if self.ordinal:
            coded = Ordinal.of(train).coded
            fits = replace(self, ordinal=False)._fit(coded(train), labels, seeds)
            return [_behind(coded, fitted) for fitted in fits]
        if self.selection is None:
            return self.model.fit(train, labels, seeds)
        chosen = [self.selection.choose(train, y) for y in labels]
        found: dict[int, Fitted] = {}
        for features in dict.fromkeys(chosen):
            group = [i for i, each in enumerate(chosen) if each == features]
            fits = self.model.fit(
                keeping(train, features), labels[group], [seeds[i] for i in group]
            )
            view = partial(keeping, features=features)
            found |= {i: _behind(view, fitted) for i, fitted in zip(group, fits, strict=True)}
        return [found[i] for i in range(len(labels))]


def _behind(view: Callable[[Dataset], Dataset], fitted: Fitted) -> Fitted:
    return replace(fitted, network=None, predict=lambda rows: fitted.predict(view(rows)))


def constant(label: int, count: int) -> Fitted:
    return Fitted(
        lambda rows: Prediction.of_chances(np.eye(count)[np.full(len(rows), label)]),
        export=lambda: Portable("constant", {}, {"label": int(label), "count": count}),
    )
