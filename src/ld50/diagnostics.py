"""Messages that know which of their values come from the user's table.

A `Diagnostic` is built from a template string, in which the format specification `data` marks a
value of the table::

    Diagnostic("unparsed-numbers", t"Column '{name}' holds text, such as '{value:data}'.")

Redaction replaces the marked values, so it does not depend on the wording.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from string.templatelib import Interpolation, Template, convert
from typing import Any, Self

REDACTED = "(left out)"
DATA_SPEC = "data"
_FIELD = re.compile(r"\{\{|\}\}|\{\}")


@dataclass(frozen=True)
class DiagnosticRecord:
    """The stored form of a `Diagnostic`.

    `template` has one `{}` for each of `values`. `data_indices` are the indices of the values that
    come from the table.
    """

    code: str
    template: str
    values: tuple[str, ...] = ()
    data_indices: tuple[int, ...] = ()


class Diagnostic(str):
    """The text of a message, with its code, template and values in `record`."""

    record: DiagnosticRecord

    def __new__(cls, code: str, message: Template) -> Self:
        template, values, data_indices = "", list[str](), list[int]()
        for part in message:
            if isinstance(part, str):
                template += part.replace("{", "{{").replace("}", "}}")
                continue
            nested = _convert_interpolation(part)
            template += nested.template
            data_indices += [len(values) + index for index in nested.data_indices]
            values += nested.values
        return cls.from_record(DiagnosticRecord(code, template, (*values,), (*data_indices,)))

    @classmethod
    def from_record(cls, record: DiagnosticRecord) -> Self:
        """Rebuild a diagnostic from its stored form."""
        # Substitute by hand: str.format would evaluate fields of a template read from a file.
        values = iter(record.values)
        text = _FIELD.sub(lambda m: next(values, "") if m[0] == "{}" else m[0][0], record.template)
        diagnostic = super().__new__(cls, text)
        diagnostic.record = record
        return diagnostic

    @property
    def code(self) -> str:
        return self.record.code

    def __reduce__(self) -> tuple[Any, ...]:
        return Diagnostic.from_record, (self.record,)


def as_diagnostic(message: str) -> Diagnostic:
    """Return `message` as a diagnostic. All of a plain string counts as data."""
    if isinstance(message, Diagnostic):
        return message
    return Diagnostic("unstructured", t"{message:data}")


def redact_message(message: str) -> Diagnostic:
    """Replace each value of the table in `message` with `REDACTED`."""
    record = as_diagnostic(message).record
    values = tuple(
        REDACTED if index in record.data_indices else value
        for index, value in enumerate(record.values)
    )
    return Diagnostic.from_record(DiagnosticRecord(record.code, record.template, values))


def add_prefix(prefix: str, message: str) -> Diagnostic:
    """Put `prefix`, which holds no value of the table, before `message`."""
    diagnostic = as_diagnostic(message)
    return Diagnostic(diagnostic.code, t"{prefix}{diagnostic}")


def join_templates(code: str, separator: str, parts: Iterable[Template]) -> Diagnostic:
    """Join `parts` with `separator`, as `str.join` does."""
    message = t""
    for index, part in enumerate(parts):
        message += (Template(separator) if index else t"") + part
    return Diagnostic(code, message)


def _convert_interpolation(part: Interpolation[Any]) -> DiagnosticRecord:
    if isinstance(part.value, Diagnostic) and not part.format_spec:
        return part.value.record
    is_data = part.format_spec == DATA_SPEC
    text = format(convert(part.value, part.conversion), "" if is_data else part.format_spec)
    return DiagnosticRecord("", "{}", (text,), (0,) if is_data else ())
