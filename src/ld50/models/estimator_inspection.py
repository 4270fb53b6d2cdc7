"""Look inside a user's estimator for what would make its refits differ from the user's own."""

from collections.abc import Iterator, Mapping
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from ld50.data.labels import label_key
from ld50.errors import SettingError

# Their class names are translated to numbers, which every library accepts.
TRANSLATED_SETTINGS = ("class_weight", "pos_label")
LABEL_SETTINGS = ("pos_label", "labels", "constant", "classes")


def iterate_estimators(value: Any) -> Iterator[Any]:
    """Yield each estimator in `value`: itself, its steps and members, and those of its grids."""
    if hasattr(value, "fit") and not isinstance(value, type):
        yield value
        value = _get_settings(value)
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from iterate_estimators(item)


def check_refittable(estimator: Any, title: str) -> None:
    """Refuse an estimator with a frozen classifier, or one that has lost its training settings."""
    for part in iterate_estimators(estimator):
        if type(part).__name__ == "FrozenEstimator" and hasattr(part, "classes_"):
            where = (
                "is frozen" if part is estimator else "holds a frozen classifier (FrozenEstimator)"
            )
            raise SettingError(f"{title} {where}, so no poison can reach it. Give it unfrozen.")
        # Only load_model() stores the fitted intercept as a setting, and it restores no other.
        if hasattr(part, "_Booster") and isinstance(getattr(part, "base_score", None), list):
            raise SettingError(
                f"{title} was loaded from an XGBoost model file, which does not store the training "
                "settings, so a refit would be another model. Give an unfitted XGBClassifier with "
                "the settings that it was trained with."
            )


def find_named_labels(estimator: Any, classes: tuple[str, ...]) -> dict[str, Any]:
    """Return the labels that scorers, samplers or functions of `estimator` refer to, by class."""
    keys = {label_key(name): name for name in classes}
    return {
        keys[label_key(label)]: label
        for part in iterate_estimators(estimator)
        for name, value in _get_settings(part).items()
        for label in _find_label_candidates(name, value, set())
        if label_key(label) in keys
    }


def _get_settings(estimator: Any) -> dict[str, Any]:
    try:
        return dict(estimator.get_params(deep=False))
    except AttributeError, TypeError:
        return {}


def _find_label_candidates(name: str, value: Any, visited: set[int]) -> Iterator[Any]:
    setting = name.rpartition("__")[2]
    if setting in TRANSLATED_SETTINGS or hasattr(value, "fit"):
        return
    if isinstance(value, list | tuple) and setting not in LABEL_SETTINGS:
        for item in value:
            yield from _find_label_candidates(name, item, visited)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _find_label_candidates(str(key), item, visited)
        if setting == "sampling_strategy":
            yield from value
    elif setting in LABEL_SETTINGS:
        yield from _flatten_values(value)
    elif callable(value) and id(value) not in visited:
        yield from _find_in_callable(value, visited | {id(value)})


def _find_in_callable(function: Any, visited: set[int]) -> Iterator[Any]:
    """Search a scorer's or a partial's keywords, and the strings that a user's function uses."""
    keywords = (
        function.keywords if isinstance(function, partial) else getattr(function, "_kwargs", {})
    )
    for name in LABEL_SETTINGS:
        yield from _flatten_values(keywords.get(name, ()))
    inner = getattr(function, "_score_func", getattr(function, "func", None))
    if inner is not None:
        yield from _find_label_candidates("", inner, visited)
    if isinstance(function, FunctionType) and not function.__module__.startswith(
        ("sklearn.", "scipy.", "numpy")
    ):
        values = [
            *_get_constants(function.__code__),
            *(function.__defaults__ or ()),
            *(function.__kwdefaults__ or {}).values(),
            *(cell.cell_contents for cell in function.__closure__ or ()),
            *(function.__globals__.get(name) for name in function.__code__.co_names),
        ]
        yield from (v for v in _flatten_values(values) if isinstance(v, str) and not v.isdecimal())


def _get_constants(code: CodeType) -> Iterator[Any]:
    for constant in code.co_consts:
        yield from _get_constants(constant) if isinstance(constant, CodeType) else [constant]


def _flatten_values(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | set | frozenset | dict):
        for item in value:
            yield from _flatten_values(item)
    elif value is not None:
        yield value
