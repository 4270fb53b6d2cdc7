"""`scan`: is there poison in this table, and who sent it?"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ld50.api.answers import Rounds
from ld50.api.arguments import DataArguments, load_training, with_trusted
from ld50.api.scan_directory import claim_scan_directory, find_own_tables, find_tables, write_tables
from ld50.arrays import Ints
from ld50.data.dataset import Dataset, find_column
from ld50.data.read import snapshot_source
from ld50.data.selection import keeping
from ld50.data.table import CLEANED_ATTRIBUTE
from ld50.data.views import project
from ld50.data.write import Original, family_names
from ld50.detection.findings import Findings, Ground, next_questions, weigh
from ld50.detection.sheets import Sheets, read_sheet
from ld50.detection.space import draw
from ld50.detection.summarise import find_groups, summarise
from ld50.detection.summary import Group, ScanSummary
from ld50.detection.survey import Survey
from ld50.diagnostics import redact_message
from ld50.errors import DataError, SettingError, listing
from ld50.files import write_text
from ld50.report import scanning
from ld50.report.html import framed, scan_page
from ld50.report.spreadsheet import write_sheet
from ld50.report.terminal import plain
from ld50.threads import cores

LEAST_ROWS, MOST_QUESTIONS = 20, 5000
POINTS, EXAMPLES = 2000, 12


@dataclass(frozen=True, repr=False)
class Scan:
    """What `scan` found. Printing it gives the terminal's summary."""

    summary: ScanSummary
    _table: Dataset
    _source: tuple[Any, Any]
    _survey: Survey
    _findings: Findings
    _groups: list[tuple[Group, Ints]]
    _rounds: Rounds
    _questions: Ints
    _relabel: bool

    @property
    def poisoned(self) -> bool:
        """Whether the command would exit with 1."""
        return self.summary.verdict == "poison"

    def to_frame(self) -> pd.DataFrame:
        """One row for each of the table's, as in `rows.csv`."""
        lines = self._table.origin.lines
        rows = self._rows.set_axis(lines.to_row_numbers(self._rows["row"].to_numpy()))
        return _fill_rows(
            rows.drop(columns="row"), len(rows) + len(lines.gaps), "it is not a row of data"
        )

    def questions(self) -> pd.DataFrame:
        """The rows to review next, as in `review.csv`."""
        return _questions(self._rounds.sheets, self._questions, self._source)

    def cleaned(self) -> pd.DataFrame:
        """The table in its own columns and order, without the flagged rows."""
        frame = self._frame(0)
        frame.attrs = frame.attrs | ({CLEANED_ATTRIBUTE: True} if self.summary.flagged else {})
        return frame

    def removed(self) -> pd.DataFrame:
        """The flagged rows, as they were."""
        return self._frame(1)

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write the report, the lists of rows and both tables. Returns the cleaned one's path."""
        return Path(folder) / next(iter(self._write_outputs(Path(folder)).tables))

    def _write_outputs(self, directory: Path) -> ScanSummary:
        original = self._original(verbatim=True)
        ending = _get_table_suffix(self._table, original)
        claim_scan_directory(directory, self._survey.data.origin.paths, ending)
        self._rounds.check(directory)
        cleaned, removed = (
            replace(part, cells=_with_index(part.cells, part.cells.index, self._source[0], 0))
            for part in self._parts(original)
        )
        summary = write_tables(directory, ending, cleaned, removed, self.summary)
        self._rounds.save(
            directory, _questions(self._rounds.sheets, self._questions, self._source, original)
        )
        write_sheet(directory / "rows.csv", self.to_frame())
        write_text(directory / "report.html", self._page())
        return summary

    @cached_property
    def _rows(self) -> pd.DataFrame:
        found, survey = self._findings, self._survey
        frame = pd.DataFrame(
            {
                "score": found.score.astype(float).round(7),
                "flagged": found.flagged,
                "suggested_label": pd.Series(survey.data.classes).array.take(found.suggested),
                "reason": scanning.reasons(survey, found, self._groups),
            },
            self._table.table.index,
        )
        return _fill_rows(frame, self._table.origin.rows, "it has no label")

    def _frame(self, part: int) -> pd.DataFrame:
        cells, source = self._parts(self._original(verbatim=False))[part].cells, self._source[0]
        return (
            cells.set_axis(source.index[cells.index]) if isinstance(source, pd.DataFrame) else cells
        )

    def _original(self, verbatim: bool) -> Original:
        return Original.of(self._table, *self._source, verbatim)

    def _parts(self, original: Original) -> tuple[Original, Original]:
        found, positions = self._findings, self._table.table.index.to_numpy()
        flagged = self._rows["flagged"].to_numpy()
        if not self._relabel:
            return original.take(~flagged), original.take(flagged)
        mended = (
            found.flagged
            & (found.ground != Ground.TRIGGER)
            & (found.suggested < len(self._table.classes))
        )
        names = family_names(self._table)[found.suggested[mended]]
        said = pd.Series(self._rounds.families, dtype=object).reindex(np.flatnonzero(mended))
        names = said.where(said.isin(self._table.families), names).tolist()
        patched = original.relabelled(self._table, positions[mended], names)
        kept = ~flagged | np.isin(np.arange(len(flagged)), positions[mended])
        return patched.take(kept), original.take(flagged)

    def _page(self) -> str:
        survey, suspect = self._survey, self._findings.suspect
        share = max(suspect.mean(), 1e-9)
        drawn = draw(np.where(suspect, max(1, 0.05 / share), 1.0), POINTS, np.random.default_rng(0))
        drawn = drawn[np.argsort(suspect[drawn], kind="stable")]
        marks = np.where(suspect[drawn], -1, survey.y[drawn])
        top = np.argsort(-self._findings.score, kind="stable")[:5000]
        worst = self._rows.iloc[self._table.table.index[top]].assign(
            row=self._table.origin.lines.to_row_numbers(self._table.table.index[top].to_numpy()),
            label=np.array(survey.data.classes)[survey.y[top]],
        )
        worst = worst[worst["score"] >= 0.5].groupby("reason").head(2).head(EXAMPLES)
        return scan_page(
            self.summary, project(survey.space.points(drawn))[0], marks, worst.to_dict("records")
        )

    def __repr__(self) -> str:
        return plain(scanning.scan_view(self.summary))

    def _repr_html_(self) -> str:
        return framed(self._page())


