"""What changed since an earlier run. A change is clear only where the intervals do not meet."""

import math
from collections.abc import Iterator
from typing import Any

from ld50.study.redaction import redact_summary
from ld50.study.summary import METHOD, Baseline, Change, Lethal, Summary

Figure = tuple[str, float, float]  # as text, and the ends of its interval; higher is better


def compare(before: Summary, after: Summary, name: str) -> Baseline:
    if not (before.settings.shows_arguments and after.settings.shows_arguments):
        before, after = redact_summary(before, False), redact_summary(after, False)
    old, new = _figures(before), _figures(after)
    alike = before.settings.metric == after.settings.metric
    changes = [
        Change(
            model=model,
            attack=attack,
            verdict=_verdict(old.get((model, attack)), new.get((model, attack)), alike),
            before=old.get((model, attack), ("",))[0],
            after=new.get((model, attack), ("",))[0],
        )
        for model, attack in new | old
    ]
    return Baseline(name=name, differences=list(_differences(before, after)), changes=changes)


def _figures(summary: Summary) -> dict[tuple[str, str | None], Figure]:
    found: dict[tuple[str, str | None], Figure] = {}
    for model in summary.models:
        if score := model.score:
            loss = model.status == "ok" and score.value < (model.chance or 0)
            ends = (-score.high, -score.low) if loss else (score.low, score.high)
            found[model.model, None] = f"{score.value:.3f}", *ends
        found |= {(model.model, curve.attack): _lethal(curve.ld50) for curve in model.curves}
    return found


def _lethal(found: Lethal) -> Figure:
    if found.status in ("failed", "unmeasured"):
        return found.text, math.nan, math.nan
    low = found.tried if found.low is None else found.low
    return found.text, low, math.inf if found.high is None else found.high


def _verdict(old: Figure | None, new: Figure | None, alike: bool) -> Any:
    if old is None or new is None:
        return "new" if new else "gone"
    if not alike or math.isnan(old[1] + new[1]):
        return "not comparable"
    return "weaker" if new[2] < old[1] else "stronger" if new[1] > old[2] else "no clear change"


def _differences(before: Summary, after: Summary) -> Iterator[str]:
    if before.data.digest != after.data.digest:
        yield f"The data differs: {before.data.rows:,} rows then, {after.data.rows:,} now."
    elif set(before.data.files.values()) - set(after.data.files.values()):
        yield "An input file differs."
    then, now = before.settings, after.settings
    pairs: dict[str, tuple[Any, Any]] = {
        "--metric": (then.metric, now.metric),
        "--repeats": (then.repeats, now.repeats),
    }
    if then.command:  # a record of 0.1.0 has no options
        pairs |= {
            f"--{key.replace('_', '-')}": (then.options.get(key), now.options.get(key))
            for key in (*METHOD, "doses", "seed")
        }
    pairs |= {name: (then.versions.get(name), version) for name, version in now.versions.items()}
    for key, (old, new) in pairs.items():
        if old != new:
            yield f"{key} was {old or 'not given'}, and is {new or 'not given'}."
