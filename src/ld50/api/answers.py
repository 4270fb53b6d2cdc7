"""The answers that a scan is given, and those that its folder has kept from earlier rounds."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ld50.data.read import read_files
from ld50.data.table import counted
from ld50.detection.review import Answers
from ld50.detection.sheets import Sheets, read_sheet
from ld50.errors import DataError, SettingError
from ld50.files import find_unused_path, write_bytes
from ld50.report.spreadsheet import write_sheet

QUESTIONS, ASKED, KEPT = "review.csv", "asked.csv", "answers"


@dataclass
class Rounds:
    """No answer is ever written over: each round is kept in a file of its own."""

    sheets: Sheets
    answers: Answers = field(default_factory=Answers)
    families: dict[int, str] = field(default_factory=dict)  # each answer, as precise as it was
    notes: list[str] = field(default_factory=list)
    _given: list[Path] = field(default_factory=list)

    def read(self, reviewed: Any, folder: Path | None) -> None:
        """Earlier rounds in the folder count too, once any answers are given."""
        earlier = _kept(folder / KEPT) if folder else []
        if reviewed is None:
            if folder and earlier:
                self.notes.append(
                    f"Earlier answers were not used. To use them: --reviewed {folder / KEPT}"
                )
            return
        given: list[Any] = []
        for item in reviewed if isinstance(reviewed, list | tuple) else [reviewed]:
            is_path = isinstance(item, str | PathLike)
            given += _rounds_in(Path(item)) if is_path and Path(item).is_dir() else [item]
        self._given = [Path(item).resolve() for item in given if isinstance(item, str | PathLike)]
        unnamed = (path for path in earlier if path.resolve() not in self._given)
        lost = sum(self.take(*read_sheet(path))[1] for path in unnamed)
        asked = _asked(folder) if folder else []
        found = 0
        for item in given:
            sheet, name = read_sheet(item)
            matched, unmatched = self.take(_with_fingerprints(sheet, asked), name)
            found, lost = found + matched, lost + unmatched
            if not matched + unmatched:
                self.notes.append(f"No true_label is filled in in {name}.")
        if lost and not found:
            raise DataError(
                f"None of the answers is about a row of {self.sheets.data.origin.name}. Scan it "
                "with the same --source, --drop and --keep as before, or name a column of "
                "identifiers with --row-key."
            )
        if lost:
            self.notes.append(
                f"Passed over {counted(lost, 'answer')} whose row is not in this table."
            )

    def take(self, sheet: pd.DataFrame, name: str) -> tuple[int, int]:
        """How many of its answers found their row, and how many did not."""
        rows, labels = self.sheets.match(sheet, name)
        if (labels >= 0).any():
            self.answers = self.answers.extended(rows[rows >= 0], labels[rows >= 0])
            for row, label, family in zip(
                rows, labels, self.sheets.families(sheet["true_label"]), strict=True
            ):
                if row >= 0 and label >= 0:
                    self.families[row] = (
                        self.sheets.data.classes[label] if pd.isna(family) else family
                    )
        return int(((labels >= 0) & (rows >= 0)).sum()), int(((labels >= 0) & (rows < 0)).sum())

    def check(self, folder: Path) -> None:
        """Refuse to replace questions that were answered, unless those answers were given."""
        path = folder / QUESTIONS
        if not _filled(path) or path.resolve() in self._given:
            return
        rows, labels = self.sheets.match(*read_sheet(path))
        if (
            not len(self.answers)
            or not np.isin(rows[(labels >= 0) & (rows >= 0)], self.answers.rows).all()
        ):
            raise SettingError(
                f"{path} holds answers. Use them with --reviewed {path}, or choose another --out."
            )

    def save(self, folder: Path, questions: pd.DataFrame) -> None:
        answers, earlier = self.answers, _kept(folder / KEPT)
        rows = np.append(answers.rows, np.setdiff1d(answers.blank, answers.rows))
        said = [self.families.get(row, "") for row in rows]
        if len(answers):
            write_sheet(kept := _unused(folder / KEPT, "round"), self.sheets.answered(rows, said))
            if earlier and earlier[-1].read_bytes() == kept.read_bytes():
                kept.unlink()
        if _filled(folder / QUESTIONS) or _newer(folder / QUESTIONS, folder / "report.html"):
            # A copy, so that review.csv stays in place if a later write fails.
            write_bytes(_unused(folder, "review"), (folder / QUESTIONS).read_bytes())
        asked, now = _asked(folder), questions[["row", "fingerprint"]].astype("str")
        if len(now) and not any(now.equals(each) for each in asked):
            turns = (each.assign(turn=turn) for turn, each in enumerate([*asked, now], 1))
            write_sheet(folder / ASKED, pd.concat(turns))
        write_sheet(folder / QUESTIONS, questions)


def _asked(folder: Path) -> list[pd.DataFrame]:
    """The row numbers and fingerprints of each set of questions that the folder has held."""
    if not (folder / ASKED).exists():
        return []
    lines = read_files([folder / ASKED], verbatim=True).frame.astype("str")
    if list(lines) != ["row", "fingerprint", "turn"]:
        raise DataError(f"{folder / ASKED} is not as ld50 wrote it. Remove it.")
    turns = lines.groupby("turn", sort=False)
    return [each.drop(columns="turn").reset_index(drop=True) for _, each in turns]


def _with_fingerprints(sheet: pd.DataFrame, asked: list[pd.DataFrame]) -> pd.DataFrame:
    """Bare row numbers mean the rows that were asked about, even if those have moved since.

    Of several sets of questions with a number, the one that the sheet answers most of counts.
    """
    ranked = sorted(asked, key=lambda each: each["row"].isin(sheet["row"]).sum())
    known = {row: mark for each in ranked for row, mark in each.to_numpy()}
    if "fingerprint" in sheet or not sheet["row"].isin(known).any():
        return sheet
    return sheet.assign(fingerprint=sheet["row"].map(known).fillna(""))


def _kept(folder: Path) -> list[Path]:
    return sorted(folder.glob("round-*.csv"), key=lambda path: (len(path.name), path.name))


def _rounds_in(folder: Path) -> list[Path]:
    if paths := _kept(folder) or _kept(folder / KEPT):
        return paths
    raise DataError(f"--reviewed: {folder} keeps no answers. Name the filled-in review.csv.")


def _has_lines(path: Path) -> bool:
    return path.is_file() and len(path.read_bytes().splitlines()) > 1


def _newer(path: Path, other: Path) -> bool:
    return path.exists() and other.exists() and path.stat().st_mtime_ns > other.stat().st_mtime_ns


def _filled(path: Path) -> bool:
    return _has_lines(path) and bool((read_sheet(path)[0]["true_label"] != "").any())


def _unused(folder: Path, stem: str) -> Path:
    return find_unused_path(lambda number: folder / f"{stem}-{number}.csv")
