"""Where people and hosts reach the journal: requests go in, and what waits is answered.

It calls no tool, and answering needs none of the task's code. Workers take up what it stores.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

from msgspec.structs import replace

from peaslab.core import episode as core
from peaslab.core.errors import InputError
from peaslab.core.task import Task
from peaslab.core.trace import Step
from peaslab.core.values import Value, convert
from peaslab.live import states
from peaslab.live.clock import moment
from peaslab.live.journal import DEFAULT_PATH, Conflict, Journal, Place, Transaction
from peaslab.live.records import DONE, Answer, Entry, Row, State, digest, trace
from peaslab.live.requests import check_request, read_request, require_id
from peaslab.live.source import source_hash


class Item(Value):
    ticket: str
    """What an answer is given to. It changes whenever the question does."""
    episode: int
    """Its number in the journal."""
    task: str
    id: str
    owner: str
    reason: Literal["approval-required", "outcome-unknown"]
    action: str
    args: Any
    why: str
    since: int
    expires_at: int | None
    key: str | None
    """For an unknown outcome: the key by which the backend knows the call."""
    needs_result: bool
    """Whether settling it as having acted takes the tool's result."""
    request: Any
    facts: Any
    answer: Answer | None
    """If it has been given. The episode takes it up when it next runs."""


class OwnRequest(InputError):
    """Nobody approves or settles what they asked for."""


