"""The built-in attacks, and the way from a name or an object to an Attack."""

from contextlib import suppress
from typing import Any

from ld50.attacks.backdoor import Backdoor, CleanBackdoor
from ld50.attacks.base import Attack, OwnAttack
from ld50.attacks.blind import Random, Range, Targeted
from ld50.attacks.collision import Collision
from ld50.attacks.evasion import CarliniWagner, DeepFool, Fgsm, Jsma
from ld50.attacks.gradient import Gradient
from ld50.attacks.influence import Influence
from ld50.attacks.majority import Majority, Twin
from ld50.attacks.margin import Alfa, Farthest, Nearest
from ld50.attacks.salt import Salt
from ld50.attacks.subpopulation import Subpopulation
from ld50.component import resolve
from ld50.data.dataset import Dataset
from ld50.errors import SettingError

KINDS: tuple[type[Attack], ...] = (
    Random,
    Range,
    Targeted,
    Nearest,
    Farthest,
    Alfa,
    Subpopulation,
    Majority,
    Influence,
    Salt,
    DeepFool,
    Fgsm,
    CarliniWagner,
    Jsma,
    Gradient,
    Twin,
    Collision,
    Backdoor,
    CleanBackdoor,
)
ATTACKS = {kind.name: kind for kind in KINDS}
DEFAULT_ATTACKS = ("random", "targeted", "subpopulation", "majority", "influence", "backdoor")
# The gate starts with these, which are cheap and usually have the lowest LD50.
FIRST_GATE_ATTACKS = ("backdoor", "clean-backdoor", "subpopulation", "targeted", "majority")


def get_allowed_attacks(train: Dataset) -> tuple[Attack, ...]:
    """Return the built-in attacks that the schema of `train` allows, in the gate's order."""
    attacks = []
    for name in dict.fromkeys((*FIRST_GATE_ATTACKS, *ATTACKS)):
        with suppress(SettingError):
            (attack := ATTACKS[name]()).check(train)
            attacks.append(attack)
    return tuple(attacks)


def resolve_attack(given: Any, name: str | None = None) -> Attack:
    """A built-in's name, `package.module.name`, a function, or an object with `poison`."""
    found = resolve(
        given,
        name,
        ATTACKS,
        Attack,
        "attack",
        "poison",
        "(attacker, budget) that returns an ld50.Poison",
    )
    return found if isinstance(found, Attack) else OwnAttack(function=found[0], called=found[1])
