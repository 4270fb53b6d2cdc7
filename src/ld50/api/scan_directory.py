"""The files of a scan's output directory, and which of them a later scan may replace."""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from ld50.api.answers import ASKED, QUESTIONS
from ld50.data.cleaning_marks import mark_cleaned_file
from ld50.data.write import Original
from ld50.detection.summary import ScanSummary
from ld50.files import (
    OwnerCheck,
    back_up_file,
    checksum,
    claim,
    has_prefix,
    read_json_object,
    replacing,
)
from ld50.report.html import is_page_of

SUMMARY = "summary.json"
TABLE_STEMS = ("cleaned", "removed")


def claim_scan_directory(directory: Path, inputs: Iterable[Path], suffix: str | None) -> None:
    """Refuse to replace a file that no scan wrote. `suffix` is that of the tables, if known."""
    summary, own_tables = _read_summary(directory / SUMMARY), find_own_tables(directory)
    lacks_checksums = bool(summary) and "tables" not in summary  # as in release 0.2.0
    # The review files are checked, and kept if they were edited, when they are replaced.
    outputs: dict[str, OwnerCheck] = {
        "report.html": partial(is_page_of, "scan"),
        SUMMARY: lambda _: bool(summary),
        "rows.csv": lambda path: has_prefix(path, "row,score,flagged,suggested_label,reason\n"),
        QUESTIONS: lambda _: bool(summary),
        ASKED: lambda _: bool(summary),
    }
    if suffix is not None:
        outputs |= {stem + suffix: lambda _: lacks_checksums for stem in TABLE_STEMS}
    outputs |= {path.name: lambda _: True for path in own_tables}
    claim(directory, outputs, inputs)


def find_own_tables(directory: Path) -> list[Path]:
    """Return the tables that the last scan wrote, and that nobody has changed since."""
    checksums = _read_summary(directory / SUMMARY).get("tables", {})
    return [
        path
        for path in find_tables(directory)
        if path.name in checksums and checksum(path) == checksums[path.name]
    ]


def find_tables(directory: Path) -> list[Path]:
    """Return the files whose names a cleaned or removed table could have."""
    return [path for stem in TABLE_STEMS for path in directory.glob(f"{stem}.*") if path.is_file()]


def write_tables(
    directory: Path, suffix: str, cleaned: Original, removed: Original, summary: ScanSummary
) -> ScanSummary:
    """Write both tables, and return their summary. No table ever exists that it does not list."""
    old_paths = find_own_tables(directory)
    with ExitStack() as stack:  # On exit, the summary is renamed first.
        cleaned_path, removed_path, summary_path = (
            stack.enter_context(replacing(directory / name))
            for name in (*(stem + suffix for stem in TABLE_STEMS), SUMMARY)
        )
        cleaned.write_file(cleaned_path)
        removed.write_file(removed_path, escape_formulas=True)
        checksums = {path.name: checksum(path) for path in (cleaned_path, removed_path)}
        summary = summary.model_copy(update={"tables": checksums})
        summary_path.write_text(summary.model_dump_json(indent=2), "utf-8")
        for path in old_paths:
            path.unlink()
        for name in checksums:  # A table of release 0.2.0 may have been edited since.
            back_up_file(directory / name)
    if summary.flagged:
        mark_cleaned_file(checksums[cleaned_path.name])
    return summary


def _read_summary(path: Path) -> dict[str, Any]:
    content = read_json_object(path)
    return content if {"format", "verdict", "flagged", "grounds"} <= content.keys() else {}
