"""`ld50 ledger`."""

import os
import sys
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ld50.cli import options as o

if TYPE_CHECKING:
    from ld50.api.ledger import Ledger
    from ld50.ledger.keys import PrivateKey
    from ld50.ledger.verification import Verification

app = typer.Typer(
    help=(
        "Prove who sent each row, and that none has changed. It cannot stop a party from signing "
        "poison: then `scan` names the party, and `withdraw` takes its batches out."
    ),
    no_args_is_help=True,
    rich_markup_mode=None,
)

Folder = Annotated[Path, typer.Argument(metavar="LEDGER", help="The ledger's folder.")]
Key = Annotated[Path, o.option("Your NAME.key file.", "KEY", "--key")]
Anchor = Annotated[Path | None, o.option("What `ld50 ledger anchor` wrote.", "FILE")]
Rpc = Annotated[str | None, o.option("An EVM node. Default: LD50_RPC.", "URL")]


@app.command()
def keygen(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The party's name.")],
    out: Annotated[Path, o.option("Default: this folder.", "DIR")] = Path(),
    passphrase: Annotated[
        bool, o.option("Lock it: asks, or reads LD50_PASSPHRASE.", None, "--passphrase")
    ] = False,
    json: o.Json = False,
) -> None:
    """Make a party's keys: NAME.key to keep, and NAME.pub to hand out."""
    from ld50.ledger.keys import PASSPHRASE, keygen

    phrase = None
    if passphrase:
        phrase = os.environ.get(PASSPHRASE) or typer.prompt(
            "Passphrase", hide_input=True, confirmation_prompt=True, err=True
        )
    private, public = keygen(name, out, phrase)
    _done(
        json,
        f"Wrote {private}, to keep secret, and {public}.",
        key=str(private),
        public=str(public),
    )


@app.command()
def init(
    ledger: Folder,
    key: Key,
    row_key: Annotated[
        str | None, o.option("Names each row, so that edits are told.", "COLUMN")
    ] = None,
    json: o.Json = False,
) -> None:
    """Start a ledger. Its owner is also its first party."""
    from ld50.api.ledger import Ledger

    Ledger.init(ledger, _unlocked(key), row_key)
    _done(json, f"Started {ledger}. Next: ld50 ledger add {ledger} DATA --key {key}", entry=0)


@app.command()
def trust(
    ledger: Folder,
    owner: Annotated[Path, o.option("The owner's NAME.pub, from outside the ledger.", "PUB")],
    checkpoint: o.Checkpoint = None,
    json: o.Json = False,
) -> None:
    """Trust a ledger as it is now. It replaces what you had recorded of it."""
    state = _open(ledger, owner, checkpoint=checkpoint).trust()
    message = f"Trusted {ledger} with its {state.size:,} entries. Next: ld50 ledger verify {ledger}"
    _done(json, message, checkpoint=state.line)


@app.command()
def enroll(
    ledger: Folder,
    public: Annotated[Path, typer.Argument(metavar="PUB", help="The party's NAME.pub.")],
    key: Key,
    json: o.Json = False,
) -> None:
    """Let a party add batches. Signed by the owner."""
    number = _open(ledger).enroll(public, _unlocked(key))
    _done(json, f"Enrolled {public}.", entry=number)


@app.command()
def revoke(
    ledger: Folder,
    party: Annotated[str, typer.Argument(metavar="PARTY")],
    key: Key,
    json: o.Json = False,
) -> None:
    """Accept nothing more from a party's key. Signed by the owner."""
    number = _open(ledger).revoke(party, _unlocked(key))
    _done(
        json, f"Revoked the key of {party}. Its batches stay until you withdraw them.", entry=number
    )


@app.command()
def add(
    ledger: Folder,
    data: o.Data,
    key: Annotated[
        Path | None, o.option("Your NAME.key; none for what `sign` wrote.", "KEY", "--key")
    ] = None,
    allow_repeats: Annotated[
        bool, o.option("Accept rows that earlier batches have.", None, "--allow-repeats")
    ] = False,
    json: o.Json = False,
) -> None:
    """Sign a table and add it as a batch; or add a batch that its party signed."""
    number = _open(ledger).add(
        data, key and _unlocked(key), allow_repeats=allow_repeats, on_warning=_print_warning
    )
    _done(json, f"Added batch {number}.", entry=number, batch=number)


@app.command()
def sign(
    ledger: Folder,
    data: o.Data,
    key: Key,
    out: Annotated[Path, o.option("A new folder.", "DIR")],
    json: o.Json = False,
) -> None:
    """Sign a table on your own machine, to hand over without your key."""
    _open(ledger).sign(data, _unlocked(key), out, on_warning=_print_warning)
    _done(
        json,
        f"Wrote {out}. Whoever keeps the ledger runs: ld50 ledger add LEDGER {out}",
        batch=str(out),
    )


