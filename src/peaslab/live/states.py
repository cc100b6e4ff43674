"""Between the core's episodes and the journal's rows."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from peaslab.core.actions import Action
from peaslab.core.boundary import ALLOW, Decision
from peaslab.core.episode import Approval, Episode
from peaslab.core.errors import InputError
from peaslab.core.plan import Actuator, Plan
from peaslab.core.task import Task
from peaslab.core.trace import Step
from peaslab.core.values import convert
from peaslab.core.verdicts import Ask, Deny
from peaslab.live.records import Named, Question, Row, Ruling, State


def episode_id(task: str, id: str) -> str:
    """Keys are made from this, and they end up in headers."""
    return f"{quote(task, safe='')}:{quote(id, safe='')}"


def named(plan: Plan, action: Action) -> Named:
    return Named(plan.by_type[type(action)].name, action)


def store(plan: Plan, episode: Episode, state: State) -> State:
    """`state`, with all that comes from the episode brought up to date."""
    decision, approval = episode.decision, episode.approval
    busy = episode.phase in ("asking", "calling", "unknown")
    question = None
    if busy and approval:
        rechecks = tuple(named(plan, read) for read in approval.rechecks)
        question = Question(
            named(plan, approval.action), approval.guards, approval.expires_at, rechecks
        )
    return replace(
        state,
        phase=episode.phase,
        request=episode.request,
        facts=episode.facts,
        end=episode.end,
        writes=episode.writes,
        rejected=tuple([named(plan, action) for action in episode.rejected]),
        action=Named(decision.actuator.name, decision.action) if busy else None,
        effect=decision.actuator.effect if busy else "end",
        needs_result=busy and _needs_result(decision.actuator.result),
        reserves=decision.holds if busy else (),
        question=question,
        sent_at=episode.sent_at,
        resent=episode.resent,
        failure=episode.failure,
    )


def restore(plan: Plan, request_type: Any, row: Row) -> Episode:
    """Raises `InputError` if what is stored does not fit the task's types."""
    state = row.state

    def action(stored: Named) -> Action:
        if stored.name not in plan.by_name:
            raise InputError(f"it has no action {stored.name!r}")
        return convert(stored.args, plan.by_name[stored.name].type)

    approval = None
    if asked := state.question:
        rechecks = tuple(map(action, asked.rechecks))
        approval = Approval(action(asked.action), asked.guards, asked.expires_at, rechecks)
    current = state.action and action(state.action)
    actuator = plan.by_type[type(current)] if current else None
    if actuator and actuator.effect != state.effect:
        raise InputError(f"{actuator.name!r} was {state.effect}, and is now {actuator.effect}")
    return replace(
        _common(row, current, actuator, _proposal(plan, state.step)),
        request=convert(state.request, request_type),
        facts=convert(state.facts, plan.facts),
        rejected=tuple(action(no) for no in state.rejected if no.name in plan.by_name),
        approval=approval,
    )


def orphan(row: Row) -> Episode:
    """An episode that its task can no longer read. All that is left to do is settle its call."""
    state = row.state
    if state.action is None:
        return _common(row, None, None)
    stand_in = Actuator(state.action.name, "", Action, state.effect, None, Any, None, None, None)
    return _common(row, state.action.args, stand_in)


def typed_parts(task: Task, state: State, trace: Iterable[Step]) -> Iterator[Any]:
    """What is stored is plain data. This gives it the types that say what is sensitive."""
    parts = [(state.request, task.request), (state.facts, task.plan.facts)]
    for step in trace:
        if proposed := task.plan.by_name.get(step.proposed):
            parts.append((step.args, proposed.type))
        if enforced := task.plan.by_name.get(step.enforced or ""):
            parts += [(step.enforced_args, enforced.type), (step.result, enforced.result)]
    for data, kind in parts:
        with suppress(InputError):
            yield convert(data, kind)


def ruling(plan: Plan, kind: str, before: Episode, after: Episode) -> Ruling | None:
    """If the guards judged in this transition: a proposal, or an action that has its yes."""
    decision, approval = after.decision, before.approval
    if kind in ("propose", "reconsider"):
        args = decision.raw if decision.args is None else decision.args
        proposal, approval = Named(decision.proposed, args), None
    elif approval and (kind, len(approval.rechecks)) in (("approve", 0), ("returned", 1)):
        if decision is before.decision or decision.reason == "approval-expired":
            return None
        proposal = named(plan, approval.action)
    else:
        return None
    return Ruling(
        proposal,
        _VERDICTS[type(decision.verdict).__name__],
        None if decision.action is None else Named(decision.actuator.name, decision.action),
        decision.guard,
        decision.reason,
        approval.guards if approval else (),
    )


_VERDICTS: dict[str, Any] = {"Allow": "allow", "Deny": "deny", "Stop": "stop", "Ask": "ask"}


@cache
def _needs_result(kind: Any) -> bool:
    try:
        convert(None, kind)
    except InputError:
        return True
    return False


def _proposal(plan: Plan, step: Step | None) -> Action | None:
    """Typed again, or it would not equal the action that a later decision lets through."""
    if step and step.raw is None and (actuator := plan.by_name.get(step.proposed)):
        with suppress(InputError):
            return convert(step.args or {}, actuator.type)
    return None


def _common(row: Row, action: Any, actuator: Actuator | None, proposal: Any = None) -> Episode:
    state, step = row.state, row.state.step
    episode = Episode(
        episode_id(row.task, row.id),
        state.request,
        state.facts,
        state.phase,
        state.end,
        state.writes,
    )
    if step is None:
        return episode
    verdict: Any = ALLOW
    if state.phase == "asking":
        verdict = Ask(step.guard_reason or "", step.message)
    elif step.enforced is None:
        verdict = Deny(step.guard_reason or "", step.message)
    as_proposed = step.enforced == step.proposed and step.enforced_args is None
    decision = Decision(
        verdict,
        step.proposed,
        action if as_proposed else proposal or step.args,
        action,
        actuator,
        step.guard,
        step.guard_reason,
        state.reserves,
    )
    return replace(
        episode,
        step=step.step,
        observation=step.observation,
        decision=decision,
        approved=step.approved,
        sent_at=state.sent_at,
        resent=state.resent,
        failure=state.failure,
    )
