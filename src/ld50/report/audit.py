"""For auditors: what was assumed, what was left out, and what the page holds."""

from collections.abc import Iterator

from ld50.data.table import counted
from ld50.errors import listing
from ld50.report.terminal import Cells
from ld50.study.summary import Summary
from ld50.units import percent

THREAT = {
    "goal": "goal",
    "knowledge": "must know",
    "capability": "must be able to",
    "nist": "NIST AI 100-2e2025",
    "atlas": "MITRE ATLAS 5.6",
    "owasp": "OWASP ML Top 10",
}


def threat_cells(summary: Summary) -> Cells:
    threats = {c.attack: c.threat for model in summary.models for c in model.curves if c.threat}
    lines = [[name, *(threat.get(key, "") for key in THREAT)] for name, threat in threats.items()]
    return [["attack", *THREAT.values()], *lines] if lines else []


def not_tried(summary: Summary) -> Iterator[str]:
    for role, names in summary.untried.items():
        if names:
            yield f"Built-in {role}: {listing(names, 30)}."
    if tried := [curve.ld50.tried for model in summary.models for curve in model.curves]:
        yield f"Doses above {percent(max(tried))}."
    yield "Attacks outside the catalogue, several attacks at once, and attacks at prediction time."
    yield (
        "Whether real traffic could produce the crafted rows. Each cell is valid, but relations "
        "between columns are not enforced."
    )


def holds(summary: Summary) -> str:
    names = (
        "the names of columns, classes and families, counts and scores, and where "
        "some test rows lie on two principal components"
    )
    if not summary.settings.cells:
        typed = (
            ", and the filters and triggers in the command"
            if summary.settings.shows_arguments
            else ""
        )
        return (
            f"This page holds {names}{typed}. Other cells of the data were left out. To include "
            "example rows, triggers and the text of errors, run `ld50 assess` with --cells."
        )
    curves = [curve for model in summary.models for curve in model.curves]
    rows = sum(len(curve.closeup.examples) for curve in curves if curve.closeup)
    return (
        f"This page holds {names}. It also holds cells: a few of each of "
        f"{counted(rows, 'example row')}, and the values in triggers, filters, notes and errors. "
        "To leave those out, run: ld50 report DIR --no-cells"
    )
