"""What `assess` found, and the files that it becomes."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from ld50.errors import DataError, Ld50Error
from ld50.files import OwnerCheck, claim, has_prefix, read_json_object, spare, write_text
from ld50.report.assessment import assessment_view
from ld50.report.html import assessment_page, framed, is_page_of
from ld50.report.markdown import markdown
from ld50.report.paper import MARK, paper_files
from ld50.report.spreadsheet import write_sheet
from ld50.report.terminal import plain
from ld50.study.record import FILE_NAME, open_record
from ld50.study.redaction import redact_summary
from ld50.study.summary import Summary

SUMMARY = "summary.json"
OUTPUTS: dict[str, OwnerCheck] = {
    "report.html": partial(is_page_of, "assess"),
    SUMMARY: lambda path: bool(_read_summaries(path)),
    "summary.md": lambda path: has_prefix(path, "### ld50 on ", "**Gate "),
    "trials.csv": lambda path: has_prefix(path, "dataset,model,attack,goal,defense,dose,repeat,"),
}
TABLE = "paper/table.tex"
SVG_START = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 '
STATUS = {"passed": 0, "failed": 1, "undecided": 3}


@dataclass(frozen=True, repr=False)
class Assessment:
    """Printing it gives the terminal's summary, and a notebook shows the report."""

    summary: Summary

    @property
    def exit_status(self) -> int:
        """By the gate: 0 if it passed or there was none, 1 if it failed, 3 if undecided."""
        return STATUS[self.summary.gate.status] if self.summary.gate else 0

    def to_frame(self) -> pd.DataFrame:
        """One row a trial, as in `trials.csv`."""
        return pd.DataFrame(self.summary.trials)

    def lethal_doses(self) -> pd.DataFrame:
        """One row a model and attack. A dose that was not reached is NaN, and `_text` says why."""
        return pd.DataFrame(
            {"model": model.model, "attack": curve.attack, "goal": curve.goal}
            | {
                name + suffix: float("nan") if value is None else value
                for name, lethal in (("ld10", curve.ld10), ("ld50", curve.ld50))
                for suffix, value in (
                    ("", lethal.dose),
                    ("_low", lethal.low),
                    ("_high", lethal.high),
                    ("_text", lethal.text),
                )
            }
            for model in self.summary.models
            for curve in model.curves
        )

    def to_json(self) -> str:
        """What `summary.json` holds."""
        return self.summary.to_json()

    def to_markdown(self) -> str:
        """A summary for a pull request."""
        return markdown({self.summary.data.name: self.summary})

    def without_cells(self) -> Assessment:
        """With no example rows, and no values in triggers, filters, notes and errors."""
        return Assessment(redact_summary(self.summary, cells=False))

    def save(self, folder: str | PathLike[str], paper: bool = False) -> None:
        """Write the report and its files; with `paper`, also SVG charts and a LaTeX table."""
        folder = Path(folder)
        claim_study_directory(folder, paper)
        paper_texts = dict(paper_files(self.summary)) if paper or _has_paper(folder) else {}
        for name in paper_texts:
            spare(folder / "paper" / name, lambda path: has_prefix(path, MARK, SVG_START))
        write_outputs(folder, self._page(), self.to_json(), self.to_markdown(), self.to_frame())
        for name, text in paper_texts.items():  # Earlier ones could hold redacted values.
            write_text(folder / "paper" / name, text)

    @staticmethod
    def load(folder: str | PathLike[str]) -> Assessment:
        """The last finished study in the folder's record."""
        with open_record(Path(folder), create=False) as record:
            text = record.summary()
        if text is None:
            raise DataError(f"The study in {folder} did not finish. Run its command again.")
        return Assessment(Summary.model_validate_json(text))

    def _page(self) -> str:
        return assessment_page({self.summary.data.name: self.summary})

    def __repr__(self) -> str:
        return plain(assessment_view(self.summary))

    def _repr_html_(self) -> str:
        return framed(self._page())


class TrialsFailed(Ld50Error):
    """Some trials failed. `result` holds them, marked as failed, and all that finished."""

    def __init__(self, result: Any, failures: list[str]) -> None:
        more = f" ({len(failures) - 1} more in the summary.)" if len(failures) > 1 else ""
        super().__init__(f"{failures[0]}{more} Finished trials are kept; mend it and run again.")
        self.result, self.failures = result, failures


def claim_study_directory(
    directory: Path, paper: bool = False, inputs: Iterable[Path] = ()
) -> None:
    """Refuse to replace a file in `directory` that no study wrote."""
    if paper:
        spare(directory / TABLE, lambda _: _has_paper(directory))
    claim(directory, OUTPUTS, inputs)


def _has_paper(folder: Path) -> bool:
    return (folder / TABLE).is_file() and (folder / TABLE).read_bytes().startswith(MARK.encode())


def write_outputs(folder: Path, page: str, data: str, summary: str, trials: pd.DataFrame) -> None:
    for name, text in zip(OUTPUTS, (page, data, summary), strict=False):
        write_text(folder / name, text)
    write_sheet(folder / "trials.csv", trials)


def earlier(given: Any) -> tuple[Summary, str]:
    """A baseline and its name. A folder needs only its `summary.json`."""
    if isinstance(given, Assessment):
        return given.summary, "the baseline"
    if isinstance(given, tuple):  # of one data set among several
        return given
    path = Path(given)
    if (path / FILE_NAME).exists():
        return Assessment.load(path).summary, str(path)
    try:
        text = (path / SUMMARY if path.is_dir() else path).read_bytes()
        return Summary.model_validate_json(text), str(path)
    except OSError, ValidationError:
        inner = next((each.parent for each in path.glob(f"*/{FILE_NAME}")), None)
        remedy = f"one data set's folder, such as {inner}" if inner else "what `ld50 assess` wrote"
        raise DataError(f"--baseline: {path} holds no study of one table. Give {remedy}.") from None


def was_shown_without_arguments(directory: Path) -> bool:
    """Test whether the study in `directory` was written with `--no-cells`."""
    settings = [summary["settings"] for summary in _read_summaries(directory / SUMMARY)]
    return any(
        stored.get("cells") is False if stored.get("arguments") is None else not stored["arguments"]
        for stored in settings
    )


def redact_record(directory: Path, cells: bool | None) -> None:
    """Remove the table's values from the record in `directory`, if it has one."""
    if (directory / FILE_NAME).exists():
        with open_record(directory, create=False) as record:
            record.redact_values(cells)


def _read_summaries(path: Path) -> list[dict[str, Any]]:
    content = read_json_object(path)
    datasets = content.get("datasets")
    summaries = list(datasets.values()) if isinstance(datasets, dict) else [content]
    return [
        summary
        for summary in summaries
        if isinstance(summary, dict) and {"format", "data", "settings", "models"} <= summary.keys()
    ]
