"""An attacker who knows the defense, and keeps to rows that it accepts."""

from collections.abc import Callable
from dataclasses import replace

from ld50.arrays import Mask
from ld50.attacks.attacker import Attacker
from ld50.attacks.base import Attack
from ld50.attacks.checks import make_poison
from ld50.attacks.poison import Poison
from ld50.data.dataset import Memo

RETRIES = 2
ENOUGH = 0.95


def evade(
    attack: Attack,
    attacker: Attacker,
    budget: int,
    first: Poison,
    accepts: Callable[[Poison], Mask],
) -> Poison:
    """Try poison on the defense, give up the rows that it caught, and plan again.

    `accepts` marks the rows of the poisoned table that the defense leaves as they are. Of all the
    tries, the one with most accepted poison is kept.
    """
    rows, poison, tries = len(attacker.data), first, []
    for retry in range(1 + RETRIES * attack.dosed):
        if retry:
            poison = make_poison(attack, attacker, budget)
        marks, accepted = poison.marks(rows), accepts(poison)
        tries.append((int((marks & accepted).sum()), poison))
        caught = poison.origins(rows)[marks & ~accepted]
        controls = attacker.controls.copy()
        controls[caught[caught >= 0]] = False
        if tries[-1][0] >= ENOUGH * marks.sum() or not controls.any() or (caught < 0).all():
            break
        attacker = replace(attacker, controls=controls, memo=Memo())
    return max(tries, key=lambda each: each[0])[1]
