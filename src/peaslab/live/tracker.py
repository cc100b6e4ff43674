"""Keeps one episode in memory and its row in the journal in step.

Two things are always on disk before anything comes of them: a call that writes or reserves, and a
decision that looked at a limit. Plain reads and refusals wait in memory for the next commit; a
crash that loses them loses nothing that cannot be done again.

Whatever commits may raise `Conflict`. The caller then calls `load`, and goes on from what it finds.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from time import time_ns
from typing import Any, TypeAlias

from msgspec.structs import replace

from peaslab.core import episode as core
from peaslab.core.boundary import Ledger, total
from peaslab.core.episode import Episode
from peaslab.core.errors import InputError, TaskError, explain
from peaslab.core.task import Task
from peaslab.core.trace import Step, last_step
from peaslab.core.values import Value
from peaslab.core.verdicts import Stop
from peaslab.live import states
from peaslab.live.journal import Conflict, Journal, Transaction
from peaslab.live.records import Entry, Named, Owed, Row, State, digest, trace
from peaslab.live.requests import check_request
from peaslab.live.result import LiveResult
from peaslab.live.telemetry import Telemetry
from peaslab.live.threads import Threads
from peaslab.live.tools import Tools

Transition: TypeAlias = Callable[[Episode, int, Ledger], Episode]
_Run: TypeAlias = Callable[[int, Ledger], tuple[Episode, list[Entry]]]


class Shared(Value, gc=True):
    """What all the episodes of a runtime share."""

    task: Task
    source: str
    journal: Journal
    tools: Tools
    threads: Threads
    timeout_ms: int
    attempts: int
    backoff: float
    stopping: threading.Event
    telemetry: Telemetry


class _NeedsLedger(Exception):
    pass


class Tracker:
    row: Row
    """What is on disk."""
    episode: Episode
    state: State
    """The row's state, with any changes to the fields that do not come from the episode."""
    sending: bool
    """The episode is `calling` by our doing, and the call has yet to be sent."""
    lost: str | None
    """Why the task, having changed, can no longer read this episode."""
    enqueues = False
    """Whether its commits ask for a worker to go on from them."""

    def __init__(
        self,
        shared: Shared,
        request: Any,
        hosted: bool = False,
        id: str | None = None,
        owner: str = "",
    ) -> None:
        self.shared, self.plan, self.journal = shared, shared.task.plan, shared.journal
        self.request, self.hosted, self.id = request, hosted, id or request.id
        self.owner = owner
        self.saved_step = 0  # The last step of our own that reached the disk.
        # Whether a caller is about to be told the outcome of this step.
        self.awaited: Callable[[int], bool] = lambda step: False
        self.deadline = 0
        self.load()

    def load(self) -> None:
        plan, request, source = self.plan, self.request, self.shared.source
        row = self.journal.find(plan.name, self.id)
        self._unsaved: list[Entry] = []
        self._keys: dict[str, Owed | None] = {}  # Those that were looked up since `refresh`.
        self._new_keys: dict[str, Owed] = {}
        # Read when it is needed. A hosted episode may go on for too long to keep it all.
        self._saved: list[Entry] | None = None if row or self.hosted else []
        self.sending, self.lost = False, None
        if row is None:
            self.state = State(
                digest(request), source, "ready", owner=self.owner, hosted=self.hosted
            )
            self.row = Row(plan.name, self.id, self.state)
            self.episode = core.begin(plan, states.episode_id(plan.name, self.id), request)
            return
        check_request(request, row)
        self.row, self.state = row, row.state
        try:
            self.episode = states.restore(plan, self.shared.task.request, row)
        except InputError as error:
            self.episode, self.lost = states.orphan(row), str(error)
        if row.state.source != source and row.state.phase != "asking":
            self.episode = core.revoke(self.episode)

    def refresh(self) -> None:
        """Catches up with other workers, and drops whatever an interrupted call left in memory."""
        if self._is_ahead() or self.sending or self.journal.version(self.row) != self.row.version:
            self.load()
        self._keys = {}

    @property
    def outlived(self) -> Stop:
        """The end of an episode that is `lost`."""
        message = f"The task can no longer read this episode: {self.lost}"
        return Stop("escalated", "task-changed", message)

    def flush(self) -> None:
        if self._is_ahead():
            self._commit(lambda *_: (self.episode, []))

    def apply(
        self,
        kind: str,
        transition: Transition,
        error: str | None = None,
        by: str | None = None,
        result: Any = None,
    ) -> None:
        """One transition of the core, committed if it has to be. `error` is for the trace."""
        before, since = self.episode, time_ns()

        def run(now: int, others: Ledger) -> tuple[Episode, list[Entry]]:
            after = transition(before, now, others)
            if after is before:
                return after, []
            if self.lost and after.phase == "ready":
                # In the same commit: the facts lack this call, so no policy may go on from them.
                after = replace(after, phase="ended", end=self.outlived)
            step = last_step(after) if after.step and kind != "halt" else None
            step = replace(step, error=error) if step and error else step
            call = None
            if before.phase in ("calling", "unknown"):
                call = Named(before.decision.actuator.name, before.decision.action)
            ruling = states.ruling(self.plan, kind, before, after)
            return after, [Entry(kind, now, step, call, result, ruling, by, error)]

        if self.row.state.phase == "ready":
            with suppress(_NeedsLedger):
                now = self.journal.clock()
                after, entries = run(now, _no_ledger)
                if _may_be_forgotten(after):
                    self._unsaved += entries
                    self.shared.telemetry.moved(self.row, self.row, entries, since)
                    return self._move(after, now)
        return self._commit(run)

    def hear(self, text: str) -> None:
        def run(now: int, _: Ledger) -> tuple[Episode, list[Entry]]:
            return core.hear(self.plan, self.episode, text, now), [Entry("hear", now, note=text)]

        self._commit(run)

    def note(self, entry: Entry) -> None:
        """Records something that leaves the episode as it is."""
        self._unsaved.append(entry)
        self.flush()

    def collect(self, step: int) -> None:
        """The outcome of this step is no longer owed to anybody."""
        self.state = _collected(self.state, step)

    def key(self, key: str) -> Owed | None:
        """The step for a key that a caller has given."""
        if key not in self._keys:
            found = self.journal.key(self.row, key)
            if found and self.journal.version(self.row) != self.row.version:
                raise Conflict  # Its step may be one that this row has yet to hear of.
            self._keys[key] = found
        return self._keys[key] or self._new_keys.get(key)

    def keep_key(self, key: str, owed: Owed) -> None:
        if self.key(key) is None:
            self._new_keys[key] = owed

    def entries(self) -> list[Entry]:
        if self._saved is None:
            self._saved = self.journal.entries(self.row)
        return self._saved + self._unsaved

    def trace(self) -> tuple[Step, ...]:
        return trace(self.entries())

    def standing(self) -> tuple[str, str, str, str | None]:
        """The status, reason and message as committed, and the ticket if a person is needed."""
        end = self.state.ending
        return end.status, end.reason, end.message, self.row.ticket if self.state.action else None

    def result(self) -> LiveResult:
        state, task, report = self.state, self.shared.task, None
        status, reason, message, ticket = self.standing()
        if task.report and not self.lost and self.episode.facts is not None:
            try:
                report = task.report(self.episode.facts)
            except Exception as error:
                raise TaskError(task.name, [f"its report raised {explain(error)}"]) from error
        message = "Its history has been pruned." if state.pruned else message
        writes = state.writes + (state.phase == "unknown" and state.effect != "read")
        return LiveResult(
            self.row.id, status, reason, message, self.trace(), writes, report, ticket
        )

    def _is_ahead(self) -> bool:
        is_changed = self.state is not self.row.state or not self.row.version
        return is_changed or bool(self._unsaved or self._new_keys)

    def _commit(self, run: _Run) -> None:
        old, task, since = self.row, self.plan.name, time_ns()

        def work(transaction: Transaction) -> tuple[Row, Episode, list[Entry]]:
            limits = transaction.limits(task)

            def others(*limit: Any) -> int:
                return limits.used(*limit) - total(old.state.reserves, *limit)

            now = self.journal.clock()  # After any wait for the journal.
            after, new = run(now, others)
            if not new and not self._is_ahead():
                return old, after, []
            entries = _trimmed(self._unsaved + new)
            state = self._next_state(after, entries, bool(new), now)
            row = transaction.save(old, state, entries, now)
            if self._new_keys:
                transaction.add_keys(row, self._new_keys)
            if after.holds:  # From now on the journal counts them, or the episode would only grow.
                limits.spend(row.number, after.holds, now)
                after = replace(after, holds=())
            return transaction.enqueue(row) if self.enqueues else row, after, entries

        self.row, after, entries = self.journal.write(work)
        self.shared.telemetry.moved(old, self.row, entries[len(self._unsaved) :], since)
        self.state, self._unsaved = self.row.state, []
        self._keys, self._new_keys = self._keys | self._new_keys, {}
        if self._saved is not None:
            self._saved += entries
        if entries:
            self.saved_step = after.step
        self._move(after, self.row.updated_at)

    def _next_state(self, after: Episode, entries: list[Entry], moved: bool, now: int) -> State:
        state = self.state
        step = next((entry.step for entry in reversed(entries) if entry.step), state.step)
        unreviewed = self.lost or (after.phase == "asking" and not moved)
        source = state.source if unreviewed else self.shared.source
        state = replace(states.store(self.plan, after, state), step=step, source=source)
        if after.phase in ("ready", "ended"):
            return _collected(state, after.step) if self.awaited(after.step) else state
        if moved and after.phase == "asking":
            return replace(state, round=state.round + 1)
        if moved and after.phase == "calling":
            me, deadline = self.journal.database.worker, now + self.shared.timeout_ms
            earlier = [name for name in state.workers if name != me] if after.resent else []
            return replace(state, round=state.round + 1, workers=(*earlier, me), deadline=deadline)
        return state

    def _move(self, after: Episode, now: int) -> None:
        if after is not self.episode:
            self.episode, self.sending = after, after.phase == "calling"
            self.deadline = now + self.shared.timeout_ms


def _no_ledger(guard: str, key: str, since: int | None) -> int:
    raise _NeedsLedger


def _may_be_forgotten(episode: Episode) -> bool:
    if episode.phase in ("calling", "unknown"):
        return bool(episode.decision.actuator.effect == "read")
    return episode.phase == "ready"


def _collected(state: State, step: int) -> State:
    owed = tuple(debt for debt in state.owed if debt.step != step)
    return state if owed == state.owed else replace(state, owed=owed)


def _trimmed(entries: list[Entry]) -> list[Entry]:
    """Only the last word on each step is worth the space."""
    last = {entry.step.step: entry for entry in entries if entry.step}
    return [replace(e, step=None) if e.step and last[e.step.step] is not e else e for e in entries]