def scan(
    data: Any,
    y: Any = None,
    *,
    trusted: Any = None,
    review: int = 50,
    reviewed: Any = None,
    answer: Callable[[pd.DataFrame], Any] | None = None,
    rounds: int = 5,
    row_key: str | None = None,
    relabel: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    out: str | PathLike[str] | None = None,
    **options: Unpack[DataArguments],
) -> Scan:
    """Score every row, and judge the table and its sources.

    `trusted` is another table or a filter. `reviewed` is a file, a frame or a dict from row to true
    label, or a list of those. `answer` is called with `review` questions, at most `rounds` times,
    and returns a label or None for each.
    """
    workers = cores(jobs)
    if not 0 <= review <= MOST_QUESTIONS:
        raise SettingError(f"--review must be from 0 to {MOST_QUESTIONS:,}, not {review}.")
    data, y = snapshot_source(data), snapshot_source(y)
    table, key = _load(data, y, row_key, options)
    whole, known = with_trusted(table, trusted)
    folder, kept = None if out is None else Path(out), Rounds(Sheets(table, key))
    kept.read(reviewed, folder)
    if folder:
        _claim_directory(folder, table, (data, y), whole.origin.paths)
        kept.check(folder)
    with threadpool_limits(1):
        survey = Survey.of(whole, table.y, known, seed, workers)
        for turn in range(1 + (rounds if answer else 0)):
            findings = weigh(survey, kept.answers, seed)
            asked = next_questions(survey, findings, review, seed)
            if (
                not answer
                or turn == rounds
                or not len(asked)
                or findings.settled(len(kept.answers))
            ):
                break
            kept.answers = kept.answers.extended(asked, np.full(len(asked), -1))
            kept.take(_ask(answer, _questions(kept.sheets, asked, (data, y))), "answer=")
        groups = list(find_groups(survey, findings))
    notes = [*map(redact_message, whole.origin.notes), *_left_out(table), *kept.notes]
    summary = summarise(
        survey, findings, kept.answers, [g for g, _ in groups], len(asked), notes, seed
    )
    result = Scan(summary, table, (data, y), survey, findings, groups, kept, asked, relabel)
    return replace(result, summary=result._write_outputs(folder)) if folder else result


