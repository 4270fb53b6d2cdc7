#pragma version 0.4.3
#pragma evm-version london
"""
@title An anchor for one ld50 ledger
@notice Holds the size and the root of an RFC 6962 log, and takes only a log that goes on from it.
"""

MOST_PROOF: constant(uint256) = 65

owner: public(address)
writer: public(address)
size: public(uint256)
root: public(bytes32)

event Anchored:
    size: uint256
    root: bytes32


@deploy
def __init__():
    self.owner = msg.sender
    self.writer = msg.sender


@external
def set_writer(writer: address):
    assert msg.sender == self.owner, "not the owner"
    self.writer = writer


@external
def anchor(size: uint64, root: bytes32, proof: DynArray[bytes32, MOST_PROOF]):
    assert msg.sender == self.writer, "not the writer"
    new: uint256 = convert(size, uint256)
    assert new > self.size, "not longer"
    if self.size > 0:
        assert self._continues(self.size, new, self.root, root, proof), "not consistent"
    self.size = new
    self.root = root
    log Anchored(size=new, root=root)


@internal
@pure
def _continues(
    old: uint256, new: uint256, old_root: bytes32, root: bytes32, proof: DynArray[bytes32, MOST_PROOF]
) -> bool:
    # RFC 9162, section 2.1.4.2.
    if len(proof) == 0:
        return False
    skip: bool = old & (old - 1) != 0
    left: bytes32 = proof[0] if skip else old_root
    whole: bytes32 = left
    index: uint256 = old - 1
    last: uint256 = new - 1
    for _: uint256 in range(64):
        if index & 1 == 0:
            break
        index >>= 1
        last >>= 1
    for sibling: bytes32 in proof:
        if skip:
            skip = False
            continue
        if last == 0:
            return False
        if index & 1 == 1 or index == last:
            left = sha256(concat(b"\x01", sibling, left))
            whole = sha256(concat(b"\x01", sibling, whole))
            for _: uint256 in range(64):
                if index == 0 or index & 1 == 1:
                    break
                index >>= 1
                last >>= 1
        else:
            whole = sha256(concat(b"\x01", whole, sibling))
        index >>= 1
        last >>= 1
    return last == 0 and left == old_root and whole == root
