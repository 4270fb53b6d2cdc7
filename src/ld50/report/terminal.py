"""Results as Rich renderables. Users' text goes in as Text, never as markup."""

import io
import re
from collections.abc import Iterable
from typing import Any

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

Cells = list[list[str]]


def spelled(content: str) -> str:
    """Control characters are spelled out, so that a cell cannot steer the terminal."""
    return CONTROL.sub(lambda match: ascii(match[0])[1:-1], content)


def text(content: str, style: str = "") -> Text:
    return Text(spelled(content), style)


def unbroken(command: str) -> Text:
    """On one line, so that it can be copied."""
    return Text(spelled(command), "cyan", no_wrap=True, overflow="ignore")


def bullets(lines: Iterable[str]) -> Table:
    grid = Table.grid(padding=(0, 1))
    grid.add_column()
    grid.add_column(overflow="fold")
    for line in lines:
        grid.add_row("-", text(line))
    return grid


def plain(view: RenderableType) -> str:
    stream = io.StringIO()
    Console(file=stream, width=100, force_jupyter=False, color_system=None).print(view, crop=False)
    return "\n".join(line.rstrip() for line in stream.getvalue().splitlines())


def table(*headers: str, right: range = range(0)) -> Table:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, header in enumerate(headers):
        grid.add_column(
            text(header), justify="right" if position in right else "left", overflow="fold"
        )
    return grid


def grid(cells: Cells, left: int = 1) -> Table:
    """The first line is the header. The first `left` columns hold words."""
    made = table(*cells[0], right=range(left, len(cells[0])))
    for line in cells[1:]:
        made.add_row(*map(text, line))
    return made


def catalogue_view(entries: list[dict[str, Any]]) -> Group:
    parts: list[RenderableType] = []
    for role in dict.fromkeys(entry["role"] for entry in entries):
        grid = table(role, "what it is", "settings")
        for entry in entries:
            if entry["role"] == role:
                name = text(entry["name"] + " *" * entry["default"], "bold")
                grid.add_row(name, text(entry["description"]), text(", ".join(entry["settings"])))
        parts += [grid, ""]
    legend = (
        "* runs by default. Give settings as name:key=value; ... stands for any setting of the "
        "library's own classifier. Name your own component as package.module.name."
    )
    return Group(*parts, text(legend, "dim"))
