"""Carries one episode forward: calls its tools, takes up answers, and tells the core what came."""

import random
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from peaslab.core import episode as core
from peaslab.core.actions import Failed
from peaslab.core.episode import Episode
from peaslab.core.errors import InputError, explain
from peaslab.core.values import convert, to_json
from peaslab.live.journal import Conflict, Transaction
from peaslab.live.records import Entry
from peaslab.live.threads import Attempt
from peaslab.live.tracker import Tracker

NO_REPLY = "The tool gave no usable reply."
POLL_SECONDS = 0.02


class Stopped(Exception):
    """The runtime is closing, so nothing new is started."""


class Driver(Tracker):
    _trouble: str | None = None
    """What last went wrong with a call. The trace gets it; the agent does not."""
    _tries = (0, 0)
    """A step, and how often its call has been sent. It outlasts a conflict, as the count must."""

    def refresh(self) -> None:
        super().refresh()
        self._tries = (0, 0)

    def propose(self, seen: Any, proposal: object) -> None:
        plan = self.plan
        self.apply("propose", lambda e, *rest: core.propose(plan, e, seen, proposal, *rest))

    def halt(self, reason: str, message: str) -> None:
        self.apply("halt", lambda e, *_: core.halt(e, reason, message))

    def advance(self) -> None:
        """Goes on until the policy is needed, a person is needed, or the episode is over."""
        reconciled = False
        while (phase := self.episode.phase) != "ended":
            if self.sending:
                self._send()
            elif self.lost and phase == "asking":
                self.apply("withdraw", lambda e, *_: core.withdraw(self.plan, e, self.outlived))
            elif self.lost and phase == "ready":
                self.halt(self.outlived.reason, self.outlived.message)
            elif phase == "ready":
                return
            elif phase == "calling":
                self._await_worker()
            elif phase == "asking":
                if not self._consult():
                    return
            elif self.row.answer:
                self._settle()
            elif self._resend():
                continue
            elif self.episode.decision.actuator.effect == "read":
                self._dismiss(NO_REPLY, self._trouble)
            elif reconciled:
                return
            else:
                reconciled = True
                self._reconcile()

    def _consult(self) -> bool:
        """Takes up a person's answer. False if the episode has to go on waiting."""
        plan, answer, approval = self.plan, self.row.answer, self.episode.approval
        assert approval
        if answer and answer.kind == "reject":
            self.apply("reject", lambda e, *_: core.reject(plan, e, answer.note))
        elif self.journal.clock() >= approval.expires_at:
            self.apply("expire", lambda e, *_: core.expire(plan, e))
        elif self.row.state.source != self.shared.source:
            self.apply("reconsider", partial(core.reconsider, plan))
        elif answer:
            self.apply("approve", partial(core.approve, plan))
        else:
            return False
        return True

    def _await_worker(self) -> None:
        """The call is somebody else's, or was ours before a crash."""
        if self.journal.is_under_way(self.row.state):
            self._pause(POLL_SECONDS)
            self.load()
        else:
            self._unanswered("the worker died during the call, or did not report in time")

    def _settle(self) -> None:
        answer = self.row.answer
        assert answer
        if answer.kind == "did-not-act":
            return self._dismiss(answer.note or "A person found that the call did not act.")
        try:
            result = convert(answer.result, self.episode.decision.actuator.result)
        except Exception as error:
            self.state = replace(self.state, answer=None)
            return self._unanswered(f"the result that {answer.by} gave does not fit: {error}")
        return self._returned(result, answer.by)

    def _attempts(self) -> int:
        step, count = self._tries
        return count if step == self.episode.step else 0

    def _resend(self) -> bool:
        shared, actuator, attempts = self.shared, self.episode.decision.actuator, self._attempts()
        if self.lost or actuator.effect == "once" or attempts >= shared.attempts:
            return False
        self._pause(attempts and shared.backoff * 2 ** (attempts - 1) * random.uniform(0.5, 1))
        self.apply("resend", partial(core.resend, self.plan))
        return self.sending

    def _reconcile(self) -> None:
        episode, shared = self.episode, self.shared
        check = shared.tools.reconcilers.get(episode.decision.actuator.name)
        if check is None or self.lost:
            return
        running = self.journal.is_running(self.row.state)
        call = core.call(episode, self.journal.clock() + shared.timeout_ms)
        attempt = shared.threads.start(partial(check, call))
        if not attempt.wait(shared.timeout_ms / 1000):
            return
        result, error = _outcome(episode, attempt)
        if error is None:
            self._returned(result, "reconcile")
        elif not isinstance(error, Failed):
            self._unanswered(f"reconciling raised {explain(error)}")
        elif not running:  # Or else the call may yet act.
            self._dismiss(_words(error), by="reconcile")

    def _send(self) -> None:
        shared, episode, clock = self.shared, self.episode, self.journal.clock
        actuator, deadline = episode.decision.actuator, self.deadline
        tool, call = shared.tools.calls[actuator.name], core.call(episode, deadline)
        self.sending, round = False, self.state.round
        self._tries = episode.step, self._attempts() + 1 if episode.resent else 1

        def work() -> Any:
            if clock() >= deadline:  # This process was held up, and others may have given it up.
                raise Failed("The deadline passed before the call could be sent.")
            with shared.telemetry.tool(actuator.name):
                return shared.threads.complete(tool(call))

        if actuator.effect == "read":
            attempt = shared.threads.start(work)
        else:
            attempt = shared.threads.start(work, partial(self._late, episode, round), call.key)
        if attempt.wait((deadline - clock()) / 1000):
            self._record(episode, round, attempt)
        else:
            self._unanswered(f"no reply within {shared.timeout_ms / 1000:g} s")

    def _late(self, sent: Episode, round: int, attempt: Attempt) -> None:
        with suppress(InputError):  # The journal is closed or broken, so the call stays unknown.
            driver = Driver(self.shared, self.request, id=self.id)
            driver.enqueues = True  # Whoever sent the call has gone on to other things.
            driver._record(sent, round, attempt, by="a late reply")

    def _record(self, sent: Episode, round: int, attempt: Attempt, by: str | None = None) -> None:
        """A write's result is never dropped, whatever has become of the episode meanwhile."""
        result, error = _outcome(sent, attempt)
        while True:
            try:
                return self._hear(sent, round, result, error, by)
            except Conflict:
                if sent.decision.actuator.effect == "read":
                    raise
                self.load()

    def _hear(
        self, sent: Episode, round: int, result: Any, error: BaseException | None, by: str | None
    ) -> None:
        episode, state, me = self.episode, self.state, self.journal.database.worker
        if episode.phase not in ("calling", "unknown") or episode.step != sent.step:
            return self._overrule(sent) if error is None else None
        sent_again = state.round != round
        sending = sent_again and episode.phase == "calling" and state.workers[-1:] == (me,)
        if me in state.workers and not (
            sending or self.shared.threads.is_running(core.call(sent).key)
        ):
            self.state = replace(state, workers=tuple([w for w in state.workers if w != me]))
        if error is None:
            return self._returned(result, by)
        if sent_again:  # The failure of an earlier attempt says nothing about the call.
            return self.flush()
        if isinstance(error, Failed):
            return self.apply("failed", lambda e, *_: core.failed(self.plan, e, _words(error)))
        return self._unanswered(explain(error))

    def _overrule(self, sent: Episode) -> None:
        """The call acted after it was closed. That is news only if it was closed as undone."""
        entries = [e for e in self.entries() if e.step and e.step.step == sent.step]
        if entries and entries[-1].kind == "dismiss" and (step := entries[-1].step):
            note = "The call acted after all. Its amounts count toward the limits again."

            def charge(transaction: Transaction) -> None:
                now, row = self.journal.clock(), self.row
                entry = Entry("overruled", now, replace(step, error=note), note=note)
                transaction.save(row, row.state, [entry], now)
                transaction.limits(row.task).spend(row.number, sent.decision.holds, now)

            self.journal.write(charge)
            self.load()

    def _returned(self, result: Any, by: str | None) -> None:
        plan = self.plan
        self.apply(
            "returned", lambda e, *rest: core.returned(plan, e, result, *rest), by=by, result=result
        )

    def _unanswered(self, trouble: str) -> None:
        self._trouble = trouble
        self.apply("unanswered", lambda e, *_: core.unanswered(e, NO_REPLY), trouble)

    def _dismiss(self, message: str, trouble: str | None = None, by: str | None = None) -> None:
        self.apply("dismiss", lambda e, *_: core.dismiss(self.plan, e, message), trouble, by)

    def _pause(self, seconds: float) -> None:
        if self.shared.stopping.wait(seconds):
            raise Stopped


def _words(error: BaseException) -> str:
    return str(error).encode(errors="backslashreplace").decode()


def _outcome(sent: Episode, attempt: Attempt) -> tuple[Any, BaseException | None]:
    if attempt.error is not None:
        return None, attempt.error
    try:
        result = convert(attempt.result, sent.decision.actuator.result)
        to_json(result)
    except Exception as error:  # The type's own `__post_init__` may raise anything.
        return None, InputError(f"the result does not fit its type: {error}")
    return result, None
