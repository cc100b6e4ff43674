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


class Session:
    """Threads may share one: their calls take turns. Every reply is on disk before it is given."""

    def __init__(self, driver: Driver) -> None:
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
        name, args = identify(self._driver.plan, proposal)
        mark = digest([name, plain(args)])
        number: int | None = None

        def attempt() -> Reply:
            nonlocal number
            driver = self._driver
            if number is None or number > driver.saved_step:  # Not taken, or lost to a conflict.
                number = None
                number = self._earlier(mark, key) or self._take(proposal, name, mark, key)
            if number is not None:
                self._advance(number)
            return self._reply(name, number)

        return self._retrying(attempt)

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

        return self._retrying(attempt)

    async def asubmit(self, proposal: object, key: str | None = None) -> Reply:
        """If this is cancelled, the step still runs to its end and is recorded."""
        return await self._driver.setting.workers.wait_for(partial(self.submit, proposal, key))

    async def aresume(self) -> LiveResult:
        return await self._driver.setting.workers.wait_for(self.resume)

    def _retrying(self, attempt: Callable[[], T]) -> T:
        with self._lock:
            if self._driver.setting.stopping.is_set():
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

    def _earlier(self, mark: str, key: str | None) -> int | None:
        state = self._driver.state
        if key is not None and (known := state.keys.get(key)):
            if known.digest != mark:
                raise KeyReused(f"the key {key!r} was already used for a different call")
            return known.step
        number = next((owed.step for owed in state.owed if owed.digest == mark), None)
        if number and key is not None:
            self._driver.state = replace(state, keys={**state.keys, key: Owed(mark, number)})
        return number

    def _take(self, proposal: object, name: str, mark: str, key: str | None) -> int | None:
        """Starts a step, once the one before it is over. None if it is not."""
        driver, plan = self._driver, self._driver.plan
        episode, answer = driver.episode, driver.row.answer
        if answer and answer.kind == "approve" and episode.decision.proposed == name:
            # The yes was for other arguments, and the agent has moved on from those.
            driver.collect(episode.step)
            driver.apply("withdraw", lambda e, *_: core.withdraw(plan, e))
        driver.advance()
        if driver.episode.phase != "ready":
            return None
        try:
            seen = self._sense()
        except Exception as error:
            driver.halt("task-error", f"the sensor raised {explain(error)}")
            return None
        state, step = driver.state, Owed(mark, driver.episode.step + 1)
        keys = state.keys if key is None else {**state.keys, key: step}
        driver.state = replace(state, owed=(*state.owed, step), keys=keys)
        driver.awaited = step.step
        driver.propose(seen, proposal)
        return step.step

    def _advance(self, number: int) -> None:
        driver = self._driver
        driver.awaited = number
        try:
            if number == driver.episode.step:
                driver.advance()
            if number < driver.episode.step or driver.episode.phase in ("ready", "ended"):
                driver.collect(number)
            driver.flush()
        finally:
            driver.awaited = None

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
        return Reply(result, _refusal(step, waits), step, status, reason, ticket)


def _refusal(step: Step, waits: bool) -> Refusal | None:
    if waits:
        reason, advice = _WAITS.get(step.outcome, _WAITS["unknown"])
        return Refusal(step.proposed, reason, f"{step.message} {advice}".strip())
    if step.outcome == "blocked":
        return Refusal(step.proposed, step.guard_reason or "", step.message)
    if step.message:
        return Refusal(step.proposed, "tool-failed", step.message)
    if step.enforced != step.proposed or step.enforced_args is not None:
        instead = phrase(step.enforced or "", step.enforced_args)
        return Refusal(step.proposed, step.guard_reason or "", f"{instead} was done instead.")
    return None
