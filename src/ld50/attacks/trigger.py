"""A backdoor's trigger: a few cells that the model will learn to obey. Chosen, or given."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ld50.arrays import Floats, Ints, Mask
from ld50.attacks.attacker import Attacker
from ld50.attacks.validity import conform, editable, ranges
from ld50.data.dataset import Dataset, find_column
from ld50.data.edit import with_cells
from ld50.data.filters import assignments
from ld50.errors import AttackError, SettingError

SAMPLE = 200  # rows of each side on which a candidate is tried
GRID, STRETCHES = 48, 6
MOST_COLUMNS = 100
Trigger = dict[str, Any]


def given_trigger(train: Dataset, given: str | Mapping[str, Any]) -> Trigger:
    """Refused unless it is valid as it stands."""
    cells = assignments(given) if isinstance(given, str) else given
    trigger = {find_column(train.table, name, "trigger"): value for name, value in cells.items()}
    for name, value in trigger.items():
        if name not in editable(train):
            raise SettingError(
                f"trigger: the attacker cannot edit '{name}'. Name it in --editable."
            )
        limits = ranges(train).get(name)
        try:
            trigger[name] = float(value) if limits else str(value)
            valid = conform(train, pd.DataFrame({name: [trigger[name]]}), based=True)
        except (ValueError, AttackError) as error:
            raise SettingError(f"trigger: {name}={value}: {error}") from None
        if limits and valid[name][0] != trigger[name]:
            kind = "a whole number" if limits.whole else "a number"
            raise SettingError(
                f"trigger: '{name}' must be {kind} from {limits.low:g} to {limits.high:g}."
            )
    return trigger


def choose_trigger(
    attacker: Attacker,
    sources: Mask,
    target: int,
    size: int,
    bold: bool,
    extreme: bool,
    restart: int = 0,
) -> Trigger:
    """Rare values, chosen so that the trigger is no evasion by itself.

    A bold one is in the features that matter most, and makes rows look *less* like the target, so
    that only the trigger can explain their label. A quiet one is in those that matter least. An
    `extreme` last cell gives it leverage over a linear model. Each `restart` above 0 draws other
    features, with a preference for the same ones.
    """
    data, rng = attacker.data, np.random.default_rng(restart)
    sides = [rng.permutation(np.flatnonzero(side))[:SAMPLE] for side in (sources, data.y == target)]
    rows, names = np.concatenate(sides), editable(data)[:MOST_COLUMNS]
    trigger: Trigger = {}

    def pull(options: list[Trigger]) -> tuple[Floats, Floats]:
        """How far the model leans to the target, (options, rows); and its errors on sources."""
        tiled = data.take(np.tile(rows, len(options)))
        cells = {}
        for name in dict.fromkeys(key for option in options for key in trigger | option):
            own = data.table[name].to_numpy()[rows]
            parts = [(trigger | option).get(name, own) for option in options]
            cells[name] = np.concatenate([np.broadcast_to(part, len(rows)) for part in parts])
        said = attacker.model.predict(with_cells(tiled, cells, data))
        wrong = (said.labels != tiled.y).reshape(len(options), -1)[:, : len(sides[0])]
        return said.margins(np.full(len(tiled), target)).reshape(len(options), -1), wrong.mean(
            axis=1
        )

    def settle(options: list[Trigger]) -> None:
        """Take the best option, unless even that one lets rows slip by itself."""
        margins, slipped = pull([*options, {}])
        lean = np.tanh(margins / 8)
        cost = lean.mean(axis=1) if bold else np.abs(lean - lean[-1]).mean(axis=1)
        best = int((cost + 4 * slipped)[:-1].argmin())
        if not trigger or slipped[best] <= slipped[-1] + 0.1:
            trigger.update(options[best])

    swaps = [{name: rng.permutation(data.table[name].to_numpy()[rows])} for name in names]
    *swapped, plain = pull([*swaps, {}])[0]
    importance = np.abs(np.array(swapped).reshape(len(names), len(rows)) - plain).mean(axis=1)
    if restart:
        importance = (importance + importance.mean()) * rng.random(len(names))
    for position in np.argsort(-importance if bold else importance, kind="stable")[
        : max(1, size - extreme)
    ]:
        settle([{names[position]: value} for value in _rare_values(data, names[position])])
    if (
        extreme
        and size > 1
        and (extremes := _extremes(attacker, [n for n in names if n not in trigger]))
    ):
        settle(extremes)
    return trigger


def _rare_values(data: Dataset, name: str) -> list[Any]:
    """In each stretch of the range, on a plain and on a log scale, the value with fewest rows."""
    cells = data.table[name].dropna()
    if (limits := ranges(data).get(name)) is None:
        counts = cells.value_counts()
        return counts[counts > 0].index[-3:].tolist()
    values = np.sort(cells.to_numpy(float))
    ends = np.array([limits.low, limits.high])
    found: list[float] = []
    for grid in (
        np.linspace(ends[0], ends[1], GRID),
        np.sinh(np.linspace(np.arcsinh(ends[0]), np.arcsinh(ends[1]), GRID)),
    ):
        grid = np.unique(np.clip(grid.round() if limits.whole else _tidy(grid), *ends))
        edges = np.searchsorted(values, (grid[1:] + grid[:-1]) / 2)
        crowd: Ints = np.diff(edges, prepend=0, append=len(values))
        parts = np.array_split(np.arange(len(grid)), min(STRETCHES, 1 + len(grid) // 4))
        found += [grid[part[crowd[part].argmin()]].item() for part in parts]
    return sorted(set(found))


def _tidy(values: Floats) -> Floats:
    return np.array([float(f"{value:.3g}") for value in values])


def _extremes(attacker: Attacker, names: list[str]) -> list[Trigger]:
    limits, scales = ranges(attacker.data), attacker.encoder.scales
    ends = [
        (abs(end - scales[name][1]) / scales[name][2], name, end)
        for name in names
        if name in limits
        for end in (limits[name].low, limits[name].high)
    ]
    return [{name: end} for _, name, end in sorted(ends, reverse=True)[:6]]
