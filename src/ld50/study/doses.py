"""A dose is the rows changed or added, over the clean training rows."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ld50.errors import SettingError
from ld50.units import parse_share

LADDER = (0.000001, 0.00001, 0.0001, 0.001, 0.01, 0.03, 0.1, 0.3)
FEW_ROWS = 3
TELLING = 0.05


@dataclass(frozen=True)
class Dose:
    amount: float
    in_rows: bool = False

    @staticmethod
    def parse(given: object) -> Dose:
        text = str(given).strip().lower()
        if rows := re.fullmatch(r"(\d[\d_]*)\s*rows?", text):
            return Dose(int(rows[1]), in_rows=True)
        share = parse_share(text)
        if share is None or not 0 <= share <= 1:
            raise SettingError(
                f"The dose '{given}' is not between 0 and 100%. Write it as 5%, 0.05 or 500rows."
            )
        return Dose(share)

    def rows(self, training_rows: int) -> int:
        """At least one row, unless the dose is nothing."""
        if self.in_rows and self.amount > training_rows:
            raise SettingError(
                f"The dose '{self.amount:.0f}rows' is more than the {training_rows:,} training "
                "rows. Give a smaller one."
            )
        rows = self.amount if self.in_rows else self.amount * training_rows
        return max(round(rows), int(rows > 0))

    def share(self, training_rows: int) -> float:
        return self.amount / training_rows if self.in_rows else self.amount


CLEAN = Dose(0)
UNLIMITED = Dose(1e6)  # for poison that brings its own size


def default_doses(rows: int, required: Dose | None = None) -> tuple[Dose, ...]:
    """A log scale, from a few rows up to 30%; and the dose that a gate asks about."""
    ladder = [Dose(d) for d in LADDER if d * rows >= FEW_ROWS or d == LADDER[-1]]
    return tuple(sorted({*ladder, required or ladder[0]}, key=lambda dose: dose.share(rows)))


def get_gate_doses(row_count: int, required: Dose) -> tuple[Dose, ...]:
    """Return the default doses up to `required`. Harm need not rise with the dose."""
    limit = required.share(row_count)
    return tuple(d for d in default_doses(row_count, required) if d.share(row_count) <= limit)


def by_interest(doses: Sequence[Dose], rows: int) -> list[Dose]:
    """The highest, which shows whether a model falls at all; then outwards from the middle."""
    shares = {dose: max(dose.share(rows), 1e-12) for dose in doses}
    top = max(shares.values(), default=0)
    return sorted(doses, key=lambda d: (shares[d] < top, abs(math.log(shares[d] / TELLING))))
