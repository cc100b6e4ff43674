"""Every transition of an episode. Simulation, verification and live runs all drive these.

Each function takes an episode and something that happened, and returns the next episode. Its
`phase` tells the driver what is needed now:

    phase     the driver                       and then calls
    ready     asks the policy                  propose, halt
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
from peaslab.core.age import MAX_MILLIS
from peaslab.core.boundary import Decision, Hold, Ledger, decide
from peaslab.core.errors import explain
from peaslab.core.plan import Actuator, Hook, Plan
from peaslab.core.values import Value
from peaslab.core.verdicts import Allow, Ask, Deny, Stop

Phase = Literal["ready", "asking", "calling", "unknown", "ended"]

STEP_LIMIT = Stop("escalated", "step-limit")
WAITS = {
    "asking": Stop("waiting", "approval-required"),
    "unknown": Stop("waiting", "outcome-unknown"),
}


class Step(Value, omit_defaults=True):
    """One line of a trace. What was proposed is kept beside what was enforced."""

    step: int
    observation: Any
    proposed: str
    enforced: str | None
    guard_reason: str | None
    outcome: str
    guard: str | None = None
    args: Any = None
    enforced_args: Any = None
    """Only where they are not `args`."""
    raw: str | None = None
    """A proposal that could not be read, as it came."""
    message: str | None = None
    error: str | None = None
    approved: bool = False
    result: Any = None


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


class Pending(Value):
    """The call that is under way."""

    actuator: str
    action: Action
    holds: tuple[Hold, ...]
    sent_at: int
    resent: bool = False


class Episode(Value):
    id: str
    request: Any
    facts: Any
    phase: Phase = "ready"
    step: Step | None = None
    """The step that is under way, or else the last one."""
    pending: Pending | None = None
    approval: Approval | None = None
    refusal: Refusal | None = None
    end: Stop | None = None
    writes: int = 0
    holds: tuple[Hold, ...] = ()
    """What finished calls took from limits."""
    rejected: tuple[Action, ...] = ()


def begin(plan: Plan, id: str, request: Any) -> Episode:
    """`id` must be unique among the episodes that share a backend: keys are made from it."""
    try:
        return Episode(id, request, plan.begin(request))
    except Exception as error:
        return halt(Episode(id, request, None), "task-error", explain(error))


def halt(episode: Episode, reason: str, message: str = "") -> Episode:
    """Escalate between steps, because the policy or the sensor gave no answer."""
    return replace(episode, phase="ended", end=Stop("escalated", reason, message))


def propose(
    plan: Plan,
    episode: Episode,
    observation: Any,
    proposal: object,
    now: int,
    others: Ledger | None = None,
) -> Episode:
    decision = decide(plan, episode.facts, proposal, now, episode.holds, others)
    args = decision.args
    step = Step(
        episode.step.step + 1 if episode.step else 1,
        observation,
        decision.proposed,
        decision.proposed,
        decision.reason,
        "pending",
        decision.guard,
        args if args is not None and args.__struct_fields__ else None,
    )
    return _enforce(plan, episode, step, decision, now)


def approve(plan: Plan, episode: Episode, now: int, others: Ledger | None = None) -> Episode:
    assert episode.phase == "asking"
    assert episode.step
    return _use_approval(plan, episode, replace(episode.step, approved=True), now, others)


def reject(plan: Plan, episode: Episode, message: str = "") -> Episode:
    assert episode.phase == "asking"
    assert episode.approval
    episode = replace(episode, rejected=(*episode.rejected, episode.approval.action))
    return _drop(plan, episode, "approval-rejected", message or "A person said no.")


def expire(plan: Plan, episode: Episode) -> Episode:
    return _drop(plan, episode, "approval-expired", "The time for an approval ran out.")


def call(episode: Episode, deadline: int = MAX_MILLIS) -> Call[Any, Any, Any]:
    assert episode.pending
    key = f"{episode.id}:{episode.writes}"
    return Call(episode.request, episode.pending.action, key, deadline, episode.facts)


def returned(
    plan: Plan, episode: Episode, result: Any, now: int, others: Ledger | None = None
) -> Episode:
    """The tool acted. `result` has the action's result type: the driver has seen to that."""
    pending, step = episode.pending, episode.step
    assert pending
    assert step
    if pending.holds:
        episode = replace(episode, holds=_spend(episode.holds, pending.holds, now))
    # The result is dated from the first send: it can be no older, but need be no newer.
    hook = plan.by_name[pending.actuator].on_result
    name, facts, stop = _learn(plan, hook, "ok", pending, episode.facts, result, pending.sent_at)
    approval = episode.approval
    if approval and approval.rechecks and stop is None:
        approval = replace(approval, rechecks=approval.rechecks[1:])
        episode = replace(episode, facts=facts, pending=None, approval=approval)
        return _use_approval(plan, episode, step, now, others)
    return _finish(plan, episode, replace(step, outcome=name, result=result), facts, stop)


