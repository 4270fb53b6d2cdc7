"""A whole check of a ledger, and what it did and did not establish."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import pyarrow as pa

from ld50.data.table import counted
from ld50.errors import LedgerError, Tampered, choices, listing
from ld50.ledger.checking import Change, Changes, Checker
from ld50.ledger.known_ledgers import StateError, remember_ledger
from ld50.ledger.rows import join_tables
from ld50.ledger.store import Store
from ld50.ledger.trust import Trust, build_refusal, check_trust
from ld50.ledger.writing import row_key

KINDS = ("altered", "missing", "inserted")
SHOWN = 8


@dataclass(frozen=True, repr=False)
class Verification:
    """Each change has a `batch`, a `party`, a `row` and a `key`. It is true if all is intact."""

    altered: list[Change]
    missing: list[Change]
    inserted: list[Change]
    problems: list[str]
    rows: int
    batches: int
    checkpoint: str
    established: list[str]
    not_established: list[str]
    unanchored: list[int] | None
    restored: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not (self.altered or self.missing or self.inserted or self.problems)

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {"ok": self.ok} | vars(self)

    def to_frame(self) -> pd.DataFrame:
        lines = [{"change": kind} | change for kind in KINDS for change in getattr(self, kind)]
        return pd.DataFrame(lines, columns=["change", "batch", "party", "row", "key"])

    @property
    def headline(self) -> str:
        if self.ok:
            return (
                f"Intact: {counted(self.rows, 'row')} in {self.batches:,} signed "
                f"batch{'es' * (self.batches != 1)}."
            )
        counts = [f"{len(found):,} {kind}" for kind in KINDS if (found := getattr(self, kind))]
        if withdrawn := sum("withdrawn" in change for change in self.inserted):
            counts.append(f"of which {withdrawn:,} were signed and then withdrawn")
        return " ".join(
            [
                "Not as signed.",
                *([f"Rows: {', '.join(counts)}."] if counts else []),
                *self.problems[:3],
            ]
        )

    def refusal(self, place: object) -> Tampered:
        return build_refusal(place, self.headline)

    def lines(self) -> list[str]:
        lines = [*self.restored, self.headline]
        for kind in KINDS:
            for change in getattr(self, kind)[:SHOWN]:
                key = "" if change["key"] is None else f" (key {change['key']})"
                sender = (
                    f", batch {change['batch']} of {change['party']}" if change["party"] else ""
                )
                withdrawn = ", withdrawn" * ("withdrawn" in change)
                lines.append(f"  {kind}: row {change['row']}{key}{sender}{withdrawn}")
            if (more := len(getattr(self, kind)) - SHOWN) > 0:
                lines.append(f"  and {more:,} more {kind}; --json lists all")
        lines += [f"Checked: {line}" for line in self.established]
        return lines + [f"Not shown: {line}" for line in self.not_established]

    def __repr__(self) -> str:
        return "\n".join(self.lines())


def verify(
    store: Store,
    trust: Trust,
    copy: Any = None,
    party: str | None = None,
    keep: list[Any] | None = None,
) -> Verification:
    """With `keep`, it gets the verified rows that are not withdrawn, and only those are checked."""
    history, problems = store.history()
    shown, open_ = check_trust(history, trust, problems)
    try:
        if not problems:
            remember_ledger(store.folder, history.owner_key, history.state.checkpoint)
    except StateError as error:
        open_.append(f"that a rollback to before this state will be seen. {error}")
    changes, state = Changes(problems=problems), history.state
    if party is not None and party not in state.parties:
        raise LedgerError(f"There is no party '{party}'. {choices(party, state.parties)}")
    batches = [batch for batch in history.batches() if party in (None, batch.entry.party)]
    current = [batch for batch in batches if not batch.withdrawn]
    trustworthy = not problems
    if columns := store.columns(state):
        checker = Checker(store, columns, row_key(state, columns))
        if copy is not None:
            checker.copy(batches, copy, changes)
            open_.append("that the ledger's own files of rows are intact; only the copy was read.")
        for batch in () if copy is not None else batches if keep is None else current:
            cells: list[Any] = []
            places = checker.batch(batch, changes, None if keep is None else cells)
            if keep is not None and trustworthy and (places >= 0).any():
                good = join_tables(cells).take(places[places >= 0])
                keep.append(
                    good.append_column(columns.source, pa.repeat(batch.entry.party, len(good)))
                )
        if checker.key is None and changes.missing and changes.inserted:
            open_.append(
                "which rows were edited: with no row key, an edit is one missing and one inserted."
            )
    elif state.columns:
        changes.problems.append(
            "schema.json is missing or not as signed, so no row can be checked."
        )
    elif copy is not None and trustworthy:
        raise LedgerError(
            "The ledger has no batch yet, so there is nothing to hold a copy against."
        )
    unanchored = None
    if trust.anchor:
        unanchored = [batch.number for batch in batches if batch.number >= trust.anchor.size]
        open_ += [f"that these unanchored batches will last: {listing(unanchored)}."] * bool(
            unanchored
        )
    return Verification(
        **vars(changes),
        rows=sum(batch.entry.rows or 0 for batch in current),
        batches=len(current),
        checkpoint=state.checkpoint.line,
        established=shown,
        not_established=[
            *open_,
            "that the rows are true. A party can sign poison; `ld50 scan` looks for it.",
        ],
        unanchored=unanchored,
    )
