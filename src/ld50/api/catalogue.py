"""The built-in components, read from their registries."""

from typing import Any

import pandas as pd

from ld50.attacks.registry import ATTACKS, DEFAULT_ATTACKS
from ld50.defenses.registry import DEFENSES
from ld50.models.registry import DEFAULT_MODELS, MODELS


def catalogue() -> pd.DataFrame:
    """One row for each built-in model, attack and defense, with its settings."""
    roles: tuple[Any, ...] = (
        ("model", MODELS, DEFAULT_MODELS),
        ("attack", ATTACKS, DEFAULT_ATTACKS),
        ("defense", DEFENSES, ("none",)),
    )
    return pd.DataFrame(
        {
            "role": role,
            "name": name,
            "default": name in defaults,
            "description": kind.idea(),
            **(kind.threat.as_text() if hasattr(kind, "threat") else {}),
            "settings": [
                *kind.model_fields,
                *["..."] * (kind.model_config.get("extra") == "allow"),
            ],
        }
        for role, kinds, defaults in roles
        for name, kind in kinds.items()
    )
