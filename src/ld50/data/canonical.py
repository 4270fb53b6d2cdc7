"""One binary encoding of a row, whatever file it came from. Stored digests depend on it.

Version 1. The caller orders the columns, and each cell follows the last with nothing between.
- A number is the nearest IEEE 754 double, then what a 64-bit integer differs from that, in two
  bytes; both big-endian. -0 is 0. A missing number and NaN are the double 7ff8000000000000.
- A time is the number of nanoseconds since 1970 began in UTC.
- Text is its length in four big-endian bytes, then UTF-8. Missing text is the length ffffffff.
"""

import hashlib
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

NUMBER = np.dtype([("nearest", ">f8"), ("rest", ">i2")])
BLOCK_ROWS = 16_384

Digests = NDArray[np.uint8]  # (rows, 32)


def row_digests(columns: Sequence[pd.Series], prefix: bytes = b"") -> Digests:
    """SHA-256 of the prefix and each row."""
    digests, sha256 = np.empty((len(columns[0]), 32), np.uint8), hashlib.sha256
    for start in range(0, len(digests), BLOCK_ROWS):
        rows = encode_rows([column.iloc[start : start + BLOCK_ROWS] for column in columns], prefix)
        joined = b"".join([sha256(row).digest() for row in rows])
        digests[start : start + BLOCK_ROWS] = np.frombuffer(joined, np.uint8).reshape(-1, 32)
    return digests


def encode_rows(columns: Sequence[pd.Series], prefix: bytes = b"") -> Any:
    """An array of bytes objects."""
    parts = [pa.scalar(prefix, pa.binary())]
    for numeric, run in groupby(columns, lambda column: column.dtype.kind in "iufM"):
        if numeric:
            parts.append(
                _as_binary(np.column_stack([_numbers(column).view("V10") for column in run]))
            )
        else:
            parts += [part for column in run for part in _text(column)]
    return pc.binary_join_element_wise(*parts, b"").to_numpy(zero_copy_only=False)


def _numbers(column: pd.Series) -> np.ndarray:
    cells, missing = np.zeros(len(column), NUMBER), column.isna().to_numpy()
    if column.dtype.kind == "f":
        cells["nearest"] = column.to_numpy(float, na_value=np.nan) + 0.0
    else:
        if column.dtype.kind == "M":
            whole = column.array.as_unit("ns").asi8
        else:
            whole = column.to_numpy(np.uint64 if column.dtype.kind == "u" else np.int64, na_value=0)
        cells["nearest"] = nearest = whole.astype(float)
        high = (whole >> 32).astype(float) * 2.0**32  # both halves are exact as doubles
        cells["rest"] = high - nearest + (whole & 0xFFFFFFFF)
    cells[missing] = (np.nan, 0)
    return cells


def _text(column: pd.Series) -> list[Any]:
    text = pa.chunked_array(pa.array(column.astype("str"))).combine_chunks().cast(pa.binary())
    lengths = pc.binary_length(text).fill_null(-1).to_numpy().astype(">i4")
    return [_as_binary(lengths[:, None]), text.fill_null(b"")]


def _as_binary(cells: np.ndarray) -> Any:
    width = cells.shape[1] * cells.itemsize
    buffer = pa.py_buffer(np.ascontiguousarray(cells).view(np.uint8))
    return pa.Array.from_buffers(pa.binary(width), len(cells), [None, buffer]).cast(pa.binary())
