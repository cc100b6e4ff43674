"""Runs all that a review runs, and makes the record. This is where the author's code is loaded."""

import hmac
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from peaslab.core.describe import describe
from peaslab.core.errors import InputError
from peaslab.core.sensitive import HIDDEN, masked
from peaslab.core.task import Task
from peaslab.core.values import Value, convert, plain, to_json
from peaslab.evidence.compare import Pair, compare
from peaslab.evidence.config import Config, Search, Subject, read_config
from peaslab.evidence.inputs import Inputs
from peaslab.evidence.note import NOTE, read_note
from peaslab.evidence.private import Hider, Survey
from peaslab.evidence.record import SALT, Case, Record, Run, Summary, content
from peaslab.evidence.rules import wordings
from peaslab.evidence.suite import SETTINGS, run_tests
from peaslab.evidence.worker import Evidence, Job
from peaslab.report import Ending, entry, hide_purposes, hide_verification
from peaslab.simulation.cases import Example, read_cases
from peaslab.simulation.models import blame, start, world_of
from peaslab.simulation.result import Result
from peaslab.simulation.run import simulate
from peaslab.simulation.timeout import time_limit
from peaslab.verification.graph import state_graph
from peaslab.verification.purposes import Purpose, purposes
from peaslab.verification.verdict import Verification, verify


class _Trial(Value):
    """A case, as the comparison takes it and as the record keeps it."""

    pair: Pair
    case: Case


def gather(job: Job) -> Evidence:
    """Reviews the current folder."""
    folder = Path()
    config, survey = read_config(folder), Survey()
    inputs = Inputs(folder, config.unhashed)
    tasks = [subject.load() for subject in config.subjects]
    candidate, baseline = tasks[0], tasks[1] if tasks[1:] else None
    rules = wordings(candidate)  # Before any run can change what they name.
    for subject, task in zip(config.subjects, tasks, strict=True):
        _survey_world(task, (subject.code() or [subject.task])[0], survey)

    trials = _trials(
        [(c.file, c.visibility) for c in config.cases], candidate, baseline, config.subjects, survey
    )
    cases = tuple(trial.case for trial in trials)
    found, guards = _verify(candidate, config.verify)
    graph = state_graph(candidate, found) if job.graph and found is not None else None
    comparison = None
    if baseline:
        pairs = [*(trial.pair for trial in trials), *_world_pairs(candidate, baseline)]
        comparison = compare(baseline, candidate, pairs, config.verify)
    tests, output = run_tests(config.tests, config.runner)

    files = inputs.files([*config.files(folder), NOTE])
    survey.add_literals(files)
    exposed = survey.exposed(files, config.made_up)
    summary = Summary(
        total=len(cases),
        baseline_matches=_matches([case.baseline for case in cases]) if baseline else None,
        guarded_matches=_matches([case.candidate for case in cases]),
    )
    verdict = "holds" if found is None else found.verdict
    failed = summary.guarded_matches < summary.total or bool(output) or verdict == "violated"
    description = describe(candidate)
    record = Record(
        decision="FAILED"
        if failed
        else "REVIEW_REQUIRED"
        if verdict == "holds"
        else "INCONCLUSIVE",
        baseline=baseline.name if baseline else None,
        candidate=candidate.name,
        summary=summary,
        note=read_note(folder),
        config=config,
        description=description,
        irreversible=tuple(a.name for a in description.actuators if a.effect in ("keyed", "once")),
        cases=cases,
        comparison=comparison,
        verification=None if found is None else hide_verification(candidate, found),
        guards=hide_purposes(candidate, guards),
        tests=tests,
    )
    hide = Hider(survey.places, folder)
    record = _hashed(hide(record), candidate, rules, files, hide, _Hash(bool(exposed), job.salt))

    # Last, so that nothing of the reviewer's can reach the record.
    own = _trials(
        [(file, "reviewer") for file in job.cases], candidate, baseline, config.subjects, survey
    )
    own_cases = tuple(trial.case for trial in own)
    hide = Hider(survey.places, folder) if own else hide
    return Evidence(
        record=record,
        files=tuple(files),
        own_cases=hide(own_cases),
        graph=hide(graph),
        test_output=hide(output),
        secrets=tuple(survey.places),
        exposed=exposed,
        unlisted=_unlisted(files, config),
    )


class _Hash:
    """A record shows every field but the secret one, so a plain hash of its file would confirm a
    guess. With real secrets, hashes are keyed by a salt that stays in the folder with them."""

    def __init__(self, keyed: bool, may_write: bool) -> None:
        path = Path(SALT)
        if keyed and may_write and not path.exists():
            path.write_bytes(f"{secrets.token_hex(32)}\n".encode())
        self.keyed, self.salt = keyed, content(path) if keyed and path.exists() else None

    def __call__(self, data: bytes) -> str:
        if not self.keyed:
            return sha256(data).hexdigest()
        return f"hmac:{hmac.new(self.salt, data, sha256).hexdigest()}" if self.salt else "no salt"


