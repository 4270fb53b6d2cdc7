"""Find the columns that are not features: a model would learn the file from them, not the task."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from ld50.arrays import Floats, Ints, Mask
from ld50.data.cells import is_text
from ld50.data.label_copies import check_label_copy
from ld50.data.layouts import ADDRESS as ADDRESS_REASON
from ld50.data.layouts import IDENTIFIER as IDENTIFIER_REASON
from ld50.data.layouts import TIMESTAMP
from ld50.data.numbers import MISSING_NUMBER
from ld50.data.votes import Tolerance, Vote, count_rows_outside_top, count_values
from ld50.errors import DataError

SAMPLE = 500
MAX_CODE_COUNT = 20  # Up to so many distinct values are categories, whatever the column's name.
MIN_DISTINCT_FRACTION = 0.8
MIN_MATCH_FRACTION = 0.9
MIN_ROW_NUMBER_COUNT = 20
MIN_SUCCESSOR_FRACTION = 0.55
ROW_NUMBER_REASON, LABEL_COPY = "a row number", "another spelling of the label"
NEAR_LABEL_COPY = f"{LABEL_COPY}, or too close to one for a certificate"
ROW_NUMBER = re.compile(
    r"unnamed \d+|(row )?(index|idx)|row( (no|num|number))?|index level \d|no|nr"
)
THINGS = (
    "account|card|claim|client|customer|flow|invoice|member|order|patient|phone|policy|record"
    "|session|transaction|user"
)
IDENTIFIER = re.compile(
    rf"(.* )?(id|uid|uuid|guid|ssn|mrn|serial|hash|md5|sha\d*|({THINGS}) ?(id|key|no|num|number))"
)
ADDRESS = re.compile(r"(.* )?(ip|ipv[46]|addr|address|mac)|(src|dst)(ip|addr|mac)|[sd]addr")
MOMENT = re.compile(r"(.* )?(timestamp|ts|datetime|date|epoch)( .*)?")
TIME = re.compile(r".*(time|start|end|first|last|seen| at)( .*)?")
LABEL_LIKE = re.compile(
    r"(.* )?(labels?|class|target|outcome|attack|category|subcategory|cat|family|threat|malicious"
    r"|fraud|anomaly|y)( .*)?"
)
ADDRESS_CELL = re.compile(
    r"(\d{1,3}\.){3}\d{1,3}([:/]\d+)?|([0-9a-f]{2}[:-]){5}[0-9a-f]{2}|[^@\s]+@[^@\s]+\.\w+"
    r"|[0-9a-f:]*::[0-9a-f:.]*|([0-9a-f]{1,4}:){7}[0-9a-f]{1,4}",
    re.IGNORECASE,
)
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
MOMENT_CELL = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d"
    rf"|\d\d?[- ]{MONTH}[- ,]+\d{{2,4}}"
    rf"|(\w+,? )?{MONTH}\.? +\d\d?,? \d{{2,4}})([T :,].*)?|\d\d?:\d\d(:\d\d)?([.,]\d+)?( ?[ap]m)?",
    re.IGNORECASE,
)
SPREADSHEET_DAYS = (32_000, 55_000)  # 1987 to 2050
EPOCH_SECONDS = (6e8, 2.5e9)  # 1989 to 2049


type Conditions = Iterator[Vote]


def infer_ignore_reason(
    column: pd.Series, y: Ints, families: Ints, tolerance: Tolerance, has_layout: bool
) -> tuple[str | None, float]:
    """Return the reason to leave `column` out, or None for a feature; and the margin in rows."""
    if column.dtype.kind == "M":
        return TIMESTAMP, math.inf
    name = words(str(column.name))
    step = 1 if tolerance.is_certifying else max(1, len(column) // SAMPLE)
    sample = column.iloc[::step].dropna()
    rules = _TextRules if is_text(column) else _NumberRules
    candidates = [] if sample.empty else rules(column, sample, name, tolerance).get_rules()
    has_label_name = bool(LABEL_LIKE.fullmatch(name))
    check_copy = partial(check_label_copy, column, has_label_name, y, families)
    # In flows, real features often match the label in all rows but a few, which a certificate's
    # tolerance would take for a copy.
    is_measurement = tolerance.is_certifying and has_layout and not has_label_name
    if not is_measurement:
        reason = NEAR_LABEL_COPY if tolerance.is_certifying else LABEL_COPY
        candidates.append((reason, check_copy(tolerance)))
    margin = math.inf
    for reason, conditions in candidates:
        if vote := tolerance.require_all(conditions):
            return reason, vote.margin
        margin = min(margin, vote.margin)
    if is_measurement and Tolerance().require_all(check_copy(Tolerance())):
        raise DataError(
            f"Cannot certify: '{column.name}' matches the label, and may be a copy of it or a "
            "feature. Name it in --drop or --keep."
        )
    return None, margin


def vote_for_empty(column: pd.Series, tolerance: Tolerance) -> Vote:
    """For a certificate, a column that only outliers fill is empty: they would decide its kind."""
    if not tolerance.is_certifying:
        return Vote(bool(column.iloc[:SAMPLE].isna().all() and column.isna().all()))
    is_filled = column.notna() & ~column.isin(MISSING_NUMBER) if is_text(column) else column.notna()
    return ~tolerance.is_supported(is_filled.sum(), len(column))


def words(name: str) -> str:
    """`srcIP`, `Src IP` and `src_ip` all give `src ip`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


