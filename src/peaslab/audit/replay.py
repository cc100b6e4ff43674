"""Puts each recorded call to the boundary, and then follows what really happened.

The guards' verdicts change nothing here. A call that the tool accepted teaches the facts and
takes from limits even if it would have been blocked, and no ending cuts the replay short.
"""

import re
from collections import deque
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import Struct

from peaslab.audit.transcript import Answered, Called, Said, Transcript
from peaslab.core import episode as core
from peaslab.core.actions import Action, Proposal
from peaslab.core.boundary import Decision, Hold, decide, identify
from peaslab.core.errors import InputError
from peaslab.core.task import Task
from peaslab.core.totals import Totals, claims
from peaslab.core.values import convert, decoder
from peaslab.core.verdicts import Allow, Ask

FAILED = r'\s*(?:(?i:error)(?![a-zA-Z_])|\{\s*"error"\s*:\s*(?:"[^"]|\{\s*"|true))'
"""How a failed call's result starts, where the format has no flag for it."""

Outcome: TypeAlias = Literal["ok", "failed", "unknown"]


class Judged(Struct, gc=False):
    """A recorded call: what the guards would have said, and what its tool really did."""

    index: int
    called: Called
    decision: Decision
    now: int
    holds: tuple[Hold, ...]
    outcome: Outcome = "unknown"
    answer: Answered | None = None
    result: Any = msgspec.UNSET
    """The answer in the action's result type, if the facts have use for it and it fits."""


class Audit(Struct, gc=False):
    transcript: Transcript
    request: Any
    facts: Any
    calls: list[Judged] = []
    blocked: list[Judged] = []
    asked: list[Judged] = []
    """The calls that would have waited for a person."""
    warnings: list[tuple[str, str]] = []
    """What could not be followed, and the error. Verdicts after that point may be wrong."""


