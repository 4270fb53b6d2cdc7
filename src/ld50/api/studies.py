"""A study that lives in a TOML file, and may span several data sets."""

import json
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, get_type_hints

import pandas as pd
from pydantic import TypeAdapter, ValidationError

from ld50.api.arguments import DataArguments
from ld50.api.assess import assess
from ld50.api.assessment import (
    SUMMARY,
    Assessment,
    TrialsFailed,
    claim_study_directory,
    redact_record,
    was_shown_without_arguments,
    write_outputs,
)
from ld50.component import look_here
from ld50.errors import DataError, SettingError, choices
from ld50.report.html import assessment_page, framed
from ld50.report.markdown import markdown
from ld50.report.verdict import overall_gate
from ld50.study.record import FILE_NAME
from ld50.study.redaction import redact_summary
from ld50.study.summary import Summary

PATHS = ("data", "test", "poisoned", "schema", "owner", "checkpoint", "baseline", "out")
ONLY_IN_PYTHON = ("y", "options", "return", "on_progress", "on_warning")
Plain = str | bool | int | float


@dataclass(frozen=True, repr=False)
class Assessments:
    """The result for each data set of a study, by name."""

    results: dict[str, Assessment]

    @property
    def exit_status(self) -> int:
        """1 if any gate failed, else 3 if any is undecided, else 0."""
        return min({result.exit_status for result in self.results.values()} - {0}, default=0)

    def to_frame(self) -> pd.DataFrame:
        """One row a trial, of all data sets."""
        frames = (result.to_frame().assign(dataset=name) for name, result in self.results.items())
        return pd.concat(frames, ignore_index=True)

    def to_json(self) -> str:
        """What `summary.json` holds."""
        each = {name: json.loads(result.to_json()) for name, result in self.results.items()}
        return json.dumps({"format": 1, "datasets": each}, indent=2)

    def to_markdown(self) -> str:
        """A summary for a pull request."""
        return markdown(self._summaries)

    def without_cells(self) -> Assessments:
        """With no example rows, and no values in triggers, filters, notes and errors."""
        return Assessments({name: each.without_cells() for name, each in self.results.items()})

    def save(self, folder: str | PathLike[str], paper: bool = False) -> None:
        """One report for all, and a folder for each."""
        claim_study_directory(Path(folder))
        for name, result in self.results.items():
            result.save(Path(folder) / name, paper)
        settings = [summary.settings for summary in self._summaries.values()]
        if not any(item.cells for item in settings):
            cells = None if any(item.shows_arguments for item in settings) else False
            for directory in (path.parent for path in Path(folder).glob(f"*/{SUMMARY}")):
                # A data set that the study no longer has.
                if directory.name not in self.results and (directory / FILE_NAME).exists():
                    redact_record(directory, cells)
                    Assessment.load(directory).save(directory)
        write_outputs(
            Path(folder), self._page(), self.to_json(), self.to_markdown(), self.to_frame()
        )

    @property
    def _summaries(self) -> dict[str, Summary]:
        return {name: result.summary for name, result in self.results.items()}

    def _page(self) -> str:
        return assessment_page(self._summaries)

    def __repr__(self) -> str:
        each = (f"[{name}]\n{result!r}" for name, result in self.results.items())
        return "\n\n".join(filter(None, [*each, overall_gate(self._summaries)]))

    def _repr_html_(self) -> str:
        return framed(self._page())


def assess_all(study: str | PathLike[str], **changes: Any) -> Assessment | Assessments:
    """Run a TOML file's study. `changes` are arguments of `assess`, and win over the file.

    A file with `[datasets.NAME]` tables gives `Assessments`.
    """
    shared, datasets = read_study(Path(study))
    look_here(Path(study).parent)
    if not datasets:
        return assess(**shared | changes)
    out, baseline = ((shared | changes).get(key) for key in ("out", "baseline"))
    if out is not None:
        claim_study_directory(Path(out))
        shared = ({"cells": False} if was_shown_without_arguments(Path(out)) else {}) | shared
    earlier = {} if baseline is None else _saved(Path(baseline))
    if baseline is not None and not earlier.keys() & datasets.keys():
        raise DataError(f"--baseline: {baseline} holds none of this study's data sets.")
    results, failures = {}, []
    for name, own in datasets.items():
        before = (earlier[name], str(baseline)) if name in earlier else None
        places: dict[str, Any] = {"out": out and Path(out) / name, "baseline": before}
        try:
            results[name] = assess(**shared | own | changes | places)
        except TrialsFailed as failure:
            results[name] = failure.result
            failures += failure.failures
    found = Assessments(results)
    if out is not None:
        found.save(out)
    if failures:
        raise TrialsFailed(found, failures)
    return found


