"""scikit-learn's tree, forest and SVC, on one shared matrix."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from pydantic import ConfigDict

from ld50.arrays import Floats, Ints
from ld50.data.dataset import Dataset
from ld50.data.encode import Encoder
from ld50.errors import SettingError, choices
from ld50.models.base import (
    LEAST_CHANCE,
    Fitted,
    Portable,
    Prediction,
    Predictor,
    WeightedModel,
    cells,
)
from ld50.models.folding import Folding
from ld50.models.trees import tree_arrays, tree_chances
from ld50.models.vectors import is_plain, vector_parts, vector_scores

KERNEL_MEGABYTES = 1000


class LibraryModel(WeightedModel):
    """Any setting of the library's own classifier passes through."""

    model_config = ConfigDict(extra="allow")

    @abstractmethod
    def classifier(self) -> Any:
        """The library's classifier, with its defaults."""

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    def check(self, train: Dataset) -> None:
        super().check(train)
        valid = self.classifier().get_params()
        for key in self.settings.keys() - valid.keys():
            raise SettingError(f"'{self.name}' has no setting '{key}'. {choices(key, valid)}")


class SklearnModel(LibraryModel):
    def fit(self, train: Dataset, labels: Ints, seeds: Sequence[int]) -> list[Fitted]:
        return [self._fit_one(train, y, seed) for y, seed in zip(labels, seeds, strict=True)]

    def _fit_one(self, train: Dataset, y: Ints, seed: int) -> Fitted:
        encoder, count = Encoder.of(train), len(train.classes)
        model = self.classifier().set_params(**{"random_state": seed} | self.settings)
        rows, y, weights = self.targets(train, y)
        matrix = encoder.dense(rows)
        if rows is not train and weights is not None:
            model.set_params(**self.scale(train, model))
            kept = weights > 0
            matrix, y, weights = matrix[kept], y[kept], weights[kept]
        model.fit(matrix, y, sample_weight=weights)
        bagged = getattr(model, "bootstrap", False)
        return Fitted(
            self.predictor(model, encoder, count),
            partial(_out_of_bag, model, encoder.dense(train), count) if bagged else None,
            export=partial(self.export, model, encoder, count),
        )

    def predictor(self, model: Any, encoder: Encoder, classes: int) -> Predictor:
        return lambda rows: predict_with(model, encoder.dense(rows), model.classes_, classes)

    def scale(self, train: Dataset, model: Any) -> dict[str, Any]:
        """Settings that the library would take from the rows, without their weights."""
        return {}

    def export(self, model: Any, encoder: Encoder, classes: int) -> Portable:
        return Portable(self.name, tree_arrays(model, classes), encoder=encoder)

    @staticmethod
    def restore(saved: Portable) -> Predictor:
        return lambda rows: Prediction.of_chances(tree_chances(saved.arrays, saved.dense(rows)))


class Tree(SklearnModel):
    """scikit-learn's decision tree."""

    name = "tree"

    def classifier(self) -> Any:
        from sklearn.tree import DecisionTreeClassifier

        return DecisionTreeClassifier()

    def folding(self, train: Dataset) -> Folding | None:
        """Other settings count rows."""
        return Folding.of(train) if self.settings.keys() <= {"max_depth", "criterion"} else None

    def seconds(self, train: Dataset) -> float:
        return 0.003 + 5e-7 * cells(train)


class Forest(SklearnModel):
    """scikit-learn's random forest."""

    name = "forest"
    threaded = False  # on small tables, most of its time is spent in Python
    quicker = "xgboost"

    def classifier(self) -> Any:
        from sklearn.ensemble import RandomForestClassifier

        return RandomForestClassifier()

    def seconds(self, train: Dataset) -> float:
        return (0.0015 + 5e-8 * cells(train)) * float(self.settings.get("n_estimators", 100))


class SVC(SklearnModel):
    """scikit-learn's exact SVC, with an RBF kernel."""

    name = "svc"
    quicker = "svc-fast"

    def classifier(self) -> Any:
        from sklearn.svm import SVC

        return SVC(cache_size=KERNEL_MEGABYTES)

    def folding(self, train: Dataset) -> Folding | None:
        return None if self.seeded else Folding.of(train)

    def scale(self, train: Dataset, model: Any) -> dict[str, Any]:
        points = Encoder.of(train).dense(train)
        spread = points.shape[1] * float(points.var(dtype=float))
        return {"gamma": 1 / (spread or 1)} if model.gamma == "scale" else {}

    def predictor(self, model: Any, encoder: Encoder, classes: int) -> Predictor:
        """Matrix products give the library's scores several times sooner than it does."""
        if not is_plain(model):
            return super().predictor(model, encoder, classes)
        return self.restore(self.export(model, encoder, classes))

    def export(self, model: Any, encoder: Encoder, classes: int) -> Portable:
        arrays, kernel = vector_parts(model)
        return Portable(self.name, arrays, kernel | {"classes": classes}, encoder)

    @staticmethod
    def restore(saved: Portable) -> Predictor:
        return lambda rows: _decided(
            vector_scores(saved.arrays, saved.settings, saved.dense(rows)),
            saved.arrays["seen"],
            saved.settings["classes"],
        )

    def seconds(self, train: Dataset) -> float:
        # Flipped rows become support vectors, so poison makes it quadratic.
        return 0.003 + 2e-9 * len(train) * cells(train)

    @property
    def seeded(self) -> bool:
        return bool(self.settings.get("probability"))


def predict_with(model: Any, rows: Any, seen: Ints, count: int) -> Prediction:
    """A scikit-learn classifier's scores, with columns for the classes that it never saw."""
    if hasattr(model, "predict_proba"):
        chances = np.zeros((len(rows), count))
        chances[:, seen] = model.predict_proba(rows)
        return Prediction.of_chances(chances)
    return _decided(model.decision_function(rows), seen, count)


def _decided(values: Floats, seen: Ints, count: int) -> Prediction:
    partial_scores = Prediction.of_scores(values).scores
    scores = np.full((len(values), count), partial_scores.min() + np.log(LEAST_CHANCE))
    scores[:, seen] = partial_scores
    return Prediction.of_scores(scores, probabilistic=False)


def _out_of_bag(forest: Any, matrix: Floats, count: int) -> Prediction:
    votes = np.zeros((len(matrix), count))
    for tree, drawn in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        unseen = np.flatnonzero(np.bincount(drawn, minlength=len(matrix)) == 0)
        votes[np.ix_(unseen, forest.classes_)] += tree.predict_proba(matrix[unseen])
    return Prediction.of_chances(votes / np.maximum(votes.sum(axis=1, keepdims=True), 1))
