"""The syntax of numbers in text, and the vote on a column's decimal mark.

Each value is parsed by itself. The decimal mark matters only for a value that has two readings,
such as `1,234` or `1.234`.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from ld50.arrays import Floats, Ints, Mask
from ld50.data.votes import Tolerance, Vote
from ld50.errors import DataError, SettingError

MISSING = ["", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", r"\N"]
# Beside text, these can be real values: a class called "-", a category called "None".
MISSING_NUMBER = [*MISSING, "-", "--", ".", "None", "none", "(empty)", "#DIV/0!", "#NUM!"]
UNITS = r"^(-?)[$€£]\s?|\s?[$€£%]$"
SPACED_THOUSANDS = r"^[-+]?\d{1,3}([ '\x{a0}\x{202f}]\d{3})+([.,]\d+)?$"
WITH_POINT = r"[-+]?(\d*\.?\d+|\d+\.|[1-9]\d{0,2}(,\d{3})+(\.\d+)?)([eE][-+]?\d+)?"
WITH_COMMA = r"[-+]?(\d*,?\d+|[1-9]\d{0,2}(\.\d{3})+(,\d+)?)([eE][-+]?\d+)?"
AMBIGUOUS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}([eE][-+]?\d+)?"
INFINITY = r"(?i)[-+]?inf(inity)?"
HEXADECIMAL = r"(?i)0x[0-9a-f]{1,32}"
# Evidence for a decimal mark, as a fraction of the ambiguous values that it would decide.
MIN_EVIDENCE = 0.02
MIN_THOUSANDS_POINT_EVIDENCE = 0.25  # to read 1.234 as 1234


type Meaning = Literal["decimals", "thousands", "unknown"]


@dataclass(frozen=True)
class NumberFormat:
    """What the mark stands for in `1.234` and in `1,234`, in one column."""

    point: Meaning = "decimals"
    comma: Meaning = "thousands"

    @staticmethod
    def from_mark(decimal_comma: bool, other_mark: Meaning = "thousands") -> NumberFormat:
        if decimal_comma:
            return NumberFormat(other_mark, "decimals")
        return NumberFormat("decimals", other_mark)


@dataclass(frozen=True)
class NumberReadings:
    """Both readings of each distinct value of a text column. NaN stands for no reading."""

    spellings: pd.Series
    row_counts: Ints
    with_point: Floats
    with_comma: Floats
    is_placeholder: Mask

    @staticmethod
    def from_column(column: pd.Series, has_floats: bool = False) -> NumberReadings:
        """Parse the categories of `column`. With `has_floats`, `1.234` was a typed number."""
        spellings = pd.Series(column.cat.categories, dtype="str")
        codes = column.cat.codes.to_numpy(int)
        row_counts = np.bincount(codes + 1, minlength=len(spellings) + 1)[1:]
        is_placeholder = spellings.isin(MISSING_NUMBER).to_numpy()
        with_point, with_comma = _parse_both_marks(spellings.mask(is_placeholder))
        if has_floats:
            with_comma = np.where(np.abs(with_point) < np.abs(with_comma), np.nan, with_comma)
        return NumberReadings(spellings, row_counts, with_point, with_comma, is_placeholder)

    def get_values(self, number_format: NumberFormat) -> Floats:
        """Return each distinct value as a number. `number_format` decides the ambiguous ones."""
        values = np.where(np.isnan(self.with_point), self.with_comma, self.with_point)
        if number_format.point == "thousands":
            values = np.where(self.is_ambiguous_point, self.with_comma, values)
        if number_format.comma == "decimals":
            values = np.where(self.is_ambiguous_comma, self.with_comma, values)
        return values

    @property
    def is_number(self) -> Mask:
        return ~(np.isnan(self.with_point) & np.isnan(self.with_comma))

    @property
    def is_word(self) -> Mask:
        return ~self.is_number & ~self.is_placeholder

    @property
    def is_ambiguous_point(self) -> Mask:
        return np.abs(self.with_point) < np.abs(self.with_comma)

    @property
    def is_ambiguous_comma(self) -> Mask:
        return np.abs(self.with_point) > np.abs(self.with_comma)

    @property
    def is_ambiguous(self) -> Mask:
        return self.is_ambiguous_point | self.is_ambiguous_comma

    def count_grouped_rows(self, decimal_comma: bool) -> int:
        """Count the rows whose number has the other mark between its thousands."""
        values, mark = (self.with_comma, ".") if decimal_comma else (self.with_point, ",")
        has_mark = self.spellings.str.contains(mark, regex=False).to_numpy(bool)
        return self.count_rows(has_mark & ~np.isnan(values))

    def count_rows(self, mask: Mask) -> int:
        """Count the rows that hold the distinct values in `mask`."""
        return int(self.row_counts[mask].sum())

    def get_example(self, mask: Mask) -> str:
        """Return the first spelling in `mask`."""
        return str(self.spellings.iloc[int(mask.argmax())])

    def count_evidence(self) -> tuple[int, int]:
        """Count the rows that can only have a decimal comma, and only a decimal point.

        Words cancel numbers one for one, so a text column gives no evidence.
        """
        limit = max(0, self.count_rows(self.is_number) - self.count_rows(self.is_word))
        comma_count, point_count = (
            min(limit, self.count_rows(self.is_number & np.isnan(other)))
            for other in (self.with_point, self.with_comma)
        )
        return comma_count, point_count


@dataclass(frozen=True)
class DecimalMarks:
    """The evidence of a table's text columns. Positive evidence is for the comma."""

    readings: Mapping[str, NumberReadings]
    column_evidence: dict[str, int]
    table_evidence: int
    max_point_count: int
    row_count: int

    @staticmethod
    def from_readings(readings: Mapping[str, NumberReadings], row_count: int) -> DecimalMarks:
        counts = {name: column.count_evidence() for name, column in readings.items()}
        max_comma, max_point = np.max([(0, 0), *counts.values()], axis=0).tolist()
        evidence = {name: comma - point for name, (comma, point) in counts.items()}
        return DecimalMarks(readings, evidence, max_comma - max_point, max_point, row_count)

    def vote_for_comma(self, name: str, tolerance: Tolerance) -> Vote:
        """Decide by the column's own evidence, else by the table's, else for the point."""
        threshold = tolerance.get_max_outliers(self.row_count)
        evidence = self.column_evidence.get(name, 0)
        by_table = Vote.from_count(self.table_evidence, threshold)
        return Vote.from_count(evidence, threshold) | (
            ~Vote.from_count(-evidence, threshold) & by_table
        )

    def check_evidence(self, name: str, decimal_comma: bool, table_name: str) -> None:
        """Refuse a column whose ambiguous values have too little evidence for the chosen mark."""
        readings, evidence = self.readings[name], self._get_evidence(name)
        comma_count = readings.count_rows(readings.is_ambiguous_comma)
        point_count = readings.count_rows(readings.is_ambiguous_point)
        if not comma_count + point_count:
            return
        candidates = (self.column_evidence[name], self.table_evidence)
        support = Tolerance().get_min_support(self.row_count)
        if decimal_comma:
            required = MIN_THOUSANDS_POINT_EVIDENCE * point_count + MIN_EVIDENCE * comma_count
            is_mixed = comma_count and self.max_point_count > support  # It may be a list: 80,443.
            is_decided = max(candidates) > required and not is_mixed
        else:  # The point is the default, except for `1,234`.
            required = max(support, MIN_EVIDENCE * comma_count)
            is_contested = evidence > 0 or (not evidence and self.table_evidence > support)
            is_decided = not is_contested and (not comma_count or -min(candidates) > required)
        if not is_decided:
            raise self._build_error(name, table_name, "the mark may be for decimals or thousands")

    def check_agreement(self, name: str, number_format: NumberFormat, table_name: str) -> None:
        """Refuse ambiguous values that `number_format` leaves open, or reads against the bulk."""
        readings, evidence = self.readings[name], self._get_evidence(name)
        bulk_format = NumberFormat.from_mark(evidence > 0) if evidence else number_format
        for is_present, meaning, bulk_meaning in (
            (readings.is_ambiguous_point.any(), number_format.point, bulk_format.point),
            (readings.is_ambiguous_comma.any(), number_format.comma, bulk_format.comma),
        ):
            if is_present and meaning == "unknown":
                raise self._build_error(name, table_name, "the training table does not show which")
            if is_present and meaning != bulk_meaning:
                cause = (
                    f"the model takes its mark for {meaning}, but the other values contradict that"
                )
                raise self._build_error(name, table_name, cause)

    def _get_evidence(self, name: str) -> int:
        """Return the evidence that decides the column, or 0 if it is within the outliers."""
        threshold = Tolerance().get_max_outliers(self.row_count)
        candidates = (self.column_evidence[name], self.table_evidence)
        return next((evidence for evidence in candidates if abs(evidence) > threshold), 0)

    def _build_error(self, name: str, table_name: str, cause: str) -> DataError:
        example = self.readings[name].get_example(self.readings[name].is_ambiguous)
        return DataError(
            f"In {table_name}, '{example}' in column '{name}' can be read in two ways: {cause}. "
            "Give --decimal-mark point or --decimal-mark comma."
        )