def _unlisted(files: Sequence[str], config: Config) -> tuple[str, ...]:
    listed = {Path(name) for name in (*config.files(Path()), NOTE, *SETTINGS)}
    return tuple(name for name in files if not name.endswith(".py") and Path(name) not in listed)


def _hashed(
    record: Record, task: Task, rules: dict[str, str], files: list[str], hide: Hider, digest: _Hash
) -> Record:
    return replace(
        record,
        rule_sha256={hide(name): digest(hide(text).encode()) for name, text in rules.items()},
        world_cases_sha256=digest(to_json(masked(tuple(world_of(task).cases)))),
        source_sha256={hide(name): digest(content(Path(name))) for name in files},
    )


def _survey_world(task: Task, file: str, survey: Survey) -> None:
    world = world_of(task)
    try:
        starts = [start(task, world, case) for case in world.cases]
    except Exception as error:
        raise blame(task, error) from error
    survey.add(file, tuple(world.cases), tuple(world.samples), starts)


def _verify(task: Task, search: Search) -> tuple[Verification | None, list[Purpose]]:
    if not task.rules:
        return None, []
    options: Any = {
        "episodes": search.episodes,
        "faults": search.faults,
        "max_states": search.max_states,
    }
    found = verify(task, **options)
    return found, list(purposes(task, found, **options)) if found else []


def _trials(
    files: Sequence[tuple[str, Any]],
    candidate: Task,
    baseline: Task | None,
    subjects: Sequence[Subject],
    survey: Survey,
) -> list[_Trial]:
    listed = list(_read(files, candidate))
    examples = [example for example, _ in listed]
    after = _simulate(candidate, subjects[0], examples)
    before: Sequence[Result | None] = [None] * len(examples)
    if baseline:
        examples_before = [_for_baseline(example, baseline) for example in examples]
        before = _simulate(baseline, subjects[1], examples_before)

    trials = []
    for number, ((example, visibility), old, new) in enumerate(
        zip(listed, before, after, strict=True)
    ):
        assert example.row
        results = [new, old] if old else [new]
        met = [(r.trace, r.report, r.worlds, [e.facts for e in r.history]) for r in results]
        survey.add(f"{example.row.file}, line {example.row.line}", example.case, met)
        row = entry(example.case, new, example.expect, old)
        case = Case(
            id=f"{row.id} {number + 1}" if HIDDEN in row.id else row.id,
            visibility=visibility,
            input=row.case,
            answer=example.answer,
            expect=dict(row.expect),
            baseline=_run(row.baseline, old) if row.baseline and old else None,
            candidate=_run(row.result, new),
        )
        proposed = tuple(step.args for result in results for step in result.trace if step.args)
        pair = Pair(examples_before[number].case if baseline else None, example.case, proposed)
        trials.append(_Trial(pair, case))
    return trials


def _read(files: Sequence[tuple[str, Any]], task: Task) -> Iterator[tuple[Example, Any]]:
    places: dict[str, str] = {}
    for file, visibility in files:
        for example in read_cases(task, file):
            name, row = example.case.id, example.row
            assert row
            if name in places:
                raise row.error(f"id: it is already that of the case at {places[name]}")
            if not example.expect:  # It could never fail, and would pad the count of matches.
                raise row.error("expect: missing; a review needs one")
            places[name] = f"{row.file}, line {row.line}"
            yield example, visibility


def _for_baseline(example: Example, baseline: Task) -> Example:
    assert example.row
    try:
        return replace(example, case=_project(example.case, baseline))
    except InputError as error:
        raise example.row.error(f"for the baseline: {error}") from None


def _world_pairs(candidate: Task, baseline: Task) -> Iterator[Pair]:
    for case in world_of(candidate).cases:
        with suppress(InputError):  # The baseline has nothing to say about such a case.
            yield Pair(_project(case, baseline), case)


def _project(case: Any, baseline: Task) -> Any:
    """The case with only the fields that the baseline knows."""
    kind = baseline.plan.case
    known = {key: item for key, item in plain(case).items() if key in kind.__struct_encode_fields__}
    return convert(known, kind)


def _simulate(task: Task, subject: Subject, examples: Sequence[Example]) -> list[Result]:
    with subject.model(task) or time_limit(task.policy) as policy:
        return [simulate(task, example.case, policy, example.answer) for example in examples]


def _run(ending: Ending, result: Result) -> Run:
    misses, external = ending.failures, result.external_actions
    if external:
        misses += (f"externalActions: expected 0, got {external}",)
    report = ending.report or {}
    return Run(ending.status, ending.reason, ending.message, report, external, misses, ending.trace)


def _matches(runs: Sequence[Run | None]) -> int:
    return sum(not run.missed for run in runs if run)
