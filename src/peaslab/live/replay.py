"""Puts each decision in a journal to a task's guards again. No tool is called, nothing is written.

Facts and limits follow what really happened. A call that the task would now block still teaches
its result and still counts toward limits, so each decision is judged as if it alone were new.
"""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from peaslab.core import episode as core
from peaslab.core.actions import Action, Proposal
from peaslab.core.boundary import ALLOW, MAX_RAW_CHARS, Decision, Hold, block, decide, identify
from peaslab.core.errors import InputError, explain
from peaslab.core.sensitive import masked
from peaslab.core.task import Task
from peaslab.core.totals import Totals, claims
from peaslab.core.values import Value, convert
from peaslab.core.verdicts import Ask, Stop
from peaslab.live.journal import Journal
from peaslab.live.journal.database import hashed
from peaslab.live.records import Entry, Named, Row, Ruling


class Judgement(Value):
    verdict: str
    """allow, deny, stop or ask; or "unreadable", if the task cannot follow the episode this far."""
    enforced: Named | None = None
    guard: str | None = None
    reason: str | None = None
    message: str = ""


class Difference(Value, tag="difference", tag_field="kind"):
    id: str
    step: int
    at: int
    proposal: Named
    was: Judgement
    now: Judgement


def commits(journal: Journal, task: str) -> Iterator[tuple[Row, list[Entry], bool]]:
    """Each commit in order, and whether it is its episode's last. Use it within a `snapshot`."""
    begun: dict[int, tuple[Row, int]] = {}
    for number, entries in journal.history(task):
        if number not in begun:
            first = journal.get(number)
            assert first
            begun[number] = first, journal.commits(first)
        row, left = begun.pop(number)
        if left > 1:
            begun[number] = row, left - 1
        if not row.state.pruned:
            yield row, entries, left == 1


class Replay:
    """Iterate over it for the differences. The counts are final once that has ended."""

    def __init__(self, task: Task, journal: Journal) -> None:
        self.task, self.journal = task, journal
        self.episodes = self.decisions = 0

    def __iter__(self) -> Iterator[Difference]:
        limits = _Limits(self.journal.pruned_holds(self.task.name))
        followers: dict[int, _Follower] = {}
        for row, entries, last in commits(self.journal, self.task.name):
            follower = followers.pop(row.number, None) or _Follower(self.task, row, limits)
            for entry in entries:
                limits.catch_up(entry.at)
                if difference := follower.follow(entry):
                    yield difference
            if last:
                self.episodes += 1
                self.decisions += follower.decisions
            else:
                followers[row.number] = follower


class _Limits(Totals):
    """A `Ledger` for every episode, as it stood at the commit that is being replayed."""

    def __init__(self, pruned: Iterator[Hold]) -> None:
        super().__init__()
        self._pruned, self._next, self._old = pruned, next(pruned, None), Totals()

    def __call__(self, guard: str, key: str, since: int | None) -> int:
        return super().__call__(guard, key, since) + self._old(guard, hashed(key), since)

    def catch_up(self, now: int) -> None:
        while (hold := self._next) and (at := hold.at or 0) <= now:
            self._old.spend([hold], at)
            self._next = next(self._pruned, None)


class _Call(Value):
    """A call that really went out. It has no `action` if the task no longer has one like it."""

    action: Action | None
    holds: tuple[Hold, ...]
    sent_at: int
    ruling: Ruling
    disputed: bool
    resent: bool = False