class Inbox:
    def __init__(self, journal: Place | Journal = DEFAULT_PATH) -> None:
        self._own = not isinstance(journal, Journal)
        self.journal = journal if isinstance(journal, Journal) else Journal(journal, create=False)
        self._hashed: tuple[Task, str] | None = None

    def waiting(self, after: int = 0) -> Iterator[Item]:
        """The oldest episode first. `after` is the `episode` of the last item that was seen."""
        for row in self.journal.unfinished(("calling", "unknown", "asking"), after):
            if self._waits(row):
                yield _item(row)

    def submit(self, task: Task, request: Any, by: str = "") -> Row:
        """Stores a request for a worker to run. The same one again changes nothing."""
        require_id(task)
        if by:
            _check_name(by)
        typed, plan = read_request(task, request), task.plan
        self.journal.clock.check()
        while (row := self.journal.find(task.name, typed.id)) is None:
            new = Row(
                task.name, typed.id, State(digest(typed), self._source(task), "ready", owner=by)
            )
            episode = core.begin(plan, states.episode_id(task.name, typed.id), typed)
            state = states.store(plan, episode, new.state)
            with suppress(Conflict):
                return self._enqueue(new, state)
        check_request(typed, row)
        return row

    def find(self, name: str) -> Row:
        """An episode, by a ticket or by its id."""
        rows = self.journal.named(name)
        if len(rows) > 1:
            tickets = ", ".join(f"{row.ticket} ({row.task})" for row in rows)
            raise InputError(f"several tasks have an episode {name!r}; use one of {tickets}")
        if row := rows[0] if rows else self.by_ticket(name):
            return row
        raise InputError(f"{self.journal.name} has no episode or ticket {name!r}")

    def by_ticket(self, ticket: str) -> Row | None:
        match = re.fullmatch(r"([0-9]{1,18})-[0-9a-f]{10}", ticket)
        return self.journal.get(int(match[1])) if match else None

    def item(self, row: Row) -> Item | None:
        return _item(row) if self._waits(row) else None

    def history(self, row: Row) -> tuple[tuple[Step, ...], list[Entry]]:
        """An episode's trace, and the answers that people have given in it."""
        entries = self.journal.entries(row)
        return trace(entries), [entry for entry in entries if entry.kind in DONE.values()]

    def approve(self, ticket: str, by: str, note: str = "") -> Item:
        return self.answer(Answer(ticket, "approve", by, note))

    def reject(self, ticket: str, by: str, note: str = "") -> Item:
        """The agent is told `note`."""
        return self.answer(Answer(ticket, "reject", by, note))

    def settle(self, ticket: str, by: str, acted: bool, result: Any = None, note: str = "") -> Item:
        """Says what became of a call. If it acted, `result` is what its tool would return."""
        kind: Any = "acted" if acted else "did-not-act"
        return self.answer(Answer(ticket, kind, by, note, convert(result, object)))

    def answer(self, answer: Answer) -> Item:
        _check_name(answer.by)
        self.journal.clock.check()
        while True:
            row = self.by_ticket(answer.ticket) or self.find(answer.ticket)
            self._check(row, answer)
            entry = Entry(
                answer.done, 0, None, row.state.action, by=answer.by, note=answer.note or None
            )
            with suppress(Conflict):
                return _item(self._enqueue(row, replace(row.state, answer=answer), entry))

    def close(self) -> None:
        if self._own:
            self.journal.close()

    def __enter__(self) -> "Inbox":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _waits(self, row: Row) -> bool:
        state = row.state
        if state.phase == "calling" and self.journal.is_under_way(state):
            return False
        return state.phase == "asking" or state.effect in ("keyed", "once")

    def _enqueue(self, row: Row, state: State, *entries: Entry) -> Row:
        def save(transaction: Transaction) -> Row:
            now = self.journal.clock()
            dated = [replace(entry, at=now) for entry in entries]
            return transaction.enqueue(transaction.save(row, state, dated, now))

        return self.journal.write(save)

    def _source(self, task: Task) -> str:
        if self._hashed is None or self._hashed[0] is not task:
            self._hashed = task, source_hash(task)
        return self._hashed[1]

    def _check(self, row: Row, answer: Answer) -> None:
        state = row.state
        if answer.by == state.owner and answer.kind != "reject":
            raise OwnRequest(f"{answer.by} sent this request, so somebody else must answer it")
        if (given := state.answer) and given.ticket == answer.ticket:
            raise InputError(f"{given.ticket} was already {given.done} by {given.by}")
        if not self._waits(row):
            raise InputError(f"the episode {row.id!r} is not waiting for anybody")
        if answer.ticket != row.ticket:
            raise InputError(
                f"an answer goes to the ticket of what {row.id!r} is waiting for now, which is "
                f"{row.ticket}; look at that first"
            )
        if (state.phase == "asking") != (answer.kind in ("approve", "reject")):
            wanted = "approved or rejected" if state.phase == "asking" else "settled"
            raise InputError(f"{row.ticket} is waiting to be {wanted}")
        if (
            answer.kind == "approve"
            and state.question
            and self.journal.clock() >= state.question.expires_at
        ):
            raise InputError(f"{row.ticket} expired at {moment(state.question.expires_at)}")
        if answer.kind == "acted" and state.needs_result and answer.result is None:
            raise InputError(f"{row.ticket} needs the result that its tool would have returned")
        if answer.kind == "did-not-act" and self.journal.is_running(state):
            raise InputError(
                f"the call of {row.ticket} is still running, so it may yet act; "
                "wait for it, or stop its process"
            )


def _check_name(name: str) -> None:
    if not (name.strip() and name.isprintable() and len(name) <= 256):
        raise InputError("this needs the name of whoever it is from, as plain text")


def _item(row: Row) -> Item:
    state = row.state
    assert state.action
    assert state.step
    asking = state.phase == "asking"
    why = state.step.error or state.step.message or "The worker died during the call."
    return Item(
        ticket=row.ticket,
        episode=row.number,
        task=row.task,
        id=row.id,
        owner=state.owner,
        reason="approval-required" if asking else "outcome-unknown",
        action=state.action.name,
        args=state.action.args,
        why=": ".join(filter(None, [state.step.guard_reason, state.step.message]))
        if asking
        else why,
        since=state.sent_at,
        expires_at=state.question.expires_at if asking and state.question else None,
        key=None if asking else core.call_key(states.episode_id(row.task, row.id), state.writes),
        needs_result=state.needs_result and not asking,
        request=state.request,
        facts=state.facts,
        answer=row.answer,
    )
