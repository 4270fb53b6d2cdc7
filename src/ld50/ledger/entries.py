"""The log's entries, and the rules by which one may follow the others."""

from base64 import b64decode, b64encode
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from ld50.errors import LedgerError
from ld50.ledger.keys import NAME, PrivateKey, PublicKey, split_note
from ld50.ledger.merkle import frontier_root, leaf_hash, pushed

FIRST_LINE = "ld50 ledger entry, format {}"
Action = Literal["init", "enroll", "revoke", "add", "withdraw"]


@dataclass(frozen=True)
class Checkpoint:
    """The body of a C2SP checkpoint: a log's name, its size and its root."""

    log: str
    size: int
    root: bytes

    def __str__(self) -> str:
        return f"{self.log}\n{self.size}\n{b64encode(self.root).decode()}\n"

    @property
    def line(self) -> str:
        return " ".join(str(self).split())

    @staticmethod
    def parse(text: str) -> Checkpoint:
        log, size, root = text.split()[:3]
        if len(raw := b64decode(root, validate=True)) != 32 or not size.isdecimal():
            raise ValueError("not a checkpoint")
        return Checkpoint(log, int(size), raw)


class Entry(BaseModel):
    """One line `name: value` for each field that is set. Hashes are hexadecimal."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    log: str
    action: Action
    party: str
    sequence: int  # of this party's entries, from 0
    after: int  # the size of the log that the signer saw
    after_root: str
    time: str  # by the signer's clock
    key: str | None = None  # init, enroll
    row_key: str | None = None  # init, as JSON
    target: str | None = None  # revoke, withdraw: a party
    batch: int | None = None  # withdraw
    columns: str | None = None  # add: the hash of the signed schema
    rows: int | None = None
    root: str | None = None
    index: str | None = None  # the hash of the rows' digests and keys
    skipped: str | None = None  # add, from format 2: digests of the lines that were not rows

    @property
    def first_line(self) -> str:
        return FIRST_LINE.format(1 if self.skipped is None else 2)

    def signed_by(self, key: PrivateKey) -> bytes:
        lines = [f"{name}: {value}" for name, value in self if value is not None]
        return key.sign("\n".join([self.first_line, *lines, ""]))

    @staticmethod
    def parse(note: bytes) -> Entry:
        try:
            text, signatures = split_note(note)
            first, *lines = text[:-1].split("\n")
            if first not in map(FIRST_LINE.format, (1, 2)):
                raise LedgerError("it is damaged, or from a newer ld50")
            fields = dict(line.split(": ", 1) for line in lines)
            if len(signatures) != 1 or len(fields) != len(lines):
                raise LedgerError("it has lines that ld50 does not write")
            return Entry.model_validate(fields)
        except ValueError, ValidationError:
            raise LedgerError("it is not a signed entry") from None


class Party(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    key: str | None  # None once revoked
    entries: int = 0
    last_batch: str | None = None  # the `index` of its newest batch


class State(BaseModel):
    """All that is needed to check the next entry. Its size does not grow with the batches."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    log: str = ""
    owner: str = ""
    row_key: str | None = None
    columns: str | None = None
    parties: dict[str, Party] = {}
    size: int = 0
    frontier: tuple[str, ...] = ()
    last: str = ""  # the hash of the last entry

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.log, self.size, frontier_root([*map(bytes.fromhex, self.frontier)]))

    def then(self, entry: Entry, note: bytes) -> State:
        """The state after this entry; a LedgerError says why it may not follow."""
        state = self
        if not self.size and entry.action == "init" and _key(entry).name == entry.party:
            founder = {entry.party: Party(key=entry.key)}
            state = State(log=entry.log, owner=entry.party, row_key=entry.row_key, parties=founder)
        party = state.signer(entry.party, entry.action)
        faults = {
            "its signature is not that of its party's key": not PublicKey.parse(
                party.key or ""
            ).signed(note),
            "it was signed for another ledger": entry.log != state.log,
            "it is replayed, or out of its party's order": entry.sequence != party.entries,
            "it was signed later than its place allows": not 0 <= entry.after <= self.size,
            "it starts the ledger again": entry.action == "init" and self.size,
        }
        for fault in filter(faults.get, faults):
            raise LedgerError(fault)
        own = {"entries": party.entries + 1, "last_batch": entry.index or party.last_batch}
        parties = state.parties | {entry.party: party.model_copy(update=own)}
        leaf = leaf_hash(note)
        frontier = pushed([*map(bytes.fromhex, self.frontier)], self.size, leaf)
        return state.model_copy(
            update={
                "parties": parties | state._effect(entry),
                "columns": state.columns or entry.columns,
                "size": self.size + 1,
                "frontier": tuple(node.hex() for node in frontier),
                "last": leaf.hex(),
            }
        )

    def signer(self, name: str, action: Action) -> Party:
        if name not in self.parties or self.parties[name].key is None:
            raise LedgerError(
                f"the key of '{name}' is {'revoked' if name in self.parties else 'not enrolled'}"
            )
        if action != "add" and name != self.owner:
            raise LedgerError(f"only the owner, '{self.owner}', may {action}")
        return self.parties[name]

    def _effect(self, entry: Entry) -> dict[str, Party]:
        if entry.action == "enroll":
            name = _key(entry).name
            if (known := self.parties.get(name, Party(key=None))).key is not None:
                raise LedgerError(f"'{name}' is enrolled already; revoke its key first")
            return {name: known.model_copy(update={"key": entry.key})}
        if entry.action == "revoke" or (entry.action == "withdraw" and entry.batch is None):
            if entry.target not in self.parties:
                raise LedgerError(f"there is no party '{entry.target}'")
            if entry.action == "revoke" and entry.target == self.owner:
                raise LedgerError("the owner's key cannot be revoked")
            if entry.action == "revoke":
                return {entry.target: self.parties[entry.target].model_copy(update={"key": None})}
        if entry.action == "add":
            if not (entry.columns and entry.root and entry.index and (entry.rows or 0) > 0):
                raise LedgerError("it describes no batch")
            if self.columns not in (None, entry.columns):
                raise LedgerError("its columns are not those of the ledger")
        return {}


