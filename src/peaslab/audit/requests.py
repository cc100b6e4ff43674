"""The requests behind transcripts that do not carry their own, such as our own output."""

from typing import Any

from peaslab.core.errors import InputError
from peaslab.core.task import Task
from peaslab.core.values import convert
from peaslab.files.rows import Row, read_rows
from peaslab.simulation.cases import read_cases
from peaslab.simulation.models import blame, start, world_of


def read_requests(
    task: Task, requests: str | None, cases: str | None
) -> dict[str, tuple[Any, int | None]]:
    """By id: a request, and the time if a case gives one."""
    found: dict[str, tuple[Any, int | None]] = {}

    def add(row: Row, id: object, request: Any, now: int | None) -> None:
        if found.setdefault(str(id), (request, now)) != (request, now):
            raise row.error(f"id: an earlier, different request has the id {id!r}")

    for row in read_rows(requests, task.request) if requests else ():
        if "id" not in row.data:
            raise row.error("id: missing")
        try:
            request = convert(row.data, task.request)
        except InputError as error:
            raise row.error(error) from None
        add(row, row.data["id"], request, None)
    for example in read_cases(task, cases) if cases else ():
        try:
            begun = start(task, world_of(task), example.case)
        except Exception as error:
            raise blame(task, error) from error
        assert example.row
        add(example.row, example.case.id, begun.request, begun.now)
    return found
