"""Recognize a table that `scan` cleaned. Scores on its rows are too high, as hard rows are gone."""

from contextlib import suppress
from pathlib import Path

from ld50.data.dataset import Dataset
from ld50.data.input_file import InputFile
from ld50.diagnostics import Diagnostic
from ld50.files import read_json_object, write_bytes
from ld50.user_state import get_state_directory


def mark_cleaned_file(sha256: str) -> None:
    """Remember the digest of a cleaned table, so that its copies are recognized too."""
    with suppress(OSError):  # The scan's summary still identifies the file in its own directory.
        write_bytes(_get_mark_path(sha256), b"")


def is_cleaned(data: Dataset) -> bool:
    """Test whether `scan` removed or relabelled rows of `data`."""
    return data.origin.is_cleaned_frame or any(_is_cleaned_file(p.file) for p in data.origin.parts)


def describe_cleaning(data: Dataset, test: Dataset | None) -> list[Diagnostic]:
    """Return a note if the test rows, which are part of `data` if `test` is None, were cleaned."""
    if not is_cleaned(table := data if test is None else test):
        return []
    message = (
        t"`ld50 scan` cleaned {table.origin.name}, so the test rows lack the hardest cases and "
        t"the scores are too high. Give --test rows that were set aside before the scan."
    )
    return [Diagnostic("cleaned-test-rows", message)]


def _is_cleaned_file(file: InputFile) -> bool:
    if file.path.name.startswith("cleaned."):
        summary = read_json_object(file.path.with_name("summary.json"))
        is_listed = file.path.name in summary.get("tables", [file.path.name])
        if "verdict" in summary and summary.get("flagged") and is_listed:
            return True
    return _get_mark_path(file.sha256).exists()


def _get_mark_path(sha256: str) -> Path:
    return get_state_directory() / "cleaned" / sha256