def _key(entry: Entry) -> PublicKey:
    try:
        if NAME.fullmatch((key := PublicKey.parse(entry.key or "")).name):
            return key
    except ValueError:
        pass
    raise LedgerError("it holds no valid key")


@dataclass(frozen=True)
class Batch:
    number: int  # its entry's place in the log
    entry: Entry
    withdrawn: bool = False


@dataclass
class History:
    """The entries that are valid, up to the first that is not."""

    state: State
    entries: list[Entry]
    notes: list[bytes]
    roots: list[bytes]  # by size, from 0

    @staticmethod
    def empty() -> History:
        return History(State(), [], [], [frontier_root([])])

    @property
    def owner_key(self) -> str:
        """The owner's verifier key, or an empty string if no entry is valid."""
        return (self.entries[0].key or "") if self.entries else ""

    def append(self, note: bytes) -> None:
        entry = Entry.parse(note)
        state = self.state.then(entry, note)
        if entry.after_root != self.roots[entry.after].hex():
            raise LedgerError("the entries before it are not those that its signer saw")
        self.state = state
        self.entries.append(entry)
        self.notes.append(note)
        self.roots.append(state.checkpoint.root)

    def batches(self) -> list[Batch]:
        found: dict[int, Batch] = {}
        for number, entry in enumerate(self.entries):
            if entry.action == "add":
                found[number] = Batch(number, entry)
            elif entry.action == "withdraw":
                for batch in list(found.values()):
                    if batch.number == entry.batch or batch.entry.party == entry.target:
                        found[batch.number] = replace(batch, withdrawn=True)
        return list(found.values())

    def departure(self, seen: Checkpoint) -> str | None:
        """Why this log does not go on from a checkpoint."""
        if seen.log != self.state.log:
            return "it is of another ledger"
        if seen.size > self.state.size:
            return (
                f"it has {seen.size:,} entries and the ledger only {self.state.size:,}: a rollback"
            )
        return None if self.roots[seen.size] == seen.root else "the history differs: a fork"
