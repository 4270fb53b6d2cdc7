"""Any defense as a scikit-learn classifier."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from ld50.api.arguments import load_beside, load_data, victims
from ld50.component import build
from ld50.data.align import Template
from ld50.data.labels import label_key
from ld50.data.numbers import MISSING
from ld50.data.read import read_untyped
from ld50.defenses.base import REMOVED, Defender, Sanitiser
from ld50.defenses.ensembles import Ensemble
from ld50.defenses.modelfile import restore
from ld50.defenses.registry import resolve_defense
from ld50.errors import DataError, SettingError, choices
from ld50.models.base import Fitted, Prediction


class DefendedClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`estimator` (a classifier, or a built-in's name) trained behind `defense`.

    Rows are filtered in `fit` only. A defense's settings are nested parameters, such as
    `defense__k`. After `fit`, `kept_` marks the rows that were used, under their `labels_`.
    """

    def __init__(
        self,
        estimator: Any = "logistic",
        defense: Any = "scan",
        source: str | None = None,
        random_state: int = 0,
    ) -> None:
        self.estimator = estimator
        self.defense = defense
        self.source = source
        self.random_state = random_state

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        own = dict(resolve_defense(self.defense)) if deep else {}
        return super().get_params(deep) | {f"defense__{key}": value for key, value in own.items()}

    def set_params(self, **params: Any) -> DefendedClassifier:
        nested = {key: params.pop(key) for key in list(params) if key.startswith("defense__")}
        super().set_params(**params)
        if nested:
            defense = resolve_defense(self.defense)
            settings = {key: getattr(defense, key) for key in defense.model_fields_set}
            self.defense = build(
                type(defense),
                settings | {k.removeprefix("defense__"): v for k, v in nested.items()},
            )
        return self

    def fit(self, X: Any, y: Any, trusted: tuple[Any, Any] | None = None) -> DefendedClassifier:
        """`trusted` is `(X, y)`, as it would come to this step. Every column is a feature."""
        defense, (victim,) = resolve_defense(self.defense), victims([self.estimator], None, None)
        if defense.questions or (defense.needs_trusted and trusted is None):
            raise SettingError(
                f"'{defense.title}' needs what this fit lacks: trusted=(X, y), or a study's "
                "analyst."
            )
        check_classification_targets(y := column_or_1d(y, warn=True))
        validate_data(self, X, y, skip_check_array=True)
        self.classes_ = np.unique(y)
        # By position, if two labels would be taken for spellings of one, or one for no label.
        plain = len(set(map(label_key, self.classes_)) - set(map(label_key, MISSING))) == len(
            self.classes_
        )
        names = self.classes_.astype(str) if plain else np.arange(len(self.classes_))
        for label in np.setdiff1d(trusted[1], self.classes_) if trusted else ():
            raise DataError(
                f"The trusted label '{label}' is not in y. {choices(label, self.classes_)}"
            )
        columns = read_untyped(X, verbatim=True).frame
        keep = [name for name in columns if name != self.source]
        # A numeric dtype is the caller's decision, so no vote on it caps the radius.
        kinds = [{"name": n, "kind": "number"} for n in keep if columns[n].dtype.kind in "iuf"]
        max_radius = defense.max_radius if isinstance(defense, Ensemble) else 0
        is_numeric = len(kinds) == len(keep)
        data = load_data(
            X,
            names[np.searchsorted(self.classes_, y)],
            {
                "keep": keep,
                "source": self.source,
                "multiclass": True,
                "schema": {"columns": kinds} if max_radius else None,
                "decimal_mark": "point" if is_numeric else None,
            },
            max_radius=max_radius,
        )
        vouched = trusted and load_beside(
            data, (trusted[0], names[np.searchsorted(self.classes_, trusted[1])])
        )
        self._columns = np.array([data.class_code(name) for name in names])
        victim.check(data)
        defense.check(data)
        defender, labels = Defender(data, data.y, victim, self.random_state or 0, vouched), data.y
        if isinstance(defense, Sanitiser):
            fitted = defense.fit_cleaned(defender, labels := defense.clean(defender))
        else:
            fitted = defense.fit(defender)
        self.kept_, self.labels_ = (
            labels != REMOVED,
            self._named(np.where(labels == REMOVED, data.y, labels)),
        )
        self._template, self._fitted = Template.of(data), fitted
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._named(self._said(X).labels)

    def predict_proba(self, X: Any) -> np.ndarray:
        """For an ensemble, the shares of the votes."""
        return self._said(X).chances[:, self._columns]

    def radius(self, X: Any) -> np.ndarray:
        """It counts rows of this step's input: a step before it must not learn from the rows."""
        if (radius := self._said(X).radius) is None:
            raise SettingError("Only the defenses partition and bagging give a radius.")
        return radius

    def _said(self, X: Any) -> Prediction:
        check_is_fitted(self, "kept_")
        return self._fitted.predict(self._template.load(X))

    def _named(self, codes: np.ndarray) -> np.ndarray:
        return self.classes_[np.argsort(self._columns)[codes]]

    def __getstate__(self) -> dict[str, Any]:
        """A fit holds closures, so it travels in the form that a model file has."""
        state = dict(super().__getstate__())
        return state | {"_fitted": state["_fitted"].exported()} if "_fitted" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if saved := state.get("_fitted"):
            state = state | {"_fitted": Fitted(restore(saved, trust=True), export=lambda: saved)}
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags
