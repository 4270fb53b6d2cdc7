"""Measure how much training-data poison breaks a classifier that is trained on a table."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from ld50.api.assess import assess
    from ld50.api.assessment import Assessment
    from ld50.api.catalogue import catalogue
    from ld50.api.estimator import DefendedClassifier
    from ld50.api.fetch import fetch
    from ld50.api.harden import harden
    from ld50.api.inspect import Inspection, inspect
    from ld50.api.ledger import Ledger
    from ld50.api.poison import Poisoned, poison
    from ld50.api.predict import Hardened, predict
    from ld50.api.scan import Scan, scan
    from ld50.api.studies import Assessments, assess_all
    from ld50.attacks.attacker import Attacker
    from ld50.attacks.poison import Aim, Poison
    from ld50.data.synthetic import synthetic_traffic
    from ld50.defenses.base import Defender
    from ld50.errors import Ld50Error
    from ld50.models.estimator import Estimator
    from ld50.papers.reproduce import Reproduction, reproduce

__all__ = [
    "Aim",
    "Assessment",
    "Assessments",
    "Attacker",
    "DefendedClassifier",
    "Defender",
    "Estimator",
    "Hardened",
    "Inspection",
    "Ld50Error",
    "Ledger",
    "Poison",
    "Poisoned",
    "Reproduction",
    "Scan",
    "assess",
    "assess_all",
    "catalogue",
    "fetch",
    "harden",
    "inspect",
    "poison",
    "predict",
    "reproduce",
    "scan",
    "synthetic_traffic",
]

# Imported on first use, so that `ld50 --help` loads no numerical library.
_HOMES = {
    "api.assess": ("assess",),
    "api.assessment": ("Assessment",),
    "api.studies": ("Assessments", "assess_all"),
    "papers.reproduce": ("Reproduction", "reproduce"),
    "api.catalogue": ("catalogue",),
    "api.estimator": ("DefendedClassifier",),
    "api.harden": ("harden",),
    "api.predict": ("Hardened", "predict"),
    "defenses.base": ("Defender",),
    "api.fetch": ("fetch",),
    "api.inspect": ("Inspection", "inspect"),
    "api.ledger": ("Ledger",),
    "api.poison": ("Poisoned", "poison"),
    "api.scan": ("Scan", "scan"),
    "attacks.attacker": ("Attacker",),
    "attacks.poison": ("Aim", "Poison"),
    "data.synthetic": ("synthetic_traffic",),
    "errors": ("Ld50Error",),
    "models.estimator": ("Estimator",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"ld50.{home}"), name)
    raise AttributeError(f"module 'ld50' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
