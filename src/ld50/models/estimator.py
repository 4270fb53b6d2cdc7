"""The user's own classifier or Pipeline as a model under test."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ld50.arrays import Ints
from ld50.data.dataset import Dataset
from ld50.data.encode import Encoder
from ld50.data.labels import label_key
from ld50.diagnostics import Diagnostic
from ld50.errors import ModelError, SettingError, listing
from ld50.models.base import Fitted, Model, Portable, Prediction, Predictor
from ld50.models.classic import predict_with
from ld50.models.estimator_inspection import check_refittable, find_named_labels, iterate_estimators

LIBRARIES = ("sklearn.", "xgboost.", "lightgbm.")


class Estimator(Model):
    """A scikit-learn-compatible classifier. Each trial fits a clone, never the original.

    It gets the table's own columns. `encode=True` puts the usual preprocessing in front; the
    default does so only for a library's bare classifier, on cells that it would refuse.
    """

    name = "estimator"
    threaded = False

    estimator: Any
    called: str
    encode: bool | None = None

    def __init__(self, estimator: Any, name: str | None = None, encode: bool | None = None) -> None:
        if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
            raise SettingError(
                f"{name or type(estimator).__name__} is not a classifier: it needs fit and predict."
            )
        called = name or type(_last_step(estimator)[1]).__name__
        super().__init__(**{"estimator": estimator, "called": called, "encode": encode})

    @property
    def title(self) -> str:
        return self.called

    def fit(self, train: Dataset, labels: Ints, seeds: Sequence[int]) -> list[Fitted]:
        return [self._fit_one(train, y, seed) for y, seed in zip(labels, seeds, strict=True)]

    def check(self, train: Dataset) -> None:
        check_refittable(self.estimator, self.title)
        unasked = [c for c in train.schema.having("ignored") if not c.reason.startswith("named by")]
        if unasked and self._picks_by_position(train):
            raise SettingError(
                f"{self.title} may pick columns by position, but ld50 leaves out "
                f"{listing(f'{c.name} ({c.reason})' for c in unasked)}, which moves the others. "
                "Name each such column in keep, or in drop."
            )

    def _picks_by_position(self, train: Dataset) -> bool:
        if train.origin.array and not self._is_bare:
            return True
        parts = (self.estimator, *_parameters(self.estimator).values())
        picks = [step[2] for part in parts for step in getattr(part, "transformers", ())]
        return any(
            isinstance(pick, slice) or np.asarray(pick).dtype.kind in "iub" for pick in picks
        )

    @property
    def _is_bare(self) -> bool:
        """A library's classifier, with no preprocessing of its own."""
        return type(self.estimator).__module__.startswith(LIBRARIES) and not _has_steps(
            self.estimator
        )

    def encodes(self, train: Dataset) -> bool:
        if self.encode is not None:
            return self.encode
        if not self._is_bare:
            return False
        from sklearn.utils import get_tags

        frame = train.original()
        if train.origin.array:
            return bool(frame.dtype.kind in "OU")
        gaps = not get_tags(self.estimator).input_tags.allow_nan and frame.isna().any(axis=None)
        return bool(gaps or frame.select_dtypes(["object", "string"]).shape[1])

    def _fit_one(self, train: Dataset, y: Ints, seed: int) -> Fitted:
        view = Encoder.of(train).dense if self.encodes(train) else Dataset.original
        own_labels = _get_own_labels(self.estimator, train)
        values = _label_values(train, y) if own_labels is None else own_labels
        model = self._clone(train, values, seed)
        weights = {} if train.weights is None else {_last_step(model)[0]: train.weights}
        np.random.seed(seed)  # for code that draws from the global generator
        model.fit(view(train).copy(), values[y], **weights)
        _check_searches(model)
        settings = {} if own_labels is None else {"own_labels": True}

        def export() -> Portable:
            import skops.io

            stored = np.frombuffer(skops.io.dumps(model), np.uint8)
            encoder = Encoder.of(train) if self.encodes(train) else None
            return Portable(self.name, {"skops": stored, "values": values}, settings, encoder)

        return Fitted(_predictor(model, view, values, own_labels is not None), export=export)

    @staticmethod
    def restore(saved: Portable) -> Predictor:
        """It builds objects of the `foreign_types`, so the caller must have asked about those."""
        import skops.io

        model = skops.io.loads(saved.arrays["skops"].tobytes(), trusted=foreign_types(saved))
        view = saved.dense if saved.encoder else Dataset.original
        return _predictor(model, view, saved.arrays["values"], "own_labels" in saved.settings)

    def _clone(self, train: Dataset, values: np.ndarray, seed: int) -> Any:
        """One core, the trial's seed, and settings that name classes respelled as `values`."""
        from sklearn.base import clone

        model = clone(self.estimator, safe=False)
        numbers = dict(zip(map(label_key, train.classes), values.tolist(), strict=True))
        changes: dict[str, Any] = {}
        for key, value in _parameters(model).items():
            match key.rpartition("__")[2]:
                case "random_state":
                    changes[key] = seed
                case "n_jobs" if value is not None or "lightgbm" in _owner(model, key):
                    changes[key] = 1
                case "class_weight" | "pos_label" | "param_grid" | "param_distributions" if value:
                    changes[key] = _respelled(key, value, numbers)
        if changes:
            model.set_params(**changes)
        return model


