"""A table as it was read, before any column has a role."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, SupportsFloat

import pandas as pd

from ld50.data.line_account import LineAccount
from ld50.data.numbers import NumberFormat
from ld50.data.sources import Part
from ld50.data.votes import Margin, Tolerance, Vote

CLEANED_ATTRIBUTE = "ld50_cleaned"  # in DataFrame.attrs of a table that `scan` cleaned


class ColumnFormat(NamedTuple):
    """The votes that decided how a column's text was parsed."""

    is_numeric: Vote
    number_format: NumberFormat
    number_format_margin: float


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame  # numbers, timestamps and categoricals, under clean, distinct names
    name: str
    headed: bool = True
    notes: tuple[str, ...] = ()  # whatever was dropped or merged
    parts: tuple[Part, ...] = ()
    native: pd.DataFrame | None = None  # the caller's own frame, untouched
    delimiter: str | None = None  # of a text file
    header: tuple[str, ...] = ()  # the names as the file spells them
    declaration: str = ""  # the lines above the rows of a Zeek log or an ARFF file
    records: list[Any] | None = None  # of a JSON file that was read verbatim
    unfinished: bool = False  # the last line has no line end, so its last cell may be cut
    label_weights: dict[str, float] | None = None  # of a sample: they undo its extra rare rows
    written: Callable[[], pd.DataFrame] | None = None  # gives `frame` with no text as numbers
    lines: LineAccount = field(default_factory=LineAccount)
    has_reordered_files: bool = False
    float_columns: frozenset[int] = frozenset()  # of a workbook: their text was typed numbers
    tolerance: Tolerance = field(default_factory=Tolerance)
    formats: tuple[ColumnFormat, ...] = ()  # by column position
    margins: tuple[Margin, ...] = ()  # of the decisions about the whole table

    @property
    def is_cleaned_frame(self) -> bool:
        return self.native is not None and bool(self.native.attrs.get(CLEANED_ATTRIBUTE))

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(part.file.path for part in self.parts))


def clean_names(names: Iterable[object]) -> list[str]:
    """Strip padding, name the unnamed, and number repeats as pandas does."""
    seen: Counter[str] = Counter()
    clean = []
    for position, name in enumerate(names):
        text = stem = str(name).strip() or f"Unnamed: {position}"
        while seen[text]:
            text = f"{stem}.{seen[stem]}"
            seen[stem] += 1
        seen[text] += 1
        clean.append(text)
    return clean


def numbered_names(count: int) -> list[str]:
    return [f"column_{position}" for position in range(1, count + 1)]


def fold(name: str) -> str:
    """A name without case, spaces or punctuation."""
    return "".join(filter(str.isalnum, name.casefold()))


def respell(table: Table, names: list[str]) -> pd.DataFrame:
    """The table's columns under these names: by position with no header, else in any spelling."""
    frame = table.frame
    if not table.headed and frame.shape[1] == len(names):
        return frame.set_axis(names, axis=1)
    alike = {fold(name): name for name in names if name not in frame}
    return frame.rename(columns={n: alike.pop(fold(n), n) for n in frame if n not in names})


def counted(count: SupportsFloat, noun: str) -> str:
    count = float(count)
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"
