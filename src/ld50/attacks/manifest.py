"""The file beside an exported table that says how it was poisoned."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ld50.attacks.poison import Aim, Poison
from ld50.data.dataset import Dataset
from ld50.data.input_file import InputFile
from ld50.errors import DataError

FORMAT = 1


def manifest_path(table: Path) -> Path:
    return table.with_name(f"{table.name}.manifest.json")


def describe(data: Dataset, patch: Poison) -> dict[str, Any]:
    """The part of a manifest that the poison itself decides."""
    aim = patch.aim or Aim()
    return {
        "dose": len(patch) / len(data),
        "rows_poisoned": len(patch),
        "aim": patch.aim and aim.describe(data.classes),
        "source": None if aim.label is None else data.classes[aim.label],
        "target": None if aim.spared is None else data.classes[aim.spared],
        "where": aim.where if isinstance(aim.where, str) else None,
        "trigger": aim.trigger,
        "targets": aim.rows,
        "rows": _touched(data, patch),
    }


class ManifestAim(NamedTuple):
    """What a manifest says of its poison."""

    aim: Aim | None  # None if it has none, or none that test rows can show
    is_untargeted: bool  # It has none, and the table is byte for byte the one that it describes.


def read_manifest(
    table: InputFile, data: Dataset, patch: Poison, ignore_mismatch: bool = False
) -> ManifestAim | None:
    """Read the manifest beside `table`, if there is one.

    A manifest outlives its table, so one that does not describe the poison `patch` in `data` is
    refused, or with `ignore_mismatch` treated as absent.
    """
    path = manifest_path(table.path)
    if not path.exists():
        return None
    try:
        manifest = json.loads(path.read_bytes())
        if manifest["format"] > FORMAT:
            raise DataError(f"{path} was written by a newer ld50. Upgrade, or move it away.")
        is_same_file = manifest.get("sha256") == table.sha256
        # Added rows are matched by their count alone, which another table's can equal.
        is_foreign = not manifest["trigger"] and manifest["data"] != data.origin.name
        if not is_same_file and (
            (is_foreign and patch.added is not None) or not _tells_of(manifest, data, patch)
        ):
            if ignore_mismatch:
                return None
            raise DataError(
                f"{path} describes other poison than {table.path.name} holds, so it cannot say "
                "what that poison aims at. Remove it, and for a backdoor give --trigger."
            )
        if not manifest["aim"] or manifest["targets"]:
            return ManifestAim(None, is_same_file and not manifest["aim"])
        source, target = (
            manifest[k] and data.class_code(manifest[k]) for k in ("source", "target")
        )
        return ManifestAim(Aim(source, manifest["where"], target, manifest["trigger"]), False)
    except (ValueError, KeyError, TypeError) as error:
        raise DataError(f"{path} is not a manifest of ld50's. Move it away.") from error


def _tells_of(said: dict[str, Any], data: Dataset, found: Poison) -> bool:
    """Half of the changes that it lists, or of those found, are on both sides."""
    if said["trigger"]:
        shared = sum(_carrying(cells, said["trigger"]) for cells in (found.cells, found.added))
    else:
        rows = data.table.index.isin([entry["row"] for entry in said["rows"]])
        added = sum(entry["change"] == "added" for entry in said["rows"])
        kinds = data.row_hashes()  # of equal rows, any may be taken for the changed one
        shared = int(np.isin(kinds[np.append(found.rows, found.removed)], kinds[rows]).sum())
        shared += min(added, len(found.added_labels))
    return bool(2 * shared >= min(len(found), len(said["rows"])))


def _carrying(cells: pd.DataFrame | None, trigger: dict[str, Any]) -> int:
    if cells is None or not trigger.keys() <= set(cells):
        return 0
    hits = [
        cells[name] == value if isinstance(value, str) else np.isclose(cells[name], value, atol=0)
        for name, value in trigger.items()
    ]
    return int(np.all(hits, axis=0).sum())


def _touched(data: Dataset, patch: Poison) -> list[dict[str, Any]]:
    """`row` is the position in the clean table; added rows count on from its end."""
    source, names = data.table.index.to_numpy(), np.array(data.classes, object)
    families = data.families.to_numpy(object)
    parts = [
        ("relabelled" if patch.cells is None else "edited", patch.rows, names[patch.labels]),
        ("removed", patch.removed, None),
    ]
    frames = [
        pd.DataFrame({"row": source[rows], "change": change, "from": families[rows], "to": to})
        for change, rows, to in parts
    ]
    added = data.origin.rows + np.arange(len(patch.added_labels))
    frames.append(
        pd.DataFrame(
            {"row": added, "change": "added", "from": None, "to": names[patch.added_labels]}
        )
    )
    return json.loads(pd.concat(frames).sort_values("row").to_json(orient="records"))
