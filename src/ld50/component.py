"""What models, attacks and defenses have in common: frozen settings, and a name to call them by."""

import ast
import importlib
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationError

from ld50.errors import SettingError, choices

SETTING = r"[A-Za-z_]\w*="


class Part(BaseModel):
    """A piece of a result."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Component(BaseModel):
    """The first line of a subclass's docstring is its entry in the catalogue."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
    name: ClassVar[str]

    @classmethod
    def idea(cls) -> str:
        return (cls.__doc__ or "").partition("\n")[0]

    @property
    def title(self) -> str:
        """The name with the settings that were given, as it would be typed."""
        given = [f":{key}={_typed(value)}" for key, value in self if key in self.model_fields_set]
        return self.name + "".join(given)


def _typed(value: Any) -> str:
    return (
        "-".join(map(str, value))
        if isinstance(value, tuple)
        else str(getattr(value, "__name__", value))
    )


def split_list(given: Any) -> list[Any]:
    """One item, or many; text is split at commas outside brackets."""
    if isinstance(given, str):
        return [item.strip() for item in re.split(r",(?![^\[{(]*[\]})])", given) if item.strip()]
    return list(given) if isinstance(given, list | tuple) else [given]


def parse_spec(text: str) -> tuple[str, dict[str, Any]]:
    """`name:key=value:key=value`."""
    name, *parts = re.split(rf":(?={SETTING})", text.strip())
    if re.search("[:=]", name):
        raise SettingError(f"Cannot read '{text}'. Write settings as name:key=value:key=value.")
    return name, {key: _value(value) for key, value in (part.split("=", 1) for part in parts)}


def build[C: Component](kind: type[C], settings: Mapping[str, Any]) -> C:
    try:
        return kind(**settings)
    except ValidationError as error:
        fault = error.errors()[0]
        key = fault["loc"][0]
        if fault["type"] == "extra_forbidden":
            valid = choices(key, kind.model_fields) if kind.model_fields else "It takes none."
            raise SettingError(f"'{kind.name}' has no setting '{key}'. {valid}") from None
        raise SettingError(f"{kind.name}:{key}={fault['input']}: {fault['msg']}.") from None


def import_object(path: str, role: str, known: Iterable[str]) -> Any:
    """`package.module.name`, looked for in the current folder too."""
    module, _, attribute = path.rpartition(".")
    if not module:
        raise SettingError(
            f"There is no {role} '{path}'. {choices(path, known)} "
            "Name your own as package.module.name."
        )
    look_here()
    try:
        return getattr(importlib.import_module(module), attribute)
    except Exception as error:
        raise SettingError(
            f"Cannot load the {role} '{path}': {type(error).__name__}: {error}. Give "
            "package.module.name, importable from this folder; saved model files are not opened."
        ) from error


def look_here(folder: Path = Path()) -> None:
    """Let modules be imported from a folder."""
    if (here := str(folder.absolute())) not in sys.path:
        sys.path.append(here)


def resolve[C: Component](
    given: Any,
    name: str | None,
    known: Mapping[str, type[C]],
    base: type[Any],
    role: str,
    method: str,
    contract: str,
) -> C | tuple[Callable[..., Any], str]:
    """A component; or of a user's function, or object with this method, a function and a name."""
    settings: dict[str, Any] = {}
    if isinstance(given, str):
        path, settings = parse_spec(given)
        if path in known:
            return build(known[path], settings)
        name, given = name or given, import_object(path, role, known)
    if isinstance(given, type):
        try:
            given, settings = given(**settings), {}
        except Exception as error:
            raise SettingError(f"Cannot make the {role} '{name or given}': {error}") from error
    if isinstance(given, base):
        return given
    name = name or getattr(given, "name", None) or getattr(given, "__name__", type(given).__name__)
    function = getattr(given, method, given)
    if not callable(function):
        article = "an" if role[0] in "aeiou" else "a"
        raise SettingError(
            f"'{name}' is not {article} {role}. Give a function of {contract}, or an object with "
            f"such a method called {method}."
        )
    return partial(function, **settings), str(name)


def _value(text: str) -> Any:
    words = {"true": True, "false": False, "none": None}
    try:
        return words[text.lower()] if text.lower() in words else ast.literal_eval(text)
    except ValueError, SyntaxError:
        return text
