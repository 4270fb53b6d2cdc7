"""Parse one block of delimited text, and account for each of its lines."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ld50.arrays import Ints, Mask, no_rows
from ld50.data.cells import narrow
from ld50.data.dialect import Dialect
from ld50.data.line_account import (
    BLANK,
    COMMENT,
    DIRECTIVE,
    EMPTY_ROW,
    PADDED_QUOTE,
    REPEATED_HEADER,
    LineCounts,
)
from ld50.data.numbers import MISSING
from ld50.data.quoting import (
    LINE_END,
    QuoteProblems,
    count_lines,
    find_quote_problems,
    remove_quote_padding,
)
from ld50.data.table import numbered_names
from ld50.errors import DataError

MISSING_PATTERN = rf"^\s*({'|'.join(map(re.escape, MISSING))})\s*$"


class InvalidRow(NamedTuple):
    """A record of another width. `number` counts the block's non-empty records from 1."""

    number: int
    width: int
    data: bytes

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")


@dataclass
class ParsedBlock:
    """Line numbers count from 1 within the block."""

    columns: list[Any] = field(default_factory=list)  # NumPy numbers, or Arrow bytes
    row_count: int = 0
    line_count: int = 0
    skipped: LineCounts = field(default_factory=Counter)
    gaps: Ints = field(default_factory=no_rows)  # as in LineAccount
    quote_problems: QuoteProblems = field(default_factory=QuoteProblems)
    ragged: list[InvalidRow] = field(default_factory=list)
    first_ragged_line: int = 0
    ends_ragged: bool = False
    unfinished: bool = False  # The last line has no line end.


def parse_block(block: bytes, dialect: Dialect, verbatim: bool) -> ParsedBlock:
    """Parse whole lines. With `verbatim`, every column is text."""
    parsed = ParsedBlock(unfinished=not block.endswith((b"\n", b"\r")))
    parsed.line_count = count_lines(block) + parsed.unfinished
    block, comment_count = _prepare_block(block, dialect, parsed.skipped)
    try:
        table, invalid_rows = _read_csv(block, dialect, verbatim, dialect.decimal)
    except pa.ArrowInvalid:  # text where the first lines had decimals
        table, invalid_rows = _read_csv(block, dialect, verbatim, frozenset())
    blank_count = parsed.line_count - comment_count - len(table) - len(invalid_rows)
    if blank_count and dialect.quote and dialect.quote.encode() in block:
        parsed.quote_problems = find_quote_problems(block, dialect)
        blank_count -= parsed.quote_problems.continuation_count
    parsed.skipped[BLANK, ""] += blank_count
    gaps = _account_for_invalid_rows(parsed, invalid_rows, block, dialect)
    is_dropped = np.zeros(len(table), bool)
    masks = {REPEATED_HEADER: _find_headers(table, dialect), EMPTY_ROW: _find_empty_rows(table)}
    for kind, mask in masks.items():
        if mask.any():
            columns = (column.to_pylist() for column in table.filter(mask).columns)
            parsed.skipped.update(_describe_row(kind, row) for row in zip(*columns, strict=True))
            is_dropped |= mask
    dropped_indices = np.flatnonzero(is_dropped)
    gaps = np.sort(np.append(gaps, dropped_indices))
    parsed.gaps = gaps - np.searchsorted(dropped_indices, gaps)
    table = table.filter(~is_dropped) if len(dropped_indices) else table
    parsed.row_count = len(table)
    parsed.columns = [
        _narrow_column(column.chunk(0) if column.num_chunks == 1 else column.combine_chunks())
        for column in table.columns
    ]
    return parsed


def is_utf8(data: bytes) -> bool:
    return data.isascii() or data.decode(errors="ignore").encode() == data


def is_blank(line: str, dialect: Dialect) -> bool:
    return not line.strip(" " if dialect.delimiter == "\t" else " \t")


def classify_comments(lines: Iterable[str], dialect: Dialect) -> Iterator[tuple[str, str]]:
    """Yield the kind and text of the comments and Zeek directives among `lines`."""
    for line in lines:
        if not re.match(dialect.directive or "", line):
            yield COMMENT, line
        elif line.startswith("#fields") and line.split()[1:] != dialect.header:
            raise DataError(
                f"A Zeek log has a second #fields line that differs from the first: {line[:80]!r}. "
                "Save the rows below each in a file of their own."
            )
        elif line.startswith("#"):
            is_row_like = len(line.split("\t")) > 2 and not line.startswith(("#fields", "#types"))
            yield COMMENT if is_row_like else DIRECTIVE, line


def _prepare_block(block: bytes, dialect: Dialect, skipped: LineCounts) -> tuple[bytes, int]:
    """Rewrite what Arrow cannot parse. Comments become empty lines, and their count is returned."""
    comment_count = 0
    if dialect.comment and dialect.directive:
        comment = re.compile(rb"(?m)^%b[^\r\n]*" % dialect.comment.encode())
        texts = [line.decode(errors="replace") for line in comment.findall(block)]
        skipped.update(classify_comments(texts, dialect))
        block, comment_count = comment.subn(b"", block)
    for pattern, replacement in dialect.repairs:
        block = re.sub(pattern, replacement, block)
    unpadded = remove_quote_padding(block, dialect)
    skipped[PADDED_QUOTE, ""] += len(block) - len(unpadded)
    return unpadded, comment_count


