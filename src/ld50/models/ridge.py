"""Least squares on a log scale: it learns from a dozen rows, and stacks by the thousand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import PositiveFloat

from ld50.arrays import Floats, Ints
from ld50.data.cells import folded, is_text, places_in
from ld50.data.dataset import Dataset
from ld50.data.encode import MAX_LEVELS, as_floats
from ld50.models.base import Fitted, Portable, Prediction, Predictor, WeightedModel, cells

FLOOR = 0.3  # added to a column's spread, which few rows cannot tell well
ONE_HOT = 1.0
ABSENT = -1e30  # the score of a class that a member never saw
BLOCK_CELLS = 1_000_000


class Ridge(WeightedModel):
    """Ridge regression on logarithms, with balanced classes; made for certified ensembles.

    Numbers are taken as sign(x) log(1 + |x|), which needs no fitting. Centres, spreads and
    categories come from the rows that it is fitted on, and from no others.
    """

    name = "ridge"

    alpha: PositiveFloat = 40.0
    class_weight: Literal["balanced"] | PositiveFloat | dict[str | int, PositiveFloat] | None = (
        "balanced"
    )

    @property
    def seeded(self) -> bool:
        return False

    def seconds(self, train: Dataset) -> float:
        return 0.003 + 1e-7 * cells(train)

    def fit(self, train: Dataset, labels: Ints, seeds: Sequence[int]) -> list[Fitted]:
        saved = [self.stack(train, y, [np.arange(len(y))]) for y in labels]
        return [Fitted(self.restore(each), export=lambda each=each: each) for each in saved]  # type: ignore[misc]

    @staticmethod
    def restore(saved: Portable) -> Predictor:
        def predict(rows: Dataset) -> Prediction:
            scores = np.concatenate([block[..., 0] for block in stacked_scores(saved, rows)])
            return Prediction.of_scores(scores.clip(-1e6), probabilistic=False)

        return predict

    def stack(self, train: Dataset, y: Ints, groups: Sequence[Ints]) -> Portable:
        """One member for each group of rows, each fitted as if the other rows did not exist."""
        inputs, classes = (
            train.shared("ridge", lambda: Inputs.of(train.features)),
            len(train.classes),
        )
        numeric, balance = len(inputs.numeric), self.class_weight == "balanced"
        given = train.weights if balance else self.row_weights(train, y)
        slopes = np.zeros((numeric, classes, len(groups)), np.float32)
        centres = np.zeros((numeric, len(groups)), np.float32)
        shifts = np.full((classes, len(groups)), ABSENT, np.float32)
        entries = [np.empty((3, 0))]
        for member, rows in enumerate(groups):
            present, own = np.unique(y[rows], return_inverse=True)
            weights = np.ones(len(rows)) if given is None else given[rows] + 1e-12
            weights = weights / np.bincount(own, weights)[own] if balance else weights
            matrix, levels = inputs.matrix(rows)
            fit, shifts[present, member], centres[:, member] = _solve(
                matrix,
                numeric,
                np.eye(len(present))[own],
                weights / weights.sum(),
                self.alpha / len(rows),
            )
            slopes[:, present, member] = fit[:numeric]
            places = (
                np.repeat(levels, len(present)),
                np.tile(present * len(groups) + member, len(levels)),
            )
            entries.append(np.array([*places, fit[numeric:].ravel()]))
        level, output, value = np.hstack(entries)
        arrays = {"slopes": slopes, "centres": centres, "shifts": shifts}
        arrays |= {
            "level": level.astype(np.int32),
            "output": output.astype(np.int32),
            "value": value.astype(np.float32),
        }
        return Portable(
            self.name, arrays, {"numeric": inputs.numeric, "categories": inputs.categories}
        )


@dataclass(frozen=True)
class Inputs:
    numeric: list[str]
    categories: dict[str, list[str]]  # sorted; a missing cell is ""
    logs: Floats  # (rows, numeric)
    levels: Ints  # (rows, categorical): positions among all columns' categories; -1 for none

    @staticmethod
    def of(
        frame: pd.DataFrame,
        numeric: list[str] | None = None,
        categories: dict[str, list[str]] | None = None,
    ) -> Inputs:
        if numeric is None or categories is None:
            numeric = [name for name in frame if not is_text(frame[name])]
            categories = {
                name: sorted({"", *folded(frame[name]).unique().dropna()})
                for name in frame
                if name not in numeric
            }
        logs = np.array([as_floats(frame[name]) for name in numeric]).reshape(-1, len(frame)).T
        levels, start = np.empty((len(frame), len(categories)), np.int32), 0
        for position, (name, known) in enumerate(categories.items()):
            found = places_in(known, folded(frame[name]))
            levels[:, position], start = np.where(found < 0, -1, found + start), start + len(known)
        logs = np.ascontiguousarray(np.sign(logs) * np.log1p(np.abs(logs)), np.float32)
        return Inputs(numeric, categories, logs, levels)

    def matrix(self, rows: Ints | slice, most: int | None = MAX_LEVELS) -> tuple[Floats, Ints]:
        """The numbers, then a one-hot column for each category of these rows; and its level."""
        own = self.levels[rows]
        levels, places, counts = np.unique(own, return_inverse=True, return_counts=True)
        kept = np.flatnonzero(levels >= 0)
        if most and len(kept) > most * own.shape[1]:
            kept = np.sort(kept[np.argsort(-counts[kept], kind="stable")[: most * own.shape[1]]])
        column = np.full(len(levels), len(kept))
        column[kept] = np.arange(len(kept))
        hot = np.zeros((len(own), len(kept) + 1), np.float32)
        hot[np.arange(len(own))[:, None], column[places]] = 1
        return np.hstack([self.logs[rows], hot[:, :-1]]), levels[kept]


def _solve(
    matrix: Floats, numeric: int, truth: Floats, weights: Floats, penalty: float
) -> tuple[Floats, Floats, Floats]:
    """The slopes and shifts in the matrix's own units, and what stands in for a missing number."""
    known = ~np.isnan(matrix)
    centre = weights @ np.where(known, matrix, 0) / np.maximum(weights @ known, 1e-300)
    root = np.sqrt(weights)[:, None]
    design = np.where(known, matrix - centre, 0) * root
    scale = 1 / (np.sqrt(np.einsum("ij,ij->j", design, design)) + FLOOR)
    scale[numeric:] = ONE_HOT
    design *= scale
    usual = weights @ truth
    target = (truth - usual) * root
    if len(design) < design.shape[1]:
        fit = design.T @ np.linalg.solve(design @ design.T + penalty * np.eye(len(design)), target)
    else:
        fit = np.linalg.solve(design.T @ design + penalty * np.eye(len(scale)), design.T @ target)
    fit *= scale[:, None]
    return fit, usual - centre @ fit, centre[:numeric]


def stacked_scores(saved: Portable, rows: Dataset) -> Iterator[Floats]:
    """(rows, classes, members), a block of rows at a time."""
    arrays, categories = saved.arrays, saved.settings["categories"]
    inputs = Inputs.of(rows.table, saved.settings["numeric"], categories)
    shifts, numeric = arrays["shifts"], len(inputs.numeric)
    slopes = arrays["slopes"].reshape(numeric, shifts.size)
    stand_ins = (arrays["slopes"] * arrays["centres"][:, None]).reshape(slopes.shape)
    shape = (sum(map(len, categories.values())), shifts.size)
    from scipy import sparse

    table = sparse.csr_array((arrays["value"], (arrays["level"], arrays["output"])), shape)
    step = int(np.clip(BLOCK_CELLS // max(shifts.size, 1), 64, 2048))
    for start in range(0, len(rows), step):
        matrix, levels = inputs.matrix(slice(start, start + step), most=None)
        missing = np.isnan(matrix[:, :numeric])
        scores = np.nan_to_num(matrix) @ np.vstack([slopes, table[levels].toarray()])
        if missing.any():
            scores += missing.astype(np.float32) @ stand_ins
        scores += shifts.ravel()
        yield scores.reshape(len(matrix), *shifts.shape)
