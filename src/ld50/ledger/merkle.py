"""Merkle trees as RFC 6962 defines them, with the proof checks of RFC 9162."""

from collections.abc import Sequence
from hashlib import sha256

import numpy as np

LEAF = b"\0"
EMPTY = sha256().digest()
SUBTREE = 1 << 14  # leaves, which are hashed while they are in the cache


def leaf_hash(data: bytes) -> bytes:
    return sha256(LEAF + data).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


def root_of(leaves: bytes | memoryview) -> bytes:
    """From the leaves' hashes, joined."""
    step = 32 * SUBTREE
    if len(leaves) > step:
        return root_of(b"".join(root_of(leaves[i : i + step]) for i in range(0, len(leaves), step)))
    level = bytes(leaves)
    while len(level) > 32:
        pairs = np.ones((len(level) // 64, 65), np.uint8)
        pairs[:, 1:] = np.frombuffer(level, np.uint8, 64 * len(pairs)).reshape(-1, 64)
        nodes = [sha256(pair).digest() for pair in pairs.view("V65").ravel().tolist()]
        level = b"".join(nodes) + level[64 * len(pairs) :]  # an odd one moves up as it is
    return level or EMPTY


def pushed(frontier: Sequence[bytes], size: int, leaf: bytes) -> list[bytes]:
    """A frontier is the roots of a tree's full subtrees, largest first: all that growth needs."""
    nodes = [*frontier, leaf]
    while size & 1:
        nodes[-2:], size = [node_hash(*nodes[-2:])], size >> 1
    return nodes


def frontier_root(frontier: Sequence[bytes]) -> bytes:
    root = frontier[-1] if frontier else EMPTY
    for node in reversed(frontier[:-1]):
        root = node_hash(node, root)
    return root


def inclusion_proof(leaves: Sequence[bytes], index: int) -> list[bytes]:
    if len(leaves) < 2:
        return []
    split = _split(len(leaves))
    if index < split:
        return [*inclusion_proof(leaves[:split], index), root_of(b"".join(leaves[split:]))]
    return [*inclusion_proof(leaves[split:], index - split), root_of(b"".join(leaves[:split]))]


def consistency_proof(leaves: Sequence[bytes], old: int, known: bool = True) -> list[bytes]:
    if old == len(leaves):
        return [] if known else [root_of(b"".join(leaves))]
    split = _split(len(leaves))
    if old <= split:
        return [*consistency_proof(leaves[:split], old, known), root_of(b"".join(leaves[split:]))]
    return [
        *consistency_proof(leaves[split:], old - split, False),
        root_of(b"".join(leaves[:split])),
    ]


def is_included(leaf: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes) -> bool:
    if not 0 <= index < size or len(leaf) != 32:
        return False
    return (found := _climb(leaf, index, size - 1, proof)) is not None and found[1] == root


def is_consistent(
    old: int, new: int, old_root: bytes, new_root: bytes, proof: Sequence[bytes]
) -> bool:
    if not 0 < old <= new or (old < new and not proof):
        return False
    if old == new:
        return not proof and old_root == new_root
    first, *rest = proof if old & (old - 1) else [old_root, *proof]
    index, last = old - 1, new - 1
    while index & 1:
        index, last = index >> 1, last >> 1
    return _climb(first, index, last, rest) == (old_root, new_root)


def _climb(
    node: bytes, index: int, last: int, proof: Sequence[bytes]
) -> tuple[bytes, bytes] | None:
    """The roots of all up to the node, and of the tree; None for a proof of the wrong length."""
    left = whole = node
    for sibling in proof:
        if not last:
            return None
        if index & 1 or index == last:
            left, whole = node_hash(sibling, left), node_hash(sibling, whole)
            while index and not index & 1:
                index, last = index >> 1, last >> 1
        else:
            whole = node_hash(whole, sibling)
        index, last = index >> 1, last >> 1
    return None if last else (left, whole)


def _split(size: int) -> int:
    return 1 << ((size - 1).bit_length() - 1)