def parse_decimal_mark(decimal_mark: str | None) -> bool | None:
    """Return whether the option asks for a decimal comma, or None if it was not given."""
    is_comma = {None: None, "point": False, ".": False, "comma": True, ",": True}
    if decimal_mark not in is_comma:
        raise SettingError(f"--decimal-mark must be point or comma, not '{decimal_mark}'.")
    return is_comma[decimal_mark]


def _parse_both_marks(spellings: pd.Series) -> tuple[Floats, Floats]:
    with suppress(pa.ArrowInvalid):  # The same result as below, much faster, for plain numbers.
        with_point = pa.array(spellings).cast(pa.float64()).to_numpy(zero_copy_only=False)
        with_comma = np.where(spellings.str.contains(".", regex=False), np.nan, with_point)
        ambiguous = spellings.str.fullmatch(AMBIGUOUS).to_numpy(bool)
        with_comma[ambiguous] = _to_floats(spellings[ambiguous].str.replace(".", ""))
        return with_point, with_comma
    text = _remove_units(spellings)
    is_infinite = text.str.fullmatch(INFINITY)
    point_text = text.where(text.str.fullmatch(WITH_POINT) | is_infinite).str.replace(",", "")
    comma_text = text.where(text.str.fullmatch(WITH_COMMA) | is_infinite).str.replace(".", "")
    with_point, with_comma = _to_floats(point_text), _to_floats(comma_text.str.replace(",", "."))
    is_hexadecimal = text.str.fullmatch(HEXADECIMAL).to_numpy(bool)
    integers = [float(int(value, 16)) for value in text[is_hexadecimal]]
    with_point[is_hexadecimal] = with_comma[is_hexadecimal] = integers
    return with_point, with_comma


def _to_floats(text: pd.Series) -> Floats:
    return np.array(pa.array(text, pa.large_string()).cast(pa.float64()), float)


def _remove_units(text: pd.Series) -> pd.Series:
    """Remove units and spaces between thousands, and write a plain, leading minus."""
    text = text.str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-")
    for pattern, plain in ((r"^\((.*\d.*)\)$", r"-\1"), (r"^(.*\d)-$", r"-\1"), (UNITS, r"\1")):
        text = text.str.replace(pattern, plain, regex=True)
    is_spaced = text.str.replace(SPACED_THOUSANDS, "", regex=True).eq("")
    return text.mask(is_spaced, text[is_spaced].str.replace(r"[^-\d.,]", "", regex=True))
