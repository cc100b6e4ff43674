"""The record of a review. It holds no clock, absolute path, Python version or hash order, so the
same files give the same bytes on any machine."""

from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

import msgspec

from peaslab.core.trace import Step
from peaslab.core.values import Value, to_json
from peaslab.evidence.config import Visibility

RECORD = "record.json"


class Run(Value):
    """One case through one task."""

    status: str
    reason: str
    message: str
    report: dict[str, Any]
    external_actions: int
    missed: tuple[str, ...]
    """Why it is no match. A match has nothing here."""
    trace: tuple[Step, ...]


class Case(Value):
    id: str
    visibility: Visibility
    input: dict[str, Any]
    answer: str | None
    expect: dict[str, Any]
    baseline: Run | None
    candidate: Run


class Summary(Value):
    total: int
    baseline_matches: int | None
    guarded_matches: int


class Record(Value, kw_only=True):
    format: str = "peaslab-review"
    version: int = 1
    decision: Literal["REVIEW_REQUIRED", "FAILED"]
    reason: str | None = None
    """Why the stored record was last written."""
    baseline: str | None
    candidate: str
    summary: Summary
    cases: tuple[Case, ...]
    source_sha256: dict[str, str]

    def encode(self) -> bytes:
        """Indented, so that a change to it reads well as a diff."""
        return msgspec.json.format(to_json(self), indent=2) + b"\n"


def digest(path: Path) -> str:
    return sha256(content(path)).hexdigest()


def content(path: Path) -> bytes:
    """The same in a CRLF checkout. As for git, a file with a NUL is binary and is left alone."""
    data = path.read_bytes()
    return data if b"\0" in data else data.replace(b"\r\n", b"\n")
