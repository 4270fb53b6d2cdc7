"""The record of a study: one SQLite file with every finished trial and the latest summary."""

import io
import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ld50.diagnostics import Diagnostic, DiagnosticRecord, as_diagnostic, redact_message
from ld50.errors import DataError
from ld50.study.redaction import redact_summary
from ld50.study.summary import Summary
from ld50.study.trial import Outcome

FILE_NAME = "record.sqlite"
FORMAT = 1
APPLICATION = int.from_bytes(b"ld50")
ARRAYS = ("said", "scores", "aimed", "triggered")
MESSAGES = ("message", "aim", "trigger", "note")
TABLES = f"""
BEGIN IMMEDIATE;
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {FORMAT};
CREATE TABLE IF NOT EXISTS trials (key TEXT PRIMARY KEY, outcome TEXT, arrays BLOB);
CREATE TABLE IF NOT EXISTS summary (id INTEGER PRIMARY KEY CHECK (id = 1), json TEXT NOT NULL);
COMMIT;
"""


class Record:
    """Unless `keeps_values` is true, what it stores holds no value of the table."""

    def __init__(self, database: sqlite3.Connection, keeps_values: bool) -> None:
        self._database, self._keeps_values = database, keeps_values

    def find(self, keys: Sequence[str]) -> list[Outcome] | None:
        """A batch's outcomes, if all are here and none failed."""
        query = "SELECT outcome, arrays FROM trials WHERE key = ?"
        rows = [self._database.execute(query, (key,)).fetchone() for key in keys]
        if None in rows:
            return None
        if self._keeps_values and any(json.loads(text)["redacted"] for text, _ in rows):
            return None
        outcomes = [_decode_outcome(text, blob) for text, blob in rows]
        return None if any(outcome.status == "failed" for outcome in outcomes) else outcomes

    def add(self, keys: Sequence[str], outcomes: Sequence[Outcome]) -> None:
        pairs = zip(keys, outcomes, strict=True)
        rows = [(key, *_encode_outcome(outcome, self._keeps_values)) for key, outcome in pairs]
        with self._database:
            self._database.executemany("REPLACE INTO trials VALUES (?, ?, ?)", rows)

    def redact_values(self, cells: bool | None) -> None:
        """Remove the values that earlier runs stored, from the file's free pages too."""
        query = """SELECT key, outcome FROM trials WHERE outcome NOT LIKE '%"has_values": false}'"""
        rows = [
            (_encode_fields(_decode_fields(text), keeps_values=False), key)
            for key, text in self._database.execute(query).fetchall()
        ]
        with self._database:
            self._database.executemany("UPDATE trials SET outcome = ? WHERE key = ?", rows)
        is_changed = bool(rows)
        if text := self.summary():
            summary = Summary.model_validate_json(text)
            if (redacted := redact_summary(summary, cells)).settings != summary.settings:
                self.set_summary(redacted.model_dump_json())
                is_changed = True
        if is_changed:
            self._database.execute("VACUUM")

    def summary(self) -> str | None:
        row = self._database.execute("SELECT json FROM summary").fetchone()
        return row and row[0]

    def set_summary(self, text: str) -> None:
        with self._database:
            self._database.execute("REPLACE INTO summary VALUES (1, ?)", (text,))


@contextmanager
def open_record(
    folder: Path | None, create: bool = True, keeps_values: bool = False
) -> Iterator[Record]:
    """With no folder, a record that lives in memory."""
    path = folder / FILE_NAME if folder else ":memory:"
    if folder and not create and not Path(path).is_file():
        raise DataError(f"There is no {path}. Give the folder that `ld50 assess` wrote.")
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            owner, version, size = (
                database.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version", "page_count")
            )
            if size and owner != APPLICATION:
                raise DataError(f"{path} is not an ld50 record. Choose another folder.")
            if version > FORMAT:
                raise DataError(f"{path} was written by a newer ld50 (format {version}). Upgrade.")
            if not size:
                database.executescript(TABLES)
            database.execute("PRAGMA secure_delete = ON")
            yield Record(database, keeps_values)
    except sqlite3.Error as error:
        raise DataError(
            f"Cannot use the record {path}: {error}. If it is damaged, move it away and run again."
        ) from error


def _encode_outcome(outcome: Outcome, keeps_values: bool) -> tuple[str, bytes]:
    fields = dict(vars(outcome))
    arrays = {name: array for name in ARRAYS if (array := fields.pop(name)) is not None}
    stream = io.BytesIO()
    np.savez_compressed(stream, **arrays)
    return _encode_fields(fields, keeps_values), stream.getvalue()


def _decode_outcome(text: str, arrays: bytes) -> Outcome:
    return Outcome(**_decode_fields(text), **np.load(io.BytesIO(arrays)))


def _encode_fields(fields: dict[str, Any], keeps_values: bool) -> str:
    messages = {name: as_diagnostic(fields[name]) for name in MESSAGES if fields.get(name)}
    has_values = bool(fields.get("examples")) or any(
        m.record.data_indices for m in messages.values()
    )
    if not keeps_values:
        messages = {name: redact_message(message) for name, message in messages.items()}
        fields = fields | {"examples": None}
    metadata = {
        "diagnostics": {name: asdict(message.record) for name, message in messages.items()},
        "redacted": has_values and not keeps_values,
        "has_values": has_values and keeps_values,  # last, for the query in `Record.redact_values`
    }
    return json.dumps(fields | messages | metadata)


def _decode_fields(text: str) -> dict[str, Any]:
    fields = json.loads(text)
    for name, stored in fields.pop("diagnostics", {}).items():
        fields[name] = Diagnostic.from_record(
            DiagnosticRecord(
                stored["code"], stored["template"], (*stored["values"],), (*stored["data_indices"],)
            )
        )
    return {key: value for key, value in fields.items() if key not in ("redacted", "has_values")}
