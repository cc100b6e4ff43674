"""Statements about a record, signed and checked by `ssh-keygen -Y`."""

import re
import subprocess
import tempfile
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Literal, TypeAlias

from peaslab.core.errors import InputError
from peaslab.core.values import Value, convert, parse_json, to_json
from peaslab.evidence.note import NOTE
from peaslab.evidence.record import SIGNATURES, pretty
from peaslab.evidence.signers import Signers, is_one_of
from peaslab.files.text import read_whole

MAX_NAME = 256
NAMESPACE = "peaslab-review"

Role: TypeAlias = Literal["review", "reproduction"]
ROLES: tuple[Role, ...] = ("review", "reproduction")


class Statement(Value):
    """What is signed, as compact JSON."""

    role: Role
    signer: str
    findings: str
    own_cases: int
    """How many cases the signer brought. The candidate matched them all."""
    record_sha256: str


class _Signed(Value):
    statement: Statement
    signature: str


class Signature(Value):
    file: str
    statement: Statement | None
    problem: str | None
    """Why it does not count."""


def sign(
    folder: Path, statement: Statement, key: Path, authors: Sequence[str], signers: Signers | None
) -> Path:
    """Writes nothing if the signature can be seen not to count."""
    # Through stdin: given a file, ssh-keygen would keep an older signature and still exit 0.
    done = _keygen(statement, "sign", "-f", str(key))
    if done.returncode:
        raise InputError(f"{key}: ssh-keygen could not sign: {_text(done.stderr).strip()}")
    signed = _Signed(statement, _text(done.stdout))
    if signers and (problem := _key_problem(signed, authors, signers)):
        raise InputError(f"{statement.signer} cannot sign: {problem}")
    slug = re.sub(r"[^a-z0-9]+", "-", statement.signer.lower()).strip("-")[:40]
    tag = sha256(statement.signer.encode()).hexdigest()[:6]  # Two names may have one slug.
    path = folder / SIGNATURES / f"{statement.role}-{slug}-{tag}.json"
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)  # It could be a link to anything.
    path.write_bytes(pretty(signed))
    return path


def check_signatures(
    folder: Path, record_sha256: str, authors: Sequence[str], signers: Signers | None
) -> tuple[Signature, ...]:
    found = []
    for path in sorted((folder / SIGNATURES).glob("*.json")):
        file = f"{SIGNATURES}/{path.name}"
        try:
            signed = convert(parse_json(read_whole(path)), _Signed)
        except InputError as error:
            cause = str(error).removeprefix(str(path)).lstrip(":, ")
            found.append(Signature(file, None, f"it cannot be read: {cause}"))
            continue
        statement = signed.statement
        if statement.record_sha256 != record_sha256:
            problem: str | None = "it is void, since the record has changed"
        elif not (problem := statement_problem(statement, authors)):
            problem = _key_problem(signed, authors, signers) if signers else "it is not checked"
        found.append(Signature(file, statement, problem))
    return tuple(found)


def statement_problem(statement: Statement, authors: Sequence[str]) -> str | None:
    if not authors:
        return f"{NOTE} names no author, so nobody can be told from one"
    if not _is_name(statement.signer):
        return f"the signer needs a printable name of at most {MAX_NAME} characters"
    if is_one_of(statement.signer, authors):
        return "the signer is an author"
    return None if statement.findings.strip() else "there are no findings"


def _is_name(text: str) -> bool:
    return bool(text.strip()) and text.isprintable() and len(text) <= MAX_NAME


def _key_problem(signed: _Signed, authors: Sequence[str], signers: Signers) -> str | None:
    with tempfile.TemporaryDirectory() as scratch:
        allowed, signature = Path(scratch, "allowed"), Path(scratch, "signature")
        allowed.write_bytes(signers.text)  # As it was before the author's code ran.
        signature.write_bytes(signed.signature.encode())

        def keygen(*args: str) -> "subprocess.CompletedProcess[bytes]":
            return _keygen(signed.statement, *args, "-s", str(signature))

        done = keygen("verify", "-f", str(allowed), "-I", signed.statement.signer)
        if done.returncode:
            if keygen("check-novalidate").returncode:
                return "the signature does not match its statement"
            return f"{signers.path.name} does not allow this key for this name"
        # The second test is for a certificate, which lists its own principals.
        if _text(done.stdout).split()[-1] in signers.keys_of(authors) or any(
            not keygen("verify", "-f", str(allowed), "-I", author).returncode
            for author in filter(_is_name, authors)
        ):
            return "the key is an author's"
    return None


def _keygen(statement: Statement, *args: str) -> "subprocess.CompletedProcess[bytes]":
    command = ["ssh-keygen", "-Y", *args, "-n", NAMESPACE]
    try:
        return subprocess.run(command, input=to_json(statement), capture_output=True)
    except FileNotFoundError:
        raise InputError("signatures need ssh-keygen; install OpenSSH 8.1 or later") from None


def _text(output: bytes) -> str:
    return output.decode(errors="replace").replace("\r\n", "\n")
