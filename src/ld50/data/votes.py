"""Decisions about a table that count its rows, so that no single row makes them.

Each decision is a `Vote`. Its margin bounds the radius of a certificate that depends on it.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ld50.arrays import Ints

DEFAULT_OUTLIER_FRACTION = 0.01
MAX_OUTLIER_FRACTION = 0.1
MORE_THAN_ONE_ROW = 1.5
# One changed row moves a count by at most 1, and a threshold by at most MAX_OUTLIER_FRACTION.
ROW_SENSITIVITY = 1 + MAX_OUTLIER_FRACTION


@dataclass(frozen=True)
class Vote:
    """A boolean that stays the same under fewer than `distance` row changes.

    The default distance is for a fact that does not depend on the rows, such as a column's name.
    """

    passed: bool
    distance: float = math.inf

    @staticmethod
    def from_count(count: float, threshold: float, sensitivity: float = ROW_SENSITIVITY) -> Vote:
        """Vote on `count > threshold`. One row changes the difference by up to `sensitivity`."""
        return Vote(bool(count > threshold), abs(float(count - threshold)) / sensitivity)

    @property
    def margin(self) -> float:
        """The number of rows that can be added, removed or relabelled without changing it."""
        return self.distance if math.isinf(self.distance) else max(0, math.ceil(self.distance) - 1)

    def __bool__(self) -> bool:
        return self.passed

    def __invert__(self) -> Vote:
        return Vote(not self.passed, self.distance)

    def __and__(self, other: Vote) -> Vote:
        if self and other:
            return Vote(True, min(self.distance, other.distance))
        return Vote(False, max(vote.distance for vote in (self, other) if not vote))

    def __or__(self, other: Vote) -> Vote:
        return ~(~self & ~other)


class Margin(NamedTuple):
    """The number of row changes that cannot alter one decision about a table."""

    row_count: float
    subject: str
    remedy: str


@dataclass(frozen=True)
class Tolerance:
    """How many rows may disagree with a decision.

    `max_radius` is the largest radius that the model can certify, or 0 if it has no certificate.
    A certificate needs wider thresholds, and counts over all rows instead of a sample.
    """

    max_radius: int = 0

    @property
    def is_certifying(self) -> bool:
        return self.max_radius > 0

    def get_max_outliers(self, row_count: float) -> float:
        """Return how many of `row_count` rows may break a rule that nearly all must follow."""
        limit = max(MORE_THAN_ONE_ROW, DEFAULT_OUTLIER_FRACTION * row_count)
        if self.is_certifying:
            limit = ROW_SENSITIVITY * (self.max_radius + 1)
        return min(limit, MAX_OUTLIER_FRACTION * row_count)

    def get_min_support(self, row_count: float) -> float:
        """Return the count above which rows, out of `row_count`, are evidence."""
        if self.is_certifying:
            return self.get_max_outliers(row_count)
        return min(MORE_THAN_ONE_ROW, MAX_OUTLIER_FRACTION * row_count)

    def is_supported(self, count: float, row_count: float) -> Vote:
        """Vote on whether `count` of `row_count` rows are more than an attacker's few."""
        return Vote.from_count(count, self.get_min_support(row_count))

    def is_nearly_all(self, count: float, row_count: float) -> Vote:
        """Vote on whether `count` rows are all of `row_count` but for outliers."""
        return Vote.from_count(count, row_count - self.get_max_outliers(row_count))

    def require_all(self, conditions: Iterable[Vote]) -> Vote:
        """Combine lazy `conditions`, and stop once a failure has a sufficient margin."""
        result = Vote(True)
        for condition in conditions:
            result &= condition
            if not result and result.margin >= self.max_radius:
                break
        return result


def count_values(column: pd.Series) -> Ints:
    """Return the row count of each distinct value of `column`, in no particular order."""
    codes = pd.factorize(column)[0]
    return np.bincount(codes[codes >= 0])


def count_rows_outside_top(value_counts: Ints, value_limit: int) -> int:
    """Count the rows whose value is not among the `value_limit` most frequent."""
    return int(np.sort(value_counts)[::-1][value_limit:].sum())
