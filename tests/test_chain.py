"""The anchor, on an EVM in process and on a real node, whose address `.ci/run` puts in ANVIL."""

import json
import os
import shutil
import socket
from functools import partial
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
from test_merkle import cases, vectors  # noqa: F401
from web3 import EthereumTesterProvider, Web3

import ld50
from ld50.errors import Tampered
from ld50.ledger import chain, transactions


def funded(web3):
    account = web3.eth.account.create()
    sent = web3.eth.send_transaction(
        {"from": web3.eth.accounts[0], "to": account.address, "value": 10**18}
    )
    web3.eth.wait_for_transaction_receipt(sent)
    return account


@pytest.fixture(params=["in process", "anvil"])
def node(request, monkeypatch):
    if request.param == "in process":
        rpc = web3 = Web3(EthereumTesterProvider())
    elif rpc := os.environ.get("ANVIL"):
        web3 = Web3(Web3.HTTPProvider(rpc))
    else:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no anvil node: .ci/run starts one")
    monkeypatch.setenv("LD50_CHAIN_KEY", funded(web3).key.hex())
    return rpc, web3


def test_the_shipped_bytecode_is_the_source():
    import vyper

    source = Path(chain.__file__).with_name("anchor.vy").read_text()
    assert vyper.compile_code(source, output_formats=list(chain.compiled())) == chain.compiled()


def test_anchoring(ledger, node, monkeypatch, state_directory):
    rpc, web3 = node
    ledger.anchor("a.json", rpc)
    shutil.copytree("L", "old")
    rows = ledger.to_frame().drop(columns="party").assign(id=range(100, 112))
    ledger.add(rows[:2], "north.key")
    watched = ld50.Ledger("L", "north.pub", anchor="a.json", rpc=rpc)
    assert (found := watched.verify()) and found.unanchored == [4]
    assert ledger.anchor("a.json", rpc).size == 5 and watched.verify().unanchored == []
    monkeypatch.setenv("LD50_STATE", "other-user")
    old = ld50.Ledger("old", "north.pub", anchor="a.json", rpc=rpc)
    assert "rollback" in old.verify().headline
    for start in (3, 5):
        old.add(rows[start : start + 2], "north.key")
    assert "fork" in old.verify().headline
    with pytest.raises(Tampered, match="fork"):
        old.anchor("a.json", rpc)
    with monkeypatch.context() as patch:  # the contract refuses by itself, too
        patch.setattr(chain.History, "departure", lambda self, seen: None)
        with pytest.raises(ld50.Ld50Error, match=r"not consistent|TransactionFailed"):
            old.anchor("a.json", rpc)

    monkeypatch.setenv("LD50_STATE", str(state_directory))
    stranger = funded(web3)
    Path("stranger").write_text(stranger.key.hex())
    ledger.add(rows[2:], "north.key")
    for writer in (None, stranger.address):
        with pytest.raises(ld50.Ld50Error):
            ledger.anchor("a.json", rpc, "stranger", writer)
    ledger.anchor("a.json", rpc, writer=stranger.address)
    assert ledger.anchor("a.json", rpc, "stranger").size == 6

    place = json.loads(Path("a.json").read_text())
    for change, message in (
        ({"chain_id": 5}, "is on chain"),
        ({"address": stranger.address}, "contract"),
    ):
        Path("a.json").write_text(json.dumps(place | change))
        with pytest.raises(ld50.Ld50Error, match=message):
            watched.verify()


