"""Requests for a live run. Each has an id, which names it in the journal for good."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from peaslab.core.errors import InputError
from peaslab.core.task import Task
from peaslab.core.values import Value, convert, to_json
from peaslab.files import rows
from peaslab.live.journal import Journal
from peaslab.live.records import Row, digest

MAX_ID_CHARS = 256
CHECKED_AT_ONCE = 100


class Stored(Value):
    """A request that is to be taken from the journal, where it may no longer fit its type."""

    id: str


class RequestError(InputError):
    """A request's id is taken."""


def require_id(task: Task) -> None:
    if "id" not in task.request.__struct_fields__:
        raise InputError(f"to run live, {task.request.__name__} needs a field `id: str`")


def read_request(task: Task, request: Any) -> Any:
    """The typed request, or an `InputError`."""
    typed: Any = convert(request, task.request)
    if not (isinstance(typed.id, str) and 0 < len(typed.id) <= MAX_ID_CHARS) or "\0" in typed.id:
        raise InputError(f"id: expected a string of 1 to {MAX_ID_CHARS} characters, with no NUL")
    return typed


def check_request(request: Any, row: Row) -> None:
    """Refuses a request that is not the one which the journal has under its id."""
    if type(request) is Stored or row.state.digest == digest(request):
        return
    with suppress(InputError):  # The request's type may have gained a field since.
        if to_json(convert(row.state.request, type(request))) == to_json(request):
            return
    raise RequestError(
        f"id: the journal has a different request with the id {row.id!r}; "
        "give this one an id of its own"
    )


def read_requests(
    task: Task, journal: Journal, files: Sequence[str]
) -> Iterator[tuple[rows.Row, Any]]:
    """A real effect cannot be taken back, so every file is checked to its end before any request is
    given. Only a pipe, which can be read once, is not."""
    require_id(task)
    _check(task, journal, _read(task, [file for file in files if not _is_stream(file)]))
    yield from _read(task, files)


def _check(task: Task, journal: Journal, lines: Iterator[tuple[rows.Row, Any]]) -> None:
    seen: dict[str, int] = {}
    while batch := list(islice(lines, CHECKED_AT_ONCE)):
        known = journal.find_all(task.name, [request.id for _, request in batch])
        for line, request in batch:
            content = hash(to_json(request))
            try:
                if request.id in known:
                    check_request(request, known[request.id])
            except InputError as error:
                raise line.error(error) from None
            if seen.setdefault(request.id, content) != content:
                raise line.error(f"id: an earlier, different request has the id {request.id!r}")


def _read(task: Task, files: Sequence[str]) -> Iterator[tuple[rows.Row, Any]]:
    for file in files:
        for line in rows.read_rows(file, task.request):
            try:
                request = read_request(task, line.data)
            except InputError as error:
                raise line.error(error) from None
            yield line, request


def _is_stream(file: str) -> bool:
    return file == "-" or Path(file).is_fifo() or Path(file).is_char_device()
