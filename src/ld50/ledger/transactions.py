"""Send a chain transaction exactly once, whatever fails on the way.

The transaction is saved before it is sent, and the file is removed once it is confirmed. A later
run finds the file and waits for the same transaction instead of sending another.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ld50.component import Part
from ld50.errors import LedgerError, SettingError
from ld50.files import write_bytes

DEFAULT_CONFIRMATIONS = 12
DEVELOPMENT_CLIENTS = ("anvil", "hardhat", "ganache", "ethereumtester")  # They mine on demand.
TIMEOUT_SECONDS = 900
REPLACEMENT_DELAY_SECONDS = 60
MAX_OUTAGE_SECONDS = 20
POLL_INTERVAL_SECONDS = 0.5
BASE_FEE_HEADROOM = 2
FEE_INCREASE = 1.25  # Nodes accept a replacement from 1.1 times the fee.
MAX_REPLACEMENT_COUNT = 5


class PendingTransaction(Part):
    format: Literal[1] = 1
    fields: dict[str, Any]  # unsigned, with the newest fees
    hashes: tuple[str, ...] = ()  # of each version that may have been sent


@dataclass(frozen=True)
class TransactionSender:
    """`on_receipt` runs for a confirmed transaction, before its file at `path` is removed."""

    web3: Any
    account: Any
    path: Path
    confirmations: int
    on_receipt: Callable[[Any], None]

    def send_transaction(self, call: Any) -> None:
        """Send a contract call or deployment, and wait for its confirmations."""
        from web3.exceptions import Web3RPCError

        nonce = self.web3.eth.get_transaction_count(self.account.address, "pending")
        fields = {"from": self.account.address, "nonce": nonce} | self._get_market_fees()
        pending = self._save_transaction(
            PendingTransaction(fields=dict(call.build_transaction(fields)))
        )
        try:
            with suppress(OSError):  # It may have arrived all the same.
                self._broadcast_transaction(pending)
        except Web3RPCError:  # The node refused it, so the next run builds a new one.
            self.path.unlink()
            raise
        self._wait_for_receipt(pending)

    def resume_transaction(self) -> None:
        """Finish the transaction of an earlier run, if there is one."""
        if not self.path.exists():
            return
        try:
            pending = PendingTransaction.model_validate_json(self.path.read_bytes())
        except ValueError:
            raise SettingError(
                f"{self.path} is not a transaction that ld50 saved. Move it away."
            ) from None
        expected = (pending.fields["chainId"], pending.fields["from"])
        if (self.web3.eth.chain_id, self.account.address) != expected:
            raise SettingError(
                f"{self.path} holds an unfinished transaction of {expected[1]} on chain "
                f"{expected[0]}. Run again with that account and a node of that chain."
            )
        self._wait_for_receipt(pending)

    def _wait_for_receipt(self, pending: PendingTransaction) -> None:
        from web3.exceptions import Web3RPCError

        start = last_answer = last_sent = last_open = time.monotonic()
        while (now := time.monotonic()) - start < TIMEOUT_SECONDS:
            try:
                if (receipt := self._find_receipt(pending)) is not None:
                    if (
                        self.web3.eth.block_number - receipt["blockNumber"] + 1
                        >= self.confirmations
                    ):
                        break
                    last_open = now
                elif (
                    self.web3.eth.get_transaction_count(self.account.address)
                    <= pending.fields["nonce"]
                ):
                    if now - last_sent > REPLACEMENT_DELAY_SECONDS:
                        pending, last_sent = self._raise_fees(pending), now
                    self._broadcast_if_unknown(pending)
                    last_open = now
                elif now - last_open > MAX_OUTAGE_SECONDS:  # A receipt can lag behind the nonce.
                    self.path.unlink()
                    raise LedgerError(
                        "Another transaction of the account took the nonce. Run the command again."
                    )
                last_answer = now
            except OSError, Web3RPCError:  # such as HTTP 429
                if now - last_answer > MAX_OUTAGE_SECONDS:
                    raise self._build_timeout_error(pending) from None
            time.sleep(POLL_INTERVAL_SECONDS)
        else:
            raise self._build_timeout_error(pending)
        self._finish_transaction(receipt)

    def _build_timeout_error(self, pending: PendingTransaction) -> LedgerError:
        return LedgerError(
            f"Transaction {pending.hashes[-1]} is not confirmed "
            f"yet, or the node does not answer. It is saved in {self.path}: run the same command "
            "to resume."
        )

    def _find_receipt(self, pending: PendingTransaction) -> Any:
        from web3.exceptions import TransactionNotFound

        for transaction_hash in pending.hashes:
            with suppress(TransactionNotFound):
                return self.web3.eth.get_transaction_receipt(transaction_hash)
        return None

    def _finish_transaction(self, receipt: Any) -> None:
        if receipt["status"]:
            self.on_receipt(receipt)
        self.path.unlink()
        if not receipt["status"]:
            raise LedgerError(
                "The chain took the transaction, but it failed. Run the command again."
            )

    def _get_market_fees(self) -> dict[str, int]:
        tip = self.web3.eth.max_priority_fee
        base_fee = self.web3.eth.get_block("latest").get("baseFeePerGas", 0)
        return {"maxPriorityFeePerGas": tip, "maxFeePerGas": BASE_FEE_HEADROOM * base_fee + tip}

    def _raise_fees(self, pending: PendingTransaction) -> PendingTransaction:
        """Replace the transaction under the same nonce, so that only one version can be mined."""
        market_fees = self._get_market_fees()
        is_underpriced = market_fees["maxFeePerGas"] > pending.fields["maxFeePerGas"]
        if len(pending.hashes) > MAX_REPLACEMENT_COUNT and not is_underpriced:
            return pending
        fees = {
            name: max(fee, int(FEE_INCREASE * pending.fields[name]) + 1)
            for name, fee in market_fees.items()
        }
        return self._save_transaction(pending.model_copy(update={"fields": pending.fields | fees}))

    def _save_transaction(self, pending: PendingTransaction) -> PendingTransaction:
        transaction_hash = self.account.sign_transaction(pending.fields).hash.to_0x_hex()
        pending = pending.model_copy(update={"hashes": (*pending.hashes, transaction_hash)})
        write_bytes(self.path, pending.model_dump_json(indent=2).encode(), durable=True)
        return pending

    def _broadcast_transaction(self, pending: PendingTransaction) -> None:
        self.web3.eth.send_raw_transaction(
            self.account.sign_transaction(pending.fields).raw_transaction
        )

    def _broadcast_if_unknown(self, pending: PendingTransaction) -> None:
        from web3.exceptions import TransactionNotFound

        try:
            self.web3.eth.get_transaction(pending.hashes[-1])
        except TransactionNotFound:
            self._broadcast_transaction(pending)


def resolve_confirmations(web3: Any, confirmations: int | None) -> int:
    """Return `confirmations`, or the default for this node."""
    if confirmations is None:
        is_development = web3.client_version.lower().startswith(DEVELOPMENT_CLIENTS)
        return 1 if is_development else DEFAULT_CONFIRMATIONS
    if confirmations < 1:
        raise SettingError(f"--confirmations must be 1 or more, not {confirmations}.")
    return confirmations
