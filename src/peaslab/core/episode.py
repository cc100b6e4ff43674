"""Every transition of an episode. Simulation, verification and live runs all drive these.

Each function takes an episode and something that happened, and returns the next episode. Its
`phase` tells the driver what is needed now:

    phase     the driver                       and then calls
    ready     asks the policy                  propose, hear, halt
    asking    waits for a person               approve, reject, expire
    calling   sends `call(episode)`            returned, failed, unanswered
    unknown   waits, or tries to find out      returned, dismiss, resend
    ended     reports `episode.end`

A driver that stores the episode before it sends a write can die at any moment: what it finds
afterwards in `calling` is `unanswered`, and every other phase just goes on.

An unanswered call may have acted, or may still act. So its reservations stay, the policy gets no
turn, and it is sent again only if its effect makes that safe and the guards still allow it.
"""

from collections import Counter
from typing import Any, Literal

from msgspec.structs import replace

from peaslab.core.actions import Action, Call, Outcome
from peaslab.core.boundary import ALLOW, Decision, Hold, Ledger, block, decide
from peaslab.core.errors import InputError, explain
from peaslab.core.plan import Hook, Plan
from peaslab.core.values import MAX_MILLIS, Value
from peaslab.core.verdicts import Allow, Ask, Deny, Stop

Phase = Literal["ready", "asking", "calling", "unknown", "ended"]

STEP_LIMIT = Stop("escalated", "step-limit")
_EXPIRED = Deny("approval-expired", "The time for an approval ran out.")
_WITHDRAWN = Deny("approval-withdrawn", "Another proposal took its place.")
WAITS = {
    "asking": Stop("waiting", "approval-required"),
    "calling": Stop("waiting", "outcome-unknown"),
    "unknown": Stop("waiting", "outcome-unknown"),
}


class Refusal(Value):
    """Why the policy's last proposal came to nothing."""

    action: str
    reason: str
    message: str


class Approval(Value):
    """A question to a person, or their yes: for one action, to these guards, until this time."""

    action: Action
    guards: tuple[str, ...]
    expires_at: int
    rechecks: tuple[Action, ...]
    """The reads that are still to be made before `action`."""


class Episode(Value):
    id: str
    request: Any
    facts: Any
    phase: Phase = "ready"
    end: Stop | None = None
    writes: int = 0
    holds: tuple[Hold, ...] = ()
    """What finished calls took from limits."""
    rejected: tuple[Action, ...] = ()

    # The step that is under way, or else the last one.
    step: int = 0
    observation: Any = None
    decision: Any = None
    """A `Decision`, from the first step on. A call is its `action` and reserves its `holds`."""
    approval: Approval | None = None
    approved: bool = False
    sent_at: int = 0
    resent: bool = False
    outcome: str = ""
    result: Any = None
    failure: str | None = None
    """Why the call has no result."""


def begin(plan: Plan, id: str, request: Any) -> Episode:
    """`id` must be unique among the episodes that share a backend: keys are made from it."""
    try:
        return Episode(id, request, plan.begin(request))
    except (Exception, SystemExit) as error:
        return halt(Episode(id, request, None), "task-error", explain(error))


def halt(episode: Episode, reason: str, message: str = "") -> Episode:
    """Escalate between steps, because the policy or the sensor gave no answer."""
    return replace(episode, phase="ended", end=Stop("escalated", reason, message))


def hear(plan: Plan, episode: Episode, text: str, now: int) -> Episode:
    """The user has said something, between two steps."""
    assert episode.phase == "ready"
    if (hook := plan.on_message) is None:
        return episode
    try:
        facts = hook.function(episode.facts, text, *[now] * hook.timed)
        if type(facts) is not plan.facts:
            raise TypeError(f"it returned {type(facts).__name__}, not {plan.facts.__name__}")
    except (Exception, SystemExit) as error:
        return halt(episode, "task-error", f"on_message: {explain(error)}")
    return replace(episode, facts=facts)


