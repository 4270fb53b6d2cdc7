"""Write a table as lines of text. Each distinct cell is spelled once, and Arrow joins them."""

import bz2
import gzip
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

BLOCK_ROWS = 50_000
FORMULA = r"[\t\r]|\s*[=+\-@]"
SIGNED_NUMBER = r" *-([\d.,]*\d([eE][-+]?\d+)?)?"
EMPTY = pd.Series([""])
PACKERS: dict[str, Any] = {
    ".gz": partial(gzip.open, compresslevel=3),
    ".bz2": bz2.open,
    ".xz": lzma.open,
}

Quote = Callable[[pd.Series], pd.Series]


def csv_quotes(separator: str) -> Quote:
    """As RFC 4180 has them."""
    odd = f'["\r\n{re.escape(separator)}]' + "|^$" * (separator == " ")
    return lambda cells: cells.mask(
        cells.str.contains(odd), '"' + cells.str.replace('"', '""') + '"'
    )


def build_spreadsheet_quoter(separator: str) -> Quote:
    """Quote as `csv_quotes` does, and keep a spreadsheet from reading text as a formula."""

    def quote_values(cells: pd.Series) -> pd.Series:
        is_formula = cells.str.match(FORMULA) & ~cells.str.fullmatch(SIGNED_NUMBER)
        return csv_quotes(separator)(cells.mask(is_formula, "'" + cells))

    return quote_values


def write_lines(
    path: Path, frame: pd.DataFrame, separator: str, quote: Quote, above: str | None = None
) -> None:
    """`above` takes the header's place. The end of the name may ask for compression."""
    if above is None:
        above = separator.join(quote(pd.Series(map(str, frame.columns), dtype="str"))) + "\n"
    places, spellings = [], []
    for _, column in frame.items():
        codes, values = pd.factorize(column)
        places.append(codes.astype(np.int32) + 1)
        spellings += [EMPTY, pd.Series(np.asarray(values)).astype("str")]
    quoted = pa.array(quote(pd.concat(spellings, ignore_index=True)), pa.large_string())
    starts = np.cumsum([0, *map(len, spellings)])[::2]
    texts = [quoted[start:end] for start, end in pairwise(starts)]
    columns = list(zip(places, texts, strict=True))
    between = pa.scalar(separator, pa.large_string())
    with _opened(path) as stream:
        stream.write(above.encode())
        for start in range(0, len(frame), BLOCK_ROWS):
            cells = [text.take(codes[start : start + BLOCK_ROWS]) for codes, text in columns]
            lines = pc.binary_join_element_wise(*cells, between).to_pylist()
            stream.write(("\n".join(lines) + "\n").encode())


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    if path.suffix.lower() == ".zip":
        with (
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
            archive.open(path.stem, "w", force_zip64=True) as member,
        ):
            yield member
    else:
        with PACKERS.get(path.suffix.lower(), open)(path, "wb") as stream:
            yield stream
