"""The directory of what ld50 remembers for this user between runs."""

import os
from pathlib import Path

from platformdirs import user_state_path

STATE_VARIABLE = "LD50_STATE"


def get_state_directory() -> Path:
    """Return `LD50_STATE`, or else the platform's state directory. It may not exist yet."""
    return Path(os.environ.get(STATE_VARIABLE) or user_state_path("ld50")).expanduser()
