"""The signed schema, and raw cells cast to it without loss.

Empty text, null and NaN are one value, since CSV cannot keep them apart. A truth value is the
number 0 or 1. A time with no zone is taken for UTC.
"""

import json
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from hashlib import sha256
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ld50.arrays import Mask
from ld50.data.cells import spell
from ld50.data.stream import Block
from ld50.data.table import fold
from ld50.errors import DataError, listing

Kind = Literal["number", "float32", "truth", "time", "text"]
NUMBER = r"(?i)^([-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)|nan)$"
NOT_A_QUANTITY = r"^[-+]?0\d"  # an identifier, whose zeros count
THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"  # or decimals: beside decimal commas, none can tell
ISO_TIME = r"^(\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z|\+00:00)?)?)?$"
EXACT = 2**53


@dataclass(frozen=True)
class Columns:
    kinds: dict[str, Kind]
    headed: bool

    def __bytes__(self) -> bytes:
        return json.dumps({"format": 1, "kinds": self.kinds, "headed": self.headed}).encode()

    @staticmethod
    def parse(content: bytes) -> Columns:
        stored = json.loads(content)
        return Columns(stored["kinds"], stored["headed"])

    @property
    def digest(self) -> str:
        return sha256(bytes(self)).hexdigest()

    @property
    def source(self) -> str:
        """The name of the column that an export adds."""
        taken = set(map(fold, self.kinds))
        return next(
            n for n in ("party", "ledger_party", f"party_{self.digest[:8]}") if fold(n) not in taken
        )

    @staticmethod
    def guess(block: Block) -> Columns:
        """A guess is safe: a later cell that does not fit is refused, never bent."""
        names = block.cells.column_names
        return Columns(
            {name: _kind(_plain(block.cells[name]), block) for name in names}, block.headed
        )

    def cast(self, block: Block, more: tuple[str, ...] = ()) -> tuple[Any, dict[str, Mask]]:
        """The block in the schema's order and types; and by column, the cells that do not fit."""
        names = block.cells.column_names
        if not block.headed and len(names) == len(self.kinds):
            names = list(self.kinds)
        alike = {fold(name): name for name in (*self.kinds, *more) if name not in names}
        names = [name if name in self.kinds else alike.pop(fold(name), name) for name in names]
        missing, extra = (
            [n for n in a if n not in b]
            for a, b in ((self.kinds, names), (names, (*self.kinds, *more)))
        )
        if missing or extra:
            faults = [f"lacks {listing(missing, 5)}"] * bool(missing) + [
                f"has {listing(extra, 5)} too"
            ] * bool(extra)
            raise DataError(
                f"The columns of {block.name} are not the ledger's: it {', and '.join(faults)}."
            )
        cells = block.cells.rename_columns(names)
        kinds: dict[str, Kind] = {**self.kinds, **{n: "text" for n in more if n in names}}
        cast = {name: _cast(_plain(cells[name]), kind, block.comma) for name, kind in kinds.items()}
        misfits = {name: bad for name, (_, bad) in cast.items() if bad is not None and bad.any()}
        return pa.table({name: column for name, (column, _) in cast.items()}), misfits


def _plain(column: Any) -> Any:
    column = column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_nested(column.type):
        return pa.array(
            [
                None if cell is None else json.dumps(cell, default=str)
                for cell in column.to_pylist()
            ],
            pa.string(),
        )
    if pa.types.is_date(column.type):
        return column.cast(pa.timestamp("us"))
    if pa.types.is_duration(column.type):
        return pa.array(column.to_pandas().astype(object).map(str, na_action="ignore"), pa.string())
    typed = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_timestamp)
    try:
        return column if any(test(column.type) for test in typed) else column.cast(pa.string())
    except pa.ArrowException:
        raise DataError(
            f"A ledger cannot hold cells of the type {column.type}. Write them as text."
        ) from None


def _kind(column: Any, block: Block) -> Kind:
    """Text holds anything, so it is the kind of a column that is still empty."""
    if pc.all(column.is_null(nan_is_null=True)).as_py():
        return "text"
    if pa.types.is_string(column.type):
        if block.typed or pc.all(pc.equal(column, "")).as_py():
            return "text"
        times = pc.all(pc.match_substring_regex(column, ISO_TIME)).as_py()
        kinds: tuple[Kind, ...] = ("time",) if times else ("number", "truth")
        return next((k for k in kinds if not _parsed(column, k, block.comma)[1].any()), "text")
    if pa.types.is_boolean(column.type) or pa.types.is_timestamp(column.type):
        return "truth" if pa.types.is_boolean(column.type) else "time"
    return "float32" if column.type == pa.float32() else "number"


