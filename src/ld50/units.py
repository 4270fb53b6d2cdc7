"""Shares and durations, as users type them and as they are shown."""

import math
import re


def parse_share(text: str) -> float | None:
    """`5%` or `0.05`; None for anything else."""
    try:
        number = float(text.strip().removesuffix("%"))
    except ValueError:
        return None
    share = float(f"{number / 100:.12g}") if text.strip().endswith("%") else number
    return share if math.isfinite(share) else None


def percent(share: float) -> str:
    """Two significant digits, and never an exponent: 0.012%, 1.5%, 30%."""
    value = float(f"{100 * share:.2g}") if abs(share) < 1 else round(100 * share)
    return f"{value:f}".rstrip("0").rstrip(".") + "%"


def parse_duration(text: str) -> float | None:
    """Seconds, from `90s`, `10m`, `1h30m` or a bare number of seconds; None for anything else."""
    part = r"(\d++\.?\d*+)\s*(h|m|s|$)(?:ours?|in(?:ute)?s?|ec(?:ond)?s?)?\s*"
    if not re.fullmatch(f"(?:{part})+", text := text.strip().lower()[:40]):
        return None
    return sum(float(n) * {"h": 3600, "m": 60}.get(unit, 1) for n, unit in re.findall(part, text))


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} seconds"
