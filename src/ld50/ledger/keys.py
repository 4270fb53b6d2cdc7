"""Ed25519 keys, and notes signed with them (C2SP signed-note, v1.0.0)."""

import os
import re
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from os import PathLike
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from ld50.errors import LedgerError, SettingError
from ld50.files import replacing, write_bytes

ED25519 = b"\1"
NAME = re.compile(r"\w[\w.@-]{0,63}")
SIGNATURE = re.compile("\N{EM DASH} ([^\\s+]+) ([A-Za-z0-9+/]+=*)")
PASSPHRASE = "LD50_PASSPHRASE"
HEADING = "ld50 private key, format 1, of "


@dataclass(frozen=True)
class PublicKey:
    name: str
    raw: bytes

    @property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + ED25519 + self.raw).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{b64encode(ED25519 + self.raw).decode()}"

    @staticmethod
    def parse(text: str) -> PublicKey:
        name, _, encoded = text.strip().split("+", 2)
        key = PublicKey(name, b64decode(encoded, validate=True)[1:])
        if len(key.raw) != 32 or str(key) != text.strip():
            raise ValueError("not a verifier key")
        return key

    @staticmethod
    def read(given: PublicKey | str | PathLike[str]) -> PublicKey:
        if isinstance(given, PublicKey):
            return given
        try:
            return PublicKey.parse(_content(given).decode("utf-8-sig"))
        except ValueError:
            raise SettingError(f"{given} is not a public key. Give a NAME.pub file.") from None

    def signed(self, note: bytes) -> bool:
        text, signatures = split_note(note)
        for name, signature in signatures:
            if name == self.name and signature[:4] == self.id:
                try:
                    Ed25519PublicKey.from_public_bytes(self.raw).verify(
                        signature[4:], text.encode()
                    )
                except InvalidSignature:
                    return False
                return True
        return False


@dataclass(frozen=True)
class PrivateKey:
    public: PublicKey
    _secret: Ed25519PrivateKey = field(repr=False)

    @staticmethod
    def of(name: str, secret: Ed25519PrivateKey) -> PrivateKey:
        if not NAME.fullmatch(name):
            raise SettingError(
                "A party's name is up to 64 letters, digits and . _ @ -, with no spaces."
            )
        return PrivateKey(PublicKey(name, secret.public_key().public_bytes_raw()), secret)

    @staticmethod
    def read(given: PrivateKey | str | PathLike[str], passphrase: str | None = None) -> PrivateKey:
        """The passphrase may also be in LD50_PASSPHRASE."""
        if isinstance(given, PrivateKey):
            return given
        heading, _, pem = _content(given).decode("utf-8", "replace").partition("\n")
        if not heading.startswith(HEADING):
            raise SettingError(f"{given} is not a private key of ld50. Give a NAME.key file.")
        phrase = (passphrase or os.environ.get(PASSPHRASE, "")) if is_locked(given) else None
        if phrase == "":
            raise SettingError(f"{given} needs its passphrase. Set {PASSPHRASE}.")
        try:
            secret = forms.load_pem_private_key(pem.encode(), phrase.encode() if phrase else None)
        except ValueError:
            secret = None
        if not isinstance(secret, Ed25519PrivateKey):
            raise SettingError(f"Cannot open {given}: the passphrase is wrong, or it is damaged.")
        return PrivateKey.of(heading.removeprefix(HEADING).strip(), secret)

    def sign(self, text: str) -> bytes:
        signature = b64encode(self.public.id + self._secret.sign(text.encode())).decode()
        return f"{text}\n\N{EM DASH} {self.public.name} {signature}\n".encode()


def keygen(
    name: str, out: str | PathLike[str] = ".", passphrase: str | None = None
) -> tuple[Path, Path]:
    """Write NAME.key, which only its owner can read, and NAME.pub. Returns their paths."""
    secret = Ed25519PrivateKey.generate()
    key, paths = PrivateKey.of(name, secret), (Path(out) / f"{name}.key", Path(out) / f"{name}.pub")
    if paths[0].is_file() and not paths[1].exists() and is_locked(paths[0]) == bool(passphrase):
        with suppress(SettingError):  # Finish a run that stopped between the two files.
            write_bytes(
                paths[1], f"{PrivateKey.read(paths[0], passphrase).public}\n".encode(), durable=True
            )
            return paths
    for path in filter(Path.exists, paths):
        raise LedgerError(f"{path} exists and would be lost. Choose another name or --out.")
    lock = (
        forms.BestAvailableEncryption(passphrase.encode()) if passphrase else forms.NoEncryption()
    )
    pem = secret.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, lock)
    for path, content, mode in zip(
        paths,
        (f"{HEADING}{name}\n".encode() + pem, f"{key.public}\n".encode()),
        (0o600, 0o644),
        strict=True,
    ):
        with replacing(path, durable=True) as scratch:  # its folder is closed to others
            scratch.write_bytes(content)
            scratch.chmod(mode)
    return paths


def is_locked(path: str | PathLike[str]) -> bool:
    return b"ENCRYPTED" in _content(path)


def split_note(note: bytes) -> tuple[str, list[tuple[str, bytes]]]:
    """The text, and each signature with its key's name. Raises ValueError for anything else."""
    text, gap, block = note.decode().rpartition("\n\n")
    lines = [SIGNATURE.fullmatch(line) for line in block.removesuffix("\n").split("\n")]
    if not gap or not block.endswith("\n") or re.search("[\0-\t\v-\x1f]", text) or not all(lines):
        raise ValueError("not a signed note")
    signatures = [(line[1], line[2], b64decode(line[2], validate=True)) for line in lines if line]
    if any(b64encode(raw).decode() != spelled for _, spelled, raw in signatures):
        raise ValueError("a signature is not in canonical base64")
    return text + "\n", [(name, raw) for name, _, raw in signatures]


def _content(path: str | PathLike[str]) -> bytes:
    if "PRIVATE KEY" in str(path):
        raise SettingError("Give the path of a key file, not its content.")
    if not Path(path).is_file():
        raise SettingError(f"There is no file {path}. `ld50 ledger keygen` makes keys.")
    with Path(path).open("rb") as stream:
        return stream.read(4096)
