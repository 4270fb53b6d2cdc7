"""Feature selection as part of a model's preprocessing."""

from dataclasses import dataclass, replace

from ld50.arrays import Ints
from ld50.data.correlation import label_correlations
from ld50.data.dataset import Dataset
from ld50.errors import SettingError
from ld50.units import parse_share


@dataclass(frozen=True)
class Selection:
    """Keep the features whose correlation with the label is at least `least`, either way."""

    least: float

    @staticmethod
    def parse(given: str) -> Selection:
        method, _, value = given.partition(":")
        least = parse_share(value)
        if method.strip().lower() != "pearson" or least is None or not 0 <= least <= 1:
            raise SettingError(f"--select {given}: write pearson:R, with R from 0 to 1.")
        return Selection(least)

    def choose(self, train: Dataset, y: Ints) -> tuple[str, ...]:
        """If poison leaves none strong enough, the strongest one."""
        strength = {name: abs(r) for name, r in label_correlations(train, y).items()}
        least = min(self.least, max(strength.values()))
        return tuple(name for name, r in strength.items() if r >= least)

    def check(self, data: Dataset) -> None:
        name, r = max(label_correlations(data, data.y).items(), key=lambda item: abs(item[1]))
        if abs(r) < self.least:
            raise SettingError(
                f"--select pearson:{self.least:g} keeps no feature; the strongest is '{name}', at "
                f"{abs(r):.2f}. Lower it."
            )


def keeping(data: Dataset, features: tuple[str, ...]) -> Dataset:
    """The same rows with only these features. The last few such views are kept, with their work."""

    def make() -> Dataset:
        columns = tuple(
            replace(c, role="ignored") if c.role == "feature" and c.name not in features else c
            for c in data.schema.columns
        )
        kept = [name in features for name in data.schema.features]
        native = None if data.native is None else data.native.loc[:, kept]
        return replace(data, schema=replace(data.schema, columns=columns), native=native)

    return data.shared.recent("views", features, make, 3)
