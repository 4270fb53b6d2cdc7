"""Find the label column, and turn its cells into classes."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ld50.arrays import Ints
from ld50.data.cells import WHOLE, is_text, spell
from ld50.data.layouts import Layout
from ld50.data.schema import kind_of
from ld50.data.table import Table, counted, fold
from ld50.data.votes import Tolerance, Vote, count_rows_outside_top, count_values
from ld50.diagnostics import Diagnostic
from ld50.errors import DataError, choices, listing

MAX_CLASSES = 200
FEW_VALUES = 20
LABEL_NAMES = (
    {"label", "labels", "class", "target", "y", "outcome", "classlabel", "groundtruth"},
    {"isfraud", "fraud", "isattack", "attack", "malicious", "ismalicious", "diagnosis", "churn"},
)
BENIGN_NAMES = ("benign", "normal", "legit", "legitimate", "genuine", "clean", "healthy")
# Of two classes, names that mark the negative one, and names that mark the positive one.
NEGATIVE = re.compile(r"(no|non|not)\b.*|negative|false|0|-1|n|good.*|ok|ham|safe|valid")
POSITIVE = re.compile(
    r"attack.*|fraud.*|mal.*ware|malicious|malignant|anomal.*|intrusion|abnormal|spam|phishing|bad"
    r"|sick|positive|true|yes|y"
)


@dataclass(frozen=True)
class Classes:
    """How the names in a label column map to classes."""

    names: tuple[str, ...]
    benign: int | None
    merged: bool  # every name but the benign one is the positive class

    def codes(self, families: pd.Series) -> Ints:
        """The class of each row; -1 for a name that has none."""
        known = {label_key(name): code for code, name in enumerate(self.names)}
        rest = 1 if self.merged else -1
        codes = [known.get(label_key(name), rest) for name in families.cat.categories]
        return np.array(codes, np.int16)[families.cat.codes.to_numpy()]


def label_key(name: object) -> str:
    """Spellings of one label share a key: `Normal`, ` normal`, `normal.`; `1`, `1.0`."""
    text = " ".join(spell(name).casefold().split()).removesuffix(".")
    return WHOLE.sub(r"\1", text)


def find_label(table: Table, layout: Layout | None) -> tuple[str, str]:
    """The label column and why it is taken for one."""
    frame = table.frame
    folded = {fold(name): name for name in frame}
    if layout and (known := [name for name in layout.labels.split() if name in folded]):
        return folded[known[0]], f"the label of the {layout.name} layout"
    for names in LABEL_NAMES:
        named = [
            n for n in frame if fold(n) in names and vote_for_classes(frame[n], table.tolerance)
        ]
        if len(named) == 1:
            return named[0], "named like a label"
        if named:
            raise _doubt(table, named)
    few = [name for name in frame if _few(frame[name], FEW_VALUES) and frame[name].nunique() > 1]
    if few == [frame.columns[-1]]:
        return few[0], "the last column, and the only one with few values"
    if not table.headed and frame.columns[-1] in few and not _rivals(frame):
        return few[-1], "the last column of a file with no header"
    raise _doubt(table, few[::-1])


def vote_for_classes(column: pd.Series, tolerance: Tolerance) -> Vote:
    """Vote on whether a column that is named like a label holds classes."""
    outside_count = count_rows_outside_top(count_values(column), MAX_CLASSES)
    fraction_count = int((column % 1 > 0).sum()) if column.dtype.kind == "f" else 0
    is_continuous = tolerance.is_supported(max(outside_count, fraction_count), len(column))
    return ~is_continuous & Vote(column.dtype.kind != "M")


def describe_unlabelled_rows(row_count: int) -> Diagnostic:
    return Diagnostic("unlabelled-rows", t"Dropped {counted(row_count, 'row')} with no label.")


def read_families(column: pd.Series) -> tuple[pd.Series, list[str]]:
    """Each row's label under its most common spelling, and which spellings were merged."""
    codes, values = pd.factorize(column)
    if len(values) > 5 * MAX_CLASSES or (len(values) > FEW_VALUES and kind_of(column) == "number"):
        raise DataError(
            f"'{column.name}' has {len(values):,} different values, so it does not hold classes "
            f"(the limit is {MAX_CLASSES}). Name the label with --label."
        )
    texts = [spell(value) for value in values]
    spellings: dict[str, list[str]] = {}
    for code in np.argsort(-np.bincount(codes[codes >= 0]), kind="stable"):
        spellings.setdefault(label_key(texts[code]), []).append(texts[code])
    keys = sorted(spellings, key=lambda key: (len(key) if key.isdigit() else np.inf, key))
    merged = np.array([*(keys.index(label_key(text)) for text in texts), -1])[codes]
    names = [spellings[key][0].removesuffix(".") or "." for key in keys]
    notes: list[str] = [
        Diagnostic("merged-labels", t"Read the labels {listing(map(repr, group)):data} as one.")
        for group in spellings.values()
        if len(group) > 1
    ]
    return pd.Series(pd.Categorical.from_codes(merged, names), name=column.name), notes


def choose_classes(families: pd.Series, benign: object, merge: bool) -> Classes:
    """With `merge`, benign against all the rest. Of two classes, the benign one comes first."""
    counts = families.value_counts(sort=False)
    names = list(counts.index[counts > 0])
    keys = {label_key(name): name for name in names}
    if benign is not None and label_key(benign) not in keys:
        raise DataError(f"No row of '{families.name}' is '{benign}'. {choices(benign, names)}")
    min_count = 2 if merge and len(names) > 2 else 1  # One row must not merge all the others.
    candidates = [
        keys[key] for key in BENIGN_NAMES if key in keys and counts[keys[key]] >= min_count
    ]
    safe = (
        max(candidates, key=counts.get, default=None) if benign is None else keys[label_key(benign)]
    )
    if safe is None and len(names) == 2:
        safe = max(names, key=lambda name: (score_benign_name(label_key(name)), counts[name]))
    rest = [name for name in names if name != safe]
    if safe is not None and rest and (merge or len(rest) == 1):
        return Classes((safe, rest[0] if len(rest) == 1 else "attack"), 0, merge)
    if len(names) > MAX_CLASSES:
        raise DataError(
            f"'{families.name}' has {len(names):,} classes; the limit is {MAX_CLASSES}. Name "
            "another label with --label, or set one class against the rest with --benign."
        )
    return Classes(tuple(names), None if safe is None else names.index(safe), False)


def score_benign_name(name: str) -> int:
    """Return 1 for a name of a negative class, -1 for one of a positive class, else 0."""
    return bool(NEGATIVE.fullmatch(name)) - bool(POSITIVE.fullmatch(name))


def _few(column: pd.Series, most: int) -> bool:
    return (kind_of(column) != "number" or column.isna().all()) and column.nunique() <= most


def _rivals(frame: pd.DataFrame) -> bool:
    """Some files with no header put the label first."""
    first, last = frame.iloc[:, 0], frame.iloc[:, -1]
    return 1 < first.nunique() <= last.nunique() and (is_text(first) or not is_text(last))


def _doubt(table: Table, names: list[str]) -> DataError:
    found = listing((f"'{name}' ({table.frame[name].nunique()} values)" for name in names), 8)
    position = "" if table.headed else ", or its position from 1"
    return DataError(
        f"Cannot tell which column of {table.name} is the label. "
        f"{f'Candidates: {found}' if names else 'None has few values'}. "
        f"Give --label with its name{position}."
    )
