"""The built-in models, and the way from a name or an object to a Model."""

from typing import Any

from ld50.component import build, import_object, parse_spec
from ld50.errors import SettingError
from ld50.models.base import Model
from ld50.models.boosting import LightGBM, XGBoost
from ld50.models.classic import SVC, Forest, Tree
from ld50.models.estimator import Estimator
from ld50.models.kernel import FastSVC
from ld50.models.linear import Logistic
from ld50.models.mlp import MLP
from ld50.models.ridge import Ridge

KINDS: tuple[type[Model], ...] = (
    Logistic,
    Tree,
    Forest,
    XGBoost,
    LightGBM,
    SVC,
    FastSVC,
    MLP,
    Ridge,
)
MODELS = {kind.name: kind for kind in KINDS}
DEFAULT_MODELS = ("logistic", "xgboost")


def resolve_model(given: Any, name: str | None = None) -> Model:
    """A built-in's name, `package.module.name`, an estimator, its class, or a function for it."""
    settings: dict[str, Any] = {}
    if isinstance(given, str):
        path, settings = parse_spec(given)
        if path in MODELS:
            return build(MODELS[path], settings)
        name, given = name or given, import_object(path, "model", MODELS)
    if isinstance(given, Model):
        return given
    encode = settings.pop("encode", None)
    try:
        if isinstance(given, type) or (callable(given) and not hasattr(given, "fit")):
            given = given(**settings)
        elif settings:
            from sklearn.base import clone

            given = clone(given).set_params(**settings)
    except Exception as error:
        raise SettingError(f"Cannot make the model '{name or given}': {error}") from error
    return given if isinstance(given, Model) else Estimator(given, name, encode)
