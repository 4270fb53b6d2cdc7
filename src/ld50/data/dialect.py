"""Work out from its first lines how a text table is laid out."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, replace

from ld50.data.numbers import MISSING_NUMBER
from ld50.data.table import fold
from ld50.errors import DataError

DELIMITERS = "\t;,| "
SAMPLE_LINES = 200
SPACE_REPAIRS = ((rb"[ \t]+", b" "), (rb"(?m)^ | (?=\r?$)", b""))  # Arrow takes no runs of spaces.
NUMBER = re.compile(r"[-+$€£]?[.,]?\d[\d., ]*([eE][-+]?\d+)?%?|[-+]?inf(inity)?", re.IGNORECASE)
PLAIN_NUMBER = re.compile(r"[-+]?(\d*\.?\d*(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    delimiter: str  # a space stands for any run of spaces and tabs
    width: int
    header: list[str] | None
    skip: int  # lines before the first row of data
    title_line_count: int = 0  # of those, lines above the header
    quote: str | None = '"'
    repairs: tuple[tuple[bytes, bytes], ...] = ()  # patterns to replace before parsing
    comment: str | None = None  # starts a comment line, whatever its width
    directive: str | None = None  # a pattern for the lines of the format's own syntax
    is_generated: bool = False  # ld50 wrote the text, so its quotes are well-formed
    wordy: frozenset[int] = frozenset()  # columns that Arrow must not take for numbers
    decimal: frozenset[int] = frozenset()  # columns that it need not try as integers first


def sniff(lines: list[str], name: str) -> Dialect:
    """Choose the delimiter that gives most lines the same number of cells."""
    if sum(line.startswith('{"') for line in lines) > len(lines) / 2:
        raise DataError(f"{name} looks like JSON Lines under other text. Remove {lines[0][:40]!r}.")
    parses = {delimiter: _parse(lines[:SAMPLE_LINES], delimiter) for delimiter in DELIMITERS}
    delimiter = max(parses, key=lambda each: _fit(parses[each], each))
    rows = parses[delimiter]
    width = _usual_width(rows)
    if width < 2:
        raise DataError(
            f"{name} is not a table: it has no lines with two or more cells, separated by "
            "commas, semicolons, tabs, bars or spaces."
        )
    first = next((i for i, (_, row) in enumerate(rows) if _starts_table(row, width)), 0)
    end, row = rows[first]
    start = rows[first - 1][0] if first else 0
    body = [cells for _, cells in rows[first + 1 :] if len(cells) == width]
    repairs = SPACE_REPAIRS if delimiter == " " else ()
    dialect = Dialect(delimiter, width, None, start, start, repairs=repairs, wordy=_wordy(body))
    pointed = {i for cells in body for i, cell in enumerate(cells) if "." in cell}
    dialect = replace(dialect, decimal=frozenset(pointed))
    if _is_header(row, body):
        _check_header_is_unique(row, rows[first + 1 :], name)
        padded = next(csv.reader([lines[end - 1]], delimiter=delimiter))
        is_same = [cell.lstrip(" ") for cell in padded] == row
        title_line_count = _skip_empty_lines(lines, start, delimiter)
        return replace(
            dialect, header=padded if is_same else row, skip=end, title_line_count=title_line_count
        )
    above = rows[first - 1][1] if first else []
    # R leaves its index unnamed; other programs end each row, but not the header, in a delimiter.
    short = [*above, ""] if not any(cells[-1] for cells in (row, *body)) else ["", *above]
    if len(above) == width - 1 > 1 and _is_header(short, body):
        title_end = rows[first - 2][0] if first > 1 else 0
        return replace(
            dialect, header=short, title_line_count=_skip_empty_lines(lines, title_end, delimiter)
        )
    return dialect


def _skip_empty_lines(lines: list[str], start: int, delimiter: str) -> int:
    """Return the index of the first line from `start` that holds a value."""
    has_value = re.compile(rf'[^\s"{re.escape(delimiter)}]').search
    return next((index for index in range(start, len(lines)) if has_value(lines[index])), start)


def _check_header_is_unique(
    header: list[str], rows: list[tuple[int, list[str]]], name: str
) -> None:
    """Refuse a second header that differs from the first: one of them misnames the columns."""
    names = [cell.strip() for cell in header]
    normalized_names = {fold(name) for name in names if name and not NUMBER.fullmatch(name)}
    for line_number, row in rows:
        values = {cell.strip() for cell in row}.difference(names)
        if len(row) != len(names) or any(map(NUMBER.fullmatch, values)):
            continue
        shared_count = len(normalized_names.intersection(map(fold, row)))
        if 2 * shared_count > len(names) and [cell.strip() for cell in row] != names:
            raise DataError(
                f"Line {line_number:,} of {name} is a second header, which differs from the "
                "first. Remove one, or save the rows below each in a file of their own."
            )


def _wordy(body: list[list[str]]) -> frozenset[int]:
    """Those with text; or all, where commas in numbers leave it open what `1.234` means."""
    columns = [{cell.strip() for cell in column} for column in zip(*body, strict=True)]
    if any("," in cell and NUMBER.fullmatch(cell) for column in columns for cell in column):
        return frozenset(range(len(columns)))
    return frozenset(
        position
        for position, column in enumerate(columns)
        if not all(map(PLAIN_NUMBER.fullmatch, column.difference(MISSING_NUMBER)))
    )


def _parse(lines: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    """Each row that holds something, with the number of the line that it ends on."""
    if delimiter == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        return [(reader.line_num, row) for row in reader if "".join(row).strip()]
    except csv.Error:  # a quote that never closes under this delimiter
        return []


def _usual_width(rows: list[tuple[int, list[str]]]) -> int:
    widths = Counter(len(row) for _, row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _fit(rows: list[tuple[int, list[str]]], delimiter: str) -> float:
    """The share of rows of the usual width. Earlier delimiters win ties; a space is the last."""
    width = _usual_width(rows)
    share = sum(len(row) == width for _, row in rows) / len(rows) if width > 1 else 0
    if share > 0.5 and delimiter in "\t;":  # such files often hold a comma in every cell
        return 1 + share
    return share / 2 if delimiter == " " else share


def _starts_table(row: list[str], width: int) -> bool:
    """A spreadsheet pads a title with empty cells to the table's width."""
    filled = [cell for cell in row if cell.strip()]
    sparse = len(filled) <= (2 if width > 4 else 1 if width > 2 else 0)
    return len(row) == width and not (sparse and not NUMBER.fullmatch(filled[0].strip()))


def _is_header(row: list[str], body: list[list[str]]) -> bool:
    cells = [cell.strip() for cell in row]
    counting = [str(position) for position in range(len(cells))]
    if cells in (counting, ["", *counting[:-1]]) and len(cells) > 2:
        return True
    recurring = 0
    for cell, *below in zip(cells, *body, strict=True):
        below = [text.strip() for text in below if text.strip() not in MISSING_NUMBER]
        numeric = sum(bool(NUMBER.fullmatch(text)) for text in below) > 0.8 * len(below)
        if numeric and cell not in MISSING_NUMBER and not NUMBER.fullmatch(cell):
            return True
        recurring += cell in below or bool(NUMBER.fullmatch(cell))
    # Numbered features (0, 1, 2, label) are names; a row of data shares values with later rows.
    return not recurring or (cells[:-1] == counting[:-1] and len(cells) > 3)