def propose(
    plan: Plan,
    episode: Episode,
    observation: Any,
    proposal: object,
    now: int,
    others: Ledger | None = None,
) -> Episode:
    """Start a step. Nothing of the last one carries over: no call, and no approval."""
    assert episode.phase == "ready"
    decision = decide(plan, episode.facts, proposal, now, episode.holds, others)
    episode = Episode(
        episode.id,
        episode.request,
        episode.facts,
        "calling",
        None,
        episode.writes,
        episode.holds,
        episode.rejected,
        episode.step + 1,
        observation,
        decision,
        None,
        False,
        now,
    )
    return _enforce(plan, episode, now)


def approve(plan: Plan, episode: Episode, now: int, others: Ledger | None = None) -> Episode:
    assert episode.phase == "asking"
    return _use_approval(plan, replace(episode, approved=True), now, others)


def reject(plan: Plan, episode: Episode, message: str = "") -> Episode:
    assert episode.phase == "asking"
    episode = replace(episode, rejected=(*episode.rejected, episode.decision.action))
    return _drop(plan, episode, Deny("approval-rejected", message or "A person said no."))


def expire(plan: Plan, episode: Episode) -> Episode:
    assert episode.phase == "asking"
    return _drop(plan, episode, _EXPIRED)


def withdraw(plan: Plan, episode: Episode, why: Deny | Stop = _WITHDRAWN) -> Episode:
    """What a person was asked about is no longer wanted, so their answer is void."""
    assert episode.phase == "asking"
    return _drop(plan, episode, why)


def reconsider(plan: Plan, episode: Episode, now: int, others: Ledger | None = None) -> Episode:
    """The task has changed while a question was open. Its new guards judge the action afresh."""
    assert episode.phase == "asking"
    decision = decide(plan, episode.facts, episode.decision.action, now, episode.holds, others)
    return _judged_again(plan, replace(episode, approval=None), decision, now)


def revoke(episode: Episode) -> Episode:
    """The task has changed while a call was under way. A yes to the old rules covers no more."""
    return replace(episode, approval=episode.approval and replace(episode.approval, guards=()))


def call(episode: Episode, deadline: int = MAX_MILLIS) -> Call[Any, Any, Any]:
    key = call_key(episode.id, episode.writes)
    return Call(episode.request, episode.decision.action, key, deadline, episode.facts)


def call_key(id: str, writes: int) -> str:
    return f"{id}:{writes + 1}"


def returned(
    plan: Plan, episode: Episode, result: Any, now: int, others: Ledger | None = None
) -> Episode:
    """The tool acted. `result` has the action's result type: the driver has seen to that."""
    assert episode.phase in ("calling", "unknown")
    decision, approval = episode.decision, episode.approval
    if decision.holds:
        episode = replace(episode, holds=_spend(episode.holds, decision.holds, now))
    if episode.failure is not None:  # It came late.
        episode = replace(episode, failure=None)
    actuator = decision.actuator
    episode = _finish(plan, episode, "ok", actuator.ends, actuator.on_result, result)
    if approval and approval.rechecks and episode.end in (None, STEP_LIMIT):
        # That was only a recheck, so the step is not over after all.
        approval = replace(approval, rechecks=approval.rechecks[1:])
        episode = replace(episode, approval=approval, end=None, result=None)
        return _use_approval(plan, episode, now, others)
    return episode


def failed(plan: Plan, episode: Episode, message: str) -> Episode:
    """The tool says that this attempt did not act. An earlier attempt at a write still may."""
    if episode.resent and episode.decision.actuator.effect != "read":
        return unanswered(episode, message)
    return dismiss(plan, episode, message)


def dismiss(plan: Plan, episode: Episode, message: str) -> Episode:
    """No attempt at the call has acted or will, so its reservations are given back."""
    assert episode.phase in ("calling", "unknown")
    message = message or "The tool did not act."
    if episode.approval and episode.approval.rechecks:
        return _drop(plan, episode, Deny("recheck-failed", message))
    hook = episode.decision.actuator.on_failure
    return _finish(plan, replace(episode, failure=message), "failed", None, hook)