def load_results(output_directory: Path, cells: bool | None) -> Assessment | Assessments:
    """Load the record, or that of each data set, and apply the option `cells`.

    If `cells` is false, the values are also removed from the records.
    """

    def load_study(directory: Path) -> Assessment:
        summary = Assessment.load(directory).summary
        if cells and not summary.settings.cells:
            raise SettingError(
                f"--cells: the record in {directory} holds none. Run `ld50 assess` with --cells."
            )
        if cells is False:
            redact_record(directory, cells)
        is_hidden = cells is None and was_shown_without_arguments(directory)
        return Assessment(redact_summary(summary, False if is_hidden else cells))

    results = {
        name: load_study(output_directory / _named(name)) for name in _saved(output_directory)
    }
    return Assessments(results) if results else load_study(output_directory)


def _saved(folder: Path) -> dict[str, Summary]:
    """Empty unless the folder holds a study of several data sets."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        saved = json.loads((folder / SUMMARY).read_bytes())["datasets"]
        return {name: Summary.model_validate(each) for name, each in saved.items()}
    return {}


def read_study(path: Path) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """The arguments that its data sets share, and those of each."""
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingError(f"Cannot read the study {path}: {error}") from None
    tables = content.pop("datasets", {})
    if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
        raise SettingError(f"{path}: give each data set a table of its own, as [datasets.NAME].")
    shared = _arguments(content, path)
    datasets = {_named(name): _arguments(table, path) for name, table in tables.items()}
    for name, own in (datasets or {"the study": {}}).items():
        if "data" not in shared | own:
            raise SettingError(
                f'{path}: {name} has no table. Add a line such as data = "flows.csv".'
            )
        if misplaced := own.keys() & {"out", "baseline"}:
            raise SettingError(f"{path}: move {misplaced.pop()} above the first [datasets.NAME].")
    return shared, datasets


def _named(name: str) -> str:
    if not re.fullmatch(r"\w[\w +-]*", name):
        raise SettingError(f"The data set '{name}' names a folder. Use letters, digits and dashes.")
    return name


def _arguments(table: dict[str, Any], study: Path) -> dict[str, Any]:
    """Checked, and with paths that start at the study's folder."""
    kinds = get_type_hints(assess) | get_type_hints(DataArguments)
    known = [key for key in kinds if key not in ONLY_IN_PYTHON]
    found: dict[str, Any] = {}
    for written, value in table.items():
        if (key := written.replace("-", "_")) not in known:
            negated = key.startswith("no_") and key[3:] in known
            remedy = f"Write {key[3:]} = false." if negated else choices(key, known)
            raise SettingError(f"{study}: there is no option '{written}'. {remedy}")
        if key in found:
            raise SettingError(f"{study}: {written} is given twice, in two spellings. Keep one.")
        try:
            TypeAdapter(Plain | list[Plain]).validate_python(value, strict=True)
            TypeAdapter(kinds[key]).validate_python(value, strict=True)
            named = key in PATHS or (key == "trusted" and (study.parent / str(value)).exists())
            found[key] = _located(key, value, study) if named else value
        except ValidationError, TypeError:
            raise SettingError(
                f"{study}: {written} cannot be {value!r}. `ld50 assess --help` says what it takes."
            ) from None
    return found


def _located(key: str, value: Any, study: Path) -> Any:
    if isinstance(value, list):
        return [_located(key, item, study) for item in value]
    path = study.parent / Path(value).expanduser()
    if key not in ("out", "baseline") and not path.exists():
        raise DataError(f"{study}: there is no file {path}. Paths start at the study's folder.")
    return path
