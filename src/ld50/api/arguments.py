"""Turn the loose arguments of the public verbs into checked objects."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from ld50.arrays import Mask
from ld50.component import split_list
from ld50.data.align import load_like
from ld50.data.dataset import Dataset
from ld50.data.edit import followed_by
from ld50.data.filters import Filter
from ld50.data.filters import select as matching
from ld50.data.load import load
from ld50.data.options import DataOptions, StatedSchema
from ld50.data.read import paths_of
from ld50.data.schema import LEDGER_SOURCE, Column, Role
from ld50.data.selection import Selection
from ld50.data.sources import is_ledger
from ld50.diagnostics import Diagnostic
from ld50.errors import DataError, SettingError, choices, listing
from ld50.models.registry import resolve_model
from ld50.models.victim import Threshold, Victim

LEAST_TRUSTED = 20
CODINGS = ("one-hot", "ordinal")


class DataArguments(TypedDict, total=False):
    """How to read a table. The same as the command line's data options."""

    label: str | int | None
    benign: object
    multiclass: bool
    drop: str | list[str] | None
    keep: str | list[str] | None
    source: str | None
    weight: str | None
    editable: str | list[str] | None
    decimal_mark: str | None
    schema: Any  # a path, or what `inspect` returned
    owner: Any  # of a ledger: the owner's public key
    checkpoint: Any


def load_data(data: Any, y: Any, arguments: DataArguments, **own: Any) -> Dataset:
    """`own` are options that only this verb has."""
    for key in arguments.keys() - DataArguments.__optional_keys__:
        raise TypeError(
            f"Unexpected argument '{key}'. {choices(key, DataArguments.__annotations__)}"
        )
    given: dict[str, Any] = {key: value for key, value in arguments.items() if value is not None}
    lists: dict[str, Any] = {
        key: tuple(split_list(given[key])) for key in ("drop", "keep", "editable") if key in given
    }
    if (schema := given.get("schema")) is not None:
        given["schema"] = StatedSchema.read(
            schema.to_dict() if hasattr(schema, "to_dict") else schema
        )
    trust: dict[str, Any] = {key: given.pop(key) for key in ("owner", "checkpoint") if key in given}
    options, paths = DataOptions(**given | lists | own), paths_of(data) or []
    if trust or hasattr(data, "training_rows") or any(map(is_ledger, paths)):
        return _load_ledger(data, paths, trust, options)
    return load(*_pair(data, y), options)


def _load_ledger(
    data: Any, paths: list[Path], trust: dict[str, Any], options: DataOptions
) -> Dataset:
    """Verified first. Its party is each row's source, unless another column is named."""
    from ld50.api.ledger import Ledger

    if (not isinstance(data, Ledger) and len(paths) != 1) or (isinstance(data, Ledger) and trust):
        raise SettingError(
            "Give one ledger's folder as the data, with its --owner and --checkpoint."
        )
    ledger = data if isinstance(data, Ledger) else Ledger(paths[0], **trust)
    frame, found, headed = ledger.training_rows()
    cells, party = frame.iloc[:, :-1], frame.columns[-1]
    loaded = load(cells if headed else cells.set_axis(range(cells.shape[1]), axis=1), None, options)
    role: Role = "ignored" if loaded.schema.having("source") else "source"
    columns = (*loaded.schema.columns, Column(party, "category", role, LEDGER_SOURCE))
    notes = (
        Diagnostic("verified-ledger", t"A verified ledger, at checkpoint {found.checkpoint}."),
        *(Diagnostic("ledger-limit", t"Not shown: {line}") for line in found.not_established[:-1]),
        *loaded.origin.notes,
    )
    origin = replace(
        loaded.origin,
        name=ledger.path.resolve().name,
        notes=notes,
        checkpoint=found.checkpoint,
        frame=frame,
    )
    table = loaded.table.assign(**{party: frame[party].astype("category")})
    return replace(
        loaded,
        table=table,
        schema=replace(loaded.schema, columns=columns),
        origin=origin,
        native=None,
    )


def load_training(data: Any, y: Any, arguments: DataArguments, **own: Any) -> Dataset:
    loaded = load_data(data, y, arguments, **own)
    if len(loaded.classes) < 2:
        raise DataError(
            f"Every row of {loaded.origin.name} has one class, '{loaded.classes[0]}', in "
            f"'{loaded.schema.label}'. A classifier needs two: add rows, or name another --label."
        )
    return loaded


def load_beside(train: Dataset, other: Any) -> Dataset:
    """A second table, or an `(X, y)` pair, under the schema of the first."""
    return load_like(train, *_pair(other, None))


def with_trusted(table: Dataset, trusted: Any) -> tuple[Dataset, Mask]:
    """The table, followed by the rows of a trusted file; and which of all those are trusted."""
    if trusted is None:
        return table, np.zeros(len(table), bool)
    if callable(trusted) or (
        isinstance(trusted, str) and re.search("[=<>]", trusted) and not Path(trusted).exists()
    ):
        mask = matching(table, trusted)
    else:
        other = load_beside(table, trusted)
        mask = np.arange(len(table) + len(other)) >= len(table)
        origin = replace(
            table.origin,
            parts=table.origin.parts + other.origin.parts,
            notes=(*table.origin.notes, *other.origin.named_notes),
        )
        table = followed_by(replace(table, origin=origin), other)
    if mask.all():
        raise SettingError(f"--trusted: every row matches '{trusted}', so none is left to judge.")
    if mask.sum() < LEAST_TRUSTED or len(np.unique(table.y[mask])) < 2:
        found = listing(table.classes[code] for code in np.unique(table.y[mask])) or "none"
        raise SettingError(
            f"--trusted needs {LEAST_TRUSTED} rows or more, of two classes or more, but gives "
            f"{mask.sum():,} (classes: {found}). Give more."
        )
    return table, mask


def components[T](given: Any, resolve: Callable[[Any, str | None], T]) -> tuple[T, ...]:
    """One, a list, names joined by commas, or a dict that names each."""
    if isinstance(given, Mapping):
        return tuple(resolve(item, str(name)) for name, item in given.items())
    return tuple(resolve(item, None) for item in split_list(given))


def victims(
    models: Any, threshold: str | float | None, select: str | None, categories: str = "one-hot"
) -> tuple[Victim, ...]:
    if categories not in CODINGS:
        raise SettingError(f"--categories {categories}: {choices(categories, CODINGS)}")
    deployed = None if threshold is None else Threshold.parse(threshold)
    selection = Selection.parse(select) if select else None
    return tuple(
        Victim(model, deployed, selection, categories == "ordinal")
        for model in components(models, resolve_model)
    )


def controlled(data: Dataset, where: Filter | None) -> Mask:
    mask = np.ones(len(data), bool) if where is None else matching(data, where)
    if not mask.any():
        raise SettingError(f"--attacker-controls: no row matches '{where}'. Check the value.")
    return mask


def _pair(data: Any, y: Any) -> tuple[Any, Any]:
    paired = isinstance(data, tuple) and len(data) == 2 and not isinstance(data[1], str | PathLike)
    return (data[0], data[1]) if paired else (data, y)