@pytest.fixture
def local_chain(monkeypatch):
    """An in-process chain with a funded account, and short delays."""
    web3 = Web3(EthereumTesterProvider())
    account = funded(web3)
    monkeypatch.setenv("LD50_CHAIN_KEY", account.key.hex())
    monkeypatch.setattr(transactions, "POLL_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(transactions, "MAX_OUTAGE_SECONDS", 0.5)
    return web3, account


def intercept_method(patch, web3, method, handler):
    """Route calls of `web3.eth.method` through `handler(real_method, *arguments)`."""
    patch.setattr(web3.eth, method, partial(handler, getattr(web3.eth, method)))


def raise_rate_limit(*_):
    raise requests.HTTPError("429 Too Many Requests")


def test_anchor_retries_a_failed_receipt_poll(ledger, local_chain, monkeypatch):
    web3, account = local_chain
    calls = count()

    def fail_once(real, *arguments):
        return real(*arguments) if next(calls) else raise_rate_limit()

    intercept_method(monkeypatch, web3, "get_transaction_receipt", fail_once)
    assert ledger.anchor("a.json", web3).size == 4
    assert web3.eth.get_transaction_count(account.address) == 2  # one deployment, one anchor


@pytest.mark.parametrize("method", ["get_transaction_receipt", "send_raw_transaction"])
def test_anchor_resumes_from_the_saved_hash(ledger, local_chain, monkeypatch, method):
    web3, account = local_chain
    with monkeypatch.context() as patch:
        intercept_method(patch, web3, method, raise_rate_limit)
        with pytest.raises(ld50.Ld50Error, match="run the same command"):
            ledger.anchor("a.json", web3)
    (saved_hash,) = json.loads(Path("a.json.pending").read_text())["hashes"]
    ledger.anchor("a.json", web3)
    address = web3.eth.get_transaction_receipt(saved_hash)["contractAddress"]
    assert json.loads(Path("a.json").read_text())["address"] == address
    assert web3.eth.get_transaction_count(account.address) == 2
    assert not Path("a.json.pending").exists()


def test_anchor_replaces_a_stuck_transaction_under_its_nonce(ledger, local_chain, monkeypatch):
    web3, account = local_chain
    base_fee, sent = web3.eth.get_block("latest")["baseFeePerGas"], []

    def drop_first_version(real, raw):
        sent.append(json.loads(Path("a.json.pending").read_text())["fields"])
        return None if sent[-1] == sent[0] else real(raw)

    monkeypatch.setattr(transactions, "REPLACEMENT_DELAY_SECONDS", 0.3)
    intercept_method(monkeypatch, web3, "send_raw_transaction", drop_first_version)
    ledger.anchor("a.json", web3)
    first, replacement = sent[0], next(fields for fields in sent if fields != sent[0])
    assert first["maxFeePerGas"] >= 2 * base_fee
    assert replacement["nonce"] == first["nonce"]
    assert replacement["maxFeePerGas"] > 1.1 * first["maxFeePerGas"]
    assert web3.eth.get_transaction_count(account.address) == 2


def test_anchor_waits_for_the_confirmation_depth(ledger, local_chain, monkeypatch):
    web3, _ = local_chain
    start = web3.eth.block_number
    monkeypatch.setattr(transactions.time, "sleep", lambda _: web3.testing.mine(1))
    ledger.anchor("a.json", web3, confirmations=4)
    assert web3.eth.block_number == start + 2 * 4
    assert (
        transactions.resolve_confirmations(SimpleNamespace(client_version="besu/v25"), None) == 12
    )


def test_a_node_that_is_down_is_an_error(cli, ledger):
    anchor = Path(__file__).parent / "fixtures/ledger-1/anchor.json"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/token"
        status, printed, errors = cli(
            "ledger verify L --owner north.pub --rpc", url, "--anchor", anchor
        )
    assert (status, printed) == (2, "") and "node failed" in errors and "token" not in errors


def test_the_contracts_proof_check_against_the_public_vectors(vectors):  # noqa: F811
    import vyper

    source = (
        Path(chain.__file__).with_name("anchor.vy").read_text().replace("@internal", "@external")
    )
    source = (
        source[: source.index("@external\ndef anchor")] + source[source.index("@external\n@pure") :]
    )
    built = vyper.compile_code(
        source.replace("_continues", "continues"), output_formats=["abi", "bytecode"]
    )
    web3 = Web3(EthereumTesterProvider())
    sent = web3.eth.contract(**built).constructor().transact({"from": web3.eth.accounts[0]})
    contract = web3.eth.contract(
        web3.eth.get_transaction_receipt(sent)["contractAddress"], abi=built["abi"]
    )
    right = [
        contract.functions.continues(
            *(c[k] for k in ("size1", "size2", "root1", "root2", "proof"))
        ).call()
        != c["wantErr"]
        for c in cases(vectors / "rfc6962/consistency")
        if 0 < c["size1"] < c["size2"]
        and {len(h) for h in (c["root1"], c["root2"], *c["proof"])} == {32}
    ]
    assert all(right) and len(right) > 50
