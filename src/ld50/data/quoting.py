"""Tell a quoted value that spans lines from a stray quote that encloses rows."""

import csv
import re
from typing import NamedTuple

from ld50.data.dialect import NUMBER, Dialect
from ld50.data.numbers import MISSING_NUMBER

LINE_END = re.compile(rb"\r\n|\n|\r")


class QuoteProblems(NamedTuple):
    """What the quoted values that span lines show. Line numbers count from 1."""

    stray_line: int | None = None  # opens a quote that is not closed, or that encloses rows
    ambiguous_line: int | None = None  # lies in a quoted value, but has the width of a row
    continuation_count: int = 0  # of the lines that continue a row


def count_lines(data: bytes) -> int:
    """Count the line ends in `data`."""
    count = data.count(b"\n")
    return count + data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else count


def remove_quote_padding(block: bytes, dialect: Dialect) -> bytes:
    """Remove spaces between a delimiter and an opening quote, which Arrow does not accept."""
    delimiter = dialect.delimiter.encode()
    if dialect.quote != '"' or b'"' not in block or not re.search(b'[%b] +"' % delimiter, block):
        return block
    # Each match consumes a whole quoted value, so that its content stays as it is.
    start = rb"(?:(?<![^\r\n])|(?<=[%b]) *+)" % delimiter
    return re.sub(start + rb'("(?:[^"]++|"")*+"?)', rb"\1", block)


def find_quote_problems(block: bytes, dialect: Dialect) -> QuoteProblems:
    """Examine each quoted value of `block` that spans lines."""
    if dialect.quote is None:
        return QuoteProblems()
    quote, boundary = dialect.quote.encode(), dialect.delimiter.encode() + b"\r\n"
    quoted_value = rb"(?<![^%b])%b((?:[^%b]++|%b%b)*+)(%b?)" % (boundary, *[quote] * 5)
    lines, ambiguous_line = LINE_END.split(block), None
    index = offset = continuation_count = 0
    for match in re.finditer(quoted_value, block):
        is_closed = bool(match[2])
        if not (extra_count := count_lines(match[1] if is_closed else match[1].rstrip())):
            continue
        index, offset = index + count_lines(block[offset : match.start()]), match.start()
        opening, *interior, closing = lines[index : index + extra_count + 1]
        is_malformed = not is_closed or block[match.end() : match.end() + 1] not in boundary
        joins_rows = all(_is_row(line.replace(quote, b""), dialect) for line in (opening, closing))
        is_stray = is_malformed or joins_rows or any(_is_row(line, dialect) for line in interior)
        if is_stray and not dialect.is_generated:
            return QuoteProblems(stray_line=index + 1)
        continuation_count += extra_count
        for number, line in enumerate((*interior, closing), index + 2):
            if has_row_width(line, dialect):
                ambiguous_line = ambiguous_line or number
    return QuoteProblems(None, ambiguous_line, continuation_count)


def has_row_width(line: bytes, dialect: Dialect) -> bool:
    return len(_split_line(line, dialect)) == dialect.width


def _is_row(line: bytes, dialect: Dialect) -> bool:
    """Test for the table's width, and for numbers in at least half of its numeric columns."""
    if len(values := _split_line(line, dialect)) != dialect.width:
        return False
    numeric = [value.strip() for index, value in enumerate(values) if index not in dialect.wordy]
    if not numeric:  # Prose has a space or a line end after its commas.
        return bool(values[-1]) and not any(value.startswith(" ") for value in values)
    number_count = sum(v in MISSING_NUMBER or bool(NUMBER.fullmatch(v)) for v in numeric)
    return 2 * number_count >= len(numeric)


def _split_line(line: bytes, dialect: Dialect) -> list[str]:
    text = line[: csv.field_size_limit()].decode("latin-1")
    return next(csv.reader([text], delimiter=dialect.delimiter, quotechar=dialect.quote), [])
