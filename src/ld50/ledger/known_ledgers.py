"""What this user has seen of each ledger, kept outside it, as SSH keeps known hosts.

One file for each path holds the owner's key and the log's name. One file for each log holds its
newest checkpoint, so that a copy at another path cannot roll it back either.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Literal

from filelock import FileLock

from ld50.component import Part
from ld50.errors import LedgerError
from ld50.files import write_bytes
from ld50.ledger.entries import Checkpoint
from ld50.user_state import STATE_VARIABLE, get_state_directory


class KnownPath(Part):
    format: Literal[1] = 1
    path: str
    owner: str  # the verifier key
    log: str


class KnownLog(Part):
    format: Literal[1] = 1
    checkpoint: str


class StateError(LedgerError):
    """The user's state directory cannot be written."""


def find_known_path(directory: Path) -> KnownPath | None:
    """Return the record of the ledger that was last trusted at `directory`."""
    records = (_read_record(KnownPath, _get_path_file(name)) for name in _get_names(directory))
    return next(filter(None, records), None)


def find_checkpoint(owner: str, log: str) -> Checkpoint | None:
    """Return the newest checkpoint seen of this owner's log."""
    record = _read_record(KnownLog, get_log_file(owner, log, ".json"))
    return None if record is None else Checkpoint.parse(record.checkpoint)


def remember_ledger(
    directory: Path, owner: str, checkpoint: Checkpoint, reset: bool = False
) -> None:
    """Record a verified state. Unless `reset` is true, a newer checkpoint stays."""
    with lock_state():
        try:
            newest = find_checkpoint(owner, checkpoint.log)
        except LedgerError:
            newest = None
        if reset or newest is None or newest.size < checkpoint.size:
            _write_record(
                get_log_file(owner, checkpoint.log, ".json"), KnownLog(checkpoint=checkpoint.line)
            )
        for name in _get_names(directory):
            _write_record(
                _get_path_file(name), KnownPath(path=name, owner=owner, log=checkpoint.log)
            )


@contextmanager
def lock_state() -> Iterator[None]:
    """Take turns with other processes. Raise `StateError` if the directory cannot be written."""
    directory = get_state_directory() / "ledgers"
    try:
        directory.mkdir(parents=True, exist_ok=True, mode=0o700)
        with FileLock(directory / "lock"):
            yield
    except OSError as error:
        raise StateError(
            f"Cannot record the ledger in {directory} ({error.strerror}). Set {STATE_VARIABLE} to "
            "a writable directory that only you control."
        ) from error


def get_log_file(owner: str, log: str, suffix: str) -> Path:
    """Return the path of a state file about one log."""
    name = sha256(f"{owner}\n{log}".encode()).hexdigest()
    return get_state_directory() / "ledgers" / "logs" / f"{name}{suffix}"


def _get_names(directory: Path) -> list[str]:
    """List the unresolved name first, so that a link in a ledger's place cannot hide it."""
    return list(dict.fromkeys([os.path.normpath(directory.absolute()), str(directory.resolve())]))


def _get_path_file(name: str) -> Path:
    digest = sha256(os.fsencode(name)).hexdigest()
    return get_state_directory() / "ledgers" / "paths" / f"{digest}.json"


def _read_record[T: Part](record_type: type[T], path: Path) -> T | None:
    try:
        return record_type.model_validate_json(path.read_bytes())
    except FileNotFoundError, NotADirectoryError:
        return None
    except ValueError:
        raise LedgerError(
            f"{path}, the record of a trusted ledger, is damaged or from a newer ld50. Replace it "
            "with: ld50 ledger trust LEDGER --owner PUB"
        ) from None


def _write_record(path: Path, record: Part) -> None:
    content = record.model_dump_json(indent=2).encode()
    if not path.is_file() or path.read_bytes() != content:
        write_bytes(path, content, durable=True)