def foreign_types(saved: Portable) -> list[str]:
    """The classes and functions in a user's model that skops does not know to be harmless."""
    import skops.io

    return list(skops.io.get_untrusted_types(data=saved.arrays["skops"].tobytes()))


def _predictor(
    model: Any, view: Callable[[Dataset], Any], values: np.ndarray, are_own_labels: bool
) -> Predictor:
    codes = {v: code for code, v in enumerate(values.tolist()) if are_own_labels or v >= 0}
    seen = np.array([codes[value] for value in getattr(model, "classes_", sorted(codes))])

    def predict(rows: Dataset) -> Prediction:
        predictions = np.asarray(model.predict(view(rows).copy())).ravel()
        if len(predictions) != len(rows) or not np.isin(predictions, list(codes)).all():
            message = (
                t"predict() must return, for each row, one of the labels given to fit(): "
                t"{sorted(codes)}."
            )
            raise ModelError(Diagnostic("invalid-prediction", message))
        indices = np.searchsorted(sorted(codes), predictions.astype(values.dtype))
        labels = np.array([codes[value] for value in sorted(codes)])[indices]
        if not (hasattr(model, "predict_proba") or hasattr(model, "decision_function")):
            return Prediction(labels, np.eye(len(values))[labels], probabilistic=False)
        # predict() decides, so a threshold that is built into the model holds.
        return replace(predict_with(model, view(rows).copy(), seen, len(values)), labels=labels)

    return predict


def _respelled(key: str, value: Any, numbers: dict[str, int]) -> Any:
    """A setting, or a grid of settings, with numbers for the names of classes."""
    setting = key.rpartition("__")[2]
    if isinstance(value, list | tuple):
        return [_respelled(key, item, numbers) for item in value]
    if isinstance(value, dict) and setting == "class_weight":
        return {numbers.get(label_key(name), name): weight for name, weight in value.items()}
    if isinstance(value, dict) and setting.startswith("param_"):
        named = ("class_weight", "pos_label")
        return {k: _respelled(k, v, numbers) if k.endswith(named) else v for k, v in value.items()}
    return numbers.get(label_key(value), value) if setting == "pos_label" else value


def _get_own_labels(estimator: Any, train: Dataset) -> np.ndarray | None:
    """Return the classes as the estimator spells them, if a scorer or a sampler names any."""
    named = find_named_labels(estimator, train.classes)
    if not named:
        return None
    if any(isinstance(label, str) for label in named.values()):
        return np.array([str(named.get(name, name)) for name in train.classes])
    keys = list(map(label_key, train.classes))
    if set(keys) == {"true", "false"}:
        return np.array([key == "true" for key in keys])
    are_integers = all(key.lstrip("-").isdecimal() for key in keys)
    return np.array(list(map(int, keys))) if are_integers else None


def _check_searches(model: Any) -> None:
    """Refuse a search whose scorer always failed: it silently keeps its first candidate."""
    for part in iterate_estimators(model):
        if isinstance(score := getattr(part, "best_score_", None), float) and np.isnan(score):
            message = (
                t"the scorer of its {type(part).__name__} gave no score for any candidate. Set "
                t"error_score='raise' to see why."
            )
            raise ModelError(Diagnostic("failed-search", message))


def _label_values(train: Dataset, y: Ints) -> Ints:
    """What the estimator sees for each class: 0, 1, 2... with no gaps, which XGBoost demands.

    Labels that are such numbers already keep their values. A class with no rows gets -1.
    """
    present = np.flatnonzero(np.bincount(y))
    names = [train.classes[code] for code in present]
    own = sorted(names) == sorted(map(str, range(len(names))))
    values = np.full(len(train.classes), -1)
    values[present] = list(map(int, names)) if own else np.arange(len(names))
    return values


def _parameters(model: Any) -> dict[str, Any]:
    return model.get_params() if hasattr(model, "get_params") else {}


def _owner(model: Any, key: str) -> str:
    """The module of the step that has this parameter."""
    return type(_parameters(model).get(key.rpartition("__")[0], model)).__module__


def _has_steps(model: Any) -> bool:
    return any(hasattr(part, "steps") for part in (model, *_parameters(model).values()))


def _last_step(model: Any) -> tuple[str, Any]:
    """The classifier at the end of any Pipelines, and the keyword that hands it row weights."""
    prefix = ""
    if hasattr(getattr(model, "estimator", None), "steps") and hasattr(model, "refit"):
        model = model.estimator  # a search hands keywords on to its Pipeline
    while hasattr(model, "steps"):
        step, model = model.steps[-1]
        prefix += f"{step}__"
    return f"{prefix}sample_weight", model
