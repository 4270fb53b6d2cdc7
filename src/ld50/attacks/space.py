"""The box in which an attack may move encoded rows, and the way back to the user's units."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ld50.arrays import Floats, Ints, Mask
from ld50.attacks.base import Attack
from ld50.attacks.validity import editable, ranges
from ld50.data.dataset import Dataset
from ld50.data.encode import Encoder
from ld50.errors import SettingError


class MovesNumbers(Attack):
    """An attack that changes the editable numbers of a row, and leaves its categories."""

    def check(self, train: Dataset) -> None:
        super().check(train)
        if not set(editable(train)) & set(ranges(train)):
            raise SettingError(
                f"{self.name} needs a numeric feature that the attacker can edit. Name some with "
                "--editable, or choose another attack."
            )


@dataclass(frozen=True)
class Space:
    """Each array has one entry for each editable number."""

    names: list[str]
    columns: Ints  # in the encoded row
    centre: Floats
    spread: Floats
    low: Floats
    high: Floats
    whole: Mask

    @staticmethod
    def of(train: Dataset, encoder: Encoder) -> Space:
        limits, numeric = ranges(train), list(encoder.scales)
        names = [name for name in editable(train) if name in limits]
        _, centre, spread = np.array([encoder.scales[name] for name in names]).reshape(-1, 3).T
        low, high = np.array([(limits[n].low, limits[n].high) for n in names]).reshape(-1, 2).T
        return Space(
            names,
            np.array([numeric.index(name) for name in names], int),
            centre,
            spread,
            ((low - centre) / spread).astype(np.float32),
            ((high - centre) / spread).astype(np.float32),
            np.array([limits[name].whole for name in names], bool),
        )

    def moved(self, rows: Floats, shift: Floats, snap: bool = True) -> Floats:
        """Encoded rows with their editable numbers shifted, kept in range, and rounded."""
        values = np.clip(rows[:, self.columns] + shift, self.low, self.high)
        if snap and self.whole.any():
            rounded = ((values * self.spread + self.centre).round() - self.centre) / self.spread
            values = np.where(self.whole & (shift != 0), rounded, values)
        result = rows.copy()
        result[:, self.columns] = values
        return result

    def usable(self, rows: Floats, slopes: Floats) -> Floats:
        """The part of a gradient that can be followed: editable, and not against a wall."""
        values, slopes = rows[:, self.columns], slopes[:, self.columns]
        return slopes * np.where(slopes > 0, values < self.high - 1e-6, values > self.low + 1e-6)

    def cells(self, before: Floats, after: Floats, rows: pd.DataFrame) -> pd.DataFrame:
        """In the user's units. A cell that did not move keeps its exact value, or stays empty."""
        before, after = before[:, self.columns], after[:, self.columns]
        values = after * self.spread + self.centre
        kept = np.where(after == before, rows[self.names].to_numpy(float), values)
        return pd.DataFrame(kept, columns=self.names)
