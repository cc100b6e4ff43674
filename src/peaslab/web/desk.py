"""What the holder of a token may see and do. The pages and the API add only their formats."""

from contextlib import suppress
from itertools import islice
from typing import Any

from msgspec.structs import asdict, replace
from starlette.exceptions import HTTPException

from peaslab.core.errors import InputError
from peaslab.core.task import Task
from peaslab.core.trace import Step
from peaslab.core.values import Value, convert, plain, to_json
from peaslab.live.inbox import Inbox, Item, OwnRequest
from peaslab.live.journal import Journal, JournalError
from peaslab.live.records import DONE, Answer, Entry, Row, Token, trace
from peaslab.live.requests import RequestError
from peaslab.live.tokens import Tokens

PAGE = 50
SEARCHED = 5_000
"""Episodes that one page of a search looks through."""
COMMITS = 100
"""Of one episode's history, on one page."""


class Summary(Value):
    episode: int
    """Its number in the journal."""
    task: str
    id: str
    owner: str
    status: str
    """How it ended; or else "waiting" for a person, or "open"."""
    reason: str
    updated_at: int


class Detail(Value):
    message: str
    request: Any
    facts: Any
    report: Any
    """What the task reports, such as its drafts, if this server has the task."""
    waiting: Item | None
    trace: tuple[Step, ...]
    results: tuple[Entry, ...]
    """What tools returned and when: where the facts come from."""
    answers: tuple[Entry, ...]
    earlier: int | None
    """If the history is longer than this: the `before` that gives the part before it."""
    hosted: bool
    """An application or an MCP client makes its calls."""
    pruned: bool


class Episode(Summary):
    detail: Detail | None
    """Null for an agent, which sees only what the task's sensor shows it."""


class Episodes(Value):
    items: tuple[Summary, ...]
    next: int | None
    """The `before` of the next page. A search can give an empty page that has one."""


class Waiting(Value):
    items: tuple[Item, ...]
    next: int | None
    """The `after` of the next page."""


class Desk:
    def __init__(self, journal: Journal, task: Task | None) -> None:
        self.journal, self.task = journal, task
        self.inbox, self.tokens = Inbox(journal), Tokens(journal)

    def waiting(self, who: Token, after: int | None) -> Waiting:
        _require_reviewer(who)
        items = tuple(islice(self.inbox.waiting(after or 0), PAGE + 1))
        return Waiting(items[:PAGE], items[PAGE - 1].episode if items[PAGE:] else None)

    def episodes(self, who: Token, before: int | None, status: str, text: str) -> Episodes:
        """The newest first, after any whose id is `text`."""
        owner = "" if who.role == "reviewer" else who.name
        count = SEARCHED if text else PAGE
        rows, rest = self.journal.newest(count, before, status, owner, text)
        found = list(islice((r for r in rows if r.id != text and _has(who, r, text)), PAGE + 1))
        if found[PAGE:]:
            rest = found[PAGE - 1].number
        named = self.journal.named(text) if text and not before else []
        named = [r for r in named if _may_read(who, r) and status in ("", r.state.ending.status)]
        return Episodes(tuple(map(self._summary, named + found[:PAGE])), rest)

    def episode(self, who: Token, number: int, before: int | None = None) -> Episode:
        row = self.journal.get(number)
        if row is None or not _may_read(who, row):
            raise HTTPException(404, f"There is no episode {number} for {who.name} to read.")
        return self._episode(who, row, before)

    def submit(self, who: Token, request: Any) -> Episode:
        if who.role == "agent":
            raise HTTPException(
                403,
                "A request says whom an agent serves, so an agent's token cannot send one. "
                "Use a token from `peas token create NAME --role host`.",
            )
        if self.task is None:
            raise HTTPException(409, "This server takes no requests: it was started with no TASK.")
        try:
            row = self.inbox.submit(self.task, request, who.name)
        except RequestError:
            row = None
        except JournalError:
            raise
        except InputError as error:
            raise HTTPException(422, str(error)) from None
        if row is None or row.state.owner != who.name:
            raise HTTPException(409, "id: another request has this id; give this one its own")
        return self._episode(who, row, None)

    def answer(self, who: Token, answer: Answer) -> Item:
        _require_reviewer(who)
        if self.inbox.by_ticket(answer.ticket) is None:
            raise HTTPException(404, "There is no such ticket.")
        if answer.kind == "reject" and not answer.note.strip():
            raise HTTPException(422, "A rejection needs a reason, which the agent is told.")
        try:
            return self.inbox.answer(replace(answer, by=who.name))
        except JournalError:
            raise
        except InputError as error:
            raise HTTPException(403 if type(error) is OwnRequest else 409, str(error)) from None

    def _summary(self, row: Row) -> Summary:
        state, item = row.state, self.inbox.item(row)
        status, reason = state.ending.status, state.ending.reason
        if item and item.answer:
            status, reason = "open", "answered"
        elif state.action and not item:
            status, reason = "open", "calling"
        elif state.phase == "ready" and not (state.step or state.hosted):
            reason = "queued"
        return Summary(row.number, row.task, row.id, state.owner, status, reason, row.updated_at)

    def _episode(self, who: Token, row: Row, before: int | None) -> Episode:
        detail = None if who.role == "agent" else self._detail(row, before)
        return Episode(**asdict(self._summary(row)), detail=detail)

    def _detail(self, row: Row, before: int | None) -> Detail:
        state, (entries, earlier) = row.state, self.journal.recent(row, COMMITS, before)
        returned = [replace(e, step=None, ruling=None) for e in entries if e.kind == "returned"]
        return Detail(
            state.ending.message,
            state.request,
            state.facts,
            self._report(row),
            self.inbox.item(row),
            trace(entries),
            tuple(returned),
            tuple(entry for entry in entries if entry.kind in DONE.values()),
            earlier,
            state.hosted,
            state.pruned,
        )

    def _report(self, row: Row) -> Any:
        if (task := self.task) and task.report and task.name == row.task:
            with suppress(Exception):  # The task has changed since. The facts are still shown.
                return plain(task.report(convert(row.state.facts, task.plan.facts)))
        return None


def _require_reviewer(who: Token) -> None:
    if who.role != "reviewer":
        raise HTTPException(403, f"Only a reviewer may do this, and {who.name} is not one.")


def _may_read(who: Token, row: Row) -> bool:
    return who.role == "reviewer" or row.state.owner == who.name


def _has(who: Token, row: Row, text: str) -> bool:
    """An agent searches ids alone, or it could find out by guessing what it may not read."""
    state = row.state
    seen = [] if who.role == "agent" else [state.request, state.facts, state.end, state.action]
    return not text or to_json(text.lower())[1:-1].decode() in _lowered([row.id, *seen])


def _lowered(value: Any) -> str:
    return to_json(value).decode().lower()
