"""A table's profile in sentences, and in the terminal."""

from collections.abc import Iterator
from typing import Any

from rich.console import Group

from ld50.data.profile import ColumnFacts, Profile
from ld50.data.table import counted
from ld50.errors import listing
from ld50.report.terminal import table, text
from ld50.report.words import class_counts
from ld50.units import percent


def overview(profile: Profile) -> list[str]:
    features = [column for column in profile.columns if column.role == "feature"]
    layout = f" ({profile.layout} layout)" if profile.layout else ""
    lines = [
        f"{counted(profile.rows, 'row')}, {counted(len(profile.columns), 'column')}{layout}: "
        f"{counted(len(features), 'feature')}, {sum(c.editable for c in features)} of them "
        "editable by an attacker.",
        f"Label '{profile.label}': {class_counts(profile.classes)}.",
    ]
    if profile.families and profile.families.keys() - profile.classes.keys():
        lines.append(f"Families: {class_counts(profile.families)}.")
    if profile.selected:
        lines.append(f"--select keeps {len(profile.selected)}: {listing(profile.selected, 40)}.")
    return [*lines, *profile.notes]


def findings(profile: Profile) -> list[str]:
    return list(_findings(profile)) or [
        "Nothing stands out: no duplicates, and no column left out."
    ]


def _findings(profile: Profile) -> Iterator[str]:
    if len(profile.classes) < 2:
        yield "There is one class only, so no classifier can be trained on this table alone."
    if rare := {name: count for name, count in profile.classes.items() if count < 10}:
        yield f"Classes with too few rows to score reliably: {class_counts(rare)}."
    if ignored := [f"{c.name} ({c.reason})" for c in profile.columns if c.role == "ignored"]:
        yield f"Left out: {listing(ignored)}. Use --keep to bring one back."
    if profile.predictors:
        alone = {column.name: column.alone for column in profile.columns}
        named = listing((f"{name} ({alone[name]:.3f})" for name in profile.predictors), 6)
        yield (
            f"Features that alone predict the label, with their balanced accuracy: {named}. They "
            "are kept; --drop any that would not be known when the model is used."
        )
    if profile.duplicates:
        yield (
            f"Duplicates: {_share(profile.duplicates, profile.rows)} with the features of an "
            f"earlier row; the largest pile has {profile.largest_pile:,}."
        )
    if profile.conflicts:
        yield (
            f"Conflicting labels: {_share(profile.conflicts, profile.rows)} whose features also "
            "occur with another class."
        )
    if test := profile.test:
        other = f", {test.conflicts:,} of them with another label" if test.conflicts else ""
        yield (
            f"{test.name} has {class_counts(test.classes)}. "
            f"Overlap: {_share(test.overlap, test.rows)} also in the training table{other}."
        )
        if test.new_families:
            new = test.new_families
            yield f"{counted(len(new), 'label')} only in {test.name}: {listing(new)}."
        for name, values in test.new_categories.items():
            yield f"Values of '{name}' only in {test.name}: {listing(values, 6)}."


def role(column: ColumnFacts) -> str:
    if column.role == "feature":
        return "feature" if column.editable else "feature, fixed"
    return f"{column.role}: {column.reason}"


def values(column: ColumnFacts) -> str:
    if column.min is not None and column.max is not None:
        ends = [
            f"{end:.0f}" if 1e3 < abs(end) < 1e7 else f"{end:.3g}"
            for end in (column.min, column.max)
        ]
        return f"always {ends[0]}" if column.min == column.max else " to ".join(ends)
    return "" if column.distinct is None else counted(column.distinct, "value")


def inspection_view(profile: Profile) -> Group:
    grid = table("column", "kind", "role", "values", "missing", right=range(4, 5))
    for column in profile.columns:
        missing = f"{column.missing:,}" if column.missing else ""
        cells = (column.name, column.kind, role(column), values(column), missing)
        grid.add_row(*map(text, cells), style="" if column.role == "feature" else "yellow")
    return Group(
        grid,
        "",
        text(profile.name, "bold"),
        *map(text, overview(profile)),
        "",
        text("Findings", "bold"),
        *(text(f"- {line}") for line in findings(profile)),
    )


def _share(count: int, total: int) -> str:
    return f"{counted(count, 'row')} ({percent(count / total)})"


def correlated(profile: Profile) -> list[Any]:
    ranked = sorted(profile.columns, key=lambda column: -abs(column.correlation or 0))
    return [column for column in ranked[:25] if column.correlation]
