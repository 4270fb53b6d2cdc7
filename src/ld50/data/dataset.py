"""Rows with a schema and labels, and whatever has been computed from them."""

import hashlib
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ld50.arrays import Floats, Ints, Mask
from ld50.data.cells import is_text
from ld50.data.labels import Classes, label_key
from ld50.data.line_account import LineAccount
from ld50.data.numbers import NumberFormat
from ld50.data.schema import Schema
from ld50.data.sources import Part
from ld50.data.table import fold
from ld50.data.votes import Margin
from ld50.diagnostics import add_prefix
from ld50.errors import DataError, choices


class Memo:
    """Values that are made once, by the first thread that asks. Pickling empties it."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def __call__[T](self, key: Hashable, make: Callable[[], T]) -> T:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._values:
                self._values[key] = make()
            return self._values[key]

    def recent[T](self, group: str, key: Hashable, make: Callable[[], T], most: int) -> T:
        """Like a call, but of each group only the `most` last used are kept."""
        kept: dict[Hashable, T] = self(group, dict)
        with self._locks[group]:
            kept[key] = kept.pop(key) if key in kept else make()
            while len(kept) > most:
                del kept[next(iter(kept))]
            return kept[key]

    def __reduce__(self) -> tuple[type[Memo], tuple[()]]:
        return Memo, ()


@dataclass(frozen=True)
class Origin:
    """Where a Dataset came from."""

    name: str
    rows: int  # in the source, those with no label too
    classes: Classes
    layout: str | None = None
    notes: tuple[str, ...] = ()
    parts: tuple[Part, ...] = ()
    array: bool = False  # the caller gave a bare array, so the caller's model gets one
    sampled_from: int | None = None  # rows, if these are a sample of them
    label_weights: dict[str, float] | None = None  # of a sample, by label_key
    checkpoint: str | None = None  # of the ledger that the rows came from
    frame: pd.DataFrame | None = field(default=None, repr=False)  # those rows, as they were signed
    lines: LineAccount = field(default_factory=LineAccount, repr=False)
    has_unconfirmed_header: bool = False  # of a text file, and no option names a column
    is_cleaned_frame: bool = False
    decimal_comma: bool | None = None  # as the caller stated it
    number_formats: dict[str, NumberFormat] = field(default_factory=dict, repr=False)
    margins: tuple[Margin, ...] | None = None  # None unless it was read for a certificate

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(part.file.path for part in self.parts))

    def get_checksums(self) -> dict[str, str]:
        """Return the SHA-256 of each file that was read, by path."""
        return {str(part.file.path): part.file.sha256 for part in self.parts}

    @property
    def named_notes(self) -> list[str]:
        return [add_prefix(f"{self.name}: ", note) for note in self.notes]


@dataclass(frozen=True, eq=False)
class Dataset:
    """`table` holds every column. Its label column keeps each row's original name, its family.

    The table's index is each row's position in the source, from 0.
    """

    table: pd.DataFrame
    y: Ints  # positions in `schema.classes`
    schema: Schema
    origin: Origin
    native: pd.DataFrame | None = None  # the features as the caller's own frame had them
    shared: Memo = field(default_factory=Memo, init=False, repr=False)

    def __post_init__(self) -> None:
        self.y.flags.writeable = False  # every trial shares it

    def __len__(self) -> int:
        return len(self.y)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.schema.classes

    @property
    def counts(self) -> Ints:
        return np.bincount(self.y, minlength=len(self.classes))

    @property
    def features(self) -> pd.DataFrame:
        return self.table[self.schema.features]

    @property
    def families(self) -> pd.Series:
        return self.table[self.schema.label]

    @property
    def weights(self) -> Floats | None:
        columns = self.schema.having("weight")
        return self.table[columns[0].name].to_numpy(float) if columns else None

    def take(self, rows: Ints | Mask) -> Dataset:
        native = None if self.native is None else self.native.iloc[rows]
        return replace(self, table=self.table.iloc[rows], y=self.y[rows], native=native)

    def class_code(self, name: object) -> int:
        keys = [label_key(known) for known in self.classes]
        if label_key(name) not in keys:
            raise DataError(f"There is no class '{name}'. {choices(name, self.classes)}")
        return keys.index(label_key(name))

    def original(self) -> Any:
        """The features as the user's own code knows them: a fresh copy, in ordinary types."""
        if self.native is not None:
            frame = self.native.reset_index(drop=True)
            return frame.to_numpy(copy=True) if self.origin.array else frame
        return self.shared("original", lambda: widen(self.features)).reset_index(drop=True)

    def row_hashes(self) -> Ints:
        """Equal for rows with equal features, in this table or another with its schema."""
        return self.shared("row hashes", lambda: hash_rows(self.features))

    def digest(self) -> str:
        """Changes with any cell, label or role, and with the rows' places in the source."""
        return self.shared("digest", self._digest)

    def _digest(self) -> str:
        digest = hashlib.sha256(repr((self.schema, self.origin.label_weights)).encode())
        others = hash_rows(self.table.drop(columns=self.schema.features))
        for part in (self.row_hashes(), others, self.y, self.table.index.to_numpy()):
            digest.update(part.tobytes())
        return digest.hexdigest()

    def native_digest(self) -> str:
        """Changes with the types and the spellings that the user's own code would be given."""
        if self.native is None:
            return ""
        digest = hashlib.sha256(repr((self.native.dtypes.to_dict(), self.origin.array)).encode())
        digest.update(hash_rows(self.native.select_dtypes(exclude="number").astype(str)).data)
        return digest.hexdigest()


def find_column(frame: pd.DataFrame, given: object, option: str) -> str:
    """A column by its name, in any case or spacing, or by its position from 1."""
    text = str(given).strip()
    alike = [name for name in frame if fold(name) == fold(text)]
    if text in frame or len(alike) == 1:
        return text if text in frame else alike[0]
    if text.isdigit() and 1 <= int(text) <= frame.shape[1]:
        return frame.columns[int(text) - 1]
    raise DataError(f"{option}: there is no column '{given}'. {choices(given, frame.columns)}")


def hash_rows(frame: pd.DataFrame) -> Ints:
    hashes = np.zeros(len(frame), np.uint64)
    for _, column in frame.items():
        if column.dtype.kind in "iuf":  # so that 1 equals 1.0, and -0.0 equals 0.0
            column = (column.astype(float) + 0.0).fillna(np.inf)
        hashes *= np.uint64(1_000_003)
        hashes ^= pd.util.hash_pandas_object(column, index=False).to_numpy()
    return hashes


def widen(frame: pd.DataFrame) -> pd.DataFrame:
    """In the types that pandas would have read."""
    return pd.DataFrame({name: _widened(column) for name, column in frame.items()})


def _widened(column: pd.Series) -> pd.Series:
    if not is_text(column):
        return column.astype({"i": "int64", "f": "float64"}.get(column.dtype.kind, column.dtype))
    truths = {name: name.lower() == "true" for name in column.cat.categories[:7]}
    if truths and {name.lower() for name in truths} <= {"true", "false"}:
        return column.astype(object).map(truths).infer_objects()
    return column.astype("str")
