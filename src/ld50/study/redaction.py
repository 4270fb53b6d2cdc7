"""Remove the table's values from a summary. Names of columns, classes and families stay."""

import re
from shlex import quote
from typing import Any

from ld50.diagnostics import REDACTED, Diagnostic, redact_message
from ld50.study.summary import Summary

# Fields that hold diagnostics. Text that is not in `Summary.diagnostics` is removed as a whole.
MESSAGE_FIELDS = ("notes", "failures", "aims", "triggers", "note")
# The syntax of the options that take values of the table.
SETTING = r"(:trigger=|:where=)"
NEXT_OPTION = r"(?= --[a-z-]+( |$)|$)"
ARGUMENT_PATTERNS = {
    "trigger": r"^().+",
    "attacker_controls": r"^().+",
    "attacks": rf"{SETTING}.+",
    "command": (
        rf"(--attacker-controls |--trigger |attacker_controls=|trigger=|{SETTING}).+?{NEXT_OPTION}"
    ),
}


def redact_summary(summary: Summary, cells: bool | None) -> Summary:
    """Apply the option `cells`.

    None removes what came from the table, False also the filters and triggers that the user
    typed, and True nothing.
    """
    if cells:
        return summary
    summary = _redact_data(summary) if summary.settings.cells else summary
    return summary if cells is None else _redact_arguments(summary)


def _redact_data(summary: Summary) -> Summary:
    diagnostics = map(Diagnostic.from_record, summary.diagnostics)
    redacted = {str(diagnostic): redact_message(diagnostic) for diagnostic in diagnostics}

    def redact_field(value: Any, field: str) -> Any:
        if field == "examples" and isinstance(value, list):
            return []
        if isinstance(value, dict) and field != "left_out":  # whose keys are column names
            return {key: redact_field(item, key) for key, item in value.items()}
        if isinstance(value, list):
            items = [redact_field(item, field) for item in value]
            return list(dict.fromkeys(items)) if field in MESSAGE_FIELDS else items
        if isinstance(value, str) and field in MESSAGE_FIELDS:
            return redacted.get(value, REDACTED)
        return value

    content = redact_field(summary.model_dump(), "")
    content["diagnostics"] = list(dict.fromkeys(message.record for message in redacted.values()))
    content["settings"] |= {"cells": False, "arguments": summary.settings.shows_arguments}
    return Summary.model_validate(content)


def _redact_arguments(summary: Summary) -> Summary:
    """Number each attack whose name holds a filter or a trigger, so that two stay apart."""
    titles = [curve.attack for model in summary.models for curve in model.curves]
    titles += [c.attack or "" for c in summary.baseline.changes] if summary.baseline else []
    titles += summary.settings.attacks
    sensitive_titles = dict.fromkeys(title for title in titles if re.search(SETTING, title))
    aliases = {t: f"{t.partition(':')[0]} {number}" for number, t in enumerate(sensitive_titles, 1)}

    def redact_field(value: Any, field: str) -> Any:
        if isinstance(value, dict):
            return {key: redact_field(item, key) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [redact_field(item, field) for item in value]
        if not isinstance(value, str):
            return value
        if field == "differences" and "--attacker-controls" in value:
            return "--attacker-controls differs."
        for title in sorted(aliases, key=len, reverse=True):
            value = value.replace(title, aliases[title])
        if pattern := ARGUMENT_PATTERNS.get(field):
            return re.sub(pattern, rf"\1{REDACTED}", value, flags=re.DOTALL)
        return value

    content = summary.model_dump()
    if aliases and (command := summary.settings.command):
        names = summary.settings.attacks or [c.attack for m in summary.models[:1] for c in m.curves]
        attacks = quote(",".join(aliases.get(name, name) for name in names))
        pattern = rf"(?<= --attacks ).+?{NEXT_OPTION}"  # as a whole, so that none after it is lost
        content["settings"]["command"] = re.sub(pattern, lambda _: attacks, command, flags=re.S)
    content = redact_field(content, "")
    content["settings"]["arguments"] = False
    return Summary.model_validate(content)
