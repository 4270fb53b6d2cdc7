"""A call of `assess`, written as the command that repeats it."""

import shlex
from os import PathLike
from typing import Any

from ld50.api.arguments import DataArguments

MOST_ITEMS = 200  # a longer list is data


def as_settings(data: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """The `command`, `reading` and `options` of a summary's settings."""
    plain = {key: value for key, value in arguments.items() if key != "y" and _words(value)}
    reading = {key: value for key, value in plain.items() if key in DataArguments.__optional_keys__}
    if _words(data) and len(plain) == len(arguments):
        command = f"ld50 assess {_line(data, arguments)}"
    else:  # a frame, or an object of the user's
        named = (f"{key}={'<y>' if key == 'y' else _python(v)}" for key, v in arguments.items())
        command = f"ld50.assess({', '.join([_python(data), *named])})"
    options = {
        key: shlex.quote(",".join(_words(plain[key]))) for key in plain if key not in reading
    }
    return {"command": command, "reading": _line(data, reading), "options": options}


def _line(data: Any, arguments: dict[str, Any]) -> str:
    parts = _words(data) or ["DATA"]
    for key, value in arguments.items():
        option = key.replace("_", "-")
        if isinstance(value, bool) and key != "benign":
            parts.append(f"--{option}" if value else f"--no-{option}")
        else:
            parts += [f"--{option}", ",".join(_words(value))]
    return shlex.join(parts)


def _words(value: Any) -> list[str]:
    """Empty for what a command line cannot take."""
    items = value if isinstance(value, list | tuple) else [value]
    plain = len(items) <= MOST_ITEMS and all(
        isinstance(i, str | int | float | PathLike) for i in items
    )
    return [str(item) for item in items] if plain else []


def _python(value: Any) -> str:
    if isinstance(value, list | tuple):
        flat = len(value) <= MOST_ITEMS and not any(isinstance(i, list | tuple) for i in value)
        return f"[{', '.join(map(_python, value))}]" if flat else "<rows>"
    if not _words(value):
        return f"<{getattr(value, '__name__', type(value).__name__)}>"
    return repr(str(value) if isinstance(value, PathLike) else value)
