"""The lines of a file that did not become rows."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ld50.arrays import Ints, no_rows
from ld50.diagnostics import Diagnostic

TITLE = "title line"
COMMENT = "comment line"
REPEATED_HEADER = "repeated header"
EMPTY_ROW = "empty row"
BLANK = "blank line"
INCOMPLETE = "incomplete last line"
DIRECTIVE = "Zeek header line"
PADDED_QUOTE = "quote after a space"  # The row is read, but other parsers keep the quote.

type LineCounts = Counter[tuple[str, str]]  # by kind and text


@dataclass(frozen=True)
class LineAccount:
    """What a reader skipped or repaired.

    A skipped line below the header keeps its row number, as it does in pandas, unless it is blank.
    `gaps` holds, for each such line, the number of rows that were read before it.
    `ambiguous_line` is the number of the first line that looks like a row but was read as a part
    of a quoted value or as a title.
    """

    counts: LineCounts = field(default_factory=Counter)
    gaps: Ints = field(default_factory=no_rows)
    ambiguous_line: int | None = None

    def append_file(self, other: LineAccount, row_offset: int) -> LineAccount:
        """Add the account of a file whose rows start at `row_offset`."""
        gaps = np.append(self.gaps, other.gaps + row_offset)
        return LineAccount(
            self.counts + other.counts, gaps, self.ambiguous_line or other.ambiguous_line
        )

    def to_row_numbers(self, indices: Ints) -> Ints:
        """Convert indices among the rows that were read to row numbers in the file."""
        return indices + np.searchsorted(self.gaps, indices, side="right")

    def describe_skips(self) -> tuple[Diagnostic, ...]:
        """Return one note for each kind of skipped line."""
        return tuple(
            Diagnostic("skipped-lines", t"Skipped {count:,} {kind}{'' if count == 1 else 's'}.")
            for kind, count in count_by_kind(self.counts).items()
            if kind not in (DIRECTIVE, PADDED_QUOTE)
        )


def count_by_kind(counts: LineCounts) -> Counter[str]:
    totals = Counter[str]()
    for (kind, _), count in counts.items():
        totals[kind] += count
    return +totals
