"""The built-in defenses, and the way from a name or an object to a Defense."""

from typing import Any

from ld50.component import resolve
from ld50.defenses.base import Defender, Defense, OwnDefense
from ld50.defenses.ensembles import Bagging, Partition
from ld50.defenses.informed import Roni, Scanning, Tuning
from ld50.defenses.labels import Confident, Knn, Trim
from ld50.defenses.outlier import Outlier
from ld50.models.base import Fitted


class Undefended(Defense):
    """Train on every row as it came."""

    name = "none"

    def fit(self, defender: Defender) -> Fitted:
        return defender.fit(defender.y)


KINDS: tuple[type[Defense], ...] = (
    Undefended,
    Knn,
    Confident,
    Trim,
    Outlier,
    Roni,
    Scanning,
    Tuning,
    Partition,
    Bagging,
)
DEFENSES = {kind.name: kind for kind in KINDS}


def resolve_defense(given: Any, name: str | None = None) -> Defense:
    """A built-in's name, `package.module.name`, a function, or an object with `clean`."""
    found = resolve(
        given,
        name,
        DEFENSES,
        Defense,
        "defense",
        "clean",
        "(defender) that says which rows to keep",
    )
    return found if isinstance(found, Defense) else OwnDefense(function=found[0], called=found[1])
