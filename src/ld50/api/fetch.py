"""`fetch`: a public data set, checked against its pinned checksum."""

import gzip
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import pooch

from ld50.data.public import Remote, public_set
from ld50.data.read import DAMAGE
from ld50.errors import DataError
from ld50.files import replacing

MIRROR = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class Fetched:
    paths: tuple[Path, ...]  # the training file, then the test file if there is one
    credit: str
    home: str


def data_folder() -> Path:
    return Path(os.environ.get("LD50_DATA") or pooch.os_cache("ld50")).expanduser()


def fetch(name: str) -> Fetched:
    """Download into `LD50_DATA`, or the user's cache. Files that are there already are checked."""
    name = name.lower()
    chosen = public_set(name)
    folder = data_folder() / name
    if not chosen.files:
        raise DataError(
            f"{name} needs a manual download, from {chosen.home}. Put its files in {folder}; ld50 "
            f"reads them as they are. Credit: {chosen.credit}."
        )
    for remote in chosen.files:
        path = folder / remote.name
        if not path.exists():
            _download(remote, path, chosen.home)
        elif not _matches(path, remote):
            raise DataError(f"{path} does not match its checksum. Move it away, and fetch again.")
    return Fetched(
        tuple(folder / remote.name for remote in chosen.files), chosen.credit, chosen.home
    )


def _download(remote: Remote, path: Path, home: str) -> None:
    url = f"{os.environ.get('LD50_MIRROR', MIRROR).rstrip('/')}/{quote(remote.source)}"
    with replacing(path) as scratch:
        try:
            pooch.HTTPDownloader(timeout=30)(url, str(scratch), None)
        except OSError as error:
            raise DataError(
                f"Cannot download {url} ({type(error).__name__}). Check the connection, or get "
                f"the file from {home}."
            ) from error
        if remote.name.endswith(".gz") and not remote.source.endswith(".gz"):
            scratch.write_bytes(gzip.compress(scratch.read_bytes(), 6))
        if not _matches(scratch, remote):
            raise DataError(
                f"What {url} sent does not match its checksum, and was discarded. Try again, or "
                f"get the file from {home}."
            )


def _matches(path: Path, remote: Remote) -> bool:
    """The checksum is of the unpacked bytes, which do not depend on who packed them."""
    try:
        with gzip.open(path) if remote.name.endswith(".gz") else path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest() == remote.sha256
    except DAMAGE:
        return False