def failed(plan: Plan, episode: Episode, message: str) -> Episode:
    """The tool says that this attempt did not act. An earlier attempt at a write still may."""
    pending = episode.pending
    assert pending
    if pending.resent and plan.by_name[pending.actuator].effect != "read":
        return unanswered(episode, message)
    return dismiss(plan, episode, message)


def dismiss(plan: Plan, episode: Episode, message: str) -> Episode:
    """No attempt at the call has acted or will, so its reservations are given back."""
    pending, step = episode.pending, episode.step
    assert pending
    assert step
    if episode.approval and episode.approval.rechecks:
        return _drop(plan, episode, "recheck-failed", message)
    hook = plan.by_name[pending.actuator].on_failure
    name, facts, stop = _learn(plan, hook, "failed", pending, episode.facts, pending.sent_at)
    refusal = Refusal(step.proposed, "tool-failed", message)
    return _finish(
        plan, episode, replace(step, outcome=name, message=message), facts, stop, refusal
    )


def unanswered(episode: Episode, message: str) -> Episode:
    """A timeout, a crash or an unreadable reply: nobody knows whether the tool acted."""
    assert episode.pending
    assert episode.step
    step = replace(episode.step, outcome="unknown", message=message)
    return replace(episode, phase="unknown", step=step)


def resend(plan: Plan, episode: Episode, now: int, others: Ledger | None = None) -> Episode:
    """Back to `calling`, under the same key, if that is safe. Otherwise nothing changes."""
    pending, approval = episode.pending, episode.approval
    assert episode.phase == "unknown"
    assert pending
    assert episode.step
    if plan.by_name[pending.actuator].effect == "once":
        return episode
    approved = approval.guards if approval and now < approval.expires_at else ()
    decision = decide(plan, episode.facts, pending.action, now, episode.holds, others, approved)
    if not decision.allowed or decision.guard is not None or decision.holds != pending.holds:
        return episode
    step = replace(episode.step, outcome="pending", message=None)
    return replace(episode, phase="calling", step=step, pending=replace(pending, resent=True))


def reserved(episode: Episode) -> tuple[Hold, ...]:
    """All that this episode takes from limits, for the `Ledger` of the others."""
    return episode.holds + episode.pending.holds if episode.pending else episode.holds


def _enforce(plan: Plan, episode: Episode, step: Step, decision: Decision, now: int) -> Episode:
    verdict, action = decision.verdict, decision.action
    if type(verdict) is Deny or type(verdict) is Stop:
        return _block(plan, episode, step, decision, verdict)
    assert action is not None
    actuator = plan.by_type[type(action)]
    if action is not decision.args:
        args = action if action.__struct_fields__ else None
        step = replace(step, enforced=actuator.name, enforced_args=args)
    if type(verdict) is Ask:
        return _ask(plan, episode, step, decision, now)
    if actuator.ends:
        if decision.holds:
            episode = replace(episode, holds=_spend(episode.holds, decision.holds, now))
        step = replace(step, outcome=actuator.name)
        return _finish(plan, episode, step, episode.facts, actuator.ends)
    return _send(episode, step, actuator, action, decision.holds, now)


def _send(
    episode: Episode,
    step: Step,
    actuator: Actuator,
    action: Action,
    holds: tuple[Hold, ...],
    now: int,
) -> Episode:
    pending = Pending(actuator.name, action, holds, now)
    writes = episode.writes + (actuator.effect != "read")
    return replace(episode, phase="calling", step=step, pending=pending, writes=writes)


def _block(
    plan: Plan, episode: Episode, step: Step, decision: Decision, verdict: Deny | Stop
) -> Episode:
    stop = verdict if isinstance(verdict, Stop) else None
    step = replace(
        step,
        enforced=plan.endings.get(stop.status, "stop") if stop else None,
        enforced_args=None,
        guard=decision.guard,
        guard_reason=verdict.reason,
        outcome="blocked",
        raw=decision.raw,
        message=verdict.message or None,
        error=decision.error,
    )
    refusal = Refusal(step.proposed, verdict.reason, verdict.message)
    return _finish(plan, episode, step, episode.facts, stop, refusal)


