"""Faults that a user can mend. Each message names the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class Ld50Error(Exception):
    """The job could not run or could not finish. The command line prints it and exits 2."""


class DataError(Ld50Error):
    """A table cannot be read, or cannot be used as asked."""


class SettingError(Ld50Error):
    """An option or a component's setting is not valid."""


class ModelError(Ld50Error):
    """A model cannot be fitted, or gave something that is not a prediction."""


class AttackError(Ld50Error):
    """An attack returned poison that breaks its budget or the schema."""


class LedgerError(Ld50Error):
    """A ledger, or its chain, cannot do what was asked."""


class Tampered(LedgerError):
    """A ledger is not as it was signed. That is a finding, so the command line exits 1."""


def listing(names: Iterable[object], most: int = 12) -> str:
    """Names joined by commas, cut short if there are many."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def choices(given: object, valid: Iterable[object]) -> str:
    """The sentence that follows "there is no such thing"."""
    names = {str(name).casefold(): str(name) for name in valid}
    close = get_close_matches(str(given).casefold(), names, n=1)
    hint = f"Did you mean '{names[close[0]]}'? " if close else ""
    return f"{hint}Choose from: {listing(names.values())}."
