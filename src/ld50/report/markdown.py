"""A study's summary for a pull request."""

import re
from collections.abc import Iterator
from html import escape

from ld50.report import evidence, stealth, verdict, words
from ld50.report.terminal import Cells, spelled
from ld50.study.summary import Summary

MARKUP = re.compile(r"[\\`*_\[\]|~$#!]|:(?=\w|//)|(?<=www)\.|^[-+]", re.IGNORECASE)


def markdown(summaries: dict[str, Summary]) -> str:
    top = [f"**{_text(line)}**"] if (line := verdict.overall_gate(summaries)) else []
    return "\n\n".join([*top, *(b for each in summaries.items() for b in _blocks(*each))]) + "\n"


def _blocks(name: str, summary: Summary) -> Iterator[str]:
    found = verdict.verdict(summary)
    yield f"### ld50 on {_text(name)}: {_text(found.headline)}"
    if gate := summary.gate:
        yield f"**{_text(verdict.gate_line(gate))}**"
        yield from _bullets(gate.reasons[:10])
    if attacks := evidence.lethal_map(summary):
        lines = [[a, *(words.lethal(x) if x else "" for x in row)] for a, row in attacks.items()]
        yield _table([["LD50", *(model.model for model in summary.models)], *lines])
    yield from _bullets([*words.findings(summary), *stealth.callouts(summary), *summary.failures])
    if baseline := summary.baseline:
        yield _text(" ".join([verdict.baseline_line(baseline), *baseline.differences]))
        yield _table(verdict.change_cells(baseline))
    for advice, command in found.steps[:1]:
        yield from (f"Next: {_text(advice)}", f"    {spelled(command)}")
    yield _text(" ".join([*words.about(summary)[:2], *words.caveats(summary)]))


def _text(content: str) -> str:
    """No markup, link, emoji or mention can come of it."""
    plain = MARKUP.sub(r"\\\g<0>", escape(spelled(content), quote=False))
    return plain.replace("@", "@\N{WORD JOINER}")


def _bullets(lines: list[str]) -> Iterator[str]:
    if lines:
        yield "\n".join(f"- {_text(line)}" for line in lines)


def _table(cells: Cells) -> str:
    lines = [[_text(cell) for cell in line] for line in cells]
    lines.insert(1, ["---"] * len(cells[0]))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
