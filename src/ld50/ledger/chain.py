"""Keep a log's size and root in a contract on an EVM chain. Needs the `chain` extra.

`anchor.json` is `anchor.vy`, compiled. Neither a node's address, which may hold a token, nor a
chain key appears in a file or a message.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Literal

from ld50.component import Part
from ld50.errors import Ld50Error, LedgerError, SettingError, Tampered
from ld50.files import write_bytes
from ld50.ledger.entries import Checkpoint, History
from ld50.ledger.merkle import EMPTY, consistency_proof, leaf_hash
from ld50.ledger.transactions import TransactionSender, resolve_confirmations

RPC, CHAIN_KEY = "LD50_RPC", "LD50_CHAIN_KEY"
TIMEOUT = 20  # seconds


class Anchor(Part):
    """Where a ledger is anchored. Keep it outside the store, beside the owner's public key."""

    format: Literal[1] = 1
    log: str
    chain_id: int
    address: str
    code_hash: str

    @staticmethod
    def read(path: Path) -> Anchor:
        try:
            return Anchor.model_validate_json(path.read_bytes())
        except OSError, ValueError:
            raise SettingError(f"{path} is not what `ld50 ledger anchor` wrote.") from None


@cache
def compiled() -> dict[str, Any]:
    return json.loads(Path(__file__).with_name("anchor.json").read_bytes())


def anchored(path: Path, rpc: Any) -> Checkpoint:
    anchor = Anchor.read(path)
    with _node(rpc) as web3:
        return _held(web3, _contract(web3, anchor), anchor)


def anchor(
    history: History,
    path: Path,
    rpc: Any,
    key_file: Path | None,
    writer: str | None,
    confirmations: int | None,
) -> Checkpoint:
    """If `path` does not exist, a contract is deployed first and described there."""
    now = history.state.checkpoint
    with _node(rpc) as web3:
        account = _account(web3, key_file)
        chain_id = web3.eth.chain_id

        def save_deployment(receipt: Any) -> None:
            if address := receipt["contractAddress"]:
                code = web3.keccak(hexstr=compiled()["bytecode_runtime"]).hex()
                new = Anchor(log=now.log, chain_id=chain_id, address=address, code_hash=code)
                write_bytes(path, new.model_dump_json(indent=2).encode(), durable=True)

        pending_path = path.with_name(f"{path.name}.pending")
        depth = resolve_confirmations(web3, confirmations)
        sender = TransactionSender(web3, account, pending_path, depth, save_deployment)
        sender.resume_transaction()
        if not path.exists():
            factory = web3.eth.contract(abi=compiled()["abi"], bytecode=compiled()["bytecode"])
            sender.send_transaction(factory.constructor())
        place = Anchor.read(path)
        contract = _contract(web3, place)
        held = _held(web3, contract, place)
        if fault := history.departure(held):
            raise Tampered(f"The ledger does not go on from its anchor: {fault}.")
        if writer is not None:
            sender.send_transaction(contract.functions.set_writer(web3.to_checksum_address(writer)))
            return held
        if held.size < now.size:
            leaves = list(map(leaf_hash, history.notes))
            proof = consistency_proof(leaves, held.size) if held.size else []
            sender.send_transaction(contract.functions.anchor(now.size, now.root, proof))
        return now


@contextmanager
def _node(rpc: Any) -> Iterator[Any]:
    """Whatever goes wrong on the way is an error, and never a pass."""
    try:
        from web3 import Web3
        from web3.exceptions import ContractLogicError
    except ImportError:
        raise SettingError("Anchors need web3. Run: pip install 'ld50[chain]'") from None
    if not (rpc := rpc or os.environ.get(RPC)):
        raise SettingError(f"Name a node with --rpc URL, or in {RPC}.")
    if isinstance(rpc, str):
        rpc = Web3(Web3.HTTPProvider(rpc, {"timeout": TIMEOUT}, exception_retry_configuration=None))
    try:
        yield rpc
    except Ld50Error:
        raise
    except ContractLogicError as error:
        raise LedgerError(f"The contract refused: {error.message}.") from None
    except Exception as error:
        said = (getattr(error, "rpc_response", None) or {}).get("error", {}).get("message")
        raise LedgerError(
            f"The node failed ({said or type(error).__name__}). Check that it is up, and --rpc."
        ) from None


def _contract(web3: Any, anchor: Anchor) -> Any:
    if (chain := web3.eth.chain_id) != anchor.chain_id:
        raise LedgerError(
            f"The node is on chain {chain}, but the anchor is on chain {anchor.chain_id}."
        )
    if web3.keccak(web3.eth.get_code(anchor.address)).hex() != anchor.code_hash:
        raise LedgerError(f"This node does not have the anchor's contract at {anchor.address}.")
    return web3.eth.contract(anchor.address, abi=compiled()["abi"])


def _held(web3: Any, contract: Any, anchor: Anchor) -> Checkpoint:
    block = web3.eth.block_number
    size, root = (
        contract.functions[name]().call(block_identifier=block) for name in ("size", "root")
    )
    return Checkpoint(anchor.log, size, root if size else EMPTY)


def _account(web3: Any, key_file: Path | None) -> Any:
    try:
        secret = key_file.read_text("ascii") if key_file else os.environ[CHAIN_KEY]
        return web3.eth.account.from_key(secret.strip())
    except Exception:
        raise SettingError(
            f"Put a chain account's private key, in hexadecimal, in {CHAIN_KEY} or in a file "
            "named by --chain-key-file."
        ) from None
