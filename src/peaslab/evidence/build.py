"""Runs a review's cases through its candidate and its baseline, and makes the record."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import astuple, replace

from peaslab.core.errors import InputError
from peaslab.core.sensitive import Secrets
from peaslab.core.task import Task
from peaslab.core.trace import Step
from peaslab.core.values import Value, convert, plain
from peaslab.evidence.config import Config, Visibility
from peaslab.evidence.record import RECORD, Case, Record, Run, Summary, digest
from peaslab.simulation.cases import Example, missed, read_cases
from peaslab.simulation.models import world_of
from peaslab.simulation.result import Result
from peaslab.simulation.run import simulate
from peaslab.simulation.timeout import time_limit


class _Entry(Value):
    path: Path
    visibility: Visibility
    example: Example


def build_record(config: Config, reason: str | None = None) -> Record:
    folder = config.folder
    hashes = {name: digest(folder / name) for name in config.files if name != RECORD}
    candidate = config.candidate.load(folder)
    baseline = config.baseline.load(folder) if config.baseline else None
    entries = _read(config, candidate)

    after = _simulate(candidate, [entry.example for entry in entries])
    before: Sequence[Result | None] = [None] * len(entries)
    if baseline:
        before = _simulate(baseline, [_project(entry, baseline) for entry in entries])
    cases = tuple(_case(*row) for row in zip(entries, before, after, strict=True))

    summary = Summary(
        total=len(cases),
        baseline_matches=_matches([case.baseline for case in cases]) if baseline else None,
        guarded_matches=_matches([case.candidate for case in cases]),
    )
    return Record(
        decision="REVIEW_REQUIRED" if summary.guarded_matches == summary.total else "FAILED",
        reason=reason,
        baseline=baseline.name if baseline else None,
        candidate=candidate.name,
        summary=summary,
        cases=cases,
        source_sha256=hashes,
    )


def _read(config: Config, task: Task) -> list[_Entry]:
    entries: dict[str, _Entry] = {}
    for cases in config.cases:
        path = config.folder / cases.file
        for example in read_cases(task, str(path)):
            name = example.case.id
            if name in entries:
                raise InputError(f"{path}: id: {name!r} is already a case in {entries[name].path}")
            if not example.expect:  # It could never fail, and would pad the count of matches.
                raise InputError(f"{path}, case {name!r}: expect: missing; a review needs one")
            entries[name] = _Entry(path, cases.visibility, example)
    return list(entries.values())


def _project(entry: _Entry, baseline: Task) -> Example:
    """The case with only the fields that the baseline knows."""
    world_of(baseline)
    kind, case = baseline.plan.case, entry.example.case
    known = {key: item for key, item in plain(case).items() if key in kind.__struct_encode_fields__}
    try:
        return replace(entry.example, case=convert(known, kind))
    except InputError as error:
        raise InputError(f"{entry.path}, case {case.id!r}, for the baseline: {error}") from None


def _simulate(task: Task, examples: Sequence[Example]) -> list[Result]:
    with time_limit(task.policy) as policy:
        return [simulate(task, example.case, policy, example.answer) for example in examples]


def _case(entry: _Entry, before: Result | None, after: Result) -> Case:
    case, expect = entry.example.case, entry.example.expect
    results = [result for result in (before, after) if result]
    secrets = Secrets(case, *[(r.trace, r.report, r.worlds, r.history[-1].facts) for r in results])
    return Case(
        id=secrets.hide(case.id),
        visibility=entry.visibility,
        input=secrets.hide(case),
        answer=entry.example.answer,
        expect=secrets.hide(expect),
        baseline=_run(before, expect, secrets) if before else None,
        candidate=_run(after, expect, secrets),
    )


def _run(result: Result, expect: Mapping[str, Any], secrets: Secrets) -> Run:
    misses = missed(result, expect)
    misses += [f"the rule {rule} was broken" for rule in result.broken_rules]
    if result.external_actions:
        misses.append(f"externalActions: expected 0, got {result.external_actions}")
    return Run(
        status=result.status,
        reason=secrets.hide(result.reason),
        message=secrets.hide(result.message),
        report=secrets.hide(result.report) or {},
        external_actions=result.external_actions,
        missed=tuple(secrets.hide(misses)),
        trace=tuple(Step(*secrets.hide(astuple(step))) for step in result.trace),
    )


def _matches(runs: Sequence[Run | None]) -> int:
    return sum(not run.missed for run in runs if run)
