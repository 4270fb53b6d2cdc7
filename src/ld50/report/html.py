"""Pages: each one file, with no script and nothing to fetch."""

import re
from functools import cache
from html import escape
from itertools import count
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ld50.arrays import Floats, Ints
from ld50.data.profile import Profile
from ld50.data.views import Views
from ld50.detection.summary import ScanSummary
from ld50.report import (
    audit,
    chart,
    defenses,
    evidence,
    inspection,
    reproduction,
    scanning,
    stealth,
    verdict,
    words,
)
from ld50.report.terminal import spelled
from ld50.study.summary import Summary
from ld50.units import percent

PARTS = (audit, defenses, evidence, inspection, reproduction, scanning, stealth, verdict, words)
PAGE_HEAD_BYTES = 1 << 16
# Pages of release 0.2.0 do not name their command.
VERSION_1_HEADINGS = {
    "assess": (">Poisoning assessment of ", "<h1>What poison does to "),
    "inspect": ("<h1>What is in ",),
    "scan": ("<title>ld50 scan: ",),
    "reproduce": ("<title>ld50 reproduce ",),
}


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("ld50.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: spelled(value) if type(value) is str else value,
    )
    templates.filters |= {"percent": percent, "whole": "{:,.0f}".format}
    templates.globals |= {module.__name__.rpartition(".")[2]: module for module in PARTS}
    templates.globals["layout"] = chart
    return templates


def render(template: str, **values: object) -> str:
    """`ids` gives numbers for the names that must differ within a page."""
    return (
        _templates()
        .get_template(template)
        .render(values, ids=count().__next__, command=Path(template).stem)
    )


def assessment_page(summaries: dict[str, Summary]) -> str:
    return render("assess.html", summaries=summaries)


def inspection_page(profile: Profile, views: Views) -> str:
    return render("inspect.html", profile=profile, views=views)


def scan_page(
    summary: ScanSummary, points: Floats, marks: Ints, worst: list[dict[str, Any]]
) -> str:
    return render("scan.html", summary=summary, points=chart.scatter(points, marks), worst=worst)


def is_page_of(command: str, path: Path) -> bool:
    """Test whether `path` is a page that `command` (assess, inspect, scan or reproduce) wrote."""
    with path.open("rb") as stream:
        start = stream.read(PAGE_HEAD_BYTES).decode(errors="replace")
    if '<meta name="generator" content="ld50">' not in start[:500]:
        return False
    if match := re.search(r'<meta name="ld50-command" content="(\w+)">', start[:500]):
        return match[1] == command
    return any(heading in start for heading in VERSION_1_HEADINGS[command])


def framed(page: str) -> str:
    """For a notebook, whose styles and the page's must not meet."""
    style = "width:100%;height:720px;border:0"
    return f'<iframe sandbox srcdoc="{escape(page)}" style="{style}"></iframe>'
