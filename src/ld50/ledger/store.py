"""A ledger's folder. Nothing in it is trusted; an entry's file is the moment of commitment."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from shutil import copyfile, rmtree

from filelock import FileLock

from ld50.data.sources import is_ledger
from ld50.errors import LedgerError, Tampered
from ld50.files import TEMPORARY_PREFIX, find_unused_path, replacing, write_bytes
from ld50.ledger.columns import Columns
from ld50.ledger.entries import Entry, History, State
from ld50.ledger.merkle import leaf_hash

REMEDY = "Run `ld50 ledger verify`, and then `restore`."
STALE = "state.json does not match the entries."


@dataclass(frozen=True)
class Store:
    folder: Path

    def entry(self, number: int) -> Path:
        return self.folder / "entries" / f"{number:08}.note"

    def rows(self, number: int) -> Path:
        return self.folder / "batches" / f"{number:08}.parquet"

    def index(self, number: int) -> Path:
        return self.rows(number).with_suffix(".index")

    @property
    def schema(self) -> Path:
        return self.folder / "schema.json"

    @property
    def shortcut(self) -> Path:
        """The state after some entry, so that adding need not read them all."""
        return self.folder / "state.json"

    def exists(self) -> bool:
        return is_ledger(self.folder)

    def is_empty(self) -> bool:
        """Test whether the directory holds nothing but what an interrupted `init` leaves."""
        return all(
            path.name == "lock"
            or path.name.startswith(TEMPORARY_PREFIX)
            or (path.name == "entries" and path.is_dir() and not any(path.iterdir()))
            for path in self.folder.glob("*")
        )

    @contextmanager
    def locked(self) -> Iterator[None]:
        with FileLock(self.folder / "lock"):
            for directory in self.folder.glob(f"{TEMPORARY_PREFIX}*"):  # of a killed writer
                rmtree(directory, ignore_errors=True)
            yield

    def history(self) -> tuple[History, list[str]]:
        """The valid entries, and what is wrong with the rest."""
        history, saved = History.empty(), self._saved()
        names = sorted(self.folder.glob(f"entries/{'[0-9]' * 8}.note"))
        agrees = saved == history.state
        for number, path in enumerate(names):
            try:
                if path != self.entry(number):
                    raise LedgerError("its file is missing")
                history.append(path.read_bytes())
            except LedgerError as error:
                return history, [f"Entry {number} is refused, and all after it: {error}."]
            agrees = agrees or saved == history.state
        if not names:
            return history, ["The ledger has no entries."]
        if saved is not None and saved.size > len(names):
            return history, [
                f"state.json speaks of {saved.size:,} entries, but only {len(names):,} are here. "
                "If no replica has the rest, delete state.json to go on without them."
            ]
        return history, [] if agrees else [STALE]

    def head(self) -> State:
        """The latest state, in a time that does not grow with the log."""
        state = self._saved()
        try:
            if state and state.size and not self.entry(state.size - 1).exists():
                raise LedgerError(f"entry {state.size - 1} is missing")
            if state is None or (
                state.size
                and leaf_hash(self.entry(state.size - 1).read_bytes()).hex() != state.last
            ):
                raise LedgerError("state.json does not match the entries")
            while (path := self.entry(state.size)).exists():
                state = state.then(Entry.parse(note := path.read_bytes()), note)
            if not state.size:
                raise LedgerError("it has no entries")
        except LedgerError as error:
            raise Tampered(f"{self.folder} is damaged: {error}. {REMEDY}") from None
        return state

    def replace_file(self, path: Path) -> AbstractContextManager[Path]:
        """Write `path` atomically and durably, with no temporary file among the batches."""
        return replacing(path, durable=True, staging=self.folder)

    def commit(self, note: bytes, after: State) -> None:
        write_bytes(self.entry(after.size - 1), note, durable=True, staging=self.folder)
        with suppress(OSError):  # the entry stands, and the next writer catches up
            self.remember(after)

    def remember(self, state: State) -> None:
        write_bytes(self.shortcut, state.model_dump_json().encode(), durable=True)

    def columns(self, state: State) -> Columns | None:
        """None if no batch has signed any yet, or if the file is not what was signed."""
        content = self.schema.read_bytes() if self.schema.is_file() else b""
        return Columns.parse(content) if sha256(content).hexdigest() == state.columns else None

    def set_aside(self, path: Path) -> None:
        """Keep a copy of a file that is about to be replaced: it is evidence, or someone's rows."""
        if path.is_file():
            backup = find_unused_path(lambda n: self.folder / "replaced" / f"{path.name}.{n}")
            with replacing(backup) as scratch:
                copyfile(path, scratch)

    def _saved(self) -> State | None:
        try:
            return State.model_validate_json(self.shortcut.read_bytes())
        except FileNotFoundError:
            return State()
        except ValueError:
            return None