def _load(
    data: Any, y: Any, row_key: str | None, options: DataArguments
) -> tuple[Dataset, str | None]:
    table, key = load_training(data, y, options, row_key=row_key, retain_input=True), None
    if len(table) < LEAST_ROWS:
        raise DataError(
            f"{table.origin.name} has {len(table)} rows. A scan needs {LEAST_ROWS} or more."
        )
    if row_key is not None:
        key = find_column(table.table, row_key, "--row-key")
        table = keeping(table, tuple(name for name in table.schema.features if name != key))
    return table, key


def _fill_rows(scores: pd.DataFrame, row_count: int, reason: str) -> pd.DataFrame:
    """Add the rows from 0 to `row_count` that `scores` lacks, with `reason`."""
    defaults = {"score": 0, "flagged": False, "suggested_label": "", "reason": reason}
    frame = scores.reindex(pd.RangeIndex(row_count, name="row")).fillna(defaults)
    return frame.astype({"flagged": bool}).reset_index()


def _left_out(table: Dataset) -> list[str]:
    names = [column.name for column in table.schema.having("ignored")]
    notes = [f"Not features, so not scanned: {listing(names)}."] * bool(names)
    return notes + ["Weights play no part in a scan."] * (table.weights is not None)


def _questions(
    sheets: Sheets, rows: Ints, source: tuple[Any, Any], original: Original | None = None
) -> pd.DataFrame:
    if original is None and not sheets.data.origin.paths:
        original = Original.of(sheets.data, *source, verbatim=False)
    sheet = sheets.questions(rows, original)
    return _with_index(sheet, sheet["row"], source[0], 2)


def _with_index(cells: pd.DataFrame, rows: Any, source: Any, place: int) -> pd.DataFrame:
    """A frame's named index is one of its columns, once it is in a file."""
    if not isinstance(source, pd.DataFrame) or not all(source.index.names):
        return cells
    index = source.index[rows].to_frame().set_axis(cells.index)
    new = index.drop(columns=cells.columns, errors="ignore")
    return pd.concat([cells.iloc[:, :place], new, cells.iloc[:, place:]], axis=1)


def _ask(answer: Callable[[pd.DataFrame], Any], asked: pd.DataFrame) -> pd.DataFrame:
    said = answer(asked.copy())
    if isinstance(said, pd.DataFrame | Mapping):  # these name their rows, in any order
        return read_sheet(said)[0]
    labels = np.ravel(np.array(said, object))
    if len(labels) != len(asked):
        raise SettingError(
            f"answer= must return one label, or None, for each of the {len(asked)} rows; it "
            f"gave {len(labels)}."
        )
    return read_sheet(asked.assign(true_label=labels))[0]


def _claim_directory(
    directory: Path, table: Dataset, source: tuple[Any, Any], inputs: tuple[Path, ...]
) -> None:
    """Refuse before the scan what `Scan.save` would refuse after it."""
    suffix = None
    if len(find_tables(directory)) > len(find_own_tables(directory)):
        suffix = _get_table_suffix(table, Original.of(table, *source, verbatim=True))
    claim_scan_directory(directory, inputs, suffix)


def _get_table_suffix(table: Dataset, original: Original) -> str:
    return original.ending_like(table.origin.paths[0]) if table.origin.paths else ".csv"
