"""Cases from files, each with what it expects."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from peaslab.core.errors import InputError, suggest
from peaslab.core.task import Task
from peaslab.core.values import Value, convert, plain, to_json
from peaslab.files.rows import Row, read_rows
from peaslab.simulation.agent import ERRORS
from peaslab.simulation.models import world_of
from peaslab.simulation.result import Result
from peaslab.simulation.run import Answer


class Example(Value):
    case: Any
    expect: Mapping[str, Any] = {}
    """A status, a reason, or fields of the world's report."""
    answer: Answer | None = None
    """What a person says, if asked."""
    row: Row | None = None
    """Where it was read."""


def read_cases(
    task: Task, path: str, progress: Callable[[int], None] | None = None
) -> Iterator[Example]:
    """Streams a JSON, JSON Lines or CSV file, or stdin for "-". A bad case is an `InputError`."""
    world_of(task)
    plan = task.plan
    keys = ["status", "reason", *(plan.report.__struct_encode_fields__ if plan.report else ())]
    extra: dict[str, Any] = {f"expect.{key}": Any for key in keys}
    extra |= {"expect": str, "expect.status": str, "expect.reason": str, "answer": str}
    for row in read_rows(path, plan.case, extra=extra, progress=progress):
        try:
            example = _example(row, plan.case, keys, extra)
        except InputError as error:
            raise row.error(str(error)) from None
        yield example


def missed(result: Result, expect: Mapping[str, Any]) -> list[str]:
    """Each expectation that the result does not meet. A number stands for a list of that length."""
    if not expect:
        return []
    actual = {"status": result.status, "reason": result.reason, **(plain(result.report) or {})}
    misses = []
    for key, wanted in expect.items():
        got = actual.get(key)
        if isinstance(got, list) and type(wanted) is int:
            got = len(got)
        if got != wanted or isinstance(got, bool) != isinstance(wanted, bool):
            misses.append(
                f"{key}: expected {to_json(wanted).decode()}, got {to_json(got).decode()}"
            )
    # A crash ends as `escalated`, and would pass for the handover that many cases expect.
    if actual["reason"] in ERRORS and "reason" not in expect:
        misses.append(f'reason: expected no error, got "{result.reason}"')
    # So would a guard that crashes, since it blocks.
    broken = [e.decision.guard for e in result.history if e.decision and e.decision.error]
    return misses + [f"guards: expected no error, but {name} broke" for name in broken[:1]]


def failures(misses: Iterable[str], broken_rules: Iterable[str]) -> list[str]:
    """All that makes a case fail."""
    return [*misses, *(f"the rule {rule} was broken" for rule in broken_rules)]


def _example(row: Row, kind: Any, keys: list[str], extra: Mapping[str, Any]) -> Example:
    data = row.data
    if extra.keys().isdisjoint(data):
        return Example(convert(data, kind), row=row)
    answer = data.pop("answer", None)
    if answer not in (None, "approve", "reject"):
        raise InputError(f"answer: expected 'approve' or 'reject', got {answer!r}")
    expect = data.pop("expect", {})
    if isinstance(expect, str):
        expect = {"status": expect}
    if not isinstance(expect, dict):
        raise InputError('expect: expected a status, or an object such as {"status": "drafted"}')
    for key in keys:
        if f"expect.{key}" in data:
            if key in expect:
                raise InputError(f"expect.{key}: given twice")
            expect[key] = data.pop(f"expect.{key}")
    for key in expect:
        if key not in keys:
            raise InputError(f"expect.{key}: results have no such field; {suggest(key, keys)}")
    return Example(convert(data, kind), expect, answer, row)