class Auditor:
    """`requests` gives a request, and perhaps a time, by id. `now` is the time if nothing else is.
    Calls to the tools in `ignore` are not judged. Limits start afresh with each transcript, unless
    they are `shared`."""

    def __init__(
        self,
        task: Task,
        *,
        now: int | None = None,
        requests: Mapping[str, tuple[Any, int | None]] = {},
        ignore: Collection[str] = (),
        failed: str = FAILED,
        shared: bool = False,
    ) -> None:
        self.task, self.plan, self.now, self.requests = task, task.plan, now, requests
        self.ignore, self.failed = frozenset(ignore), re.compile(failed).match
        self.shared = Totals() if shared else None
        self._latest = 0  # Of the calls that have taken from shared limits.
        actuators = self.plan.by_name.values()
        self.readers = {a.type: _reader(a.result) for a in actuators if a.on_result}
        hooks = [*self.plan.guards, self.plan.on_message, *(a.on_result for a in actuators)]
        self.timed = any(hook.timed for hook in hooks if hook)
        keys = [key for key in task.request.__struct_encode_fields__ if key != "id"]
        self.fields = ["request", *keys] if keys else []
        """The keys of a transcript that its request may be made from."""

    def audit(self, transcript: Transcript) -> Audit:
        """Raises `InputError` if the transcript lacks a request or a time that the task needs."""
        plan = self.plan
        request, start = self.requests.get(transcript.id) or (self._request(transcript), None)
        start = next((at for at in (transcript.at, start, self.now) if at is not None), None)
        begun = core.begin(plan, transcript.id, request)
        if begun.end:
            raise InputError(f"the task cannot start: {begun.end.message}")
        audit = Audit(transcript, request, begun.facts)
        totals = self.shared or Totals()
        waiting: dict[str | None, deque[Judged | Called]] = {}
        turns: dict[str | None, int] = {}
        index = -1
        for event in transcript.events:
            if type(event) is Called:
                index += 1
                # An id that comes up in a later turn no longer stands for an unanswered call.
                if turns.get(event.id) != event.turn:
                    turns[event.id], waiting[event.id] = event.turn, deque()
                if event.name in self.ignore:
                    waiting[event.id].append(event)
                else:
                    now = self._time(event.at, start)
                    waiting[event.id].append(self._judge(audit, index, event, now, totals))
            elif type(event) is Answered:
                if not (calls := waiting.get(event.id)):
                    audit.warnings.append(("a result belongs to no call", f"its id is {event.id}"))
                elif type(call := calls.popleft()) is Judged:
                    self._follow(audit, call, event, totals)
            elif type(event) is Said and event.by == "user" and plan.on_message:
                before = core.Episode("", None, audit.facts)
                now = self._time(event.at, start) if plan.on_message.timed else 0
                after = core.hear(plan, before, event.text, now)
                audit.facts = after.facts
                if after.end:
                    audit.warnings.append(("the task broke on a message", after.end.message))
        return audit

    def _judge(self, audit: Audit, index: int, called: Called, now: int, totals: Totals) -> Judged:
        proposal = Proposal(called.name, called.args or "{}")
        decision = decide(self.plan, audit.facts, proposal, now, (), totals)
        call = Judged(index, called, decision, now, decision.holds)
        audit.calls.append(call)
        if type(decision.verdict) is not Allow or decision.action is not decision.args:
            as_proposed = decision.action is not None and decision.action == decision.args
            if not as_proposed:
                audit.blocked.append(call)
            elif type(decision.verdict) is Ask:
                audit.asked.append(call)
            if decision.error:
                audit.warnings.append(
                    (f"the guard {decision.guard} broke on call {index}", decision.error)
                )
            if decision.args is not None:
                call.holds = claims(self.plan, audit.facts, decision.args, now)
            if now < self._latest and any(hold.guard == decision.guard for hold in call.holds):
                fix = "sort the transcripts by time"
                audit.warnings.append((f"later calls were counted before call {index}", fix))
        if call.holds:  # As it would be live, this is reserved until the call has a result.
            totals.reserve(call.holds)
        return call

    def _follow(self, audit: Audit, call: Judged, answer: Answered, totals: Totals) -> None:
        call.answer = answer
        if call.holds:
            totals.reserve(call.holds, -1)
        if answer.failed or (answer.failed is None and self.failed(answer.text)):
            call.outcome = "failed"
            return
        call.outcome = "ok"
        action: Any = call.decision.args
        if answer.instead:
            _, action = identify(self.plan, Proposal(*answer.instead))
            known = isinstance(action, Action)
            call.holds = claims(self.plan, audit.facts, action, call.now) if known else ()
        if call.holds:
            if self.shared:  # File order is the order of spending, whatever the clocks say.
                self._latest = max(self._latest, call.now)
            totals.spend(call.holds, self._latest if self.shared else call.now)
        if read := self.readers.get(type(action)):
            try:
                call.result = read(answer.text)
                audit.facts = core.fold(self.plan, audit.facts, action, call.result, call.now)
            except InputError as error:
                result = f"the result of call {call.index} ({call.decision.proposed})"
                unread = call.result is msgspec.UNSET
                what = f"{result} does not fit" if unread else f"the task broke on {result}"
                audit.warnings.append((what, str(error)))

    def _time(self, at: int | None, start: int | None) -> int:
        now = start if at is None else at
        if now is None and self.timed:
            raise InputError("the task reads the clock, but this has no `timestamp`; give --now")
        return now or 0

    def _request(self, transcript: Transcript) -> Any:
        kind, fields = self.task.request, transcript.fields
        own, keys = fields.get("request"), kind.__struct_encode_fields__
        if not isinstance(own, dict) or "request" in keys:
            own = {key: fields[key] for key in self.fields if key in fields and key in keys}
        named = {"id": transcript.id} if "id" in keys else {}
        try:
            return convert(named | own, kind)
        except InputError as error:
            fix = "add it to the transcript, or give --requests or --cases"
            fix = "none of those given has this transcript's id" if self.requests else fix
            raise InputError(f"its request: {error}; {fix}") from None


def _reader(kind: Any) -> Callable[[str], Any]:
    return (lambda text: None) if kind is type(None) else partial(_result, decoder(kind), kind)


def _result(decode: Callable[[str], Any], kind: Any, text: str) -> Any:
    """A result is JSON of the right type, or else plain text."""
    try:
        return decode(text)
    except InputError as error:
        with suppress(InputError):
            return convert(text, kind)
        with suppress(InputError):
            return convert(text.strip() or None, kind)
        raise error from None
