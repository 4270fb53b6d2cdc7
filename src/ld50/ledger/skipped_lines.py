"""Account for what a file holds besides its rows: titles, comments, empty rows and its header.

Another parser may read such lines as rows, so `add` signs their digests, and `verify` accepts in a
copy only those that were signed.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from hashlib import sha256
from pathlib import PurePath

from ld50.data.line_account import BLANK, DIRECTIVE, LineCounts
from ld50.data.sources import TABLE_ENDINGS
from ld50.data.stream import Block, Remarks
from ld50.data.table import clean_names, counted
from ld50.ledger.columns import Columns
from ld50.ledger.entries import Entry

NONE_SKIPPED = "none"
MISSING_HEADER = "missing header"
PADDED_HEADER = "header with padded, empty or repeated names"
RESPELLED_HEADER = "header with names in another spelling"
UNREAD_FILE = "unread file"
DATA_SUFFIXES = {*TABLE_ENDINGS, ".json", ".xls"}
ZEEK_LINE_COUNT = 9  # eight above the rows, and #close


def track_headers(blocks: Iterable[Block], columns: Columns, remarks: Remarks) -> Iterator[Block]:
    """Pass `blocks` on, and add to `remarks` each header that is not exactly the schema's."""
    for block in blocks:
        names = [str(name) for name in block.header if name != columns.source]
        if columns.headed and not (block.headed or block.typed):
            remarks.skipped[block.part_index][MISSING_HEADER, ""] = 1
        elif block.headed and sorted(names) != sorted(columns.kinds):
            is_padded = set(clean_names(names)) == set(columns.kinds)
            key = (PADDED_HEADER, "") if is_padded else (RESPELLED_HEADER, ",".join(sorted(names)))
            remarks.skipped[block.part_index][key] = 1
        yield block


def encode_skipped_lines(remarks: Remarks) -> str:
    """Return the value of an entry's `skipped` field."""
    return " ".join(sorted({digest for _, digest, _ in _group_lines(remarks)})) or NONE_SKIPPED


def describe_unsigned_lines(remarks: Remarks, entries: list[Entry]) -> Iterator[str]:
    """Yield a problem for each kind of line in a copy that none of `entries` signed."""
    signed_digests = {digest for entry in entries for digest in (entry.skipped or "").split()}
    has_format_1 = any(entry.skipped is None for entry in entries)
    for part_index, digest, lines in _group_lines(remarks):
        kind, text = next(iter(lines))
        # Format 1 signed neither, though ordinary files have both.
        is_header = kind == PADDED_HEADER or (
            kind == DIRECTIVE and lines.total() <= ZEEK_LINE_COUNT
        )
        if digest in signed_digests or (has_format_1 and is_header):
            continue
        name = (
            remarks.parts[part_index].name if 0 <= part_index < len(remarks.parts) else "The copy"
        )
        example = f" (the first is {text[:60]!r})" if text else ""
        yield f"{name} has {counted(lines.total(), kind)} that no party signed{example}."


def _group_lines(remarks: Remarks) -> Iterator[tuple[int, str, LineCounts]]:
    """Yield the part's index, the digest and the lines, for each kind of line in each part."""
    unread = Counter(
        (UNREAD_FILE, n)
        for n in remarks.unread_files
        if PurePath(n).suffix.lower() in DATA_SUFFIXES
    )
    for part_index, counts in (remarks.skipped | {-1: unread}).items():
        for kind in sorted({kind for kind, _ in +counts} - {BLANK}):
            lines = Counter({key: count for key, count in counts.items() if key[0] == kind})
            yield part_index, sha256(json.dumps(sorted(lines.items())).encode()).hexdigest(), lines