def _cast(column: Any, kind: Kind, comma: bool) -> tuple[Any, Mask | None]:
    """Cells that do not fit become null."""
    if kind == "text":
        if not pa.types.is_string(column.type):
            column = pa.array(
                [None if pd.isna(c) else spell(c) for c in column.to_pylist()], pa.string()
            )
        return _without(column, pc.equal(column, "")), None
    if pa.types.is_string(column.type):
        return _parsed(column, kind, comma)
    if (kind == "time") != pa.types.is_timestamp(column.type):
        return _parsed(column.cast(pa.string()), kind, comma)
    if kind == "time":
        return column.cast(pa.timestamp("ns", column.type.tz)).cast(pa.timestamp("ns", "UTC")), None
    if pa.types.is_boolean(column.type):
        column = column.cast(pa.int64())
    if kind == "truth":
        bad = pc.invert(
            pc.is_in(column.cast(pa.float64(), safe=False), pa.array([0.0, 1.0, None, np.nan]))
        )
        known = _without(column, pc.or_(bad, column.is_null(nan_is_null=True)))
        return known.cast(pa.bool_()), _mask(bad)
    if kind == "float32" and column.type != pa.float32():
        double = column.cast(pa.float64(), safe=False)
        single = double.cast(pa.float32(), safe=False)
        # A float32 is written either in full, or with the fewest digits that identify it.
        spellings = (single.cast(pa.float64()), single.cast(pa.string()).cast(pa.float64()))
        fits = pc.or_(pc.or_(*(pc.equal(double, each) for each in spellings)), pc.is_nan(double))
        return single, _mask(pc.invert(fits))
    return column, None


def _parsed(text: Any, kind: Kind, comma: bool) -> tuple[Any, Mask]:
    padded, text = text, pc.utf8_trim(text, " \t")
    text = _without(text, pc.equal(text, ""))
    if kind == "time":
        times = pd.to_datetime(text.to_pandas(), format="ISO8601", utc=True, errors="coerce")
        misfits = times.isna().to_numpy() & _mask(text.is_valid())
        misfits |= _find_minority(pc.not_equal(text, padded))
        return pa.array(times).cast(pa.timestamp("ns", "UTC")), misfits
    if kind == "truth":
        place = pc.index_in(pc.utf8_lower(text), pa.array(["false", "0", "true", "1"]))
        misfits = _mask(pc.and_(place.is_null(), text.is_valid()))
        misfits |= _find_minority(pc.equal(pc.bit_wise_and(place, 1), 1))
        misfits |= _find_minority(pc.not_equal(text, padded))
        return pc.greater(place, 1), misfits
    numbers, bad = _numbers(pc.replace_substring(text, ",", ".") if comma else text)
    doubtful = f"{NOT_A_QUANTITY}|{THOUSANDS}" if comma else NOT_A_QUANTITY
    bad = _mask(bad) | _mask(pc.match_substring_regex(text, doubtful))
    numbers, unfit = _cast(numbers, kind, comma)
    return numbers, bad if unfit is None else bad | unfit


def _find_minority(flags: Any) -> Mask:
    """Mark the rarer of two spellings in one column. Other parsers read such a mix as text."""
    return min(_mask(flags), _mask(pc.invert(flags)), key=np.count_nonzero)


def _numbers(text: Any) -> tuple[Any, Any]:
    """Integers if all are; and the cells that are no number, or that a double would not hold."""
    if pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))).as_py():
        for whole in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):
                return text.cast(whole), pa.repeat(False, len(text))
    bad = ~_mask(pc.match_substring_regex(text, NUMBER)) & _mask(text.is_valid())
    numbers = _without(text, pa.array(bad)).cast(pa.float64())
    values = np.abs(numbers.to_numpy(zero_copy_only=False))
    tiny = (values == 0) & _mask(pc.greater(pc.binary_length(text), 5))
    for row in np.flatnonzero((values >= EXACT) | tiny):
        written, read = Decimal(cell := text[row].as_py()), Decimal(numbers[row].as_py())
        exact = cell.lstrip("+-").isdecimal() or not read or read.is_infinite()
        bad[row] = exact and written != read
    return numbers, pa.array(bad)


def _without(column: Any, drop: Any) -> Any:
    return (
        pc.if_else(drop, pa.scalar(None, column.type), column) if pc.any(drop).as_py() else column
    )


def _mask(flags: Any) -> Mask:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)