def _ask(plan: Plan, episode: Episode, step: Step, decision: Decision, now: int) -> Episode:
    action, questions = decision.action, [question for _, question in decision.asks]
    assert action is not None
    if action in episode.rejected:  # A person is asked once, however often the agent insists.
        stop = Stop("refused", "approval-rejected", "A person has already said no to this.")
        return _block(plan, episode, step, decision, stop)
    guards = tuple(guard for guard, _ in decision.asks)
    expires_at = now + min(question.expires_ms for question in questions)
    earlier = episode.approval
    if earlier and action is decision.args:  # A further guard asks; the first yes still stands.
        guards, expires_at = earlier.guards + guards, min(expires_at, earlier.expires_at)
    rechecks = tuple(q.recheck for q in questions if q.recheck is not None)
    step = replace(
        step,
        guard=decision.guard,
        guard_reason=decision.reason,
        outcome="waiting",
        message=" ".join(q.message for q in questions if q.message) or None,
        approved=False,
    )
    approval = Approval(action, guards, expires_at, rechecks)
    return replace(episode, phase="asking", step=step, approval=approval)


def _use_approval(
    plan: Plan, episode: Episode, step: Step, now: int, others: Ledger | None
) -> Episode:
    """After a yes: each recheck in turn, and then the guards again."""
    approval = episode.approval
    assert approval
    if now >= approval.expires_at:
        return expire(plan, episode)
    step = replace(step, outcome="pending", message=None)
    if approval.rechecks:
        read = approval.rechecks[0]
        decision = decide(plan, episode.facts, read, now, episode.holds, others)
        if not decision.allowed or decision.guard is not None:
            return _drop(plan, episode, "recheck-failed", f"{decision.guard} blocks the recheck.")
        return _send(episode, step, plan.by_type[type(read)], read, decision.holds, now)
    decision = decide(
        plan, episode.facts, approval.action, now, episode.holds, others, approval.guards
    )
    if decision.action is not decision.args:  # The yes was not for what a guard put in its place.
        episode = replace(episode, approval=None)
        step = replace(step, guard=decision.guard, guard_reason=decision.reason, approved=False)
    return _enforce(plan, episode, step, decision, now)


def _drop(plan: Plan, episode: Episode, reason: str, message: str) -> Episode:
    """Give up an action that needed a person."""
    step = episode.step
    assert step
    decision = Decision(Allow(), step.proposed, None, None, step.guard)
    return _block(plan, episode, step, decision, Deny(reason, message))


def _learn(
    plan: Plan, hook: Hook | None, name: str, pending: Pending, facts: Any, *rest: Any
) -> tuple[str, Any, Stop | None]:
    """Runs an action's `on_result` or `on_failure`: the outcome's name, the facts, and any end."""
    if hook is None:
        return name, facts, None
    try:
        learnt, stop = hook.run(pending.action, facts, *rest), None
        if type(learnt) is Outcome:
            name, stop = learnt.name, learnt.stop
            learnt = facts if learnt.facts is None else learnt.facts
        if type(learnt) is not plan.facts:
            got, wanted = type(learnt).__name__, plan.facts.__name__
            raise TypeError(f"it returned {got}, not {wanted} or an Outcome")
    except Exception as error:
        where = f"{type(pending.action).__name__}.{hook.name.replace('-', '_')}"
        return name, facts, Stop("escalated", "task-error", f"{where}: {explain(error)}")
    return name, learnt, stop


def _finish(
    plan: Plan,
    episode: Episode,
    step: Step,
    facts: Any,
    stop: Stop | None,
    refusal: Refusal | None = None,
) -> Episode:
    """Close a step. Its call and its approval go with it, so neither can be used again."""
    if stop is None and step.step >= plan.max_steps:
        stop = STEP_LIMIT
    return Episode(
        episode.id,
        episode.request,
        facts,
        "ready" if stop is None else "ended",
        step,
        None,
        None,
        refusal,
        stop,
        episode.writes,
        episode.holds,
        episode.rejected,
    )


def _spend(holds: tuple[Hold, ...], new: tuple[Hold, ...], now: int) -> tuple[Hold, ...]:
    """Summed and sorted, so that the order of spending leaves no mark on the state."""
    sums: Counter[tuple[str, str, int]] = Counter()
    for hold in holds + new:
        sums[hold.guard, hold.key, now if hold.at is None else hold.at] += hold.amount
    return tuple(Hold(guard, key, sum, at) for (guard, key, at), sum in sorted(sums.items()))