class _Follower:
    """One episode, with the facts that the task would have drawn from its results."""

    def __init__(self, task: Task, row: Row, limits: _Limits) -> None:
        self.plan, self.id, self.limits = task.plan, row.id, limits
        self.step = self.decisions = 0
        self.call: _Call | None = None
        self.asked: Named | None = None
        self.rechecking = False
        self.rejected: list[Action | None] = []
        self.dismissed: dict[int, tuple[Hold, ...]] = {}
        self.facts: Any = None
        self.unreadable: str | None = None
        self.given_up = False
        try:
            self.facts = task.plan.begin(convert(row.state.request, task.request))
        except Exception as error:
            self.unreadable = f"its request: {_cause(error)}"

    def follow(self, entry: Entry) -> Difference | None:
        kind, step, ruling = entry.kind, entry.step, entry.ruling
        if kind == "propose":
            self.step, self.rechecking = self.step + 1, False
        elif kind == "hear" and not self.unreadable:
            before = core.Episode(self.id, None, self.facts)
            after = core.hear(self.plan, before, entry.note or "", entry.at)
            self.facts, self.unreadable = after.facts, after.end.message if after.end else None
        elif kind == "approve":
            self.rechecking = True
        elif kind == "reject":
            self.rejected.append(self._typed(self.asked))
        elif kind == "reconsider" and ruling and self.asked:
            ruling = replace(ruling, proposal=self.asked)
        elif kind == "overruled" and step:
            self.limits.spend(self.dismissed.pop(step.step, ()), entry.at)
        elif kind == "resend" and self.call:
            return self._resend(self.call, entry.at)
        elif kind in ("returned", "failed", "dismiss") and self.call:
            self._close(self.call, entry)

        if ruling:
            self.rechecking = False
        elif self.rechecking and not self.call and step and step.outcome == "pending":
            # The guards allowed a recheck. Only its step says so.
            name = step.enforced or ""
            read = Named(name, step.enforced_args or (step.args if name == step.proposed else None))
            ruling = Ruling(read, "allow", read, None, None)
        return self._rule(ruling, entry.at) if ruling else None

    def _rule(self, ruling: Ruling, now: int) -> Difference | None:
        action = self._typed(ruling.enforced)
        decision, difference = self._judge(ruling, now)
        if ruling.verdict == "ask":
            self.asked = ruling.enforced
        elif ruling.verdict == "allow":
            holds = decision.holds if decision and not difference else self._amounts(action, now)
            if action is not None and self.plan.by_type[type(action)].effect == "end":
                self.limits.spend(holds, now)
            else:
                self.call = _Call(action, holds, now, ruling, bool(difference))
                self.limits.reserve(holds)
        return difference

    def _resend(self, call: _Call, now: int) -> Difference | None:
        """The guards were asked again, and they allowed it."""
        difference = None
        if not call.disputed and call.ruling.enforced:
            self.limits.reserve(call.holds, -1)
            again = replace(call.ruling, proposal=call.ruling.enforced, guard=None, reason=None)
            _, difference = self._judge(again, now)
            self.limits.reserve(call.holds)
        self.call = replace(call, resent=True, disputed=call.disputed or bool(difference))
        return difference

    def _close(self, call: _Call, entry: Entry) -> None:
        unknown = entry.step and entry.step.outcome == "unknown"
        if entry.kind == "failed" and call.resent and unknown:  # An earlier attempt may yet act.
            return
        self.call = None
        self.limits.reserve(call.holds, -1)
        if entry.kind == "returned":
            self.limits.spend(call.holds, entry.at)
        elif entry.kind == "dismiss":
            self.dismissed[self.step] = call.holds
        if call.action is None or self.unreadable:
            return
        plan, action = self.plan, call.action
        actuator = plan.by_type[type(action)]
        if entry.kind == "returned":
            try:
                result = convert(entry.result, actuator.result)
                self.facts = core.fold(plan, self.facts, action, result, call.sent_at)
            except InputError as error:
                self.unreadable = f"the result of step {self.step}: {error}"
        elif not self.rechecking:
            decision = Decision(ALLOW, actuator.name, action, action, actuator)
            sent = core.Episode(self.id, None, self.facts, "calling", decision=decision)
            self.facts = core.dismiss(plan, replace(sent, sent_at=call.sent_at), "").facts

    def _judge(self, ruling: Ruling, now: int) -> tuple[Decision | None, Difference | None]:
        args = ruling.proposal.args
        if self.given_up or (isinstance(args, str) and len(args) >= MAX_RAW_CHARS):
            return None, None  # Only the start of so long a text was kept.
        self.decisions += 1
        decision = None
        if self.unreadable:
            self.given_up, found = True, Judgement("unreadable", message=self.unreadable)
        else:
            decision = self._decide(ruling, now)
            verdict = type(decision.verdict).__name__.lower()
            if (
                verdict == ruling.verdict
                and decision.action == self._typed(ruling.enforced)
                and (verdict == "allow" or decision.reason == ruling.reason)
            ):
                return decision, None
            enforced = None
            if decision.action is not None:
                enforced = Named(decision.actuator.name, masked(decision.action))
            message = decision.error or decision.message
            found = Judgement(verdict, enforced, decision.guard, decision.reason, message)
        enforced = ruling.enforced and self._shown(ruling.enforced)
        was = Judgement(ruling.verdict, enforced, ruling.guard, ruling.reason)
        return decision, Difference(
            self.id, self.step, now, self._shown(ruling.proposal), was, found
        )

    def _decide(self, ruling: Ruling, now: int) -> Decision:
        plan, name, args = self.plan, ruling.proposal.name, ruling.proposal.args
        proposal = name if args in (None, name) else Proposal(name, args)
        if self.step > plan.max_steps:
            return block(plan, core.STEP_LIMIT, name, None, None)
        decision = decide(plan, self.facts, proposal, now, (), self.limits, ruling.approved)
        if type(decision.verdict) is Ask and decision.action in self.rejected:
            return block(plan, Stop("refused", "approval-rejected"), name, None, decision.guard)
        return decision

    def _amounts(self, action: Action | None, now: int) -> tuple[Hold, ...]:
        if action is None or self.unreadable:
            return ()
        return claims(self.plan, self.facts, action, now)

    def _typed(self, stored: Named | None) -> Action | None:
        if stored is None:
            return None
        _, action = identify(self.plan, Proposal(stored.name, stored.args or {}))
        return action if isinstance(action, Action) else None

    def _shown(self, stored: Named) -> Named:
        action = self._typed(stored)
        return stored if action is None else Named(stored.name, masked(action))


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else explain(error)