@dataclass(frozen=True)
class _Rules:
    """The conditions of one rule are lazy, and the cheapest come first."""

    column: pd.Series
    sample: pd.Series  # without missing values
    name: str
    tolerance: Tolerance

    def is_named(self, pattern: re.Pattern[str] | str) -> Vote:
        return Vote(bool(re.fullmatch(pattern, self.name)))

    def has_many_values(self, values: pd.Series) -> Vote:
        outside_count = count_rows_outside_top(count_values(values), MAX_CODE_COUNT)
        return self.tolerance.is_supported(outside_count, len(values))

    def is_mostly_distinct(self, values: pd.Series) -> Vote:
        return Vote.from_count(values.nunique(), MIN_DISTINCT_FRACTION * values.count())


class _TextRules(_Rules):
    def get_rules(self) -> list[tuple[str, Conditions]]:
        return [
            (ADDRESS_REASON, self._match_values(ADDRESS_CELL)),
            (TIMESTAMP, self._match_values(MOMENT_CELL)),
            (IDENTIFIER_REASON, self._check_distinct()),
            (IDENTIFIER_REASON, self._check_name(IDENTIFIER)),
            (ADDRESS_REASON, self._check_name(ADDRESS)),
        ]

    def _match_values(self, pattern: re.Pattern[str]) -> Conditions:
        codes, values = pd.factorize(self.sample)
        matches = np.array([bool(pattern.fullmatch(value)) for value in values.tolist()])
        yield Vote.from_count(matches[codes].sum(), MIN_MATCH_FRACTION * len(codes))

    def _check_distinct(self) -> Conditions:
        yield self.is_mostly_distinct(self.column)
        yield Vote.from_count(self.column.nunique(), MAX_CODE_COUNT)

    def _check_name(self, pattern: re.Pattern[str]) -> Conditions:
        yield self.is_named(pattern)
        yield self.has_many_values(self.column)


class _NumberRules(_Rules):
    def get_rules(self) -> list[tuple[str, Conditions]]:
        return [
            (TIMESTAMP, self._check_epoch()),
            (TIMESTAMP, self._check_timestamp_name()),
            (TIMESTAMP, self._check_spreadsheet_days()),
            (TIMESTAMP, self._check_elapsed_time()),
            (TIMESTAMP, self._check_packed_dates()),
            (ADDRESS_REASON, self._check_address()),
            (IDENTIFIER_REASON, self._check_identifier()),
            (ROW_NUMBER_REASON, self._check_row_number_name()),
            (ROW_NUMBER_REASON, self._check_row_number_values()),
        ]

    @cached_property
    def values(self) -> Floats:
        return self.sample.to_numpy(float)

    def _holds_nearly_always(self, mask: Mask) -> Vote:
        return self.tolerance.is_nearly_all(int(mask.sum()), len(mask))

    def _is_integer(self) -> Vote:
        return self._holds_nearly_always(self.values == np.floor(self.values))

    def _is_unique(self, values: pd.Series) -> Vote:
        return self.tolerance.is_nearly_all(values.nunique(), values.count())

    def _is_increasing(self, column: pd.Series) -> Vote:
        steps = np.diff(column.dropna().to_numpy(float))
        up_count, down_count = int((steps > 0).sum()), int((steps < 0).sum())
        return Vote.from_count(
            self.tolerance.get_max_outliers(up_count), down_count
        ) & self.tolerance.is_supported(up_count, len(steps))

    def _check_epoch(self) -> Conditions:
        (early, late), values = EPOCH_SECONDS, self.values
        masks = [(early * unit < values) & (values < late * unit) for unit in (1, 1e3, 1e6, 1e9)]
        yield self._holds_nearly_always(max(masks, key=np.count_nonzero))
        yield self.is_named(TIME) | self._is_increasing(self.sample)

    def _check_timestamp_name(self) -> Conditions:
        yield self.is_named(MOMENT)
        yield self._holds_nearly_always(self.values > 10_000)
        yield self.has_many_values(self.sample)

    def _check_spreadsheet_days(self) -> Conditions:
        yield self.is_named(r"day|time|(.* )?date( .*)?")
        yield self._holds_nearly_always(self.sample.between(*SPREADSHEET_DAYS).to_numpy())

    def _check_elapsed_time(self) -> Conditions:
        yield self.is_named("time")
        yield self._is_increasing(self.column)

    def _check_packed_dates(self) -> Conditions:
        """Test for YYYYMMDD or YYYYMMDDhhmmss."""
        yield self._holds_nearly_always(self.values > 1.9e7)
        yield self._is_integer()
        dates = np.where(self.values > 1e13, self.values // 1e6, self.values)
        month, day = dates // 100 % 100, dates % 100
        is_date = (dates > 1.9e7) & (dates < 2.1e7) & (month >= 1) & (month <= 12)
        yield self._holds_nearly_always(is_date & (day >= 1) & (day <= 31))

    def _check_address(self) -> Conditions:
        yield self.is_named(ADDRESS)
        yield self._is_integer()
        yield self.tolerance.is_supported(
            int((np.abs(self.values) > 2**24).sum()), len(self.values)
        )

    def _check_identifier(self) -> Conditions:
        yield self.is_named(IDENTIFIER)
        yield self._is_integer()
        yield self.has_many_values(self.sample) | self._is_unique(self.sample)

    def _check_row_number_name(self) -> Conditions:
        yield self.is_named(ROW_NUMBER)
        yield self._is_integer()
        yield self.is_mostly_distinct(self.sample)

    def _check_row_number_values(self) -> Conditions:
        yield Vote("port" not in self.name)
        yield self._is_integer()
        yield self._is_unique(self.sample)
        yield Vote.from_count(len(self.column), MIN_ROW_NUMBER_COUNT - 0.5)
        yield self._is_unique(self.column)
        distinct = np.sort(self.column.dropna().unique()).astype(float)
        successor_count = int((np.diff(distinct) == 1).sum())
        is_dense = Vote.from_count(successor_count, MIN_SUCCESSOR_FRACTION * len(distinct), 2)
        yield is_dense | self._is_increasing(self.column)
