"""Check a log against what is trusted from outside it: options, and this user's records."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from shlex import quote

from ld50.errors import LedgerError, Tampered
from ld50.ledger.entries import Checkpoint, History, State
from ld50.ledger.keys import PublicKey
from ld50.ledger.known_ledgers import (
    KnownPath,
    StateError,
    find_checkpoint,
    find_known_path,
    lock_state,
    remember_ledger,
)
from ld50.ledger.store import REMEDY, Store

OWNER_REMEDY = "Check --owner."
RECORD_REMEDY = "If that is intended, replace the record with `ld50 ledger trust`."


@dataclass(frozen=True)
class Trust:
    """What the verifier keeps outside the store."""

    owner: PublicKey | None = None
    checkpoint: Checkpoint | None = None
    anchor: Checkpoint | None = None
    known: KnownPath | None = None

    def add_record(self, directory: Path) -> Trust:
        """Add this user's record of `directory`. Its owner counts unless one was given."""
        if (known := find_known_path(directory)) is None:
            return self
        return replace(self, known=known, owner=self.owner or PublicKey.parse(known.owner))

    def require_owner(self, directory: Path) -> Trust:
        """Refuse a ledger whose owner is neither given nor recorded."""
        if self.owner is None:
            raise LedgerError(
                f"{directory} is an unknown ledger: anyone could have made it. Get its owner's "
                f"public key by another route, and run: ld50 ledger trust {quote(str(directory))} "
                "--owner OWNER.pub"
            )
        return self


def check_trust(
    history: History, trust: Trust, problems: list[str], use_records: bool = True
) -> tuple[list[str], list[str]]:
    """Return what is established and what is not. Append each contradiction to `problems`."""
    established, unknown = [], []
    owner = history.owner_key
    if owner and trust.known and owner != trust.known.owner:
        name = PublicKey.parse(trust.known.owner).name
        problems.append(
            f"The ledger is not by the key of '{name}' that you trusted here. {RECORD_REMEDY}"
        )
    elif owner and trust.owner and owner != str(trust.owner):
        problems.append(
            f"The ledger was not made with the key of '{trust.owner.name}' that you gave. "
            f"{OWNER_REMEDY}"
        )
    elif owner and trust.known and history.state.log != trust.known.log:
        problems.append(f"The ledger is not the one that you trusted here. {RECORD_REMEDY}")
    elif trust.owner and not problems:
        established.append(
            f"every entry is signed by '{trust.owner.name}' or a party that it enrolled."
        )
    is_valid = use_records and owner and not problems
    newest = find_checkpoint(owner, history.state.log) if is_valid else None
    checkpoints = {
        "checkpoint": trust.checkpoint,
        "anchor": trust.anchor,
        "last state that you saw": newest,
    }
    for name, checkpoint in checkpoints.items():
        if checkpoint and (cause := history.departure(checkpoint)):
            remedy = (
                f" Restore it from a current copy. {RECORD_REMEDY}" if checkpoint is newest else ""
            )
            problems.append(f"The ledger does not go on from the {name}: {cause}.{remedy}")
        elif checkpoint:
            established.append(f"the first {checkpoint.size:,} entries are those of the {name}.")
    if not (trust.checkpoint or trust.anchor):
        unknown.append("that no later entry was removed. That takes --checkpoint or --anchor.")
    return established, unknown


def load_trusted_history(store: Store, trust: Trust, use_records: bool = True) -> History:
    """Return the history of `store`. Raise `Tampered` if it is invalid or contradicts `trust`."""
    history, problems = store.history()
    check_trust(history, trust, problems, use_records)
    if problems:
        raise build_refusal(store.folder, problems[0])
    return history


@dataclass(frozen=True)
class TrustedStore(Store):
    """A store for writers, who check this user's record before an entry and advance it after.

    A writer trusts an unknown ledger on first use, as a party's first batch needs.
    """

    trust: Trust = field(default_factory=Trust)

    def head(self) -> State:
        state, trust = super().head(), self.trust.add_record(self.folder)
        known = trust.known
        with lock_state():  # Fail before the entry, not after it.
            is_unchanged = (
                known
                and find_checkpoint(known.owner, known.log) == state.checkpoint
                and str(trust.owner) == known.owner
            )
        if is_unchanged and not trust.checkpoint:
            return state
        history = load_trusted_history(self, trust)
        if trust.owner:  # An unknown ledger is recorded only once a write succeeds.
            remember_ledger(self.folder, history.owner_key, history.state.checkpoint)
        return history.state

    def commit(self, note: bytes, after: State) -> None:
        super().commit(note, after)
        self.remember_trust(after)

    def remember_trust(self, state: State) -> None:
        """Record `state`, which `head` returned or which follows it, after a successful write."""
        known = find_known_path(self.folder)
        owner = known.owner if known else state.parties[state.owner].key or ""
        with suppress(StateError):  # The entry stands, and the next command records it.
            remember_ledger(self.folder, owner, state.checkpoint)

    def get_signing_state(self) -> State:
        """Return the state of a party's copy, which may be behind the newest one seen."""
        state, known = Store.head(self), find_known_path(self.folder)
        owner = state.parties[state.owner].key or ""
        newest = find_checkpoint(owner, state.log)
        is_expected = known is None or (known.owner, known.log) == (owner, state.log)
        return state if is_expected and newest and newest.size > state.size else self.head()


def build_refusal(directory: object, message: str) -> Tampered:
    """Add the usual remedy unless `message` has one: nothing is restored under the wrong key."""
    has_remedy = message.endswith((OWNER_REMEDY, RECORD_REMEDY))
    return Tampered(f"{directory}: {message}{'' if has_remedy else f' {REMEDY}'}")
