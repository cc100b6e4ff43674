"""Named bearer tokens, kept as hashes in a file beside the journal.

The file is read on every check, so a revocation holds from the next request on, in every process.
"""

import hashlib
import os
import re
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from time import time_ns
from typing import Literal

import msgspec
from filelock import FileLock

from peaslab.core.errors import InputError, suggest
from peaslab.core.values import Value

FORMAT = 1
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,63}")

Role = Literal["agent", "reviewer"]


class Token(Value):
    name: str
    role: Role
    created_at: int


class _Header(msgspec.Struct):
    format: int


class _File(_Header):
    tokens: dict[str, Token]
    """By the SHA-256 of the secret. That has 256 random bits, so a slow hash would add nothing."""


class Tokens:
    def __init__(self, journal: str | os.PathLike[str]) -> None:
        self.path = Path(f"{Path(journal).resolve()}-tokens.json")

    def all(self) -> list[Token]:
        return list(self._read().values())

    def find(self, secret: str) -> Token | None:
        return self._read().get(_hash(secret))

    def create(self, name: str, role: Role = "agent") -> str:
        """The secret, which is stored nowhere."""
        if not NAME.fullmatch(name):
            raise InputError(
                f"{name!r} cannot name a token; use up to 64 letters, digits, dots, hyphens, "
                "underscores and @, starting with a letter or digit"
            )
        secret = f"peas_{secrets.token_urlsafe(32)}"
        with self._changing() as tokens:
            if any(token.name == name for token in tokens.values()):
                raise InputError(f"there is already a token {name!r}; revoke it first")
            tokens[_hash(secret)] = Token(name, role, time_ns() // 1_000_000)
        return secret

    def revoke(self, name: str) -> None:
        with self._changing() as tokens:
            hashes = {token.name: hash for hash, token in tokens.items()}
            if name not in hashes:
                raise InputError(f"{self.path} has no token {name!r}; {suggest(name, hashes)}")
            del tokens[hashes[name]]

    def _read(self) -> dict[str, Token]:
        try:
            return _decode(self.path, self.path.read_bytes())
        except FileNotFoundError:
            return {}

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Token]]:
        if not self.path.parent.is_dir():
            raise InputError(f"there is no folder {str(self.path.parent)!r}")
        with FileLock(f"{self.path}.lock", mode=0o600):
            tokens = dict(self._read())
            yield tokens
            # A temporary file is its owner's alone, and readers see the old file or the new, whole.
            with tempfile.NamedTemporaryFile(dir=self.path.parent, delete=False) as file:
                file.write(msgspec.json.format(msgspec.json.encode(_File(FORMAT, tokens))) + b"\n")
                file.flush()
                os.fsync(file.fileno())
            Path(file.name).replace(self.path)


@lru_cache(maxsize=1)
def _decode(path: Path, text: bytes) -> dict[str, Token]:
    try:
        if (found := msgspec.json.decode(text, type=_Header).format) != FORMAT:
            raise InputError(
                f"{path}: this file has format {found}, and this peaslab reads format {FORMAT}; "
                "upgrade peaslab"
            )
        return msgspec.json.decode(text, type=_File).tokens
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: damaged ({error}); delete it and make new tokens") from None


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="backslashreplace")).hexdigest()
