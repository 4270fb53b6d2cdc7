"""`Ledger`: is this still the data that its senders signed?"""

import json
import warnings
from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from ld50.data.formats import exact_frame
from ld50.data.write import Original, is_text_format
from ld50.errors import LedgerError, SettingError, Tampered, choices
from ld50.files import spare, write_text
from ld50.ledger import chain, restoring, writing
from ld50.ledger.entries import Action, Checkpoint, State
from ld50.ledger.keys import PrivateKey, PublicKey, keygen
from ld50.ledger.known_ledgers import remember_ledger
from ld50.ledger.rows import join_tables
from ld50.ledger.store import Store
from ld50.ledger.trust import Trust, TrustedStore, load_trusted_history
from ld50.ledger.verification import Verification, verify

Place = str | PathLike[str]
Key = PrivateKey | Place


class Ledger:
    """A folder of signed batches, and what is trusted of it from outside.

    Creating, writing or verifying it records its owner's key and newest checkpoint for this user.
    `owner` is the owner's public key file, needed if there is no record; `checkpoint`, a file or
    the text of one seen earlier; `anchor`, the file that `anchor` wrote, to be read through the
    node at `rpc`. A locked private key is opened with LD50_PASSPHRASE, or by
    `Ledger.key(path, passphrase)`.
    """

    keygen = staticmethod(keygen)
    key = staticmethod(PrivateKey.read)

    def __init__(
        self,
        path: Place,
        owner: PublicKey | Place | None = None,
        *,
        checkpoint: Place | None = None,
        anchor: Place | None = None,
        rpc: Any = None,
    ) -> None:
        self.path, self._store = Path(path), Store(Path(path))
        if not self._store.exists():
            raise LedgerError(f"{path} is not a ledger. `ld50 ledger init` makes one.")
        if rpc is not None and anchor is None:
            raise SettingError("--rpc goes with --anchor FILE, which says where the contract is.")
        self._trust = Trust(
            None if owner is None else PublicKey.read(owner),
            None if checkpoint is None else _checkpoint(checkpoint),
        )
        self._writer = TrustedStore(self.path, self._trust)
        self._anchor, self._rpc = None if anchor is None else Path(anchor), rpc

    @staticmethod
    def init(path: Place, key: Key, row_key: str | None = None) -> Ledger:
        """The key's holder is its owner and its first party. `row_key` names each row."""
        secret, store = PrivateKey.read(key), Store(Path(path))
        if not store.is_empty():
            raise LedgerError(f"{path} is not empty. Choose another folder.")
        store.folder.mkdir(parents=True, exist_ok=True)
        with store.locked():
            if store.exists():
                raise LedgerError(f"{path} is a ledger already.")
            named = None if row_key is None else json.dumps(row_key)
            note, state = writing.signed(
                State(), secret, "init", key=str(secret.public), row_key=named
            )
            remember_ledger(store.folder, str(secret.public), state.checkpoint)
            store.commit(note, state)
        return Ledger(path, secret.public)

    def trust(self) -> Checkpoint:
        """Replace this user's record with the ledger as it is now, if it is that of `owner`."""
        if self._trust.owner is None:
            raise SettingError("To trust a ledger, give its owner's public key as `owner`.")
        history = load_trusted_history(self._store, self._trust, use_records=False)
        remember_ledger(self.path, history.owner_key, history.state.checkpoint, reset=True)
        return history.state.checkpoint

    def enroll(self, public: PublicKey | Place, key: Key) -> int:
        """Let a party add batches. Like each verb that signs, it returns its entry's number."""
        return self._append(key, "enroll", key=str(PublicKey.read(public)))

    def revoke(self, party: str, key: Key) -> int:
        """Accept nothing more from a party's key. Its earlier batches stay."""
        return self._append(key, "revoke", target=self._party(party))

    def withdraw(self, party: str | None = None, *, key: Key, batch: int | None = None) -> int:
        """Leave a party's batches so far, or one batch, out of exports and training."""
        if (party is None) == (batch is None):
            raise SettingError("Name a party or a --batch to withdraw, and not both.")
        if batch is not None and batch not in (
            each.number for each in self._store.history()[0].batches()
        ):
            raise LedgerError(f"Entry {batch} is no batch. `ld50 ledger log` lists them.")
        return self._append(key, "withdraw", target=party and self._party(party), batch=batch)

    def add(
        self,
        data: Any,
        key: Key | None = None,
        *,
        allow_repeats: bool = False,
        on_warning: Callable[[str], None] = warnings.warn,
    ) -> int:
        """Sign and add a table; or with no key, add what a party's `sign` wrote.

        A batch that replays earlier rows is refused, unless `allow_repeats` is true. `on_warning`
        is told of the lines and files that were skipped.
        """
        if key is not None:
            return writing.add(self._writer, data, PrivateKey.read(key), allow_repeats, on_warning)
        paths = data if isinstance(data, list) else [data]
        if len(paths) != 1 or not isinstance(paths[0], str | PathLike):
            raise SettingError("To sign a table, give --key.")
        return writing.accept(self._writer, Path(paths[0]), allow_repeats)

    def sign(
        self, data: Any, key: Key, out: Place, *, on_warning: Callable[[str], None] = warnings.warn
    ) -> None:
        """Write a signed batch to hand over, from a copy of the ledger's entries and schema."""
        writing.sign(self._writer, data, PrivateKey.read(key), self._outside(Path(out)), on_warning)

    def verify(self, copy: Any = None, party: str | None = None) -> Verification:
        """Check the store, or a copy in any format and order: of all batches, or of one party's."""
        return verify(self._store, self._trusted(), copy, party)

    def restore(self, *replicas: Any) -> Verification:
        """Mend the store from other ledgers or tables. The result names what is still lost."""
        done = restoring.restore(
            self._store,
            [r.path if isinstance(r, Ledger) else r for r in replicas],
            self._get_local_trust().owner,
        )
        return replace(self.verify(), restored=done)

    def export(self, out: Place) -> Verification:
        """Write the verified rows that are not withdrawn, with their party. Others are left out."""
        is_text_format(out := Path(out))
        spare(self._outside(out))
        frame, found = self._rows()
        Original(frame).save(out)
        return found

    def to_frame(self) -> pd.DataFrame:
        """The rows that are not withdrawn, with their party last. Refused unless all are intact."""
        return self.training_rows()[0]

    def training_rows(self) -> tuple[pd.DataFrame, Verification, bool]:
        """The same, with its verification, and whether the first table had a header."""
        frame, found = self._rows()
        if not found:
            raise found.refusal(self.path)
        columns = self._store.columns(self._store.head())
        return frame, found, columns is None or columns.headed

    def log(self) -> pd.DataFrame:
        """One line an entry. It checks the entries, and not the rows."""
        history = load_trusted_history(self._store, self._get_local_trust())
        withdrawn = {batch.number for batch in history.batches() if batch.withdrawn}
        lines = [
            {
                "entry": number,
                "time": entry.time,
                "party": entry.party,
                "action": entry.action,
                "about": entry.target
                or (entry.key or "").partition("+")[0]
                or ("" if entry.batch is None else f"batch {entry.batch}"),
                "rows": entry.rows or 0,
                "withdrawn": number in withdrawn,
            }
            for number, entry in enumerate(history.entries)
        ]
        return pd.DataFrame(lines)

    def save_checkpoint(self, found: Verification, out: Place) -> None:
        """Keep what a passed check saw. It replaces only an earlier checkpoint of this history."""
        if not found:
            raise Tampered("Only a ledger that verifies gives a checkpoint.")
        if Path(out).exists() and (fault := self._store.history()[0].departure(_checkpoint(out))):
            raise Tampered(f"The ledger does not go on from {out}: {fault}.")
        write_text(Path(out), str(Checkpoint.parse(found.checkpoint)))

    def anchor(
        self,
        out: Place,
        rpc: Any = None,
        key_file: Place | None = None,
        writer: str | None = None,
        confirmations: int | None = None,
    ) -> Checkpoint:
        """Put the log's size and root on a chain; or with `writer`, let that account do so.

        It waits for `confirmations` blocks: by default 12, or 1 on a development chain.
        """
        found = verify(self._store, self._get_local_trust())
        history = self._store.history()[0]
        if not found or history.departure(Checkpoint.parse(found.checkpoint)):
            raise found.refusal(self.path)
        return chain.anchor(
            history,
            Path(out),
            rpc,
            None if key_file is None else Path(key_file),
            writer,
            confirmations,
        )

    def _get_local_trust(self) -> Trust:
        return self._trust.add_record(self.path).require_owner(self.path)

    def _trusted(self) -> Trust:
        return replace(
            self._get_local_trust(),
            anchor=chain.anchored(self._anchor, self._rpc) if self._anchor else None,
        )

    def _rows(self) -> tuple[pd.DataFrame, Verification]:
        kept: list[Any] = []
        found = verify(self._store, self._trusted(), keep=kept)
        if not kept:
            raise (
                LedgerError(f"{self.path} has no rows to give.")
                if found
                else found.refusal(self.path)
            )
        frame = exact_frame(join_tables(kept))
        moments = frame.select_dtypes("datetimetz").items()
        days = {k: c.dt.tz_convert(None) for k, c in moments if c.equals(c.dt.normalize())}
        return frame.assign(**days), found

    def _outside(self, out: Path) -> Path:
        if out.resolve().is_relative_to(self.path.resolve()):
            raise SettingError(f"{out} is inside the ledger. Choose another --out.")
        return out

    def _party(self, name: str) -> str:
        if name not in (parties := self._store.head().parties):
            raise LedgerError(f"There is no party '{name}'. {choices(name, parties)}")
        return name

    def _append(self, signer: Key, action: Action, /, **fields: Any) -> int:
        secret = PrivateKey.read(signer)
        with self._store.locked():
            state = self._writer.head()
            self._writer.commit(*writing.signed(state, secret, action, **fields))
        return state.size

    def __repr__(self) -> str:
        return f"Ledger({str(self.path)!r})"


def _checkpoint(given: Place) -> Checkpoint:
    try:
        spelled = isinstance(given, str) and given.startswith("ld50/") and len(given.split()) >= 3
        return Checkpoint.parse(str(given) if spelled else Path(given).read_text("utf-8-sig"))
    except OSError, ValueError:
        raise SettingError(
            f"{given} is not a checkpoint. `ld50 ledger verify --save-checkpoint` writes one."
        ) from None