@app.command()
def verify(
    ledger: Folder,
    copy: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[COPY]...", help="A table to check in place of the store."),
    ] = None,
    owner: o.Owner = None,
    party: Annotated[str | None, o.option("Only this party's batches.", "NAME")] = None,
    checkpoint: o.Checkpoint = None,
    save_checkpoint: Annotated[
        Path | None, o.option("If it passes, keep what it saw here.", "FILE")
    ] = None,
    anchor: Anchor = None,
    rpc: Rpc = None,
    json: o.Json = False,
) -> None:
    """Name every altered, missing and inserted row. Exits with 1 if there is any."""
    opened = _open(ledger, owner, checkpoint=checkpoint, anchor=anchor, rpc=rpc)
    found = opened.verify(copy or None, party)
    if found and save_checkpoint:
        opened.save_checkpoint(found, save_checkpoint)
    _report(found, json)


@app.command()
def restore(
    ledger: Folder,
    replicas: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[REPLICA]...", help="Copies of the ledger, or tables."),
    ] = None,
    owner: o.Owner = None,
    checkpoint: o.Checkpoint = None,
    json: o.Json = False,
) -> None:
    """Put back what was signed. Exits with 1 if some of it is in no replica."""
    _report(_open(ledger, owner, checkpoint=checkpoint).restore(*replicas or ()), json)


@app.command()
def export(
    ledger: Folder,
    out: Annotated[Path, o.option("A new .csv, .parquet or other table.", "FILE")],
    owner: o.Owner = None,
    checkpoint: o.Checkpoint = None,
    json: o.Json = False,
) -> None:
    """Write the verified rows that are not withdrawn. Exits with 1 if any had to be left out."""
    found = _open(ledger, owner, checkpoint=checkpoint).export(out)
    _report(
        found, json, f"Wrote {out}{'' if found else ', without the rows that are not as signed'}."
    )


@app.command()
def withdraw(
    ledger: Folder,
    key: Key,
    party: Annotated[str | None, typer.Argument(metavar="[PARTY]")] = None,
    batch: Annotated[int | None, o.option("One batch, by its number in the log.", "N")] = None,
    json: o.Json = False,
) -> None:
    """Leave a party's batches so far out of exports and training. Signed by the owner."""
    number = _open(ledger).withdraw(party, key=_unlocked(key), batch=batch)
    what = (
        f"the batches of {party}. It can add more until you revoke its key"
        if party
        else f"batch {batch}"
    )
    _done(json, f"Withdrew {what}.", entry=number)


@app.command()
def log(ledger: Folder, owner: o.Owner = None, json: o.Json = False) -> None:
    """List the entries."""
    from ld50.cli.console import show
    from ld50.report.terminal import grid

    entries = _open(ledger, owner).log()
    if json:
        print(entries.to_json(orient="records", indent=2))
        return
    cells = entries.assign(
        rows=entries["rows"].map(lambda n: f"{n:,}" * bool(n)),
        withdrawn=entries["withdrawn"].map({True: "yes", False: ""}),
    )
    show(grid([list(cells), *cells.astype(str).to_numpy().tolist()]))


@app.command()
def anchor(
    ledger: Folder,
    anchor: Annotated[Path, o.option("Where the contract is; if new, one is deployed.", "FILE")],
    rpc: Rpc = None,
    chain_key_file: Annotated[
        Path | None, o.option("Default: the key in LD50_CHAIN_KEY.", "FILE")
    ] = None,
    writer: Annotated[
        str | None, o.option("Only hand writing over to this account.", "ADDRESS")
    ] = None,
    confirmations: Annotated[
        int | None, o.option("Blocks to wait for. Default: 12; 1 on a development chain.", "N")
    ] = None,
    owner: o.Owner = None,
    json: o.Json = False,
) -> None:
    """Put the log's size and root on an EVM chain."""
    held = _open(ledger, owner).anchor(anchor, rpc, chain_key_file, writer, confirmations)
    _done(
        json,
        f"The chain holds the first {held.size:,} entries. Keep {anchor} outside the ledger.",
        checkpoint=held.line,
    )


def _open(path: Path, owner: Path | None = None, **trust: Any) -> Ledger:
    from ld50.api.ledger import Ledger

    return Ledger(path, owner, **trust)


def _unlocked(path: Path) -> PrivateKey:
    from ld50.ledger.keys import PASSPHRASE, PrivateKey, is_locked

    ask = is_locked(path) and PASSPHRASE not in os.environ and sys.stdin.isatty()
    return PrivateKey.read(
        path, typer.prompt("Passphrase", hide_input=True, err=True) if ask else None
    )


def _print_warning(message: str) -> None:
    from ld50.cli.console import complain

    complain("Warning", message)


def _done(json: bool, line: str, **facts: Any) -> None:
    from ld50.cli.console import say

    if json:
        print(dumps(facts, indent=2))
    else:
        say(line)


def _report(found: Verification, json: bool, *more: str) -> None:
    from ld50.cli.console import say

    if json:
        print(dumps(found.to_dict(), indent=1))
    else:
        say(*found.lines(), *more)
    raise typer.Exit(int(not found))
