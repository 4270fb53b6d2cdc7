"""Part a table into training rows and test rows."""

import re
import warnings
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ld50.arrays import Floats, Ints, Mask, no_rows
from ld50.data.cells import is_text
from ld50.data.dataset import Dataset, find_column
from ld50.data.labels import label_key
from ld50.data.roles import MOMENT_CELL, words
from ld50.data.table import counted
from ld50.diagnostics import Diagnostic
from ld50.errors import DataError

TEST_SHARE = 0.2
PILE_SHARE = 0.01  # of its class's distinct test rows, the most that one pile may weigh
FEW_DISTINCT = 10
TIME_NAME = re.compile(r"(.* )?(\w*time\w*|ts|date|day|week|month|year|epoch|step|at)( .*)?")


@dataclass(frozen=True)
class Split:
    """Positions of rows. A given test table has positions of its own."""

    train: Ints
    test: Ints
    weights: Floats  # of each test row in a score
    units: Ints  # test rows with the same unit are resampled together
    how: str
    notes: tuple[str, ...] = ()
    aside: Ints = field(default_factory=no_rows)  # neither trained nor tested on
    trusted: Ints = field(default_factory=no_rows)  # out of the attacker's reach


def as_in_source(data: Dataset, split: Split) -> Split:
    """Weigh a sample's test rows so that their labels have the shares of the whole table."""
    if not (known := data.origin.label_weights):
        return split
    weights = np.array([known.get(label_key(name), 1) for name in data.families.cat.categories])
    return replace(
        split, weights=split.weights * weights[data.families.cat.codes.to_numpy()[split.test]]
    )


def set_aside(data: Dataset, split: Split, rng: np.random.Generator) -> Split:
    """Take a fifth of the training rows out of training."""
    held = _draw(pd.factorize(data.row_hashes()[split.train])[0], data.y[split.train], rng)
    return replace(split, train=split.train[~held], aside=split.train[held])