def unanswered(episode: Episode, message: str) -> Episode:
    """A timeout, a crash or an unreadable reply: nobody knows whether the tool acted."""
    assert episode.phase in ("calling", "unknown")
    return replace(episode, phase="unknown", failure=message)


def resend(plan: Plan, episode: Episode, now: int, others: Ledger | None = None) -> Episode:
    """Back to `calling`, under the same key, if that is safe. Otherwise nothing changes."""
    assert episode.phase == "unknown"
    first, approval = episode.decision, episode.approval
    if first.actuator.effect == "once":
        return episode
    valid = approval and not approval.rechecks and now < approval.expires_at
    approved = approval.guards if approval and valid else ()
    again = decide(plan, episode.facts, first.action, now, episode.holds, others, approved)
    if not again.allowed or again.holds != first.holds:
        return episode
    return replace(episode, phase="calling", resent=True, failure=None)


def fold(plan: Plan, facts: Any, action: Action, result: Any, now: int) -> Any:
    """The facts after a call that really succeeded, whatever the guards would have said to it.
    This is for following a record. It raises `InputError` if the task's `on_result` breaks."""
    actuator = plan.by_type[type(action)]
    decision = Decision(ALLOW, actuator.name, action, action, actuator)
    before = Episode("", None, facts, "calling", decision=decision, sent_at=now)
    after = _finish(plan, before, "ok", None, actuator.on_result, result)
    if after.end and after.end.reason == "task-error":
        raise InputError(after.end.message)
    return after.facts


def refusal(episode: Episode) -> Refusal | None:
    """What the policy is told about its last step, beside the observation."""
    decision = episode.decision
    if episode.failure is not None:
        return Refusal(decision.proposed, "tool-failed", episode.failure)
    if decision and type(decision.verdict) is Deny:
        return Refusal(decision.proposed, decision.reason, decision.verdict.message)
    return None


def reserved(episode: Episode) -> tuple[Hold, ...]:
    """All that this episode takes from limits, for the `Ledger` of the others."""
    if episode.phase in ("calling", "unknown"):
        return (*episode.holds, *episode.decision.holds)
    return episode.holds


def _enforce(plan: Plan, episode: Episode, now: int) -> Episode:
    """Carry out the decision of an episode that is, unless this says otherwise, `calling`."""
    decision = episode.decision
    if type(decision.verdict) is Allow:
        actuator = decision.actuator
        if actuator.effect != "end":
            return episode
        if decision.holds:
            episode = replace(episode, holds=_spend(episode.holds, decision.holds, now))
        return _finish(plan, episode, actuator.name, actuator.ends)
    if type(decision.verdict) is Ask:
        return _ask(plan, episode, now)
    stop = decision.verdict if type(decision.verdict) is Stop else None
    return _finish(plan, episode, "blocked", stop)


def _ask(plan: Plan, episode: Episode, now: int) -> Episode:
    decision: Decision = episode.decision
    assert decision.action is not None
    if decision.action in episode.rejected:  # A person is asked once, however the agent insists.
        stop = Stop("refused", "approval-rejected", "A person has already said no to this.")
        return _drop(plan, episode, stop)
    guards = tuple(guard for guard, _ in decision.asks)
    questions = [question for _, question in decision.asks]
    expires_at = now + min(question.expires_ms for question in questions)
    if earlier := episode.approval:  # A further guard asks, and the first yes still stands.
        guards = tuple(dict.fromkeys(earlier.guards + guards))
        expires_at = min(expires_at, earlier.expires_at)
    rechecks = tuple(q.recheck for q in questions if q.recheck is not None)
    approval = Approval(decision.action, guards, expires_at, rechecks)
    return replace(episode, phase="asking", approval=approval, approved=False)


