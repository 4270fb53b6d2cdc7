"""Merkle trees and signed notes, against the public vectors and against the definition."""

import json
from base64 import b64decode
from hashlib import sha256

import pytest

from ld50.ledger import merkle
from ld50.ledger.entries import Checkpoint
from ld50.ledger.keys import PublicKey, split_note


@pytest.fixture(scope="module")
def vectors(shared):
    if not (shared.parent / "vectors").is_dir():
        pytest.skip("the public vectors are not in ../shared/vectors")
    return shared.parent / "vectors"


def cases(folder):
    for path in sorted(folder.rglob("*.json")):
        case = json.loads(path.read_text())
        hashes = {k: b64decode(v or "") for k, v in case.items() if k.startswith(("root", "leafH"))}
        yield case | hashes | {"proof": [b64decode(node) for node in case["proof"] or ()]}


def test_all_196_proof_vectors(vectors):
    right = [
        merkle.is_included(c["leafHash"], c["leafIdx"], c["treeSize"], c["proof"], c["root"])
        != c["wantErr"]
        for c in cases(vectors / "rfc6962/inclusion")
    ] + [
        merkle.is_consistent(c["size1"], c["size2"], c["root1"], c["root2"], c["proof"])
        != c["wantErr"]
        for c in cases(vectors / "rfc6962/consistency")
    ]
    assert right == [True] * 196


def test_the_public_roots_and_notes(vectors):
    known = json.loads((vectors / "rfc6962/roots.json").read_text())
    leaves = [merkle.leaf_hash(bytes.fromhex(leaf)) for leaf in known["leaf_inputs_hex"]]
    assert [merkle.root_of(b"".join(leaves[:n])).hex() for n in range(9)] == known[
        "root_by_tree_size_hex"
    ]
    key = PublicKey.read(vectors / "signed-note/example.vkey")
    note = (vectors / "signed-note/example.note").read_bytes()
    assert key.signed(note) and not key.signed(note.replace(b"an example", b"An example"))
    text, _ = split_note((vectors / "signed-note/checkpoint-parse-only.note").read_bytes())
    assert str(Checkpoint.parse(text)) == text


def by_definition(leaves):
    if len(leaves) == 1:
        return leaves[0]
    split = max(2**power for power in range(20) if 2**power < len(leaves))
    return sha256(b"\1" + by_definition(leaves[:split]) + by_definition(leaves[split:])).digest()


def test_roots_frontiers_and_proofs_of_every_small_tree(monkeypatch):
    monkeypatch.setattr(merkle, "SUBTREE", 4)
    leaves, frontier, roots = [], [], [merkle.EMPTY]
    for size in range(1, 36):
        leaves.append(merkle.leaf_hash(bytes([size])))
        frontier = merkle.pushed(frontier, size - 1, leaves[-1])
        roots.append(root := by_definition(leaves))
        assert merkle.root_of(b"".join(leaves)) == merkle.frontier_root(frontier) == root
        for n in range(size):
            assert merkle.is_included(leaves[n], n, size, merkle.inclusion_proof(leaves, n), root)
            proof = merkle.consistency_proof(leaves, n + 1)
            assert merkle.is_consistent(n + 1, size, roots[n + 1], root, proof)
            assert not merkle.is_consistent(n + 1, size, roots[n], root, proof)
