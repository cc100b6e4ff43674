"""The allowed-signers file, and who in it is one of the authors."""

import re
import unicodedata
from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from hashlib import sha256
from pathlib import Path

from peaslab.core.errors import InputError
from peaslab.core.values import Value
from peaslab.files.text import read_whole

_LINE = re.compile(r'\s*("[^"]*"|\S+)\s(.*?)\b(?:ssh|ecdsa|sk)-\S+\s+(AAAA\S+)')


class _Key(Value):
    principals: tuple[str, ...]
    fingerprint: str


class Signers(Value):
    """ssh-keygen decides who is listed. The lines are read here only to tell people apart."""

    path: Path
    text: bytes
    keys: tuple[_Key, ...]

    def keys_of(self, authors: Sequence[str]) -> set[str]:
        """Fingerprints of their keys, and of the keys of anyone who shares one with them."""
        names, found = set(authors), set[str]()
        while more := [k for k in self.keys if k.fingerprint not in found and _names(k, names)]:
            found.update(key.fingerprint for key in more)
            shared = [p for key in self.keys if key.fingerprint in found for p in key.principals]
            names.update(name for name in shared if not re.search(r"[*?]|^!", name))
        return found


def read_signers(path: Path) -> Signers:
    text, keys = read_whole(path), []
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        blob = None
        if found := _LINE.match(line):
            with suppress(ValueError):
                blob = b64decode(found[3], validate=True)
        if not (found and blob):
            raise InputError(f"{path}, line {number}: expected NAME ssh-ed25519 AAAA...")
        if "cert-authority" not in found[2].lower():  # That key is nobody's own.
            fingerprint = f"SHA256:{b64encode(sha256(blob).digest()).decode().rstrip('=')}"
            keys.append(_Key(tuple(found[1].strip('"').split(",")), fingerprint))
    return Signers(path, text.encode(), tuple(keys))


def is_one_of(name: str, people: Iterable[str]) -> bool:
    """Whatever the case, accents, punctuation or +tag, and with or without the domain."""
    return any(
        user == other and (domain == elsewhere or not (domain and elsewhere))
        for user, domain in _spellings(name)
        for person in people
        for other, elsewhere in _spellings(person)
    )


def _names(key: _Key, people: set[str]) -> bool:
    return any(
        is_one_of(principal, people) or any(fnmatchcase(person, principal) for person in people)
        for principal in key.principals
    )


def _spellings(name: str) -> list[tuple[str, str]]:
    """`Ada King <ada@example.org>` has two."""
    found = []
    for part in re.split("[<>]", unicodedata.normalize("NFKD", name).casefold()):
        user, _, domain = part.partition("@")
        if letters := "".join(filter(str.isalnum, user.partition("+")[0] or user)):
            found.append((letters, domain.strip()))
    return found
