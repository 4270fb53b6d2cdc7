"""The model file: a zip of `model.json` and NumPy arrays. Opening it runs no code from it."""

import io
import json
import zipfile
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ld50.data.align import Template
from ld50.data.encode import Encoder
from ld50.data.limits import check_size
from ld50.data.numbers import NumberFormat
from ld50.data.schema import Column, Schema
from ld50.defenses.ensembles import Bagging, Partition, restore_ensemble
from ld50.errors import DataError, SettingError, listing
from ld50.files import replacing
from ld50.models.base import Portable, Predictor
from ld50.models.estimator import Estimator, foreign_types
from ld50.models.registry import MODELS
from ld50.models.victim import Threshold, constant

FORMAT, MARK, INDEX = 2, "ld50 model", "model.json"
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    AssertionError,
    NotImplementedError,
)


def write_model(path: Path, template: Template, fit: Portable, about: dict[str, Any]) -> None:
    with (
        replacing(path) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):

        def stored(array: np.ndarray) -> str:
            name = f"arrays/{len(archive.filelist)}.npy"
            with archive.open(name, "w", force_zip64=True) as stream:
                np.save(stream, array, allow_pickle=False)
            return name

        def described(part: Portable) -> dict[str, Any]:
            return {
                "kind": part.kind,
                "settings": part.settings,
                "encoder": part.encoder and vars(part.encoder),
                "arrays": {name: stored(array) for name, array in part.arrays.items()},
                "members": [described(member) for member in part.members],
            }

        index = {"file": MARK, "format": FORMAT, "about": about, "table": asdict(template)}
        text = json.dumps(index | {"fit": described(fit)})
        with archive.open(INDEX, "w") as stream:
            stream.write(text.encode())


def read_model(path: Path) -> tuple[Template, Portable, dict[str, Any]]:
    with zipfile.ZipFile(path) as archive:
        check_size(sum(item.file_size for item in archive.infolist()), path.name)
        index = json.loads(archive.read(INDEX))
        if index["format"] > FORMAT:
            raise DataError(
                f"{path} was written by a newer ld50 (format {index['format']}). Upgrade."
            )

        def array(name: str) -> np.ndarray:
            return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)

        def built(part: dict[str, Any]) -> Portable:
            return Portable(
                part["kind"],
                {name: array(member) for name, member in part["arrays"].items()},
                part["settings"],
                part["encoder"] and Encoder(**part["encoder"]),
                tuple(map(built, part["members"])),
            )

        stated = index["table"]["schema"]
        columns = tuple(Column(**column) for column in stated["columns"])
        schema = Schema(**stated | {"columns": columns, "classes": tuple(stated["classes"])})
        stored_formats = index["table"].get("number_formats", {})  # from format 2
        formats = {name: NumberFormat(**stored) for name, stored in stored_formats.items()}
        fields = index["table"] | {"schema": schema, "number_formats": formats}
        return Template(**fields), built(index["fit"]), index["about"]


def is_model_file(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive, archive.open(INDEX) as stream:
            return MARK.encode() in stream.read(40)
    except (*DAMAGE, OSError):
        return False


def restore(saved: Portable, trust: bool) -> Predictor:
    if saved.kind == "constant":
        return constant(**saved.settings).predict
    if saved.kind == "threshold":
        return Threshold(**saved.settings).behind(restore(saved.members[0], trust))
    if saved.kind in (Partition.name, Bagging.name):
        members = () if saved.settings.get("stacked") else saved.members
        return restore_ensemble(saved, [restore(member, trust) for member in members])
    if saved.kind != Estimator.name:
        return MODELS[saved.kind].restore(saved)
    if not trust and (types := foreign_types(saved)):
        raise SettingError(
            f"This model needs code that could do anything: {listing(types, 6)}. If you trust "
            "whoever made the file, give --trust."
        )
    return Estimator.restore(saved)
