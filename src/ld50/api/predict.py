"""A hardened model: saving it, opening it, and `predict`."""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ld50.component import split_list
from ld50.data.align import Template
from ld50.data.dataset import Dataset
from ld50.data.prediction_input import check_empty_features, find_data_rows
from ld50.data.table import Table, counted
from ld50.defenses.hardening import HardenSummary
from ld50.defenses.modelfile import DAMAGE, is_model_file, read_model, restore, write_model
from ld50.diagnostics import Diagnostic
from ld50.errors import DataError, Ld50Error, ModelError, SettingError
from ld50.files import protect, spare
from ld50.models.base import Fitted
from ld50.report.defenses import hardened_view
from ld50.report.spreadsheet import write_sheet
from ld50.report.terminal import plain
from ld50.study.trial import explain


@dataclass(frozen=True, repr=False)
class Hardened:
    """A model with its schema and its preprocessing. Printing it gives the terminal's summary."""

    summary: HardenSummary
    _template: Template
    _fitted: Fitted
    _inputs: tuple[Path, ...] = ()

    def predict(
        self, data: Any, *, decimal_mark: str | None = None, allow_empty: str | list[str] = ""
    ) -> pd.DataFrame:
        """For each row of a file, a frame or an array: `row`, `prediction`, and any `radius`.

        A row that holds no data, such as an empty one or a row of totals, gets no prediction.
        """
        return self._predict(self._template.read_table(data), decimal_mark, allow_empty)

    def _predict(
        self, table: Table, decimal_mark: str | None, allow_empty: str | list[str]
    ) -> pd.DataFrame:
        rows = self._template.parse_features(table, decimal_mark)
        indices = np.flatnonzero(
            find_data_rows(self._template, table.frame, rows.table, len(table.parts))
        )
        notes = list(rows.origin.notes)
        if skipped_count := len(rows) - len(indices):
            rows = rows.take(indices)
            message = t"No prediction for {counted(skipped_count, 'row')} of totals or of no data."
            notes.append(Diagnostic("unpredicted-rows", message))
        check_empty_features(
            self._template,
            rows.table if len(rows) else table.frame,
            table.name,
            split_list(allow_empty),
        )
        columns = self._run_model(rows).set_axis(table.lines.to_row_numbers(indices))
        all_rows = pd.RangeIndex(len(table.frame) + len(table.lines.gaps), name="row")
        if len(columns) < len(all_rows) or ("radius" in columns and (columns["radius"] < 0).any()):
            # Nullable dtypes keep integers and booleans exact beside missing values.
            columns = columns.astype(
                columns.select_dtypes(["number", "bool"]).convert_dtypes().dtypes
            )
        if "radius" in columns:
            columns["radius"] = columns["radius"].mask(columns["radius"] < 0)
        frame = columns.reindex(all_rows).reset_index()
        frame.attrs["notes"] = notes
        return frame

    def _run_model(self, rows: Dataset) -> pd.DataFrame:
        names = _get_class_values(self._template)
        if not len(rows):
            empty = pd.DataFrame({"prediction": names[:0]})
            return empty.assign(radius=0) if self.summary.certified else empty
        try:
            prediction = self._fitted.predict(rows)
        except Ld50Error:
            raise
        except Exception as error:
            raise ModelError(
                f"{self.summary.model} failed on {rows.origin.name}: {explain(error)}"
            ) from error
        frame = pd.DataFrame({"prediction": names.array.take(prediction.labels)}).infer_objects()
        return frame if prediction.radius is None else frame.assign(radius=prediction.radius)

    def to_frame(self) -> pd.DataFrame:
        """Accuracy and each class's recall on held-out rows; if certified, one line a radius."""
        own = self.summary
        lines = [(c.radius, c.accuracy, c.recall) for c in own.certified] or [
            (0, own.accuracy, own.recall)
        ]
        return pd.DataFrame(
            {"radius": radius, "accuracy": accuracy}
            | {f"recall: {k}": v for k, v in recall.items()}
            for radius, accuracy, recall in lines
        )

    def save(self, path: str | PathLike[str]) -> None:
        claim_model(Path(path), self._inputs)
        try:
            saved = self._fitted.exported()
        except Exception as error:
            raise ModelError(f"Cannot save {self.summary.model}: {explain(error)}") from error
        write_model(Path(path), self._template, saved, self.summary.model_dump())

    @staticmethod
    def load(path: str | PathLike[str], trust: bool = False) -> Hardened:
        """`trust` allows a user's own classes and functions, which the file names, to be built."""
        path = Path(path)
        if not path.is_file():
            raise DataError(f"There is no file {path}. Give what `ld50 harden` wrote.")
        if not is_model_file(path):
            raise DataError(
                f"{path} is not an ld50 model file, or is damaged. Give what `ld50 harden` wrote; "
                "pickles and other libraries' files are never opened."
            )
        try:
            template, saved, about = read_model(path)
            fitted = Fitted(restore(saved, trust), export=lambda: saved)
            return Hardened(HardenSummary(**about), template, fitted)
        except DAMAGE as error:
            cause = " ".join(str(error).split())[:120]
            raise DataError(
                f"{path} is damaged ({cause}). Copy it again, or harden again."
            ) from error
        except (ImportError, AttributeError) as error:
            raise ModelError(f"{path} needs code that cannot be imported here: {error}.") from error

    def __repr__(self) -> str:
        return plain(hardened_view(self.summary))

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def predict(
    model: Hardened | str | PathLike[str],
    data: Any,
    *,
    trust: bool = False,
    decimal_mark: str | None = None,
    allow_empty: str | list[str] = "",
    out: str | PathLike[str] | None = None,
) -> pd.DataFrame:
    """Apply a hardened model, or its file, to a raw table. It needs the features only."""
    hardened = model if isinstance(model, Hardened) else Hardened.load(model, trust)
    table = hardened._template.read_table(data)
    if out is not None:
        _claim_predictions(Path(out), table.paths)
    frame = hardened._predict(table, decimal_mark, allow_empty)
    if out is not None:
        write_sheet(Path(out), frame)
    return frame


def claim_model(path: Path, inputs: Iterable[Path]) -> None:
    protect(inputs, [path])
    spare(path, is_model_file)


def _claim_predictions(path: Path, inputs: Iterable[Path]) -> None:
    protect(inputs, [path])
    if path.suffix.lower() != ".csv":
        raise SettingError(f"Predictions are written as CSV. End {path.name} in .csv.")
    spare(path, _holds_predictions)


def _holds_predictions(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.readline(100).strip() in (b"row,prediction", b"row,prediction,radius")


def _get_class_values(template: Template) -> pd.Series:
    """Return the value to predict for each class: an integer, a boolean or its name."""
    names = pd.Series(template.schema.classes)
    is_integer = names.str.fullmatch(r"-?[1-9]\d{0,17}|0")
    if is_integer.all():
        return names.astype(int)
    if set(names) == {"True", "False"}:
        return names == "True"
    if not template.is_certified:
        return names
    # One row can add a class, which must not change the type of the other classes.
    values: dict[str, int] = {"True": True, "False": False}
    if template.schema.label in template.number_formats:
        values |= {name: int(name) for name in names[is_integer]}
    return pd.Series([values.get(name, name) for name in names])
