"""An attack turns a budget of rows into Poison."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from ld50.attacks.attacker import Attacker
from ld50.attacks.poison import Poison
from ld50.component import Component
from ld50.data.dataset import Dataset

# NIST AI 100-2e2025.
POISONING, CLEAN_LABEL, TARGETED = "NISTAML.013", "NISTAML.012", "NISTAML.024"
BACKDOOR, CLEAN_LABEL_BACKDOOR = "NISTAML.023", "NISTAML.021"
# MITRE ATLAS 5.6.
POISON_DATA, INSERT_TRIGGER, ERODE_DATA = "AML.T0020", "AML.T0043.004", "AML.T0059"
# OWASP Machine Learning Security Top Ten.
DATA_POISONING = "ML02:2023"


@dataclass(frozen=True)
class Threat:
    """What the attacker wants, must know and must be able to do."""

    knowledge: str
    goal: str = "make the model worse"
    capability: str = "relabel rows"
    nist: tuple[str, ...] = (POISONING,)
    atlas: tuple[str, ...] = (POISON_DATA, ERODE_DATA)
    owasp: str = DATA_POISONING

    def as_text(self) -> dict[str, str]:
        return vars(self) | {"nist": ", ".join(self.nist), "atlas": ", ".join(self.atlas)}


class Attack(Component):
    threat: ClassVar[Threat]
    dosed: ClassVar[bool] = True  # False: made elsewhere, so it runs once and is taken as it is
    sees_targets: ClassVar[bool] = False  # it is told the test rows that it may aim at
    fits: ClassVar[float] = 0  # about how many fits of the victim one call costs

    @abstractmethod
    def poison(self, attacker: Attacker, budget: int) -> Poison:
        """Touch at most `budget` rows; fewer means that the attack is exhausted."""

    def check(self, train: Dataset) -> None:
        """Refuse bad settings before any trial runs."""

    @property
    def dose_uncertainty(self) -> float:
        """The factor by which a lethal dose varies between tables, beyond what repeats show."""
        return 1


UNSTATED = Threat("not stated", "not stated", "not stated")


class OwnAttack(Attack):
    """A user's function of `(attacker, budget)`, or an object with such a `poison` method."""

    name = "own"
    threat = UNSTATED

    function: Callable[[Attacker, int], Any]
    called: str

    @property
    def title(self) -> str:
        return self.called

    def poison(self, attacker: Attacker, budget: int) -> Poison:
        # Its own view of the table, so that it cannot change what other trials see.
        data = replace(attacker.data, table=attacker.data.table.copy(deep=False))
        object.__setattr__(data, "shared", attacker.data.shared)
        return self.function(
            replace(attacker, data=data, controls=attacker.controls.copy()), budget
        )
