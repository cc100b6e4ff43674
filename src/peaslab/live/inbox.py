"""What waits for a person, and their answers. It needs the journal, and none of the task's code."""

import os
import re
from collections.abc import Iterator
from typing import Any, Literal

from msgspec.structs import replace

from peaslab.core.episode import call_key
from peaslab.core.errors import InputError
from peaslab.core.trace import Step
from peaslab.core.values import Value, convert
from peaslab.live.clock import moment
from peaslab.live.journal import DEFAULT_PATH, Conflict, Journal, Transaction
from peaslab.live.records import DONE, Answer, Entry, Row, trace
from peaslab.live.states import episode_id


class Item(Value):
    ticket: str
    """What an answer is given to. It changes whenever the question does."""
    task: str
    id: str
    reason: Literal["approval-required", "outcome-unknown"]
    action: str
    args: Any
    why: str
    since: int
    expires_at: int | None
    key: str | None
    """For an unknown outcome: the key by which the backend knows the call."""
    request: Any
    facts: Any
    answer: Answer | None
    """If it has been given. The episode takes it up when it next runs."""


class Inbox:
    def __init__(self, journal: str | os.PathLike[str] | Journal = DEFAULT_PATH) -> None:
        self._own = not isinstance(journal, Journal)
        self.journal = journal if isinstance(journal, Journal) else Journal(journal, create=False)

    def waiting(self) -> Iterator[Item]:
        """Unknown outcomes, then approvals; in each, the oldest episode first."""
        for row in self.journal.unfinished(("calling", "unknown", "asking")):
            if self._waits(row):
                yield _item(row)

    def find(self, name: str) -> Row:
        """An episode, by a ticket or by its id."""
        rows = self.journal.named(name)
        if len(rows) > 1:
            tickets = ", ".join(f"{row.ticket} ({row.task})" for row in rows)
            raise InputError(f"several tasks have an episode {name!r}; use one of {tickets}")
        if row := rows[0] if rows else self._numbered(name):
            return row
        raise InputError(f"{self.journal.path} has no episode or ticket {name!r}")

    def item(self, row: Row) -> Item | None:
        return _item(row) if self._waits(row) else None

    def history(self, row: Row) -> tuple[tuple[Step, ...], list[Entry]]:
        """An episode's trace, and the answers that people have given in it."""
        entries = self.journal.entries(row)
        return trace(entries), [entry for entry in entries if entry.kind in DONE.values()]

    def approve(self, ticket: str, by: str, note: str = "") -> Item:
        return self._answer(Answer(ticket, "approve", by, note))

    def reject(self, ticket: str, by: str, note: str = "") -> Item:
        """The agent is told `note`."""
        return self._answer(Answer(ticket, "reject", by, note))

    def settle(self, ticket: str, by: str, acted: bool, result: Any = None, note: str = "") -> Item:
        """Says what became of a call. If it acted, `result` is what its tool would return."""
        kind: Any = "acted" if acted else "did-not-act"
        return self._answer(Answer(ticket, kind, by, note, convert(result, object)))

    def close(self) -> None:
        if self._own:
            self.journal.close()

    def __enter__(self) -> "Inbox":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _numbered(self, ticket: str) -> Row | None:
        match = re.fullmatch(r"([0-9]{1,18})-[0-9a-f]{10}", ticket)
        return self.journal.get(int(match[1])) if match else None

    def _waits(self, row: Row) -> bool:
        state = row.state
        if state.phase == "calling" and self.journal.is_under_way(state):
            return False
        return state.phase == "asking" or state.effect in ("keyed", "once")

    def _answer(self, answer: Answer) -> Item:
        if not (answer.by.strip() and answer.by.isprintable()):
            raise InputError("an answer needs the name of whoever gives it, as plain text")
        self.journal.clock.check()
        while True:
            row = self._numbered(answer.ticket) or self.find(answer.ticket)
            self._check(row, answer)

            def save(transaction: Transaction, row: Row = row) -> Row:
                now = self.journal.clock()
                entry = Entry(
                    answer.done,
                    now,
                    None,
                    row.state.action,
                    by=answer.by,
                    note=answer.note or None,
                )
                return transaction.save(row, replace(row.state, answer=answer), [entry], now)

            try:
                return _item(self.journal.write(save))
            except Conflict:
                continue

    def _check(self, row: Row, answer: Answer) -> None:
        state = row.state
        if (given := state.answer) and given.ticket == answer.ticket:
            raise InputError(f"{given.ticket} was already {given.done} by {given.by}")
        if not self._waits(row):
            raise InputError(f"the episode {row.id!r} is not waiting for anybody")
        if answer.ticket != row.ticket:
            raise InputError(
                f"an answer goes to the ticket of what {row.id!r} is waiting for now, which is "
                f"{row.ticket}; look at it with `peas inbox show {row.ticket}`"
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
        if answer.kind == "did-not-act" and self.journal.presence.any_alive(state.workers):
            raise InputError(
                f"the call of {row.ticket} is still running, so it may yet act; "
                "wait for it, or stop its process"
            )


def _item(row: Row) -> Item:
    state = row.state
    assert state.action
    assert state.step
    asking = state.phase == "asking"
    why = state.step.error or state.step.message or "The worker died during the call."
    return Item(
        ticket=row.ticket,
        task=row.task,
        id=row.id,
        reason="approval-required" if asking else "outcome-unknown",
        action=state.action.name,
        args=state.action.args,
        why=": ".join(filter(None, [state.step.guard_reason, state.step.message]))
        if asking
        else why,
        since=state.sent_at,
        expires_at=state.question.expires_at if asking and state.question else None,
        key=None if asking else call_key(episode_id(row.task, row.id), state.writes),
        request=state.request,
        facts=state.facts,
        answer=row.answer,
    )