def set_trusted(data: Dataset, split: Split, count: int, rng: np.random.Generator) -> Split:
    """Take rows out of training, from each class in proportion, and at least two."""
    y, held = data.y[split.train], np.zeros(len(split.train), bool)
    for label in np.unique(y):
        rows = rng.permutation(np.flatnonzero(y == label))
        held[rows[: min(len(rows) // 2, max(2, round(count * len(rows) / len(y))))]] = True
    return replace(split, train=split.train[~held], trusted=split.train[held])


def given_split(data: Dataset, test: Dataset) -> Split:
    rows = np.arange(len(test))
    notes = _overlap(data.row_hashes(), test.row_hashes())
    sizes = np.bincount(piles := _piles(test.row_hashes(), test.y))[piles]
    top = int((shares := np.where(sizes > 10, sizes / test.counts[test.y], 0)).argmax())
    if shares[top] > 0.1:
        message = (
            t"One row, repeated {sizes[top]:,} times, is {shares[top]:.0%} of the test file's "
            t"'{test.classes[test.y[top]]}' class. A test file is scored as given."
        )
        notes += (Diagnostic("duplicate-test-row", message),)
    how = f"tested on {test.origin.name}"
    return Split(np.arange(len(data)), rows, np.ones(len(test)), rows, how, notes)


def random_split(data: Dataset, rng: np.random.Generator) -> Split:
    """Stratified over distinct rows, so that equal rows stay on one side."""
    groups = data.shared("groups", lambda: pd.factorize(data.row_hashes())[0])
    piles = _piles(groups, data.y)
    distinct = np.bincount(data.y[np.unique(piles, return_index=True)[1]], minlength=2)
    second = np.argsort(-distinct, kind="stable")[1]
    if distinct[second] < FEW_DISTINCT and data.counts[second] >= 2 * distinct[second]:
        rows = np.arange(len(data))
        held = _draw(rows, data.y, rng)
        note = Diagnostic(
            "split-by-row",
            t"Class '{data.classes[second]}' has only {counted(distinct[second], 'distinct row')}, "
            t"so the split is by row: test rows have copies in training, and scores are too kind.",
        )
        return Split(
            rows[~held], rows[held], np.ones(held.sum()), rows[held], "split by row", (note,)
        )
    return _capped(data, _draw(groups, data.y, rng), "random 80/20 split")


def column_split(data: Dataset, by: str, rng: np.random.Generator) -> Split:
    """The latest rows, or whole groups, are the test rows. `time:` or `group:` says which."""
    stated, name = by.split(":", 1) if by.startswith(("time:", "group:")) else (None, by)
    column = data.table[find_column(data.table, name, "--split-by")]
    if column.nunique() < 2:
        raise DataError(f"--split-by: '{column.name}' has one value. Choose another column.")
    if stated == "time" or (stated is None and _tells_time(column)):
        order = pd.factorize(_moments(column), sort=True)[0]
        how = f"split by time, the latest '{column.name}' for testing"
    else:
        codes, groups = pd.factorize(column, use_na_sentinel=False)
        order, how = rng.permutation(len(groups))[codes], f"split by groups of '{column.name}'"
    later = len(data) - np.cumsum(np.bincount(order + 1)[1:])[:-1] - (order < 0).sum()
    held = order > np.abs(later - TEST_SHARE * len(data)).argmin()
    hashes = data.row_hashes()
    return _capped(data, held, how, _overlap(hashes[~held], hashes[held]))


def _piles(features: Ints, y: Ints) -> Ints:
    """A number for each set of rows with equal features and label."""
    return pd.factorize(pd.factorize(features)[0] * (int(y.max()) + 1) + y)[0]


def _draw(groups: Ints, y: Ints, rng: np.random.Generator) -> Mask:
    """A fifth of each class's groups; at least one, if that leaves one for training."""
    strata = y[np.unique(groups, return_index=True)[1]]
    held = np.zeros(len(strata), bool)
    for stratum in np.unique(strata):
        members = rng.permutation(np.flatnonzero(strata == stratum))
        held[members[: min(len(members) - 1, max(1, round(TEST_SHARE * len(members))))]] = True
    return held[groups]


def _capped(data: Dataset, held: Mask, how: str, notes: tuple[str, ...] = ()) -> Split:
    test = np.flatnonzero(held)
    units = data.shared("piles", lambda: _piles(data.row_hashes(), data.y))[test]
    _, first, pile, sizes = np.unique(units, True, True, True)
    y = data.y[test]
    caps = np.maximum(1, np.floor(PILE_SHARE * np.bincount(y[first])))[y[first]]
    if (over := sizes > caps).any():
        message = (
            t"Capped the weight of {counted(over.sum(), 'pile')} of equal test rows (the largest "
            t"has {sizes.max():,}), so that none decides a score."
        )
        notes += (Diagnostic("capped-duplicates", message),)
    return Split(np.flatnonzero(~held), test, np.minimum(1, caps / sizes)[pile], units, how, notes)


def _overlap(train: Ints, test: Ints) -> tuple[str, ...]:
    count = int(pd.Series(test).isin(train).sum())
    message = t"{counted(count, 'test row')} ({count / len(test):.1%}) also in the training rows."
    return (Diagnostic("test-overlap", message),) if count else ()


def _tells_time(column: pd.Series) -> bool:
    if is_text(column):
        return bool(MOMENT_CELL.fullmatch(column.dropna().iloc[0]))
    return column.dtype.kind == "M" or bool(TIME_NAME.fullmatch(words(str(column.name))))


def _moments(column: pd.Series) -> pd.Series:
    """Dates in text must give the same order whether the day or the month comes first."""
    if not is_text(column):
        return column
    text = column.cat.categories
    if text.str.match(r"\d{4}-").all():
        readings = [pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)]
    else:
        with warnings.catch_warnings(action="ignore"):  # about the day coming first
            spelled = pd.tseries.api.guess_datetime_format(text[0]) or ""
        swapped = spelled.replace("%d", "%_").replace("%m", "%d").replace("%_", "%m")
        forms = [spelled] if spelled.startswith("%Y") else [spelled, swapped]
        readings = [pd.to_datetime(text, format=f, errors="coerce", utc=True) for f in forms if f]
    orders = [np.argsort(np.argsort(reading)) for reading in readings if not reading.hasnans]
    if not orders or any((order != orders[0]).any() for order in orders):
        raise DataError(
            f"--split-by: cannot put '{column.name}' in order from dates such as '{text[0]}'. "
            "Write them as YYYY-MM-DD HH:MM:SS, or split by group:COLUMN."
        )
    return pd.Series(np.append(orders[0], np.nan)[column.cat.codes.to_numpy()])
