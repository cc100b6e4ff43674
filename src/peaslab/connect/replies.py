"""What a model is told of its call, in the same words over every connection."""

import asyncio
from contextlib import suppress
from typing import Any

from peaslab.core.actions import Proposal
from peaslab.core.plan import Actuator
from peaslab.core.task import Task
from peaslab.live.result import Reply
from peaslab.live.session import Session


def shows_result(task: Task, actuator: Actuator) -> bool:
    """Whether the agent may see what this tool said. If not, it gets the observation.

    A sensor or an `on_result` is where an author leaves things out, such as another customer's
    order. So either one hides the result, unless the action says `shows_result = True`.
    """
    return getattr(actuator.type, "shows_result", not (task.sensor or actuator.on_result)) is True


def tell(session: Session, proposal: Proposal, reply: Reply) -> dict[str, Any]:
    """A call that was turned away without a step is journalled here."""
    data: dict[str, Any] = {"status": reply.status, "reason": reply.reason}
    if reply.refusal:
        data["refusal"] = reply.refusal
        if reply.step is None:
            session.record_refused(proposal, reply.refusal.message)
    if reply.ticket:
        data["ticket"] = reply.ticket
    if _has_result(session.task, reply):
        data["result"] = reply.result
    else:
        with suppress(Exception):  # The call is over, so even a broken sensor stops no reply.
            data["observation"] = session.observe()
    return data


async def atell(session: Session, proposal: Proposal, reply: Reply) -> dict[str, Any]:
    if _has_result(session.task, reply):  # Then nothing waits for the journal.
        return tell(session, proposal, reply)
    return await asyncio.to_thread(tell, session, proposal, reply)


def _has_result(task: Task, reply: Reply) -> bool:
    actuator = task.plan.by_name.get(reply.step.enforced or "") if reply.ok and reply.step else None
    return actuator is not None and actuator.effect != "end" and shows_result(task, actuator)
