"""Describe a set of rows by a few short filters, such as `service = private and count >= 90`."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ld50.arrays import Floats, Ints, Mask
from ld50.data.cells import is_text, spell
from ld50.data.dataset import Dataset
from ld50.data.filters import quoted, select

SAMPLE, COLUMNS = 3000, 100
MOST_RULES, MOST_CONDITIONS = 4, 3
LEAST_PRECISION, ENOUGH_PRECISION = 0.45, 0.9
LEAST_ROWS, LEAST_SHARE = 5, 0.04


@dataclass(frozen=True)
class Rule:
    text: str
    rows: Ints  # those described, that no earlier rule took
    matching: int  # all the rows that meet it, described or not


def describe(data: Dataset, target: Mask, among: Mask) -> list[Rule]:
    """Rules that pick the target rows out of those `among`, by sequential covering."""
    least = max(LEAST_ROWS, LEAST_SHARE * target.sum())
    if target.sum() < least:
        return []
    sides = [np.flatnonzero(side) for side in (target, among & ~target)]
    drawn = [side[:: 1 + len(side) // SAMPLE] for side in sides]
    weights = np.concatenate(
        [
            np.full(len(few), len(side) / max(1, len(few)))
            for side, few in zip(sides, drawn, strict=True)
        ]
    )
    wanted = np.arange(len(weights)) < len(drawn[0])
    conditions = dict(_conditions(data.features.iloc[np.concatenate(drawn)], wanted))
    texts, meets = list(conditions), np.array(list(conditions.values()), np.float32)
    rules, left = list[Rule](), target.copy()
    while conditions and len(rules) < MOST_RULES and left.sum() >= least:
        if not (chosen := _grow(meets, weights, wanted)):
            break
        text = " and ".join(texts[position] for position in chosen)
        weights = weights * ~(meets[chosen].all(axis=0) & wanted)
        matching = select(data, text)[: len(among)] & among
        rows = np.flatnonzero(matching & left)
        if len(rows) < least or (matching & target).sum() < LEAST_PRECISION * matching.sum():
            break
        rules.append(Rule(text, rows, int(matching.sum())))
        left[rows] = False
    return rules


def _conditions(frame: pd.DataFrame, wanted: Mask) -> Iterator[tuple[str, Mask]]:
    """Of the columns in which the wanted rows differ most."""
    ranks = frame.apply(lambda column: column.cat.codes if is_text(column) else column).rank(
        pct=True
    )
    contrast = (ranks[wanted].mean() - ranks.mean()).abs().fillna(0)
    for name, column in frame[[n for n in frame if n in contrast.nlargest(COLUMNS)]].items():
        own = column[wanted].dropna()
        if column.dtype.kind == "M" or own.empty:
            continue
        for value, count in own.value_counts().head(6 if is_text(column) else 2).items():
            if count >= len(own) / (20 if is_text(column) else 5):
                yield f"{quoted(name)} = {quoted(spell(value))}", (column == value).to_numpy()
        if not is_text(column):
            marks = np.quantile(
                own.to_numpy(float), [0, 0.03, 0.15, 0.3, 0.5, 0.7, 0.85, 0.97, 1], method="nearest"
            )
            for mark in sorted({float(f"{mark:.3g}") for mark in marks}):
                yield f"{quoted(name)} >= {spell(mark)}", (column >= mark).to_numpy()
                yield f"{quoted(name)} <= {spell(mark)}", (column <= mark).to_numpy()


def _grow(meets: Floats, weights: Floats, wanted: Mask) -> list[int]:
    """Add the condition of most information gain (Quinlan's FOIL), while one gains much."""
    chosen: list[int] = []
    live = np.column_stack([weights * wanted, weights]).astype(np.float32)
    while len(chosen) < MOST_CONDITIONS and live[:, 0].any():
        precision = live[:, 0].sum() / live[:, 1].sum()
        hits, covered = (meets @ live).T
        gain = hits * (np.log((hits + 1e-6) / (covered + 1)) - np.log(precision))
        best = int(gain.argmax())
        if chosen and (precision >= ENOUGH_PRECISION or gain[best] < 0.05 * live[:, 0].sum()):
            break
        chosen.append(best)
        live *= meets[best][:, None]
    return chosen
