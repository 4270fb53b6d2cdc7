"""A table's raw cells a block at a time, for work that must not hold all of it, or tidy any."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ld50.data.cells import spell
from ld50.data.delimited import account_for_lines, decode_values, open_delimited
from ld50.data.formats import from_frame, is_delimited, read_stream
from ld50.data.limits import check_size
from ld50.data.line_account import EMPTY_ROW, LineCounts
from ld50.data.numbers import WITH_COMMA, WITH_POINT
from ld50.data.read import as_frame, passed_over, paths_of, reading
from ld50.data.sources import Part, find_parts
from ld50.data.table import Table, clean_names, numbered_names

BLOCK_ROWS = 65_536


@dataclass(frozen=True)
class Block:
    cells: Any  # an Arrow table
    name: str
    headed: bool
    typed: bool = True  # if not, all cells are text, whatever they spell
    comma: bool = False  # a comma in a number marks decimals
    header: tuple[Any, ...] = ()  # the names as the source spells them
    part_index: int = 0


@dataclass
class Remarks:
    """What is known of the files once all their blocks are read."""

    notes: tuple[str, ...] = ()
    unfinished: bool = False
    parts: tuple[Part, ...] = ()
    unread_files: tuple[str, ...] = ()
    skipped: defaultdict[int, LineCounts] = field(
        default_factory=lambda: defaultdict(Counter)
    )  # by part index


def raw_blocks(source: Any, remarks: Remarks | None = None) -> Iterator[Block]:
    """Without empty rows, which not every format can hold. A named index is a column."""
    remarks = remarks or Remarks()
    for block in _blocks(source, remarks):
        filled = _filled(block)
        if empty_count := len(block.cells) - len(filled.cells):
            remarks.skipped[block.part_index][EMPTY_ROW, ""] += empty_count
        if len(filled.cells):
            yield filled


def _blocks(source: Any, remarks: Remarks) -> Iterator[Block]:
    if (paths := paths_of(source)) is None:
        frame = as_frame(source)
        named = all(name and name not in frame for name in frame.index.names)
        yield from _sliced(from_frame(frame.reset_index() if named else frame, "the table"))
        return
    parts, others = find_parts(paths)
    remarks.notes += passed_over(others)
    remarks.parts, remarks.unread_files = tuple(parts), tuple(others)
    for index, part in enumerate(parts):
        with reading(part.name), part.open() as stream:
            start = stream.read(512)
            stream.seek(0)
            if start.startswith(b"PAR1"):
                blocks = parquet_blocks(stream, part.name)
            elif is_delimited(start):
                blocks = _text_blocks(stream, part.name, remarks, index)
            else:
                check_size(part.size, part.name)
                table = read_stream(stream, part.name, True, part.size)
                remarks.skipped[index] += table.lines.counts
                remarks.notes += table.notes
                blocks = _sliced(table)
            yield from (replace(block, part_index=index) for block in blocks)


def parquet_blocks(source: IO[bytes] | Path, name: str) -> Iterator[Block]:
    """Without the row numbers that pandas adds."""
    with pq.ParquetFile(source, pre_buffer=False) as file:
        names = [n for n in file.schema_arrow.names if not n.startswith("__index_level_")]
        for batch in file.iter_batches(BLOCK_ROWS, columns=names):
            yield Block(
                pa.table(batch).rename_columns(clean_names(names)), name, True, header=tuple(names)
            )


def _text_blocks(
    stream: IO[bytes], name: str, remarks: Remarks, part_index: int
) -> Iterator[Block]:
    text, seen, comma = open_delimited(stream, name, verbatim=True), [], False
    header = text.dialect.header
    names = clean_names(header) if header else numbered_names(text.dialect.width)
    for parsed in text.blocks:
        columns, parsed.columns = [_decoded(column, name) for column in parsed.columns], []
        seen.append(parsed)
        comma = comma or (text.dialect.delimiter != "," and any(map(_decimal_commas, columns)))
        yield Block(pa.table(columns, names), name, bool(header), False, comma, tuple(header or ()))
    lines = account_for_lines(text, seen, name)
    remarks.notes += lines.describe_skips()
    remarks.skipped[part_index] += lines.counts
    if seen:
        remarks.unfinished = seen[-1].unfinished and not seen[-1].ends_ragged


def _decimal_commas(column: Any) -> bool:
    """Whether it holds numbers, some of which can be read in no other way."""
    if not pc.any(pc.match_substring(column, ",")).as_py():
        return False
    comma, point = (
        pc.all(pc.match_substring_regex(column, rf"^\s*({spelling})?\s*$")).as_py()
        for spelling in (WITH_COMMA, WITH_POINT)
    )
    return bool(comma and not point)


def _filled(block: Block) -> Block:
    empty = pa.repeat(True, len(block.cells))
    for column in block.cells.columns:
        blank = column.is_null(nan_is_null=True)
        if column.type in (pa.string(), pa.large_string()):
            blank = pc.or_kleene(blank, pc.equal(column, ""))
        if not pc.any(empty := pc.and_(empty, blank)).as_py():
            return block
    return replace(block, cells=block.cells.filter(pc.invert(empty)))


def _decoded(column: Any, name: str) -> Any:
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid:  # not UTF-8
        return pa.array(decode_values(column.to_pylist(), name))


def _sliced(table: Table) -> Iterator[Block]:
    header = table.header if table.native is None else tuple(table.native.columns)
    cells = pa.table({name: _as_arrow(column) for name, column in table.frame.items()})
    for start in range(0, len(cells), BLOCK_ROWS):
        yield Block(
            cells.slice(start, BLOCK_ROWS),
            table.name,
            table.headed,
            not table.delimiter,
            header=header,
        )


def _as_arrow(column: pd.Series) -> Any:
    with suppress(pa.ArrowException, OverflowError):
        return pa.array(column, from_pandas=True)
    return pa.array(column.map(spell, na_action="ignore").astype("str"))  # it mixes types
