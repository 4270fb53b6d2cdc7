"""A published study beside ours: under its own protocol, and under the rules of measurement."""

from typing import Literal

from pydantic import Field

from ld50.component import Part
from ld50.study.summary import Estimate, Summary

Verdict = Literal["holds", "does not hold", "cannot be told"]


class Line(Part):
    model: str
    attack: str
    dose: float
    metric: str
    published: float | None
    as_published: Estimate | None
    sound: Estimate | None


class Claim(Part):
    text: str
    as_published: Verdict
    sound: Verdict
    evidence: str  # from the sound run


class Aside(Part):
    """A gap that remains, with what was tried; or another measurement."""

    title: str
    text: str
    cells: list[list[str]] = []  # the first line is the header


class Plot(Part):
    title: str
    x: str
    y: str
    series: dict[str, list[tuple[float, Estimate]]]
    log: bool = False


class Comparison(Part):
    format: int = 1
    name: str
    title: str
    as_published: list[str]  # the protocol, with our choices where the paper is silent
    unsound: list[str]  # what in it breaks the rules of measurement
    sound: list[str]
    lines: list[Line]
    claims: list[Claim]
    asides: list[Aside] = []
    plots: list[Plot] = []
    runs: dict[str, Summary] = Field({}, exclude=True)  # those whose pictures are shown
