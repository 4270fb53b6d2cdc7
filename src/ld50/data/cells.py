"""Convert columns to narrow numbers or to categories.

Text is handled as a categorical, so each distinct spelling is looked at once.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable

import numpy as np
import pandas as pd
from pandas.api import types

from ld50.arrays import Ints, Mask
from ld50.data.numbers import MISSING

NUMBER_LIKE = re.compile(
    r"(?!\d+(\.\d+){3}$)\W{0,2}\d[\d.,'\s]*(e[-+]?\d+)?\W{0,2}|[-+]?inf(inity)?|0x\w+",
    re.IGNORECASE,
)
TOTAL = r"(?i)\W*((grand\W*)?totals?|sum)\W*"
WHOLE = re.compile(r"^(-?\d+)\.0+$")


def is_text(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def narrow(values: np.ndarray) -> np.ndarray:
    """The same numbers in the smallest type that holds them exactly."""
    if not len(values):
        return values
    low, high = values.min(), values.max()
    if -(2**53) < low <= high < 2**53:  # false with a NaN
        kind = next(k for k in (np.int8, np.int16, np.int32, np.int64) if _holds(k, low, high))
        whole = values.astype(kind)
        if values.dtype.kind != "f" or np.array_equal(whole, values):
            return whole
    return values


def as_text(
    codes: Iterable[int], spellings: Iterable[str], missing: Collection[str] = MISSING
) -> pd.Series:
    """A categorical from codes (-1 for missing) and spellings, which lose their padding."""
    text = pd.Series(spellings, dtype="str").str.strip()
    blank = text.isin(missing)
    if isinstance(spellings, pd.Index) and (text == spellings).all() and not blank.any():
        return pd.Series(pd.Categorical.from_codes(codes, spellings))
    merged, names = pd.factorize(text.mask(blank))
    return pd.Series(pd.Categorical.from_codes(np.append(merged, -1)[np.asarray(codes)], names))


def places_in(known: Iterable[str], column: pd.Series) -> Ints:
    """Each cell's place among the known values, or -1. A missing cell is the value ""."""
    places, cells = {value: place for place, value in enumerate(known)}, column.array
    return np.array([places.get(v, -1) for v in (*cells.categories.tolist(), "")])[cells.codes]


def to_text(column: pd.Series) -> pd.Series:
    codes, values = pd.factorize(column)
    spellings = values if types.is_string_dtype(values) else map(spell, values)
    return as_text(codes, spellings).set_axis(column.index)


def to_names(column: pd.Series, missing: Collection[str] = MISSING) -> pd.Series:
    """Convert each value to a category by itself: 1.10 is not 1.1, though 1.0 is 1."""
    codes, values = pd.factorize(column)
    names = [WHOLE.sub(r"\1", spell(value).strip()) for value in values]
    return as_text(codes, names, missing).set_axis(column.index)


def to_canonical_names(column: pd.Series, missing: Collection[str] = MISSING) -> pd.Series:
    """Convert as `to_names` does, and drop leading zeros as a spreadsheet does: 007 is 7."""
    names = to_names(column, missing)
    categories = names.cat.categories.astype("str").str.replace(r"^0+(\d+)$", r"\1", regex=True)
    return as_text(names.cat.codes, categories.tolist(), ()).set_axis(column.index)


def merge_spellings(column: pd.Series, replacements: dict[str, str]) -> pd.Series:
    """Replace the categories that `find_rare_spellings` returned."""
    categories = [replacements.get(value, value) for value in column.cat.categories]
    return as_text(column.cat.codes, categories, ()).set_axis(column.index)


def folded(column: pd.Series) -> pd.Series:
    """Text in one spelling, by a rule that no other cell can sway."""
    return as_text(column.cat.codes, list(map(normalize_category, column.cat.categories))).set_axis(
        column.index
    )


def normalize_category(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().removesuffix(".")


def count_matching_rows(column: pd.Series, is_match: Callable[[str], bool]) -> int:
    """Count the rows whose category satisfies `is_match`. A numeric column has none."""
    if not is_text(column):
        return 0
    return int(column.isin(list(filter(is_match, column.cat.categories))).sum())


def find_total_rows(first_column: pd.Series) -> Mask:
    """Mark the rows that start with a word such as `Total`."""
    if first_column.dtype.kind in "iufM":
        return np.zeros(len(first_column), bool)
    text = normalize_dtype(first_column)
    is_total = text.cat.categories.str.fullmatch(TOTAL)
    return np.append(is_total, False).astype(bool)[text.cat.codes.to_numpy()]


def spell(value: object) -> str:
    """A cell as text, with whole numbers the same whether they were stored as 1 or 1.0."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _holds(kind: type[np.integer], low: float, high: float) -> bool:
    return bool(np.iinfo(kind).min <= low and high <= np.iinfo(kind).max)


def normalize_dtype(column: pd.Series) -> pd.Series:
    """Convert `column` to NumPy numbers, timestamps or a categorical of stripped text."""
    column = column.reset_index(drop=True)
    if types.is_datetime64_any_dtype(column):
        return column
    if types.is_timedelta64_dtype(column):
        return column.dt.total_seconds()
    if types.is_numeric_dtype(column) and not types.is_bool_dtype(column):
        if isinstance(column.dtype, np.dtype):
            return column
        return pd.Series(narrow(column.to_numpy(float, na_value=np.nan)))
    if column.dtype == object:  # may hold lists, which cannot be hashed
        column = column.map(spell, na_action="ignore")
    if is_text(column) and types.is_string_dtype(column.cat.categories):
        return as_text(column.cat.codes, column.cat.categories)
    return to_text(column)


def find_rare_spellings(column: pd.Series) -> dict[str, str]:
    """Rarer spellings of a word (`TCP`, `Tcp.`) and the most common one (`tcp`).

    Where case carries meaning, as in Zeek's `ShADad`, values are not plain words, and are left.
    """
    values = column.cat.categories
    if len(values) > 1000:
        return {}
    plain = [
        v for v in values if len(v) > 2 and v in (v.lower(), v.upper(), v.title(), v.capitalize())
    ]
    keys = {v: normalize_category(v) for v in plain}
    if len(set(keys.values())) == len(plain) or len(plain) < 0.6 * len(values):
        return {}
    usual: dict[str, str] = {}
    ranked = [value for value in column.value_counts().index if value in keys]
    return {v: first for v in ranked if (first := usual.setdefault(keys[v], v)) != v}
