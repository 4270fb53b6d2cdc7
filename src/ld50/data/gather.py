"""Build one column from the blocks of a file, with little more memory than the column takes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa


class Gathered:
    """Numbers go straight into one array. Text in any block makes the column text."""

    def __init__(self, expected: int) -> None:
        self._buffer: np.ndarray = np.empty(0, np.int8)
        self._expected, self._count = expected, 0
        self._texts: list[Any] = []

    def add(self, part: Any) -> None:
        """NumPy numbers, or Arrow text."""
        if not len(part):
            return
        if self._texts or not isinstance(part, np.ndarray):
            if self._count:
                self._texts.append(_as_bytes(self._numbers()))
                self._buffer, self._count = np.empty(0), 0
            self._texts.append(_as_bytes(part))
            return
        kind, end = np.result_type(self._buffer, part), self._count + len(part)
        if kind != self._buffer.dtype or end > len(self._buffer):
            # Room that is never written takes no memory.
            numbers, self._buffer = self._numbers(), np.empty(max(self._expected, 2 * end), kind)
            self._buffer[: self._count] = numbers
        self._buffer[self._count : end], self._count = part, end

    def finish(self, decode: Callable[[list[bytes]], list[str]]) -> Any:
        if not self._texts:
            return self._numbers()
        coded, self._texts = pa.chunked_array(self._texts).dictionary_encode(), []
        codes = np.concatenate([chunk.indices.fill_null(-1) for chunk in coded.chunks])
        values = coded.chunks[-1].dictionary
        del coded
        pa.default_memory_pool().release_unused()  # before pandas builds its own index of them
        try:
            spellings = values.cast(pa.string()).to_pandas()
        except pa.ArrowInvalid:  # not UTF-8
            # Two encodings of one text become one category.
            merged, spellings = pd.factorize(pd.Index(decode(values.to_pylist()), dtype="str"))
            codes = np.append(merged, -1)[codes]
        return pd.Categorical.from_codes(codes, spellings)

    def _numbers(self) -> np.ndarray:
        return self._buffer[: self._count]


def _as_bytes(part: Any) -> Any:
    if isinstance(part, np.ndarray):
        part = pa.array(part, from_pandas=True).cast(pa.string())
    return part.cast(pa.binary())
