"""The record of a review. It holds no clock, absolute path, Python version or hash order, so the
same files give the same bytes on any machine."""

from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import field
from msgspec.structs import replace

from peaslab.core.describe import Description
from peaslab.core.trace import Step
from peaslab.core.values import Value, to_json
from peaslab.evidence.config import Config, Visibility
from peaslab.evidence.note import Note
from peaslab.verification.purposes import Purpose
from peaslab.verification.verdict import Verification

RECORD = "record.json"
SALT = "record.salt"
SIGNATURES = "signatures"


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
    visibility: Literal[Visibility, "reviewer"]
    input: dict[str, Any]
    answer: Literal["approve", "reject"] | None
    expect: dict[str, Any]
    baseline: Run | None
    candidate: Run


class Summary(Value):
    total: int
    baseline_matches: int | None
    guarded_matches: int


class Difference(Value):
    """One way in which the candidate's boundary rules differently, with a shortest example."""

    direction: Literal["permits", "blocks"]
    action: str
    case: str
    input: dict[str, Any]
    steps: tuple[str, ...]
    """The last is the proposal on which the two differ."""
    baseline: str
    candidate: str


class Comparison(Value):
    differences: tuple[Difference, ...]
    cases: int
    proposals: int
    waits: tuple[int, ...]
    tried: int
    complete: bool
    """False if `max_comparisons` stopped the walk."""


class Test(Value):
    id: str
    outcome: Literal["passed", "failed", "skipped"]


class Update(Value):
    reason: str
    weakenings: tuple[str, ...]


class Record(Value, kw_only=True):
    format: Literal["peaslab-review"] = "peaslab-review"
    version: Literal[1] = 1
    decision: Literal["REVIEW_REQUIRED", "FAILED", "INCONCLUSIVE"]
    """Never an approval. That comes from signatures, which are kept beside the record."""
    baseline: str | None
    candidate: str
    summary: Summary
    updates: tuple[Update, ...] = ()
    note: Note
    config: Config
    description: Description
    irreversible: tuple[str, ...]
    cases: tuple[Case, ...]
    comparison: Comparison | None
    verification: Verification | None
    """None for a task with no rules."""
    guards: tuple[Purpose, ...]
    tests: tuple[Test, ...]
    rule_sha256: dict[str, str] = field(default_factory=dict)
    world_cases_sha256: str = ""
    source_sha256: dict[str, str] = field(default_factory=dict)
    seal: str = ""
    """The hash of the rest. No run can recompute `updates`, so this is what shows an edit there."""

    def encode(self) -> bytes:
        return pretty(self)

    def sealed(self) -> "Record":
        return replace(self, seal=sha256(to_json(replace(self, seal=""))).hexdigest())

    def sha256(self) -> str:
        """What a signature covers."""
        return sha256(self.encode()).hexdigest()


def pretty(value: object) -> bytes:
    """Indented, so that a change to it reads well as a diff."""
    return msgspec.json.format(to_json(value), indent=2) + b"\n"


def content(path: Path) -> bytes:
    """The same in a CRLF checkout. As for git, a file with a NUL is binary and is left alone."""
    data = path.read_bytes()
    return data if b"\0" in data else data.replace(b"\r\n", b"\n")
