"""A whole review: run it, hold it against the stored record, and decide."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

from msgspec.structs import astuple, replace

from peaslab.core.errors import InputError
from peaslab.core.values import Value
from peaslab.evidence import worker
from peaslab.evidence.config import read_config
from peaslab.evidence.note import read_note
from peaslab.evidence.private import Hider
from peaslab.evidence.record import RECORD, Case, Record, Update, pretty
from peaslab.evidence.signatures import ROLES, Signature, check_signatures
from peaslab.evidence.signers import Signers
from peaslab.evidence.stored import read_stored, store
from peaslab.evidence.weakenings import weakenings
from peaslab.verification.graph import Graph

Decision: TypeAlias = Literal["APPROVED", "REVIEW_REQUIRED", "FAILED", "INCONCLUSIVE"]

NAMED = 10


class Review(Value, kw_only=True):
    folder: Path
    record: Record
    """As this run made it."""
    files: tuple[str, ...]
    """All that another person needs."""
    stored: bool
    differences: tuple[str, ...]
    """From the record that was stored before this run."""
    updated: bool
    own_cases: tuple[Case, ...]
    signatures: tuple[Signature, ...]
    authors: tuple[str, ...]
    signers: Signers | None
    graph: Graph | None
    test_output: dict[str, str]
    exposed: tuple[str, ...]
    unlisted: tuple[str, ...]
    hide: Hider

    @property
    def stale(self) -> bool:
        return bool(self.differences) and not self.updated

    @property
    def failures(self) -> list[str]:
        record, found = self.record, self.record.verification
        named = {
            "the candidate misses {}": [c.id for c in record.cases if c.candidate.missed],
            "verification breaks {}": [] if found is None else [v.rule for v in found.violations],
            "these tests fail: {}": [test.id for test in record.tests if test.outcome == "failed"],
            "the candidate misses the reviewer's {}": [
                case.id for case in self.own_cases if case.candidate.missed
            ],
        }
        failures = [text.format(_some(names)) for text, names in named.items() if names]
        return failures + [f"{RECORD} does not reproduce"] * self.stale

    @property
    def unsigned(self) -> list[str]:
        signed = {s.statement.role for s in self.signatures if s.statement and not s.problem}
        return [role for role in ROLES if role not in signed]

    @property
    def decision(self) -> Decision:
        if self.failures:
            return "FAILED"
        if self.record.decision == "REVIEW_REQUIRED" and self.stored and not self.unsigned:
            return "APPROVED"
        return self.record.decision

    @property
    def why(self) -> str:
        found = self.record.verification
        if self.decision == "FAILED":
            return f"{'; '.join(self.failures)}."
        if self.decision == "INCONCLUSIVE" and found is not None:
            return f"nothing is proven: {found.why}."
        if self.decision == "APPROVED":
            return "the record reproduces, and has a signed review and a signed reproduction."
        if not self.signatures:
            return "matching cases are no review. Nobody has signed this."
        if not self.signers:
            return "signatures count only against the allowed signers that you give with --signers."
        return f"it still needs a signed {' and a signed '.join(self.unsigned) or 'record'}."

    @property
    def cautions(self) -> list[str]:
        """What a checked signature leaves open."""
        if not (self.signers and self.signatures):
            return []
        name, keys_of = self.signers.path.name, self.signers.keys_of
        cautions = [
            f"{name} has no key for the author {self.hide(author)}, so only names were compared."
            for author in self.authors
            if not keys_of([author])
        ]
        if self.signers.path.resolve().is_relative_to(self.folder.resolve()):
            cautions.append(f"{name} is inside the reviewed folder, where its author can edit it.")
        return cautions

    def encode(self) -> bytes:
        """The record, with this run's decision and whatever else the run has to add."""
        record = self.record
        data: dict[str, Any] = dict(
            zip(record.__struct_encode_fields__, astuple(record), strict=True)
        )
        more = {
            "differences": self.differences if self.stale else (),
            "reviewerCases": self.own_cases,
            "signatures": self.signatures,
        }
        more = {key: value for key, value in more.items() if value}
        return pretty(data | more | {"decision": self.decision}) if more else record.encode()


def review(
    folder: Path,
    *,
    reason: str | None = None,
    cases: Sequence[Path] = (),
    signers: Signers | None = None,
    graph: bool = False,
    needs_record: bool = False,
    tick: Callable[[], None] = lambda: None,
) -> Review:
    """Runs the folder's code. With a `reason`, the record is written. `cases` are a reviewer's."""
    read_config(folder)
    authors, stored = read_note(folder).authors, read_stored(folder)
    if needs_record and stored is None:
        fix = "`peas review DIR --update --reason TEXT` writes it"
        raise InputError(f"{folder / RECORD}: no such file; {fix}")
    job = worker.Job(tuple(str(path.resolve()) for path in cases), graph, salt=reason is not None)
    evidence = worker.run(folder, job, tick)
    hide = Hider(evidence.secrets, folder)

    record = replace(evidence.record, updates=stored.updates if stored else ()).sealed()
    differences = stored.differences(record) if stored else []
    if reason is not None:
        weakened = tuple(weakenings(stored.record, record)) if stored else ()
        # A field may have been marked since an earlier update quoted it.
        record = replace(record, updates=hide((*record.updates, Update(reason, weakened)))).sealed()
        store(folder, record)
    signatures = check_signatures(folder, record.sha256(), authors, signers)
    return Review(
        folder=folder,
        record=record,
        files=(RECORD, *evidence.files, *(each.file for each in signatures if each.statement)),
        stored=stored is not None or reason is not None,
        differences=hide(tuple(differences)),
        updated=reason is not None,
        own_cases=evidence.own_cases,
        signatures=hide(signatures),
        authors=authors,
        signers=signers,
        graph=evidence.graph,
        test_output=evidence.test_output,
        exposed=evidence.exposed,
        unlisted=evidence.unlisted,
        hide=hide,
    )


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:NAMED]) + (f" and {len(names) - NAMED:,} more" if names[NAMED:] else "")
