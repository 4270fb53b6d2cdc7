"""Lay out charts. A template only draws what it is given."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ld50.arrays import Floats, Ints
from ld50.study.summary import Plane

LEFT, RIGHT, TOP, BOTTOM = 58, 620, 26, 288
# The first eight are after Okabe and Ito, for readers with any kind of colour vision.
PALETTE = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#56b4e9",
    "#7a6a00",
    "#777777",
    "#aa4466",
    "#44aa99",
    "#8b7fd6",
    "#a0522d",
)
CELL = 10  # pixels, in a map of decision regions


class Mark(NamedTuple):
    x: float
    value: float
    low: float
    high: float


class Trace(NamedTuple):
    name: str
    marks: Sequence[Mark]
    colour: int
    dashed: bool = False


@dataclass(frozen=True)
class Line:
    name: str
    colour: int
    dashed: bool
    path: str
    band: str
    marks: list[tuple[float, float, str]]  # x, y, tooltip


@dataclass(frozen=True)
class Chart:
    x_label: str
    y_label: str
    lines: list[Line]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    levels: list[tuple[float, str]]
    frame: tuple[int, int, int, int] = (LEFT, RIGHT, TOP, BOTTOM)


def figure(value: float) -> str:
    return f"{value:z,.0f}" if abs(value) >= 1000 else f"{value:z.3g}"


def line_chart(
    traces: Sequence[Trace],
    x_label: str,
    y_label: str,
    x_text: Callable[[float], str] = figure,
    log: bool = False,
    span: tuple[float, float] | None = None,
    levels: Sequence[tuple[float, str]] = (),
) -> Chart | None:
    """None if there is nothing to draw. Values outside the `span` are drawn at its edge."""
    if not (marks := [mark for trace in traces for mark in trace.marks]):
        return None
    scale = math.log10 if log else float
    first, last = _padded([scale(mark.x) for mark in marks])
    heights = [end for mark in marks for end in mark[2:]] + [level for level, _ in levels]
    floor, ceiling = _padded(span or heights)

    def x(value: float) -> float:
        return round(LEFT + (scale(value) - first) / (last - first) * (RIGHT - LEFT), 1)

    def y(value: float) -> float:
        height = (min(max(value, floor), ceiling) - floor) / (ceiling - floor)
        return round(BOTTOM - height * (BOTTOM - TOP), 1)

    def path(marks: Sequence[Mark], field: int) -> str:
        return " ".join(f"{x(mark.x)},{y(mark[field])}" for mark in marks)

    lines = [
        Line(
            name,
            colour % len(PALETTE),
            dashed,
            path(own, 1),
            f"{path(own, 3)} {path(own[::-1], 2)}",
            [(x(m.x), y(m.value), f"{name[:60]}, {x_text(m.x)}: {_spread(m)}") for m in own],
        )
        for name, own, colour, dashed in traces
    ]
    steps = (1, 3) if last - first < 3.5 else (1,)
    across = [m * 10.0**e for e in range(-8, 10) for m in steps] if log else _ticks(first, last)
    across = [value for value in across if first <= scale(value) <= last] or [marks[0].x]
    return Chart(
        x_label,
        y_label,
        lines,
        [(x(value), x_text(value)) for value in across],
        [(y(v), f"{v:z,.6g}" if abs(v) < 1e5 else f"{v:.2g}") for v in _ticks(floor, ceiling)],
        [(y(level), name) for level, name in levels],
    )


def _spread(mark: Mark) -> str:
    ends = f" ({figure(mark.low)} to {figure(mark.high)})" if mark.low < mark.high else ""
    return figure(mark.value) + ends


def _padded(values: Sequence[float]) -> tuple[float, float]:
    room = 0.03 * max(max(values) - min(values), 0.05)
    return min(values) - room, max(values) + room


def _ticks(low: float, high: float) -> list[float]:
    unit = 10 ** math.floor(math.log10((high - low) / 6))
    step = next(unit * m for m in (1, 2, 5, 10) if (high - low) / (unit * m) <= 6)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def scatter(points: Floats, classes: Ints) -> list[tuple[int, int, int]]:
    """Pixels in a box of 640 by 400, each with its class."""
    spans = np.ptp(points, axis=0)
    unit = (points - points.min(axis=0) + (spans == 0) / 2) / np.where(spans, spans, 1)
    x, y = (unit * [620, -380] + [10, 390]).round().astype(int).T.tolist()
    return list(zip(x, y, classes.tolist(), strict=True))


def region_paths(regions: list[str]) -> dict[int, str]:
    """For each class, its cells as one path of thick strokes."""
    paths: dict[int, str] = {}
    for row, cells in enumerate(regions):
        for run in re.finditer(r"(\w)\1*", cells):
            stroke = f"M{run.start() * CELL} {row * CELL + CELL // 2}h{len(run[0]) * CELL}"
            paths[int(run[1], 16)] = paths.get(int(run[1], 16), "") + stroke
    return paths


def point_paths(plane: Plane, regions: list[str]) -> dict[int, str]:
    width, height = CELL * len(regions[0]), CELL * len(regions)
    paths: dict[int, str] = {}
    for x, y, code in plane.points:
        paths[code] = paths.get(code, "") + f"M{x * width:.0f} {y * height:.0f}h0"
    return paths
