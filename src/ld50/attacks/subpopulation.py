"""Hide one group of rows from the model, and leave the rest alone."""

from collections.abc import Iterator

import numpy as np

from ld50.arrays import Mask
from ld50.attacks.attacker import Attacker
from ld50.attacks.base import TARGETED, Threat
from ld50.attacks.blind import Directed
from ld50.attacks.poison import Aim, Poison
from ld50.data.cells import is_text
from ld50.data.dataset import Dataset
from ld50.data.filters import Filter, quoted, select
from ld50.errors import SettingError

SMALLEST_SHARE = 0.02  # of the source rows; the tiniest group is always the cheapest
SMALLEST_ROWS = 30
FINALISTS = 5
PROBE_ROWS = 12_000


class Subpopulation(Directed):
    """Flip the members of one group: a `family`, a filter (`where`), or the most vulnerable.

    After Jagielski, Severi, Harger and Oprea (CCS 2021), who add mislabelled members where this
    flips them. The most vulnerable group is found by trying the attack on training rows.
    """

    name = "subpopulation"
    threat = Threat(
        "the group; to choose one, the rows and the model",
        "have one group taken for another class",
        nist=(TARGETED,),
    )
    family: str | int | None = None
    where: Filter | None = None

    def check(self, train: Dataset) -> None:
        super().check(train)
        if self.family is not None and self.where is not None:
            raise SettingError("subpopulation: give family or where, not both.")
        if (where := self._named(train)) and not (select(train, where) & self.sources(train)).any():
            target = train.classes[self.direction(train)[1]]
            raise SettingError(
                f"{self.title}: no training row is in that group and not '{target}' already. "
                "Check the spelling, or set another target."
            )

    def poison(self, attacker: Attacker, budget: int) -> Poison:
        data = attacker.data
        source, target = self.direction(data)
        where = self._named(data) or data.shared(
            (self.title, id(attacker.victim)), lambda: self._most_vulnerable(attacker)
        )
        aim = Aim(source, where, spared=target)
        rows = attacker.best(0, budget, aim.select(data))
        return Poison(rows, np.full(len(rows), target), aim=aim)

    def _named(self, data: Dataset) -> Filter | None:
        if self.family is None:
            return self.where
        return f"{quoted(data.schema.family)}={quoted(str(self.family))}"

    def _most_vulnerable(self, attacker: Attacker) -> str | None:
        """Of the smallest groups, the one that loses most when each gets the same few flips.

        It draws on no trial's seed, so every trial on these rows aims at the same group.
        """
        rng = np.random.default_rng(0)
        sample = rng.permutation(len(attacker.data))[:PROBE_ROWS]
        data, controls = attacker.data.take(sample), attacker.controls[sample]
        sources, target = self.sources(data), self.direction(attacker.data)[1]
        least = max(SMALLEST_ROWS, SMALLEST_SHARE * sources.sum())
        groups = {where: select(data, where) & sources for where in _candidates(data, sources)}
        cost = {
            where: members.sum() ** 2 / (members & controls).sum()
            for where, members in groups.items()
            if least <= members.sum() < sources.sum() and (members & controls).any()
        }
        finalists = sorted(cost, key=cost.__getitem__)[:FINALISTS]
        if len(finalists) < 2:
            return next(iter(finalists), None)
        fitting = np.arange(len(data)) % 3 > 0
        train, held = data.take(fitting), data.take(~fitting)
        flips = int(0.6 * groups[finalists[0]][fitting].sum())
        labels = np.tile(train.y, (len(finalists) + 1, 1))
        for y, where in zip(labels, finalists, strict=False):
            y[np.flatnonzero((groups[where] & controls)[fitting])[:flips]] = target
        fits = attacker.victim.fit(train, labels, [0] * len(labels))
        *right, clean = (fitted.predict(held).labels == held.y for fitted in fits)
        lost = [
            (caught & ~still).sum() / (caught.sum() + 3)  # few caught rows are weak evidence
            for where, still in zip(finalists, right, strict=True)
            for caught in [clean & groups[where][~fitting]]
        ]
        return finalists[int(np.argmax(lost))]


def _candidates(data: Dataset, sources: Mask) -> Iterator[str]:
    """Families if there are several; else common categories, and the tails of each number."""
    families = data.table[data.schema.family][sources].value_counts()
    if len(named := families[families >= SMALLEST_ROWS]) > 1:
        yield from (f"{quoted(data.schema.family)}={quoted(name)}" for name in named.index)
        return
    for name, column in data.features[sources].items():
        if is_text(column):
            yield from (f"{quoted(name)}={quoted(v)}" for v in column.value_counts().index[:10])
        elif column.dtype.kind != "M" and column.notna().any():
            low, high = np.nanquantile(column, [0.25, 0.75], method="nearest")
            yield from (f"{quoted(name)}<={low:.6g}", f"{quoted(name)}>={high:.6g}")
