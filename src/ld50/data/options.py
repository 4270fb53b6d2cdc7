"""What the user says about a table, by options or by a saved schema."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from ld50.data.schema import Kind, Role
from ld50.errors import SettingError


class StatedColumn(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    name: str
    kind: Kind | None = None
    role: Role | None = None
    reason: str = ""
    editable: bool | None = None


class StatedSchema(BaseModel):
    """The part of `ld50 inspect --json` that other commands take back."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    format: Literal[1] = 1
    label: str | None = None
    benign: str | int | None = None
    multiclass: bool | None = None
    classes: dict[str, int] | None = None
    columns: tuple[StatedColumn, ...]

    @staticmethod
    def read(given: str | PathLike[str] | Mapping[str, Any]) -> StatedSchema:
        remedy = "Give what `ld50 inspect --json` printed, from this release or an earlier one."
        try:
            content = given if isinstance(given, Mapping) else json.loads(Path(given).read_bytes())
            schema = StatedSchema.model_validate(content)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            raise SettingError(f"--schema: {place}: {fault['msg']}. {remedy}") from None
        except (OSError, ValueError) as error:
            raise SettingError(f"--schema: cannot read {given}: {error}. {remedy}") from None
        labels = {c.name for c in schema.columns if c.role == "label"} | {schema.label} - {None}
        if len(labels) > 1:
            raise SettingError("--schema: `label` and the column whose role is label must agree.")
        return schema.model_copy(update={"label": next(iter(labels), None)})


@dataclass(frozen=True)
class DataOptions:
    """Options win over the schema, and the schema over what ld50 finds by itself."""

    label: str | int | None = None
    benign: object = None
    multiclass: bool = False
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    source: str | None = None
    weight: str | None = None
    editable: tuple[str, ...] | None = None
    schema: StatedSchema | None = None
    sample: int | None = None
    row_key: str | None = None
    decimal_mark: str | None = None
    max_radius: int = 0  # If above 0, read the table for a certificate of up to this radius.
    retain_input: bool = False  # Keep the files' bytes, to write rows back later.

    @property
    def names_columns(self) -> bool:
        """Whether the caller refers to a column by name, and so expects a header."""
        names = (self.label, self.source, self.weight, *self.drop, *self.keep)
        return bool(self.schema) or any(name and not str(name).isdigit() for name in names)
