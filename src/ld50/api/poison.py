"""`poison`: a poisoned copy of a table, to test another training stack with."""

import json
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from ld50 import __version__
from ld50.api.arguments import DataArguments, controlled, load_training, victims
from ld50.attacks.attacker import Attacker
from ld50.attacks.checks import make_poison
from ld50.attacks.manifest import FORMAT, describe, manifest_path
from ld50.attacks.poison import Poison
from ld50.attacks.registry import resolve_attack
from ld50.data.dataset import Dataset
from ld50.data.filters import Filter
from ld50.data.read import snapshot_source
from ld50.data.table import counted
from ld50.data.write import Original, is_text_format
from ld50.diagnostics import redact_message
from ld50.errors import AttackError, SettingError
from ld50.files import back_up_file, checksum, protect, read_json_object, replacing, spare
from ld50.study.doses import Dose
from ld50.study.plan import derive_seed
from ld50.study.trial import explain
from ld50.units import percent


@dataclass(frozen=True, repr=False)
class Poisoned:
    """A poisoned table. `manifest` says how it was made, and lists each row touched."""

    manifest: dict[str, Any]
    _data: Dataset
    _patch: Poison
    _source: tuple[Any, Any]

    def to_frame(self) -> pd.DataFrame:
        """The table in its own columns and order, with added rows last."""
        return self._table(verbatim=False).cells

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the table and, beside it, the manifest, whose path is returned."""
        path = Path(path)
        beside = manifest_path(path)
        _claim(path, self._data)
        # The manifest is renamed first, so that a table never exists without its checksum.
        with replacing(path) as table_path, replacing(beside) as beside_path:
            self._table(verbatim=is_text_format(path)).write_file(table_path)
            self.manifest["sha256"] = checksum(table_path)
            beside_path.write_text(json.dumps(self.manifest, indent=1), "utf-8")
            if "sha256" not in read_json_object(beside):  # It may have been edited since.
                back_up_file(path)
            path.unlink(missing_ok=True)
        return beside

    def _table(self, verbatim: bool) -> Original:
        data, patch = self._data, self._patch
        table = Original.of(data, *self._source, verbatim)
        new_rows = len(table.cells) + np.arange(len(patch.added_labels))
        source_rows = data.table.index.to_numpy()
        table = table.patched(data, source_rows[patch.rows], patch.labels, patch.cells)
        if patch.added is not None:
            copies = (
                np.full(len(new_rows), -1) if patch.copies is None else source_rows[patch.copies]
            )
            table = table.extended(copies).patched(data, new_rows, patch.added_labels, patch.added)
        return replace(table, cells=table.cells.drop(index=source_rows[patch.removed]))

    def __repr__(self) -> str:
        made = self.manifest
        aim = f", aimed at {made['aim']}" if made["aim"] else ""
        end = " The attack was exhausted." if made["exhausted"] else ""
        return (
            f"Poisoned {counted(made['rows_poisoned'], 'row')} of {len(self._data):,} "
            f"({percent(made['dose'])}) by {made['attack']}{aim}.{end}"
        )


def _claim(path: Path, data: Dataset) -> None:
    """Write over only what `poison` wrote before."""
    is_text_format(path)
    protect(data.origin.paths, (path, manifest_path(path)))
    manifest = read_json_object(manifest_path(path))
    is_manifest = {"format", "attack", "rows_poisoned"} <= manifest.keys()
    spare(manifest_path(path), lambda _: is_manifest)
    # Manifests of release 0.2.0 have no checksum.
    spare(path, lambda _: is_manifest and manifest.get("sha256") in (None, checksum(path)))


def poison(
    data: Any,
    y: Any = None,
    *,
    attack: Any,
    dose: str | float,
    model: Any = "logistic",
    seed: int = 0,
    threshold: str | float | None = None,
    select: str | None = None,
    attacker_controls: Filter | None = None,
    out: str | PathLike[str] | None = None,
    **options: Unpack[DataArguments],
) -> Poisoned:
    """Poison the whole table as training rows. Attacks that need a model plan against `model`."""
    chosen, amount, (victim,) = (
        resolve_attack(attack),
        Dose.parse(dose),
        victims([model], threshold, select),
    )
    data, y = snapshot_source(data), snapshot_source(y)
    train = load_training(data, y, options, retain_input=True)
    if out is not None:
        _claim(Path(out), train)
    if not (budget := amount.rows(len(train))):
        raise SettingError("Give a dose above 0, such as 5%.")
    victim.check(train)
    chosen.check(train)
    rng = np.random.default_rng(derive_seed(seed, chosen.title))
    attacker = Attacker(train, controlled(train, attacker_controls), rng, victim, derive_seed(seed))
    try:
        patch = make_poison(chosen, attacker, budget)
    except Exception as error:
        raise AttackError(f"The attack '{chosen.title}' failed: {explain(error)}") from error
    manifest = {
        "format": FORMAT,
        "ld50": __version__,
        "data": train.origin.name,
        "attack": chosen.title,
        "model": patch.surrogate or victim.model.title,
        "seed": seed,
        "exhausted": len(patch) < budget,
        "notes": [
            *map(redact_message, train.origin.notes),
            *([f"{chosen.title} {patch.note}."] if patch.note else []),
        ],
        **describe(train, patch),
    }
    result = Poisoned(manifest, train, patch, (data, y))
    if out is not None:
        result.save(out)
    return result
