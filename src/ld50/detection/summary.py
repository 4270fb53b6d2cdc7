"""What a scan found. The terminal, `summary.json` and the report all read this."""

from typing import Literal

from ld50.component import Part

Verdict = Literal["poison", "noise", "new traffic", "nothing found", "clean"]


class ClassCount(Part):
    name: str
    rows: int
    flagged: int
    held: int  # suspects that are kept, because the class is rare


class Group(Part):
    """Rows with one label that one rule describes."""

    kind: Literal["suspect", "trigger", "new"]
    rule: str  # a filter
    label: str
    suggested: str | None
    rows: int
    matching: int  # all the rows with this label that meet the rule


class Source(Part):
    name: str
    rows: int
    suspects: int
    verdict: Literal["accused", "not accused", "not examined"]
    conflicts: int | None = None  # labels that a model of the other sources firmly rejects
    allowed: int | None = None  # the most that an honest source would have
    new: int | None = None  # rows of a kind that the others seldom send
    errors_with: float | None = None  # on the other sources' rows
    errors_without: float | None = None


class Review(Part):
    answers: int
    wrong: int  # answers that differ from the table's label
    blank: int
    unsure: int
    settled: bool
    questions: int


class ScanSummary(Part):
    format: int = 1
    name: str
    checkpoint: str | None  # of a ledger
    rows: int
    verdict: Verdict
    grounds: list[str]  # of the verdict "poison"
    dose: float  # the estimated share of poisoned rows; for "noise", of wrong labels
    flagged: int
    held: int
    noise: float
    one_way: str | None  # the class that scattered flips were taken from
    overlap: float  # the share of labels that a model of the table cannot foretell
    least_planned: float  # the share of rows from which planned flips show with no outside help
    least_trigger: int
    trusted: int
    new: int  # rows unlike the trusted ones
    new_families: list[str]
    outliers: int
    piled: int
    classes: list[ClassCount]
    groups: list[Group]
    sources: list[Source]
    review: Review
    notes: list[str]
    seed: int
    version: str
    tables: dict[str, str] = {}  # once saved: the SHA-256 of the cleaned and removed tables