def _use_approval(plan: Plan, episode: Episode, now: int, others: Ledger | None) -> Episode:
    """After a yes: each recheck in turn, and then the guards again."""
    approval, asked = episode.approval, episode.decision
    assert approval
    if now >= approval.expires_at:
        return _drop(plan, episode, _EXPIRED)
    facts, held = episode.facts, episode.holds
    if approval.rechecks:
        decision = decide(plan, facts, approval.rechecks[0], now, held, others)
        if not decision.allowed:
            message = f"The guard {decision.guard} does not allow {decision.proposed} now."
            return _drop(plan, episode, Deny("recheck-failed", message))
    else:
        decision = decide(plan, facts, approval.action, now, held, others, approval.guards)
        if decision.action not in (None, decision.args):  # The yes was not for a stand-in.
            episode = replace(episode, approval=None, approved=False)
    if decision.guard is None:  # The trace keeps the reason for asking.
        decision = replace(decision, guard=asked.guard, reason=asked.reason)
    return _judged_again(plan, episode, decision, now)


def _judged_again(plan: Plan, episode: Episode, decision: Decision, now: int) -> Episode:
    first = episode.decision
    decision = replace(decision, proposed=first.proposed, args=first.args)
    episode = replace(episode, phase="calling", decision=decision, sent_at=now, resent=False)
    return _enforce(plan, episode, now)


def _drop(plan: Plan, episode: Episode, verdict: Deny | Stop) -> Episode:
    """Give up an action that needed a person."""
    asked = episode.decision
    decision = block(plan, verdict, asked.proposed, asked.args, asked.guard)
    return _enforce(plan, replace(episode, decision=decision, failure=None), episode.sent_at)


def _finish(
    plan: Plan,
    episode: Episode,
    outcome: str,
    end: Stop | None,
    hook: Hook | None = None,
    result: Any = None,
) -> Episode:
    """Close a step, learning from it by `hook`: the action's `on_result` or `on_failure`."""
    decision, facts = episode.decision, episode.facts
    if hook:
        # A result is dated from the first send: it is no older than that, but may be no newer.
        learn, action = hook.function, decision.action
        try:
            if outcome == "failed":
                new = learn(action, facts, episode.sent_at) if hook.timed else learn(action, facts)
            elif hook.timed:
                new = learn(action, facts, result, episode.sent_at)
            else:
                new = learn(action, facts, result)
            if type(new) is Outcome:
                if not (type(new.name) is str and (new.stop is None or type(new.stop) is Stop)):
                    raise TypeError("an Outcome needs a name, and its `stop` must be a Stop")
                outcome, end = new.name, new.stop or end
                new = facts if new.facts is None else new.facts
            if type(new) is not plan.facts:
                raise TypeError(f"it returned {type(new).__name__}, not {plan.facts.__name__}")
            facts = new
        except (Exception, SystemExit) as error:
            where = f"{type(action).__name__}.{learn.__name__}"
            end = Stop("escalated", "task-error", f"{where}: {explain(error)}")
    if end is None and episode.step >= plan.max_steps:
        end = STEP_LIMIT
    # A write retires its key, whether or not it acted.
    wrote = decision.action is not None and decision.actuator.effect in ("keyed", "once")
    return replace(
        episode,
        facts=facts,
        phase="ready" if end is None else "ended",
        end=end,
        writes=episode.writes + wrote,
        outcome=outcome,
        result=result,
    )


def _spend(holds: tuple[Hold, ...], new: tuple[Hold, ...], now: int) -> tuple[Hold, ...]:
    """Summed and sorted, so that the order of spending leaves no mark on the state."""
    sums: Counter[tuple[str, str, int]] = Counter()
    for hold in holds + new:
        sums[hold.guard, hold.key, now if hold.at is None else hold.at] += hold.amount
    return tuple(Hold(guard, key, sum, at) for (guard, key, at), sum in sorted(sums.items()))
