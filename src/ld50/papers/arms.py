"""The figures of one protocol, and what they say of a claim."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import pandas as pd

from ld50.study.comparison import Claim, Line, Verdict
from ld50.study.summary import Estimate, Point, Summary

Key = tuple[str, str, float]  # a model, an attack, and the dose as the paper names it
Published = Mapping[Key, Mapping[str, float]]
Test = Callable[["Arm"], tuple[Verdict, str]]


@dataclass
class Arm:
    figures: dict[Key, dict[str, Estimate]] = field(default_factory=dict)
    paired: dict[Key, dict[str, Estimate]] = field(default_factory=dict)

    def add(self, summary: Summary, name: Callable[[str, str, Point | None], Key | None]) -> Arm:
        """`name` gets the names of a model and an attack, without settings, and the point."""
        for model in summary.models:
            title = model.model.partition(":")[0]
            if key := name(title, "none", None):
                self.figures[key] = model.estimates | _mse(summary, model.model, "none", 0)
            for curve in model.curves:
                for point in curve.points:
                    if key := name(title, curve.attack, point):
                        errors = _mse(summary, model.model, curve.attack, point.asked or 0)
                        self.figures[key], self.paired[key] = (
                            point.estimates | errors,
                            point.changes,
                        )
        return self

    def change(self, key: Key, metric: str = "accuracy") -> Estimate:
        """From no poison."""
        if key in self.paired:
            return self.paired[key][metric]
        return minus(self.at(key, metric), self.at((key[0], "none", 0), metric))

    def at(self, key: Key, metric: str = "accuracy") -> Estimate:
        """Not a number for a model that was at chance, and so was not attacked."""
        unknown = Estimate(value=math.nan, low=math.nan, high=math.nan)
        return self.figures.get(key, {}).get(metric, unknown)


def _mse(summary: Summary, model: str, attack: str, dose: float) -> dict[str, Estimate]:
    """Scores are not stored, so its interval is the range of the repeats."""
    own = (t for t in summary.trials if (t["model"], t["attack"]) == (model, attack))
    errors = pd.Series([t["mse"] for t in own if math.isclose(t["dose"], dose)], dtype=float)
    return (
        {"mse": Estimate(value=errors.mean(), low=errors.min(), high=errors.max())}
        if len(errors)
        else {}
    )


def minus(a: Estimate, b: Estimate) -> Estimate:
    """As if they were independent."""
    value = a.value - b.value
    return Estimate(
        value=value,
        low=value - math.hypot(a.value - a.low, b.high - b.value),
        high=value + math.hypot(a.high - a.value, b.value - b.low),
    )


def negative(changes: Iterable[Estimate]) -> Verdict:
    """Whether every one is below 0."""
    changes = list(changes)
    if any(change.low >= 0 for change in changes):
        return "does not hold"
    return "holds" if all(change.high < 0 for change in changes) else "cannot be told"


def points(changes: Mapping[str, Estimate]) -> str:
    return ", ".join(
        f"{name} not measured"
        if math.isnan(c.value)
        else f"{name} {100 * c.value:+z.1f} ({100 * c.low:+z.1f} to {100 * c.high:+z.1f})"
        for name, c in changes.items()
    )


def judged(tests: Mapping[str, Test], as_published: Arm, sound: Arm) -> list[Claim]:
    return [
        Claim(text=text, as_published=test(as_published)[0], sound=verdict, evidence=evidence)
        for text, test in tests.items()
        for verdict, evidence in (test(sound),)
    ]


def lines(
    published: Published, as_published: Arm, sound: Arm, metrics: Iterable[str]
) -> list[Line]:
    return [
        Line(
            model=key[0],
            attack=key[1],
            dose=key[2],
            metric=metric,
            published=published.get(key, {}).get(metric),
            as_published=as_published.figures.get(key, {}).get(metric),
            sound=sound.figures.get(key, {}).get(metric),
        )
        for key in dict.fromkeys([*published, *sound.figures])
        for metric in metrics
    ]


def by_dose(found: list[Line], model: str, metric: str) -> dict[str, list[tuple[float, Estimate]]]:
    series: dict[str, list[tuple[float, Estimate]]] = {}
    for line in (line for line in found if (line.model, line.metric) == (model, metric)):
        paper = None if line.published is None else exactly(line.published)
        columns = {"published": paper, "as published": line.as_published, "sound": line.sound}
        for name, figure in columns.items():
            series.setdefault(name, []).extend([(line.dose, figure)] if figure else [])
    return series


def exactly(value: float) -> Estimate:
    return Estimate(value=value, low=value, high=value)