def _read_csv(
    block: bytes, dialect: Dialect, verbatim: bool, float_columns: frozenset[int]
) -> tuple[Any, list[InvalidRow]]:
    # Arrow fails on an invalid row that is not UTF-8. Latin-1 maps any bytes to text and back.
    encoding = "utf8" if is_utf8(block) else "latin1"
    invalid_rows = []

    def skip_row(row: Any) -> str:
        invalid_rows.append(InvalidRow(row.number, row.actual_columns, row.text.encode(encoding)))
        return "skip"

    names = numbered_names(dialect.width)
    text_columns = range(dialect.width) if verbatim else dialect.wordy
    types = {names[index]: pa.float64() for index in float_columns}
    types |= {names[index]: pa.binary() for index in text_columns}
    table = csv.read_csv(
        pa.BufferReader(block or b"\n"),
        csv.ReadOptions(
            column_names=names, use_threads=False, block_size=2 * len(block) + 1, encoding=encoding
        ),
        csv.ParseOptions(
            delimiter=dialect.delimiter,
            quote_char=dialect.quote or False,
            newlines_in_values=True,
            invalid_row_handler=skip_row,
        ),
        csv.ConvertOptions(
            column_types=types, null_values=MISSING, true_values=[], false_values=[]
        ),
    )
    if encoding == "latin1":
        table = pa.table([_encode_latin1(column) for column in table.columns], names)
    return table, invalid_rows


def _encode_latin1(column: Any) -> Any:
    """Return the original bytes of a column that was decoded as Latin-1."""
    if not _holds_text(column):
        return column
    coded = column.combine_chunks().cast(pa.string()).dictionary_encode()
    values = [value.encode("latin1") for value in coded.dictionary.to_pylist()]
    return pa.array(values, pa.binary()).take(coded.indices)


def _account_for_invalid_rows(
    parsed: ParsedBlock, invalid_rows: list[InvalidRow], block: bytes, dialect: Dialect
) -> Ints:
    """Classify the lines of another width. Return the count of rows before each non-blank one."""
    gaps = []
    for index, row in enumerate(invalid_rows):
        text = row.text
        if is_blank(text, dialect):
            parsed.skipped[BLANK, ""] += 1
            continue
        gaps.append(row.number - 1 - index)
        if not text.strip(f" \t\x1a{dialect.delimiter}"):
            parsed.skipped[_describe_row(EMPTY_ROW, text.split(dialect.delimiter))] += 1
        elif text.startswith(("#", "%")):
            parsed.skipped[COMMENT, text] += 1
        else:
            parsed.ragged.append(row)
    if parsed.ragged:
        first, last = parsed.ragged[0].data, parsed.ragged[-1].data
        match = re.search(rb"(?<![^\r\n])%b(?![^\r\n])" % re.escape(first[:10_000]), block)
        parsed.first_ragged_line = 1 + count_lines(
            block[: match.start() if match else block.find(first)]
        )
        parsed.ends_ragged = LINE_END.split(block.rstrip()[-len(last) - 2 :])[-1] == last.rstrip()
    return np.array(gaps, int)


def _describe_row(kind: str, values: Iterable[Any]) -> tuple[str, str]:
    """Return `kind` and the row's text. All wholly empty rows are alike, in any format."""
    texts = [v.decode(errors="replace") if isinstance(v, bytes) else str(v or "") for v in values]
    return kind, ",".join(texts) if any(texts) else ""


def _holds_text(column: Any) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_binary(column.type)


def _find_headers(table: Any, dialect: Dialect) -> Mask:
    """Find the rows that repeat the header, in any encoding."""
    if dialect.header is None or not _holds_text(table[-1]):
        return np.zeros(len(table), bool)
    is_header = np.ones(len(table), bool)
    for column, name in zip(table.columns[::-1], dialect.header[::-1], strict=True):
        ascii_parts = re.split(r"[^\x00-\x7f]+", name.strip())
        pattern = r"[^\x00-\x7f]+".join(map(re.escape, ascii_parts))
        text = column if _holds_text(column) else column.cast(pa.string()).fill_null("")
        is_header &= pc.match_substring_regex(text, rf"^\s*{pattern}\s*$").to_numpy()
        if not is_header.any():
            break
    return is_header


def _find_empty_rows(table: Any) -> Mask:
    is_empty = np.ones(len(table), bool)
    for column in table.columns:
        if _holds_text(column):
            is_empty &= pc.match_substring_regex(column, MISSING_PATTERN).to_numpy()
        else:
            is_empty &= column.is_null().to_numpy()
        if not is_empty.any():
            break
    return is_empty


def _narrow_column(column: Any) -> Any:
    if pa.types.is_null(column.type):
        return np.full(len(column), np.nan, np.float32)
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return narrow(column.to_numpy(zero_copy_only=False))
    return column if _holds_text(column) else column.cast(pa.string())
