"""Read delimited text: Arrow parses blocks of lines side by side, and each is narrowed at once."""

import io
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa

from ld50.data.cells import is_text
from ld50.data.csv_block import ParsedBlock, classify_comments, is_blank, is_utf8, parse_block
from ld50.data.declared import declared_dialect
from ld50.data.dialect import Dialect, sniff
from ld50.data.gather import Gathered
from ld50.data.limits import check_columns
from ld50.data.line_account import (
    INCOMPLETE,
    PADDED_QUOTE,
    TITLE,
    LineAccount,
    LineCounts,
)
from ld50.data.quoting import LINE_END, find_quote_problems, has_row_width, remove_quote_padding
from ld50.data.table import Table, clean_names, counted, numbered_names
from ld50.errors import DataError

BLOCK_BYTES = 1 << 22
HEAD_BYTES = 1 << 18
LINES_A_CELL = 200


@dataclass(frozen=True)
class Opened:
    dialect: Dialect
    blocks: Iterator[ParsedBlock]
    declaration: str
    line_bytes: float
    preamble: LineAccount  # of the lines above the first row


def open_delimited(
    stream: IO[bytes], name: str, verbatim: bool, is_generated: bool = False
) -> Opened:
    head = stream.read(HEAD_BYTES)
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):  # Arrow reads only ASCII's relatives
        stream = io.BytesIO(decode(head + stream.read(), name, "utf-16").encode())
        head = stream.read(HEAD_BYTES)
    head = head.removeprefix(b"\xef\xbb\xbf")
    whole = head if len(head) < HEAD_BYTES - 3 else head[: _last_line_end(head) or None]
    if not whole.strip():
        raise DataError(f"{name} is empty.")
    raw_lines = whole.splitlines()
    lines = [f"{line}\n" for line in decode_values(raw_lines, name)]
    check_columns(1 + max(map(lines[0].count, ",;\t")), name)
    declared = declared_dialect(lines, name)
    dialect = replace(declared or sniff(lines, name), is_generated=is_generated)
    check_columns(dialect.width, name)
    body = LINE_END.split(head, maxsplit=dialect.skip)[dialect.skip :] if dialect.skip else [head]
    blocks = _parse_all(_blocks(b"".join(body), stream, dialect), dialect, verbatim)
    declaration = "".join(lines[: dialect.skip]) if declared else ""
    preamble = _account_for_preamble(raw_lines[: dialect.skip], dialect, name)
    return Opened(dialect, blocks, declaration, len(whole) / len(lines), preamble)


def read_delimited(
    stream: IO[bytes], name: str, verbatim: bool, size: float = 0, is_generated: bool = False
) -> Table:
    """Columns come back as numbers or as raw text; `verbatim` keeps every cell as text.

    `size` is about how many bytes will come. `is_generated` is for text that ld50 wrote.
    """
    text = open_delimited(stream, name, verbatim, is_generated)
    dialect = text.dialect
    expected = int(1.3 * size / text.line_bytes)
    blocks, columns = [], [Gathered(expected) for _ in range(dialect.width)]
    for block in text.blocks:
        for column in columns:
            column.add(block.columns.pop(0))
        blocks.append(block)
    lines = account_for_lines(text, blocks, name)
    if not any(block.row_count for block in blocks):
        raise DataError(f"{name} has a header and no rows.")
    names = clean_names(dialect.header) if dialect.header else numbered_names(dialect.width)
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        cells = pool.map(lambda column: column.finish(partial(decode_values, name=name)), columns)
        frame = pd.DataFrame(dict(zip(names, cells, strict=True)), copy=False)
    pa.default_memory_pool().release_unused()
    header = tuple(dialect.header or ())
    if not "".join(header[-1:]).strip() and is_empty(
        frame[names[-1]]
    ):  # a delimiter ends each line
        frame, header = frame.iloc[:, :-1], header[:-1]
    unfinished = blocks[-1].unfinished and not blocks[-1].ends_ragged
    return Table(
        frame,
        name,
        headed=bool(dialect.header),
        notes=lines.describe_skips(),
        lines=lines,
        delimiter="," if text.declaration else dialect.delimiter,
        header=header,
        declaration=text.declaration,
        unfinished=unfinished,
    )


def is_empty(column: pd.Series) -> bool:
    return bool(column.isna().all() or (is_text(column) and list(column.cat.categories) == [""]))


def decode(data: bytes, name: str, encoding: str) -> str:
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := data.decode(encoding)):
            return text
    raise DataError(
        f"{name} is not text in UTF-8, UTF-16 or Windows-1252, or holds NUL bytes. "
        "Save it as UTF-8."
    )


def decode_values(values: list[bytes], name: str) -> list[str]:
    """Decode `values` so that one that is not UTF-8 does not change how the others are read."""
    return [decode(value, name, "utf-8" if is_utf8(value) else "cp1252") for value in values]


def _last_line_end(data: bytes, before: int | None = None) -> int:
    return (data.rfind(b"\n", 0, before) + 1) or (data.rfind(b"\r", 0, before) + 1)


def _blocks(rest: bytes, stream: IO[bytes], dialect: Dialect) -> Iterator[bytes]:
    """Whole lines, cut outside quotes. A quote that stays open is a stray, such as an inch mark."""
    quote = (dialect.quote or "").encode()
    while more := stream.read(BLOCK_BYTES):
        data = rest + more
        end = _last_line_end(data)
        if quote and quote in data:
            cut, quotes = end, data.count(quote, 0, end)
            for _ in range(LINES_A_CELL):
                if quotes % 2 == 0:
                    end = cut
                    break
                earlier = _last_line_end(data, max(cut - 1, 0))
                cut, quotes = earlier, quotes - data.count(quote, earlier, cut)
        rest = data[end:]
        yield data[:end]
    yield rest


def _parse_all(blocks: Iterator[bytes], dialect: Dialect, verbatim: bool) -> Iterator[ParsedBlock]:
    """Parse in order, with few blocks in memory at a time."""
    waiting: deque[Future[ParsedBlock]] = deque()
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        for block in blocks:
            if block:
                waiting.append(pool.submit(parse_block, block, dialect, verbatim))
            if len(waiting) > pa.cpu_count():
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def account_for_lines(text: Opened, blocks: list[ParsedBlock], name: str) -> LineAccount:
    """Sum what the blocks skipped. Refuse a stray quote, and a ragged line other than the last."""
    dialect, counts = text.dialect, text.preamble.counts.copy()
    ambiguous_line, gaps = text.preamble.ambiguous_line, [text.preamble.gaps]
    ragged = [line for block in blocks for line in block.ragged]
    is_cut_off = bool(ragged) and blocks[-1].ends_ragged and ragged[-1].width < dialect.width
    line_offset, row_offset = dialect.skip, 0
    for block in blocks:
        problems = block.quote_problems
        if problems.stray_line:
            raise _build_quote_error(line_offset + problems.stray_line, name)
        if block.ragged and len(ragged) > is_cut_off:
            raise DataError(
                f"{name} has {dialect.width} columns, but {counted(len(ragged), 'line')} with "
                f"another number of cells. The first, line "
                f"{line_offset + block.first_ragged_line:,}, has {ragged[0].width}: "
                f"{ragged[0].text[:80]!r}. Mend or remove such lines, and put quotes around cells "
                f"that hold a {dialect.delimiter!r}."
            )
        if problems.ambiguous_line:
            ambiguous_line = ambiguous_line or line_offset + problems.ambiguous_line
        counts.update(block.skipped)
        gaps.append(row_offset + block.gaps)
        line_offset, row_offset = line_offset + block.line_count, row_offset + block.row_count
    if is_cut_off:
        counts[INCOMPLETE, ragged[-1].text] += 1
    return LineAccount(+counts, np.concatenate(gaps), ambiguous_line)


def _account_for_preamble(lines: list[bytes], dialect: Dialect, name: str) -> LineAccount:
    counts: LineCounts = Counter()
    if dialect.directive:
        texts = (line.decode(errors="replace") for line in lines if line.strip())
        counts.update(classify_comments(texts, dialect))
        return LineAccount(counts)
    preamble = b"\n".join(lines)
    unpadded = remove_quote_padding(preamble, dialect)
    counts[PADDED_QUOTE, ""] += len(preamble) - len(unpadded)
    stray_line, ambiguous_line, _ = find_quote_problems(unpadded, dialect)
    if stray_line:
        raise _build_quote_error(stray_line, name)
    gap_count = 0
    for number, line in enumerate(lines[: dialect.title_line_count], 1):
        text = line.decode(errors="replace")
        counts[TITLE, text] += not is_blank(text, dialect)
        if dialect.header is None and has_row_width(line, dialect):
            ambiguous_line, gap_count = ambiguous_line or number, gap_count + 1
    return LineAccount(counts, np.zeros(gap_count, int), ambiguous_line)


def _build_quote_error(line_number: int, name: str) -> DataError:
    return DataError(
        f"Line {line_number:,} of {name} opens a quoted value that includes the rows below it. "
        "Close the quote on that line, or remove it."
    )
