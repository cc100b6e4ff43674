"""An episode whose calls an application submits, one at a time, from its own agent loop."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from peaslab.core import episode as core
from peaslab.core.boundary import identify
from peaslab.core.episode import Refusal
from peaslab.core.errors import InputError, explain
from peaslab.core.plan import Plan
from peaslab.core.trace import Step, phrase
from peaslab.core.values import convert, plain
from peaslab.live.driver import Driver, Stopped
from peaslab.live.journal import Conflict
from peaslab.live.records import Entry, Named, Owed, digest
from peaslab.live.result import LiveResult, Reply

T = TypeVar("T")

_WAITS = {
    "waiting": ("approval-required", "A person has been asked. Propose it again later."),
    "unknown": ("outcome-unknown", "It is not known whether this acted. Propose it again later."),
}


class KeyReused(InputError):
    """A key has come again with other arguments."""


class _Submission:
    """One proposal on its way through, which a conflict may send back to the start."""

    def __init__(self, plan: Plan, proposal: object, key: str | None) -> None:
        if key is not None and not (isinstance(key, str) and key):
            raise InputError(f"key: expected a string that is not empty, got {key!r}")
        self.proposal, self.key = proposal, key
        self.name, args = identify(plan, proposal)
        self.mark = digest([self.name, plain(args)])
        self.step: int | None = None
        self.is_new = self.abandoned = False

    def awaits(self, step: int) -> bool:
        return step == self.step and not self.abandoned


class Session:
    """Threads may share one: their calls take turns. Every reply is on disk before it is given."""

    def __init__(self, driver: Driver) -> None:
        self.task = driver.shared.task
        self._driver, self._lock = driver, threading.Lock()
        self._retrying(driver.flush)

    def observe(self) -> Any:
        """What the task's sensor shows now. This is all that an agent should be shown."""
        driver = self._driver
        with self._lock:
            driver.refresh()
            if driver.lost:
                raise InputError(f"the task can no longer read this episode: {driver.lost}")
            return self._sense()

    def submit(self, proposal: object, key: str | None = None) -> Reply:
        """Puts one proposal to the guards, and calls its tool if they allow it.

        After a reply that says to wait, the same proposal picks that step up and is no new call.
        So does one with a `key` that was used before. With other arguments, that is an error.
        """
        return self._submit(_Submission(self._driver.plan, proposal, key))

    def hear(self, text: str) -> None:
        """Passes what the user has said to the task's `on_message`, and into the journal.

        That can happen only between steps. While one waits, this raises `InputError`.
        """
        driver = self._driver
        text = convert(text, str)

        def attempt() -> None:
            if driver.episode.phase == "ready":
                driver.hear(text)
            elif driver.episode.phase != "ended":
                raise InputError("a step is still waiting; pass the message on once it is over")

        if driver.plan.on_message:
            self._retrying(attempt)

    def record_refused(self, proposal: object, why: str) -> None:
        """Keeps a proposal that became no step in the episode's history."""
        driver = self._driver
        asked = Named(*identify(driver.plan, proposal))
        entry = Entry("refused", driver.journal.clock(), action=asked, note=why)
        self._retrying(partial(driver.note, entry))

    def resume(self) -> LiveResult:
        """Takes up a person's answer, or an unanswered call, and says how the episode stands."""

        def attempt() -> LiveResult:
            self._driver.advance()
            self._driver.flush()
            return self._driver.result()

        with self._driver.shared.telemetry.episode(self._driver):
            return self._retrying(attempt)

    async def asubmit(self, proposal: object, key: str | None = None) -> Reply:
        """If this is cancelled, a step that has begun still runs to its end and is recorded. As
        after a wait, the same proposal then gets its outcome."""
        call = _Submission(self._driver.plan, proposal, key)
        try:
            return await self._driver.shared.threads.wait_for(partial(self._submit, call))
        finally:
            call.abandoned = True

    async def aresume(self) -> LiveResult:
        return await self._driver.shared.threads.wait_for(self.resume)

    def _submit(self, call: _Submission) -> Reply:
        driver = self._driver

        def attempt() -> Reply:
            if call.is_new and call.step and call.step > driver.saved_step:
                call.step, call.is_new = None, False  # It was lost to a conflict.
            if call.step is None:
                if call.abandoned:
                    raise Stopped
                call.step = self._earlier(call)
            driver.awaited = call.awaits
            if call.step is None:
                self._make_way(call)
                call.step = self._earlier(call)  # Another worker may have taken it meanwhile.
            if call.step is None and driver.episode.phase == "ready":
                self._take(call)
            if call.step is not None:
                self._advance(call, call.step)
            return self._reply(call.name, call.step)

        try:
            with driver.shared.telemetry.episode(driver):
                return self._retrying(attempt)
        finally:
            call.abandoned = True

    def _retrying(self, attempt: Callable[[], T]) -> T:
        with self._lock:
            if self._driver.shared.stopping.is_set():
                raise Stopped
            self._driver.refresh()
            while True:
                try:
                    return attempt()
                except Conflict:
                    self._driver.load()

    def _sense(self) -> Any:
        driver = self._driver
        sensor = driver.plan.sensor
        return sensor.function(driver.episode.facts, *[driver.journal.clock()] * sensor.timed)

    def _earlier(self, call: _Submission) -> int | None:
        state = self._driver.state
        if call.key is not None and (known := self._driver.key(call.key)):
            if known.digest != call.mark:
                raise KeyReused(f"the key {call.key!r} was already used for a different call")
            return known.step
        return next((owed.step for owed in state.owed if owed.digest == call.mark), None)

    def _remember_key(self, call: _Submission, step: int) -> None:
        if call.key is not None:
            self._driver.keep_key(call.key, Owed(call.mark, step))

    def _make_way(self, call: _Submission) -> None:
        """Brings the step before this one to its end, if that can be done."""
        driver, plan = self._driver, self._driver.plan
        episode, answer = driver.episode, driver.row.answer
        if answer and answer.kind == "approve" and episode.decision.proposed == call.name:
            # The yes was for other arguments, and the agent has moved on from those.
            driver.collect(episode.step)
            driver.apply("withdraw", lambda e, *_: core.withdraw(plan, e))
        driver.advance()

    def _take(self, call: _Submission) -> None:
        driver = self._driver
        try:
            seen = self._sense()
        except Exception as error:
            driver.halt("task-error", f"the sensor raised {explain(error)}")
            return
        call.step, call.is_new = driver.episode.step + 1, True
        driver.state = replace(driver.state, owed=(*driver.state.owed, Owed(call.mark, call.step)))
        self._remember_key(call, call.step)
        driver.propose(seen, call.proposal)

    def _advance(self, call: _Submission, step: int) -> None:
        driver = self._driver
        self._remember_key(call, step)
        if step == driver.episode.step:
            driver.advance()
            self._remember_key(call, step)  # Waiting for another worker reloads the state.
        is_over = step < driver.episode.step or driver.episode.phase in ("ready", "ended")
        if is_over and call.awaits(step):
            driver.collect(step)
        driver.flush()

    def _reply(self, name: str, number: int | None) -> Reply:
        driver = self._driver
        status, reason, message, ticket = driver.standing()
        step = driver.state.step
        if number is None or step is None:
            text = f"The episode is over. {message}".strip()
            if step and status == "waiting":
                text = f"Nothing was done: {phrase(step.proposed, step.args)} is still waiting."
            return Reply(None, Refusal(name, reason, text), None, status, reason, ticket)
        if step.step != number:
            step = next(step for step in driver.trace() if step.step == number)
        result = step.result
        if actuator := driver.plan.by_name.get(step.enforced or ""):
            with suppress(InputError):  # It may have come back from the journal as plain data.
                result = convert(result, actuator.result)
        waits = ticket is not None and step is driver.state.step
        called = actuator is not None and actuator.effect != "end"
        return Reply(result, _refusal(step, waits, called), step, status, reason, ticket)


def _refusal(step: Step, waits: bool, called: bool) -> Refusal | None:
    if waits:
        reason, advice = _WAITS.get(step.outcome, _WAITS["unknown"])
        return Refusal(step.proposed, reason, f"{step.message} {advice}".strip())
    if step.outcome == "blocked" and not called:  # A task may name its own outcomes anything.
        return Refusal(step.proposed, step.guard_reason or "", step.message)
    if step.message:
        return Refusal(step.proposed, "tool-failed", step.message)
    if step.enforced != step.proposed or step.enforced_args is not None:
        instead = phrase(step.enforced or "", step.enforced_args)
        return Refusal(step.proposed, step.guard_reason or "", f"{instead} was done instead.")
    return None
